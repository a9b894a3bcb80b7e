"""Apply a reply to a program that has several files, or that is not in Python."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from evolve.core.errors import BadEdit
from evolve.core.text import clip
from evolve.edits import braces, paths
from evolve.edits.blocks import MARKER, editable, lines_of, text_of, with_lines_replaced
from evolve.edits.diffs import MAX_HUNKS, apply_hunk, closeness
from evolve.edits.files import CHANGES_FROZEN_TEXT, apply_file
from evolve.edits.languages import has_braces, is_code, is_python, language
from evolve.edits.placing import Cursor, apply_patch_hunk
from evolve.edits.python import MAX_SNIPPETS, apply_code
from evolve.edits.replies import NOT_CODE, Hunk, find_snippets
from evolve.edits.sections import Section, find_sections
from evolve.edits.syntax import naming_file
from evolve.edits.unified import PatchHunk

# The first group is the name of a function or a class, and the second that of a top-level variable.
_PYTHON_DEFINITION = re.compile(r"^(?:[ \t]*(?:async +)?def +|class +)(\w+)|^(\w+) *=", re.MULTILINE)
_NAME_THE_FILE = "put the file's name on a line of its own before"


def apply_answer(parent: Mapping[str, str], answer: list[str]) -> dict[str, str]:
    """Return the child's files. SEARCH/REPLACE blocks are applied first, and then code for other files."""
    sections = find_sections(answer, parent)
    if not sections:
        sections = [Section(None, code=code) for code in find_snippets(answer) if code.strip()]
    return apply_sections(parent, sections)


def apply_sections(parent: Mapping[str, str], sections: list[Section]) -> dict[str, str]:
    """Return the files with these parts of a reply applied."""
    if len(sections) > MAX_HUNKS:
        raise BadEdit(f"the reply has more than the limit of {MAX_HUNKS} blocks")

    files = dict(parent)
    edited = _apply_hunks(files, sections)
    snippets_by_file = _snippets_by_file(sections, parent, files, edited)
    if not edited and not snippets_by_file:
        raise BadEdit(
            f"the reply holds no SEARCH/REPLACE block, and no code for a file; {_NAME_THE_FILE} its code"
        )
    for name, snippets in snippets_by_file.items():
        if name in files:
            with naming_file(name):
                files[name] = _apply_snippets(files[name], snippets[-MAX_SNIPPETS:], name)
        else:
            _check_new_file(name, files)
            files[name] = snippets[-1]
    return files


def _apply_hunks(files: dict[str, str], sections: list[Section]) -> list[str]:
    """Apply each SEARCH/REPLACE block to `files`, and return the name of the file that each one changed."""
    edited: list[str] = []
    cursors: defaultdict[str, Cursor] = defaultdict(Cursor)
    for section in sections:
        if section.hunk is None:
            continue
        number = len(edited) + 1
        # A patch for a program's only file may call that anything, such as "original".
        if section.name and not (section.is_from_patch and len(files) == 1):
            name = _resolve_name(section.name, files)
        else:
            previous = edited[-1] if edited else None
            name = _file_quoted_by(section.hunk, number, files, previous)
        files[name] = _text_after_hunk(name, section.hunk, number, files, cursors[name])
        edited.append(name)
    return edited


def _text_after_hunk(name: str, hunk: Hunk, number: int, files: Mapping[str, str], cursor: Cursor) -> str:
    """Return the file's new text. A hunk with an empty SEARCH half fills a file that is new or blank."""
    search_is_empty = not "".join(hunk.search).strip()
    if name not in files:
        if not search_is_empty:
            raise BadEdit(f"{clip(name, 200)} is not one of the files that may change")
        _check_new_file(name, files)
        return text_of(hunk.replace)
    with naming_file(name):
        if isinstance(hunk, PatchHunk):
            return apply_patch_hunk(files[name], hunk, number, is_python(name), cursor)
        if search_is_empty and not files[name].strip():
            return text_of(hunk.replace)
        return apply_hunk(files[name], hunk, number, is_python(name))


def _snippets_by_file(
    sections: list[Section], parent: Mapping[str, str], files: Mapping[str, str], edited: list[str]
) -> dict[str, list[str]]:
    """Return the pieces of code for each file that no SEARCH/REPLACE block has edited.

    Code that names no file counts only in a reply that has no such blocks.
    """
    unnamed = []
    if not edited:
        unnamed = [section for section in sections if not section.name][-MAX_SNIPPETS:]
    snippets: dict[str, list[str]] = {}
    for section in sections:
        if section.hunk:
            continue
        name = None
        if section.name:
            name = _resolve_name(section.name, files)
        elif section in unnamed:
            name = _guess_file(section, parent)
        if name and name not in edited:
            snippets.setdefault(name, []).append(section.code)
    return snippets


def _resolve_name(given: str, files: Mapping[str, str]) -> str:
    """Return the file that the reply means, which it may name by the end of its path.

    A name that fits no file of the program is returned as it is.
    """
    name = given.removeprefix("./")
    fitting = [name] if name in files else [known for known in files if known.endswith(f"/{name}")]
    if len(files) == 1:
        # Models invent a name for a program's only file. So any name with the same suffix is taken to mean
        # that file, unless it is the name of a test.
        only_file = PurePosixPath(next(iter(files)))
        has_folder = "/" in str(only_file) or "/" in name
        if not has_folder and only_file.suffix and name.endswith(only_file.suffix):
            is_new_test = paths.is_harness(name) and not fitting
            return name if is_new_test else str(only_file)
    if len(fitting) > 1:
        raise BadEdit(f"{name} could be {' or '.join(fitting[:3])}; give its whole path")
    return fitting[0] if fitting else name


def _file_quoted_by(hunk: Hunk, number: int, files: Mapping[str, str], previous: str | None) -> str:
    """Return the file that the hunk quotes most exactly. A tie goes to the `previous` hunk's file."""
    if len(files) == 1:
        return next(iter(files))
    closeness_by_file = {name: closeness(text, hunk, is_python(name)) for name, text in files.items()}
    closest = max(closeness_by_file.values())
    subject = f"the SEARCH text of block {number}"
    if closest == 0:
        quoted = clip(text_of(hunk.search).strip(), 200)
        if not quoted:
            raise BadEdit(f"{subject} is empty")
        raise BadEdit(f"{subject} matches nothing in the files that may change: {quoted}")
    best = [name for name in files if closeness_by_file[name] == closest]
    if previous in best:
        return previous
    if len(best) > 1:
        raise BadEdit(f"{subject} is in {best[0]} and {best[1]}; {_NAME_THE_FILE} the block")
    return best[0]


def _check_new_file(name: str, files: Mapping[str, str]) -> None:
    """Raise BadEdit if a file of this name may not be added to the program."""
    if reason := objection_to_new_file(name, files):
        raise BadEdit(
            f"{clip(name, 200)} is not one of the files that may change, and as a new file {reason}"
        )


def objection_to_new_file(name: str, files: Mapping[str, str]) -> str | None:
    """Return why the program cannot have a new file of this name, or None if it can."""
    if reason := paths.why_name_is_refused(name, files):
        return reason
    if len(files) == 1:
        return f"the program is the one file {next(iter(files))}"
    suffixes_in_use = {PurePosixPath(known).suffix for known in files} - {""}
    if not is_code(name) and PurePosixPath(name).suffix not in suffixes_in_use:
        return "it is not source code"
    return None


def _guess_file(section: Section, files: Mapping[str, str]) -> str | None:
    """Return the file that a piece of code is meant for, when the reply does not name one.

    Among several files, it is the one whose definitions the code redefines. Return None if no file fits.
    """
    possible = list(files)
    if section.language in NOT_CODE:  # A shell script or JSON is only for a file in that language.
        possible = [name for name in files if language(name).fence == section.language]
    if len(files) == 1:
        return possible[0] if possible else None

    redefined_by_file = {
        name: _defined_names(files[name], name) & _defined_names(section.code, name)
        for name in possible
        if is_code(name)
    }
    all_redefined = set().union(*redefined_by_file.values())
    if not all_redefined:
        return None
    fitting = [name for name, redefined in redefined_by_file.items() if redefined == all_redefined]
    if len(fitting) != 1:
        some_names = ", ".join(sorted(all_redefined)[:5])
        raise BadEdit(f"it is not clear which file defines {some_names}; {_NAME_THE_FILE} its code")
    return fitting[0]


def _defined_names(code: str, name: str) -> set[str]:
    """Return the names that the code defines, when it is read in the language of the file `name`."""
    if has_braces(name):
        return {item.name for item in braces.items(lines_of(code)) if item.is_function}
    if is_python(name):
        return {match[1] or match[2] for match in _PYTHON_DEFINITION.finditer(code)}
    return set()


def _apply_snippets(source: str, snippets: list[str], name: str) -> str:
    """Return the file with the snippets applied.

    A snippet may be the whole file, or whole functions. If no snippet is either, the last one becomes the new
    text of the file's editable block.
    """
    if is_python(name):
        return apply_code(source, snippets, alone=False)
    comment_sign = language(name).comment.split()[0]
    child = None
    for code in snippets:
        current = child or source
        merged = apply_file(current, code, comment_sign)
        if not merged and has_braces(name):
            merged = braces.apply_items(current, code)
        if merged:
            child = merged
    return child or _replace_only_block(source, snippets[-1], name)


def _replace_only_block(source: str, code: str, name: str) -> str:
    """Make the code the text of the file's one block, or raise BadEdit if it cannot be meant as that."""
    functions = braces.editable_functions(source) if has_braces(name) else set()
    if functions:
        wanted = ", ".join(sorted(functions))
        raise BadEdit(f"the reply holds no SEARCH/REPLACE block, and no new version of {wanted}")
    if MARKER.search(code):
        raise BadEdit(CHANGES_FROZEN_TEXT)
    lines = lines_of(source)
    blocks = editable(lines)
    if len(blocks) > 1:
        raise BadEdit(
            "the file has several editable blocks; give all with their markers, or SEARCH/REPLACE blocks"
        )
    return text_of(with_lines_replaced(lines, blocks[0], lines_of(code)))
