"""Find out what a Python benchmark's output and holdout would catch, with `inside/examiner.py`."""

from typing import Any

from evolve.core.problem import Context
from evolve.speed import folders
from evolve.speed.workloads import Workload

_MOST_FUNCTIONS_SPOILED = 6  # Each takes a run of the benchmark.

# This has a digest of each sampled call, or None if the call shows nothing, and the time that it stands for.
Calls = list[tuple[str | None, float]]


def output_covers_returns(context: Context, workload: Workload) -> bool:
    """Return whether the output alone would betray wrong results from each function that is recorded."""
    functions = workload.recorded_entries()
    if len(functions) > _MOST_FUNCTIONS_SPOILED:
        return False
    for function in functions:
        done = _examine(context, workload, workload, spoiled=function)
        if done.timed_out or not (done.status or workload.output_difference(done.stdout)):
            return False
    return True


def sample_calls(context: Context, workload: Workload, benchmark: Workload) -> Calls:
    """Return a sample of a workload's calls of the functions that are recorded for the benchmark."""
    if not benchmark.plan:
        return []
    _examine(context, workload, benchmark, spoiled=None)
    return [(digest, time) for report in folders.read_reports(context) for digest, time in report["sample"]]


def share_known(calls: Calls, known: Calls) -> float:
    """Return the share of these calls' time that goes to calls which are known, with the same results."""
    digests = {digest for digest, _ in known if digest}
    whole = sum(time for _, time in calls)
    return sum(time for digest, time in calls if digest in digests) / whole if whole else 0.0


def _examine(context: Context, workload: Workload, benchmark: Workload, spoiled: str | None) -> Any:
    assert benchmark.plan
    tool = folders.python_tool("examiner.py", context.original, benchmark.plan | {"spoiled": spoiled})
    tool["_evolve_recorder.py"] = folders.source_of_tool("recorder.py")
    folders.prepare(context, {**context.original, **workload.files, **tool}, workload.build)
    return context.command(workload.command, timeout=benchmark.generous_time_limit(), quiet=True)
