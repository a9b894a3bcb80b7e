"""The rows on which a write-up rests."""

from typing import NamedTuple

from evolve.store.reader import Reader


class Ended(NamedTuple):
    """An attempt that has ended. `score` is None unless it made a new program that has a score."""

    id: int
    operator: str
    model: str | None
    outcome: str
    error: str | None
    hint: str | None  # This is as much of the error as a model may see.
    program: int | None
    score: float | None
    parent: int | None
    parent_score: float | None


def attempts(reader: Reader) -> dict[int, Ended]:
    """Return the attempts that count, by id. Those that were abandoned or banned are left out.

    So is one from an earlier version of the scorer, unless the present version has scored its program too.
    """
    sql = """SELECT a.id, operator, model, outcome, error, hint, child.id, child.score,
            parent.id, parent.score
        FROM attempts a
        LEFT JOIN programs child ON child.id = a.program AND child.attempt = a.id
        LEFT JOIN parents ON parents.attempt = a.id AND position = 0
        LEFT JOIN programs parent ON parent.id = parents.program
        WHERE outcome != 'abandoned' AND (
            EXISTS (SELECT 1 FROM current_attempts WHERE id = a.id)
            OR outcome = 'scored' AND child.score IS NOT NULL AND NOT child.banned
        ) ORDER BY a.id"""
    return {row[0]: Ended(*row) for row in reader.db.execute(sql)}


def stage_scores(reader: Reader, program: int, stage: str) -> list[float | None]:
    """Return the scores that ablations gave this program at a stage. One that failed is None."""
    sql = "SELECT score FROM current_evaluations WHERE program = ? AND purpose = 'ablate' AND scorer = ?"
    return list(reader.column(sql, program, stage))
