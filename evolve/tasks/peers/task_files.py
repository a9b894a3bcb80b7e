"""Choose the files that a peer's evaluator finds beside itself.

Each evaluation gets its own copy of the task's folder to read and write. Small files are copied into it,
large ones are linked read-only, and private ones are left out.
"""

import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from evolve.core.errors import UsageError
from evolve.core.walking import SIGNS_OF_CLUTTER, is_clutter
from evolve.edits.paths import is_secret
from evolve.tasks.task_format import YAML_SUFFIXES

# A file is copied if it has at most LARGEST_COPY bytes, and all the copies stay within ALL_COPIES bytes.
LARGEST_COPY = 2**20
ALL_COPIES = 2**24
# A folder with more files than this is linked whole, if nothing in it must be hidden.
MOST_FILES_OF_A_COPIED_FOLDER = 200
# A task with more entries or more links than this is refused.
MOST_ENTRIES = 100_000
MOST_LINKS = 2_000

# Beside the clutter of any project, a task's folder may hold the logs and output of a peer's earlier runs.
_LEFT_OUT = re.compile(
    r"node_modules|runs|openevolve_output.*|skydiscover_output.*|results_\d.*|nohup\.out|.*\.(log|pyc)"
)
# A folder that holds one of these is a Python environment or a search's output, and no part of the task.
_MARKS_OF_OTHER_FOLDERS = (*SIGNS_OF_CLUTTER, "bench.json", "programs.sqlite")
_CODE_ENDINGS = (".py", ".sh", "Makefile")
# A compiler finds files with these suffixes by itself, even if no code names them.
_COMPILED_SUFFIXES = ("", ".h", ".hpp", ".c", ".cpp", ".cu", ".rs", ".toml")
_LISTS_A_FOLDER = re.compile(rb"\b(r?glob|listdir|iterdir|scandir|walk|copytree)\(")
_API_KEY = re.compile(
    rb"""(?i)(api_key(?:["']?[ \t]*:[ \t]*|=))("[^"\n]*"|'[^'\n]*'|\$\{\w+\}|[^\s,;}"']+)"""
)


class TaskFiles:
    """The files of one task, sorted into those that are copied and those that are linked."""

    def __init__(self, folder: Path, essential: Sequence[Path], extra: Iterable[Path]) -> None:
        """Collect the files of `folder`.

        The `essential` paths are copied whatever their size. The `extra` paths are those that the user
        added, because they lie outside the folder or would be left out.
        """
        # For each full path, this has the file's content and whether the file is executable.
        self.copied: dict[str, tuple[bytes, bool]] = {}
        self.linked: list[Path] = []
        self.folders: list[str] = []
        self._folder = folder
        self._essential = essential
        self._bytes_left = ALL_COPIES
        self._entries_seen = 0
        for file in essential:
            if file.is_file():
                self._copy(file)
        for path in (folder, *extra):
            if not path.exists():
                raise UsageError(f"The entry {path} of files does not exist; it is relative to {folder}.")
            self._add(path)
        # This is all of the task's code as one text, in which to look for the names of files.
        self.code = b"\n".join(
            data for name, (data, _) in self.copied.items() if name.endswith(_CODE_ENDINGS)
        )

    def report_unused(self, evaluator: Path, seed: Path) -> None:
        """Tell the scorer which of the copied files no score depends on.

        Otherwise a change to one of them, such as a patch to the initial program, would stop a resume.
        """
        for name in self.copied.keys() - {str(evaluator)}:
            if self._is_unused(Path(name)) or seed in Path(name).parents:
                sys.audit("evolve.unread", name)

    def _is_unused(self, file: Path) -> bool:
        """Return whether a file lies beside the evaluator and no code names it, as with notes or output."""
        if file.parent != self._folder or file.suffix in (*_COMPILED_SUFFIXES, *YAML_SUFFIXES):
            return False
        if _LISTS_A_FOLDER.search(self.code):
            return False
        # Code may fill in a number in the name, and it imports a module without the ".py".
        start_of_name = re.split(r"\d|\.py$", file.name)[0]
        return os.fsencode(start_of_name) not in self.code

    def _add(self, path: Path) -> None:
        if str(path) in self.copied or not os.access(path, os.R_OK):
            return
        if path.is_file():
            self._add_file(path)
        elif path.is_dir():
            self._add_folder(path)

    def _add_file(self, file: Path) -> None:
        is_small = file.stat().st_size <= min(LARGEST_COPY, self._bytes_left)
        may_hold_a_key = file.suffix in YAML_SUFFIXES  # Only a copy can have that taken out.
        if is_small or may_hold_a_key or self._is_essential(file):
            self._copy(file)
        else:
            self.linked.append(file)

    def _add_folder(self, folder: Path) -> None:
        """Link a large folder whole if that is safe, and otherwise add what it holds one by one."""
        holds_the_task = self._folder.is_relative_to(folder.resolve())
        count = None if holds_the_task or self._is_essential(folder) else self._count_if_harmless(folder)
        if count is not None and count > MOST_FILES_OF_A_COPIED_FOLDER:
            self.linked.append(folder)
            return
        self.folders.append(str(folder))
        for child in self._entries(folder):
            is_unwanted = is_clutter(child) or _LEFT_OUT.fullmatch(child.name) or _is_private(child)
            if not is_unwanted and not _is_link_to_an_ancestor(child):
                self._add(child)

    def _is_essential(self, path: Path) -> bool:
        """Return whether the path lies in something that must be copied, or holds such a thing."""
        return any(path.is_relative_to(each) or each.is_relative_to(path) for each in self._essential)

    def _count_if_harmless(self, folder: Path) -> int | None:
        """Return the number of files under a folder, or None if a candidate must not see one of them."""
        total = 0
        for child in self._entries(folder):
            if (
                is_secret(child.name)
                or child.name in _MARKS_OF_OTHER_FOLDERS
                or child.suffix in YAML_SUFFIXES
            ):
                return None
            is_folder = child.is_dir() and not child.is_symlink()
            count = self._count_if_harmless(child) if is_folder else 1
            if count is None:
                return None
            total += count
        return total

    def _entries(self, folder: Path) -> list[Path]:
        entries = sorted(folder.iterdir())
        self._entries_seen += len(entries)
        if self._entries_seen > MOST_ENTRIES or len(self.linked) > MOST_LINKS:
            raise UsageError(f"{self._folder} holds too many files; give the task a folder of its own.")
        return entries

    def _copy(self, file: Path) -> None:
        data = file.read_bytes()
        if file.suffix in (*YAML_SUFFIXES, ".sh"):  # OpenEvolve's settings or a launch script may hold a key.
            data = _API_KEY.sub(rb"\1null", data)
        is_executable = bool(file.stat().st_mode & stat.S_IXUSR)
        self.copied[str(file)] = (data, is_executable)
        self._bytes_left -= len(data)


def _is_private(path: Path) -> bool:
    if path.is_dir():
        return any((path / mark).exists() for mark in _MARKS_OF_OTHER_FOLDERS)
    return is_secret(path.name)


def _is_link_to_an_ancestor(path: Path) -> bool:
    return path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
