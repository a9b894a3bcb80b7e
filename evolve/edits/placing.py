"""Apply a hunk of a patch. Its text says where it goes, and its line number only chooses among equal places.

Lines of context are never taken from the patch, so a model that misquotes them changes nothing by that.
"""

from dataclasses import dataclass

from evolve.core.errors import BadEdit
from evolve.core.text import clip
from evolve.edits.blocks import editable, lines_of, text_of, touches_block
from evolve.edits.diffs import Normalizer, find_matches, indent_of, normalizers, reindent
from evolve.edits.unified import PatchHunk

# If a hunk matches nothing, so many lines of context are dropped from its start and its end, as `patch` does.
_DROPPED_CONTEXT = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 2), (3, 3))


@dataclass
class Cursor:
    """How far a patch has got in one file."""

    after: int = 0  # The index of the line that follows the last change.
    growth: int = 0  # The file has gained this many lines.


def apply_patch_hunk(source: str, hunk: PatchHunk, number: int, python: bool, cursor: Cursor) -> str:
    """Return the source with the hunk applied, and move the cursor past it."""
    lines = lines_of(source)
    if "".join(hunk.search).strip():
        changed = _change_at_match(lines, hunk, number, python, cursor)
    else:
        start = _place_without_context(lines, hunk, number, cursor)
        changed = _changed(lines, start, hunk.lines, str.rstrip, {}, cursor)
    cursor.growth += len(changed) - len(lines)
    return text_of(changed)


def _change_at_match(
    lines: list[str], hunk: PatchHunk, number: int, python: bool, cursor: Cursor
) -> list[str]:
    changes = [index for index, line in enumerate(hunk.lines) if line[0] != " "]
    for from_start, from_end in _DROPPED_CONTEXT:
        first = min(from_start, changes[0])
        kept = hunk.lines[first : max(len(hunk.lines) - from_end, changes[-1] + 1)]
        quoted = [line for line in kept if line[0] != "+"]
        for normalize in normalizers(python):
            matches = find_matches(lines, [line[1:] for line in quoted], normalize)
            if not matches:
                continue
            # Matching passes over blank lines, so a hunk may begin some lines before its match does.
            blanks = next(index for index, line in enumerate(quoted) if normalize(line[1:]))
            stated = None if hunk.line is None else hunk.line - 1 + cursor.growth + first + blanks
            match = _choose(matches, lines, hunk, stated, cursor)
            if match is None:
                raise BadEdit(
                    f"hunk {number} of the patch matches more than once; give more lines of context"
                )
            start = match.start
            while start > max(0, match.start - blanks) and not normalize(lines[start - 1]):
                start -= 1
            indents = _actual_indents(quoted, lines[match.start : match.stop], normalize)
            return _changed(lines, start, kept, normalize, indents, cursor)
    text = clip(text_of(hunk.search).strip(), 200)
    raise BadEdit(f"hunk {number} of the patch matches nothing in the program: {text}")


def _choose(
    matches: list[range], lines: list[str], hunk: PatchHunk, stated: int | None, cursor: Cursor
) -> range | None:
    """Return the match that the patch means, or None if that is not clear."""
    if len(matches) == 1:
        return matches[0]
    if hunk.ends_file:
        return matches[-1]
    at_stated_line = [match for match in matches if match.start == stated]
    if at_stated_line:
        return at_stated_line[0]
    blocks = editable(lines)
    matches = [match for match in matches if touches_block(match, blocks)] or matches
    matches = [match for match in matches if match.stop > cursor.after] or matches
    anchor = _anchor_index(lines, hunk, cursor)
    if anchor is not None:
        return next((match for match in matches if match.start >= anchor), None)
    return matches[0] if len(matches) == 1 else None


def _anchor_index(lines: list[str], hunk: PatchHunk, cursor: Cursor) -> int | None:
    """Return the index of the line that the hunk's last anchor begins, if all its anchors are found."""
    found = None
    for anchor in hunk.anchors:
        first = 0 if found is None else found + 1
        fitting = [index for index in range(first, len(lines)) if lines[index].lstrip().startswith(anchor)]
        if not fitting:
            return None
        found = next((index for index in fitting if index >= cursor.after), fitting[-1])
    return found


def _place_without_context(lines: list[str], hunk: PatchHunk, number: int, cursor: Cursor) -> int:
    """Return where a hunk that quotes no code begins: at its line, after its anchor, or at the code's end."""
    if hunk.line is not None:
        return max(0, min(len(lines), hunk.line - 1 + cursor.growth))
    if not hunk.anchors:
        return editable(lines)[-1].stop
    anchor = _anchor_index(lines, hunk, cursor)
    if anchor is None:
        raise BadEdit(f"hunk {number} of the patch follows {clip(hunk.anchors[-1], 200)}, which is not there")
    return anchor + 1


def _actual_indents(quoted: list[str], matched: list[str], normalize: Normalizer) -> dict[str, str]:
    """Return the program's indentation for each one that the hunk uses, or nothing if they all agree."""
    quoted_code = [line for line in quoted if normalize(line[1:])]
    indents: dict[str, str] = {}
    for line, actual in zip(quoted_code, filter(normalize, matched), strict=True):
        # A line of context that has no sign of its own seems to be indented by one space too few.
        has_lost_sign = indent_of(line) == indent_of(actual)
        indents.setdefault(indent_of(line if has_lost_sign else line[1:]), indent_of(actual))
    return {} if all(given == actual for given, actual in indents.items()) else indents


def _changed(
    lines: list[str],
    start: int,
    signed_lines: list[str],
    normalize: Normalizer,
    indents: dict[str, str],
    cursor: Cursor,
) -> list[str]:
    """Return the lines with the hunk's changes made, going through both from the index `start`."""
    result = lines[:start]
    position = start
    for line in signed_lines:
        sign = line[0]
        if sign == "+":
            result.append(reindent(line[1:], indents) if indents else line[1:])
        else:
            is_code = bool(normalize(line[1:]))
            while is_code and not normalize(lines[position]):  # The hunk has left out a blank line.
                result.append(lines[position])
                position += 1
            if position < len(lines) and is_code == bool(normalize(lines[position])):
                if sign == " ":
                    result.append(lines[position])
                position += 1
        if sign != " ":
            cursor.after = len(result)
    return result + lines[position:]
