"""The hybrid curve: how much of the gain came from people and how much from the search, and what each cost.

Each rise of the best score is credited to whoever made the program that brought it about.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from evolve.analysis.spending import Spending
from evolve.core.records import CARRIED, HUMAN, SEED
from evolve.store import Reader, history, steering
from evolve.store.reader import Row

# A program is made by one of these.
SEARCH = "search"
PEOPLE = "people"
EARLIER_CAMPAIGN = "earlier_campaign"
_MAKERS = {HUMAN: PEOPLE, CARRIED: EARLIER_CAMPAIGN}


class Step(NamedTuple):
    """A program that beat all before it. `gain` is over the seed, and `rise` is over the last step."""

    program: int
    maker: str
    gain: float
    rise: float


def steps(gains: Iterable[tuple[int, float]], given: Mapping[int, str]) -> list[Step]:
    """Return the steps among these programs, which come with their gains and in the order they were found.

    `given` has the operator of each program that the search did not make.
    """
    found = []
    best = 0.0
    for program, gain in gains:
        if gain > best:
            found.append(Step(program, _MAKERS.get(given.get(program, ""), SEARCH), gain, gain - best))
            best = gain
    return found


def stored_wage(reader: Reader) -> float | None:
    wage: float | None = reader.launches()[-1]["settings"].get("wage")
    return wage


def people(reader: Reader, wage: float | None = None) -> Row:
    """Return the ledger's entry for people: their hints and programs, their hours, and what those cost."""
    wage = wage or stored_wage(reader)
    events = [event for event in steering.events(reader) if event.kind in ("hint", "add")]
    hours = sum(event.hours or 0.0 for event in events)
    cost = hours * wage if wage else None
    return {"contributions": len(events), "hours": hours, "cost_usd": cost if hours else 0.0}


def is_hybrid(reader: Reader) -> bool:
    """Return whether anyone but this campaign's search has had a hand in its result."""
    return bool(people(reader)["contributions"] or steering.given_programs(reader))


def of_search_scores(reader: Reader, wage: float | None = None) -> dict[str, Any]:
    """Return the hybrid curve by the search's own scores and in their units, which needs no prices.

    Noisy scores flatter it. `evolve horizon` gives the same in percent, from re-validated scores.
    """
    spending = Spending.of(reader)
    spec = reader.spec()
    scores = {program: score for program, score, _ in reader.scored()}
    # One lucky measurement is no step. The leaders are the programs that were sure to be good.
    counted = reader.leaders() if spec.noisy else scores
    programs = [find.program for find in spending.finds if find.program in counted]
    gains = [(program, spec.sign * (scores[program] - scores[SEED])) for program in programs]
    return shares(reader, steps(gains, steering.given_programs(reader)), spending, wage)


def shares(reader: Reader, found: Sequence[Step], spending: Spending, wage: float | None) -> dict[str, Any]:
    """Return the whole `gain`, the part of it and the cost that fall to each maker, and the `curve`.

    A hint makes no program, so the search keeps the credit for what follows one. `with_hints` is the part of
    the search's gain that it made while a hint was in force.
    """
    wage = wage or stored_wage(reader)
    events = steering.events(reader)
    spent = {find.program: find.dollars for find in spending.finds}
    gains = dict.fromkeys((SEARCH, PEOPLE, EARLIER_CAMPAIGN), 0.0)
    with_hints = 0.0
    curve = []
    for step in found:
        node = history.node(reader, step.program)
        attempt = (node.attempt if node else None) or 0
        gains[step.maker] += step.rise
        if step.maker == SEARCH and steering.hints_seen(events, attempt):
            with_hints += step.rise
        hours = sum(event.hours or 0.0 for event in events if event.after < attempt)
        point = {"attempt": attempt, "search_usd": spent[step.program], "hours": hours}
        curve.append(step._asdict() | point | {"people_usd": hours * wage if wage else None})
    is_priced = spending.models_priced and (spending.compute_priced or spending.dollars > 0)
    return {
        "gain": found[-1].gain if found else 0.0,
        SEARCH: {
            "gain": gains[SEARCH],
            "with_hints": with_hints,
            "cost_usd": spending.dollars if is_priced else None,
        },
        PEOPLE: {"gain": gains[PEOPLE], **people(reader, wage)},
        EARLIER_CAMPAIGN: {"gain": gains[EARLIER_CAMPAIGN]},
        "curve": curve,
    }
