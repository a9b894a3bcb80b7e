"""Whole campaigns, with real scorers and a scripted model."""

import asyncio
import dataclasses
import re

import pytest
from campaigns import SEED, query, script, write
from provider import returning

import evolve
from evolve import Fault, Problem
from evolve.models import Scripted

ONE = {"concurrency": 1, "workers": 1}


@pytest.fixture
def run(tmp_path):
    def run(*problem, **settings):
        return evolve.run(write(tmp_path / "problem", *problem), out=tmp_path / "run", **ONE | settings)

    return run


def test_every_outcome_is_recorded_and_none_ends_the_campaign(run, tmp_path):
    code = """
        def score(candidate, rng):
            value = candidate.f()
            if value == "wrong":
                raise Invalid("that is wrong")
            return {"score": value + 0, "large": 1000 - value, "feedback": f"f gave {value}"}
    """
    values = [
        1,
        "1  # again",
        "1 / 0",
        "'wrong'",
        "float('nan')",
        "[]",
        "__import__('time').sleep(60)",
        "(",
        2,
    ]
    campaign = run(code, "timeout=2", model=script(*values), attempts=len(values), policy="greedy")
    attempts = campaign.attempts()
    outcomes = "scored duplicate crashed invalid invalid invalid timeout bad_edit scored"
    assert [attempt.outcome for attempt in attempts] == outcomes.split()
    assert attempts[1].program == attempts[0].program
    assert attempts[1].evaluation_seconds == 0
    assert "problem.py" in attempts[5].error  # the scorer's own traceback
    assert "problem.py" not in attempts[6].prompt
    assert "ZeroDivisionError" in attempts[3].prompt
    assert "that is wrong" in attempts[4].prompt
    assert "f gave 1" in attempts[8].prompt
    assert (campaign.best.score, campaign.best.metrics) == (2, {"large": 998})
    assert [program.score for program in campaign.lineage()] == [0, 1, 2]
    assert (tmp_path / "run/best/program.py").read_text() == campaign.best.source
    assert campaign == evolve.load(tmp_path / "run")


def test_a_campaign_repeats_exactly_and_a_resume_makes_no_difference(tmp_path):
    problem = write(
        tmp_path / "p", "def score(candidate, rng): return -abs(candidate.f() - 9 * rng.random())"
    )
    model = Scripted(lambda prompt, seed: returning(f"{seed % 90 / 10} + {len(prompt.user)} / 9999.0"))
    settings = ONE | {"model": model, "operators": "diff,rewrite,tune", "migrate_every": 7, "island_size": 3}

    def history(campaign):
        clocks = {"started": 0, "finished": 0, "evaluation_seconds": 0}
        return [dataclasses.replace(attempt, **clocks) for attempt in campaign.attempts()]

    whole = evolve.run(problem, out=tmp_path / "a", attempts=40, **settings)
    halves = evolve.resume(
        evolve.run(problem, out=tmp_path / "b", attempts=17, **settings), attempts=40, model=model
    )
    other = evolve.run(problem, out=tmp_path / "c", attempts=10, seed=1, **settings)
    assert history(whole) == history(halves)
    assert history(whole)[:10] != history(other)


def test_lower_is_better_in_selection_targets_and_prompts(run):
    model = script(5, -1, 3, -2, -4, -9, -20)
    campaign = run(
        "def score(candidate, rng): return candidate.f()", "minimize=True", model=model, target=-9, islands=1
    )
    summary, last = campaign.summary(), campaign.attempts()[-1]
    assert (summary["stop_reason"], summary["attempts"], summary["gain"]["mean"]) == ("target", 6, 9)
    assert "lower score is better" in last.prompt
    shown = [float(score) for score in re.findall(r"Score (\S+):", last.prompt)]
    assert len(shown) == 2
    assert shown == sorted(shown, reverse=True)


@pytest.mark.parametrize(
    ("settings", "reason", "attempts"),
    [
        ({"patience": 3}, "patience", 5),
        ({"target": 0}, "target", 0),
        ({"attempts": 0}, "attempts", 0),
        ({"max_evaluations": 9}, "evaluations", 4),
        ({"max_time": 0.001}, "time", 0),
        ({"max_cost": 1e-9, "compute_price": 10}, "cost", 0),
    ],
)
def test_what_stops_a_campaign(run, settings, reason, attempts):
    summary = run(model=script(1, 2, -1, -2, -3, -4), **settings).summary()
    assert (summary["stop_reason"], summary["attempts"]) == (reason, attempts)


def test_a_search_that_makes_nothing_new_ends(run, monkeypatch, capsys):
    monkeypatch.setattr("evolve.search.budget.STALLED", 20)
    monkeypatch.setattr("evolve.search.futility.BEFORE_ANY_SUCCESS", 100)
    summary = run("def score(candidate, rng): return 0", "", "def f(): pass\n", target=5).summary()
    assert (summary["stop_reason"], summary["outcomes"]) == ("stalled", {"bad_edit": 20})
    assert "no numbers to tune" in capsys.readouterr().err


def test_a_slow_reply_and_a_slow_evaluation_hold_up_nothing_and_are_kept(run, tmp_path):
    code = f"""
        def score(candidate, rng):
            value = candidate.f()
            while value == 2 and not os.path.exists({str(tmp_path / "go")!r}):
                time.sleep(0.01)
            return value
    """
    calls = []

    async def answer(prompt, seed):
        calls.append(seed)
        number = len(calls)
        while number == 1 and len(calls) < 12:
            await asyncio.sleep(0.01)
        if number == 12:
            (tmp_path / "go").touch()
        return returning(number)

    campaign = run(code, model=Scripted(answer), concurrency=3, workers=2, target=12, attempts=12)
    by_score = {attempt.score: attempt for attempt in campaign.attempts()}
    assert sorted(by_score) == list(range(1, 13))
    assert min(by_score[1].finished, by_score[2].finished) > by_score[11].finished


def test_an_island_breeds_only_from_its_own_programs_until_migration(run, tmp_path):
    attempts = run(model=script(), attempts=24, migrate_every=24, seed=1).attempts()
    home = {attempt.program: attempt.island for attempt in attempts}
    assert set(home.values()) == {0, 1}
    assert all(home.get(attempt.parent, attempt.island) == attempt.island for attempt in attempts)
    moves = query(tmp_path / "run", "SELECT attempt, island FROM island_events WHERE kind = 'migrate'")
    assert moves == [(24, attempts[-1].island)]


STAGED = """
    extra = {"tests": {"a": 1}, "artifacts": {"b": "text"}}
    def logged(name):
        def score(candidate, rng):
            value = candidate.f()
            with open(Path(__file__).parent / "log", "a") as log:
                print(name, value, rng.random(), file=log)
            return {"score": value + 7777 * (name == "holdout"), **extra}
        return score
    score = logged("score")
"""


def test_a_filtered_child_goes_no_further_and_the_holdout_runs_at_the_end(run, tmp_path):
    stages = "[Stage(logged('first'), threshold=2), Stage(logged('second'), threshold='parent')]"
    options = f"stages={stages}, holdout=logged('holdout')"
    campaign = run(STAGED, options, model=script(1, 5, 3, 6), attempts=4, policy="greedy", compute_price=3600)
    log = [line.split() for line in (tmp_path / "problem/log").read_text().splitlines()]
    assert [name for name, value, _ in log if value == "1"] == ["first"]
    assert [name for name, value, _ in log if value == "3"] == ["first", "second"]
    assert sorted(value for name, value, _ in log if name == "holdout") == ["0.0", "6"]
    assert [name for name, _, _ in log[-2:]] == ["holdout"] * 2
    assert len({(name, draw) for name, _, draw in log}) == len({draw for _, _, draw in log}) == 4
    summary = campaign.summary()
    assert [attempt.outcome for attempt in campaign.attempts()] == [
        "filtered",
        "scored",
        "filtered",
        "scored",
    ]
    assert (summary["seed"]["holdout"], summary["best"]["holdout"]) == (7777, 7783)
    assert [(stage["evaluations"], stage["filtered"]) for stage in summary["stages"]] == [(5, 1), (4, 1)]
    assert all(stage["saved_usd"] == pytest.approx(stage["saved_seconds"]) for stage in summary["stages"])
    assert summary["cost"]["compute_usd"] == pytest.approx(summary["cost"]["evaluation_seconds"])
    assert set(query(tmp_path / "run", "SELECT tests FROM evaluations")) == {'{"a": 1.0}'}
    assert set(query(tmp_path / "run", "SELECT data FROM contents")) == {b"text"}

    resumed = evolve.resume(campaign, attempts=5, model=script(8))
    assert resumed.summary()["holdout"]["uses"] == 2
    assert not any("77" in attempt.prompt for attempt in resumed.attempts())


def test_an_audit_counts_the_good_children_that_a_stage_throws_away(run):
    options = "stages=[Stage(lambda candidate, rng: -abs(candidate.f()), threshold=0)]"
    summary = run(
        "score = lambda c, rng: c.f()", options, model=script(1, -1, 2), attempts=3, audit=1
    ).summary()
    assert {key: summary["stages"][0][key] for key in ("audited", "audited_good")} == {
        "audited": 3,
        "audited_good": 2,
    }


def test_a_private_stage_keeps_the_candidates_words_out_of_prompts(run):
    options = "stages=[Stage(lambda candidate, rng: candidate.f('hid' + 'den'), private=True)]"
    replies = iter(["def f(x=0):\n    raise ValueError(x)", "def f(x=0):\n    return 1"])
    model, seed = Scripted(lambda prompt, seed: next(replies)), SEED.replace("f()", "f(x=0)")
    first, second = run(
        "score = lambda c, rng: c.f()", options, seed, model=model, attempts=2, islands=1
    ).attempts()
    assert "hidden" in first.error
    assert "hidden" not in second.prompt
    assert "withheld" in second.prompt


@pytest.mark.parametrize(
    ("code", "seed", "words"),
    [
        (
            "def score(candidate, rng): return {}['oops']",
            SEED,
            r"(?s)scorer failed.*problem\.py.*KeyError: 'oops'",
        ),
        (
            "score = lambda c, rng: c.f()",
            "def f(): return 1 / 0\n",
            r"(?s)seed program failed.*ZeroDivisionError",
        ),
        ("score = lambda c, rng: 1", "def f(:\n", "syntax error on line 1"),
        ("import no_such_module", SEED, r"(?s)problem\.py.*no_such_module"),
    ],
)
def test_a_broken_seed_or_scorer_stops_before_any_call(run, tmp_path, code, seed, words):
    calls = []
    with pytest.raises(Fault, match=words):
        run(code, "", seed, model=Scripted(lambda prompt, seed: calls.append(seed)))
    assert not calls
    assert not (tmp_path / "run").exists()


def test_what_a_scorer_prints_is_kept_with_each_evaluation(run):
    campaign = run("score = lambda c, rng: print('saw', c.f()) or 1", model=script(), attempts=2)
    assert [attempt.output for attempt in campaign.attempts()] == ["saw 1\n", "saw 2\n"]


def test_a_broken_holdout_is_a_fault_that_loses_nothing(run, tmp_path):
    with pytest.raises(Fault, match=r"(?s)holdout failed.*NameError"):
        run("score = lambda c, rng: c.f()", "holdout=lambda c, rng: typo", model=script(), attempts=1)
    assert evolve.load(tmp_path / "run").best.score == 1


def test_a_cap_on_money_does_not_lift_the_limit_of_a_free_campaign(run, monkeypatch):
    monkeypatch.setattr("evolve.search.budget.DEFAULT_ATTEMPTS", 3)
    assert run(max_cost=1).summary()["attempts"] == 3


def test_redaction_never_alters_a_seed(run, monkeypatch):
    seed = SEED.replace("return 0.0", "user_id_1 = 0.0\n    return user_id_1")
    monkeypatch.setenv("SOME_TOKEN", "user_id_1")
    with pytest.raises(Fault, match="holds the value of SOME_TOKEN"):
        run("score = lambda c, rng: c.f()", "", seed)
    monkeypatch.delenv("SOME_TOKEN")
    monkeypatch.setenv("PARTITION_KEY", "user_id_1")
    assert run("score = lambda c, rng: c.f()", "", seed, attempts=0).seed.source == seed


def test_an_exact_problem_that_is_not_gets_a_warning(run, capsys):
    run("def score(candidate, rng): return time.time()", attempts=0)
    assert "treated as noisy" in capsys.readouterr().err


def test_a_scorer_from_a_cell_runs_inside_a_running_event_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seed.py").write_text(SEED)
    cell = {"__name__": "__main__", "Problem": Problem}
    exec("goal = 3\nproblem = Problem('', seed='seed.py', score=lambda c, rng: -abs(c.f() - goal))", cell)

    async def notebook():
        return evolve.run(cell["problem"], model=script(), attempts=2, **ONE)

    campaign = asyncio.run(notebook())
    assert campaign.path.parent == tmp_path / "runs"
    assert evolve.resume(campaign, attempts=3, model=script(3)).best.score == 0
