"""What an evaluation costs in a repository of 5,000 fixed files, beside one in a repository of a single file.

The scorer runs a command that does nothing. The two repositories take turns, so that load falls on both.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from evolve.evaluators import streams
from evolve.evaluators.pool import Pool
from evolve.tasks import discovery

FILES = 5000
TURNS = 30
PROBLEM = """from evolve import Problem
def score(candidate, rng, context): return context.command(["true"], check=True).seconds
problem = Problem("", seed="repo", editable="a.c", score=score)
"""


def write_problem(folder: Path, fixed_files: int) -> Path:
    for number in range(fixed_files):
        file = folder / f"repo/{number % 50}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x" * 4000)
    (folder / "repo/a.c").write_text("")
    (folder / "problem.py").write_text(PROBLEM)
    return folder


async def seconds_to_evaluate(pool: Pool) -> float:
    """Return the time of two evaluations in a row, halved, so that making the next folder is counted too."""
    started = time.perf_counter()
    for _ in range(2):
        evaluation = await pool.evaluate(pool.spec.files, "score", streams.stream(0))
        assert evaluation.outcome == "scored", evaluation.error
    return (time.perf_counter() - started) / 2


async def median_seconds(large: Path, small: Path, without: tuple[str, ...]) -> tuple[float, float]:
    async with (
        Pool(discovery.find(large), {}, without=without) as large_pool,
        Pool(discovery.find(small), {}, without=without) as small_pool,
    ):
        in_large = []
        in_small = []
        for _ in range(TURNS):
            in_large.append(await seconds_to_evaluate(large_pool))
            in_small.append(await seconds_to_evaluate(small_pool))
    return statistics.median(in_large), statistics.median(in_small)


def large_repository() -> None:
    """Print the time of an evaluation among 5,000 files, and its ratio to the time beside one file."""
    with tempfile.TemporaryDirectory() as temporary:
        large = write_problem(Path(temporary, "large"), FILES)
        small = write_problem(Path(temporary, "small"), 1)
        for label, without in (("with namespaces", ()), ("without namespaces", ("namespaces",))):
            in_large, in_small = asyncio.run(median_seconds(large, small, without))
            print(
                f"An empty command among {FILES:,} files, {label}: {1000 * in_large:.0f} ms, "
                f"{in_large / in_small:.2f} times the {1000 * in_small:.0f} ms beside one file"
            )


if __name__ == "__main__":
    large_repository()
