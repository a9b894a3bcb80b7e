"""The default policy. The contract that every policy keeps is in `test_islands.py`."""

from collections import Counter
from random import Random

import pytest
from campaigns import query, write
from hypothesis import given, settings
from hypothesis import strategies as st
from policy_trial import Trial

import evolve
from evolve.core.records import SEED
from evolve.islands import Choice, Traits
from evolve.models import Scripted


def on(island, parent):
    return Choice(island, (parent,))


def share_of_island(trial, island):
    return sum(trial.policy.choose(1, Random(n)).island == island for n in range(1000)) / 1000


def two_islands(**options):
    """Program 2 leads on island 0, and program 3 trails on island 1."""
    return Trial("islands", {SEED: 0, 2: 100, 3: 1}, [(0, SEED), (0, 2), (1, SEED), (1, 3)], **options)


def test_attempts_flow_from_a_stalled_leader_to_an_island_that_gains():
    trial = two_islands()
    assert share_of_island(trial, 1) == pytest.approx(1 / 11, abs=0.03)
    for n in range(90):
        trial.step("crashed", on(0, 2))
        trial.step(2 + n / 10, on(1, 3))
    assert share_of_island(trial, 1) == pytest.approx(0.48, abs=0.05)
    trial.step(101, on(0, 2))
    assert share_of_island(trial, 1) < 0.12


def test_more_islands_take_no_more_attempts_from_the_leader():
    assert share_of_island(Trial("islands", {SEED: 0}, islands=9), 0) == pytest.approx(10 / 11, abs=0.03)


def test_a_parent_that_keeps_failing_is_drawn_less_but_a_failed_call_is_not_its_fault():
    trial = Trial("islands", {SEED: 0, 2: 1}, [(0, SEED), (0, 2)], islands=1)
    for _ in range(40):
        trial.step("model_error", on(0, 2))
    assert trial.parents() == {2: 1000}
    for _ in range(40):
        trial.step("bad_edit", on(0, 2))
    assert trial.parents()[2] == pytest.approx(500, abs=50)


def test_a_stalled_island_hands_over_its_programs_and_restarts_but_the_leader_never_does():
    trial = two_islands()
    for _ in range(39):
        trial.step("crashed", on(1, 3))
    assert trial.policy.members == [[SEED, 2], [SEED, 3]]
    trial.step("crashed", on(1, 3))
    assert trial.policy.members == [[SEED, 2, 3], [SEED]]

    trial.step(50, on(1, 3))  # This attempt was in flight at the restart.
    trial.step(0.5, on(1, SEED))
    trial.step(0.7, on(1, 142))
    for _ in range(50):
        trial.step("crashed", on(0, 2))
    assert trial.policy.members == trial.resumed().members == [[SEED, 2, 3, 141], [SEED, 142, 143]]


def test_an_island_that_climbed_for_long_may_stall_for_as_long():
    trial = two_islands()
    for n in range(61):
        trial.step(2 + n, on(1, SEED))
    stall = 1
    while trial.policy.members[1] != [SEED]:
        trial.step("crashed", on(1, 161))
        stall += 1
    assert stall == 60


def test_the_seeds_take_turns_to_restart_an_island():
    trial = Trial("islands", {1: 3, 2: 2, 3: 1}, seeds=(1, 2, 3))
    starts = []
    for _ in range(3):
        for _ in range(40):
            trial.step("crashed", on(1, 1))
        starts += trial.policy.members[1]
    assert starts == [2, 3, 1]


def test_programs_and_examples_pass_only_towards_the_leading_island():
    trial = two_islands(migrate_every=10)
    choices = {trial.policy.choose(1, Random(n)) for n in range(100)}
    assert choices == {Choice(0, (2,), (SEED, 3)), Choice(1, (3,), (SEED,))}
    assert trial.policy.migrate(9) == []
    trial.policy.migrate(10)
    assert trial.policy.members == [[SEED, 2, 3], [SEED, 3]]


def test_programs_that_behave_alike_share_one_place():
    trial = Trial("islands", {SEED: 0}, islands=1)
    tests = {"a": 1.0, "b": 0.0}
    for length in (50, 50, 40):
        trial.step(1, length=length, tests=tests)
    trial.step(1, on(0, SEED), length=99, tests={"a": 0.0, "b": 1.0})
    trial.step(0.5, on(0, SEED), length=40, tests=tests)  # It has the same tests, but another score.
    assert trial.policy.members == [[SEED, 103, 104, 105]]

    # A longer one has to wait until the holder has failed ten times.
    for _ in range(10):
        trial.step(1, on(0, 103), length=60, tests=tests)
        assert trial.policy.members == [[SEED, 103, 104, 105]]
    trial.step(1, on(0, 103), length=60, tests=tests)
    assert trial.policy.members == [[SEED, 104, 105, 116]]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_program_that_is_best_on_one_test_stays_and_breeds(sign):
    trial = Trial("islands", {SEED: 0}, islands=1, island_size=2, sign=sign)
    trial.step(-5, tests={"easy": 0.0, "hard": sign, "broken": None})
    for score in range(1, 9):
        trial.step(score, tests={"easy": sign * score, "hard": 0.0, "broken": None})
    assert trial.policy.members == [[101, 108, 109]]
    assert trial.parents()[101] == pytest.approx(125, abs=35)
    choices = [trial.policy.choose(1, Random(n)) for n in range(20)]
    assert all(101 in (*choice.parents, *choice.examples) for choice in choices)


def test_the_front_breeds_and_is_thinned_where_it_is_crowded():
    trial = Trial("islands", {SEED: -1}, islands=1, island_size=2, objectives={"size": -1})
    for score, size in [(100, 100), (99, 99), (98, 98), (50, 50), (97, 97), (0, 0), (40, 60), (1, None)]:
        trial.step(score, metrics={"size": size})
    parents = Counter({trial.scores[program]: count for program, count in trial.parents().items()})
    assert set(parents) == {100, 99, 50, 0}
    assert parents[0] == pytest.approx(125, abs=35)


RESULTS = st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 1), st.integers(0, 1))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(RESULTS, min_size=5, max_size=20), st.integers(1, 3))
def test_no_restart_or_resume_loses_the_front_or_lets_twins_in(results, islands):
    trial = Trial("islands", {SEED: -1}, islands=islands, objectives={"other": 1}, migrate_every=7)
    for n in range(150):
        score, other, test, length = results[n % len(results)]
        assert trial.choose() == trial.choose(trial.resumed())
        choice = on(n % islands, trial.policy.members[n % islands][0])
        trial.step(score, choice, metrics={"other": other}, tests={"a": test}, length=length)
    assert islands == 1 or trial.policy.memory["restarts"]

    def result_of(program):
        traits = trial.traits.get(program, Traits())
        return trial.scores[program], traits.metrics.get("other", -1), traits.tests.get("a")

    kept = [[result_of(program) for program in members] for members in trial.policy.members]
    assert all(len(set(island)) == len(island) <= trial.policy.size for island in kept)
    for score, other, *_ in results:
        assert any(s >= score and o >= other for island in kept for s, o, _ in island)


def test_a_campaign_tells_its_policy_the_objectives_and_the_islands(tmp_path):
    """Each child has a worse score than the last, but a better size, so only the front lets it breed."""
    seed = "def f():\n    return 0\n"
    code = "def score(candidate, rng):\n    n = candidate.f()\n    return {'score': n, 'size': -n}\n"
    numbers = iter(range(1, 99))
    model = Scripted(lambda prompt, seed: f"```python\ndef f():\n    return {next(numbers)}\n```")
    problem = write(tmp_path, code, "minimize=True, objectives={'size': 'min', 'score': 'min'}", seed)
    options = {"operators": "rewrite", "concurrency": 1, "notes_every": 0, "island_size": 1}
    run = evolve.run(problem, model=model, attempts=30, out=tmp_path / "run", quiet=True, **options).path
    assert len(query(run, "SELECT DISTINCT program FROM parents")) > 4
    counted = query(run, "SELECT value ->> '$.races.1.attempts' FROM campaign WHERE key = 'memory'")
    assert counted == query(run, "SELECT count(*) FROM attempts WHERE island = 1") != [0]
