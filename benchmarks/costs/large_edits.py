"""Measure an edit and its duplicate check on a program of 545 KiB, beside release 0.1.0.

Run it with `python benchmarks/costs/large_edits.py`. The release is taken from git, unless `--release` names
a checkout of it. As in a campaign, the parent has had its own duplicate check before the edit is timed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import _release
import psutil

FUNCTIONS = 10_000
EDITS = ("a diff of 20 blocks", "one function", "tune", "half of the functions", "the whole file")
TICK = 0.001  # seconds


def program(functions: int, constant: str = "0.5") -> str:
    return "".join(
        f"def f{n}(x):\n    y = x * {n} + {constant}\n    return y - 1\n\n\n" for n in range(functions)
    )


def marked(code: str) -> str:
    return f"# EVOLVE-BLOCK-START\n{code}# EVOLVE-BLOCK-END\n"


def reply_for(edit: str) -> str:
    hunk = "<<<<<<< SEARCH\n    y = x * {0} + 0.5\n=======\n    y = x\n>>>>>>> REPLACE\n"
    match edit:
        case "a diff of 20 blocks":
            return "".join(map(hunk.format, range(0, FUNCTIONS, FUNCTIONS // 20)))
        case "one function":
            return "```python\ndef f5000(x):\n    return x\n```"
        case "half of the functions":
            return f"```python\n{program(FUNCTIONS // 2, '0.25')}```"
        case "the whole file":
            return f"```python\n{marked(program(FUNCTIONS, '0.25'))}```"
    return ""


def prepare(edit: str, parent: str, reply: str) -> Callable[[], str]:
    """Return the work to be timed, which gives a fingerprint. It uses whichever evolve is on the path."""
    from evolve.edits import apply_reply, fingerprint
    from evolve.operators import OPERATORS, base

    fingerprint({"program.py": parent})
    if edit == "tune":
        job = base.Job(base.Program(1, {"program.py": parent}), Random(0))
        return lambda: fingerprint(OPERATORS["tune"].edit(job))
    return lambda: fingerprint({"program.py": apply_reply(parent, base.Reply(reply))})


def measure(edit: str) -> None:
    """Print the edit's processor time and added memory, and how long it held up another thread."""
    import evolve.edits.functions  # A campaign pays for its imports only once.
    import evolve.operators  # noqa: F401

    parent = marked(program(FUNCTIONS))
    reply = reply_for(edit)
    # The memory is counted from before the parent is parsed, so that it takes in whatever is cached.
    memory_before = psutil.Process().memory_info().rss
    work = prepare(edit, parent, reply)
    results: list[str] = []
    thread = threading.Thread(target=lambda: results.append(work()))
    started = time.process_time()
    ticking_started = time.thread_time()
    last_tick = started
    longest_wait = 0.0
    thread.start()
    while thread.is_alive():
        time.sleep(TICK)
        now = time.process_time()  # Processor time leaves out what other processes take.
        longest_wait = max(longest_wait, now - last_tick)
        last_tick = now
    seconds = time.process_time() - started - (time.thread_time() - ticking_started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    figures = {
        "seconds": seconds,
        "memory": peak - memory_before,
        "wait": longest_wait,
        "fingerprint": results[0],
    }
    print(json.dumps(figures))


def figures_of(checkout: Path, edit: str) -> dict:
    command = [sys.executable, __file__, "--measure", edit]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def compare(release: Path) -> None:
    print("| Edit | Time | Of the release's | Memory | Of the release's | Longest hold-up | The release's |")
    for edit in EDITS:
        new = figures_of(_release.ROOT, edit)
        old = figures_of(release, edit)
        if edit != "tune" and new["fingerprint"] != old["fingerprint"]:
            sys.exit(f"The release makes another child of {edit}.")
        cells = [
            f"{new['seconds']:.2f} s",
            f"{new['seconds'] / old['seconds']:.3f}",
            f"{new['memory'] / 2**20:.0f} MiB",
            f"{new['memory'] / old['memory']:.2f}",
            f"{1000 * new['wait']:.0f} ms",
            f"{1000 * old['wait']:.0f} ms",
        ]
        print(f"| {edit} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _release.add_option(parser)
    parser.add_argument("--measure", choices=EDITS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
    else:
        with _release.checkout(options.release) as release:
            compare(release)


if __name__ == "__main__":
    main()
