"""Measure the memory that a candidate's processes hold."""

import resource
import time
from contextlib import suppress
from pathlib import Path

import psutil

from evolve.evaluators.sandbox import libc

_VFORK_SECONDS = 0.05  # On a busy machine, a child of vfork may take this long to reach its exec.


def exceeds(processes: list[psutil.Process], limit: int) -> bool:
    """Return whether these processes together hold more than `limit` bytes."""
    used = sum(map(_resident_bytes, processes))
    if used > limit and len(processes) > 1:
        # Forks share pages. Counting each page once is slow, so it is done only when it matters.
        shares = [_proportional_bytes(process) for process in processes]
        used = _total_of_shares(processes, shares)
        if limit < used <= 2 * limit:
            time.sleep(_VFORK_SECONDS)  # Until its exec, a child of vfork shows all of its parent's memory.
            used = _total_of_shares(processes, shares)
    return used > limit


def read_resident_bytes(proc_folder: Path | str) -> int:
    """Return the resident memory that /proc gives in this folder of a process or a thread."""
    pages = int(libc.read_fields(f"{proc_folder}/statm")[1])
    return pages * resource.getpagesize()


def _total_of_shares(processes: list[psutil.Process], shares: list[int]) -> int:
    """Add up the processes' shares of memory, counting none for more than it holds now.

    A process that has exited since it was measured has left its share to the others. A process that has run
    exec since then never had memory of its own.
    """
    return sum(min(share, _resident_bytes(process)) for process, share in zip(processes, shares, strict=True))


def _proportional_bytes(process: psutil.Process) -> int:
    """Return the process's memory, with each shared page divided among the processes that share it."""
    with suppress(psutil.Error):
        details = process.memory_full_info()
        share = int(getattr(details, "pss", details.uss))
        if share:
            return share
    return _resident_bytes(process)


def _resident_bytes(process: psutil.Process) -> int:
    """Return the process's memory, with shared pages counted in full."""
    with suppress(psutil.Error):
        resident = int(process.memory_info().rss)
        if resident:
            return resident
    # A process whose first thread has exited shows no memory, though its other threads hold it.
    with suppress(OSError):
        for thread in Path(psutil.PROCFS_PATH, str(process.pid), "task").iterdir():
            with suppress(OSError):
                resident = read_resident_bytes(thread)
                if resident:
                    return resident
    return 0
