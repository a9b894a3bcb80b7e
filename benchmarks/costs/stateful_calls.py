"""Measure one call to a stateful candidate, beside a bare round trip over a pipe.

The first figures need two idle cores. The last are taken with every process held to one core.
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from evolve.evaluators import streams
from evolve.evaluators.pool import Pool
from evolve.tasks import discovery

SEED = """
total = 0

def step(key):
    global total
    total += key
    return total % 1000

class Counter:
    def step(self, key):
        return step(key)
"""
PROBLEM = """
import time
from evolve import Problem

def seconds_per_call(owner, calls):
    started = time.perf_counter()
    for key in range(calls):
        owner.step(key)
    return (time.perf_counter() - started) / calls

def problem(calls: int) -> Problem:
    def score(candidate, rng):
        return {
            "score": seconds_per_call(candidate, calls),
            "method": seconds_per_call(candidate.Counter(), calls),
        }

    return Problem("Count.", seed="seed.py", score=score, timeout=600)
"""


def pipe_round_trip(count: int) -> float:
    """Return the seconds that it takes to send a byte to another Python process and get it back."""
    from_parent, to_child = os.pipe()
    from_child, to_parent = os.pipe()
    child = os.fork()
    if not child:
        for _ in range(count):
            os.write(to_parent, os.read(from_parent, 1))
        os._exit(0)
    started = time.perf_counter()
    for _ in range(count):
        os.write(to_child, b"!")
        os.read(from_child, 1)
    seconds = time.perf_counter() - started
    os.waitpid(child, 0)
    for descriptor in (from_parent, to_child, from_child, to_parent):
        os.close(descriptor)
    return seconds / count


async def _in_turns(folder: Path, calls: int, rounds: int) -> dict[str, list[float]]:
    """Return the seconds that each kind of round trip took, in each round."""
    seconds: dict[str, list[float]] = {"pipe": [], "function": [], "method": []}
    async with Pool(discovery.find(folder), {"calls": calls}) as pool:
        for _ in range(rounds):
            seconds["pipe"].append(pipe_round_trip(calls))
            evaluation = await pool.evaluate({"program.py": SEED}, "score", streams.stream(0))
            if evaluation.score is None:
                raise SystemExit(evaluation.error)
            seconds["function"].append(evaluation.score)
            seconds["method"].append(evaluation.metrics["method"])
    return seconds


async def _cache_seconds(requests: int) -> float:
    async with Pool(discovery.find("cache"), {"requests": requests}) as pool:
        evaluation = await pool.evaluate({"program.py": pool.spec.seed}, "score", streams.stream(0))
    if evaluation.score is None:
        raise SystemExit(evaluation.error)
    return evaluation.seconds


def stateful_calls(calls: int = 20_000, rounds: int = 5) -> None:
    """Print the time of a call, as a ratio to that of a round trip over a pipe."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "seed.py").write_text(SEED)
        (folder / "problem.py").write_text(PROBLEM)
        seconds = asyncio.run(_in_turns(folder, calls, rounds))
    pipe = statistics.median(seconds["pipe"])
    for kind in ("function", "method"):
        call = statistics.median(seconds[kind])
        print(f"A {kind}: {1e6 * call:.1f} µs, or {call / pipe:.2f} of a pipe's {1e6 * pipe:.1f} µs")


def cache_requests(requests: int = 1_000_000) -> None:
    """Print the time to score the seed of `cache`, as a ratio to as many trips over a pipe."""
    seconds = asyncio.run(_cache_seconds(requests))
    ratio = seconds / requests / pipe_round_trip(20_000)
    print(f"Scoring `cache` on {requests:,} requests: {seconds:.1f} s, or {ratio:.2f} round trips for each")


if __name__ == "__main__":
    stateful_calls()
    cache_requests()
    print("On one core:")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    stateful_calls()
