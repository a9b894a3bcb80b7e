"""The mathematical problems' seeds and scorers, inherited constructions, and claims of a record."""

import json
import math
import runpy
from dataclasses import asdict
from importlib import import_module
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from campaigns import query, script, write
from stored import stored

import evolve
from evolve import Invalid, UsageError
from evolve.analysis import published
from evolve.cli.summary import summary_lines
from evolve.constructions import dump, parse
from evolve.core.records import Evaluation
from evolve.models import Scripted
from evolve.tasks import discovery


def built(name, **parameters):
    return discovery.build(import_module(f"evolve.problems.{name}.problem").problem, parameters)[0]


def score(problem, search=None, inherited=None):
    """In this process. Gives the result and what was kept. The seed's clock stands still."""
    if not search:
        search = runpy.run_path(problem.folder / problem.seed)["search"]
        search.__globals__["time"] = SimpleNamespace(process_time=lambda: 0)
    search.map, kept = lambda calls: [search(*call) for call in calls], []
    context = SimpleNamespace(inherited=inherited, keep=kept.append, files={})
    result = problem.score(SimpleNamespace(search=search), np.random.default_rng(0), context)
    return result, next(iter(kept), None)


def shown(campaign):
    return "\n".join(summary_lines(campaign.summary(), ""))


@pytest.mark.parametrize(
    ("name", "parameters", "bar"),
    [
        ("circles", {"n": 4, "seconds": 0.1}, 1.0067),
        ("heilbronn", {"n": 5, "seconds": 0.1}, 0.1715),
        ("kissing", {"d": 4}, 24),
        ("overlap", {"n": 20}, 0.39),
        ("autocorrelation", {"n": 20, "kind": 1}, 1.7),
        ("autocorrelation", {"n": 20, "kind": 2}, 0.8),
        ("autocorrelation", {"n": 20, "kind": 3}, 1.7),
        ("autocorrelation", {"n": 20, "kind": "3_abs"}, 1.7),
        ("matmul", {"shape": "2x2x2", "ring": "Z2", "starts": 1}, 7),
        ("matmul", {"shape": "2,2,3", "ring": "Z", "starts": 1, "seconds": 0.05}, 11),
        ("matmul", {"shape": "2,2,2", "ring": "Q", "starts": 1, "method": "numeric", "seconds": 0.1}, 7),
        ("matmul", {"shape": "2,2,2", "ring": "C", "starts": 1, "method": "numeric", "seconds": 0.2}, 7),
    ],
)
def test_a_seed_finds_what_verify_accepts_and_goes_on_from_it(name, parameters, bar, tmp_path):
    problem = built(name, **{"seconds": 0.02, "inherit": True} | parameters)
    (result, kept), sign = score(problem), -1 if problem.minimize else 1
    text = result["artifacts"]["construction.json"]
    assert sign * result["score"] >= sign * bar
    assert problem.verify(parse(text))["score"] == result["score"]
    if problem.plot:
        assert len(ElementTree.fromstring(problem.plot({"construction.json": text.encode()}))) > 3
    (file := tmp_path / "start.json").write_text(text)
    brief = parameters | {"seconds": 0.001, "inherit": True}
    for heir, _ in (score(built(name, **brief), None, kept), score(built(name, **brief, start=file))):
        assert sign * (heir["score"] - result["score"]) > -1e-11


@pytest.mark.parametrize(
    ("name", "n", "answer", "exact"),
    [
        ("circles", 2, lambda by: [[0.25, 0.25, 0.25 + by], [0.75, 0.25, 0.25]], 0.5),
        ("heilbronn", 3, lambda by: [[0, -by], [1, 0], [0.5, math.sqrt(3) / 2 + by]], 1),
        ("overlap", 4, lambda by: [1 + by, 0, 0, 1 + by], 0.5),
        ("overlap", 3, lambda by: [0.5 - by] * 3, 0.5),
        ("autocorrelation", 2, lambda by: [1, -by], 4),
    ],
)
def test_a_scorer_mends_rounding_without_reward_and_refuses_more(name, n, answer, exact):
    problem = built(name, n=n)
    for by in (1e-16, 1e-7):
        result, _ = score(problem, lambda *_, by=by: answer(by))
        assert 0 <= (result["score"] - exact) * (1 if problem.minimize else -1) < 1e-5
    with pytest.raises(Invalid):
        score(problem, lambda *_: answer(1e-3))


@pytest.mark.parametrize("name", ["circles", "heilbronn", "overlap", "autocorrelation", "kissing", "matmul"])
def test_a_wrong_answer_is_invalid_and_never_the_scorers_failure(name):
    problem, size = built(name), {"circles": (26, 3), "heilbronn": (11, 2)}.get(name, 5)
    wrong = [None, "abc", [], [[1], [1, 2]], [1j], {"a": b""}, {(1,): 2}, [10**5000], np.full(size, np.nan)]
    for answer in [*wrong, np.zeros(size), np.zeros((3, 9, 2)), [[[10**5000]] * 9] * 3]:
        with pytest.raises(Invalid):
            score(problem, lambda *_, answer=answer: answer)


def test_the_slope_between_ranks_never_crosses_one_and_is_flat_at_the_record():
    strassen = score(built("matmul", shape="2,2,2", seconds=0.02, starts=1, inherit=True))[1]["start"]

    def scored(*ranks, **parameters):
        padded = (np.pad(strassen, [(0, 0), (0, 0), (0, rank - 7)]) for rank in ranks)
        problem = built("matmul", shape="2,2,2", starts=len(ranks), **parameters)
        return score(problem, lambda *_: next(padded))[0]["score"]

    assert 7 == scored(7, 7) == scored(9, 7) < scored(8, 8) < scored(8, 9) < 8 < scored(9, 9)
    assert 6 < scored(7, 7, beyond=True) < scored(7, 8, beyond=True) < 7


def test_the_cheap_stage_is_a_small_shape():
    asked, search = [], runpy.run_path(built("matmul").folder / "seed.py")["search"]
    candidate = SimpleNamespace(search=lambda shape, *rest: asked.append(shape) or search(shape, *rest))
    (stage,) = built("matmul", shape="4x1x3").stages
    context = SimpleNamespace(inherited=None, files={})
    assert (stage.score(candidate, np.random.default_rng(0), context), asked) == (4, [(2, 1, 2)])
    assert not built("matmul", shape="2,2,2").stages


def test_passing_alphaevolves_first_report_is_no_record():
    """A few seconds of search pass its 0.8962, which others have left far behind."""
    assert built("autocorrelation", kind="2").best_known[0] > 0.96 and built("kissing").best_known[0] > 593


def test_a_record_is_known_only_for_its_own_parameters():
    assert [built("matmul", shape="5,4,2", ring=ring).best_known[0] for ring in ("Z", "C")] == [33, 32]
    assert built("matmul", shape="7,7,7").best_known is built("circles", n=25).best_known is None


@pytest.mark.parametrize(
    ("name", "parameters", "reason"),
    [
        ("matmul", {"shape": "2,2"}, "three sides"),
        ("matmul", {"shape": "2x0x2"}, "from 1 to 8"),
        ("admissible", {"n": 10, "symmetric": True}, "multiple of 3"),
        ("admissible", {"n": 60, "w": 40}, "past the limit"),
        ("circles", {"seconds": 0}, "seconds"),
        ("circles", {"start": __file__}, "cannot start from"),
    ],
)
def test_wrong_parameters(name, parameters, reason):
    with pytest.raises(UsageError, match=reason):
        built(name, **parameters)


def test_a_campaign_of_circles_hands_down_its_packing(tmp_path):
    grow = "def search(n, t, seed, start): return [[0.5, 0.5, 0.1 if start is None else start[0, 2] * {}]]\n"
    (tmp_path / "first.py").write_text(grow.format(1))
    model = Scripted(lambda prompt, seed: f"```python\n{grow.format(2)}```")
    settings = {"model": model, "policy": "greedy", "islands": 1, "concurrency": 1, "workers": 1}
    campaign = evolve.run(
        "circles", set="n=1", program=tmp_path / "first.py", attempts=3, out=tmp_path / "run", **settings
    )
    assert [attempt.score for attempt in campaign.attempts()] == [0.2, 0.4, None]
    best = campaign.path / "best"
    assert (best / "construction.json").read_text() == dump({"n": 1, "circles": [[0.5, 0.5, 0.4]]})
    assert "sum of radii 0.4" in (best / "plot.svg").read_text()


ADDING = """
def score(candidate, rng, context):
    total = min(3, (context.inherited or 0) + candidate.f())
    context.keep(total)
    return total
"""


def test_a_program_is_its_code_and_its_inheritance_after_a_resume_too(tmp_path):
    settings = {"policy": "greedy", "islands": 1, "concurrency": 1, "workers": 1, "operators": "rewrite"}
    folder = write(tmp_path / "adding", ADDING)
    evolve.run(folder, model=script(1, 1), attempts=2, out=tmp_path / "run", **settings)
    campaign = evolve.resume(tmp_path / "run", model=script(1, 1, 1), attempts=5)
    assert [a.score if a.outcome == "scored" else a.outcome for a in campaign.attempts()] == [
        *(1, 2, 3, 3),
        "duplicate",
    ]
    assert len({program.source for program in campaign.lineage()[1:]}) == 1
    assert json.loads((campaign.path / "best/kept.json").read_text()) == 3
    assert not (campaign.path / "best/.inherited").exists()
    assert "The result is the construction" in shown(campaign)
    with pytest.raises(UsageError, match="inherit constructions"):
        evolve.ablate(campaign)


RECORD = """
import json
scored_here = []

def score(candidate, rng):
    scored_here.append(value := candidate.f())
    return {"score": value, "artifacts": {"construction.json": json.dumps(value)}}

def verify(value):
    if scored_here or value > 5:
        raise Invalid("It is too good to be true.")
    return value
"""


@pytest.mark.parametrize(
    ("value", "checks", "words"),
    [
        (3, ["scored"], "beats it by 1, verified again"),
        (6, ["invalid"], "No record is"),
    ],
)
def test_a_record_is_claimed_only_after_a_second_check_in_a_fresh_process(value, checks, words, tmp_path):
    folder = write(tmp_path / "record", RECORD, 'verify=verify, best_known=(2, "folklore")')
    campaign = evolve.run(folder, model=script(value), attempts=1, workers=1, out=tmp_path / "run")
    assert query(campaign.path, "SELECT outcome FROM evaluations WHERE purpose = 'verify'") == checks
    assert "Best known: 2 (folklore)" in shown(campaign)
    assert words in shown(campaign)
    assert campaign.summary()["record"]["beaten"] == (value == 3)


@pytest.mark.parametrize(
    ("name", "held", "result", "figure", "words"),
    [
        ("autocorrelation", 1.4687620697, 1.4624, None, ""),
        ("autocorrelation", 1.454554, 1.453, 1.448886, "falls short"),
        ("autocorrelation", 1.5028628, 1.5, 1.5026648, "No record is claimed"),
        ("overlap", 0.38087, 0.38086, 0.3808565, "falls short"),
        ("matmul", 73, 72, 73, "No record is claimed"),
        ("matmul", 23, 22, 23, "beats it by 1"),
    ],
)
def test_a_record_is_announced_only_against_a_checked_figure_of_today(
    name, held, result, figure, words, tmp_path
):
    with stored(tmp_path / "run", score=99, name=name, minimize=True, best_known=held) as writer:
        writer.store.set_facts(origin=asdict(discovery.installed()[name]))
        program = writer.add("x = 1\n", result)
        writer.store.add_evaluation(program, "verify", "verify", Evaluation("scored", result), None)
    campaign = evolve.load(tmp_path / "run")
    record = campaign.summary()["record"] or {"value": None, "beaten": False}
    assert record["value"] == figure
    assert record["beaten"] == ("beats it" in shown(campaign)) == ("beats it" in words)
    assert words in shown(campaign)


def test_stored_campaigns_get_the_figures_that_the_problems_give_today():
    problems = [built("autocorrelation", kind=kind) for kind in ("1", "2", "3", "3_abs")] + [built("overlap")]
    assert [problem.best_known for problem in problems] == list(published.SUPERSEDED.values())
    for name in ("capset", "circles", "heilbronn"):
        assert built(name).best_known[0] in published.CHECKED[name]
