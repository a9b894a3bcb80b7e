"""How a program is shown in a prompt: in its own language, file by file, and within a limit on size."""

import difflib
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import takewhile
from random import Random

from evolve.core.records import MAIN, Program, Spec
from evolve.core.text import clip
from evolve.edits.blocks import MARKER, editable_text, lines_of, text_of
from evolve.edits.languages import has_braces, is_python, language
from evolve.prompts import hot_spots

ROOM_FOR_FILES = 60_000  # The most characters for the files of a program that has several.
ROOM_FOR_SUMMARY = 8_000  # The most characters for a list of files, or for how another program differs.
MOST_NAMES_IN_OUTLINE = 12
LONGEST_DIFFERENCE = 0.6  # An example is shown as a diff if that has at most this share of its length.
CONTEXT_LINES = 2
# Files are shown in order of interest. A file gets one point if a hint names it, one if it has changed, and
# a random amount up to this. The random part can outweigh both points, so every file has a chance.
RANDOM_INTEREST = 2.5

# This finds the name that a line defines: a Python function or class, or a function in a language like C.
_DEFINITION = re.compile(
    r"\n(?:(?:async )?def |class |\w[^(;=\n]{,80}?[ *](?=\w{1,80}\([^;\n]{,200}[{)]\n))(\w+)"
)


def fenced(code: str, language: str = "python") -> str:
    """Return code in a fence that is longer than any inside it, so that the code cannot close it."""
    longest_inside = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest_inside + 1)
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def show_program(program: Program, spec: Spec, rng: Random, room: int = ROOM_FOR_FILES) -> str:
    """Return the program that is to be changed. Files for which there is no room are only named."""
    files = program.files
    if len(files) == 1:
        [(name, text)] = files.items()
        return _show_file(name, text)

    shown = hot_spots.choose(files, spec.seed_files, program.feedback, rng, room)
    shown = shown or _sample_of_files(program, spec, rng, room)
    parts = [_show_file(name, shown[name], is_part=shown[name] != files[name]) for name in sorted(shown)]
    hidden = sorted(files.keys() - shown.keys())
    if hidden:
        outlines = [_name_and_definitions(name, files[name]) for name in hidden]
        parts.append(f"Its other files, which are not shown:\n\n{_show_list(outlines)}")
    return "\n\n".join(parts)


def _sample_of_files(program: Program, spec: Spec, rng: Random, room: int) -> dict[str, str]:
    """Return the text to show of as many files as there is room for."""
    files = program.files
    shown: dict[str, str] = {}
    for name in _by_interest(program, spec, rng):
        if len(files[name]) <= room:
            shown[name] = files[name]
            room -= len(files[name])
        elif not shown:
            shown[name] = _excerpt(files[name], room, rng)
            room = 0
    return shown


def _by_interest(program: Program, spec: Spec, rng: Random) -> list[str]:
    """Return a program's file names in a random order that favours those that seem to matter."""
    seed_files = spec.seed_files
    hints = f"{spec.description} {program.feedback}"

    def interest(name: str) -> float:
        is_mentioned = name.rpartition("/")[2] in hints
        has_changed = program.files[name] != seed_files.get(name)
        return int(is_mentioned) + int(has_changed) + RANDOM_INTEREST * rng.random()

    # The names are sorted first, so that each gets the same random number whatever order they came in.
    return sorted(sorted(program.files), key=interest, reverse=True)


def show_example(example: Program, parent: Program) -> str:
    """Return another program's editable code, or how it differs from the parent if that is far shorter."""
    diff = _difference(parent.files, example.files)
    if len(example.files) == 1:
        [(name, text)] = example.files.items()
        code = editable_text(text)
        if not diff or len(diff) > LONGEST_DIFFERENCE * len(code):
            return fenced(code, language(name).fence)
    else:
        diff = clip(diff, ROOM_FOR_SUMMARY)
    return f"How it differs from the current program:\n\n{fenced(diff, 'diff')}"


def _difference(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Return a unified diff between two sets of files."""
    changed = [name for name in sorted({*old, *new}) if old.get(name) != new.get(name)]
    return "".join(_file_difference(name, old.get(name, ""), new.get(name, "")) for name in changed)


@lru_cache(16)  # Prompt after prompt shows the same few programs.
def _file_difference(name: str, old: str, new: str) -> str:
    """Return one file's part of a diff. It has no line numbers, since the prompt's code has none."""
    old_lines = lines_of(old)
    new_lines = lines_of(new)
    # difflib is slow, so it is not given the lines that the two have in common at either end.
    for _ in range(2):
        pairs = zip(old_lines, new_lines, strict=False)
        common = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        start = max(0, common - CONTEXT_LINES)
        old_lines = old_lines[start:][::-1]
        new_lines = new_lines[start:][::-1]
    lines = difflib.unified_diff(old_lines, new_lines, name, name, n=CONTEXT_LINES, lineterm="")
    return text_of(["@@" if line.startswith("@@") else line for line in lines])


def rules(spec: Spec, for_agent: bool = False) -> str:
    """Return what the system message says may change. It is empty for one file with no markers."""
    files = spec.seed_files
    parts = []
    marked = [name for name, text in files.items() if MARKER.search(text)]
    if marked:
        start = language(marked[0]).marker("START")
        end = language(marked[0]).marker("END")
        where = "In a file that has them, only" if len(marked) < len(files) else "Only"
        parts.append(f"{where} the code between `{start}` and `{end}` may change. Put new imports there too.")
    if len(files) > 1 and not for_agent:
        parts.append(
            "The program has several files. Put a file's path on a line of its own before each "
            "SEARCH/REPLACE block or code block that is meant for it. One reply may change several files."
        )
    if spec.reference:
        parts.append(f"These files are there too, and cannot be changed:\n\n{_show_list(spec.reference)}")
        parts += [_show_file(name, text) for name, text in spec.reference.items() if text]
    return "\n\n".join(parts)


def rewriting(spec: Spec) -> str:
    """Return the words that follow "give" where a model is asked for new code and not for a diff."""
    name, *others = spec.seed_files
    if others:
        return "the whole of each function that you change or add, in one code block for each file"
    if is_python(name):
        return "the whole of each function that you change or add, in one Python code block"
    if has_braces(name):
        return "the whole of each function that you change or add, in one code block"
    return f"the whole of the new {name}, in one code block"


def _show_file(name: str, text: str, is_part: bool = False) -> str:
    code = fenced(text, language(name).fence)
    if name == MAIN:
        return code
    heading = f"{name} (a part)" if is_part else name
    return f"{heading}\n{code}"


def _excerpt(text: str, room: int, rng: Random) -> str:
    """Return whole lines from a random place in a file's editable code, up to `room` characters."""
    text = editable_text(text)
    position = rng.randrange(max(1, len(text) - room))
    line_start = text.rfind("\n", 0, position) + 1
    lines = lines_of(text[line_start : line_start + room])
    return text_of(lines[:-1])  # The last line may have been cut short.


def _name_and_definitions(name: str, text: str) -> str:
    defined = _DEFINITION.findall(f"\n{text}")
    if not defined:
        return name
    return f"{name}: {', '.join(defined[:MOST_NAMES_IN_OUTLINE])}"


def _show_list(lines: Iterable[str]) -> str:
    return fenced(clip("\n".join(lines), ROOM_FOR_SUMMARY), "text")
