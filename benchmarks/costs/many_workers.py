"""Measure a campaign on 256 workers, from its first attempt to its last, beside the ideal rate.

Each evaluation is confined, and sleeps for 5 s as if it were waiting for a GPU. This needs 8 GB of memory.
"""

import argparse
import asyncio
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import workload

from evolve.evaluators import streams
from evolve.evaluators.pool import Pool
from evolve.tasks import discovery

FURTHER_WORKERS = 16


def cpu_seconds_below() -> float:
    """Return the CPU time of this process's descendants. Linux counts it in nanoseconds in `schedstat`."""
    files = [Path(f"/proc/{child.pid}/schedstat") for child in psutil.Process().children(recursive=True)]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


async def print_cost_of_starting(folder: Path) -> None:
    """Print the CPU time of one more worker beside that of the first. Load hardly moves this ratio."""
    origin = discovery.find(workload.write_problem(folder))
    async with Pool(origin, {"sleep": 5}, workers=1 + FURTHER_WORKERS) as pool:
        first = cpu_seconds_below()
        request = ({"program.py": workload.SEED}, "score", streams.stream(0))
        await asyncio.gather(*[pool.evaluate(*request) for _ in range(1 + FURTHER_WORKERS)])
        further = (cpu_seconds_below() - first) / (len(pool._workers) - 1)
    print(f"One more worker: {further:.3f} s of CPU, or {further / first:.2f} of the first's {first:.2f} s")


def attempt_times(workers: int, sleep: float, attempts: int) -> list[tuple[float, float]]:
    """Run the campaign, and return when each of its attempts started and finished."""
    with tempfile.TemporaryDirectory() as name, workload.model(0) as endpoint:
        problem = workload.write_problem(Path(name))
        flags = {
            "--set": f"sleep={sleep}",
            "--model": "openai/scripted",
            "--api-base": endpoint,
            "--operators": "diff",
            "--notes-every": 0,
            "--workers": workers,
            "--concurrency": workers,
            "--attempts": attempts,
            "--out": problem / "run",
        }
        command = [sys.executable, "-m", "evolve", "run", problem]
        command += [str(word) for flag in flags.items() for word in flag]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with closing(sqlite3.connect(problem / "run/campaign.db")) as db:
            return db.execute(
                "SELECT started, finished FROM attempts WHERE outcome = 'scored' AND operator = 'diff'"
            ).fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--sleep", type=float, default=5)
    parser.add_argument("--waves", type=int, default=14, help="the number of attempts for each worker")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(print_cost_of_starting(Path(name)))
    times = attempt_times(options.workers, options.sleep, options.waves * options.workers)

    first_wave = sorted(times)[: options.workers]
    began = first_wave[0][0]
    all_busy = max(finished for _, finished in first_wave) - options.sleep - began
    rate = len(times) / (max(finished for _, finished in times) - began)
    ideal = options.workers / options.sleep
    print(f"The first {options.workers} attempts were all being scored after {all_busy:.1f} s")
    print(f"All {len(times):,} attempts: {rate:.1f} a second, or {rate / ideal:.1%} of the ideal {ideal:.1f}")


if __name__ == "__main__":
    main()
