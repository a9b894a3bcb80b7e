"""What people have done to a campaign, in sentences. The data comes from `steering.py`."""

from collections.abc import Iterator
from typing import Any

from evolve.core.text import number

Data = dict[str, Any]

MOST_EVENTS = 10  # Beyond the latest of this many, only the hints and bans that are in force are listed.
MOST_FALLEN = 5
LONGEST_QUOTE = 200


def lines(summary: Data) -> Iterator[str]:
    """Yield how a campaign has been steered, in order, and what is left to do because of it."""
    data = summary["steering"]
    if data["population_from"]:
        yield f"It began with the population of {data['population_from']}, scored afresh."
    events = [event for event in data["events"] if event["kind"] != "pause"]
    wanted = {*data["hints"], *data["bans"], *(event["id"] for event in events[-MOST_EVENTS:])}
    entries = [
        (event["time"], event["after"], [event_line(event)]) for event in events if event["id"] in wanted
    ]
    if left_out := len(events) - len(entries):
        yield f"Earlier commands that only `evolve show --json` lists: {left_out}."
    for version in data["scorer_versions"][1:]:
        entries.append(
            (version["started"], version["after"], [version_line(version), *rescoring_lines(version)])
        )
    for _, after, (first, *rest) in sorted(entries):
        yield f"After attempt {after}: {first}"
        yield from rest
    if data["banned_programs"]:
        yield f"Banned programs, with their descendants: {data['banned_programs']:,}."
    if not summary["running"]:
        yield from left_to_do(data)


def left_to_do(data: Data) -> Iterator[str]:
    """Yield what steering has left for a resume of a stopped campaign to do."""
    if data["waiting_commands"]:
        yield f"Commands that wait for `evolve resume`: {data['waiting_commands']}."
    if data["is_rescoring"]:
        yield "Some programs are still to be scored again, so the best may change; `evolve resume` does that."
    elif data["waiting_programs"]:
        yield f"Programs that wait for `evolve resume` to score them: {data['waiting_programs']}."
    elif data["is_best_unchecked"]:
        yield "The best program has changed since the search ended; `evolve resume` checks it as a winner."


def event_line(event: Data) -> str:
    """Return one sentence that says what a command did."""
    kind = event["kind"]
    program = event["program"]
    hours = f" ({event['hours']:g} h)" if event["hours"] else ""
    if kind == "hint":
        return f"Hint {event['id']} was given{hours}: {_quote(event['text'])}"
    if kind == "withdraw":
        return f"Hint {event['hint']} was withdrawn."
    if kind == "add":
        return f"Program {program} was added by a person{hours}.{_how_it_did(event)}"
    if kind == "ban":
        return f"Program {program} was banned" + (f": {_quote(event['text'])}" if event["text"] else ".")
    if kind == "unban":
        return f"The ban on program {program} was undone."
    return "It was told to pause."


def _how_it_did(event: Data) -> str:
    if event.get("outcome") not in (None, "scored"):
        return f" Its outcome is {event['outcome']}."
    return "" if event.get("score") is None else f" It scores {number(event['score'])}."


def version_line(version: Data) -> str:
    return f"Version {version['id']} of the scorer began. {version['reason']}."


def rescoring_lines(version: Data) -> Iterator[str]:
    """Yield how many programs a version of the scorer has scored again, and which failed or fell."""
    if version["rescored"] is None:
        return
    fallen = version["fallen"]
    yield f"Programs scored again: {version['rescored']:,}. Of those, {len(fallen) or 'none'} failed or fell."
    for row in fallen[:MOST_FALLEN]:
        now = f"scores {number(row['score'])}."
        if row["score"] is None:
            last_line = (row["error"] or "").strip().rpartition("\n")[2]
            now = f"has the outcome {row['outcome']}: {_quote(last_line)}"
        yield f"  Program {row['program']} scored {number(row['before']) or 'nothing'}, and now {now}"
    if len(fallen) > MOST_FALLEN:
        yield f"  `evolve show --json` lists the other {len(fallen) - MOST_FALLEN}."
    if any(row["second_try"] for row in fallen):
        yield "  Code that failed with its inherited construction is tried again without it."


def _quote(text: str) -> str:
    """Return a text on one line, without its end if it is long."""
    line = " ".join(text.split())
    return line if len(line) <= LONGEST_QUOTE else line[:LONGEST_QUOTE] + "..."
