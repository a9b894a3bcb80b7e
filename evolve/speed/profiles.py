"""Profile a program on the benchmark, and say in which of its editable functions the time goes.

The profile becomes the program's feedback, from which `prompts/hot_spots.py` chooses the code to show.
"""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from evolve.core.problem import Context
from evolve.edits.languages import language
from evolve.speed import folders
from evolve.speed.workloads import Workload

MOST_FUNCTIONS = 12
SMALLEST_SHARE = 0.01
_MOST_BINARIES = 8
_NATIVE_LANGUAGES = {"c", "cpp", "rust", "fortran", "zig"}
_COMPILERS = ("cc", "gcc", "clang", "c++", "g++", "clang++", "gfortran")
# This stands in for each compiler. With version 5 of DWARF, some releases of addr2line name the wrong file.
_WITH_DEBUGGING = '#!/bin/sh\nPATH=${PATH#*:}\nexec "${0##*/}" "$@" -gdwarf-4\n'
_SAMPLES = "_evolve_samples"
_FUNCTION_NAME = re.compile(r"[\w<>:.$~ ]{1,80}")


class Function(NamedTuple):
    file: str
    line: int
    name: str


# A sample is a stack of functions, innermost first, and the amount of time for which it stands.
Sample = tuple[list[Function], float]


def profile(context: Context, workload: Workload) -> str | None:
    """Return a table of the functions that take the most time, or None if there is no way to find them."""
    languages = {language(name).fence for name in context.files}
    tables = []
    if "python" in languages:
        tables.append(table(_sample_python(context, workload)))
    if languages & {"javascript", "typescript"}:
        tables.append(table(_sample_node(context, workload)))
    if languages & _NATIVE_LANGUAGES:
        tables.append(table(_sample_native(context, workload)))
    return "\n\n".join(filter(None, tables)) or None


def table(samples: list[Sample]) -> str | None:
    """Return the samples as text. Time in a library counts for the editable function that called it."""
    whole = sum(amount for _, amount in samples)
    own: defaultdict[Function, float] = defaultdict(float)
    with_calls: defaultdict[Function, float] = defaultdict(float)
    for stack, amount in samples:
        for function in stack[:1]:
            own[function] += amount
        for function in set(stack):
            with_calls[function] += amount
    # A function that does little itself may still be the one that makes too many calls.
    ranked = sorted(with_calls, key=lambda function: (-own[function] - with_calls[function] / 10, function))
    shown = [function for function in ranked if with_calls[function] >= SMALLEST_SHARE * whole > 0]
    if not shown:
        return None
    lines = ["Where the benchmark's time goes:", " own  with calls"]
    for function in shown[:MOST_FUNCTIONS]:
        shares = f"{own[function] / whole:4.0%}  {with_calls[function] / whole:4.0%}"
        lines.append(f"{shares}        {function.file}:{function.line} {function.name}")
    return "\n".join(lines)


def _time_limit(workload: Workload) -> float:
    return 10 + 10 * workload.seed_seconds


def _sample_python(context: Context, workload: Workload) -> list[Sample]:
    tool = folders.python_tool("sampler.py", context.files, {})
    modules = workload.modules_to_compile(context.files, context.original)
    folders.prepare(context, {**context.files, **tool}, workload.build, modules)
    context.command(workload.command, timeout=_time_limit(workload), quiet=True)
    return list(_reported_samples(context))


def _sample_node(context: Context, workload: Workload) -> list[Sample]:
    tool = {"_evolve_tool.cjs": folders.source_of_tool("sampler.cjs")}
    folders.prepare(context, {**context.files, **tool}, workload.build)
    options = 'export NODE_OPTIONS="--require \\"$PWD/_evolve_tool.cjs\\""'
    context.command(f"{options}\n{workload.command}", timeout=_time_limit(workload), quiet=True)
    return list(_reported_samples(context))


def _reported_samples(context: Context) -> Iterator[Sample]:
    """Yield the samples that a tool reported. The candidate could have written anything in their place."""
    for report in folders.read_reports(context):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            for frames, amount in report["stacks"]:
                stack = [Function(str(file), int(line), str(name)) for file, line, name in frames]
                if math.isfinite(amount) and amount > 0:
                    yield _editable_part(stack, context.files), float(amount)


def _editable_part(stack: list[Function], program: Mapping[str, str]) -> list[Function]:
    return [each for each in stack if each.file in program and _FUNCTION_NAME.fullmatch(each.name)]


def _sample_native(context: Context, workload: Workload) -> list[Sample]:
    """Build the program with debugging information, and run it with `inside/sampler.c` loaded."""
    tool = {f"_evolve_bin/{name}": _WITH_DEBUGGING for name in _COMPILERS}
    tool["_evolve_tool.c"] = folders.source_of_tool("sampler.c")
    make_tool = "cc -shared -fPIC -o _evolve_tool.so _evolve_tool.c -ldl -lrt && pwd -P"
    made = context.command(make_tool, files={**context.files, **tool}, quiet=True)
    if made.status:
        return []
    folder = made.stdout.strip()
    debugging = 'export PATH="$PWD/_evolve_bin:$PATH" CARGO_PROFILE_RELEASE_DEBUG=1'
    if workload.build and context.command(f"{debugging}\n{workload.build}", quiet=True).status:
        return []
    variables = {"LD_PRELOAD": f"{folder}/_evolve_tool.so", "EVOLVE_SAMPLES": f"{folder}/{_SAMPLES}"}
    context.command(
        f"{debugging}\n{workload.command}", env=variables, timeout=_time_limit(workload), quiet=True
    )

    stacks = []
    for line in folders.read_file(context, _SAMPLES).splitlines():
        words = line.split("\t")
        frames = zip(words[::2], words[1::2], strict=False)
        stacks.append([(file, offset) for file, offset in frames if _is_built_here(file, folder)])
    functions = _functions_at(context, {frame for stack in stacks for frame in stack}, folder)
    samples = [[function for frame in stack for function in functions.get(frame, ())] for stack in stacks]
    return [(stack, 1.0) for stack in _with_one_line_each(samples)]


def _is_built_here(file: str, folder: str) -> bool:
    return file.isprintable() and os.path.join(folder, file).startswith(f"{folder}/")


def _functions_at(
    context: Context, frames: set[tuple[str, str]], folder: str
) -> dict[tuple[str, str], list[Function]]:
    """Return the editable functions at each offset in a binary. Inlining may put several at one offset."""
    functions = {}
    for binary in sorted({file for file, _ in frames})[:_MOST_BINARIES]:
        offsets = sorted(offset for file, offset in frames if file == binary)
        command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", binary]
        printed = context.command(command, input="\n".join(offsets), quiet=True).stdout
        answers = re.split(r"(?m)^0x[0-9a-f]+\n", printed)
        for offset, answer in zip(offsets, answers[1:], strict=False):
            stack = [
                Function(
                    os.path.relpath(os.path.join(folder, file), folder), int(line), name.partition("(")[0]
                )
                for name, file, line in re.findall(r"(?m)^(.+)\n(.+):(\d{1,9})\b.*$", answer)
            ]
            functions[binary, offset] = _editable_part(stack, context.files)
    return functions


def _with_one_line_each(stacks: list[list[Function]]) -> list[list[Function]]:
    """Return the stacks with every function at its busiest line, so that its samples are counted together."""
    busiest: dict[tuple[str, str], Function] = {}
    for function, _ in Counter(function for stack in stacks for function in stack).most_common():
        busiest.setdefault((function.file, function.name), function)
    return [[busiest[function.file, function.name] for function in stack] for stack in stacks]
