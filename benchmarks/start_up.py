"""Measure how soon commands start. Run it with `python benchmarks/start_up.py`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workload

COMMAND = [sys.executable, "-m", "evolve"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        problem = workload.write_problem(Path(folder))
        for arguments in (["--help"], ["check", problem]):
            times = []
            for _ in range(9):
                started = time.perf_counter()
                subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
                times.append(time.perf_counter() - started)
            median = statistics.median(times)
            print(f"evolve {arguments[0]}: median {median:.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
