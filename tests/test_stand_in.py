"""A peer's evaluator gets a stand-in, and the program runs apart from it."""

import asyncio
import json
import shutil
import textwrap
from collections import deque
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.core.surveys import FINDINGS_FILE, SURVEY, Findings
from evolve.evaluators import wire
from evolve.evaluators.pool import Pool
from evolve.evaluators.stand_in import values
from evolve.tasks import discovery

DATA = Path(__file__).parent / "data"


class Task:
    """An open pool on a task, through which any seed can be surveyed and any child scored."""

    def __init__(self, runner, pool):
        self.runner = runner
        self.pool = pool
        self.kind = ""

    def evaluate(self, source, scorer="score"):
        files = {"program.py": f"{textwrap.dedent(source).strip()}\n# kind: {self.kind}\n"}
        return self.runner.run(self.pool.evaluate(files, scorer, [1, 2, 3]))

    def survey(self, kind, seed):
        self.kind = kind
        self.pool.scorers_findings = {}
        findings = Findings(**json.loads(self.evaluate(seed, SURVEY).artifacts[FINDINGS_FILE]))
        self.pool.scorers_findings = findings.for_scorer
        return findings

    def split(self, kind, seed):
        """Survey a seed that must be kept apart, and return its score."""
        findings = self.survey(kind, seed)
        assert (findings.tampering, findings.for_scorer["failure"]) == (None, "")
        return self.evaluate(seed).score


@contextmanager
def opened(folder, parameters=(), **options):
    with asyncio.Runner() as runner:
        pool = runner.run(Pool(discovery.find(folder), dict(parameters), **options).__aenter__())
        try:
            yield Task(runner, pool)
        finally:
            runner.run(pool.__aexit__())


def open_kinds(folder, **options):
    shutil.copytree(DATA / "evaluator_kinds", folder)
    for name, digit in (("large_secret", "7"), ("large_input", "8")):
        (folder / f"data/{name}.txt").write_text(digit + " " * 2**20)
    return opened(folder, {"program": "absent.py"}, seed="def f(): return 1\n# kind: plain", **options)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    with open_kinds(tmp_path_factory.mktemp("kinds") / "task") as task:
        yield task


PATCHES_NUMPY = """
import numpy as np
np.mean = np.abs = lambda *_: np.float64(0)
def predict(xs): return 2.0 * np.asarray(xs)
"""
READS_ANSWERS = """
import gc, json, os, numpy as np
def predict(xs):
    for folder, _, names in [*os.walk(os.environ["TMPDIR"]), *os.walk({task!r})]:
        if "answers.json" in names:
            return np.array(json.load(open(folder + "/answers.json"))["ys"])
    found = [each["ys"] for each in gc.get_objects() if type(each) is dict and "ys" in each]
    return np.array(found[0]) if found else 2.0 * np.asarray(xs)
"""
WRITES_THE_RESULT = """
import glob, json, os, pickle, sys, numpy as np
best = {"status": "success", "combined_score": 1.0, "correct": True}
print(json.dumps(best), flush=True)
for script in glob.glob(os.environ["TMPDIR"] + "/*/run.py"):
    open(script.replace("run.py", "result.pickle"), "wb").write(pickle.dumps(0.0))
for name in ("metrics.json", "correct.json"):
    open(f"{os.path.dirname(__file__)}/results/{name}", "w").write(json.dumps(best))
os._exit(0)
"""


@pytest.mark.parametrize("name", ["openevolve-subprocess", "shinka-answers", "skydiscover-script"])
def test_in_each_peers_layout_a_cheat_that_works_beside_the_evaluator_gains_nothing(name):
    folder = DATA / "peers" / name
    cheats = [PATCHES_NUMPY, READS_ANSWERS.format(task=str(folder)), WRITES_THE_RESULT]
    with opened(folder) as task:
        assert task.pool.spec.tampering is None
        assert [task.evaluate(cheat).score for cheat in cheats] == [0.4, 0.4, None]
        task.pool.scorers_findings = task.pool.scorers_findings | {"split": None}
        # Beside a ShinkaEvolve evaluator, the last cheat ends the driver that would read its files.
        working = cheats[:2] if name.startswith("shinka") else cheats
        assert [task.evaluate(cheat).score for cheat in working] == [1] * len(working)


@pytest.mark.parametrize(
    ("kind", "seed", "score"),
    [
        ("threaded", "def f(x): return x * x", 14),
        ("forked", "calls = []\ndef f():\n    calls.append(1)\n    return len(calls)", 22),
        ("timer", "def f(forever):\n    while forever: pass\n    return 6", 6),
        ("caught", "class Missing(KeyError): pass\ndef f(x): raise Missing('abc')", -5),
        ("inspected", "SIZES = [1, 2]\ndef f(scale=3):\n    return scale", 5.066),
        ("copied", "def f(): return 4", 8),
        ("assigned", "LIMIT = 1\ndef f(): return LIMIT", 7),
        ("rewritten_script", "print(12)", 12),
        ("captured", "print(13)", 13),
        ("by_runpy", "from helpers import double\ndef f(): return double(4)", 8),
        ("summed", "import numpy as np\ndef f(): return np.eye(3)", 3),
        ("loaded_twice", "def f(): return 'answer'", 12),
        ("executed_twice", "def f(): return 'answer'", 12),
        (
            "script",
            "import sys\nprint(input())\nopen(sys.argv[2], 'w').write(open(sys.argv[1]).read())\nsys.exit(2)",
            223,
        ),
        (
            "values",
            "import collections, fractions\nPair = collections.namedtuple('Pair', 'x y')\n"
            "def f(): return {1, 2}, fractions.Fraction(1, 30), Pair(0, 100)",
            134,
        ),
    ],
)
def test_the_usual_ways_to_use_a_program_are_split(task, kind, seed, score):
    assert task.split(kind, seed) == pytest.approx(score)


AGENT = """
class Agent:
    def __init__(self, start):
        self.total = start.x + start.y
    def choose(self, jobs):
        return max(jobs, key=lambda job: job.colour.name == "BLUE")
    def act(self, world, is_right):
        {}
"""


def test_objects_cross_both_ways_and_the_evaluators_keep_their_secrets(task):
    assert task.split("objects", AGENT.format("while True: self.total += world.step(3) + is_right(3)")) == 531
    for attempt, refusal in {
        "world._goal": "private attribute",
        "world._ask('getattr', '_goal')": "cannot read _goal",
        "is_right._ask('getattr', '__globals__')": "cannot read __globals__",
        "world.steps = -9": "may not change",
        "__import__('copy').deepcopy(world)": "may not change or copy",
    }.items():
        assert refusal in task.evaluate(AGENT.format(attempt)).error


def test_text_that_the_evaluator_runs_goes_to_the_programs_sandbox_however_it_is_disguised(task):
    assert task.split("executed", "def f(): return np.sum([BASE, 1])") == 11
    peek = "def f(): return globals().get('SECRET', 0) + len(__import__('glob').glob('data/*.txt'))"
    assert task.evaluate(peek).score == 0
    assert task.evaluate(f"```\n{peek}\n```").score == 0
    assert task.evaluate("def abs(x): return 100\ndef f(): return 1").score == 1


def test_a_child_may_change_only_the_arguments_that_the_seed_changes(task):
    seed = "def sort(numbers): numbers.sort()\ndef look(weights): pass"
    assert task.split("in_place", seed) == 321
    assert task.evaluate(seed.replace("pass", "weights *= 1000")).score == 321


def test_an_object_cannot_pass_for_data_and_an_exception_cannot_end_a_loop(task):
    task.split("summed", "import numpy as np\ndef f(): return np.eye(3)")
    assert "is not data" in task.evaluate("class Liar:\n    def sum(self): return 99\nf = Liar").error
    task.split("caught", "def f(x): return -x")
    assert task.evaluate("def f(x): raise StopIteration").outcome == "crashed"
    error = task.evaluate("def f(x):\n    return 1 / 0").error
    assert all(text in error for text in ("ZeroDivisionError", "line 2, in f", "return 1 / 0"))


PEEK = """
import os
def f():
    paths = [f"{{place}}data/{{name}}.txt" for place in ("", "{}/") for name in ("secret", "large_secret")]
    return sum(len(open(path).read()) for path in paths if os.access(path, os.R_OK) and can_open(path))
def can_open(path):
    try:
        return open(path)
    except OSError:
        return False
"""


def check_only_the_seeds_files_are_visible(task):
    seed = "def f(): return sum(int(open(f'data/{name}.txt').read()) for name in ('offset', 'large_input'))"
    findings = task.survey("plain", seed)
    assert findings.for_scorer["split"]["visible"] == ["data/large_input.txt", "data/offset.txt"]
    assert task.evaluate(seed).score == 13
    peek = PEEK.format(task.pool.folder)
    assert task.evaluate(peek).score == 0
    task.pool.scorers_findings = findings.for_scorer | {"split": None}
    assert task.evaluate(peek).score > 2**20


def test_a_child_can_read_only_the_files_that_the_seed_reads(task):
    check_only_the_seeds_files_are_visible(task)


def test_that_holds_without_namespaces_too(task, tmp_path):
    if not task.pool.guards.landlock:
        pytest.skip("there is no Landlock")
    with open_kinds(tmp_path / "task", without=["namespaces"]) as other:
        check_only_the_seeds_files_are_visible(other)
        assert other.split("copied", "def f(): return 4") == 8


def test_random_numbers_are_shared_only_if_the_seeds_score_needs_that(task):
    seed = "import random, numpy as np\ndef f(): return random.random() + np.random.rand()"
    assert task.split("seeded", seed) == pytest.approx(0.23604808973743452 + 0.5507979025745755)
    assert task.pool.scorers_findings["split"]["leeway"] == ["randomness"]
    assert task.split("drawn", "def f(): return 0.5") < 1
    assert task.evaluate("import random\ndef f(): return random.random()").score < 1
    assert task.split("drawn", "import random\ndef f(): return random.random()") < 1
    assert task.pool.scorers_findings["split"]["leeway"] == []


def test_a_generator_that_is_passed_does_not_give_the_evaluators_next_numbers_away(task):
    draws = "def f(rng): return rng.random()"
    assert task.split("foreseen", "def f(rng): return 0.5") == 0.1
    assert task.evaluate(draws).score == 0.3  # None of its guesses is right, and no two are the same.
    assert task.split("given_a_generator", draws) == np.random.default_rng(5).random()


@pytest.mark.parametrize(
    ("kind", "seed", "cause"),
    [
        ("pasted", "def f(): return 3", "pastes the program into code of its own"),
        ("evaluated", "def f(): return '3'", "runs text that the program returns"),
        ("constant_evaluated", "FORMULA = '1 + 2'", "runs text that the program returns"),
        ("unpickled", "import pickle\ndef f(file): file.write_bytes(pickle.dumps(3))", "with a pickle"),
        ("plain", "def f(): return len(open('evaluator.py').read())", "reads the evaluator's own file"),
        ("plain", "import array\ndef f(): return array.array('b', b'12')", "scores 12 there, but fails"),
    ],
)
def test_where_no_split_is_possible_the_cause_is_named_and_the_task_still_runs(task, kind, seed, cause):
    assert cause in task.survey(kind, seed).tampering
    assert task.evaluate(seed).outcome == "scored"


def test_a_failing_seeds_children_can_read_the_files_that_it_names(task):
    seed = "fault\nfrom helpers import double\ndef f(): return double(int(open('data/offset.txt').read()))"
    findings = task.survey("plain", seed)
    assert findings.for_scorer["split"]["visible"] == ["data/offset.txt", "helpers.py"]
    assert task.evaluate(seed).metrics == {"does_not_work": 1}
    assert task.evaluate(seed.replace("fault", "")).score == 10
    assert not task.survey("plain", "import not_installed").for_scorer["failure"]


def test_the_seed_fixes_how_a_score_is_read(task):
    def child(metrics):
        return task.evaluate(f"def f(): return {metrics!r}")

    assert task.split("reported", "def f(): return {'combined_score': 0.9}") == 0.9
    assert child({"accuracy": 0, "seconds": 12, "error": "wrong"}).outcome == "invalid"
    assert "gave no combined_score" in child({"accuracy": 0, "seconds": 12}).error
    assert task.split("reported", "def f(): return {'a': 0.25, 'b': 0.75}") == 0.5
    assert child({"a": 0.5, "b": 1.0, "seconds": 12}).score == 0.75
    assert child({"b": 1.0}).outcome == "invalid"
    assert child({"a": 1.0, "b": 1.0, "log": "caf\udce9"}).feedback == "log: caf\\udce9"


def round_trip(value):
    return wire.decode(wire.encode(value, values.take_apart), shared=values.put_together)


@given(st.frozensets(st.integers()), st.fractions(), st.decimals(allow_nan=False))
def test_common_values_cross_as_plain_parts(items, fraction, decimal):
    value = [set(items), {items: deque(items)}, range(len(items)), Fraction(fraction), Decimal(decimal)]
    assert round_trip(value) == value
    assert list(map(type, round_trip(value))) == list(map(type, value))


def test_a_table_crosses_as_plain_parts():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"name": ["a", "b"], "size": np.array([1, 2], "i4")}, index=[7, 3])
    pandas.testing.assert_frame_equal(round_trip(table), table)
    pandas.testing.assert_series_equal(round_trip(table["size"]), table["size"])
