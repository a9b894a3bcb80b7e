"""Kissing configurations: as many unit spheres as can touch a central one."""

from pathlib import Path
from typing import Any

from evolve import Invalid, Problem
from evolve.constructions import Search, claims, opening, parse, record, scored, within
from evolve.problems.kissing.points import MAX_ROOT, check_points, read_points

MAX_SEARCH_DIMENSION = 16
BEST_KNOWN = {
    1: (2, "proved optimal"),
    2: (6, "proved optimal"),
    3: (12, "proved optimal"),
    4: (24, "proved optimal"),
    5: (40, "OEIS A257479"),
    6: (72, "OEIS A257479"),
    7: (126, "OEIS A257479"),
    8: (240, "proved optimal"),
    9: (306, "OEIS A257479"),
    11: (604, "EinsteinArena, arXiv:2606.10402; AlphaEvolve reported 593"),
    24: (196_560, "proved optimal"),
}
DESCRIPTION = """\
Find many non-zero integer vectors in dimension d = {d} such that no two are closer to each other than the
longest is long. Unit spheres in their directions can then all touch a central one. The score is their number.
`search(d, seconds, seed, start)` returns the vectors as a list of rows. Integers may be of any size.
An entry may also be a pair of integers [a, b], which stands for a + b * sqrt({root}).
{terms}"""


def verify(data: Any) -> dict[str, Any]:
    """Return the number of points in a parsed file, or raise Invalid with what is wrong."""
    points = read_points(data)
    check_points(points)
    count, d = points.whole_parts.shape
    false_claims = claims(data, size=count, published=count, direction="max")
    feedback = f"{count} spheres that touch a central one in dimension {d}.{false_claims}"
    return {"score": count, "d": d, "feedback": feedback, **record(BEST_KNOWN.get(d))}


def problem(
    d: int = 11,
    seconds: float = 1.0,
    inherit: bool = True,
    start: Path | None = None,
    longest: float | None = None,
    root: int = 2,
) -> Problem:
    """Return the problem in dimension `d`."""
    within("d", d, 1, MAX_SEARCH_DIMENSION)
    within("root", root, 2, MAX_ROOT)

    def read_start(data: Any) -> list[Any]:
        if isinstance(data, dict):
            data = data | {"d": d}  # The points must have the problem's dimension, whatever the file says.
        points = read_points(data)
        if points.has_roots and points.root != root:
            raise Invalid(f"Its entries use the square root of {points.root}; add --set root={points.root}.")
        return list(data["points"])

    search = Search(seconds, inherit, opening(start, read_start), longest)

    def appraise(answer: Any) -> tuple[Any, dict[str, Any]]:
        result = scored(verify, {"d": d, "root": root, "points": answer})
        saved = parse(result["artifacts"]["construction.json"])
        return saved["points"], result

    return Problem(
        DESCRIPTION.format(d=d, root=root, terms=search.terms),
        seed="seed.py",
        score=search.scorer([d], appraise),
        stages=search.stages([d], appraise),
        timeout=search.timeout,
        verify=verify,
        best_known=BEST_KNOWN.get(d),
        version=1,
    )
