"""Choose the code to show from a profile, which is feedback whose lines end as in `src/lexer.py:107 scan`."""

import re
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from evolve.edits.blocks import lines_of, text_of
from evolve.edits.languages import language

SMALL_PROGRAM = 8_000  # A program of fewer characters than this is shown whole, whatever its profile says.
SMALL_FILE = 4_000  # A file that is not in the profile has a chance of being shown only if it is this small.
LARGEST_SHARE = 0.4  # A file that would take more than this share of the room is cut down to its hot spots.
LINES_OF_HEAD = 30  # The start of a file is shown with its hot spots, since it has the imports.
MOST_LINES_OF_FUNCTION = 400

_HOT_SPOT = re.compile(r"(?m)^ *\d+%[ \d%]* (?P<file>\S.*?):(?P<line>\d{1,9}) (?P<function>.+)$")


class HotSpot(NamedTuple):
    file: str
    line: int
    function: str


def choose(
    files: Mapping[str, str], seed_files: Mapping[str, str], feedback: str | None, rng: Random, room: int
) -> dict[str, str]:
    """Return the text to show of each chosen file, or nothing if no profile applies.

    The profile's files come first, in its order. Those that have changed follow, and then one other.
    """
    spots = [HotSpot(file, int(line), name) for file, line, name in _HOT_SPOT.findall(feedback or "")]
    spots = [spot for spot in spots if spot.file in files]
    if not spots or sum(map(len, files.values())) <= min(room, SMALL_PROGRAM):
        return {}
    largest = LARGEST_SHARE * room
    # A file whose only cost is that of importing it is a table or the like, so it counts as unused.
    hot = [spot.file for spot in spots if spot.function != "<module>" or len(files[spot.file]) <= SMALL_FILE]
    changed = [name for name in sorted(files) if files[name] != seed_files.get(name)]
    small = [name for name in sorted(files) if len(files[name]) <= SMALL_FILE and name not in hot]

    shown = {}
    for name in dict.fromkeys([*hot, *changed, *rng.sample(small, min(1, len(small)))]):
        text = files[name]
        if len(text) > min(room, largest):
            text = _hot_parts(name, text, [spot for spot in spots if spot.file == name], room)
        if text:
            shown[name] = text
            room -= len(text)
    return shown if hot else {}


def _hot_parts(name: str, text: str, spots: list[HotSpot], room: int) -> str:
    """Return the hot functions of a file that fit, and its start. A comment marks each gap."""
    lines = lines_of(text)
    functions = [_function_around(lines, spot) for spot in spots if spot.function != "<module>"]
    kept: set[int] = set()
    gap = language(name).comment.format("...")
    for span in [*functions, range(min(LINES_OF_HEAD, len(lines)))] if functions else ():
        size = len(gap) + sum(len(lines[index]) + 1 for index in span if index not in kept)
        if size < room:
            kept.update(span)
            room -= size + 1
    parts = []
    for index in sorted(kept):
        if index and index - 1 not in kept:
            parts.append(gap)
        parts.append(lines[index])
    return text_of(parts) if parts else ""


def _function_around(lines: list[str], spot: HotSpot) -> range:
    """Return the indexes of a function's lines. It ends where the indentation returns to that of its name."""
    at = min(max(spot.line, 1), len(lines)) - 1
    name = re.escape(re.split(r"[.:]", spot.function.partition("<")[0] or spot.function)[-1])
    above = range(at, max(-1, at - MOST_LINES_OF_FUNCTION), -1)
    naming = [index for index in above if re.search(rf"\b{name}\b", lines[index])]
    start = at
    if naming and not re.match(r"\s*(@|(async )?def )", lines[at]):
        # A recursive call names the function too, but lies further in than its definition does.
        start = min(naming, key=lambda index: _indent(lines[index]))
    end = start + 1
    while end < min(len(lines), start + MOST_LINES_OF_FUNCTION):
        line = lines[end].strip()
        goes_on = not line or line[0] in "{)#" or lines[end - 1].lstrip().startswith("@")
        if not goes_on and _indent(lines[end]) <= _indent(lines[start]):
            return range(start, end + line.startswith(("}", "end")))
        end += 1
    return range(start, end)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
