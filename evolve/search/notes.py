"""What prompts are told of a campaign's past: what was tried lately, and the model's own notes."""

from contextlib import suppress

from evolve.core.errors import NoChild, OutOfMoney
from evolve.core.records import SEED, CallPurpose
from evolve.models import CallFailed
from evolve.models.caller import Caller
from evolve.prompts import Prompter
from evolve.prompts.trials import Trial, describe_change, notes_in
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.receipts import StoredReceipt
from evolve.store import Store, recent

TRIALS_IN_PROMPT = 6
TRIALS_FOR_NOTES = 40
MOST_CACHED_CHANGES = 1024


class Notes:
    """Keeps the model's notes in `text`, and has them written anew every `every` attempts."""

    def __init__(self, store: Store, ledger: Ledger, prompter: Prompter, every: int | None) -> None:
        self._store = store
        self._ledger = ledger
        self._prompter = prompter
        self._every = every
        self.read_store()
        self._last_asked = 0  # This is the number of the attempt that last asked for notes.
        if every:
            self._last_asked = recent.last_request_for_notes(store)
        self._is_writing = False
        self._changes: dict[int, str] = {}  # For each attempt, this says in one line what it changed.

    def read_store(self) -> None:
        """Take up the stored notes. Those of a warm start are shown even if no more are to be written."""
        stored = recent.latest_notes(self._store) if self._every else self._store.fact("notes")
        self.text = notes_in(stored)

    def tried(
        self, island: int | None, among: int = recent.LATELY, count: int = TRIALS_IN_PROMPT
    ) -> list[Trial]:
        """Return an island's last `count` children among the latest attempts. None means every island."""
        if len(self._changes) > MOST_CACHED_CHANGES:
            self._changes.clear()
        return [
            Trial(attempt.operator, self._change(attempt), attempt.outcome, attempt.score, attempt.gain)
            for attempt in recent.attempts_with_children(self._store, island, among, count)
        ]

    def _change(self, attempt: recent.AttemptWithChild) -> str:
        if attempt.id not in self._changes:
            before = recent.source(self._store, attempt.parent or SEED)
            after = recent.source(self._store, attempt.child)
            reply = recent.last_reply_text(self._store, attempt.id)
            self._changes[attempt.id] = describe_change(reply, before, after)
        return self._changes[attempt.id]

    async def write_if_due(self, attempt: int, caller: Caller, random_seed: int) -> None:
        """Have the model write its notes, if they are due. Only this attempt waits for them.

        A call that fails or is cut off is not made again until the next notes are due.
        """
        if not self._every or attempt - self._last_asked < self._every:
            return
        if self._is_writing or caller.model.small:
            return
        tried = self.tried(None, max(self._every, recent.LATELY), TRIALS_FOR_NOTES)
        if not tried:
            return
        leader = self._store.program(self._store.best())
        prompt = self._prompter.notes(leader, tried, self.text)
        self._last_asked = attempt
        self._is_writing = True
        try:
            with suppress(NoChild, CallFailed, OutOfMoney):
                receipt = StoredReceipt(
                    self._store, caller.model.name, prompt, CallPurpose.SUMMARISE, attempt
                )
                await self._ledger.buy(caller, prompt, random_seed, receipt)
                self.read_store()
        finally:
            self._is_writing = False
