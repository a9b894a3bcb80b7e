"""Pass a scorer's short calls, and their answers, through shared memory instead of the socket.

To wake a sleeping process costs far more than a short call does. So each side watches the memory for a
moment before it sleeps on the socket. An empty message on the socket is a bell, which wakes the other side.

A message is written before its header, and read after it. Only x86 keeps that order without fences, which
Python lacks, so only x86 has mailboxes. Even there, one side can miss that the other has just gone to sleep.
So neither side goes to sleep without having rung for its last message.

A message is bytes or, since most answers are no more than this, one plain number or None. A number is
written as it is, which is quicker than to encode it, and any bits in its place are some valid number.

The candidate can write all of this memory at any time. The scorer therefore reads back nothing that it
wrote, and copies an answer before it looks at it.
"""

import os
import platform
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from types import EllipsisType

import numpy as np

from evolve.evaluators import wire
from evolve.evaluators.buffers import MappedBuffer

# Each side writes one half of the memory: a header, a message, and in the last word whether it sleeps.
_HALF = 2**13
SIZE = 2 * _HALF
CAPACITY = _HALF - 128  # This leaves the last word a cache line of its own.
_WORD = 8
_HEADER = 0
_NUMBER = 1  # A message that is a number lies in this word.
_ASLEEP = -1
_NEXT = 2**16  # A header is the message's length, plus this times the number of messages so far.

# A message that is not bytes has one of these in place of its length.
_INTEGER, _FLOAT, _NONE, _FALSE, _TRUE = range(_NEXT - 5, _NEXT)
_CONSTANTS = {_NONE: None, _FALSE: False, _TRUE: True}
_LARGEST_INTEGER = 2**63 - 1

Message = bytes | int | float | None
NOTHING = ...  # This stands for a message that has not come.

# Watching for longer would use more processor time than the socket does.
_WATCH_SECONDS = 35e-6
_WAKING_SECONDS = 200e-6  # This is how long a side that was asleep is waited for.
_BELL = wire.HEADER.pack(0)

_CALLS_BEFORE_FIRST_USE = 200
_SHORTEST_REST = 64
_LONGEST_REST = 2**13
_GOOD_RUN = 64  # This many calls in a row without a miss make up for a miss.
_MOST_MISSES = 4


class Garbled(Exception):
    """The memory holds something that no mailbox wrote."""


def is_usable() -> bool:
    """Return whether this machine keeps the order of writes, and can run both sides at once."""
    return sys.platform == "linux" and platform.machine() == "x86_64" and len(os.sched_getaffinity(0)) > 1


def is_plain(value: object) -> bool:
    """Return whether a value can be a message without being encoded."""
    if type(value) is int:
        return -_LARGEST_INTEGER <= value <= _LARGEST_INTEGER
    return value is None or type(value) is float or type(value) is bool


class Mailbox:
    """One side's view of the shared memory."""

    def __init__(
        self,
        descriptor: int,
        connection: socket.socket,
        *,
        is_scorer: bool,
        on_ring: Callable[[], None] = lambda: None,
    ) -> None:
        memory = np.asarray(MappedBuffer(descriptor, SIZE, "cpu")).data
        halves = [memory[:_HALF], memory[_HALF:]]
        ours, theirs = halves if is_scorer else reversed(halves)
        self._our_words = ours.cast("q")
        self._our_floats = ours.cast("d")
        self._our_message = ours[_WORD:]
        self._their_words = theirs.cast("q")
        self._their_floats = theirs.cast("d")
        self._their_message = theirs[_WORD:]
        self._connection = connection
        self._on_ring = on_ring
        self._posted = 0  # This is the last header that was written, without the length.
        self._taken = 0  # This is the last header that was read, without the length.
        self._last_header = 0

    def post_and_watch(self, message: Message) -> Message | EllipsisType:
        """Post a plain value or at most CAPACITY bytes. Return the other side's next message, or NOTHING."""
        if type(message) is bytes:
            length = len(message)
            self._our_message[:length] = message
        elif type(message) is int:
            length = _INTEGER
            self._our_words[_NUMBER] = message
        elif type(message) is float:
            length = _FLOAT
            self._our_floats[_NUMBER] = message
        else:
            length = _NONE if message is None else _TRUE if message else _FALSE
        self._posted += _NEXT
        self._our_words[_HEADER] = self._posted + length
        their_words = self._their_words
        was_asleep = their_words[_ASLEEP]
        if was_asleep:
            self._ring()
            deadline = perf_counter() + _WAKING_SECONDS
        else:
            deadline = perf_counter() + _WATCH_SECONDS
        last_header = self._last_header
        while their_words[_HEADER] == last_header:
            if perf_counter() > deadline:
                if not was_asleep:
                    self._ring()
                return NOTHING
        return self.take()

    def take(self) -> Message | EllipsisType:
        """Return a copy of the other side's next message, or NOTHING if it has posted none."""
        header = self._their_words[_HEADER]
        if header == self._last_header:
            return NOTHING
        self._last_header = header
        self._taken += _NEXT
        length = header - self._taken
        if 0 <= length <= CAPACITY:
            return self._their_message[:length].tobytes()
        if length == _INTEGER:
            return self._their_words[_NUMBER]
        if length == _FLOAT:
            return self._their_floats[_NUMBER]
        if length in _CONSTANTS:
            return _CONSTANTS[length]
        raise Garbled("The memory that is shared with the scorer was overwritten.")

    def set_asleep(self, is_asleep: bool) -> None:
        """Say whether this side needs a bell. After saying so, it must try `take` before it sleeps."""
        self._our_words[_ASLEEP] = is_asleep

    def _ring(self) -> None:
        self._on_ring()
        with suppress(BlockingIOError):  # A socket that is full wakes its reader anyway.
            self._connection.send(_BELL, socket.MSG_DONTWAIT)


class Schedule:
    """When a scorer uses its mailbox. A miss is a call for which the scorer had to ring.

    Calls miss if either side is slow or no core is spare, and then the watching is wasted. So after a few
    misses the mailbox rests while calls go by the socket. Each rest in a row is twice as long as the last.
    """

    def __init__(self) -> None:
        self.rests_until = _CALLS_BEFORE_FIRST_USE  # Times here are counted in calls.
        self._rest = _SHORTEST_REST
        self._last_miss = 0
        self._misses = 0

    def note_miss(self, call: int) -> None:
        """Count a miss at the call with this number, and begin a rest if there have been too many."""
        good_runs = (call - max(self._last_miss, self.rests_until)) // _GOOD_RUN
        self._last_miss = call
        self._misses = max(0, self._misses - good_runs) + 1
        if good_runs > _MOST_MISSES:
            self._rest = _SHORTEST_REST
        if self._misses >= _MOST_MISSES:
            self._misses = 0
            self.rests_until = call + self._rest
            self._rest = min(2 * self._rest, _LONGEST_REST)
