"""Recognise a peer's task by its files, without running any of them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from evolve.core.errors import UsageError

# Of several initial programs, ShinkaEvolve takes the one whose suffix comes first here.
_SUFFIXES = (".py", ".go", ".jl", ".rs", ".cpp", ".cc", ".cxx", ".cu", ".swift", ".json", ".f90")
_DEFINES_PROBLEM = re.compile(
    rb"(?m)^(def problem\(|problem *[=:]|(from|import) evolve\b|from .* import .*\bproblem\b)"
)
_DEFINES_EVALUATE = re.compile(rb"(?m)^(def |from .* import .*)?\bevaluate\b")
_WORDS_OF_A_SHINKA_SCRIPT = (b"program_path", b"results_dir", b"__main__")
_MOST_BYTES_READ = 2**20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Layout:
    """What one peer calls the files of a task."""

    peer: str  # The peer's name, as messages spell it.
    evaluator: str
    program_stem: str
    # The evaluator may lie in a folder with one of these names, within the task's.
    evaluator_folders: tuple[str, ...] = ()

    def task_folder(self, evaluator: Path) -> Path:
        """Return the folder of the task that has this evaluator, which is given by its full path."""
        folder = evaluator.parent
        return (
            folder.parent if folder.name in self.evaluator_folders and not self.programs(folder) else folder
        )

    def programs(self, folder: Path) -> list[Path]:
        """Return the initial programs in a folder, with the one that the peer would take first."""
        found = [path for path in sorted(folder.glob(f"{self.program_stem}.*")) if len(path.suffixes) == 1]
        if (folder / self.program_stem).is_dir():
            found.append(folder / self.program_stem)
        return sorted(found, key=_preference)

    def initial_program(self, folder: Path) -> str:
        """Return the name of the file or folder that the task starts from."""
        found = self.programs(folder)
        if not found:
            raise UsageError(
                f"The {self.peer} task in {folder} has no {self.program_stem}.py, or one in another "
                "language; name its program with --set program=FILE."
            )
        return found[0].name


OPENEVOLVE = Layout("OpenEvolve", evaluator="evaluator.py", program_stem="initial_program")
SHINKA = Layout("ShinkaEvolve", evaluator="evaluate.py", program_stem="initial")
SKYDISCOVER = Layout("SkyDiscover", "evaluate.sh", "initial_program", evaluator_folders=("evaluator", "eval"))


def _preference(program: Path) -> int:
    return _SUFFIXES.index(program.suffix) if program.suffix in _SUFFIXES else len(_SUFFIXES)


def recognise(path: Path) -> tuple[Layout, Path] | None:
    """Return a task's layout and its evaluator, if the path is the task's folder or that evaluator."""
    if path.is_dir():
        return _recognise_folder(path)
    if path.name == SKYDISCOVER.evaluator and path.is_file():
        return SKYDISCOVER, path
    if path.suffix.lower() != ".py" or path.name == "problem.py":
        return None
    code = _beginning(path)
    if _DEFINES_PROBLEM.search(code):
        return None
    if all(word in code for word in _WORDS_OF_A_SHINKA_SCRIPT):
        return SHINKA, path
    if _DEFINES_EVALUATE.search(code):
        # OpenEvolve takes an evaluator from any folder, but it builds no container.
        has_container = _is_skydiscovers(path.parent) and path.with_name("Dockerfile").is_file()
        return SKYDISCOVER if has_container else OPENEVOLVE, path
    return None


def _recognise_folder(folder: Path) -> tuple[Layout, Path] | None:
    """Recognise a folder by its evaluator. If it has both peers', its initial program decides."""
    # A task's helper module may be called problem.py too, so the file must really define a problem.
    if _defines_problem(folder / "problem.py"):
        return None
    with_evaluator = [layout for layout in (OPENEVOLVE, SHINKA) if (folder / layout.evaluator).is_file()]
    if not with_evaluator or _is_skydiscovers(folder):
        return _find_skydiscovers_evaluator(folder)
    with_program = [layout for layout in with_evaluator if layout.programs(folder)]
    layout = (with_program or with_evaluator)[0]
    return layout, folder / layout.evaluator


def _is_skydiscovers(folder: Path) -> bool:
    """Return whether this is the folder of a SkyDiscover task's evaluator."""
    evaluator = folder.resolve() / SKYDISCOVER.evaluator
    task_folder = SKYDISCOVER.task_folder(evaluator)
    return task_folder != evaluator.parent and bool(SKYDISCOVER.programs(task_folder))


def _find_skydiscovers_evaluator(folder: Path) -> tuple[Layout, Path] | None:
    """Find the evaluator in or below a folder. A script comes first, since SkyDiscover would run that."""
    places = [folder / name for name in SKYDISCOVER.evaluator_folders]
    if _is_skydiscovers(folder):
        places = [folder]
    files = [place / name for place in places for name in (SKYDISCOVER.evaluator, OPENEVOLVE.evaluator)]
    evaluator = next((file for file in (*files, folder / SKYDISCOVER.evaluator) if file.is_file()), None)
    has_own_problem = (folder / "problem.py").is_file() and not SKYDISCOVER.programs(folder)
    return (SKYDISCOVER, evaluator) if evaluator and not has_own_problem else None


def is_evaluator(path: Path) -> bool:
    """Return whether this path can be the EVALUATOR of a command's PROGRAM EVALUATOR."""
    return (path.is_file() or _is_skydiscovers(path)) and recognise(path) is not None


def is_program_and_evaluator(first: Path, second: Path) -> bool:
    """Return whether two arguments are PROGRAM EVALUATOR, rather than a problem and a program for it."""
    defines_problem = _defines_problem(first) or (first / "problem.py").is_file()
    first_is_program = first.exists() and not defines_problem and not recognise(first)
    return first_is_program and is_evaluator(second)


def program_assignment(program: str | Path, evaluator: Path) -> str:
    """Return the `--set` value that makes `program` the seed of the problem that `evaluator` defines."""
    layout, file = recognise(evaluator) or (OPENEVOLVE, evaluator)
    folder = layout.task_folder(file.parent.resolve() / file.name)
    return f"program={relative_to_task(program, folder)}"


def relative_to_task(file: str | Path, folder: Path) -> str:
    """Return the path of a file from the task's folder, so that it holds if the task is moved."""
    return os.path.relpath(Path(file).expanduser().resolve(), folder.resolve())


def _defines_problem(file: Path) -> bool:
    """Return whether the file is written in evolve's own format."""
    return _DEFINES_PROBLEM.search(_beginning(file)) is not None


def _beginning(file: Path) -> bytes:
    """Return the first part of a file, or nothing if it cannot be read."""
    try:
        with file.open("rb") as opened:
            return opened.read(_MOST_BYTES_READ).removeprefix(_BYTE_ORDER_MARK)
    except OSError:
        return b""
