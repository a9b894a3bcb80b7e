"""The inbox, in which a person's commands wait for the campaign's one writer.

Each command is a file in the campaign's folder, which no candidate or agent can reach. The writer stores the
command with its token, and only then deletes the file. So a kill can neither lose a command nor repeat it.
"""

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from evolve.core.errors import Fault
from evolve.store import folder as folders

INBOX = ".inbox"


def _new_token() -> str:
    """Return a name that no other command has, and that sorts after those of earlier commands."""
    return f"{time.time_ns():020}-{uuid.uuid4().hex}"


@dataclass(frozen=True)
class Command:
    """What a person asks for. The fields are those of `steering.Event`, apart from the ones explained."""

    kind: str
    text: str | None = None
    program: int | None = None  # For "add", this is the parent.
    hint: int | None = None
    hours: float | None = None
    files: Mapping[str, str] | None = None  # These are the added program's, with what it inherits.
    sent: float = field(default_factory=time.time)
    token: str = field(default_factory=_new_token)


def _path(folder: Path, command: Command) -> Path:
    return folder / INBOX / f"{command.token}.json"


def send(folder: Path, command: Command) -> None:
    """Put a command in the inbox, whole, and wait until it is on the disk."""
    path = _path(folder, command)
    with folders.explained(folder, "written"):
        folders.replace_file(path, json.dumps(asdict(command)))
        for written in (path, path.parent, folder):
            folders.sync(written)


def is_waiting(folder: Path, command: Command) -> bool:
    return _path(folder, command).exists()


def count(folder: Path) -> int:
    """Return how many commands wait in the inbox."""
    return len(_files(folder))


def _files(folder: Path) -> list[Path]:
    return sorted((folder / INBOX).glob("[0-9]*.json"))


def waiting(folder: Path) -> list[Command]:
    """Return the commands in the inbox, in the order in which they were sent. Only the writer may ask."""
    commands = []
    with folders.explained(folder, "read"):
        for path in _files(folder):
            try:
                commands.append(Command(**json.loads(path.read_bytes())))
            except (ValueError, TypeError):
                raise Fault(f"{path} is not a command that evolve wrote; delete it.") from None
    return commands


def remove(folder: Path, command: Command) -> None:
    """Take a command out of the inbox, once the database holds it."""
    with folders.explained(folder, "written"):
        _path(folder, command).unlink()
