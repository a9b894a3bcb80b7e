"""Run a `cmd:` model's command once, with the problem and the campaign hidden from it.

`supervising.py` draws the processes. Every call starts this module afresh, so it imports as little as it can.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from evolve.evaluators.sandbox import libc, supervising


def main(lifeline: str, guard: str, *arguments: str) -> None:
    """Run the command in a new folder, end its descendants, remove the folder, and exit with its status.

    `lifeline` is the descriptor of the pipe by which the engine ends the command.
    `guard` is "namespaces", "landlock" or "none".
    `arguments` are the paths, an empty string, and the command. A path to hide starts with "-", and a path
    to keep, even inside a hidden folder, starts with "+". With no command, the guard is only tried.
    """
    separator = arguments.index("")
    paths = arguments[:separator]
    argv = list(arguments[separator + 1 :])
    hidden = [Path(path[1:]) for path in paths if path.startswith("-")]
    kept = [Path(path[1:]) for path in paths if path.startswith("+")]
    folder = Path(tempfile.mkdtemp(prefix="evolve-model-")).resolve()
    kept.append(folder)
    namespaces = libc.CLONE_NEWPID if guard == "namespaces" else 0
    try:
        status = supervising.run(
            int(lifeline), namespaces, lambda: _supervise(guard, hidden, kept, folder, argv)
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(status)


def _supervise(guard: str, hidden: list[Path], kept: list[Path], folder: Path, argv: list[str]) -> int:
    """Set up the guard, run the command in `folder`, and return its status.

    In namespaces this is process 1, whose end kills all of the others.
    """
    os.setsid()
    if guard == "namespaces":
        _hide_with_mounts(hidden, kept)
    if guard != "none":
        libc.drop_privileges()
        libc.die_with_parent()

    def become_command() -> int:
        if guard == "landlock":
            _hide_with_landlock(hidden, kept)
        if argv:
            supervising.become(argv, folder, os.environ)
        return 0

    return supervising.wait_for_exit(supervising.fork(become_command))


def _hide_with_mounts(hidden: list[Path], kept: list[Path]) -> None:
    """Mount something empty over each hidden path, and put back what is kept inside one.

    Where such paths lie inside one another, the innermost decides.
    """
    libc.call("unshare", libc.CLONE_NEWNS)
    libc.call("mount", None, b"/", None, libc.MS_REC | libc.MS_SLAVE, None)
    # These are opened now, because their names will lead nowhere once the folders around them are hidden.
    originals = {}
    for path in kept:
        if not set(path.parents).isdisjoint(hidden):
            descriptor = os.open(path, os.O_PATH)
            originals[path] = Path(f"/proc/self/fd/{descriptor}")
    for path in sorted({*hidden, *originals}):  # A folder sorts before what is in it.
        if path in originals:
            _put_back(originals[path], path)
        elif path.is_dir():
            libc.call("mount", b"tmpfs", bytes(path), b"tmpfs", 0, b"mode=700,size=64m")
        elif path.exists():
            libc.call("mount", b"/dev/null", bytes(path), None, libc.MS_BIND, None)
    # Some containers refuse a new /proc. The old one then stays, but the command still cannot look into
    # any process outside its namespace.
    with suppress(OSError):
        libc.call("mount", b"proc", b"/proc", b"proc", libc.MS_NOSUID | libc.MS_NODEV | libc.MS_NOEXEC, None)


def _put_back(original: Path, path: Path) -> None:
    """Mount a kept file or folder at its own path, which now lies in an empty folder."""
    folder = path if original.is_dir() else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch()
    libc.call("mount", bytes(original), bytes(path), None, libc.MS_BIND | libc.MS_REC, None)


def _hide_with_landlock(hidden: list[Path], kept: list[Path]) -> None:
    """Allow all that lies beside the hidden paths, since Landlock has no rule that denies a path."""
    from evolve.evaluators.sandbox import landlock, roots

    whole, split = roots.exclude_hidden([Path("/"), *kept], hidden)
    landlock.Rules(landlock.version(), read=(), list_only=split, write=whole, network=True).apply()
