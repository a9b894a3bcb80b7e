"""Questions about what agents did in their attempts: their transcripts, their trials and their accounts."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from evolve.core.records import INHERITED, Attempt, Evaluation, source_of
from evolve.store.reader import Reader


class Entry(NamedTuple):
    """One entry of a transcript."""

    kind: str  # This is "message", "tool" or "result".
    text: str
    time: float


class StoredTrial(NamedTuple):
    """One draft that an agent had scored. Its outcome and answer are None if it was cut off."""

    id: int
    number: int  # Each attempt counts its own trials, from 1.
    fingerprint: str
    outcome: str | None
    score: float | None
    answer: Mapping[str, Any] | None  # This is what `evolve try --json` printed.
    started: float
    finished: float | None
    seconds: float  # This is the time of its evaluations.
    is_child: bool  # The attempt's child has the same code.

    @property
    def is_closing(self) -> bool:
        """Return whether the engine made this trial after the agent had ended, to choose the child."""
        return bool(self.answer and self.answer.get("closing"))


class Account(NamedTuple):
    """What an agent said of an attempt that has ended, with what came of the attempt."""

    attempt: int
    outcome: str
    program: int | None  # This is the child, if it was new.
    score: float | None
    text: str


_ACCOUNTS = """SELECT a.id, outcome, p.id, p.score, account FROM current_attempts a
    LEFT JOIN programs p ON p.id = a.program AND p.attempt = a.id
    WHERE account IS NOT NULL AND account != '' AND +outcome IS NOT NULL"""


def transcript(reader: Reader, attempt: int) -> list[Entry]:
    """Return what an attempt's agent said and did, in order."""
    sql = "SELECT kind, text, time FROM transcripts WHERE attempt = ? ORDER BY id"
    return [Entry(*row) for row in reader.db.execute(sql, [attempt])]


def trials(reader: Reader, attempt: int) -> list[StoredTrial]:
    """Return an attempt's trials, in order."""
    sql = """SELECT t.id, number, t.fingerprint, t.outcome, t.score, answer, t.started, t.finished,
            (SELECT total(seconds) FROM evaluations WHERE trial = t.id) AS seconds,
            t.fingerprint IS p.fingerprint AS is_child
        FROM trials t JOIN attempts a ON a.id = t.attempt LEFT JOIN programs p ON p.id = a.program
        WHERE t.attempt = ? ORDER BY number"""
    found = []
    for row in reader.rows(sql, attempt):
        row["answer"] = json.loads(row["answer"] or "null")
        row["is_child"] = bool(row["is_child"])
        found.append(StoredTrial(**row))
    return found


def trial_files(reader: Reader, trial: int) -> dict[str, str]:
    """Return the files of the trial with this id by name, without the construction that it inherited."""
    sql = """SELECT name, texts.text FROM trial_files f JOIN texts ON texts.id = f.text
        WHERE trial = ? AND name != ?"""
    return dict(reader.db.execute(sql, [trial, INHERITED]))


def account(reader: Reader, attempt: int) -> str | None:
    """Return what an attempt's agent said that it had tried and learned, if it said anything."""
    text: str | None = reader.one("SELECT account FROM attempts WHERE id = ?", attempt)
    return text


def counts(reader: Reader, attempt: int) -> tuple[int, int]:
    """Return how many trials an attempt has, and how many entries its transcript has."""
    sql = """SELECT (SELECT count(*) FROM trials WHERE attempt = ?),
        (SELECT count(*) FROM transcripts WHERE attempt = ?)"""
    trial_count, entry_count = reader.db.execute(sql, [attempt, attempt]).fetchone()
    return trial_count, entry_count


def filled_in(reader: Reader, attempt: Attempt) -> Attempt:
    """Return the attempt with its trials and its transcript, as `evolve export` prints them."""
    if not any(counts(reader, attempt.id)):
        return attempt
    exported_trials = []
    for trial in trials(reader, attempt.id):
        data = trial._asdict()
        del data["id"], data["fingerprint"]
        files = trial_files(reader, trial.id)
        exported_trials.append(data | {"source": source_of(files) if files else None})
    entries = [entry._asdict() for entry in transcript(reader, attempt.id)]
    return replace(attempt, trials=tuple(exported_trials), transcript=tuple(entries))


def latest_accounts(reader: Reader, count: int) -> list[Account]:
    """Return the accounts of the latest attempts that have one, newest first."""
    return [Account(*row) for row in reader.db.execute(f"{_ACCOUNTS} ORDER BY a.id DESC LIMIT ?", [count])]


def accounts_of_maker(reader: Reader, program: int) -> list[Account]:
    """Return the account of the attempt that made a program, or nothing if that has none."""
    sql = f"{_ACCOUNTS} AND a.id = (SELECT attempt FROM programs WHERE id = ?)"
    return [Account(*row) for row in reader.db.execute(sql, [program])]


def results_of_trial(reader: Reader, trial: int) -> dict[str, Evaluation]:
    """Return the evaluations that this very trial has made, by scorer."""
    return _results(reader, "trial = ?", trial)


def results_of_draft(reader: Reader, attempt: int, fingerprint: str) -> dict[str, Evaluation]:
    """Return the evaluations that any of an attempt's trials made of this code, by scorer."""
    condition = "trial IN (SELECT id FROM trials WHERE attempt = ? AND fingerprint = ?)"
    return _results(reader, condition, attempt, fingerprint)


def results_of_program(reader: Reader, program: int) -> dict[str, Evaluation]:
    """Return a program's evaluation at each stage and its first score, by scorer."""
    return _results(reader, "program = ? AND purpose IN ('stage', 'search')", program)


def _results(reader: Reader, condition: str, *values: Any) -> dict[str, Evaluation]:
    sql = f"""SELECT scorer, outcome, score, metrics, feedback, output, seconds,
            iif(verdict IS 'filtered', NULL, error) AS error, iif(verdict IS 'filtered', NULL, hint) AS hint
        FROM current_evaluations WHERE {condition} ORDER BY id"""
    results = {}
    for row in reader.rows(sql, *values):
        scorer = row.pop("scorer")
        row["metrics"] = json.loads(row["metrics"])
        results[scorer] = Evaluation(**row)
    return results
