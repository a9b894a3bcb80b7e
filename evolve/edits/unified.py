"""Read the patches that models write: unified diffs, and those between `*** Begin Patch` and `*** End Patch`.

Their counts of lines are seldom right, so a hunk ends where its text does. `placing.py` applies the hunks.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from evolve.core.errors import BadEdit
from evolve.core.text import clip
from evolve.edits.blocks import indent_width, text_of
from evolve.edits.replies import FENCE_LINE, PATCH_LANGUAGES, Fence, Hunk

_NUMBERS = r"\s*-(?P<line>\d{1,9})(?:,(?P<count>\d+))? \+[\d,]+\s*(?:@@)?"
_HUNK_HEADER = re.compile(rf"@@(?:{_NUMBERS}|\s.*@@|@@)?(?P<anchor>.*)")
_FILE_COMMAND = re.compile(r"\*\*\* (?P<verb>Update|Add|Delete|Move)(?: File| to): *(?P<path>.+)")
_BEGIN = re.compile(r"\*\*\* Begin Patch[ *]*$")  # A shell command may come before it.
_END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_NO_FILE = "/dev/null"
_SIGNS = ("+", "-", " ")
_OWN_FENCE = "`" * 12  # No text in a patch closes a fence of this length.


@dataclass(frozen=True)
class PatchHunk(Hunk):
    """A hunk of a patch, with what the patch says of its place."""

    lines: list[str] = field(default_factory=list)  # Each begins with its sign, which is +, - or a space.
    line: int | None = None  # The number of its first line in the old file, which may be wrong.
    anchors: tuple[str, ...] = ()  # Lines that come before it, such as the heads of its class and function.
    ends_file: bool = False


@dataclass
class FilePatch:
    """What a patch does to one file."""

    name: str | None
    hunks: list[PatchHunk] = field(default_factory=list)
    is_new: bool = False

    @property
    def new_text(self) -> str:
        """Return the text of a file that the patch creates."""
        return text_of([line for hunk in self.hunks for line in hunk.replace])


def is_patch(fence: Fence) -> bool:
    """Return whether a fence holds a patch, whatever language it names."""
    lines = [line.strip() for line in fence.lines[:5] if line.strip()]
    if fence.language in PATCH_LANGUAGES or _starts_patch(lines, 0):
        return True
    return len(lines) > 1 and "apply_patch" in lines[0] and _starts_patch(lines, 1)


def _starts_patch(lines: list[str], index: int) -> bool:
    line, next_line = [*lines[index : index + 2], "", ""][:2]
    if _BEGIN.search(line) or _FILE_COMMAND.match(line) or line.startswith("diff --git "):
        return True
    if line.startswith("--- "):
        return next_line.startswith("+++ ")
    return line == "@@" or line.startswith("@@ ")


def with_patches_fenced(lines: list[str]) -> list[str]:
    """Return the reply with a fence around each patch that has none, so that all are read alike.

    Such a fence reaches to `*** End Patch`, to the next fence, or to the end of the reply.
    """
    fenced: list[str] = []
    open_fence: Fence | None = None
    in_bare_patch = False
    for index, line in enumerate(lines):
        fence_line = FENCE_LINE.fullmatch(line.strip())
        if in_bare_patch and (line.startswith(_END) or (fence_line and not indent_width(line))):
            fenced.append(_OWN_FENCE)
            in_bare_patch = False
        if open_fence:
            if fence_line and open_fence.is_closed_by(fence_line, indent_width(line)):
                open_fence = None
        elif fence_line and not in_bare_patch:
            open_fence = Fence(fence_line["ticks"], indent_width(line), fence_line["language"].lower())
        elif not in_bare_patch and _starts_patch(lines, index):
            fenced.append(f"{_OWN_FENCE}diff")
            in_bare_patch = True
        fenced.append(line)
    return fenced


def read_patch(fence: Fence, name: str | None, files: Mapping[str, str]) -> list[FilePatch]:
    """Return what the patch in a fence does to each file. `name` is that of a heading before the fence."""
    margin = " " * fence.indent
    lines = [line.removeprefix(margin) for line in fence.lines]
    return _PatchReader(lines, name, files, may_hold_prose=fence.ticks == _OWN_FENCE).read()


class _PatchReader:
    """A reader that goes through a patch line by line."""

    def __init__(
        self, lines: list[str], name: str | None, files: Mapping[str, str], *, may_hold_prose: bool
    ) -> None:
        self._lines = lines
        self._files = files
        self._may_hold_prose = may_hold_prose
        self._patches = [FilePatch(name)]
        self._deleted: list[str] = []
        self._body: list[str] = []  # The lines so far of the hunk that is open.
        self._line: int | None = None
        self._anchors: list[str] = []
        self._is_in_prose = False
        self._is_in_git_header = False

    def read(self) -> list[FilePatch]:
        index = 0
        while index < len(self._lines) and not self._lines[index].startswith(_END):
            if self._is_header_of_file(index):
                self._read_file_header(self._lines[index], self._lines[index + 1])
                index += 1
            else:
                self._read_line(self._lines[index])
            index += 1
        self._close_hunk()
        # To delete a file and add it again is how such a patch replaces all of its text.
        added = {patch.name for patch in self._patches if patch.is_new}
        lost = [name for name in self._deleted if name not in added]
        if lost:
            raise BadEdit(f"the patch deletes or renames {clip(lost[0], 200)}, which no edit may do")
        return [patch for patch in self._patches if patch.hunks or patch.is_new]

    def _is_header_of_file(self, index: int) -> bool:
        """Return whether a file's header begins here. A hunk that changes `-- a` to `++ b` looks like one."""
        line, second, third = [*self._lines[index : index + 3], "", ""][:3]
        if not line.startswith("--- ") or not second.startswith("+++ "):
            return False
        return not self._body or third.startswith("@@") or self._name_in(second[4:]) in self._files

    def _read_file_header(self, old_line: str, new_line: str) -> None:
        old = self._name_in(old_line[4:])
        new = self._name_in(new_line[4:])
        if new == _NO_FILE:
            self._deleted.append(old)
            self._open_file(old)
        else:
            # Some models name the new version otherwise, as in `solver_new.py`.
            is_known = old in self._files and new not in self._files
            self._open_file(old if is_known else new, is_new=old == _NO_FILE)

    def _read_line(self, line: str) -> None:
        command = _FILE_COMMAND.match(line)
        if command:
            self._obey(command["verb"], self._name_in(command["path"]))
        elif line.startswith("diff --git "):
            self._open_file(self._name_in(line.split()[-1]))
            self._is_in_git_header = True
        elif line.startswith("@@"):
            self._open_hunk(line)
        elif self._is_in_git_header:
            if line.startswith("rename from "):
                self._deleted.append(line.removeprefix("rename from "))
            elif line.startswith("new file mode"):
                self._patches[-1].is_new = True
        elif line.startswith(_END_OF_FILE):
            self._close_hunk(ends_file=True)
        elif self._is_in_prose or line.startswith("\\ "):
            return
        elif line.startswith(_SIGNS):
            self._body.append(line)
        else:
            self._read_line_without_sign(line)

    def _read_line_without_sign(self, line: str) -> None:
        """Take in a line of context that has lost its space, a gap in the hunk, or words about the patch."""
        if _BEGIN.search(line) or "apply_patch" in line:
            self._close_hunk()
        elif not line.strip() or line.strip() in self._program_lines or self._patches[-1].is_new:
            is_closing_prose = self._may_hold_prose and self._patches[-1].is_new and line.strip()
            if is_closing_prose:
                self._is_in_prose = True
            else:
                self._body.append(f" {line}")
        elif line.strip() == "...":
            self._close_hunk()
        elif self._may_hold_prose:
            self._is_in_prose = True
        elif self._body:
            self._body.append(f" {line}")

    @cached_property
    def _program_lines(self) -> set[str]:
        return {line.strip() for text in self._files.values() for line in text.split("\n")}

    def _obey(self, verb: str, name: str) -> None:
        current = self._patches[-1].name
        if verb == "Move":
            if current and name != current:
                self._deleted.append(current)
            return
        if verb == "Delete":
            self._deleted.append(name)
        self._open_file(name, is_new=verb == "Add")

    def _open_file(self, name: str, is_new: bool = False) -> None:
        self._close_hunk()
        if self._is_in_git_header and self._patches[-1].name == name:
            self._patches.pop()  # Git's header has named this file already.
        self._patches.append(FilePatch(name, is_new=is_new))
        self._is_in_prose = False
        self._is_in_git_header = False

    def _open_hunk(self, line: str) -> None:
        """Start a hunk. Several lines with @@ in a row each narrow down its place."""
        if self._body:
            self._close_hunk()
        header = _HUNK_HEADER.match(line)
        assert header
        if header["line"]:
            # A hunk that quotes no line gives the number of the line before it.
            self._line = int(header["line"]) + (header["count"] == "0")
        if header["anchor"].strip():
            self._anchors.append(header["anchor"].strip())
        self._is_in_prose = False
        self._is_in_git_header = False

    def _close_hunk(self, ends_file: bool = False) -> None:
        lines = self._body
        while lines and lines[-1] == " ":
            lines.pop()
        if any(line[0] != " " for line in lines):
            search = [line[1:] for line in lines if line[0] != "+"]
            replace = [line[1:] for line in lines if line[0] != "-"]
            hunk = PatchHunk(search, replace, lines, self._line, tuple(self._anchors), ends_file)
            self._patches[-1].hunks.append(hunk)
        self._body = []
        self._line = None
        self._anchors = []

    def _name_in(self, text: str) -> str:
        """Return the name in a header, without its date, its quotes, and any folders above the program."""
        path = text.partition("\t")[0].strip().strip('"`')
        within = [name for name in self._files if f"/{path}".endswith(f"/{name}")]
        if path in self._files or (within and path.startswith("/")):
            return max(within, key=len)
        return re.sub(r"^[ab]/", "", path)
