"""What the program gets in place of the evaluator's own functions, objects and classes.

The pickles that `lending.py` makes name the functions here. This runs on the program's side, so no safety
rests on it.
"""

import collections
import dataclasses
import enum
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# A session fills these in: how to ask the evaluator, how to find one of the program's own objects, and how
# to turn a path of the evaluator's into one of this sandbox's.
services: dict[str, Callable[..., Any]] = {}
_made: dict[int, Any] = {}  # Each of the evaluator's numbers always stands for the same thing here.
_class_numbers: dict[type, int] = {}
_CLASS_MAKERS: dict[str, Callable[..., Any]] = {
    "tuple": collections.namedtuple,
    "enum": enum.Enum,
    "dataclass": dataclasses.make_dataclass,
}


class Borrowed:
    """An object or a function that stays in the evaluator's process, where each use of it is carried out."""

    def __init__(self, number: int, name: str, is_method: bool) -> None:
        vars(self).update(_number=number, _is_method=is_method, __name__=name)

    def __repr__(self) -> str:
        return f"<the evaluator's {self.__name__}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"the program cannot read the private attribute {name} of {self!r}")
        value = self._ask("getattr", name)
        if type(value) is Borrowed and value._is_method:
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        self._ask("setattr", name, value)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._ask("call", arguments, keywords)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._ask("deepcopy")

    def _ask(self, operation: str, *arguments: Any) -> Any:
        return services["ask"](self._number, operation, list(arguments))


def _forward(operation: str) -> Callable[..., Any]:
    return lambda borrowed, *arguments: borrowed._ask(operation, *arguments)


for _operation in ("bool", "len", "iter", "next", "contains", "getitem", "setitem", "lt", "copy"):
    setattr(Borrowed, f"__{_operation}__", _forward(_operation))


def by_reference(number: int, name: str, is_method: bool) -> Any:
    if number not in _made:
        _made[number] = Borrowed(number, name, is_method)
    return _made[number]


def plain_class(number: int, kind: str, name: str, fields: Any, options: dict[str, Any]) -> Any:
    """Return a class like one of the evaluator's that has fields or members, but no code."""
    if number not in _made:
        made = _CLASS_MAKERS[kind](name, fields, **options)
        _made[number] = made
        _class_numbers[made] = number
    return _made[number]


def unrelated_generator(number: int, kind: type) -> Any:
    """Return a random generator of this kind, which shares no numbers with the evaluator's."""
    if number not in _made:
        make = np.random.default_rng if kind is np.random.Generator else kind
        _made[number] = make(random.getrandbits(32))
    return _made[number]


def programs_own(number: int, name: str | None) -> Any:
    """Return one of the program's own objects or functions, which the evaluator is handing back."""
    return services["resolve"](number, name)


def handed_file(path: str, is_text: bool, content: bytes | None) -> str | Path:
    """Return this sandbox's path for a file that the evaluator named, after writing any content there."""
    own = Path(services["translate"](path))
    if own.parent.name:
        os.makedirs(own.parent, exist_ok=True)
    if not own.is_symlink():  # A link leads to a large file that cannot be written.
        own.unlink(missing_ok=True)
        if content is not None:
            own.write_bytes(content)
    return services["translate"](path) if is_text else own


def take_apart(value: Any) -> list[Any] | None:
    """Return how the evaluator can know one of its own objects, or a value of one of its classes."""
    if type(value) is Borrowed:
        return ["lent", value._number]
    number = _class_numbers.get(type(value))
    if number is None:
        return None
    if isinstance(value, enum.Enum):
        return ["instance", number, [value.name]]
    return ["instance", number, list(value if isinstance(value, tuple) else vars(value).values())]
