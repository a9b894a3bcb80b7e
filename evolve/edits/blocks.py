"""Editable blocks. The text between a pair of markers may change, and the rest of the file is frozen."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evolve.core.errors import BadEdit

START = "EVOLVE-BLOCK-START"
END = "EVOLVE-BLOCK-END"
_COMMENT_SIGN = r"""(?:[^\w\s"'`]{1,8}|(?:['"]|REM|C|dnl)[ \t])"""  # This opens a comment in any language.
MARKER = re.compile(
    rf"^[ \t]*{_COMMENT_SIGN}[ \t]*EVOLVE[-_]BLOCK[-_](START|END)\b.*", re.MULTILINE | re.IGNORECASE
)


def lines_of(text: str) -> list[str]:
    """Return the lines as Python counts them. `splitlines` would also break at a form feed in a string."""
    return text.removesuffix("\n").split("\n") if text else []


def text_of(lines: list[str]) -> str:
    """Join the lines, with a line break after each."""
    return "\n".join([*lines, ""])


def indent_width(line: str) -> int:
    return len(line) - len(line.lstrip())


def without_markers(lines: list[str]) -> list[str]:
    return [line for line in lines if not MARKER.match(line)]


def editable(lines: list[str]) -> list[range]:
    """Return the line indices of each block. A program with no markers is one block.

    Raise BadEdit if the markers do not come in pairs.
    """
    blocks = []
    open_marker = None  # The index of the START marker whose END has not come yet.
    for index in _lines_that_may_be_markers(lines):
        marker = MARKER.match(lines[index])
        if not marker:
            continue
        if marker[1].upper() == "START":
            if open_marker is not None:
                break  # The earlier START has no END, which is reported below.
            open_marker = index
        elif open_marker is None:
            raise BadEdit(f"the {END} on line {index + 1} has no {START} before it")
        else:
            blocks.append(range(open_marker + 1, index))
            open_marker = None
    if open_marker is not None:
        raise BadEdit(f"the {START} on line {open_marker + 1} has no {END} after it")
    return blocks or [range(len(lines))]


def _lines_that_may_be_markers(lines: list[str]) -> Iterator[int]:
    """Yield the index of each line that has a marker's first word. This is far quicker than the pattern."""
    text = "\n".join(lines).lower()
    index = 0
    line_start = 0
    while line_start >= 0 and (found := text.find("evolve", line_start)) >= 0:
        index += text.count("\n", line_start, found)
        yield index
        line_start = text.find("\n", found)


def frozen(lines: list[str]) -> list[list[str]]:
    """Return the lines before, between and after the blocks, with the markers."""
    parts = []
    start = 0
    for block in editable(lines):
        parts.append(lines[start : block.start])
        start = block.stop
    parts.append(lines[start:])
    return parts


@lru_cache(16)  # Prompt after prompt shows the same few programs as examples.
def editable_text(source: str) -> str:
    """Return the text of the blocks, with a blank line between one block and the next."""
    lines = lines_of(source)
    return "\n".join(text_of(lines[block.start : block.stop]) for block in editable(lines))


def touches_block(span: range, blocks: list[range]) -> bool:
    """Return whether the first or the last of these lines lies in a block."""
    return any(span[0] in block or span[-1] in block for block in blocks)


def with_lines_replaced(lines: list[str], span: range, replacement: list[str]) -> list[str]:
    return lines[: span.start] + replacement + lines[span.stop :]
