"""Run an evolve command as a process of its own. That of `run` or `resume` outlives the server."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import psutil

from evolve.analysis.campaign import Campaign
from evolve.core.errors import Fault, UsageError
from evolve.core.settings import flag
from evolve.store import folder as folders

# A tool waits this long to learn whether a launch is refused. Clients give up on a tool after about a minute.
LONGEST_WAIT_SECONDS = 20.0
LOG_END_BYTES = 4000
_POLL_SECONDS = 0.05


def command_line(command: str, arguments: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    """Return an evolve command in which no argument or value can be taken for a flag.

    A setting whose value is None is left out, and a list gives its flag once for each item. True gives
    the flag alone.
    """
    flags = []
    for name, value in settings.items():
        if value is True:
            flags.append(flag(name))
            continue
        values = value if isinstance(value, list) else [value]
        flags += [f"{flag(name)}={each}" for each in values if each is not None]
    # With -P, a file in the current folder cannot stand in for one of evolve's modules.
    words = [sys.executable, "-P", "-m", "evolve", command, *flags, "--", *arguments]
    if any("\0" in word for word in words):
        raise UsageError("An argument may not hold the character NUL.")
    return words


async def output_of(words: Sequence[str]) -> str:
    """Run a command to its end, and return what it printed. If it fails, that is raised as a Fault."""
    done = await anyio.run_process(words, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, check=False)
    printed = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        raise Fault(printed)
    return printed


def launch(words: Sequence[str], folder: Path) -> bool:
    """Start a command on this campaign, and return whether its search began within the wait.

    If the command ends before its search begins, what it printed is raised as a Fault.
    """
    if find_process(folder):
        raise Fault(f"The campaign {folder} is running already; wait for it or stop it.")
    launches_before = _count_launches(folder)
    with folders.explained(folder, "written"), (folder / folders.LOG).open("wb") as log:
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        (folder / folders.PROCESS_ID).write_text(str(process.pid))
    threading.Thread(target=process.wait, daemon=True).start()  # This sets `returncode` when it ends.

    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while time.monotonic() < deadline:
        has_ended = process.returncode is not None
        if _count_launches(folder) > launches_before:
            return True
        if has_ended:
            raise Fault(end_of_log(folder))
        time.sleep(_POLL_SECONDS)
    return False


def _count_launches(folder: Path) -> int:
    if not (folder / folders.DATABASE).exists():
        return 0
    with Campaign(folder).reading() as reader:
        return len(reader.launches())


def end_of_log(folder: Path) -> str:
    """Return the last that the latest background launch printed."""
    with folders.explained(folder, "read"), (folder / folders.LOG).open("rb") as log:
        size = log.seek(0, 2)
        log.seek(max(0, size - LOG_END_BYTES))
        return log.read().decode(errors="replace").strip()


def find_process(folder: Path) -> psutil.Process | None:
    """Return the background process that works on this campaign, if there is one."""
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int((folder / folders.PROCESS_ID).read_text()))
        # The id of a process that has ended may have gone to another, which would not write to this log.
        log = str((folder / folders.LOG).resolve())
        if any(file.path == log and file.fd == 1 for file in process.open_files()):
            return process
    return None


def interrupt(folder: Path) -> None:
    """Do to the campaign's background process what Ctrl-C would."""
    process = find_process(folder)
    if process is None:
        raise UsageError(f"No campaign that these tools started is running in {folder}.")
    with suppress(psutil.NoSuchProcess):
        process.send_signal(signal.SIGINT)


def remove_if_never_begun(folder: Path) -> None:
    """Remove the folder of a refused campaign, unless it holds something else, such as paid verdicts."""
    if (folder / folders.DATABASE).exists():
        return
    with suppress(OSError):
        (folder / folders.LOG).unlink(missing_ok=True)
        (folder / folders.PROCESS_ID).unlink(missing_ok=True)
        folder.rmdir()
