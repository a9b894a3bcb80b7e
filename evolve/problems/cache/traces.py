"""Generate traces of requests. Each generator returns `length` keys, for a cache of about `capacity`."""

from collections.abc import Callable

import numpy as np

Generator = Callable[[np.random.Generator, int, int], np.ndarray]

_APART = 2**40  # Sources of keys are kept apart by multiples of this.
_KEY_SPACE = 2**31


def _zipf(rng: np.random.Generator, length: int, keys: int, exponent: float) -> np.ndarray:
    """Return ranks below `keys`, of which rank r comes in proportion to 1 / (r + 1) ** exponent."""
    shares = np.cumsum(np.arange(1, keys + 1) ** -exponent)
    return np.asarray(np.searchsorted(shares, rng.random(length) * shares[-1]))


def _merged(source_of_each: np.ndarray, *sources: np.ndarray) -> np.ndarray:
    """Return a trace that takes each key from the source with that number, in the source's own order."""
    trace = np.empty(len(source_of_each), np.int64)
    for number, source in enumerate(sources):
        is_from_here = source_of_each == number
        trace[is_from_here] = source[: is_from_here.sum()] + number * _APART
    return trace


def popular(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Some keys are always more popular than others."""
    return _zipf(rng, length, 20 * capacity, 0.9)


def scans(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Popular keys are interrupted by long runs of keys that never come back."""
    is_scan = np.arange(length) % (7 * capacity) >= 5 * capacity
    return _merged(is_scan, _zipf(rng, length, 4 * capacity, 0.9), np.arange(length))


def loop(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """A cycle that is too long for the cache runs beside a few popular keys."""
    cycle = np.arange(length) % int(capacity * rng.uniform(1.3, 1.8))
    return _merged(rng.random(length) < 0.3, cycle, _zipf(rng, length, capacity, 1.1))


def phases(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """From time to time, all the popular keys are replaced."""
    phase = np.arange(length) // (10 * capacity)
    trace: np.ndarray = _zipf(rng, length, 3 * capacity, 0.7) + phase * _APART
    return trace


def recent(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Most requests repeat a recent one, and the rest are for new keys."""
    gaps = rng.geometric(1 / (1.5 * capacity), length).tolist()
    is_new = (rng.random(length) < 0.3).tolist()
    trace = list(range(length))
    for place, gap in enumerate(gaps):
        if gap <= place and not is_new[place]:
            trace[place] = trace[place - gap]
    return np.array(trace)


def singles(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Half of the requests are for keys that come only once."""
    return _merged(rng.random(length) < 0.5, _zipf(rng, length, 3 * capacity, 0.8), np.arange(length))


def bursts(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Each use of a key is a few requests close together, so that a rare key can look popular."""
    uses = _zipf(rng, length, 30 * capacity, 0.8)
    requests = np.repeat(uses, rng.integers(1, 4, length))[:length]
    return requests[np.argsort(np.arange(length) + 20 * rng.random(length))]


def news(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """New keys keep appearing, and each loses its popularity as it ages."""
    newest = np.arange(length) // 8
    trace: np.ndarray = newest - _zipf(rng, length, 10 * capacity, 0.8)
    return trace


def tree(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Each lookup reads three pages of an index, from a branch near the root down to a leaf."""
    leaves = rng.integers(0, 50 * capacity, length)
    return _merged(np.arange(length) % 3, leaves // 500, leaves // 50, leaves)


def tenants(rng: np.random.Generator, length: int, capacity: int) -> np.ndarray:
    """Three clients take turns: one with a short cycle, one with a long one, and one that picks at random."""
    turns = np.repeat(rng.integers(0, 3, length // 50 + 1), 50)[:length]
    steps = np.arange(length)
    return _merged(turns, steps % (capacity // 2), steps % (3 * capacity), rng.integers(0, capacity, length))


SEARCHED: tuple[Generator, ...] = (popular, scans, loop, phases, recent, singles)
HELD_OUT: tuple[Generator, ...] = (bursts, news, tree, tenants)


def disguised(rng: np.random.Generator, trace: np.ndarray) -> list[int]:
    """Return the trace with a random name for each key, so that a name says nothing of what is to come."""
    keys, places = np.unique(trace, return_inverse=True)
    names = rng.choice(_KEY_SPACE, len(keys), replace=False)
    renamed: list[int] = names[places].tolist()
    return renamed
