"""`evolve new` writes a problem to start from."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evolve.cli.arguments import AsJson, argument, option
from evolve.cli.output import Data, complain, print_result, write_new_files
from evolve.core.errors import UsageError

if TYPE_CHECKING:
    from evolve.cli.speed_problem import SpeedProblem

STARTER = Path(__file__).parents[1] / "starter"
MOST_FILES_LISTED = 10


def new(
    folder: Annotated[
        Path | None,
        argument("DIR", "The folder to write. With --from, the default is that folder's name plus -speed."),
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="The folder of the code to make faster.")
    ] = None,
    test: Annotated[str | None, option("CMD", "With --from: a command that must keep passing.")] = None,
    bench: Annotated[str | None, option("CMD", "With --from: the command to time.")] = None,
    build: Annotated[
        str | None,
        option("CMD", "With --from: a command that runs before each of the others, and is not timed."),
    ] = None,
    holdout: Annotated[
        str | None,
        option(
            "CMD",
            "With --from: a second benchmark, which the search never sees and on which the gain is "
            "confirmed. Default: the benchmark with other sizes and random seeds.",
        ),
    ] = None,
    python: Annotated[
        Path | None,
        option(
            "PATH",
            "With --from: the interpreter or virtual environment for the commands. Default: the project's "
            "own virtual environment, or else the active one, or else evolve's.",
        ),
    ] = None,
    editable: Annotated[
        list[str] | None,
        option(
            "PATTERN",
            "With --from: the files that may change, as a pattern like those in .gitignore. May be given "
            "more than once. Default: the files with EVOLVE-BLOCK markers, or else a guess.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a problem to start from.

    By default it is a small working example. With --from, --test and --bench it is a problem that makes
    your own code faster.
    """
    found: Data = {}
    if source and test and bench and test.strip() and bench.strip():
        from evolve.cli.speed_problem import Request, SpeedProblem

        folder = folder or Path(f"{source.resolve().name}-speed")
        if (folder / "problem.py").exists():
            raise UsageError(f"{folder / 'problem.py'} exists already; choose another folder.")
        holdout = holdout if holdout and holdout.strip() else None
        if holdout and holdout.split() == bench.split():
            raise UsageError("--holdout is the same as --bench; give it inputs that the search never sees.")
        problem = SpeedProblem(Request(source, test, bench, build, holdout, python, editable or ()), folder)
        if not as_json:
            complain("Trying the tests and the benchmark in the sandbox, a few times each.")
        problem.probe()
        files = {
            folder / name: text.encode(errors="backslashreplace") for name, text in problem.files().items()
        }
        found = _what_was_found(problem)
    elif source or test or bench or build or holdout or python or editable:
        raise UsageError("A problem for your own code needs all of --from DIR, --test CMD and --bench CMD.")
    elif folder:
        files = {folder / file.name: file.read_bytes() for file in sorted(STARTER.glob("*.py"))}
    else:
        raise UsageError("Name a folder for the problem, as in `evolve new my-problem`.")

    write_new_files(folder, files)
    print_result({"path": str(folder), "files": [str(path) for path in files], **found}, as_json, _lines)


def _what_was_found(problem: "SpeedProblem") -> Data:
    findings = problem.findings
    return {
        "editable": problem.editable,
        "python": str(problem.python) if problem.python else None,
        "failure": problem.failure,
        "compares_output": findings.compares_output,
        "compares_returns_of": findings.functions,
        "recording_is_costly": findings.recording_is_costly,
        "planted": findings.planted,
        "holdout": findings.holdout,
        "holdout_is_derived": findings.holdout_is_derived,
    }


def _lines(data: Data) -> Iterator[str]:
    """Yield what was written, and the commands to try next."""
    folder = shlex.quote(data["path"])
    run_command = f"evolve run {folder}"
    yield f"Wrote {' and '.join(data['files'])}."
    if "editable" in data:
        yield f"These may change: {_listed(data['editable'])}."
        if data["python"]:
            yield f"The commands use the Python of {data['python']}."
        yield from _checks(data)
        run_command += " --model NAME"
    yield f"Try `evolve check {folder}`, then `{run_command}`."


def _checks(data: Data) -> Iterator[str]:
    """Yield how a speed problem checks its children, and what to add where it cannot."""
    if data["failure"]:
        yield f"The commands do not yet run in the sandbox. {data['failure']}"
        yield (
            "Mend that, remove the folder and run this again. If the cure lies in problem.py, such as an "
            "entry of files=, fill in planted= and holdout= there too."
        )
        return
    compared = ["what the benchmark prints"] if data["compares_output"] else []
    if data["compares_returns_of"]:
        compared.append(f"the results of {_listed(data['compares_returns_of'])}")
    yield f"A child must match the seed in {', and in '.join(compared)}."
    if data["recording_is_costly"]:
        yield (
            "Recording those results takes most of the run, which makes a speed-up look smaller. If the "
            "benchmark prints a checksum of them all, you can set compare_returns=False."
        )
    if data["planted"]:
        yield f"It must pass the tests, and fail them when a fault is planted in {data['planted'][0]}."
    else:
        yield "No fault could be planted in the tests, so nothing proves that they run. Fill in planted=."
    if data["holdout_is_derived"]:
        yield "The gain is confirmed on the benchmark with other numbers in it, which the search never sees."
    elif data["holdout"]:
        yield f"The gain is confirmed on `{data['holdout']}`, which the search never sees."
    else:
        yield (
            "No change to the benchmark's numbers gave it new inputs, so there is no holdout, and no gain "
            "will be called confirmed. Add --holdout CMD."
        )


def _listed(names: list[str]) -> str:
    listed = ", ".join(names[:MOST_FILES_LISTED])
    if len(names) > MOST_FILES_LISTED:
        listed += f" and {len(names) - MOST_FILES_LISTED} more"
    return listed
