"""Set up a fresh folder of the sandbox for a program, and read back what a tool reported there."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from evolve.core.problem import Context

Files = Mapping[str, str | bytes]

REPORT = "_evolve_report"  # Each process of a command adds a line of JSON to this file.
_LONGEST_REPORT = 2**23  # This is in bytes.
# Getting a module's code writes its bytecode and runs none of it. This starts sooner than `compileall` does.
_COMPILE = """
import sys
from importlib.machinery import SourceFileLoader
for path in sys.stdin.read().splitlines():
    try:
        SourceFileLoader("module", path).get_code("module")
    except (OSError, SyntaxError, ValueError):
        pass
"""
_INSIDE = Path(__file__).parent / "inside"


@cache
def source_of_tool(name: str) -> str:
    return (_INSIDE / name).read_text(encoding="utf-8")


def python_tool(name: str, program: Files, plan: Mapping[str, Any]) -> dict[str, str]:
    """Return the files that make every Python process of a command start this tool from `inside/`."""
    return {
        "sitecustomize.py": source_of_tool("start.py"),
        "_evolve_tool.py": source_of_tool(name),
        "_evolve_plan.json": json.dumps({**plan, "editable": sorted(program)}),
    }


def prepare(context: Context, files: Files, build: str | None, modules: Sequence[str] = ()) -> None:
    """Start a fresh folder with these files, and run the build there.

    The Python `modules` are compiled too, since their users do not pay for that on every run either.
    """
    if build or not modules:
        context.command(build or ["true"], files=files, check=True, quiet=True)
    if modules:
        command = ["python", "-I", "-S", "-c", _COMPILE]
        context.command(command, input="\n".join(modules), files=None if build else files, quiet=True)


def read_file(context: Context, name: str) -> str:
    """Return the start of a file that a command wrote, which is empty if there is no such file."""
    text: str = context.command(["head", "-c", str(_LONGEST_REPORT), name], quiet=True).stdout
    return text


def read_reports(context: Context) -> list[dict[str, Any]]:
    reports = []
    for line in read_file(context, REPORT).splitlines():
        with suppress(ValueError, RecursionError):
            reports.append(json.loads(line))
    return reports


def imported_modules(context: Context) -> list[str]:
    """Return the Python files of the folder that its commands have imported, as their bytecode shows."""
    compiled = context.command(["find", ".", "-path", "*/__pycache__/*.pyc"], quiet=True).stdout.splitlines()
    return sorted(
        {str(Path(file).parents[1] / f"{Path(file).name.partition('.')[0]}.py") for file in compiled}
    )
