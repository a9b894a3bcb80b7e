"""Read a setting from a ShinkaEvolve launch script, without running the script."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress

_MOST_STEPS = 200  # A name may be defined by others, but no more than this many expressions are looked at.
_TIDIERS: dict[str, Callable[[str], str]] = {
    "strip": str.strip,
    "lstrip": str.lstrip,
    "rstrip": str.rstrip,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}


class _NotLiteral(Exception):
    """Only running the script would give this value."""


def literal_setting(script: bytes, setting: str) -> str | None:
    """Return the text that the script gives to this setting, if it is written out there."""
    try:
        tree = ast.parse(script)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for value in _values_given(tree, setting):
        with suppress(_NotLiteral, RecursionError):
            if text := _Literals(tree).text(value):
                return text
    return None


def _values_given(tree: ast.Module, name: str) -> Iterator[ast.expr]:
    """Yield each value that this name gets as a keyword, a key, an attribute or a variable."""
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg=given, value=value) if given == name:
                yield value
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == name:
                        yield value
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                match target:
                    case ast.Name(id=given) | ast.Attribute(attr=given) if given == name:
                        yield value
                    case ast.Subscript(slice=ast.Constant(value=index)) if index == name:
                        yield value


class _Literals:
    """Works out texts that are put together from literals and from variables that are assigned once."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._steps_left = _MOST_STEPS

    def text(self, node: ast.expr) -> str:
        value = self._value(node)
        if not isinstance(value, str):
            raise _NotLiteral
        return value

    def _value(self, node: ast.expr) -> object:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _NotLiteral
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._value(self._definition(name))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.text(left) + self.text(right)
            case ast.JoinedStr(values=parts):
                return "".join(map(self.text, parts))
            case ast.FormattedValue(value=inner):
                return str(self._value(inner))
            case ast.Call(func=ast.Attribute(value=inner, attr=name), args=[]) if name in _TIDIERS:
                return _TIDIERS[name](self.text(inner))
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=[inner]) if (
                name in _TIDIERS
            ):
                return _TIDIERS[name](self.text(inner))
        raise _NotLiteral

    def _definition(self, name: str) -> ast.expr:
        found = []
        for node in ast.walk(self._tree):
            match node:
                case ast.Assign(targets=[ast.Name(id=given)]) | ast.AnnAssign(target=ast.Name(id=given)):
                    if given == name:
                        found.append(node.value)
                case ast.AugAssign(target=ast.Name(id=given)) if given == name:
                    raise _NotLiteral
        if len(found) != 1 or found[0] is None:
            raise _NotLiteral
        return found[0]
