"""Circles in the unit square, with the greatest sum of radii."""

import itertools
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

MAX_CIRCLES = 1000
# The first two records are rounded up, so that the same packing with more digits does not beat them.
BEST_KNOWN = {
    26: (2.635983085, "AlphaEvolve's later packing, as Packomania rounds it"),
    32: (2.939572772, "AlphaEvolve's later packing, rounded up"),
    93: (5.073447923, "reported in 2026; Packomania listed 5.071029091028 on 2026-09-16"),
    109: (5.507925934200, "Packomania's table CSQV, 2026-11-26"),
    118: (5.724613195610, "reported in 2026; Packomania listed 5.723940934671 on 2026-09-16"),
}
# These are other sums from Packomania's table CSQV, as others copied them from it in September 2026.
_LISTED = {
    115: 5.652195250495,
    116: 5.676465244072,
    117: 5.699606654188,
    119: 5.749519103944,
    120: 5.774582323763,
    121: 5.799103501951,
    122: 5.822533741922,
    123: 5.846120697887,
    124: 5.870322310717,
    125: 5.901645773238,
    130: 6.020600850901,
    135: 6.132840789573,
    140: 6.245907944668,
    144: 6.334929299516,
    145: 6.362566039232,
    150: 6.475472914692,
    155: 6.577414557048,
    160: 6.686377484769,
    169: 6.875964055290,
    170: 6.899613322825,
    181: 7.116795383460,
    196: 7.404833875833,
}
BEST_KNOWN |= {n: (total, "Packomania's table CSQV, September 2026") for n, total in _LISTED.items()}
DESCRIPTION = """\
Pack n = {n} circles of any sizes into the unit square, with no overlap. The score is the sum of the radii.
`search(n, seconds, seed, start)` returns an array of n rows [x, y, r].
An overlap of up to {rounding:g} is taken off every radius, and a larger one is invalid.
{terms}"""


def verify(data: Any) -> dict[str, Any]:
    """Return the exact sum of the radii in a parsed file, or raise Invalid with what is wrong."""
    circles = rows(data, "circles", MAX_CIRCLES, width=3)
    n = whole(data, "n", 1, MAX_CIRCLES, default=len(circles))
    if len(circles) != n:
        raise Invalid(f"There must be n = {n} circles, not {len(circles)}.")
    # The checks use whole numbers, in a square whose side is the common denominator.
    numerators, side = integers(itertools.chain(*circles))
    scaled = [numerators[start : start + 3] for start in range(0, len(numerators), 3)]
    total = Fraction(sum(radius for _, _, radius in scaled), side)

    for i, (x, y, radius) in enumerate(scaled):
        if radius <= 0:
            raise Invalid(f"Circle {i}, {show(circles[i])}, must have a radius above 0.")
        overhang = radius - min(x, y, side - x, side - y)
        if overhang > 0:
            amount = show(Fraction(overhang, side), 2)
            raise Flawed(f"Circle {i}, {show(circles[i])}, sticks out of the square by {amount}.", total)

    for i, (x1, y1, radius1) in enumerate(scaled):
        for j in range(i + 1, n):
            x2, y2, radius2 = scaled[j]
            squared_distance = (x1 - x2) ** 2 + (y1 - y2) ** 2
            shortfall = (radius1 + radius2) ** 2 - squared_distance
            if shortfall > 0:
                amount = show(Fraction(shortfall, side**2), 2)
                raise Flawed(
                    f"Circles {i} and {j}, {show(circles[i])} and {show(circles[j])}, overlap: "
                    f"their squared distance is {amount} less than their radii's sum squared.",
                    total,
                )

    false_claims = claims(data, published=total, direction="max")
    feedback = f"{n} circles whose radii sum to {show(total, 20)}.{false_claims}"
    return {"score": total, "n": n, "feedback": feedback, **record(BEST_KNOWN.get(n))}


def _needed_cut(circles: Any) -> Any:
    """Return, in floats, how much must come off every radius to end all overlaps and overhangs."""
    centres = circles[:, :2]
    radii = circles[:, 2]
    first, second = np.triu_indices(len(circles), 1)
    distances = np.hypot(*(centres[first] - centres[second]).T)
    half_overlaps = (radii[first] + radii[second] - distances) / 2
    distances_to_edge = np.minimum(centres, 1 - centres).min(axis=1)
    overhangs = radii - distances_to_edge
    return max(half_overlaps.max(initial=0), overhangs.max())


def mend_and_score(circles: Any) -> tuple[Any, dict[str, Any]]:
    """Return the packing with the least cut to its radii that makes it exactly valid, and its score.

    Only a rounding error is mended. For any other fault, Invalid is raised.
    """
    needed = _needed_cut(circles)
    if needed <= ROUNDING:
        # The needed cut has a rounding error of its own, so it is tried with small margins.
        for cut in (0, needed + 1e-16, needed + 1e-15):
            mended = circles - [0, 0, cut]
            with suppress(Invalid):
                return mended, scored(verify, {"n": len(circles), "circles": mended})
    # The packing is verified as it was given, so that the error names the program's own violation.
    return circles, scored(verify, {"n": len(circles), "circles": circles})


def plot(artifacts: Mapping[str, bytes]) -> str:
    """Draw the circles in their square."""
    circles = rows(drawing.construction(artifacts), "circles", MAX_CIRCLES)
    total = sum(circle[-1] for circle in circles)
    shapes = [drawing.polygon([(0, 0), (1, 0), (1, 1), (0, 1)])]
    shapes += [drawing.circle(*circle) for circle in circles]
    return drawing.plane(f"{len(circles)} circles, sum of radii {show(total, 10)}", shapes)


def problem(
    n: int = 26,
    seconds: float = 1.0,
    inherit: bool = True,
    start: Path | None = None,
    longest: float | None = None,
) -> Problem:
    """Return the problem of packing `n` circles."""
    within("n", n, 1, MAX_CIRCLES)

    def read_start(data: Any) -> Any:
        circles = np.array(rows(data, "circles", MAX_CIRCLES), float)
        return array(circles, "circles", n, 3)

    search = Search(seconds, inherit, opening(start, read_start), longest)

    def appraise(answer: Any) -> tuple[Any, dict[str, Any]]:
        return mend_and_score(array(answer, "circles", n, 3))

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
