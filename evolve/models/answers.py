"""Read a provider's answer, whether it comes as a stream of events or whole.

LiteLLM's own reader is not used for the common protocols. It raises on an odd usage, which would lose a paid
reply, it makes up a usage that is missing, and it builds several objects for each token.
"""

import json
from collections.abc import AsyncIterable
from typing import Any

from evolve.models.failures import Refusal
from evolve.models.shapes import first, items, mapping
from evolve.models.silence import Watch
from evolve.models.tool_calls import ToolCalls

_REASONS = {
    "length": ("max_tokens", "model_length", "model_context_window_exceeded"),
    "content_filter": (
        "refusal",
        "safety",
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
        "language",
    ),
    "stop": ("end_turn", "stop_sequence", "eos", "eos_token", "complete"),
    "tool_calls": ("tool_use", "tool_call"),
}
_USUAL_REASON = {theirs: ours for ours, words in _REASONS.items() for theirs in words}
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")  # These begin the lines of server-sent events.


class Answer:
    """What has come so far of one reply. Its usage has the names of OpenAI's protocol."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.usage: Any = None
        self.error: Refusal | None = None
        self.served_by: Any = None  # The model that the provider says it ran.
        self.is_stream = False
        self.tool_calls = ToolCalls()
        self._pieces: list[str] = []
        self._progress = 0  # How many events held words or thoughts.
        self._unframed: list[bytes] = []  # The lines that are not events.
        self._anthropic_usage: dict[str, Any] = {}

    @property
    def text(self) -> str | None:
        return "".join(self._pieces) if self._pieces else None

    async def read(self, blocks: AsyncIterable[bytes], watch: Watch) -> None:
        """Read the body of a response."""
        unfinished: list[bytes] = []
        async for block in blocks:
            before = self._progress
            *lines, rest = block.split(b"\n")
            if lines:
                lines[0] = b"".join([*unfinished, lines[0]])
                unfinished.clear()
            unfinished.append(rest)
            for line in lines:
                self._take_line(line.strip())
            watch.heard(len(block), self._progress > before)
        self._take_line(b"".join(unfinished).strip())
        if self._unframed and not self.is_stream:
            body = b"\n".join(self._unframed).decode(errors="replace")
            try:
                self.take(json.loads(body))
            except ValueError:
                raise Refusal(f"the reply is not JSON: {body[:200]}") from None

    def _take_line(self, line: bytes) -> None:
        """Take one line of a body. A line that is no event is kept, as a part of a whole reply."""
        if line.startswith(b"data:"):
            self.is_stream = True
            data = line[5:].strip()
            if data == b"[DONE]":
                if (self._pieces or self.tool_calls.has_begun) and not self.error:
                    self.reason = self.reason or "stop"
            elif data:
                self.take(json.loads(data.decode(errors="replace")))
        elif line.startswith(b"{") and line.endswith(b"}") and not self._unframed:
            # This is a whole reply, or one of Ollama's lines.
            self.take(json.loads(line.decode(errors="replace")))
        elif line and not line.startswith(_OTHER_FIELDS):
            self._unframed.append(line)

    def take(self, event: Any) -> None:
        """Add one event, or a whole reply. Its shape tells its protocol."""
        if isinstance(event, list):  # Google wraps errors and events in a list.
            for item in event:
                self.take(mapping(item))
            return
        event = mapping(event)
        if self._take_words_alone(event):
            return
        if event.get("error") or event.get("object") == "error":
            self.error = Refusal.inside(event.get("error") or event)
        if "choices" in event:
            self._take_openai(event)
        elif "candidates" in event or "usageMetadata" in event or "promptFeedback" in event:
            self._take_gemini(event)
        elif "done" in event:
            self._take_ollama(event)
        elif "type" in event:
            self._take_anthropic(event)
        else:
            self._take_openai(event)

    def _take_words_alone(self, event: dict[str, Any]) -> bool:
        """Take an event in OpenAI's protocol if it holds only more words, and return whether it did.

        A reply has one of these for each token, so they do not take the general way.
        """
        try:
            [choice] = event["choices"]
            [(field, words)] = choice["delta"].items()
            says_more = choice.get("index") or choice.get("finish_reason") or choice.get("error")
        except (KeyError, TypeError, ValueError, AttributeError):
            return False
        if says_more or field != "content" or type(words) is not str or not words:
            return False
        if event.get("usage") or event.get("x_groq") or event.get("error") or event.get("object") == "error":
            return False
        self.served_by = event.get("model") or self.served_by
        self._pieces.append(words)
        self._progress += 1
        return True

    def _take_openai(self, event: dict[str, Any]) -> None:
        """Take an event or a whole reply in OpenAI's protocol."""
        self.usage = event.get("usage") or mapping(event.get("x_groq")).get("usage") or self.usage
        self.served_by = event.get("model") or self.served_by
        choice = first(event.get("choices"))
        if choice.get("index"):  # Only the first of several replies is used.
            return
        message = mapping(choice.get("delta") or choice.get("message"))
        self._add(message.get("content"))
        self.tool_calls.take_openai(message)
        if any(value for name, value in message.items() if name != "role"):
            self._progress += 1
        if choice.get("error"):
            self.error = Refusal.inside(choice["error"])
        self._finish(choice.get("finish_reason"))
        if message and "delta" not in choice:
            self.reason = self.reason or "stop"

    def _take_anthropic(self, event: dict[str, Any]) -> None:
        """Take an event or a whole reply in Anthropic's protocol."""
        delta = mapping(event.get("delta"))
        if event["type"] == "message_start":
            usage = mapping(mapping(event.get("message")).get("usage"))
            self._anthropic_usage = usage | {"output_tokens": None}  # That count is not final yet.
        elif event["type"] == "content_block_start":
            self.tool_calls.take_anthropic_block(event.get("index"), mapping(event.get("content_block")))
        elif event["type"] == "content_block_delta":
            self._progress += 1
            self._add(delta.get("text"))
            self.tool_calls.take_anthropic_delta(event.get("index"), delta)
        elif event["type"] in ("message_delta", "message"):
            self._add(event.get("content"))
            for index, block in enumerate(items(event.get("content"))):
                self.tool_calls.take_anthropic_block(index, mapping(block))
            self._finish(delta.get("stop_reason") or event.get("stop_reason"))
            given = {name: value for name, value in mapping(event.get("usage")).items() if value is not None}
            self.usage = self._anthropic_usage | given

    def _take_gemini(self, event: dict[str, Any]) -> None:
        """Take an event or a whole reply in Gemini's protocol."""
        candidate = first(event.get("candidates"))
        if not candidate.get("index"):
            for part in map(mapping, items(mapping(candidate.get("content")).get("parts"))):
                self._progress += 1
                self.tool_calls.take_gemini(part)
                if not part.get("thought"):
                    self._add(part.get("text"))
            self._finish(candidate.get("finishReason"))
        if mapping(event.get("promptFeedback")).get("blockReason"):
            self._finish("content_filter")
        if usage := mapping(event.get("usageMetadata")):
            self.usage = {
                "prompt_tokens": usage.get("promptTokenCount"),
                "completion_tokens": usage.get("candidatesTokenCount"),
                "total_tokens": usage.get("totalTokenCount"),
                "prompt_tokens_details": {"cached_tokens": usage.get("cachedContentTokenCount")},
                "completion_tokens_details": {"reasoning_tokens": usage.get("thoughtsTokenCount")},
            }

    def _take_ollama(self, event: dict[str, Any]) -> None:
        """Take an event or a whole reply in Ollama's protocol."""
        self._progress += 1
        self._add(event.get("response") or mapping(event.get("message")).get("content"))
        self.tool_calls.take_openai(mapping(event.get("message")))
        if not event["done"]:
            self.is_stream = True
            return
        self._finish(event.get("done_reason") or "stop")
        self.usage = {
            "prompt_tokens": event.get("prompt_eval_count"),
            "completion_tokens": event.get("eval_count"),
        }

    def _add(self, content: Any) -> None:
        """Keep the words of a text or of a list of blocks, and leave out the thinking."""
        if isinstance(content, str):
            self._pieces.append(content)
        for block in map(mapping, items(content)):
            if block.get("type") == "text" and isinstance(block.get("text"), str):
                self._pieces.append(block["text"])

    def _finish(self, reason: Any) -> None:
        if reason and self.reason in (None, "stop"):
            word = str(reason).lower()
            self.reason = _USUAL_REASON.get(word, word)
