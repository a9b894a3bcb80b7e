"""Step functions that bound the constants of three autocorrelation inequalities."""

import itertools
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np

from evolve import Invalid, Problem
from evolve.constructions import (
    ROUNDING,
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
OBJECTIVES = {
    "1": "h >= 0. Minimise 2N max(c) / sum(h)^2",
    "2": "h >= 0. With y = [0, *c, 0], maximise sum(y[i]^2 + y[i] y[i+1] + y[i+1]^2) / (3 sum(c) max(c))",
    "3": "h has any signs, and sum(h) != 0. Minimise 2N abs(max(c)) / sum(h)^2",
    "3_abs": "h has any signs, and sum(h) != 0. Minimise 2N max(abs(c)) / sum(h)^2",
}
NON_NEGATIVE_KINDS = ("1", "2")
# Kind 3_abs has no record, because a short search passes AlphaEvolve's figure, and no table of later
# figures is known.
BEST_KNOWN = {
    "1": (1.5026648, "as reported in 2026"),
    "2": (0.96359, "as reported in 2026"),
    "3": (1.448886, "as reported in 2026"),
}
# These are the figures of AlphaEvolve's first report. Its files have no "kind", but they quote these.
ALPHAEVOLVE_FIGURES = {"1": 1.5053, "2": 0.8962, "3": 1.4557, "3_abs": 1.4688}
DESCRIPTION = """\
Find a step function on [-1/4, 1/4], with N equal steps of heights h. Let c = numpy.convolve(h, h).
{objective}.
`search(kind, n, seconds, seed, start)` is called with kind = {kind!r} and returns h. It may choose any N up
to {most:,}; n = {n} is a suggestion.
{terms}"""


def direction_of(kind: str) -> str:
    """Return "max" if this kind's objective is maximised, and "min" if it is minimised."""
    return "max" if kind == "2" else "min"


def objective(kind: str, heights: list[int], convolution: list[int]) -> Fraction:
    """Return the exact value of this kind's formula in OBJECTIVES, which calls these lists h and c."""
    if kind == "2":
        neighbours = itertools.pairwise([0, *convolution, 0])
        squares = sum(a * a + a * b + b * b for a, b in neighbours)
        return Fraction(squares, 3 * sum(convolution) * max(convolution))
    peak = max(map(abs, convolution)) if kind == "3_abs" else abs(max(convolution))
    return Fraction(2 * len(heights) * peak, sum(heights) ** 2)


def guess_kind(data: Any, heights: list[int], convolution: list[int]) -> tuple[str, str]:
    """Return the kind that a file without a "kind" most likely answers, and the reason to think so."""
    if data.get("direction") == "max":
        return "2", "only that is maximised"
    published = data.get("published")
    if type(published) is Fraction:
        for kind, figure in ALPHAEVOLVE_FIGURES.items():
            if abs(published - Fraction(figure)) < 1e-4:
                return kind, "it quotes AlphaEvolve's figure for that kind"
    if min(heights) >= 0:
        as_kind_2 = objective("2", heights, convolution)
        return "1", f"no height is negative; as kind 2 it would have {show(as_kind_2, 12)}"
    if max(convolution) >= -min(convolution):
        return "3_abs", "a height is negative, and kind 3 gives the same value"
    as_kind_3_abs = objective("3_abs", heights, convolution)
    return "3", f"a height is negative, and 3_abs gives only {show(as_kind_3_abs, 6)}"


def verify(data: Any) -> dict[str, Any]:
    """Return the exact score of the step function in a parsed file, or raise Invalid with what is wrong."""
    written_heights = numbers(data, "heights", MAX_STEPS)
    heights, _ = integers(written_heights)  # No objective depends on the scale.
    if sum(heights) == 0:
        raise Invalid("The heights must not sum to 0.")
    convolution = convolve(heights, heights)

    if "kind" in data:
        kind = str(data["kind"])
        if kind not in OBJECTIVES:
            raise Invalid(f'"kind" must be one of {", ".join(OBJECTIVES)}, not {show(data["kind"])}.')
        note = ""
    else:
        kind, reason = guess_kind(data, heights, convolution)
        note = f' The file has no "kind" and is taken as {kind}: {reason}. --set kind= chooses.'
    if kind in NON_NEGATIVE_KINDS and min(heights) < 0:
        lowest = heights.index(min(heights))
        height = show(written_heights[lowest])
        raise Invalid(f"Height {lowest} is {height}, but kind {kind} allows none below 0.{note}")

    score = objective(kind, heights, convolution)
    direction = direction_of(kind)
    relation = ">=" if direction == "max" else "<="
    bound = f"C{kind[0]} {relation} {show(score, 20)}"
    false_claims = claims(data, n=len(heights), published=score, direction=direction)
    feedback = f"{len(heights)} steps of kind {kind}, which show that {bound}.{note}{false_claims}"
    return {"score": score, "steps": len(heights), "feedback": feedback, **record(BEST_KNOWN.get(kind))}


def tidied(heights: Any, kind: str) -> Any:
    """Return the heights scaled to a greatest size of 1, and rounded.

    That keeps the file short and its exact arithmetic quick. Where negative heights are not allowed,
    one that is only a rounding error below 0 becomes 0.
    """
    greatest_size = abs(heights).max()
    heights = heights / (greatest_size or 1)
    if kind in NON_NEGATIVE_KINDS:
        is_barely_negative = (heights < 0) & (heights >= -ROUNDING)
        heights[is_barely_negative] = 0
    return heights.round(12)


def plot(artifacts: Mapping[str, bytes]) -> str:
    """Draw the step function, scaled to an integral of 1, and its convolution with itself."""
    heights = numbers(drawing.construction(artifacts), "heights", MAX_STEPS)
    steps = len(heights)
    total = sum(heights)
    function = np.array([float(2 * steps * height / total) for height in heights])
    spectrum = np.fft.rfft(function, 2 * steps - 1)
    convolution = np.fft.irfft(spectrum**2, 2 * steps - 1) / (2 * steps)
    panels: dict[str, Any] = {"f on [-1/4, 1/4]": function, "f * f on [-1/2, 1/2]": convolution}
    return drawing.steps(f"{steps} steps, scaled to an integral of 1", panels)


def problem(
    kind: Literal["1", "2", "3", "3_abs"] = "1",
    n: int = 400,
    seconds: float = 1.0,
    inherit: bool = True,
    start: Path | None = None,
    longest: float | None = None,
) -> Problem:
    """Return the problem for this kind of inequality. `n` is the suggested number of steps."""
    within("n", n, 1, MAX_STEPS)

    def read_start(data: Any) -> Any:
        return np.array(numbers(data, "heights", MAX_STEPS), float)

    search = Search(
        seconds, inherit, opening(start, read_start), longest, minimize=direction_of(kind) == "min"
    )

    def appraise(answer: Any) -> tuple[Any, dict[str, Any]]:
        heights = tidied(array(answer, "heights", None), kind)
        return heights, scored(verify, {"kind": kind, "direction": direction_of(kind), "heights": heights})

    return Problem(
        DESCRIPTION.format(objective=OBJECTIVES[kind], kind=kind, n=n, most=MAX_STEPS, terms=search.terms),
        seed="seed.py",
        score=search.scorer([kind, n], appraise),
        stages=search.stages([kind, n], appraise),
        minimize=direction_of(kind) == "min",
        timeout=search.timeout,
        preload=["scipy.optimize"],
        verify=verify,
        best_known=BEST_KNOWN.get(kind),
        plot=plot,
    )
