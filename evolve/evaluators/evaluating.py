"""Run one scorer on one program, within its time limit. This happens in the scorer process."""

import inspect
import random
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from evolve.core.problem import Scorer
from evolve.core.records import Evaluation
from evolve.core.text import clip
from evolve.evaluators import results
from evolve.evaluators.confined import KEPT_OUTPUT, EvaluationSetup
from evolve.evaluators.context import ScorerContext
from evolve.evaluators.lane_pool import LanePool

_NUMPY_SEEDS = 2**32  # NumPy's global generator takes only random seeds below this.
_LONGEST_TIMER_SECONDS = 1e8
_REPEAT_SECONDS = 0.1


class _OutOfTime(BaseException):
    """The timeout has interrupted the scorer. It is no Exception, so that few scorers would catch it."""


def seed_generators(stream: Sequence[int]) -> tuple[int, int]:
    """Seed this process's global generators, and return the random seeds for `rng` and for the candidate.

    A stream has one random seed for each of those three uses, and none can be worked out from another.
    """
    rng_seed, global_seed, candidate_seed = stream
    random.seed(global_seed)
    np.random.seed(global_seed % _NUMPY_SEEDS)
    return rng_seed, candidate_seed % _NUMPY_SEEDS


def run_scorer(score: Scorer, rng_seed: int, context: ScorerContext, setup: EvaluationSetup) -> Evaluation:
    """Run the scorer, end all that it started, and return the evaluation."""
    try:
        with _time_limit(setup.timeout, setup.lanes):
            evaluation = _call(score, np.random.default_rng(rng_seed), context, setup.private)
    except _OutOfTime:
        signal.setitimer(signal.ITIMER_REAL, 0)  # The timer may have gone off just as it was being stopped.
        evaluation = _failure("timeout", setup.describe_timeout())
    seconds = time.monotonic() - setup.started

    confined_code = context.confined_code()
    for code in confined_code:
        code.end()
    # A breach decides the outcome, even if the scorer caught the exception that it caused.
    offender = next((code for code in confined_code if code.breach), None)
    if offender:
        outcome = "timeout" if offender.breach == "time" else "crashed"
        evaluation = _failure(outcome, offender.describe_breach())
    printed = clip("".join(code.output for code in confined_code), 4 * KEPT_OUTPUT)
    return context.complete(replace(evaluation, seconds=seconds, output=printed))


def _failure(outcome: str, reason: str | None) -> Evaluation:
    return Evaluation(outcome, error=reason, hint=reason)


def _call(score: Scorer, rng: np.random.Generator, context: ScorerContext, private: bool) -> Evaluation:
    """Call the scorer with a new candidate, and turn what it returns or raises into an evaluation."""
    # A scorer with a context may want only a driver to import the program, so its candidate starts lazily.
    takes_context = wants_context(score)
    candidate = context.add_candidate(context.files, at_once=not takes_context)
    arguments = (candidate, rng, context) if takes_context else (candidate, rng)
    try:
        return results.returned(score(*arguments))
    except _OutOfTime:
        raise
    except BaseException as error:
        return results.raised(error, private)


def wants_context(score: Scorer) -> bool:
    """Return whether the scorer's third parameter is for a context.

    One that has a default is the scorer's own, as in `partial(score, size=10)`, unless it is named `context`.
    """
    parameters = list(inspect.signature(score).parameters.values())
    if len(parameters) < 3:
        return False
    third = parameters[2]
    is_positional = third.kind in (third.POSITIONAL_ONLY, third.POSITIONAL_OR_KEYWORD)
    return is_positional and (third.default is third.empty or third.name == "context")


def restart_timer(seconds: float) -> None:
    """Have the scorer that is running interrupted once this many seconds have passed."""
    signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_TIMER_SECONDS), _REPEAT_SECONDS)


@contextmanager
def _time_limit(seconds: float, lanes: LanePool) -> Iterator[None]:
    """Interrupt a scorer that is itself too slow, again and again in case it catches everything."""

    def interrupt(*_: object) -> None:
        if not lanes.open_exchanges:
            raise _OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    restart_timer(seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
