"""Carry out what a person asks for with the live page's controls, through the calls of `evolve.steering`."""

import json
from typing import Any

from evolve import steering
from evolve.analysis.campaign import Campaign
from evolve.analysis.steering_words import event_line
from evolve.analysis.wording import Data
from evolve.core.errors import UsageError

_STORED = "The command is stored, and takes effect as soon as the campaign's writer is free."


def carry_out(campaign: Campaign, body: bytes) -> str:
    """Carry out a command that is given as JSON, and return a sentence that says what became of it."""
    try:
        command = json.loads(body)
    except (ValueError, RecursionError):
        command = None
    if not isinstance(command, dict):
        raise UsageError("A command must be a JSON object.")
    event = _send(campaign, command)
    if event is None:
        return "The campaign is not running."
    if event["waiting"]:
        return _STORED
    if "id" not in event:  # A pause is dropped if its launch has ended meanwhile.
        return "The campaign has stopped."
    return f"{event_line(event)} {event.get('error') or ''}".strip()


def _send(campaign: Campaign, command: Data) -> steering.Event | None:
    hours = command.get("hours")
    match command.get("kind"):
        case "hint":
            return steering.hint(campaign, command.get("text", ""), hours=hours)
        case "withdraw":
            return steering.withdraw(campaign, _number(command, "hint"))
        case "ban":
            return steering.ban(campaign, _number(command, "program"), why=command.get("text") or None)
        case "unban":
            return steering.unban(campaign, _number(command, "program"))
        case "pause":
            return steering.pause(campaign)
        case "add":
            parent = _number(command, "program")
            return steering.add(campaign, source=_files(command), parent=parent, hours=hours, quiet=True)
    raise UsageError("A command's kind must be hint, withdraw, add, ban, unban or pause.")


def _number(command: Data, name: str) -> int:
    value = command.get(name)
    if type(value) is not int:
        raise UsageError(f"Give the {name}'s number.")
    return value


def _files(command: Data) -> dict[str, str]:
    files: Any = command.get("files")
    if not isinstance(files, dict) or not files or not all(isinstance(text, str) for text in files.values()):
        raise UsageError("Give the text of at least one of the program's files.")
    return files
