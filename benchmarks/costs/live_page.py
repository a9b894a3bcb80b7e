"""How soon a new best program appears on the page of `evolve serve`, in headless Chromium.

The campaigns are the synthetic ones of `benchmarks/report.py`. A new best is stored, and the time is taken
until the verdict names it. The first comes as soon as the page has opened, while the server is still reading
every attempt for the charts. The baseline for the large campaign is a small one, measured in the same way.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from report import background, grow, launched, opened, stored

SMALL = 100
TARGET_SECONDS = 2
WAIT_FOR_TILE = """async (words) => {
  const tiles = document.querySelector(".tiles");
  while (!tiles.textContent.includes(words)) await new Promise(requestAnimationFrame);
}"""


def store_a_best(run: Path) -> int:
    with stored(run) as writer:
        return writer.add(f"x = {time.time()}\n", writer.best.score + 1, [writer.best.id])


def seconds_until_shown(page, run: Path) -> float:
    best = store_a_best(run)
    started = time.perf_counter()
    # Playwright's own waits look less and less often, which would add to the time.
    page.evaluate(WAIT_FOR_TILE, f"program {best}")
    return time.perf_counter() - started


def measure(browser, run: Path, repeats: int) -> list[float]:
    """Return the seconds for each new best. The first is that of the page that has just opened."""
    with background("serve", run, "--port", 0) as server:
        try:
            address = re.search(r"http\S+", server.stdout.readline())[0]
            with opened(browser, address, until=".tiles") as page:
                seconds = [seconds_until_shown(page, run)]
                page.wait_for_selector("body[data-ready]")
                for repeat in range(repeats):
                    time.sleep(0.37 * repeat % 1)  # This spreads them over the pause between two updates.
                    seconds.append(seconds_until_shown(page, run))
                return seconds
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="Keep the campaigns here, and use those that are there.")
    options = parser.parse_args()
    medians = []
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        for attempts in (SMALL, options.attempts):
            run = Path(options.keep or scratch).absolute() / f"serve-{attempts}"
            if not run.exists():
                grow(run, attempts)
            first, *later = measure(browser, run, options.repeats)
            medians.append(statistics.median(later))
            slowest = max(slowest, first, *later)
            print(
                f"At {attempts:,} attempts: {first:.2f} s on a page just opened, and later a median of "
                f"{medians[-1]:.2f} s ({min(later):.2f} to {max(later):.2f})",
                flush=True,
            )
    print(f"The large campaign against the small one: ratio {medians[1] / medians[0]:.2f}")
    if slowest > TARGET_SECONDS:
        sys.exit(f"The slowest took {slowest:.2f} s, and the target is {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
