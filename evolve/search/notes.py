"""The model's own notes on the search, and what may be spent on them."""

import math
from contextlib import suppress
from functools import partial

from evolve.core.errors import NoChild, OutOfMoney
from evolve.core.records import CallPurpose, Prompt
from evolve.core.settings import Settings
from evolve.models import CallFailed
from evolve.models.caller import Caller
from evolve.operators.parsing import run_parsing
from evolve.prompts import Material, Prompter
from evolve.prompts.reviews import notes_in
from evolve.search.history import History
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.receipts import StoredReceipt
from evolve.search.strategy import Strategy
from evolve.store import Store, diagnostics, recent, steering, totals
from evolve.store.reader import Row, total

USUAL_INTERVAL = 20  # By default, notes are due after this many attempts.
SHARE = 0.1  # By default, notes take at most this share of what is spent on them and on proposals.
FEWEST_READERS = 6  # By default, no notes are written if fewer attempts than this are left to read them.
TRIALS_FOR_NOTES = 30
IDEAS_FOR_NOTES = 12

# These serve to guess the cost of notes from that of proposals.
CHARACTERS_A_TOKEN = 3
USUAL_REPLY_TOKENS = 600
OUTPUT_PRICE = 4  # A token of output costs about as much as this many tokens of input.


class Notes:
    """Has a hosted model review the search. It writes notes and, after a stall, proposes ideas too."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        prompter: Prompter,
        history: History,
        strategy: Strategy,
        settings: Settings,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._prompter = prompter
        self._history = history
        self._strategy = strategy
        self._settings = settings
        # Sampling is the baseline of independent draws.
        self._is_on = settings.notes_every != 0 and settings.policy != "sampling"
        self._last_asked = recent.last_request_for_notes(store) if self._is_on else 0  # This is an attempt.
        self._is_writing = False

    @property
    def text(self) -> str:
        """Return the latest notes that still hold. A warm start's count even if no more are to be written."""
        return notes_in(recent.latest_notes(self._store) if self._is_on else self._store.fact("notes"))

    async def write_if_due(self, attempt: int, caller: Caller, random_seed: int) -> None:
        """Have the model write its notes, if they are due. Only this attempt waits for them.

        A call that fails or is cut off is not made again until the next notes are due.
        """
        if not self._is_on or self._is_writing or caller.model.small:
            return
        every = self._settings.notes_every
        is_due = attempt - self._last_asked >= (every or USUAL_INTERVAL)
        was_asked_for = bool(every) and is_due  # An interval that the user gave is kept, whatever it costs.
        has_stalled = self._strategy.needs_ideas(attempt, self._last_asked)
        is_wanted = (is_due or has_stalled) and not caller.is_stopping
        if not was_asked_for and not (is_wanted and self._is_worth_buying()):
            return
        if (upheaval := steering.upheaval(self._store)) and attempt <= upheaval.after:
            return  # A ban has come since this attempt began, so its notes would be passed over.
        self._is_writing = True
        try:
            prompt = await self._prompt(has_stalled)
            if prompt and (was_asked_for or self._is_worth_buying(prompt)):
                self._last_asked = attempt
                await self._buy(prompt, attempt, caller, random_seed)
        finally:
            self._is_writing = False

    async def _prompt(self, has_stalled: bool) -> Prompt | None:
        """Return the request for notes, or None if nothing has been tried lately."""
        among = max(self._settings.notes_every or 0, recent.LATELY)
        tried = self._history.tried_anywhere(among, TRIALS_FOR_NOTES)
        if not tried:
            return None
        best = self._store.program(self._store.best())
        result = diagnostics.result(self._store, best.id)
        material = Material(
            best,
            tried=tried,
            notes=self.text,
            ideas=self._history.ideas(IDEAS_FOR_NOTES),
            seconds=result.seconds,
            printed=result.printed,
        )
        return await run_parsing(partial(self._prompter.notes, material, has_stalled), len(best.source))

    async def _buy(self, prompt: Prompt, attempt: int, caller: Caller, random_seed: int) -> None:
        with suppress(NoChild, CallFailed, OutOfMoney):
            receipt = StoredReceipt(self._store, caller.model.name, prompt, CallPurpose.SUMMARISE, attempt)
            await self._ledger.buy(caller, prompt, random_seed, receipt)
            if review := recent.latest_review(self._store):
                self._strategy.adopt(*review)

    def _is_worth_buying(self, prompt: Prompt | None = None) -> bool:
        """Return whether enough attempts are left to use new notes, and whether those fit in their share.

        With no prompt, the notes are taken to cost the least that they could, which is one proposal's price.
        """
        if self._attempts_left() < FEWEST_READERS:
            return False
        rows = totals.models(self._store)
        proposals = [row for row in rows if row["purpose"] == CallPurpose.PROPOSE]
        reviews = [row for row in rows if row["purpose"] == CallPurpose.SUMMARISE]
        on_proposals, on_reviews = _spending(proposals, reviews)
        one_proposal = on_proposals / max(1, total(proposals, "calls"))
        on_reviews += one_proposal * (_price_in_proposals(prompt, proposals, reviews) if prompt else 1)
        return on_reviews <= SHARE * (on_proposals + on_reviews)

    def _attempts_left(self) -> float:
        """Return about how many attempts have yet to begin, going by the tightest of the budgets."""
        settings = self._settings
        progress = self._ledger.progress
        left = math.inf if settings.attempts is None else settings.attempts - progress.attempts
        for limit, used in (
            (settings.max_cost, self._ledger.spent),
            (settings.max_time, progress.seconds),
            (settings.max_evaluations, progress.evaluations.total()),
        ):
            if limit is not None and used:
                left = min(left, progress.attempts * (limit - used) / used)
        return left - progress.in_flight


def _spending(proposals: list[Row], reviews: list[Row]) -> tuple[float, float]:
    """Return what has gone on each kind of call: in dollars if known, or else in tokens, or else in calls."""
    for columns in (["cost_usd"], ["input_tokens", "output_tokens"]):
        of_proposals = [total(proposals, column) for column in columns]
        of_reviews = [total(reviews, column) for column in columns]
        if all(of_proposals) and None not in of_reviews:
            return sum(of_proposals), sum(of_reviews)
    return total(proposals, "calls"), total(reviews, "calls")


def _price_in_proposals(prompt: Prompt, proposals: list[Row], reviews: list[Row]) -> float:
    """Return about how many of the usual proposals a request for notes costs, which is one at least."""
    read = _mean(proposals, "input_tokens")
    written = _mean(proposals, "output_tokens")
    if not read:
        return 1
    to_read = sum(map(len, prompt.texts)) / CHARACTERS_A_TOKEN
    to_write = _mean(reviews, "output_tokens") or max(written, USUAL_REPLY_TOKENS)
    return max(1, (to_read + OUTPUT_PRICE * to_write) / (read + OUTPUT_PRICE * written))


def _mean(rows: list[Row], column: str) -> float:
    """Return a column's mean for one call, which is zero if it is unknown."""
    return float((total(rows, column) or 0) / max(1, total(rows, "calls")))
