"""A recorder for `evolve new`, which asks how good a check a benchmark is. It is never used in a timed run.

It lists a sample of the benchmark's calls. If the plan names a function as spoiled, every call of that
function gets the result of the first, as it might from a child that skips its work.
"""

from __future__ import annotations

from collections.abc import Mapping
from time import process_time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evolve.speed.inside.recorder import Entry, Reading, Recorder, install
else:
    from _evolve_recorder import Reading, Recorder, install

_BITS_SAMPLED = 5  # The first 32 calls are sampled, and then 16 more each time that their count doubles.
_MOST_SECONDS_READING = 2.0


class Examiner(Recorder):
    """Notes a digest of each call in the sample, with the time for which that call stands."""

    def __init__(self, plan: dict[str, Any], own_files: Mapping[str, str]) -> None:
        super().__init__(plan, own_files)
        self._spoiled = plan["spoiled"]
        self._first_result: Any = None
        self._sample: list[tuple[str | None, float]] = []
        self._seconds_reading = 0.0

    def report(self) -> dict[str, Any]:
        return {"sample": self._sample}

    def _record_call(self, entry: Entry, call: Any, arguments: tuple[Any, ...]) -> Any:
        entry.calls += 1
        if entry is self._entries.get(self._spoiled):
            if entry.calls == 1:
                self._first_result = self._run_unread(call)
            return self._first_result
        step = 1 << max(0, entry.calls.bit_length() - _BITS_SAMPLED)
        if entry.calls % step or self._seconds_reading > _MOST_SECONDS_READING:
            return self._run_unread(call)

        is_method = isinstance(entry.owner, type) and not isinstance(entry.original, staticmethod)
        given = self._digest([arguments[1:] if is_method else arguments, call.keywords])
        began = process_time()
        result = self._run_unread(call)
        seconds = process_time() - began
        returned = self._digest(result)
        # What a method does depends on its object too, so only its result shows that it did the same.
        is_telling = returned or (given and not is_method)
        self._sample.append((f"{entry.name} {given} {returned}" if is_telling else None, step * seconds))
        return result

    def _run_unread(self, call: Any) -> Any:
        self._thread.is_inside = True
        try:
            return call()
        finally:
            self._thread.is_inside = False

    def _digest(self, value: Any) -> str | None:
        """Return a text that stands for a value, or None if the value shows nothing."""
        began = process_time()
        reading = Reading(self)
        try:
            digest = self._run_unread(lambda: reading.of([value]))
        except Exception:  # It may be nested too deeply, or one of its properties may fail.
            return None
        finally:
            self._seconds_reading += process_time() - began
        return str(digest) if reading.has_content else None


def start(plan: dict[str, Any], own_files: Mapping[str, str]) -> Recorder:
    return install(Examiner(plan, own_files))
