"""Choose what a model is shown of a campaign. It may cite nothing else."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from evolve.analysis import wording
from evolve.analysis.campaign import unified_diff_of
from evolve.core.records import SEED, source_of
from evolve.core.text import clip
from evolve.store import history, steering
from evolve.store.evidence import Ended
from evolve.writeup.evidence import Evidence

MOST_ATTEMPTS = 40
SHORTEST_REPEAT = 8  # A diff does not repeat this many lines of the best program in a row.
# These limits are in characters.
LONGEST_PROGRAM = 24_000
ALL_DIFFS = 70_000
ALL_CHANGES = 30_000
LONGEST_NOTE = 1500


@dataclass(frozen=True)
class Briefing:
    """The texts that a model reads. `diffs` is by attempt, and `changes` by the number of the change."""

    description: str
    seed: str
    winner: str
    diffs: Mapping[int, str]
    changes: Mapping[int, str]
    ancestors: set[int]  # These attempts made the winner and its first parents.
    text: str


def briefing_of(evidence: Evidence) -> Briefing:
    scrub = evidence.scrubber.source
    reader = evidence.reader
    description = scrub(clip(evidence.spec.description, LONGEST_PROGRAM))
    seed = scrub(clip(reader.program(SEED).source, LONGEST_PROGRAM))
    winner = scrub(clip(source_of(evidence.changes.winner.files), LONGEST_PROGRAM))
    ancestors = {node.attempt for node in history.chain(reader, evidence.changes.winner.id) if node.attempt}
    attempts = _chosen_attempts(evidence, ancestors)
    whole_diffs = {attempt.id: scrub(_diff(evidence, attempt)) for attempt in attempts}
    diffs = _fitted({attempt: diff for attempt, diff in whole_diffs.items() if diff}, ALL_DIFFS)
    changes = {}
    if evidence.has_gain:
        numbers = evidence.changes.by_number
        changes = _fitted({number: scrub(evidence.changes.diff(number)) for number in numbers}, ALL_CHANGES)

    parts = [
        f"# The problem\n{description}\n{wording.direction(evidence.summary)}",
        "# The result\n"
        + " ".join([*wording.verdict(evidence.summary), *wording.inheritance(evidence.summary)]),
        f"# The seed (program {SEED})\n{seed}",
        f"# The best program (program {evidence.changes.winner.id})\n{winner}",
    ]
    for event in steering.hints(reader):
        parts.append(f"# A hint given after attempt {event.after}\n{clip(event.text or '', LONGEST_NOTE)}")
    parts.append(
        f"# {len(diffs)} of the {len(evidence.attempts)} attempts, each with its diff from its parent"
    )
    for attempt, diff in diffs.items():
        mark = " It is an ancestor of the best program, or that program." if attempt in ancestors else ""
        heading = _heading(evidence, evidence.attempts[attempt])
        parts.append(f"{heading}{mark}\n{_without_repeats(diff, winner)}")
    if changes:
        parts.append("# The changes from the seed to the best program")
    for number, diff in changes.items():
        heading = f"## Change {number}. Its worth when undone alone: {evidence.worth(number).text}"
        parts.append(f"{heading}\n{_without_repeats(diff, winner)}")
    return Briefing(description, seed, winner, diffs, changes, ancestors, "\n\n".join(parts))


def _chosen_attempts(evidence: Evidence, ancestors: set[int]) -> list[Ended]:
    """Return the winner's ancestors that gained most, and an even sample of the other attempts."""
    made = [attempt for attempt in evidence.attempts.values() if attempt.program]
    chosen = heapq.nlargest(
        MOST_ATTEMPTS // 2,
        (attempt for attempt in made if attempt.id in ancestors),
        key=lambda attempt: evidence.gain_over_parent(attempt) or 0,
    )
    others = [attempt for attempt in made if attempt not in chosen]
    count = min(len(others), MOST_ATTEMPTS - len(chosen))
    return sorted(chosen + [others[index * len(others) // count] for index in range(count)])


def _diff(evidence: Evidence, attempt: Ended) -> str:
    assert attempt.program
    new = history.files(evidence.reader, attempt.program)
    old = history.files(evidence.reader, attempt.parent) if attempt.parent else {}
    return "".join(
        unified_diff_of(old.get(name, ""), new.get(name, ""), name) for name in sorted({*old, *new})
    )


def _without_repeats(diff: str, winner: str) -> str:
    """Return a diff in which each long run of added lines that the best program has keeps only its ends."""
    lines = diff.split("\n")
    winners_lines = [f"+{line}" for line in winner.split("\n")]
    runs = SequenceMatcher(None, lines, winners_lines, autojunk=False).get_matching_blocks()
    for start, _, size in reversed(runs):
        written = [index for index in range(start, start + size) if lines[index][1:].strip()]
        if len(written) >= SHORTEST_REPEAT:
            note = "[The lines between these two are added too, exactly as the best program has them.]"
            lines[written[0] + 1 : written[-1]] = [note]
    return "\n".join(lines)


def _fitted(texts: Mapping[int, str], room: int) -> dict[int, str]:
    """Shorten the longest of these texts until all fit in about so many characters."""
    fitted = {}
    for index, key in enumerate(sorted(texts, key=lambda key: len(texts[key]))):
        share = max(room // (len(texts) - index), 200)
        fitted[key] = clip(texts[key], share)
        room -= len(fitted[key])
    return dict(sorted(fitted.items()))


def _heading(evidence: Evidence, attempt: Ended) -> str:
    parent = f"program {attempt.parent}" if attempt.parent else "nothing"
    heading = f"## Attempt {attempt.id}: {attempt.operator} made program {attempt.program} from {parent}."
    if mate := evidence.second_parent(attempt):
        heading += (
            f" It also drew on program {mate.id}, which scored {evidence.score_text(mate.score)}. The diff "
            "is from the first parent alone, so lines that it adds may be copied from the second, not new."
        )
    if attempt.score is None:
        return f"{heading} Outcome: {attempt.outcome}. {clip(attempt.hint or '', LONGEST_NOTE)}"
    scores = evidence.score_text(attempt.score), evidence.score_text(attempt.parent_score)
    return f"{heading} Search score: {scores[0]}. Its parent's: {scores[1]}."
