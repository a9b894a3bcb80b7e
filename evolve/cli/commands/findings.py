"""`evolve findings` writes campaigns up, or checks the figures of a write-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import evolve
from evolve.cli.arguments import AsJson, MovedProblem, StudyWorkers, argument, option, repeats_option
from evolve.cli.output import Data, print_result
from evolve.cli.questions import cost_lines, model_flags


@model_flags(
    model="The model that writes the prose. Default: none, which gives a plain write-up.",
    judge="The model that reviews the draft. Default: the one that wrote it.",
)
def findings(
    runs: Annotated[list[str], argument("RUN", "The folders of one or more campaigns.")],
    out: Annotated[Path, option("DIR", "The folder to write to.")] = Path("findings"),
    format: Annotated[
        str, option("NAME", "markdown, latex for a short paper, or pr for a pull request with its patch.")
    ] = "markdown",
    check: Annotated[
        Path | None, option("FILE", "Write nothing, but work out every figure in this write-up again.")
    ] = None,
    experiments: Annotated[
        bool | None,
        typer.Option(
            help="Whether changes are undone and measured. "
            "Default: yes, unless that costs money or the changes are very many.",
            show_default=False,
        ),
    ] = None,
    repeats: Annotated[int | None, repeats_option(20)] = None,
    workers: StudyWorkers = None,
    problem: MovedProblem = None,
    references: Annotated[
        Path | None, option("FILE", "List the references in this file, one a line.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier write-up.")] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Write campaigns up, with every figure traced.

    The write-up has the result, what each change was worth, what failed, the cost and the threats to
    validity. With --check, the exit status is 1 if a figure has been altered or no longer holds.
    """
    if check:
        checked = evolve.check_findings(runs, check)
        print_result(checked, as_json, _check_lines)
        raise typer.Exit(0 if checked["holds"] else 1)
    data = evolve.findings(
        runs,
        out,
        format=format,
        experiments=experiments,
        repeats=repeats,
        workers=workers,
        problem=problem,
        references=references,
        overwrite=overwrite,
        **flags,
    )
    print_result(data, as_json, _lines)


def _lines(data: Data) -> Iterator[str]:
    yield f"The write-up is in {data['path']}."
    if others := data["files"][1:]:
        yield f"Beside it: {', '.join(others)}."
    for campaign in data["campaigns"]:
        for refusal in campaign["refusals"]:
            yield f"Refused in a draft: {refusal}"
        if marks := [explanation["mark"] for explanation in campaign["explanations"]]:
            yield f"The model's explanations are {', '.join(marks)}."
    yield from data["notes"]
    if data["cost"]:
        yield from cost_lines(data)


def _check_lines(data: Data) -> Iterator[str]:
    for problem in data["problems"]:
        start = f'Line {problem["line"]} has "{problem["written"]}"'
        if problem["key"] is None:
            yield f"{start}, a number that refers to nothing."
        elif problem["now"] is None:
            yield f"{start}, but the campaign has no figure {problem['key']}."
        else:
            yield f'{start}, but {problem["key"]} is "{problem["now"]}".'
    for name in data["altered_files"]:
        yield f"{name} is not what the campaign gives."
    if data["holds"]:
        yield f"All {data['figures']} figures hold."
