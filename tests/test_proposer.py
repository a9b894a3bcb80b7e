"""Operators in campaigns: their parents, their prompts, notes, the bandit and plugins."""

import asyncio
import itertools
import re
import shlex
from collections import Counter
from pathlib import Path
from random import Random

import inprocess
import pytest
from campaigns import SEED, query
from hypothesis import given, settings
from hypothesis import strategies as st
from provider import returning

import evolve
from evolve import Fault, UsageError
from evolve.core.records import Evaluation, Reply
from evolve.core.settings import Settings
from evolve.models import Scripted
from evolve.search import proposer
from evolve.search.bandit import FLOOR, deal, shares
from evolve.search.control import Control
from evolve.search.display import Display
from evolve.search.progress import Progress
from evolve.search.running import search
from evolve.store import Store
from evolve.store.recent import Pull

MANUAL = (Path(__file__).parents[1] / "docs/operators.md").read_text()


class Forgiving(inprocess.InProcess):
    async def evaluate(self, *arguments, **options):
        try:
            return await super().evaluate(*arguments, **options)
        except Exception as error:
            return Evaluation("crashed", error=f"secret {error!r}", hint=type(error).__name__)


class Campaigns:
    """In process, with models, and able to go on."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.models = folder, []
        self.evaluator = Forgiving(score=lambda names, rng: names["f"]())
        monkeypatch.setattr(
            inprocess, "search", lambda s, e, g, _, control: search(s, e, g, self.models, control)
        )

    def run(self, *models, name="run", source=SEED, minimize=False, **given):
        self.models, self.path = list(models), self.folder / name
        self.given = {"model": [model.name for model in models], "policy": "greedy"} | given
        options = {"noisy": False, "minimize": minimize}
        return inprocess.run_in_process(self.path, source, self.evaluator, **options, **self.given)

    def resume(self, **given):
        async def main():
            changed = Settings(workers=1, concurrency=1).changed(self.given | given)
            with Store.open(self.path) as store:
                store.begin_launch("resume", changed.to_data(), store.launches()[0]["guards"], 0)
                await search(
                    store, self.evaluator, changed, self.models, Control(Display(Progress(), quiet=True))
                )

        asyncio.run(main())
        return evolve.load(self.path)


@pytest.fixture
def campaigns(tmp_path, monkeypatch):
    return Campaigns(tmp_path, monkeypatch)


def counting(name="scripted", **more):
    values = itertools.count(1)
    return Scripted(lambda prompt, seed: returning(next(values)), name, **more)


def test_a_crossing_has_two_parents_and_gives_way_until_there_are_two(campaigns):
    first, *later = campaigns.run(counting(), operators="crossover", attempts=4).attempts()
    assert (first.operator, first.parents) == ("rewrite", (1,))
    for attempt in later:
        assert (attempt.operator, len(set(attempt.parents))) == ("crossover", 2)
        assert len(set(re.findall(r"    return (\S+)\n", attempt.prompt))) == 2


def test_a_draft_has_no_parent_and_sees_no_method(campaigns):
    source = SEED.replace("    return 0.0", '    """Large."""\n    method = 0.0\n    return method')
    attempts = campaigns.run(counting(), source=source, operators="draft", attempts=2).attempts()
    assert [(attempt.parents, attempt.score) for attempt in attempts] == [((), 1), ((), 2)]
    assert 'def f():\n    """Large."""\n    ...\n# EVOLVE' in attempts[0].prompt
    assert "method = " not in attempts[1].prompt


def test_a_failed_program_is_repaired_once_from_what_a_model_may_see(campaigns):
    values = iter(["absent", "[][0]", 5, 6])
    model = Scripted(lambda prompt, seed: returning(next(values)))
    broken, repair, *rest = campaigns.run(model, operators="repair", attempts=4).attempts()
    assert [attempt.operator for attempt in (broken, repair, *rest)] == [
        "rewrite",
        "repair",
        *["rewrite"] * 2,
    ]
    assert repair.parents == (broken.program,)
    assert re.search(r"(?s)absent.*It failed.*NameError", repair.prompt)
    assert "secret" not in repair.prompt


@pytest.mark.parametrize("models", [1, 0])
def test_a_policy_may_ask_for_drafts(campaigns, models):
    attempts = campaigns.run(*[counting()][:models], policy="aide", attempts=3).attempts()
    expected = ("draft", (), "scored") if models else ("tune", (1,), "scored")
    assert {(attempt.operator, attempt.parents, attempt.outcome) for attempt in attempts} == {expected}


def test_a_shorter_program_that_is_no_worse_becomes_the_best(campaigns):
    model = Scripted(lambda prompt, seed: returning(2))
    campaign = campaigns.run(model, source=SEED.replace("0.0", "1 + 1 + 0"), operators="simplify", attempts=1)
    assert "return 2\n" in campaign.best.source


def test_prompts_vary_and_say_what_was_tried(campaigns):
    replies = iter(
        [
            f"<think>\nhm\n</think>\nI make the number a good deal larger.\n{returning(5)}",
            returning(3),
        ]
    )
    model = Scripted(lambda prompt, seed: next(replies, None) or returning(f"-{seed}"))
    prompts = [attempt.prompt for attempt in campaigns.run(model, operators="diff", attempts=12).attempts()]
    assert (
        "- I make the number a good deal larger. (diff, made the current program): better, at 5\n"
        in prompts[2]
    )
    assert "- wrote `return 3` (diff, from the current program): worse, at 3\n" in prompts[2]
    assert prompts[-1].count("(diff") == 6
    assert len({prompt.split("# Your change")[1] for prompt in prompts}) > 2


def test_sampling_tells_its_operators_nothing(campaigns):
    model = Scripted(lambda prompt, seed: returning(f"{seed} / 0"))
    attempts = campaigns.run(model, operators="diff", policy="sampling", attempts=4, notes_every=1).attempts()
    assert len({attempt.prompt.split("# Your change")[0] for attempt in attempts}) == 1
    assert query(campaigns.path, "SELECT count(*) FROM calls") == [4]


class Paid(Scripted):
    """Each call costs a dollar. Its notes are numbered."""

    free = False

    def __init__(self):
        notes, values = itertools.count(1), itertools.count(1)
        super().__init__(
            lambda p, _: f"note {next(notes)}" if "Your notes" in p.user else returning(next(values))
        )

    def ceiling(self, input_tokens, max_tokens=None):
        return 1.0

    async def complete(self, prompt, seed):
        return Reply((await super().complete(prompt, seed)).text, "stop", 100, 10, cost_usd=1.0)


def test_notes_are_in_the_ledger_reach_later_prompts_and_outlast_a_resume(campaigns):
    campaigns.run(Paid(), attempts=4, notes_every=3)
    campaign = campaigns.resume(attempts=7)
    seen = [re.findall(r"note (\d)", attempt.prompt) for attempt in campaign.attempts()]
    assert seen == [[], [], [], ["1"], ["1"], ["1"], ["2"]]
    assert query(campaigns.path, "SELECT attempt FROM calls WHERE purpose = 'summarise'") == [3, 6]
    assert campaign.summary()["cost"]["model_usd"] == 9


def test_notes_stop_with_the_money(campaigns):
    assert campaigns.run(Paid(), max_cost=4, notes_every=1).summary()["cost"]["model_usd"] == 4


def test_notes_hold_up_no_other_attempt(campaigns):
    calls = []

    async def answer(prompt, seed):
        if "Your notes" not in prompt.user:
            calls.append(seed)
            return returning(len(calls))
        while len(calls) < 12:
            await asyncio.sleep(0.001)
        return "late"

    campaign = campaigns.run(Scripted(answer), attempts=12, notes_every=4, concurrency=2)
    assert campaign.summary()["outcomes"] == {"scored": 12}


def test_the_bandit_favours_the_model_that_gains_and_keeps_the_other(campaigns):
    def later_share(**given):
        idle = Scripted(lambda prompt, seed: returning(-seed), "idle")
        campaign = campaigns.run(counting(), idle, name=str(given), operators="diff", attempts=60, **given)
        return sum(attempt.model == "idle" for attempt in campaign.attempts()[20:]) / 40

    assert FLOOR / 2 - 0.05 <= later_share() < 0.3
    assert later_share(bandit=False) == 0.5


def test_weights_set_the_models_shares(campaigns):
    idle = Scripted(lambda prompt, seed: returning(-seed), "idle", weight=3)
    attempts = campaigns.run(counting(), idle, operators="diff", attempts=40).attempts()
    assert Counter(attempt.model for attempt in attempts) == {"idle": 30, "scripted": 10}


def test_cost_counts_but_a_free_operator_does_not_starve_a_model():
    usual = {("tune", None): 0.5, ("diff", "m"): 0.5}

    def model_share(gain, tokens):
        return shares(usual, [Pull("tune", None, 1, 0), Pull("diff", "m", gain, tokens)] * 50)["diff", "m"]

    assert model_share(1, 0) == pytest.approx(0.5)
    assert 0.3 < model_share(1, 4000) < model_share(50, 4000)
    assert FLOOR / 2 < model_share(1, 400_000) < 0.2


@settings(max_examples=50)
@given(st.lists(st.floats(1e-300, 1e300) | st.just(0.0), min_size=1, max_size=9), st.integers())
def test_every_round_is_dealt_whole_and_by_the_shares(gains, seed):
    usual = {(str(arm), None): 1 / len(gains) for arm in range(len(gains))}
    found = shares(usual, [Pull(str(arm), None, gain, 0) for arm, gain in enumerate(gains)])
    counts = Counter(deal(found, 20, Random(seed)))
    assert counts.total() == 20
    assert all(
        abs(counts[arm] - 20 * share) <= 1 and share >= FLOOR * usual[arm] for arm, share in found.items()
    )


def fitting(law):
    points = [(Random(n).uniform(-2, 2), Random(-n - 1).uniform(-2, 2)) for n in range(2, 60, 3)]
    return Forgiving(score=lambda names, _: sum((names["f"](*p) - law(*p)) ** 2 for p in points))


def test_a_formula_is_recovered_without_a_model_and_a_resume_makes_no_difference(campaigns):
    campaigns.evaluator = fitting(lambda x, y: 1.7 * x * y - 0.4 * x + 3)
    given = {"source": "def f(x, y):\n    return x\n", "minimize": True, "target": 1e-9, "policy": "islands"}
    whole = campaigns.run(attempts=1500, **given)
    exec(whole.best.source, names := {})
    assert names["f"](10, 20) == pytest.approx(339, rel=1e-3)
    campaigns.run(name="halves", attempts=27, **given)
    halves = campaigns.resume(attempts=60).attempts()
    assert len(halves) > 27
    assert [(a.operator, a.source) for a in halves] == [(a.operator, a.source) for a in whole.attempts()[:60]]


def test_tune_closes_in_where_no_quadratic_fits(campaigns):
    campaigns.evaluator = Forgiving(
        score=lambda names, _: abs(names["A"] - 1.2345) + abs(names["B"] - 543.21) / 500
    )
    campaign = campaigns.run(source="A = 1.0\nB = 500.0\n", minimize=True, attempts=300, target=1e-5)
    assert campaign.summary()["stop_reason"] == "target"
    assert set(campaign.summary()["outcomes"]) == {"scored"}  # `mutate` had nothing to do, and gave way


def plugin(folder, code):
    (folder / "mine.py").write_text(f"from evolve.operators import BadEdit, Operator\n{code}\n")
    return f"{folder}/mine.py:mine"


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        (
            "def mine(job):\n    return {}['k']",
            Fault,
            r"mine.py:mine failed .* line 3 of .*mine.py: KeyError: 'k'",
        ),
        ("def mine(job): pass", Fault, "must return the child's source or a mapping of files, not None"),
        ("def mine(): pass", Fault, "takes 0 positional arguments"),
        ("def mine(job): raise SystemExit(3)", Fault, "line 2 of .*: SystemExit: 3"),
        ("mine = 3", UsageError, "must be a function of a Job or an Operator, not 3"),
        ("mine = Operator()", UsageError, "needs an edit, an instruction or a template"),
        ("mine = Operator(template='absent')", UsageError, "needs the template absent.jinja"),
    ],
)
def test_a_wrong_plugin_is_explained(campaigns, tmp_path, code, kind, words):
    with pytest.raises(kind, match=words):
        campaigns.run(counting(), operators=plugin(tmp_path, code), attempts=2)


def test_a_plugin_that_has_worked_costs_one_attempt_when_it_fails(campaigns, tmp_path):
    edits = ["job.source.replace('0.0', '1')", "1 / 0", "'x = 1\\n' + job.source", "{'other.py': ''}", "'('"]
    code = f"edits = iter({edits})\ndef mine(job): return eval(next(edits))"
    attempts = campaigns.run(operators=plugin(tmp_path, code), attempts=5).attempts()
    assert [attempt.outcome for attempt in attempts] == ["scored", *["bad_edit"] * 4]
    assert {attempt.operator for attempt in attempts} == {"mine.py:mine"}


def test_frozen_text_cannot_be_edited_in_place(campaigns, tmp_path):
    code = "def mine(job):\n    job.parent.files[job.name] += 'x = 1\\n'\n    return job.parent.files"
    (attempt,) = campaigns.run(operators=plugin(tmp_path, code), attempts=1).attempts()
    assert "outside the editable blocks" in attempt.error


def test_code_that_a_built_in_operator_misreads_costs_only_attempts(campaigns):
    source = "def g(): return 1.5\rdef f(): return 2 * g()\n"  # to Python alone, that is two lines
    campaign = campaigns.run(source=source, operators="tune,mutate", attempts=2)
    assert campaign.summary()["outcomes"] == {"bad_edit": 2}
    with campaign.reading() as reader:
        assert "no attempt can succeed" in proposer.check(reader.spec(), Settings(), [])[-1]


def test_an_operator_comes_through_an_entry_point(campaigns, tmp_path, monkeypatch):
    (tmp_path / "offered.py").write_text("def seven(job): return job.source.replace('0.0', '7')\n")
    (info := tmp_path / "offered-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: offered\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[evolve.operators]\nseven = offered:seven\n")
    monkeypatch.syspath_prepend(tmp_path)
    best = campaigns.run(operators="seven", attempts=1).best
    assert (best.score, best.operator) == (7, "seven")


def test_the_manuals_other_kinds_of_operator(campaigns, tmp_path):
    (tmp_path / "mine.py").write_text(re.findall(r"(?s)```python\n(.*?)```", MANUAL)[1])
    (tmp_path / "review.jinja").write_text("Review a score of {{ parent.score }}.")
    names = [f"{tmp_path}/mine.py:{name}" for name in ("vectorise", "review", "adopt")]
    attempts = campaigns.run(counting(), operators=names, prompts=tmp_path, attempts=9).attempts()
    last = {attempt.operator.partition(":")[2]: attempt for attempt in attempts}
    assert "Replace the slowest loop" in last["vectorise"].prompt
    assert "Review a score of" in last["review"].prompt
    assert last["adopt"].program == last["adopt"].parents[1]


def test_the_manuals_operator_from_an_empty_file_to_its_bench_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(re.findall(r"(?s)```python\n(.*?)```", MANUAL)[0])
    problem, *flags = shlex.split(re.search(r"(?m)^evolve bench (.*)", MANUAL)[1])
    given = {flag.removeprefix("--"): value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    result = evolve.bench(problem, quiet=True, **given | {"attempts": 15, "repeats": 2})  # to be quick
    contenders = {contender["name"]: contender for contender in result["contenders"]}
    assert contenders.keys() == {"tune", "mine.py:jitter"}
    seed = evolve.load(next(tmp_path.rglob("campaign.db")).parent).seed.holdout
    assert contenders["mine.py:jitter"]["mean"] > seed


@pytest.mark.parametrize("repairs_work", [True, False])
def test_repair_is_in_the_default_mix_and_its_share_follows_what_it_gains(repairs_work, campaigns):
    """Most plain edits crash, and one in four gains. A repair either always gains or never does."""
    numbers = iter(range(1, 999))

    def answer(prompt, seed):
        number = next(numbers)
        works = repairs_work if "It failed" in prompt.user else number % 4 == 0
        return returning(number if works else f"absent + {number}")

    campaigns.run(Scripted(answer), attempts=100, notes_every=0)
    [repairs] = query(campaigns.path, "SELECT count(*) FROM attempts WHERE operator = 'repair' AND id > 40")
    assert repairs > 9 if repairs_work else 0 < repairs < 6
