"""Read the points of a kissing configuration, and check their distances exactly.

An entry is a whole number, or a pair [a, b] of them that stands for a + b √root. Many of the best
configurations are rigid and need such a root, so that no whole numbers near them would pass the check.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolve import Invalid
from evolve.constructions import field, listed, number, show, whole

MAX_FILE_DIMENSION = 64
MAX_POINTS = 30_000
MAX_LARGE_POINTS = 5000  # This limit holds where the check's numbers may not fit in 64 bits.
MAX_ROOT = 1000


@dataclass(frozen=True)
class Points:
    """Points whose entries are `whole_parts + root_parts * √root`. Both arrays have a row for each point."""

    whole_parts: Any
    root_parts: Any
    root: int
    has_roots: bool
    written: list[Any]  # These are the rows as the file gave them, for messages.


def read_points(data: Any) -> Points:
    """Return the points of a parsed file. This checks their form, but not their distances."""
    written = listed(field(data, "points"), "points", MAX_POINTS)
    length = len(listed(written[0], "points[0]", MAX_FILE_DIMENSION))
    d = whole(data, "d", 1, MAX_FILE_DIMENSION, default=length)
    if length != d:
        raise Invalid(f"The points must have d = {d} entries, not {length}.")
    pairs = [_read_point(point, i, d) for i, point in enumerate(written)]
    has_roots = any(root_part for _, root_part in itertools.chain(*pairs))
    root = whole(data, "root", 2, MAX_ROOT) if has_roots else 0

    largest_entry = max(
        abs(whole_part) + root * abs(root_part) for whole_part, root_part in itertools.chain(*pairs)
    )
    largest_number = d * (2 * largest_entry) ** 2
    if has_roots:
        largest_number = root * (2 * largest_number) ** 2  # The sign of a + b √root is found by squaring.
    is_large = largest_number >= 2**63
    if is_large and len(pairs) > MAX_LARGE_POINTS:
        raise Invalid(f"With entries this large, the limit is {MAX_LARGE_POINTS:,} points.")
    parts = np.array(pairs, object if is_large else np.int64)
    return Points(parts[..., 0].copy(), parts[..., 1].copy(), root, has_roots, written)


def _read_point(point: Any, i: int, d: int) -> list[tuple[int, int]]:
    """Return each entry of point `i` as its whole part and its multiple of the root."""
    pairs = []
    for j, entry in enumerate(listed(point, f"points[{i}]", MAX_FILE_DIMENSION, d)):
        place = f"points[{i}][{j}]"
        parts = listed(entry, place, 2, 2) if isinstance(entry, list) else (entry, 0)
        whole_part, root_part = (number(part, place) for part in parts)
        if whole_part.denominator != 1 or root_part.denominator != 1:
            raise Invalid(f"Point {i}, {show(point)}, must be whole numbers.")
        pairs.append((int(whole_part), int(root_part)))
    return pairs


def _is_negative(whole_part: Any, root_part: Any, root: int) -> Any:
    """Return whether `whole_part + root_part * √root` is below 0, for numbers or for arrays of them."""
    if not root:
        return whole_part < 0
    # x |x| rises with x, so it keeps the order of the two terms and removes the root.
    return whole_part * abs(whole_part) < -root * root_part * abs(root_part)


def _in_words(whole_part: Any, root_part: Any, root: int) -> str:
    words = show(int(whole_part))
    return f"{words} + {show(int(root_part))} √{root}" if root_part else words


def check_points(points: Points) -> None:
    """Raise Invalid if a point is 0, or if two are closer to each other than the longest point is long."""
    a = points.whole_parts
    b = points.root_parts
    root = points.root
    # Each squared length and squared distance is again a whole part and a multiple of the root.
    lengths = (a * a + root * b * b).sum(axis=1)
    length_roots = 2 * (a * b).sum(axis=1)
    longest = 0
    for i in range(len(a)):
        if not _is_negative(-lengths[i], -length_roots[i], root):
            raise Invalid(f"Point {i}, {show(points.written[i])}, must not be 0.")
        if _is_negative(lengths[longest] - lengths[i], length_roots[longest] - length_roots[i], root):
            longest = i

    for j in range(1, len(a)):
        # These are the squared distances from point j to all the points before it.
        distances = lengths[:j] + lengths[j] - 2 * (a[:j] @ a[j])
        distance_roots = length_roots[:j] + length_roots[j]
        if points.has_roots:
            distances -= 2 * root * (b[:j] @ b[j])
            distance_roots -= 2 * (a[:j] @ b[j] + b[:j] @ a[j])
        is_too_close = _is_negative(
            distances - lengths[longest], distance_roots - length_roots[longest], root
        )
        if is_too_close.any():
            i = int(is_too_close.argmax())
            distance = _in_words(distances[i], distance_roots[i], root)
            length = _in_words(lengths[longest], length_roots[longest], root)
            raise Invalid(
                f"Points {i} and {j}, {show(points.written[i])} and {show(points.written[j])}, are too "
                f"close: their squared distance is {distance}, "
                f"and point {longest} has the squared length {length}."
            )
