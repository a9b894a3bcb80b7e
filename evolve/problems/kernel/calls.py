"""Call a program on fresh inputs, to check it or to time it. Every one of its outputs is checked."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import SystemRandom

from evolve import Crashed, Invalid
from evolve.problems.kernel import feedback
from evolve.problems.kernel.reference import PLAIN, Case, Outline, sizes_in_words
from evolve.problems.kernel.runner import Buffers, CallKind, Runner
from evolve.problems.kernel.task import Task
from evolve.problems.kernel.timing import Sample, Samples

# A program could predict a campaign's own random streams, but it cannot predict this one.
secret_random = SystemRandom()

# So many calls start on an idle GPU. On a CPU there is no head start, so every timed call is such a call.
IDLE_CALLS = {"cuda": 7, "cpu": 0}


@dataclass(frozen=True)
class Race:
    """What was measured of a program and its rival on one case."""

    program: Samples
    rival: Samples
    launches: list[feedback.LaunchTime]
    resources: list[feedback.Resources]


@contextmanager
def naming_sizes(case: Case | Outline) -> Iterator[None]:
    """Add the sizes to any failure of the program within the block, since they may not be the task's own."""
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{error}\nThis happened with {sizes_in_words(case)}.") from None
    except Crashed as error:
        raise Crashed(f"{error}\nThis happened with {sizes_in_words(case)}.") from None


def check_case(
    task: Task, runner: Runner, case: Case, variants: Iterable[str], deadline: float = math.inf
) -> None:
    """Call a program once for each variant, and raise Invalid if an output is wrong.

    Once the deadline has passed, the remaining variants are skipped. The first is always checked.
    """
    with naming_sizes(case):
        runner.bind(Buffers(runner.context, case))
        for number, variant in enumerate(variants):
            # The first call is not traced, because it may tune the kernels with many launches.
            _call(task, runner, variant, CallKind.TRACED if number else CallKind.IDLE)
            if time.monotonic() > deadline:
                break
    runner.release()


def time_in_turns(
    task: Task, runner: Runner, rival: Runner, rival_style: str, case: Case, trials: int
) -> Race:
    """Time a program and its rival on a case. They take turns in a random order, each on a fresh input."""
    buffers = Buffers(runner.context, case)
    runner.bind(buffers)
    rival.bind(buffers, rival_style)
    del buffers  # This leaves the runners as their only holders, so that releasing them frees the memory.

    def call_both(variant: str, kind: CallKind) -> dict[Runner, Sample]:
        sides = secret_random.sample([runner, rival], 2)
        return {side: _call(task, side, variant, kind, must_be_right=side is runner) for side in sides}

    call_both(PLAIN, CallKind.IDLE)  # The first call compiles and tunes, so its time does not count.
    rounds: dict[CallKind, list[dict[Runner, Sample]]] = {kind: [] for kind in CallKind}
    for kind in _schedule(trials, case.device):
        variant = PLAIN if kind is CallKind.TRACED else secret_random.choice(task.variants)
        rounds[kind].append(call_both(variant, kind))

    def samples_of(side: Runner) -> Samples:
        timed = [samples[side] for samples in rounds[CallKind.TIMED]]
        idle = [samples[side] for samples in rounds[CallKind.IDLE]]
        return Samples(timed, idle or timed)

    launches = []
    resources = []
    if not runner.is_reference:
        _call(task, runner, PLAIN, CallKind.PROFILED)
        launches = feedback.rows(feedback.LaunchTime, runner.ask("launch_times"))
        resources = feedback.rows(feedback.Resources, runner.ask("resources"))
    runner.release()
    rival.release()
    return Race(samples_of(runner), samples_of(rival), launches, resources)


def _schedule(trials: int, device: str) -> list[CallKind]:
    """Return the kind of each call to be made. At least `trials` of them are timed.

    Their number and their order are random, so that a program cannot count its way to the timed calls.
    """
    timed_count = trials + secret_random.randrange(trials // 4 + 1)
    schedule = [CallKind.TIMED] * timed_count
    schedule += [CallKind.TRACED] * (1 + timed_count // 10)
    schedule += [CallKind.IDLE] * IDLE_CALLS[device]
    secret_random.shuffle(schedule)
    return schedule


def _call(task: Task, runner: Runner, variant: str, kind: CallKind, must_be_right: bool = True) -> Sample:
    """Call a runner on a fresh draw, compare its outputs with the true answer, and return its times."""
    case = runner.buffers.case
    draw = case.draw(variant)
    call = runner.call(draw, kind)
    # The answer is computed only after the call. It is computed for the rival too, although the rival may be
    # wrong, so that both find the GPU in the same state.
    wrong = task.checker(case, draw, runner.rules.gpu_follows)(call.outputs)
    if wrong and must_be_right:
        message = f"Wrong output on fresh {variant} inputs and weights: {wrong}."
        if runner.unmatched_parameters:
            message += f" ModelNew has no parameter to take {runner.unmatched_parameters[0]}."
        raise Invalid(message)
    return call.sample
