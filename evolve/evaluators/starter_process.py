"""A starter: a process that has imported the code of a scorer or a fork server, and forks copies of itself.

Those imports are nine tenths of the time that a new worker takes, and a starter makes them only once.
It is never told of a problem or a program, so each fork knows as little as a new process would.
"""

import gc
import os
import signal
import socket
import struct
import sys
import sysconfig
from contextlib import suppress

# A request is an order and a process id. An answer is a process id, and the first says that it is ready.
REQUEST = struct.Struct("!ci")
ANSWER = struct.Struct("!i")
# A fork leads a process group of its own. A log and the fork's own descriptors come with the order.
FORK = b"f"  # Make a fork that outlives the engine, so that it can clean up.
FORK_BOUND = b"b"  # Make a fork that is killed, with its group, once the engine has gone.
END = b"e"
NEW_GROUP = 0
_MOST_DESCRIPTORS = 4


def serve(engine_fd: int) -> list[int]:
    """Obey the engine until it goes, and then exit. This returns only in a fork, with its descriptors."""
    sysconfig.get_config_vars()  # Every fork needs these, and they are slow to load.
    gc.freeze()  # Otherwise a garbage collection in a fork would copy every page.
    pid = os.getpid()
    bound: set[int] = set()
    with socket.socket(fileno=engine_fd) as engine, suppress(ConnectionError):
        while True:
            engine.sendall(ANSWER.pack(pid))
            request, descriptors, _, _ = socket.recv_fds(engine, REQUEST.size, _MOST_DESCRIPTORS)
            if not request:
                break
            order, named = REQUEST.unpack(request)
            if order == END:
                bound.discard(named)
                kill(named)
                os.waitpid(named, 0)
                continue
            pid = os.fork()
            # Both sides set the group, so that it is set before either goes on.
            with suppress(ProcessLookupError, PermissionError):
                os.setpgid(pid, NEW_GROUP)
            if not pid:
                return _become_fork(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            if order == FORK_BOUND:
                bound.add(pid)
    for pid in bound:
        kill(pid)
    os._exit(0)


def _become_fork(log: int, *descriptors: int) -> list[int]:
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    os.close(log)
    # Python's own generator is seeded again at a fork, but NumPy's would repeat itself in every worker.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    return list(descriptors)


def kill(pid: int) -> None:
    """Kill a fork and its group. The id stays the fork's own until its starter is told to end it."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
