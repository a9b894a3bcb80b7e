"""What a campaign had spent when each of its programs was first scored."""

import heapq
import math
from dataclasses import dataclass

from evolve.core.records import SEED, Purpose
from evolve.core.settings import token_cost
from evolve.core.text import SECONDS_AN_HOUR
from evolve.store import Reader, totals
from evolve.store.reader import Row

SLICES = 10
CHOSEN_PER_SLICE = 3


@dataclass(frozen=True)
class Find:
    """A program's first score, with the known dollars and the seconds of evaluation spent until then."""

    program: int
    score: float
    dollars: float
    seconds: float


@dataclass(frozen=True)
class Spending:
    """A campaign's first scores in order, with its known dollars and its seconds of evaluation in all."""

    finds: list[Find]
    dollars: float
    seconds: float
    models_priced: bool  # This is true if every call's cost is known.
    compute_priced: bool  # This is true if every evaluation's cost is known.

    @classmethod
    def of(
        cls, reader: Reader, rates: tuple[float, ...] | None = None, hourly: float | None = None
    ) -> "Spending":
        """Add up a campaign's bills.

        What was stored without a cost is priced by `rates`, for a token, and `hourly`, for evaluation.
        """
        scores: dict[int, float] = {}
        # A program that was scored again keeps the place at which the first scorer met it.
        spent_until: dict[int, tuple[float, float]] = {}
        dollars = 0.0
        seconds = 0.0
        models_priced = True
        compute_priced = True
        for bill in totals.bills(reader):
            is_call = bill["seconds"] is None
            if is_call:
                cost = _call_cost(bill, rates)
                models_priced &= cost is not None
            else:
                cost = _evaluation_cost(bill, hourly)
                compute_priced &= cost is not None
                seconds += bill["seconds"]
            dollars += cost or 0
            if bill["purpose"] == Purpose.SEARCH:
                spent_until.setdefault(bill["program"], (dollars, seconds))
                if bill["score"] is not None:
                    scores[bill["program"]] = bill["score"]
        finds = [
            Find(program, scores[program], *spent)
            for program, spent in spent_until.items()
            if program in scores
        ]
        return cls(finds, dollars, seconds, models_priced, compute_priced)


def _call_cost(bill: Row, rates: tuple[float, ...] | None) -> float | None:
    cost: float | None = bill["cost_usd"]
    if cost is None and rates and bill["input_tokens"] is not None:
        cost = token_cost(rates, bill["input_tokens"], bill["output_tokens"], bill["cached_tokens"])
    return cost


def _evaluation_cost(bill: Row, hourly: float | None) -> float | None:
    cost: float | None = bill["cost_usd"]
    if cost is None and hourly is not None:
        cost = bill["seconds"] * hourly / SECONDS_AN_HOUR
    return cost


def programs_to_revalidate(reader: Reader, slice_dollars: float | None = None) -> list[Find]:
    """Return the programs that should be re-validated, chosen as METR chooses them.

    They are each program that ever seemed to be the best, and the top three of each slice of the spend.
    """
    spending = Spending.of(reader)
    sign = reader.spec().sign
    chosen = {SEED, *reader.leaders()}
    best_so_far = -math.inf
    for find in spending.finds:
        if sign * find.score > best_so_far:
            best_so_far = sign * find.score
            chosen.add(find.program)
    for finds in _slices(spending, slice_dollars):
        top = heapq.nlargest(CHOSEN_PER_SLICE, finds, key=lambda find: sign * find.score)
        chosen.update(find.program for find in top)
    return [find for find in spending.finds if find.program in chosen]


def _slices(spending: Spending, slice_dollars: float | None) -> list[list[Find]]:
    """Return the finds in groups, by the slice of the spend in which each was made.

    A slice is `slice_dollars`, or else a tenth of the spend. Without prices it is a tenth of the time that
    evaluation took.
    """
    by_dollars = spending.dollars > 0 and (bool(slice_dollars) or spending.models_priced)
    whole = spending.dollars if by_dollars else spending.seconds
    width = whole / SLICES if whole else 1
    if by_dollars and slice_dollars:
        width = slice_dollars
    slices: dict[int, list[Find]] = {}
    for find in spending.finds:
        spent = find.dollars if by_dollars else find.seconds
        # Rounding keeps a find at the very end of a slice from slipping into the next.
        number = max(1, math.ceil(round(spent / width, 9)))
        slices.setdefault(number, []).append(find)
    return list(slices.values())
