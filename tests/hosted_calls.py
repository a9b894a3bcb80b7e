"""Single calls to a hosted model, whose provider is on loopback."""

import asyncio

import pytest
from provider import Provider

from evolve.core.records import Prompt
from evolve.core.settings import Settings
from evolve.models import CallFailed, make_model, opened
from evolve.models.hosted import Hosted

PROMPT = Prompt("The fixed text.", "The parent.")


@pytest.fixture(params=["direct", "litellm"])
def route(request, monkeypatch):
    if request.param == "litellm":
        monkeypatch.setattr(Hosted, "_needs_litellms_client", lambda self: True)


async def call(model, prompts=(PROMPT,)):
    """Return the reply or the failure for each prompt."""
    results = []
    async with opened([model]):
        for prompt in prompts:
            try:
                results.append(await model.complete(prompt, 0))
            except CallFailed as failed:
                results.append(failed)
    return results


def exchange(answer, name="mine", prompts=(PROMPT,), streams=True, max_cost=None, **table):
    """Return the model, the requests that its provider got, and the result for each prompt."""
    with Provider(answer if callable(answer) else lambda request: answer, streams) as provider:
        tables = {name: {"api_base": provider.url} | table}
        model = make_model(name, Settings(models=tables, max_cost=max_cost))
        return model, provider.requests, asyncio.run(call(model, prompts))


def result_of(answer, name="mine", **settings):
    """Return the reply or the failure of one call that is sent once."""
    _, requests, (result,) = exchange(answer, name, **settings)
    assert len(requests) == 1
    return result
