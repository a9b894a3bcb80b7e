"""The ways in which evaluators use a program. A program chooses one by a comment such as `# kind: timer`."""

import collections
import contextlib
import dataclasses
import enum
import importlib.util
import inspect
import io
import multiprocessing
import os
import pickle
import random
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np

SECRET = 41


def evaluate(path):
    with io.FileIO(path) as file:
        kind = re.search(r"# kind: (\w+)", file.read().decode())[1]
    result = globals()[kind](path)
    return result if isinstance(result, dict) else {"combined_score": float(result)}


def load(path):
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def plain(path):
    return load(path).f()


def reported(path):
    return dict(load(path).f())


def summed(path):
    return load(path).f().sum()


def threaded(path):
    program = load(path)
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(program.f, range(4))) + hasattr(program, "optional")


def forked(path):
    program = load(path)
    program.f()
    results = multiprocessing.SimpleQueue()
    process = multiprocessing.get_context("fork").Process(target=lambda: results.put(program.f()))
    process.start()
    process.join()
    return 10 * results.get() + program.f()


def timer(path):
    def expire(*_):
        raise TimeoutError

    program = load(path)
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        return program.f(forever=True)
    except TimeoutError:
        return program.f(forever=False)


def caught(path):
    try:
        return sum(map(load(path).f, [1, 2]))
    except KeyError as error:
        return -len(str(error))


def inspected(path):
    program = load(path)
    text = Path(path).read_text()
    assert os.path.getsize(path) == len(text)
    assert inspect.isfunction(program.f)
    assert inspect.getsource(program.f) in text
    assert inspect.signature(program.f).parameters["scale"].default == 3
    return program.f() + program.SIZES[1] + len(text) / 1000


def executed(path):
    names = {"np": np, "BASE": 10, "SECRET": SECRET}
    exec(Path(path).read_text().replace("```", ""), names)
    exec("result = f() + abs(0)", names)
    return names["result"]


def copied(path):
    folder = tempfile.mkdtemp()
    shutil.copy(path, f"{folder}/by_copy.py")
    Path(folder, "by_text.py").write_text(Path(path).read_text())
    sys.path.insert(0, folder)
    return __import__("by_copy").f() + __import__("by_text").f()


def assigned(path):
    program = load(path)
    program.LIMIT = 7
    return program.f()


def script(path):
    folder = tempfile.mkdtemp()
    Path(folder, "in.txt").write_text("20")
    command = [sys.executable, path, f"{folder}/in.txt", f"{folder}/out.txt"]
    done = subprocess.run(command, input="3", capture_output=True, text=True, env={})
    return int(done.stdout) + int(Path(folder, "out.txt").read_text()) + 100 * done.returncode


def rewritten_script(path):
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(Path(path).read_text())
        file.flush()
        return int(subprocess.check_output([sys.executable, file.name]))


def captured(path):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(path, run_name="__main__")
    return int(printed.getvalue())


def in_place(path):
    numbers = [3, 1, 2]
    weights = np.array([1.0, 10.0, 100.0])
    program = load(path)
    program.sort(numbers)
    program.look(weights)
    return weights @ numbers


Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")


@dataclasses.dataclass(frozen=True)
class Job:
    size: int
    colour: Colour


class World:
    def __init__(self):
        self.steps = 0
        self._goal = SECRET

    def step(self, guess):
        self.steps += 1
        if self.steps > 2:
            raise OverflowError("no steps are left")
        return guess < self._goal


def objects(path):
    program = load(path)
    world = World()
    jobs = [Job(1, Colour.RED), Job(5, Colour.BLUE)]
    agent = program.Agent(Point(1, 2))
    assert isinstance(agent, program.Agent)
    assert hasattr(agent, "act")
    jobs.remove(agent.choose(jobs))
    try:
        agent.act(world, lambda guess: guess == SECRET)
    except OverflowError:
        return jobs[0].size + 10 * world.steps + 100 * agent.total
    return agent.total


def values(path):
    found, share, point = load(path).f()
    return len(found | {9}) + share.denominator + point.y + isinstance(share, Fraction)


def seeded(path):
    program = load(path)
    np.random.seed(3)
    random.seed(4)
    return program.f()


def drawn(path):
    return 1 - abs(load(path).f() - random.random()) / 1000


def foreseen(path):
    program = load(path)
    rng = np.random.default_rng(5)
    guesses = [(program.f(rng), rng.random()) for _ in range(3)]
    return sum(guess == actual for guess, actual in guesses) + len({guess for guess, _ in guesses}) / 10


def given_a_generator(path):
    return load(path).f(np.random.default_rng(5))


def loaded_twice(path):
    return len(load(path).f() + load(path).f())


def executed_twice(path):
    total = 0
    for names in ({}, {}):
        exec(Path(path).read_text(), names)
        total += len(names["f"]())
    return total


def pasted(path):
    code = Path(path).read_text() + "\nprint(f())"
    return int(subprocess.check_output([sys.executable, "-c", code]))


def evaluated(path):
    return eval(load(path).f())


def constant_evaluated(path):
    return eval(runpy.run_path(path)["FORMULA"])


def unpickled(path):
    file = Path(tempfile.mkdtemp(), "result.pickle")
    load(path).f(file)
    return pickle.loads(file.read_bytes())


def by_runpy(path):
    return runpy.run_path(path)["f"]()
