"""Run the commands of `context.command`. Each is a confined process, and all share one scratch folder.

A lane starts each command, kills whatever it leaves running, and reports its status and when it ended.
"""

import io
import os
import selectors
import shlex
import signal
import socket
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evolve.core.text import clip
from evolve.evaluators import wire
from evolve.evaluators.confined import (
    KEPT_OUTPUT,
    KILLED_ITS_LANE,
    NO_REPORT,
    ConfinedCode,
    EndReport,
    EvaluationSetup,
)
from evolve.evaluators.sandbox.protocol import COMMAND, DONE

_CHUNK = 2**20  # This many bytes are read from a pipe, or written to one, at a time.
_MAX_COMMAND_LINE = 200  # An error quotes this many characters of the command.


@dataclass(frozen=True)
class Completed:
    """What came of a command."""

    stdout: Any  # This is text, or bytes with text=False.
    stderr: Any
    status: int  # As in `subprocess`, this is negative for a signal.
    seconds: float
    timed_out: bool = False  # This is true if it was killed at its own timeout.


class _Channels(NamedTuple):
    """The socket and the three pipes between the scorer and a command, as one of the two holds them.

    The fields are in the order in which the lane expects them.
    """

    connection: socket.socket
    stdin: io.FileIO
    stdout: io.FileIO
    stderr: io.FileIO

    def close(self) -> None:
        for channel in self:
            channel.close()


class CommandRunner(ConfinedCode):
    """All the commands of one evaluation. They run one at a time."""

    def __init__(self, setup: EvaluationSetup, files: Mapping[str, str]) -> None:
        super().__init__(setup)
        self._files = files
        self._lock = threading.Lock()
        self._is_quiet = False  # This is set while a command runs whose output is not to be stored.
        self._lane: socket.socket | None = None  # This is set only while the scratch folder exists.

    def run(
        self,
        argv: str | Sequence[str | Path],
        *,
        input: str | bytes = b"",
        timeout: float | None = None,
        check: bool = False,
        text: bool = True,
        env: Mapping[str, str] | None = None,
        fresh: bool = False,
        files: Mapping[str, str | bytes] | None = None,
        quiet: bool = False,
    ) -> Completed:
        """Run a command, which is a list of words or a line for the shell, and return what came of it.

        `check` raises Crashed if the command fails. `fresh` first discards the files of earlier commands.
        `files` does so too, and fills the new folder in place of the program. They may replace fixed files.
        `quiet` keeps what the command prints out of the evaluation's stored output.
        """
        words = ["sh", "-c", argv] if isinstance(argv, str) else [str(word) for word in argv]
        variables = {str(name): str(value) for name, value in (env or {}).items()}
        _validate(words, variables, timeout)
        _validate_names(files or ())
        if isinstance(input, str):
            input = input.encode()
        data = memoryview(input or b"").cast("B")
        # The lane enforces the evaluation's time limit while the scorer cannot be interrupted.
        with self._lock, self.setup.lanes.uninterrupted():
            if self._stop_reason:
                raise self._crashed(self._stop_reason)
            if fresh or files is not None:
                self.end()
            self._is_quiet = quiet
            raw = self._run(words, variables, data, timeout, files)
        decoded = replace(
            raw, stdout=raw.stdout.decode(errors="replace"), stderr=raw.stderr.decode(errors="replace")
        )
        if check and decoded.status:
            command_line = argv if isinstance(argv, str) else shlex.join(words)
            raise self._crashed(_describe_failure(command_line, decoded, timeout))
        return decoded if text else raw

    def end(self) -> None:
        """Have the lane remove the scratch folder."""
        lane = self._lane
        if not lane:
            return
        self._lane = None
        try:
            lane.sendall(DONE)
            wire.receive(lane)
            self.setup.lanes.release(lane)
        except (EOFError, ConnectionError):
            self.setup.lanes.has_lost_one = True

    def _run(
        self,
        words: list[str],
        variables: dict[str, str],
        data: memoryview,
        timeout: float | None,
        given_files: Mapping[str, str | bytes] | None,
    ) -> Completed:
        """Run a command, and return its output as bytes. Raise Crashed if it passes an evaluation's limit."""
        files = None
        replaced = None
        if not self._lane:  # The first command in a scratch folder writes the program there.
            self._lane = self.setup.lanes.acquire()
            files = dict(self._files if given_files is None else given_files)
            replaced = list(given_files or ())
        lane = self._lane
        seconds_left = self.setup.seconds_left()
        seconds = seconds_left if timeout is None else min(float(timeout), seconds_left)
        request = [files, words, variables, self.setup.importable, self.setup.python]

        with ExitStack() as cleanup:
            ours, theirs = _open_channels()
            cleanup.callback(ours.close)
            try:
                _start_sandbox(lane, theirs, seconds, replaced)
                began = _launch(ours.connection, request)
                stdout, stderr = self._communicate(lane, ours, data)
                wire.send(lane, "end")
                report = EndReport(**wire.receive(lane))
            except (EOFError, ConnectionError):
                self.setup.lanes.has_lost_one = True
                self._lane = None
                report = NO_REPORT

        # A command that passes its own timeout has ended in an ordinary way. The evaluation has passed no
        # limit.
        timed_out = report.breach == "time" and seconds < seconds_left
        if timed_out:
            report = report._replace(breach=None, status=-signal.SIGKILL)
        self._note_breach(report)
        if self.breach or report is NO_REPORT:
            self._stop_reason = self.describe_breach() or KILLED_ITS_LANE
            raise self._crashed(self._stop_reason)
        assert report.status is not None
        return Completed(stdout, stderr, report.status, report.ended - began, timed_out)

    def _communicate(self, lane: socket.socket, channels: _Channels, data: memoryview) -> tuple[bytes, bytes]:
        """Feed the command its input, and return its standard output and standard error.

        Once the lane's report is ready, no process is left to write, so the pipes are only emptied.
        """
        printed = {channels.stdout: bytearray(), channels.stderr: bytearray()}
        has_ended = False
        with selectors.DefaultSelector() as selector:
            selector.register(channels.stdin, selectors.EVENT_WRITE)
            for readable in (lane, channels.stdout, channels.stderr):
                selector.register(readable, selectors.EVENT_READ)
            while not self._printed_too_much():
                ready: list[Any] = [key.fileobj for key, _ in selector.select(0 if has_ended else None)]
                if not ready:
                    break
                for source in ready:
                    if source is lane:
                        has_ended = True
                        selector.unregister(source)
                    elif source is channels.stdin:
                        data = _write_some(source, data)
                        if not data:
                            selector.unregister(source)
                            source.close()
                    else:
                        part = os.read(source.fileno(), _CHUNK)
                        printed[source] += part
                        if self._is_quiet:
                            self._bytes_unkept += len(part)
                        else:
                            self._add_output(part)
                        if not part:
                            selector.unregister(source)
        return bytes(printed[channels.stdout]), bytes(printed[channels.stderr])


def _validate(words: list[str], variables: dict[str, str], timeout: float | None) -> None:
    all_text = "".join([*words, *variables, *variables.values()])
    if not words or not words[0] or "\0" in all_text:
        raise ValueError("a command needs the name of a program, and cannot hold a null character")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"a command's timeout must be above 0, not {timeout!r}")


def _validate_names(names: Iterable[str]) -> None:
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"the name of a command's file must lie within its folder, and {name} does not")


def _open_channels() -> tuple[_Channels, _Channels]:
    """Return the scorer's ends of new channels, whose pipes never block, and the command's ends."""
    our_connection, their_connection = socket.socketpair()
    their_stdin, our_stdin = _pipe()
    our_stdout, their_stdout = _pipe()
    our_stderr, their_stderr = _pipe()
    for pipe in (our_stdin, our_stdout, our_stderr):
        os.set_blocking(pipe.fileno(), False)
    ours = _Channels(our_connection, our_stdin, our_stdout, our_stderr)
    theirs = _Channels(their_connection, their_stdin, their_stdout, their_stderr)
    return ours, theirs


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    reading_end, writing_end = os.pipe()
    return io.FileIO(reading_end, "r"), io.FileIO(writing_end, "w")


def _start_sandbox(
    lane: socket.socket, channels: _Channels, seconds: float, replaced: list[str] | None
) -> None:
    """Hand these channels over to the lane, and have it start a sandbox that may run for so long.

    Only the first command in a folder has `replaced`, which names the files that the scorer puts there.
    """
    try:
        socket.send_fds(lane, [COMMAND], [channel.fileno() for channel in channels])
    finally:
        channels.close()
    if replaced is not None:
        wire.send(lane, replaced)
    wire.send(lane, seconds)


def _launch(connection: socket.socket, request: list[Any]) -> float:
    """Tell the sandbox what to run, and return the time at which the command began."""
    began = time.monotonic()
    with suppress(EOFError, ConnectionError):  # The sandbox may be out of time already.
        wire.send(connection, request)
        began = wire.receive(connection)
    return began


def _write_some(pipe: io.FileIO, data: memoryview) -> memoryview:
    """Write as much as the pipe will take, and return the rest. Nothing is left if nobody reads it."""
    try:
        written = pipe.write(data[:_CHUNK]) or 0
    except BrokenPipeError:
        written = len(data)
    return data[written:]


def _describe_failure(command_line: str, done: Completed, timeout: float | None) -> str:
    """Return a sentence on how the command ended, followed by some of what it printed."""
    if done.timed_out:
        ending = f"passed its time limit of {timeout:g} s"
    elif done.status < 0:
        ending = f"was killed by signal {-done.status} ({signal.strsignal(-done.status)})"
    else:
        ending = f"exited with status {done.status}"
    printed = [clip(part.rstrip(), KEPT_OUTPUT // 2) for part in (done.stderr, done.stdout) if part]
    return "\n".join([f"`{clip(command_line, _MAX_COMMAND_LINE)}` {ending}.", *printed]).rstrip()
