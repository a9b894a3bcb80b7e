"""Any hosted or self-served model: one call, from its options to its reply and its bill."""

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from evolve.core.errors import UsageError
from evolve.core.model_settings import settings_of
from evolve.core.records import Prompt, Reply
from evolve.core.settings import Settings
from evolve.core.text import redactor
from evolve.core.threads import in_thread
from evolve.models.answers import Answer
from evolve.models.base import CallFailed, Configured
from evolve.models.billing import Prices
from evolve.models.failures import Refusal, failure_of
from evolve.models.gateway import Gateway, look_up
from evolve.models.keys import NO_KEY, choose_key, exposed_endpoint
from evolve.models.options import Options
from evolve.models.silence import Watch, longest_call
from evolve.models.usage import read_usage

if TYPE_CHECKING:
    from evolve.models.direct import Direct
    from evolve.models.repeating import Repeater

CONNECT_TIMEOUT = 3.0

_FOR_LITELLM = ("SSL_VERIFY", "SSL_CERTIFICATE", "OPENAI_ORGANIZATION")
# Any other finish reason is a provider's word for "stop".
_UNFINISHED = re.compile(r"length|filter|tool|error|malformed|abort|insufficient")


class Hosted(Configured):
    """A model that is reached over HTTP, either through LiteLLM or directly."""

    small = False

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings_of(name, settings))
        variable = self._own.api_key_env
        if variable and not os.environ.get(variable, "").strip():
            raise UsageError(f"The model {name} takes its key from {variable}, which is not set; export it.")
        self.free = False
        self._redact = redactor()
        self._is_capped = settings.max_cost is not None
        self._route: Direct | Gateway | Repeater | None = None
        self._streams_have_usage = False

    async def open(self) -> None:
        """Look up the model's prices and limits, choose its key, and decide how requests are sent."""
        own = self._own
        self._listing = await in_thread(
            lambda: look_up(own.model, own.api_base, own.params.get("base_model"))
        )
        self._key = choose_key(own, self._listing)
        self._prices = Prices(own, self._listing)
        self.free = self._prices.free
        self._options = Options(own, self._listing, self._is_capped and not self.free)
        self._route = await self._open_route()

    async def _open_route(self) -> "Direct | Gateway | Repeater":
        """Return the cheapest way to send this model the requests that LiteLLM would send."""
        # These import aiohttp, which a command that calls no model should not wait for.
        from evolve.models.direct import Direct
        from evolve.models.repeating import Repeater

        own = self._own
        if own.api_base and self._is_plain():
            key = self._key or os.environ["OPENAI_API_KEY"]
            return Direct(self._listing.name.removeprefix("openai/"), own.api_base, key, CONNECT_TIMEOUT)
        seconds = longest_call(own.request_timeout)
        gateway = Gateway(self._listing, own.api_base, self._key, seconds, CONNECT_TIMEOUT)
        await gateway.open()
        return gateway if self._needs_litellms_client() else Repeater(gateway, self._key)

    def _is_plain(self) -> bool:
        """Return whether LiteLLM would only pass the request on, as it is, in OpenAI's protocol."""
        name = self._listing.name
        if not name.startswith("openai/") or name.startswith("openai/responses/"):
            return False
        has_query = "?" in (self._own.api_base or "")
        return not (self._listing.facts or has_query or self._needs_litellms_client())

    def _needs_litellms_client(self) -> bool:
        """Return whether the user has made a setting that may change how LiteLLM sends a request."""
        return bool(self._own.params) or any(map(os.environ.get, _FOR_LITELLM))

    def ceiling(self, input_tokens: int, max_tokens: int | None = None) -> float | None:
        return self._prices.ceiling(input_tokens, self._options.most_output(max_tokens))

    async def complete(self, prompt: Prompt, random_seed: int) -> Reply:
        """Make one call. If the server refuses an option, adapt it and try again: a refusal is free."""
        limit = self._options.limit(prompt.max_tokens)
        is_servers_limit = False
        while True:
            options = self._options.for_call(prompt, limit)
            try:
                answer = await self._ask(options)
            except CallFailed as failure:
                if self._options.adapt(failure, options):
                    continue
                if lower := self._options.lowered(failure, limit):
                    limit = lower
                    # The limit was refused in itself, and not because of this prompt's length.
                    is_servers_limit = failure.trouble == "rejected"
                    continue
                failure.remedy = self._remedy(failure)
                raise
            if is_servers_limit:
                self._options.keep_limit(limit)
            return self._with_tool_calls(self._reply(answer), answer, prompt)

    async def _ask(self, options: dict[str, Any]) -> Answer:
        """Send one request, and return its answer if that came to an end or has a bill."""
        assert self._route, "The model has not been opened."
        answer = Answer()
        watch = Watch(self._own.request_timeout, self._options.thinks)
        broke: Exception | None = None
        try:
            async with watch.watching():
                await self._route.send(options, answer, watch)
        except Exception as error:
            broke = error
        has_bill = read_usage(answer.usage).output_tokens is not None
        if answer.reason and (has_bill or not answer.error):
            return answer  # The reply had ended and is paid for, whatever went wrong afterwards.
        if has_bill and not (broke or answer.is_stream):
            return answer
        if isinstance(broke, CallFailed):
            raise broke
        # A provider that reports an error before the first word has not run the model.
        has_begun = watch.has_progressed or bool(answer.text) or (answer.is_stream and not answer.error)
        cause = answer.error or broke or Refusal("its reply was empty, or broke off")
        raise failure_of(cause, watch.seconds, has_begun, self._redact)

    def _reply(self, answer: Answer) -> Reply:
        """Turn an answer into a reply, with its cost and with no secret in its text."""
        usage = read_usage(answer.usage)
        if answer.is_stream and answer.usage:
            self._streams_have_usage = True
        elif answer.is_stream and not self._streams_have_usage and not self.free:
            self._options.streams = False  # This server may give its usage only with a whole reply.
        if answer.error:
            reason = f"error: {failure_of(answer.error, 0, True, self._redact)}"
        elif answer.reason is None:
            reason = "no choices"
        else:
            reason = self._redact(answer.reason) if _UNFINISHED.search(answer.reason) else "stop"
        text = answer.text
        return Reply(
            text and self._redact(text),
            reason,
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_tokens,
            usage.reasoning_tokens,
            self._prices.charge(usage, answer.served_by),
        )

    def _with_tool_calls(self, reply: Reply, answer: Answer, prompt: Prompt) -> Reply:
        """Add the answer's calls to the reply, if the prompt offered tools."""
        calls = answer.tool_calls.finished(len(prompt.turns))
        if not (prompt.tools and calls):
            return reply
        redacted = tuple(replace(call, arguments=self._redact(call.arguments)) for call in calls)
        return replace(reply, tool_calls=redacted, send_back=answer.tool_calls.send_back)

    def _remedy(self, failure: CallFailed) -> str | None:
        if failure.status not in (401, 403) or self._key != NO_KEY:
            return self._options.remedy(failure)
        naming = "name the key's variable as api_key_env in the model's table"
        if exposed_endpoint(self._own, self._listing):
            return f"it was sent no key, because its endpoint is not encrypted, so use https:// or {naming}"
        return f"it was sent no key, so {naming}"

    async def close(self) -> None:
        if self._route:
            await self._route.close()
