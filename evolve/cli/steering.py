"""What the steering commands, and their tools for agents, say once a command is stored."""

from collections.abc import Iterator
from typing import Annotated

import evolve
from evolve.cli.arguments import option
from evolve.cli.output import Data, print_result
from evolve.core.text import number

Hours = Annotated[float | None, option("H", "The hours that this took you, for the ledger.")]


def print_event(run: str, event: Data, as_json: bool) -> None:
    print_result(event, as_json, lambda event: event_lines(run, event))


def event_lines(run: str, event: Data) -> Iterator[str]:
    """Yield what a command did and, if it can change the ranking, which program is now the best."""
    from evolve.analysis import steering_words
    from evolve.analysis.steering import steering_of

    if event["waiting"]:
        yield "The command is stored. The campaign is busy, and takes it in as soon as it can."
        return
    yield steering_words.event_line(event)
    if event["kind"] in ("hint", "withdraw"):
        return
    if event.get("error"):
        yield event["error"]
    campaign = evolve.Campaign.at(run)
    with campaign.reading() as reader:
        best = reader.program(reader.best())
        data = steering_of(reader)
    if event["kind"] != "add":
        yield f"Banned programs, with their descendants: {data['banned_programs']:,}."
    yield f"The best program is {best.id}, which scores {number(best.score)}."
    if campaign.state()["state"] != "running":
        yield from steering_words.left_to_do(data)


def hint_lines(hints: list[Data]) -> Iterator[str]:
    if not hints:
        yield "No hint is in force."
    for event in hints:
        yield f"Hint {event['id']}, given after attempt {event['after']}: {event['text']}"


def pause_lines(was_running: bool, *, has_stopped: bool) -> Iterator[str]:
    if not was_running:
        yield "The campaign is not running."
    elif has_stopped:
        yield "The campaign has stopped. `evolve resume` goes on with it."
    else:
        yield "The campaign stops once what is paid for is finished. `evolve resume` goes on with it."
