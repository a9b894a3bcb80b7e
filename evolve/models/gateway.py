"""All that is asked of LiteLLM: what it knows of a model, and to send a request in its provider's form."""

import gc
import json
import logging
import os
import warnings
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from ssl import SSLContext
from typing import TYPE_CHECKING, Any

from evolve.core.errors import Fault
from evolve.models.answers import Answer
from evolve.models.failures import Refusal
from evolve.models.limits import thinking_budget
from evolve.models.silence import Watch
from evolve.models.usage import Usage

if TYPE_CHECKING:
    from httpx import Request

_SERVE_CLAUDE = ("bedrock", "vertex_ai", "azure_ai", "openrouter")
# An endpoint whose path ends in one of these speaks a protocol that `Answer` reads.
_READABLE = ("/chat/completions", "/api/chat", "/api/generate", ":streamGenerateContent", "/v1/messages")
# OpenAI says this, as an error, of a model that has used up its limit on thinking. It may bill the call.
_CUT_OFF_WHILE_THINKING = "max_tokens or model output limit was reached"


@cache
def _litellm() -> Any:
    """Import LiteLLM, set up to stay offline and quiet, and return it."""
    # Without these, LiteLLM reaches for the network and reads .env files.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    collecting = gc.isenabled()
    gc.disable()  # The import makes hardly any garbage, so collecting would only slow it.
    try:
        import litellm
    finally:
        if collecting:
            # One full collection now spares three later ones, each of which would keep replies waiting.
            gc.collect()
            gc.enable()

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # Its messages can quote a key.
    return litellm


@dataclass(frozen=True)
class Listing:
    """What LiteLLM knows of a model."""

    name: str
    provider: str
    endpoint: str | None  # Where LiteLLM would call the model, if it says.
    facts: Mapping[str, Any]  # The model's prices and limits. This is empty if the model is not listed.

    @property
    def is_claude(self) -> bool:
        return self.provider == "anthropic" or (
            self.provider in _SERVE_CLAUDE and "claude" in self.name.lower()
        )


def look_up(name: str, api_base: str | None = None, base_model: str | None = None) -> Listing:
    """Return a model's listing. `base_model` is the listed model that a deployment of another name serves."""
    litellm = _litellm()
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # These warnings quote replies.
    # These are about LiteLLM's own types.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier")
    try:
        _, provider, _, endpoint = litellm.get_llm_provider(name, api_base=api_base)
    except litellm.BadRequestError:
        if not api_base:
            raise Fault(
                f"LiteLLM knows no provider for the model {name!r}; name it as PROVIDER/MODEL, "
                "or give --api-base."
            ) from None
        return look_up(f"openai/{name}", api_base)  # Self-served models speak OpenAI's protocol.
    if provider.startswith("ollama"):
        # Of a model that it does not list, LiteLLM asks localhost, and blocks the event loop meanwhile.
        litellm.model_cost.setdefault(name, {"litellm_provider": "ollama", "mode": "chat"})
    facts: dict[str, Any] = {}
    with suppress(Exception):  # LiteLLM raises a plain Exception for a model that it does not list.
        info = litellm.get_model_info(base_model or name)
        facts = {key: value for key, value in info.items() if value is not None}
        facts |= litellm.model_cost.get(info["key"], {})
    return Listing(name, provider, endpoint, facts)


def listed_cost(listing: Listing, usage: Usage, tier: str | None) -> float | None:
    """Return the dollars that LiteLLM's list gives for a usage, with its tiers and cache rates."""
    litellm = _litellm()
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    try:
        details = litellm.Usage(
            **counts,
            total_tokens=sum(filter(None, counts.values())),
            reasoning_tokens=usage.reasoning_tokens,
            prompt_tokens_details={
                "cached_tokens": usage.cached_tokens,
                "cache_creation_tokens": usage.cache_writes,
            },
        )
        costs = litellm.cost_per_token(
            listing.facts["key"],
            **counts,
            custom_llm_provider=listing.provider,
            usage_object=details,
            service_tier=tier,
        )
    except Exception:  # LiteLLM has no narrower error for a price that it lacks.
        return None
    return float(sum(costs))


def thinking_budget_for(listing: Listing, effort: str) -> int:
    """Return the tokens of thinking that LiteLLM asks for at a reasoning effort, or 0 if it names none."""
    with suppress(Exception):  # The call itself will say what is wrong with the effort.
        model = listing.name.removeprefix(f"{listing.provider}/")
        return thinking_budget(
            _litellm().get_optional_params(
                model, custom_llm_provider=listing.provider, reasoning_effort=effort
            )
        )
    return 0


def tls_settings() -> SSLContext | bool:
    """Return the settings with which LiteLLM checks a server's certificate."""
    from litellm.llms.custom_httpx.http_handler import get_ssl_configuration

    settings: SSLContext | bool = get_ssl_configuration()
    return settings


@cache
def _quiet_log() -> Any:
    """Return LiteLLM's class that records one call, without its work for callbacks and prices."""
    from litellm.litellm_core_utils.litellm_logging import Logging

    class Quiet(Logging):  # type: ignore[misc]
        """A record of a call that runs no callbacks and works out no price."""

        async def async_success_handler(self, *arguments: Any, **options: Any) -> None:
            pass

        def success_handler(self, *arguments: Any, **options: Any) -> None:
            pass

        def response_cost_calculator(self, *arguments: Any, **options: Any) -> None:
            pass

    return Quiet


class Gateway:
    """Sends a model's requests through LiteLLM's client."""

    def __init__(
        self, listing: Listing, api_base: str | None, key: str | None, seconds: float, connecting: float
    ) -> None:
        import httpx

        self._litellm = _litellm()
        self._name = listing.name
        self._provider = listing.provider
        self._speaks_openai = listing.provider in ("openai", *self._litellm.openai_compatible_providers)
        given = {"api_base": api_base, "api_key": key}
        self._options: dict[str, Any] = {name: value for name, value in given.items() if value}
        self._options |= {"model": listing.name, "num_retries": 0, "max_retries": 0, "timeout": seconds}
        self.seconds_to_connect = seconds
        if listing.provider in ("openai", "azure"):
            self.seconds_to_connect = connecting
            self._options["timeout"] = httpx.Timeout(seconds, connect=connecting)

    async def open(self) -> None:
        # LiteLLM imports many modules on its first reply. A mock call, which sends nothing, gets that done
        # now, so that no paid reply has to wait for it before being stored.
        with suppress(Exception):
            messages = [{"role": "user", "content": "."}]
            await self._litellm.acompletion(model="openai/gpt-4o", messages=messages, mock_response=".")

    async def send(self, options: dict[str, Any], answer: Answer, watch: Watch) -> "Request | None":
        """Send one request, and read what comes back into `answer`. Return the request if it is known."""
        # LiteLLM changes the messages and the tools that it is given.
        options = options | {
            name: deepcopy(options[name]) for name in ("messages", "tools") if name in options
        }
        streams = "stream" in options
        log = _quiet_log()(self._name, options["messages"], streams, "acompletion", datetime.now(), "", "")
        seen: dict[str, Any] = {}  # This gets the provider's own reply, even if LiteLLM cannot read it.
        options = options | self._options | {"logger_fn": seen.update, "litellm_logging_obj": log}
        if self._speaks_openai and "reasoning_effort" in options:
            options.setdefault("allowed_openai_params", ["reasoning_effort"])  # it may not know this model
        if "tools" in options and self._name.startswith("ollama/"):
            # Under this name LiteLLM would call an endpoint of Ollama's that knows no tools.
            options["model"] = self._name.replace("ollama/", "ollama_chat/", 1)
        if streams:
            return await _read_stream(await self._litellm.acompletion(**options), answer, watch)
        try:
            response = await self._litellm.acompletion(**options)
        except Exception:
            if not _take_original(seen, answer):
                raise
        else:
            if not _take_original(seen, answer):
                answer.take(response.model_dump())
        return None

    def take_refusal(self, refusal: Refusal, answer: Answer) -> None:
        """Do with a provider's refusal what LiteLLM's client would have done, which is mostly to raise."""
        import httpx

        is_cut_off = refusal.status_code == 400 and _CUT_OFF_WHILE_THINKING in str(refusal)
        if is_cut_off and self._provider == "openai":
            answer.take({"choices": [{"delta": {"content": ""}, "finish_reason": "length"}]})
            return
        # LiteLLM keeps the provider's status only if the error has a response.
        request = httpx.Request("POST", "http://provider")
        vars(refusal)["response"] = httpx.Response(refusal.status_code or 500, request=request)
        self._litellm.exception_type(self._name, refusal, self._provider)
        raise refusal

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()
        self._litellm.in_memory_llm_clients_cache.flush_cache()  # The clients belong to this event loop.


def _take_original(seen: Mapping[str, Any], answer: Answer) -> bool:
    """Read a whole reply as the provider wrote it. Return whether that held a reply."""
    body = seen.get("original_response")
    with suppress(ValueError):
        answer.take(json.loads(body) if isinstance(body, str) else body)
    return answer.reason is not None


async def _read_stream(stream: Any, answer: Answer, watch: Watch) -> "Request | None":
    """Read the provider's own bytes if `Answer` knows their protocol, and otherwise LiteLLM's chunks.

    Return the request, if it can be seen and was not redirected.
    """
    response = None
    try:
        if stream.completion_stream is None:  # Some providers are not called until now.
            await stream.fetch_stream()
        source = stream.completion_stream
        response = _readable_response(source)
        if response is not None:
            await answer.read(response.aiter_bytes(), watch)
        elif type(source).__module__ == "litellm.llms.anthropic.chat.handler":
            await answer.read(_as_bytes(source.streaming_response), watch)
        else:
            await _read_chunks(stream, answer, watch)
    finally:
        if response is not None:
            await response.aclose()
        await stream.aclose()
    return None if response is None or response.history else response.request


def _readable_response(source: Any) -> Any:
    """Return the HTTP response behind one of LiteLLM's streams if `Answer` can read it, or else None."""
    for name in ("response", "http_response"):
        response = getattr(source, name, None)
        if (
            response is not None
            and hasattr(response, "aiter_bytes")
            and response.url.path.endswith(_READABLE)
        ):
            return response
    return None


async def _as_bytes(lines: AsyncIterable[str]) -> AsyncIterator[bytes]:
    async for line in lines:
        yield line.encode() + b"\n"


async def _read_chunks(stream: Any, answer: Answer, watch: Watch) -> None:
    """Read LiteLLM's chunks, but not the ending and usage that it makes up for a stream with none."""
    answer.is_stream = True
    async for chunk in stream:
        watch.heard(1, is_progress=True)
        has_ended = stream.received_finish_reason or stream.intermittent_finish_reason
        for choice in chunk.choices:
            reason = choice.finish_reason if has_ended else None
            answer.take({"choices": [{"delta": choice.delta.model_dump(), "finish_reason": reason}]})
    if any(getattr(chunk, "usage", None) for chunk in stream.chunks):
        answer.usage = _litellm().stream_chunk_builder(stream.chunks).usage.model_dump()
