"""Arguments through which a program answers: a list that it sorts in place, or a file that it writes.

A program works on copies, so it cannot spoil the evaluator's own data. A change comes back only for an
argument that the seed changed too. This runs on the evaluator's side.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from evolve.evaluators.stand_in import borrowed
from evolve.evaluators.stand_in.arrangement import Arrangement

Key = int | str  # An argument is known by its position or its keyword.

_CHANGEABLE = (list, dict, set, np.ndarray)
_LONGEST_PATH = 4096
_START_OF_A_PICKLE = b"\x80"


class _HandedFile:
    """A path that arrives as the same path in the program's sandbox, with the same content behind it."""

    def __init__(self, path: str | Path) -> None:
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        path = Path(self._path)
        content = path.read_bytes() if path.is_file() and not path.is_symlink() else None
        return borrowed.handed_file, (str(self._path), isinstance(self._path, str), content)


class Arguments:
    """The arguments of one call, with the keys of those whose changes the program is to report."""

    def __init__(self, arrangement: Arrangement, function: str, given: Iterable[tuple[Key, Any]]) -> None:
        self._arrangement = arrangement
        self._function = function
        self._given = dict(given)
        self.sent = dict(self._given)
        self.watched: list[Key] = []
        for key, value in self._given.items():
            if isinstance(value, str | Path):
                if not self._is_file(key, value):
                    continue
                self.sent[key] = _HandedFile(value)
            elif type(value) not in _CHANGEABLE:
                continue
            if arrangement.is_watching or arrangement.has(f"changes {function} {key}"):
                self.watched.append(key)

    def _is_file(self, key: Key, value: str | Path) -> bool:
        """Return whether this argument names a file for the program to read or to write."""
        arrangement = self._arrangement
        habit = f"takes a file {self._function} {key}"
        if not arrangement.is_watching and not arrangement.has(habit):
            return False
        text = str(value)
        if len(text) > _LONGEST_PATH or not text.isprintable() or not arrangement.is_in_task(text):
            return False
        could_be_written = os.path.splitext(text)[1][1:].isalpha() or os.path.isabs(text)
        has_a_folder = os.path.isdir(os.path.dirname(text) or ".")
        is_file = os.path.isfile(text) or (could_be_written and has_a_folder and not os.path.exists(text))
        return is_file and arrangement.allows(habit)

    def take_back(self, changed: Any, result: Any) -> None:
        """Make the changes that the program reports. Raise ValueError if the report makes no sense."""
        if type(changed) is not dict or not changed.keys() <= set(self.watched):
            raise ValueError("it reports a change to something else")
        arrangement = self._arrangement
        for key, new in changed.items():
            is_file = type(self.sent[key]) is _HandedFile
            # A function that has a result may only have used its argument as a place to work.
            is_the_answer = is_file or result is None or "changes" in arrangement.leeway
            if arrangement.is_watching and not is_the_answer:
                arrangement.note("could change")
            elif arrangement.allows(f"changes {self._function} {key}"):
                (self._write if is_file else _replace_content)(self._given[key], new)

    def _write(self, path: str | Path, content: Any) -> None:
        if type(content) is not bytes:
            raise ValueError("it reports a file that holds no bytes")
        if content.startswith(_START_OF_A_PICKLE):
            self._arrangement.note("obstacle", "the program answers with a pickle, which can hold code")
            return
        Path(path).write_bytes(content)


def _replace_content(old: Any, new: Any) -> None:
    if type(new) is not type(old):
        raise ValueError("it reports an argument that has changed its type")
    if type(old) is np.ndarray:
        np.copyto(old, new, casting="no")
    elif type(old) is list:
        old[:] = new
    else:
        old.clear()
        old.update(new)
