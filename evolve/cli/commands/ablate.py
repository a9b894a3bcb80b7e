"""`evolve ablate` measures what each of the winner's changes was worth."""

from collections.abc import Iterator
from typing import Annotated

import evolve
from evolve.cli.arguments import (
    AsJson,
    CampaignFolder,
    MovedProblem,
    StudyConfine,
    StudyMaxCost,
    StudyTaskModel,
    StudyWorkers,
    option,
    repeats_option,
)
from evolve.cli.output import Data, print_result
from evolve.core.records import MAIN
from evolve.core.text import mean_with_interval


def ablate(
    run: CampaignFolder,
    keep: Annotated[
        float,
        option("SHARE", "The share of the gain that the smallest diff must keep, up to 1 for all of it."),
    ] = 1.0,
    repeats: Annotated[int | None, repeats_option(20)] = None,
    workers: StudyWorkers = None,
    max_cost: StudyMaxCost = None,
    task_model: StudyTaskModel = None,
    problem: MovedProblem = None,
    confine: StudyConfine = None,
    as_json: AsJson = False,
) -> None:
    """Measure what each of the winner's changes was worth.

    Each change from the seed is undone in turn. Changes are then dropped for as long as the gain stays, and
    the rest are written to RUN/ablation/smallest.diff.
    """
    data = evolve.ablate(
        run,
        keep=keep,
        repeats=repeats,
        workers=workers,
        max_cost=max_cost,
        task_model=task_model,
        problem=problem,
        confine=confine,
    )
    print_result(data, as_json, _lines)


def _lines(data: Data) -> Iterator[str]:
    """Yield each change with its worth, and then the smallest diff."""
    changes = data["changes"]
    if not changes:
        yield "The winner is the seed, so there is no change to undo."
        return
    for change in changes:
        place = f"Line {change['line']}"
        if change["file"] != MAIN:
            place += f" of {change['file']}"
        worth = (
            f"worth {mean_with_interval(change['worth'])}"
            if change["worth"]
            else "the program fails without it"
        )
        fate = "kept" if change["kept"] else "dropped"
        yield f"{place}: {worth}; {fate}"
        yield change["diff"]

    smallest = data["smallest"]
    kept_count = sum(change["kept"] for change in changes)
    yield f"The winner gains {mean_with_interval(data['gain'])}."
    smallest_gain = mean_with_interval(smallest["gain"])
    yield f"With {kept_count} of its {len(changes)} changes the gain is {smallest_gain}."
    yield ""
    yield smallest["diff"]
    yield f"That diff is in {smallest['path']}."
