"""Sample the stacks of a Python process's threads, to find the editable functions in which its time goes."""

from __future__ import annotations

import functools
import os
import signal
import sys
from _thread import get_ident
from collections import defaultdict
from collections.abc import Mapping
from time import perf_counter
from types import FrameType
from typing import Any

_INTERVAL = 0.001  # This is in seconds.


class Sampler:
    """Adds up the seconds spent under each stack. A stack holds only editable functions, innermost first."""

    def __init__(self, own_files: Mapping[str, str]) -> None:
        self._name_of = functools.lru_cache(None)(lambda file: own_files.get(os.path.realpath(file)))
        self._seconds: dict[tuple[tuple[str, int, str], ...], float] = defaultdict(float)
        self._last = perf_counter()

    def sample(self, _: int, frame: FrameType | None) -> None:
        # A signal waits until a library's call has returned, so a sample stands for the time since the last.
        seconds = perf_counter() - self._last
        frames = {**sys._current_frames(), get_ident(): frame}
        stacks = [stack for stack in map(self._stack, frames.values()) if stack] or [()]
        for stack in stacks:
            self._seconds[stack] += seconds / len(stacks)
        self._last = perf_counter()
        self.wait()

    def _stack(self, frame: FrameType | None) -> tuple[tuple[str, int, str], ...]:
        stack = []
        while frame:
            code = frame.f_code
            name = self._name_of(code.co_filename)
            # A comprehension or a lambda counts towards the function that it is in.
            if name and (code.co_name == "<module>" or not code.co_name.startswith("<")):
                stack.append((name, code.co_firstlineno, code.co_name))
            frame = frame.f_back
        return tuple(stack)

    def wait(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, _INTERVAL)

    def report(self) -> dict[str, Any]:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        return {"stacks": list(self._seconds.items())}


def start(plan: dict[str, Any], own_files: Mapping[str, str]) -> Sampler:
    sampler = Sampler(own_files)
    signal.signal(signal.SIGALRM, sampler.sample)
    sampler.wait()
    return sampler
