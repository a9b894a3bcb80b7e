"""Totals of what a campaign has spent, and on what.

These only read. The ledger that guards spending while a campaign runs is in `evolve/search/spending/`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from evolve.core.records import SEED, CallPurpose, Purpose
from evolve.store.reader import Reader, Row

# These evaluations study a campaign after its search, and are no part of its budget.
STUDIES = (Purpose.REVALIDATE, Purpose.ABLATE)


def models(reader: Reader) -> list[Row]:
    """Return the calls, tokens and cost for each model and purpose. The cost is None if any is unknown.

    A call that was cut off has no bill, so it is left out here and counted by `cut_off`.
    """
    sql = """SELECT model, purpose, calls, input_tokens, output_tokens, cached_tokens, reasoning_tokens,
        iif(unpriced, NULL, known_usd) AS cost_usd FROM call_totals ORDER BY first"""
    return list(reader.rows(sql))


class CallTotals(NamedTuple):
    """Figures about all of a campaign's calls together."""

    known_usd: float
    unpriced: int  # The number of calls whose cost is unknown.
    dearest_usd: float
    longest_prompt: int  # This is in tokens.


def calls(reader: Reader) -> CallTotals:
    sql = """SELECT total(known_usd),
        coalesce(sum(unpriced), 0) + (SELECT count(*) FROM calls WHERE finished IS NULL),
        coalesce(max(dearest), 0), coalesce(max(longest_prompt), 0) FROM call_totals"""
    return CallTotals(*reader.db.execute(sql).fetchone())


def unbilled(reader: Reader) -> list[Row]:
    """Return, for each model, the calls that have no bill.

    A call's ceiling is the most that it could have cost. `ceilings` is the sum of these, and `unbounded`
    counts the calls that were stored without one.
    """
    sql = """SELECT model, total(ceiling_usd) AS ceilings, sum(ceiling_usd IS NULL) AS unbounded
        FROM calls WHERE cost_usd IS NULL GROUP BY model"""
    return list(reader.rows(sql))


def surcharges(reader: Reader) -> dict[str, float]:
    """Return, for each model that has billed more than a call's ceiling, the most by which it did."""
    sql = "SELECT model, max(cost_usd - ceiling_usd) FROM calls WHERE cost_usd > ceiling_usd GROUP BY model"
    return dict(reader.db.execute(sql))


def for_purpose(reader: Reader, purpose: CallPurpose) -> tuple[float, int]:
    """Return the dollars that are known to have gone on calls for this purpose, and their number."""
    sql = "SELECT total(known_usd), coalesce(sum(calls), 0) FROM call_totals WHERE purpose = ?"
    return reader.db.execute(sql, [purpose]).fetchone()  # type: ignore[no-any-return]


def arms(reader: Reader) -> list[Row]:
    """Return how each operator has done with each model.

    `improved` counts the children that beat their parent, and `gain` is the sum of what they won. Neither
    counts a banned child, or one that was scored by an earlier version of the scorer.
    """
    sql = """SELECT operator, nullif(model, '') AS model, sum(attempts) AS attempts,
        sum(attempts * (outcome = 'scored')) AS scored, sum(improved) AS improved, sum(gain) AS gain,
        sum(tokens) AS tokens FROM attempt_totals WHERE outcome != 'abandoned' GROUP BY 1, 2"""
    rows = list(reader.rows(sql))
    if reader.fact("upheaval"):
        sql = "SELECT operator, model, count(*), sum(gain) FROM current_attempts WHERE gain > 0 GROUP BY 1, 2"
        gains = {(operator, model): figures for operator, model, *figures in reader.db.execute(sql)}
        for row in rows:
            row["improved"], row["gain"] = gains.get((row["operator"], row["model"]), (0, 0.0))
    return rows


def holdout_uses(reader: Reader) -> int:
    """Return how often a winner has been taken to the holdout, under any version of the scorer."""
    # A winner that replaces a banned one may be concluded in the same round, and so leave no further row.
    # A launch that made no attempt measured only the seed, which every result is compared with anyway.
    sql = """SELECT max((SELECT count(*) FROM conclusions WHERE round > 0 OR program != ?), count(*)) FROM (
        SELECT DISTINCT program, version FROM evaluations
        WHERE program IN (SELECT program FROM leaders) AND program != ? AND purpose = 'holdout'
    )"""
    return int(reader.one(sql, SEED, SEED))


def cut_off(reader: Reader) -> int:
    """Return how many calls never ended, apart from those of attempts that are still in flight."""
    sql = """SELECT count(*) FROM calls LEFT JOIN attempts a ON a.id = attempt
        WHERE calls.finished IS NULL AND (a.outcome IS NOT NULL OR a.id IS NULL)"""
    return int(reader.one(sql))


def trials(reader: Reader) -> int:
    """Return how many trials agents have begun. No trial is ever deleted, so that is the highest id."""
    return int(reader.one("SELECT coalesce(max(id), 0) FROM trials"))


def evaluations(reader: Reader) -> list[Row]:
    """Return the number, time and cost of the evaluations for each purpose and scorer."""
    sql = """SELECT purpose, scorer, evaluations, seconds, cost_usd, failed, filtered, audited
        FROM evaluation_totals ORDER BY first"""
    return list(reader.rows(sql))


def audited_gains(reader: Reader, scorer: str, sign: int) -> int:
    """Count the children that failed this stage, went on as an audit, and then beat their parent."""
    sql = """SELECT count(*) FROM current_evaluations e JOIN programs child ON child.id = e.program
        JOIN parents ON parents.attempt = e.attempt AND position = 0
        JOIN programs parent ON parent.id = parents.program
        WHERE e.scorer = ? AND verdict = 'audited' AND ? * (child.score - parent.score) > 0"""
    return int(reader.one(sql, scorer, sign))


def bills(reader: Reader) -> Iterator[Row]:
    """Yield every call and evaluation of the search and its conclusion, in the order in which they ended.

    A call has None for `seconds`, and an evaluation has None for its tokens. The score is None for a banned
    program, and if an earlier version of the scorer gave it.
    """
    sql = """SELECT finished, cost_usd, input_tokens, output_tokens, cached_tokens,
            NULL AS seconds, NULL AS purpose, NULL AS program, NULL AS score
        FROM calls WHERE finished IS NOT NULL
        UNION ALL SELECT finished, cost_usd, NULL, NULL, NULL, seconds, purpose, program,
            iif(version = ? AND program NOT IN (SELECT id FROM programs WHERE banned), score, NULL)
        FROM evaluations WHERE purpose NOT IN (?, ?) ORDER BY finished"""
    return reader.rows(sql, reader.scorer_version, *STUDIES)
