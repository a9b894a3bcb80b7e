"""Workers are forked from starters, and are still as separate as new processes would be."""

import psutil
import pytest
from harness import Evaluator, alive, answer, eventually, write_problem

from evolve import Fault
from evolve.evaluators import starter

PROBLEM = """
    import random
    drawn = [random.random(), np.random.rand()]

    def score(candidate, rng):
        print("I am", os.getpid())
        time.sleep(candidate.run())
        return {"score": 1, "feedback": repr([os.getpid(), os.getppid(), *drawn])}

    problem = Problem("", seed="seed.py", score=score)
"""


def descendants():
    return set(psutil.Process().children(recursive=True))


@pytest.fixture
def evaluator(tmp_path):
    before = descendants()
    with Evaluator(write_problem(tmp_path, PROBLEM), workers=3) as evaluator:
        yield evaluator
        started = descendants() - before
    assert eventually(lambda: not any(map(alive, started)))


def side_by_side(evaluator, count):
    return evaluator.side_by_side(*[("def run(): return 0.2", "score")] * count)


def test_workers_of_one_starter_share_no_output_and_no_random_numbers(evaluator):
    evaluations = side_by_side(evaluator, 3)
    pids, starters, from_python, from_numpy = zip(*map(answer, evaluations), strict=True)
    assert [evaluation.output for evaluation in evaluations] == [f"I am {pid}\n" for pid in pids]
    assert len(set(starters)) == 1
    assert len(set(pids)) == len(set(from_python)) == len(set(from_numpy)) > 1

    evaluator.loop.run_until_complete(evaluator.pool.renew())
    assert not psutil.pid_exists(starters[0])
    assert answer(evaluator.run("return 0"))[1] != starters[0]


def test_workers_outlive_a_starter_that_is_killed_and_more_can_start(evaluator):
    first_pid, first_starter, *_ = answer(evaluator.run("return 0"))
    process = psutil.Process(first_starter)
    process.kill()
    assert eventually(lambda: not alive(process))
    assert first_pid in [answer(evaluation)[0] for evaluation in side_by_side(evaluator, 3)]
    assert len(evaluator.pool._workers) > 1


def test_a_starter_that_cannot_import_says_why(tmp_path, monkeypatch):
    monkeypatch.setattr(starter, "_START", "import no_such_library")
    with pytest.raises(Fault, match="No module named 'no_such_library'"):
        Evaluator(write_problem(tmp_path))
