"""Questions about which programs were parents, and how their children did."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from evolve.store.reader import Reader, Row


def seeds(reader: Reader) -> list[int]:
    """Return the ids of the seeds, which are the scored programs that no attempt made, unless banned."""
    found = []
    for row in reader.rows("SELECT id, attempt, score, banned FROM programs ORDER BY id"):
        if row["attempt"]:
            break  # Seeds are stored before any child, so there are no more.
        if row["score"] is not None and not row["banned"]:
            found.append(row["id"])
    return found


def parents_and_leaders(reader: Reader) -> list[int]:
    """Return the ids of the scored programs that have been a parent or the leader."""
    sql = """SELECT id FROM programs WHERE score IS NOT NULL AND NOT banned
        AND id IN (SELECT program FROM parents UNION SELECT program FROM leaders) ORDER BY id"""
    return reader.column(sql)


def steps(reader: Reader) -> list[Row]:
    """Return how each attempt did against its parent, in a campaign whose seeds took turns as the parent.

    Each row has the `parent`, whether the edit `applied`, whether the child `ran`, and the child's `gain`.
    If an earlier attempt had made the same child, the earlier attempt's result counts.
    """
    seed_ids = seeds(reader)
    seed_scores = {seed: reader.program(seed).score for seed in seed_ids}
    sign = reader.spec().sign
    sql = """SELECT a.id, a.program, p.score, coalesce(maker.outcome, 'scored') AS outcome FROM attempts a
        LEFT JOIN programs p ON p.id = a.program LEFT JOIN attempts maker ON maker.id = p.attempt
        WHERE a.outcome != 'abandoned' ORDER BY a.id"""
    found = []
    for attempt in reader.rows(sql):
        parent = seed_ids[(attempt["id"] - 1) % len(seed_ids)]
        applied = attempt["program"] not in (None, parent)
        ran = attempt["outcome"] in ("scored", "filtered")
        gain = None
        if attempt["score"] is not None:
            gain = sign * (attempt["score"] - seed_scores[parent])
        found.append({"parent": parent, "applied": applied, "ran": ran, "gain": gain})
    return found


def scores_with_metrics(reader: Reader, metrics: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yield the id, the score and these metrics of each scored program that has them all, oldest first."""
    sql = """SELECT p.id, p.score, e.metrics FROM programs p JOIN current_evaluations e
        ON e.program = p.id AND e.purpose = 'search' WHERE p.score IS NOT NULL AND NOT banned ORDER BY p.id"""
    for program, score, metrics_json in reader.db.execute(sql):
        stored_metrics = json.loads(metrics_json)
        values = [stored_metrics.get(name) for name in metrics]
        if None not in values:
            yield program, score, *values
