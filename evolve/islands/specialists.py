"""Find the specialists, which are programs that are worth breeding from for something other than their score.

A specialist is on the Pareto front, or is the best on some test.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from operator import ge

from evolve.islands.policy import Programs


def pareto_front(among: Sequence[int], programs: Programs) -> list[int]:
    """Return the programs that no other beats on the score and on every objective at once.

    Of programs that are equal, the first stands for all. With no objective but the score, it is empty.
    """
    if not programs.objectives:
        return []
    front: dict[int, list[float]] = {}
    for program in among:
        point = _point(program, programs)
        if not all(map(math.isfinite, point)) or any(_covers(other, point) for other in front.values()):
            continue
        front = {earlier: other for earlier, other in front.items() if not _covers(point, other)}
        front[program] = point
    return list(front)


def leaders_of_tests(best_first: Sequence[int], programs: Programs) -> list[int]:
    """Return the best program on each test, once for every test that it leads. The earlier wins a tie."""
    leaders: dict[str, int] = {}
    highest: dict[str, float] = {}
    for program in best_first:
        if programs.fitness(program) == -math.inf:
            continue  # It fails too often to be of use.
        for name, score in programs.traits(program).tests.items():
            value = _signed(score, programs.sign)
            if value > highest.get(name, -math.inf):
                leaders[name] = program
                highest[name] = value
    return list(leaders.values())


def most_needed_first(best_first: Sequence[int], programs: Programs) -> list[int]:
    """Return the specialists, beginning with those that an island could least do without.

    The front comes first, from its loneliest program to its most crowded. The rest follow by the number of
    tests that they lead.
    """
    room = _room_on_front(pareto_front(best_first, programs), programs)
    tests_led = Counter(leaders_of_tests(best_first, programs))
    specialists = [program for program in best_first if program in room or program in tests_led]
    return sorted(specialists, key=lambda program: (room.get(program, -1), tests_led[program]), reverse=True)


def behaviour(program: int, programs: Programs) -> Hashable | None:
    """Return a value that is equal for programs that behave alike, or None if the scorer names no tests.

    Programs behave alike if they have the same score, and the same result on every test and objective.
    """
    tests = programs.traits(program).tests
    if not tests:
        return None
    return frozenset(tests.items()), *_point(program, programs)


def _room_on_front(front: Sequence[int], programs: Programs) -> dict[int, float]:
    """Return how far apart each program's neighbours on the front are, as NSGA-II measures crowding."""
    room = dict.fromkeys(front, 0.0)
    points = [_point(program, programs) for program in front]
    for axis in zip(*points, strict=True):
        values, in_order = zip(*sorted(zip(axis, front, strict=True)), strict=True)
        span = values[-1] - values[0]
        if not span:
            continue
        room[in_order[0]] = room[in_order[-1]] = math.inf
        for before, program, after in zip(values, in_order[1:], values[2:], strict=False):
            room[program] += (after - before) / span
    return room


def _point(program: int, programs: Programs) -> list[float]:
    """Return a program's score and its value of each other objective, signed so that higher is better."""
    metrics = programs.traits(program).metrics
    others = [_signed(metrics.get(name), sign) for name, sign in programs.objectives.items()]
    return [programs.fitness(program), *others]


def _covers(point: Sequence[float], other: Sequence[float]) -> bool:
    """Return whether a point is at least as good as another on every objective."""
    return all(map(ge, point, other))


def _signed(value: float | None, sign: int) -> float:
    return -math.inf if value is None else sign * value
