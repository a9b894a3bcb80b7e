"""What people have done to a campaign, as data. `steering_words.py` turns this data into sentences."""

from typing import Any

from evolve.core.records import SEED
from evolve.store import Reader, history, inbox, steering, versions
from evolve.store.reader import Row


def steering_of(reader: Reader) -> dict[str, Any]:
    """Return the part of a campaign's summary that is about steering.

    Each of `events` and of `scorer_versions` has `after`, the last attempt that had begun before it, which
    places it on a curve. `hints` and `bans` have the ids of those events that are still in force.
    """
    return {
        "events": [described(reader, event) for event in steering.events(reader)],
        "hints": [event.id for event in steering.hints(reader)],
        "bans": [event.id for event in steering.bans(reader).values()],
        "banned_programs": len(steering.banned(reader)),
        "scorer_versions": versions.versions(reader),
        "population_from": reader.launches()[0]["settings"].get("population"),
        "waiting_commands": inbox.count(reader.folder),
        "waiting_programs": steering.count_waiting(reader),
        "is_rescoring": bool(reader.fact("rescoring")),
        "is_best_unchecked": is_best_unchecked(reader),
    }


def described(reader: Reader, event: steering.Event) -> Row:
    """Return an event as data. For an added program, that includes how it did."""
    row = event._asdict()
    if event.kind == "add":
        assert event.attempt and event.program
        attempt = history.attempt(reader, event.attempt)
        assert attempt
        score = reader.program(event.program).score
        row |= {"outcome": attempt["outcome"], "error": attempt["error"], "score": score}
    return row


def is_best_unchecked(reader: Reader) -> bool:
    """Return whether the search has been concluded, but steering has since made another program the best."""
    conclusions = reader.conclusions()
    has_finished = reader.launches()[-1]["stop_reason"] not in (None, "interrupted", "fault")
    if not has_finished or not conclusions or not steering.events(reader):
        return False
    return reader.best() not in (SEED, conclusions[max(conclusions)])
