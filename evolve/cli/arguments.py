"""The arguments and flags that several commands share, apart from the settings in `flags.py`."""

from typing import Annotated, Any

import typer


def option(metavar: str, help: str) -> Any:
    """Return a flag that is named after its parameter. `metavar` stands for its value in `--help`."""
    return typer.Option(metavar=metavar, help=help)


def argument(metavar: str, help: str) -> Any:
    """Return a positional argument, which `--help` calls `metavar`."""
    return typer.Argument(metavar=metavar, help=help)


def hidden_option(*spellings: str) -> Any:
    """Return a flag that `--help` does not list."""
    return typer.Option(*spellings, hidden=True)


def repeats_option(default_if_noisy: int) -> Any:
    """Return the flag that says how often a study measures each program."""
    return option(
        "N", f"Measure each program this many times. Default: {default_if_noisy}, or 1 for an exact problem."
    )


AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
CampaignFolder = Annotated[str, argument("RUN", "The campaign's folder.")]
CampaignOrBench = Annotated[str, argument("RUN", "The folder of a campaign or of a bench.")]
ProblemName = Annotated[
    str, argument("PROBLEM", "The problem's folder or .py file, or a name that `evolve problems` lists.")
]
ProgramId = Annotated[
    int | None, argument("ID", "A program's id. The seed is program 1. Default: the best program.")
]
MovedProblem = Annotated[str | None, option("PATH", "Where the campaign's problem is now, if it has moved.")]
HumanRate = Annotated[
    float | None,
    option("DOLLARS", "What it costs to have a person improve the score by 1%. The horizon needs this."),
]

# The two studies, `revalidate` and `ablate`, take these.
StudyWorkers = Annotated[int | None, option("N", "Run this many evaluations at once.")]
StudyMaxCost = Annotated[
    str | None,
    option("DOLLARS", "Raise the campaign's total budget to this, if a scorer's calls need more money."),
]
StudyTaskModel = Annotated[
    str | None, option("NAME", "The task model. It is the campaign's own, and cannot change.")
]
StudyConfine = Annotated[
    bool | None,
    typer.Option(
        help="Whether candidates run in a sandbox. Default: as in the campaign.", show_default=False
    ),
]
