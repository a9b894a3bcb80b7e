"""The Gemini CLI as an agent. It reports its tokens only at the end, so it cannot be held to a budget."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.agents.outside.meter import NOTHING, count, total
from evolve.agents.outside.named import SECONDS_FOR_A_COMMAND, NamedAgent, Run, folder_from
from evolve.agents.outside.pricing import STEP_INPUT
from evolve.models.usage import Usage

_FLAGS = "--output-format stream-json --approval-mode yolo --skip-trust"


class Gemini(NamedAgent):
    """Runs `gemini` on a task from its standard input."""

    package = "@google/gemini-cli"
    how_to_log_in = "run `gemini` once and sign in, or set GEMINI_API_KEY"
    provider = "gemini"
    keys = ("GEMINI_API_KEY",)
    variables = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GEMINI_MODEL")
    login_in_run = ".gemini/oauth_creds.json"

    async def open(self) -> None:
        if self._is_capped:
            raise self._cannot_be_capped("takes no budget, and reports its tokens only when it has ended")
        await super().open()

    def _login_file(self) -> Path:
        return folder_from("GEMINI_CLI_HOME", "~") / ".gemini" / "oauth_creds.json"

    def _prepare(self, run: Run) -> tuple[list[str], dict[str, str]]:
        settings: dict[str, Any] = {
            "general": {"enableAutoUpdate": False},
            "tools": {"shell": {"inactivityTimeout": SECONDS_FOR_A_COMMAND}},
        }
        if "GOOGLE_GENAI_USE_VERTEXAI" not in self._own.env:
            login = "gemini-api-key" if os.environ.get("GEMINI_API_KEY") else "oauth-personal"
            settings["security"] = {"auth": {"selectedType": login}}
        (run.folder / ".gemini" / "settings.json").write_text(json.dumps(settings))
        variables = {"GEMINI_CLI_HOME": str(run.folder), "GEMINI_SANDBOX": "false", "NO_BROWSER": "true"}
        return [*_FLAGS.split(), *self._arguments], variables

    async def _read_event(self, event: Any, run: Run) -> None:
        if event["type"] == "message" and event["role"] == "assistant":
            run.unfinished_message += event["content"]
            return
        run.say(run.unfinished_message)
        run.unfinished_message = ""
        if event["type"] == "tool_use":
            run.use(event["tool_name"], event["parameters"])
        elif event["type"] == "tool_result":
            run.get(event.get("output") or event.get("error", {}).get("message"))
        elif event["type"] == "result":
            run.has_ended_well = event["status"] == "success"
            run.error = event.get("error", {}).get("message")
            models = event["stats"]["models"]
            run.meter.finish(total([await self._usage_of(models[model], model) for model in models]))

    async def _usage_of(self, tokens: Any, model: str) -> Usage:
        """Return what one model has used and cost in the whole run."""
        input_tokens = count(tokens.get("input_tokens"))
        if not input_tokens:
            return NOTHING
        cached = min(count(tokens.get("cached")), input_tokens)
        # Its thoughts are billed as output, but are counted only in the total.
        visible = count(tokens.get("output_tokens"))
        thoughts = max(0, count(tokens.get("total_tokens")) - input_tokens - visible)
        usage = Usage(input_tokens, visible + thoughts, cached, reasoning_tokens=thoughts)
        # These are the totals of many calls, which must not be priced as one very long prompt.
        calls = 1 + input_tokens // STEP_INPUT
        one_call = Usage(input_tokens // calls, (visible + thoughts) // calls, cached // calls)
        cost = (await self._tariff.priced(one_call, self._listed_name(model))).cost_usd
        return replace(usage, cost_usd=None if cost is None else calls * cost)
