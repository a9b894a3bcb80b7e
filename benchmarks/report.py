"""How the report, the live view and `lineage` scale.

    python benchmarks/report.py [--report 10000] [--serve 100000] [--lineage 1000000] [--keep DIR]

0 skips a part. The campaigns are synthetic and written straight through the Store: no model is called
and no program runs. Each attempt has a program of 80 lines, a prompt that shows three programs, and a
reply of 1.5 KB of random words; one in six fails. The campaign for `lineage` has one-line programs.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import random
import re
import resource
import string
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import launched, opened
from campaigns import COMMAND, background, command
from stored import stored

import evolve

LINES, POPULATION, CHAIN = 80, 16, 5000
missed = []


def grow(folder, attempts):
    rng = random.Random(attempts)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(2000)]
    zipf = [1 / rank for rank in range(1, len(words) + 1)]
    prose = rng.choices(words, zipf, k=10**6)

    def say(count):
        return " ".join(prose[(start := rng.randrange(len(prose) - count)) : start + count])

    def line():
        return f"{rng.choice(words)} = np.{rng.choice(words)}({rng.choice(words)}, {rng.random():.5f})\n"

    seed = [line() for _ in range(LINES)]
    members = [(1.0, 1, seed)]
    with stored(folder, "".join(seed)) as writer:
        for number in range(attempts):
            shown = sorted(rng.choices(members, k=3))
            (score, parent, lines), fails = shown[-1], rng.random() < 1 / 6
            child = [line() if rng.random() < 0.04 else kept for kept in lines]
            prompt = "".join(f"It scored {s}.\n```python\n{''.join(code)}```\n" for s, _, code in shown)
            score = None if fails else score + rng.gauss(-0.02, 0.01)
            more = {"error": f"ValueError: {rng.choice(words[:20])} {number}"} if fails else {}
            operator, reply = rng.choice(["diff", "rewrite"]), say(230)
            program = writer.add(
                "".join(child),
                score,
                [parent],
                operator=operator,
                prompt=prompt + say(60),
                reply=reply,
                **more,
            )
            if not fails:
                members = sorted([*members, (score, program, child)])[-POPULATION:]


def grow_chain(folder, attempts):
    best = 1
    with stored(folder) as writer:
        for number in range(1, attempts + 1):
            leads = number % max(1, attempts // CHAIN) == 0
            program = writer.add(f"x = {number}\n", 1.0 + number * leads, [best])
            best = program if leads else best


def processor():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def note(what, value, unit, target=None, more=""):
    missed.extend([what] if target and value >= target else [])
    print(
        f"{what:<46}{value:8.2f} {unit:<3}{f'(target: under {target})' if target else ''} {more}", flush=True
    )


@contextmanager
def timed(what, target=None, own=False):
    """`own` is for work that is done by this process or by one that ends in the block."""
    started, used = time.perf_counter(), processor()
    yield
    note(what, time.perf_counter() - started, "s", target, f"[{processor() - used:.2f} s of CPU]" * own)


def explore(page):
    with timed("  choose a program"):
        page.locator("#list button").first.click()
        page.wait_for_selector("#list button:first-child[aria-current=true]")
    with timed("  search every program"):
        page.fill("#search", "0.1234")
        page.wait_for_selector("#list-title:has-text('Found')")


def report(run, browser):
    with timed("  write the report", 10, own=True):
        command("report", run, "--out", file := run / "report.html")
    note("  its size", file.stat().st_size / 1e6, "MB", 25)
    with opened(browser, file.as_uri()) as page:
        painted = page.evaluate("performance.getEntriesByName('first-contentful-paint')[0]?.startTime ?? NaN")
        note("  open it, until the verdict shows", painted / 1000, "s")
        note("  open it, until all is there", float(page.get_attribute("body", "data-ready")) / 1000, "s", 3)
        explore(page)
        for words in page.locator("#left-out p, #tree-note, #curve-notes p").all_text_contents():
            print("   ", " ".join(words.split()))


def serve(run, browser):
    with background("serve", run, "--port", 0) as server:
        try:
            with opened(browser, re.search(r"http\S+", server.stdout.readline())[0]) as page:
                note(
                    "  open the live page, until all is there",
                    float(page.get_attribute("body", "data-ready")) / 1000,
                    "s",
                )
                explore(page)
        finally:
            server.terminate()


def lineage(run, browser):
    campaign = evolve.load(run)
    with timed("  campaign.lineage()", 1, own=True):
        steps = len(campaign.lineage())
    with timed(f"  evolve lineage, of {steps:,} programs", 1, own=True):
        command("lineage", run)
    with timed("  evolve export, to its first line"):
        export = subprocess.Popen([*COMMAND, "export", run], stdout=subprocess.PIPE)
        json.loads(export.stdout.readline())
    with export:
        export.terminate()


def main():
    parts = {report: (10_000, grow), serve: (100_000, grow), lineage: (1_000_000, grow_chain)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for part, (attempts, _) in parts.items():
        parser.add_argument(f"--{part.__name__}", type=int, default=attempts, metavar="ATTEMPTS")
    parser.add_argument("--keep", type=Path, help="Keep the campaigns here, and use those that are there.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, launched() as browser:
        for part, (_, make) in parts.items():
            if attempts := getattr(options, part.__name__):
                print(f"{part.__name__}, at {attempts:,} attempts", flush=True)
                run = Path(options.keep or scratch).absolute() / f"{part.__name__}-{attempts}"
                if not run.exists():
                    make(run, attempts)
                part(run, browser)
    sys.exit(f"Missed: {', '.join(what.strip() for what in missed)}" if missed else 0)


if __name__ == "__main__":
    main()
