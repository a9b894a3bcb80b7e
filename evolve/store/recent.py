"""Queries about what happened lately, for operators, prompts and the bandit.

They run during the search, so none of them scans a whole campaign. Where a query says `+outcome`, the plus
keeps SQLite from using the index of outcomes, so that it reads only the latest attempts.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from evolve.core.records import GIVEN, INHERITED, Program, Prompt, Reply, Turn
from evolve.store import steering
from evolve.store.reader import Reader
from evolve.store.writer import Store

LATELY = 50  # A prompt or a repair looks this many attempts back.

_IS_AMONG_LATEST = "a.id > (SELECT max(id) FROM attempts) - ?"


class Pull(NamedTuple):
    """What one attempt gained, and how many tokens all of its operator's calls took."""

    operator: str
    model: str | None
    gain: float
    tokens: int
    trials: int = 0


class AttemptWithChild(NamedTuple):
    """An attempt that has ended, and that made a new program."""

    id: int
    operator: str
    outcome: str
    gain: float | None
    child: int
    score: float | None
    parent: int | None
    island: int
    hint: str | None


def pulls(reader: Reader, after: int, last: int) -> list[Pull]:
    """Return the attempts that have ended among those from `after` + 1 to `last`."""
    sql = """SELECT operator, model, coalesce(gain, 0), iif(model IS NULL, 0, (
            SELECT total(input_tokens + output_tokens) FROM calls WHERE attempt = a.id AND purpose = 'propose'
        )), (SELECT count(*) FROM trials WHERE attempt = a.id)
        FROM current_attempts a WHERE id > ? AND id <= ? AND +outcome != 'abandoned' ORDER BY id"""
    return [Pull(*row) for row in reader.db.execute(sql, [after, last])]


def scored_attempts(reader: Reader, count: int) -> list[int]:
    """Return the latest attempts whose children were scored, oldest first."""
    sql = "SELECT id FROM current_attempts WHERE outcome = 'scored' ORDER BY id DESC LIMIT ?"
    return reader.column(sql, count)[::-1]


def endings(reader: Reader, count: int) -> list[tuple[str, str | None]]:
    """Return the outcome and the error of the latest attempts that have ended, newest first."""
    sql = """SELECT outcome, error FROM attempts WHERE +outcome != 'abandoned' AND operator NOT IN (?, ?)
        ORDER BY id DESC LIMIT ?"""
    return list(reader.db.execute(sql, [*GIVEN, count]))


def child(reader: Reader, attempt: int) -> Program:
    """Return an attempt's child with only its files, score, parent and operator, which are quick to read."""
    sql = """SELECT name, texts.text, p.id, p.score, operator,
            (SELECT program FROM parents WHERE attempt = a.id AND position = 0)
        FROM attempts a JOIN programs p ON p.id = a.program JOIN files f ON f.program = p.id
        JOIN texts ON texts.id = f.text WHERE a.id = ? AND name != ?"""
    rows = reader.db.execute(sql, [attempt, INHERITED]).fetchall()
    files = {name: text for name, text, *_ in rows}
    _, _, number, score, operator, parent = rows[0]
    return Program(number, files, score, parent=parent, operator=operator)


def failed_program(reader: Reader, island: int, menders: Sequence[str]) -> int | None:
    """Return an island's latest program that failed and has not been a parent since.

    A program that one of the operators in `menders` made is passed over, so that no repair is repaired.
    """
    placeholders = ", ".join("?" for _ in menders)
    sql = f"""SELECT program FROM current_attempts a WHERE {_IS_AMONG_LATEST} AND island = ?
        AND operator NOT IN ({placeholders}) AND +outcome IN ('crashed', 'invalid', 'timeout')
        AND NOT EXISTS (SELECT 1 FROM parents WHERE attempt > a.id AND program = a.program)
        ORDER BY id DESC LIMIT 1"""
    program: int | None = reader.one(sql, LATELY, island, *menders)
    return program


def hint(reader: Reader, program: int) -> str | None:
    """Return as much of a program's error as a model may see."""
    sql = "SELECT hint FROM attempts WHERE id = (SELECT attempt FROM programs WHERE id = ?)"
    text: str | None = reader.one(sql, program)
    return text


def attempts_with_children(
    reader: Reader, among: int, count: int, *, on: int | None = None, not_on: int | None = None
) -> list[AttemptWithChild]:
    """Return the last `count` of the latest `among` attempts that made a new program, oldest first.

    They can be limited to those `on` one island, or to those `not_on` it.
    """
    sql = f"""SELECT a.id, operator, outcome, gain, program,
            (SELECT score FROM programs WHERE id = program),
            (SELECT program FROM parents WHERE attempt = a.id AND position = 0), island, hint
        FROM current_attempts a WHERE {_IS_AMONG_LATEST}
        AND program IS NOT NULL AND +outcome NOT IN ('duplicate', 'abandoned')
        AND coalesce(island = ?, true) AND coalesce(island != ?, true) ORDER BY id DESC LIMIT ?"""
    return [AttemptWithChild(*row) for row in reader.db.execute(sql, [among, on, not_on, count])][::-1]


def source(reader: Reader, program: int) -> str:
    """Return the text of a program's files, one after another."""
    sql = "SELECT texts.text FROM files JOIN texts ON texts.id = files.text WHERE program = ? AND name != ?"
    return "\n".join(reader.column(sql, program, INHERITED))


def replies(reader: Reader, attempt: int) -> list[Reply]:
    """Return the replies that an attempt's operator has been given, in order."""
    sql = """SELECT reply, finish_reason, reasoning_tokens, tool_use FROM calls
        WHERE attempt = ? AND purpose = 'propose' AND finish_reason IS NOT NULL ORDER BY id"""
    found = []
    for text, finish_reason, reasoning_tokens, tool_use in reader.db.execute(sql, [attempt]):
        fields = {"text": text, "finish_reason": finish_reason, "reasoning_tokens": reasoning_tokens or 0}
        found.append(Reply.from_data(fields | json.loads(tool_use or "{}")))
    return found


def last_prompt(reader: Reader, attempt: int) -> Prompt | None:
    """Return the last prompt of an agent's conversation, without its tools, or None if it made no call."""
    sql = """SELECT id, tool_results, finish_reason FROM calls
        WHERE attempt = ? AND purpose = 'propose' ORDER BY id"""
    calls = reader.db.execute(sql, [attempt]).fetchall()
    if not calls:
        return None
    given = replies(reader, attempt)
    turns: list[Turn] = []
    replies_so_far = 0
    for _, results, finish_reason in calls:
        if results and len(turns) < replies_so_far:  # A call that was made again holds the same results.
            turns.append(Turn(given[len(turns)], tuple(json.loads(results))))
        if finish_reason is not None:
            replies_so_far += 1
    last_call = calls[-1][0]
    system, user = reader.db.execute(
        "SELECT system, user FROM prompts WHERE call = ?", [last_call]
    ).fetchone()
    return Prompt(system, user, turns=tuple(turns))


def last_reply_text(reader: Reader, attempt: int) -> str | None:
    """Return an agent's account of this attempt, or else the reply to its operator's last call, if any."""
    sql = """SELECT coalesce(account, (
            SELECT reply FROM calls WHERE attempt = a.id AND purpose = 'propose' ORDER BY id DESC LIMIT 1
        )) FROM attempts a WHERE id = ?"""
    text: str | None = reader.one(sql, attempt)
    return text


def last_request_for_notes(reader: Reader) -> int:
    """Return the attempt that last asked for notes, whatever came of that, or 0 if none has."""
    sql = "SELECT attempt FROM calls WHERE id >= ? AND purpose = 'summarise' ORDER BY id DESC LIMIT 1"
    latest = reader.one(sql, _first_call_for_notes(reader))
    # The totals know nothing of a call that was cut off, so the query above may have missed it.
    cut_off = reader.one("SELECT max(attempt) FROM calls WHERE finished IS NULL AND purpose = 'summarise'")
    return max(latest or 0, cut_off or 0)


def latest_review(reader: Reader) -> tuple[int, str] | None:
    """Return the id and the reply of the latest call for notes that was answered in full, if any was.

    Notes from before a ban or a change of scorer may praise what no longer counts, so they are passed over.
    That goes by the attempt that asked for them, since a call may be sent well after its prompt was written.
    """
    first_call = _first_call_for_notes(reader)
    if first_call is None:
        return None
    sql = """SELECT id, reply FROM calls WHERE id >= ? AND purpose = 'summarise' AND +attempt > ?
        AND finish_reason IN ('stop', 'eos') AND reply != '' ORDER BY id DESC LIMIT 1"""
    upheaval = steering.upheaval(reader)
    bounds = [max(first_call, upheaval.call + 1), upheaval.after] if upheaval else [first_call, 0]
    row = reader.db.execute(sql, bounds).fetchone()
    return (row[0], row[1]) if row else None


def latest_notes(reader: Reader) -> str | None:
    """Return the reply with the latest notes, or else that of the campaign that this one started from."""
    review = latest_review(reader)
    text: str | None = review[1] if review else reader.fact("notes")
    return text


def _first_call_for_notes(reader: Reader) -> int | None:
    """Return the id of the first call for notes that ended, so that a query need not look further back."""
    first: int | None = reader.one("SELECT min(first) FROM call_totals WHERE purpose = 'summarise'")
    return first


def is_known(reader: Reader, fingerprint: str) -> bool:
    """Return whether the campaign has a program with this fingerprint already."""
    return reader.program_with(fingerprint) is not None


def has_made_child(reader: Reader, operator: str) -> bool:
    """Return whether any attempt with this operator has ended with a program, new or not."""
    sql = """SELECT 1 FROM attempt_totals
        WHERE operator = ? AND outcome NOT IN ('bad_edit', 'abandoned', 'model_error')"""
    return reader.one(sql, operator) is not None


def reassign(store: Store, attempt: int, operator: str) -> None:
    """Give an attempt that is in flight to another operator, which takes only its first parent."""
    with store.writing():
        store.db.execute("UPDATE attempts SET operator = ? WHERE id = ?", [operator, attempt])
        store.db.execute("DELETE FROM parents WHERE attempt = ? AND position > 0", [attempt])
