"""Kill a campaign at random moments while it is steered and its scorer is mended, and check each promise.

`benchmarks/steering_soak.py` runs this at length. The model is scripted, and each of its replies is unique.
"""

import itertools
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from campaigns import SEED, background, query, until, write

import evolve
from evolve.store import inbox

# Under each version, other programs are invalid, and every score tells which version gave it.
SCORER = """
def score(candidate, rng):
    time.sleep(0.01)
    value = candidate.f()
    if value % 5 == 1 + {version} % 4:
        raise Invalid("It is ruled out.")
    return value + {version} / 1000
"""
# This goes on with the campaign as a user would, who gives --rescore when told to.
LAUNCH = """
import asyncio, itertools, sys, time
import evolve
from evolve.models import Scripted

run, attempts = sys.argv[1:]
values = itertools.count(int(time.time() * 1000))

async def answer(prompt, seed):
    await asyncio.sleep(0.05)
    return f"```python\\ndef f():\\n    return {next(values)}\\n```"

settings = {"model": Scripted(answer), "attempts": attempts, "quiet": True}
try:
    evolve.resume(run, **settings)
except evolve.Fault as fault:
    if "--rescore" not in str(fault):
        raise
    evolve.resume(run, rescore=True, **settings)
"""
REPLIES = "calls WHERE reply IS NOT NULL AND purpose = 'propose'"


class Person:
    """Gives random commands, and remembers each one that was acknowledged."""

    def __init__(self, run, rng):
        self.run = run
        self.rng = rng
        self.numbers = itertools.count(1)
        self.acknowledged = []
        self.seconds = []

    def steer_until(self, stop):
        while not stop.wait(self.rng.uniform(0, 0.2)):
            started = time.monotonic()
            with suppress(evolve.UsageError):  # A command that makes no sense just now is not acknowledged.
                self.acknowledged.append(self.give_command())
                self.seconds.append(time.monotonic() - started)

    def give_command(self):
        """Return the command's kind, and what tells it from others of that kind."""
        kind = self.rng.choice(["hint", "withdraw", "add", "ban", "unban"])
        number = next(self.numbers)
        if kind == "hint":
            evolve.hint(self.run, f"Hint {number}")
            return kind, f"Hint {number}"
        if kind == "add":
            source = SEED.replace("0.0", str(int(time.time() * 1000) + 10**6))
            evolve.add(self.run, source=source, hours=number, wait=False)
            return kind, number
        if kind == "withdraw":
            hint = self.rng.choice([hint["id"] for hint in evolve.hints(self.run)] or [0])
            evolve.withdraw(self.run, hint)
            return kind, hint
        if kind == "ban":
            program = evolve.load(self.run).best.id
            evolve.ban(self.run, program, why=f"Reason {number}")
            return kind, program
        program = self.rng.choice(sorted(bans_in_force(self.acknowledged)) or [1])
        evolve.unban(self.run, program)
        return kind, program


def bans_in_force(commands):
    last = {program: kind for kind, program in commands if kind in ("ban", "unban")}
    return {program for program, kind in last.items() if kind == "ban"}


def stored_commands(run):
    sql = """SELECT kind, CASE kind WHEN 'hint' THEN text WHEN 'add' THEN hours WHEN 'withdraw' THEN hint
        ELSE program END FROM steering WHERE kind != 'pause' AND coalesce(text, '') NOT LIKE 'Cut%'"""
    return query(run, sql)


def count(run, rows):
    return query(run, f"SELECT count(*) FROM {rows}")[0]


def wait_for_more(run, rows, before, engine):
    until(lambda: count(run, rows) > before or engine.poll() is not None)


def kill_a_sender(run, number, rng):
    """A command that is cut off may be stored or not, but it must do no harm."""
    with background("hint", run, f"Cut off {number}") as sender:
        time.sleep(rng.uniform(0.2, 0.8))
        sender.kill()


def soak(folder, kills, rng, longest=2.0):
    """Return the promises that were broken, and figures about what happened."""
    run, problem = folder / "run", folder / "problem"
    version = 1
    write(problem, SCORER.format(version=version))
    sizes = {"workers": 2, "concurrency": 3, "island_size": 4}
    evolve.run(
        problem, attempts=0, operators="diff", model=evolve.models.Scripted(str), out=run, quiet=True, **sizes
    )
    person = Person(run, rng)
    broken = []
    figures = Counter()
    for kill in range(1, kills + 1):
        if kill % 3 == 2:
            version += 1
            write(problem, SCORER.format(version=version))
        launches = count(run, "launches")
        replies = count(run, REPLIES)
        stop = threading.Event()
        words = [sys.executable, "-c", LAUNCH, run, str(10**6)]
        with ThreadPoolExecutor() as threads, subprocess.Popen(words, stderr=subprocess.PIPE) as engine:
            try:
                # The launches are killed in the search, just after they begin, or as they start.
                if kill % 2:
                    wait_for_more(run, REPLIES, replies, engine)
                steering = threads.submit(person.steer_until, stop)
                if kill % 6:
                    wait_for_more(run, "launches", launches, engine)
                else:
                    kill_a_sender(run, kill, rng)
                time.sleep(longest * rng.random() ** 2)
                if engine.poll() is not None:
                    broken.append(f"launch {kill} ended by itself: {engine.stderr.read().decode()}")
                if kill % 7 == 0:
                    figures["pauses"] += bool(evolve.pause(run))
            finally:
                engine.kill()
                stop.set()
            steering.result()
        figures["kills during a rescoring"] += bool(
            query(run, "SELECT 1 FROM campaign WHERE key = 'rescoring'")
        )
        figures["replies that awaited a score at a kill"] += count(
            run, f"{REPLIES} AND attempt IN (SELECT id FROM attempts WHERE outcome IS NULL)"
        )
        if len(stored_commands(run)) + inbox.count(run) < len(person.acknowledged):
            broken.append(f"kill {kill} lost a command")
    subprocess.run([sys.executable, "-c", LAUNCH, run, "0"], check=True)  # This finishes, and buys nothing.

    figures.update(kind for kind, _ in person.acknowledged)
    figures["versions"] = count(run, "scorer_versions")
    figures["requests for notes"] = count(run, "calls WHERE purpose = 'summarise'")
    figures["replies"] = count(run, REPLIES)
    return broken + broken_at_end(run, person.acknowledged, version), figures, person.seconds


def broken_at_end(run, acknowledged, version):
    campaign = evolve.load(run)
    banned = bans_in_force(acknowledged)
    sql = "SELECT parents.program, p.id FROM programs p JOIN parents USING (attempt) ORDER BY p.id"
    for parent, child in query(run, sql):
        if parent in banned:
            banned.add(child)
    scores = dict(query(run, "SELECT id, score FROM programs WHERE score NOT NULL"))
    with campaign.reading() as reader:
        members = {program for _, program in reader.members()}
    promises = {
        "each command is stored once, in order": stored_commands(run) == acknowledged,
        "the inbox is empty": not inbox.count(run),
        "every attempt has ended": not query(run, "SELECT id FROM attempts WHERE outcome IS NULL"),
        "the bans cover their lines": set(query(run, "SELECT id FROM programs WHERE banned")) == banned,
        "only scored programs that are not banned breed": members <= scores.keys() - banned,
        "every score is the last scorer's": {round(score % 1 * 1000) for score in scores.values()}
        == {version},
        "the best is the best": campaign.best.score == max(scores[each] for each in scores.keys() - banned),
        "best/ holds it": (run / "best/program.py").read_text() == campaign.best.source,
        "no reply is bought twice": not query(
            run, f"SELECT attempt FROM {REPLIES} GROUP BY attempt HAVING count(*) > 1"
        ),
        "every reply became a program": not query(
            run,
            "SELECT 1 FROM calls JOIN attempts a ON a.id = attempt WHERE reply NOT NULL AND program IS NULL",
        ),
        "no version scores a program twice": not query(
            run,
            """SELECT 1 FROM evaluations WHERE purpose = 'search'
            GROUP BY program, version HAVING count(*) > 1""",
        ),
        "the database is sound": query(run, "PRAGMA integrity_check") == ["ok"]
        and not query(run, "PRAGMA foreign_key_check"),
    }
    return [promise for promise, is_kept in promises.items() if not is_kept]
