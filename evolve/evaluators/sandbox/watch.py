"""The watch, which holds a candidate to its limits from outside and ends all that it started."""

import os
import resource
import signal
import time
from contextlib import suppress
from typing import Literal

import psutil

from evolve.evaluators.sandbox import libc, memory, scratch
from evolve.evaluators.sandbox.enclosure import LINUX, Sandbox
from evolve.evaluators.sandbox.freezer import Freezer
from evolve.evaluators.sandbox.processes import cpu_clock, descendants, kill
from evolve.evaluators.sandbox.protocol import max_tasks

CHECK_INTERVAL = 0.02  # The usual seconds between two checks.
_LONGEST_IDLE_PAUSE = 0.25  # The most seconds between two checks of a program that sleeps.
_MAXRSS_UNIT = 1024 if LINUX else 1  # Linux gives peak memory in kibibytes, and macOS in bytes.

# A breach names the limit that a candidate passed. "frozen" means that it ran while it was frozen, and
# "folders" means that it made a folder that cannot be measured.
Breach = Literal["time", "memory", "disk", "files", "folders", "processes", "threads", "frozen"]


class Watch:
    """A lane's watch over one candidate, which is the process `pid` with all of its descendants."""

    def __init__(self, sandbox: Sandbox, pid: int, timeout: float) -> None:
        self.pid = pid
        self.status: int | None = None  # The exit status once it has ended, as `subprocess` gives it.
        self.breach: Breach | None = None
        self._sandbox = sandbox
        self._limits = sandbox.plan.limits
        self._checks_resources = "watch" not in sandbox.plan.without  # The time is checked in any case.
        self._deadline = time.monotonic() + timeout
        self._seconds_left: float | None = None  # This is set only while the candidate's clock is stopped.
        self._peak_memory = 0
        self._freezer = Freezer()
        self._cpu_seconds: float | None = None  # These are known only of a lone process.
        self._last_active = time.monotonic()  # This is when it was last seen to have run.

    def check(self) -> bool:
        """Check the limits, and return whether the candidate is alive and may go on."""
        self._reap()
        has_run = self._has_run_since_last_check()
        clock_is_running = self._seconds_left is None
        if clock_is_running and time.monotonic() > self._deadline:
            self.breach = "time"
        elif self._checks_resources and has_run:
            self.breach = self._resource_breach()
        return self.breach is None and self.status is None

    def _has_run_since_last_check(self) -> bool:
        """Return False if the candidate is a lone process that has only slept, and so cannot have grown."""
        cpu_before = self._cpu_seconds
        self._cpu_seconds = time.clock_gettime(cpu_clock(self.pid)) if self._is_lone_and_isolated() else None
        has_run = self._cpu_seconds is None or self._cpu_seconds != cpu_before
        if has_run:
            self._last_active = time.monotonic()
        return has_run

    def idle_pause(self) -> float:
        """Return how long the next check can wait because the candidate is asleep, as hundreds may be."""
        now = time.monotonic()
        idle_seconds = now - self._last_active
        return min(idle_seconds / 2, _LONGEST_IDLE_PAUSE, self._deadline - now)

    def obey(self, order: str) -> int | None:
        """Carry out the scorer's order, and return how many processes are now frozen.

        Return None if the candidate is finished. These are the orders:

        - "freeze" stops the candidate.
        - "pause" stops the candidate, and stops its clock too until the next order.
        - "hold" starts the clock again, and leaves the candidate frozen.
        - "thaw" lets the candidate run.
        """
        if self._seconds_left is not None:
            self._deadline = time.monotonic() + self._seconds_left
            self._seconds_left = None
        if order == "thaw":
            if self._freezer.ran_while_frozen():
                self.breach = "frozen"
                return None
            self._freezer.thaw()
            return 0
        count = self._freezer.freeze(self._deadline)
        if order == "pause":
            self._seconds_left = self._deadline - time.monotonic()
        self._reap()
        return count if self.status is None else None

    def end(self) -> None:
        """Kill all of the candidate's processes, and note any limit that it passed since the last check."""
        if self._checks_resources and not self.breach and self._may_have_started_others():
            self.breach = self._resource_breach()
        self._kill_all()
        if self._checks_resources and not self.breach:
            self.breach = self._breach_after_death()

    def _kill_all(self) -> None:
        """Kill the candidate and its descendants, and collect every one of them."""
        if self._sandbox.isolated and os.getpid() == 1:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)  # In this namespace, all other processes are the candidate's.
        else:
            # Only Linux lets this process adopt orphans, so elsewhere they are listed while they can be.
            kill([] if LINUX else descendants(), group=self.pid)
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self._record_exit(*os.wait4(self.pid, 0))
        while self._reap():
            kill(descendants())

    def _reap(self) -> bool:
        """Collect the children that have died, and return whether any child is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            self._record_exit(pid, status, usage)

    def _record_exit(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        self._peak_memory = max(self._peak_memory, usage.ru_maxrss * _MAXRSS_UNIT)
        if pid == self.pid:
            self.status = os.waitstatus_to_exitcode(status)

    def _is_lone_and_isolated(self) -> bool:
        """Return whether the candidate is surely one thread, in namespaces."""
        return self._sandbox.isolated and not self._may_have_started_others()

    def _may_have_started_others(self) -> bool:
        """Return whether the candidate may have started a process or a thread.

        Listing them is slow, so this only reads the newest process id, which is a field of /proc/loadavg.
        """
        try:
            newest_pid = libc.read_fields(f"{psutil.PROCFS_PATH}/loadavg")[4]
        except OSError:
            return True
        # While the candidate lives, its process id is not given out again. So if that id is the newest, no
        # process or thread has started since.
        return self.status is not None or int(newest_pid) != self.pid

    def _resource_breach(self) -> Breach | None:
        """Return a limit other than time that the candidate is past now, if there is one."""
        if self._is_lone_and_isolated():  # This is the usual case, and it is ten times cheaper.
            resident = memory.read_resident_bytes(f"{psutil.PROCFS_PATH}/{self.pid}")
            if resident > self._limits.memory:
                return "memory"
            return self._disk_breach([])
        processes = descendants()
        if len(processes) > self._limits.processes:
            return "processes"
        if _count_threads(processes) > max_tasks(self._limits):
            return "threads"
        if memory.exceeds(processes, self._limits.memory):
            return "memory"
        return self._disk_breach(processes)

    def _breach_after_death(self) -> Breach | None:
        """Return a breach that the dead candidate's peak memory, exit status or files show."""
        if self._peak_memory > self._limits.memory:
            return "memory"
        if self.status == -signal.SIGXFSZ:  # The kernel killed it for writing too long a file.
            return "disk"
        return self._disk_breach([])

    def _disk_breach(self, processes: list[psutil.Process]) -> Breach | None:
        """Return a limit that the scratch folder, with these processes' open files, has passed."""
        if self._sandbox.isolated:  # The scratch folder is a file system of its own.
            usage = os.statvfs(self._sandbox.scratch)
            used_bytes = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
            files = usage.f_files - usage.f_ffree
        else:
            pids = [process.pid for process in processes]
            try:
                used_bytes, files = scratch.usage(self._sandbox.scratch, pids)
            except scratch.Unmeasurable:
                return "folders"
        if used_bytes > self._limits.disk:
            return "disk"
        if files > scratch.MAX_FILES:
            return "files"
        return None


def _count_threads(processes: list[psutil.Process]) -> int:
    threads = 0
    for process in processes:
        with suppress(psutil.Error):
            threads += process.num_threads()
    return threads
