"""Kill a campaign at random moments against a provider that fails at random, and resume it each time.

    python benchmarks/soak.py [--kills 100] [--seed 0]

The model is scripted, and each of its replies is unique. The exit status is 1 if a promise is broken.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from campaigns import background, command, query, until, write
from provider import Provider, Response, counting, failure

SLOW = "def score(candidate, rng):\n    time.sleep(0.03)\n    return candidate.f()\n"


def unreliable(rng):
    def answer(request):
        time.sleep(rng.uniform(0, 0.2))
        troubles = [failure(429, retry_after=0.2), failure(500), failure(503), Response(None)]
        return rng.choice(troubles) if rng.random() < 0.2 else counting(request)

    return answer


def stored(run):
    """Return when each reply was stored, by the number of the request that it answered."""
    rows = query(run, "SELECT reply, finished FROM calls WHERE reply IS NOT NULL")
    return {int(re.search(r"return (\d+)", text)[1]): finished for text, finished in rows}


def survivors(temporary):
    """Every process of the campaign has its TMPDIR, or works in a scratch folder of its own."""
    everyone = psutil.process_iter(["environ", "status"])
    ours = (p for p in everyone if (p.info["environ"] or {}).get("TMPDIR", "").startswith(str(temporary)))
    return [process for process in ours if process.info["status"] != psutil.STATUS_ZOMBIE]


def soak(folder, kills, rng):
    run, problem, temporary = folder / "run", write(folder / "problem", SLOW), folder / "tmp"
    temporary.mkdir()
    quietly = {
        "env": os.environ | {"TMPDIR": str(temporary)},
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    broken, seen, awaiting, lives = [], set(), 0, []
    with Provider(unreliable(rng)) as provider:
        start = ["run", problem, *provider.flags, "--price", "1,1", "--attempts", 10**6, "--out", run]
        start += ["--notes-every", 0]  # The checks below take every reply for a program.
        for kill in range(1, kills + 1):
            before = len(provider.requests)
            born = time.time()
            with background(
                *(["resume", run] if (run / "campaign.db").exists() else start), **quietly
            ) as engine:
                if rng.random() < 0.8:  # The other launches are killed while they start.
                    until(lambda before=before: len(provider.requests) > before or engine.poll() is not None)
                    time.sleep(rng.uniform(0, 2))
                else:
                    time.sleep(rng.uniform(0, 6))
                if engine.poll() is not None:
                    broken.append(f"launch {kill} ended by itself, with status {engine.returncode}")
                engine.kill()
                lives.append((born, time.time()))
            until(lambda: not survivors(temporary), patience=20)
            now = stored(run).keys()
            broken += [f"kill {kill} lost the stored reply {number}" for number in seen - now]
            broken += [
                f"kill {kill} left {row}" for row in query(run, "PRAGMA integrity_check") if row != "ok"
            ]
            seen |= now
            sql = """SELECT count(*) FROM calls JOIN attempts a ON a.id = attempt
                WHERE reply > '' AND outcome IS NULL"""
            awaiting += sum(query(run, sql))
        command("resume", run, "--attempts", 1)  # This evaluates what is paid for, and buys nothing.
    times, scores = stored(run), query(run, "SELECT score FROM programs WHERE id > 1")
    if sorted(times) != sorted(scores):
        broken.append("the scored programs are not exactly the stored replies")
    # A try whose connection dropped has a row of its own, with no reply, since it may have been billed.
    if query(run, "SELECT attempt FROM calls WHERE reply IS NOT NULL GROUP BY attempt HAVING count(*) > 1"):
        broken.append("an attempt was bought twice")
    if query(run, "PRAGMA foreign_key_check") or query(run, "SELECT id FROM attempts WHERE outcome IS NULL"):
        broken.append("the database has loose ends")
    sent = {request.number: request.answered for request in provider.billed if request.answered}
    windows = sorted(1000 * (times[number] - sent[number]) for number in times.keys() & sent.keys())
    unstored = [request for request in provider.billed if request.answered and request.number not in times]
    # A reply counts only if the launch that asked for it was still alive when it was sent.
    missed = [
        request.number
        for request in unstored
        if any(born < request.arrived and request.answered <= died for born, died in lives)
    ]
    print(
        f"{kills} kills, {len(provider.requests)} requests, {len(times)} replies stored and scored once each."
    )
    print(f"{awaiting} times a stored reply awaited its score at a kill. No process outlived a kill.")
    print(f"Temporary files left: {len(list(temporary.iterdir()))}.")
    print(
        f"From a reply's last byte to its row: median {statistics.median(windows):.0f} ms, "
        f"99th percentile {windows[len(windows) * 99 // 100]:.0f} ms, longest {windows[-1]:.0f} ms."
    )
    print(f"Replies that a kill caught in that window: {len(missed)}.")
    return broken


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit("\n".join(soak(Path(folder), arguments.kills, random.Random(arguments.seed))) or 0)
