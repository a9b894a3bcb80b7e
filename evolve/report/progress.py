"""The data for the chart of a campaign's scores, and the sentences that go under it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evolve.analysis.curves import Clock, Curves, Point
from evolve.analysis.horizon import horizon
from evolve.analysis.steering_words import event_line
from evolve.analysis.wording import Data
from evolve.core.records import HUMAN, SEED, Interval, Purpose
from evolve.core.text import dollars
from evolve.evaluators import noise
from evolve.store import Reader, history, versions
from evolve.store.history import Node


@dataclass(frozen=True)
class Chart:
    """What `static/curve.js` draws, and the sentences that the page prints under it."""

    data: Data
    notes: list[str]


def chart(
    reader: Reader,
    curves: Curves,
    summary: Data,
    nodes: Mapping[int, Node],
    most_dots: int,
    human_rate: float | None,
) -> Chart:
    """Return the chart. Its line uses every score, but at most `most_dots` of them are drawn as dots.

    Each version of the scorer has a curve of its own, and the page shows one of them at a time.
    """
    dots = _even_sample(curves.points, most_dots)
    points = {point.program: point for point in curves.points}
    revalidated = _revalidated_scores(reader)

    notes = []
    if len(dots) < len(curves.points):
        notes.append(
            f"The dots show {len(dots):,} of the {len(curves.points):,} scores. The line uses all of them."
        )
    if reader.spec().needs_confirmation and not revalidated:
        notes.append("The best single measurement is partly luck. `evolve revalidate` adds the true curve.")

    human_line = None
    if human_rate is not None:
        found = horizon(reader, curves.spending, human_rate, mergeable=1.0, wage=None)
        notes += _horizon_notes(found, human_rate)
        if found["horizon"] is not None:
            seed_score = revalidated[SEED].mean if SEED in revalidated else points[SEED].score
            one_percent = curves.sign * abs(seed_score) / 100
            human_line = {"start": seed_score, "slope": one_percent / human_rate}

    steering = summary["steering"]
    *replaced, present = steering["scorer_versions"]
    if replaced:
        notes.append(
            "Each scorer has a curve of its own, since their scores do not compare. A program that was "
            "scored again stands where the search first found it."
        )
    clock = Clock(reader)
    is_steered = replaced or steering["banned_programs"]
    first_scorings = history.first_scorings(reader) if is_steered else {}

    def points_under(version: int, *, banned: bool) -> list[Point]:
        """Return one version's first scores. They have no place among the dollars."""
        found = []
        for program, score, _, _ in versions.first_scores(reader, version) if is_steered else ():
            if bool(nodes[program].banned) == banned:
                attempt, scored_at = first_scorings[program]
                found.append(Point(program, score, attempt, clock.seconds_at(scored_at), math.nan))
        return found

    def scores(version: Data, own: Curves) -> Data:
        banned = points_under(version["id"], banned=True)
        return {
            "version": version["id"],
            "ends": own.ends,
            "cloud": _as_data(_even_sample(own.points, most_dots)),
            "records": {axis: _as_data(own.records(axis)) for axis in own.ends},
            "banned": _as_data(_even_sample(banned, most_dots)),
            "added": _as_data([point for point in own.points if nodes[point.program].operator == HUMAN]),
        }

    changes = []
    earlier = []
    for version, successor in zip(replaced, [*replaced, present][1:], strict=True):
        ends = {"attempts": successor["after"], "seconds": clock.seconds_at(successor["started"])}
        dollars_spent = history.dollars_until(reader, successor["started"])
        changes.append(ends | {"dollars": dollars_spent, "version": successor["id"]})
        sign = -1 if version["minimize"] else 1
        own = replace(curves, points=points_under(version["id"], banned=False), ends=ends, sign=sign)
        earlier.append(scores(version, own))

    data = {
        **scores(present, curves),
        "earlier": earlier,
        "changes": changes,
        "events": [
            {
                "attempts": event["after"],
                "seconds": clock.seconds_at(event["time"]),
                "text": event_line(event),
            }
            for event in steering["events"]
        ],
        "revalidated": {
            axis: _revalidated_records(curves, axis, points, revalidated) for axis in curves.ends
        },
        "confirmed": _confirmed_points(summary, points),
        "known": summary["record"]["value"] if summary["record"] else None,
        "human": human_line,
    }
    return Chart(data, notes)


def _even_sample(points: Sequence[Point], most: int) -> Sequence[Point]:
    return points[:: math.ceil(len(points) / most) or 1]


def _as_data(points: Sequence[Point]) -> list[Data]:
    return [point._asdict() for point in points]


def _revalidated_records(
    curves: Curves, axis: str, points: dict[int, Point], revalidated: dict[int, Interval]
) -> list[Data]:
    """Return the points that beat all earlier ones, going by their re-validated scores.

    Each program keeps the place on the axis at which the search found it.
    """
    rescored = [points[program]._replace(score=score.mean) for program, score in revalidated.items()]
    return [point._asdict() | vars(revalidated[point.program]) for point in curves.records(axis, rescored)]


def _confirmed_points(summary: Data, points: dict[int, Point]) -> list[Data]:
    """Return the chart's points for the seed and the best program, with their confirmed scores."""
    found = []
    for program in (summary["seed"], summary["best"]):
        confirmed = program["confirmed"]
        if confirmed:
            point = points[program["id"]]._replace(score=confirmed["mean"])
            found.append(point._asdict() | confirmed)
    return found


def _horizon_notes(found: Data, human_rate: float) -> list[str]:
    """Return the sentences that give the horizon against a person who gains 1% for `human_rate` dollars."""
    if found["horizon"] is None:
        return ["There is no horizon for this campaign; `evolve horizon` says why."]
    amount = dollars(found["horizon"])
    if found["still_ahead"]:
        amount = f"at least {amount}"
    if found["horizon_band"]:
        low, high = found["horizon_band"]
        amount += f" (95% interval {dollars(low)} to {dollars(high)})"
    return [
        f"Against a person who gains 1% for {dollars(human_rate)}, the horizon is {amount}.",
        *found["notes"],
    ]


def _revalidated_scores(reader: Reader) -> dict[int, Interval]:
    """Return the mean score, with its interval, of each program that `evolve revalidate` measured."""
    plan = reader.fact("revalidation") or {}
    found = {}
    for program in plan.get("programs", ()):
        sample = reader.sample(program, Purpose.REVALIDATE)
        scores = [score for score in sample if score is not None]
        if len(scores) < 2 or noise.unreliable(sample):
            continue
        from evolve.stats import interval  # SciPy takes a while to import.

        score = interval(scores)
        is_exact = not reader.spec().needs_confirmation and not noise.varies(scores, scores[0])
        found[program] = Interval(score.mean, score.mean, score.mean, score.n) if is_exact else score
    return found
