"""Questions about a campaign. Any number of readers may ask them while it runs.

In this folder's SQL, a `+` before a column's name keeps SQLite from using an index on that column.

Scores of different versions of the scorer must never meet. So a query for scores reads the view
`current_evaluations`, and a query for what the search may learn from reads `current_attempts`, which also
leaves out those that made banned programs. The tables behind them are for costs and history.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sqlite_utils import Database

from evolve.core.errors import UsageError
from evolve.core.records import (
    CONSTRUCTION,
    GIVEN,
    INHERITED,
    SEED,
    Attempt,
    CallPurpose,
    Choice,
    Evaluation,
    Program,
    Prompt,
    Purpose,
    Reply,
    Spec,
    Ticket,
    source_of,
)
from evolve.evaluators import noise
from evolve.store import folder as folders
from evolve.store.artifacts import unpacked

Row = dict[str, Any]

_LARGEST_ID = 2**63 - 1  # SQLite cannot hold a larger integer.
# An evaluation in which a judge failed says nothing about the program, so it is no measurement.
_IS_MEASUREMENT = "outcome != 'model_error'"
_BANNED = "(SELECT id FROM programs WHERE banned)"
_PROGRAM = """SELECT p.score, a.operator, e.metrics, e.tests, e.feedback,
        (SELECT text FROM texts WHERE id = e.kept) AS kept,
        (SELECT program FROM parents WHERE attempt = p.attempt AND position = 0) AS parent
    FROM programs p LEFT JOIN attempts a ON a.id = p.attempt
    LEFT JOIN current_evaluations e ON e.program = p.id AND e.purpose = 'search' WHERE p.id = ?"""


class Reader:
    """A read-only view of a campaign's database, for use in a `with` block.

    All of its answers describe one moment, even while the campaign runs. The exception is `Store`, which
    passes in its own connection as `db` and so always sees its latest writes.
    """

    def __init__(self, folder: Path, db: Database | None = None) -> None:
        self.folder = folder
        self.db = db or folders.connect(folder / folders.DATABASE, "ro")
        self._is_snapshot = db is None
        self._spec: Spec | None = None
        if self._is_snapshot:
            self.db.execute("BEGIN")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.db.close()

    def rows(self, sql: str, *values: Any) -> Iterator[Row]:
        """Run a query, and yield each row as a dict by column name."""
        cursor = self.db.execute(sql, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def column(self, sql: str, *values: Any) -> list[Any]:
        """Run a query, and return its first column."""
        return [row[0] for row in self.db.execute(sql, values)]

    def one(self, sql: str, *values: Any) -> Any:
        """Run a query, and return the first value of its first row, or None if it has no rows."""
        rows = self.db.execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    # The campaign

    def fact(self, key: str) -> Any:
        """Return the value that is stored under this name, or None if there is none."""
        return json.loads(self.one("SELECT value FROM campaign WHERE key = ?", key) or "null")

    @cached_property
    def scorer_version(self) -> int:
        """Return the number of the scorer's present version. The first is 1."""
        return int(self.one("SELECT max(id) FROM scorer_versions"))

    def spec(self) -> Spec:
        """Return the problem as it is now known: one whose scores did not repeat is noisy."""
        if self._spec is None or not self._is_snapshot:
            declared = Spec.from_data(self.fact("spec"))
            found_noisy = not declared.noisy and self.rests_on_repeating() and self._scores_vary()
            self._spec = declared.as_found_noisy() if found_noisy else declared
        return self._spec

    def rests_on_repeating(self) -> bool:
        """Return whether a result can be trusted only if its score repeats.

        That is not so for a judged score, for a gain that the holdout decides, or for a construction that
        the problem verifies.
        """
        if self.fact("judged") or self.fact("spec").get("holdout_decides"):
            return False
        if not self.fact("spec").get("verify"):
            return True
        sql = """SELECT 1 FROM artifacts JOIN current_evaluations e ON e.id = evaluation
            WHERE program = ? AND purpose = 'search' AND name = ?"""
        seed_has_construction = self.one(sql, SEED, CONSTRUCTION)
        return not seed_has_construction

    def _scores_vary(self) -> bool:
        """Return whether any program that was measured again got a different score."""
        sql = """SELECT DISTINCT program FROM current_evaluations
            WHERE purpose IN ('check', 'recheck', 'verify', 'revalidate', 'ablate')"""
        seed_score = next(iter(self.scores(SEED)), None) or 0.0
        return any(noise.varies(self.scores(program), seed_score) for program in self.column(sql))

    def dependencies(self) -> dict[str, str | None]:
        """Return the digest of each file that the scores depend on, by its name."""
        return dict(self.db.execute("SELECT name, digest FROM dependencies"))

    def launches(self) -> list[Row]:
        """Return the launches of `run` and `resume`, oldest first. Those of studies are left out."""
        launches = list(self.rows("SELECT * FROM launches WHERE command IN ('run', 'resume') ORDER BY id"))
        for launch in launches:
            launch["settings"] = json.loads(launch["settings"])
            launch["guards"] = json.loads(launch["guards"])
        return launches

    def outcomes(self) -> dict[str, int]:
        """Return how many of the search's own attempts have ended with each outcome."""
        sql = "SELECT outcome, sum(attempts) FROM attempt_totals WHERE operator NOT IN (?, ?) GROUP BY 1"
        return dict(self.db.execute(sql, GIVEN))

    def counted_attempts(self) -> int:
        """Return how many attempts have counted against the budget."""
        return sum(count for outcome, count in self.outcomes().items() if outcome != "abandoned")

    def current_round(self) -> int:
        """Return the id of the last attempt that was not abandoned, or 0 if there is none.

        A search can end more than once, since it can be resumed. Each ending is a round, and this id is the
        number of the round that would end now. A program that the search did not make begins a new round
        only once it has a score, since until then the last conclusion still holds.
        """
        sql = """SELECT id FROM attempts WHERE outcome IS NOT 'abandoned'
            AND (operator NOT IN (?, ?) OR outcome IS 'scored') ORDER BY id DESC LIMIT 1"""
        return int(self.one(sql, *GIVEN) or 0)

    def conclusions(self) -> dict[int, int]:
        """Return the winner of each round under the present scorer, by the round's number."""
        sql = "SELECT round, program FROM conclusions WHERE version = ? ORDER BY round"
        return dict(self.db.execute(sql, [self.scorer_version]))

    # Programs

    def program(self, number: int) -> Program:
        """Return a program as the search saw it, or raise a UsageError if there is no such program."""
        row = None
        if 0 < number <= _LARGEST_ID:
            row = next(self.rows(_PROGRAM, number), None)
        if row is None:
            last = self.one("SELECT max(id) FROM programs")
            raise UsageError(f"This campaign has no program {number}; its programs are 1 to {last}.")
        row["metrics"] = json.loads(row["metrics"] or "{}")
        row["tests"] = json.loads(row["tests"] or "{}")
        files = self._files(number)
        inherited = files.pop(INHERITED, None)
        return Program(number, files, inherited=inherited, **row)

    def program_with(self, fingerprint: str) -> int | None:
        """Return the id of the program that a child with this fingerprint would repeat, if there is one.

        A program that only an earlier version of the scorer has met does not count, unless it is banned.
        """
        sql = "SELECT id FROM programs WHERE fingerprint = ? AND (version = ? OR banned)"
        program: int | None = self.one(sql, fingerprint, self.scorer_version)
        return program

    def is_banned(self, program: int) -> bool:
        return bool(self.one("SELECT banned FROM programs WHERE id = ?", program))

    def may_breed(self, program: int) -> bool:
        """Return whether a program has met the present scorer, and is not banned."""
        sql = "SELECT version = ? AND NOT banned FROM programs WHERE id = ?"
        return bool(self.one(sql, self.scorer_version, program))

    def fingerprint_of(self, program: int) -> str:
        return str(self.one("SELECT fingerprint FROM programs WHERE id = ?", program))

    def _files(self, program: int | None, without: str = "") -> dict[str, str]:
        """Return a program's stored files by name. What it inherited is one of them."""
        sql = """SELECT name, (SELECT text FROM texts WHERE id = f.text) FROM files f
            WHERE program = ? AND name != ?"""
        return dict(self.db.execute(sql, [program, without]))

    def ancestry(self, program: int) -> Iterator[tuple[int, float | None]]:
        """Yield the id and score of this program, then of its first parent, and so on back."""
        sql = """WITH RECURSIVE chain(id, score, attempt) AS (
                SELECT id, score, attempt FROM programs WHERE id = ?
                UNION ALL SELECT p.id, p.score, p.attempt FROM chain
                JOIN parents ON parents.attempt = chain.attempt AND position = 0
                JOIN programs p ON p.id = parents.program
            ) SELECT id, score FROM chain"""
        return self.db.execute(sql, [program])

    def artifacts(self, program: int, version: int | None = None) -> dict[str, bytes]:
        """Return the artifacts of a program's first score, by name. `version` names an earlier scorer."""
        sql = """SELECT name, data, size FROM artifacts JOIN evaluations e ON e.id = evaluation
            JOIN contents ON contents.id = content WHERE program = ? AND purpose = 'search' AND version = ?"""
        rows = self.db.execute(sql, [program, version or self.scorer_version])
        return {name: unpacked(data, size) for name, data, size in rows}

    def best(self) -> int:
        """Return the id of the leader."""
        return int(self.one("SELECT program FROM leaders ORDER BY id DESC LIMIT 1"))

    def leaders(self) -> dict[int, int]:
        """Return, for each program that has led, how many attempts had ended when it first did.

        Banned programs are left out, as are those that led only under an earlier scorer.
        """
        sql = f"""SELECT program, min(attempts) FROM leaders WHERE version = ? AND program NOT IN {_BANNED}
            GROUP BY 1 ORDER BY min(id)"""
        return dict(self.db.execute(sql, [self.scorer_version]))

    def all_leaders(self) -> list[tuple[int, int]]:
        """Return each program that has ever led, with the scorer's version at the time, the latest last."""
        return list(self.db.execute("SELECT program, version FROM leaders GROUP BY 1, 2 ORDER BY max(id)"))

    def scored(self) -> Iterator[tuple[int, float, int]]:
        """Yield the id, the score and the number of measurements of each program that may win."""
        sql = "SELECT id, score, measurements FROM programs WHERE score IS NOT NULL AND NOT banned"
        yield from self.db.execute(sql)

    def members(self) -> Iterator[tuple[int, int]]:
        """Yield the island and the id of each program in the population, in order of arrival."""
        sql = """SELECT island, program FROM island_events GROUP BY 1, 2
            HAVING sum(iif(kind = 'evict', -1, 1)) > 0 ORDER BY max(id)"""
        yield from self.db.execute(sql)

    # Evaluations. In a list of scores, None stands for an evaluation that failed.

    def measurements(self, program: int) -> list[float | None]:
        """Return the scores by which the search ranks a program: its first and its repeats, in order."""
        sql = f"""SELECT score FROM current_evaluations WHERE program = ? AND purpose IN ('search', 'repeat')
            AND {_IS_MEASUREMENT} ORDER BY id"""
        return self.column(sql, program)

    def scores(self, program: int) -> list[float | None]:
        """Return every score that the main scorer gave a program, for any purpose and in order."""
        sql = f"""SELECT score FROM current_evaluations WHERE program = ? AND +scorer = 'score'
            AND {_IS_MEASUREMENT} ORDER BY id"""
        return self.column(sql, program)

    def sample(self, program: int, purpose: Purpose, round: int = 0, scorer: str = "%") -> list[float | None]:
        """Return a program's scores for one purpose and round, in order. By default any scorer counts."""
        sql = f"""SELECT score FROM current_evaluations WHERE program = ? AND purpose = ? AND round = ?
            AND scorer LIKE ? AND {_IS_MEASUREMENT} ORDER BY id"""
        return self.column(sql, program, purpose, round, scorer)

    def machines(self, program: int, purpose: Purpose, round: int = 0) -> list[str | None]:
        """Return the machine of a cluster on which each score of the same `sample` was measured."""
        sql = f"""SELECT node FROM current_evaluations WHERE program = ? AND purpose = ? AND round = ?
            AND {_IS_MEASUREMENT} ORDER BY id"""
        return self.column(sql, program, purpose, round)

    def evaluations_after(self, round: int) -> int:
        """Return how many measurements this round's race and confirmation have taken so far."""
        sql = "SELECT count(*) FROM current_evaluations WHERE purpose IN ('race', 'confirm') AND round = ?"
        return int(self.one(sql, round))

    def holdout(self, program: int) -> Row | None:
        """Return a program's metrics, feedback and error on the holdout, or None if it was not run there."""
        sql = f"""SELECT metrics, feedback, error FROM current_evaluations
            WHERE program = ? AND purpose = 'holdout' AND {_IS_MEASUREMENT}"""
        row = next(self.rows(sql, program), None)
        if row is not None:
            row["metrics"] = json.loads(row["metrics"])
        return row

    def holdout_tests(self, program: int) -> dict[str, float]:
        """Return a program's score on each test of the holdout. There are none if it has no score there."""
        sql = """SELECT tests FROM current_evaluations
            WHERE program = ? AND purpose = 'holdout' AND outcome = 'scored'"""
        return dict(json.loads(self.one(sql, program) or "{}"))

    def repeats(self) -> dict[int, list[float]]:
        """Return the scores of each program's repeated measurements.

        First measurements are left out. A program is measured again because its first score was high, so
        that score would inflate the spread.
        """
        found: dict[int, list[float]] = {}
        sql = f"""SELECT program, score FROM current_evaluations
            WHERE purpose = 'repeat' AND score IS NOT NULL AND program NOT IN {_BANNED}"""
        for program, score in self.db.execute(sql):
            found.setdefault(program, []).append(score)
        return found

    def first_results(self, program: int) -> dict[str, Evaluation]:
        """Return how a program did at each stage and with the main scorer, by the scorer's name."""
        sql = """SELECT scorer, outcome, score, verdict, error, hint FROM current_evaluations
            WHERE program = ? AND purpose IN ('stage', 'search')"""
        results = {}
        for row in self.rows(sql, program):
            scorer = row.pop("scorer")
            results[scorer] = Evaluation(**row)
        return results

    def stage_scores(self, scorer: str) -> list[float]:
        """Return the score of every program that this stage has passed or filtered, unless it is banned."""
        sql = f"""SELECT score FROM current_evaluations
            WHERE scorer = ? AND verdict IS NOT NULL AND program NOT IN {_BANNED}"""
        return self.column(sql, scorer)

    # Attempts

    def parents(self, attempt: int) -> tuple[int, ...]:
        """Return the ids of an attempt's parents, in order."""
        return tuple(self.column("SELECT program FROM parents WHERE attempt = ? ORDER BY position", attempt))

    def unfinished(self) -> list[Ticket]:
        """Return the attempts that have no outcome, each with any reply or program that it has got."""
        tickets = []
        for row in list(self.rows("SELECT * FROM attempts WHERE outcome IS NULL ORDER BY id")):
            reply = self._proposal_reply(row["id"])
            choice = Choice(row["island"], self.parents(row["id"]))
            tickets.append(Ticket(row["id"], choice, row["operator"], row["model"], reply, row["program"]))
        return tickets

    def _proposal_reply(self, attempt: int) -> Reply | None:
        """Return the reply in which a model proposed this attempt's child, if one came."""
        sql = """SELECT reply, finish_reason FROM calls WHERE attempt = ? AND purpose = 'propose'
            AND finish_reason IS NOT NULL"""
        row = self.db.execute(sql, [attempt]).fetchone()
        return None if row is None else Reply(*row)

    def unused_verdicts(self) -> list[tuple[int, str, Prompt, Reply]]:
        """Return the call, model, prompt and reply of each complete verdict that no evaluation has used."""
        sql = """SELECT id, model, p.system, p.user, reply, finish_reason
            FROM calls JOIN prompts p ON p.call = id
            WHERE unused AND purpose = 'judge' AND finish_reason != 'length' ORDER BY id"""
        return [
            (call, model, Prompt(system, user), Reply(text, finish_reason))
            for call, model, system, user, text, finish_reason in self.db.execute(sql)
        ]

    def attempts(self, first: int = 1, last: int = _LARGEST_ID) -> Iterator[Attempt]:
        """Yield the attempts that have ended, in order, from the id `first` to the id `last`.

        Their trials and transcripts are left out, and `agent_work.filled_in` adds them.
        """
        sql = """SELECT id, island, operator, model, program, outcome, error, started, finished, account,
            version AS scorer_version
            FROM attempts WHERE +outcome IS NOT NULL AND id BETWEEN ? AND ? ORDER BY id"""
        for row in self.rows(sql, first, last):
            parents = self.parents(row["id"])
            files = self._files(row["program"], without=INHERITED)
            yield Attempt(
                parent=parents[0] if parents else None,
                parents=parents,
                source=source_of(files) if files else None,
                banned=self.is_banned(row["program"]),
                **row,
                **self._call_fields(row["id"]),
                **self._evaluation_fields(row["id"], row["program"]),
            )

    def _call_fields(self, attempt: int) -> Row:
        """Return the fields of an `Attempt` that come from its calls."""
        sql = """SELECT calls.*, p.system || char(10, 10) || p.user AS prompt
            FROM calls JOIN prompts p ON p.call = id WHERE attempt = ? ORDER BY id"""
        calls = list(self.rows(sql, attempt))
        # A call that was cut off has no bill, so it is left out. If all were, the totals are unknown.
        counted = [call for call in calls if call["finished"]] or calls
        fields = {key: total(counted, key) for key in ("input_tokens", "output_tokens", "cost_usd")}
        proposals = [call for call in calls if call["purpose"] == CallPurpose.PROPOSE]
        if proposals:
            fields["prompt"] = proposals[-1]["prompt"]
            fields["reply"] = proposals[-1]["reply"]
        return fields

    def _evaluation_fields(self, attempt: int, program: int | None) -> Row:
        """Return the fields of an `Attempt` that come from the evaluations of its child and its drafts."""
        sql = """SELECT * FROM evaluations WHERE program = ? AND attempt = ?
            OR trial IN (SELECT id FROM trials WHERE attempt = ?) ORDER BY id"""
        rows = list(self.rows(sql, program, attempt, attempt))
        fields = {"evaluation_seconds": total(rows, "seconds"), "compute_usd": total(rows, "cost_usd")}
        first_evaluations = [row for row in rows if row["purpose"] in (Purpose.STAGE, Purpose.SEARCH)]
        if first_evaluations:
            furthest = first_evaluations[-1]
            fields["metrics"] = json.loads(furthest["metrics"])
            fields["output"] = furthest["output"]
            fields["score"] = furthest["score"] if furthest["purpose"] == Purpose.SEARCH else None
        return fields


def total(rows: Sequence[Row], key: str) -> Any:
    """Return the sum of one column of these rows, or None if any of its values is unknown."""
    values = [row[key] for row in rows]
    return None if None in values else sum(values)
