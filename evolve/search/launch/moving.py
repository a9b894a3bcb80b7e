"""Follow a project that was copied or moved together with its campaign.

A campaign stores absolute paths. If its folder is no longer where it was, and files that it used lie
in the same places relative to it as before, then those files are the ones to use.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evolve.core import plugins
from evolve.core.settings import Settings
from evolve.store import Reader
from evolve.store import folder as folders
from evolve.tasks.discovery import Origin, current, format_of


@dataclass(frozen=True)
class Move:
    """The old and the new place of a project's top folder. They are equal if it has not moved."""

    old: Path = Path("/")
    new: Path = Path("/")

    @classmethod
    def detect(cls, was: Path, now: Path, files: Iterable[Path]) -> "Move":
        """Work out which folder was moved, given that the campaign's folder went from `was` to `now`.

        The parents of both paths are compared level by level. Each of `files` is looked for under the new
        counterpart of the nearest old parent that held it. The highest level at which a file is found is the
        move.
        """
        remaining = [_real(file) for file in files]
        widest = cls()
        for old, new in zip(was.resolve().parents, now.resolve().parents, strict=False):
            inside = [file for file in remaining if file.is_relative_to(old)]
            remaining = [file for file in remaining if file not in inside]
            if old != new and any((new / file.relative_to(old)).exists() for file in inside):
                widest = cls(old, new)
        return widest

    def __bool__(self) -> bool:
        return self.old != self.new

    def path(self, path: str | Path) -> Path:
        """Return the copy of this file or folder, or the path itself if it was left behind."""
        if self and _real(path).is_relative_to(self.old):
            copy = self.new / _real(path).relative_to(self.old)
            if copy.exists():
                return copy
        return Path(path)

    def origin(self, origin: Origin) -> Origin:
        """Return a stored origin with the address that its problem has today."""
        if os.path.isabs(origin.address):
            return replace(origin, address=str(self.path(origin.address)))
        return current(origin)

    def parameters(self, values: Mapping[str, Any], cwd: Path, used: Collection[Path]) -> dict[str, Any]:
        """Return a problem's parameters, with those that name a file that has moved naming its copy.

        A text counts as a path only if it names one of the files in `used`, or a folder above one.
        """
        return {name: self._parameter(value, cwd, used) for name, value in values.items()}

    def _parameter(self, value: Any, cwd: Path, used: Collection[Path]) -> Any:
        """Return one parameter's value as it must be given today."""
        # A text with no letter or digit, such as ".", is not taken for a path.
        if not self or not isinstance(value, str) or not re.search(r"\w", value):
            return value
        typed = os.path.expanduser(value)
        old_path = _real(cwd / typed)
        if not any(file.is_relative_to(os.path.realpath(old_path)) for file in used):
            return value
        new_path = self.path(old_path)
        still_leads_there = _real(self.path(cwd) / typed) == new_path
        return value if still_leads_there else str(new_path)

    def settings(self, settings: Settings, cwd: Path, used: Collection[Path]) -> Settings:
        """Return the settings with each path in them as it is today."""
        return replace(
            settings,
            set=self.parameters(settings.set, cwd, used),
            program=tuple(map(self.path, settings.program)),
            population=settings.population and self.path(settings.population),
            prompts=settings.prompts and self.path(settings.prompts),
            operators=tuple(plugins.relocated(name, self.path) for name in settings.operators),
            policy=settings.policy and plugins.relocated(settings.policy, self.path),
        )


def _real(path: str | Path) -> Path:
    """Resolve the links among a path's folders. The file itself may be a link that was copied as one."""
    path = Path(os.path.abspath(path))
    return Path(os.path.realpath(path.parent), path.name)


def files_of(settings: Settings) -> list[Path]:
    """Return the user's files and folders that these settings name."""
    plugin_files = [plugins.file_of(name) for name in (*settings.operators, settings.policy or "")]
    return [path for path in (*plugin_files, *settings.program, settings.prompts) if path]


@dataclass(frozen=True)
class Located:
    """What a stored campaign says of its problem and its settings, with each path as it is today."""

    move: Move
    origin: Origin
    settings: Settings
    cwd: Path
    import_path: list[str]
    parameters: Mapping[str, str]
    dependencies: dict[str, str | None]
    # Every move so far, as [old, new]. A pickled problem is never rewritten, so its paths need them all.
    moves: list[list[str]]


def locate(reader: Reader) -> Located:
    """Find out whether a stored campaign has moved, and return where all that it uses is today."""
    launches = reader.launches()
    settings = Settings().changed(launches[-1]["settings"])
    origin = Origin(**reader.fact("origin"))
    cwd = Path(reader.fact("cwd"))
    import_path = reader.fact("path") or []
    dependencies = reader.dependencies()

    used = [Path(name) for name in dependencies if os.path.isabs(name)]
    if os.path.isabs(origin.address):
        problem_file = Path(origin.address)
        used.append(problem_file)
        used += [problem_file.parent / name for name in dependencies]
    elif format_of(origin).is_pickled:
        # A pickled problem's folder is not stored. It is usually the script's folder, or else the working
        # directory.
        seed_names = (reader.fact("original") or {}).get("renamed", {}).values()
        for folder in (*import_path[:1], cwd):
            used += [Path(folder, name) for name in (*dependencies, *seed_names)]

    was = reader.fact("folder")
    if not was:  # The first release did not store the campaign's folder, but it was --out or lay in runs/.
        was = launches[0]["settings"]["out"] or cwd / folders.RUNS / reader.folder.name
    move = Move.detect(Path(was), reader.folder, [*used, *files_of(settings)])

    moves = list(reader.fact("moves") or ())
    if move:
        moves.append([str(move.old), str(move.new)])
    moved_dependencies = {}
    for name, digest in dependencies.items():
        name_today = str(move.path(name)) if os.path.isabs(name) else name
        moved_dependencies[name_today] = digest
    return Located(
        move=move,
        origin=move.origin(origin),
        settings=move.settings(settings, cwd, used),
        cwd=move.path(cwd),
        import_path=[str(move.path(entry)) for entry in import_path],
        parameters=move.parameters(reader.spec().parameters, cwd, used),
        dependencies=moved_dependencies,
        moves=moves,
    )
