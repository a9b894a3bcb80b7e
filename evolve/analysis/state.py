"""Whether a campaign is running, paused, finished or dead, and how much of each budget it has used."""

from typing import Any

from evolve.store import Reader, history, steering, totals
from evolve.store.reader import Row

# This is the state of a campaign that is not running, by its reason for stopping. Any other reason means that
# it has finished. One that was killed has stored no reason.
_STATES = {None: "dead", "fault": "dead", "interrupted": "paused"}


def state_of(reader: Reader) -> dict[str, Any]:
    """Return how a campaign stands. This is quick at any size.

    `state` is "running", "paused", "finished" or "dead". `budgets` has the `used` amount and the `limit` of
    each budget that is set, by the name of its setting. `share` is the largest share of any of them that is
    used, or None if none is set.
    """
    launches = reader.launches()
    latest = launches[-1]
    state = "running" if history.is_running(reader) else _STATES.get(latest["stop_reason"], "finished")
    pauses = [event.time for event in steering.events(reader) if event.kind == "pause"]
    budgets = _budgets(reader, launches)
    shares = [budget["used"] / budget["limit"] if budget["limit"] else 1.0 for budget in budgets.values()]
    return {
        "state": state,
        "was_told_to_pause": any(time >= latest["started"] for time in pauses),
        "budgets": budgets,
        "share": min(1.0, max(shares)) if shares else None,
    }


def _budgets(reader: Reader, launches: list[Row]) -> dict[str, Row]:
    evaluations = [row for row in totals.evaluations(reader) if row["purpose"] not in totals.STUDIES]
    used = {
        "attempts": reader.counted_attempts(),
        "max_cost": totals.calls(reader).known_usd + sum(row["cost_usd"] or 0.0 for row in evaluations),
        "max_time": sum(launch["ended"] - launch["started"] for launch in launches),
        "max_evaluations": sum(row["evaluations"] for row in evaluations),
    }
    # The launch stores its limit on attempts as a fact, since that may be a default and not a setting.
    limits = launches[-1]["settings"] | (reader.fact("limits") or {})
    return {
        name: {"used": amount, "limit": limits[name]}
        for name, amount in used.items()
        if limits.get(name) is not None
    }
