"""Find what a project's commands need besides its source: its Python, its dot files and installed parts."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from evolve.core.walking import is_folder_with
from evolve.edits import paths
from evolve.edits.languages import is_python

_ENVIRONMENT_NAMES = (".venv", "venv", ".env", "env")
# These may hold keys, or serve only an editor or a hosted service.
_DOT_FILES_LEFT_OUT = (
    ".npmrc", ".yarnrc*", ".pypirc", ".netrc", ".git-credentials", ".htpasswd", ".pgpass", ".ssh", ".aws",
    ".docker", ".kube", ".github", ".gitlab*", ".circleci", ".devcontainer", ".idea", ".vscode", ".yarn",
)  # fmt: skip
_MADE_BY_AN_INSTALL = ("_version.py", "version.py", "*.so")


def own_python(seed_folder: Path) -> Path | None:
    """Return the project's virtual environment, or else the active one. Return None for evolve's own."""
    in_repository = [seed_folder]
    for parent in seed_folder.parents:
        if (in_repository[-1] / ".git").exists():
            break
        in_repository.append(parent)
    else:
        in_repository = [seed_folder]
    places = [folder / name for folder in in_repository for name in _ENVIRONMENT_NAMES]
    if active := os.environ.get("VIRTUAL_ENV"):
        places.append(Path(active))
    for place in places:
        if is_folder_with(place.resolve(), "pyvenv.cfg", "conda-meta") and (place / "bin/python").exists():
            return None if place.samefile(sys.prefix) else place
    return None


def tracked_dot_files(seed_folder: Path, hidden: Sequence[Path]) -> list[Path]:
    """Return the dot files that git tracks, such as `.coveragerc`, without those that may hold keys."""
    found = []
    for name in _listed_by_git(seed_folder):
        file = seed_folder / name
        is_dot_file = any(part.startswith(".") for part in Path(name).parts)
        if not is_dot_file or paths.is_secret(name) or paths.matches(name, _DOT_FILES_LEFT_OUT):
            continue
        is_plain_file = file.is_file() and file.resolve() == file
        if is_plain_file and not any(file.is_relative_to(path) for path in hidden):
            found.append(file)
    return found


def installed_parts(seed_folder: Path, editable: Sequence[str]) -> list[Path]:
    """Return what an install has put into the repository, which a seed folder would otherwise leave out.

    That is `node_modules`, and the version files and extensions of a Python package. They are left out if
    any other code may change, since a build must then make them afresh.
    """
    parts = [folder for folder in [seed_folder / "node_modules"] if folder.is_dir()]
    if all(map(is_python, editable)):
        packages = {Path(name).parent for name in editable}
        for name in _listed_by_git(seed_folder, "--others", "--ignored", "--exclude-standard", "--directory"):
            if Path(name).parent in packages and paths.matches(name, _MADE_BY_AN_INSTALL):
                parts.append(seed_folder / name)
    return parts


def _listed_by_git(folder: Path, *options: str) -> list[str]:
    try:
        output = subprocess.run(["git", "ls-files", "-z", *options], cwd=folder, capture_output=True).stdout
    except OSError:  # Git is not installed.
        return []
    return [os.fsdecode(name) for name in output.split(b"\0") if name]
