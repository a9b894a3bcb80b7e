"""Turn training runs into scores, of which the lower is the better."""

import json
import math
import statistics
from typing import Any

import numpy as np

from evolve import Context
from evolve.problems.nanogpt.progress import CURVE_FILE
from evolve.problems.nanogpt.runner import Result, Task, run
from evolve.problems.nanogpt.significance import LEVEL, t_test


def score_of(result: Result, seconds: float, target: float | None, reached: bool) -> float:
    """Return the score of a run that was allowed these seconds.

    With no target, it is the loss. With a target, it is the time, and a run that misses the target or
    runs over ranks below every run that does neither.
    """
    if target is None:
        # Running over is penalised in proportion. No learning curve is so steep that it would still pay.
        return result.loss * max(1, result.seconds / seconds)
    if reached and result.seconds < seconds:
        return result.seconds
    return max(seconds, result.seconds) * max(1, result.loss / target)


def score(task: Task, candidate: Any, rng: np.random.Generator, context: Context) -> dict[str, Any]:
    """Score a program by one run."""
    result = run(task, rng, context)
    time = _describe_time(result, task, context)
    feedback = f"The validation loss was {_describe_loss(result, task)} after {time}."
    reached = False
    if task.target is not None:
        reached = result.loss <= task.target
        feedback += f" It {'reached' if reached else 'missed'} the target of {task.target:g}."
    metrics = _metrics(result, task, reached)
    if account := result.account:
        metrics.update(account.metrics(), artifacts={CURVE_FILE: json.dumps(account.curve)})
        feedback += f"\n{account.describe()}"
    return {**metrics, "feedback": feedback}


def holdout(
    task: Task, runs: int, target: float | None, candidate: Any, rng: np.random.Generator, context: Context
) -> dict[str, Any]:
    """Score a program by the mean of several fresh runs, and test its losses against the target, if any.

    The number of runs is fixed beforehand and every one counts, so there is no stopping on luck.
    """
    results = [run(task, rng, context) for _ in range(runs)]
    losses = [result.loss for result in results]
    times = [result.seconds for result in results]
    mean = Result(statistics.mean(losses), statistics.mean(times))
    metrics: dict[str, Any] = {
        "tests": {f"loss {number}": loss for number, loss in enumerate(losses, 1)},
    }
    feedback = (
        f"Over {runs} fresh runs the mean loss was {_describe_loss(mean, task)} "
        f"(standard deviation {statistics.stdev(losses):.4f}) after {_describe_time(mean, task, context)}."
    )
    reached = False
    if target is not None:
        test = t_test(losses, target)
        reached = test.passed
        metrics.update(t=test.t, p=test.p, passed=test.passed)
        feedback += (
            f" It {'passes' if test.passed else 'fails'} the t-test against {target:g}: "
            f"p = {test.p:.3g}, and the rule is p < {LEVEL}."
        )
    return {**_metrics(mean, task, reached), **metrics, "feedback": feedback}


def _metrics(result: Result, task: Task, reached: bool) -> dict[str, Any]:
    """Return the score with the figures that it is made from, all of which are the scorer's own."""
    metrics = {
        "score": score_of(result, task.seconds, task.target, reached),
        "loss": result.loss,
        "seconds": result.seconds,
    }
    if task.in_bits:
        metrics["score"] = _in_bits_per_byte(metrics["score"], task)
        metrics["bits_per_byte"] = _in_bits_per_byte(result.loss, task)
    return metrics


def _in_bits_per_byte(nats_per_token: float, task: Task) -> float:
    assert task.corpus.tokens_per_byte is not None
    return nats_per_token * task.corpus.tokens_per_byte / math.log(2)


def _describe_loss(result: Result, task: Task) -> str:
    if task.in_bits:
        return f"{_in_bits_per_byte(result.loss, task):.4f} bits per byte, from {result.loss:.4f} nats"
    return f"{result.loss:.4f}"


def _describe_time(result: Result, task: Task, context: Context) -> str:
    device = "the CPU" if context.device == "cpu" else "the GPU"
    text = f"{result.seconds:.3f} s on {device}"
    if result.seconds > task.seconds:
        text += f", which is over the {task.seconds:g} s allowed"
    return text
