"""Tell from the seed's source which calls give an object, so that no candidate gets to decide that.

A scorer was written for its seed. Where the seed plainly gives an object, the scorer cannot be expecting
data. Wherever there is doubt, the answer here is no.
"""

import ast
import functools
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda)
# None of these bases and decorators can turn an object into data. Any other might.
_PLAIN_BASES = frozenset({"object", "ABC", "Generic", "Protocol", "Module", "BaseEstimator"})
_PLAIN_DECORATORS = frozenset({"dataclass", "total_ordering", "staticmethod", "classmethod"})
_LONGEST_CHAIN = 8  # Bases and factories are followed through this many steps.


class SeedObjects:
    """What the source of a seed, with that of any driver, says about the results of calls."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = files
        self._functions: dict[str, bool] = {}
        self._methods: dict[str, bool] = {}

    def function_gives_one(self, dotted_name: str) -> bool:
        """Return whether `candidate.NAME(...)` gives an object. A module's name may come before the last."""
        if dotted_name not in self._functions:
            *modules, name = dotted_name.split(".")
            verdicts = [
                source.gives_object(definition)
                for source in self._sources_naming(name, modules)
                for definition in _bindings(source.tree, name)
            ]
            self._functions[dotted_name] = bool(verdicts) and all(verdicts)
        return self._functions[dotted_name]

    def method_gives_one(self, name: str) -> bool:
        """Return whether every method of this name gives an object."""
        if name not in self._methods:
            verdicts = [
                source.gives_object(definition)
                for source in self._sources_naming(name, [])
                for owner in ast.walk(source.tree)
                if isinstance(owner, ast.ClassDef)
                for definition in _bindings(owner, name)
            ]
            self._methods[name] = bool(verdicts) and all(verdicts)
        return self._methods[name]

    def _sources_naming(self, name: str, modules: list[str]) -> Iterator["_Source"]:
        for file, text in self.files.items():
            path = PurePosixPath(file)
            module = path.parent.name if path.stem == "__init__" else path.stem
            if path.suffix == ".py" and name in text and (not modules or modules[-1] == module):
                yield _parse(text)


class _Source:
    """One parsed Python file."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree

    def gives_object(self, definition: ast.AST, steps: int = _LONGEST_CHAIN) -> bool:
        """Return whether this is a class, a generator, or a function that returns only objects or None."""
        if not steps or not isinstance(definition, ast.ClassDef | ast.FunctionDef):
            return False
        if not all(_last_name(each) in _PLAIN_DECORATORS for each in definition.decorator_list):
            return False
        if isinstance(definition, ast.ClassDef):
            if _bindings(definition, "__new__") or definition.keywords:
                return False
            return all(self._is_plain_base(base, steps - 1) for base in definition.bases)
        nodes = list(_own_nodes(definition))
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
            return True
        results = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
        return bool(results) and all(self._is_object(each, definition, steps - 1) for each in results)

    def _is_plain_base(self, base: ast.expr, steps: int) -> bool:
        definitions = _bindings(self.tree, base.id) if isinstance(base, ast.Name) else []
        if any(isinstance(each, ast.ClassDef) for each in definitions):
            return all(self.gives_object(each, steps) for each in definitions)
        return _last_name(base) in _PLAIN_BASES

    def _is_object(self, value: ast.AST, function: ast.FunctionDef, steps: int) -> bool:
        """Return whether this expression within the function, or this binding of a name, is no data."""
        if not steps:
            return False
        match value:
            case ast.Lambda() | ast.GeneratorExp() | ast.FunctionDef(decorator_list=[]):
                return True
            case ast.Assign(value=assigned) | ast.AnnAssign(value=ast.expr() as assigned):
                return self._is_object(assigned, function, steps - 1)
            case ast.Name(id=name):
                bindings = _bindings(function, name)
                return bool(bindings) and all(self._is_object(each, function, steps - 1) for each in bindings)
            case ast.Call(func=ast.Name(id=name)):
                bindings = _bindings(function, name) or _bindings(self.tree, name)
                return bool(bindings) and all(self.gives_object(each, steps - 1) for each in bindings)
        return False


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> _Source:
    try:
        return _Source(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):  # A seed may be broken, and then it says nothing.
        return _Source(ast.Module([], []))


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a module, a class or a function, but none from the scopes inside it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, _SCOPES):
            waiting += ast.iter_child_nodes(node)


def _bindings(scope: ast.AST, name: str) -> list[ast.AST]:
    """Return all that gives this name a value in the scope. For a plain assignment, that is the statement."""
    found: list[ast.AST] = []
    assignments: dict[ast.AST, ast.AST] = {}  # A statement comes before its targets.
    for node in _own_nodes(scope):
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                assignments[target] = node
            case ast.Name(ctx=ast.Store()) if node.id == name:
                found.append(assignments.get(node, node))
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef() if node.name == name:
                found.append(node)
            case ast.alias() if (node.asname or node.name) == name:
                found.append(node)
            case ast.arg() if node.arg == name:
                found.append(node)
    return found


def _last_name(node: ast.expr) -> str | None:
    """Return "b" for each of `b`, `a.b`, `b(...)` and `b[...]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return _last_name(inner)
    return None
