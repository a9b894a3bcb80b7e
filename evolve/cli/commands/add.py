"""`evolve add` lets a person's program compete in a campaign."""

from pathlib import Path
from typing import Annotated

import typer

import evolve
from evolve.cli.arguments import AsJson, CampaignFolder, argument, option
from evolve.cli.output import INTERRUPTED_STATUS, complain
from evolve.cli.steering import Hours, print_event


def add(
    run: CampaignFolder,
    program: Annotated[Path, argument("PROGRAM", "The program's file or folder, or another campaign.")],
    parent: Annotated[
        int | None, option("ID", "The program that yours was made from. Default: the seed.")
    ] = None,
    hours: Hours = None,
    wait: Annotated[
        bool, typer.Option(help="Whether to wait for the score. Default: wait.", show_default=False)
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Score your own program, and let it compete in a campaign.

    It does not use up --attempts. The campaign may be running or stopped. The exit status is 1 if the program
    gets no score.
    """
    try:
        event = evolve.add(run, program, parent=parent, hours=hours, wait=wait)
    except KeyboardInterrupt:
        complain("Stopped. If the program was stored, `evolve show` lists it, and the campaign scores it.")
        raise typer.Exit(INTERRUPTED_STATUS) from None
    print_event(run, event, as_json)
    if wait and event.get("outcome") != "scored":
        raise typer.Exit(1)
