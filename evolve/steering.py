"""Steer a campaign, whether it is running or stopped: give hints, add and ban programs, and pause.

A call returns once its command is on the disk, so that no kill can lose it. It returns what the command's
`--json` prints: the stored event, with `best`, the id of the best program now. `waiting` is true instead if
the campaign's writer was too busy to take the command in. It then does so as soon as it can.
"""

import math
import os
import re
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from evolve.analysis.campaign import Campaign
from evolve.analysis.steering import described
from evolve.core.errors import BadEdit, Fault, UsageError
from evolve.core.records import INHERITED, SEED, Program
from evolve.core.text import MAX_SOURCE, check_no_secret, printable, read_text, size, storable
from evolve.edits import check_markers, fingerprint
from evolve.search import seeds
from evolve.search.steering.sending import deliver
from evolve.store import Reader, inbox, steering
from evolve.store import folder as folders
from evolve.store.inbox import Command

if TYPE_CHECKING:
    from evolve.models import Model

Run = str | os.PathLike[str]
Event = dict[str, Any]

# Every prompt holds these texts, so their characters are limited.
ROOM_FOR_HINTS = 8000  # This is for all the hints that are in force together.
LONGEST_REASON = 1000
_POLL_SECONDS = 0.05


def hint(run: Run, text: str, *, hours: float | None = None) -> Event:
    """Show a text to every later prompt and agent. `hours` is the time that it took a person."""
    campaign = Campaign.at(run)
    text = _checked_text(text, "hint", ROOM_FOR_HINTS)
    in_force = sum(len(event["text"]) for event in hints(run))
    if in_force + len(text) > ROOM_FOR_HINTS:
        raise UsageError(f"The hints may have {ROOM_FOR_HINTS:,} characters in all; withdraw one first.")
    return _send(campaign, Command("hint", text=text, hours=_checked_hours(hours)))


def hints(run: Run) -> list[Event]:
    """Return the hints that are in force, oldest first."""
    with Campaign.at(run).reading() as reader:
        return [event._asdict() for event in steering.hints(reader)]


def withdraw(run: Run, hint: int) -> Event:
    """Keep the hint with this id out of later prompts."""
    in_force = [event["id"] for event in hints(run)]
    if hint not in in_force:
        choices = f"choose from {', '.join(map(str, in_force))}" if in_force else "there are none"
        raise UsageError(f"Hint {hint} is not among the hints in force; {choices}.")
    return _send(Campaign.at(run), Command("withdraw", hint=int(hint)))


def ban(run: Run, program: int, *, why: str | None = None) -> Event:
    """Keep a program and its descendants from breeding, serving as examples and winning.

    Later prompts are told `why`.
    """
    campaign = Campaign.at(run)
    reason = None if why is None else _checked_text(why, "reason", LONGEST_REASON)
    with campaign.reading() as reader:
        reader.program(program)  # This refuses a program that the campaign does not have.
    if program == SEED:
        raise UsageError("The seed cannot be banned, since every gain is measured from it.")
    return _send(campaign, Command("ban", text=reason, program=int(program)))


def unban(run: Run, program: int) -> Event:
    """Undo the ban that names this program."""
    campaign = Campaign.at(run)
    with campaign.reading() as reader:
        reader.program(program)
        named = steering.bans(reader)
    if program not in named:
        choices = f"the bans name {', '.join(map(str, named))}" if named else "the campaign has none"
        raise UsageError(f"No ban names program {program}; {choices}.")
    return _send(campaign, Command("unban", program=int(program)))


def pause(run: Run, *, wait: bool = False) -> Event | None:
    """Have a campaign finish what is in flight and stop, as one Ctrl-C does.

    With `wait`, return only once it has stopped. Return None if it was not running.
    """
    campaign = Campaign.at(run)
    if not folders.is_locked(campaign.path):
        return None
    event = _send(campaign, Command("pause"))
    while wait and folders.is_locked(campaign.path):
        time.sleep(_POLL_SECONDS)
    return event


def add(
    run: Run,
    program: str | os.PathLike[str] | None = None,
    *,
    source: str | Mapping[str, str] | None = None,
    parent: int | None = None,
    hours: float | None = None,
    wait: bool = True,
    quiet: bool = False,
    judge: "Model | None" = None,
    task_model: "Model | None" = None,
) -> Event:
    """Score a person's program, and let it compete. The event has its `outcome`, `score` and `error`.

    `program` is a file, a folder or another campaign. In its place, `source` may give the program's text, or
    the texts of its files by name. The files that it lacks are those of `parent`, by default the seed.
    Without `wait`, the program is only stored, for the running campaign or its next resume to score.
    `judge` and `task_model` are needed only if the campaign is stopped and they were Python objects.
    """
    campaign = Campaign.at(run)
    hours = _checked_hours(hours)
    with campaign.reading() as reader:
        base = reader.program(SEED if parent is None else parent)
        if reader.is_banned(base.id):
            raise UsageError(f"Program {base.id} is banned, and so would its child be; name another parent.")
    bundle = _bundle(campaign, base, program, source)
    with campaign.reading() as reader:
        _check_new(reader, bundle)

    command = Command("add", program=base.id, hours=hours, files=bundle)
    event = _send(campaign, command, _ignore if quiet else _say)
    if not wait:
        return event
    return _wait_for_score(campaign, command, [model for model in (judge, task_model) if model], quiet)


# Sending


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def _ignore(line: str) -> None:
    pass


def _send(campaign: Campaign, command: Command, say: Callable[[str], None] = _say) -> Event:
    deliver(campaign.path, command, say)
    return _result(campaign, command)


def _result(campaign: Campaign, command: Command) -> Event:
    """Return what has become of a command so far."""
    is_waiting = inbox.is_waiting(campaign.path, command)
    with campaign.reading() as reader:
        event = steering.event_with(reader, command.token)
        if event is None:
            return {"kind": command.kind, "waiting": is_waiting}
        return described(reader, event) | {"waiting": False, "best": reader.best()}


def _wait_for_score(campaign: Campaign, command: Command, models: "list[Model]", quiet: bool) -> Event:
    """Wait until a running launch has scored an added program. If none is running, score it here."""
    while not (event := _result(campaign, command)).get("outcome"):
        if folders.is_locked(campaign.path):
            time.sleep(_POLL_SECONDS)
            continue
        from evolve.search.event_loop import drive
        from evolve.search.launch.adding import score_added

        try:
            drive(lambda control: score_added(campaign.path, models, control), quiet)
        except folders.Busy:
            continue  # A launch has just begun, and it will score the program.
        except Fault as fault:
            raise Fault(f"{fault}\nThe program is stored, and `evolve resume` scores it.") from None
        return _result(campaign, command)
    return event


# Checking what is given


def _checked_text(text: str, what: str, limit: int) -> str:
    """Return a hint or a reason as it is stored, or refuse it."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"The {what} has no text.")
    if len(text) > limit:
        raise UsageError(f"The {what} is longer than the limit of {limit:,} characters.")
    check_no_secret(text, f"The {what}")
    return storable(_with_plain_line_ends(text).strip())


def _with_plain_line_ends(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _checked_hours(hours: float | None) -> float | None:
    if hours is None:
        return None
    if not isinstance(hours, int | float) or not 0 <= hours < math.inf:
        raise UsageError(f"--hours must be a number that is 0 or more, not {hours!r}.")
    return float(hours)


def _bundle(
    campaign: Campaign,
    base: Program,
    program: str | os.PathLike[str] | None,
    source: str | Mapping[str, str] | None,
) -> dict[str, str]:
    """Return all that an evaluator needs of an added program whose parent is `base`."""
    if (program is None) == (source is None):
        raise UsageError("Give the program either as a path or as its source.")
    if source is not None:
        given = _named_sources(source, base)
    elif (path := Path(program or "").expanduser()).is_dir():
        from evolve.search.event_loop import drive
        from evolve.search.launch.adding import read_folder

        whole = drive(lambda control: read_folder(campaign.path, path), quiet=True)
        return dict(whole if INHERITED in whole else base.child_bundle(whole))
    else:
        given = {seeds.name_in_program(path, base.files): read_text(path, "program")}
    for name, text in given.items():
        check_markers(text, str(program or name))
    return dict(base.child_bundle({**base.files, **given}))


def _named_sources(source: str | Mapping[str, str], base: Program) -> dict[str, str]:
    """Return texts that were given directly, as if each had been read from a file."""
    if isinstance(source, str):
        if len(base.files) > 1:
            raise UsageError("This campaign's programs have several files; give each text under its name.")
        source = dict.fromkeys(base.files, source)
    named = {}
    for name, text in source.items():
        path = PurePosixPath(name)
        is_plain = str(path) == name and not path.is_absolute() and not re.search(r"(^|/)\.|[\0\\]", name)
        if name not in base.files and not (is_plain and name != INHERITED):
            raise UsageError(f"{name!r} cannot be the name of one of a program's files.")
        if len(text) > MAX_SOURCE:
            raise UsageError(f"The text of {name} is larger than the limit of {size(MAX_SOURCE)}.")
        named[name] = storable(_with_plain_line_ends(text)).removesuffix("\n") + "\n"
    return named


def _check_new(reader: Reader, bundle: Mapping[str, str]) -> None:
    """Refuse a program that holds a secret, that cannot be parsed, or that the campaign has already."""
    for text in bundle.values():
        check_no_secret(text, "The program")
    try:
        known = reader.program_with(fingerprint(bundle))
    except BadEdit as error:
        raise UsageError(f"The program cannot be added: {error}.") from None
    if known and reader.is_banned(known):
        raise UsageError(f"That is the same code as program {known}, which is banned.")
    # An ablation's program has no attempt and no score, and the added one takes its place.
    if known and (reader.program(known).operator or reader.program(known).score is not None):
        raise UsageError(f"That is the same code as program {known}, which the campaign has already.")
