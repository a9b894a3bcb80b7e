"""One of the evaluator's processes talks to its session in the program's sandbox through a Link.

A Link is to the handles what a CandidateProcess is in a scorer. Whatever comes over it is checked.
"""

import collections
import functools
import os
import random
import resource
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from evolve.evaluators import handles, wire
from evolve.evaluators.seed_objects import SeedObjects
from evolve.evaluators.stand_in import failures, values
from evolve.evaluators.stand_in.arguments import Arguments
from evolve.evaluators.stand_in.arrangement import Arrangement
from evolve.evaluators.stand_in.failures import ProgramFailed
from evolve.evaluators.stand_in.lending import Lender
from evolve.evaluators.stand_in.protocol import ANSWER, OWN_TYPE, REQUEST

_CHUNK = 2**16
_DEEPEST_REPLY = 200
_INHERITED_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_CPU)


class _Ends:
    """This side's two sockets to a session. The second interrupts a call, and ends the session by closing."""

    def __init__(self) -> None:
        self.calls, their_calls = socket.socketpair()
        self.lifeline, their_lifeline = socket.socketpair()
        self.theirs = [their_calls.detach(), their_lifeline.detach()]

    def close_theirs(self) -> None:
        while self.theirs:
            os.close(self.theirs.pop())

    def close(self) -> None:
        self.calls.close()
        self.lifeline.close()


class Link:
    """The way to one session. Calls take turns, but the program may call back, and be called again then."""

    def __init__(self, arrangement: Arrangement) -> None:
        self.arrangement = arrangement
        self.seed_objects = SeedObjects(arrangement.seed)
        self.calls_made = 0
        self.has_ended = False
        self.texts_received: set[str] = set()  # These are kept only while the seed is watched.
        self._references = handles.References(self)  # type: ignore[arg-type]
        self._lender = Lender(arrangement, self)
        self._lock = threading.RLock()
        self._buffer = bytearray()
        self._requests_sent = 0
        self._abandoned = 0  # This many calls were interrupted, and their replies are still to come.
        self._subject = ""  # This names what the reply that is being read is about.
        self._random_states: list[Any] = [None, None]
        self._ends = _Ends()
        self._ends_for_fork: _Ends | None = None
        with socket.socket(fileno=os.dup(arrangement.descriptor)) as host:
            socket.send_fds(host, [b"!"], self._ends.theirs)
        self._ends.close_theirs()
        os.register_at_fork(
            before=self._fork_session, after_in_parent=self._forget_fork, after_in_child=self._follow_fork
        )
        limits = {kind: resource.getrlimit(kind) for kind in _INHERITED_LIMITS}
        self.request("", "begin", arrangement.scratch, limits)

    # The handles call these.

    def call_once(self, request: list[Any]) -> Any:
        number, name, *arguments = request
        return self._call(number, name, arguments, {}, gives_object=False)

    def call(
        self, number: int, name: str, calls: list[Any], keywords: dict[str, Any], gives_object: bool
    ) -> list[Any]:
        return [self._call(number, name, arguments, keywords, gives_object) for arguments in calls]

    def operate(self, number: int, operation: str, arguments: list[Any]) -> Any:
        self.calls_made += 1
        match self.request(operation, "operate", number, operation, arguments):
            case []:
                return handles.ABSENT
            case [result]:
                return result
        raise self.garbled()

    def read(self, number: int, name: str) -> Any:
        return self.request(name, "read", number, name)

    def crashed(self, error: str) -> ProgramFailed:
        """Return the exception for a result that the evaluator used as data, when it was none."""
        reason = error.removeprefix("The result cannot be used: ").partition(":")[0]
        self.arrangement.note("doubt", f"in what the program returns, {reason}")
        return ProgramFailed(error.partition(" A scorer that")[0])

    def garbled(self) -> ProgramFailed:
        return self._end("The program wrote to its connection.")

    # Requests

    def _call(
        self, number: int, name: str, positional: list[Any], keywords: dict[str, Any], gives_object: bool
    ) -> Any:
        self.calls_made += 1
        arguments = Arguments(self.arrangement, name, [*enumerate(positional), *keywords.items()])
        reply = self.request(name, "call", number, name, arguments.sent, arguments.watched, gives_object)
        return self.finish(arguments, reply)

    def finish(self, arguments: Arguments, reply: Any) -> Any:
        """Return the result in a reply, after making the changes to the arguments that it reports."""
        if type(reply) is not list or len(reply) != 2:
            raise self.garbled()
        result, changed = reply
        if changed is not None:
            try:
                arguments.take_back(changed, result)
            except (ValueError, TypeError):
                raise self.garbled() from None
        return result

    def request(self, subject: str, action: str, *arguments: Any, descriptors: Sequence[int] = ()) -> Any:
        """Have the session act, and return the result. `subject` is the name that the evaluator used."""
        with self._lock:
            if self.has_ended:
                raise ProgramFailed("The program has ended.")
            while self._abandoned:
                self._next_reply("", {}, is_stale=True)
                self._abandoned -= 1
            dropped = self._references.take_dropped() if self._references.dropped else None
            message = self._pickled(REQUEST, (action, arguments, dropped, self._changed_random_states()))
            self._requests_sent += 1
            number = self._requests_sent
            self._send(message, descriptors)
            raised: dict[int, BaseException] = {}
            try:
                reply = self._next_reply(subject, raised)
            except BaseException:  # The evaluator's own alarm may have gone off.
                self._abandoned += 1
                with suppress(OSError):
                    self._ends.lifeline.sendall(wire.HEADER.pack(number))
                raise
        match reply:
            case ["value", value]:
                return value
            case ["error", int(own), *_] if own in raised:
                raise raised[own]
            case ["error", _, str(name), str(base), str(text), str(frames)]:
                error = failures.rebuild(name, base, text, is_trusted=False)
                if frames:
                    error.add_note(f"In the program:\n{frames}")
                raise error
        raise self.garbled()

    def _next_reply(self, subject: str, raised: dict[int, BaseException], is_stale: bool = False) -> Any:
        """Return the session's next reply, and until then do what the program asks of the evaluator.

        Each exception that the evaluator's code raises meanwhile is put in `raised`, under its number.
        """
        while True:
            message = self._receive(subject)
            if type(message) is not list or not message or type(message[0]) is not str:
                raise self.garbled()
            if message[0] != "ask":
                return message
            try:
                if is_stale:
                    raise KeyboardInterrupt
                _, number, operation, arguments = message
                answer = self._pickled(ANSWER, (self._lender.carry_out(number, operation, arguments), None))
            except BaseException as error:
                raised[id(error)] = error
                answer = self._pickled(ANSWER, (None, (id(error), *failures.describe(error))))
            self._send(answer)

    def _pickled(self, kind: bytes, value: Any) -> bytes:
        try:
            data = kind + self._lender.dumps(value)
        except Exception as error:
            self.arrangement.note("doubt", f"the evaluator passes something that cannot be copied ({error})")
            raise
        return wire.HEADER.pack(len(data)) + data

    def _changed_random_states(self) -> list[Any] | None:
        """Return the states of the two global generators, with None for one that has not changed."""
        if "randomness" not in self.arrangement.leeway:
            return None
        name, key, *rest = np.random.get_state()
        states = [random.getstate(), (name, list(key), *rest)]
        changed = [None if new == old else new for new, old in zip(states, self._random_states, strict=True)]
        self._random_states = states
        return changed

    def _send(self, message: bytes, descriptors: Sequence[int] = ()) -> None:
        try:
            self._ends.calls.sendall(message)
            if descriptors:
                socket.send_fds(self._ends.calls, [b"!"], descriptors)
        except ConnectionError:
            raise self._end("The program ended before it answered.") from None
        except BaseException:
            self._end("")  # A part of the message may have gone.
            raise

    def _receive(self, subject: str) -> Any:
        """Return the next message. If the wait is interrupted, what has come so far is kept."""
        buffer = self._buffer
        start = wire.HEADER.size
        while len(buffer) < start or len(buffer) < (end := start + wire.HEADER.unpack_from(buffer)[0]):
            part = b""
            with suppress(ConnectionError):
                part = self._ends.calls.recv(_CHUNK)
            if not part:
                raise self._end("The program ended before it answered.")
            buffer += part
        self._subject = subject
        try:
            message = wire.decode(buffer[start:end], _DEEPEST_REPLY, self._put_together, self._handle)
        except (
            wire.Refused,
            ArithmeticError,
            LookupError,
            AttributeError,
            ImportError,
            RuntimeError,
        ) as refusal:
            raise self._end(f"The program's result was refused: {refusal}.") from None
        if self.arrangement.is_watching and subject and subject != "load":
            self.keep_texts(message[1:] if message[0] == "value" else [])
        del buffer[:end]
        return message

    def keep_texts(self, value: Any) -> None:
        """Remember the texts in a value from the seed, in case the evaluator goes on to run one of them."""
        if type(value) is str and value.strip():
            self.texts_received.add(value.strip())
        elif type(value) in (list, tuple, dict):
            for item in value.values() if type(value) is dict else value:
                self.keep_texts(item)

    def _handle(self, number: int, type_name: str | None) -> Any:
        """Return a handle. It does what data does only where the seed gave an object of its own class."""
        if number <= 0 or type_name is None:
            raise wire.Refused("it names an object that cannot exist")
        handle = self._references.handle(number, type_name.removeprefix(OWN_TYPE))
        habit = f"gives an object {self._subject}"
        is_own = type_name.startswith(OWN_TYPE)
        is_expected = self.arrangement.allows(habit) if is_own else False
        return handle.__as_object__() if is_expected else handle

    def _put_together(self, kind: Any = None, *parts: Any) -> Any:
        match kind, *parts:
            case ["lent", number]:
                return self._lender.lent(number)
            case ["instance", number, fields]:
                return self._lender.instance(number, fields)
            case ["named tuple", str(name), tuple(fields), list(items)]:
                # A field such as `shape` could make a tuple pass for something else.
                if self.arrangement.allows(f"gives a named tuple {' '.join(fields)}"):
                    return _named_tuple(name, fields)(*items)
                return tuple(items)
        return values.put_together(kind, *parts)

    def _end(self, reason: str) -> ProgramFailed:
        self.has_ended = True
        self._ends.close()
        return ProgramFailed(reason)

    # When the evaluator forks, so does the session. Each side's copy then talks to the other's.

    def _fork_session(self) -> None:
        if self.has_ended or not self._lock.acquire(blocking=False):
            return
        try:
            ends = _Ends()
            with suppress(Exception):
                self.request("", "fork", descriptors=ends.theirs)
            ends.close_theirs()
            self._ends_for_fork = ends
        finally:
            self._lock.release()

    def _forget_fork(self) -> None:
        if self._ends_for_fork:
            self._ends_for_fork.close()
        self._ends_for_fork = None

    def _follow_fork(self) -> None:
        self._lock = threading.RLock()
        self._ends.close()
        if self._ends_for_fork:
            self._ends = self._ends_for_fork
        else:
            self.has_ended = True
        self._ends_for_fork = None


@functools.lru_cache(maxsize=64)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """Return a class of named tuples, whose values an evaluator can pickle though it has no module."""
    make_class: Any = collections.namedtuple
    kind = make_class(name, fields)
    kind.__reduce__ = lambda value: (_remake_named_tuple, (name, fields, tuple(value)))
    return kind


def _remake_named_tuple(name: str, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return _named_tuple(name, fields)(*items)
