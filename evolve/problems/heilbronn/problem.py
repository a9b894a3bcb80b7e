"""Heilbronn's problem: points in a triangle, with the smallest triangle among them as large as can be."""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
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
    drawing,
    integers,
    opening,
    record,
    rows,
    scored,
    show,
    whole,
    within,
)

MAX_SEARCH_POINTS = 40
MAX_FILE_POINTS = 100
CORNERS = np.array([(0, 0), (1, 0), (0.5, math.sqrt(3) / 2)])
# This is the square root of 3, rounded up at the 40th decimal so that a score errs on the low side.
ROOT_3 = Fraction(math.isqrt(3 * 10**80) + 1, 10**40)
BEST_KNOWN = {11: (0.0365298899, "AlphaEvolve 2025, rounded up")}
DESCRIPTION = """\
Place n = {n} points in the triangle (0, 0), (1, 0), (1/2, sqrt(3)/2). The score is the least area of a
triangle on three of them, as a share of the whole triangle's.
`search(n, seconds, seed, start)` returns an array of n rows [x, y].
If a point sticks out by up to {rounding:g}, all are drawn towards the centre; any more is invalid.
{terms}"""


def smallest_triangle(points: list[Any]) -> tuple[Fraction, tuple[int, ...]]:
    """Return the smallest triangle's share of the whole area, and the indices of its corners."""
    numerators, denominator = integers(itertools.chain(*points))
    x = numerators[::2]
    y = numerators[1::2]
    # The size of the cross product of two sides is twice the triangle's area.
    doubled_areas = (
        (abs((x[j] - x[i]) * (y[k] - y[i]) - (x[k] - x[i]) * (y[j] - y[i])), (i, j, k))
        for i, j, k in itertools.combinations(range(len(points)), 3)
    )
    doubled_area, corners = min(doubled_areas)
    area = Fraction(doubled_area, 2 * denominator**2)
    whole_area = ROOT_3 / 4
    return area / whole_area, corners


def verify(data: Any) -> dict[str, Any]:
    """Return the score of the points in a parsed file, or raise Invalid with what is wrong."""
    points = rows(data, "points", MAX_FILE_POINTS, width=2)
    n = whole(data, "n", 3, MAX_FILE_POINTS, default=max(3, len(points)))
    if len(points) != n:
        raise Invalid(f"There must be n = {n} points, not {len(points)}.")
    share, corners = smallest_triangle(points)

    for i, point in enumerate(points):
        x, y = point
        # A sloping side is sqrt(3) * from_corner high. Comparing squares keeps the test exact.
        from_corner = min(x, 1 - x)
        if y < 0 or from_corner < 0 or y**2 > 3 * from_corner**2:
            distance = max(-y, (y - ROOT_3 * from_corner) / 2)
            raise Flawed(
                f"Point {i}, {show(point)}, lies outside the triangle by {show(distance, 2)}.", share
            )
        first = points.index(point)
        if first < i:
            raise Invalid(f"Points {first} and {i} are the same: {show(point)}.")

    false_claims = claims(data, published=share, direction="max")
    feedback = f"{n} points, of which {show(corners)} span the smallest triangle.{false_claims}"
    return {"score": share, "n": n, "feedback": feedback, **record(BEST_KNOWN.get(n))}


def _farthest_outside(points: Any) -> Any:
    """Return, in floats, how far any point lies outside the triangle. It is 0 if none does."""
    x, y = points.T
    below_base = -y
    beyond_slopes = (y - math.sqrt(3) * np.minimum(x, 1 - x)) / 2
    return max(0, below_base.max(), beyond_slopes.max())


def mend_and_score(points: Any) -> tuple[Any, dict[str, Any]]:
    """Return the points, moved towards the centre just enough to lie inside exactly, and their score.

    Only a rounding error is mended. For any other fault, Invalid is raised.
    """
    outside = _farthest_outside(points)
    if outside <= ROUNDING:
        centre = CORNERS.mean(axis=0)
        # The centre is more than 1/4 from each side, so this share of the way there is enough in exact
        # arithmetic. Floats need a small margin as well.
        needed = 4 * outside
        for pull in (0, needed + 1e-15, needed + 1e-14):
            mended = points + pull * (centre - points)
            with suppress(Invalid):
                return mended, scored(verify, {"n": len(points), "points": mended})
    # The points are verified as they were given, so that the error names the program's own violation.
    return points, scored(verify, {"n": len(points), "points": points})


def plot(artifacts: Mapping[str, bytes]) -> str:
    """Draw the points in their triangle, and mark the smallest triangle among them."""
    points = rows(drawing.construction(artifacts), "points", MAX_FILE_POINTS)
    share, corners = smallest_triangle(points)
    outlines = [drawing.polygon(CORNERS), drawing.polygon([points[i] for i in corners], drawing.ACCENT)]
    dots = [drawing.circle(x, y, 0.009, drawing.INK) for x, y in points]
    return drawing.plane(f"{len(points)} points, smallest triangle {show(share, 10)}", outlines + dots)


def problem(
    n: int = 11,
    seconds: float = 1.0,
    inherit: bool = True,
    start: Path | None = None,
    longest: float | None = None,
) -> Problem:
    """Return the problem of placing `n` points."""
    within("n", n, 3, MAX_SEARCH_POINTS)

    def read_start(data: Any) -> Any:
        points = np.array(rows(data, "points", MAX_FILE_POINTS), float)
        return array(points, "points", n, 2)

    search = Search(seconds, inherit, opening(start, read_start), longest)

    def appraise(answer: Any) -> tuple[Any, dict[str, Any]]:
        return mend_and_score(array(answer, "points", n, 2))

    return Problem(
        DESCRIPTION.format(n=n, rounding=ROUNDING, terms=search.terms),
        seed="seed.py",
        score=search.scorer([n], appraise),
        stages=search.stages([n], appraise),
        timeout=search.timeout,
        preload=["scipy.optimize"],
        verify=verify,
        best_known=BEST_KNOWN.get(n),
        plot=plot,
        version=1,
    )
