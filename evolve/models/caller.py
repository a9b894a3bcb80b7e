"""The one layer of retries. All of a model's calls share it, so that they wait together."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from evolve.core.errors import Abandoned, Fault, ModelError
from evolve.core.records import Prompt, Reply
from evolve.models.base import CallFailed, Model, Trouble
from evolve.models.throttle import Throttle

FIRST_CONTACT = 2.0  # A model that has never answered is tried again for this many seconds.
FIRST_OUTAGE = 30.0  # It gets this many instead if its server says that the trouble is its own.
LONGEST_OUTAGE = 3600.0  # No model is tried again for more seconds than this.

# The wait between two tries doubles from the first of these seconds up to the second.
FIRST_WAIT = 0.1
LONGEST_WAIT = 30.0
STOP_CHECK_SECONDS = 0.1  # A call that waits looks this often at whether the campaign has stopped.

FIRST_CONTACT_TRIES = 3  # A model that has never answered usually gets at least this many tries.
PAUSE_AFTER = 4  # This many failures in a row, over all calls, are taken for an outage.
REJECTIONS = 10  # After this many rejections in a row, the fault is taken not to lie in the prompts.
BLAME_AFTER = 6  # A call that fails this often, while as many others succeed, is itself at fault.
GIVE_UP_AFTER = 20  # A call that fails this often is dropped, so that another prompt tries the model.


@dataclass(frozen=True)
class _Explanation:
    """What the user is told of a trouble: what the model does, and what to do about it."""

    symptom: str
    remedy: str


_EXPLANATIONS: dict[Trouble, _Explanation] = {
    "refused": _Explanation(
        "refused the request", "check the key, the model's name and the account's credit"
    ),
    "rejected": _Explanation("rejected the request", "check the model's name and the settings sent with it"),
    "too_long": _Explanation("cannot take a prompt this long", "shorten the program or choose another model"),
    "rate_limit": _Explanation("is rate limited", "check the account's limits"),
    "unreachable": _Explanation("cannot be reached", "check --api-base and the network"),
    "stalled": _Explanation("does not answer in time", "check the provider, or raise --request-timeout"),
    "outage": _Explanation("does not answer", "check the provider"),
    "failed": _Explanation("failed", "check that the command answers a prompt on its standard input"),
    "exhausted": _Explanation("ran into a limit", "shorten the program, or check the command's own limits"),
    "overran": _Explanation("does not answer in time", "check the command, or raise --request-timeout"),
}


@dataclass
class _Tries:
    """How the tries of one call have gone so far."""

    answers_before: int  # The model had answered this many calls when this one began.
    started_at: float = 0.0
    failures: int = 0
    real_failures: int = 0  # These leave out refusals for the rate limit.


class Caller:
    """Calls one model, and tries again for as long as a failure may pass."""

    def __init__(self, model: Model, stopping: Callable[[], bool], say: Callable[[str], None]) -> None:
        """Set up calls to `model`. Retries end once `stopping()` is true, and `say` reports any pause."""
        self.model = model
        self.answers = 0
        self._stopping = stopping
        self._say = say
        # The throttle belongs to the model, so that a judge's calls share it too.
        self._throttle: Throttle = getattr(model, "throttle", Throttle())
        self._queue = asyncio.Lock()
        self._call_ended = asyncio.Event()
        self._jitter = random.Random()

        self._failures_in_a_row = 0
        self._rejections_in_a_row = 0
        self._failing_since = 0.0
        self._is_paused = False
        self._has_announced_first_outage = False
        self._retry_at = 0.0  # The provider has asked for no call before this time.
        self._next_probe_at = 0.0  # During a pause, the next single call may try the model at this time.

    @property
    def is_stopping(self) -> bool:
        """Return whether the work that this caller serves has been told to end."""
        return self._stopping()

    async def call(
        self,
        prompt: Prompt,
        random_seed: int,
        lost: Callable[[], None] = lambda: None,
        before_try: Callable[[], Awaitable[Prompt]] | None = None,
    ) -> Reply:
        """Return the model's reply to a prompt, after as many tries as that takes.

        `lost` is told of each try that failed, but that the provider may bill all the same.
        `before_try` waits until a try can be paid for, and returns the prompt to send.

        This raises CallFailed only for a prompt that is too long, which may then be shortened. It raises
        ModelError if this call is at fault, Abandoned if it is dropped, and Fault if the model is unusable.
        """
        tries = _Tries(answers_before=self.answers)
        while True:
            if before_try:
                prompt = await before_try()
            if tries.failures:
                await self._sleep(self._backoff(tries.failures - 1))
            await self._wait_for_turn()
            if not tries.failures:
                tries.started_at = time.monotonic()
            try:
                reply = await self._try_once(prompt, random_seed)
            except CallFailed as failure:
                if failure.maybe_billed:
                    lost()
                if failure.trouble == "too_long":
                    raise
                self._raise_unless_worth_another_try(failure, tries)
            else:
                self._note_answer()
                return reply

    def refusal(self, failure: CallFailed) -> Exception:
        """Return the error for a request that cannot succeed.

        It is a ModelError, which costs one attempt. If it seems that no request can succeed, it is a Fault.
        """
        self._rejections_in_a_row += 1
        is_known_to_run = self.answers > 0 or failure.trouble == "exhausted"
        if is_known_to_run and self._rejections_in_a_row < REJECTIONS:
            return ModelError(self._describe(failure))
        return self._fault(failure)

    async def _try_once(self, prompt: Prompt, random_seed: int) -> Reply:
        """Call the model once, and tell the throttle how that went."""
        slot = self._throttle.enter(prompt)
        try:
            reply = await self.model.complete(prompt, random_seed)
            self._throttle.answered(slot, reply)
            return reply
        except CallFailed as failure:
            if failure.trouble == "rate_limit":
                self._throttle.limited(slot)
            raise
        finally:
            self._throttle.leave()
            self._call_ended.set()

    def _raise_unless_worth_another_try(self, failure: CallFailed, tries: _Tries) -> None:
        """Count a failed try, and raise the error that ends the call if it is not to be tried again."""
        has_answered = self.answers > 0
        if failure.trouble in ("rejected", "exhausted"):
            raise self.refusal(failure) from None
        if has_answered and failure.trouble in ("failed", "overran"):
            # A command that is known to work has done a whole agent's run, so it is not asked twice.
            raise self.refusal(failure) from None

        tries.failures += 1
        if failure.trouble != "rate_limit":
            tries.real_failures += 1
        seconds = time.monotonic() - tries.started_at
        if not has_answered and _is_hopeless(failure, tries.real_failures, seconds):
            raise self._fault(failure) from None
        self._note_failure(failure)

        answers_meanwhile = self.answers - tries.answers_before
        others_succeed = answers_meanwhile >= BLAME_AFTER and self._failures_in_a_row < PAUSE_AFTER
        if others_succeed and tries.real_failures >= BLAME_AFTER:
            raise ModelError(self._describe(failure)) from None
        if has_answered and tries.real_failures >= GIVE_UP_AFTER:
            raise Abandoned(self._describe(failure)) from None

    def _note_answer(self) -> None:
        """Count a reply, which ends any pause and any run of failures."""
        if self._is_paused:
            self._say(f"The model {self.model.name} answers again.")
        self.answers += 1
        self._failures_in_a_row = 0
        self._rejections_in_a_row = 0
        self._next_probe_at = 0.0
        self._is_paused = False

    def _note_failure(self, failure: CallFailed) -> None:
        """Count a failure for all calls. Pause them in an outage, and raise a Fault if it lasts too long."""
        now = time.monotonic()
        if not self._failures_in_a_row:
            self._failing_since = now
        self._failures_in_a_row += 1
        if now - self._failing_since >= LONGEST_OUTAGE:
            raise self._fault(failure, " for an hour")

        is_worth_a_long_wait = self.answers > 0 or failure.trouble == "rate_limit"
        if is_worth_a_long_wait and self._failures_in_a_row >= PAUSE_AFTER and not self._is_paused:
            self._is_paused = True
            self._say(f"{self._describe(failure)}. Pausing, and trying again for up to an hour.")
        if not self.answers and _is_server_error(failure) and not self._has_announced_first_outage:
            self._has_announced_first_outage = True
            self._say(f"{self._describe(failure)}. Trying again for up to half a minute.")
        if failure.retry_after is not None:
            asked_for = now + min(failure.retry_after, LONGEST_OUTAGE)
            self._retry_at = max(self._retry_at, asked_for)

    def _backoff(self, doublings: int) -> float:
        """Return the seconds before a try: the first wait, doubled so many times, less some jitter."""
        longest = LONGEST_WAIT
        if not self.answers:
            # A model that has never answered gets little time, which must not be slept through.
            failing_for = time.monotonic() - self._failing_since
            longest = min(LONGEST_WAIT, max(FIRST_CONTACT / 2, failing_for / 4))
        doubled = FIRST_WAIT * 2 ** min(doublings, 20)
        return float(min(longest, doubled) * self._jitter.uniform(0.5, 1))

    async def _sleep(self, seconds: float) -> None:
        """Wait out one call's back-off. It is cut short if the model answers another call meanwhile."""
        wake_at = time.monotonic() + seconds
        answers_before = self.answers
        while (seconds_left := wake_at - time.monotonic()) > 0:
            self._raise_if_stopping()
            await asyncio.sleep(min(seconds_left, STOP_CHECK_SECONDS))
            if self.answers > answers_before:
                wake_at = min(wake_at, time.monotonic() + self._backoff(2))

    async def _wait_for_turn(self) -> None:
        """Wait until the provider and the throttle allow a call. In a pause, let one through at a time."""
        # The first to come is the first to be served, so that no prompt grows stale.
        async with self._queue:
            while True:
                self._raise_if_stopping()
                now = time.monotonic()
                seconds_left = max(self._retry_at, self._next_probe_at, self._throttle.opens_at) - now
                if seconds_left <= 0 and not self._throttle.is_full:
                    break
                wait = min(seconds_left, STOP_CHECK_SECONDS) if seconds_left > 0 else STOP_CHECK_SECONDS
                self._call_ended.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._call_ended.wait(), wait)
        if self._is_paused:
            failing_for = now - self._failing_since
            self._next_probe_at = now + min(LONGEST_WAIT, max(FIRST_WAIT, failing_for / 4))

    def _raise_if_stopping(self) -> None:
        if self._stopping():
            raise Abandoned("The campaign stopped before a reply came.")

    def _describe(self, failure: CallFailed, how_long: str = "") -> str:
        symptom = _EXPLANATIONS[failure.trouble].symptom
        return f"The model {self.model.name} {symptom}{how_long} ({failure})"

    def _fault(self, failure: CallFailed, how_long: str = "") -> Fault:
        remedy = failure.remedy or _EXPLANATIONS[failure.trouble].remedy
        return Fault(f"{self._describe(failure, how_long)}; {remedy}.")


def _is_server_error(failure: CallFailed) -> bool:
    """Return whether the server is there, and has said that the trouble is its own."""
    return failure.trouble == "outage" and (failure.status or 0) >= 500


def _is_hopeless(failure: CallFailed, failures: int, seconds: float) -> bool:
    """Return whether to give up on a model that has never answered.

    `failures` and `seconds` are those of one call, since the other calls may only be slow.
    """
    if failure.trouble == "rate_limit":
        return False
    asked_wait = failure.retry_after or 0
    has_tried_enough = failures >= FIRST_CONTACT_TRIES
    if _is_server_error(failure):
        is_out_of_time = seconds + asked_wait >= FIRST_OUTAGE
        return is_out_of_time and (has_tried_enough or bool(asked_wait))
    if failure.trouble in ("failed", "overran"):
        return has_tried_enough  # The time does not matter, since each try is a whole run of a command.
    if failure.trouble == "refused" or asked_wait > 2 * FIRST_CONTACT:
        return True
    if failure.trouble == "unreachable":
        has_tried_enough = failures >= 2  # One try that times out takes longer than FIRST_CONTACT by itself.
    return seconds >= FIRST_CONTACT and has_tried_enough


async def greet(model: Model) -> tuple[bool, str]:
    """Send a model one very short prompt. Return whether it answered, and a sentence on how that went."""
    try:
        await model.open()
        started = time.monotonic()
        await model.complete(Prompt("Answer in one word.", "Say OK."), 0)
    except Fault as fault:
        return False, str(fault)
    except CallFailed as failure:
        caller = Caller(model, stopping=lambda: False, say=print)
        return False, str(caller.refusal(failure))
    finally:
        await model.close()
    return True, f"It answered in {time.monotonic() - started:.1f} s."
