"""Erdős's minimum overlap problem: step functions that bound its constant from above."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from evolve import Invalid, Problem
from evolve.constructions import (
    ROUNDING,
    Flawed,
    Search,
    array,
    claims,
    convolve,
    drawing,
    integers,
    numbers,
    opening,
    record,
    scored,
    show,
    within,
)

MAX_STEPS = 100_000
# Heights are mended in whole units of 1 / UNITS_IN_ONE. A float holds any decimal with that many places.
UNITS_IN_ONE = 10**14
BEST_KNOWN = (0.3808565, "as reported in 2026")
DESCRIPTION = """\
Find N heights h with 0 <= h <= 1 and sum(h) = N / 2. Minimise the greatest overlap of h with a shifted 1 - h:
2 / N * numpy.correlate(h, 1 - h, "full").max().
`search(n, seconds, seed, start)` returns h. It may choose any N up to {most:,}; n = {n} is a suggestion.
Heights, or a mean, that are off by up to {rounding:g} are put right; any more is invalid.
{terms}"""


def overlaps(heights: list[Any]) -> tuple[list[int], Fraction]:
    """Return the overlap at each shift as a whole number, and the factor that gives their true values."""
    numerators, denominator = integers(heights)
    # To correlate with 1 - h is to convolve with its reverse.
    reversed_complement = [denominator - numerator for numerator in reversed(numerators)]
    factor = Fraction(2, len(heights) * denominator**2)
    return convolve(numerators, reversed_complement), factor


def verify(data: Any) -> dict[str, Any]:
    """Return the exact score of the step function in a parsed file, or raise Invalid with what is wrong."""
    heights = numbers(data, "heights", MAX_STEPS)
    for i, height in enumerate(heights):
        if not 0 <= height <= 1:
            raise Invalid(f"Height {i} is {show(height)}, which is not between 0 and 1.")
    whole_overlaps, factor = overlaps(heights)
    score = max(whole_overlaps) * factor

    required_sum = Fraction(len(heights), 2)
    excess = sum(heights) - required_sum
    if excess != 0:
        difference = f"{show(abs(excess), 2)} {'more' if excess > 0 else 'less'}"
        raise Flawed(
            f"The heights must sum to N / 2 = {show(required_sum)}, but their sum is {difference}.", score
        )

    false_claims = claims(data, n=len(heights), published=score, direction="min")
    feedback = f"{len(heights)} steps, whose greatest overlap is {show(score, 20)}.{false_claims}"
    return {"score": score, "steps": len(heights), "feedback": feedback, **record(BEST_KNOWN)}


def mended(heights: Any) -> Any:
    """Return the heights as decimals from 0 to 1 that sum to exactly N / 2.

    Heights that are off by more than a rounding error are returned as they are, for `verify` to refuse.
    """
    is_out_of_range = abs(heights - 0.5).max() > 0.5 + ROUNDING
    has_wrong_mean = abs(heights.mean() - 0.5) > ROUNDING
    if is_out_of_range or has_wrong_mean:
        return heights
    units = [round(height * UNITS_IN_ONE) for height in heights.clip(0, 1).tolist()]
    excess = sum(units) - len(units) * UNITS_IN_ONE // 2
    # Each height gives up an equal share of the excess, as far as its range allows. Those with the least
    # room go first, so that the others can make up for them.
    order = sorted(range(len(units)), key=units.__getitem__, reverse=excess < 0)
    for done, i in enumerate(order):
        share = excess // (len(units) - done)
        adjusted = min(max(units[i] - share, 0), UNITS_IN_ONE)
        excess -= units[i] - adjusted
        units[i] = adjusted
    return np.array(units) / UNITS_IN_ONE


def plot(artifacts: Mapping[str, bytes]) -> str:
    """Draw the step function, and its overlap at each shift."""
    heights = numbers(drawing.construction(artifacts), "heights", MAX_STEPS)
    whole_overlaps, factor = overlaps(heights)
    greatest = max(whole_overlaps) * factor
    panels: dict[str, list[Any]] = {
        "h on [0, 2]": heights,
        "The overlap at shifts from -2 to 2": [overlap * factor for overlap in whole_overlaps],
    }
    return drawing.steps(f"{len(heights)} steps, greatest overlap {show(greatest, 10)}", panels)


def problem(
    n: int = 200,
    seconds: float = 1.0,
    inherit: bool = True,
    start: Path | None = None,
    longest: float | None = None,
) -> Problem:
    """Return the problem. `n` is the suggested number of steps."""
    within("n", n, 1, MAX_STEPS)

    def read_start(data: Any) -> Any:
        return np.array(numbers(data, "heights", MAX_STEPS), float)

    search = Search(seconds, inherit, opening(start, read_start), longest, minimize=True)

    def appraise(answer: Any) -> tuple[Any, dict[str, Any]]:
        heights = mended(array(answer, "heights", None))
        return heights, scored(verify, {"direction": "min", "heights": heights})

    return Problem(
        DESCRIPTION.format(n=n, most=MAX_STEPS, rounding=ROUNDING, terms=search.terms),
        seed="seed.py",
        score=search.scorer([n], appraise),
        stages=search.stages([n], appraise),
        minimize=True,
        timeout=search.timeout,
        preload=["scipy.optimize"],
        verify=verify,
        best_known=BEST_KNOWN,
        plot=plot,
        version=1,
    )
