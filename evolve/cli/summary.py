"""A campaign's summary, laid out for a terminal. The wording is shared with the HTML report."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evolve.analysis import steering_words, wording
from evolve.cli.output import Data, Row, print_result, table
from evolve.core.records import SEED
from evolve.core.text import clip, number

if TYPE_CHECKING:
    from evolve.analysis.campaign import Campaign

MOST_DIFF_LINES = 120
MOST_IDEA_ROWS = 12
MOST_PARETO_ROWS = 20  # A longer front is thinned to this many programs, and its last one.


def print_summary(campaign: "Campaign", as_json: bool) -> None:
    def to_lines(data: Data) -> Iterator[str]:
        return summary_lines(data, campaign.diff(SEED, data["best"]["id"]))

    print_result(campaign.summary(), as_json, to_lines)


def summary_lines(data: Data, diff: str) -> Iterator[str]:
    """Yield the lines of a campaign's summary. `diff` leads from the seed to the best program."""
    yield f"{wording.title(data)}: {wording.status(data)}"
    yield ", ".join(f"{count} {outcome}" for outcome, count in data["outcomes"].items())
    yield from wording.failures(data)
    sections = (
        wording.verdict,
        _score_lines,
        wording.record,
        wording.holdout,
        steering_words.lines,
        _pareto_lines,
        _arm_lines,
        _idea_lines,
        _cost_lines,
        wording.stages,
    )
    for section in sections:
        lines = list(section(data))
        if lines:
            yield ""
            yield from lines
    yield from data["confinement"]
    yield from _diff_lines(diff, data["best"]["id"])
    yield ""
    result_is = "The result is the construction" if data["inherits"] else "The best program is"
    yield f"{result_is} in {data['path']}/best."
    yield from wording.inheritance(data)


def _score_lines(data: Data) -> Iterator[str]:
    yield from table(wording.score_rows(data))
    yield wording.direction(data)
    feedback = data["best"]["feedback"]
    if feedback:
        yield f"The scorer on the best program: {clip(feedback, wording.LONGEST_FEEDBACK)}"


def _arm_lines(data: Data) -> Iterator[str]:
    yield from table(wording.arm_rows(data))


def _idea_lines(data: Data) -> Iterator[str]:
    """Yield a table of the latest ideas that this campaign has tried."""
    tried = [idea for idea in data["ideas"] if idea["attempts"]][-MOST_IDEA_ROWS:]
    rows: list[Row] = [
        (idea["title"], len(idea["attempts"]), number(idea["score"]), idea["outcome"] or "not judged yet")
        for idea in tried
    ]
    if rows:
        yield from table([("idea", "attempts", "best score", "outcome"), *rows])


def _cost_lines(data: Data) -> Iterator[str]:
    yield from table(wording.ledger_rows(data))
    yield from wording.cost(data)


def _pareto_lines(data: Data) -> Iterator[str]:
    """Yield a table of programs from along the Pareto front, if the problem has one."""
    front = data["pareto"]
    if not front or not front["programs"]:
        return
    noun = "programs" if front["size"] > 1 else "program"
    yield f"The Pareto front has {front['size']} {noun}, by the search's figures:"

    programs = front["programs"]
    stride = math.ceil(len(programs) / MOST_PARETO_ROWS)
    shown = [*programs[:-1:stride], programs[-1]]
    headings = [f"{name} ({direction})" for name, direction in front["objectives"].items()]
    rows: list[Row] = [("program", *headings)]
    for program in shown:
        values = (program["score"], *program["metrics"].values())
        rows.append((program["id"], *map(number, values)))
    yield from table(rows)


def _diff_lines(diff: str, best: int) -> Iterator[str]:
    """Yield the start of a diff, and the command that shows the rest."""
    lines = diff.split("\n")[:-1]
    if not lines:
        return
    yield ""
    yield from lines[:MOST_DIFF_LINES]
    if len(lines) > MOST_DIFF_LINES:
        yield f"[{len(lines) - MOST_DIFF_LINES} more lines: evolve diff RUN {SEED} {best}]"
