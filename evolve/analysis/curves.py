"""A campaign's scores against attempts, time and dollars."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from evolve.analysis.spending import Spending
from evolve.store import Reader, history


class Point(NamedTuple):
    """A program's first score, and how far the campaign had got along each axis when it was measured."""

    program: int
    score: float
    attempts: int
    seconds: float  # The pauses between launches are not counted.
    dollars: float


class Clock:
    """Says how long a campaign had run by a given time. The pauses between launches are not counted."""

    def __init__(self, reader: Reader) -> None:
        launches = reader.launches()
        self._starts: list[float] = [launch["started"] for launch in launches]
        self._durations: list[float] = [launch["ended"] - launch["started"] for launch in launches]
        *self._seconds_before_launch, self.total = accumulate(self._durations, initial=0.0)

    def seconds_at(self, moment: float) -> float:
        """Return the seconds at this time. A time at which the campaign was stopped counts as that stop."""
        launch = max(0, bisect_right(self._starts, moment) - 1)
        seconds = min(moment - self._starts[launch], self._durations[launch])
        return self._seconds_before_launch[launch] + max(0.0, seconds)


@dataclass(frozen=True)
class Curves:
    """A point for each scored program, in the order in which they were scored."""

    points: list[Point]
    ends: dict[str, float]  # This is where each axis ends. It has "dollars" only if the spend is known.
    sign: int
    spending: Spending

    @classmethod
    def of(cls, reader: Reader) -> "Curves":
        """Read a campaign's curves from its database."""
        spending = Spending.of(reader)
        first_scorings = history.first_scorings(reader)
        clock = Clock(reader)

        points = []
        for find in spending.finds:
            attempt, scored_at = first_scorings[find.program]
            seconds = clock.seconds_at(scored_at)
            points.append(Point(find.program, find.score, attempt, seconds, find.dollars))

        ends = {"attempts": reader.current_round(), "seconds": clock.total}
        if spending.dollars and spending.models_priced:
            ends["dollars"] = spending.dollars
        return cls(points, ends, reader.spec().sign, spending)

    def records(self, axis: str, points: Iterable[Point] | None = None) -> list[Point]:
        """Return the points whose scores beat all earlier ones along an axis.

        They are chosen from `points` or, by default, from all of the campaign's points.
        """
        if points is None:
            points = self.points
        found: list[Point] = []
        for point in sorted(points, key=attrgetter(axis)):
            if not found or self.sign * (point.score - found[-1].score) > 0:
                found.append(point)
        return found
