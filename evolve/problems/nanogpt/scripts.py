"""Find out which files a user's own training script needs. Candidates see no others of its folder.

That folder often holds the data as well, and a candidate must not find the validation tokens there.
"""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evolve import UsageError
from evolve.problems.nanogpt.runner import DRIVER

HARNESS = "evolve_harness"
SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".ptx", ".yaml", ".yml", ".toml")


@dataclass(frozen=True)
class UserScript:
    """A training script, with what lies beside it."""

    path: Path
    unneeded: list[Path]  # The script does not need these files and folders beside it.
    is_distributed: bool


def examine(path: Path) -> UserScript:
    """Read a script and the modules beside it that it imports, or raise UsageError if it cannot be a seed."""
    path = path.resolve()
    if not path.is_file() or path.suffix != ".py":
        raise UsageError(f"There is no Python script at {path}; name the file that torchrun would start.")
    entries = set(path.parent.iterdir())
    needed = {path}
    unread = [path]
    words: set[str] = set()
    while unread:
        words.update(_words_in(unread.pop()))
        for entry in entries - needed:
            modules = _modules_if_needed(entry, words)
            if modules is not None:
                needed.add(entry)
                unread += modules
    if HARNESS not in words:
        raise UsageError(
            f"The script {path} does not import {HARNESS}; "
            "change the lines that docs/nanogpt.md lists under 'Your own script'."
        )
    for entry in needed:
        if entry.name in DRIVER:
            raise UsageError(f"The name of {entry} is taken by a file of the harness; rename that file.")
    unneeded = [entry for entry in entries - needed if not _leads_to_python(entry)]
    for package in filter(Path.is_dir, needed):
        files = filter(Path.is_file, package.rglob("*"))
        unneeded += [file for file in files if file.suffix not in SOURCE_SUFFIXES]
    return UserScript(path, sorted(unneeded), is_distributed="init_process_group" in words)


def _modules_if_needed(entry: Path, words: set[str]) -> list[Path] | None:
    """Return the Python files that make up an entry of the folder, or None if no word asks for the entry."""
    if entry.is_dir():
        is_imported = f"import {entry.name}" in words
        modules = sorted(entry.rglob("*.py")) if is_imported else []
        return modules or None
    if entry.suffix == ".py":
        return [entry] if {entry.name, f"import {entry.stem}"} & words else None
    return [] if entry.suffix in SOURCE_SUFFIXES and entry.name in words else None


def _words_in(file: Path) -> Iterator[str]:
    """Yield "import NAME" for each import in a file, and also its names and the ends of its paths."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"The file {file} cannot be read as Python: {error}.") from None
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                for alias in names:
                    yield from _imported(alias.name)
            case ast.ImportFrom(str(module)):
                yield from _imported(module)
            case ast.Constant(str(text)):
                yield text.rpartition("/")[2]
            case ast.Attribute(attr=name) | ast.Name(id=name):
                yield name


def _imported(module: str) -> tuple[str, str]:
    package = module.partition(".")[0]
    return package, f"import {package}"


def _leads_to_python(entry: Path) -> bool:
    """Return whether this interpreter or its libraries lie here, in which case it must not be hidden."""
    prefixes = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    return any(prefix.is_relative_to(entry.resolve()) for prefix in prefixes)
