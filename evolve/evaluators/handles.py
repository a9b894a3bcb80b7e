"""A scorer's handles on the functions and objects that live in a candidate's process.

A candidate can return an object wherever a scorer expects data, and an object can lie. So a handle does
nothing that data does, such as having a length or a method `get`, unless the scorer is known to expect an
object there. That is known from the seed or from `as_object`, and never from what the candidate says.
No handle is ever a number, an array, or equal to anything but the same object.
"""

import dis
import sys
import weakref
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from evolve.evaluators.sandbox.protocol import PROGRAM
from evolve.evaluators.seed_objects import SeedObjects

if TYPE_CHECKING:  # A stand-in takes this file into a sandbox, with little else of evolve.
    from evolve.evaluators.confined import EvaluationSetup

ABSENT = object()  # This stands for an attribute, an item or a next value that does not exist.

_LONGEST_TYPE_NAME = 100
_DATA_TYPES = (bool, int, float, complex, str, bytes, list, tuple, dict, np.ndarray, *np.sctypeDict.values())
_DATA_ATTRIBUTES = frozenset(name for data_type in _DATA_TYPES for name in dir(data_type))
_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
_CONVERSIONS = "int float complex index round trunc floor ceil array bytes reduce_ex"
_OTHER_OPERATORS = "lt le gt ge neg pos abs invert"
# No handle supports these special methods.
_ONLY_FOR_DATA = (
    *_CONVERSIONS.split(),
    *_OTHER_OPERATORS.split(),
    *_ARITHMETIC.split(),
    *(f"r{name}" for name in _ARITHMETIC.split()),
)


class Process(Protocol):
    """What a handle needs of its candidate. `CandidateProcess` provides it, and explains each member."""

    setup: "EvaluationSetup"
    seed_objects: SeedObjects
    calls_made: int

    def call(
        self, number: int, name: str, calls: list[Any], keywords: dict[str, Any], gives_object: bool
    ) -> list[Any]: ...

    def call_once(self, request: list[Any]) -> Any: ...

    def operate(self, number: int, operation: str, arguments: list[Any]) -> Any: ...

    def read(self, number: int, name: str) -> Any: ...

    def crashed(self, error: str) -> Exception: ...

    def garbled(self) -> Exception: ...


class Reference:
    """One of a candidate's objects. The candidate keeps it for as long as the scorer keeps this."""

    def __init__(self, process: Process, number: int, type_name: str) -> None:
        self.process = process
        self.number = number
        self.type_name = type_name


class Function:
    """A function of a candidate, or a method of one of its objects. A call of it runs in the candidate."""

    def __init__(self, owner: Reference, name: str, gives_object: bool | None = None) -> None:
        """`gives_object` says whether the scorer expects an object from it. By default the seed decides."""
        self._owner = owner
        self._gives_object = gives_object
        self.__name__ = name

    def __getattr__(self, name: str) -> "Function":
        """Extend the name, as in `candidate.module.function`, if the program is a folder."""
        if name.startswith("_") or self._owner.number != PROGRAM or not self._owner.process.setup.importable:
            raise AttributeError(name)
        return Function(self._owner, f"{self.__name__}.{name}")

    def __as_object__(self) -> "Function":
        return Function(self._owner, self.__name__, gives_object=True)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if self._gives_object is False and not keywords:  # This is the usual call, which must be quick.
            owner = self._owner
            return owner.process.call_once([owner.number, self.__name__, *arguments])
        [result] = self._call([list(arguments)], keywords)
        return result

    def map(self, calls: Iterable[Any]) -> list[Any]:
        """Call the function once for each tuple of arguments, in one round trip, and return the results."""
        calls = list(calls)
        if not all(isinstance(arguments, tuple | list) for arguments in calls):
            raise TypeError("map takes a list of argument tuples, as in f.map([(1,), (2,)])")
        return self._call([list(arguments) for arguments in calls], {})

    def _call(self, calls: list[Any], keywords: dict[str, Any]) -> list[Any]:
        owner = self._owner
        if self._gives_object is None:
            seed = owner.process.seed_objects
            gives_one = seed.function_gives_one if owner.number == PROGRAM else seed.method_gives_one
            self._gives_object = gives_one(self.__name__)
        results = owner.process.call(owner.number, self.__name__, calls, keywords, self._gives_object)
        return list(map(_expected, results)) if self._gives_object else results


class _State:
    """What a handle knows. It lies apart, since every attribute of a handle is one of its object."""

    def __init__(self, reference: Reference, is_expected: bool) -> None:
        self.reference = reference
        self.is_expected = is_expected
        # Each attribute that was read is kept with the number of calls that the candidate had had by then.
        self.attributes: dict[str, tuple[int, Any]] = {}

    def refuse(self, advice: str = "") -> NoReturn:
        """Fail as the call would have if the candidate could return only data."""
        raise self.reference.process.crashed(
            f"The result cannot be used: a {self.reference.type_name} is not data: "
            f"use numbers, text, lists, tuples, dicts or arrays.{advice}"
        )

    def require_expected(self) -> None:
        if not self.is_expected:
            self.refuse(" A scorer that wants an object here says so with evolve.as_object.")

    def operate(self, operation: str, *arguments: Any) -> Any:
        """Have the candidate do to the object what could be done to data too."""
        self.require_expected()
        return self.reference.process.operate(self.reference.number, operation, list(arguments))

    def typed(self, wanted: type, operation: str, *arguments: Any) -> Any:
        """Return the result of an operation that can give only one type."""
        result = self.operate(operation, *arguments)
        if result is ABSENT:  # `list` asks for a length, and goes on without one only after a TypeError.
            raise TypeError(f"the candidate's {self.reference.type_name} does not support {operation}")
        if type(result) is not wanted:
            raise self.reference.process.garbled()
        return result

    def read(self, name: str) -> Any:
        """Return an attribute. It stays the same until the candidate is next called."""
        reference = self.reference
        calls_made = reference.process.calls_made
        read_after, value = self.attributes.get(name, (None, None))
        if read_after != calls_made:
            match reference.process.read(reference.number, name):
                case None:
                    value = ABSENT
                case []:
                    value = Function(reference, name)
                case [value]:
                    pass
                case _:
                    raise reference.process.garbled()
            self.attributes[name] = (calls_made, value)
        return value


class Handle:
    """An object that lives in a candidate's process."""

    __state__: _State

    def __init__(self, reference: Reference, is_expected: bool = False) -> None:
        vars(self)["__state__"] = _State(reference, is_expected)

    def __as_object__(self) -> "Handle":
        return Handle(self.__state__.reference, is_expected=True)

    def __repr__(self) -> str:
        return f"<a {self.__state__.reference.type_name} in the candidate>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        state = self.__state__
        if name in _DATA_ATTRIBUTES or not _is_written_out(sys._getframe(1)):
            state.require_expected()
        value = state.read(name)
        if value is ABSENT:
            raise AttributeError(f"the candidate's {state.reference.type_name} has no attribute {name!r}")
        if type(value) is Function:  # A method is called by its name, so it need not be looked up again.
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        state = self.__state__
        if name in _DATA_ATTRIBUTES:
            state.require_expected()
        vars(self).pop(name, None)
        state.reference.process.operate(state.reference.number, "setattr", [name, value])

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return Function(self.__state__.reference, "__call__")(*arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        self.__state__.require_expected()
        return type(other) is Handle and other.__state__.reference is self.__state__.reference

    def __hash__(self) -> int:
        self.__state__.require_expected()
        return self.__state__.reference.number

    def __bool__(self) -> bool:
        return bool(self.__state__.typed(bool, "bool"))

    def __len__(self) -> int:
        return int(self.__state__.typed(int, "len"))

    def __contains__(self, item: Any) -> bool:
        return bool(self.__state__.typed(bool, "contains", item))

    def __iter__(self) -> Any:
        return _expected(self.__state__.typed(Handle, "iter"))

    def __next__(self) -> Any:
        item = self.__state__.operate("next")
        if item is ABSENT:
            raise StopIteration
        return item

    def __getitem__(self, key: Any) -> Any:
        if type(key) is slice:
            return self.__state__.operate("slice", key.start, key.stop, key.step)
        return _present(self.__state__.operate("getitem", key), key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _present(self.__state__.operate("setitem", key, value), key)

    def __delitem__(self, key: Any) -> None:
        _present(self.__state__.operate("delitem", key), key)


def _refuse_as_data(handle: Handle, *_: Any, **__: Any) -> NoReturn:
    handle.__state__.refuse()


for _name in _ONLY_FOR_DATA:
    setattr(Handle, f"__{_name}__", _refuse_as_data)


class _NoSuchItem(KeyError, IndexError):
    """The object has nothing at this key or index."""


def _present(result: Any, key: Any) -> Any:
    if result is ABSENT:
        raise _NoSuchItem(key)
    return result


def _expected(result: Any) -> Any:
    return result.__as_object__() if type(result) is Handle else result


def _is_written_out(frame: FrameType) -> bool:
    """Return whether the code in this frame says `value.name`, and so counts on the attribute.

    Code that asks with `hasattr` or `getattr`, as libraries do, may well have been expecting data.
    """
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("LOAD_ATTR", "LOAD_METHOD")


def refer(process: Process, value: Any) -> list[Any] | None:
    """Return what names a handle or a function to its candidate, or None for any other value."""
    if type(value) is Handle:
        reference = value.__state__.reference
        name = None
    elif type(value) is Function:
        reference = value._owner
        name = value.__name__
    else:
        return None
    if reference.process is not process:  # An object cannot leave its process, so there only data will do.
        _State(reference, is_expected=False).refuse()
    return [reference.number, name]


class References:
    """The objects of one candidate that the scorer has handles on."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._live: dict[int, weakref.ref[Reference]] = {}
        self.dropped: list[int] = []  # These are the numbers of objects whose last handle has gone.

    def handle(self, number: int, type_name: str) -> Handle:
        """Return a new handle on the object that a reply names."""
        known = self._live.get(number)
        reference = known() if known else None
        if reference is None:
            reference = Reference(self._process, number, type_name[:_LONGEST_TYPE_NAME])
            self._live[number] = weakref.ref(reference, lambda _: self.dropped.append(number))
        return Handle(reference)

    def take_dropped(self) -> list[int]:
        """Return the numbers of the objects that the candidate can now let go."""
        numbers = []
        while self.dropped:
            number = self.dropped.pop()
            # A reply may have named the object again since its last handle went.
            if number in self._live and self._live[number]() is None:
                del self._live[number]
                numbers.append(number)
        return numbers
