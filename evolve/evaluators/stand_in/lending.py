"""Send the evaluator's values to the program, and carry out what the program asks of those that stay.

Data and the objects of libraries are copied. The evaluator's own functions and objects are not, since they
may hold its answers: the program gets a reference, through which it can reach only what is public.
"""

import copy
import dataclasses
import enum
import functools
import importlib
import io
import operator
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from evolve.evaluators import handles
from evolve.evaluators.stand_in import borrowed
from evolve.evaluators.stand_in.arrangement import Arrangement

TARGET = "__program_function__"  # A function or class of the stand-in keeps what it forwards to here.

_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
# With these, a program could choose or foresee the random numbers that the evaluator draws.
_STEERS_A_GENERATOR = ("seed", "getstate", "setstate", "get_state", "set_state", "bit_generator")
_READING: dict[str, Callable[..., Any]] = {
    "call": lambda target, arguments, keywords: target(*arguments, **keywords),
    "bool": bool,
    "len": len,
    "iter": iter,
    "next": next,
    "contains": operator.contains,
    "getitem": operator.getitem,
    "lt": operator.lt,
}


class Lender:
    """All that one of the evaluator's processes has lent to the program. Each thing has a number."""

    def __init__(self, arrangement: Arrangement, link: Any) -> None:
        self._arrangement = arrangement
        self._link = link
        self._lent: list[Any] = []
        self._numbers: dict[Any, int] = {}
        self._copied_types: set[type] = set()
        self._plain_class: Callable[[Any], Any] = functools.cache(self._describe_if_plain)

    def dumps(self, value: Any) -> bytes:
        """Return the value as a pickle that the program's side can load."""
        buffer = io.BytesIO()
        _Pickler(buffer, self._reduce).dump(value)
        return buffer.getvalue()

    def _reduce(self, value: Any) -> Any:
        """Return how the other side makes this value, or NotImplemented if a plain copy is right."""
        kind = type(value)
        if kind in self._copied_types:
            return NotImplemented
        target = vars(value).get(TARGET, value) if isinstance(value, FunctionType | type) else value
        if reference := handles.refer(self._link, target):
            return borrowed.programs_own, tuple(reference)
        if isinstance(value, ModuleType):
            if self._is_evaluators(value.__name__):
                raise TypeError(f"its module {value.__name__} cannot be given to the program")
            return importlib.import_module, (value.__name__,)
        if isinstance(value, type) and (description := self._plain_class(value)):
            return borrowed.plain_class, (self._number(value), *description)
        if kind in _GENERATORS and not {"generators", "randomness"} & set(self._arrangement.leeway):
            # A copy would tell the program which numbers the evaluator is about to draw.
            self._arrangement.note("generator")
            return borrowed.unrelated_generator, (self._number(value), kind)
        if self._stays(value):
            name = getattr(value, "__name__", kind.__name__)
            return borrowed.by_reference, (self._number(value), str(name), isinstance(value, _METHODS))
        if not callable(value):  # Whether a callable is copied depends on more than its type.
            self._copied_types.add(kind)
        return NotImplemented

    def _stays(self, value: Any) -> bool:
        """Return whether the program gets only a reference to this value."""
        kind = type(value)
        if isinstance(value, _METHODS):
            return not isinstance(value.__self__, ModuleType | type | None) or self._is_own(value.__self__)
        if isinstance(value, functools.partial | Iterator):
            return True
        if isinstance(value, _GENERATORS):
            return "randomness" in self._arrangement.leeway
        if self._is_evaluators(kind.__module__):
            return not self._plain_class(kind)
        return callable(value) and self._is_own(value)

    def _is_own(self, definition: Any) -> bool:
        """Return whether a function or a class is the evaluator's, or has no name to be imported by."""
        module = getattr(definition, "__module__", None)
        has_no_name = "<" in getattr(definition, "__qualname__", "")
        return has_no_name or (isinstance(module, str) and self._is_evaluators(module))

    def _is_evaluators(self, module_name: str) -> bool:
        if module_name == "__main__" or module_name not in sys.modules:
            return True
        file = vars(sys.modules[module_name]).get("__file__")
        return isinstance(file, str) and self._arrangement.is_in_task(file)

    def _describe_if_plain(self, kind: type) -> tuple[str, str, Any, dict[str, Any]] | None:
        """Describe a class of the evaluator's whose values can be copied, because it has no code."""
        if not self._is_evaluators(kind.__module__) or self._has_code(kind):
            return None
        if issubclass(kind, enum.Enum):
            members = {name: member.value for name, member in kind.__members__.items()}
            mixed_in = next((base for base in (int, str) if issubclass(kind, base)), None)
            return "enum", kind.__name__, members, {"type": mixed_in}
        described: Any = kind
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            defaults = list(described._field_defaults.values())
            return "tuple", kind.__name__, described._fields, {"defaults": defaults}
        if not dataclasses.is_dataclass(kind) or hasattr(kind, "__slots__"):
            return None
        fields = dataclasses.fields(kind)
        options = {name: getattr(described.__dataclass_params__, name) for name in ("eq", "order", "frozen")}
        may_be_changed = "changes" in self._arrangement.leeway and not options["frozen"]
        is_simple = all(field.init and field.compare and field.name[0] != "_" for field in fields)
        if not options["frozen"]:
            self._arrangement.note("could change")
        if may_be_changed or not options["eq"] or not is_simple:
            return None
        return "dataclass", kind.__name__, [field.name for field in fields], options

    def _has_code(self, kind: type) -> bool:
        """Return whether the evaluator wrote a method or a property for this class."""
        for base in kind.__mro__:
            for attribute in vars(base).values():
                if isinstance(attribute, property | functools.cached_property):
                    return True
                code = getattr(getattr(attribute, "__func__", attribute), "__code__", None)
                if code and self._arrangement.is_in_task(code.co_filename):
                    return True
        return False

    def _number(self, value: Any) -> int:
        # Python makes a new object each time a method is looked up.
        key = (id(value.__self__), value.__name__) if isinstance(value, _METHODS) else id(value)
        if key not in self._numbers:
            self._numbers[key] = len(self._lent)
            self._lent.append(value)
        return self._numbers[key]

    def lent(self, number: Any) -> Any:
        if type(number) is not int or not 0 <= number < len(self._lent):
            raise ValueError("it names something that the evaluator never gave it")
        return self._lent[number]

    def instance(self, number: Any, parts: Any) -> Any:
        """Return a value of one of the evaluator's plain classes, from its fields or its member's name."""
        kind = self.lent(number)
        description = self._plain_class(kind) if isinstance(kind, type) else None
        if not description or type(parts) is not list:
            raise ValueError("it names a class that the evaluator never gave it")
        style, _, fields, _ = description
        return kind[parts[0]] if style == "enum" else kind(**dict(zip(fields, parts, strict=False)))

    def carry_out(self, number: Any, operation: str, arguments: list[Any]) -> Any:
        """Do what the program asks of something that it was lent, if it may."""
        target = self.lent(number)
        match operation, *arguments:
            case ["getattr", str(name)] if self._is_public(target, name):
                return getattr(target, name)
            case ["getattr", str(name)]:
                raise AttributeError(f"the program cannot read {name} of a {type(target).__name__}")
            case ["setattr", str(name), value] if self._is_public(target, name) and self._may_set(name):
                return setattr(target, name, value)
            case ["setitem", key, value] if self._may_set(f"items of {type(target).__name__}"):
                return operator.setitem(target, key, value)
            # With a copy, a program could try moves that are never counted, or see what is to come.
            case ["copy" | "deepcopy"] if self._arrangement.allows(f"copies {type(target).__name__}"):
                return copy.copy(target) if operation == "copy" else copy.deepcopy(target)
        if operation not in _READING:
            raise TypeError(f"the program may not change or copy the evaluator's {type(target).__name__}")
        return _READING[operation](target, *arguments)

    def _is_public(self, target: Any, name: str) -> bool:
        """Return whether the program may use this attribute. Those of a function lead to its secrets."""
        if name.startswith("_"):
            return False
        if isinstance(target, _GENERATORS):
            return name not in _STEERS_A_GENERATOR
        return self._is_evaluators(type(target).__module__)

    def _may_set(self, what: str) -> bool:
        return self._arrangement.allows(f"sets {what}")


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, reduce: Callable[[Any], Any]) -> None:
        vars(self)["reducer_override"] = reduce
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
