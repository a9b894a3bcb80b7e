"""Record what the editable code returns to the code that calls it, such as a benchmark.

A first run of the seed wraps every function, and so discovers the entries: the functions that are called
from outside. Later runs wrap only those, and keep a digest of all that each returns. The digest is taken in
the timed run itself, because a program could otherwise do its work only while it is being watched.
"""

from __future__ import annotations

import functools
import math
import os
import re
import sys
import types
from _thread import _local
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from importlib.machinery import SourceFileLoader
from time import perf_counter
from typing import Any

_SPECIAL_METHODS = re.compile(
    r"__(init|call|getitem|setitem|contains|iter|next|len|str|eq|lt|[ri]?(add|sub|mul|matmul|truediv|pow))__"
)
_EXACT_TYPES = {str, bytes, int, bool, type(None)}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_ASYNCHRONOUS = 0x80 | 0x200  # These flags mark the code of a coroutine and of an asynchronous generator.
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MISSING = "missing"


def _weight(position: Any) -> Any:
    """Return a weight between 0.5 and 1 that differs for each position. This works on arrays too."""
    return 0.5 + (position * _GOLDEN_RATIO) % 0.5


class Reading:
    """One look at a value, which yields a text and a number.

    The text covers all but the floats, and must match exactly. The floats go into the number as a weighted
    sum, so that it can be compared within a tolerance.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.has_content = False  # This stays false if the value is None, or an object that shows nothing.
        self.magnitude = 0.0  # This is the sum of the sizes of the floats, from which the tolerance is set.
        self._recorder = recorder
        self._seen: dict[int, tuple[Any, tuple[str, float]]] = {}

    def of(self, value: Any) -> tuple[str, float]:
        kind = type(value)
        if kind in _EXACT_TYPES:
            self.has_content |= value is not None
            return hex(value) if kind is int else repr(value), 0.0
        if isinstance(value, float):
            return self._of_float(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, ("cycle", 0.0)
            parts = self._parts(value)
            text = "\0".join([kind.__name__, *(text for text, _ in parts)])
            digest = blake2b(text.encode(errors="backslashreplace"), digest_size=16).hexdigest()
            total = sum(_weight(place) * number for place, (_, number) in enumerate(parts) if number)
            self._seen[id(value)] = value, (digest, total)
        return self._seen[id(value)][1]

    def _of_float(self, value: float) -> tuple[str, float]:
        self.has_content = True
        if not math.isfinite(value):
            return repr(float(value)), 0.0
        number = math.asinh(value)  # This keeps one huge value from drowning the others.
        self.magnitude += abs(number)
        return "float", number

    def _parts(self, value: Any) -> list[tuple[str, float]]:
        if isinstance(value, (list, tuple)):
            if value and set(map(type, value)) <= {str, bytes, bool}:
                self.has_content = True
                return [(repr(list(value)), 0.0)]
            return [self.of(item) for item in value]
        if isinstance(value, (set, frozenset)):
            return sorted(self.of(item) for item in value)
        if isinstance(value, Mapping):
            pairs = sorted((self.of(key), self.of(item)) for key, item in value.items())
            return [part for pair in pairs for part in pair]
        if isinstance(value, complex):
            return [self._of_float(value.real), self._of_float(value.imag)]
        fields = self._recorder.fields_of(value)
        if fields:
            return [self.of(getattr(value, name, _MISSING)) for name in fields]
        if hasattr(type(value), "tocsr"):  # The text of a sparse matrix gives only its size.
            return self._parts_of_sparse_matrix(value)
        if hasattr(type(value), "__array__"):
            labels = [self.of(list(axis)) for axis in getattr(value, "axes", ())]  # A pandas table has these.
            return labels + self._parts_of_array(value.__array__())
        text = repr(value)
        # A text with an address in it, as the default has, says little more than what the object is.
        self.has_content |= not _ADDRESS.search(text) and not callable(value)
        return [(_ADDRESS.sub("", text), 0.0)]

    def _parts_of_sparse_matrix(self, matrix: Any) -> list[tuple[str, float]]:
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        places = [rows.indptr.astype(int), rows.indices.astype(int)]
        return [self.of(part) for part in (rows.shape, *places, rows.data)]

    def _parts_of_array(self, array: Any) -> list[tuple[str, float]]:
        numpy = sys.modules["numpy"]
        self.has_content = True
        form = (f"{array.shape} {array.dtype}", 0.0)
        if array.dtype.kind == "O":
            return [form, self.of(array.tolist())]
        if array.dtype.kind not in "fc":
            return [form, (blake2b(array.tobytes()).hexdigest(), 0.0)]
        floats = numpy.concatenate([array.real.ravel(), array.imag.ravel()]).astype(float)
        is_finite = numpy.isfinite(floats)
        numbers = numpy.arcsinh(numpy.where(is_finite, floats, 0.0))
        # The fewer digits a float has, the more its rounding may differ.
        self.magnitude += float(abs(numbers).sum()) * (1 if array.real.itemsize >= 8 else 1e4)
        total = float((_weight(numpy.arange(len(numbers))) * numbers).sum())
        return [form, (blake2b(is_finite.tobytes()).hexdigest(), total)]


class Entry:
    """A function of the editable code, in the module or class where its callers find it."""

    def __init__(self, owner: Any, name: str, original: Any, plan: dict[str, Any]) -> None:
        self.owner = owner
        self.name = name
        self.original = original
        self.wrapped = original
        self.is_used_inside = plan.get("is_used_inside", False)
        self.changed_argument = plan.get("changed_argument")  # This is a position, or None.
        self.last_changed: Any = None
        self.calls = 0
        self.is_readable = True
        self.has_content = False
        self.total = 0.0
        self.magnitude = 0.0
        self._count = 0
        self._digest = blake2b(digest_size=16)

    def add(self, value: Any, reading: Reading) -> None:
        try:
            text, number = reading.of(value)
        except Exception:  # It may be nested too deeply, or one of its properties may fail.
            self.is_readable = False
            return
        self._digest.update(text.encode(errors="backslashreplace") + b"\0")
        self._count += 1
        self.total += _weight(self._count) * number
        self.magnitude += reading.magnitude
        self.has_content |= reading.has_content

    def report(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "digest": self._digest.hexdigest() if self.is_readable else None,
            "total": self.total,
            "magnitude": self.magnitude,
            "has_content": self.has_content,
            "is_used_inside": self.is_used_inside,
            "changed_argument": self.changed_argument,
        }


class Recorder:
    """Wraps the entries of each editable module once it has been imported."""

    def __init__(self, plan: dict[str, Any], own_files: Mapping[str, str]) -> None:
        self._planned: dict[str, dict[str, Any]] | None = plan["entries"]
        self._is_discovering = self._planned is None
        self._fields: dict[str, list[str]] = plan["fields"]
        self._own_files = own_files
        self._own_modules: set[str] = set()
        self._entries: dict[str, Entry] = {}
        self._used_inside: list[Entry] = []
        self._importing: list[types.ModuleType] = []
        self._thread = _local()
        self._seconds = 0.0

    def report(self) -> dict[str, Any]:
        called = {name: entry.report() for name, entry in self._entries.items() if entry.calls}
        return {"entries": called, "fields": self._fields, "seconds": self._seconds}

    def fields_of(self, value: Any) -> list[str]:
        """Return the public attributes that the seed's objects of this class have.

        A child may add others, or turn these into properties, which are then computed on its time.
        """
        kind = type(value)
        if self._is_discovering and kind.__module__ in self._own_modules:
            names = set(getattr(value, "__dict__", ()))
            for base in kind.__mro__:
                slots = vars(base).get("__slots__", ())
                names.update([slots] if isinstance(slots, str) else slots)
            public = {name for name in names if not name.startswith("_")}
            self._fields[kind.__name__] = sorted(public.union(self._fields.get(kind.__name__, ())))
        return self._fields.get(kind.__name__, [])

    def run_module(self, run: Callable[..., None], loader: Any, module: types.ModuleType) -> None:
        """Run a module that is being imported. An editable one never sees a wrapper while it runs."""
        if os.path.realpath(loader.path) not in self._own_files:
            run(loader, module)
            return
        self._own_modules.add(module.__name__)
        is_outermost = not self._importing
        self._importing.append(module)
        if not is_outermost:
            run(loader, module)
            return
        _put_in_place(self._entries.values(), wrapped=False)
        try:
            run(loader, module)
            for imported in self._importing:
                self._add_entries(imported)
        finally:
            self._importing = []
            _put_in_place(self._entries.values(), wrapped=True)

    def _add_entries(self, module: types.ModuleType) -> None:
        for path in self._functions_in(module):
            class_name, _, name = path.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            original = _look_up(owner, name)
            key = f"{module.__name__}:{path}"
            if original is None or key in self._entries:
                continue
            entry = Entry(owner, name, original, (self._planned or {}).get(key, {}))
            if isinstance(original, (staticmethod, classmethod)):
                entry.wrapped = type(original)(self._wrapper(entry, original.__func__))
            else:
                entry.wrapped = self._wrapper(entry, original)
            self._entries[key] = entry
            if entry.is_used_inside:
                self._used_inside.append(entry)

    def _functions_in(self, module: types.ModuleType) -> list[str]:
        """Return the functions to wrap in a module, each as `name` or as `Class.name`."""
        if self._planned is not None:
            keys = [key.split(":") for key in self._planned]
            return [path for module_name, path in keys if module_name == module.__name__]
        paths = []
        for name, value in vars(module).items():
            if self._is_own_function(name, value):
                paths.append(name)
            elif isinstance(value, type) and (value.__module__, value.__name__) == (module.__name__, name):
                methods = [
                    each for each, method in vars(value).items() if self._is_own_function(each, method)
                ]
                paths += [f"{name}.{method}" for method in methods]
        return paths

    def _is_own_function(self, name: str, value: Any) -> bool:
        if name.startswith("__") and not _SPECIAL_METHODS.fullmatch(name):
            return False
        if isinstance(value, (staticmethod, classmethod)):
            value = value.__func__
        if isinstance(value, functools._lru_cache_wrapper):
            value = value.__wrapped__
        if not isinstance(value, types.FunctionType) or value.__code__.co_flags & _ASYNCHRONOUS:
            return False
        return value.__module__ in self._own_modules

    def _wrapper(self, entry: Entry, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            is_inside = getattr(self._thread, "is_inside", False)
            if is_inside or sys._getframe(1).f_globals.get("__name__") in self._own_modules:
                entry.is_used_inside = True
                return function(*arguments, **options)
            return self._record_call(entry, functools.partial(function, *arguments, **options), arguments)

        for name in ("cache_clear", "cache_info"):
            if hasattr(function, name):
                setattr(wrapper, name, getattr(function, name))
        return wrapper

    def _record_call(self, entry: Entry, call: Callable[[], Any], arguments: tuple[Any, ...]) -> Any:
        entry.calls += 1
        looks_for_changes = self._is_discovering and entry.calls == 1
        before = self._read_each(arguments) if looks_for_changes else []
        result = self._run_inside(entry, call, arguments)
        if looks_for_changes and result is None:
            after = self._read_each(arguments)
            changed = [place for place, reading in enumerate(after) if reading != before[place]]
            entry.changed_argument = max(changed, default=None)
        return self._recorded_items(entry, result) if _is_plain_iterator(result) else result

    def _run_inside(self, entry: Entry, call: Callable[[], Any], arguments: tuple[Any, ...] = ()) -> Any:
        """Make a call into the editable code, and record what it returns or raises.

        Meanwhile the entries that the code itself uses lose their wrappers. These would slow the seed down,
        and a child would seem to gain by merely avoiding them.
        """
        began = perf_counter()
        self._thread.is_inside = True
        _put_in_place(self._used_inside, wrapped=False)
        called = perf_counter()
        shown = None
        try:
            result = call()
            shown = _what_shows(entry, result, arguments)
            return result
        except Exception as error:
            shown = type(error)
            raise
        finally:
            returned = perf_counter()
            entry.add(shown, Reading(self))
            _put_in_place(self._used_inside, wrapped=True)
            self._thread.is_inside = False
            self._seconds += (called - began) + (perf_counter() - returned)

    def _recorded_items(self, entry: Entry, iterator: Iterator[Any]) -> Iterator[Any]:
        while True:
            try:
                yield self._run_inside(entry, iterator.__next__)
            except StopIteration:
                return

    def _read_each(self, arguments: tuple[Any, ...]) -> list[tuple[str, float] | None]:
        self._thread.is_inside = True
        readings: list[tuple[str, float] | None] = []
        for argument in arguments:
            try:
                readings.append(Reading(self).of(argument))
            except Exception:  # An object that is still to be initialised may have no `repr` yet.
                readings.append(None)
        self._thread.is_inside = False
        return readings


def _what_shows(entry: Entry, result: Any, arguments: tuple[Any, ...]) -> Any:
    """Return the value by which a call is judged: its result, or else an argument that it changes."""
    is_same_object = bool(arguments) and result is arguments[0] and isinstance(entry.owner, type)
    if is_same_object or _is_plain_iterator(result):
        return None
    place = entry.changed_argument
    if result is not None or place is None or place >= len(arguments):
        return result
    # An object that is changed again and again, such as a heap, is read only as the count of calls doubles.
    is_repeat = arguments[place] is entry.last_changed
    entry.last_changed = arguments[place]
    return None if is_repeat and entry.calls & (entry.calls - 1) else arguments[place]


def _is_plain_iterator(value: Any) -> bool:
    return hasattr(type(value), "__next__") and type(value).__module__ in ("builtins", "itertools")


def _look_up(owner: Any, name: str) -> Any:
    """Return a module's or a class's attribute as it was defined, or None if there is no such attribute."""
    if not isinstance(owner, type):
        return getattr(owner, name, None)
    return next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), None)


def _put_in_place(entries: Iterable[Entry], wrapped: bool) -> None:
    for entry in entries:
        setattr(entry.owner, entry.name, entry.wrapped if wrapped else entry.original)


def start(plan: dict[str, Any], own_files: Mapping[str, str]) -> Recorder:
    return install(Recorder(plan, own_files))


def install(recorder: Recorder) -> Recorder:
    """Have the recorder run each module that is imported from now on."""
    run = SourceFileLoader.exec_module
    SourceFileLoader.exec_module = lambda loader, module: recorder.run_module(run, loader, module)  # type: ignore[method-assign, assignment]
    return recorder
