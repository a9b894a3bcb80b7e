"""`evolve ban` takes a program and its descendants out of the running."""

from typing import Annotated

import typer

import evolve
from evolve.cli.arguments import AsJson, CampaignFolder, argument, option
from evolve.cli.steering import print_event
from evolve.core.errors import UsageError


def ban(
    run: CampaignFolder,
    program: Annotated[int, argument("ID", "The program's id, as `evolve lineage` shows it.")],
    why: Annotated[str | None, option("TEXT", "The reason, which later prompts are told.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Undo the ban on this program.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a program and its descendants out of the running.

    They no longer breed, serve as examples or win, and best/ falls back to the best of the rest. Nothing is
    deleted. The campaign may be running or stopped.
    """
    if undo and why is not None:
        raise UsageError("--why goes with a ban, and not with --undo.")
    event = evolve.unban(run, program) if undo else evolve.ban(run, program, why=why)
    print_event(run, event, as_json)
