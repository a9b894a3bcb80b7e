"""The objects that a candidate keeps for its scorer, and what the scorer can do to them.

This runs on the candidate's side, so no safety rests on it.
"""

import inspect
import itertools
import operator
from collections.abc import Callable
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from evolve.evaluators.sandbox.protocol import PROGRAM
from evolve.evaluators.wire import ByReference

_PLAIN_DATA = frozenset({type(None), bool, int, float, complex, str, bytes, list, tuple, dict, np.ndarray})
_NEVER = ()
# Each operation has its function, and the exceptions which mean that there is no such item or length.
_OPERATIONS: dict[str, tuple[Callable[..., Any], tuple[type[Exception], ...]]] = {
    "bool": (bool, _NEVER),
    "len": (len, (TypeError,)),
    "contains": (operator.contains, _NEVER),
    "iter": (lambda target: ByReference(iter(target)), _NEVER),
    "next": (next, (StopIteration,)),
    "slice": (lambda target, *bounds: target[slice(*bounds)], _NEVER),
    "getitem": (operator.getitem, (LookupError,)),
    "setitem": (operator.setitem, (LookupError,)),
    "delitem": (operator.delitem, (LookupError,)),
    "setattr": (setattr, _NEVER),
}


class Objects:
    """The program's module, and each object that the scorer has a handle on. Each is known by a number."""

    def __init__(self, program: ModuleType) -> None:
        self._names = vars(program)
        self._objects: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}  # These are found by the object's id.
        self._unused_numbers = itertools.count(PROGRAM + 1)

    def refer(self, value: Any) -> list[Any]:
        """Keep the object for the scorer, and return its number and the name of its type."""
        if id(value) not in self._numbers:
            number = next(self._unused_numbers)
            self._numbers[id(value)] = number
            self._objects[number] = value
        return [self._numbers[id(value)], type(value).__name__]

    def release(self, numbers: list[int]) -> None:
        """Let go of objects on which the scorer no longer has a handle."""
        for number in numbers:
            del self._numbers[id(self._objects.pop(number))]

    def resolve(self, number: int, name: str | None) -> Any:
        """Return the object with this number, or its method of this name."""
        if name is None:
            return self._objects[number]
        if number != PROGRAM:
            return getattr(self._objects[number], name)
        names = self._names
        if name in names:
            return names[name]
        first, *attributes = name.split(".")
        if first in names:
            return reduce(getattr, attributes, names[first])
        finder = names.get("__modules__")
        function = finder.find(name) if finder else None
        if not function:
            raise NameError(f"the program defines no function {name}")
        return function

    def call(
        self, number: int, name: str, calls: list[Any], keywords: dict[str, Any], gives_object: bool
    ) -> list[Any]:
        """Call a function or a method with each list of arguments in `calls`, and return the results."""
        function = self.resolve(number, name)
        results = [function(*arguments, **keywords) for arguments in calls]
        return list(map(_as_object, results)) if gives_object else results

    def read(self, number: int, name: str) -> list[Any] | None:
        """Return [value] for an attribute, [] for a method, and None if the object has neither."""
        try:
            value = getattr(self._objects[number], name)
        except AttributeError:
            return None
        return [] if inspect.isroutine(value) else [value]

    def operate(self, number: int, operation: str, arguments: list[Any]) -> list[Any]:
        """Return [result], or [] if there is no such item."""
        function, absences = _OPERATIONS[operation]
        try:
            return [function(self._objects[number], *arguments)]
        except absences:
            return []


def _as_object(result: Any) -> Any:
    """Keep an object whole where the scorer expects one, even if its class derives from `dict` or `list`."""
    return result if type(result) in _PLAIN_DATA or isinstance(result, np.generic) else ByReference(result)
