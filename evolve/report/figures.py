"""The figures at the top of a campaign's page, made from its summary.

The sentences beside them come from `analysis/wording.py`, so that they are the same as those of `show`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from evolve.analysis import steering_words, wording
from evolve.analysis.wording import Data
from evolve.core.surveys import DOES_NOT_WORK
from evolve.core.text import dollars, duration, number


class Tile(NamedTuple):
    """One box on the page: a heading, a large figure, a small line under it, and what the heading means."""

    name: str
    value: str
    detail: str
    meaning: str = ""


_MEANINGS = {"seed": "the starting program", "best": "the winning program"}
_BUDGET_NAMES = {
    "attempts": "Attempts",
    "max_cost": "Money",
    "max_time": "Time",
    "max_evaluations": "Evaluations",
}


def state(summary: Data) -> str:
    """Return "running", "pausing", "paused", "finished" or "dead"."""
    found = summary["state"]
    return "pausing" if summary["running"] and found["was_told_to_pause"] else str(found["state"])


def budgets(summary: Data) -> Iterator[tuple[str, float, str]]:
    """Yield each budget's name, the share of it that is used, and those amounts in words."""
    for name, budget in summary["state"]["budgets"].items():
        used = budget["used"]
        limit = budget["limit"]
        if name == "max_cost":
            words = f"{dollars(used)} of {dollars(limit)}"
        elif name == "max_time":
            words = f"{duration(used)} of {duration(limit)}"
        else:
            words = f"{used:,} of {limit:,}"
        yield _BUDGET_NAMES[name], min(1.0, used / limit) if limit else 1.0, words


def verdict(summary: Data) -> Iterator[str]:
    """Yield the sentences of `show` that give the result, and what their terms mean. They name one gain."""
    yield from wording.verdict(summary | {"noise": None})
    if not summary["exact"] and summary["gain"] and summary["best"]["id"] != summary["seed"]["id"]:
        what = "how many times faster" if summary["speedup"] else "how much better"
        yield (
            f"That is {what} the best program did than the seed, in measurements that took no part in "
            "choosing it. The 95% interval is the range in which the true figure most likely lies."
        )


def method(summary: Data) -> Iterator[str]:
    """Yield the detail behind a noisy result, which the page shows on demand."""
    if summary["exact"]:
        return
    seed = summary["seed"]
    best = summary["best"]
    yield (
        f"During the search, the seed scored {seed['score']:.4g} and the best program {best['score']:.4g}. "
        "A winner is partly chosen for its luck, so those scores are not the result."
    )
    noise = summary["noise"]
    if noise and noise["sigma"] is not None:
        yield (
            f"One measurement varies by about {noise['sigma']:.3g}. Among {noise['programs']:,} programs, "
            f"luck alone can make one look better than it is by up to {noise['winners_curse']:.3g}."
        )
    holdout = summary["holdout"]
    if holdout and holdout["gain"] is not None and best["id"] != seed["id"]:
        yield (
            "On the holdout, a separate test that the search never saw, the best program's lead over the "
            f"seed was {holdout['gain']:.4g}. During the search it was {holdout['search_gain']:.4g}."
        )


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
        detail = f"mean of {program['confirmed']['n']} fresh measurements"
        return Tile(title, number(program["confirmed"]["mean"], 4), detail, _MEANINGS[which])
    detail = f"program {program['id']}" if summary["exact"] else "from the search, so partly luck"
    return Tile(title, number(program["score"], _digits(summary)), detail, _MEANINGS[which])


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
        return Tile("Speed-up", value, f"most likely {speedup['low']:.2f} to {speedup['high']:.2f}")
    value = f"{found['mean']:+.4g}" if found["low"] > 0 else "unconfirmed"
    return Tile(title, value, f"most likely {found['low']:.4g} to {found['high']:.4g}")


def _holdout(summary: Data) -> Tile:
    """Return the tile of the best program's score on the holdout, with the seed's under it."""
    value = number(summary["best"]["holdout"], _digits(summary))
    if not value:
        value = "failed" if summary["holdout"]["best"] else "not yet"
    seed_value = number(summary["seed"]["holdout"], _digits(summary))
    return Tile(
        "Holdout", value, f"seed: {seed_value}" if seed_value else "", "a test that the search never saw"
    )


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
    holdout = summary["holdout"]
    if holdout and not summary["exact"]:
        holdout = holdout | {"gain": None}  # A second gain would confuse, so `method` gives it.
    yield from wording.holdout(summary | {"holdout": holdout})
    for sentence in wording.inheritance(summary):
        yield f"The result is the construction. {sentence}"
    yield from summary["confinement"]
    if not summary["running"]:
        yield from steering_words.left_to_do(summary["steering"])


def _none_scored(summary: Data) -> bool:
    return summary["attempts"] > 0 and "scored" not in summary["outcomes"]


def _digits(summary: Data) -> int:
    """Return how many significant digits of a score are worth showing."""
    return 8 if summary["exact"] else 4
