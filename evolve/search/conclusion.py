"""After the search: pick the winner, and then measure it on samples that took no part in picking it."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

from evolve.core.errors import CutShort, OutOfMoney
from evolve.core.records import SEED, Purpose
from evolve.core.surveys import DOES_NOT_WORK
from evolve.evaluators import noise
from evolve.search.control import Stopping
from evolve.search.measurer import Measurer
from evolve.search.reserve import FEWEST_CONFIRMATIONS, NoRoom, Reserve
from evolve.store import steering

FINALISTS = 8
FEWEST_FOR_AN_INTERVAL = 2  # An interval needs at least this many measurements.


@dataclass
class Steps:
    """Which steps a conclusion has, and how often it measures the winner."""

    races: bool
    confirms: bool
    size: int


class Conclusion:
    """Ends one round of searching. Each measurement is stored as it is made, so a resume goes on from there.

    A round is numbered by its last attempt. A resume that searches further ends in a new round.
    """

    def __init__(self, measurer: Measurer, reserve: Reserve, stopping: Stopping, sigma: float) -> None:
        """Prepare the conclusion. `sigma` is the spread of one measurement, as the search found it."""
        self._measurer = measurer
        self._reserve = reserve
        self._stopping = stopping
        self._sigma = sigma
        self._store = measurer.store
        self._spec = measurer.spec
        self._progress = measurer.progress
        self._round = self._store.current_round()
        upheaval = steering.upheaval(self._store)
        # The search kept room for one conclusion. If a ban has come since it ended, that room may be spent.
        self._was_steered = upheaval is not None and upheaval.attempts >= self._progress.attempts

    async def run(self) -> None:
        """Race the finalists, confirm the winner, score the holdout and verify a record, as each applies."""
        store = self._store
        winner = store.best()
        steps = self._steps(is_concluded=store.conclusions().get(self._round) == winner)
        if steps is None:
            return
        if steps.races:
            winner = await self._race(steps.size)
        if steps.confirms:
            winner = await self._confirm(winner, steps.size)
        if self._spec.holdout:
            await self._score_holdout(winner)
        if self._claims_unverified_record(winner):
            self._progress.phase = "verifying a record"
            await self._measurer.verify(winner)
        if self._stopping.is_unsettled:
            raise CutShort
        with store.writing():
            if winner != store.best():
                store.add_leader(winner, self._progress.attempts)
            store.add_conclusion(self._round, winner)

    def _steps(self, is_concluded: bool) -> Steps | None:
        """Return what this round still needs, or None if it needs nothing."""
        spec = self._spec
        is_judged = self._store.fact("judged")
        # The search has found its own judge's blind spots, so only another judge can confirm.
        confirms = bool(self._measurer.settings.confirm_judge) if is_judged else spec.needs_confirmation
        # A confirming judge may have been named, or noise found, since this round was concluded.
        owes_confirmation = confirms and (is_judged or spec.found_noisy) and not self._has_interval(SEED)
        if confirms and self._was_steered and not self._has_interval(self._store.best()):
            owes_confirmation = True  # It was set aside while the winner was banned.
        if is_concluded and not owes_confirmation:
            return None
        races = (spec.noisy or spec.confirm) and not is_concluded
        steps = Steps(races, confirms, self._reserve.confirmations())
        if spec.found_noisy and not spec.confirm:
            return self._fitted(steps)
        return steps

    def _fitted(self, steps: Steps) -> Steps:
        """Shrink the steps to fit what the budgets have left.

        This is needed when noise was found too late to keep room for them. If the search did keep time for a
        confirmation, the time limit is ignored here, as for any noisy problem, because a slow last attempt
        may have used that time up.
        """
        room = self._reserve.evaluations_left(timed=not self._reserve.kept_confirmation)
        room += self._store.evaluations_after(self._round)
        races = steps.races and room >= 4 * FEWEST_CONFIRMATIONS
        size = min(steps.size, room // (4 if races else 2))
        return Steps(races, confirms=room >= 2 * FEWEST_CONFIRMATIONS, size=size)

    async def _race(self, size: int) -> int:
        """Return the winner of a race by successive halving, which takes about twice `size` measurements."""
        self._progress.phase = "racing the finalists"
        runners = self._finalists(min(FINALISTS, max(2, size // 2)))
        heats = math.ceil(math.log2(len(runners)))
        measurements_each = 0
        while len(runners) > 1:
            measurements_each += max(1, 2 * size // (heats * len(runners)))
            await self._sample(runners, measurements_each, Purpose.RACE)
            runners.sort(key=self._standing, reverse=True)
            runners = runners[: (len(runners) + 1) // 2]
        if noise.unreliable(self._store.sample(runners[0], Purpose.RACE, self._round)):
            return SEED
        return runners[0]

    def _finalists(self, count: int) -> list[int]:
        """Return the programs that are surest to be good, leaving out those that fail too often."""

        def lower_bound(scored: tuple[int, float, int]) -> tuple[float, int]:
            program, score, measurements = scored
            estimate = noise.Estimate(self._spec.sign * score, measurements)
            return estimate.at_least(self._sigma), -program  # The earlier program wins a tie.

        best = heapq.nlargest(4 * count, self._store.scored(), key=lower_bound)
        reliable = [
            program for program, *_ in best if not noise.unreliable(self._store.measurements(program))
        ]
        if SEED in reliable and DOES_NOT_WORK in self._store.program(SEED).metrics:
            reliable.remove(SEED)
        return reliable[:count] or [SEED]

    def _standing(self, program: int) -> float:
        """Return a finalist's mean score in the race, signed so that higher is better.

        The program's first measurement is left out, because the program became a finalist by scoring high on
        it. Its repeats from the search are counted, unless they came from another scorer than the race's, or
        all used the same random stream.
        """
        scores = self._store.sample(program, Purpose.RACE, self._round)
        if not self._spec.confirm and not self._spec.found_noisy:
            scores = self._store.sample(program, Purpose.REPEAT) + scores
        return noise.Estimate.of(scores, self._spec.sign).mean

    async def _confirm(self, winner: int, size: int) -> int:
        """Measure the winner and the seed afresh. Return the winner, or the seed if it keeps failing."""
        self._progress.phase = "confirming"
        if not self._store.sample(winner, Purpose.CONFIRM, self._round):
            self._require_room(2 * size)  # Without room, an earlier winner's confirmation must stay.
        self._store.discard_other_confirmation(self._round, winner)
        try:
            for count in self._reserve.confirmation_steps(size):
                await self._sample([SEED, winner], count, Purpose.CONFIRM)
        except OutOfMoney:
            if not (self._has_interval(SEED) and self._has_interval(winner)):
                raise
        if noise.unreliable(self._store.sample(winner, Purpose.CONFIRM, self._round)):
            return SEED  # A runner-up would need a sample of its own, and no budget has kept room for that.
        return winner

    def _has_interval(self, program: int) -> bool:
        return len(self._store.sample(program, Purpose.CONFIRM, self._round)) >= FEWEST_FOR_AN_INTERVAL

    async def _score_holdout(self, winner: int) -> None:
        """Score the seed and the winner on the holdout.

        The scores are stored under round 0, so that a later round does not score the same program again.
        """
        self._progress.phase = "scoring the holdout"
        await self._measure([SEED, winner], 1, Purpose.HOLDOUT, "holdout", round=0)

    def _claims_unverified_record(self, winner: int) -> bool:
        if self._spec.needs_confirmation or not self._spec.beats_record(self._store.program(winner).score):
            return False
        return not self._store.sample(winner, Purpose.VERIFY)

    async def _sample(self, programs: Sequence[int], count: int, purpose: Purpose) -> None:
        await self._measure(programs, count, purpose, self._spec.confirming_scorer, self._round)

    async def _measure(
        self, programs: Sequence[int], count: int, purpose: Purpose, scorer: str, round: int
    ) -> None:
        """Bring each program's sample to `count` measurements. Raise NoRoom if that would pass a budget."""
        distinct = sorted(set(programs))
        self._require_room(len(self._measurer.missing_turns(distinct, count, purpose, scorer, round)))
        await self._measurer.sample(distinct, count, purpose, scorer, round, self._is_cut_short)

    def _require_room(self, evaluations: int) -> None:
        if self._was_steered and (setting := self._reserve.lacking_room_for(evaluations)):
            raise NoRoom(setting, "check the new winner")

    def _is_cut_short(self) -> bool:
        return self._stopping.cut_short or self._stopping.is_unsettled
