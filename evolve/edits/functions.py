"""Apply a reply that holds whole Python functions, with the imports and constants that come with them.

This module picks the statements of the reply that belong in the program. `merging.py` puts them in place.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable

from evolve.core.errors import BadEdit
from evolve.edits.blocks import MARKER, editable, lines_of, text_of, with_lines_replaced
from evolve.edits.merging import merge
from evolve.edits.renaming import rename_versions
from evolve.edits.statements import Statement, by_name, top_level_statements
from evolve.edits.syntax import shape

_FUTURE_IMPORT = re.compile(r"(?m)^from __future__ import [\w, ]+\n")


def apply_functions(source: str, snippets: list[str], may_drop: bool = True) -> str:
    """Return the source with the new versions that the snippets hold.

    If `may_drop`, a snippet that is a complete new text for the block replaces the block. Otherwise,
    whatever the snippets leave out stays.
    """
    old = top_level_statements(source)
    lines = old[0].file_lines if old else lines_of(source)
    known = by_name(old)
    blocks = editable(lines)
    new = _read_snippets(snippets, old, known, blocks)
    needed = _needed(new, old, known)
    if may_drop and len(snippets) == 1 and _is_whole_block(blocks, old, new, needed):
        return text_of(with_lines_replaced(lines, blocks[0], new[0].file_lines))

    assigned = _all_assigned(old)
    if not any(_is_new_version(statement, known, assigned) for statement in needed):
        editable_statements = [statement for statement in old if statement.lies_in(blocks)]
        names = [each.name for each in editable_statements if each.is_definition and each.name]
        wanted = ", ".join(names) or "the code"
        raise BadEdit(f"the reply holds no SEARCH/REPLACE block, and no new version of {wanted}")
    return text_of(merge(lines, blocks, old, needed, known))


def _read_snippets(
    snippets: list[str], old: list[Statement], known: dict[str, Statement], blocks: list[range]
) -> list[Statement]:
    """Return the statements of the snippets, without any usage example that follows a definition."""
    before_block = [statement for statement in old if statement.span.start < blocks[0].start]
    block_follows_code = any(not statement.is_preamble for statement in before_block)
    new: list[Statement] = []
    for code in snippets:
        if block_follows_code:  # A `__future__` import would be a syntax error there.
            code = _FUTURE_IMPORT.sub("", code)
        statements = top_level_statements(rename_versions(code, known))
        follows_definition = any(statement.is_definition for statement in new)
        if follows_definition and _is_usage_example(statements, known):
            continue
        new += statements
    return new


def _is_usage_example(snippet: list[Statement], known: dict[str, Statement]) -> bool:
    """Return whether the snippet defines nothing and calls the program.

    Its constants are then only there for that call.
    """
    if any(statement.is_definition for statement in snippet):
        return False
    mentioned = _all_mentioned(statement for statement in snippet if statement.name not in known)
    return any(known[name].is_definition for name in mentioned & known.keys())


def _is_new_version(statement: Statement, known: dict[str, Statement], assigned: set[str]) -> bool:
    """Return whether the statement defines a name that the program already defines or assigns."""
    return statement.name in known or not statement.assigns.isdisjoint(assigned)


def _needed(new: list[Statement], old: list[Statement], known: dict[str, Statement]) -> list[Statement]:
    """Return the statements of a reply that belong in the program.

    They are the imports, the new versions of the program's definitions, and whatever those use. The rest of a
    reply is taken for drafts and usage examples.
    """
    new = _without_drafts(new)
    assigned = _all_assigned(old)
    essential = _module_settings(new, old)
    for statement in new:
        if statement.is_import or _is_new_version(statement, known, assigned):
            essential.add(statement)
    kept = _with_dependencies(essential, new)

    # A statement that has no name, such as an import, is not added if the program has it already.
    present = {shape(statement.node) for statement in old if not statement.name}
    return [each for each in new if each in kept and (each.name or shape(each.node) not in present)]


def _without_drafts(new: list[Statement]) -> list[Statement]:
    """Keep only the last definition of each function or class."""
    last = {statement.name: statement for statement in new if statement.is_definition}
    return [each for each in new if not each.is_definition or last[each.name] is each]


def _module_settings(new: list[Statement], old: list[Statement]) -> set[Statement]:
    """Return the calls into imported modules that come before the last definition.

    Such a call prepares for the definitions, as `sys.setrecursionlimit(...)` does.
    """
    modules = _all_provided(statement for statement in [*old, *new] if statement.is_import)
    definitions = [index for index, statement in enumerate(new) if statement.is_definition]
    before_last = new[: max(definitions, default=0)]
    return {each for each in before_last if each.kind is ast.Expr and each.provides & modules}


def _with_dependencies(essential: set[Statement], new: list[Statement]) -> set[Statement]:
    """Return the essential statements, with all those in `new` that they need, directly or not."""
    providers = defaultdict(list)
    for statement in set(new) - essential:
        for name in statement.provides:
            providers[name].append(statement)
    kept = set(essential)
    pending = list(essential)
    while pending and providers:
        for name in pending.pop().needs:
            found = set(providers.pop(name, [])) - kept
            kept |= found
            pending += found
    return kept


def _is_whole_block(
    blocks: list[range], old: list[Statement], new: list[Statement], needed: list[Statement]
) -> bool:
    """Return whether the snippet is a complete new text for the program's one block.

    If it is, then it is taken as it stands, so that its comments and deletions count too.
    """
    inside = {statement for statement in old if statement.lies_in(blocks)}
    if len(blocks) > 1 or not inside or not new:
        return False
    if MARKER.search(text_of(new[0].file_lines)):
        return False
    outside = set(old) - inside

    # The snippet must define all that the block defined, and provide whatever else is still used.
    provided = _all_provided(new)
    required = _all_provided(statement for statement in inside if statement.name)
    if not required <= provided:
        return False
    loosely_provided = _all_provided(statement for statement in inside if not statement.name)
    if not required or not loosely_provided <= provided:  # Only now is it worth parsing all the statements.
        required |= loosely_provided & _all_mentioned([*new, *outside])
    if not required or not required <= provided:
        return False
    if any(statement.name in provided for statement in outside):
        return False  # It would define a frozen name again.

    # Statements that nothing needs are usage examples, unless the block has such loose statements too.
    block_is_script = any(not statement.name and _does_work(statement) for statement in inside)
    has_examples = any(_does_work(statement) for statement in set(new) - set(needed))
    return block_is_script or not has_examples


def _does_work(statement: Statement) -> bool:
    """Return whether the statement is more than an import or a docstring."""
    return not statement.is_import and not statement.is_preamble


def _all_assigned(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.assigns}


def _all_provided(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.provides}


def _all_mentioned(statements: Iterable[Statement]) -> set[str]:
    return {name for statement in statements for name in statement.mentions}
