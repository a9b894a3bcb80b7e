"""Queries for what prompts say about how programs did. None of them scans a whole campaign."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from evolve.store.reader import Reader

NEIGHBOURS = 100  # A program's tests are compared with those of its parent and of this many before it.


class Result(NamedTuple):
    """What came of the furthest step that a program reached, which is a stage or the score."""

    scorer: str = ""
    metrics: Mapping[str, float | None] = {}
    tests: Mapping[str, float | None] = {}
    feedback: str | None = None
    seconds: float | None = None
    printed: str | None = None


class Ending(NamedTuple):
    """How an attempt ended."""

    id: int
    outcome: str
    hint: str | None
    gain: float | None
    child: int | None
    score: float | None
    parent: int | None


def result(reader: Reader, program: int | None) -> Result:
    """Return what came of a program's first scoring. It is empty if the program was never evaluated."""
    sql = """SELECT scorer, metrics, tests, feedback, seconds, printed FROM current_evaluations
        WHERE program = ? AND purpose IN ('stage', 'search') ORDER BY id DESC LIMIT 1"""
    row = reader.db.execute(sql, [program]).fetchone()
    if row is None:
        return Result()
    scorer, metrics, tests, *rest = row
    return Result(scorer, json.loads(metrics), json.loads(tests), *rest)


def behaves_alike(reader: Reader, program: int, parent: int | None, *, has_objectives: bool) -> bool:
    """Return whether a program has the score and the tests' results of its parent or of a recent program.

    If the problem has objectives, the two must have the same metrics as well.
    """
    sql = """SELECT 1 FROM current_evaluations own JOIN current_evaluations earlier
        WHERE own.program = :program AND own.purpose = 'search' AND own.tests != '{}'
        AND (earlier.program = :parent OR earlier.program BETWEEN :program - :neighbours AND :program - 1)
        AND earlier.purpose = 'search' AND earlier.score = own.score AND earlier.tests = own.tests
        AND (NOT :has_objectives OR earlier.metrics = own.metrics) LIMIT 1"""
    values = {
        "program": program,
        "parent": parent,
        "neighbours": NEIGHBOURS,
        "has_objectives": has_objectives,
    }
    return reader.db.execute(sql, values).fetchone() is not None


def endings(reader: Reader, count: int) -> list[Ending]:
    """Return the last `count` attempts that have ended, on any island, oldest first."""
    sql = """SELECT id, outcome, hint, gain, program, (SELECT score FROM programs WHERE id = program),
            (SELECT program FROM parents WHERE attempt = a.id AND position = 0)
        FROM current_attempts a WHERE +outcome != 'abandoned' ORDER BY id DESC LIMIT ?"""
    return [Ending(*row) for row in reader.db.execute(sql, [count])][::-1]


def maker(reader: Reader, program: int) -> tuple[int | None, int | None]:
    """Return the attempt that made a program, and that attempt's first parent. A seed has neither."""
    sql = """SELECT attempt, (SELECT program FROM parents WHERE attempt = p.attempt AND position = 0)
        FROM programs p WHERE id = ?"""
    attempt, parent = reader.db.execute(sql, [program]).fetchone()
    return attempt, parent


def score(reader: Reader, program: int) -> float | None:
    """Return the score by which the search now ranks a program."""
    found: float | None = reader.one("SELECT score FROM programs WHERE id = ?", program)
    return found


def leader_after(reader: Reader, attempts: int) -> int | None:
    """Return the program that was the best once this many attempts had ended, under the present scorer."""
    sql = "SELECT program FROM leaders WHERE attempts <= ? AND version = ? ORDER BY id DESC LIMIT 1"
    program: int | None = reader.one(sql, attempts, reader.scorer_version)
    return program
