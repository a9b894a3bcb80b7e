"""Pass a scorer's short calls, and their answers, through shared memory instead of the socket.

To wake a sleeping process costs far more than a short call does. So each side watches the memory for a
moment before it sleeps on the socket. An empty message on the socket is a bell, which wakes the other side.

A message is written before its header, and read after it. Only x86 keeps that order without fences, which
Python lacks, so only x86 has mailboxes. Even there, one side can miss that the other has just gone to sleep.
So neither side goes to sleep without having rung for its last message.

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

import numpy as np

from evolve.evaluators import wire
from evolve.evaluators.buffers import MappedBuffer

# Each side writes one half of the memory: a header, a message, and in the last word whether it sleeps.
_HALF = 2**13
SIZE = 2 * _HALF
CAPACITY = _HALF - 128  # This leaves the last word a cache line of its own.
_WORD = 8
_HEADER = 0
_ASLEEP = -1
_NEXT = 2**16  # A header is the message's length, plus this times the number of messages so far.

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
        self._our_words = ours.cast("Q")
        self._our_message = ours[_WORD:]
        self._their_words = theirs.cast("Q")
        self._their_message = theirs[_WORD:]
        self._connection = connection
        self._on_ring = on_ring
        self._posted = 0  # This is the last header that was written, without the length.
        self._last_header = 0  # This is the last header that was read.

    def post_and_watch(self, message: bytes) -> bytes | None:
        """Post a message of at most CAPACITY bytes, and return the other side's next if that comes soon."""
        length = len(message)
        self._our_message[:length] = message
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
                return None
        return self.take()

    def take(self) -> bytes | None:
        """Return a copy of the other side's next message, or None if it has posted none."""
        header = self._their_words[_HEADER]
        if header == self._last_header:
            return None
        length = header % _NEXT
        if length > CAPACITY or header // _NEXT != self._last_header // _NEXT + 1:
            raise Garbled("The memory that is shared with the scorer was overwritten.")
        self._last_header = header
        return self._their_message[:length].tobytes()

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
