"""Start, talk to and stop a worker, which is one scorer process together with its fork server."""

import asyncio
import os
import re
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from evolve.core.text import KEY_VARIABLES
from evolve.evaluators import messages, wire
from evolve.evaluators.messages import Message
from evolve.evaluators.starter import Starter, last_output

# A candidate inherits only the variables whose names match this.
_FOR_CANDIDATES = re.compile(
    r"PATH|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE)|TMPDIR|TZ|(OMP|OPENBLAS|MKL)_\w+"
    r"|CC|CXX|CUDA_(HOME|PATH)|TRITON_(PTXAS|LIBCUDA)_PATH|TORCH_CUDA_ARCH_LIST"
    r"|(TORCH_)?NCCL_\w+|PYTORCH_(CUDA_)?ALLOC_CONF|CUBLAS_WORKSPACE_CONFIG"
)
_PROVIDER_KEY = re.compile(r".*API_?KEY|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)|ANTHROPIC_AUTH_TOKEN")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_CHUNK = 2**20  # This many bytes are read from the scorer's socket at a time.
# A fork server is given this long to clean up before it is killed, and longer if others may be doing so too.
_CLEANING_SECONDS = 5
_CLEANING_SECONDS_PER_WORKER = 0.2


class ScorerDied(Exception):
    """The scorer process has died. The message is the last of what it printed."""


class Starters:
    """The two starters from which workers with the same GPUs are forked."""

    def __init__(self, folder: Path, threads: int, gpus: Sequence[str] = ()) -> None:
        """The scorers will run in `folder`, and `gpus` has the UUIDs of the GPUs to use."""
        self._scorers = Starter("evolve.evaluators.scorer", _scorer_environment(threads, gpus), folder)
        self._fork_servers = Starter(
            "evolve.evaluators.sandbox.fork_server", _candidate_environment(threads, gpus), Path("/")
        )

    def are_alive(self) -> bool:
        return self._scorers.is_alive() and self._fork_servers.is_alive()

    async def start_worker(self) -> "Worker":
        """Return a new worker, which has not loaded a problem yet. This may raise StarterDied."""
        with ExitStack() as stack:
            for starter in (self._scorers, self._fork_servers):
                starter.hold()
                stack.callback(starter.release)
            await self._scorers.wait_until_ready()
            await self._fork_servers.wait_until_ready()
            return Worker(self._scorers, self._fork_servers)

    def release(self) -> None:
        """Have both starters end, as soon as all of their workers have."""
        self._scorers.release()
        self._fork_servers.release()


class Worker:
    """The engine's handle on a scorer process and its fork server. It makes one evaluation at a time."""

    def __init__(self, scorers: Starter, fork_servers: Starter) -> None:
        """Start both processes."""
        with ExitStack() as undo:
            self._log = undo.enter_context(tempfile.TemporaryFile("a+b"))
            self._socket, scorer_to_engine = socket.socketpair()
            undo.enter_context(self._socket)
            self._socket.setblocking(False)
            scorer_to_fork_server, fork_server_to_scorer = socket.socketpair()
            # Only the engine holds one end, so the fork server sees it close when the engine has gone.
            self._lifeline, fork_servers_lifeline = socket.socketpair()
            undo.enter_context(self._lifeline)
            self._lifeline.setblocking(False)
            # Their own process group keeps Ctrl-C from them, and lets the fork server end the scorer.
            with scorer_to_engine, scorer_to_fork_server, fork_server_to_scorer, fork_servers_lifeline:
                descriptors = (fork_server_to_scorer.fileno(), fork_servers_lifeline.fileno())
                self._fork_server = fork_servers.fork(descriptors, self._log)
                undo.callback(self._fork_server.end)
                descriptors = (scorer_to_engine.fileno(), scorer_to_fork_server.fileno())
                self._scorer = scorers.fork(descriptors, self._log, group=self._fork_server.pid)
            undo.pop_all()

    async def ask(self, message: Message) -> Message:
        """Send the scorer a message and return its answer. Raise ScorerDied if it dies first."""
        try:
            await asyncio.get_running_loop().sock_sendall(self._socket, messages.frame(message))
            [length] = wire.HEADER.unpack(await self._receive_exactly(wire.HEADER.size))
            return messages.decode(await self._receive_exactly(length))
        except (EOFError, ConnectionError):
            raise ScorerDied(last_output(self._log)) from None

    async def _receive_exactly(self, count: int) -> bytearray:
        loop = asyncio.get_running_loop()
        data = bytearray()
        while len(data) < count:
            part = await loop.sock_recv(self._socket, min(count - len(data), _CHUNK))
            if not part:
                raise EOFError
            data += part
        return data

    async def close(self, workers_in_pool: int) -> None:
        """Tell the fork server to clean up and exit, and then kill whatever is left of both processes."""
        seconds = _CLEANING_SECONDS + _CLEANING_SECONDS_PER_WORKER * workers_in_pool
        self._socket.close()
        self._log.close()
        try:
            with suppress(OSError):  # This includes TimeoutError.
                # To close the lifeline may not be enough, since a fork of the engine may hold it open too.
                self._lifeline.send(b"!")
                async with asyncio.timeout(seconds):
                    await asyncio.get_running_loop().sock_recv(self._lifeline, 1)  # It closes at the exit.
        finally:
            self._lifeline.close()
            self._fork_server.end()
            self._scorer.end()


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
