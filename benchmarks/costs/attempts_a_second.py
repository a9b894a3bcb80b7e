"""Attempts a second with a model that LiteLLM lists, and with a self-served one, beside OpenEvolve's.

The workload is that of `benchmarks/engine.py`, with instant replies. The engines take turns. Other work on
the machine disturbs the rates, so each engine's processor time for an attempt is given too. OpenEvolve slows
down as its population grows, so a shorter run gives lower ratios.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import workload
from engine import ENGINES, PEER, spread

MARGIN = 60  # This many attempts at each end of a run are left out, and with them the start and the end.


class Cost(NamedTuple):
    """What one attempt takes, or all the attempts so far, in seconds."""

    clock: float
    main_process: float
    all_processes: float


def cost_when_reaching(attempts: int, engine: subprocess.Popen, endpoint: str) -> tuple[int, Cost]:
    """Wait until the model has had this many requests. Return how many it has had, and their cost."""
    while (count := workload.requests_so_far(endpoint)) < attempts:
        if engine.poll() is not None:
            raise SystemExit(f"{engine.args} ended after {count} attempts.")
        time.sleep(0.1)
    main = psutil.Process(engine.pid)
    total = 0.0
    for process in [main, *main.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # These include the time of children that have ended.
    return count, Cost(time.perf_counter(), sum(main.cpu_times()[:2]), total)


def cost_of_an_attempt(name: str, attempts: int, peer: Path) -> Cost:
    with tempfile.TemporaryDirectory() as folder, workload.model(0) as endpoint:
        command = list(map(str, ENGINES[name](Path(folder), endpoint, attempts, None, peer)))
        quietly = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(command, cwd=folder, **quietly) as engine:
            first, before = cost_when_reaching(MARGIN, engine, endpoint)
            last, after = cost_when_reaching(attempts - MARGIN, engine, endpoint)
            printed, _ = engine.communicate()
    if name != PEER and f"{attempts} scored" not in printed:
        raise SystemExit(f"Not every attempt was scored:\n{printed}")
    return Cost(*((end - start) / (last - first) for start, end in zip(before, after, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, default=Path("build/openevolve"), help="OpenEvolve's venv")
    parser.add_argument("--attempts", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    peer = options.peer.absolute()
    if not peer.exists():
        subprocess.run([sys.executable, "-m", "venv", peer], check=True)
        subprocess.run([peer / "bin/pip", "install", "--quiet", PEER], check=True)
    runs: dict[str, list[Cost]] = {name: [] for name in ENGINES}
    order = deque(ENGINES)
    for _ in range(options.repeats):
        for name in order:
            runs[name].append(cost_of_an_attempt(name, options.attempts, peer))
        order.rotate()  # No engine always runs first.
    medians = {name: Cost(*map(statistics.median, zip(*costs, strict=True))) for name, costs in runs.items()}
    theirs = medians[PEER]
    for name, cost in medians.items():
        rates = [1 / run.clock for run in runs[name]]
        print(
            f"{name}: {spread(rates, '.0f')} attempts a second, ratio {theirs.clock / cost.clock:.2f}; "
            f"{1000 * cost.all_processes:.1f} ms of processor time for each, "
            f"ratio {theirs.all_processes / cost.all_processes:.2f}, "
            f"of which {1000 * cost.main_process:.1f} ms in the main process"
        )


if __name__ == "__main__":
    main()
