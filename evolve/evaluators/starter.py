"""The engine's handles on a starter and on its forks. `starter_process.py` is the other side."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from evolve.evaluators.starter_process import ANSWER, END, FORK, FORK_BOUND, NEW_GROUP, REQUEST

# This imports the engine's own copy of evolve, even if it is not installed, and then restores `sys.path`.
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import evolve; del sys.path[0]; "
    "from evolve.evaluators.starter_process import serve; "
    "from {module} import main, warm_up; warm_up(); main(*serve({descriptor}))"
)
_LAST_OUTPUT_BYTES = 4000
_ANSWER_SECONDS = 60  # A starter answers within milliseconds, unless something has stopped it.


class StarterDied(Exception):
    """A starter has died. The message is the last of what it printed."""


class Starter:
    """A process that calls the `warm_up` of one module, and whose forks each call its `main`.

    It lives for as long as it has a holder. Its maker is the first holder, and each fork is one until it
    has been ended.
    """

    def __init__(self, module: str, environment: dict[str, str], folder: Path) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._is_ready = False
        self._waiting = asyncio.Lock()
        self._holders = 1
        folder_above_package = Path(__file__).parents[2]
        with theirs:
            code = _START.format(module=module, descriptor=theirs.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code, str(folder_above_package)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                cwd=folder,
                pass_fds=[theirs.fileno()],
                process_group=NEW_GROUP,  # This keeps Ctrl-C from it.
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def wait_until_ready(self) -> None:
        """Wait for the imports. After them an order takes so little time that the event loop can wait."""
        async with self._waiting:
            if not self._is_ready:
                await asyncio.get_running_loop().sock_recv(self._socket, ANSWER.size)
                self._socket.settimeout(_ANSWER_SECONDS)
                self._is_ready = True

    def fork(self, descriptors: Sequence[int], log: IO[bytes], *, dies_with_engine: bool) -> "Fork":
        """Return a new process that calls `main` with these descriptors, and prints to the log."""
        order = FORK_BOUND if dies_with_engine else FORK
        return Fork(self, self.order(order, 0, [log.fileno(), *descriptors]))

    def order(self, order: bytes, pid: int, descriptors: Sequence[int] = ()) -> int:
        """Give the starter an order, and return the process id that it answers with."""
        try:
            socket.send_fds(self._socket, [REQUEST.pack(order, pid)], descriptors)
            answer = self._socket.recv(ANSWER.size)
        except OSError:
            answer = b""
        except BaseException:
            self._kill()  # Its answer would be taken for that of the next order.
            raise
        if not answer:
            self._kill()
            raise StarterDied(last_output(self._log))
        return int(ANSWER.unpack(answer)[0])

    def hold(self) -> None:
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self._kill()
            self._socket.close()
            self._log.close()

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()


class Fork:
    """A child of a starter. It goes on if the starter dies."""

    def __init__(self, starter: Starter, pid: int) -> None:
        self.pid = pid
        self._starter = starter
        starter.hold()

    def end(self) -> None:
        """Kill the process and its group. Its starter does that, unless the starter has died."""
        try:
            self._starter.order(END, self.pid)
        except StarterDied:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        finally:
            self._starter.release()


def last_output(log: IO[bytes]) -> str:
    """Return the end of what a process has printed to its log."""
    start = max(0, os.fstat(log.fileno()).st_size - _LAST_OUTPUT_BYTES)
    return os.pread(log.fileno(), _LAST_OUTPUT_BYTES, start).decode(errors="replace").strip()
