"""Start, talk to and stop a worker, which is one scorer process together with its lanes."""

import asyncio
import os
import re
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

from evolve.core.text import KEY_VARIABLES
from evolve.evaluators import messages, wire
from evolve.evaluators.messages import BuiltSandbox, Message
from evolve.evaluators.starter import Starter, last_output
from evolve.evaluators.starter_process import kill

# A candidate inherits only the variables whose names match this.
_FOR_CANDIDATES = re.compile(
    r"PATH|LD_LIBRARY_PATH|PYTHON(PATH|HOME|USERBASE)|TMPDIR|TZ|(OMP|OPENBLAS|MKL)_\w+"
    r"|CC|CXX|CUDA_(HOME|PATH)|TRITON_(PTXAS|LIBCUDA)_PATH|TORCH_CUDA_ARCH_LIST"
    r"|(TORCH_)?NCCL_\w+|PYTORCH_(CUDA_)?ALLOC_CONF|CUBLAS_WORKSPACE_CONFIG"
)
_PROVIDER_KEY = re.compile(r".*API_?KEY|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)|ANTHROPIC_AUTH_TOKEN")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_CHUNK = 2**20  # This many bytes are read from the scorer's socket at a time.
_EXITING_SECONDS = 0.05  # A scorer has this long to run its exit handlers before it is killed.
# A lane or a fork server is given this long to clean up, and longer if others may be doing so too.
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
        self._latest_server: ForkServer | None = None

    def are_alive(self) -> bool:
        return self._scorers.is_alive() and self._fork_servers.is_alive()

    async def start_worker(self, may_share: bool) -> "Worker":
        """Return a new worker, which has not loaded a problem yet. This may raise StarterDied.

        If it `may_share`, it is given an earlier worker's fork server where there is one that can serve it.
        """
        with ExitStack() as stack:
            for starter in (self._scorers, self._fork_servers):
                starter.hold()
                stack.callback(starter.release)
            await self._scorers.wait_until_ready()
            await self._fork_servers.wait_until_ready()
            log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            server = self._latest_server
            if not (may_share and server and server.sandbox and server.is_running()):
                server = ForkServer(self._fork_servers, log)
                self._latest_server = server
            return Worker(self._scorers, server, log)

    def release(self) -> None:
        """Have both starters end, as soon as all of their workers have."""
        self._scorers.release()
        self._fork_servers.release()


class _Lifeline:
    """A socket by which the engine tells processes to end, and sees when the last of them has.

    Only the engine holds its own end, so those processes also see when the engine has gone.
    """

    def __init__(self) -> None:
        self._ours, self.theirs = socket.socketpair()
        self._ours.setblocking(False)

    async def pull(self, seconds: float) -> bool:
        """Tell the processes to end, and return whether all have ended within this time."""
        try:
            # To close the socket may not be enough, since a fork of the engine may hold it open too.
            self._ours.send(b"!")
            async with asyncio.timeout(seconds):
                await asyncio.get_running_loop().sock_recv(self._ours, 1)
        except TimeoutError:
            return False
        except OSError:
            pass  # Nothing holds the other end any more.
        return True

    def close(self) -> None:
        self._ours.close()
        self.theirs.close()


class ForkServer:
    """The engine's handle on a fork server, which lives for as long as it has a worker."""

    def __init__(self, starter: Starter, log: IO[bytes]) -> None:
        # This is set once the sandbox has been built, if further workers can use it too.
        self.sandbox: BuiltSandbox | None = None
        self.workers = 0
        self.is_given_up = False
        with ExitStack() as undo:
            self.for_scorers, theirs = socket.socketpair()  # All of its scorers share this one connection.
            undo.enter_context(self.for_scorers)
            self._lifeline = undo.enter_context(closing(_Lifeline()))
            with theirs, self._lifeline.theirs as lifeline:
                self._fork = starter.fork([theirs.fileno(), lifeline.fileno()], log, dies_with_engine=False)
            undo.pop_all()
        self.pid = self._fork.pid

    def is_running(self) -> bool:
        """Return whether it has not been closed or given up, and has not died."""
        if not self.workers or self.is_given_up:
            return False
        try:
            return bool(self.for_scorers.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def release(self, seconds: float) -> None:
        """Note that a worker has ended. After the last, give the fork server this long to clean up."""
        self.workers -= 1
        if not self.workers:
            try:
                await self._lifeline.pull(seconds)
            finally:
                self.end()

    def end(self) -> None:
        """Kill whatever is left of it."""
        self.for_scorers.close()
        self._lifeline.close()
        self._fork.end()


class Worker:
    """The engine's handle on a scorer process and its lanes. It makes one evaluation at a time."""

    def __init__(self, scorers: Starter, fork_server: ForkServer, log: IO[bytes]) -> None:
        """Start the scorer."""
        self._fork_server = fork_server
        self.shared_sandbox = fork_server.sandbox  # This is set if an earlier worker had the sandbox built.
        with ExitStack() as undo:
            if not fork_server.workers:
                undo.callback(fork_server.end)
            self._log = undo.enter_context(open(os.dup(log.fileno()), "a+b"))
            self._socket, theirs = socket.socketpair()
            undo.enter_context(self._socket)
            self._socket.setblocking(False)
            self._lifeline = undo.enter_context(closing(_Lifeline()))
            with theirs, self._lifeline.theirs as lifeline:
                descriptors = [theirs.fileno(), fork_server.for_scorers.fileno(), lifeline.fileno()]
                self._scorer = scorers.fork(descriptors, self._log, dies_with_engine=True)
            undo.pop_all()
        fork_server.workers += 1

    def offer_sandbox(self, sandbox: BuiltSandbox | None) -> None:
        """Let later workers use the sandbox that this one has had built, if there is one to share."""
        self._fork_server.sandbox = sandbox

    def has_fork_server(self) -> bool:
        return self._fork_server.is_running()

    def give_up_shared_fork_server(self) -> bool:
        """If the fork server is one that can be shared, take it for dead and return True."""
        server = self._fork_server
        server.is_given_up = server.sandbox is not None
        return server.is_given_up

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
        """End the scorer and its lanes, and the fork server too if no other worker uses it."""
        seconds = _CLEANING_SECONDS + _CLEANING_SECONDS_PER_WORKER * workers_in_pool
        self._socket.close()
        self._log.close()
        try:
            if not await self._lifeline.pull(_EXITING_SECONDS):
                kill(self._scorer.pid)
                await self._lifeline.pull(seconds)
        finally:
            self._lifeline.close()
            self._scorer.end()
            await self._fork_server.release(seconds)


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
