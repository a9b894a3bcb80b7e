"""Where a campaign's attempts were lost, and why."""

from typing import Any

from evolve.core.failures import Cause
from evolve.store import Reader, history

MOST_CAUSES = 12
EXAMPLES_PER_CAUSE = 3


def funnel(reader: Reader, summary: dict[str, Any]) -> list[tuple[str, int]]:
    """Return each step on the way from an attempt to a gain, with the number of attempts that got there."""
    outcomes = summary["outcomes"]
    applied = history.count_applied_edits(reader)
    passes = history.count_stage_passes(reader)
    steps = [
        ("Attempts", summary["attempts"]),
        ("The edit applied", applied),
        ("The program was new", applied - outcomes.get("duplicate", 0)),
    ]
    for stage in summary["stages"]:
        steps.append((f"Passed {stage['name']}", passes.get(stage["name"], 0)))
    steps.append(("Scored", outcomes.get("scored", 0)))
    steps.append(("Beat its parent", sum(arm["improved"] for arm in summary["arms"])))
    return steps


def failures(reader: Reader) -> list[dict[str, Any]]:
    """Return a row for each of the commonest causes of failure, and then one for all the rarer causes.

    Errors that differ only in their numbers count as one cause. A row has the ids of all its `attempts`.
    """
    by_cause: dict[tuple[str, str], dict[str, Any]] = {}
    for attempt, outcome, error in history.errors(reader):
        cause = Cause.of(outcome, error)
        _, reason_without_numbers = cause.kind
        new_row = {"outcome": outcome, "cause": cause.reason, "attempts": []}
        row = by_cause.setdefault((outcome, reason_without_numbers), new_row)
        if row["cause"] != cause.reason:  # The numbers are shown only if every such error has the same.
            row["cause"] = reason_without_numbers
        row["attempts"].append(attempt)
    rows = sorted(by_cause.values(), key=lambda row: -len(row["attempts"]))
    if rarer := sorted(attempt for row in rows[MOST_CAUSES:] for attempt in row["attempts"]):
        rows[MOST_CAUSES:] = [{"outcome": None, "cause": "Rarer causes", "attempts": rarer}]
    return [
        row | {"count": len(row["attempts"]), "examples": row["attempts"][:EXAMPLES_PER_CAUSE]}
        for row in rows
    ]
