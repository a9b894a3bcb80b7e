"""Run small programs against the real evaluator, with each set of guards."""

import ast
import asyncio
import functools
import secrets
import tempfile
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from evolve.evaluators import devices, streams
from evolve.evaluators.cluster.pool import RayPool
from evolve.evaluators.guards import ALL
from evolve.evaluators.pool import Pool
from evolve.tasks import discovery

# What each mode leaves off. The mode "any" takes whichever guards this machine has.
MODES = {
    "full": (),
    "fallback": ("namespaces",),
    "namespaces only": ("landlock", "seccomp"),
    "open": ALL,
}
confined = pytest.mark.parametrize("mode", ["full", "fallback"])
NEEDS_GPU = [pytest.mark.gpu, pytest.mark.skipif(not devices.installed(), reason="this machine has no GPU")]
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]

# Its feedback is whatever the program's `run` returns. Stage 1 has a short timeout.
ECHO = """
    def score(candidate, rng):
        return {"score": 1, "feedback": repr(candidate.run())}

    problem = Problem("", seed="seed.py", score=score, stages=[Stage(score, timeout=0.3)], %s)
"""
IMPORTS = "import ctypes, os, signal, socket, subprocess, sys, threading, time\nfrom pathlib import Path\n"


def write_problem(folder, source=ECHO % ""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "seed.py").write_text("def run(): return 0\n")
    header = "import numpy as np\nfrom evolve import Crashed, Invalid, Problem, Stage\n"
    (folder / "problem.py").write_text(header + IMPORTS + textwrap.dedent(source))
    return folder


def program(body, **constants):
    """A program whose function `run` has this body."""
    lines = [f"{name} = {str(v) if isinstance(v, Path) else v!r}\n" for name, v in constants.items()]
    return f"{IMPORTS}{''.join(lines)}def run():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"


class Evaluator:
    """A started pool, for tests that are not coroutines."""

    cluster = None  # the address of one for all pools, with `pytest --ray`

    def __init__(self, problem, without=(), parameters=None, ray=None, **options):
        self.loop, ray = asyncio.new_event_loop(), ray or self.cluster
        make = functools.partial(RayPool, ray, workers=None) if ray else Pool
        self.pool = make(discovery.find(problem), parameters or {}, without=without, **options)
        try:
            self.loop.run_until_complete(self.pool.__aenter__())
        except BaseException:
            self.loop.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.loop.run_until_complete(self.pool.__aexit__())
        self.loop.close()

    def evaluate(self, source, scorer="score", stream=0):
        evaluation = self.pool.evaluate({"program.py": source}, scorer, streams.stream(stream))
        return self.loop.run_until_complete(evaluation)

    def side_by_side(self, *sources_and_scorers):
        async def evaluate_all():
            evaluations = [
                self.pool.evaluate({"program.py": source}, scorer, streams.stream(0))
                for source, scorer in sources_and_scorers
            ]
            return await asyncio.gather(*evaluations)

        return self.loop.run_until_complete(evaluate_all())

    def run(self, body, scorer="score", **constants):
        return self.evaluate(program(body, **constants), scorer)

    def processes(self):
        [worker] = self.pool._workers
        return set(psutil.Process(worker._fork_server.pid).children(recursive=True))

    def value(self, body, **constants):
        return answer(self.run(body, **constants))


def answer(evaluation):
    assert evaluation.outcome == "scored", f"{evaluation.error}\n{evaluation.output}"
    return ast.literal_eval(evaluation.feedback)


@functools.cache
def machine_guards():
    with tempfile.TemporaryDirectory() as folder, Evaluator(write_problem(Path(folder))) as evaluator:
        return evaluator.pool.guards


def without(mode):
    """The guards that `mode` leaves off. Skips the test if this machine lacks what the mode relies on."""
    if mode == "any":
        return ()
    guards = machine_guards()
    if lacking := [name for name in guards.missing if name not in MODES[mode]]:
        pytest.skip(f"this machine has no {' or '.join(lacking)}")
    if mode == "fallback" and guards.landlock < 6:
        pytest.skip("Landlock guards signals from version 6 (Linux 6.12)")
    return MODES[mode]


@contextmanager
def evaluators(folder, **options):
    """Gives a function from a mode to an evaluator, which is started once and then shared."""
    started = {}

    def get(mode, *also_without):
        if (off := (*without(mode), *also_without)) not in started:
            started[off] = Evaluator(folder, off, **options)
        return started[off]

    try:
        yield get
    finally:
        for evaluator in started.values():
            evaluator.__exit__()


def marker():
    """An argument for `sleep` by which a test can find its own processes. They end within a minute."""
    return f"59.{secrets.randbelow(10**12)}"


def marked(mark):
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).cmdline() == ["sleep", mark]:
                found.append(process)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result
