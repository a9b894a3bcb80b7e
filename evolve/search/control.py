"""Control of a running campaign: how it is told to stop, and why it stopped."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from evolve.core.errors import Fault, OutOfMoney
from evolve.search.display import Display
from evolve.search.progress import Progress


class Interruptible(Protocol):
    """Work that can be asked to finish what it has paid for, and then to stop."""

    def interrupt(self) -> None: ...


@dataclass
class Control:
    """What a launch shares with whoever started it."""

    display: Display = field(default_factory=lambda: Display(Progress()))
    folder: Path | None = None  # It is set once the campaign exists.
    work: Interruptible | None = None  # It is set once there is work that Ctrl-C should let finish.
    stops_if_futile: bool = True  # The search ends early if attempt after attempt fails in the same way.
    was_paused: bool = False  # `evolve pause` has done what Ctrl-C would.


class Stopping:
    """Holds the reason for which a search is ending, and wakes the workers that wait to begin an attempt."""

    def __init__(self, reason: str | None = None) -> None:
        self.reason = reason
        self.fault: Fault | None = None
        # A person has changed the ranking, or is about to, so a conclusion that is under way is out of date.
        self.is_unsettled = False
        self._changed = asyncio.Event()

    @property
    def cut_short(self) -> bool:
        """Return whether the launch ends without a conclusion, which is then left to a resume."""
        return self.reason in ("fault", "interrupted")

    def stop(self, reason: str) -> None:
        """End the search, unless it has ended already. It is still concluded."""
        self.reason = self.reason or reason
        self.wake()

    def interrupt(self) -> None:
        """End the launch once the attempts in flight are finished."""
        self.reason = "fault" if self.fault else "interrupted"
        self.wake()

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """Turn a fault in one worker into a stop, so that the other workers finish their attempts."""
        try:
            yield
        except OutOfMoney:
            self.stop("cost")
        except Fault as fault:
            self.fault = self.fault or fault
            self.interrupt()

    def wake(self) -> None:
        """Have the waiting workers look again at whether they may go on."""
        self._changed.set()

    async def wait(self, seconds: float) -> None:
        """Sleep until `wake` is called, or for this long at most."""
        self._changed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)
