"""Give a function that a model has numbered, such as `priority_v2`, the name that the program calls."""

import ast
import re
from collections.abc import Collection

import libcst as cst

from evolve.core.errors import BadEdit
from evolve.edits.pieces import DEFINITIONS, pieces_of
from evolve.edits.statements import top_level_statements

_NUMBERED_NAME = re.compile(r"(.+?)_v?\d+")
_MAX_NESTING = 100  # libcst's parser has no limit of its own, and would overflow the stack.


def rename_versions(code: str, known: Collection[str]) -> str:
    """Rename the last of `f_v1`, `f_v2` and so on to `f`, if `f` is `known`. Calls to it are renamed too."""
    renames = _last_versions(code, known)
    if not renames:
        return code
    statements = top_level_statements(code)

    # The code may define `f` as well. If that `f` calls the new version, then both keep their names.
    # Otherwise that `f` becomes `f_v0`, so that the new version can still call it.
    defined = {statement.name: statement for statement in statements}
    for numbered, plain in list(renames.items()):
        if plain not in defined:
            continue
        if numbered in defined[plain].mentions:
            del renames[numbered]
        else:
            renames[plain] = f"{plain}_v0"

    if max(_depth(statement.node) for statement in statements) > _MAX_NESTING:
        raise BadEdit("the code is nested too deeply")
    try:
        return cst.parse_module(code).visit(_Renamer(renames)).code
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        raise BadEdit(f"the code cannot be renamed: {error}") from None


def _last_versions(code: str, known: Collection[str]) -> dict[str, str]:
    """Return the plain name for each numbered definition that is the last version of a known name."""
    last_version = {}
    for piece in pieces_of(code):
        for outline in piece.outlines:
            if outline.kind in DEFINITIONS and outline.name:
                last_version[_plain_name(outline.name, known)] = outline.name
    return {name: plain for plain, name in last_version.items() if name != plain}


def _plain_name(name: str, known: Collection[str]) -> str:
    """Return the known name of which this is a numbered version, or else the name itself."""
    if name in known:
        return name
    numbered = _NUMBERED_NAME.fullmatch(name)
    if numbered and numbered[1] in known:
        return numbered[1]
    return name


def _depth(tree: ast.AST) -> int:
    """Return how many levels of nodes lie below the root, without recursion."""
    depth = 0
    level = list(ast.iter_child_nodes(tree))
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


class _Renamer(cst.CSTTransformer):
    """A transformer that changes names, and keeps all comments and layout."""

    def __init__(self, renames: dict[str, str]) -> None:
        self._renames = renames

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        name = updated_node.value
        return updated_node.with_changes(value=self._renames.get(name, name))
