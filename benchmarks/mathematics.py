"""Measure the flip graph's speed, compare it with the learned method, and time the largest exact checks.

python benchmarks/mathematics.py [flips] [learned] [checks]

Every time is processor time on one core.
"""

import os
import random
import runpy
import statistics
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

import evolve.problems.matmul
from evolve.constructions import dump, parse
from evolve.problems.autocorrelation import problem as autocorrelation
from evolve.problems.overlap import problem as overlap

SEEDS = Path(evolve.problems.matmul.__file__).parent
FLIPS = 30_000_000
# Each contest has a shape, its best known rank, the seconds that a method gets, and its random seeds.
CONTESTS = [((2, 2, 2), 7, 20, range(100, 108)), ((2, 2, 3), 11, 60, range(100, 102))]
STEPS = 100_000


def timed(function, *arguments):
    started = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - started


def flips():
    seed = runpy.run_path(SEEDS / "seed.py")
    seed["compiled"]()
    print("| Shape | Rank at the end | Million flips a second |\n|---|---|---|")
    for side in (3, 4, 5):
        walker = seed["Walker"](60, random.Random(0))
        terms, seconds = timed(walker.walk, seed["schoolbook"]((side,) * 3), FLIPS, 2000)
        print(f"| {side}x{side}x{side} | {len(terms)} | {FLIPS / seconds / 1e6:.1f} |")


def by_learning(shape, goal, seconds, random_seed, training=True):
    """Return the lowest rank that the learned method's games reach. It stops at the goal."""
    import torch

    seed = runpy.run_path(SEEDS / "seed_learned.py")
    if not training:
        seed["learn"].__globals__["STEPS_A_ROUND"] = 0
    torch.manual_seed(random_seed)
    n, m, p = shape
    plain = seed["schoolbook"](*shape)
    ranks = []
    for moves in seed["learn"](plain, (n * m, m * p, p * n), seconds, np.random.default_rng(random_seed)):
        ranks.append(len(moves))
        if len(moves) == goal:
            break
    return min(ranks)


def learned():
    walk = runpy.run_path(SEEDS / "seed.py")
    walk["compiled"]()

    def by_flips(shape, goal, seconds, random_seed):
        walker = walk["Walker"](seconds, random.Random(random_seed))
        terms = walk["schoolbook"](shape)
        while len(terms) > goal and walker.flips_left > 0:
            terms = walker.walk(terms, 1000, 500)
        return len(terms)

    methods = {
        "learned": by_learning,
        "learned, with no training": lambda *arguments: by_learning(*arguments, training=False),
        "flips": by_flips,
    }
    by_learning((2, 2, 2), 7, 1, 0)  # This imports what torch imports late.
    print("| Shape | Method | Ranks modulo 2 | Median seconds |\n|---|---|---|---|")
    for shape, goal, seconds, random_seeds in CONTESTS:
        for name, method in methods.items():
            ranks, times = zip(
                *(timed(method, shape, goal, seconds, each) for each in random_seeds), strict=True
            )
            print(f"| {shape} | {name} | {sorted(ranks)} | {statistics.median(times):.2g} |", flush=True)


def checks():
    heights = np.random.default_rng(0).random(STEPS)
    files = {
        "autocorrelation, kind 1": (autocorrelation.verify, {"kind": "1", "heights": heights.round(12)}),
        "autocorrelation, kind 2": (autocorrelation.verify, {"kind": "2", "heights": heights.round(12)}),
        "overlap": (overlap.verify, {"heights": overlap.mended(np.r_[heights[::2], 1 - heights[::2]])}),
    }
    print(f"| A function of {STEPS:,} steps | Seconds to read and check |\n|---|---|")
    for name, (verify, data) in files.items():
        _, seconds = timed(lambda text, verify=verify: verify(parse(text)), dump(data))
        print(f"| {name} | {seconds:.1f} |")


if __name__ == "__main__":
    parts = {"flips": flips, "learned": learned, "checks": checks}
    for part in sys.argv[1:] or parts:
        parts[part]()
