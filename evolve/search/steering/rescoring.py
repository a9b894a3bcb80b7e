"""Score a campaign's programs again under a new version of its scorer. No model is asked for a child.

Each evaluation is stored as it ends. A rescoring that was interrupted therefore begins again from the top,
and runs only what is missing.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import islice

from evolve.core.records import SEED, Evaluation, IslandEvent
from evolve.evaluators import noise
from evolve.search.steering import standing
from evolve.store import Store, steering, versions
from evolve.store.reader import Row

# If nearly every program falls, as it may when the task has changed, the old ranking is given up once this
# many times the wanted number have got a score.
DEEPEST = 20
CLEAR_FALL = 3  # A noisy score has fallen only if it is lower by this many times the spread of a measurement.


class Rescoring:
    """Carries out the stored plan.

    `score_all` returns the evaluation of each of some stored programs. `settle` measures the best of some
    programs again, if their scores are noisy.
    """

    def __init__(
        self,
        store: Store,
        score_all: Callable[[Collection[int]], Awaitable[list[Evaluation]]],
        settle: Callable[[Collection[int]], Awaitable[object]],
        workers: int,
    ) -> None:
        self._store = store
        self._score_all = score_all
        self._settle = settle
        self._workers = workers
        self._sign = store.spec().sign
        self._results: dict[int, Evaluation] = {}
        self._fallen: set[int] = set()
        self._holding: set[int] = set()  # No other program is needed in the place of one of these.
        self._earlier: dict[int, versions.EarlierScore | None] = {}
        self._former_leaders = {program for program, _ in store.all_leaders()}
        self._seed_score = store.program(SEED).score or 0.0
        seed_scores = [score for score in store.scores(SEED) if score is not None]
        self._margin = CLEAR_FALL * (noise.pooled_sigma([seed_scores]) or 0.0)

    async def run(self) -> None:
        """Score the planned programs, and as many more as it takes to fill the islands. Then seat them."""
        store = self._store
        plan = None
        while plan != store.fact("rescoring"):  # A ban, or the undoing of one, may add to the plan meanwhile.
            plan = store.fact("rescoring")
            await self._score([*plan["programs"], *(program for _, program in plan["members"])])
            await self._work_down(plan["wanted"])
            await self._settle(self._results.keys())
        assert plan
        with store.writing():
            self._seat(plan["members"])
            standing.choose_best(store)
            versions.note_rescored(store, [self._report_on(program) for program in self._fallen])
            steering.mark_upheaval(store)
            store.drop_facts("rescoring")

    async def _score(self, programs: Iterable[int]) -> None:
        """Score these programs, and note which of them failed or fell."""
        batch = [program for program in dict.fromkeys(programs) if self._is_to_score(program)]
        self._results.update(zip(batch, await self._score_all(batch), strict=True))
        for program in batch:
            has_failed = self._results[program].outcome != "scored"
            if has_failed or self._has_fallen(program):
                self._fallen.add(program)
            if program not in self._fallen or self._gets_second_try(program):
                self._holding.add(program)

    def _gets_second_try(self, program: int) -> bool:
        """Return whether a program failed with an inherited construction, and so is tried without that."""
        has_failed = self._results[program].outcome != "scored"
        return has_failed and self._store.program(program).inherited is not None

    def _is_to_score(self, program: int) -> bool:
        return program != SEED and program not in self._results and not self._store.is_banned(program)

    async def _work_down(self, wanted: int) -> None:
        """Go down the old ranking until `wanted` programs have held their place, or there are no more."""
        remaining = filter(self._is_to_score, versions.old_ranking(self._store))
        while True:
            lacking = wanted - sum(not self._store.is_banned(program) for program in self._holding)
            with_scores = sum(result.outcome == "scored" for result in self._results.values())
            if lacking <= 0 or with_scores >= DEEPEST * wanted:
                return
            batch = list(islice(remaining, max(lacking, self._workers)))
            if not batch:
                return
            await self._score(batch)

    def _earlier_score(self, program: int) -> versions.EarlierScore | None:
        if program not in self._earlier:
            self._earlier[program] = versions.earlier_score(self._store, program)
        return self._earlier[program]

    def _has_fallen(self, program: int) -> bool:
        """Return whether a program that still gets a score now does clearly worse than it did.

        If the seed scores as before, the scale is the same, and the program's two scores can be compared.
        On any scale, it has fallen if it has lost its lead over the seed, or over an earlier leader.
        """
        before = self._earlier_score(program)
        now = self._results[program].score
        if before is None or now is None:
            return False
        seed_before = versions.score_under(self._store, SEED, before.version)
        if seed_before is not None:
            if not self._differ(seed_before, self._seed_score) and self._is_worse(now, before.score):
                return True
            beat_the_seed = before.sign * (before.score - seed_before) > 0
            if beat_the_seed and self._sign * (now - self._seed_score) <= -self._margin:
                return True
        return any(self._is_worse(now, score) for score in self._scores_of_leaders_below(before))

    def _differ(self, one: float, other: float) -> bool:
        return not math.isclose(one, other, rel_tol=1e-9, abs_tol=self._margin)

    def _is_worse(self, one: float, other: float) -> bool:
        return self._sign * (one - other) < 0 and self._differ(one, other)

    def _scores_of_leaders_below(self, before: versions.EarlierScore) -> list[float]:
        """Return the new scores of the earlier leaders that a program with this old score used to beat."""
        scores = []
        for leader in self._former_leaders & self._results.keys():
            theirs = self._earlier_score(leader)
            now = self._results[leader].score
            if theirs is None or now is None or theirs.version != before.version:
                continue
            if before.sign * (before.score - theirs.score) > 0:
                scores.append(now)
        return scores

    def _report_on(self, program: int) -> Row:
        """Return what is stored of a program that failed or fell."""
        before = self._earlier_score(program)
        result = self._results[program]
        return {
            "program": program,
            "before": before.score if before else None,
            "score": result.score,
            "outcome": result.outcome,
            "error": result.error,
            "second_try": self._gets_second_try(program),
        }

    def _seat(self, old_members: Sequence[Sequence[int]]) -> None:
        """Put the old members that still score back on their islands, and let the others fill the gaps."""
        store = self._store
        scored = standing.ranking(store, len(self._results), among=self._results.keys())
        present = set(store.members())
        vacancies: Counter[int] = Counter()
        for island, program in old_members:
            if (island, program) in present:
                continue
            if program in scored:
                store.add_events(None, [IslandEvent("admit", island, program)])
            else:
                vacancies[island] += 1
        standing.seat(store, scored, vacancies)
