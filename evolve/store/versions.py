"""The versions of a campaign's scorer, and the scores that the earlier ones gave."""

import json
import time
from collections.abc import Iterator
from typing import NamedTuple

from evolve.core.records import SEED
from evolve.store import folder as folders
from evolve.store.reader import Reader, Row
from evolve.store.writer import Store


class EarlierScore(NamedTuple):
    """The score that a program had when a version of the scorer was replaced."""

    program: int
    version: int
    score: float
    sign: int  # This is -1 if lower scores were better under that version, and otherwise 1.


def versions(reader: Reader) -> list[Row]:
    """Return each version of the scorer, oldest first. The present one lacks what is stored at its end."""
    rows = list(reader.rows("SELECT * FROM scorer_versions ORDER BY id"))
    for row in rows:
        row["parameters"] = json.loads(row["parameters"] or "null")
        row["fallen"] = json.loads(row["fallen"] or "[]")
    return rows


def begin(store: Store, reason: str) -> None:
    """Set every score aside, and make all later evaluations belong to a new version.

    The caller stores the seed's new scores and a leader in the same transaction.
    """
    old = store.scorer_version
    spec = store.spec()
    db = store.db
    with store.writing():
        store._update(
            "scorer_versions",
            old,
            minimize=spec.minimize,
            parameters=json.dumps(spec.parameters),
            best=store.best(),
        )
        in_flight = "SELECT id FROM attempts WHERE outcome IS NULL"
        sql = f"""INSERT INTO earlier_scores SELECT id, ?, score FROM programs
            WHERE score NOT NULL AND coalesce(attempt, 0) NOT IN ({in_flight})"""
        db.execute(sql, [old])
        db.execute("UPDATE programs SET score = NULL, measurements = 0 WHERE score NOT NULL")
        new = store._insert(
            "scorer_versions", started=time.time(), after=store.next_attempt() - 1, reason=reason
        )

        # The attempts in flight are finished under the new version, and their drafts are scored again.
        db.execute(f"UPDATE attempts SET version = ? WHERE id IN ({in_flight})", [new])
        db.execute(f"UPDATE programs SET version = ? WHERE id = ? OR attempt IN ({in_flight})", [new, SEED])
        db.execute(f"UPDATE trials SET outcome = NULL, score = NULL WHERE attempt IN ({in_flight})")
        store.drop_facts("judged", "judged holdout")
    store.scorer_version = new
    store.mark_best_stale()


_LATEST_SCORES = """SELECT program, max(s.version) AS version, s.score, iif(minimize, -1, 1) AS sign
    FROM earlier_scores s JOIN scorer_versions v ON v.id = s.version"""


def earlier_score(reader: Reader, program: int) -> EarlierScore | None:
    """Return the last score that an earlier version gave this program, if any did."""
    row = reader.db.execute(f"{_LATEST_SCORES} WHERE program = ? GROUP BY program", [program]).fetchone()
    return None if row is None else EarlierScore(*row)


def score_under(reader: Reader, program: int, version: int) -> float | None:
    """Return the score that a program had under an earlier version, if it had one."""
    sql = "SELECT score FROM earlier_scores WHERE program = ? AND version = ?"
    score: float | None = reader.one(sql, program, version)
    return score


def old_ranking(reader: Reader) -> list[int]:
    """Return the programs that may be scored again: those of the latest version first, and the best first.

    Banned programs are left out, and so is one that a later copy of its code has replaced.
    """
    sql = f"""SELECT program FROM ({_LATEST_SCORES} GROUP BY program) s JOIN programs p ON p.id = program
        WHERE NOT banned AND NOT instr(fingerprint, '@')
        ORDER BY s.version DESC, sign * s.score DESC, program"""
    return reader.column(sql)


def note_rescored(store: Store, fallen: list[Row]) -> None:
    """Record how many programs the present version has scored again, and that these too failed or fell.

    The one that had the best score is listed first.
    """
    replaced, present = versions(store)[-2:]
    sign = -1 if replaced["minimize"] else 1
    by_program = {row["program"]: row for row in (*present["fallen"], *fallen)}
    rows = sorted(by_program.values(), key=lambda row: (-sign * (row["before"] or 0.0), row["program"]))
    sql = "SELECT count(*) FROM programs WHERE version = ? AND id IN (SELECT program FROM earlier_scores)"
    count = store.one(sql, store.scorer_version)
    store._update("scorer_versions", store.scorer_version, rescored=count, fallen=json.dumps(rows))


def first_scores(reader: Reader, version: int) -> Iterator[tuple[int, float, int | None, float]]:
    """Yield the program, the score, the attempt and the time of each first score under one version."""
    sql = """SELECT program, score, attempt, finished FROM evaluations
        WHERE purpose = 'search' AND version = ? AND score NOT NULL ORDER BY id"""
    yield from reader.db.execute(sql, [version])


def pickled_problem(reader: Reader) -> bytes | None:
    """Return the pickle of the present version's problem, or None if no Python object was ever given."""
    file = reader.folder / (reader.fact("pickle") or folders.PICKLE)
    return file.read_bytes() if file.exists() else None


def replace_pickle(store: Store, pickled: bytes) -> None:
    """Make this the present version's problem. The earlier file stays, in case the transaction fails."""
    name = f"problem-{store.scorer_version}.pickle"
    folders.replace_file(store.folder / name, pickled)
    folders.sync(store.folder / name)
    store.set_facts(pickle=name)
