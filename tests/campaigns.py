"""Small problems, a scripted model and the real command, for tests of whole campaigns."""

import itertools
import json
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing

from provider import returning

from evolve.models import Scripted

COMMAND = [sys.executable, "-m", "evolve"]
SEED = "# EVOLVE-BLOCK-START\ndef f():\n    return 0.0\n# EVOLVE-BLOCK-END\n"
SCORE = "def score(candidate, rng):\n    return candidate.f()\n"


def write(folder, code=SCORE, options="", seed=SEED):
    """A problem whose score is, by default, whatever the program's `f` returns."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "seed.py").write_text(seed)
    head = "import os, time\nfrom pathlib import Path\nfrom evolve import Crashed, Invalid, Problem, Stage\n"
    tail = f'problem = Problem("Make f large.", seed="seed.py", score=score, {options})\n'
    (folder / "problem.py").write_text(
        f"{head}{textwrap.dedent(code)}\n{'' if 'def problem' in code else tail}"
    )
    return folder


def script(*values):
    """A model whose programs return these values in turn, or by default 1, 2, 3 and so on."""
    values = iter(values or itertools.count(1))
    return Scripted(
        lambda prompt, seed: "Notes." if "# Your notes" in prompt.user else returning(next(values))
    )


def command(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stderr + done.stdout
    return done


def as_json(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def background(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def interruptible(*arguments, **options):
    """A command in the background that hears Ctrl-C, which a shell's background job would ignore."""
    return background(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options)


def query(folder, sql, *values):
    """Rows, or values where there is one column."""
    if not (folder / "campaign.db").exists():
        return []
    with closing(sqlite3.connect(f"{(folder / 'campaign.db').as_uri()}?mode=ro", uri=True, timeout=30)) as db:
        return [row if len(row) > 1 else row[0] for row in db.execute(sql, values)]


def until(condition, patience=120):
    """The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
