import asyncio
import json
from collections import Counter
from random import Random

import pytest
from campaigns import query, write
from hypothesis import given, settings
from hypothesis import strategies as st
from inprocess import InProcess, run_in_process
from policy_trial import Trial

import evolve
from evolve.analysis.pareto import front
from evolve.core.records import SEED
from evolve.core.settings import Settings
from evolve.islands import POLICIES, Traits
from evolve.models import Scripted
from evolve.search.control import Control
from evolve.search.display import Display
from evolve.search.progress import Progress
from evolve.search.running import search
from evolve.store import Store

CHILDREN = st.lists(
    st.tuples(st.integers(-5, 5) | st.sampled_from(["crashed", "bad_edit"]), st.integers(0, 3))
)


@pytest.mark.parametrize("name", POLICIES)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(CHILDREN, st.integers(1, 3), st.integers(1, 4), st.integers(1, 9), st.integers(1, 3))
def test_the_contract_of_a_policy(name, children, islands, size, interval, seeds):
    options = {"islands": islands, "island_size": size, "migrate_every": interval}
    seeds = list(range(1, seeds + 1))
    trial, scaled = (Trial(name, dict.fromkeys(seeds, base), seeds=seeds, **options) for base in (0, -7e200))
    assert all(members == seeds for members in trial.policy.members)
    for result, length in children * 3:
        resumed = trial.resumed()
        assert resumed.members == trial.policy.members
        expected = trial.choose(resumed)
        choice = trial.step(result, length=length)
        assert choice == expected
        assert choice == scaled.step(
            result if isinstance(result, str) else (result - 7) * 1e200, length=length
        )
        assert choice.operator or {*choice.parents, *choice.examples} <= trial.scores.keys()
        assert list(choice.examples) == sorted(choice.examples, key=trial.scores.get)
        everyone = trial.policy.members
        assert all(1 <= len(set(members)) == len(members) <= trial.policy.size for members in everyone)
        assert max(trial.scores[p] for members in everyone for p in members) == max(trial.scores.values())


@pytest.mark.parametrize("name", POLICIES)
def test_what_a_policy_holds_is_bounded(name):
    trial, rng = Trial(name, {SEED: 0}, island_size=1), Random(0)
    for n in range(300):
        trial.step(rng.choice([n, "crashed"]), length=rng.randrange(999))
    assert sum(map(len, trial.policy.members)) <= 16
    assert len(json.dumps(trial.policy.memory)) < 1000


def test_a_child_replaces_the_worst_only_if_it_is_better_or_as_good_and_shorter():
    scores, traits = {1: 0, 2: 5, 3: 0, 4: 0, 5: 1}, {1: Traits(9), 3: Traits(9), 4: Traits(8)}
    policy = Trial("greedy", scores, [(0, 1), (0, 2)], traits, island_size=2).policy
    assert policy.admit(0, 3) == []
    assert [(event.kind, event.program) for event in policy.admit(0, 4)] == [("evict", 1), ("admit", 4)]
    assert [(event.kind, event.program) for event in policy.admit(0, 5)] == [("evict", 4), ("admit", 5)]


@pytest.mark.parametrize(
    ("name", "parents"),
    [("islands", {8}), ("map-elites", {4, 5, 6, 7, 8}), ("greedy", {8}), ("sampling", {SEED})],
)
def test_who_breeds(name, parents):
    trial = Trial(name, {n: n for n in range(9)}, [(0, n) for n in range(1, 9)], islands=1)
    assert set(trial.parents()) == parents


def test_funsearch_draws_clusters_and_not_programs_and_prefers_the_short():
    # Programs 1 to 7 pass the same test, and 8 passes another. All score the same.
    traits = {n: Traits(10 * n, tests={"a": float(n < 8), "b": float(n == 8)}) for n in range(1, 9)}
    trial = Trial("funsearch", dict.fromkeys(traits, 1), [(0, n) for n in traits], traits, islands=1)
    choices = [trial.policy.choose(n, Random(n)) for n in range(1, 1001)]
    shown = Counter(program for choice in choices for program in (*choice.parents, *choice.examples))
    assert 700 < shown[8] < 800
    assert shown[1] > 2 * shown[7] > 0


def test_funsearch_cools_and_restarts_the_worse_half():
    scores = {n: n for n in range(1, 41)}
    policy = Trial("funsearch", scores, [(0, n) for n in scores], islands=1).policy
    warm, cold = ({policy.choose(attempt, Random(n)).parents[0] for n in range(100)} for attempt in (1, 100))
    assert len(warm) > 5
    assert cold == {40}
    policy = Trial("funsearch", scores, [(n % 4, n) for n in range(1, 9)], islands=4).policy
    policy.migrate(100)
    assert (policy.members[0], policy.members[3]) == ([4, 8], [3, 7])
    assert all(policy.members[island] in ([7], [8]) for island in (1, 2))


def test_aide_drafts_then_repairs_three_deep_or_improves_the_best():
    trial = Trial("aide", {SEED: 0})
    drafts = [trial.step(result) for result in (3, "bad_edit", "crashed", 1, 2)]
    assert {(choice.operator, choice.parents) for choice in drafts} == {("draft", ())}
    repaired = []
    for _ in range(40):
        choice = trial.choose()
        trial.step("crashed" if choice.operator else 0, choice)
        repaired += [(*choice.parents, 100 + trial.attempts)] if choice.operator == "repair" else []
        assert choice.operator == "repair" or choice.parents == (101,)
    assert [parent for parent, _ in repaired] == [103, repaired[0][1], repaired[1][1]]


def test_aide_counts_the_drafts_in_flight():
    policy = Trial("aide", {SEED: 0}).policy
    assert [policy.choose(n, Random(n)).operator for n in range(1, 7)] == ["draft"] * 4 + [None] * 2


def test_uct_leaves_a_barren_branch_and_goes_down_a_fruitful_one():
    trial, roots = Trial("uct", {1: 0.5, 2: 0}, seeds=(1, 2)), {1: 1, 2: 2}
    visits, depth = Counter(), {1: 0, 2: 0}
    for n in range(50):
        choice = trial.choose()
        (parent,) = choice.parents
        trial.step(n + 1 if roots[parent] == 2 else "crashed", choice)
        roots[101 + n], depth[101 + n] = roots[parent], depth[parent] + 1
        visits[roots[parent]] += 1
    assert 1 <= visits[1] <= 10
    assert max(depth.values()) > 3


def test_map_elites_keeps_the_best_of_each_cell():
    traits = {SEED: Traits(metrics={"size": 1.0})}
    trial = Trial("map-elites", {SEED: 0}, traits=traits, features=["size"])
    for score, size in [(-5, 1e6), (-9, 1e6), (-3, 1e6), (-7, 30), (2, 1.0), (-8, None)]:
        trial.step(score, metrics={"size": size})
    assert sorted(map(trial.scores.get, trial.policy.members[0])) == [-8, -7, -3, 2]
    assert Trial("map-elites", {SEED: 0}, traits=traits).policy.features == ["length", "size"]


SOURCE = "def point():\n    return [0.5, 0.25]\n"
BOWL = InProcess(
    score=lambda names, rng: None if (p := names["point"]())[1] > 0.3 else (p[0] - 2) ** 2 + p[1] ** 2
)


@pytest.mark.parametrize("name", POLICIES)
def test_a_resumed_campaign_repeats_an_unbroken_one(name, tmp_path):
    options = {"minimize": True, "noisy": False, "policy": name, "migrate_every": 7, "operators": "tune"}
    whole = run_in_process(tmp_path / "whole", SOURCE, BOWL, attempts=20, **options)
    parts = run_in_process(tmp_path / "parts", SOURCE, BOWL, attempts=10, **options)
    with Store.open(parts.path) as store:
        more, control = (
            Settings().changed(store.launches()[-1]["settings"]).changed({"attempts": 20}),
            Control(Display(Progress(), True)),
        )
        store.begin_launch("resume", more.to_data(), store.launches()[0]["guards"], 0)
        asyncio.run(search(store, BOWL, more, [], control))
    first, second = ([(a.parents, a.source) for a in run.attempts()] for run in (whole, parts))
    assert first == second
    assert whole.best.score < whole.seed.score


@pytest.mark.parametrize("name", ["funsearch", "aide", "uct", "map-elites"])
def test_a_policy_under_noise(name, tmp_path):
    noisy = InProcess(score=lambda names, rng: names["point"]()[0] + rng.normal(0, 0.01))
    campaign = run_in_process(tmp_path, SOURCE, noisy, attempts=20, policy=name, confirmations=4)
    assert campaign.gain.low > 0


def test_a_users_policy_and_its_mistakes(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from evolve.islands import Policy\n"
        "class Newest(Policy):\n"
        "    def choose(self, attempt, rng):\n"
        "        return self.breed(max(self.members[0])) if attempt < 4 else rng.choice([])\n"
        "class Bare(Policy):\n"
        "    def choose(self, attempt, rng):\n"
        "        return 1\n"
        "other = len\n"
        "class Forgetful(Newest):\n"
        "    def observe(self, step):\n"
        "        self.memory = {'first': 1} if step.attempt == 1 else {}\n"
    )
    evaluator = InProcess(score=lambda names, rng: 0)
    for name, message in [
        ("Newest", "mine.py:Newest failed in line 4 of mine.py with IndexError"),
        ("Bare", "choose gave 1, not a Choice"),
        ("other", "must be a subclass of evolve.islands.Policy"),
    ]:
        with pytest.raises(evolve.Fault, match=message):
            run_in_process(tmp_path / name, SOURCE, evaluator, noisy=False, policy=f"{file}:{name}")
    assert query(tmp_path / "Newest", "SELECT program FROM parents") == [1, 2, 3]
    run_in_process(tmp_path / "run", SOURCE, evaluator, noisy=False, policy=f"{file}:Forgetful", attempts=2)
    assert query(tmp_path / "run", "SELECT value FROM campaign WHERE key = 'memory'") == ["{}"]


def test_simplify_wins_a_tie_without_a_gain_and_the_front_holds_the_trade_offs(tmp_path):
    seed = "def f():\n    return (1 + 0 + 0 + 0 + 0, 5)\n"
    code = "def score(candidate, rng):\n    return dict(zip(['score', 'size'], candidate.f()))\n"
    replies = iter(["1 + 0, 5", "0, 2", "0, 3", "1 + 0 + 0, 4", "-1, 1", "0, 9"])
    model = Scripted(lambda prompt, seed: f"```python\ndef f():\n    return ({next(replies)})\n```")
    problem = write(tmp_path, code, "objectives={'size': 'min'}", seed)
    options = {"operators": "simplify", "policy": "sampling", "concurrency": 1, "notes_every": 0}
    campaign = evolve.run(problem, model=model, patience=6, out=tmp_path / "run", quiet=True, **options)
    assert (campaign.best.id, campaign.gain.mean, len(campaign.attempts())) == (2, 0, 6)
    with campaign.reading() as reader:
        found = front(reader)
    assert found["objectives"] == {"score": "max", "size": "min"}
    assert [(p["score"], p["metrics"]["size"]) for p in found["programs"]] == [(1, 4), (0, 2), (-1, 1)]
