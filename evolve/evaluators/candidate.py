"""The `candidate` that a scorer is given: a program in another process, whose functions it calls."""

import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

from evolve.core.problem import Crashed
from evolve.core.records import MAIN
from evolve.core.text import clip
from evolve.evaluators import buffers, cuda, handles, mailbox, wire
from evolve.evaluators.confined import (
    KILLED_ITS_LANE,
    NO_REPORT,
    ConfinedCode,
    EndReport,
    EvaluationSetup,
    Withheld,
)
from evolve.evaluators.handles import ABSENT, Function, Reference
from evolve.evaluators.mailbox import NOTHING
from evolve.evaluators.sandbox.protocol import CANDIDATE, LINKED, PROGRAM
from evolve.evaluators.seed_objects import SeedObjects

_MAX_ERROR = 4000  # A candidate's traceback is clipped to this many characters.
_FIRST_CHUNK = 2**12  # Most replies are short, and a large buffer is slow to get.
_REPLY_CHUNK = 2**18
_OUTPUT_CHUNK = 2**16
_GARBLED = "The program wrote to its connection."

_Received = mailbox.Message | bytearray  # This is an encoded reply, or a result that needed no encoding.


class Candidate:
    """A program as a scorer sees it. Every attribute is a function of the program, so it has no others."""

    def __init__(self, process: "CandidateProcess") -> None:
        self.__program__ = Reference(process, PROGRAM, "program")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        function = Function(self.__program__, name)
        setattr(self, name, function)  # The next use finds it without calling this method.
        return function


def process_of(candidate: Any) -> "CandidateProcess":
    """Return the process behind a candidate that a scorer has handed back."""
    if type(candidate) is not Candidate:
        raise TypeError(f"expected a candidate, not a {type(candidate).__name__}")
    return cast(CandidateProcess, candidate.__program__.process)


class CandidateProcess(ConfinedCode):
    """The scorer's handle on the sandbox in which a candidate runs. Whatever comes from there is checked."""

    def __init__(
        self,
        setup: EvaluationSetup,
        files: Mapping[str, str],
        main: str,
        link: socket.socket | None = None,
        withheld: Sequence[str] = (),
    ) -> None:
        """A candidate with a `link` gets that socket too, and cannot read the granted paths in `withheld`."""
        super().__init__(setup)
        self._link = link
        self._withheld = withheld
        self._files = files
        self._main = main
        self._lane: socket.socket | None = None  # This is set only while the candidate lives.
        self._frozen = False
        # These are the numbers of the buffers that the candidate has been given.
        self._lent: set[int] = set()
        self._needed: set[int] = set()  # The arguments of the current request lie in these buffers.
        self._encoder = wire.Encoder(self._locate, partial(handles.refer, self))
        self._mailbox: mailbox.Mailbox | None = None
        self._schedule = mailbox.Schedule()
        self._lock = threading.Lock()
        self._references = handles.References(self)
        self.calls_made = 0  # This counts all that may have changed the candidate's objects.
        self.seed_objects = setup.seed_objects
        if main != MAIN:  # The calls go to a driver.
            self.seed_objects = SeedObjects({**setup.seed_objects.files, main: files[main]})

    def begin(self) -> None:
        """Start the process and import the program, unless that has been done.

        If the import fails, the error is raised at the first call, where the scorer can catch it.
        """
        if self._lane or self._stop_reason:
            return
        setup = self.setup
        with setup.lanes.uninterrupted():
            self._start_sandbox()
        try:
            self._ask(["load", self._files, self._main, setup.random_seed, setup.importable, setup.package])
        except Withheld as withheld:
            self._stop_reason = withheld.error
        except Crashed as error:
            self._stop_reason = str(error)

    def _start_sandbox(self) -> None:
        """Have a lane start a sandbox, with a socket for calls and a pipe for what it prints."""
        lane = self.setup.lanes.acquire()
        self._connection, their_connection = socket.socketpair()
        self._output_pipe, their_pipe = os.pipe()
        with their_connection:
            descriptors = [their_connection.fileno(), their_pipe]
            if self._link:
                socket.send_fds(lane, [LINKED], [*descriptors, self._link.fileno()])
                wire.send(lane, list(self._withheld))
            else:
                socket.send_fds(lane, [CANDIDATE], descriptors)
        os.close(their_pipe)
        wire.send(lane, self.setup.seconds_left())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)
        self._poll.register(self._output_pipe, select.POLLIN)
        self._lane = lane

    def call(
        self, number: int, name: str, calls: list[Any], keywords: dict[str, Any], gives_object: bool
    ) -> list[Any]:
        """Call a function of the program, or a method of an object, once for each list of arguments."""
        self.calls_made += 1
        results = self._request(["call", number, name, calls, keywords, gives_object], wrappers=2)
        if type(results) is not list or len(results) != len(calls):
            raise self.garbled()
        return results

    def call_once(self, request: list[Any]) -> Any:
        """Make one call, which is an object's number, a function's name and then the arguments."""
        self.calls_made += 1
        return self._request(request, wrappers=1)

    def operate(self, number: int, operation: str, arguments: list[Any]) -> Any:
        """Return the result of an operation on an object, such as "len". It may be ABSENT."""
        self.calls_made += 1
        match self._request(["operate", number, operation, arguments], wrappers=2):
            case []:
                return ABSENT
            case [result]:
                return result
        raise self.garbled()

    def read(self, number: int, name: str) -> Any:
        """Return [value] for an attribute of an object, [] for a method, and None if there is neither."""
        return self._request(["read", number, name], wrappers=2)

    def crashed(self, error: str) -> Crashed:
        """Return the exception for a fault of the program's that it survives."""
        return self._crashed(error)

    def garbled(self) -> Crashed:
        """End a candidate whose answer has the wrong form, and return the exception that says so."""
        return self._stop(_GARBLED)

    def _request(self, request: list[Any], wrappers: int) -> Any:
        """Return the candidate's answer. A result lies within `wrappers` lists, counting the reply itself."""
        with self._lock:
            if self._stop_reason or not self._lane:
                self._require_running()
            if self._frozen:
                raise RuntimeError("a frozen candidate cannot answer; call context.thaw(candidate) first")
            if self._references.dropped:
                request = ["release", self._references.take_dropped(), request]
            return self._ask(request, wrappers)

    def _resolve(self, number: int, type_name: str | None) -> handles.Handle:
        if number <= PROGRAM or type_name is None:
            raise wire.Refused("it names an object that cannot exist")
        return self._references.handle(number, type_name)

    def freeze(self) -> int:
        """Stop all of the candidate's processes until `thaw`, and return how many there are."""
        self._require_running()
        self._frozen = True
        return self._tell_lane("freeze")

    def thaw(self) -> None:
        """Let the candidate go on, if it is frozen."""
        if self._frozen:
            self._require_running()
            self._tell_lane("thaw")
            self._frozen = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the candidate and its clock for the length of a `with` block.

        A wait then neither counts against the candidate's time limit nor gives it extra time to work.
        """
        if not self._lane:
            yield
            return
        self._tell_lane("pause")
        try:
            yield
        finally:
            # Both orders start the candidate's clock again, but "hold" leaves the candidate frozen.
            self._tell_lane("hold" if self._frozen else "thaw")

    def end(self) -> int | None:
        """Have the lane kill all of the candidate's processes.

        Return the candidate's exit status, unless it had been ended before.
        """
        if not self._stop_reason:
            self._stop_reason = "The program has been stopped."
        lane = self._lane
        if not lane:
            return None
        lanes = self.setup.lanes
        with lanes.uninterrupted():
            try:
                wire.send(lane, "end")
                report = EndReport(**wire.receive(lane))
                lanes.release(lane)
            except (EOFError, ConnectionError):
                lanes.has_lost_one = True
                report = NO_REPORT
            self._read_remaining_output()
            self._connection.close()
            os.close(self._output_pipe)
            self._lane = None
            self._mailbox = None
            self._note_breach(report)
        return report.status

    def _require_running(self) -> None:
        """Start the candidate if it has not started, and raise Crashed if it has stopped."""
        self.begin()
        if self._stop_reason:
            raise self._crashed(self._stop_reason)

    def _tell_lane(self, word: str) -> int:
        """Give the lane an order and return its answer. Raise Crashed if the candidate has ended."""
        assert self._lane
        answer: int | None = None
        with self.setup.lanes.uninterrupted(), suppress(EOFError, ConnectionError):
            wire.send(self._lane, word)
            answer = wire.receive(self._lane)
        if answer is None:  # The candidate has died or passed a limit.
            raise self._stop()
        return answer

    def _ask(self, request: list[Any], wrappers: int = 1) -> Any:
        """Send the candidate a request, and return the value in its reply. Raise Crashed if there is none."""
        self._needed.clear()
        try:
            message = self._encoder.encode(request)
        except wire.Refused as refusal:
            reason = str(refusal) or "it is nested too deeply"
            raise TypeError(f"An argument cannot be sent: {reason}") from None
        try:
            data = self._exchange(message)
            if type(data) is not bytes and type(data) is not bytearray:
                return data
            limits = self.setup.limits
            if len(data) > limits.result:
                raise self._stop_at_limit("result")
            reply = wire.decode(data, limits.depth + wrappers, None, self._resolve)
        except (EOFError, ConnectionError):
            raise self._stop() from None
        except mailbox.Garbled:
            raise self.garbled() from None
        except wire.TooDeep:
            reply = ["depth", None]
        except wire.Refused as refusal:
            raise self._stop(f"The result was refused: {refusal}.") from None
        match reply:
            case [kind, value] if type(kind) is str and kind == "value":  # A class pattern would be slower.
                return value
            case [str("error"), str(error)]:
                raise self._crashed(clip(error, _MAX_ERROR))
            case [str("depth"), None]:
                raise self._stop_at_limit("depth")
        raise self.garbled()

    def _locate(self, value: Any) -> list[Any] | None:
        """Return where an argument lies in a shared buffer, if it does, and note the need of it."""
        lender = self.setup.lender
        place = lender.locate(value) if lender.descriptors else None
        if place:
            self._needed.add(place[0])
        return place

    def _exchange(self, message: bytes) -> _Received:
        """Send a request by the mailbox if that is likely to be quicker, and return the reply."""
        # What is lent goes by the socket, and the request must not overtake it.
        has_lent = (self._needed or self._lent) and self._lend()
        if (
            self.calls_made >= self._schedule.rests_until
            and len(message) <= mailbox.CAPACITY
            and not has_lent
        ):
            box = self._mailbox or self._open_mailbox()
            if box:
                reply = box.post_and_watch(message)
                return self._sleep_until_reply(box) if reply is NOTHING else reply
        self._connection.sendall(wire.with_length(message))
        return self._receive()

    def _open_mailbox(self) -> mailbox.Mailbox | None:
        """Share a mailbox with the candidate, and return it. If that cannot be done, never try again."""
        if mailbox.is_usable():
            descriptor, _ = buffers.allocate(mailbox.SIZE, "cpu")
            try:
                box = mailbox.Mailbox(descriptor, self._connection, is_scorer=True, on_ring=self._note_miss)
                wire.send(self._connection, ["open mailbox"])
                socket.send_fds(self._connection, [b"!"], [descriptor])
            finally:
                os.close(descriptor)
            if self._receive() == wire.encode(["value", True]):
                self._mailbox = box
                return box
        self._schedule.rests_until = sys.maxsize
        return None

    def _note_miss(self) -> None:
        self._schedule.note_miss(self.calls_made)

    def _sleep_until_reply(self, box: mailbox.Mailbox) -> _Received:
        """Return a reply that did not come at once. A long one comes by the socket."""
        box.set_asleep(True)
        posted = box.take()
        reply = self._receive(box) if posted is NOTHING else posted
        box.set_asleep(False)
        return reply

    def _lend(self) -> bool:
        """Give the candidate the needed buffers that it lacks, and have it drop any that are gone.

        Return whether that took any message.
        """
        cuda.settle()
        descriptors = self.setup.lender.descriptors
        dropped = self._lent - descriptors.keys()
        lacking = self._needed - self._lent
        if dropped:
            wire.send(self._connection, ["forget", list(dropped)])
        for number in lacking:
            wire.send(self._connection, ["borrow", number])
            socket.send_fds(self._connection, [b"!"], [descriptors[number]])
        self._lent = (self._lent - dropped) | lacking
        return bool(dropped or lacking)

    def _receive(self, box: mailbox.Mailbox | None = None) -> _Received:
        """Return the candidate's reply from the socket or from `box`, and meanwhile read what it prints."""
        data = bytearray()
        length: int | None = None  # This is known once the reply's header has arrived.
        while length is None or len(data) < length:
            for descriptor, _ in self._poll.poll():
                if descriptor == self._output_pipe:
                    self._read_output()
                    if self._printed_too_much():
                        raise self._stop_at_limit("output")
                    continue
                part = self._connection.recv(_FIRST_CHUNK if length is None else _REPLY_CHUNK)
                if not part:
                    raise EOFError
                data += part
            while length is None and len(data) >= wire.HEADER.size:
                [length] = wire.HEADER.unpack_from(data)
                del data[: wire.HEADER.size]
                if length > self.setup.limits.result:
                    raise self._stop_at_limit("result")
                if self._mailbox and not length:  # This was a bell.
                    length = None
            if box and length is None and not data and (posted := box.take()) is not NOTHING:
                return posted
        return data

    def _read_output(self) -> bool:
        """Read some of what the candidate printed. Return False once the pipe has closed."""
        part = os.read(self._output_pipe, _OUTPUT_CHUNK)
        if not part:
            with suppress(KeyError):
                self._poll.unregister(self._output_pipe)
        self._add_output(part)
        return bool(part)

    def _read_remaining_output(self) -> None:
        """Read what is still in the pipe, without waiting for more."""
        os.set_blocking(self._output_pipe, False)
        with suppress(BlockingIOError):
            while not self._printed_too_much():
                if not self._read_output():
                    return

    def _stop_at_limit(self, limit: str) -> Crashed:
        self.breach = limit
        return self._stop()

    def _stop(self, reason: str | None = None) -> Crashed:
        """End the candidate, and return the exception that says why.

        If the candidate passed a limit, that is reported in place of `reason`.
        """
        status = self.end()
        if self.breach:
            reason = self.describe_breach()
        self._stop_reason = reason or _describe_exit(status)
        return self._crashed(self._stop_reason)


def _describe_exit(status: int | None) -> str:
    if status is None:
        return KILLED_ITS_LANE
    if status < 0:
        return f"The program was killed by signal {-status} ({signal.strsignal(-status)})."
    return f"The program exited with status {status} before it answered."
