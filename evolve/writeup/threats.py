"""The reasons to doubt a campaign's result. Each is given only if it applies to that campaign."""

from collections.abc import Iterator

from evolve.analysis import steering_words, verdict, wording
from evolve.core.records import SEED
from evolve.writeup.evidence import Evidence


def threats(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield a name and the sentences for each threat to validity."""
    summary = evidence.summary
    yield "one-run", "This is one campaign. Another with the same settings may find more or less."
    yield "scorer", "The result is only as sound as the scorer, since a search can exploit its flaws."
    if summary["running"] or summary["stop_reason"] in (None, "interrupted", "fault"):
        yield "unfinished", "The search has not come to its end, so the result may change."
    if left := list(steering_words.left_to_do(summary["steering"])):
        yield "waiting", " ".join(left)
    if summary["judged"]:
        yield "judged", "The scores are a model's opinion, and so is any worth that is given for a change."
    if evidence.spec.needs_confirmation:
        yield (
            "selection",
            "Search scores were used to choose programs, so the highest tend to flatter. Each interval "
            "stands alone, and among many changes or tests some will show an effect by chance.",
        )
    if evidence.spec.paired:
        yield "timing", "A speed-up holds for the timed workload on the machines that ran it."
    if summary["inherits"]:
        yield (
            "inherits",
            f"{' '.join(wording.inheritance(summary))} A child may score higher just by going on from that "
            "construction, so its lead over its parent does not show that its code is better. Nor does "
            "the lead over the seed, since the two may have had different time and luck.",
        )
    elif summary["exact"] and not evidence.reader.rests_on_repeating():
        yield (
            "repeating",
            "The score is that of the construction that was found. A program that depends on time or chance "
            "may find another when it runs again, and one run of each variant cannot rule out luck.",
        )
    if not evidence.spec.holdout and not evidence.spec.verify:
        yield "no-holdout", "The problem has no holdout, so nothing here shows how the gain carries over."
    if verdict.holdout_decides(evidence.reader) and evidence.changes.winner.id != SEED:
        yield "holdout", "The gain is measured on the holdout, but any worth of a change is not."
    yield from _from_outside(evidence)
    if summary["confinement"]:
        yield "confinement", " ".join(summary["confinement"])


def _from_outside(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield the ways in which the result may have come from somewhere other than the search."""
    steering = evidence.summary["steering"]
    kinds = {event["kind"] for event in steering["events"]}
    if kinds & {"hint", "add"}:
        yield "people", "The search was given hints or programs, so the ideas need not be its own."
    if steering["population_from"]:
        yield "warm-start", "The search began from an earlier campaign, whose cost is not counted here."
    if steering["banned_programs"]:
        yield "bans", "Banned programs count in the cost and the number of attempts, and in no comparison."
    if len(steering["scorer_versions"]) > 1:
        yield (
            "rescored",
            "The scorer was changed after results had been seen. Only scores from its last version are "
            "compared, so an earlier attempt is listed only if its program was scored again. The cost and "
            "the number of attempts cover all versions.",
        )
    if any(arm["model"] for arm in evidence.summary["arms"]):
        yield "recall", "A model that proposed changes may have recalled known work, and not discovered it."
