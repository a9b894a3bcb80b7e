"""Read a task folder in GPU MODE's format. None of its code runs here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evolve import UsageError

SETTINGS_FILE = "task.yml"
REFERENCE = "reference.py"
SUBMISSION = "submission.py"
RANKINGS = ("last", "mean", "geom")  # The first is GPU MODE's default.
_SUBMISSION_SOURCE = "@SUBMISSION@"

# These are the arguments of one call of `generate_input`.
Arguments = dict[str, Any]


@dataclass(frozen=True)
class Folder:
    """What a task folder holds."""

    path: Path
    description: str
    files: dict[str, str]  # These lie beside a submission when it runs. They are texts, by their names there.
    reference_path: Path
    tests: list[Arguments]
    benchmarks: list[Arguments]
    ranking: str


def is_folder(path: Path) -> bool:
    """Return whether a user means a task folder by this path, which may also be that of its `task.yml`."""
    return path.is_dir() or path.name == SETTINGS_FILE


def read(path: Path) -> Folder:
    """Read a task folder, or raise UsageError if it is not one that can be used."""
    file = path / SETTINGS_FILE if path.is_dir() else path
    try:
        settings = yaml.safe_load(file.read_bytes())
    except FileNotFoundError:
        raise UsageError(f"The folder {file.parent} has no {SETTINGS_FILE}, so it is no task.") from None
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"{file} cannot be read: {' '.join(str(error).split())}.") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{file} must hold the keys files, tests and benchmarks.")
    language = settings.get("lang", "py")
    if language != "py":
        raise UsageError(f"In {file}, lang is {language!r}, and evolve runs only tasks whose lang is 'py'.")
    if settings.get("multi_gpu"):
        raise UsageError(f"{file} sets multi_gpu, and evolve runs only tasks for one GPU.")
    ranking = settings.get("ranking_by", RANKINGS[0])
    if ranking not in RANKINGS:
        raise UsageError(f"In {file}, ranking_by must be one of {', '.join(RANKINGS)}, not {ranking!r}.")
    paths = _paths(file, settings)
    benchmarks = _mappings(file, settings, "benchmarks")
    return Folder(
        path=file.parent,
        description=str(settings.get("description") or ""),
        files={name: _text(source, file) for name, source in paths.items()},
        reference_path=paths[REFERENCE],
        tests=_mappings(file, settings, "tests") if settings.get("tests") else benchmarks,
        benchmarks=benchmarks,
        ranking=ranking,
    )


def _mappings(file: Path, settings: dict[str, Any], key: str) -> list[Arguments]:
    """Return the list of mappings under a key."""
    entries = settings.get(key)
    if not entries or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"In {file}, {key} must be a list of one or more mappings.")
    return entries


def _paths(file: Path, settings: dict[str, Any]) -> dict[str, Path]:
    """Return the path of each of the task's files by its name, apart from GPU MODE's own harness."""
    paths = {}
    for entry in _mappings(file, settings, "files"):
        name = entry.get("name")
        source = entry.get("source")
        if not isinstance(name, str) or not isinstance(source, str) or Path(name).name != name:
            raise UsageError(f"In {file}, each of the files needs a plain name and a source, unlike {entry}.")
        if source != _SUBMISSION_SOURCE and name != "eval.py":
            paths[name] = file.parent / source
    if REFERENCE not in paths:
        raise UsageError(f"{file} lists no {REFERENCE} among its files.")
    return paths


def _text(path: Path, file: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not text in UTF-8"
        raise UsageError(f"{file} lists {path}, which cannot be read: {reason}.") from None
