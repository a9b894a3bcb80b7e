"""The tools that steer a campaign. A tool's docstring is the description that the agent reads."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from evolve import steering
from evolve.cli.mcp_server import background
from evolve.cli.mcp_server.reading import CampaignFolder
from evolve.cli.steering import event_lines, hint_lines, pause_lines

ProgramId = Annotated[int, Field(description="The program's id, as read_lineage gives it.")]
Hours = Annotated[float | None, Field(description="The hours that a person spent on this, for the ledger.")]


def add_hint(
    campaign: CampaignFolder,
    text: Annotated[str, Field(description="What the campaign's models and agents should know.")],
    hours: Hours = None,
) -> str:
    """Put a hint into every later prompt of a campaign, which may be running or stopped."""
    return "\n".join(event_lines(campaign, steering.hint(campaign, text, hours=hours)))


def read_hints(campaign: CampaignFolder) -> str:
    """List the hints that are in force, with their ids."""
    return "\n".join(hint_lines(steering.hints(campaign)))


def withdraw_hint(campaign: CampaignFolder, hint: Annotated[int, Field(description="The hint's id.")]) -> str:
    """Keep a hint out of later prompts."""
    return "\n".join(event_lines(campaign, steering.withdraw(campaign, hint)))


async def add_program(
    campaign: CampaignFolder,
    program: Annotated[str, Field(description="The path of the program's file or folder.")],
    parent: Annotated[
        int | None, Field(description="The id of the program that it was made from. Default: the seed.")
    ] = None,
    hours: Hours = None,
) -> str:
    """Score a program that was written outside the search, and let it compete in a campaign.

    The campaign may be running or stopped. The result is an error unless the program got a score.
    """
    words = background.command_line("add", [campaign, program], {"parent": parent, "hours": hours})
    return await background.output_of(words)


def ban_program(
    campaign: CampaignFolder,
    program: ProgramId,
    why: Annotated[str | None, Field(description="The reason, which later prompts are told.")] = None,
) -> str:
    """Keep a program and all of its descendants from breeding and winning, as when it games the scorer.

    Ban the first program in the lineage that has the fault. Nothing is deleted.
    """
    return "\n".join(event_lines(campaign, steering.ban(campaign, program, why=why)))


def unban_program(campaign: CampaignFolder, program: ProgramId) -> str:
    """Undo the ban that names this program."""
    return "\n".join(event_lines(campaign, steering.unban(campaign, program)))


def pause_campaign(campaign: CampaignFolder) -> str:
    """Have a campaign finish what is in flight and stop, whoever started it. It can be resumed."""
    return "\n".join(pause_lines(steering.pause(campaign) is not None, has_stopped=False))


TOOLS: tuple[Callable[..., Any], ...] = (
    add_hint,
    read_hints,
    withdraw_hint,
    add_program,
    ban_program,
    unban_program,
    pause_campaign,
)
