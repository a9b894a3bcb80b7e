"""The top-level statements of a Python file, and the names that each defines and uses."""

import ast
from collections.abc import Iterable
from functools import cached_property

from evolve.edits.blocks import lines_of
from evolve.edits.pieces import DEFINITIONS, Outline, Piece, pieces_of
from evolve.edits.syntax import parse


class _PlacedPiece:
    """A piece at its place in a file. Its syntax tree is made only if some statement's node is needed."""

    def __init__(self, piece: Piece, first_line: int, file_lines: list[str]) -> None:
        self._text = piece.text
        self.first_line = first_line
        self.file_lines = file_lines

    @cached_property
    def body(self) -> list[ast.stmt]:
        return parse(self._text).body


class Statement:
    """A top-level statement, or a method of a top-level class.

    Its kind, name and lines cost nothing to know. All else needs its node, which has to be parsed.
    """

    def __init__(self, outline: Outline, piece: _PlacedPiece, owner: "Statement | None" = None) -> None:
        self._outline = outline
        self._piece = piece
        self.owner = owner  # This is the class, if it is a method.
        self.kind = outline.kind
        self.name = outline.name  # This is the one function, class or variable that it defines, if any.

    @property
    def span(self) -> range:
        """Return the indices of its lines, with any decorators."""
        first_line = self._piece.first_line
        return range(first_line + self._outline.start, first_line + self._outline.stop)

    @property
    def node(self) -> ast.stmt:
        """Return its syntax tree, whose lines are numbered from the start of its piece."""
        if self.owner is None:
            return self._piece.body[self._outline.position]
        assert isinstance(self.owner.node, ast.ClassDef)
        return self.owner.node.body[self._outline.position]

    @property
    def members(self) -> list["Statement"]:
        """Return the definitions in it, if it is a class."""
        return [Statement(member, self._piece, self) for member in self._outline.members]

    @property
    def file_lines(self) -> list[str]:
        """Return the lines of the whole text that it is part of."""
        return self._piece.file_lines

    @property
    def lines(self) -> list[str]:
        span = self.span
        return self.file_lines[span.start : span.stop]

    def lies_in(self, blocks: list[range]) -> bool:
        """Return whether all of its lines lie in one of the blocks."""
        span = self.span
        for block in blocks:
            if span.start in block:
                return span.stop <= block.stop
        return False

    @property
    def is_definition(self) -> bool:
        """Return whether it defines a function or a class."""
        return self.kind in DEFINITIONS

    @property
    def is_import(self) -> bool:
        return self.kind in (ast.Import, ast.ImportFrom)

    @property
    def is_preamble(self) -> bool:
        """Return whether it is a docstring or a `__future__` import, which must stay at the top."""
        if self.name:
            return False
        if isinstance(self.node, ast.Expr):
            return isinstance(self.node.value, ast.Constant)
        return isinstance(self.node, ast.ImportFrom) and self.node.module == "__future__"

    @property
    def looks_like_method(self) -> bool:
        """Return whether it is a function whose first parameter is `self` or `cls`."""
        if not isinstance(self.node, ast.FunctionDef):
            return False
        parameters = self.node.args.args
        return bool(parameters) and parameters[0].arg in ("self", "cls")

    @property
    def assigns(self) -> set[str]:
        """Return the names that it binds if it is an assignment, such as both of those in `a, b = 1, 2`."""
        if self.kind is ast.Assign and self.name:
            return {self.name}
        if self.kind is not ast.Assign or not isinstance(self.node, ast.Assign):
            return set()
        return _stored_names(_walk(self.node.targets))

    @property
    def provides(self) -> set[str]:
        """Return the names that it binds or fills, as `x = ...`, `x[i] = ...` and `x.append(...)` do."""
        return {self.name} if self.name else self._names_bound_or_filled

    @cached_property
    def _names_bound_or_filled(self) -> set[str]:
        is_main_guard = isinstance(self.node, ast.If) and "__name__" in self.mentions
        if is_main_guard:
            return set()
        names = set()
        for node in ast.walk(self.node):
            match node:
                case (
                    ast.Name(id=name, ctx=ast.Store())
                    | ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
                    | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store())
                    | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))))
                    | ast.FunctionDef(name=name)
                    | ast.alias(asname=str(name))
                    | ast.alias(name=name)
                ):
                    names.add(name.partition(".")[0])  # `import a.b` binds `a`.
        return names

    @cached_property
    def mentions(self) -> set[str]:
        """Return every name that is read or bound anywhere inside it."""
        return {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)}

    @cached_property
    def needs_at_import(self) -> set[str]:
        """Return the names that must exist when the statement runs. Those in a function's body can wait."""
        if not isinstance(self.node, ast.FunctionDef):
            return self.mentions
        nodes = _walk([self.node.args, *self.node.decorator_list])
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    @cached_property
    def needs(self) -> set[str]:
        """Return the names that it takes from the rest of the file.

        A function's own variables are left out, because a usage example tends to have the same names.
        """
        if not isinstance(self.node, ast.FunctionDef):
            return self.mentions
        body = _walk(self.node.body)
        parameters = {node.arg for node in ast.walk(self.node.args) if isinstance(node, ast.arg)}
        declared_global = {name for node in body if isinstance(node, ast.Global) for name in node.names}
        local_names = (parameters | _stored_names(body)) - declared_global
        return (self.mentions - local_names) | self.needs_at_import


def _walk(trees: Iterable[ast.AST]) -> list[ast.AST]:
    return [node for tree in trees for node in ast.walk(tree)]


def _stored_names(nodes: list[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def top_level_statements(source: str) -> list[Statement]:
    """Return the top-level statements. Of those that share a line, the first stands for all."""
    lines = lines_of(source)
    statements: list[Statement] = []
    first_line = 0
    free_line = 0  # The statements so far end before this line.
    for piece in pieces_of(source):
        placed = _PlacedPiece(piece, first_line, lines)
        for outline in piece.outlines:
            if first_line + outline.start >= free_line:
                statements.append(Statement(outline, placed))
                free_line = first_line + outline.stop
        first_line += piece.text.count("\n")
    return statements


def by_name(statements: list[Statement]) -> dict[str, Statement]:
    """Return the statement that defines each name.

    Methods are included, since a reply may hold a method without its class. If a method and a top-level
    statement have the same name, the top-level statement wins.
    """
    classes = [statement for statement in statements if statement.kind is ast.ClassDef]
    methods = {member.name: member for owner in classes for member in owner.members if member.name}
    top_level = {statement.name: statement for statement in statements if statement.name}
    return methods | top_level
