"""Tell whether a Python program parses, and write its syntax tree as a text that can be compared."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evolve.core.errors import BadEdit

NAME = "<program>"  # The file name under which a program is compiled.
# A program's odd escapes would otherwise be shown as warnings of the engine's.
warnings.filterwarnings("ignore", module=NAME)


def parse(source: str) -> ast.Module:
    """Return the syntax tree of a Python program, or raise BadEdit if it does not compile."""
    try:
        compile(source, NAME, "exec", dont_inherit=True)  # The parser alone lets a stray `return` through.
        return ast.parse(source, NAME)
    except SyntaxError as error:
        raise BadEdit(f"it has a syntax error on line {error.lineno or 1}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        # The text holds a null or a lone surrogate, or it is nested too deeply.
        raise BadEdit(f"Python cannot read it: {str(error) or 'it is nested too deeply'}") from None


@contextmanager
def naming_file(name: str | None) -> Iterator[None]:
    """Make any BadEdit that is raised inside say that it is about the file `name`, if one is given."""
    try:
        yield
    except BadEdit as error:
        raise BadEdit(f"in {name}, {error}" if name else str(error)) from None


def shape(tree: ast.AST) -> str:
    """Return a text that is equal for equal syntax trees.

    It is like `ast.dump`, but has no recursion limit, and is the same in every version of Python.
    Campaigns store fingerprints that are made from it, so it may never change, not even by a space.
    """
    parts: list[str] = []
    stack: list[Any] = [tree]
    while stack:
        item = stack.pop()
        kind = type(item)
        if kind is ast.Constant:
            # Python refuses to write a very long integer in decimal.
            parts.append(hex(item.value) if type(item.value) is int else ascii(item.value))
        elif kind is ast.Name:  # This is the commonest node, so it does not take the general way below.
            parts.append(f"Name(id ctx) {type(item.ctx).__name__}() {item.id!a}")
        elif kind is list:
            parts.append(f"[{len(item)}]")
            stack += item
        elif isinstance(item, ast.AST):
            fields_in_use = ""
            for name in item._fields:
                value = getattr(item, name, None)
                if value or (value is not None and type(value) is not list):
                    fields_in_use = f"{fields_in_use} {name}" if fields_in_use else name
                    stack.append(value)
            parts.append(f"{kind.__name__}({fields_in_use})")
        else:
            parts.append(ascii(item))
    return " ".join(parts)
