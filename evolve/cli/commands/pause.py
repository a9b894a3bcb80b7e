"""`evolve pause` stops a campaign from another terminal."""

from typing import Annotated

import typer

import evolve
from evolve.cli.arguments import AsJson, CampaignFolder
from evolve.cli.output import print_result
from evolve.cli.steering import pause_lines


def pause(
    run: CampaignFolder,
    wait: Annotated[bool, typer.Option("--wait", help="Return only once the campaign has stopped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have a campaign finish what is in flight, and stop.

    That is what one Ctrl-C does. `evolve resume` goes on from there.
    """
    event = evolve.pause(run, wait=wait)
    print_result(event, as_json, lambda event: pause_lines(event is not None, has_stopped=wait))
