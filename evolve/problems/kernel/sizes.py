"""Read and replace a task's sizes: the whole numbers in its constants and its two `get_` functions."""

import ast
import re
from collections.abc import Callable

from evolve.problems.kernel.catalogue import Sizes

LARGEST_NON_SIZE = 8  # A number up to this is taken for an axis, a stride or the like, and not for a size.
ALIGNMENT = 8  # So many 16-bit floats make the 16 bytes to which a tensor descriptor's strides are aligned.

_HEAD_COUNT = re.compile(r"(?i)(n|num)_?heads?|heads")
_HEAD_WIDTH = re.compile(r"(?i)(d|dim)_head|head_?(dim|size|width)")
_ALL_HEADS_WIDTH = re.compile(r"(?i)\w*(emb|model|hidden)\w*|dim|width|channels|features")
FEWEST_HEADS = 2


class _NumberReplacer(ast.NodeTransformer):
    """Replaces each whole number that may be a size with `change(name, number)`.

    The name is that of the constant whose whole value the number is, or "" if there is no such constant.
    """

    def __init__(self, change: Callable[[str, int], int]) -> None:
        self._change = change
        self._names: dict[ast.AST, str] = {}  # This maps an assigned value to the name that it is given.

    def visit_Module(self, node: ast.Module) -> ast.AST:
        """Visit only the constants and the `get_` functions, so that the model's own code stays as it is."""
        for statement in node.body:
            is_getter = isinstance(statement, ast.FunctionDef) and statement.name.startswith("get_")
            if is_getter or isinstance(statement, ast.Assign | ast.AnnAssign):
                self.visit(statement)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """Note the name that each value is given, and then visit the values."""
        match node.targets[0], node.value:
            case ast.Name(id=name), value:
                self._names[value] = name
            case ast.Tuple(elts=targets), ast.Tuple(elts=values):
                for target, value in zip(targets, values, strict=False):
                    self._names[value] = ast.unparse(target)
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Treat an expression such as `2**13` or `1 << 13` as one number."""
        match node:
            case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(power))) if power < 64:
                return self._replacement(node, base**power)
            case ast.BinOp(ast.Constant(int(base)), ast.LShift(), ast.Constant(int(shift))) if shift < 64:
                return self._replacement(node, base << shift)
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if type(node.value) is not int:
            return node
        return self._replacement(node, node.value)

    def _replacement(self, node: ast.AST, number: int) -> ast.Constant:
        name = self._names.get(node, "")
        return ast.Constant(self._change(name, number))


def _numbers(source: str) -> list[tuple[str, int]]:
    """Return each whole number that may be a size, with the name of its constant or else ""."""
    found = []

    def note(name: str, number: int) -> int:
        found.append((name, number))
        return number

    _NumberReplacer(note).visit(ast.parse(source))
    return found


def named(source: str) -> dict[str, int]:
    """Return the whole numbers that are assigned to a name, by that name."""
    return {name: number for name, number in _numbers(source) if name}


def guess(source: str, batch_apart: bool) -> dict[str, int]:
    """Return the numbers that look like sizes, under keys that `resize` understands.

    Equal numbers may have to stay equal, so the key of a size is its own value as text.
    If `batch_apart` is true, the size of the batch goes by its name.
    """
    sizes = {}
    for name, number in _numbers(source):
        if batch_apart and is_batch(name):
            sizes[name] = number
        elif number > LARGEST_NON_SIZE:
            sizes[str(number)] = number
    return sizes


def with_fewer_heads(source: str) -> dict[str, int]:
    """Return sizes by name that make attention small but keep the width of a head, or {} if there is none.

    Kernels for attention are compiled for that width, and cannot work with one of just a few elements.
    """
    constants = named(source)
    own_widths = {name: number for name, number in constants.items() if _HEAD_WIDTH.fullmatch(name)}
    for count_name in filter(_HEAD_COUNT.fullmatch, constants):
        count = constants[count_name]
        for width_name in filter(_ALL_HEADS_WIDTH.fullmatch, constants):
            width = constants[width_name]
            if count >= FEWEST_HEADS and width > count and width % count == 0:
                return own_widths | {count_name: FEWEST_HEADS, width_name: width // count * FEWEST_HEADS}
    return own_widths


def is_batch(name: str) -> bool:
    return "batch" in name.lower()


def resize(source: str, sizes: Sizes) -> str:
    """Return a task's source with new sizes. A key is a constant's name, or the old number as text."""

    def new_size(name: str, number: int) -> int:
        if name in sizes:
            return sizes[name]
        return sizes.get(str(number), number)

    tree = _NumberReplacer(new_size).visit(ast.parse(source))
    return ast.unparse(tree)
