"""The functions that the suite's problems maximise. Each takes a list of numbers, and is at most 1.

A function that takes an `instance` is drawn afresh for each random seed, so new seeds are new problems.
"""

import math
from functools import cache
from itertools import pairwise
from random import Random
from statistics import fmean

DIGITS = 6  # A smooth problem is solved when its error has this many zeros after the point.
SUMMIT = (0.71, 0.24, 0.83, 0.37, 0.16, 0.62)
DIMENSIONS = len(SUMMIT)
INTEGERS = 24
BLOCK = 3  # This many integers make one test of `traps` and of `plateaus`.


@cache
def _centre(instance):
    rng = Random(instance)
    return [rng.uniform(0, 1) for _ in range(DIMENSIONS)]


def _digits(error):
    """Return the share of DIGITS that an error has, so that a search gets credit for converging quickly."""
    return min(1.0, -math.log10(max(error, 1e-300)) / DIGITS)


def bowl(point, instance):
    """A smooth bowl that is no quadratic, and is thirty times as steep along one axis as along another."""
    offsets = [x - centre for x, centre in zip(point, _centre(instance), strict=True)]
    return _digits(sum(2**axis * abs(offset) ** 1.5 for axis, offset in enumerate(offsets)) / 10)


def valley(point, instance):
    """Rosenbrock's curved valley."""
    moved = [1 + x - centre for x, centre in zip(point, _centre(instance), strict=True)]
    return _digits(sum(100 * (y - x * x) ** 2 + (1 - x) ** 2 for x, y in pairwise(moved)) / 100)


@cache
def _peaks(instance):
    """Return the height, the width and the place of each peak. The higher it is, the narrower it is."""
    rng = Random(instance)
    heights = [0.3 + 0.7 * number / 11 for number in range(12)]
    return [(height, 0.45 - 0.2 * height, [rng.uniform(0, 1) for _ in SUMMIT]) for height in heights]


def peaks(point, instance):
    """Twelve peaks, of which the low ones draw a climber from furthest away."""
    return max(
        height * math.exp(-((math.dist(point, place) / width) ** 2))
        for height, width, place in _peaks(instance)
    )


@cache
def _key(instance):
    rng = Random(instance)
    return [rng.randrange(2) for _ in range(INTEGERS)]


def _right_in_each_block(point, instance):
    """Return how many of each block's integers are rightly odd or even."""
    right = [number % 2 == bit for number, bit in zip(point, _key(instance), strict=True)]
    return [sum(right[start : start + BLOCK]) for start in range(0, INTEGERS, BLOCK)]


def _with_tests(scores):
    return {"score": fmean(scores), "tests": {f"block {n}": score for n, score in enumerate(scores)}}


def traps(point, instance):
    """Each block scores most when it is all right, but otherwise scores more the more of it is wrong."""
    return _with_tests([(0.6, 0.3, 0.0, 1.0)[right] for right in _right_in_each_block(point, instance)])


def plateaus(point, instance):
    """Each block scores only when it is all right, so most changes make no difference."""
    return _with_tests([float(right == BLOCK) for right in _right_in_each_block(point, instance)])


@cache
def _tables(instance):
    """Return Kauffman's tables for an NK landscape with K = 3, and the highest sum that they can give."""
    rng = Random(instance)
    tables = [[rng.random() for _ in range(16)] for _ in range(INTEGERS - 3)]
    best_ending_in = [0.0] * 8
    for table in tables:
        best_ending_in = [
            max(best_ending_in[window >> 1] + table[window] for window in (ending, ending + 8))
            for ending in range(8)
        ]
    return tables, max(best_ending_in)


def chain(point, instance):
    """Each four neighbouring integers score by a random table of which are odd. It has many local peaks."""
    tables, highest = _tables(instance)
    bits = 0
    total = 0.0
    for position, number in enumerate(point):
        bits = (2 * bits + number % 2) % 16
        if position >= 3:
            total += tables[position - 3][bits]
    return total / highest


def hill(point):
    """One broad hill."""
    return math.exp(-(math.dist(point, SUMMIT) ** 2) / 0.405)


def ripples(point):
    """The hill with ripples on it, as in the problem `rugged`."""
    waves = [math.sin(4 * math.pi * (x - centre)) ** 2 for x, centre in zip(point, SUMMIT, strict=True)]
    return hill(point) * (1 - 0.5 * fmean(waves))


def tradeoff(point, instance):
    """Two hills that stand apart. The score is the height on one, and `other` is the height on the other."""
    score, other = (math.exp(-(math.dist(point, _centre(instance + n)) ** 2)) for n in range(2))
    return {"score": score, "other": other}
