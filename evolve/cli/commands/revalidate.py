"""`evolve revalidate` measures a campaign's claimed bests afresh."""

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
from evolve.cli.output import Data, Row, print_result, table
from evolve.core.text import dollars, mean_with_interval, number


def revalidate(
    run: CampaignFolder,
    repeats: Annotated[int | None, repeats_option(40)] = None,
    slice: Annotated[
        float | None,
        option(
            "DOLLARS",
            "The size of one slice of the spending. Default: a tenth of it, or a tenth of the evaluation "
            "time if the campaign has no prices.",
        ),
    ] = None,
    workers: StudyWorkers = None,
    max_cost: StudyMaxCost = None,
    task_model: StudyTaskModel = None,
    problem: MovedProblem = None,
    confine: StudyConfine = None,
    as_json: AsJson = False,
) -> None:
    """Measure a campaign's best programs afresh.

    These are every program that was once the best, and the top three from each slice of the campaign's
    spending. If you interrupt the command, it goes on from there the next time.
    """
    data = evolve.revalidate(
        run,
        repeats=repeats,
        slice=slice,
        workers=workers,
        max_cost=max_cost,
        task_model=task_model,
        problem=problem,
        confine=confine,
    )
    print_result(data, as_json, _lines)


def _lines(data: Data) -> Iterator[str]:
    """Yield a table that sets each program's claimed score beside its fresh one."""
    rows: list[Row] = [("program", "spent", "claimed", "re-validated [95%]", "gain", "failures", "")]
    for program in data["programs"]:
        spent = dollars(program["spent_usd"]) if program["spent_usd"] else program["spent_usd"]
        claimed = number(program["claimed"], 4)
        revalidated = mean_with_interval(program["revalidated"])
        gain = mean_with_interval(program["gain"])
        note = "the winner" if program["id"] == data["best"] else ""
        rows.append((program["id"], spent, claimed, revalidated, gain, program["failures"] or "", note))
    yield from table(rows)
