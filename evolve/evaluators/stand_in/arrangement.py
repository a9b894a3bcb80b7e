"""What every process in the evaluator's sandbox must know of the program, and of what it may do."""

import json
import os
import site
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

FILE_NAME = "arrangement.json"
_NOTES = ".stand_in_notes"
_TEXT_WAS_READ = "text_was_read"
_EVOLVE = os.path.normpath(f"{__file__}/../../..")
_LIBRARIES = tuple(f"{folder}/" for folder in (_EVOLVE, sys.prefix, sys.base_prefix, *site.getsitepackages()))


@dataclass
class Arrangement:
    """The terms of one evaluation. They are kept as a file, which the evaluator's subprocesses read too."""

    scratch: str
    modules: str  # The evaluator's processes all import from this folder.
    descriptor: int  # This socket leads to the program's sandbox.
    sources: dict[str, str]  # The text of each of the program's files, by its full path.
    added: list[str]  # The seed does not have these of them.
    originals: list[str]  # These files and links were there before the evaluator began.
    seed: dict[str, str]
    seed_uses: list[str]  # The seed's code looks these global names up.
    seed_defines: list[str]
    # A habit is something beyond a plain call that the seed did, such as "changes sort 0". While the seed is
    # being watched there are none yet, and all that it does is allowed and noted.
    habits: list[str] | None
    # With "changes", what the program does to its arguments counts even in a call that has a result.
    # With "generators", a random generator that is passed to the program is copied, and not replaced.
    # With "randomness", the program draws from the evaluator's random generators.
    leeway: list[str]

    @classmethod
    def read(cls, modules: str) -> "Arrangement":
        with open(os.path.join(modules, FILE_NAME), "rb") as file:
            return cls(**json.load(file))

    @property
    def is_watching(self) -> bool:
        return self.habits is None

    def has(self, habit: str) -> bool:
        """Return whether the seed is known to have this habit."""
        return habit in self._habits

    def allows(self, habit: str) -> bool:
        """Return whether the program may do this now. The seed may, and so makes it a habit."""
        self.note("habit", habit)
        return self.is_watching or habit in self._habits

    def note(self, kind: str, text: str = "") -> None:
        """Tell the scorer of something that happened, if the seed is being watched."""
        if self.is_watching and (kind, text) not in self._noted:
            self._noted.add((kind, text))
            add_note(self.scratch, kind, text)

    def is_in_task(self, file: str) -> bool:
        """Return whether a file is the task's or was written by it, rather than being part of a library."""
        path = os.path.abspath(file)
        is_elsewhere = file.startswith("<") or path.startswith((*_LIBRARIES, f"{self.modules}/"))
        return not is_elsewhere and path.startswith((f"{self.scratch}/", "/tmp/"))

    def is_written(self, file: str) -> bool:
        """Return whether a file in the task is the program's, or was written while the evaluator ran."""
        path = os.path.abspath(file)
        return self.is_in_task(file) and not f"{path}/".startswith(self._original_prefixes)

    def mark_text_as_read(self) -> None:
        """Record, for all of the evaluator's processes, that one of them has had the program's text."""
        os.close(os.open(os.path.join(self.modules, _TEXT_WAS_READ), os.O_CREAT, 0o600))

    def has_text_been_read(self) -> bool:
        return os.path.exists(os.path.join(self.modules, _TEXT_WAS_READ))

    @cached_property
    def _habits(self) -> frozenset[str]:
        return frozenset(self.habits or ())

    @cached_property
    def _noted(self) -> set[tuple[str, str]]:
        return set()

    @cached_property
    def _original_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{path}/" for path in self.originals)


def add_note(scratch: str, kind: str, text: str) -> None:
    """Add a line to this sandbox's notes. It is one write, so several processes can do so at once."""
    descriptor = os.open(os.path.join(scratch, _NOTES), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(descriptor, f"{json.dumps([kind, text])}\n".encode())
    os.close(descriptor)


def read_notes(scratch: str) -> list[list[str]]:
    """Return the kind and the text of each of this sandbox's notes."""
    path = os.path.join(scratch, _NOTES)
    if not os.path.exists(path):
        return []
    with open(path, "rb") as file:
        return [json.loads(line) for line in file.readlines()]


def note_opened_file(scratch: str, seen: set[str], event: str, arguments: tuple[Any, ...]) -> None:
    """Be an audit hook that notes each file which is opened for reading."""
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
        return
    with suppress(OSError):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path not in seen:
            seen.add(path)
            add_note(scratch, "opened", path)
