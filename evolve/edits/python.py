"""Apply the code that a reply gives for a Python file, which may be all of the file or some functions."""

from evolve.core.errors import BadEdit
from evolve.edits.blocks import (
    editable,
    editable_text,
    lines_of,
    text_of,
    with_lines_replaced,
    without_markers,
)
from evolve.edits.files import apply_file
from evolve.edits.pieces import pieces_of

MAX_SNIPPETS = 50


def apply_code(parent: str, snippets: list[str], alone: bool = True) -> str:
    """Return the parent with the snippets applied.

    If a snippet is the whole file, the snippets before it are ignored.

    If the file is not `alone` in its program, other files may need an import that it does not use itself.
    Code that a snippet leaves out is then dropped only if the snippet starts with the editable block's first
    line.
    """
    from evolve.edits.functions import apply_functions  # It imports libcst, which takes 0.3 s.

    # The snippets are read from the last to the first, so `usable` holds those that come later.
    usable: list[str] = []
    for code in reversed(snippets):
        if child := apply_file(parent, code):
            return apply_functions(child, usable) if _has_function(usable) else child
        try:
            pieces_of(code)
            usable.insert(0, code)
        except BadEdit:
            if shorter := _without_closing_prose(code):
                usable.insert(0, shorter)
            elif _has_function([code]) and not _has_function(usable):
                # This snippet is the model's final answer, and it does not compile. Any other broken snippet
                # is taken for a draft or a transcript.
                raise
    if usable and (repaired := _in_place_of_broken_block(parent, usable[-1])):
        return repaired
    return apply_functions(parent, usable, may_drop=alone or _any_starts_like_block(usable, parent))


def _any_starts_like_block(snippets: list[str], parent: str) -> bool:
    first_line, _, _ = editable_text(parent).lstrip().partition("\n")
    return any(code.lstrip().startswith(first_line) for code in snippets)


def _in_place_of_broken_block(parent: str, code: str) -> str | None:
    """Return the parent with this code as its only block, if the parent does not compile.

    Such a parent is a seed that is to be repaired. It has no functions for new versions to replace.
    """
    try:
        pieces_of(parent)
    except BadEdit:
        lines = lines_of(parent)
        blocks = editable(lines)
        if len(blocks) == 1:
            return text_of(with_lines_replaced(lines, blocks[0], without_markers(lines_of(code))))
    return None


def _has_function(snippets: list[str]) -> bool:
    return any("def " in code for code in snippets)


def _without_closing_prose(code: str) -> str | None:
    """Return the code before the first paragraph of prose, or None if there is none or it does not compile.

    Code that is not in a fence may be followed by an explanation.
    """
    lines = lines_of(code)
    for index in range(1, len(lines)):
        starts_paragraph = not lines[index - 1].strip()
        if starts_paragraph and _starts_like_sentence(lines[index]):
            before = text_of(lines[:index])
            try:
                pieces_of(before)
            except BadEdit:
                return None
            return before
    return None


def _starts_like_sentence(line: str) -> bool:
    """Return whether the line starts with a capital, and its first two words have only letters."""
    return line[:1].isupper() and all(word.isalpha() for word in line.split()[:2])
