"""The commands that run a campaign again, worked out from its stored settings."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from evolve.core.settings import Settings
from evolve.store import Reader

# These settings may hold paths, addresses or secrets, so they are named and not shown.
_PRIVATE = ("api_base", "models", "agents", "inherited", "program", "population", "prompts", "ray")
_JOINED = ("operators", "price", "gpus")  # The values of these are given to one flag, with commas.


def commands(reader: Reader) -> list[str]:
    """Return a command for each launch. A resume has only the settings that it changed."""
    origin = reader.fact("origin") or {}
    problem = origin["name"] if origin.get("kind") == "module" else "PROBLEM"
    lines: list[str] = []
    before = Settings().to_data()
    for launch in reader.launches():
        start = ["resume", "RUN"] if lines else ["run", problem, "--out", "RUN"]
        lines.append(shlex.join(["evolve", *start, *_flags(launch["settings"], before)]))
        before = launch["settings"]
    return lines


def private_settings(reader: Reader) -> list[str]:
    """Return the names of the settings that were used, and that the commands leave out."""
    launches = reader.launches()
    return [name for name in _PRIVATE if any(launch["settings"].get(name) for launch in launches)]


def _flags(settings: Mapping[str, Any], before: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if name in (*_PRIVATE, "out") or value in (None, [], {}, before.get(name)):
            continue
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            yield flag if value else f"--no-{name}"
        elif isinstance(value, dict):
            for key, each in value.items():
                yield from (flag, f"{key}={each}")
        elif name in _JOINED:
            yield from (flag, ",".join(map(str, value)))
        else:
            for each in value if isinstance(value, list) else [value]:
                yield from (flag, str(each))
