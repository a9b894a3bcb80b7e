"""The provider's own bill never passes --max-cost, whatever is called and however the calls end."""

import asyncio
import itertools
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest
from campaigns import background, query, script, write
from hypothesis import given, settings
from hypothesis import strategies as st
from provider import Provider, Response, failure, reply, returning
from test_judged_campaigns import BY_REVIEW, QUIETLY

import evolve
from evolve.core.records import Evaluation, Prompt, Reply
from evolve.evaluators.replay import ReplayingAsker
from evolve.models import CallFailed, Scripted
from evolve.models.caller import Caller
from evolve.search.futility import Futility

DOLLARS_A_TOKEN = 1e-4


class Metered(Scripted):
    """A model that bills for its output as a provider does, and stops at the call's token limit."""

    free = False

    def __init__(self, name, text, tokens, limit=1000):
        super().__init__(None, name)
        self.text, self.tokens, self.limit = text, tokens, limit
        self.bill, self.prompts = 0.0, []

    def ceiling(self, input_tokens, max_tokens=None):
        return min(self.limit, max_tokens or self.limit) * DOLLARS_A_TOKEN

    async def complete(self, prompt, seed):
        self.prompts.append(prompt)
        wanted = self.tokens(prompt)
        tokens = min(wanted, prompt.max_tokens or self.limit)
        self.bill += tokens * DOLLARS_A_TOKEN
        await asyncio.sleep(0.001)
        ending = "stop" if tokens == wanted else "length"
        return Reply(self.text(prompt), ending, 10, tokens, cost_usd=tokens * DOLLARS_A_TOKEN)


def writer(tokens=lambda prompt: 10, **options):
    values = itertools.count(1)
    return Metered("writer", lambda prompt: returning(next(values)), tokens, **options)


def judge(tokens, name="judge"):
    return Metered(name, lambda prompt: f"{prompt.opening} 5", tokens)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    return write(tmp_path_factory.mktemp("judged"), BY_REVIEW)


def test_verdicts_that_are_longer_for_children_stay_within_the_cap_and_are_bought_once(judged, tmp_path):
    model, critic = writer(), judge(lambda prompt: 10 if "return 0.0" in prompt.user else 900)
    options = {"model": model, "judge": critic, "operators": "rewrite", "quiet": True, "workers": 2}
    campaign = evolve.run(judged, max_cost=0.4, concurrency=8, out=tmp_path / "run", **options)
    assert 0.3 < model.bill + critic.bill <= 0.4
    assert campaign.summary()["stop_reason"] == "cost"
    bought = len(model.prompts)
    assert campaign.summary()["attempts"] < bought  # some children still wait for their verdicts

    campaign = evolve.resume(campaign, max_cost=10, attempts=bought, **options)
    assert campaign.summary()["outcomes"]["scored"] == len(model.prompts) == bought
    whole = "SELECT count(*) FROM calls WHERE purpose = 'judge' AND finish_reason = 'stop'"
    assert query(campaign.path, whole) == [2 * (1 + bought)]


def test_the_last_call_gets_the_tokens_that_the_money_left_can_buy(tmp_path):
    model = writer(lambda prompt: 300, limit=100_000)  # whose ceiling of $10 would never fit
    campaign = evolve.run(write(tmp_path), model=model, max_cost=0.11, out=tmp_path / "run", **QUIETLY)
    assert [prompt.max_tokens for prompt in model.prompts] == [1100, 800, 500]
    assert campaign.summary()["outcomes"] == {"scored": 3}


def test_a_fee_that_the_price_list_lacks_is_reserved_once_it_is_seen(tmp_path):
    class WithFee(Metered):
        def ceiling(self, input_tokens, max_tokens=None):
            return 0.001

    model = WithFee("writer", writer().text, lambda prompt: 1000)
    options = {"model": model, "concurrency": 8, "workers": 1, "quiet": True}
    campaign = evolve.run(write(tmp_path), max_cost=0.35, out=tmp_path / "run", **options)
    assert model.bill == pytest.approx(0.3)
    evolve.resume(campaign, max_cost=0.55, **options)
    assert model.bill == pytest.approx(0.5)


def test_a_reply_that_a_server_cuts_at_its_own_limit_does_not_end_the_campaign(tmp_path):
    class CutsTheSecond(Metered):
        async def complete(self, prompt, seed):
            answer = await super().complete(prompt, seed)
            return replace(answer, finish_reason="length") if len(self.prompts) == 2 else answer

    model = CutsTheSecond("writer", writer().text, lambda prompt: 100, limit=100_000)
    campaign = evolve.run(
        write(tmp_path), model=model, max_cost=1, attempts=4, out=tmp_path / "run", **QUIETLY
    )
    assert campaign.summary()["outcomes"] == {"scored": 3, "bad_edit": 1}


def test_revalidation_is_under_the_cap_too(judged, tmp_path, monkeypatch):
    first, second = judge(lambda prompt: 10), judge(lambda prompt: 100, "second")
    options = {"model": script(), "judge": first, "confirm_judge": second, "operators": "rewrite", **QUIETLY}
    campaign = evolve.run(judged, attempts=1, confirmations=2, max_cost=1, out=tmp_path / "run", **options)
    monkeypatch.setattr("evolve.search.launch.make_models", lambda *given, **named: [first, second])
    with pytest.raises(evolve.UsageError, match="--max-cost has no room"):
        evolve.revalidate(campaign, repeats=30, quiet=True)
    assert 0.9 < first.bill + second.bill <= 1
    seed, *_ = evolve.revalidate(campaign, repeats=30, max_cost=2, quiet=True)["programs"]
    assert seed["revalidated"]["n"] == 30


class Killed(BaseException):
    """Stands for a kill: the launch ends at once, and its calls in flight are never answered."""


class Unreliable(Metered):
    def __init__(self, name, text, rng, trouble):
        super().__init__(name, text, lambda prompt: rng.choice([5, 50, 400, 1000, 3000]))
        self.rng, self.trouble = rng, trouble

    async def complete(self, prompt, seed):
        fate = self.rng.choice(self.trouble + ["answer"] * 8)
        if fate == "busy":
            raise CallFailed("rate_limit", "Slow down.")
        reply = await super().complete(prompt, seed)
        if fate == "dropped":
            raise CallFailed("outage", "The connection dropped.", maybe_billed=True)
        if fate == "kill":
            raise Killed
        return Reply(reply.text) if fate == "no usage" else reply


@given(
    seed=st.integers(0, 2**32),
    cap=st.floats(0.05, 1.5),
    concurrency=st.sampled_from([1, 3, 8]),
    trouble=st.lists(st.sampled_from(["busy", "dropped", "kill", "no usage"]), max_size=4),
    judges=st.integers(0, 2),
)
@settings(max_examples=8, deadline=None)
def test_no_mix_of_models_judges_failures_and_kills_passes_the_cap(
    judged, tmp_path_factory, seed, cap, concurrency, trouble, judges
):
    rng, folder = Random(seed), tmp_path_factory.mktemp("mix")
    writers = [Unreliable(name, lambda p: returning(rng.random()), rng, trouble) for name in "ab"]
    critics = [Unreliable(name, lambda p: f"{p.opening} 5", rng, trouble) for name in "cd"[:judges]]
    options = dict(zip(("judge", "confirm_judge"), critics, strict=False))
    options |= {"model": writers, "max_cost": cap, "concurrency": concurrency, "notes_every": 2}
    problem, out = judged if judges else write(folder / "problem"), folder / "run"
    for _ in range(3):
        with suppress(Killed, evolve.Fault):
            if (out / "campaign.db").exists():
                evolve.resume(out, quiet=True, **options)
            else:
                evolve.run(problem, out=out, workers=1, confirmations=3, quiet=True, **options)
            break
    assert 0 < sum(model.bill for model in writers + critics) <= cap + 1e-9


@pytest.mark.parametrize("seed", [1])
def test_a_served_providers_own_bill_stays_within_the_cap_across_real_kills(judged, tmp_path, seed):
    rng, bills, launches = Random(seed), [], []
    cap, kills = rng.uniform(1.5, 2.5), {rng.randrange(1, 8), rng.randrange(8, 20)}

    def answer(request):
        fate = rng.choice(["busy", "breaks", "no usage", *["answers"] * 9])
        if fate == "busy" and request.number not in kills:
            return failure(429)
        wanted = rng.choice([20, 200, 900, 900, 5000])
        written, read = min(wanted, request.limit), len(request.prompt) // 3
        bills.append((10 * read + 100 * written) / 1e6)
        if request.number in kills:
            launches[-1].kill()
        mark = re.search(r"VERDICT-\w+:", request.prompt)
        text = f"{mark[0]} 5" if mark else returning(request.number)
        body = reply(text, "stop" if written == wanted else "length", (read, written)).body
        if fate == "no usage":
            del body["usage"]
        return Response(body, breaks=fate == "breaks")

    out = tmp_path / "run"
    with Provider(answer) as provider:
        flags = [*provider.flags, "--model", "openai/other", "--judge", "openai/first", "--workers", 2]
        flags += ["--confirm-judge", "openai/second", "--price", "10,100", "--max-tokens", 1000]
        for _ in range(4):
            start = ["resume", out] if (out / "campaign.db").exists() else ["run", judged, "--out", out]
            launches.append(background(*start, *flags, "--max-cost", cap))
            launches[-1].communicate()
            if launches[-1].returncode == 0:
                break
    assert [launch.returncode for launch in launches].count(-9) == 2
    assert evolve.load(out).summary()["stop_reason"] == "cost"
    assert cap / 4 < sum(bills) <= cap


KILLED = """
import os, sys, evolve
asked = []
def verdict(prompt, seed):
    asked.append(prompt)
    if len(asked) == int(sys.argv[3]):
        os.kill(os.getpid(), 9)
    return f"{prompt.opening} 5"
first, second = (evolve.models.Scripted(verdict, name) for name in ("judge", "second"))
evolve.run(sys.argv[1], judge=first, confirm_judge=second, attempts=0, confirmations=3, workers=1,
           out=sys.argv[2])
"""


@pytest.mark.parametrize("killed_at", [2, 6], ids=["the seed's", "a confirmation's"])
def test_verdicts_are_not_bought_again_after_a_kill(judged, tmp_path, killed_at):
    out = tmp_path / "run"
    assert subprocess.run([sys.executable, "-c", KILLED, judged, out, str(killed_at)]).returncode == -9
    first, second = judge(lambda prompt: 1), judge(lambda prompt: 1, "second")
    options = {"judge": first, "confirm_judge": second, "attempts": 0, "confirmations": 3, "quiet": True}
    if killed_at == 2:
        evolve.run(judged, out=out, **options)
    else:
        evolve.resume(out, **options)
    assert (killed_at - 1) + len(first.prompts) + len(second.prompts) == 2 + 3 * 2
    assert not list(out.glob(".seed-verdicts*"))


def test_an_evaluation_that_runs_again_keeps_its_verdicts():
    numbers = itertools.count(1)

    async def buy(role, prompts):
        return [str(next(numbers)) for _ in prompts]

    async def run(replaying, questions):
        replaying.begin_run()
        return [await replaying("judge", [Prompt("", question)]) for question in questions]

    replaying = ReplayingAsker(buy)
    assert asyncio.run(run(replaying, "aa")) == [["1"], ["2"]]
    assert asyncio.run(run(replaying, "aaab")) == [["1"], ["2"], ["3"], ["4"]]


class Filtered(Scripted):
    async def complete(self, prompt, seed):
        return Reply(None, "content_filter", cost_usd=0.0)


def crashing():
    values = itertools.count()
    return Scripted(lambda prompt, seed: returning(f"[][{next(values)}]"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda: {"model": writer(lambda prompt: 5000)}, r"bad_edit: .*token limit \(--max-tokens\)"),
        (lambda: {"model": Filtered(None)}, "model_error: .*content_filter"),
        (lambda: {"model": crashing()}, "crashed: IndexError: list index out of range"),
        (lambda: {"operators": "mutate"}, "bad_edit: the editable code has no arithmetic to mutate"),
    ],
)
def test_a_search_whose_attempts_all_fail_alike_stops_early_with_the_cause(options, cause, tmp_path):
    problem = write(tmp_path, seed="def f():\n    return False\n", code="score = lambda c, rng: float(c.f())")
    out = tmp_path / "run"
    with pytest.raises(evolve.Fault, match=cause):
        evolve.run(problem, attempts=100, out=out, **{"operators": "rewrite"} | options() | QUIETLY)
    summary = evolve.load(out).summary()
    assert (summary["stop_reason"], summary["attempts"]) == ("failing", 10)
    mended = evolve.resume(out, model=script(), operators="rewrite", attempts=11, quiet=True)
    assert mended.summary()["outcomes"]["scored"] == 1


def test_failures_that_only_end_in_a_row_are_no_reason_to_stop():
    futility = Futility(has_succeeded=False, is_watching=True)

    def stops_after(attempts):
        failed = Evaluation("bad_edit", error="the SEARCH text matches nothing")
        return [n for n in attempts if futility.is_hopeless(n, failed, cheap=False, inapplicable=False)]

    assert stops_after(range(1, 60, 2)) == []  # The even ones are still being scored.
    assert stops_after(range(2, 11, 2)) == [10]


def test_one_connection_that_times_out_at_the_start_is_tried_again(monkeypatch):
    monkeypatch.setattr("evolve.models.caller.FIRST_CONTACT", 0)
    troubles = [CallFailed("unreachable", "Connection timeout")]

    def answer(prompt, seed):
        if troubles:
            raise troubles.pop()
        return "here"

    assert asyncio.run(Caller(Scripted(answer), lambda: False, print).call(Prompt("", ""), 0)).text == "here"


def test_a_summary_names_the_commonest_failure(tmp_path):
    from evolve.cli.summary import summary_lines

    model = script("1 / 0", 1, "[][1]", "[][2]", 2)
    campaign = evolve.run(write(tmp_path), model=model, attempts=5, out=tmp_path / "run", **QUIETLY)
    text = "\n".join(summary_lines(campaign.summary(), ""))
    assert re.search("commonest failure, in 2 of 5 attempts, is crashed: IndexError", text)
