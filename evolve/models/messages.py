"""Writes a prompt as messages in OpenAI's protocol, which LiteLLM turns into any other.

A turn is written from nothing but itself, so each request of a conversation starts with the one before it.
"""

import re
from typing import Any

from evolve.core.records import Prompt, ToolCall, Turn
from evolve.core.text import storable

NOTHING_SAID = "(no reply)"  # Providers refuse a message that is empty.
LONGEST_TOOL_NAME = 64


def messages_of(prompt: Prompt, *, marks_cache: bool) -> list[dict[str, Any]]:
    """Return a prompt's messages. Claude caches only as far as a mark, and other providers do so unasked."""
    system: Any = prompt.system
    if system and marks_cache:
        system = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": prompt.user})
    for turn in prompt.turns:
        messages += _messages_of_turn(turn)
    if marks_cache and prompt.tools:  # A prompt without tools has no next turn to read the cache.
        messages[-1]["cache_control"] = {"type": "ephemeral"}
    return messages


def tools_of(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"type": "function", "function": vars(tool)} for tool in prompt.tools]


def _messages_of_turn(turn: Turn) -> list[dict[str, Any]]:
    """Return the model's message, and then the messages that answer it."""
    reply = turn.reply
    text = storable(reply.text) if reply.text and not reply.text.isspace() else None
    if not reply.tool_calls:
        said = {"role": "assistant", "content": text or NOTHING_SAID}
        return [said, {"role": "user", "content": "\n\n".join(turn.results)}]
    calls = [_call(call) for call in reply.tool_calls]
    messages = [{"role": "assistant", "content": text, "tool_calls": calls, **reply.send_back}]
    for call, result in zip(reply.tool_calls, turn.results, strict=True):
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return messages


def _call(call: ToolCall) -> dict[str, Any]:
    """Return a call in a form that a provider takes back, even if its own model wrote it wrongly."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:LONGEST_TOOL_NAME] or "unnamed"
    arguments = "{}" if call.parsed_arguments() is None else call.arguments
    function = {"name": name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.send_back}
