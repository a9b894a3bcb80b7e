"""Run the program in its own sandbox, and fill the evaluator's namespace as if it had run there."""

import builtins
import inspect
import io
import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from evolve.evaluators.handles import ABSENT, Function, Handle
from evolve.evaluators.stand_in.arguments import Arguments
from evolve.evaluators.stand_in.lending import TARGET
from evolve.evaluators.stand_in.link import Link

_STANDARD_STREAMS = (0, 1, 2)
_PARAMETER_KINDS: Any = type(inspect.Parameter.POSITIONAL_ONLY)


class Namespace:
    """A module or a dict of the evaluator's, and the module in the program's sandbox that it stands for."""

    def __init__(self, link: Link, names: dict[str, Any]) -> None:
        self._link = link
        self._arrangement = link.arrangement
        self._names = names
        self._module_name = str(names.get("__name__", "program"))
        self._members: dict[str, Any] = {}
        self._known: list[tuple[str, Any]] = []
        # Only a module can be asked for a name when it is needed. A dict must have all of them at once.
        self._is_module = names.get("__spec__") is not None

    def fill(self, program: str | CodeType) -> None:
        """Run the program's file at this path, or this code. Raise SystemExit if a script ends so."""
        is_main = self._module_name == "__main__"
        is_script = is_main and sys.stdout is sys.__stdout__ and self._arrangement.allows("runs as a script")
        argv = Arguments(self._arrangement, "the script", enumerate(sys.argv[1:] if is_main else [], 1))
        order = {
            "name": self._module_name,
            "package": self._names.get("__package__"),
            "file": self._names.get("__file__"),
            "path": program if isinstance(program, str) else None,
            "code": None if isinstance(program, str) else marshal.dumps(program),
            "given": self._given_names(),
            "with_data": not self._is_module,
            "cwd": os.getcwd(),
            "import_path": [entry for entry in sys.path if self._arrangement.is_in_task(entry or ".")],
            "environment": self._given_variables(),
            "argv": {0: str(self._names.get("__file__", "program")), **argv.sent},
            "watched": argv.watched,
            "streams": is_script,
            # An evaluator may run a script in its own process, with text in place of the streams.
            "captures": isinstance(sys.stdout, io.StringIO),
            "input": sys.stdin.read() if isinstance(sys.stdin, io.StringIO) else None,
        }
        if is_script:
            sys.stdout.flush()
        reply = self._link.request("load", "load", order, descriptors=_STANDARD_STREAMS if is_script else ())
        match self._link.finish(argv, reply):
            case [Handle() as module, dict(members), int() | None as status, str(printed)]:
                self._module = module.__state__
                if printed and order["captures"] and self._arrangement.allows("prints its answer"):
                    sys.stdout.write(printed)
            case _:
                raise self._link.garbled()
        if status is not None:
            raise SystemExit(status)
        self._define(members)

    def _given_names(self) -> dict[str, Any]:
        """Return what the evaluator put in the namespace for the program. Its other names stay secret."""
        wanted = set(self._arrangement.seed_uses) - set(self._arrangement.seed_defines)
        given = {}
        for name, value in self._names.items():
            is_library = isinstance(value, ModuleType) and not self._arrangement.is_in_task(
                vars(value).get("__file__") or "<built in>"
            )
            if not name.startswith("__") and (name in wanted or is_library):
                given[name] = value
        allowed_builtins = self._names.get("__builtins__", builtins)
        if allowed_builtins is not builtins and allowed_builtins is not vars(builtins):
            given["__builtins__"] = allowed_builtins
        return given

    def _given_variables(self) -> dict[str, str]:
        """Return the environment variables that the seed names, and those that a library reads."""
        seed_text = "\n".join(self._arrangement.seed.values())
        return {
            name: value
            for name, value in os.environ.items()
            if f'"{name}"' in seed_text or f"'{name}'" in seed_text or name.endswith("_NUM_THREADS")
        }

    def _define(self, members: dict[Any, Any]) -> None:
        """Add the program's members. None may replace a name of the evaluator's, unless the seed's did."""
        seed_defines = set(self._arrangement.seed_defines)
        for name, description in members.items():
            if type(name) is not str or (name.startswith("__") and name != "__doc__"):
                continue
            is_taken = name in self._names or hasattr(builtins, name)
            if is_taken and name not in seed_defines and name != "__doc__":
                continue
            self._members[name] = description
            match description:
                case ["function" | "class" as kind, parameters, str() | None as documentation, int(line)]:
                    self._names[name] = self._forwarder(name, kind, parameters, documentation, line)
                case ["data", value] if not self._is_module or name == "__doc__":
                    self._names[name] = value
                    if self._arrangement.is_watching and name != "__doc__":
                        self._link.keep_texts(value)
        if self._is_module:
            self._names["__getattr__"] = self._read
            self._names["__dir__"] = lambda: [*{*self._names, *self._members}]
            self._names["__all__"] = [
                name for name in self._members if name in seed_defines and name[0] != "_"
            ]
        self._remember()

    def _read(self, name: str) -> Any:
        """Return the present value of one of the program's global names."""
        value = ABSENT if name.startswith("__") else self._module.read(name)
        if value is ABSENT:
            raise AttributeError(f"module {self._module_name!r} has no attribute {name!r}")
        return value

    def _remember(self) -> None:
        self._known = [(name, self._names.get(name, ABSENT)) for name in self._arrangement.seed_uses]

    def _pass_on_assignments(self) -> None:
        """Give the program what the evaluator has assigned to its globals, as in `program.LIMIT = 5`."""
        current = self._names.get
        assigned = [name for name, value in self._known if current(name, value) is not value]
        for name in assigned:
            self._link.operate(self._module.reference.number, "setattr", [name, self._names[name]])
        if assigned:
            self._remember()

    def _forwarder(self, name: str, kind: str, parameters: Any, documentation: str | None, line: int) -> Any:
        """Return a real function or class, as `inspect` and `pickle` expect, that forwards its calls."""
        gives_object = self._link.seed_objects.function_gives_one(name)
        target = Function(self._module.reference, name, gives_object)

        def forward(*arguments: Any, **keywords: Any) -> Any:
            try:
                self._pass_on_assignments()
                return target(*arguments, **keywords)
            except Exception as error:
                raise error.with_traceback(None) from error.__cause__

        members = {"__module__": self._module_name, "__doc__": documentation, "__qualname__": name}
        forwarder: Any = forward
        if kind == "class":
            forwarder = _ProgramClass(name, (), {"__forward__": forward, "__read__": self._read})
        else:
            # `inspect.getsource` follows this to the function's place in the program's file.
            place = {"co_filename": str(self._names.get("__file__")), "co_firstlineno": line % 2**31}
            members["__wrapped__"] = FunctionType(_nothing.__code__.replace(**place), {})  # type: ignore
            members["__name__"] = name
        for attribute, value in (members | {TARGET: target, "__signature__": _signature(parameters)}).items():
            setattr(forwarder, attribute, value)
        return forwarder


class _ProgramClass(type):
    """The type of what stands for one of the program's classes. Its instances are handles."""

    __forward__: Callable[..., Any]
    __read__: Callable[[str], Any]

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        return cls.__forward__(*arguments, **keywords)

    def __getattr__(cls, name: str) -> Any:
        in_program = None if name.startswith("__") else cls.__read__(cls.__name__)
        if type(in_program) is not Handle:
            raise AttributeError(name)
        return getattr(in_program.__as_object__(), name)

    def __instancecheck__(cls, value: Any) -> bool:
        return type(value) is Handle and value.__state__.reference.type_name == cls.__name__


def _nothing() -> None:
    pass


def _signature(parameters: Any) -> inspect.Signature | None:
    """Return the signature that the session described, or None if that is not a valid one."""
    with suppress(TypeError, ValueError):
        return inspect.Signature(
            [
                inspect.Parameter(
                    name, _PARAMETER_KINDS(kind), default=(*default, inspect.Parameter.empty)[0]
                )
                for name, kind, default in parameters
            ]
        )
    return None
