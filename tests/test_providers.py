"""Real LiteLLM calls against a provider on loopback."""

import gc
import json
import socket
import sys
import time

import pytest
from campaigns import SCORE, SEED, query, until, write
from provider import Provider, Response, counting, failure, reply, returning

import evolve
from evolve import Fault, UsageError, cli
from evolve.core import text
from evolve.models import caller
from evolve.models.hosted import Hosted

KEY = "sk-planted-0123456789abcdef"


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    """The model is treated as a listed one until this is called. The routes are compared elsewhere."""
    is_plain = Hosted._is_plain
    monkeypatch.setattr(Hosted, "_is_plain", lambda self: False)
    return lambda: monkeypatch.setattr(Hosted, "_is_plain", is_plain)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(caller, "LONGEST_OUTAGE", 30)  # so that a test that fails does not wait for an hour

    def run(provider, **settings):
        settings = provider.settings | {"attempts": 4, "concurrency": 2, "workers": 1} | settings
        return evolve.run(write(tmp_path / "problem"), out=tmp_path / "run", **settings)

    return run


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(caller, "FIRST_CONTACT", 0.4)


@pytest.fixture
def command(monkeypatch, capfd, caplog, recwarn):
    """The real command, but in this process, which has LiteLLM loaded. Gives all that it let out."""
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def command(*arguments, status=0):
        text.KEY_VARIABLES.clear()  # as in a new process
        monkeypatch.setattr(sys, "argv", ["evolve", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        said = "".join([*capfd.readouterr(), caplog.text, *(str(each.message) for each in recwarn)])
        assert caught.value.code == status, said
        return said

    yield command
    text.KEY_VARIABLES.clear()


def test_a_campaign_improves_and_sends_only_what_was_set(run):
    with Provider() as provider:
        campaign = run(provider)
    assert campaign.best.score == 4
    assert all(
        set(request.body) == {"model", "messages", "stream", "stream_options"}
        for request in provider.requests
    )
    assert len({request.body["messages"][0]["content"] for request in provider.requests}) == 1
    assert {attempt.operator for attempt in campaign.attempts()} == {"diff", "rewrite"}


def test_settings_are_sent_and_a_self_served_model_needs_no_prefix(run, direct):
    direct()
    with Provider() as provider:
        run(provider, model="my-model", temperature=0.3, max_tokens=77, attempts=1)
    body = provider.requests[0].body
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("my-model", 0.3, 77)


def test_odd_replies_each_cost_one_attempt(run):
    blocks = [{"type": "thinking", "thinking": returning(9)}, {"type": "text", "text": returning(2)}]
    answers = [
        reply(returning(1)),
        reply(None),
        reply(blocks),
        reply(returning(7), "length"),
        reply(returning(8), "error"),
        reply(returning(8), "content_filter"),
        failure(400, "That prompt is not allowed."),
        reply("\ud800 \x1b[2J no code"),
    ]
    with Provider(lambda request: answers[request.number - 1]) as provider:
        attempts = run(provider, attempts=len(answers), concurrency=1).attempts()
    outcomes = "scored bad_edit scored bad_edit model_error model_error model_error bad_edit"
    assert [attempt.outcome for attempt in attempts] == outcomes.split()
    assert attempts[2].score == 2
    assert "token limit" in attempts[3].error
    assert attempts[4].input_tokens == 1000  # a failed reply is still billed


def test_passing_failures_cost_no_attempt_and_are_retried_in_one_place(run):
    troubles = {
        2: failure(429),
        3: failure(500),
        4: Response(None),
        6: failure(503),
        7: Response({"choices": []}),
    }

    def answer(request):
        time.sleep(4 * (request.number == 9))
        return troubles.get(request.number) or counting(request)

    with Provider(answer) as provider:
        campaign = run(provider, concurrency=1, request_timeout=2)
    assert campaign.summary()["outcomes"] == {"scored": 4}
    assert campaign.best.score == len(provider.requests) == 10


def test_retry_after_holds_every_worker(run):
    def answer(request):
        if request.number == 1:
            until(lambda: len(provider.requests) == 4)
            return failure(429, retry_after=2)
        until(lambda: provider.requests[0].answered)
        time.sleep(0.7 * (request.number <= 4))  # these were in flight already
        return counting(request)

    with Provider(answer) as provider:
        assert run(provider, attempts=10, concurrency=4).summary()["outcomes"] == {"scored": 10}
    assert min(request.arrived for request in provider.requests[4:]) >= provider.requests[3].arrived + 2


def test_a_refusal_stops_the_campaign_at_once_and_it_can_be_resumed(run, tmp_path):
    refusals = [
        (failure(401, "Incorrect API key provided."), "Incorrect API key"),
        (failure(404, "The model test does not exist."), "does not exist"),
        (failure(429, "You are out: insufficient_quota"), "credit"),
        (failure(402, "Payment is due."), "credit"),
        (failure(400, "Unsupported value: temperature"), "temperature"),
    ]
    with Provider() as provider:
        for response, cause in refusals:
            provider.answer, before = lambda request, response=response: response, len(provider.requests)
            with pytest.raises(Fault, match=cause) as caught:
                evolve.resume(tmp_path / "run") if before else run(provider)
            assert caught.value.status == 1
            assert len(provider.requests) - before <= 2
            assert evolve.load(tmp_path / "run").summary()["attempts"] == 0
        provider.answer = counting
        assert evolve.resume(tmp_path / "run").summary()["outcomes"]["scored"] == 4


def test_a_dead_endpoint_is_named(tmp_path, impatient):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, but not listening
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(Fault, match=r"cannot be reached.*--api-base"):
            evolve.run(
                write(tmp_path / "p"), out=tmp_path / "run", model="openai/x", api_base=url, attempts=3
            )


def test_an_unknown_provider_is_named_before_there_is_a_campaign(tmp_path):
    with pytest.raises(Fault, match="PROVIDER/MODEL"):
        evolve.run(write(tmp_path / "p"), out=tmp_path / "run", model="no-such-thing", attempts=3)
    assert not (tmp_path / "run").exists()


def test_an_outage_pauses_and_probes(run, capsys, impatient):
    def answer(request):
        down = request.number > 4 and time.time() < provider.requests[4].arrived + caller.FIRST_CONTACT + 1.5
        return failure(503) if down else counting(request)

    with Provider(answer) as provider:
        assert run(provider, attempts=16, concurrency=4).summary()["outcomes"] == {"scored": 16}
    assert len(provider.requests) < 16 + 30
    said = capsys.readouterr().err
    assert "Pausing" in said
    assert "answers again" in said


def test_stray_failures_do_not_condemn_a_model_that_is_only_slow(run, impatient):
    def answer(request):
        time.sleep({1: 0, 2: caller.FIRST_CONTACT + 0.2}.get(request.number, caller.FIRST_CONTACT + 0.8))
        return failure(503) if request.number <= 2 else counting(request)

    with Provider(answer) as provider:
        assert run(provider, attempts=2).summary()["outcomes"] == {"scored": 2}


def test_a_long_retry_after_does_not_hide_a_model_that_never_answered(run):
    with (
        Provider(lambda request: failure(503, retry_after=900)) as provider,
        pytest.raises(Fault, match="503"),
    ):
        run(provider)


def test_an_overload_at_the_start_is_waited_out_but_not_for_long(run, tmp_path, impatient, monkeypatch):
    def answer(request):
        is_early = time.time() < provider.requests[0].arrived + 3 * caller.FIRST_CONTACT
        return failure(529, "Overloaded") if is_early else counting(request)

    with Provider(answer) as provider:
        campaign = run(provider)
        assert campaign.summary()["outcomes"] == {"scored": 4}
        monkeypatch.setattr(caller, "FIRST_OUTAGE", 0.5)
        provider.answer = lambda request: failure(529, "Overloaded")
        with pytest.raises(Fault, match="Overloaded"):
            evolve.resume(campaign, attempts=5)


def test_endless_rejections_do_not_use_up_the_campaign(run):
    with Provider(lambda r: counting(r) if r.number == 1 else failure(400, "No.")) as provider:
        with pytest.raises(Fault, match="rejected"):
            run(provider, attempts=500, concurrency=1)
        assert len(provider.requests) == 1 + caller.REJECTIONS


def test_another_providers_key_does_not_go_to_the_old_endpoint(run):
    with Provider() as provider:
        campaign = run(provider, attempts=1)
        with pytest.raises(UsageError, match="--api-base none"):
            evolve.resume(campaign, model="anthropic/other", attempts=2)
        assert evolve.resume(campaign, model="openai/other", attempts=2).attempts()[1].model == "openai/other"


def test_an_outage_that_never_ends_is_a_fault(run, monkeypatch, tmp_path):
    monkeypatch.setattr(caller, "LONGEST_OUTAGE", 1)
    with (
        Provider(lambda r: counting(r) if r.number == 1 else failure(500)) as provider,
        pytest.raises(Fault, match="does not answer"),
    ):
        run(provider, concurrency=1)
    assert evolve.load(tmp_path / "run").summary()["outcomes"] == {"scored": 1, "abandoned": 1}


def test_a_prompt_that_is_too_long_loses_its_examples(run):
    too_long = failure(400, "This model's maximum context length is 100 tokens.")
    with Provider(lambda r: too_long if "Other good programs" in r.prompt else counting(r)) as provider:
        assert run(provider, concurrency=1, islands=1).summary()["outcomes"] == {"scored": 4}
        assert len(provider.requests) > 4


def test_a_prompt_that_can_never_fit_is_a_clear_fault(run):
    too_long = failure(400, "This model's maximum context length is 100 tokens.")
    with (
        Provider(lambda request: too_long) as provider,
        pytest.raises(Fault, match="cannot take a prompt this long"),
    ):
        run(provider)


def echoing(request):
    if request.number == 1:
        return reply(f"```python\ndef f():\n    print('{request.key}')\n    return 1\n```")
    return failure(400, f"Bad request with {request.key}")


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "CXX"])  # candidates would even get the second
def test_a_key_that_the_provider_echoes_appears_nowhere(tmp_path, monkeypatch, command, direct, variable):
    if variable == "CXX":
        direct()
    monkeypatch.setenv(variable, KEY)
    check = f"import os\nassert {variable!r} not in os.environ\n"
    problem, folder = write(tmp_path / "p", check + SCORE, seed=check + SEED), tmp_path / "run"
    with Provider(echoing) as provider:
        table = f'[[model]]\nname = "test"\napi_base = "{provider.url}"\napi_key_env = "{variable}"\n'
        (tmp_path / "model.toml").write_text(table)
        flags = ["--config", tmp_path / "model.toml"] if variable == "CXX" else provider.flags
        first = command("run", problem, *flags, "--attempts", 2, "--concurrency", 1, "--out", folder)
        provider.answer = lambda request: failure(401, f"Incorrect API key: {request.key}")
        second = command("resume", folder, "--attempts", 3, status=1)
    assert provider.requests[0].key == KEY
    assert "Incorrect API key" in second
    assert "Traceback" not in second
    assert KEY not in first + second
    assert not any(KEY.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_doctor_says_whether_a_model_answers(command):
    with Provider(
        lambda r: counting(r) if r.body["model"] == "test" else failure(404, "No such model.")
    ) as provider:
        said = command("doctor", *provider.flags, "--model", "openai/other", "--json", status=1)
    report = json.JSONDecoder().raw_decode(said)[0]
    assert [model["ok"] for model in report["models"]] == [True, False]
    assert "No such model" in report["models"][1]["detail"]


def test_one_name_at_two_endpoints_each_with_its_own_key_and_price(run, monkeypatch, direct):
    direct()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("MY_PASS", KEY[::-1])
    with Provider() as one, Provider() as other:
        paid = {"model": "openai/test", "api_base": one.url, "api_key_env": "MY_PASS", "price": [10, 0]}
        tables = {"paid": paid, "mine": {"model": "openai/test", "max_tokens": 5}}
        campaign = run(other, model=None, models=tables, operators="diff", attempts=6)
        costs = {attempt.model: attempt.cost_usd for attempt in campaign.attempts()}
        assert costs == {"paid": pytest.approx(0.01), "mine": None}
        with pytest.raises(UsageError, match="price of mine is unknown"):
            evolve.resume(campaign, max_cost=1)
        attempts = evolve.resume(campaign, price=(20, 0)).attempts()
    assert {(a.model, round(a.cost_usd, 6)) for a in attempts} == {("paid", 0.01), ("mine", 0.02)}
    assert {(r.key, r.body.get("max_tokens")) for r in one.requests} == {(KEY[::-1], None)}
    assert {(r.key, r.body.get("max_tokens")) for r in other.requests} == {("none", 5)}


# Money


def test_the_ledger_is_the_bill_with_cached_and_reasoning_tokens(run):
    details = {
        "prompt_tokens_details": {"cached_tokens": 600},
        "completion_tokens_details": {"reasoning_tokens": 70},
    }
    with Provider(lambda request: reply(returning(request.number), **details)) as provider:
        campaign = run(provider, price="10,30,1")
    cost = campaign.summary()["cost"]
    assert (cost["input_tokens"], cost["output_tokens"]) == (4000, 400)
    assert (cost["cached_tokens"], cost["reasoning_tokens"]) == (2400, 280)
    assert cost["model_usd"] == pytest.approx(4 * (400 * 10 + 600 * 1 + 100 * 30) / 1e6)
    assert sum(attempt.cost_usd for attempt in campaign.attempts()) == pytest.approx(cost["model_usd"])


def test_a_listed_model_is_priced_from_the_list(run):
    details = {"prompt_tokens_details": {"cached_tokens": 600}}
    with Provider(lambda request: reply(returning(1), **details)) as provider:
        cost = run(provider, model="gpt-4o", attempts=1).summary()["cost"]
    assert cost["model_usd"] == pytest.approx((400 * 2.5 + 600 * 1.25 + 100 * 10) / 1e6)


def test_an_unknown_price_is_unknown_until_it_is_given(run, tmp_path):
    with Provider() as provider:
        campaign = run(provider, attempts=2)
        assert campaign.summary()["cost"]["model_usd"] is None
        assert [attempt.cost_usd for attempt in campaign.attempts()] == [None, None]
        with pytest.raises(UsageError, match="--price"):
            evolve.resume(campaign, max_cost=1)
        assert evolve.resume(campaign, attempts=3, price=(10, 0)).summary()["cost"][
            "model_usd"
        ] == pytest.approx(0.03)


def test_a_paid_model_needs_a_budget(run, tmp_path):
    with Provider() as provider, pytest.raises(UsageError, match="--max-cost, --attempts or --max-time"):
        run(provider, attempts=None, target=5)
    assert not provider.requests
    assert not (tmp_path / "run").exists()


def test_the_bill_stays_within_the_cap_even_when_calls_grow_dear(run, tmp_path):
    def answer(request):
        time.sleep(0.2)
        return reply(returning(request.number), tokens=(100, 10 if request.number < 9 else 1000))

    with Provider(answer) as provider:
        campaign = run(provider, attempts=None, max_cost=0.55, price="0,100", max_tokens=1000, concurrency=16)
    bill = sum(request.response.body["usage"]["completion_tokens"] for request in provider.billed) * 100 / 1e6
    summary = campaign.summary()
    assert 0.55 - 0.1 <= bill <= 0.55
    assert (summary["stop_reason"], summary["cost"]["model_usd"]) == ("cost", pytest.approx(bill))
    assert summary["outcomes"]["scored"] == len(provider.billed)
    assert summary["outcomes"].keys() <= {"scored", "abandoned"}  # an attempt may wait for money in vain
    overlaps = "SELECT count(*) FROM attempts a, attempts b WHERE a.id < b.id AND b.started < a.finished"
    assert query(tmp_path / "run", overlaps)[0] > 0


def test_calls_that_time_out_count_against_the_cap(run):
    def answer(request):
        time.sleep(1.5 * (request.number > 1))
        return reply(returning(request.number), tokens=(0, 1000))

    with Provider(answer) as provider:
        limits = {"attempts": None, "max_cost": 0.35, "price": "0,100", "max_tokens": 1000}
        summary = run(provider, request_timeout=1, **limits).summary()
    assert len(provider.requests) == 3  # at $0.10 each
    assert (summary["stop_reason"], summary["cost"]["calls_cut_off"]) == ("cost", 2)
