"""Take a model's reply apart: its final answer, and the SEARCH/REPLACE blocks or the code in that."""

import re
import textwrap
from dataclasses import dataclass, field

from evolve.core.errors import BadEdit
from evolve.edits.blocks import indent_width, lines_of, text_of

_TAG = r"(?:think|thinking|thought|reasoning)>"
# A tag counts only at the edge of a line, so that code may mention one.
_THOUGHT_ENDS = re.compile(rf"^[ \t]*</{_TAG}|</{_TAG}(?=[ \t]*(?:$|```|<<<))", re.MULTILINE | re.IGNORECASE)
_THOUGHT_STARTS = re.compile(rf"^[ \t]*<{_TAG}", re.MULTILINE | re.IGNORECASE)

_SEARCH_LINE = re.compile(r"<{3,} ?SEARCH>?", re.IGNORECASE)
_DIVIDER_LINE = re.compile(r"={3,}")
REPLACE_LINE = re.compile(r">{3,} ?REPLACE", re.IGNORECASE)

FENCE_LINE = re.compile(r"(?P<ticks>`{3,}+|~{3,}+) *+(?P<language>[^`\s]*+)[^`]*+")
_CONTENT_INDENT = 4  # A fence line that is indented this much further than the opening one is content.
# A fence in one of these languages holds a command, output or data that explains the answer.
NOT_CODE = {"bash", "sh", "shell", "console", "json", "output", "yaml", "toml", "math", "latex"}
PATCH_LANGUAGES = ("diff", "patch", "udiff")
_STARTS_LIKE_PYTHON = re.compile(r'(async +)?def |class |import |from \S+ import |@|#|"""|[\w.]+ *[:=]')


@dataclass(frozen=True)
class Hunk:
    """A SEARCH/REPLACE block: the lines to find, and the lines to put in their place."""

    search: list[str]
    replace: list[str]


@dataclass
class Fence:
    """A fenced piece of code in Markdown."""

    ticks: str  # The backticks or tildes that opened it.
    indent: int
    language: str
    lines: list[str] = field(default_factory=list)

    def is_closed_by(self, fence_line: re.Match[str], indent: int) -> bool:
        """Return whether this match of FENCE_LINE, on a line with this indentation, ends the fence."""
        if self.language in PATCH_LANGUAGES and indent == self.indent + 1:
            return False  # It is a line of context.
        return (
            fence_line["ticks"].startswith(self.ticks)
            and not fence_line["language"]
            and indent < self.indent + _CONTENT_INDENT
        )


def final_answer(reply: str) -> list[str]:
    """Return the lines that are left once the model's reasoning is set aside."""
    text = reply.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    after_thoughts = _THOUGHT_ENDS.split(text)[-1]
    before_unfinished_thought = _THOUGHT_STARTS.split(after_thoughts)[0]
    return lines_of(before_unfinished_thought)


def find_hunks(lines: list[str], first_number: int = 1) -> list[Hunk]:
    """Return the SEARCH/REPLACE blocks, or raise BadEdit if any one is malformed.

    An error message numbers the blocks from `first_number`.
    """
    hunks: list[Hunk] = []
    number = first_number
    body: list[str] | None = None  # The lines so far of the block that is open.
    for line in lines:
        if "<<<" in line and _SEARCH_LINE.fullmatch(line.strip()):
            if body is not None:
                raise no_replace_line(number)
            body = []
        elif ends_hunk(line):
            if body is None:
                raise no_search_line(number)
            hunks.append(_split_at_divider(body, number))
            number += 1
            body = None
        elif body is not None:
            body.append(line)
    if body is not None:
        raise no_replace_line(number)
    return hunks


def ends_hunk(line: str) -> bool:
    """Return whether this is a REPLACE line, even with the backticks that close a fence after it."""
    return ">>>" in line and bool(REPLACE_LINE.fullmatch(line.strip().rstrip("`")))


def no_search_line(number: int) -> BadEdit:
    return BadEdit(f"block {number} has no <<<<<<< SEARCH line")


def no_replace_line(number: int) -> BadEdit:
    return BadEdit(f"block {number} has no >>>>>>> REPLACE line")


def _split_at_divider(body: list[str], number: int) -> Hunk:
    """Return the hunk whose two halves lie before and after the ======= line."""
    dividers = [index for index, line in enumerate(body) if _DIVIDER_LINE.fullmatch(line.strip())]
    if (
        len(dividers) > 1
    ):  # A docstring may underline a heading with equals signs, so only a line of exactly seven counts.
        dividers = [index for index in dividers if body[index].rstrip() == "======="]
    if len(dividers) != 1:
        raise BadEdit(f"block {number} needs exactly one ======= line")
    divider = dividers[0]
    return Hunk(_without_fence(body[:divider]), _without_fence(body[divider + 1 :]))


def _without_fence(half: list[str]) -> list[str]:
    """Return one half of a hunk without the fence that a model may have put around it."""
    is_fenced = len(half) >= 2 and all(FENCE_LINE.fullmatch(line.strip()) for line in (half[0], half[-1]))
    return half[1:-1] if is_fenced else half


def find_snippets(lines: list[str]) -> list[str]:
    """Return the code in each fence. With no fence, return all from the first line that looks like Python."""
    fences = _find_fences(lines)
    if fences:
        return [dedented(fence.lines) for fence in fences if fence.language not in NOT_CODE]
    for index, line in enumerate(lines):
        if _STARTS_LIKE_PYTHON.match(line.lstrip()):
            return [dedented(lines[index:])]
    return [""]


def _find_fences(lines: list[str]) -> list[Fence]:
    """Return the fences in these lines. The last one need not be closed."""
    fences: list[Fence] = []
    open_fence = None
    for line in lines:
        fence_line = FENCE_LINE.fullmatch(line.strip())
        if open_fence is None:
            if fence_line:
                open_fence = Fence(fence_line["ticks"], indent_width(line), fence_line["language"].lower())
                fences.append(open_fence)
        elif fence_line and open_fence.is_closed_by(fence_line, indent_width(line)):
            open_fence = None
        else:
            open_fence.lines.append(line)
    return fences


def dedented(lines: list[str]) -> str:
    """Return the lines as text, without the indentation that all of them share."""
    return textwrap.dedent(text_of(lines))
