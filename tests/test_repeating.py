"""A request that evolve repeats is the one that LiteLLM would have sent, and it ends in the same way."""

import asyncio
import shutil
import ssl
import subprocess

import pytest
from hosted_calls import call, exchange
from provider import Provider, Response, failure, reply

from evolve.core.records import Prompt, Tool
from evolve.core.settings import Settings
from evolve.models import make_model
from evolve.models.gateway import Gateway
from evolve.models.repeating import Repeater

KEY = "sk-0123456789abcdefghij"
PROMPTS = [Prompt("Be good.", f'Parent {number}: "ü"\n') for number in range(3)]
LISTED = ["openai/gpt-4o", "openai/gpt-5", "deepseek/deepseek-chat", "groq/llama-3.3-70b-versatile"]


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for provider in ("OPENAI", "DEEPSEEK", "GROQ", "OPENROUTER"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)


@pytest.fixture
def by_litellm(monkeypatch):
    """Give a list that gets the prompt of each request that goes through LiteLLM's client."""
    prompts = []
    send = Gateway.send

    async def noting(self, options, answer, watch):
        prompts.append(options["messages"][-1]["content"])
        return await send(self, options, answer, watch)

    monkeypatch.setattr(Gateway, "send", noting)
    return prompts


def both_ways(monkeypatch, answer, name, prompts=PROMPTS, **table):
    """Return the requests and results of some calls, and then the same if none of them is repeated."""
    _, *repeated = exchange(answer, name, prompts, **table)
    with monkeypatch.context() as patch:
        patch.setattr(Repeater, "_can_repeat", lambda self, request: False)
        _, *unrepeated = exchange(answer, name, prompts, **table)
    return repeated, unrepeated


def as_sent(request):
    of_the_connection = ("host", "connection", "content-length", "accept-encoding")
    headers = {name: value for name, value in request.headers.items() if name not in of_the_connection}
    return request.path, headers, request.body


@pytest.mark.parametrize("name", [*LISTED, "openrouter/openai/gpt-4o"])
def test_a_repeated_request_is_the_same_as_litellms(monkeypatch, by_litellm, name):
    repeated, unrepeated = both_ways(monkeypatch, reply("Done."), name, max_tokens=900)
    assert list(map(as_sent, repeated[0])) == list(map(as_sent, unrepeated[0]))
    assert repeated[1] == unrepeated[1]
    assert by_litellm == [prompt.user for prompt in (PROMPTS[0], *PROMPTS)]


def test_a_call_of_another_form_goes_to_litellm(monkeypatch, by_litellm):
    tool = Tool("look", "Look.", {"type": "object", "properties": {}})
    prompts = [
        Prompt("Be good.", "first"),
        Prompt("Be good.", "lower limit", max_tokens=300),
        Prompt("Be better.", "the same limit", max_tokens=300),
        Prompt("", "no system message", max_tokens=300),
        Prompt("", " ", max_tokens=300),
        Prompt("", "warmer", max_tokens=300, temperature=0.5),
        Prompt("", "tools", max_tokens=300, temperature=0.5, tools=(tool,)),
    ]
    repeated, unrepeated = both_ways(monkeypatch, reply("Done."), "openai/gpt-4o", prompts)
    assert list(map(as_sent, repeated[0])) == list(map(as_sent, unrepeated[0]))
    assert by_litellm[:6] == [prompt.user for prompt in prompts if prompt.user != "the same limit"]


@pytest.mark.parametrize(
    "table",
    [
        {"name": "openai/gpt-4o", "params": {"user": "me"}},
        {"name": "openrouter/anthropic/claude-sonnet-4"},  # Its messages hold marks for the cache.
        {"name": "openai/o3"},  # LiteLLM rewrites its system message.
    ],
)
def test_some_models_always_go_to_litellm(by_litellm, table):
    exchange(reply("Done."), prompts=PROMPTS, **table)
    assert len(by_litellm) == len(PROMPTS)


def test_a_token_that_litellm_fetched_is_not_kept(monkeypatch, by_litellm):
    monkeypatch.setattr("litellm.api_key", "a-token-that-will-expire")
    with Provider() as provider:
        asyncio.run(call(make_model("openai/gpt-4o", Settings(api_base=provider.url)), PROMPTS))
    assert {request.key for request in provider.requests} == {"a-token-that-will-expire"}
    assert len(by_litellm) == len(PROMPTS)


@pytest.mark.parametrize("name", LISTED[::2])
@pytest.mark.parametrize(
    ("response", "trouble"),
    [
        (failure(400), "rejected"),
        (failure(400, "Current length is 9001 while limit is 8192"), "too_long"),
        (failure(401, f"Incorrect API key: {KEY}"), "refused"),
        (failure(429, retry_after=7), "rate_limit"),
        (failure(500, "Current length is 9001 while limit is 8192"), "too_long"),
        (failure(500), "outage"),
        (failure(503, retry_after=9), "outage"),
        (failure(504), "outage"),
        (Response(None), "outage"),
    ],
)
def test_a_repeated_request_fails_as_litellms_does(monkeypatch, name, response, trouble):
    def answer(request):
        return response if request.number > 1 else reply("Done.")

    endings = []
    for requests, (_, failed) in both_ways(monkeypatch, answer, name, PROMPTS[:2]):
        assert len(requests) == 2 and KEY not in str(failed)
        endings.append((failed.trouble, failed.maybe_billed, failed.retry_after, failed.status))
    assert endings[0] == endings[1] and endings[0][0] == trouble


def test_a_model_that_thinks_up_to_its_limit_is_not_asked_again():
    words = "Could not finish the message because max_tokens or model output limit was reached."
    _, requests, (_, cut_off) = exchange(
        lambda request: failure(400, words) if request.number > 1 else reply("Done."),
        "openai/gpt-5",
        PROMPTS[:2],
        max_cost=5,
    )
    assert (len(requests), cut_off.finish_reason, cut_off.cost_usd) == (2, "length", None)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it takes openssl to make a certificate")
def test_a_repeated_request_trusts_the_certificates_that_litellm_trusts(monkeypatch, by_litellm, tmp_path):
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    monkeypatch.setattr("certifi.where", lambda: str(pem))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with Provider(lambda request: reply("Done.")) as provider:
        accept = provider.get_request

        def accept_with_tls():
            connection, address = accept()
            return tls.wrap_socket(connection, server_side=True), address

        provider.get_request = accept_with_tls
        model = make_model("openai/gpt-4o", Settings(api_base=provider.url.replace("http", "https")))
        results = asyncio.run(call(model, PROMPTS))
    assert [result.text for result in results] == ["Done."] * 3 and len(by_litellm) == 1
