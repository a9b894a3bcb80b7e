"""Work out the islands' members and the best program again, after a ban or a rescoring.

All of it is done in the store. The population then builds a new policy from the stored members, so no policy
has to know of bans or of versions.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from evolve.analysis import pareto
from evolve.core.records import SEED, IslandEvent
from evolve.core.surveys import DOES_NOT_WORK
from evolve.evaluators import noise
from evolve.store import Store, steering, versions

# When a ban is undone, at most this many of the programs that it covered are offered to the islands.
MOST_RESTORED = 16
CONTENDERS = 8  # The best is chosen among this many, since the very first may turn out to fail too often.


def apply_bans(store: Store) -> None:
    """Bring the marks, the islands and the best program into line with the bans that are now in force."""
    before = steering.banned(store)
    steering.mark_banned(store)
    banned = steering.banned(store)
    restored = before - banned

    leaving = [(island, program) for island, program in store.members() if program in banned]
    store.add_events(None, [IslandEvent("evict", island, program) for island, program in leaving])
    members = {program for _, program in store.members()}
    if leaving:
        ranked = ranking(store, len(leaving) + len(members))
        successors = [program for program in ranked if program not in members][: len(leaving)]
        seat(store, successors, vacancies=Counter(island for island, _ in leaving))
        # One cheat can have pushed a whole front off the islands.
        seat(store, pareto.whole_front(store), vacancies=Counter())
    if restored:
        seat(store, ranking(store, MOST_RESTORED, among=restored), vacancies=Counter())
    _rescore_missed(store)

    if store.best() in banned:
        choose_best(store)
    elif restored:
        _choose_best_after(store, restored)
    steering.mark_upheaval(store)


def _choose_best_after(store: Store, restored: set[int]) -> None:
    """Choose the best program again, now that these programs are no longer banned."""
    winner = store.conclusions().get(store.current_round())
    if winner in restored:  # It was measured more carefully than the search measures any other.
        store.add_leader(winner, store.counted_attempts())
    else:
        choose_best(store, among=restored | {store.best()})


def _rescore_missed(store: Store) -> None:
    """Plan to score the programs that an earlier rescoring would have reached under the present bans."""
    wanted = places(store)
    fallen = {row["program"] for row in versions.versions(store)[-1]["fallen"]}
    standing = [program for program in versions.old_ranking(store) if program not in fallen]
    missed = [program for program in standing[:wanted] if not store.may_breed(program)]
    if missed:
        plan_rescoring(store, missed, wanted=wanted)


def places(store: Store) -> int:
    """Return how many programs it takes to fill the islands."""
    settings = store.launches()[-1]["settings"]
    return int(settings["islands"] * settings["island_size"])


def plan_rescoring(
    store: Store, programs: Sequence[int], members: Sequence[tuple[int, int]] = (), wanted: int = 0
) -> None:
    """Store that these programs, and these members of islands, are to be scored again.

    The old ranking is then worked down until `wanted` programs have held their place. Any plan that is not
    yet finished becomes a part of this one.
    """
    earlier = store.fact("rescoring") or {"programs": [], "members": [], "wanted": 0}
    plan = {
        "programs": list(dict.fromkeys([*earlier["programs"], *programs])),
        "members": list(dict.fromkeys(map(tuple, [*earlier["members"], *members]))),
        "wanted": max(earlier["wanted"], wanted),
    }
    store.set_facts(rescoring=plan)


def ranking(
    store: Store, count: int, among: Collection[int] | None = None, settled: bool = False
) -> list[int]:
    """Return the `count` programs that are surest to be good, the best first.

    Of programs that tie, the one that led most recently comes first, and then the oldest. If `settled` is
    true, a noisy program needs as many measurements as the best does. The seed never needs them.
    """
    spec = store.spec()
    sigma = noise.pooled_sigma(store.repeats().values()) or 0.0
    fewest = noise.MEASUREMENTS_TO_SETTLE if settled and spec.noisy else 1
    turn_as_leader = {program: turn for turn, program in enumerate(store.leaders(), 1)}
    merits = {
        program: noise.Estimate(spec.sign * score, measurements).at_least(sigma)
        for program, score, measurements in store.scored()
        if (among is None or program in among) and (measurements >= fewest or program == SEED)
    }
    return heapq.nlargest(
        count, merits, key=lambda program: (merits[program], turn_as_leader.get(program, 0), -program)
    )


def choose_best(store: Store, among: Collection[int] | None = None) -> None:
    """Make the best of these programs the leader. By default, all that may win are considered."""
    contenders = ranking(store, CONTENDERS, among, settled=True)
    if SEED in contenders and DOES_NOT_WORK in store.program(SEED).metrics:
        contenders.remove(SEED)  # Its score is made up, so any program that works is better.
    reliable = (program for program in contenders if not noise.unreliable(store.measurements(program)))
    best = next(reliable, SEED)
    if best != store.best():
        store.add_leader(best, store.counted_attempts())


def seat(store: Store, programs: Iterable[int], vacancies: Counter[int]) -> None:
    """Put each program on the island where it was made or, if that has no vacancy, on the emptiest.

    An island may end up with too many members. Its policy then decides which of them stay.
    """
    seated = {program for _, program in store.members()}
    for program in programs:
        if program in seated:
            continue
        island = steering.home_island(store, program)
        if vacancies[island] <= 0 and +vacancies:
            [(island, _)] = vacancies.most_common(1)
        vacancies[island] -= 1
        store.add_events(None, [IslandEvent("admit", island, program)])
