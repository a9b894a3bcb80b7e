"""Put many prompts to a model: say what that will cost, stay within the budget, and keep every reply."""

import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from evolve.core.errors import CutShort, Fault, ModelError, NoChild, OutOfMoney, UsageError
from evolve.core.records import CallPurpose, Prompt, Reply
from evolve.core.settings import Settings
from evolve.core.text import dollars, redactor
from evolve.core.threads import together
from evolve.evaluators.streams import derive
from evolve.judges.questions import Answer, Question
from evolve.models import CallFailed, Model, make_model, opened
from evolve.models.caller import Caller
from evolve.reviewing.missing import Missing
from evolve.search.asking import whole_text
from evolve.search.budget import check_affordable
from evolve.search.control import Control
from evolve.search.event_loop import drive
from evolve.search.launch import with_machine_defaults
from evolve.search.spending.journal import Journal, JournalReceipt
from evolve.search.spending.ledger import Ledger

T = TypeVar("T")
# A role is the name of the setting that says which model is asked.
Role = Literal["model", "judge"]

# This figure is low, so that the cost that is announced beforehand errs on the high side.
CHARACTERS_PER_TOKEN = 3


def run_with_asker(
    work: Callable[["Asker"], Awaitable[dict[str, Any]]],
    file: Path,
    replies: str | Path | None,
    quiet: bool,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """Run `work` with an asker, and return its result with the cost and the path of the replies added.

    The replies are kept in `replies`, or else beside the user's `file`. `options` are settings by name,
    in which the model and the judge may be objects in place of names.
    """
    values = dict(options)
    model_objects = []
    for role in ("model", "judge"):
        given = options.get(role)
        if isinstance(given, Model):
            model_objects.append(given)
            values[role] = given.name
    settings = Settings().changed(values)
    if not (settings.model or settings.judge):
        raise UsageError("Name the model to ask with --model NAME or --judge NAME.")
    path = Path(replies).expanduser() if replies else file.with_name(f"{file.name}.replies.jsonl")

    async def main(control: Control) -> dict[str, Any]:
        async with AsyncExitStack() as stack:
            journal = Journal(settings, control.display.progress, path)
            stack.enter_context(closing(journal))
            asker = Asker(settings, model_objects, journal, stack, control)
            result = await work(asker)
            return result | {"cost": asker.cost(), "replies": str(path)}

    return drive(main, quiet)


class Asker:
    """Gets the replies that one command needs: from the journal if it has them, and else from the model."""

    def __init__(
        self,
        settings: Settings,
        model_objects: list[Model],
        journal: Journal,
        stack: AsyncExitStack,
        control: Control,
    ) -> None:
        self._settings = settings
        self._model_objects = {model.name: model for model in model_objects}
        self._journal = journal
        self._stack = stack  # It closes the models that are opened.
        self.control = control
        self._say = control.display.say
        self._ledger = Ledger(settings.max_cost, journal.progress)
        self._callers: dict[str, Caller] = {}
        self._used: list[Reply] = []  # The result rests on these replies.
        self._bought: list[Reply] = []  # These are the ones among them that were not in the journal.
        self._out_of_money = False
        self._interrupted = False
        self._fault: Fault | None = None

    def model_name(self, role: Role) -> str:
        """Return the name of the model in this role. If only one role has a model, it serves for both."""
        models = self._settings.model
        judge = self._settings.judge
        if judge and (role == "judge" or not models):
            return judge
        if len(models) > 1:
            raise UsageError("This command asks one model at a time; give --model once.")
        return models[0]

    def interrupt(self) -> None:
        """Begin no more calls, but let those in flight finish."""
        self._interrupted = True

    async def ask_judge(self, groups: Sequence[Sequence[Question[T]]]) -> list[list[Answer[T] | Missing]]:
        """Put all these questions to the judge at once, and return the answers in the same groups."""
        questions = list(itertools.chain.from_iterable(groups))
        replies = await self.ask("judge", [question.prompt for question in questions])
        answers = map(_read_answer, questions, replies)
        return [list(itertools.islice(answers, len(group))) for group in groups]

    async def ask(self, role: Role, prompts: Sequence[Prompt]) -> list[Reply | Missing]:
        """Return the reply to each prompt, or the reason why there is none.

        The prompts are asked in order, so a budget cuts off the last ones. Equal prompts get a reply each.
        """
        name = self.model_name(role)
        purpose = CallPurpose.JUDGE if role == "judge" else CallPurpose.PROPOSE
        redact = redactor()
        receipts = []
        for prompt in prompts:
            redacted = replace(prompt, user=redact(prompt.user))
            receipts.append(self._journal.receipt(name, redacted, purpose))

        kept = [receipt.reply for receipt in receipts if receipt.reply]
        self._used += kept
        if kept:
            self._say(f"{len(kept)} of {len(receipts)} replies are kept in {self._journal.path}.")

        unanswered = [receipt for receipt in receipts if not receipt.reply]
        failures: dict[str, Missing] = {}
        if unanswered:
            caller = await self._caller(name)
            failures = await self._buy_all(caller, unanswered)

        outcomes: list[Reply | Missing] = []
        for receipt in receipts:
            if receipt.key in failures:
                outcomes.append(failures[receipt.key])
            else:
                outcomes.append(receipt.reply or Missing("unasked"))
        return outcomes

    def cost(self) -> dict[str, Any]:
        """Return the cost of all the replies that the result rests on, and of those that were bought now."""
        return {
            "calls": len(self._used),
            "model_usd": _total([reply.cost_usd for reply in self._used]),
            "input_tokens": _total([reply.input_tokens for reply in self._used]),
            "output_tokens": _total([reply.output_tokens for reply in self._used]),
            "new_calls": len(self._bought),
            "new_usd": _total([reply.cost_usd for reply in self._bought]),
        }

    def _is_cut_short(self) -> bool:
        return self._interrupted or self._fault is not None

    async def _caller(self, name: str) -> Caller:
        """Return the caller of the model with this name. The model is opened when it is first needed."""
        if name not in self._callers:
            self.control.display.progress.phase = "loading the model"
            model = self._model_objects.get(name) or make_model(name, self._settings)
            await self._stack.enter_async_context(opened([model]))
            # The number of prompts bounds the spending, as a limit on attempts does in a campaign.
            check_affordable(replace(self._settings, attempts=1), [model])
            self._callers[name] = Caller(model, self._is_cut_short, self._say)
        return self._callers[name]

    async def _buy_all(self, caller: Caller, receipts: list[JournalReceipt]) -> dict[str, Missing]:
        """Buy a reply for each receipt, several at a time. Return why any call gave none, by receipt key."""
        model = caller.model
        progress = self.control.display.progress
        bought_before = len(self._bought)
        waiting = deque(receipts)
        failures = {}
        self._announce(model, [receipt.prompt for receipt in receipts])
        self.control.work = self  # From now on, Ctrl-C lets the calls in flight finish.

        async def work_through_receipts() -> None:
            while waiting and not self._is_cut_short() and not self._out_of_money:
                receipt = waiting.popleft()
                failure = await self._buy(caller, receipt)
                if failure is not None:
                    failures[receipt.key] = failure
                tenths_done = 10 * (len(self._bought) - bought_before) // len(receipts)
                progress.phase = f"asking {model.name}, {10 * tenths_done}% of {len(receipts)}"

        progress.phase = f"asking {model.name}"
        concurrency = with_machine_defaults(self._settings, [model]).concurrency or 1
        await together(*(work_through_receipts() for _ in range(concurrency)))
        self._raise_if_cut_short()
        return failures

    async def _buy(self, caller: Caller, receipt: JournalReceipt) -> Missing | None:
        """Make one call, whose reply goes into the receipt. If it fails or is too dear, return why."""
        failure = None
        random_seed = derive(self._settings.seed, receipt.key)
        try:
            await self._ledger.buy(caller, receipt.prompt, random_seed, receipt)
        except OutOfMoney:
            self._out_of_money = True
            failure = Missing("unasked")
        except (CallFailed, NoChild) as error:
            failure = Missing("failed", str(error))
        except Fault as fault:
            # The fault is raised later, because the other calls in flight are paid for and should finish.
            self._fault = self._fault or fault
        if receipt.reply:
            self._bought.append(receipt.reply)
            self._used.append(receipt.reply)
        return failure

    def _raise_if_cut_short(self) -> None:
        """End the command after a fault or Ctrl-C, and tell the user where the replies so far are kept."""
        advice = f"What was paid for is in {self._journal.path}, and the same command goes on from there."
        if self._fault:
            raise Fault(f"{self._fault}\n{advice}" if self._used else str(self._fault))
        if self._interrupted:
            self._say(advice)
            raise CutShort

    def _announce(self, model: Model, prompts: list[Prompt]) -> None:
        """Tell the user how many calls are about to be made, and the most that they can cost."""
        tokens = [_estimated_tokens(prompt) for prompt in prompts]
        highest_cost = _total([model.ceiling(count) for count in tokens])
        if model.free:
            cost = "They cost nothing."
        elif highest_cost is None:
            cost = "The price is unknown; --price IN,OUT gives it."
        else:
            max_cost = self._settings.max_cost
            limit = "" if max_cost is None else f"; --max-cost is {dollars(max_cost)}"
            cost = f"If every reply is as long as it can be, they cost {dollars(highest_cost)}{limit}."
        self._say(
            f"Calls to {model.name}: {len(prompts)}, with about {sum(tokens):,} tokens of prompts. {cost}"
        )


def _read_answer(question: Question[T], reply: Reply | Missing) -> Answer[T] | Missing:
    """Return the answer that a judge's reply gives, or the reason why it gives none."""
    if isinstance(reply, Missing):
        return reply
    try:
        return question.read(whole_text(reply))
    except ModelError as error:
        return Missing("malformed", str(error))


def _total(values: Sequence[float | None]) -> float | None:
    """Return the sum of the values, or None if any of them is unknown."""
    known = [value for value in values if value is not None]
    return sum(known) if len(known) == len(values) else None


def _estimated_tokens(prompt: Prompt) -> int:
    return (len(prompt.system) + len(prompt.user)) // CHARACTERS_PER_TOKEN
