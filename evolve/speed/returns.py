"""Compare what a child's Python code returns to its caller with what the seed's returns.

`inside/recorder.py` makes the reports that are read here. A report comes from a process that has run the
candidate's code, so a child's may hold anything.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from evolve.speed.outputs import TOLERANCE

Report = dict[str, Any]
DISCOVERY: dict[str, Any] = {"entries": None, "fields": {}}  # This plan has every function wrapped.


class _Returned(NamedTuple):
    """All that one function returned in one run."""

    digests: list[str]  # There is one for each process that called it.
    total: float  # This is a weighted sum of the floats, which the digests leave out.
    magnitude: float
    has_content: bool

    def matches(self, other: "_Returned | None") -> bool:
        if other is None or other.digests != self.digests:
            return False
        return abs(other.total - self.total) <= TOLERANCE * self.magnitude


def plan_from(discovery: Sequence[Report]) -> dict[str, Any]:
    """Return which functions to record and which attributes to read, from the reports of a discovery."""
    entries = {name: entry for report in discovery for name, entry in report["entries"].items()}
    fields = {name: names for report in discovery for name, names in report["fields"].items()}

    def changes_only_itself(name: str) -> bool:
        return "." in name.partition(":")[2] and entries[name]["changed_argument"] == 0

    # How an object holds its state is its own affair, so that is compared only if there is nothing else.
    showing = [
        name
        for name, entry in entries.items()
        if entry["has_content"] or entry["changed_argument"] is not None
    ]
    has_better = not all(map(changes_only_itself, showing))
    planned = {}
    for name, entry in entries.items():
        place = None if has_better and changes_only_itself(name) else entry["changed_argument"]
        planned[name] = {"is_used_inside": entry["is_used_inside"], "changed_argument": place}
    return {"entries": planned, "fields": fields}


def seconds_recording(reports: Sequence[Report]) -> float:
    """Return the time that the recorder itself took in the slowest process of one of the seed's runs."""
    return max((report["seconds"] + report["seconds_to_start"] for report in reports), default=0.0)


class ExpectedReturns:
    """What the seed's functions return, for those that return the same in every run."""

    def __init__(self, first: Sequence[Report]) -> None:
        self._returned = _by_function(first)

    def add(self, reports: Sequence[Report]) -> None:
        """Take in a further run of the seed, and stop expecting whatever it returned otherwise."""
        again = _by_function(reports)
        self._returned = {
            name: each for name, each in self._returned.items() if each.matches(again.get(name))
        }

    def difference(self, reports: Sequence[Report]) -> str | None:
        """Return how a child's reports differ from the seed's, or None if they do not."""
        try:
            found = _by_function(reports)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            return "the record of what it returned cannot be read"
        for name, expected in self._returned.items():
            if name not in found:
                return f"{_as_called(name)} returned nothing, or the run ended early"
            if not expected.matches(found[name]):
                return f"{_as_called(name)} did not return what the seed's returns"
        return None

    def entries(self) -> list[str]:
        """Return the functions whose results show something, by their names in the recorder's plan."""
        return [name for name, each in self._returned.items() if each.has_content]

    def functions(self) -> list[str]:
        """Return the same functions, by the names that their callers use."""
        return list(map(_as_called, self.entries()))


def _by_function(reports: Sequence[Report]) -> dict[str, _Returned]:
    """Combine the reports of a run's processes, in a way that does not depend on their order."""
    entries: dict[str, list[Report]] = {}
    for report in reports:
        for name, entry in report["entries"].items():
            entries.setdefault(name, []).append(entry)
    return {
        name: _Returned(
            digests=sorted(each["digest"] for each in found),
            total=sum(float(each["total"]) for each in found),
            magnitude=sum(float(each["magnitude"]) for each in found),
            has_content=any(each["has_content"] for each in found),
        )
        for name, found in entries.items()
        if all(each["digest"] for each in found)
    }


def _as_called(name: str) -> str:
    return name.replace(":", ".")
