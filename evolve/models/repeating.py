"""Have LiteLLM write a model's request once, and send that request again with each new prompt in it.

LiteLLM works out a provider's address, headers and parameters afresh for every call, which takes as much CPU
time as all the rest of an attempt. The outcome is the same each time, so it is kept as a pattern.
"""

import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies, proxy_bypass

from evolve.models.answers import Answer
from evolve.models.direct import Client
from evolve.models.failures import Refusal
from evolve.models.gateway import Gateway, tls_settings
from evolve.models.silence import Watch

if TYPE_CHECKING:
    from httpx import Request

# Whichever client sends a request writes these headers itself.
_CLIENTS_OWN_HEADERS = ("host", "connection", "content-length", "accept-encoding", "cookie")


@dataclass(frozen=True)
class _Pattern:
    """The body that LiteLLM sent for a call of one form."""

    form: dict[str, Any]
    body: dict[str, Any]


class Repeater:
    """Sends a request itself if it has the form of LiteLLM's last one, and otherwise has LiteLLM send it."""

    def __init__(self, gateway: Gateway, key: str | None) -> None:
        self._gateway = gateway
        self._key = key
        self._client: Client | None = None
        self._destination: tuple[str, dict[str, str]] | None = None  # The client's address and headers.
        self._pattern: _Pattern | None = None

    async def send(self, options: dict[str, Any], answer: Answer, watch: Watch) -> None:
        """Send one request, and read what comes back into `answer`."""
        form = _form_of(options)
        if self._client and self._pattern and self._pattern.form == form:
            try:
                await self._client.post(self._pattern.body | {"messages": options["messages"]}, answer, watch)
            except Refusal as refusal:
                self._gateway.take_refusal(refusal, answer)
            return
        request = await self._gateway.send(options, answer, watch)
        if form and request and answer.reason and not answer.error and self._can_repeat(request):
            self._keep(form, options["messages"], request)

    def _can_repeat(self, request: "Request") -> bool:
        """Return whether the request was in OpenAI's protocol, needed no proxy, and had a key that lasts.

        A key that the user has not given is a token that LiteLLM fetched, and that it may have to renew.
        """
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        key_lasts = bool(key) and key in (self._key, *os.environ.values())
        has_proxy = bool(getproxies().keys() - {"no"}) and not proxy_bypass(request.url.host)
        return request.url.path.endswith("/chat/completions") and key_lasts and not has_proxy

    def _keep(self, form: dict[str, Any], messages: list[dict[str, Any]], request: "Request") -> None:
        """Keep the request as the pattern for its form, unless LiteLLM rewrote its messages."""
        body = json.loads(request.content)
        if body.get("messages") != messages:
            return
        headers = {name: value for name, value in request.headers.items() if name not in _CLIENTS_OWN_HEADERS}
        destination = (str(request.url), headers)
        if self._destination is None:
            self._destination = destination
            self._client = Client(*destination, self._gateway.seconds_to_connect, tls_settings())
        if destination == self._destination:
            self._pattern = _Pattern(form, body)

    async def close(self) -> None:
        if self._client:
            await self._client.close()
        await self._gateway.close()


def _form_of(options: dict[str, Any]) -> dict[str, Any] | None:
    """Return a call's options without the text of its messages, or None if those hold more than text."""
    messages = options["messages"]
    for message in messages:
        text = message["content"]
        if message.keys() != {"role", "content"} or not isinstance(text, str) or not text.strip():
            return None
    return options | {"messages": [message["role"] for message in messages]}
