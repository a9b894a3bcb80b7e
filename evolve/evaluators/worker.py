"""Start, talk to and stop a worker, which is one scorer process together with its fork server."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evolve.core.text import KEY_VARIABLES
from evolve.evaluators import messages, wire
from evolve.evaluators.messages import Message

# A candidate inherits only the variables whose names match this.
_FOR_CANDIDATES = re.compile(
    r"PATH|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE)|TMPDIR|TZ|(OMP|OPENBLAS|MKL)_\w+"
    r"|CC|CXX|CUDA_(HOME|PATH)|TRITON_(PTXAS|LIBCUDA)_PATH|TORCH_CUDA_ARCH_LIST"
    r"|(TORCH_)?NCCL_\w+|PYTORCH_(CUDA_)?ALLOC_CONF|CUBLAS_WORKSPACE_CONFIG"
)
_PROVIDER_KEY = re.compile(r".*API_?KEY|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)|ANTHROPIC_AUTH_TOKEN")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# This imports the engine's own copy of evolve, even if it is not installed, and then restores `sys.path`.
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import evolve; del sys.path[0]; "
    "from {module} import main; main(*{descriptors})"
)
_NEW_GROUP = 0
_CHUNK = 2**20  # This many bytes are read from the scorer's socket at a time.
_LAST_OUTPUT_BYTES = 4000
# The fork server is given five seconds to clean up before it is killed.
_EXIT_CHECKS = 500
_EXIT_CHECK_SECONDS = 0.01


class ScorerDied(Exception):
    """The scorer process has died. The message is the last of what it printed."""


class Worker:
    """The engine's handle on a scorer process and its fork server. It makes one evaluation at a time."""

    def __init__(self, folder: Path, threads: int, gpus: Sequence[str] = ()) -> None:
        """Start both processes. The scorer runs in `folder`, and `gpus` has the UUIDs of the GPUs to use."""
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._socket, scorer_to_engine = socket.socketpair()
        self._socket.setblocking(False)
        scorer_to_fork_server, fork_server_to_scorer = socket.socketpair()
        # Only the engine holds this pipe open, so the fork server sees it close when the engine has gone.
        fork_servers_lifeline, self._lifeline = os.pipe()
        # Their own process group keeps Ctrl-C from them, and lets the fork server end the scorer.
        with scorer_to_engine, scorer_to_fork_server, fork_server_to_scorer:
            self._fork_server = self._spawn(
                "evolve.evaluators.sandbox.fork_server",
                descriptors=(fork_server_to_scorer.fileno(), fork_servers_lifeline),
                environment=_candidate_environment(threads, gpus),
                folder=Path("/"),
                group=_NEW_GROUP,
            )
            self._scorer = self._spawn(
                "evolve.evaluators.scorer",
                descriptors=(scorer_to_engine.fileno(), scorer_to_fork_server.fileno()),
                environment=_scorer_environment(threads, gpus),
                folder=folder,
                group=self._fork_server.pid,
            )
        os.close(fork_servers_lifeline)

    def _spawn(
        self, module: str, descriptors: tuple[int, int], environment: dict[str, str], folder: Path, group: int
    ) -> subprocess.Popen[bytes]:
        """Start a Python process that inherits the descriptors, and calls the module's `main` with them."""
        code = _START.format(module=module, descriptors=descriptors)
        folder_above_package = Path(__file__).parents[2]
        return subprocess.Popen(
            [sys.executable, "-P", "-c", code, str(folder_above_package)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=environment,
            cwd=folder,
            pass_fds=descriptors,
            process_group=group,
        )

    async def ask(self, message: Message) -> Message:
        """Send the scorer a message and return its answer. Raise ScorerDied if it dies first."""
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, messages.frame(message))
            [length] = wire.HEADER.unpack(await self._receive_exactly(wire.HEADER.size))
            return messages.decode(await self._receive_exactly(length))
        except (EOFError, ConnectionError):
            raise ScorerDied(self._last_output()) from None

    async def _receive_exactly(self, count: int) -> bytearray:
        loop = asyncio.get_running_loop()
        data = bytearray()
        while len(data) < count:
            part = await loop.sock_recv(self._socket, min(count - len(data), _CHUNK))
            if not part:
                raise EOFError
            data += part
        return data

    def _last_output(self) -> str:
        log = self._log.fileno()
        start = max(0, os.fstat(log).st_size - _LAST_OUTPUT_BYTES)
        return os.pread(log, _LAST_OUTPUT_BYTES, start).decode(errors="replace").strip()

    async def close(self) -> None:
        """Tell the fork server to clean up and exit, and then kill whatever is left of both processes."""
        with suppress(OSError):
            # To close the pipe may not be enough, since a fork of the engine may hold it open too.
            os.write(self._lifeline, b"!")
        os.close(self._lifeline)
        self._socket.close()
        self._log.close()
        try:
            for _ in range(_EXIT_CHECKS):
                if self._fork_server.poll() is not None:
                    break
                await asyncio.sleep(_EXIT_CHECK_SECONDS)
        finally:
            # The scorer has not been reaped yet, so the group's id cannot have passed to a stranger.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._fork_server.pid, signal.SIGKILL)
            self._scorer.kill()
            self._fork_server.wait()
            self._scorer.wait()


def environment_without_keys() -> dict[str, str]:
    """Return this process's environment without the providers' keys, for running the user's own code."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in KEY_VARIABLES and not _PROVIDER_KEY.fullmatch(name)
    }


def _default_environment(threads: int) -> dict[str, str]:
    """Return the variables that both processes get, unless they inherit others of the same names."""
    thread_counts = dict.fromkeys(_THREAD_VARIABLES, str(threads))
    return thread_counts | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}


def _scorer_environment(threads: int, gpus: Sequence[str]) -> dict[str, str]:
    environment = _default_environment(threads) | environment_without_keys()
    if gpus:  # Otherwise the scorer, which is the user's code, sees the GPUs that the user sees.
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    return environment


def _candidate_environment(threads: int, gpus: Sequence[str]) -> dict[str, str]:
    """Return the environment of the fork server, which every candidate inherits from it."""
    keyless = environment_without_keys()
    inherited = {name: value for name, value in keyless.items() if _FOR_CANDIDATES.fullmatch(name)}
    fixed = {"LANG": "C.UTF-8", "USER": "candidate", "CUDA_VISIBLE_DEVICES": ",".join(gpus)}
    return _default_environment(threads) | inherited | fixed
