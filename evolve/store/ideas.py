"""The ideas of a campaign: what each one is, where it came from, which attempts tried it, and its outcome.

An attempt may try several ideas. Its scores are never copied here, so they follow bans and repeats.
"""

from collections.abc import Iterable
from typing import NamedTuple

from evolve.store import steering
from evolve.store.reader import Reader
from evolve.store.writer import Store

# An idea has one of these origins.
STALL = "stall"  # A model proposed it when the search had stalled.
FINDINGS = "findings"  # It was found afterwards, in attempts that had been made.
CARRIED = "carried"  # It was tried in an earlier campaign, and its outcome is the one that it had there.

# An idea has one of these outcomes, or none while it is still to be judged.
IMPROVED = "improved"  # One of its programs became the best.
NO_BETTER = "no better"
FAILED = "failed"  # None of its programs got a score.
DROPPED = "dropped"  # A ban or a change of scorer came before it could be judged.


class Idea(NamedTuple):
    """One approach to the problem."""

    id: int
    title: str
    description: str
    origin: str
    call: int | None  # This is the call whose reply held it.
    after: int  # This is the id of the last attempt that had begun when it was stored, or 0.
    scorer_version: int
    outcome: str | None


class Try(NamedTuple):
    """An attempt at an idea. It has no outcome while it is in flight."""

    attempt: int
    island: int
    outcome: str | None
    program: int | None  # This is None unless the attempt made a new program.
    score: float | None
    has_led: bool  # Its program is the best, or once was.


_IDEAS = "SELECT id, title, description, origin, call, after, version, outcome FROM ideas"


def add(
    store: Store,
    title: str,
    description: str,
    origin: str,
    *,
    call: int | None = None,
    attempts: Iterable[int] = (),
    outcome: str | None = None,
) -> int:
    """Store an idea with the attempts that have tried it so far, and return its id."""
    with store.writing():
        idea = store._insert(
            "ideas",
            title=title,
            description=description,
            origin=origin,
            call=call,
            after=store.next_attempt() - 1,
            version=store.scorer_version,
            outcome=outcome,
        )
        for attempt in attempts:
            add_attempt(store, idea, attempt)
    return idea


def add_attempt(store: Store, idea: int, attempt: int) -> None:
    """Record that an attempt tries an idea."""
    store._insert("idea_attempts", "INSERT OR IGNORE", idea=idea, attempt=attempt)


def set_outcome(store: Store, idea: int, outcome: str) -> None:
    with store.writing():
        store.db.execute("UPDATE ideas SET outcome = ? WHERE id = ?", [outcome, idea])


def carry(store: Store, earlier: Iterable[Idea]) -> None:
    """Store ideas that an earlier campaign judged, so that prompts can say what came of them there."""
    with store.writing():
        for idea in earlier:
            add(store, idea.title, idea.description, CARRIED, outcome=idea.outcome)


def forget_findings(store: Store) -> None:
    """Delete the ideas that an earlier write-up found, so that a new one does not store them twice."""
    with store.writing():
        sql = "DELETE FROM idea_attempts WHERE idea IN (SELECT id FROM ideas WHERE origin = ?)"
        store.db.execute(sql, [FINDINGS])
        store.db.execute("DELETE FROM ideas WHERE origin = ?", [FINDINGS])


def every(reader: Reader) -> list[Idea]:
    """Return all ideas, oldest first."""
    return [Idea(*row) for row in reader.db.execute(f"{_IDEAS} ORDER BY id")]


def waiting(reader: Reader) -> list[Idea]:
    """Return the ideas from stalls that have not been judged yet, oldest first."""
    sql = f"{_IDEAS} WHERE outcome IS NULL AND origin = ? ORDER BY id"
    return [Idea(*row) for row in reader.db.execute(sql, [STALL])]


def judged(reader: Reader, count: int = -1) -> list[Idea]:
    """Return the last `count` ideas whose outcomes still hold, or else all of them, oldest first.

    An outcome no longer holds if the scorer has changed, or if one of the idea's programs is banned. Which
    programs a carried idea had is not known, so any ban sets it aside.
    """
    set_aside = CARRIED if steering.bans(reader) else None
    sql = f"""{_IDEAS} WHERE outcome != ? AND version = ? AND origin IS NOT ? AND NOT EXISTS (
            SELECT 1 FROM idea_attempts WHERE idea = ideas.id
            AND NOT EXISTS (SELECT 1 FROM current_attempts WHERE id = idea_attempts.attempt)
        ) ORDER BY id DESC LIMIT ?"""
    rows = reader.db.execute(sql, [DROPPED, reader.scorer_version, set_aside, count])
    return [Idea(*row) for row in rows][::-1]


def tried_by(reader: Reader, attempt: int) -> Idea | None:
    """Return the idea that the search gave to this attempt, if it gave it one."""
    sql = f"{_IDEAS} WHERE id IN (SELECT idea FROM idea_attempts WHERE attempt = ?) AND +origin = ?"
    row = reader.db.execute(sql, [attempt, STALL]).fetchone()
    return Idea(*row) if row else None


def tries(reader: Reader, idea: int) -> list[Try]:
    """Return an idea's attempts in order, without those that were abandoned, banned or scored otherwise."""
    sql = """SELECT a.id, island, outcome, p.id, p.score, p.id IN (SELECT program FROM leaders)
        FROM idea_attempts i JOIN current_attempts a ON a.id = i.attempt
        LEFT JOIN programs p ON p.id = a.program AND p.attempt = a.id
        WHERE idea = ? AND outcome IS NOT 'abandoned' ORDER BY a.id"""
    return [Try(*row)._replace(has_led=bool(row[-1])) for row in reader.db.execute(sql, [idea])]


def best_try(tried: Iterable[Try], sign: int) -> Try | None:
    """Return the try with the best score, or None if none has a score. `sign` is the problem's."""
    scored = [one for one in tried if one.score is not None]
    return max(scored, key=lambda one: sign * (one.score or 0.0), default=None)


def last_attempt(reader: Reader) -> int:
    """Return the last attempt that tried any idea, or 0 if none has."""
    return int(reader.one("SELECT coalesce(max(attempt), 0) FROM idea_attempts"))


def fruitless_stalls(reader: Reader) -> int:
    """Return at how many stalls ideas were proposed since the last one at which an idea improved."""
    sql = """SELECT count(DISTINCT call) FROM ideas WHERE origin = :stall AND version = :version
        AND call > (SELECT coalesce(max(call), 0) FROM ideas WHERE origin = :stall AND outcome = :improved)"""
    values = {"stall": STALL, "improved": IMPROVED, "version": reader.scorer_version}
    return int(reader.db.execute(sql, values).fetchone()[0])


def any_from(reader: Reader, call: int) -> bool:
    """Return whether the ideas in this call's reply are stored."""
    return reader.one("SELECT 1 FROM ideas WHERE call = ?", call) is not None
