"""The Pareto front: the programs that no other program beats on every objective at once."""

from collections.abc import Mapping, Sequence
from typing import Any

from evolve.store import Reader, breeding

MOST_SHOWN = 200  # Of a larger front, this many are listed, spread evenly from its best score to its worst.


def front(reader: Reader) -> dict[str, Any] | None:
    """Return the front by the search's own measurements, or None if the score is the only objective.

    The program with the best score comes first. Of programs that are equal, the earliest stands for all.
    """
    signs = _signs(reader)
    metrics = list(signs)[1:]
    if not metrics:
        return None
    on_front = _rows_on_front(reader, signs)
    programs = [
        {"id": program, "score": score, "metrics": dict(zip(metrics, values, strict=True))}
        for program, score, *values in _spread_evenly(on_front)
    ]
    return {
        "objectives": {name: "max" if sign > 0 else "min" for name, sign in signs.items()},
        "size": len(on_front),
        "programs": programs,
    }


def whole_front(reader: Reader) -> list[int]:
    """Return every program on the front, however many. There are none if the score is the only objective."""
    signs = _signs(reader)
    return [row[0] for row in _rows_on_front(reader, signs)] if len(signs) > 1 else []


def _signs(reader: Reader) -> dict[str, int]:
    """Return each objective with the sign that makes higher better. The score comes first."""
    spec = reader.spec()
    return {"score": spec.sign} | {name: sign for name, sign in spec.objectives.items() if name != "score"}


def _rows_on_front(reader: Reader, signs: Mapping[str, int]) -> list[tuple[Any, ...]]:
    rows = list(breeding.scores_with_metrics(reader, list(signs)[1:]))
    return _unbeaten(rows, list(signs.values()))


def _unbeaten(rows: Sequence[tuple[Any, ...]], signs: Sequence[int]) -> list[tuple[Any, ...]]:
    """Return the rows that are on the front. A row is a program's id and then its value of each objective."""
    import numpy as np

    points = np.array([row[1:] for row in rows], dtype=float).reshape(-1, len(signs))
    points *= signs  # Now higher is better on every objective.
    # The rows are sorted by the first objective, with ties broken by the next, and so on. In that order no
    # row is beaten by a later one, so the first that remains is always on the front.
    remaining = np.lexsort(-points.T[::-1])
    found = []
    while len(remaining):
        first = remaining[0]
        found.append(rows[first])
        is_better_at_something = (points[remaining] > points[first]).any(axis=1)
        remaining = remaining[is_better_at_something]
    return found


def _spread_evenly(rows: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Return at most MOST_SHOWN rows at even distances, with the first and the last among them."""
    import numpy as np

    positions = np.linspace(0, len(rows) - 1, min(len(rows), MOST_SHOWN))
    return [rows[round(position)] for position in positions]
