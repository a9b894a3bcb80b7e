"""What a candidate and a command have in common, as the scorer sees them: limits, output and an end."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evolve.core.problem import Crashed, Limits
from evolve.core.text import size
from evolve.evaluators.buffers import Lender
from evolve.evaluators.lane_pool import LanePool
from evolve.evaluators.sandbox.protocol import max_tasks
from evolve.evaluators.sandbox.scratch import MAX_FILES
from evolve.evaluators.seed_objects import SeedObjects

KEPT_OUTPUT = 8192  # This many bytes are kept from each end of what confined code prints.
WITHHELD = "The program failed on private inputs, so its error is withheld."
KILLED_ITS_LANE = "The program killed the process that started it."


class Withheld(Crashed):
    """A failure in a private stage. Its `error` is for the store, and never for a prompt."""

    def __init__(self, error: str) -> None:
        super().__init__(WITHHELD)
        self.error = error


@dataclass
class EvaluationSetup:
    """The limits, the clock and the resources that all the confined code of one evaluation shares."""

    lanes: LanePool
    limits: Limits
    timeout: float
    private: bool  # In a private stage, no model may see what the program says.
    random_seed: int
    importable: Sequence[str] = ()  # A seed folder's modules are imported from these folders within it.
    package: str = ""  # This is the name of a seed folder that is itself a package.
    python: str = ""  # Commands use this interpreter, if the problem names one.
    original: Mapping[str, str] = field(default_factory=dict)  # These are the files of the problem's seed.
    seed_objects: SeedObjects = field(default_factory=lambda: SeedObjects({}))
    lender: Lender = field(default_factory=Lender)
    started: float = field(default_factory=time.monotonic)  # Each wait for a judge moves this later.

    def seconds_left(self) -> float:
        return self.started + self.timeout - time.monotonic()

    def describe_timeout(self) -> str:
        return f"The program passed the time limit of {self.timeout:g} s."


class EndReport(NamedTuple):
    """What a lane says once the code in its sandbox has ended."""

    breach: str | None  # This names the limit that the code passed, if it passed one.
    status: int | None  # This is its exit status, which is negative for a signal.
    changed: str | None  # This names a file that it changed and should have left alone.
    ended: float = 0.0  # For a command, this is the time of its end on the monotonic clock.


# This stands in for the report of a lane that has died.
NO_REPORT = EndReport(breach=None, status=None, changed=None)


class ConfinedCode:
    """Code that runs in a sandbox, with what it has printed and any limit that it has passed."""

    def __init__(self, setup: EvaluationSetup) -> None:
        self.setup = setup
        self.breach: str | None = None  # This names the limit that the code passed, if any.
        self._stop_reason: str | None = None  # Once this is set, the code takes no more calls.
        self._changed_file: str | None = None
        self._output_head = b""
        self._output_tail = b""
        self._bytes_printed = 0
        self._bytes_unkept = 0  # Quiet commands printed these, which count only towards the limit.

    def end(self) -> int | None:
        """Stop the code and free its sandbox."""
        raise NotImplementedError

    @property
    def output(self) -> str:
        """Return the start and the end of what the code printed."""
        left_out = self._bytes_printed - len(self._output_head) - len(self._output_tail)
        gap = f"\n[{size(left_out)} left out]\n".encode() if left_out else b""
        return (self._output_head + gap + self._output_tail).decode(errors="replace")

    def describe_breach(self) -> str | None:
        """Return a sentence about the limit that the code passed, or None if it has passed none."""
        if not self.breach:
            return None
        if self.breach == "time":
            return self.setup.describe_timeout()
        if self.breach == "frozen":
            return "The program ran while it was frozen."
        if self.breach == "changed":
            return f"The program changed {self._changed_file}, which it may only read."
        limits = self.setup.limits
        descriptions = {
            "memory": f"memory limit of {size(limits.memory)}",
            "disk": f"disk limit of {size(limits.disk)}",
            "files": f"disk limit of {MAX_FILES} files",
            "folders": "disk limit, which allows no folder that is unreadable or nested very deep",
            "output": f"output limit of {size(limits.output)}",
            "processes": f"limit of {limits.processes} processes",
            "threads": f"limit of {max_tasks(limits)} threads",
            "result": f"result size limit of {size(limits.result)}",
            "depth": f"result depth limit of {limits.depth}",
        }
        return f"The program passed the {descriptions[self.breach]}."

    def _add_output(self, part: bytes) -> None:
        room_in_head = KEPT_OUTPUT - len(self._output_head)
        self._output_head += part[:room_in_head]
        self._output_tail = (self._output_tail + part[room_in_head:])[-KEPT_OUTPUT:]
        self._bytes_printed += len(part)

    def _printed_too_much(self) -> bool:
        return self._bytes_printed + self._bytes_unkept > self.setup.limits.output

    def _note_breach(self, report: EndReport) -> None:
        """Note which limit the code passed, now that it has ended. The first breach that was seen stands."""
        self._changed_file = report.changed
        if self.breach:
            return
        if report.breach:
            self.breach = report.breach
        elif self._printed_too_much():
            self.breach = "output"
        elif report.changed:
            self.breach = "changed"

    def _crashed(self, error: str) -> Crashed:
        """Return the exception that the scorer gets for this error.

        In a private stage the error is withheld from prompts, unless the code passed a limit.
        """
        if self.setup.private and not self.breach:
            return Withheld(error)
        return Crashed(error)
