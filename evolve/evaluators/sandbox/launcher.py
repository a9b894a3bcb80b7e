"""The start of a scorer's command, in a process that is confined but has run nothing of the candidate's."""

import os
import signal
import socket
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from evolve.evaluators import wire

# A command's temporary folder lies inside the scratch folder, because some tools refuse a project that
# lies in the temporary folder itself.
TEMPORARY_FOLDER = ".tmp"

# These exit statuses mean what they do in a shell.
_CANNOT_RUN = 126
_NOT_FOUND = 127


def write_program(files: Mapping[str, str | bytes]) -> None:
    """Write the files into the current folder. A new file that starts with #! is made executable."""
    for name, source in files.items():
        if folder := os.path.dirname(name):
            os.makedirs(folder, exist_ok=True)
        content = source.encode() if isinstance(source, str) else source
        mode = 0o777 if content.startswith(b"#!") else 0o666
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            file.write(content)


def launch(scorer: socket.socket) -> None:
    """Receive a command from the scorer, send back the time at which it begins, and become that command.

    The connection closes on exec, so the command itself can send nothing on it.
    """
    files, argv, variables, importable, python = wire.receive(scorer)
    scratch = Path.cwd()
    temporary = scratch / TEMPORARY_FOLDER
    try:
        is_first = files is not None  # Only the first command in a folder comes with the files.
        if is_first:
            write_program(files)
            temporary.mkdir(exist_ok=True)
        environment = os.environ | {"HOME": str(temporary), "TMPDIR": str(temporary)}
        _prepend(environment, "PATH", _tool_folders(python, temporary, is_first))
        _prepend(environment, "PYTHONPATH", [scratch / name for name in importable])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        wire.send(scorer, time.monotonic())
        os.execvpe(argv[0], argv, environment | variables)
    except FileNotFoundError:
        remedy = "a tool outside the system's folders must be granted with files="
        os.write(2, f"{argv[0]} was not found; {remedy}.\n".encode())
        os._exit(_NOT_FOUND)
    except OSError as error:
        os.write(2, f"{argv[0]} cannot be run: {error.strerror}.\n".encode())
        os._exit(_CANNOT_RUN)


def _tool_folders(python: str, temporary: Path, is_first: bool) -> list[Path]:
    """Return the folders in which a command finds `python` and the scripts that are installed beside it."""
    if not python:
        return [Path(sys.executable).parent]
    interpreter = Path(python)
    if interpreter.with_name("python").resolve() == interpreter.resolve():
        return [interpreter.parent]
    # An interpreter such as /usr/bin/python3.12 is not what its folder calls `python`.
    links = temporary / "bin"
    if is_first:
        links.mkdir()
        for name in ("python", "python3"):
            (links / name).symlink_to(interpreter)
    return [links, interpreter.parent]


def _prepend(environment: dict[str, str], name: str, folders: list[Path]) -> None:
    """Put the folders at the front of a search path such as PATH."""
    if not folders:
        return
    entries = [str(folder) for folder in folders]
    if environment.get(name):
        entries.append(environment[name])
    environment[name] = os.pathsep.join(entries)
