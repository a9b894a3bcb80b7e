"""What is sent with a prompt to a hosted model, and how that changes when its server refuses a part."""

import re
from typing import Any

from evolve.core.model_settings import ModelSettings
from evolve.core.records import Prompt
from evolve.models import limits
from evolve.models.base import CallFailed
from evolve.models.gateway import Listing, thinking_budget_for
from evolve.models.messages import messages_of, tools_of
from evolve.models.throttle import estimate_tokens

SHORTEST_LIMIT = 512  # A limit that a server refuses is never halved below this many tokens.
LEAST_THINKING = 1024  # Claude takes no smaller budget of tokens.
OLLAMA_REPLY = 8192  # This many tokens of context are kept for a reply with no limit.

_SAMPLING = ("top_p", "temperature")  # They are given up in this order.
_THINK_BEYOND_LIMIT = ("xai", "dashscope")  # These providers' limits cover only the visible reply.
_OTHER_NAME = re.compile(
    r"(?is)(unsupported|not supported|deprecated|\buse\b).*max_completion_tokens"
    r"|max_completion_tokens.*instead"
)
_ABOUT_LIMIT = re.compile(
    r"(?i)max_?(completion|output|new)?_?tokens|in the (completion|output)|output tokens|request too large"
)
_TAKES_NO_TOOLS = re.compile(r"(?i)support\w* (parameters: \[')?tool|tool\w*( \w+)? (is|are) not supported")
_ABOUT_STREAMING = re.compile(r"(?i)\bstream|include_usage")


class Options:
    """The options of one model's calls, under the names that LiteLLM takes."""

    def __init__(self, own: ModelSettings, listing: Listing, is_capped: bool) -> None:
        self._own = own
        self._listing = listing
        self.streams = True
        self.thinks = bool(
            listing.facts.get("supports_reasoning")
            or own.reasoning_effort
            or limits.thinking_budget(own.params)
        )
        given = {"temperature": own.temperature, "reasoning_effort": own.reasoning_effort}
        self._fixed = dict(own.params) | {name: value for name, value in given.items() if value is not None}
        self._inherited = {
            name: own.inherited[name]
            for name in _SAMPLING
            if name in own.inherited and name not in self._fixed
        }
        self._takes_temperature = True  # A prompt's own temperature is sent until the model refuses one.
        self._users_limit = own.max_tokens or limits.own_limit(own.params)
        self._limit = self._users_limit or self._inherited_limit()
        if is_capped and not self._limit:
            self._limit = self._fitting_limit()
        self._limit_name = "max_tokens"
        self._claudes_budget = limits.thinking_budget(own.params) if listing.is_claude else 0
        if listing.is_claude and own.reasoning_effort:
            self._claudes_budget = thinking_budget_for(listing, own.reasoning_effort)
        self._context = 0  # This is the largest context that Ollama has been asked for.

    def _inherited_limit(self) -> int | None:
        """Return the token limit from a peer's task, unless the model might use it up on thinking."""
        limit = self._own.inherited.get("max_tokens")
        is_listed = "max_output_tokens" in self._listing.facts
        return int(limit) if limit and is_listed and not self.thinks else None

    def _fitting_limit(self) -> int:
        """Return the listed limit, unless that is the whole context and so leaves no room for a prompt."""
        listed = self._longest_listed
        if listed < self._listing.facts.get("max_input_tokens", listed + 1):
            return listed
        return min(listed // 2, limits.LONGEST_REPLY)

    @property
    def _longest_listed(self) -> int:
        return int(self._listing.facts.get("max_output_tokens") or limits.LONGEST_REPLY)

    def limit(self, max_tokens: int | None) -> int | None:
        """Return the token limit to send, given the prompt's own limit if it has one."""
        if max_tokens is None:
            return self._limit
        return min(max_tokens, self._limit or self._longest_listed)

    def most_output(self, max_tokens: int | None) -> int:
        """Return the most output tokens that one call can be billed for."""
        tokens = self.limit(max_tokens) or self._longest_listed
        if not self._listing.is_claude:  # Such a model's thinking counts towards the limit.
            budget = limits.thinking_budget(self._own.params)
            if not budget and self.thinks and self._listing.provider in _THINK_BEYOND_LIMIT:
                budget = self._longest_listed
            tokens += budget
        return tokens * limits.replies_asked_for(self._own.params)

    def for_call(self, prompt: Prompt, limit: int | None) -> dict[str, Any]:
        """Return the options of one request, with its messages and its limit on tokens."""
        options = self._inherited | self._fixed
        if prompt.temperature is not None and self._takes_temperature:
            options["temperature"] = prompt.temperature
        if limit:
            options = limits.held_to(options, limit) | {self._limit_name: limit}
            if limit <= self._claudes_budget:
                _shorten_thinking(options, limit)
        if self._listing.provider.startswith("ollama"):
            options["num_ctx"] = self._context_for(prompt, limit)
        if self.streams:
            options |= {"stream": True, "stream_options": {"include_usage": True}}
        options["messages"] = messages_of(prompt, marks_cache=self._listing.is_claude and self._own.cache)
        if prompt.tools:
            options["tools"] = tools_of(prompt)
        return options

    def _context_for(self, prompt: Prompt, limit: int | None) -> Any:
        """Return a context size for Ollama, which silently drops the part of a prompt that does not fit."""
        if (given := self._own.params.get("num_ctx")) is not None:
            if isinstance(given, int) and estimate_tokens(*prompt.texts) > given:
                raise CallFailed("too_long", f"it does not fit a num_ctx of {given}", remedy="raise num_ctx")
            return given
        size = len("".join(prompt.texts).encode(errors="replace"))
        tokens = size // 2  # Code that is dense in numbers comes near this.
        needed = tokens + (limit or max(tokens, OLLAMA_REPLY))
        # Ollama loads the model again for each new size, so sizes are few and never shrink.
        self._context = max(self._context, 2 ** needed.bit_length())
        return self._context

    def adapt(self, failure: CallFailed, sent: dict[str, Any]) -> bool:
        """Give up a part of the request that the user did not ask for. Return whether there was one."""
        if failure.maybe_billed or failure.status not in (400, 422, 501):
            return False
        text = str(failure)
        if failure.trouble != "too_long" and "max_tokens" in sent and _OTHER_NAME.search(text):
            self._limit_name = "max_completion_tokens"
            return True
        for name in _SAMPLING:
            if name in sent and sent[name] != self._fixed.get(name) and _names(text, name):
                self._inherited.pop(name, None)
                if name == "temperature":
                    self._takes_temperature = False
                return True
        if "stream" in sent and _ABOUT_STREAMING.search(text):
            self.streams = False  # A stream without its usage would have no bill.
            return True
        return False

    def lowered(self, failure: CallFailed, limit: int | None) -> int | None:
        """Return a limit to try in place of one that is refused as too large, unless the user chose that."""
        is_refused = failure.trouble in ("rejected", "too_long") or failure.status == 402
        if failure.maybe_billed or not is_refused or not _ABOUT_LIMIT.search(str(failure)):
            return None
        if self._users_limit or not limit or limit <= SHORTEST_LIMIT:
            return None
        return max(SHORTEST_LIMIT, 2 ** ((limit - 1).bit_length() - 1))

    def keep_limit(self, limit: int | None) -> None:
        """Ask for no more tokens than this from now on, since the server refuses a higher limit."""
        if self._limit and limit:
            self._limit = min(self._limit, limit)

    def remedy(self, failure: CallFailed) -> str | None:
        """Return what to do about a setting of the user's that the model refuses."""
        refused = [name for name in _SAMPLING if name in self._fixed and _names(str(failure), name)]
        if failure.trouble == "rejected" and refused:
            return f"take {' or '.join(refused)} out of this model's settings"
        if failure.trouble in ("rejected", "refused") and _TAKES_NO_TOOLS.search(str(failure)):
            return "choose a model that calls tools, or another operator than agent"
        return None


def _names(text: str, option: str) -> bool:
    return option.replace("_", "") in text.lower().replace("_", "")


def _shorten_thinking(options: dict[str, Any], limit: int) -> None:
    """Leave room for a reply, since Claude refuses a thinking budget that is not below the limit."""
    options.pop("reasoning_effort", None)
    options.pop("thinking", None)
    if limit // 2 >= LEAST_THINKING:
        options["thinking"] = {"type": "enabled", "budget_tokens": limit // 2}
