"""The sections that a write-up has on one campaign. The model's prose is optional in each."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from evolve.analysis import descent, hybrid, steering_words, wording
from evolve.core.failures import Cause
from evolve.core.records import GIVEN, HUMAN, SEED, CallPurpose
from evolve.core.text import clip, duration, number
from evolve.store.evidence import Ended
from evolve.writeup.changes import SUPPORTED
from evolve.writeup.commands import commands, private_settings
from evolve.writeup.document import (
    Block,
    Chart,
    Code,
    Figure,
    Heading,
    Inline,
    Items,
    Line,
    Listing,
    Paragraph,
    Table,
    one_line,
)
from evolve.writeup.evidence import Evidence, counted
from evolve.writeup.prose import Prose
from evolve.writeup.threats import threats

MOST_STEPS = 15
MOST_FAILURES = 8
MOST_CHANGES = 40
LONGEST_DESCRIPTION = 3000  # This is in characters, as are the next two.
LONGEST_CHANGE = 700
HINT_WIDTH = 100
PATCH_FILE = "changes.patch"

_SUMMARY = "The summary that evolve show prints"
_ATTEMPTS = "The rows of the table attempts, with their search evaluations"


class Sections:
    """Builds blocks whose headings have this `level`."""

    def __init__(self, evidence: Evidence, prose: Prose | None = None, level: int = 1) -> None:
        self._evidence = evidence
        self._summary = evidence.summary
        self._changes = evidence.changes
        self._prose = prose or Prose()
        self._level = level

    def paper(self) -> list[Block]:
        return [
            *self._question(),
            *self._method(),
            *self._result(),
            *self._steps(),
            *self._worth(),
            *self._explanations(),
            *self._tried(),
            *self._cost(),
            *self._threats(),
            *self._reproducing(),
        ]

    def pull_request(self) -> list[Block]:
        return [
            *self._patch(),
            *self._result(),
            *self._worth(),
            *self._explanations(),
            *self._method(),
            *self._cost(),
            *self._threats(),
            *self._reproducing(),
        ]

    def _heading(self, words: str) -> Heading:
        return Heading(self._level, [words])

    def _say(self, key: str, text: str | list[str], source: str = _SUMMARY) -> Iterator[Block]:
        if text:
            yield Paragraph(self._evidence.statement(key, text, source, f"p{self._changes.winner.id}"))

    def _question(self) -> Iterator[Block]:
        yield self._heading("The question")
        yield Paragraph(["Can a search find a program that scores better than the seed on this problem?"])
        if description := self._evidence.spec.description.strip():
            yield Listing(self._evidence.scrubber.text(clip(description, LONGEST_DESCRIPTION)))
        if self._prose.seed:
            yield Paragraph(["The seed, as the model describes it:"])
            yield Items([sentence.line for sentence in self._prose.seed])

    def _method(self) -> Iterator[Block]:
        summary = self._summary
        yield self._heading("The method")
        sentences = [f"The search used the policy {summary['policy']}.", wording.status(summary)]
        yield from self._say("method", sentences)
        steering = list(steering_words.lines(summary))
        if steering:
            source = "The tables steering and scorer_versions"
            yield Items(
                [self._evidence.statement(f"steering{n}", line, source) for n, line in enumerate(steering, 1)]
            )
        yield from self._long_hints(steering)

    def _long_hints(self, steering: list[str]) -> Iterator[Block]:
        """Quote the hints that the lines on steering cut short, since the rest may name the winning idea."""
        evidence = self._evidence
        for event in self._summary["steering"]["events"]:
            is_long = event["kind"] == "hint" and len(one_line(event["text"])) > steering_words.LONGEST_QUOTE
            if is_long and any(steering_words.event_line(event) in line for line in steering):
                name = evidence.figure(f"hint{event['id']}", f"Hint {event['id']}", "The table steering")
                yield Paragraph([name, " reads:"])
                # A listing keeps its lines as they are, and a hint is often one long line.
                text = evidence.scrubber.text(event["text"])
                lines = (textwrap.fill(line, HINT_WIDTH) for line in text.split("\n"))
                yield Listing("\n".join(lines))

    def _result(self) -> Iterator[Block]:
        evidence, summary = self._evidence, self._summary
        yield self._heading("The result")
        yield from self._say(
            "verdict", [*wording.verdict(summary), wording.direction(summary)], evidence.gain_source
        )
        headings, *rows = wording.score_rows(summary)
        names = {1: "Program", 2: "Confirmed, with its interval", 3: "In the search", 4: "On the holdout"}
        columns = [column for column in names if any(row[column] for row in rows)]
        cells: list[list[list[str | Figure]]] = []
        for row in rows:
            cells.append([[str(row[0]).capitalize()]])
            for column in columns:
                purpose = str(headings[column]).split()[0]
                source = f"The evaluations of program {row[1]}"
                figure = evidence.figure(
                    f"{row[0]}.{purpose}", str(row[column] or "none"), source, f"p{row[1]}"
                )
                cells[-1].append([figure])
        yield Table(["", *(names[column] for column in columns)], cells)
        yield from self._say("record", list(wording.record(summary)))
        yield from self._say("holdout", list(wording.holdout(summary)), "The holdout evaluations")
        if evidence.has_gain and hybrid.is_hybrid(evidence.reader):
            yield from self._say("shares", self._shares(), "The search evaluations, and the table steering")

    def _shares(self) -> str:
        shares = hybrid.of_search_scores(self._evidence.reader)
        search = shares[hybrid.SEARCH]
        text = (
            f"By search scores, the search's own programs raised the best by {number(search['gain'], 4)}, "
            f"of which {number(search['with_hints'], 4)} came while a hint was in force."
        )
        for maker, words in ((hybrid.PEOPLE, "people"), (hybrid.EARLIER_CAMPAIGN, "an earlier campaign")):
            if shares[maker]["gain"]:
                text += f" Programs from {words} raised it by {number(shares[maker]['gain'], 4)}."
        return text

    def _steps(self) -> Iterator[Block]:
        """Yield the curve of progress, and the attempts that led to the winner."""
        evidence = self._evidence
        if self._changes.winner.id == SEED:
            return
        yield self._heading("How the best program came about")
        yield self._chart()
        lineage = descent.steps(evidence.reader, self._changes.winner.id)
        steps = [
            evidence.attempts[step["attempt"]] for step in lineage if step["attempt"] in evidence.attempts
        ]
        largest = sorted(steps, key=lambda step: -(evidence.gain_over_parent(step) or 0))[:MOST_STEPS]
        words = "These are the steps in its line of descent, through first parents."
        if len(largest) < len(steps):
            words += " Only those with the largest leads are shown."
        if len(steps) < len(lineage) - 1:
            words += " Steps that the present scorer has not scored are left out."
        if steps:
            yield Paragraph([words])
            headings = ["Step", "Made by", "Search score", "Lead over its parent"]
            yield Table(headings, [self._step_row(step) for step in sorted(largest)])
        if self._prose.story:
            yield Paragraph(["What changed, as the model describes it:"])
            yield Items([[*each.line, *self._cited(each.attempts)] for each in self._prose.story])

    def _step_row(self, step: Ended) -> list[list[str | Figure]]:
        evidence = self._evidence
        key = f"a{step.id}"
        maker = evidence.figure(f"{key}.maker", _maker(step), f"Row {step.id} of the table attempts", key)
        score, gain = (evidence.named(f"{key}.{what}") or "none" for what in ("score", "gain"))
        return [evidence.cite([step.id]), [maker], [score], [gain]]

    def _chart(self) -> Chart:
        evidence = self._evidence
        points: list[tuple[float, float]] = []
        for program, attempts in evidence.leaders.items():
            score = evidence.reader.program(program).score
            if score is not None:
                points += [(attempts, points[-1][1])] if points else []
                points.append((attempts, score))
        points.append((max(self._summary["attempts"], points[-1][0]), points[-1][1]))
        return Chart(f"{evidence.prefix.replace('/', '-')}progress", "The leader's search score", points)

    def _cited(self, attempts: list[int], opening: str = "") -> list[Inline]:
        links = self._evidence.cite(attempts)
        return [f" ({opening}", *links, ")"] if links else []

    def _worth(self) -> Iterator[Block]:
        evidence, changes = self._evidence, self._changes
        yield self._heading("What each change was worth")
        if not changes.by_number:
            yield from self._say(
                "changes", "The best program has the seed's code, so there is no change to undo."
            )
            return
        yield from self._say(
            "changes", self._about_changes(), "The files and ablate evaluations of the programs"
        )
        numbers = set(list(changes.by_number)[:MOST_CHANGES] if changes.ablation else [])
        numbers |= set(changes.ablation["kept"] if changes.ablation else [])
        numbers |= {number for each in self._prose.explanations for number in each.changes}
        if numbers and len(numbers) < len(changes.by_number):
            yield Paragraph(["Only some of the changes are shown. The report has the whole diff."])
        for each in sorted(numbers):
            cited = self._cited(changes.attempts([each]), "lines last edited in ")
            line: list[Inline] = [evidence.place(each), *cited]
            if changes.ablation:
                line += [". Worth: ", evidence.worth(each)]
            yield Paragraph([*line, "."])
            yield Listing(evidence.scrubber.source(clip(changes.diff(each), LONGEST_CHANGE)), "diff")

    def _about_changes(self) -> list[str]:
        changes = self._changes
        sentences = [
            f"The best program differs from the seed by {counted(len(changes.by_number), 'change')}."
        ]
        if changes.inherits:
            sentences.append(
                "Programs inherit a construction, so evolve does not undo and measure single changes."
            )
        elif not changes.ablation:
            sentences.append("They have not all been undone in turn and measured; evolve ablate does that.")
        else:
            lead = "speed-up" if self._evidence.spec.paired else "lead"
            sentences.append(
                f"A change's worth is the best program's {lead} over the same program with that change "
                "undone. Changes may depend on one another, so their worths need not add up."
            )
            sentences.append(self._about_smallest())
        return sentences

    def _about_smallest(self) -> str:
        assert self._changes.ablation
        kept = self._changes.ablation["kept"]
        lead = self._changes.smallest_lead()
        if not kept:
            return "No change was found to be needed."
        which = f"keeps {len(kept)} of {counted(len(self._changes.by_number), 'change')}"
        text = f"The smallest patch that was found {which} ({', '.join(f'change {each}' for each in kept)})."
        if lead:
            fresh = ", on fresh measurements" if self._evidence.spec.needs_confirmation else ""
            gain = "speed-up" if self._evidence.spec.paired else "gain"
            text += f" Its {gain} over the seed is {self._evidence.lead_text(lead)}{fresh}."
        return text

    def _patch(self) -> Iterator[Block]:
        if self._changes.ablation:
            sentences = [f"This description goes with {PATCH_FILE}.", self._about_smallest()]
            sentences.append("The result below is that of the best program, with all of its changes.")
        else:
            sentences = [
                f"{PATCH_FILE} has all of the best program's changes. No smaller patch was measured."
            ]
        if not self._evidence.has_gain:
            sentences.insert(0, "No gain is confirmed.")
        yield from self._say("patch", sentences, "The ablate evaluations")

    def _explanations(self) -> Iterator[Block]:
        if not self._prose.explanations:
            return
        yield self._heading("Explanations")
        about = (
            "Each is the model's claim that certain changes cause some of the gain. A test undoes "
            "them together. It can show whether the code matters, but not whether the reason given is true."
        )
        yield Paragraph([about])
        lines: list[Line] = []
        for each in self._prose.explanations:
            mark, _ = self._changes.test(each.changes)
            opening = "The model's claim" if mark == SUPPORTED else f"The model's {mark} claim, not a finding"
            cited = self._cited(self._changes.attempts(each.changes), "lines last edited in ")
            lines.append([self._evidence.test(each.changes), f" {opening}: ", *each.line, *cited])
        yield Items(lines)

    def _tried(self) -> Iterator[Block]:
        evidence = self._evidence
        yield self._heading("What was tried, and what failed")
        if not evidence.attempts:
            yield from self._say("no-attempts", "No attempt that counts has ended.", _ATTEMPTS)
            return
        by_maker = defaultdict(list)
        for attempt in evidence.attempts.values():
            by_maker[_maker(attempt)].append(attempt)
        lines: list[Line] = []
        for index, (maker, attempts) in enumerate(by_maker.items(), 1):
            text = f"By {maker}, {evidence.outcome_text(attempts)}"
            figure = evidence.figure(f"maker{index}", text, _ATTEMPTS)
            lines.append([figure, *self._cited([attempt.id for attempt in attempts]), "."])
        yield Items(lines)
        yield from self._ideas()
        yield from self._failures()

    def _ideas(self) -> Iterator[Block]:
        evidence = self._evidence
        caveat = "An attempt may change other things too, so its score is not the worth of the idea."
        stalls: list[Line] = []
        for idea in self._summary["ideas"]:
            attempts = [each for each in idea["attempts"] if each in evidence.attempts]
            if idea["origin"] == "stall" and attempts:
                title = Code(evidence.scrubber.text(idea["title"]))
                stalls.append([title, ". ", evidence.tried(attempts), *self._cited(attempts), "."])
        if stalls:
            yield Paragraph([f"A model proposed these ideas when the search had stalled. {caveat}"])
            yield Items(stalls)
        grouped: list[Line] = []
        for found in self._prose.ideas:
            attempts = [each for each in sorted(found.quotes) if each in evidence.attempts]
            if attempts:
                grouped.append([*found.line, " ", evidence.tried(attempts), *self._cited(attempts), "."])
        if grouped:
            about = (
                "The model grouped attempts into these ideas. The counts are of the attempts that it cites."
            )
            yield Paragraph([f"{about} {caveat}"])
            yield Items(grouped)

    def _failures(self) -> Iterator[Block]:
        evidence = self._evidence
        by_kind = defaultdict(list)
        for attempt in evidence.attempts.values():
            if attempt.outcome != "scored":
                by_kind[Cause.of(attempt.outcome, attempt.error).kind].append(attempt)
        if not by_kind:
            return
        commonest = sorted(by_kind.values(), key=len, reverse=True)[:MOST_FAILURES]
        which = "These are the commonest ways" if len(commonest) < len(by_kind) else "These are the ways"
        yield Paragraph([f"{which} in which attempts ended without a new score:"])
        lines: list[Line] = []
        for attempts in commonest:
            first = attempts[0]
            text = f"{counted(len(attempts), 'attempt')} ended as {first.outcome}"
            if reason := Cause.of(first.outcome, first.error).reason:
                text += f'; the reason{"" if len(attempts) == 1 else " for the first"} was "{reason}"'
            figure = evidence.figure(f"a{first.id}.failure", text, _ATTEMPTS, f"a{first.id}")
            lines.append([figure, *self._cited([attempt.id for attempt in attempts]), "."])
        yield Items(lines)

    def _cost(self) -> Iterator[Block]:
        summary = self._summary
        cost = summary["cost"]
        calls = sum(row["calls"] for row in summary["ledger"]["calls"])
        sentences = [f"The campaign made {counted(calls, 'call')} to models."]
        if calls and None not in (cost["input_tokens"], cost["output_tokens"]):
            sentences.append(
                f"They took {cost['input_tokens']:,} tokens in and {cost['output_tokens']:,} out."
            )
        evaluations = counted(cost["evaluations"], "evaluation")
        sentences.append(f"Its {evaluations} took {duration(cost['evaluation_seconds'])}.")
        if any(row["purpose"] == CallPurpose.TASK for row in summary["ledger"]["calls"]):
            sentences.append("That leaves out the time spent waiting for the task model.")
        sentences += wording.cost(summary)
        if hours := summary["ledger"]["people"]["hours"]:
            sentences.append(f"People declared {hours:g} h of work.")
        sentences.append("The evaluations of later studies are not counted, nor is writing this.")
        yield self._heading("The cost")
        yield from self._say("cost", sentences, "The tables calls and evaluations")

    def _threats(self) -> Iterator[Block]:
        evidence = self._evidence
        yield self._heading("Threats to validity")
        yield Items(
            [evidence.statement(f"threat.{name}", text, _SUMMARY) for name, text in threats(evidence)]
        )

    def _reproducing(self) -> Iterator[Block]:
        reader = self._evidence.reader
        versions = ", ".join(dict.fromkeys(launch["version"] for launch in reader.launches()))
        sentences = [f"The campaign ran under evolve {versions}. These commands have its stored settings."]
        if private := private_settings(reader):
            sentences.append(f"They leave out those that may hold paths or addresses: {', '.join(private)}.")
        steering = self._summary["steering"]
        if steering["events"] or len(steering["scorer_versions"]) > 1:
            sentences.append("They do not repeat the steering that is listed under the method.")
        yield self._heading("How to reproduce it")
        yield from self._say("reproducing", sentences, "The table launches")
        yield Listing(self._evidence.scrubber.text("\n".join(commands(reader))), "sh")
        check = Code("evolve findings RUN --check FILE")
        yield Paragraph([check, " works out every figure in this file again from the stored campaign."])


def _maker(attempt: Ended) -> str:
    if attempt.operator in GIVEN:
        return "a person" if attempt.operator == HUMAN else "carrying over an earlier program"
    return f"the operator {attempt.operator}" + (f" with {attempt.model}" if attempt.model else "")
