"""`context.ask`: what the task model is sent, which replies are used again, and what they cost."""

import itertools
import subprocess
import sys
from collections import Counter

import pytest
from campaigns import query, script, write
from provider import Provider, reply
from test_judged_campaigns import QUIETLY
from test_spending import DOLLARS_A_TOKEN, Metered, writer

import evolve
from evolve.models import CallFailed, Scripted

# Three questions are about the program, and one is the same for every program.
ASKING = """
def screen(candidate, rng, context):
    return len(context.ask(f"{candidate.f()} a"))
def score(candidate, rng, context):
    replies = context.ask.map([f"{candidate.f()} {letter}" for letter in "abc"])
    context.ask("the same for all")
    return {"score": candidate.f(), "feedback": "|".join(replies)}
def holdout(candidate, rng, context):
    return {"score": 0, "tests": {str(n): len(context.ask(f"{candidate.f()} held {n}")) for n in range(2)}}
"""
DECIDED = "stages=[Stage(screen)], holdout=holdout, holdout_decides=True"
OPTIONS = QUIETLY | {"operators": "rewrite", "notes_every": 0}


def echo(tokens=lambda prompt: 10):
    return Metered("task", lambda prompt: prompt.user.upper(), tokens, limit=300)


def asked(model):
    return Counter(prompt.user for prompt in model.prompts)


@pytest.fixture(scope="module")
def asking(tmp_path_factory):
    return write(tmp_path_factory.mktemp("asking"), ASKING, DECIDED)


def test_each_reply_is_bought_once_and_is_no_opinion(asking, tmp_path):
    task = echo()
    options = OPTIONS | {"workers": 2, "concurrency": 3}
    campaign = evolve.run(asking, model=script(), task_model=task, attempts=3, out=tmp_path, **options)
    assert campaign.best.feedback == "3 A|3 B|3 C"
    assert set(asked(task).values()) == {1}
    assert len(task.prompts) == 4 * 3 + 1 + 2 * 2
    summary = campaign.summary()
    assert summary["judged"] is None
    (row,) = (row for row in summary["ledger"]["calls"] if row["purpose"] == "task")
    assert (row["calls"], row["cost_usd"]) == (17, pytest.approx(task.bill))
    stored = query(tmp_path, "SELECT reply FROM calls WHERE purpose = 'task'")
    assert sorted(stored) == sorted(text.upper() for text in asked(task))

    with pytest.raises(evolve.UsageError, match="task-model"):
        evolve.resume(campaign, model=script(), task_model=Scripted(None, "other"), attempts=4, **OPTIONS)


def test_a_measurement_never_reuses_a_reply_and_a_vote_gets_several(tmp_path):
    """The model's replies vary, which a cache would hide from the test of the seed's score."""
    code = 'def score(candidate, rng, context):\n    return sum(map(int, context.ask.map(["vote"] * 2)))'
    numbers = itertools.count(1)
    task = Scripted(lambda prompt, seed: str(next(numbers)), "task")
    problem = write(tmp_path / "problem", code)
    options = OPTIONS | {"attempts": 0, "confirmations": 3, "out": tmp_path / "run"}
    campaign = evolve.run(problem, model=script(), task_model=task, **options)
    scores = query(tmp_path / "run", "SELECT score FROM evaluations ORDER BY id")
    assert scores == [3 + 4 * turn for turn in range(len(scores))]
    assert campaign.summary()["found_noisy"]


@pytest.mark.parametrize("children_cost", [10, 250], ids=["like the seed", "far more than the seed"])
def test_the_cap_holds_and_leaves_room_for_the_holdout(asking, tmp_path, children_cost):
    model = writer()
    task = echo(lambda prompt: 10 if prompt.user.startswith(("0.0", "the")) else children_cost)
    cap = 30 * children_cost * DOLLARS_A_TOKEN + 0.05
    options = OPTIONS | {"workers": 2, "concurrency": 4}
    campaign = evolve.run(asking, model=model, task_model=task, max_cost=cap, out=tmp_path, **options)
    assert cap / 3 < model.bill + task.bill <= cap
    summary = campaign.summary()
    assert summary["stop_reason"] == "cost"
    assert summary["cost"]["model_usd"] == pytest.approx(model.bill + task.bill)
    assert campaign.best.score > 0
    assert summary["gain"] is not None


def test_a_seed_that_the_cap_cannot_pay_for_is_refused_after_one_call(tmp_path):
    code = "def score(candidate, rng, context):\n    return len(context.ask.map(map(str, range(500))))"
    problem = write(tmp_path / "problem", code)
    task = echo()
    with pytest.raises(evolve.UsageError, match="Scoring the seed alone costs more than --max-cost"):
        evolve.run(problem, model=script(), task_model=task, max_cost=0.1, out=tmp_path / "run", **OPTIONS)
    assert len(task.prompts) == 1


KILLED = """
import os, sys, evolve
def answer(prompt, seed):
    if prompt.user == sys.argv[3]:
        os.kill(os.getpid(), 9)
    print(prompt.user, flush=True)
    return prompt.user.upper()
model = evolve.models.Scripted(lambda prompt, seed: "```python\\ndef f():\\n    return 1\\n```")
evolve.run(sys.argv[1], model=model, task_model=evolve.models.Scripted(answer, "task"), attempts=1,
           operators="rewrite", workers=1, quiet=True, out=sys.argv[2])
"""


@pytest.mark.parametrize("killed_at", ["0.0 c", "1 c", "1 held 1"], ids=["seed", "child", "holdout"])
def test_nothing_is_bought_twice_after_a_kill(asking, tmp_path, killed_at):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, asking, tmp_path, killed_at], capture_output=True, text=True
    )
    assert killed.returncode == -9, killed.stderr
    task = echo()
    options = OPTIONS | {"model": script(1), "task_model": task, "attempts": 1}
    if killed_at == "0.0 c":
        campaign = evolve.run(asking, out=tmp_path, **options)
    else:
        campaign = evolve.resume(tmp_path, **options)
    bought = asked(task) + Counter(killed.stdout.splitlines())
    assert (len(bought), set(bought.values())) == (2 * 3 + 1 + 2 * 2, {1})
    assert campaign.best.feedback == "1 A|1 B|1 C"


def test_a_failed_call_gives_no_score_and_wastes_no_other_reply(asking, tmp_path):
    failures = ["1 held 1", "2 c"]

    def tokens(prompt):
        if prompt.user in failures:
            failures.remove(prompt.user)
            raise CallFailed("too_long", "it is too long")
        return 10

    task = echo(tokens)
    campaign = evolve.run(asking, model=script(), task_model=task, attempts=2, out=tmp_path, **OPTIONS)
    assert [attempt.outcome for attempt in campaign.attempts()] == ["scored", "model_error"]
    assert campaign.best.holdout is not None
    assert [text for text, count in asked(task).items() if count > 1] == ["1 held 1"]


MISUSE = """
def score(candidate, rng, context):
    errors = []
    for misuse in (
        lambda: context.ask.map("abc"),
        lambda: context.ask(" "),
        lambda: context.ask(3),
        lambda: context.ask("a", temperature=-1),
        lambda: context.ask("a", max_tokens=0.5),
    ):
        try:
            misuse()
        except (TypeError, ValueError) as error:
            errors.append(error)
    assert context.ask.map([]) == []
    reply = context.ask("Hi", system="Be brief.", temperature=0, max_tokens=7)
    return {"score": len(errors), "feedback": reply}
"""


def test_options_reach_the_provider_and_misuse_does_not(tmp_path):
    problem = write(tmp_path / "problem", MISUSE)
    with Provider(lambda request: reply("Hel", "length")) as provider:
        options = {"task_model": "openai/test", "api_base": provider.url, "attempts": 0}
        seed = evolve.run(problem, model=script(), out=tmp_path / "run", **options, **OPTIONS).seed
    assert (seed.score, seed.feedback) == (5, "Hel")
    request = provider.requests[0]
    assert [message["content"] for message in request.body["messages"]] == ["Be brief.", "Hi"]
    assert len(provider.requests) == 2  # The seed is scored twice, to test that its score repeats.
    assert (request.body["temperature"], request.limit) == (0, 7)


def test_a_missing_task_model_is_one_sentence(asking, tmp_path):
    with pytest.raises(evolve.UsageError, match="name one with --task-model NAME"):
        evolve.run(asking, model=script(), attempts=1, out=tmp_path, **OPTIONS)
