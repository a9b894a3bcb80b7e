"""Turn a model's reply into a child's source. Either all of the reply applies, or none of it does.

A reply is taken apart in `replies.py`, or in `sections.py` if it may name files. SEARCH/REPLACE blocks are
applied in `diffs.py`, whole files in `files.py`, Python functions in `functions.py`, and the functions of
C's family in `braces.py`. Patches are read in `unified.py`, and applied in `placing.py`. `fingerprints.py`
tells whether a child repeats an earlier program, and `pieces.py` keeps that quick for a large file.

Scorers import this package too, so what only a reply needs is imported where it is used.
"""

from collections.abc import Mapping
from contextlib import suppress

from evolve.core.errors import BadEdit, UsageError
from evolve.core.records import MAIN, Reply
from evolve.core.text import MAX_SOURCE, size, storable
from evolve.edits.blocks import editable, editable_text, lines_of
from evolve.edits.files import check_frozen
from evolve.edits.fingerprints import fingerprint
from evolve.edits.languages import is_python
from evolve.edits.pieces import pieces_of
from evolve.edits.syntax import naming_file

__all__ = ["MAX_PROGRAM", "apply_reply", "apply_to_files", "check_markers", "editable_text", "fingerprint"]

MAX_PROGRAM = 4 * MAX_SOURCE  # The most bytes in all the editable files of a seed.
_MAX_CHILD = 2 * MAX_PROGRAM


def apply_reply(parent: str, reply: Reply) -> str:
    """Return the child of a program that is one Python file.

    If the reply cannot be applied, raise BadEdit with a reason that the model can act on.
    """
    from evolve.edits.diffs import apply_hunks
    from evolve.edits.replies import find_hunks

    answer = _answer_lines(reply)
    hunks = find_hunks(answer)
    child = apply_hunks(parent, hunks) if hunks else _apply_patch_or_code(parent, answer)
    _check_size(child, "child")
    check_frozen(parent, child)
    _check_syntax(child)
    return child


def _apply_patch_or_code(parent: str, answer: list[str]) -> str:
    """Apply an answer that has no SEARCH/REPLACE block.

    A patch is taken for a mere illustration if new versions of the program's code come after it.
    """
    from evolve.edits.programs import apply_sections
    from evolve.edits.python import MAX_SNIPPETS, apply_code
    from evolve.edits.replies import NOT_CODE, find_snippets
    from evolve.edits.sections import find_sections, may_hold_more_than_code

    sections = find_sections(answer, {MAIN: parent}) if may_hold_more_than_code(answer) else []
    patch = [section for section in sections if section.is_from_patch]
    if not patch:
        return apply_code(parent, find_snippets(answer)[-MAX_SNIPPETS:])
    later = sections[sections.index(patch[-1]) + 1 :]
    snippets = [section.code for section in later if section.language not in NOT_CODE]
    if any("def " in code for code in snippets):
        with suppress(BadEdit):
            return apply_code(parent, snippets[-MAX_SNIPPETS:])
    return apply_sections({MAIN: parent}, patch)[MAIN]


def apply_to_files(parent: Mapping[str, str], reply: Reply) -> dict[str, str]:
    """Return the files of the child of any program, or raise BadEdit as `apply_reply` does.

    No file name in the result leads outside the program's folder.
    """
    if list(parent) == [MAIN]:
        return {MAIN: apply_reply(parent[MAIN], reply)}
    from evolve.edits.programs import apply_answer

    child = apply_answer(parent, _answer_lines(reply))
    check_child(parent, child)
    return child


def check_child(parent: Mapping[str, str], child: Mapping[str, str]) -> None:
    """Raise BadEdit if a child is too large, or if a file that it changes is broken or lost frozen text."""
    for name, text in child.items():
        if text != parent.get(name):
            with naming_file(None if list(parent) == [MAIN] else name):
                _check_changed_file(name, parent.get(name, ""), text)
    check_child_size(child)


def check_child_size(child: Mapping[str, str]) -> None:
    if sum(map(len, child.values())) > _MAX_CHILD:
        raise BadEdit(f"the child is larger than the limit of {size(_MAX_CHILD)}")


def check_markers(source: str, name: str) -> None:
    """Raise UsageError if the block markers in the user's file `name` do not come in pairs."""
    try:
        editable(lines_of(source))
    except BadEdit as error:
        raise UsageError(f"{name} cannot be evolved: {error}.") from None


def _answer_lines(reply: Reply) -> list[str]:
    """Return the lines of the reply's final answer. Raise BadEdit if it is cut off, empty or too large."""
    from evolve.edits.replies import final_answer

    if reply.finish_reason == "length":
        raise BadEdit("the reply was cut off at the token limit (--max-tokens)")
    if not reply.text or reply.text.isspace():
        raise BadEdit("the reply is empty")
    _check_size(reply.text, "reply")
    return final_answer(reply.text)


def _check_changed_file(name: str, old: str, new: str) -> None:
    """Raise BadEdit if `new` cannot be the text of a file that held `old`."""
    _check_size(new, "child")
    check_frozen(old, new)
    if is_python(name):
        _check_syntax(new)
    elif storable(new) != new or new.count("\0") > old.count("\0"):
        raise BadEdit("there is a character that a text file cannot hold")


def _check_syntax(source: str) -> None:
    """Raise BadEdit if the Python does not compile. This also fills the cache that its fingerprint uses."""
    pieces_of(source)


def _check_size(text: str, what: str) -> None:
    if len(text) > MAX_SOURCE:
        raise BadEdit(f"the {what} is larger than the limit of {size(MAX_SOURCE)}")
