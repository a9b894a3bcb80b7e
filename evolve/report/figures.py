"""The figures at the top of a campaign's page, made from its summary.

The sentences beside them come from `analysis/wording.py`, so that they are the same as those of `show`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from evolve.analysis import wording
from evolve.analysis.wording import Data
from evolve.core.surveys import DOES_NOT_WORK
from evolve.core.text import dollars, duration, number


class Tile(NamedTuple):
    """One box on the page: a heading, a large figure, and a small line under it."""

    name: str
    value: str
    detail: str


def tone(summary: Data) -> str:
    """Return how the result is coloured: "good" for a proven gain, "doubtful" for a warning, or "plain"."""
    gain = summary["gain"]
    is_unconfirmed_opinion = summary["judged"] and not gain
    if summary["tampering"] or _failed_holdout(summary) or _none_scored(summary) or is_unconfirmed_opinion:
        return "doubtful"
    if gain and gain["low"] > 0 and not summary["untested"]:
        return "good"
    return "plain"


def _failed_holdout(summary: Data) -> bool:
    """Return whether the best program failed on the holdout, or did much worse there than in the search."""
    holdout = summary["holdout"]
    if not holdout:
        return False
    had_error = holdout["best"] and holdout["best"]["error"]
    return bool(holdout["overstated"] or had_error)


def tiles(summary: Data) -> Iterator[Tile]:
    """Yield the tiles of a campaign's page, in order."""
    yield score(summary, "seed")
    yield score(summary, "best")
    yield gain(summary)
    if summary["holdout"]:
        yield _holdout(summary)
    if summary["record"]:
        yield _record(summary["record"])
    yield cost(summary)


def score(summary: Data, which: str) -> Tile:
    """Return the tile of the "seed" or the "best" program.

    It shows the confirmed score where there is one, since the search's own score overstates.
    """
    program = summary[which]
    title = which.capitalize()
    if summary["judged"]:
        title += ", judged"
    if program["confirmed"]:
        detail = f"confirmed; search saw {program['score']:.4g}"
        return Tile(title, number(program["confirmed"]["mean"], 4), detail)
    detail = f"program {program['id']}" if summary["exact"] else "the search's own, unconfirmed"
    return Tile(title, number(program["score"], _digits(summary)), detail)


def gain(summary: Data) -> Tile:
    """Return the tile of the gain over the seed. A noisy gain gets a figure only if it is confirmed."""
    found = summary["gain"]
    title = "Gain, judged" if summary["judged"] else "Gain"
    if found is None:
        return Tile(title, "unconfirmed", "")
    if DOES_NOT_WORK in summary["seed"]["metrics"]:
        return Tile(title, "unknown", "the seed fails")
    if summary["tampering"] and found["low"] > 0:
        return Tile(title, "unconfirmed", f"{found['mean']:+.4g}, if the scores are honest")
    if summary["exact"]:
        if not found["mean"]:
            return Tile(title, "none", "")
        seed_score = summary["seed"]["score"]
        share = f"{100 * found['mean'] / abs(seed_score):,.3g}% of the seed" if seed_score else ""
        return Tile(title, f"{found['mean']:+.5g}", share)
    if summary["best"]["id"] == summary["seed"]["id"]:
        return Tile(title, "none", "")
    if speedup := summary["speedup"]:
        value = f"{speedup['mean']:.2f}×" if speedup["low"] > 1 else "unconfirmed"
        return Tile("Speed-up", value, f"95%: {speedup['low']:.2f} to {speedup['high']:.2f}")
    value = f"{found['mean']:+.4g}" if found["low"] > 0 else "unconfirmed"
    return Tile(title, value, f"95%: {found['low']:.4g} to {found['high']:.4g}")


def _holdout(summary: Data) -> Tile:
    """Return the tile of the best program's score on the holdout, with the seed's under it."""
    value = number(summary["best"]["holdout"], _digits(summary))
    if not value:
        value = "failed" if summary["holdout"]["best"] else "not yet"
    seed_value = number(summary["seed"]["holdout"], _digits(summary))
    return Tile("Holdout", value, f"seed: {seed_value}" if seed_value else "")


def _record(record: Data) -> Tile:
    """Return the tile of the published record, which says how the best program compares with it."""
    lead = record["lead"]
    if record["beaten"]:
        standing = f"beaten by {lead:.3g}"
    elif lead > 0:
        standing = "not claimed"
    elif lead < 0:
        standing = f"short by {-lead:.3g}"
    else:
        standing = "equalled"
    return Tile("Published record", number(record["value"], 8), standing)


def cost(summary: Data) -> Tile:
    """Return the tile of the cost. If evaluation has no price, it says that it counts only the model."""
    spent = summary["cost"]
    title = "Model cost" if spent["compute_usd"] is None else "Cost"
    total = None
    if spent["model_usd"] is not None:
        total = spent["model_usd"] + (spent["compute_usd"] or 0)
    detail = f"{duration(spent['evaluation_seconds'])} evaluating"
    tokens = (spent["input_tokens"] or 0) + (spent["output_tokens"] or 0)
    if tokens:
        detail = f"{tokens:,} tokens, {detail}"
    return Tile(title, dollars(total), detail)


def remarks(summary: Data) -> Iterator[str]:
    """Yield the sentences that qualify the result."""
    if _none_scored(summary):
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in summary["outcomes"].items())
        yield f"No attempt was scored: {outcomes}. The causes are below."
    if summary["record"]:
        yield " ".join(wording.record(summary))
    yield from wording.holdout(summary)
    for sentence in wording.inheritance(summary):
        yield f"The result is the construction. {sentence}"
    yield from summary["confinement"]


def _none_scored(summary: Data) -> bool:
    return summary["attempts"] > 0 and "scored" not in summary["outcomes"]


def _digits(summary: Data) -> int:
    """Return how many significant digits of a score are worth showing."""
    return 8 if summary["exact"] else 4
