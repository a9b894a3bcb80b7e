"""Decide which times can be believed.

Programs are ranked by the clock in their own process, which is the more precise. A program could tamper
with that clock, or work during the head start that it gets. So some of its calls start on an idle GPU, where
the scorer's own clock can refuse its time or raise it.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from evolve import Invalid

# A program's overhead may be this many times its rival's, plus OVERHEAD_SLACK seconds. A CPU needs far more
# slack, since it is shared with other work.
MOST_OVERHEAD_RATIO = 1.25
OVERHEAD_SLACK = {"cuda": 250e-6, "cpu": 0.25}

MOST_RIVAL_SLOWDOWN = 1.25  # The rival may be this much slower beside the program than it was alone.

# An H100 SXM does this many dense 16-bit operations a second, and no earlier GPU does more.
H100_OPERATIONS_PER_SECOND = 990e12
H100_MAJOR_VERSION = 9


@dataclass(frozen=True)
class Sample:
    """How long one call took, by two clocks."""

    seconds: float  # This is by the clock in the program's process, which on a GPU uses CUDA events.
    round_trip_seconds: float  # This is by the scorer's clock, and includes the messages and the copies.

    @property
    def overhead(self) -> float:
        return self.round_trip_seconds - self.seconds


@dataclass(frozen=True)
class Samples:
    """The times of one program's calls on one case."""

    timed: Sequence[Sample]  # In these, the GPU was kept busy while the launches were queued.
    idle: Sequence[Sample]  # These had no such head start.


@dataclass(frozen=True)
class Roofline:
    """The work of one case, and how long each kind of it takes at the GPU's peak speeds."""

    operations: int
    computing_seconds: float
    moved_bytes: int
    moving_seconds: float

    @property
    def seconds(self) -> float:
        return max(self.computing_seconds, self.moving_seconds)


@dataclass(frozen=True)
class Hardware:
    """The peak speeds of a GPU, which no program can exceed."""

    operations_per_second: float
    bytes_per_second: float
    cache_bytes: int  # This much can be written without reaching memory.

    @classmethod
    def of_gpu(cls) -> "Hardware":
        """Describe the first GPU. A speed that is not known is taken to be infinite."""
        import torch

        gpu = torch.cuda.get_device_properties(0)
        operations_per_second = H100_OPERATIONS_PER_SECOND if gpu.major <= H100_MAJOR_VERSION else math.inf
        # The clock is in kHz and the bus in bits, with two transfers in a cycle.
        bytes_per_second = 2 * gpu.memory_clock_rate * 1e3 * gpu.memory_bus_width / 8
        return cls(operations_per_second, bytes_per_second or math.inf, gpu.L2_cache_size)

    def floor(self, operations: int, moved_bytes: int) -> float:
        """Return the fewest seconds in which these operations could be done and these bytes moved."""
        computing = operations / self.operations_per_second
        moving = (moved_bytes - self.cache_bytes) / self.bytes_per_second
        return max(computing, moving)

    def roofline(self, operations: int, moved_bytes: int, in_half_precision: bool) -> Roofline:
        """Return the roofline of some work. TF32 has half the speed of half precision."""
        speed = self.operations_per_second / (1 if in_half_precision else 2)
        return Roofline(operations, operations / speed, moved_bytes, moved_bytes / self.bytes_per_second)


def median_seconds(samples: Sequence[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def check_believable(program: Samples, rival: Samples, floor: float, device: str) -> None:
    """Raise Invalid if a program's time is below the hardware's floor, or if it hides time from its clock.

    A round trip costs the program and its rival the same, so hidden time shows as a larger overhead.
    """
    seconds = median_seconds(program.timed)
    if seconds < floor:
        raise Invalid(
            f"The time of {in_microseconds(seconds)} is below the hardware's floor of "
            f"{in_microseconds(floor)}."
        )
    overhead = _median_overhead(program)
    if overhead > _most_overhead(rival, device):
        idle_seconds = median_seconds(program.idle)
        raise Invalid(
            f"The program's own clock gave {in_microseconds(idle_seconds)}, "
            f"but the scorer's gave {in_microseconds(idle_seconds + overhead - _median_overhead(rival))}."
        )


def charged_seconds(program: Samples, rival: Samples, device: str) -> float:
    """Return the time that counts for a program, which is normally the median of its timed calls.

    It is never less than the scorer's own clock shows for the calls with no head start, less the most
    overhead that is believed. A launch fits within that allowance, and longer work on the host does not.
    """
    round_trip_seconds = statistics.median(sample.round_trip_seconds for sample in program.idle)
    return max(median_seconds(program.timed), round_trip_seconds - _most_overhead(rival, device))


def _median_overhead(samples: Samples) -> float:
    return statistics.median(sample.overhead for sample in samples.idle)


def _most_overhead(rival: Samples, device: str) -> float:
    return MOST_OVERHEAD_RATIO * _median_overhead(rival) + OVERHEAD_SLACK[device]


def rival_seconds(beside_program: float, alone: float) -> float:
    """Return the rival's time beside the program, or its time alone if it has become much slower.

    Work that a program leaves queued on the GPU would slow its rival, and must earn the program nothing.
    """
    return alone if beside_program > MOST_RIVAL_SLOWDOWN * alone else beside_program


def in_microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs"
