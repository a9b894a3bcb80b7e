"""OpenCode as an agent. It works with many providers, and reports its cost after each step."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.agents.outside.meter import NOTHING, count, figure
from evolve.agents.outside.named import SECONDS_FOR_A_COMMAND, NamedAgent, Run, folder_from
from evolve.core.agent_tables import AgentSettings
from evolve.core.settings import Settings
from evolve.models.usage import Usage

# With a title given, it makes no call to find one.
_FLAGS = "run --format json --auto --title evolve"
# The steps of its subagents are missing from its events, and their cost would be too.
_SETTINGS = {"permission": {"task": "deny"}, "autoupdate": False, "share": "disabled", "snapshot": False}
_OTHER_KEYS = {"google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")}


class OpenCode(NamedAgent):
    """Runs `opencode run`, with the key or login of the chosen model's provider."""

    package = "opencode-ai"
    how_to_log_in = (
        "run `opencode auth login`, or set a provider's key and name its model, as in "
        "--agent 'opencode -m PROVIDER/MODEL'"
    )
    login_in_run = "opencode/auth.json"

    def __init__(self, name: str, own: AgentSettings, settings: Settings) -> None:
        super().__init__(name, own, settings)
        self.login_entry = self.model.partition("/")[0] if self.model else None
        self.provider = self.login_entry or "opencode"
        prefix = self.provider.upper().replace("-", "_")
        self.keys = _OTHER_KEYS.get(self.provider, (f"{prefix}_API_KEY",))
        self.variables = (f"{prefix}_BASE_URL",)

    def _listed_name(self, model: str | None) -> str:
        return model or self.provider

    def _login_file(self) -> Path:
        return folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode" / "auth.json"

    def _prepare(self, run: Run) -> tuple[list[str], dict[str, str]]:
        variables = {
            "XDG_DATA_HOME": str(run.folder),
            "OPENCODE_CONFIG_CONTENT": json.dumps(_SETTINGS),
            "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": str(1000 * SECONDS_FOR_A_COMMAND),
        }
        return [*_FLAGS.split(), *self._arguments], variables

    async def _read_event(self, event: Any, run: Run) -> None:
        if event["type"] == "error":
            error = event["error"]
            run.error = str(error.get("data", {}).get("message") or error["name"])
            run.has_ended_well = False
            run.meter.finish()
            return
        part = event["part"]
        if event["type"] == "text":
            run.say(part["text"])
        elif event["type"] == "tool_use":
            run.use(part["tool"], part["state"]["input"])
            run.get(part["state"].get("output") or part["state"].get("error"))
        elif event["type"] == "step_start":
            run.meter.is_final = False
        elif event["type"] == "step_finish":
            run.has_ended_well = part["reason"] != "tool-calls"
            run.meter.add_step(await self._usage_of(part))
            run.meter.is_final = run.has_ended_well

    async def _usage_of(self, step: Any) -> Usage:
        tokens = step["tokens"]
        cached = count(tokens["cache"]["read"])
        writes = count(tokens["cache"]["write"])
        reasoning = count(tokens["reasoning"])
        input_tokens = count(tokens["input"]) + cached + writes
        usage = Usage(input_tokens, count(tokens["output"]) + reasoning, cached, writes, reasoning)
        if not input_tokens:
            return NOTHING
        if self.price:
            return await self._tariff.priced(usage, self._listed_name(self.model))
        return replace(
            usage, cost_usd=figure(step["cost"]) or None
        )  # It says zero for a price that it lacks.
