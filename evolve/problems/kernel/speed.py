"""Time a program against its rival on a task's cases, and turn the times into a score."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evolve.problems.kernel import feedback, timing
from evolve.problems.kernel.baseline import Baseline
from evolve.problems.kernel.calls import Race, naming_sizes, time_in_turns
from evolve.problems.kernel.reference import Case
from evolve.problems.kernel.runner import Runner
from evolve.problems.kernel.task import Task
from evolve.problems.kernel.timing import Hardware, Roofline, in_microseconds


@dataclass(frozen=True)
class CaseTimes:
    """How long a program and its rival take on one case."""

    case_name: str
    rival_name: str
    seconds: float
    rival_seconds: float
    race: Race
    roofline: Roofline | None  # A CPU has none.

    def lines(self) -> list[str]:
        """Return what the model is told about this case."""
        lines = [
            f"{self.case_name}: {in_microseconds(self.seconds)}, "
            f"against {in_microseconds(self.rival_seconds)} for {self.rival_name}."
        ]
        if self.roofline:
            lines.append(feedback.roofline_line(self.roofline, self.seconds))
        if self.race.launches:
            lines.append(feedback.launch_line(self.race.launches))
        on_host = self.seconds - timing.median_seconds(self.race.program.timed)
        if on_host > 0:
            lines.append(f"The time includes {in_microseconds(on_host)} for slow work on the host.")
        return [lines[0], *(f"  {line}" for line in lines[1:])]


def time_case(
    task: Task, runner: Runner, rival: Runner, baseline: Baseline | None, case: Case, trials: int
) -> CaseTimes:
    """Time a program and its rival on one case. Raise Invalid if its time cannot be believed.

    `baseline` is None if the rival is the seed, which has never been timed alone.
    """
    style, seconds_alone = baseline.fastest(case) if baseline else ("eager", math.inf)
    hardware = Hardware.of_gpu() if case.device == "cuda" else None
    floor = task.floor(case, hardware) if hardware and not runner.is_reference else 0.0
    with naming_sizes(case):
        race = time_in_turns(task, runner, rival, style, case, trials)
        timing.check_believable(race.program, race.rival, floor, case.device)
    rival_beside_program = timing.charged_seconds(race.rival, race.rival, case.device)
    return CaseTimes(
        case_name=str(case),
        rival_name=f"{style} PyTorch" if baseline else "the seed",
        seconds=timing.charged_seconds(race.program, race.rival, case.device),
        rival_seconds=timing.rival_seconds(rival_beside_program, seconds_alone),
        race=race,
        roofline=task.roofline(case, hardware) if hardware else None,
    )


def speed_up(task: Task, times: Sequence[CaseTimes], baseline: Baseline) -> dict[str, Any]:
    """Return the score, the metrics and the feedback that follow from the times of all cases."""
    seconds = task.overall_seconds([case.seconds for case in times])
    rival_seconds = task.overall_seconds([case.rival_seconds for case in times])
    shares = [case.roofline.seconds / case.seconds for case in times if case.roofline]
    lines = [line for case in times for line in case.lines()]
    lines += feedback.resource_lines(kernel for case in times for kernel in case.race.resources)
    for style, reason in baseline.failures.items():
        lines.append(f"The {style} baseline failed: {reason}")
    return {
        "score": rival_seconds / seconds,
        "microseconds": seconds * 1e6,
        "baseline_microseconds": rival_seconds * 1e6,
        "roofline": statistics.fmean(shares),
        "feedback": "\n".join(lines),
    }
