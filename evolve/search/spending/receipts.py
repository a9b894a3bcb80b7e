"""Where a call is written down: before it is made, and again as soon as its reply arrives."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from evolve.core.records import CallPurpose, Prompt, Reply
from evolve.store import Store, task_replies


class Question(NamedTuple):
    """One prompt that a scorer puts to a judge or to the task model."""

    purpose: CallPurpose
    model: str
    prompt: Prompt
    key: str | None = None  # The task model's reply is stored under this.
    is_shared: bool = False  # The reply serves every evaluation that asks with this key, and not only one.


class Receipt(Protocol):
    """The record of one call. It is in the campaign's database or, outside a campaign, in a journal."""

    purpose: CallPurpose
    reply: Reply | None  # It is set from the start if an earlier run paid for it and never used it.

    def begin(self, sent: Prompt, ceiling: float | None) -> None:
        """Record that a try is about to be sent. One that is never closed may have been billed."""

    def add_reply(self, reply: Reply) -> None:
        """Close the latest try with its reply."""

    def fail(self, error: str) -> None:
        """Close the latest try, which had no reply and no bill."""

    async def flush(self) -> None:
        """Wait until the reply would survive a power cut."""


class StoredReceipt:
    """A call's rows in the campaign's database. Each try that may have been billed has its own row."""

    def __init__(
        self,
        store: Store,
        model: str,
        prompt: Prompt,
        purpose: CallPurpose,
        attempt: int | None,
        key: str | None = None,
    ) -> None:
        self.purpose = purpose
        self.reply: Reply | None = None
        self.call = 0  # This is the id of the call's latest row.
        self.key = key  # The task model's reply can be looked up by this.
        self._store = store
        self._model = model
        self._prompt = prompt
        self._attempt = attempt
        self._has_lowered_limit = False

    def begin(self, sent: Prompt, ceiling: float | None) -> None:
        self._has_lowered_limit = sent.max_tokens != self._prompt.max_tokens
        self.call = self._store.begin_call(
            self._attempt, self.purpose, self._model, self._prompt, ceiling, self.key
        )

    def add_reply(self, reply: Reply) -> None:
        was_cut_for_money = self._has_lowered_limit and reply.finish_reason == "length"
        if self.key and (was_cut_for_money or not reply.is_answer):
            self.key = None
            self._store.drop_question(self.call)
        self._store.add_reply(self.call, reply)
        self.reply = reply

    def add_reply_in_part(self, reply: Reply, rest: float | None) -> None:
        """Close a call whose bill is not whole. What is missing, at most `rest`, is another, open row."""
        with self._store.writing():
            self.add_reply(reply)
            self.begin(self._prompt, rest)

    def fail(self, error: str) -> None:
        self._store.fail_call(self.call, error)

    async def flush(self) -> None:
        await self._store.flush()


class ScorersReceipts:
    """Hands out receipts for the calls of a campaign's scorers. A reply that is paid for comes first.

    That is a shared reply of the task model, or any reply that no stored evaluation has used. The task
    model's replies up to the call `last_outdated` are passed over.
    """

    def __init__(self, store: Store, last_outdated: int = 0) -> None:
        self._store = store
        self._last_outdated = last_outdated
        self._unused: defaultdict[str | tuple[str, str, str], list[tuple[int, Reply]]] = defaultdict(list)
        for call, model, prompt, reply in store.unused_verdicts():
            self._unused[model, prompt.system, prompt.user].append((call, reply))
        for call, key, reply in task_replies.unused(store):
            if call > last_outdated:
                self._unused[key].append((call, reply))

    def receipt(self, question: Question, attempt: int | None) -> StoredReceipt:
        purpose, model, prompt, key, is_shared = question
        receipt = StoredReceipt(self._store, model, prompt, purpose, attempt, key)
        if key and is_shared:
            paid_for = task_replies.first(self._store, key, after=self._last_outdated)
        else:
            unused = self._unused.get(key or (model, prompt.system, prompt.user))
            paid_for = unused.pop(0) if unused else None
        if paid_for:
            receipt.call, receipt.reply = paid_for
        return receipt

    def take_back(self, receipts: Iterable[StoredReceipt]) -> None:
        """Offer the task model's replies again, since a failed call spoilt their evaluation."""
        for receipt in receipts:
            if receipt.key and receipt.reply:
                self._unused[receipt.key].append((receipt.call, receipt.reply))


class SeedReceipts:
    """Takes the place of a journal when a stored campaign's seed is scored under a new scorer.

    The calls go straight into the campaign, so they count against its cap however the scoring ends.
    """

    def __init__(self, store: Store, last_outdated: int) -> None:
        self.last_outdated = last_outdated
        self.shared: set[str] = set()  # These are the keys of the shared questions that have been asked.
        self._receipts = ScorersReceipts(store, last_outdated)
        self._handed_out: list[StoredReceipt] = []

    def scorers_receipt(self, question: Question) -> StoredReceipt:
        if question.key and question.is_shared:
            self.shared.add(question.key)
        receipt = self._receipts.receipt(question, attempt=None)
        self._handed_out.append(receipt)
        return receipt

    def calls(self, purpose: CallPurpose | None = None) -> list[int]:
        """Return the ids of the calls that have served the seed, or of those with this purpose."""
        return [receipt.call for receipt in self._handed_out if purpose in (None, receipt.purpose)]
