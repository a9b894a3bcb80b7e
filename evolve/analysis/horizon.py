"""METR's expenditure horizon: the spend up to which the search buys more gain than a person would.

Throughout, a gain is in percent of the seed's score, and `rate` is the dollars for which a person gains 1%.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from evolve.analysis import hybrid, verdict
from evolve.analysis.spending import Spending
from evolve.core.errors import UsageError
from evolve.core.records import SEED, Purpose
from evolve.evaluators import noise
from evolve.stats import interval
from evolve.store import Reader, steering

RESAMPLES = 1000
DOUBLINGS = 4  # The return is given for this many doublings of the spend, counted back from the total.
# These figures are None unless a person's rate is given.
NEED_A_RATE = ("horizon", "still_ahead", "cost_saving", "horizon_band", "cost_saving_band", "hours")
NO_RATE = "A horizon needs what a person's 1% costs on this problem; add --human-rate DOLLARS."


@dataclass(frozen=True)
class Curve:
    """The search's gain against the dollars that it spent."""

    finds: Sequence[tuple[float, float]]  # Each is the dollars spent when a program was found, and its gain.
    end: float  # This is the dollars spent in all.

    def gain(self, dollars: float) -> float:
        """Return the best gain that had been found once this much was spent."""
        return max([0.0, *(gain for spent, gain in self.finds if spent <= dollars)])

    def still_ahead(self, rate: float) -> bool:
        """Return whether the search's final gain would have cost a person at least as much."""
        final_gain = self.gain(self.end)
        return final_gain > 0 and rate * final_gain >= self.end

    def horizon(self, rate: float) -> float:
        """Return the largest spend at which the search had gained at least as much as a person would.

        If the search was still ahead when it ended, this is only a lower bound.
        """
        return max([0.0, *(rate * gain for spent, gain in self.finds if rate * gain >= spent)])

    def cost_saving(self, rate: float) -> float:
        """Return the most dollars that the search had saved at any time, against a person."""
        return max([0.0, *(rate * gain - spent for spent, gain in self.finds)])

    def return_per_doubling(self, dollars: float) -> float:
        """Return the gain that came from spending twice this much instead of this much."""
        return self.gain(2 * dollars) - self.gain(dollars)


@dataclass(frozen=True)
class _Estimate:
    """A campaign's curve and, if its scores are noisy, other curves made by resampling its measurements."""

    curve: Curve
    resampled: list[Curve]
    steps: list[hybrid.Step]  # These are the rises of the best gain, whoever brought them about.

    def band(self, figure: Callable[[Curve, float], float], argument: float) -> list[float] | None:
        """Return the 95% interval of one of a curve's figures, or None if the scores are exact."""
        if not self.resampled:
            return None
        values = [figure(curve, argument) for curve in self.resampled]
        band: list[float] = np.percentile(values, [2.5, 97.5]).tolist()
        return band


class NoHorizon(Exception):
    """The campaign has no horizon. The message says why."""


def horizon(
    reader: Reader, spending: Spending, rate: float | None, mergeable: float, wage: float | None
) -> dict[str, Any]:
    """Return what the gain cost and, given the dollars for which a person gains 1%, the horizon.

    `mergeable` is the share of the gain that counts. `wage` is a person's dollars for an hour.
    """
    result: dict[str, Any] = {
        "run": str(reader.folder),
        "problem": reader.spec().name,
        "human_rate": rate,
        "mergeable": mergeable,
        **dict.fromkeys(NEED_A_RATE),
        "hybrid": None,
    }
    try:
        estimate = _estimate(reader, spending, mergeable)
    except NoHorizon as reason:
        return result | {"notes": [str(reason)]}

    curve = estimate.curve
    result["spent"] = curve.end
    result["gain_percent"] = curve.gain(curve.end)
    result["gain_band"] = estimate.band(Curve.gain, curve.end)
    result["return_per_doubling"] = _doublings(estimate)
    notes = _notes(reader, spending)
    if hybrid.is_hybrid(reader):
        result["hybrid"] = hybrid.shares(reader, estimate.steps, spending, wage)
    if rate is None:
        return result | {"rates": [], "notes": [*notes, NO_RATE]}
    figures = _figures_at_rate(estimate, rate, wage)
    return result | figures | {"rates": [figures], "notes": notes}


def _figures_at_rate(estimate: _Estimate, rate: float, wage: float | None) -> dict[str, Any]:
    """Return the figures that compare the search with a person who works at this rate."""
    curve = estimate.curve
    return {
        "human_rate": rate,
        "horizon": curve.horizon(rate),
        "still_ahead": curve.still_ahead(rate),
        "cost_saving": curve.cost_saving(rate),
        "horizon_band": estimate.band(Curve.horizon, rate),
        "cost_saving_band": estimate.band(Curve.cost_saving, rate),
        "hours": curve.horizon(rate) / wage if wage else None,
    }


def _doublings(estimate: _Estimate) -> list[dict[str, Any]]:
    """Return the gain from each of the last few doublings of the spend, with the dollars at its start."""
    curve = estimate.curve
    if not curve.end:
        return []
    doublings = []
    for halvings in range(DOUBLINGS, 0, -1):
        start = curve.end / 2**halvings
        band = estimate.band(Curve.return_per_doubling, start)
        doublings.append({"dollars": start, "gain": curve.return_per_doubling(start), "band": band})
    return doublings


def _notes(reader: Reader, spending: Spending) -> list[str]:
    """Return the sentences that qualify the figures."""
    notes = []
    if not spending.compute_priced:
        notes.append(
            "Evaluation has no price, so only tokens are counted; add --compute-price to count it too."
        )
    if reader.spec().found_noisy:
        notes.append("A score did not repeat, so the problem is treated as noisy.")
    gain = verdict.gain(reader)
    is_confirmed = gain is not None and gain.low > 0
    if reader.spec().needs_confirmation and not is_confirmed:
        notes.append(
            "No gain is confirmed, and the best of many re-validated scores is itself a little lucky."
        )
    return notes


def _estimate(reader: Reader, spending: Spending, mergeable: float) -> _Estimate:
    """Return the campaign's curve with its resampled ones, or raise NoHorizon."""
    spec = reader.spec()
    if not spending.models_priced:
        raise NoHorizon("The model's price is unknown, so there is no horizon; add --price IN,OUT.")
    if not spending.compute_priced and not spending.dollars:
        raise NoHorizon("The price of evaluation is unknown, so there is no horizon; add --compute-price.")
    samples = _revalidated_scores(reader) if spec.needs_confirmation else _record_scores(spending, spec.sign)
    seed_scores = samples.pop(SEED)
    _check_percentages_make_sense(seed_scores, samples, spec.sign)

    generator = np.random.default_rng(0)
    resamples = RESAMPLES if spec.needs_confirmation else 0

    def means(scores: list[float]) -> Any:
        """Return an array with the mean of the scores, followed by the mean of each resample of them."""
        resampled = generator.choice(scores, (resamples, len(scores)))
        return np.append(np.mean(scores), resampled.mean(axis=1))

    seed_means = means(seed_scores)
    gains = {}
    for program, scores in samples.items():
        gains[program] = 100 * mergeable * spec.sign * (means(scores) - seed_means) / abs(seed_means)

    spent = {find.program: find.dollars for find in spending.finds}
    in_order = [program for program in spent if program in gains]
    given = steering.given_programs(reader)

    def steps(index: int) -> list[hybrid.Step]:
        return hybrid.steps(((program, float(gains[program][index])) for program in in_order), given)

    def curve(index: int) -> Curve:
        """Return the curve of the search alone, which gets no credit for what others brought."""
        own = [step for step in steps(index) if step.maker == hybrid.SEARCH]
        totals = accumulate(step.rise for step in own) if given else (step.gain for step in own)
        finds = [(spent[step.program], gain) for step, gain in zip(own, totals, strict=True)]
        return Curve(finds, spending.dollars)

    return _Estimate(curve(0), [curve(index) for index in range(1, 1 + resamples)], steps(0))


def _check_percentages_make_sense(
    seed_scores: list[float], others: dict[int, list[float]], sign: int
) -> None:
    """Raise NoHorizon if the seed may score zero, or a better program lies on the other side of zero."""
    low = high = seed_scores[0]
    if len(seed_scores) > 1:
        seed_interval = interval(seed_scores)
        low = seed_interval.low
        high = seed_interval.high
    if low <= 0 <= high:
        raise NoHorizon("The seed scores zero, or too near it to tell, so a percentage makes no sense.")
    if any(sign * low < 0 < sign * np.mean(scores) for scores in others.values()):
        raise NoHorizon("The scores pass through zero, so a percentage makes no sense.")


def _record_scores(spending: Spending, sign: int) -> dict[int, list[float]]:
    """Return the one score of each program that beat all before it. This is for an exact problem."""
    records = [spending.finds[0]]
    for find in spending.finds:
        if sign * (find.score - records[-1].score) > 0:
            records.append(find)
    return {find.program: [find.score] for find in records}


def _revalidated_scores(reader: Reader) -> dict[int, list[float]]:
    """Return the scores of each program that was re-validated and did not fail too often."""
    plan = reader.fact("revalidation") or {}
    samples = {program: reader.sample(program, Purpose.REVALIDATE) for program in plan.get("programs", ())}
    is_up_to_date = plan.get("round") == reader.current_round()
    # A study made while the problem passed for exact may have measured each program only once.
    has_repeats = plan.get("repeats", 0) >= 2
    if (
        not is_up_to_date
        or not has_repeats
        or any(len(sample) < plan["repeats"] for sample in samples.values())
    ):
        raise NoHorizon("The scores are noisy and are not all re-validated; run `evolve revalidate` first.")
    if noise.unreliable(samples[SEED]):
        raise NoHorizon("The seed failed too often in re-validation to measure a gain against.")
    scores = {}
    for program, sample in samples.items():
        if not noise.unreliable(sample):
            scores[program] = [score for score in sample if score is not None]
    return scores


def check_dollars(flag: str, amount: float | None) -> None:
    """Refuse a rate or a wage that is given, but is not a positive and finite sum of money."""
    if amount is not None and not 0 < amount < math.inf:
        raise UsageError(f"{flag} must be dollars above 0, not {amount:g}.")
