"""The paths that a candidate may read: the interpreter and its libraries, and nothing of the user's."""

import glob
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from evolve.evaluators.sandbox import toolchains

DEVICES = [Path("/dev", name) for name in ("null", "zero", "random", "urandom")]

_SYSTEM = (
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/include",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/etc/ld.so.cache",
    "/etc/alternatives",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
)
_GPU_PATTERNS = (
    "/sbin/ldconfig*",  # Triton finds the CUDA driver by running ldconfig.
    "/usr/sbin/ldconfig*",
    "/usr/local/nvidia",
    "/sys/module/nvidia*",
    "/sys/bus/pci",
    "/sys/devices/pci*",
    "/sys/devices/system/memory",
    "/sys/class/pci_bus",
)
_TOOL_PATTERNS = ("/usr/share", "/usr/local/bin", "/usr/local/include", "/usr/local/go", "/etc/java-*")


def for_python(user_folders: Iterable[Path]) -> list[Path]:
    """Return what every candidate reads: the system's files, the interpreter and its libraries."""
    paths = [Path(path) for path in _SYSTEM]
    for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        if _is_library_folder(entry):
            paths.append(Path(entry))
    paths += [
        Path(sys.executable),
        Path(sys.base_prefix, "lib"),
        Path(sys.prefix, "pyvenv.cfg"),
        Path(sysconfig.get_path("include")),  # Triton and torch.compile build extensions.
    ]
    paths += libraries(user_folders)
    paths += toolchains.named_compilers()
    return [path for path in paths if os.path.exists(path)]


def _is_library_folder(path: str) -> bool:
    return os.path.isabs(path) and Path(path).name.startswith("lib")


def for_gpus() -> list[Path]:
    """Return what the CUDA driver, NCCL and Triton read besides."""
    paths = toolchains.cuda_toolkits()
    for pattern in _GPU_PATTERNS:
        paths += [Path(path) for path in glob.glob(pattern) if os.path.exists(path)]
    return paths


def for_tools() -> list[Path]:
    """Return what compilers and build tools read besides, with the scripts of a virtual environment."""
    paths = toolchains.cuda_toolkits()
    for pattern in _TOOL_PATTERNS:
        paths += [Path(path) for path in glob.glob(pattern)]
    is_virtual_environment = sys.prefix != sys.base_prefix
    if is_virtual_environment:
        paths += scripts_in(Path(sys.executable).parent)
    return [path for path in paths if path.exists()]


def scripts_in(folder: Path) -> list[Path]:
    """Return an environment's executables. Its `activate` scripts are left out, since they may hold keys."""
    if str(folder) in _SYSTEM:
        return []
    executables = [script for script in folder.iterdir() if os.access(script, os.X_OK)]
    return [script for script in executables if "activate" not in script.name.lower()]


def libraries(own: Iterable[Path] = ()) -> list[Path]:
    """Return the folders that hold this interpreter's installed modules.

    A checkout that is merely on the path, as after `pip install -e`, is not among them. Nor is one of the
    user's `own` folders, even if packages were installed straight into it.
    """
    user_folders = {os.path.realpath(path) for path in own}
    added = [entry for entry in sys.path if entry and _holds_libraries(entry)]
    return [
        *_usual_libraries(),
        *(Path(entry) for entry in added if os.path.realpath(entry) not in user_folders),
    ]


@cache
def _usual_libraries() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED"), *site.getsitepackages()]
    return [Path(folder) for folder in folders if folder and os.path.isdir(folder)]


@cache
def _holds_libraries(folder: str) -> bool:
    return any(Path(folder).glob("*.dist-info"))


def exclude_hidden(wanted: Iterable[Path], hidden: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Return the paths that cover `wanted` but hold nothing hidden, and the folders that had to be split.

    A folder with something hidden below it is split, which means that its entries take its place.
    A wanted path inside a hidden folder stays, since a `.venv` may lie in the problem's folder.
    """
    hidden_paths = {path.resolve() for path in hidden}
    above_hidden = {parent for path in hidden_paths for parent in path.parents}
    wanted_paths = {path.resolve() for path in wanted}
    whole: set[Path] = set()
    split: set[Path] = set()
    pending = list(wanted_paths)
    while pending:
        path = pending.pop()
        if path not in above_hidden:
            whole.add(path)
            continue
        split.add(path)
        for entry in path.iterdir():
            if entry not in hidden_paths and entry not in wanted_paths:
                pending.append(entry)
    outermost = [path for path in whole if whole.isdisjoint(path.parents)]
    return sorted(outermost), sorted(split)


@cache
def links_on_the_way(path: Path) -> dict[Path, Path]:
    """Return the symbolic links that are followed on the way to `path`, each with what it points to.

    A starter looks up those of the system and the libraries once, for all of its fork servers.
    """
    links = {}
    for step in reversed([path, *path.parents]):
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            links[link] = link.readlink()
            links |= links_on_the_way(link.parent / links[link])
    return links
