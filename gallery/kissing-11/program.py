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
def triple_systems():
    """Three disjoint triangle decompositions of K(2,2,2,2). Points 2i and 2i + 1 form a pair."""
    plane = [sign * np.array(v) for v in ((1, 0), (0, 1), (1, 1), (1, 2)) for sign in (1, -1)]
    lines = [t for t in itertools.combinations(range(8), 3) if not (sum(plane[p] for p in t) % 3).any()]
    # Swapping the points within two of the pairs gives a system with no triple in common.
    return [[[p ^ int(p // 2 in swapped) for p in t] for t in lines] for swapped in ((), (0, 1), (0, 2))]


def construction():
    """Vectors of squared length 36, with entries [a, b] for a + b * sqrt(2)."""
    rows, pairs = [], [[2 * i, 2 * i + 1] for i in range(4)]
    frame = 3 * np.eye(3, dtype=int) - 2  # three times the reflection in (1, 1, 1)

    def add(support, size, tail=(0, 0, 0)):
        for signs in itertools.product((size, -size), repeat=len(support)):
            row = np.zeros((11, 2), dtype=int)
            for place, value in zip(support, signs):
                row[place, 0] = value
            row[8:, 1] = tail
            rows.append(row)

    for i in range(8):
        add([i], 6)
    for a, b in itertools.combinations(pairs, 2):
        add(a + b, 3)
    for j, system in enumerate(triple_systems()):
        for triple in system:
            add(triple + [8 + j], 3)
    for pair, axis, sign in itertools.product(pairs, frame, (1, -1)):
        add(pair, 3, sign * axis)
    for f, g in itertools.combinations(frame, 2):
        for s, t in itertools.product((1, -1), repeat=2):
            add([], 0, s * f + t * g)
    return np.array(rows)


def priority(free, rng):
    """Random, but much alike for vectors that have their zeros in the same places."""
    _, support = np.unique(free.astype(bool), axis=0, return_inverse=True)
    shared = rng.random(len(free))[support.ravel()]
    return 1.0 * shared + 0.02 * rng.random(len(free)) + 0.0 * abs(free).max(axis=-1)


def improve(pool, points, budget, rng):
    """The construction in dimension 11, and a greedy filling in any other."""
    if pool.shape[1] == 11:
        return construction()
    free = pool[clashes(pool, points) == 0]
    return filled(points, free, priority(free, rng)) if len(free) else points


# EVOLVE-BLOCK-END
