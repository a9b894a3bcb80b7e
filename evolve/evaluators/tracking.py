"""Notice which files the scorer process reads and writes, since its scores depend on those that it reads."""

import os
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from evolve.evaluators.messages import UsedFiles
from evolve.evaluators.sandbox.roots import libraries

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "/run", "/var/cache", "~/.cache", "~/.config")


class FileTracker:
    """A record of every file that this process opens from Python, and of every module that it imports."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._module_count = len(sys.modules)
        self._libraries = _library_folders()
        self._reported: set[str] = set()
        engines_modules()  # These must be known before the problem imports any others.
        system_folders = (*_SYSTEM_FOLDERS, tempfile.gettempdir())
        self._system_folders = [Path(folder).expanduser().resolve() for folder in system_folders]
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Note one of Python's audit events, if it is about a file."""
        if event == "open":
            file, _mode, flags = arguments
            if isinstance(file, int):  # It is a descriptor, which has no name.
                return
            files = self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read
            files.add(_absolute(file))
        elif event == "os.rename":
            destination = arguments[1]
            self._written.add(_absolute(destination))
        elif event == "evolve.unread":  # The problem only passed this file on, and no score rests on it.
            self._read.discard(arguments[0])

    def has_read(self, path: Path) -> bool:
        """Return whether this file has been read since the last report."""
        return path in self._resolved_reads()

    def read_at(self, path: Path) -> list[Path]:
        """Return this file if it was read, or those that were read directly inside this folder."""
        return [file for file in self._resolved_reads() if path in (file, file.parent) and file.is_file()]

    def _resolved_reads(self) -> set[Path]:
        return {Path(file).resolve() for file in self._read if not file.endswith(".pyc")}

    def report(self, own_paths: Iterable[Path], ignored: Path | None) -> UsedFiles:
        """Return the files that were used since the last report. A read file is reported only once.

        All that lies in the problem's `own_paths` counts. Elsewhere, libraries and system files do not.
        """
        modules = self._module_files_if_changed()
        newly_read = (self._read | modules) - self._reported
        written = self._written
        self._reported |= newly_read
        self._read = set()
        self._written = set()
        if not newly_read and not written:
            return UsedFiles(read=[], written=[])

        own = [path.resolve() for path in own_paths]
        code = {Path(file).resolve() for file in newly_read & modules}
        used = UsedFiles(read=[], written=[])
        for file in newly_read:
            if file.endswith(".pyc") or not os.path.isfile(file):
                continue
            path = Path(file).resolve()
            if path != ignored and self._counts(path, own, is_code=path in code):
                used.read.append(str(path))
        for file in written:
            path = Path(file).resolve()
            if self._counts(path, own, is_code=False):
                used.written.append(str(path))
        return used

    def _module_files_if_changed(self) -> set[str]:
        """Return the files of the imported modules, or none if their number is as it was last time."""
        if len(sys.modules) == self._module_count:
            return set()
        self._module_count = len(sys.modules)
        return _module_files()

    def _counts(self, path: Path, own: list[Path], is_code: bool) -> bool:
        """Return whether the file is one that scores are taken to depend on.

        The nearest enclosing folder that is known decides, since a `.venv` may lie in the problem's folder.
        """
        for folder in (path, *path.parents):
            if folder in own:
                return True
            if folder in self._libraries:
                return False
            if folder in self._system_folders and not is_code:
                return False
        return True


def _library_folders() -> list[Path]:
    return [folder.resolve() for folder in (*libraries(), Path(__file__).parents[1])]


@cache
def engines_modules() -> dict[str, object]:
    """Return the modules of evolve and its libraries that were imported when this was first called.

    There are hundreds, which would be slow to examine, and no score is taken to depend on them.
    """
    prefixes = tuple(f"{folder}{os.sep}" for folder in _library_folders())
    files = {name: _file_of(module) for name, module in sys.modules.items()}
    return {name: sys.modules[name] for name, file in files.items() if not file or file.startswith(prefixes)}


def _module_files() -> set[str]:
    """Return the files of the imported modules that are not the engine's."""
    known = engines_modules()
    others = [module for name, module in list(sys.modules.items()) if known.get(name) is not module]
    return {file for file in map(_file_of, others) if file}


def _file_of(module: object) -> str | None:
    file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
    return file if isinstance(file, str) and os.path.isabs(file) else None


def _absolute(file: Any) -> str:
    return os.path.abspath(os.fsdecode(file))
