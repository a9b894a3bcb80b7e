"""A project's own Python, with which a scorer's commands run in place of evolve's."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.edits.paths import is_secret
from evolve.evaluators.sandbox import roots

# The interpreter runs this to say where its files are. An editable install is either an entry of `sys.path`,
# or is listed in the MAPPING of a finder that setuptools wrote.
_WHERE = """
import json, site, sys, sysconfig
finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
print(json.dumps({
    "prefix": sys.prefix,
    "base": sys.base_prefix,
    "include": sysconfig.get_path("include"),
    "libraries": site.getsitepackages(),
    "path": sys.path[1:],
    "packages": [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()],
}))
"""
_SECONDS_TO_ANSWER = 60


@dataclass(frozen=True)
class Environment:
    """An interpreter, with all that a command must be able to read in order to use it."""

    python: Path
    readable: list[Path]
    hidden: list[Path]  # These may hold keys, and lie in the checkout of another editable install.
    importable: list[str]  # The seed's own package is installed from these folders within the seed.

    @classmethod
    def of(cls, python: Path, seed_folder: Path) -> "Environment":
        """Ask an interpreter where its files are. `python` may also be the folder of an environment."""
        python = Path(os.path.abspath(python / "bin/python" if python.is_dir() else python))
        where = _ask(python)
        prefix = Path(where["prefix"])
        base = Path(where["base"])
        readable = [python, prefix / "pyvenv.cfg", base / "lib", Path(where["include"])]
        readable += roots.scripts_in(python.parent)
        readable += map(Path, where["libraries"])

        hidden = []
        importable = []
        packages = [Path(path) for path in where["packages"]]
        for path in [*map(Path, where["path"]), *packages]:
            is_installed = any(path.is_relative_to(library) for library in readable)
            if path.resolve().is_relative_to(seed_folder) and not is_installed:
                # The candidate's copy of this folder takes its place.
                folder = path.resolve().parent if path in packages else path.resolve()
                if folder.is_relative_to(seed_folder):
                    importable.append(folder.relative_to(seed_folder).as_posix())
            elif not is_installed:
                readable += _with_module_file(path)
                hidden += [entry for entry in path.glob("*") if _may_hold_keys(entry)]
                if seed_folder.is_relative_to(path.resolve()):
                    hidden.append(seed_folder)  # Otherwise it could be imported in the candidate's place.
        return cls(python, [path for path in readable if path.exists()], hidden, importable)


def _ask(python: Path) -> dict[str, Any]:
    """Return the interpreter's answer. It runs without PYTHONPATH, which is no part of its environment."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        done = subprocess.run(
            [python, "-c", _WHERE],
            cwd="/",
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        )
        answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it did not answer as Python does"
        raise UsageError(f"{python} cannot be the problem's Python: {reason}.") from None
    return answer


def _with_module_file(path: Path) -> list[Path]:
    """Return a path from which code is imported. A finder names a lone module without its suffix."""
    return [path, path.with_name(f"{path.name}.py")]


def _may_hold_keys(path: Path) -> bool:
    return path.name.startswith(".") or is_secret(path.name)
