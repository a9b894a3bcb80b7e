"""MAP-Elites: keep the best program in each cell of a grid over the programs' features."""

import math
from collections.abc import Sequence
from random import Random

from evolve.core.records import Choice, IslandEvent
from evolve.islands.policy import Policy

TOURNAMENT_SIZE = 4
CELLS = 64  # The grid has about this many cells in all.
FEWEST_BINS = 2  # No feature has fewer bins than this.
MOST_BINS = 16
DEFAULT_METRICS = 2  # If the problem names no features, they are the length and this many metrics.
LARGEST_RATIO = 1e300  # A feature's ratio to the seed's is held within this, so that it stays finite.


class MapElites(Policy):
    """Keeps the best program of each cell, which is called its elite.

    The grid spans the elites' range of each feature, so it needs no bounds, and it stretches with them.
    """

    @property
    def size(self) -> int:
        return 4 * CELLS  # Only a grid of more than eight features has more cells than this.

    @property
    def features(self) -> Sequence[str]:
        """Return the names of the grid's axes."""
        if self.programs.features:
            return self.programs.features
        seed_metrics = self.traits(self.programs.seeds[0]).metrics
        other_metrics = [name for name in seed_metrics if name != "length"]
        return ["length", *other_metrics[:DEFAULT_METRICS]]

    def choose(self, attempt: int, rng: Random) -> Choice:
        """Choose the best of a few elites that are drawn at random."""
        elites = self.members[0]
        drawn = rng.sample(elites, min(TOURNAMENT_SIZE, len(elites)))
        return self.breed(max(drawn, key=self.rank))

    def admit(self, island: int, program: int) -> list[IslandEvent]:
        """Admit a program if it is the best of its cell, and evict any that are no longer elites."""
        if program in self.programs.seeds:  # Every seed gets its chance to be a parent.
            return super().admit(island, program)
        programs = [*self.members[island], program]
        elites = self._elites(programs)
        if program not in elites:
            return []
        evictions = self.evict(island, [other for other in programs if other not in elites])
        return evictions + super().admit(island, program)

    def _elites(self, programs: Sequence[int]) -> set[int]:
        """Lay a grid over these programs, and return the best of each cell."""
        features = self.features
        bin_count = round(CELLS ** (1 / len(features)))
        bin_count = min(MOST_BINS, max(FEWEST_BINS, bin_count))
        bins_by_feature = [self._bins(programs, feature, bin_count) for feature in features]
        cells: dict[tuple[int | None, ...], list[int]] = {}
        for program, *cell in zip(programs, *bins_by_feature, strict=True):
            cells.setdefault(tuple(cell), []).append(program)
        return {max(rivals, key=self.rank) for rivals in cells.values()}

    def _bins(self, programs: Sequence[int], feature: str, bin_count: int) -> list[int | None]:
        """Return each program's bin along one feature. It is None for a program that lacks the feature."""
        unit = abs(self._value(self.programs.seeds[0], feature) or 1)
        positions = [_position(self._value(program, feature), unit) for program in programs]
        known = [position for position in positions if position is not None]
        lowest = min(known, default=0.0)
        span = (max(known, default=0.0) - lowest) or 1

        def bin_of(position: float) -> int:
            return min(bin_count - 1, int((position - lowest) / span * bin_count))

        return [None if position is None else bin_of(position) for position in positions]

    def _value(self, program: int, feature: str) -> float | None:
        """Return a program's value of a feature, or None if it has no finite one."""
        traits = self.traits(program)
        if feature == "length" and feature not in traits.metrics:
            return traits.length
        value = traits.metrics.get(feature)
        return value if value is not None and math.isfinite(value) else None


def _position(value: float | None, unit: float) -> float | None:
    """Return a value's position on its axis.

    The scale is even for values near `unit` and logarithmic for far larger ones, since otherwise one
    outlier would crowd all the rest into one bin.
    """
    if value is None:
        return None
    ratio = max(-LARGEST_RATIO, min(value / unit, LARGEST_RATIO))
    return math.asinh(ratio)
