"""The default policy: islands that race for attempts, and choose their parents by tournament.

While the best program keeps gaining, nearly every attempt builds on it. As it stalls, attempts spread to
other parents and other islands. So the policy need not be told the budget.
"""

from collections.abc import Sequence
from random import Random
from typing import TypedDict

from evolve.core.records import Choice, IslandEvent
from evolve.islands import specialists
from evolve.islands.policy import EXAMPLES, Policy, Step

LEADING_WEIGHT = 10  # If all are gaining, the leading island gets this many attempts for each one elsewhere.
STALL_TO_HALVE = 10  # An island's weight is halved after this many attempts without a gain.
SHORTEST_STALL = 40  # An island does not restart before it has had this many attempts without a gain.
FAILURES_TO_HALVE = 40  # After this many failed attempts, a parent enters only half of the tournaments.
FAILURES_TO_GIVE_WAY = 10  # After this many, it gives way even to a longer program that behaves alike.
FRONT_CHANCE = 0.5  # The chance that a parent is drawn from the Pareto front, if there is one.
TESTS_CHANCE = 0.25  # Otherwise, the chance that it is drawn from the programs that are best on some test.


class Race(TypedDict):
    """How an island has fared since it last started."""

    attempts: int
    gained_at: int  # This many of its attempts had ended at its last gain.
    started_after: int  # This was the newest program when it started, or 0 if it has never restarted.


class Islands(Policy):
    """Gives attempts to the islands that lead or gain, and restarts those that trail and stall.

    `memory["races"]` has a `Race` for each island. `memory["failures"]` counts, for each member, its attempts
    since it last had a child that beat it. `memory["restarts"]` counts the restarts of all islands, and
    `memory["newest"]` is the newest program.
    """

    @property
    def islands(self) -> int:
        return self.settings.islands

    @property
    def size(self) -> int:
        """Return the most programs on an island. Half of the places are only for specialists."""
        return 2 * super().size

    # Choosing

    def choose(self, attempt: int, rng: Random) -> Choice:
        """Draw an island, and then a parent from it."""
        leading = self._leading_island()
        weights = [self._weight(island, leading) for island in range(self.islands)]
        [island] = rng.choices(range(self.islands), weights)

        members = self._best_first(self.members[island])
        front = specialists.pareto_front(members, self.programs)
        leaders_of_tests = specialists.leaders_of_tests(members, self.programs)
        if front and rng.random() < FRONT_CHANCE:
            parent = self._draw(front, rng)
        elif leaders_of_tests and rng.random() < TESTS_CHANCE:
            parent = self._draw(leaders_of_tests, rng)
        else:
            entrants = (program for program in members if rng.random() < self._promise(program))
            parent = next(entrants, members[0])

        # A crossover takes its second parent from the examples, so programs unlike the parent come first.
        unlike = _one_of([program for program in (*front, *leaders_of_tests) if program != parent], rng)
        if island == leading:  # The other islands are not shown the leader, so that they stay apart from it.
            unlike += _one_of(self._best_of_rivals(leading), rng)
        others = [program for program in dict.fromkeys([*unlike, *members]) if program != parent]
        return Choice(island, (parent,), tuple(sorted(others[:EXAMPLES], key=self.rank)))

    def _weight(self, island: int, leading: int) -> float:
        """Return an island's claim to the next attempt. The islands that trail share one claim."""
        standing = LEADING_WEIGHT if island == leading else 1 / (self.islands - 1)
        return standing / (1 + self._stall(island) / STALL_TO_HALVE)

    def _promise(self, program: int) -> float:
        """Return the chance that a program enters a tournament, which falls as its attempts fail."""
        return 1 / (1 + self._failures(program) / FAILURES_TO_HALVE)

    def _draw(self, programs: Sequence[int], rng: Random) -> int:
        return rng.choices(programs, [self._promise(program) for program in programs])[0]

    def _best_of_rivals(self, leading: int) -> list[int]:
        """Return the best program of each island that trails, unless that is still a seed."""
        bests = [self._best_on(island) for island in range(self.islands) if island != leading]
        return [best for best in bests if best not in self.programs.seeds]

    # Admitting

    def admit(self, island: int, program: int) -> list[IslandEvent]:
        """Offer an island a program, and note a gain if it is the island's best or extends its front."""
        if program in self.programs.seeds:
            return self.place(IslandEvent("admit", island, program))
        if self._stems_from_before_restart(island, program):
            island = self._leading_island()  # On its own island it would undo the restart.

        is_best = all(self.fitness(program) > self.fitness(member) for member in self.members[island])
        front = specialists.pareto_front([*self.members[island], program], self.programs)
        if is_best or program in front:
            race = self._race(island)
            self._update_race(island, race | {"gained_at": race["attempts"]})
        return self._offer(IslandEvent("admit", island, program))

    def _stems_from_before_restart(self, island: int, program: int) -> bool:
        """Return whether a program's parent was left behind when the island last restarted."""
        parent = self.traits(program).parent
        if parent is None or parent in self.programs.seeds or parent in self.members[island]:
            return False
        return parent <= self._race(island)["started_after"]

    def _offer(self, arrival: IslandEvent) -> list[IslandEvent]:
        """Let a program onto an island if it deserves a place, and evict those that no longer do."""
        members = self.members[arrival.island]
        if arrival.program in members:
            return []
        twins = self._twins(arrival.program, members)
        if not all(self._gives_way(twin, arrival.program) for twin in twins):
            return []
        staying = self._survivors([arrival.program, *(member for member in members if member not in twins)])
        if arrival.program not in staying:
            return []
        evictions = self.evict(arrival.island, [member for member in members if member not in staying])
        return evictions + self.place(arrival)

    def _twins(self, program: int, members: Sequence[int]) -> list[int]:
        """Return the members that behave just as this program does."""
        behaviour = specialists.behaviour(program, self.programs)
        if behaviour is None:
            return []
        tied = [member for member in members if self.fitness(member) == self.fitness(program)]
        return [member for member in tied if specialists.behaviour(member, self.programs) == behaviour]

    def _gives_way(self, twin: int, program: int) -> bool:
        """Return whether a member gives its place to a newcomer that behaves alike.

        Such swaps let a search drift across a plateau. They favour short programs, or code would only grow.
        """
        return self.rank(program) >= self.rank(twin) or self._failures(twin) >= FAILURES_TO_GIVE_WAY

    def _survivors(self, programs: Sequence[int]) -> set[int]:
        """Return those of these programs that an island has room for: the best, and then the specialists."""
        best_first = self._best_first(programs)
        places_for_specialists = self.size // 2
        best = set(best_first[: self.size - places_for_specialists])
        needed = specialists.most_needed_first(best_first, self.programs)
        others = [program for program in needed if program not in best]
        return best.union(others[:places_for_specialists])

    # Racing

    def observe(self, step: Step) -> None:
        """Count the attempt for its island and, unless its child beat its parent, against that parent."""
        if step.outcome == "model_error":
            return  # That says nothing about the parent or the island.
        race = self._race(step.island)
        self._update_race(step.island, race | {"attempts": race["attempts"] + 1})
        self.memory["newest"] = max(self.memory.get("newest", 0), step.child or 0)

        failures = {program: self._failures(program) for members in self.members for program in members}
        if step.parents and step.parents[0] in failures:
            parent = step.parents[0]
            scored = step.child if step.outcome == "scored" else None
            is_beaten = scored and self.fitness(scored) > self.fitness(parent)
            failures[parent] = 0 if is_beaten else failures[parent] + 1
        self.memory["failures"] = {str(program): count for program, count in failures.items() if count}

    def migrate(self, attempts: int) -> list[IslandEvent]:
        """Restart the islands that trail and have stalled. At intervals, the others send their best.

        Programs move only towards the leading island. If its best went the other way, every island would soon
        be searching the same place.
        """
        leading = self._leading_island()
        events = []
        for island in range(self.islands):
            if island == leading:
                continue
            # An island that took long to reach its best is given as long again to pass it.
            if self._stall(island) >= max(SHORTEST_STALL, self._race(island)["gained_at"]):
                events += self._restart(island, leading)
            elif attempts % self.settings.migrate_every == 0:
                events += self._offer(IslandEvent("migrate", leading, self._best_on(island), island))
        return events

    def _restart(self, island: int, leading: int) -> list[IslandEvent]:
        """Offer an island's programs to the leading island, and start it again. The seeds take turns."""
        events = []
        members = self._best_first(self.members[island])
        for program in members:
            if program not in self.programs.seeds:
                events += self._offer(IslandEvent("migrate", leading, program, island))
        events += self.evict(island, members)

        self.memory["restarts"] = self.memory.get("restarts", 0) + 1
        seed = self.programs.seeds[self.memory["restarts"] % len(self.programs.seeds)]
        self._update_race(island, Race(attempts=0, gained_at=0, started_after=self.memory["newest"]))
        return events + self.place(IslandEvent("admit", island, seed))

    # What is known of the islands and their members

    def _best_first(self, programs: Sequence[int]) -> list[int]:
        """Return these programs in order of rank. In a tie the newer comes first, as it is less tried."""
        return sorted(programs, key=lambda program: (self.rank(program), program), reverse=True)

    def _best_on(self, island: int) -> int:
        return self._best_first(self.members[island])[0]

    def _leading_island(self) -> int:
        """Return the island that has the best score. The first wins a tie."""
        return max(range(self.islands), key=lambda island: max(map(self.fitness, self.members[island])))

    def _failures(self, program: int) -> int:
        return int(self.memory.get("failures", {}).get(str(program), 0))

    def _stall(self, island: int) -> int:
        """Return how many attempts an island has had since its last gain."""
        race = self._race(island)
        return race["attempts"] - race["gained_at"]

    def _race(self, island: int) -> Race:
        race: Race | None = self.memory.get("races", {}).get(str(island))
        return race or Race(attempts=0, gained_at=0, started_after=0)

    def _update_race(self, island: int, race: Race) -> None:
        self.memory.setdefault("races", {})[str(island)] = race


def _one_of(programs: Sequence[int], rng: Random) -> list[int]:
    """Return a list of one of these programs, drawn at random, or an empty list if there are none."""
    return rng.sample(programs, min(1, len(programs)))
