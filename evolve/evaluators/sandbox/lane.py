"""A lane: a fork of the fork server that runs one candidate at a time, and watches it from outside.

Each lane has its own processes and its own scratch folder, so that two candidates cannot reach each other.
The scorer asks a lane either for a candidate that answers calls, or for a series of commands.
"""

import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from evolve.evaluators import wire
from evolve.evaluators.sandbox import chmod_proxy, launcher, libc, namespaces, processes
from evolve.evaluators.sandbox.call_server import CallServer
from evolve.evaluators.sandbox.enclosure import LINUX, Sandbox
from evolve.evaluators.sandbox.protocol import CANDIDATE, COMMAND, LINK_FD, LINKED, SCORER_FD
from evolve.evaluators.sandbox.watch import CHECK_INTERVAL, Watch

_MOST_DESCRIPTORS = 4  # A command comes with a connection and its three standard streams.

_DESCRIPTOR_LIMIT = 2**20

# After a costly check the lane pauses for longer, so that watching takes little of the CPU.
_PAUSE_PER_CPU_SECOND = 10
_LONGEST_PAUSE = 5 * CHECK_INTERVAL


def open_lane(
    sandbox: Sandbox, number: int, control: socket.socket, connection: int, lifeline: int, log: int
) -> None:
    """Turn this new fork of the fork server into a lane.

    `control` is the fork server's own connection to its scorers, and `connection` is the lane's to one.
    """
    control.close()
    os.dup2(log, sys.stderr.fileno())
    os.close(log)
    scorer = socket.socket(fileno=connection)
    lane = Lane(sandbox, number, scorer, lifeline)
    if not sandbox.isolated:
        lane.serve()
        return
    namespaces.unshare_for_lane()
    process_one = processes.fork(lane.serve)
    scorer.close()
    os.waitpid(process_one, 0)


@dataclass(frozen=True)
class _EndedCommand:
    """What a lane knows of a command once all of its processes are dead."""

    watch: Watch
    unanswered_order: str | None
    ended: float  # This is a time on the monotonic clock.


class Lane:
    """One lane's side of its conversation with the scorer."""

    def __init__(self, sandbox: Sandbox, number: int, scorer: socket.socket, lifeline: int) -> None:
        self._sandbox = sandbox
        self._number = number
        self._scorer = scorer
        self._lifeline = lifeline
        self._call_server = CallServer()

    def serve(self) -> None:
        """Carry out the scorer's requests, each in a new scratch folder, until the scorer hangs up."""
        if LINUX:
            libc.adopt_orphans()
        self._sandbox.become_lane(self._number)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        while True:
            self._sandbox.make_scratch()
            self._sandbox.add_fixtures()
            request, descriptors = self._receive_request()
            if not request:
                return
            if request == CANDIDATE:
                self._run_candidate(descriptors, withheld=[])
            elif request == LINKED:
                self._run_candidate(descriptors, withheld=wire.receive(self._scorer))
            else:
                self._run_commands(descriptors)

    def _receive_request(self) -> tuple[bytes, list[int]]:
        """Return the scorer's next request, which is one byte, and the descriptors that came with it."""
        processes.wait_until_readable(self._scorer, self._lifeline)
        request, descriptors, _, _ = socket.recv_fds(self._scorer, 1, _MOST_DESCRIPTORS)
        return request, descriptors

    def _receive_order(self) -> str:
        processes.wait_until_readable(self._scorer, self._lifeline)
        order: str = wire.receive(self._scorer)
        return order

    def _run_candidate(self, descriptors: list[int], withheld: list[str]) -> None:
        """Run a candidate that answers calls, and report how it ended.

        The scorer sends two descriptors and a timeout, then any number of orders for the watch, and
        then "end". For a linked candidate it sends a third descriptor, and the granted paths to withhold.
        """
        sandbox = self._sandbox
        with closing(sandbox.seal(for_commands=False)) as seal:
            watch = self._start(partial(_become_candidate, sandbox, self._call_server, withheld), descriptors)
            order = self._watch_until_over(watch)
            changed = sandbox.changed_file(seal)
        # The files go before the report, so that the next program is not timed while they are removed.
        sandbox.remove_scratch()
        while order != "end":
            if order:
                wire.send(self._scorer, None)  # This answer means that the candidate is dead.
            order = self._receive_order()
        wire.send(self._scorer, {"breach": watch.breach, "status": watch.status, "changed": changed})

    def _run_commands(self, descriptors: list[int]) -> None:
        """Run commands in one scratch folder, and report how each ended, until the scorer is done.

        For each command the scorer sends four descriptors and a timeout. It also sends "end", which may
        come before or after the report. Before the first timeout, it sends the names of the files that it
        will supply itself.
        """
        request = COMMAND
        self._sandbox.release_fixtures(wire.receive(self._scorer))
        with closing(self._sandbox.seal(for_commands=True)) as seal:
            while request == COMMAND:
                command = self._run_command(descriptors)
                report = {
                    "breach": command.watch.breach,
                    "status": command.watch.status,
                    "ended": command.ended,
                    "changed": self._sandbox.changed_file(seal),
                }
                wire.send(self._scorer, report)
                if not command.unanswered_order:
                    self._receive_order()
                request, descriptors = self._receive_request()
        self._sandbox.remove_scratch()
        wire.send(self._scorer, None)

    def _run_command(self, descriptors: list[int]) -> _EndedCommand:
        """Run one command until nothing of it is left."""
        with ExitStack() as stack:
            ours, theirs = socket.socketpair()
            stack.enter_context(ours)
            stack.enter_context(theirs)
            watch = self._start(partial(_become_command, self._sandbox, theirs.fileno()), descriptors)
            theirs.close()

            # A signal handler notes the time of a death at once, even in the middle of a check.
            last_death = deque[float](maxlen=1)
            signal.signal(signal.SIGCHLD, lambda *_: last_death.append(time.monotonic()))
            stack.callback(signal.signal, signal.SIGCHLD, signal.SIG_DFL)

            _, chmod_listeners, _, _ = socket.recv_fds(ours, 1, 1)
            # A command is timed, so its end cannot wait for the next check. Not every system has a pidfd.
            pidfds = []
            with suppress(AttributeError, OSError):
                pidfds.append(os.pidfd_open(watch.pid))
            for descriptor in (*chmod_listeners, *pidfds):
                stack.callback(os.close, descriptor)
            order = self._watch_until_over(watch, pidfds, chmod_listeners)
        # The last of the command's processes to die was a child of this lane, which adopts any orphans.
        ended = last_death[-1] if last_death else time.monotonic()
        return _EndedCommand(watch, order, ended)

    def _start(self, become: Callable[..., None], descriptors: list[int]) -> Watch:
        """Receive the timeout, call `become` with the descriptors in a fork, and return the fork's watch."""
        timeout = wire.receive(self._scorer)
        pid = processes.fork(partial(become, *descriptors))
        watch = Watch(self._sandbox, pid, timeout)
        for descriptor in descriptors:
            os.close(descriptor)
        return watch

    def _watch_until_over(
        self, watch: Watch, pidfds: Sequence[int] = (), chmod_listeners: Sequence[int] = ()
    ) -> str | None:
        """Check the candidate and obey the scorer, until nothing of the candidate is left.

        Return the scorer's last order if that has had no answer.
        """
        scorer_fd = self._scorer.fileno()
        sources = [scorer_fd, self._lifeline, *pidfds, *chmod_listeners]
        next_check = time.monotonic() + CHECK_INTERVAL
        try:
            while True:
                readable, _, _ = select.select(sources, [], [], max(0, next_check - time.monotonic()))
                ready = set(readable)
                if self._lifeline in ready:
                    raise EOFError
                if scorer_fd in ready:
                    order: str = wire.receive(self._scorer)
                    if order == "end":
                        return order
                    answer = watch.obey(order)
                    if answer is None:
                        return order
                    wire.send(self._scorer, answer)
                for listener in ready.intersection(chmod_listeners):
                    chmod_proxy.answer(listener, self._sandbox.scratch)
                if time.monotonic() >= next_check or ready.intersection(pidfds):
                    cpu_before = time.process_time()
                    if not watch.check():
                        return None
                    pause = _pause_after_check(time.process_time() - cpu_before)
                    next_check = time.monotonic() + max(pause, watch.idle_pause())
        finally:
            watch.end()


def _pause_after_check(cpu_seconds: float) -> float:
    """Return the seconds to wait after a check that took this much CPU time."""
    pause = max(CHECK_INTERVAL, _PAUSE_PER_CPU_SECOND * cpu_seconds)
    return min(pause, _LONGEST_PAUSE)


def _become_candidate(
    sandbox: Sandbox, server: CallServer, withheld: list[str], connection: int, output: int, *link: int
) -> None:
    """Close every descriptor that a candidate must not have, enter the sandbox, and answer calls."""
    _place_descriptors(0, output, output, connection, *link)
    if withheld:
        sandbox.withhold(withheld)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sandbox.enter()
    server.serve(socket.socket(fileno=SCORER_FD))


def _become_command(sandbox: Sandbox, lane: int, connection: int, *streams: int) -> None:
    """Close every descriptor that a command must not have, enter the sandbox, and launch the command."""
    _place_descriptors(*streams, connection, lane)
    with socket.socket(fileno=LINK_FD) as to_lane:
        sandbox.enter(to_lane)
    launcher.launch(socket.socket(fileno=SCORER_FD))


def _place_descriptors(*descriptors: int) -> None:
    """Give these descriptors the numbers from 0 up, and close all others."""
    # Each descriptor is first copied out of the way, so that placing one cannot overwrite another.
    first_unused = len(descriptors)
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD, first_unused) for each in descriptors]
    for number, descriptor in enumerate(copies):
        os.dup2(descriptor, number, inheritable=number < SCORER_FD)
    os.closerange(first_unused, _DESCRIPTOR_LIMIT)
