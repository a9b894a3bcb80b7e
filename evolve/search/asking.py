"""The engine's side of `context.judge` and `context.ask`: which model answers a scorer, and what is bought.

A judge's verdict serves one evaluation. The task model's reply may serve several, as `shares_replies` says.
"""

import asyncio
import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakValueDictionary

from evolve.core.errors import Fault, ModelError, NoChild, OutOfMoney
from evolve.core.model_settings import settings_of
from evolve.core.records import NORMAL_FINISH_REASONS, Asker, CallPurpose, Prompt, Purpose, Reply, Spec
from evolve.core.settings import Settings
from evolve.core.text import dollars
from evolve.core.threads import together
from evolve.evaluators.pool import no_model_for
from evolve.evaluators.streams import derive
from evolve.models import CallFailed, Model
from evolve.models.caller import Caller
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.receipts import Question, Receipt

# Evaluations for these purposes choose nothing, so they are the ones that the confirming judge serves.
CONFIRMING = (Purpose.CONFIRM, Purpose.HOLDOUT, Purpose.REVALIDATE, Purpose.ABLATE)
# One evaluation has this many calls in flight, unless the model's table gives its `concurrency`. A call is
# written down as it begins, so this also bounds what a kill can lose.
CALLS_AT_ONCE = 16

NewReceipt = Callable[[Question], Receipt]


class ScorerModels:
    """The models that answer the scorers of one launch: the two judges and the task model."""

    def __init__(
        self,
        settings: Settings,
        models: Iterable[Model],
        ledger: Ledger,
        say: Callable[[str], None],
        launch: int = 0,
    ) -> None:
        # These calls go on after the search has stopped, because the child that they score is paid for.
        self._callers = {model.name: Caller(model, lambda: False, say) for model in models}
        self._settings = settings
        self._random_seeds = (derive(settings.seed, "judge", launch, count) for count in itertools.count())
        self._ledger = ledger
        self._being_bought: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def for_evaluation(self, purpose: Purpose, new_receipt: NewReceipt, *, shares: bool) -> Asker | None:
        """Return what answers one evaluation's questions, or None if no model is named for that.

        If `shares` is true, the task model's replies are shared with the other evaluations that say so.
        """
        if not self._settings.scorer_models:
            return None
        times_asked: Counter[Prompt] = Counter()

        def question(role: CallPurpose, model: str, prompt: Prompt) -> Question:
            if role is CallPurpose.JUDGE:
                return Question(role, model, prompt)
            # A scorer that asks the same thing again, as for a vote, wants another reply.
            times_asked[prompt] += 1
            return Question(
                role, model, prompt, self._key(model, prompt, times_asked[prompt], shares), shares
            )

        async def ask(role: CallPurpose, prompts: Sequence[Prompt]) -> list[str]:
            caller = self._caller(role, purpose)
            questions = [question(role, caller.model.name, prompt) for prompt in prompts]
            if purpose != Purpose.CHECK or self._ledger.max_cost is None or caller.model.free:
                return await self._answer_all(caller, questions, new_receipt)
            # The first call for a seed shows whether the cap can pay for the others.
            first = await self._answer_all(caller, questions[:1], new_receipt)
            self._check_room_for(role, len(questions) - 1, self._ledger.max_cost)
            return first + await self._answer_all(caller, questions[1:], new_receipt)

        return ask

    def _caller(self, role: CallPurpose, purpose: Purpose) -> Caller:
        """Return the caller of the model that has this role in an evaluation for this purpose."""
        settings = self._settings
        if role is CallPurpose.TASK:
            name = settings.task_model
        elif purpose in CONFIRMING and settings.confirm_judge:
            name = settings.confirm_judge
        else:
            name = settings.judge
        if not name:
            raise no_model_for(role)
        return self._callers[name]

    def _key(self, model: str, prompt: Prompt, asking: int, is_shared: bool) -> str:
        """Return a digest of all that a reply of the task model depends on, and of whom it may serve."""
        behaviour = settings_of(model, self._settings).behaviour
        identity = [behaviour, vars(prompt), asking, is_shared]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]

    async def _answer_all(
        self, caller: Caller, questions: Sequence[Question], new_receipt: NewReceipt
    ) -> list[str]:
        """Return the text of each reply. After a failure no call is begun, but those in flight may end."""
        waiting = enumerate(questions)
        texts = [""] * len(questions)
        failures: list[Exception] = []

        async def work() -> None:
            for index, question in waiting:
                if failures:
                    return
                try:
                    texts[index] = await self._answer(caller, question, new_receipt)
                except (ModelError, Fault) as failure:
                    failures.append(failure)

        at_once = settings_of(caller.model.name, self._settings).concurrency or CALLS_AT_ONCE
        await together(*(work() for _ in range(min(at_once, len(questions)))))
        if failures:
            raise next((failure for failure in failures if isinstance(failure, Fault)), failures[0])
        return texts

    async def _answer(self, caller: Caller, question: Question, new_receipt: NewReceipt) -> str:
        """Return the text of the reply to a question, which is bought only if it is not on record."""
        is_verdict = question.purpose is CallPurpose.JUDGE
        turn = asyncio.Lock()
        if question.key and question.is_shared:
            # If another evaluation is buying this very reply, this one waits and finds it stored.
            turn = self._being_bought.setdefault(question.key, turn)
        async with turn:
            receipt = new_receipt(question)
            random_seed = next(self._random_seeds)
            try:
                reply = receipt.reply or await self._ledger.buy(caller, question.prompt, random_seed, receipt)
            except (CallFailed, NoChild) as failure:
                lacking = "The judge gave no verdict" if is_verdict else "The task model gave no reply"
                raise ModelError(f"{lacking}: {failure}") from None
        if is_verdict:
            return whole_text(reply)
        if not reply.is_answer:
            raise ModelError(f"The task model's reply ended with {reply.finish_reason!r}.")
        return reply.text or ""

    def _check_room_for(self, role: CallPurpose, calls: int, max_cost: float) -> None:
        """Refuse to go on scoring a seed if `calls` more calls would pass the cap on money.

        Each call is taken to cost as much as the most expensive one so far.
        """
        needed = round(self._ledger.spent + calls * self._ledger.progress.dearest_call, 12)
        if needed > max_cost:
            work = "Judging" if role is CallPurpose.JUDGE else "Scoring"
            raise OutOfMoney(
                f"{work} the seed alone costs more than --max-cost (about {dollars(needed)}, "
                f"of which {dollars(self._ledger.spent)} is spent); raise it."
            )


def shares_replies(spec: Spec, purpose: Purpose) -> bool:
    """Return whether an evaluation may use the replies that the task model gave to another.

    Only the first scores of an exact problem may. Any other evaluation is there to be a new measurement,
    and with the search's replies it could only repeat the search's luck.
    """
    return not spec.noisy and purpose in (Purpose.STAGE, Purpose.SEARCH, Purpose.TRIAL)


def whole_text(reply: Reply | Exception) -> str:
    """Return the text of a judge's reply, or raise ModelError if it ended before its verdict."""
    if isinstance(reply, Exception):
        raise reply
    if reply.finish_reason in NORMAL_FINISH_REASONS and reply.finish_reason != "length":
        return reply.text or ""
    remedy = " Raise --max-tokens." if reply.finish_reason == "length" else ""
    raise ModelError(
        f"The judge's reply ended with {reply.finish_reason!r}, before its verdict was whole.{remedy}"
    )
