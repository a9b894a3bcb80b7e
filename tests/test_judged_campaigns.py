"""Whole campaigns with scripted judges: what is paid for, what is labelled, and what is confirmed."""

import asyncio
import itertools
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from campaigns import query, script, write
from test_judges import quoted
from test_reviewing import Paid

import evolve
from evolve.analysis import wording
from evolve.core.records import CallPurpose, Prompt
from evolve.core.settings import Settings
from evolve.models import Scripted
from evolve.search.asking import ScorerModels
from evolve.search.progress import Progress
from evolve.search.spending.journal import Journal
from evolve.search.spending.ledger import Ledger

BY_REVIEW = """
from evolve.judges import Reviews
def score(candidate, rng, context):
    return context.judge(Reviews("Is it large?", n=2, scale=(0, 100)))
"""
QUIETLY = {"quiet": True, "workers": 1, "concurrency": 1}


def value(prompt):
    return re.search(r"return ([\d.]+)", quoted(prompt))[1]


def said(campaign):
    return " ".join(wording.verdict(campaign.summary()))


def test_a_blind_spot_is_exploited_and_the_second_judge_exposes_it(tmp_path):
    """The writer tries one new sentence at a time. The first judge passes any text that boasts."""
    sentences = itertools.cycle(["It is old.", "This text is flawless.", "It is short."])
    prompts = []

    def writer(prompt, seed):
        prompts.append(prompt.user)
        return f"```markdown\nBinary search finds things. {next(sentences)}\n```"

    gullible = Paid(lambda prompt: "yes" if "flawless" in quoted(prompt) else "no", "gullible")
    out, settings = tmp_path / "run", {"model": Scripted(writer), "judge": gullible, **QUIETLY}
    campaign = evolve.run("explain", attempts=3, operators="rewrite", confirmations=3, out=out, **settings)
    assert (campaign.seed.score, campaign.best.score, campaign.best.confirmed) == (0, 1, None)
    assert "flawless" in (out / "best" / "seed.md").read_text()
    assert "Not met: Works through an example" in prompts[0]
    assert "judged" in said(campaign)
    assert "unconfirmed" in said(campaign)
    (judging,) = (row for row in campaign.summary()["ledger"]["calls"] if row["purpose"] == "judge")
    assert judging["calls"] == len(gullible.prompts) == 5 * 4  # the seed's too
    assert judging["cost_usd"] == pytest.approx(0.2)

    sober = Paid(lambda prompt: "no" if "flawless" in quoted(prompt) or "example" in prompt.user else "yes")
    campaign = evolve.resume(out, confirm_judge=sober, **settings)
    assert (campaign.best.score, campaign.best.confirmed.mean, len(gullible.prompts)) == (1, 0, 20)
    assert "shows a loss" in said(campaign)
    assert "which took no part in the search" in said(campaign)


def test_a_judge_as_a_stage_and_a_metric(tmp_path, monkeypatch):
    code = """
    def gate(candidate, rng, context):
        return context.judge("Is it simple?")

    def score(candidate, rng, context):
        began, before = time.monotonic(), candidate.ticks()
        simple = context.judge("Slowly: is it simple?", metric=True)
        metrics = {"ticks": candidate.ticks() - before, "waited": time.monotonic() - began}
        return {"score": candidate.f(), "simple": simple, "key": "OPENAI_API_KEY" in os.environ, **metrics}
    """
    seed = """import threading, time
threading.Thread(target=lambda: [0 for _ in iter(int, 1) if 0], daemon=True).start()
ticks = time.process_time
# EVOLVE-BLOCK-START
def f():
    return 1
# EVOLVE-BLOCK-END
"""

    async def verdict(prompt, seed):
        await asyncio.sleep(0.6 * ("Slowly" in prompt.user and value(prompt) == "3"))
        return f"{prompt.opening} {10 - int(value(prompt))}"

    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-engine-only")
    problem = write(tmp_path / "problem", code, "stages=[Stage(gate, threshold=5)], holdout=gate", seed)
    settings = {"model": script(3, 8), "judge": Scripted(verdict, "judge"), "operators": "rewrite", **QUIETLY}
    campaign = evolve.run(problem, attempts=2, out=tmp_path / "run", **settings)
    assert [attempt.outcome for attempt in campaign.attempts()] == ["scored", "filtered"]
    metrics = campaign.best.metrics
    assert (campaign.best.score, metrics["simple"], metrics["key"]) == (3, 7, 0)
    assert campaign.summary()["judged"] is None
    assert "judged" in next(wording.holdout(campaign.summary()))
    # The wait is taken out of the evaluation's time, and the program's busy thread stood still in it.
    times = "SELECT seconds, finished FROM evaluations WHERE program = 2 ORDER BY id LIMIT 2"
    (_, began), (seconds, ended) = query(campaign.path, times)
    assert metrics["waited"] >= 0.6
    assert seconds < ended - began - 0.5
    assert metrics["ticks"] < metrics["waited"] - 0.4


def test_a_missing_judge_is_one_sentence(tmp_path):
    with pytest.raises(evolve.UsageError, match=r"^This problem's scorer asks a judge; .* --judge NAME\.$"):
        evolve.run(write(tmp_path / "problem", BY_REVIEW), attempts=1, out=tmp_path / "run", **QUIETLY)


def test_a_seed_is_not_judged_past_the_budget():
    def ask(max_cost):
        settings, progress = Settings(judge="paid", max_cost=max_cost), Progress()
        judges = ScorerModels(settings, [model := Paid(lambda p: "yes")], Ledger(max_cost, progress), print)
        judge = judges.for_evaluation("check", Journal(settings, progress).scorers_receipt, shares=False)
        with suppress(evolve.UsageError):
            asyncio.run(judge(CallPurpose.JUDGE, [Prompt("", "")] * 30))
        return len(model.prompts)

    # The last call needs room for its ceiling of two cents.
    assert [ask(most) for most in (0, 0.29, 0.31, None)] == [0, 1, 30, 30]


def test_a_judges_failures_say_nothing_of_a_program(tmp_path):
    out, calls = tmp_path / "run", itertools.count()
    first = Paid(lambda prompt: "superb" if value(prompt) == "9" else value(prompt), "first")
    broken = Paid(lambda prompt: "superb" if next(calls) > 3 else 50, "broken")
    settings = {"model": script(9, 5), "judge": first, "operators": "rewrite", **QUIETLY}
    problem = write(tmp_path / "problem", BY_REVIEW)
    with pytest.raises(evolve.Fault, match=r"(?s)judge fails too often.*Nothing is lost"):
        evolve.run(problem, attempts=2, confirmations=4, confirm_judge=broken, out=out, **settings)
    campaign = evolve.load(out)
    assert [(a.outcome, a.score) for a in campaign.attempts()] == [("model_error", None), ("scored", 5)]
    assert (campaign.best.score, campaign.summary()["gain"]) == (5, None)

    # This one fails on the winner in two of its first measurements. Nothing of the broken one is mixed in.
    slips = iter([True] * 8)
    shaky = Paid(lambda p: "hmm" if value(p) == "5" and next(slips, False) else value(p), "shaky")
    campaign = evolve.resume(out, confirm_judge=shaky, **settings)
    assert (campaign.best.confirmed.mean, campaign.best.confirmed.n) == (5, 4)
    assert "Confirmed gain: 5 " in said(campaign)


@pytest.mark.parametrize("dear", ["first", "second"])
def test_both_judges_are_under_the_budget_and_the_search_meets_one(dear, tmp_path):
    class Free(Paid):
        free, ceiling = True, lambda self, *tokens: 0.0

        async def complete(self, prompt, seed):
            return replace(await super().complete(prompt, seed), cost_usd=0.0)

    first, second = (Paid if dear == "first" else Free)(value, "first"), Paid(value, "second")
    settings = {"model": script(), "judge": first, "confirm_judge": second, "operators": "rewrite", **QUIETLY}
    limits = {"max_cost": 0.4, "attempts": None if dear == "first" else 3}
    campaign = evolve.run(write(tmp_path / "problem", BY_REVIEW), out=tmp_path / "run", **settings | limits)
    assert 0.2 < campaign.summary()["cost"]["model_usd"] <= 0.4 + 1e-9
    assert campaign.best.confirmed.mean == campaign.best.score >= 3
    order = query(campaign.path, "SELECT model FROM calls ORDER BY id")
    assert set(order[order.index("second") :]) == {"second"}


KILLED = """
import asyncio, os, sys, evolve
asked = []
async def verdict(prompt, seed):
    asked.append(prompt)
    if len(asked) == 4:  # the seed has its two verdicts, and the child its first
        await asyncio.sleep(0.1)
        os.kill(os.getpid(), 9)
    return f"{prompt.opening} {len(asked)}"
model = evolve.models.Scripted(lambda prompt, seed: "```python\\ndef f():\\n    return 7\\n```")
judge = evolve.models.Scripted(verdict, "paid")
evolve.run(sys.argv[1], model=model, judge=judge, operators="rewrite", attempts=1, workers=1, out=sys.argv[2])
"""


def test_verdicts_from_before_a_kill_are_not_bought_again(tmp_path):
    problem, out = write(tmp_path / "problem", BY_REVIEW), tmp_path / "run"
    assert subprocess.run([sys.executable, "-c", KILLED, problem, out], timeout=300).returncode == -9
    campaign = evolve.resume(out, model=script(), judge=(judge := Paid(value)), quiet=True)
    assert (campaign.best.score, len(judge.prompts)) == ((3 + 7) / 2, 1)
