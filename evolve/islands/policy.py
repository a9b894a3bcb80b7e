"""What a policy is told of programs, and what it has to do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from evolve.core.records import SEED, Choice, IslandEvent
from evolve.core.settings import Settings

EXAMPLES = 2  # A prompt shows this many other programs beside the parent.


@dataclass(frozen=True)
class Traits:
    """The facts about a scored program that never change."""

    length: int = 0  # This is in characters.
    parent: int | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    tests: Mapping[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Programs:
    """All that a policy can find out about the campaign's programs, each of which it knows by its id."""

    fitness: Callable[[int], float]  # Higher is better. It can change when a program is measured again.
    traits: Callable[[int], Traits] = lambda program: Traits()
    seeds: Sequence[int] = (SEED,)
    features: Sequence[str] = ()  # The metrics that the problem names as the axes of a grid.
    # These are the metrics that matter beside the score. Each has 1 if higher is better, and otherwise -1.
    objectives: Mapping[str, int] = field(default_factory=dict)
    sign: int = 1  # This is -1 if lower scores are better, in which case lower scores on a test are too.


@dataclass(frozen=True)
class Step:
    """An attempt that has ended. It has a child, scored or not, if it made a new program."""

    attempt: int
    parents: tuple[int, ...]
    child: int | None
    outcome: str
    island: int = 0


class Policy:
    """The base of all policies: one island that keeps its best programs.

    A subclass must write `choose`, and may change the rest. Every change to `members` is returned as
    events, and `memory` is stored as JSON after each attempt. A resume rebuilds a policy from those two,
    so `choose` must change neither.
    """

    def __init__(
        self,
        settings: Settings,
        programs: Programs,
        members: Iterable[tuple[int, int]] = (),
        memory: dict[str, Any] | None = None,
    ) -> None:
        self.settings = settings
        self.programs = programs
        self.memory = memory or {}
        self.fitness = programs.fitness
        self.traits = programs.traits
        self.members: list[list[int]] = [[] for _ in range(self.islands)]
        for island, program in members:
            self.members[island].append(program)

    @property
    def islands(self) -> int:
        """Return the number of islands."""
        return 1

    @property
    def size(self) -> int:
        """Return the most programs that one island holds. There is always room for every seed."""
        return max(self.settings.island_size, len(self.programs.seeds))

    def rank(self, program: int) -> tuple[float, int]:
        """Return a key that is higher for a better program. On equal scores, the shorter is better."""
        return self.fitness(program), -self.traits(program).length

    def choose(self, attempt: int, rng: Random) -> Choice:
        """Return the island, the parents and the examples for an attempt."""
        raise NotImplementedError

    def breed(self, parent: int, island: int = 0) -> Choice:
        """Return a choice of this parent, with the island's best others as examples, the best last."""
        others = [program for program in self.members[island] if program != parent]
        best_others = sorted(others, key=self.rank)[-EXAMPLES:]
        return Choice(island, (parent,), tuple(best_others))

    def admit(self, island: int, program: int) -> list[IslandEvent]:
        """Offer an island a seed or a child that has been scored. On a full island it must beat the worst."""
        members = self.members[island]
        is_full = len(members) >= self.size
        if is_full and self.rank(program) <= min(map(self.rank, members)):
            return []
        return self.place(IslandEvent("admit", island, program))

    def observe(self, step: Step) -> None:
        """Take note of an attempt that has ended. This is called after `admit`."""

    def migrate(self, attempts: int) -> list[IslandEvent]:
        """Move programs between islands. This follows `observe`, and is told how many attempts ended."""
        return []

    def place(self, arrival: IslandEvent) -> list[IslandEvent]:
        """Put a program on an island, evict the worst there if it is full, and return the events."""
        members = self.members[arrival.island]
        leaving = [min(members, key=self.rank)] if len(members) >= self.size else []
        evictions = self.evict(arrival.island, leaving)
        members.append(arrival.program)
        return [*evictions, arrival]

    def evict(self, island: int, programs: Iterable[int]) -> list[IslandEvent]:
        """Take programs off an island, and return the events."""
        events = [IslandEvent("evict", island, program) for program in programs]
        for event in events:
            self.members[island].remove(event.program)
        return events
