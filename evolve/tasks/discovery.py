"""Find a problem in whichever format it is written. The rest of evolve calls only this module."""

import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from evolve.core.errors import Fault, UsageError, unknown
from evolve.tasks.installed_problem import (
    BUILT_IN,
    FIRST_VERSION,
    InstalledFormat,
    current,
    installed,
    is_built_in,
)
from evolve.tasks.openevolve import OpenEvolveFormat
from evolve.tasks.parameter_values import build, parameters, show
from evolve.tasks.peers.layout import is_evaluator, is_program_and_evaluator, program_assignment
from evolve.tasks.problem_file import ProblemFileFormat
from evolve.tasks.python_object import PythonObjectFormat, pickle_problem
from evolve.tasks.shinka import ShinkaFormat
from evolve.tasks.skydiscover import SkyDiscoverFormat
from evolve.tasks.task_format import Definition, Origin, TaskFormat, Unpickle

if TYPE_CHECKING:
    from evolve.core.settings import Settings

__all__ = [
    "BUILT_IN",
    "FIRST_VERSION",
    "FORMATS",
    "Definition",
    "Origin",
    "build",
    "current",
    "define",
    "find",
    "format_of",
    "installed",
    "is_built_in",
    "is_evaluator",
    "is_program_and_evaluator",
    "load",
    "origin_and_pickle",
    "parameters",
    "program_assignment",
    "settings_for",
    "show",
    "translate_flags",
]

# The first format that recognises a problem takes it. A peer's evaluator is a Python file too, so the
# peers come before problem files. A problem on disk wins over an installed one of the same name, so that
# a copy can be edited in place.
FORMATS: tuple[TaskFormat, ...] = (
    OpenEvolveFormat(),
    ShinkaFormat(),
    SkyDiscoverFormat(),
    ProblemFileFormat(),
    InstalledFormat(),
    PythonObjectFormat(),
)


def find(reference: Any) -> Origin:
    """Return the origin of the problem that the user gave as a name, a path or a Python object."""
    if isinstance(reference, str | os.PathLike):
        reference = Path(reference).expanduser()
    for task_format in FORMATS:
        origin = task_format.recognise(reference)
        if origin:
            return origin
    raise _not_found(reference)


def _not_found(reference: Any) -> UsageError:
    """Return the error for a reference that no format recognises."""
    if not isinstance(reference, Path):
        return UsageError(f"The problem must be a name, a path or a Problem, not {type(reference).__name__}.")
    if reference.is_dir():
        return UsageError(
            f"The folder {reference} has no problem.py, and no evaluator of a peer's; "
            "`evolve new DIR` writes a problem to start from."
        )
    if reference.suffix or len(reference.parts) > 1:
        return UsageError(f"There is no problem folder or .py file at {reference}.")
    return unknown("problem or folder", str(reference), installed())


def origin_and_pickle(reference: Any) -> tuple[Origin, bytes | None]:
    """Return a problem's origin, and its pickle if the problem is a Python object."""
    origin = find(reference)
    pickled = pickle_problem(reference) if format_of(origin).is_pickled else None
    return origin, pickled


def format_of(origin: Origin) -> TaskFormat:
    """Return the format in which this problem is written."""
    for task_format in FORMATS:
        if task_format.kind == origin.kind:
            return task_format
    raise Fault(f"This release of evolve does not know the task format {origin.kind!r}; upgrade it.")


def load(origin: Origin, unpickle: Unpickle | None = None) -> Definition:
    """Run the problem's code, and return what it defines. Only a pickled problem needs `unpickle`."""
    return format_of(origin).load(origin, unpickle)


def define(origin: Origin) -> tuple[ModuleType, Any]:
    """Run the code of a problem that is not pickled, and return its module and its `problem`."""
    definition = load(origin)
    assert definition.module
    return definition.module, definition.problem


def translate_flags(origin: Origin, flags: dict[str, Any]) -> dict[str, Any]:
    """Return the user's flags for this problem in the form that `Settings.changed` takes."""
    return format_of(origin).translate_flags(origin, flags)


def settings_for(origin: Origin, flags: dict[str, Any]) -> tuple["Settings", list[str]]:
    """Return the user's settings laid over those that come with the problem, and notes for the user."""
    from evolve.core.settings import Settings

    flags = translate_flags(origin, flags)
    chosen = Settings().changed(flags)
    defaults = format_of(origin).default_settings(origin, chosen)
    if defaults.values:
        chosen = Settings().changed(defaults.values).changed(flags)
    return chosen, list(defaults.notes)
