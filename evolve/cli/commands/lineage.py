"""`evolve lineage` draws the chain of parents that led to a program."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import evolve
from evolve.cli.arguments import AsJson, CampaignFolder, ProgramId, option
from evolve.cli.output import Data, Row, complain, print_result, table
from evolve.core.text import number

LONGEST_BAR = 12  # The bar for the largest gain has this many characters.


def lineage(
    run: CampaignFolder,
    program: ProgramId = None,
    git: Annotated[
        Path | None,
        option(
            "DIR", "Also write the chain to this folder as a git repository, with a commit for each step."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the chain of parents from the seed to a program.

    Each step has its gain, and the operator and the model that made it.
    """
    from evolve.analysis.descent import steps

    with evolve.Campaign.at(run).reading() as reader:
        chain = steps(reader, reader.best() if program is None else program)
        needs_confirming = reader.spec().needs_confirmation
        if git:
            from evolve.report import repository

            repository.write(reader, chain, git.expanduser())
    print_result(chain, as_json, lambda chain: _lines(chain, needs_confirming))
    if git:
        complain(f"Each is a commit in {git}; see them with: git -C {shlex.quote(str(git))} log -p")


def _lines(chain: list[Data], needs_confirming: bool) -> Iterator[str]:
    """Yield a table with a row for each step, and a warning if its scores cannot be taken at face value."""
    is_judged = chain[0]["judged"]
    largest_gain = max(abs(step["gain"] or 0) for step in chain)
    score_heading = "judged score" if is_judged else "score"
    rows: list[Row] = [("", "program", score_heading, "gain", "", "attempt", "operator", "model", "note")]
    for step in chain:
        score = number(step["score"]) or step["outcome"]
        if step["score"] is None and (step["earlier_score"] is not None or step["outcome"] == "scored"):
            score = "none"
        gain = "" if step["gain"] is None else f"{step['gain']:+.4g}"
        bar = _bar(step["gain"], largest_gain)
        operator = step["operator"] or "seed"
        for other_parent in step["parents"][1:]:
            operator += f" with {other_parent}"
        origin = (step["attempt"], operator, step["model"])
        rows.append((_branch(step, chain), step["id"], score, gain, bar, *origin, _note(step)))
    yield from table(rows)
    if needs_confirming or is_judged:
        yield "These are the search's own scores, which overstate; `evolve show` says what is confirmed."


def _note(step: Data) -> str:
    """Return what steering, or a change of scorer, has to do with a step."""
    notes = ["banned"] if step["banned"] else []
    if step["earlier_score"] not in (None, step["score"]):
        notes.append(f"an earlier scorer gave {number(step['earlier_score'])}")
    notes += [f"hint {hint}" for hint in step["hints"]]
    return ", ".join(notes)


def _branch(step: Data, chain: list[Data]) -> str:
    """Return the piece of the drawn line that stands before a step."""
    if step is chain[0]:
        return "●"
    if step is chain[-1]:
        return "└─▶"
    return "├─"


def _bar(gain: float | None, largest_gain: float) -> str:
    """Return a bar whose length shows the size of a gain. A loss is drawn in a lighter shade."""
    if not gain:
        return ""
    block = "█" if gain > 0 else "░"
    share = min(1, abs(gain) / largest_gain)
    return block * math.ceil(LONGEST_BAR * share)
