"""`evolve horizon` compares the cost of a campaign's gain with the cost of a person's."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import evolve
from evolve.cli.arguments import AsJson, HumanRate, argument, option
from evolve.cli.flags import settings_flags
from evolve.cli.output import Data, Row, print_result, table
from evolve.core.text import dollars


@settings_flags(
    "price",
    "compute_price",
    price="The model's price, if the campaign has none, in dollars per million input and output tokens.",
    compute_price="The price of running one evaluation for an hour, if the campaign has none.",
)
def horizon(
    runs: Annotated[list[str], argument("RUN", "The folders of one or more campaigns.")],
    human_rate: HumanRate = None,
    mergeable: Annotated[
        float,
        option(
            "SHARE", "Count only this share of the gain, such as the part that a maintainer would accept."
        ),
    ] = 1.0,
    wage: Annotated[
        float | None,
        option(
            "DOLLARS",
            "A person's pay for an hour. It prices the hours given to `add` and `hint`, and gives the "
            "horizon in hours too. Default: the campaign's own.",
        ),
    ] = None,
    as_json: AsJson = False,
    **prices: Any,
) -> None:
    """Compare the cost of a campaign's gain with a person's.

    The horizon is the largest sum of money for which the search gained at least as much as a person would
    have. Without --human-rate, you get only the gain, its cost, and the return on each doubling of the spend.
    """
    results = []
    for run in runs:
        campaign = evolve.load(run)
        results.append(campaign.horizon(human_rate, mergeable=mergeable, wage=wage, **prices))
    print_result(results, as_json, _lines)


def _lines(results: list[Data]) -> Iterator[str]:
    for data in results:
        yield data["run"]
        if "spent" in data:
            yield from _figure_lines(data)
        yield from data["notes"]
        yield ""


def _figure_lines(data: Data) -> Iterator[str]:
    """Yield one campaign's gain, its horizon if it has one, and the return on each doubling of the spend."""
    gain = _with_band(data["gain_percent"], data["gain_band"], _percent)
    counted = f", counting {100 * data['mergeable']:g}% of it" if data["mergeable"] < 1 else ""
    if data["hybrid"]:
        yield from _hybrid_table(data["hybrid"])
    whose = "The search's own gain" if data["hybrid"] else "Gain"
    yield f"{whose}: {gain} for {dollars(data['spent'])}{counted}."
    if data["horizon"] is not None:
        yield from _horizon_table(data)
    if data["still_ahead"]:
        yield "The search was still ahead when it ended, so its horizon is a lower bound."
    for doubling in data["return_per_doubling"]:
        span = f"{dollars(doubling['dollars'])} to {dollars(2 * doubling['dollars'])}"
        further_gain = _with_band(doubling["gain"], doubling["band"], _percent)
        yield f"Return on the doubling from {span}: {further_gain}"


def _hybrid_table(hybrid: Data) -> list[str]:
    """Return the table of who brought how much of the gain, and at what cost."""
    search = hybrid["search"]
    people = hybrid["people"]
    wages = "give --wage" if people["cost_usd"] is None else dollars(people["cost_usd"])
    with_hints = f"{_percent(search['with_hints'])} of it with a hint" if search["with_hints"] else None
    rows: list[Row] = [
        ("", "gain", "cost", "hours", "note"),
        ("people", _percent(people["gain"]), wages, f"{people['hours']:g}", None),
        ("the search", _percent(search["gain"]), dollars(search["cost_usd"]), None, with_hints),
    ]
    if carried := hybrid["earlier_campaign"]["gain"]:
        rows.append(("an earlier campaign", _percent(carried), None, None, "its cost is not counted"))
    return table([*rows, ("together", _percent(hybrid["gain"]), None, None, None)])


def _horizon_table(data: Data) -> list[str]:
    in_dollars = _with_band(data["horizon"], data["horizon_band"], dollars)
    if data["still_ahead"]:
        in_dollars = f"at least {in_dollars}"
    in_hours = None if data["hours"] is None else f"{data['hours']:,.1f}"
    saving = _with_band(data["cost_saving"], data["cost_saving_band"], dollars)
    headings = ("a person's 1%", "horizon", "hours", "cost saving")
    return table([headings, (dollars(data["human_rate"]), in_dollars, in_hours, saving)])


def _with_band(value: float, band: list[float] | None, to_text: Callable[[float], str]) -> str:
    if not band:
        return to_text(value)
    low, high = band
    return f"{to_text(value)} [{to_text(low)}, {to_text(high)}]"


def _percent(value: float) -> str:
    return f"{value:.3g}%"
