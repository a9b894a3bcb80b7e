"""Split a reply into its SEARCH/REPLACE blocks, its patches and its fenced code, each with its file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from evolve.edits.blocks import indent_width
from evolve.edits.languages import is_code
from evolve.edits.replies import (
    FENCE_LINE,
    REPLACE_LINE,
    Fence,
    Hunk,
    dedented,
    ends_hunk,
    find_hunks,
    no_replace_line,
    no_search_line,
)
from evolve.edits.unified import is_patch, read_patch, with_patches_fenced

# A heading is a line that holds only a name, in whatever decoration.
_HEADING = re.compile(
    r"[\s#*`=>\"'\[-]*+(?://\s|/\*)?[\s`]*+"  # It may open as a Markdown heading, bold text or a comment.
    r"(?:\d+\.\s+)?"  # It may be numbered.
    r"(?i:(?:new\s+)?(?:file(?:\s?name)?|path)\b:?[\s*]+)?[*`\"']*+"  # It may have a label such as "File:".
    r"(?P<name>[^\s`*\"'<>()\[\],:]++(?::[\\/][^\s`*]++)?)"  # The name may start with a drive, as in C:\.
    r"[\s*`:=<\"'\]/]*+"  # The decoration closes.
    r"(?:\([\w ]+\)[\s*:]*+)?"  # A remark such as "(new)" may follow.
)
_HEADING_LIMIT = 300  # A heading has fewer characters than this.
_LOOKS_LIKE_PATH = re.compile(
    r"\S*[/\\]\S*\w\.\w+"  # It has a folder and a suffix,
    r"|(/|\.\./)\w\S*"  # or it starts outside the program,
    r"|[\w-]+\.(txt|md|toml|ini|cfg|json|ya?ml)"  # or it names a common kind of text file.
)
_SEARCH_LINE_WITH_NAME = re.compile(r"<{3,} ?SEARCH>?(?:[ :]+(?P<name>\S+))?", re.IGNORECASE)
# A fence's opening line may name a file, as in ```python:main.py or ```python title="main.py".
_FENCE_LINE_WITH_NAME = re.compile(r"[`~]++ *+(?:\w++[: ] *+(?:\w++=)?)?[\"']?(?P<name>[^\s\"'`]+)[\"']?")
_COMMENT_SIGNS = ("#", "//", "/*", "--", "==>")
_MARKDOWN = ("md", "markdown")


@dataclass(frozen=True)
class Section:
    """A part of a reply, which is a SEARCH/REPLACE block, a hunk of a patch, or a piece of code."""

    name: str | None  # The file's name as the reply wrote it, if it gave one.
    hunk: Hunk | None = None
    code: str = ""
    language: str = ""  # The language that the code's fence names.
    is_from_patch: bool = False


def may_hold_more_than_code(lines: list[str]) -> bool:
    """Return False if the reply surely has no patch and no SEARCH line.

    This takes far less time than `find_sections` does.
    """
    text = "\n".join(lines).lower()
    return any(sign in text for sign in ("diff", "patch", "@@", "***", "--- ", "<<<"))


def find_sections(lines: list[str], files: Mapping[str, str]) -> list[Section]:
    """Return the sections of a reply to a program with these files, in order."""
    has_blocks = any(map(ends_hunk, lines))  # What a block quotes may look like a patch.
    return _SectionReader(lines if has_blocks else with_patches_fenced(lines), files).read()


class _SectionReader:
    """A reader that goes through a reply line by line, and remembers the last file name that it saw."""

    def __init__(self, lines: list[str], files: Mapping[str, str]) -> None:
        self._lines = lines
        self._files = files
        self._fence_lines: dict[int, re.Match[str]] = {}  # The key is the line's index.
        for index, line in enumerate(lines):
            if fence_line := FENCE_LINE.fullmatch(line.strip()):
                self._fence_lines[index] = fence_line
        self._next_fence_line = dict(pairwise(self._fence_lines))

        self._sections: list[Section] = []
        self._name: str | None = None  # The file name for the next section.
        self._hunk_lines: list[str] | None = None  # The lines so far of the block that is open.
        self._fence: Fence | None = None  # The fence that is open.
        self._fence_has_hunks = False
        # A fence that holds a Markdown text may have another inside it, with no fewer backticks.
        self._in_inner_fence = False

    def read(self) -> list[Section]:
        """Read every line and return the sections. A fence that is still open ends with the reply."""
        for index, line in enumerate(self._lines):
            self._read_line(index, line)
        if self._hunk_lines is not None:
            raise no_replace_line(self._next_number)
        if self._fence:
            self._close_fence(self._fence)
        return self._sections

    @property
    def _next_number(self) -> int:
        return len(self._sections) + 1

    def _read_line(self, index: int, line: str) -> None:
        """Take in one line, whose meaning depends on the block or the fence that is open."""
        if self._hunk_lines is not None:
            self._hunk_lines.append(line)
            if ends_hunk(line):
                self._close_hunk(self._hunk_lines)
        elif "<<<" in line and (search_line := _SEARCH_LINE_WITH_NAME.fullmatch(line.strip())):
            self._open_hunk(search_line["name"])
        elif ">>>" in line and REPLACE_LINE.fullmatch(line.strip()):
            raise no_search_line(self._next_number)
        elif self._fence:
            self._read_line_in_fence(self._fence, index, line)
        elif index in self._fence_lines:
            self._open_fence(self._fence_lines[index], line)
        else:
            self._remember_name(line)

    def _open_hunk(self, name_on_search_line: str | None) -> None:
        """Start a block. Its file may be named on its SEARCH line, or just before it inside a fence."""
        if name_on_search_line:
            self._name = name_on_search_line
        elif self._fence:
            line_before = next((line for line in reversed(self._fence.lines) if line.strip()), "")
            self._remember_name(line_before)
        self._hunk_lines = ["<<<<<<< SEARCH"]
        self._fence_has_hunks = True

    def _close_hunk(self, hunk_lines: list[str]) -> None:
        hunk = find_hunks(hunk_lines, self._next_number)[0]
        self._sections.append(Section(self._name, hunk))
        self._name = None
        self._hunk_lines = None
        if self._fence:
            self._fence.lines.clear()

    def _open_fence(self, fence_line: re.Match[str], line: str) -> None:
        language, _, _ = fence_line["language"].partition(":")
        self._fence = Fence(fence_line["ticks"], indent_width(line), language.lower())
        self._fence_has_hunks = False
        if with_name := _FENCE_LINE_WITH_NAME.fullmatch(line.strip()):
            self._remember_name(with_name["name"])

    def _read_line_in_fence(self, fence: Fence, index: int, line: str) -> None:
        """Add the line to the open fence, unless it closes that fence."""
        if fence_line := self._fence_lines.get(index):
            if self._in_inner_fence:
                self._in_inner_fence = False
            elif self._opens_inner_fence(fence, index):
                self._in_inner_fence = True
            elif fence.is_closed_by(fence_line, indent_width(line)):
                self._close_fence(fence)
                return
        fence.lines.append(line)

    def _opens_inner_fence(self, outer: Fence, index: int) -> bool:
        """Return whether the fence line at `index` starts a piece of code within a Markdown text."""
        fence_line = self._fence_lines[index]
        if not fence_line["ticks"].startswith(outer.ticks):
            return False
        is_markdown = outer.language in _MARKDOWN
        if fence_line["language"]:
            if not outer.language:
                return all(name.endswith(".md") for name in self._files)
            return is_markdown
        # A fence line with no language closes the outer fence. The exception is when the next fence line has
        # no language either, and yet another follows it.
        if not is_markdown or len(self._files) != 1:
            return False
        following = self._next_fence_line.get(index)
        if following is None or following not in self._next_fence_line:
            return False
        return not self._fence_lines[following]["language"]

    def _close_fence(self, fence: Fence) -> None:
        """Turn the fence into sections, unless it is empty or only wraps SEARCH/REPLACE blocks."""
        self._fence = None
        if self._fence_has_hunks or not fence.lines:
            return
        if is_patch(fence):
            self._add_patch(fence)
        else:
            self._sections.append(self._code_section(fence))
        self._name = None

    def _add_patch(self, fence: Fence) -> None:
        for patch in read_patch(fence, self._name, self._files):
            if patch.is_new:
                self._sections.append(Section(patch.name, code=patch.new_text, is_from_patch=True))
            else:
                self._sections += [Section(patch.name, hunk, is_from_patch=True) for hunk in patch.hunks]

    def _code_section(self, fence: Fence) -> Section:
        """Return the fence's code. If no name came before it, a comment on its first line may give one."""
        name = self._name
        lines = fence.lines
        if not name and lines[0].startswith(_COMMENT_SIGNS):
            name = self._file_name_in(lines[0])
            if name:
                lines = lines[1:]
        return Section(name, code=dedented(lines), language=fence.language)

    def _remember_name(self, text: str) -> None:
        self._name = self._file_name_in(text) or self._name

    def _file_name_in(self, text: str) -> str | None:
        """Return the name of a file, if the text holds only that."""
        if len(text) >= _HEADING_LIMIT:
            return None
        heading = _HEADING.fullmatch(text)
        if not heading:
            return None
        name = heading["name"]
        if name in self._files or name == "Makefile" or is_code(name) or _LOOKS_LIKE_PATH.fullmatch(name):
            return name
        return None
