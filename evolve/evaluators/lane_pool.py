"""The scorer's connections to the lanes, which its fork server starts on request.

A lane (see `sandbox/lane.py`) is a process that runs one sandbox at a time, apart from all other lanes.
It starts the confined code, holds it to its limits, kills it, and reports how it ended.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

_LOG_FD = 2  # If a lane fails, it says why on the standard error of its own scorer.


class LanePool:
    """All the lanes of one scorer process. Each is known by the socket that leads to it."""

    def __init__(self, fork_server: socket.socket, lifeline: socket.socket) -> None:
        """Each lane is handed the worker's `lifeline`, and ends as soon as that can be read."""
        self._fork_server = fork_server
        self._lifeline = lifeline
        self._all: list[socket.socket] = []
        self._in_use: set[socket.socket] = set()
        self.open_exchanges = 0  # While this is above 0, the timeout must not interrupt the scorer.
        self.has_lost_one = False  # Once a lane has died, this scorer process must be replaced.

    def acquire(self) -> socket.socket:
        """Return a lane that is not in use, and have one started if there is none.

        The first free one is taken, so that a lone candidate always has the same scratch folder.
        """
        if len(self._in_use) == len(self._all):
            self._start_one()
        lane = next(each for each in self._all if each not in self._in_use)
        self._in_use.add(lane)
        return lane

    def release(self, lane: socket.socket) -> None:
        """Make a lane available again, once its sandbox has ended."""
        self._in_use.remove(lane)

    def _start_one(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._fork_server, [b"!"], [theirs.fileno(), self._lifeline.fileno(), _LOG_FD])
        self._all.append(ours)

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Keep the timeout from interrupting the block, where it would part a message from its answer."""
        self.open_exchanges += 1
        try:
            yield
        finally:
            self.open_exchanges -= 1
