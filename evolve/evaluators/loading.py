"""Load a problem in the scorer process, and find its seed and the files that candidates may see."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.problem import Limits, Problem, Scorer, Stage
from evolve.core.records import MAIN
from evolve.core.text import read_text
from evolve.edits.languages import is_python
from evolve.evaluators import unpickling
from evolve.evaluators.environments import Environment
from evolve.evaluators.layout import Layout
from evolve.evaluators.messages import LoadProblem, UsedFiles
from evolve.evaluators.repository import Repository
from evolve.evaluators.sandbox.roots import libraries
from evolve.evaluators.tracking import FileTracker
from evolve.tasks import discovery


class LoadedProblem:
    """A problem whose code has been run, with its seed and the files that its scores depend on."""

    def __init__(self, request: LoadProblem) -> None:
        self.origin = request.origin
        sys.path[:] = request.import_path
        self._tracker = FileTracker()
        self.file, self.problem, self.parameters = _run_problems_code(request)

        self.seed_path = (self.problem.folder / self.problem.seed).resolve()
        # A campaign keeps its own copy of the seed, so that file matters only if the problem read it too.
        self._untracked = None if self._tracker.has_read(self.seed_path) else self.seed_path
        self._own_paths = self._find_own_paths()
        self.granted = self._find_granted_files()
        self.hidden = self._find_hidden_paths(request)
        self._used_while_loading = self._find_files_used_while_loading()

        self.repository = self._open_seed_folder()
        self.seed_files = self._read_seed(request.seed)
        self.fixed_files = self.repository.fixed if self.repository else []
        self.original = dict(request.original or self.seed_files)
        self.environment = self._find_environment()
        self.newly_used_files()  # No score depends on what was read just now, so this report is dropped.
        self._check_granted_names()

    @property
    def limits(self) -> Limits:
        assert isinstance(self.problem.limits, Limits)
        return self.problem.limits

    @property
    def stages(self) -> dict[str, Stage]:
        """Return the problem's stages by the names under which the engine asks for them."""
        return {f"stage {number}": stage for number, stage in enumerate(self.problem.stages, 1)}

    def scorer_named(self, name: str) -> tuple[Scorer, bool]:
        """Return the scorer with this name, and whether it is a private stage."""
        stage = self.stages.get(name)
        if stage:
            return stage.score, bool(stage.private)
        return getattr(self.problem, name), False

    def layout(self) -> Layout:
        """Return where the seed's files lie, with those that a candidate may and may not read."""
        hidden = [str(path) for path in self.hidden]
        if self.repository is None:
            seed_name = "" if self.seed_path.is_dir() else Path(self.problem.seed).name
            return Layout(seed_name, granted=self.granted, hidden=hidden)
        return Layout(
            seed_folder=str(self.seed_path),
            fixed=self.fixed_files,
            patterns=list(self.repository.patterns),
            marked=self.repository.marked,
            granted=self.granted,
            hidden=hidden,
        )

    def dependencies(self) -> UsedFiles:
        """Return the files that scores are known to depend on before any evaluation, and those written."""
        read = [*self._used_while_loading.read, *self.granted.values()]
        if self.file:
            read.append(str(self.file))
        fixed_paths = [self.seed_path / name for name in self.fixed_files]
        read += [str(path) for path in fixed_paths if not path.is_symlink()]
        return UsedFiles(read, self._used_while_loading.written)

    def newly_used_files(self) -> UsedFiles:
        """Return the files that the problem's code has used since this was last called."""
        return self._tracker.report(self._own_paths, self._untracked)

    def _find_own_paths(self) -> list[Path]:
        """Return the problem's own folders and its file. A lone module among the libraries has no folder."""
        folders = {self.problem.folder.resolve()}
        if self.file:
            folders.add(self.file.parent)
        is_installed = discovery.format_of(self.origin).is_installed
        library_folders = {path.resolve() for path in libraries(own=() if is_installed else folders)}
        own_paths = list(folders - library_folders)
        if self.file:
            own_paths.append(self.file)
        return own_paths

    def _find_hidden_paths(self, request: LoadProblem) -> list[Path]:
        """Return what candidates must not read: the problem's code, and what it or the engine hides."""
        return [
            *self._own_paths,
            *discovery.format_of(self.origin).package_paths(self.origin),
            *(Path(path) for path in request.hidden),
            *(self.problem.folder / path for path in self.problem.hidden),
        ]

    def _find_files_used_while_loading(self) -> UsedFiles:
        """Return the files that the problem's code has used so far.

        A file that a parameter names is included wherever it lies, even in a temporary folder or among the
        libraries.
        """
        named = []
        for path in _paths_among(self.parameters):
            named += [str(file) for file in self._tracker.read_at(path)]
        used = self.newly_used_files()
        return UsedFiles([*used.read, *named], used.written)

    def _find_granted_files(self) -> dict[str, str]:
        """Return the full path of each entry of `files=`, by the name under which a candidate finds it."""
        granted: dict[str, str] = {}
        for entry in map(Path, self.problem.files):
            path = self._resolve_granted(entry)
            name = self._name_in_sandbox(entry, path)
            names_another_file = name in granted and granted[name] != str(path)
            if name == MAIN or names_another_file:
                raise UsageError(f"The name {name} in files= is taken; rename that file.")
            granted[name] = str(path)

        def lies_in_granted_folder(name: str) -> bool:
            return any(str(parent) in granted for parent in Path(name).parents)

        return {name: path for name, path in granted.items() if not lies_in_granted_folder(name)}

    def _resolve_granted(self, entry: Path) -> Path:
        """Return the full path of an entry of `files=`. It must exist, and must not hold the scorer."""
        path = (self.problem.folder / entry.expanduser()).resolve()
        if not path.exists():
            raise UsageError(f"The entry {entry} of files= does not exist at {path}.")
        scorers_place = self.file or self.problem.folder.resolve()
        if scorers_place.is_relative_to(path):
            raise UsageError(f"The entry {entry} of files= would show the scorer; name only the data files.")
        return path

    def _name_in_sandbox(self, entry: Path, path: Path) -> str:
        """Return the name under which a candidate finds a file that `files=` grants to it.

        A file in the seed folder or the problem's folder keeps its relative path. A file from elsewhere keeps
        only the last part of its path.
        """
        has_separate_seed = bool(self.problem.seed) and self.seed_path != self.problem.folder.resolve()
        if has_separate_seed and self.seed_path in path.parents:
            return str(path.relative_to(self.seed_path))
        if entry.is_absolute() or ".." in entry.parts or "~" in entry.parts:
            return entry.name
        return str(entry)

    def _check_granted_names(self) -> None:
        """Refuse a granted file or folder that would take the place of one of the seed's files."""
        seed_names = [*self.seed_files, *self.fixed_files]
        for name, path in self.granted.items():
            if any(Path(seed_name).is_relative_to(name) for seed_name in seed_names):
                raise UsageError(f"The name {name} of {path} in files= is one of the seed's; leave it out.")

    def _open_seed_folder(self) -> Repository | None:
        """Return the seed's repository if the seed is a folder, and otherwise None."""
        if not self.problem.seed or not self.seed_path.is_dir():
            return None
        if self.seed_path == self.problem.folder.resolve():
            raise UsageError(
                f"The seed folder {self.seed_path} would show the scorer; "
                "give the program a folder of its own."
            )
        return Repository(self.seed_path, self.problem.editable, self.hidden)

    def _find_environment(self) -> Environment | None:
        if not self.problem.python:
            return None
        return Environment.of(self.problem.folder / Path(self.problem.python).expanduser(), self.seed_path)

    def _read_seed(self, known_text: str | None) -> dict[str, str]:
        """Return the seed's files by name. A lone Python file is always named program.py."""
        if self.repository:
            return self.repository.read()
        name = Path(self.problem.seed).name
        if not name or is_python(name.lower()):
            name = MAIN
        return {name: known_text or read_text(self.seed_path, "seed program")}


def _run_problems_code(request: LoadProblem) -> tuple[Path | None, Problem, dict[str, Any]]:
    """Return the file that defines the problem if there is one, the problem, and all of its parameters."""

    def unpickle() -> Any:
        assert request.pickled is not None
        return unpickling.load(request.pickled, request.moves)

    definition = discovery.load(request.origin, unpickle)
    file = definition.file
    problem, parameters = discovery.build(definition.problem, request.parameters, request.former_parameters)
    if file is None and request.root:
        # On a node of a cluster, a pickled problem still names its folder on the engine's machine.
        problem = replace(problem, folder=Path(request.root, *problem.folder.parts[1:]))
    return file, problem, parameters


def _paths_among(parameters: Mapping[str, Any]) -> list[Path]:
    """Return the parameters that are paths, and those that are text but name a file."""
    paths = [value for value in parameters.values() if isinstance(value, Path)]
    texts = [os.path.expanduser(value) for value in parameters.values() if isinstance(value, str)]
    paths += [Path(text) for text in texts if os.path.isfile(text)]
    return [path.resolve() for path in paths]
