"""How many replies that have arrived would be lost to 100 kills, beside release 0.1.0.

A kill loses the replies that have arrived and are not yet stored. `benchmarks/soak.py` counts them for 100
real kills, of which 80 fall at a random moment in the two seconds after a launch's first call. This script
runs the same campaign, and averages their number over every moment of those seconds. A few launches then
give the expected count, around which that of any 100 kills will scatter.
"""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import _release
import soak
from soak import Provider, background, until, write

KILLS_AMONG_CALLS = 80
SECONDS = 2
GRACE = 1  # A launch gets this many more seconds, so that the last replies of the span are stored.


def waits_of_a_launch(provider: Provider, folder: Path, package: Path) -> list[float]:
    """Start or resume the campaign, and return the seconds of the span for which each reply waited."""
    run = folder / "run"
    start = ["run", write(folder / "problem", soak.SLOW), *provider.flags, "--price", "1,1"]
    command = ["resume", run] if run.exists() else [*start, "--attempts", 10**6, "--out", run]
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    before = len(provider.requests)
    with background(*command, cwd=folder, env=os.environ | {"PYTHONPATH": str(package)}, **quietly) as engine:
        until(lambda: len(provider.requests) > before or engine.poll() is not None)
        time.sleep(SECONDS + GRACE)
        if engine.poll() is not None:
            raise SystemExit(f"The launch from {package} ended by itself, with status {engine.returncode}.")
        engine.kill()
    end = provider.requests[before].arrived + SECONDS
    stored = soak.stored(run)
    answered = (request for request in provider.billed if request.number > before and request.answered)
    return [
        max(0.0, min(stored.get(request.number, end), end) - request.answered)
        for request in answered
        if request.answered < end
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=5)
    _release.add_option(parser)
    options = parser.parse_args()
    with (
        _release.checkout(options.release) as release,
        tempfile.TemporaryDirectory() as folder,
        Provider(soak.unreliable(random.Random(0))) as provider,
    ):
        packages = {"0.1.0": release, "today": _release.ROOT}
        waits: dict[str, list[float]] = {name: [] for name in packages}
        for _ in range(options.launches):
            for name, package in packages.items():
                waits[name] += waits_of_a_launch(provider, Path(folder, name), package)
    for name, seconds in waits.items():
        lost = KILLS_AMONG_CALLS * sum(seconds) / (SECONDS * options.launches)
        print(
            f"{name}: {lost:.1f} replies lost to 100 kills, ratio {sum(seconds) / sum(waits['0.1.0']):.2f}; "
            f"{len(seconds)} replies waited for a median of {1000 * statistics.median(seconds):.1f} ms, "
            f"and at most {1000 * max(seconds):.0f} ms"
        )


if __name__ == "__main__":
    main()
