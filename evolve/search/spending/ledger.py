"""The one guard on spending. It makes each call, and sees that the bill stays within `--max-cost`.

Before a call is sent, the most that it can cost (its ceiling) is reserved. The reservation is replaced
by the bill when that comes. If no bill comes, the ceiling counts as spent.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from evolve.core.errors import Fault, NoChild, OutOfMoney
from evolve.core.records import CallPurpose, Prompt, Reply
from evolve.core.text import dollars
from evolve.models import CallFailed, Model
from evolve.models.caller import Caller
from evolve.search.progress import Progress
from evolve.search.spending.receipts import Receipt

FRAMING_TOKENS = 256  # This many tokens are allowed for what a provider puts around the messages.
TOOLS_FRAMING_TOKENS = 1024  # This many are allowed for a provider's own instructions on calling tools.
RESULT_FRAMING_TOKENS = 64  # This many are allowed for what it puts around a tool call and its result.
SHORTEST_LIMIT = 256  # A reply that must have fewer tokens than this is not worth buying.
HEADROOM = 1.5  # A lowered token limit must be at least this many times the length of the mean reply.
NEARLY_ALL = 0.9  # A reply with this share of its token limit counts as having reached the limit.
FEWEST_SHARES = 8  # What is left is shared among at least this many runs, since a killed one loses its share.
ROUNDING = 1e-12  # dollars


@dataclass
class Habits:
    """What one model's bills have shown so far."""

    replies: int = 0
    output_tokens: int = 0
    # This is the most that a bill has exceeded its ceiling, as when each request has a fee.
    surcharge: float = 0.0

    @property
    def shortest_useful_limit(self) -> int:
        """Return the lowest token limit under which a usual reply would still be whole."""
        mean = self.output_tokens / max(1, self.replies)
        return max(SHORTEST_LIMIT, round(HEADROOM * mean))


def most_tokens(prompt: Prompt) -> int:
    """Return an upper bound on a prompt's tokens. No tokenizer makes more than one token of a byte."""
    tokens = len("".join(prompt.texts).encode(errors="replace")) + FRAMING_TOKENS
    if prompt.tools:
        tokens += TOOLS_FRAMING_TOKENS
    for turn in prompt.turns:
        # A provider may count the whole of its earlier thinking, of which it sent only a signature.
        tokens += turn.reply.reasoning_tokens + RESULT_FRAMING_TOKENS * len(turn.results)
    return tokens


def _was_cut_by_lowered_limit(wanted: Prompt, sent: Prompt, reply: Reply) -> bool:
    """Return whether the cap cut a reply short. A server may also end one early, at a limit of its own."""
    if not sent.max_tokens or sent.max_tokens == wanted.max_tokens or reply.finish_reason != "length":
        return False
    return reply.output_tokens is None or reply.output_tokens >= NEARLY_ALL * sent.max_tokens


class Ledger:
    """Makes calls within one cap on money. The totals are kept in `progress`."""

    def __init__(self, max_cost: float | None, progress: Progress) -> None:
        self.max_cost = max_cost
        self.progress = progress
        self.habits: defaultdict[str, Habits] = defaultdict(Habits)
        # The latest prompt that asked for a child had at most this many tokens.
        self.latest_prompt_tokens = 0
        # A campaign replaces this, to keep money for scoring its children and for its conclusion.
        self.kept_for_later: Callable[[CallPurpose], float] = lambda purpose: 0.0
        self._reservations: list[float] = []
        self._released = asyncio.Event()

    @property
    def spent(self) -> float:
        """Return the dollars spent, counting each call that has no bill at its ceiling."""
        return self.progress.model_usd + self.progress.unbilled_usd + self.progress.compute_usd

    @property
    def reserved(self) -> float:
        """Return the dollars that are held for the calls in flight."""
        return sum(self._reservations)

    def ceiling(self, model: Model, input_tokens: int, max_tokens: int | None = None) -> float:
        """Return the most that a call can cost. It is zero if the price is unknown, which no cap allows."""
        listed = model.ceiling(input_tokens, max_tokens)
        return (listed or 0.0) + self.habits[model.name].surcharge

    def cheapest_call(self, model: Model, input_tokens: int) -> float:
        """Return the fewest dollars that must be left for a call to be worth making."""
        return self.ceiling(model, input_tokens, self.habits[model.name].shortest_useful_limit)

    async def buy(self, caller: Caller, prompt: Prompt, random_seed: int, receipt: Receipt) -> Reply:
        """Make one call, with its retries. Raises OutOfMoney if the cap has no room for it."""
        model = caller.model
        reserved: float | None = None  # These dollars are reserved for the try that is under way.
        sent = prompt

        async def before_try() -> Prompt:
            """Reserve for a try, unless the last try cost nothing and its reservation still stands."""
            nonlocal reserved, sent
            if reserved is None:
                sent, ceiling = await self._reserve(model, prompt, receipt.purpose)
                try:
                    receipt.begin(sent, ceiling or None)
                except BaseException:
                    self._release(ceiling)
                    raise
                reserved = ceiling
            return sent

        def close_try(*, maybe_billed: bool = True) -> None:
            """Give up the open try's reservation, which counts as spent if the try may have been billed."""
            nonlocal reserved
            if reserved is not None:
                if maybe_billed:
                    self.progress.add_unbilled(reserved)
                self._release(reserved)
                reserved = None

        try:
            reply = await caller.call(prompt, random_seed, lost=close_try, before_try=before_try)
        except (NoChild, CallFailed, Fault) as error:
            if reserved is not None:
                close_try(maybe_billed=False)
                receipt.fail(str(error))
            raise
        else:
            assert reserved is not None
            self._add_bill(model, sent, reply, receipt.purpose, reserved)
            close_try(maybe_billed=False)
            # Nothing is awaited before the reply is recorded, so a cancellation cannot lose it.
            receipt.add_reply(reply)
        finally:
            close_try()  # A try is still open here only if the call was cancelled.
        if not model.free:
            await receipt.flush()
        if _was_cut_by_lowered_limit(prompt, sent, reply):
            raise self._out_of_money(model)
        return reply

    @asynccontextmanager
    async def reserving_run(self, agent: Model) -> AsyncIterator[float]:
        """Reserve a share of what is left for one run of an outside agent, and yield its dollars.

        The share is zero if there is no cap to keep. As with a call, a run that does not fit waits for
        those in flight, and only one that is alone gets less than a whole run should have.
        """
        share = 0.0
        if self.max_cost is not None and not agent.free:
            while self._reservations and self.ceiling(agent, 0) > self._left(CallPurpose.PROPOSE):
                self._released.clear()
                await self._released.wait()
            left = self._left(CallPurpose.PROPOSE) - ROUNDING
            if (needed := self.cheapest_call(agent, 0)) > left + ROUNDING:
                raise OutOfMoney(
                    f"After {dollars(self.spent)}, --max-cost has no room for a run of {agent.name}, "
                    f"which needs {dollars(needed)}; raise it."
                )
            equal_share = (left + self.reserved) / max(self.progress.in_flight, FEWEST_SHARES)
            share = min(left, max(self.ceiling(agent, 0), equal_share))
            self._reservations.append(share)
        try:
            yield share
        finally:
            self._release(share)

    async def _reserve(self, model: Model, prompt: Prompt, purpose: CallPurpose) -> tuple[Prompt, float]:
        """Wait until the call fits under the cap, and return the prompt to send with its ceiling.

        Calls in flight usually cost far less than is reserved for them, so a call that does not fit waits
        for them. Only a call that is alone has its token limit lowered. A model's first call under a cap
        also goes alone, since only its bill can show that the provider charges more than its listed price.
        """
        if model.free:
            return prompt, 0.0
        input_tokens = most_tokens(prompt)
        if purpose is CallPurpose.PROPOSE:
            self.latest_prompt_tokens = input_tokens
        ceiling = self.ceiling(model, input_tokens, prompt.max_tokens)
        while self._reservations and (ceiling > self._left(purpose) or self._is_untried(model)):
            self._released.clear()
            await self._released.wait()
            ceiling = self.ceiling(model, input_tokens, prompt.max_tokens)
        if ceiling > (left := self._left(purpose)):
            prompt = replace(prompt, max_tokens=self._affordable_limit(model, input_tokens, left))
            ceiling = self.ceiling(model, input_tokens, prompt.max_tokens)
        if ceiling:
            self._reservations.append(ceiling)
        return prompt, ceiling

    def _is_untried(self, model: Model) -> bool:
        return self.max_cost is not None and not self.habits[model.name].replies

    def _left(self, purpose: CallPurpose) -> float:
        """Return the dollars that a new call for this purpose may use."""
        if self.max_cost is None:
            return float("inf")
        taken = self.spent + self.reserved + self.kept_for_later(purpose)
        return self.max_cost - taken + ROUNDING

    def _affordable_limit(self, model: Model, input_tokens: int, left: float) -> int:
        """Return the highest token limit that `left` dollars pay for, if that is high enough to be useful."""
        if self.cheapest_call(model, input_tokens) > left:
            raise self._out_of_money(model)
        fits = self.habits[model.name].shortest_useful_limit
        too_high = 2**30
        while too_high - fits > 1:
            middle = (fits + too_high) // 2
            if self.ceiling(model, input_tokens, middle) <= left:
                fits = middle
            else:
                too_high = middle
        return fits

    def _out_of_money(self, model: Model) -> OutOfMoney:
        return OutOfMoney(
            f"After {dollars(self.spent)}, --max-cost has no room for a whole reply from {model.name}; "
            "raise it."
        )

    def _release(self, ceiling: float) -> None:
        if ceiling:
            self._reservations.remove(ceiling)
            self._released.set()

    def _add_bill(
        self, model: Model, prompt: Prompt, reply: Reply, purpose: CallPurpose, ceiling: float
    ) -> None:
        """Count a reply's cost, and learn from a bill that was higher than its ceiling."""
        self.progress.add_call(purpose, reply, ceiling)
        if model.free:
            return
        habits = self.habits[model.name]
        habits.replies += 1
        habits.output_tokens += reply.output_tokens or 0
        listed = model.ceiling(most_tokens(prompt), prompt.max_tokens)
        if listed is not None and reply.cost_usd is not None:
            habits.surcharge = max(habits.surcharge, reply.cost_usd - listed)
