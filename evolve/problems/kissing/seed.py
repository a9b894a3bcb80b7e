import itertools
import time

import numpy as np


def rounds(pool, seconds):
    """The budget as a count, so that a result repeats. The clock only stops a search that overruns it."""
    deadline = time.process_time() + 3 * seconds + 0.2
    for _ in range(max(1, round(seconds / (2e-4 + 1.5e-6 * len(pool))))):
        yield
        if time.process_time() > deadline:
            return


def shell(d, norm):
    """Every integer vector of this squared length, which is 2 or 4."""
    vectors = [*(2 * np.eye(d)), *(-2 * np.eye(d))] if norm == 4 else []
    for support in itertools.combinations(range(d), norm):
        block = np.zeros((2**norm, d))
        block[:, support] = list(itertools.product((1, -1), repeat=norm))
        vectors += list(block)
    return np.array(vectors, np.float32).reshape(-1, d)


def clashes(pool, points):
    """For each vector of the pool, how many of the points are closer to it than 60 degrees."""
    return (2 * pool @ points.T > pool[0] @ pool[0]).sum(axis=1)


def filled(points, free, priorities):
    """Add the free vectors greedily, by falling priority."""
    free, added = free[np.argsort(-priorities, kind="stable")], [points]
    while len(free):
        added.append(free[:1])
        free = free[2 * free @ free[0] <= free[0] @ free[0]]
    return np.concatenate(added)


def search(d, seconds, seed, start):
    """Among the shortest vectors of two kinds, or among those as long as the start's."""
    rng = np.random.default_rng(seed)
    has_roots = any(isinstance(entry, list) for point in start or () for entry in point)
    norms = set() if has_roots else {sum(entry * entry for entry in point) for point in start or ()}
    best = start or []
    for norm in (4, 2) if d > 1 else (4,):
        points = np.array(start if norms == {norm} else [], np.float32).reshape(-1, d)
        found = improve(pool := shell(d, norm), points, rounds(pool, seconds if norm == 4 else 0), rng)
        best = max(found.astype(int).tolist(), best, key=len)
    return best


# EVOLVE-BLOCK-START
def priority(free, rng):
    """Random, but much alike for vectors that have their zeros in the same places."""
    _, support = np.unique(free.astype(bool), axis=0, return_inverse=True)
    shared = rng.random(len(free))[support.ravel()]
    return 1.0 * shared + 0.02 * rng.random(len(free)) + 0.0 * abs(free).max(axis=-1)


def improve(pool, points, budget, rng):
    """Ruin and recreate: clear the points that share most places with a random vector, then fill up again."""
    best, counts = points, clashes(pool, points)
    for _ in budget:
        cleared = abs(points) @ abs(rng.choice(pool)) + 0.6 * rng.random() > 2.5
        left = counts - clashes(pool, points[cleared])
        free = pool[np.logical_not(left)]
        trial = filled(kept := points[~cleared], free, priority(free, rng))
        if len(trial) >= len(points) - 4.0 * rng.exponential():
            points, counts = trial, left + clashes(pool, trial[len(kept) :])
        best = max(points, best, key=len)
    return best


# EVOLVE-BLOCK-END
