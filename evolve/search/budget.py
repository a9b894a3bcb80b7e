"""Decide whether another attempt may begin. Budgets are totals over all of a campaign's launches."""

import asyncio
import math
from collections.abc import Sequence

from evolve.core.errors import UsageError
from evolve.core.records import AGENT, CallPurpose, Spec
from evolve.core.settings import Settings
from evolve.models import Model
from evolve.search.control import Stopping
from evolve.search.pace import Pace
from evolve.search.reserve import Reserve
from evolve.search.spending.ledger import ROUNDING, Ledger

# Each setting that can end a campaign, and the stop reason that it gives.
LIMITS = {
    "attempts": "attempts",
    "max_cost": "cost",
    "max_time": "time",
    "max_evaluations": "evaluations",
    "target": "target",
    "patience": "patience",
}
DEFAULT_ATTEMPTS = 200  # This ends a campaign that costs nothing and has no other limit.
STALLED = 2000  # A campaign with no limit on attempts ends after this many in a row make nothing new.
TRIALS_SHARE = 1 / 3  # At most this share of the money that is left is kept for trials not yet asked for.
NOTHING_NEW = ("duplicate", "bad_edit", "model_error")


def check_affordable(settings: Settings, models: Sequence[Model]) -> None:
    """Refuse a model that may cost money if nothing bounds the spending, or if the cap cannot be kept."""
    bounds = (settings.attempts, settings.max_cost, settings.max_time, settings.patience)
    is_bounded = any(bound is not None for bound in bounds)
    for model in models:
        kind = "agent" if model.name in settings.agent else "model"
        if not model.free and not is_bounded:
            # Not every agent can be held to a cap on money.
            flags = "--attempts or --max-time" if kind == "agent" else "--max-cost, --attempts or --max-time"
            raise UsageError(f"The {kind} {model.name} may cost money, so give {flags}.")
        if settings.max_cost is not None and model.ceiling(0) is None:
            if kind == "agent":
                raise UsageError(f"The agent {model.name} reports no cost, so --max-cost cannot be kept.")
            raise UsageError(
                f"The price of {model.name} is unknown, so --max-cost needs --price IN,OUT "
                "(dollars per million tokens), or a price in its table."
            )


def _attempt_limit(settings: Settings, models: Sequence[Model]) -> int | None:
    """Return the limit on attempts, which is the default one if no other limit could ever be reached."""
    limits = {name for name in LIMITS if getattr(settings, name) is not None}
    if not settings.compute_price and all(model.free for model in models):
        limits.discard("max_cost")
    return settings.attempts if limits else DEFAULT_ATTEMPTS


class Budget:
    """Admits attempts while every budget has room for them, and for the conclusion after them."""

    def __init__(
        self, settings: Settings, spec: Spec, models: Sequence[Model], ledger: Ledger, stopping: Stopping
    ) -> None:
        self.attempts = _attempt_limit(settings, models)
        self.reserve = Reserve(settings, spec, models, ledger)
        self._settings = settings
        self._spec = spec
        self._ledger = ledger
        self._progress = ledger.progress
        self._stopping = stopping
        self._workers = settings.workers or 1
        self._has_agents = bool(settings.agent) or AGENT in settings.operators
        proposers = (*settings.model, *settings.agent)
        self._paid_models = [model for model in models if model.name in proposers and not model.free]
        self._attempts_with_nothing_new = 0  # in a row
        self.pace = Pace(settings.concurrency or 1, self._workers, bool(proposers), self._progress)
        ledger.kept_for_later = self._kept_for_later

    async def admit(self) -> bool:
        """Wait until another attempt may begin, and count it as in flight. Return False if none ever may."""
        progress = self._progress
        await asyncio.sleep(0)  # An attempt that never waits must still give other tasks their turn.
        while not self.has_ended():
            has_place = progress.in_flight < self.pace.room and self._has_room_for_trials()
            if has_place and not self._used_up(progress.in_flight):
                progress.in_flight += 1
                self.reserve.kept_confirmation = self.reserve.spec.needs_confirmation
                return True
            # The attempts in flight may cost less than is reserved for them, which would leave room.
            await self._stopping.wait(seconds=1)
        return False

    def _has_room_for_trials(self) -> bool:
        """Return whether one more agent would find evaluations left for its trials. One alone always may."""
        in_flight = self._progress.in_flight
        if not in_flight or not self._has_agents:
            return True
        return self._has_evaluations_for((in_flight + 1) * (1 + self._settings.trials))

    def count_ended(self, outcome: str) -> None:
        """Count an attempt that was in flight and now has its outcome."""
        self._progress.in_flight -= 1
        self._progress.outcomes[outcome] += 1
        if outcome in NOTHING_NEW:
            self._attempts_with_nothing_new += 1
        else:
            self._attempts_with_nothing_new = 0
        self._stopping.wake()

    def count_postponed(self) -> None:
        """Count an attempt that was in flight and is left for a resume to finish."""
        self._progress.in_flight -= 1

    def has_ended(self) -> bool:
        """Return whether the search has ended, and note the reason. Attempts in flight are still finished."""
        stopping = self._stopping
        if stopping.reason is None:
            stopping.reason = self._goal_or_stall() or self._used_up(in_flight=0)
        return stopping.reason is not None

    def allows_repeat(self) -> bool:
        """Return whether a leader may be measured again.

        The limit on attempts does not forbid it, because the last attempt's child needs its repeats too.
        """
        if self.has_ended() and self._stopping.reason != "attempts":
            return False
        return self._resource_used_up(self._progress.in_flight) is None

    def lacking_room_for_trial(self) -> str | None:
        """Return the setting whose budget has no room for a trial beside the children in flight, if any."""
        return self.lacking_room_for(1) or ("max_time" if self.seconds_left() <= 0 else None)

    def lacking_room_for(self, programs: int) -> str | None:
        """Return the budget of evaluations or money that cannot score this many more programs, if any."""
        progress = self._progress
        if not self._has_evaluations_for(progress.in_flight + programs):
            return "max_evaluations"
        max_cost = self._settings.max_cost
        if max_cost is not None and self.reserve.dollars_to_score(1):
            to_score = self.reserve.dollars_to_score(
                progress.in_flight + len(progress.trial_steps) + programs
            )
            taken = self._ledger.spent + self._ledger.reserved + self.reserve.dollars()
            if taken + to_score > max_cost + ROUNDING:
                return "max_cost"
        return None

    def seconds_left(self) -> float:
        """Return the time that the search may still take."""
        if self._settings.max_time is None:
            return math.inf
        return self._settings.max_time - self._progress.seconds - self.reserve.seconds() / self._workers

    def _has_evaluations_for(self, programs: int) -> bool:
        """Return whether this many programs can be scored, beside the trials that are under way."""
        if self._settings.max_evaluations is None:
            return True
        progress = self._progress
        taken = progress.evaluations.total() + progress.trial_steps.total() + self.reserve.evaluations()
        return taken + programs * (len(self._spec.stages) + 1) <= self._settings.max_evaluations

    def _goal_or_stall(self) -> str | None:
        """Return the reason to stop, if the search has reached its target or has stopped making progress."""
        progress = self._progress
        target = self._settings.target
        patience = self._settings.patience
        if target is not None and progress.assured is not None:
            lead = self._spec.sign * (progress.assured - target)
            if lead >= 0:
                return "target"
        if patience is not None and progress.attempts - progress.best_at >= patience:
            return "patience"
        if self.attempts is None and self._attempts_with_nothing_new >= STALLED:
            return "stalled"
        return None

    def _used_up(self, in_flight: int) -> str | None:
        """Return the budget that has no room for one more attempt beside those in flight, if there is one."""
        if self.attempts is not None and self._progress.attempts + in_flight >= self.attempts:
            return "attempts"
        return self._resource_used_up(in_flight)

    def _resource_used_up(self, in_flight: int) -> str | None:
        """Return the budget of evaluations, time or money that has no room for another attempt, if any."""
        settings = self._settings
        if not self._has_evaluations_for(in_flight + 1):
            return "evaluations"
        if self.seconds_left() <= 0:
            return "time"
        if settings.max_cost is not None and not self._affords_another(in_flight, settings.max_cost):
            return "cost"
        return None

    def _affords_another(self, in_flight: int, max_cost: float) -> bool:
        """Return whether one more attempt is likely to be paid for.

        This only avoids beginning attempts in vain. It is the ledger that keeps the bill under the cap.
        """
        ledger = self._ledger
        tokens = ledger.latest_prompt_tokens
        dearest_call = max((ledger.ceiling(model, tokens) for model in self._paid_models), default=0)
        next_call = max((ledger.cheapest_call(model, tokens) for model in self._paid_models), default=0)
        for_those_in_flight = in_flight * dearest_call + self.reserve.dollars_to_score(in_flight)
        for_later = self.reserve.dollars_to_ask() + self.reserve.dollars()
        left = max_cost - ledger.spent - for_those_in_flight - for_later
        return left > 0 and left + ROUNDING >= next_call

    def _kept_for_later(self, purpose: CallPurpose) -> float:
        """Return the dollars that a call must leave for the work that comes after it."""
        if not purpose.is_for_scoring:
            for_children = self.reserve.dollars_to_score(self._progress.in_flight)
            return for_children + self._kept_for_trials() + self.reserve.dollars()
        return self.reserve.dollars() if self._progress.is_searching else 0.0

    def _kept_for_trials(self) -> float:
        """Return the dollars kept for the trials under way, and for some that outside agents may yet ask for.

        An outside agent's run may reserve all that is left, which would leave it no trial.
        """
        under_way = self.reserve.dollars_to_score(len(self._progress.trial_steps))
        if not self._settings.agent or self._settings.max_cost is None:
            return under_way
        wanted = self.reserve.dollars_to_score(self._progress.in_flight * self._settings.trials)
        return max(under_way, min(wanted, TRIALS_SHARE * (self._settings.max_cost - self._ledger.spent)))
