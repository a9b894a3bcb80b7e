"""The part of each budget that the search must leave for what comes after it.

After the search come the race and the confirmation of a noisy problem, or the rechecks of an exact one,
and then the holdout. Where they would take more than a third of a budget, they are made smaller.
"""

import sys
from collections.abc import Iterator, Sequence

from evolve.core.errors import Fault
from evolve.core.records import Spec
from evolve.core.settings import Settings, flag
from evolve.core.text import SECONDS_AN_HOUR
from evolve.evaluators import noise
from evolve.models import Model
from evolve.search.spending.ledger import Ledger

CONCLUSION_SHARE = 1 / 3  # The race and the confirmation take at most this share of a budget.
FEWEST_CONFIRMATIONS = 3


class NoRoom(Fault):
    """A budget has no room for evaluations that a person's command has made necessary."""

    def __init__(self, setting: str, work: str = "score the programs that wait") -> None:
        super().__init__(f"{flag(setting)} has no room to {work}; resume with more.")


class Reserve:
    """Works out how large the conclusion can be, and what it will take from each budget."""

    def __init__(self, settings: Settings, spec: Spec, models: Sequence[Model], ledger: Ledger) -> None:
        self.spec = spec
        self.keeps_rechecks = False  # Room is kept for scoring an exact winner again.
        self.kept_confirmation = False  # An attempt has begun while room was kept for a confirmation.
        self._settings = settings
        self._ledger = ledger
        self._progress = ledger.progress
        self._workers = settings.workers or 1
        self._dollars_a_second = (settings.compute_price or 0) / SECONDS_AN_HOUR
        judges = (model for model in models if model.name == settings.confirm_judge)
        self._confirming_judge = next(judges, None)

    # How large the conclusion can be

    def confirmations(self) -> int:
        """Return how often the winner is measured to confirm it.

        The seed is measured as often, and the race takes as many evaluations as both together. The whole
        conclusion therefore takes four times this number.
        """
        affordable = max(FEWEST_CONFIRMATIONS, self._evaluations_in_share() // 4)
        return min(self._settings.confirmations, affordable)

    def rechecks(self) -> int:
        """Return how many evaluations may test that an exact winner and its seed repeat their scores."""
        affordable = max(noise.FEWEST_RECHECKS, self._evaluations_in_share())
        return min(noise.WINNER_RECHECKS + noise.SEED_RECHECKS, affordable)

    def confirmation_steps(self, size: int) -> Iterator[int]:
        """Yield the sample sizes to which a confirmation is brought, one after another.

        The cost of a confirming judge is unknown beforehand. Its sample therefore grows by one at a time,
        for as long as the dearest step so far still fits under the cap.
        """
        max_cost = self._settings.max_cost
        if max_cost is None or not self._settings.confirm_judge:
            yield size
            return
        dearest_step = 0.0
        for count in range(1, size + 1):
            spent_before = self._ledger.spent
            if count > 2 and spent_before + dearest_step > max_cost:
                return
            yield count
            dearest_step = max(dearest_step, self._ledger.spent - spent_before)

    def evaluations_left(self, timed: bool = True) -> int:
        """Return how many more evaluations the budgets have room for, once the holdout's are set aside.

        If `timed` is false, `--max-time` is ignored.
        """
        fitting = min(self._room(timed).values(), default=sys.maxsize)
        return max(0, fitting - self._holdouts)

    def lacking_room_for(self, evaluations: int) -> str | None:
        """Return the budget of evaluations or money that cannot pay for this many more, if there is one."""
        rooms = self._room(timed=False)
        return next((name for name, room in rooms.items() if evaluations > max(0, room)), None)

    def _room(self, timed: bool) -> dict[str, int]:
        """Return how many more evaluations each limit that is set has room for."""
        used = {
            "max_evaluations": self._progress.evaluations.total(),
            "max_time": self._progress.seconds,
            "max_cost": self._ledger.spent,
        }
        return {
            name: int((limit - used[name]) / price)
            for name, limit, price in self._priced_limits()
            if timed or name != "max_time"
        }

    def _evaluations_in_share(self) -> int:
        """Return how many evaluations fit in the conclusion's share of every budget."""
        fitting = (int(CONCLUSION_SHARE * limit / price) for _, limit, price in self._priced_limits())
        return min(fitting, default=sys.maxsize)

    def _priced_limits(self) -> Iterator[tuple[str, float, float]]:
        """Yield the name and size of each limit that is set, and what one evaluation takes from it."""
        seconds = self._progress.usual_seconds(self.spec.confirming_scorer)
        prices = {
            "max_evaluations": 1.0,
            "max_time": seconds / self._workers,
            "max_cost": seconds * self._dollars_a_second + self.dollars_to_ask(),
        }
        for name, price in prices.items():
            limit = getattr(self._settings, name)
            if limit is not None and price:
                yield name, limit, price

    # What the conclusion will take

    def evaluations(self) -> int:
        """Return the number of evaluations that come after the search."""
        return self._measurements() + self._holdouts

    def seconds(self) -> float:
        """Return the time that those evaluations take if they run one after another."""
        measuring = self._measurements() * self._progress.usual_seconds(self.spec.confirming_scorer)
        return measuring + self._holdouts * self._progress.usual_seconds("holdout")

    def dollars(self) -> float:
        """Return what those evaluations cost, with their calls to models."""
        for_compute = self.seconds() * self._dollars_a_second
        for_calls = self.evaluations() * self.dollars_to_ask()
        return for_compute + for_calls + self._dollars_for_confirming_judge()

    def _measurements(self) -> int:
        """Return the number of evaluations in the race and the confirmation, or in the rechecks."""
        spec = self.spec
        if not spec.needs_confirmation:
            return self.rechecks() if self.keeps_rechecks else 0
        races = spec.noisy or spec.confirm
        confirms = bool(self._settings.confirm_judge) if spec.judged else races
        each_part = 2 * self.confirmations()
        return (each_part if races else 0) + (each_part if confirms else 0)

    @property
    def _holdouts(self) -> int:
        return 2 if self.spec.holdout else 0  # One is the seed's, and one the winner's.

    def _dollars_for_confirming_judge(self) -> float:
        """Return the dollars kept for the confirming judge, whose bills are unknown during the search."""
        max_cost = self._settings.max_cost
        if not self._confirming_judge or not self.spec.needs_confirmation or max_cost is None:
            return 0.0
        calls = 2 * self._settings.confirmations * self.spec.judge_calls
        ceiling = self._confirming_judge.ceiling(2 * self._progress.longest_prompt) or 0
        return min(calls * ceiling, CONCLUSION_SHARE / 2 * max_cost)

    # What the children in flight will take

    def dollars_to_ask(self) -> float:
        """Return what the calls that score one program are likely to cost."""
        return self._dollars_to_judge() + self._dollars_for_task_model()

    def _dollars_for_task_model(self) -> float:
        """Return the most that one program has cost there, since prompts tend to grow as they improve."""
        progress = self._progress
        by_call = self.spec.task_calls * progress.task_usd / max(1, progress.task_calls)
        return max(by_call, progress.dearest_scoring)

    def _dollars_to_judge(self) -> float:
        """Return what judging one program has cost on average."""
        progress = self._progress
        by_evaluation = progress.judge_usd / max(1, progress.runs.total())
        by_call = self.spec.judge_calls * progress.judge_usd / max(1, progress.judge_calls)
        return max(by_evaluation, by_call)

    def dollars_to_score(self, children: int) -> float:
        """Return what scoring this many children usually costs."""
        scorers = ["score", *(stage.name for stage in self.spec.stages)]
        seconds = sum(map(self._progress.usual_seconds, scorers))
        return children * (seconds * self._dollars_a_second + self.dollars_to_ask())
