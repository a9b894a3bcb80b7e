"""Claude Code as an agent. It reports its cost in dollars, and takes a budget."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.agents.outside.meter import Meter, count, figure, total
from evolve.agents.outside.named import SECONDS_FOR_A_COMMAND, NamedAgent, Run, folder_from
from evolve.agents.outside.pricing import STEP_INPUT, STEP_OUTPUT
from evolve.models.usage import Usage, read_usage

_FLAGS = (
    "--print --input-format stream-json --output-format stream-json --verbose "
    "--dangerously-skip-permissions --no-session-persistence"
)


class Claude(NamedAgent):
    """Runs `claude --print`, and keeps its input open so that it can be asked to stop."""

    package = "@anthropic-ai/claude-code"
    how_to_log_in = "run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN"
    provider = "anthropic"
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    variables = ("ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL")
    login_in_run = ".credentials.json"
    steps_past_allowance = 1  # It looks at its budget itself, before each step.

    async def open(self) -> None:
        if self._is_capped and self.price:
            raise self._cannot_be_capped("keeps a budget only at its own prices, and was given another")
        await super().open()

    def _login_file(self) -> Path:
        return folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / ".credentials.json"

    def _prepare(self, run: Run) -> tuple[list[str], dict[str, str]]:
        arguments = [*_FLAGS.split(), *self._arguments]
        variables = {
            "CLAUDE_CONFIG_DIR": str(run.folder),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "BASH_DEFAULT_TIMEOUT_MS": str(1000 * SECONDS_FOR_A_COMMAND),
            "BASH_MAX_TIMEOUT_MS": str(1000 * SECONDS_FOR_A_COMMAND),
        }
        if run.assignment.confine:
            variables["IS_SANDBOX"] = "1"  # Without this, it refuses to run unattended as root.
        if run.meter.allowance is not None:
            # Its subagents would take several steps at once.
            arguments += ["--max-budget-usd", f"{run.meter.allowance:.6f}"]
            arguments += ["--disallowed-tools", "Task,Agent,Workflow"]
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(STEP_OUTPUT)
            variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(STEP_INPUT)
        return arguments, variables

    def _send_task(self, stdin: asyncio.StreamWriter, task: str) -> None:
        _send(stdin, {"type": "user", "message": {"role": "user", "content": task}})

    def _ask_to_stop(self, stdin: asyncio.StreamWriter) -> bool:
        _send(stdin, {"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}})
        return True

    def _lacks_price(self, meter: Meter) -> bool:
        return False  # Its dollars come only at the end.

    async def _read_event(self, event: Any, run: Run) -> None:
        if event["type"] == "result":
            await self._read_result(event, run)
        elif event["type"] in ("assistant", "user") and not event.get("is_api_error_message"):
            message = event["message"]
            # A reply comes as one event for each of its blocks, and each repeats the usage.
            if "usage" in message and message["id"] not in run.steps_seen:
                run.steps_seen.add(message["id"])
                run.meter.add_step(read_usage(message["usage"]))
            for block in message["content"]:
                _record_block(block, event["type"], run)

    async def _read_result(self, event: Any, run: Run) -> None:
        """Take in the last event, whose totals replace the tokens that were counted so far."""
        usage = total(map(_usage_of, event.get("modelUsage", {}).values()))
        if self.price:
            usage = await self._tariff.priced(usage, self._listed_name(self.model))
        else:
            usage = replace(usage, cost_usd=figure(event.get("total_cost_usd")))
        run.meter.finish(usage)
        run.was_stopped = event.get("subtype") == "error_max_budget_usd"
        run.has_ended_well = not event.get("is_error") or event.get("subtype") == "error_max_turns"
        run.error = str(event.get("result") or " ".join(event.get("errors", ())))


def _send(stdin: asyncio.StreamWriter, message: Any) -> None:
    stdin.write(json.dumps(message).encode() + b"\n")


def _record_block(block: Any, speaker: str, run: Run) -> None:
    if block["type"] == "text" and speaker == "assistant":
        run.say(block["text"])
    elif block["type"] == "tool_use":
        run.use(block["name"], block["input"])
    elif block["type"] == "tool_result":
        content = block.get("content")
        if isinstance(content, list):
            content = "\n".join(part.get("text", "") for part in content)
        run.get(content)


def _usage_of(model: Any) -> Usage:
    cached = count(model.get("cacheReadInputTokens"))
    writes = count(model.get("cacheCreationInputTokens"))
    input_tokens = count(model.get("inputTokens")) + cached + writes
    output_tokens = count(model.get("outputTokens"))
    return Usage(input_tokens, output_tokens, cached, writes, count(model.get("thinkingTokens")))
