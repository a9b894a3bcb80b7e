"""Tell the model where a program's time goes, and what its kernels use."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from evolve import Invalid
from evolve.problems.kernel.timing import Roofline, in_microseconds

MOST_LISTED = 12  # No more launches or kernels than this are named.
LONGEST_NAME = 60


class LaunchTime(NamedTuple):
    name: str
    seconds: float


class Resources(NamedTuple):
    """What the compiler gave one kernel. The driver's class of this name explains the fields."""

    name: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


Row = TypeVar("Row", LaunchTime, Resources)


def rows(row_class: type[Row], reply: Any) -> list[Row]:
    """Return a reply of the driver's as rows of this class, or raise Invalid if it has another form."""
    types = list(row_class.__annotations__.values())
    is_list_of_tuples = type(reply) is list and all(type(row) is tuple for row in reply)
    if not is_list_of_tuples or any(list(map(type, row)) != types for row in reply):
        raise Invalid("The program tampered with the driver: its reply does not describe kernels.")
    return [row_class(name[:LONGEST_NAME], *figures) for name, *figures in reply]


def resource_lines(kernels: Iterable[Resources]) -> list[str]:
    """Return a line for each distinct kernel."""
    lines = []
    for kernel in list(dict.fromkeys(kernels))[:MOST_LISTED]:
        spills = f"spills {kernel.spilled_bytes:,} bytes" if kernel.spilled_bytes else "spills nothing"
        lines.append(
            f"A thread of {kernel.name} has {kernel.registers} registers and {spills}, "
            f"and a block has {kernel.shared_bytes:,} bytes of shared memory."
        )
    return lines


def launch_line(launches: Sequence[LaunchTime]) -> str:
    """Return the time of each launch, in order. If there are many, sum them by kernel, the longest first."""
    if len(launches) <= MOST_LISTED:
        parts = [f"{name} {in_microseconds(seconds)}" for name, seconds in launches]
    else:
        by_name: dict[str, list[float]] = {}
        for name, seconds in launches:
            by_name.setdefault(name, []).append(seconds)
        longest = sorted(by_name.items(), key=lambda item: -sum(item[1]))[:MOST_LISTED]
        parts = [f"{len(times)} of {name} {in_microseconds(sum(times))}" for name, times in longest]
    return f"Launches: {'; '.join(parts)}."


def roofline_line(roofline: Roofline, seconds: float) -> str:
    """Return how near a time comes to the roofline, and which of the two limits sets that."""
    if roofline.computing_seconds > roofline.moving_seconds:
        limit = f"{roofline.operations / 1e9:,.1f} GFLOP on the tensor cores"
    else:
        limit = f"moving {roofline.moved_bytes / 1e6:,.1f} MB once"
    share = roofline.seconds / seconds
    return f"That is {share:.0%} of the roofline: {limit} would take {in_microseconds(roofline.seconds)}."
