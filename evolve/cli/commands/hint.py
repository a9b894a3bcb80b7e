"""`evolve hint` gives, lists and withdraws hints."""

from typing import Annotated

import typer

import evolve
from evolve.cli.arguments import AsJson, CampaignFolder, argument, option
from evolve.cli.output import print_result
from evolve.cli.steering import Hours, hint_lines, print_event
from evolve.core.errors import UsageError


def hint(
    run: CampaignFolder,
    text: Annotated[str | None, argument("TEXT", "What the models and agents should know.")] = None,
    hours: Hours = None,
    show_list: Annotated[
        bool, typer.Option("--list", help="List the hints in force. That is the default without TEXT.")
    ] = False,
    withdraw: Annotated[int | None, option("ID", "Keep the hint with this id out of later prompts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Tell a campaign's models and agents something.

    Every later prompt holds the hint, until it is withdrawn. The campaign may be running or stopped.
    """
    if sum([text is not None, show_list, withdraw is not None]) > 1:
        raise UsageError("Give only one of TEXT, --list and --withdraw.")
    if text is not None:
        print_event(run, evolve.hint(run, text, hours=hours), as_json)
    elif hours is not None:
        raise UsageError("--hours goes with the TEXT of a new hint.")
    elif withdraw is not None:
        print_event(run, evolve.withdraw(run, withdraw), as_json)
    else:
        print_result(evolve.hints(run), as_json, hint_lines)
