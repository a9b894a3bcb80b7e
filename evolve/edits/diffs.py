"""Apply SEARCH/REPLACE blocks, forgiving the ways in which models misquote code.

In the code such a block is called a hunk, to tell it from an editable block.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import compress

from evolve.core.errors import BadEdit
from evolve.core.text import clip
from evolve.edits.blocks import (
    editable,
    indent_width,
    lines_of,
    text_of,
    touches_block,
    with_lines_replaced,
)
from evolve.edits.braces import without_comments
from evolve.edits.replies import Hunk

MAX_HUNKS = 200  # Each hunk takes a pass over the whole program.
_MAX_MATCHES = 50

# A token is a string, a comment, a word, or any other character.
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|#.*|\w+|\S""")

# A normalizer reduces a line to what must match. A line that it reduces to nothing is passed over.
Normalizer = Callable[[str], str]


@lru_cache(maxsize=2**16)
def _without_spacing(line: str) -> str:
    return " ".join(_TOKEN.findall(line))


@lru_cache(maxsize=2**16)
def _without_python_comment(line: str) -> str:
    return " ".join(token for token in _TOKEN.findall(line) if token[0] != "#")


@lru_cache(maxsize=2**16)
def _without_c_comment(line: str) -> str:
    return _without_spacing(without_comments(line))


def normalizers(python: bool) -> tuple[Normalizer, ...]:
    """Return the ways to compare lines, from the strictest on. The first that finds a match decides."""
    without_comment = _without_python_comment if python else _without_c_comment
    return str.rstrip, _without_spacing, without_comment


def apply_hunks(source: str, hunks: list[Hunk]) -> str:
    """Apply the hunks to a Python file in order, so that each sees the changes of those before it."""
    if len(hunks) > MAX_HUNKS:
        raise BadEdit(f"the reply has more than the limit of {MAX_HUNKS} SEARCH/REPLACE blocks")
    lines = lines_of(source)
    for number, hunk in enumerate(hunks, 1):
        lines = _with_hunk(lines, hunk, number, python=True)
    return text_of(lines)


def apply_hunk(source: str, hunk: Hunk, number: int, python: bool) -> str:
    """Return the source with one hunk applied. `number` is the hunk's place in the reply, for messages."""
    return text_of(_with_hunk(lines_of(source), hunk, number, python))


def _with_hunk(lines: list[str], hunk: Hunk, number: int, python: bool) -> list[str]:
    if not _quoted_text(hunk):
        raise _bad_search(number, "is empty")
    for normalize in normalizers(python):
        if matches := find_matches(lines, hunk.search, normalize):
            match = _only_match(matches, lines, number)
            replacement = _replacement(hunk, lines[match.start : match.stop], normalize)
            return with_lines_replaced(lines, match, replacement)
    return lines_of(_replace_part_of_line(text_of(lines), hunk, number))


def closeness(source: str, hunk: Hunk, python: bool) -> int:
    """Return how exactly the hunk quotes the source. It is 0 for no match, and 1 for a part of a line."""
    lines = lines_of(source)
    ways = normalizers(python)
    for leniency, normalize in enumerate(ways):
        if find_matches(lines, hunk.search, normalize):
            return 1 + len(ways) - leniency
    quoted = _quoted_text(hunk)
    return 1 if quoted and quoted in source else 0


def _quoted_text(hunk: Hunk) -> str:
    return "\n".join(hunk.search).strip()


def _bad_search(number: int, fault: str) -> BadEdit:
    return BadEdit(f"the SEARCH text of block {number} {fault}")


def _ambiguous_search(number: int) -> BadEdit:
    return _bad_search(number, "matches more than once; quote more lines around it")


def find_matches(lines: list[str], search: list[str], normalize: Normalizer) -> list[range]:
    """Return the indices of each run of lines that matches `search` once both are normalized."""
    wanted = [line for line in map(normalize, search) if line]
    if not wanted:
        return []
    normalized = list(map(normalize, lines))
    indices = list(compress(range(len(lines)), normalized))
    # Both are joined into strings for `str.find`. The line breaks at their ends make whole lines match.
    needle = "\n" + text_of(wanted)
    haystack = "\n" + text_of(list(filter(None, normalized)))

    matches: list[range] = []
    lines_before = 0  # The number of the haystack's lines that come before `counted_to`.
    counted_to = 0
    position = haystack.find(needle)
    while position >= 0 and len(matches) < _MAX_MATCHES:
        lines_before += haystack.count("\n", counted_to, position)
        counted_to = position
        first = indices[lines_before]
        last = indices[lines_before + len(wanted) - 1]
        matches.append(range(first, last + 1))
        position = haystack.find(needle, position + 1)
    return matches


def _only_match(matches: list[range], lines: list[str], number: int) -> range:
    """Return the one match, or raise BadEdit. Matches in frozen text count only if none is in a block."""
    if len(matches) == 1:
        return matches[0]
    blocks = editable(lines)
    in_blocks = [match for match in matches if touches_block(match, blocks)]
    rivals = in_blocks or matches
    if len(rivals) > 1:
        raise _ambiguous_search(number)
    return rivals[0]


def _replace_part_of_line(text: str, hunk: Hunk, number: int) -> str:
    """Apply a hunk that quotes no whole lines. It may match part of a line, but not of a word or number."""
    quoted = _quoted_text(hunk)
    pattern = re.compile(rf"(?<![\w.]){re.escape(quoted)}(?![\w.])")
    match = pattern.search(text) if quoted in text else None
    if not match:
        raise _bad_search(number, f"matches nothing in the program: {clip(quoted, 200)}")
    if pattern.search(text, match.start() + 1):
        raise _ambiguous_search(number)
    replacement = "\n".join(hunk.replace).strip()
    return text[: match.start()] + replacement + text[match.end() :]


def _replacement(hunk: Hunk, matched: list[str], normalize: Normalizer) -> list[str]:
    """Return the lines that take the place of the `matched` lines, indented as the program is."""
    trimmed = _without_blank_edges(hunk)
    quoted_lines = [line for line in trimmed.search if normalize(line)]
    actual_lines = [line for line in matched if normalize(line)]

    # Where only the SEARCH half is misindented, the REPLACE half is right as it stands.
    first_new_line = next((line for line in trimmed.replace if line.strip()), "")
    new_indent = indent_of(first_new_line)
    if new_indent == indent_of(matched[0]) and new_indent != indent_of(quoted_lines[0]):
        return trimmed.replace

    # The pairs are reversed so that the first line with a given indentation decides what it stands for.
    pairs = list(zip(quoted_lines, actual_lines, strict=True))
    actual_indents = {indent_of(quoted): indent_of(actual) for quoted, actual in reversed(pairs)}
    return [reindent(line, actual_indents) for line in trimmed.replace]


def _without_blank_edges(hunk: Hunk) -> Hunk:
    """Drop the blank lines at the edges of the SEARCH half, and as many from the REPLACE half.

    Those lines were not matched in the program, so they are not replaced either.
    """
    search = list(hunk.search)
    replace = list(hunk.replace)
    for edge in (0, -1):
        while not search[edge].strip():
            search.pop(edge)
            if replace and not replace[edge].strip():
                replace.pop(edge)
    return Hunk(search, replace)


def indent_of(line: str) -> str:
    return line[: indent_width(line)]


def reindent(line: str, actual_indents: dict[str, str]) -> str:
    """Change the line's indentation from the model's to the program's.

    `actual_indents` maps each indentation that the SEARCH half used to the one that the program has there.
    The line follows the entry that is nearest to its own indentation.
    """
    if not line.strip():
        return line
    enclosing = [quoted for quoted in actual_indents if line.startswith(quoted)]
    if enclosing:
        nearest = max(enclosing, key=len)
        return actual_indents[nearest] + line[len(nearest) :]
    # The line is further out than any quoted line, and it stays as much further out in the program.
    outermost = min(actual_indents, key=len)
    actual = actual_indents[outermost]
    further_out = len(outermost) - indent_width(line)
    return actual[: max(0, len(actual) - further_out)] + line.lstrip()
