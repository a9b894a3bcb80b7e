"""Put new Python statements into a program, each in the place of its old version or where it can run."""

import ast
import textwrap
from collections import defaultdict

from evolve.core.errors import BadEdit
from evolve.edits.blocks import lines_of, text_of, without_markers
from evolve.edits.files import CHANGES_FROZEN_TEXT, apply_file
from evolve.edits.statements import Statement
from evolve.edits.syntax import shape

_TWO_BLANK_LINES = ["", ""]


def merge(
    lines: list[str],
    blocks: list[range],
    old: list[Statement],
    new: list[Statement],
    known: dict[str, Statement],
) -> list[str]:
    """Return the program's `lines` with the `new` statements in them.

    `old` has the program's top-level statements, and `known` has its statements and methods by name.
    """
    edits = _PlannedEdits(blocks)
    additions = []
    for statement in new:
        target = _old_version(statement, known)
        if target is None:
            additions.append(statement)
        else:
            edits.replace(target, statement)
    edits.add(additions, old)
    for statement in new if additions else ():
        if statement.name and statement.name in known:
            edits.move_below_additions(known[statement.name], statement)
    return edits.apply_to(lines)


def _old_version(statement: Statement, known: dict[str, Statement]) -> Statement | None:
    """Return the statement that this one replaces. Only what looks like a method can replace a method."""
    target = known.get(statement.name) if statement.name else None
    if target and target.owner and not statement.looks_like_method:
        return None
    return target


class _PlannedEdits:
    """The replacements and insertions to make in a program. All indices are those of its old lines."""

    def __init__(self, blocks: list[range]) -> None:
        self._blocks = blocks
        self._replacements: dict[range, list[str]] = {}
        # The key is the index of the line that the new lines go before.
        self._insertions: dict[int, list[str]] = defaultdict(list)
        # For each name that an added statement provides, this says where that statement is inserted.
        self._added_at: dict[str, int] = {}

    def replace(self, target: Statement, statement: Statement) -> None:
        """Put the statement in the place of its old version, the target."""
        if target.span in self._replacements and not statement.is_definition:
            # The reply assigns this variable more than once, and every assignment is kept.
            self._replacements[target.span] += statement.lines
            return
        repeats_frozen_code = not target.lies_in(self._blocks) and shape(target.node) == shape(statement.node)
        if not repeats_frozen_code:
            self._replacements[target.span] = self._replacement_lines(target, statement)

    def _replacement_lines(self, target: Statement, statement: Statement) -> list[str]:
        """Return the lines that take the target's place, or raise BadEdit if they change frozen text."""
        lines = statement.lines
        if target.owner:
            indent = target.lines[0][: target.node.col_offset]
            lines = lines_of(textwrap.indent(text_of(lines), indent))
        if target.lies_in(self._blocks):
            return without_markers(lines)
        # The target is frozen, but there may be a block inside it.
        merged = apply_file(text_of(target.lines), text_of(lines))
        if not merged:
            raise BadEdit(f"{CHANGES_FROZEN_TEXT}: {target.name} is frozen")
        return lines_of(merged)

    def add(self, additions: list[Statement], old: list[Statement]) -> None:
        """Insert statements that have no old version.

        Each goes as early as it can. It must follow the statements that it needs in order to run, and those
        that bind the same names.
        """
        if not additions:
            return
        editable = [each for each in old if each.lies_in(self._blocks) and not each.is_preamble]
        if not editable:  # The blocks lie inside frozen functions.
            raise BadEdit(CHANGES_FROZEN_TEXT)
        top = editable[0].span.start
        available_from = {name: statement.span.stop for statement in editable for name in statement.provides}

        for statement in additions:
            names = statement.needs_at_import | statement.provides
            not_before = [top, *(available_from.get(name, 0) for name in names)]
            if not statement.is_import and statement.kind is not ast.FunctionDef:
                not_before += self._insertions.keys()  # It runs code, so it stays after earlier additions.
            position = max(not_before)

            if position != top:
                self._insertions[position] += _TWO_BLANK_LINES + statement.lines
            elif statement.is_definition or statement is additions[-1]:
                self._insertions[position] += statement.lines + _TWO_BLANK_LINES
            else:
                self._insertions[position] += statement.lines

            for name in statement.provides:
                available_from[name] = position
                self._added_at[name] = position

    def move_below_additions(self, target: Statement, statement: Statement) -> None:
        """Move the target's new version down, if it now needs something that was added below the target."""
        if target.owner or target.span not in self._replacements or not target.lies_in(self._blocks):
            return
        names = statement.needs_at_import - {statement.name}
        position = max((self._added_at.get(name, 0) for name in names), default=0)
        if position > target.span.start:
            self._insertions[position] += _TWO_BLANK_LINES + self._replacements[target.span]
            self._replacements[target.span] = []

    def apply_to(self, lines: list[str]) -> list[str]:
        """Return the lines with every planned edit made."""
        replaced_spans = {span.start: span for span in self._replacements}
        merged = []
        kept_from = 0
        for index in sorted({*self._insertions, *replaced_spans}):
            if index < kept_from:  # It lies in a span that has been replaced.
                continue
            merged += lines[kept_from:index]
            merged += self._insertions.get(index, [])
            kept_from = index
            if span := replaced_spans.get(index):
                merged += self._replacements[span]
                kept_from = span.stop
        merged += lines[kept_from:]
        return merged
