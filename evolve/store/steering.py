"""What people have done to a campaign: their hints, programs, bans and pauses."""

import json
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from evolve.core.records import GIVEN, HUMAN, SEED
from evolve.store.reader import Reader
from evolve.store.writer import Store


class Event(NamedTuple):
    """One command that a person gave."""

    id: int
    kind: str  # This is "hint", "withdraw", "add", "ban", "unban" or "pause".
    time: float  # This is when it was sent.
    after: int  # This is the id of the last attempt that had begun, or 0.
    scorer_version: int
    text: str | None  # This is a hint, or the reason for a ban.
    program: int | None
    attempt: int | None  # This is the attempt that scores an added program.
    hint: int | None  # This is the id of the hint that is withdrawn.
    hours: float | None


class Upheaval(NamedTuple):
    """The moment of the latest ban or change of scorer, which altered the ranking from outside the search."""

    attempts: int  # This many attempts had counted against the budget.
    after: int  # This is the id of the last attempt that had begun, or 0.
    call: int  # This is the id of the last call that had begun, or 0.
    time: float


_EVENTS = "SELECT id, kind, time, after, version, text, program, attempt, hint, hours FROM steering"


def events(reader: Reader) -> list[Event]:
    """Return every command, oldest first."""
    return [Event(*row) for row in reader.db.execute(f"{_EVENTS} ORDER BY id")]


def event_with(reader: Reader, token: str) -> Event | None:
    """Return the event that the command with this token became, if it has been stored."""
    row = reader.db.execute(f"{_EVENTS} WHERE token = ?", [token]).fetchone()
    return None if row is None else Event(*row)


def hints(reader: Reader) -> list[Event]:
    """Return the hints that have not been withdrawn, oldest first."""
    all_events = events(reader)
    withdrawn = {event.hint for event in all_events}
    return [event for event in all_events if event.kind == "hint" and event.id not in withdrawn]


def hints_seen(all_events: Iterable[Event], attempt: int) -> tuple[int, ...]:
    """Return the ids of the hints that were in force when this attempt began."""
    earlier = [event for event in all_events if event.after < attempt]
    withdrawn = {event.hint for event in earlier}
    return tuple(event.id for event in earlier if event.kind == "hint" and event.id not in withdrawn)


def bans(reader: Reader) -> dict[int, Event]:
    """Return the bans that have not been undone, by the program that each names."""
    found = {}
    for event in events(reader):
        if event.program and event.kind == "ban":
            found[event.program] = event
        elif event.program and event.kind == "unban":
            found.pop(event.program, None)
    return found


def banned(reader: Reader) -> set[int]:
    """Return the programs that a ban names, with all of their descendants."""
    return set(reader.column("SELECT id FROM programs WHERE banned"))


def add_event(store: Store, token: str, kind: str, **columns: Any) -> None:
    """Store a command. `columns` are those fields of an `Event` that its kind has."""
    store._insert(
        "steering",
        token=token,
        kind=kind,
        after=(columns.get("attempt") or store.next_attempt()) - 1,
        version=store.scorer_version,
        **columns,
    )


def mark_banned(store: Store) -> None:
    """Mark exactly the programs that the bans in force cover."""
    line = _with_descendants(store, bans(store))
    with store.writing():
        store.db.execute("UPDATE programs SET banned = 0 WHERE banned")
        sql = "UPDATE programs SET banned = 1 WHERE id IN (SELECT value FROM json_each(?))"
        store.db.execute(sql, [json.dumps(list(line))])


def _with_descendants(reader: Reader, roots: Iterable[int]) -> set[int]:
    """Return these programs, their copies under other scorers, and all that has one of them as a parent."""
    line = {copy for root in roots for copy in _copies(reader, root)}
    # A parent exists before its child's attempt begins, so one pass in the order of the attempts is enough.
    sql = """SELECT parents.program, child.id FROM parents JOIN attempts a ON a.id = parents.attempt
        JOIN programs child ON child.id = a.program AND child.attempt = a.id ORDER BY parents.attempt"""
    for parent, child in reader.db.execute(sql) if line else ():
        if parent in line:
            line.add(child)
    return line


def _copies(reader: Reader, program: int) -> list[int]:
    """Return the programs that have this one's code. There is at most one for each version of the scorer."""
    fingerprint = reader.fingerprint_of(program).partition("@")[0]
    sql = "SELECT id FROM programs WHERE fingerprint = ? OR fingerprint BETWEEN ? AND ?"
    return reader.column(sql, fingerprint, f"{fingerprint}@", f"{fingerprint}@~")


def home_island(reader: Reader, program: int) -> int:
    """Return the island on which a program was made. For a seed that is the first."""
    sql = "SELECT island FROM attempts WHERE id = (SELECT attempt FROM programs WHERE id = ?)"
    return int(reader.one(sql, program) or 0)


def given_programs(reader: Reader) -> dict[int, str]:
    """Return the operator that brought in each program that the search did not make, apart from the seeds.

    A program whose code was tried again without its construction counts as what it was a copy of.
    """
    sql = """SELECT p.id, operator, (SELECT program FROM parents WHERE attempt = a.id) FROM attempts a
        JOIN programs p ON p.id = a.program AND p.attempt = a.id WHERE operator IN (?, ?) ORDER BY a.id"""
    given: dict[int, str] = {}
    for program, operator, parent in reader.db.execute(sql, GIVEN):
        if operator == HUMAN or parent == SEED:
            given[program] = operator
        elif parent in given:
            given[program] = given[parent]
    return given


def count_waiting(reader: Reader) -> int:
    """Return how many programs that the search did not make are still to be scored."""
    return int(
        reader.one("SELECT count(*) FROM attempts WHERE outcome IS NULL AND operator IN (?, ?)", *GIVEN)
    )


def upheaval(reader: Reader) -> Upheaval | None:
    """Return the latest upheaval, or None if there has been none."""
    stored = reader.fact("upheaval")
    return Upheaval(**stored) if stored else None


def has_new_ranking_since(reader: Reader, moment: float) -> bool:
    """Return whether a ban, a change of scorer or a person's better program has come since this time."""
    latest = upheaval(reader)
    if latest and latest.time > moment:
        return True
    added = [event.program for event in events(reader) if event.kind == "add" and event.time > moment]
    return reader.best() in added


def mark_upheaval(store: Store) -> None:
    """Record that the ranking has changed from outside the search, and drop what rested on the old one."""
    now = Upheaval(
        attempts=store.counted_attempts(),
        after=store.next_attempt() - 1,
        call=store.one("SELECT coalesce(max(id), 0) FROM calls"),
        time=time.time(),
    )
    store.set_facts(upheaval=now._asdict(), rebuild_islands=True)
    store.drop_facts("memory", "revalidation", "notes")
