import itertools
import json
import re
import signal
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
from campaigns import SCORE, interruptible, query, until, write
from provider import returning
from typer.testing import CliRunner

import evolve
from evolve import Fault, UsageError
from evolve.cli import app
from evolve.cli.bench_summary import bench_lines
from evolve.core.records import Reply
from evolve.core.settings import Settings
from evolve.models import Scripted
from evolve.studies.bench import bench
from evolve.studies.bench.arms import make_arms
from evolve.studies.bench.comparison import compare
from evolve.studies.bench.notes import notes_on_arms, notes_on_operators, notes_on_problems
from evolve.studies.bench.scores import CampaignKey, ProblemScores

QUICK = {"quiet": True, "workers": 1, "operators": "rewrite"}
HOLDOUT = """
def score(candidate, rng):
    return candidate.f()

def holdout(candidate, rng):
    if (value := candidate.f()) < -1000:
        raise Invalid("too good")
    return {"score": value + 100, "medal": value < -5}
"""


def steady(name, low, high):
    return Scripted(lambda prompt, seed: returning(Random(seed).uniform(low, high)), name)


class Paid(Scripted):
    free = False

    def ceiling(self, input_tokens, max_tokens=None):
        return 0.25

    async def complete(self, prompt, seed):
        return Reply((await super().complete(prompt, seed)).text, "stop", 10, 10, cost_usd=0.25)


@pytest.fixture(scope="module")
def low(tmp_path_factory):
    return write(tmp_path_factory.mktemp("bench") / "low", HOLDOUT, "minimize=True, holdout=holdout")


def test_models_are_compared_on_the_holdout_and_the_bench_can_grow(low, tmp_path):
    models = [steady("weak", -2, -1), steady("strong", -9, -8), steady("cheat", -3000, -2000)]
    options = {"models": models, "attempts": 1, "out": tmp_path, **QUICK}
    early = bench(low, repeats=2, **options)
    assert (early["leader"], early["winner"]) == ("strong", None)
    assert "at least 5 scores" in early["verdict"]
    result = bench(low, repeats=5, **options)
    assert result == json.loads((tmp_path / "bench.json").read_text())
    assert result["verdict"] in CliRunner().invoke(app, ["show", str(tmp_path)]).stdout
    weak, strong, cheat = result["contenders"]
    assert (result["winner"], result["minimize"], result["problems"][0]["basis"]) == (
        "strong",
        True,
        "holdout",
    )
    assert strong["scores"][:2] == early["contenders"][1]["scores"]
    assert [a - b for a, b in zip(weak["scores"], strong["scores"], strict=True)] == pytest.approx([7] * 5)
    assert strong["low"] < strong["mean"] < strong["high"] < 93
    assert strong["best_of_k"][-1] == min(strong["scores"])
    assert [arm["success_rate"]["mean"] for arm in (weak, strong, cheat)] == [0, 1, 0]
    assert cheat["scores"] == [100] * 5
    assert "5 of the winners of cheat got no holdout score" in "\n".join(bench_lines(result))
    assert [point["mean"] for point in strong["curves"]["attempts"]] == pytest.approx(
        [0, strong["mean"] - 100]
    )
    for run in strong["campaigns"]:
        assert evolve.load(tmp_path / run["path"]).best.holdout == run["score"]
        assert query(tmp_path / run["path"], "SELECT count(*) FROM launches") == [1]
    with pytest.raises(UsageError, match="holds a bench with other arms"):
        bench(low, **options | {"models": models[:2]})
    with pytest.raises(UsageError, match="--seed cannot change"):
        bench(resume=tmp_path, seed=3)
    with pytest.raises(UsageError, match="--attempts was 1, and a lower one would be unfair"):
        bench(resume=tmp_path, attempts=0)
    with pytest.raises(UsageError, match="--patience was not set, and a new limit would be unfair"):
        bench(resume=tmp_path, patience=1)


def test_several_problems_are_normalised_and_a_fault_loses_nothing(tmp_path):
    code = SCORE + "def problem(record: float):\n"
    code += "    return Problem('', seed='seed.py', score=score, best_known=record)"
    problem, calls = write(tmp_path / "high", code), itertools.count()

    def answer(prompt, seed):
        if next(calls) == 2:
            raise Fault("The key is wrong.")
        return returning(4)

    model, out = Scripted(answer), tmp_path / "out"
    with pytest.raises(Fault, match=r"(?s)The key is wrong.*evolve bench --resume"):
        bench(
            f"{problem}:record=2", f"{problem}:record=8", model=model, attempts=1, repeats=2, out=out, **QUICK
        )
    partial = json.loads((out / "bench.json").read_text())
    assert (partial["complete"], partial["contenders"][0]["scores"][0]) == (False, None)
    assert "has not run to its end" in "\n".join(bench_lines(partial))
    result = bench(resume=out, model=model, quiet=True)
    (arm,) = result["contenders"]
    assert arm["scores"] == [(4 / 2 + 4 / 8) / 2] * 2
    assert (arm["success_rate"], arm["pass_at_k"]) == ({"mean": 0.5, "error": 0}, [0.5, 0.5])
    assert re.search(r"reference +2 +8", "\n".join(bench_lines(result)))
    (problem / "seed.py").write_text("def f():\n    return 1\n")
    with pytest.raises(Fault, match="has changed since the bench began"):
        bench(resume=out, model=model, repeats=3, quiet=True)


def test_single_steps_from_the_same_parents(low, tmp_path, capsys):
    values = itertools.count(-1, -1)
    down = Scripted(lambda prompt, seed: returning(next(values)))
    source = evolve.run(
        low, model=down, attempts=3, policy="greedy", concurrency=1, out=tmp_path / "run", **QUICK
    )
    replies = itertools.cycle([returning(-2.5), "No code.", returning("1 / 0"), returning(-2.5)])
    models = [Paid(lambda prompt, seed: next(replies), "mixed"), steady("useless", 5, 6)]
    with pytest.raises(UsageError, match="mixed may cost money"):
        bench(parents=source, models=models, out=tmp_path / "out", **QUICK)
    options = QUICK | {"quiet": False, "max_cost": 5, "attempts": 4, "concurrency": 1}
    result = bench(parents=source, models=models, out=tmp_path / "out", **options)
    assert "each of at most 4 attempts or $5.00: 8 attempts or $10.00 in all" in capsys.readouterr().err
    mixed, useless = result["contenders"]
    # The parents score -3, 0, -1 and -2. The last step repeats the first, and counts with its score.
    assert [mixed[key] for key in ("steps", "applied", "ran", "improved")] == [4, 0.75, 0.5, 0.25]
    assert (mixed["scores"], mixed["gain_per_dollar"]) == ([0, 0, 0, 0.5], 0.5)
    assert (useless["ran"], useless["mean"], useless["gain_per_dollar"]) == (1, 0, None)
    assert re.search(r"mixed +4 +75% +50% +25%", "\n".join(bench_lines(result)))


def test_an_arm_that_always_fails_still_takes_every_step(low, tmp_path):
    source = evolve.run(low, model=steady("any", -2, -1), attempts=2, out=tmp_path / "run", **QUICK)
    models = [Scripted(lambda prompt, seed: "No code.", "silent"), steady("useless", 5, 6)]
    silent, _ = bench(parents=source, models=models, attempts=14, out=tmp_path / "out", **QUICK)["contenders"]
    assert (silent["steps"], silent["applied"], silent["low"]) == (14, 0, 0)


def test_a_control_joins_where_children_inherit(tmp_path):
    code = """
    def score(candidate, rng, context):
        context.keep(total := (context.inherited or 0) + 1 + candidate.f())
        return total
    """
    options = QUICK | {"model": steady("idle", -0.5, -0.4), "policy": "greedy", "attempts": 3, "repeats": 1}
    idle, control = bench(write(tmp_path / "walk", code), out=tmp_path / "out", **options)["contenders"]
    assert (control["name"], control["control"], control["scores"]) == ("unchanged", True, [4])
    assert 1 < idle["mean"] < 4


def test_ctrl_c_and_resume_with_the_manuals_policy(tmp_path):
    code = re.findall(
        r"(?s)```python\n(.*?)```", (Path(__file__).parents[1] / "docs/policies.md").read_text()
    )
    (tmp_path / "mine.py").write_text(code[0])
    gate, out = tmp_path / "gate", tmp_path / "out"
    scorer = f"""
    def score(candidate, rng):
        while (value := candidate.f()) and not os.path.exists({str(gate)!r}):
            time.sleep(0.01)
        return value
    """
    flags = "--policies greedy,mine.py:Restless --attempts 3 --repeats 1 --workers 1 --out out --json"
    process = interruptible(
        "bench",
        write(tmp_path / "slow", scorer),
        *flags.split(),
        cwd=tmp_path,
    )
    until(lambda: any(query(folder, "SELECT id FROM attempts") for folder in out.glob("slow/*/1")))
    process.send_signal(signal.SIGINT)
    until(lambda: "Finishing" in process.stderr.readline())
    gate.touch()
    printed, said = process.communicate(timeout=120)
    assert (process.returncode, json.loads(printed)["complete"]) == (130, False)
    assert f"evolve bench --resume {out}" in said
    result = json.loads(CliRunner().invoke(app, ["bench", "--resume", str(out), "--json"]).stdout)
    assert [arm["name"] for arm in result["contenders"]] == ["greedy", "mine.py:Restless"]
    for arm in result["contenders"]:
        assert len(evolve.load(out / arm["campaigns"][0]["path"]).attempts()) == 3
    (tmp_path / "mine.py").write_text(code[0] + "\nchanged = True\n")
    with pytest.raises(UsageError, match=r"mine\.py has changed since the arm"):
        bench(resume=out, repeats=2)


def test_arms_are_the_combinations_of_what_differs(tmp_path):
    (tmp_path / "hot.toml").write_text("temperature = 1.5\nbandit = true\npolicy = 'uct'\n")
    axes = {"policies": ["greedy"], "operators": "tune, tune+mutate", "models": None}
    arms = make_arms(
        Settings(temperature=0), axes, [f"hot={tmp_path / 'hot.toml'}", f"hot={tmp_path / 'hot.toml'}"]
    )
    assert [arm.name for arm in arms] == ["hot tune", "hot tune+mutate", "hot tune-2", "hot tune+mutate-2"]
    assert {(a.settings.temperature, a.settings.bandit, a.settings.policy) for a in arms} == {
        (1.5, True, "uct")
    }
    arms = make_arms(Settings(), {"models": "none,a+b", "prompts": f"default,{tmp_path}"}, None)
    assert [(arm.settings.model, arm.settings.prompts, arm.settings.bandit) for arm in arms] == [
        (model, prompts, False) for model in [(), ("a", "b")] for prompts in (None, tmp_path)
    ]


def test_notes_say_when_arms_have_other_tasks_or_a_judge_gave_the_scores():
    arms = make_arms(Settings(), {}, {"easy": {"set": {"n": 4}}, "hard": {}})
    assert (notes_on_arms(arms[:1]), "differ in --set" in notes_on_arms(arms)[0]) == ([], True)
    scores, spec = (
        {"holdout": None, "confirmed": 1, "search": 2},
        SimpleNamespace(sign=1, best_known=None, found_noisy=False),
    )
    known = {"spec": spec, "seed": scores, "best": scores, "medal": None, "stop_reason": "attempts"}
    problem = ProblemScores(
        "essay", {CampaignKey("a", 1): SimpleNamespace(judged={"confirmed": True}, **known)}, None
    )
    assert notes_on_problems([problem]) == ["The scores on essay are a judge's opinion."]


def test_a_note_says_when_other_operators_did_an_arms_work():
    (arm,) = make_arms(Settings(), {"operators": "splice+mine.py:jitter"}, None)
    assert notes_on_operators(arm, [SimpleNamespace(operators={"splice": 5, "mine.py:jitter": 5})]) == []
    (note,) = notes_on_operators(arm, [SimpleNamespace(operators={"tune": 3, "mine.py:jitter": 1})])
    assert re.search("75% of the attempts .*: tune", note)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "islands,gredy"}, "did you mean 'greedy'"),
        ({"operators": "tune+,mutate"}, "empty name"),
        ({"operators": "tune,diff"}, "needs a model"),
        ({"policy": "uct", "policies": "greedy,aide"}, "not both"),
        ({"arms": {"rich": {"attempts": 9}}}, "must be equal for all"),
        ({"arms": {"cheap": {"compute_price": 1}}}, "must be equal for all"),
        ({"arms": ["a.toml"]}, "NAME=FILE.toml"),
        ({"repeats": 0}, "1 or more"),
        ({"repeats": 10**9}, "at most 100,000 campaigns"),
        ({"target": 3}, "may never reach --target"),
        ({"parents": "run"}, "or else give --parents"),
    ],
)
def test_what_is_refused_leaves_nothing_behind(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        bench("rugged", out=tmp_path / "out", quiet=True, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("scores", "winner", "verdict"),
    [
        ({"a": [1] * 8, "b": [1] * 8}, None, "a ties with b"),
        ({"a": [2, 2], "b": [1, 1]}, None, "at least 4 scores"),
        ({"a": [2] * 4, "b": [1] * 4}, "a", "The winner is a"),
        ({"a": [2] * 8, "b": [1] * 8, "c": [0, 3] * 4}, None, "lead over c could be luck"),
        ({"a": [2] * 8, "b": [1, 1, *[None] * 6]}, None, "could be luck"),
        ({"a": [2] * 8, "b": [None] * 8}, None, "could be luck"),
        ({"a": [11, 22, 31, 42, 51.5], "b": [10, 20, 30, 40, 50]}, "a", "The winner is a"),
    ],
)
def test_who_wins(scores, winner, verdict):
    found = compare(scores)
    assert (found["winner"], verdict in found["verdict"]) == (winner, True)
    assert compare(scores, complete=False)["winner"] is None


@pytest.mark.parametrize("draw", [Random.random, lambda rng: rng.randrange(2), lambda rng: 1 / rng.random()])
def test_identical_arms_seldom_have_a_winner(draw):
    rng = Random(0)
    trials = ({arm: [draw(rng) for _ in range(5)] for arm in "abc"} for _ in range(200))
    assert sum(compare(scores)["winner"] is not None for scores in trials) <= 10
