"""`evolve resume` goes on with a campaign or a bench."""

from typing import Annotated, Any

import typer

import evolve
from evolve.cli.arguments import AsJson, CampaignOrBench, MovedProblem
from evolve.cli.commands.bench import bench_and_print, is_bench
from evolve.cli.commands.run import search_and_print
from evolve.cli.flags import settings_flags
from evolve.core.errors import UsageError

# This repeats `core.settings.FIXED`, because importing that module would slow the start of every command.
FIXED = ("seed", "policy", "islands", "island_size", "migrate_every", "program", "population", "out")
_RESCORE_HELP = "Go on although the scorer has changed, after scoring the seed and the best programs again."


@settings_flags(
    **dict.fromkeys(FIXED, "This cannot change once a campaign has begun."),
    **dict.fromkeys(("judge", "task_model"), "This is part of the scorer, so a change needs --rescore."),
)
def resume(
    run: CampaignOrBench,
    problem: MovedProblem = None,
    rescore: Annotated[bool, typer.Option("--rescore", help=_RESCORE_HELP)] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Go on with a campaign or a bench that has stopped.

    A flag that you leave out keeps its stored value, whatever default is shown below. A budget such as
    --attempts is a new total for the whole campaign, and the value none lifts it.
    """
    if is_bench(run):
        if rescore:
            raise UsageError(
                "A bench cannot be rescored, since its arms must meet the same scorer throughout."
            )
        bench_and_print([], as_json, resume=run, **flags)
    else:
        search_and_print(lambda: evolve.resume(run, problem=problem, rescore=rescore, **flags), as_json)
