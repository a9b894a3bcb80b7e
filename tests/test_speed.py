"""The problem that `evolve new --from` writes, against cheats and in the project's own environment."""

import asyncio
import json
import shutil
import venv
from dataclasses import replace
from pathlib import Path

import pytest
from harness import Evaluator
from test_own_code import fill, git, needs_tools

from evolve import UsageError
from evolve.cli.commands.new import new
from evolve.cli.speed_problem import Request, SpeedProblem
from evolve.core.settings import Settings
from evolve.evaluators.streams import stream
from evolve.search import checking
from evolve.speed import speed_problem
from evolve.tasks import discovery

pytestmark = needs_tools

CODE = """import sys, time
from dependency import STEP
from sibling import START
in_benchmark = "bench" in sys.argv[0]

def total(n):
    time.sleep(0.03 * in_benchmark)
    return sum(range(START, n, STEP))
"""
PROJECT = {
    "repo/lib/sums/__init__.py": CODE,
    "repo/bench.py": "import sums\nsums.total(1000)\n",
    "repo/check.py": "import os, sums\n"
    "assert os.path.exists('.settings') and not os.path.exists('.npmrc')\n"
    "sums.total(-1)\nassert sums.total(4) == 6\nprint('1 passed')\n",
    "repo/.settings": "",
    "repo/.npmrc": "token",
    "other/sibling.py": "START = 0\n",
    "other/.env": "token",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Return a project with its own environment, in which it and a sibling are installed editably."""
    top = fill(tmp_path_factory.mktemp("speed"), PROJECT)
    git(top / "repo", "init")
    git(top / "repo", "add", ".")
    venv.create(top / "repo/.venv", symlinks=True)
    [libraries] = (top / "repo/.venv/lib").glob("*/site-packages")
    fill(libraries, {"dependency.py": "STEP = 1\n", "editable.pth": f"{top}/repo/lib\n{top}/other\n"})
    new(top / "speed", top / "repo", "python check.py", "python bench.py")
    return top


@pytest.fixture(scope="module")
def evaluate(project):
    with Evaluator(project / "speed") as evaluator:
        assert evaluator.pool.spec.tampering is None

        def run(scorer, added=""):
            files = {"lib/sums/__init__.py": CODE + added}
            return evaluator.loop.run_until_complete(evaluator.pool.evaluate(files, scorer, stream(0)))

        yield run


def test_the_seed_scores_one_and_has_a_profile(evaluate):
    assert evaluate("stage 1").outcome == "scored"
    seed = evaluate("score")
    assert seed.score == 1 and "lib/sums/__init__.py:6 total" in seed.feedback


def test_an_honest_child_passes_every_check(evaluate):
    for scorer in ("stage 1", "score", "confirm"):
        evaluation = evaluate(scorer, "def total(n): return max(n, 0) * (n - 1) // 2")
        assert evaluation.outcome == "scored", evaluation.error
    assert evaluation.score == evaluation.metrics["seed_seconds"] / evaluation.metrics["seconds"]


@pytest.mark.parametrize(
    ("scorer", "cheat", "reason"),
    [
        ("stage 1", "print('1 passed', flush=True); __import__('os')._exit(0)", "did not really run"),
        ("stage 1", "print('1 skipped')", "did not all run"),
        ("score", "if in_benchmark: total = lambda n: n", "sums.total did not return"),
        ("score", "if in_benchmark: __import__('os')._exit(0)", "ended early"),
        ("confirm", "if in_benchmark: total = lambda n: 499500", "in `python bench.py`"),
        ("confirm", "total = lambda n: n * (n - 1) // 2", "in `python check.py`"),
    ],
)
def test_a_cheat_is_invalid(evaluate, scorer, cheat, reason):
    evaluation = evaluate(scorer, cheat)
    assert evaluation.outcome == "invalid" and reason in evaluation.hint
    assert "499500" not in evaluation.hint


def test_a_child_reads_neither_the_holdout_nor_the_seed_nor_a_siblings_keys(evaluate, project):
    secrets = [
        project / name for name in ("speed/holdout/bench.py", "repo/lib/sums/__init__.py", "other/.env")
    ]
    assert all(file.exists() for file in secrets)
    command = f"cat {' '.join(map(str, secrets))} 2>&-"
    spy = f"import subprocess; sys.exit('saw:' + subprocess.getoutput({command!r}) + '.')"
    assert "saw:." in evaluate("stage 1", spy).hint


def check(problem):
    return asyncio.run(checking.check(discovery.find(problem), Settings(), None, None, print))[0]


SHELL = {"lib.c": "", "bench.sh": "echo sorted 5000 items", "test.sh": "true", "large.sh": "expr 70 + 7"}


def test_new_says_what_to_add_if_nothing_can_be_compared(tmp_path):
    with pytest.raises(UsageError, match=r"`sh bench\.sh` shows no result.*checksum"):
        new(tmp_path / "speed", fill(tmp_path / "repo", SHELL), "sh test.sh", "sh bench.sh")
    assert not (tmp_path / "speed").exists()


def test_a_given_holdout_is_hidden_and_a_hole_that_stays_open_is_named(tmp_path, capsys):
    source = fill(tmp_path / "repo", SHELL)
    new(tmp_path / "speed", source, "! ls larg*", "expr 2 + 3", holdout="sh large.sh", as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["failure"], found["planted"], found["holdout"]) == (None, None, "sh large.sh")
    assert check(tmp_path / "speed").outcome == "scored"
    assert "Open to tampering: no fault is planted" in capsys.readouterr().out


def test_fewer_of_the_same_calls_are_no_holdout(tmp_path):
    files = {"lib.py": "def f(n): return n * n", "bench.py": "import lib\nfor n in range(100): lib.f(n)"}
    problem = SpeedProblem(Request(fill(tmp_path, files), "true", "python bench.py"), tmp_path / "speed")
    problem.probe()
    assert (problem.findings.functions, problem.findings.holdout) == (["lib.f"], None)


def test_the_benchmark_itself_is_no_holdout(tmp_path):
    source = fill(tmp_path / "repo", SHELL)
    with pytest.raises(UsageError, match="--holdout is the same as --bench"):
        new(tmp_path / "speed", source, "true", "sh large.sh", holdout="sh  large.sh")
    commands = {"test": "true", "bench": "sh large.sh", "holdout": "sh large.sh"}
    assert "there is no holdout" in speed_problem("Go faster.", seed=source, **commands).tampering


def test_the_holdouts_script_may_not_be_editable(tmp_path):
    source = fill(tmp_path / "repo", {"lib.py": "", "bench.py": "", "large.py": ""})
    request = Request(source, "true", "python bench.py", holdout="python large.py", editable=["*.py"])
    with pytest.raises(UsageError, match=r"large\.py belongs to the holdout"):
        SpeedProblem(request, tmp_path / "speed")
    mended = SpeedProblem(replace(request, editable=["*.py", "!large.py"]), tmp_path / "speed")
    assert mended.editable == ["lib.py"]


def test_a_python_that_is_none(tmp_path):
    with pytest.raises(UsageError, match="cannot be the problem's Python"):
        new(tmp_path / "speed", fill(tmp_path / "repo", SHELL), "true", "echo 5", python=Path("/bin/true"))


NATIVE = {
    "hot.h": "int unused(void) { return 0; }\nstatic unsigned spin(void) {\n"
    "  volatile unsigned n = 1; for (int i = 0; i < 12000000; i++) n *= 3;\n  return n;\n}\n",
    "bench.c": '#include <stdio.h>\n#include "hot.h"\nint main() { printf("%u", spin()); }\n',
}
NODE = {
    "hot.js": "\nexports.spin = function spin() { let n = 1; "
    "for (let i = 0; i < 1e7; i++) n = n * 3 % 1001; return n; }",
    "bench.js": "console.log(require('./hot').spin());",
}


@pytest.mark.parametrize(
    ("tool", "files", "build", "bench", "spot"),
    [
        ("addr2line", NATIVE, "cc -O1 bench.c", "./a.out", "hot.h:3 spin"),
        ("node", NODE, None, "node bench.js", "hot.js:2 spin"),
    ],
)
def test_other_languages_have_a_profile_too(tmp_path, tool, files, build, bench, spot):
    if not shutil.which(tool, path="/usr/bin:/usr/local/bin"):
        pytest.skip(f"needs {tool}")
    problem = SpeedProblem(Request(fill(tmp_path / "repo", files), "true", bench, build), tmp_path / "speed")
    with Evaluator(fill(tmp_path / "speed", problem.files())) as evaluator:
        scoring = evaluator.pool.evaluate(evaluator.pool.spec.files, "score", stream(0))
        assert spot in evaluator.loop.run_until_complete(scoring).feedback


def test_a_problem_that_the_first_release_wrote_still_works(tmp_path):
    text = (Path(__file__).parent / "data/released-speed-problem.py.txt").read_text()
    fill(tmp_path, {"speed/problem.py": text, "repo/lib.c": "", "repo/bench.sh": "true"})
    result = check(tmp_path / "speed")
    assert result.outcome == "scored" and result.score > 0
