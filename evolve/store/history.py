"""Questions about how a campaign's programs descend from one another, and what became of each attempt."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from evolve.core.records import GIVEN, INHERITED
from evolve.store import folder as folders
from evolve.store.reader import Reader, Row


class Node(NamedTuple):
    """A program's place in the family tree, without its source.

    A seed has no attempt. A draft, which is written from scratch, has an attempt but no parent.
    """

    id: int
    score: float | None
    attempt: int | None
    operator: str | None
    model: str | None
    island: int | None
    outcome: str | None
    parent: int | None
    mate: int | None  # The second parent, if there was one.
    banned: int = 0  # This is 1 if a ban names the program or one of its ancestors.


_PARENT = "(SELECT program FROM parents WHERE attempt = p.attempt AND position = {} AND program < p.id)"
_NODES = f"""SELECT p.id, p.score, p.attempt, a.operator, a.model, a.island, a.outcome,
    {_PARENT.format(0)}, {_PARENT.format(1)}, p.banned
    FROM programs p LEFT JOIN attempts a ON a.id = p.attempt"""


# Programs


def nodes(reader: Reader) -> dict[int, Node]:
    """Return every program's node by its id, oldest first."""
    return {row[0]: Node(*row) for row in reader.db.execute(f"{_NODES} ORDER BY p.id")}


def node(reader: Reader, program: int) -> Node | None:
    """Return one program's node, or None if there is no such program."""
    row = reader.db.execute(f"{_NODES} WHERE p.id = ?", [program]).fetchone()
    return None if row is None else Node(*row)


def chain(reader: Reader, program: int) -> list[Node]:
    """Return the nodes that lead from a seed or a draft to this program, through first parents."""
    ancestors = [ancestor for ancestor, _ in reader.ancestry(program)]
    sql = f"{_NODES} WHERE p.id IN (SELECT value FROM json_each(?)) ORDER BY p.id"
    return [Node(*row) for row in reader.db.execute(sql, [json.dumps(ancestors)])]


def files(reader: Reader, program: int) -> dict[str, str]:
    """Return a program's files by name, without the construction that it inherited."""
    sql = """SELECT name, texts.text FROM files JOIN texts ON texts.id = files.text
        WHERE program = ? AND name != ?"""
    return dict(reader.db.execute(sql, [program, INHERITED]))


def creation_time(reader: Reader, program: int) -> float:
    """Return when the attempt that made a program began. For a seed it is when the campaign began."""
    sql = """SELECT coalesce(a.started, (SELECT min(started) FROM launches))
        FROM programs p LEFT JOIN attempts a ON a.id = p.attempt WHERE p.id = ?"""
    return float(reader.one(sql, program))


def migrations(reader: Reader) -> list[Row]:
    """Return each move of a `program` from the island `origin` to another `island`."""
    return list(reader.rows("SELECT program, origin, island FROM island_events WHERE kind = 'migrate'"))


def first_scorings(reader: Reader) -> dict[int, tuple[int, float]]:
    """Return, for each program that reached the scorer, its attempt and the time of its first measurement.

    A seed's attempt is given as 0.
    """
    # The rows come newest first, so that a program's first score replaces any from a later scorer.
    sql = """SELECT program, coalesce(attempt, 0), finished FROM evaluations
        WHERE purpose = 'search' ORDER BY id DESC"""
    return {program: (attempt, finished) for program, attempt, finished in reader.db.execute(sql)}


def first_evaluations(reader: Reader, program: int) -> list[Row]:
    """Return a program's evaluation at each stage, followed by its first evaluation by the scorer.

    They are from the last version of the scorer that the program has met.
    """
    sql = """SELECT scorer, outcome, verdict, score, seconds, metrics, tests, feedback, error, output
        FROM evaluations WHERE program = ? AND purpose IN ('stage', 'search')
        AND version = (SELECT version FROM programs WHERE id = ?) ORDER BY id"""
    evaluations = list(reader.rows(sql, program, program))
    for evaluation in evaluations:
        evaluation["metrics"] = json.loads(evaluation["metrics"])
        evaluation["tests"] = json.loads(evaluation["tests"])
    return evaluations


def search(reader: Reader, words: str, sign: int, most: int) -> tuple[int, list[Row]]:
    """Return how many programs and attempts match these words, and the first `most` of them.

    The words may be a number, or be part of a program's source or of its attempt's operator, model, outcome
    or error. Upper and lower case count as the same. What has that number comes first, then the programs by
    score, and then the attempts that made no new program. A row's `kind` is "p" or "a".
    """
    is_described = """operator || ' ' || coalesce(model, '') || ' ' || coalesce(outcome, '') || ' '
        || coalesce(error, '') LIKE :pattern ESCAPE '^'"""
    sql = f"""SELECT * FROM (
            SELECT 'p' AS kind, p.id, operator, outcome, score, banned
            FROM programs p LEFT JOIN attempts a ON a.id = p.attempt
            WHERE p.id = :number OR {is_described} OR banned AND :words = 'banned' OR p.id IN (
                SELECT program FROM files JOIN texts ON texts.id = files.text
                WHERE name != :inherited AND texts.text LIKE :pattern ESCAPE '^')
            UNION ALL SELECT 'a', id, operator, outcome, NULL, 0 FROM attempts a WHERE id = :number
            OR {is_described} AND NOT EXISTS (SELECT 1 FROM programs WHERE id = a.program AND attempt = a.id)
        ) ORDER BY id IS :number DESC, kind DESC, banned, :sign * score DESC, id"""
    escaped = words.replace("^", "^^").replace("%", "^%").replace("_", "^_")
    values = {
        "words": words.lower(),
        "pattern": f"%{escaped}%",
        "number": int(words) if re.fullmatch("[0-9]{1,18}", words) else None,
        "inherited": INHERITED,
        "sign": sign,
    }
    cursor = reader.db.execute(sql, values)
    names = [column[0] for column in cursor.description]
    rows = cursor.fetchall()
    return len(rows), [dict(zip(names, row, strict=True)) for row in rows[:most]]


# Attempts


def attempt(reader: Reader, number: int) -> Row | None:
    """Return one attempt, or None if there is no such attempt."""
    sql = """SELECT id, island, operator, model, program, outcome, error, gain, account
        FROM attempts WHERE id = ?"""
    return next(reader.rows(sql, number), None)


def last_attempt_begun(reader: Reader) -> int:
    """Return the highest id of any attempt, ended or not, or 0 if there is none."""
    return int(reader.one("SELECT coalesce(max(id), 0) FROM attempts"))


def count_applied_edits(reader: Reader) -> int:
    """Return how many of the attempts that have ended gave an edit that applied."""
    sql = """SELECT count(*) FROM attempts WHERE +outcome != 'abandoned'
        AND (program IS NOT NULL OR outcome = 'duplicate') AND operator NOT IN (?, ?)"""
    return int(reader.one(sql, *GIVEN))


def count_stage_passes(reader: Reader) -> dict[str, int]:
    """Return, for each stage, how many of the attempts that have ended it let through."""
    sql = """SELECT scorer, count(DISTINCT a.id) FROM evaluations e JOIN attempts a ON a.id = e.attempt
        WHERE verdict IS NOT NULL AND verdict != 'filtered' AND a.outcome != 'abandoned'
        AND operator NOT IN (?, ?) GROUP BY 1"""
    return dict(reader.db.execute(sql, GIVEN))


def errors(reader: Reader) -> Iterator[tuple[int, str, str]]:
    """Yield the id, the outcome and the error of each attempt that ended without a score."""
    sql = "SELECT id, outcome, coalesce(error, '') FROM attempts WHERE +outcome != 'scored' ORDER BY id"
    yield from reader.db.execute(sql)


def calls(reader: Reader, attempt: int) -> list[Row]:
    """Return an attempt's calls, in order.

    A prompt is given as ids for `text`, because it shares most of its pieces with other prompts.
    `system` is one id, and `user` is a list of them.
    """
    sql = """SELECT purpose, model, system, user, user_rest, reply, error, input_tokens, output_tokens,
        cost_usd, finished FROM calls WHERE attempt = ? ORDER BY id"""
    found = list(reader.rows(sql, attempt))
    for call in found:
        later_pieces = json.loads(call.pop("user_rest") or "[]")
        call["user"] = [call["user"], *later_pieces]
    return found


def text(reader: Reader, number: int) -> str | None:
    """Return the stored text with this id, or None if there is none."""
    return reader.one("SELECT text FROM texts WHERE id = ?", number)  # type: ignore[no-any-return]


# The campaign as a whole


def dollars_until(reader: Reader, moment: float) -> float:
    """Return the known cost of the calls and evaluations that had ended by this time, without any study's."""
    sql = """SELECT (SELECT total(cost_usd) FROM calls WHERE finished <= :moment) + total(cost_usd)
        FROM evaluations WHERE finished <= :moment AND purpose NOT IN ('revalidate', 'ablate')"""
    return float(reader.db.execute(sql, {"moment": moment}).fetchone()[0])


def change_marker(reader: Reader) -> str:
    """Return a text that is cheap to find, and that changes whenever the database has something new."""
    sql = """SELECT (SELECT total(attempts) FROM attempt_totals), (SELECT max(id) FROM evaluations),
        (SELECT max(rowid) FROM artifacts), (SELECT max(id) FROM leaders), (SELECT count(*) FROM conclusions),
        (SELECT total(calls) FROM call_totals), (SELECT max(id) FROM steering),
        (SELECT count(*) + count(outcome) FROM ideas),
        id, ended, stop_reason FROM launches ORDER BY id DESC"""
    return repr(reader.db.execute(sql).fetchone())


def is_running(reader: Reader) -> bool:
    """Return whether the search was running at the moment that this reader sees.

    A search that is running and one that was killed both lack a reason for stopping.
    Only the one that is running holds the folder's lock.
    """
    sql = "SELECT id, command, stop_reason FROM launches ORDER BY id DESC LIMIT 1"
    launch = next(reader.rows(sql))
    # A study holds the lock too, but it can only have begun after the search was over.
    if launch["stop_reason"] or launch["command"] not in ("run", "resume"):
        return False
    if folders.is_locked(reader.folder):
        return True
    # The search may have ended in good order since this reader's moment, so ask a new reader.
    with Reader(reader.folder) as now:
        return now.one("SELECT stop_reason FROM launches WHERE id = ?", launch["id"]) is not None
