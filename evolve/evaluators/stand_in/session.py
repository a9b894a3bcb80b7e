"""A session: the program's process that answers one of the evaluator's processes.

This code shares a process with the program, so nothing that it does or sends is trusted.
"""

import inspect
import io
import itertools
import marshal
import os
import pickle
import random
import resource
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, NoReturn

import numpy as np

from evolve.evaluators import cuda, wire
from evolve.evaluators.sandbox.objects import Objects
from evolve.evaluators.stand_in import borrowed, failures, values
from evolve.evaluators.stand_in.arguments import Key
from evolve.evaluators.stand_in.protocol import ANSWER, OWN_TYPE

_STREAMS = 3  # These are standard input, output and error.
_SIMPLE_TYPES = (bool, int, float, str, type(None))
_EVALUATORS_NUMBER = "number_in_the_evaluator"


class Session:
    """The program as one of the evaluator's processes knows it."""

    def __init__(self, scratch: str, descriptors: list[int]) -> None:
        self._scratch = scratch
        self._evaluators_scratch = scratch
        self._objects = Objects(ModuleType(""))
        self._encoder = wire.Encoder(self._take_apart, self._refer)
        self._loaded: set[ModuleType] = set()
        self._requests = itertools.count(1)
        self._running: list[int] = []  # These are the numbers of the requests that are being carried out.
        self._interrupted = 0
        self._actions: dict[str, Callable[..., Any]] = {
            "begin": self._begin,
            "load": self._load,
            "call": self._call,
            "read": self._objects.read,
            "operate": self._objects.operate,
            "fork": self._fork,
        }
        borrowed.services.update(ask=self._ask, resolve=self._objects.resolve, translate=self._translate)
        signal.signal(signal.SIGINT, self._stop_if_interrupted)
        self._connect(descriptors)

    def _connect(self, descriptors: list[int]) -> None:
        self._calls, self._lifeline = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        self._pid = os.getpid()
        self._turn = threading.RLock()  # The program's threads take turns to ask the evaluator.
        threading.Thread(target=self._watch_lifeline, args=[self._lifeline], daemon=True).start()

    def _watch_lifeline(self, lifeline: socket.socket) -> NoReturn:
        """Interrupt each call that the evaluator gives up on, and end once its process has."""
        with suppress(OSError):
            while data := lifeline.recv(wire.HEADER.size, socket.MSG_WAITALL):
                [self._interrupted] = wire.HEADER.unpack(data)
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        os._exit(0)

    def _stop_if_interrupted(self, *_: Any) -> None:
        if self._interrupted in self._running:
            raise KeyboardInterrupt

    def serve(self) -> NoReturn:
        """Answer requests until the evaluator's process ends."""
        while True:
            message = wire.receive_bytes(self._calls)
            if not message.startswith(ANSWER):  # That would be the answer to an interrupted question.
                self._answer(message)

    def _answer(self, message: bytes) -> None:
        try:
            try:
                self._running.append(next(self._requests))
                self._stop_if_interrupted()
                action, arguments, dropped, random_states = pickle.loads(memoryview(message)[1:])
                if dropped:
                    self._objects.release(dropped)
                if random_states:
                    _set_random_states(*random_states)
                value = self._actions[action](*arguments)
            finally:
                self._running.pop()
            cuda.settle()
            reply = self._encoder.encode(["value", value])
        except BaseException as error:
            number = getattr(error, _EVALUATORS_NUMBER, None)
            reply = wire.encode(["error", number, *failures.describe(error), failures.frames_of(error)])
        if os.getpid() != self._pid:  # A fork of the program has come back from its function.
            os._exit(0)
        with suppress(ValueError, OSError):  # The program may have closed these streams.
            sys.stdout.flush()
            sys.stderr.flush()
        self._send(reply)

    def _send(self, data: bytes) -> None:
        self._calls.sendall(wire.HEADER.pack(len(data)) + data)

    def _ask(self, number: int, operation: str, arguments: list[Any]) -> Any:
        """Have the evaluator do something with what it lent, and return the result."""
        if os.getpid() != self._pid:
            raise RuntimeError("only the program's main process can use the evaluator's functions")
        with self._turn:
            self._send(self._encoder.encode(["ask", number, operation, arguments]))
            while not (message := wire.receive_bytes(self._calls)).startswith(ANSWER):
                self._answer(message)
        result, failure = pickle.loads(memoryview(message)[1:])
        if failure is None:
            return result
        error = failures.rebuild(*failure[1:], is_trusted=True)
        setattr(error, _EVALUATORS_NUMBER, failure[0])
        raise error

    # Values

    def _take_apart(self, value: Any) -> list[Any] | None:
        if type(value) is tuple or type(value).__module__ == "numpy":
            return None
        parts = borrowed.take_apart(value) or values.take_apart(value)
        if not parts and isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["named tuple", type(value).__name__, tuple(value._fields), list(value)]
        return parts

    def _refer(self, value: Any) -> list[Any]:
        number, type_name = self._objects.refer(value)
        is_own = isinstance(value, FunctionType | GeneratorType) or self._is_programs(type(value))
        return [number, OWN_TYPE + type_name if is_own else type_name]

    def _is_programs(self, kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        return file.startswith(self._scratch) or sys.modules.get(kind.__module__) in self._loaded

    def _translate(self, path: str) -> str:
        """Return this sandbox's path for one of the evaluator's. With namespaces, the two are the same."""
        if f"{path}/".startswith(f"{self._evaluators_scratch}/"):
            return self._scratch + path.removeprefix(self._evaluators_scratch)
        return path

    # Actions

    def _begin(self, evaluators_scratch: str, limits: dict[int, tuple[int, int]]) -> None:
        """Take on any limits that the evaluator set for the process in which it meant to run the program."""
        self._evaluators_scratch = evaluators_scratch
        for kind, limit in limits.items():
            resource.setrlimit(kind, limit)

    def _fork(self) -> None:
        _, descriptors, _, _ = socket.recv_fds(self._calls, 1, 2)
        random_state = random.getstate()
        if os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            return
        # Python gives a fork a new state from the system, but a score must repeat.
        random.setstate(random_state)
        self._calls.close()
        self._lifeline.close()
        self._running.clear()
        self._connect(descriptors)
        try:
            self.serve()
        finally:
            os._exit(0)

    def _call(
        self, number: int, name: str, given: dict[Key, Any], watched: list[Key], gives_object: bool
    ) -> list[Any]:
        positional = [value for key, value in given.items() if isinstance(key, int)]
        keywords = {key: value for key, value in given.items() if isinstance(key, str)}
        before = self._contents(given, watched)
        [result] = self._objects.call(number, name, [positional], keywords, gives_object)
        return [result, self._changes(given, before) if watched else None]

    def _contents(self, given: dict[Key, Any], keys: Any) -> dict[Key, bytes | None]:
        """Return what each of these arguments holds, or for a path what its file holds."""
        contents: dict[Key, bytes | None] = {}
        for key in keys:
            value = given[key]
            if isinstance(value, str | Path):
                contents[key] = Path(value).read_bytes() if os.path.isfile(value) else None
            else:
                contents[key] = self._encoder.encode(value)
        return contents

    def _changes(self, given: dict[Key, Any], before: dict[Key, bytes | None]) -> dict[Key, Any]:
        changes = {}
        for key, content in self._contents(given, before).items():
            if content is not None and content != before[key]:
                changes[key] = content if isinstance(given[key], str | Path) else given[key]
        return changes

    def _load(self, order: dict[str, Any]) -> list[Any]:
        """Run the program as a module, and describe that module. `namespace.py` writes the order."""
        if order["streams"]:
            self._take_streams()
        self._take_surroundings(order)
        argv = order["argv"]
        before = self._contents(argv, order["watched"])
        if order["input"] is not None:
            sys.stdin = io.StringIO(order["input"])
        status = None
        printed = io.StringIO()
        module = self._imported_already(order) or self._new_module(order)
        if module not in self._loaded and not vars(module).get("__spec__"):
            self._loaded.add(module)
            with redirect_stdout(printed) if order["captures"] else nullcontext():
                status = _run(self._code(order), module, is_script=order["streams"])
        self._loaded.add(module)
        members = {
            name: self._describe(value, with_data=order["with_data"])
            for name, value in vars(module).items()
            if not name.startswith("__") or name == "__doc__"
        }
        return [[wire.ByReference(module), members, status, printed.getvalue()], self._changes(argv, before)]

    def _take_streams(self) -> None:
        """Make the standard streams of the evaluator's process those of this one."""
        _, descriptors, _, _ = socket.recv_fds(self._calls, 1, _STREAMS)
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
            os.close(descriptor)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115

    def _take_surroundings(self, order: dict[str, Any]) -> None:
        """Take on the evaluator's current folder, its import path, and the variables that it has set."""
        with suppress(OSError):
            os.makedirs(self._translate(order["cwd"]), exist_ok=True)
            os.chdir(self._translate(order["cwd"]))
        import_path = [self._translate(entry) for entry in order["import_path"]]
        sys.path[:] = dict.fromkeys([*import_path, *sys.path])
        sys.argv[:] = [self._translate(word) for word in order["argv"].values()] or ["program"]
        os.environ.update(order["environment"])

    def _imported_already(self, order: dict[str, Any]) -> ModuleType | None:
        """Return the module if another of the program's files has imported it. It must not run twice."""
        module = sys.modules.get(order["name"])
        is_same_file = order["path"] and getattr(module, "__file__", None) == self._translate(order["path"])
        return module if is_same_file and module not in self._loaded else None

    def _new_module(self, order: dict[str, Any]) -> ModuleType:
        module = ModuleType(order["name"])
        vars(module).update(order["given"])
        module.__package__ = order["package"]
        if order["file"]:
            module.__file__ = self._translate(order["file"])
            if os.path.basename(module.__file__) == "__init__.py":
                module.__path__ = [os.path.dirname(module.__file__)]
        sys.modules[module.__name__] = module
        return module

    def _code(self, order: dict[str, Any]) -> Any:
        if order["path"]:
            path = self._translate(order["path"])
            return compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
        return marshal.loads(order["code"])

    def _describe(self, value: Any, with_data: bool) -> list[Any]:
        """Describe one of a module's members: a function, a class, data, or something to be read later."""
        is_borrowed = type(value) is borrowed.Borrowed
        if callable(value) and not is_borrowed:
            code = getattr(inspect.unwrap(value), "__code__", None)
            line = getattr(code, "co_firstlineno", 0)
            documentation = value.__doc__ if isinstance(value.__doc__, str) else None
            kind = "class" if isinstance(value, type) else "function"
            is_programs = getattr(value, "__module__", None) in {module.__name__ for module in self._loaded}
            return [kind, _parameters(value) if is_programs else None, documentation, line]
        if with_data or type(value) in _SIMPLE_TYPES:
            with suppress(Exception):
                self._encoder.encode(value)
                return ["data", value]
        return ["other"]


def _run(code: Any, module: ModuleType, is_script: bool) -> int | None:
    """Run the program's code. If it is a script that ends early, return its exit status."""
    try:
        exec(code, vars(module))
    except BaseException as error:
        if not is_script:
            raise
        if not isinstance(error, SystemExit):
            traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
            return 1
        if error.code is None or isinstance(error.code, int):
            return int(error.code or 0)
        print(error.code, file=sys.stderr)
        return 1
    return None


def _parameters(function: Any) -> list[Any] | None:
    """Return each parameter's name and kind, followed by its default if it has one."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    described = []
    for parameter in parameters:
        default = [parameter.default if type(parameter.default) in _SIMPLE_TYPES else None]
        has_default = parameter.default is not parameter.empty
        described.append([parameter.name, int(parameter.kind), default if has_default else []])
    return described


def _set_random_states(of_python: Any, of_numpy: Any) -> None:
    if of_python:
        random.setstate(of_python)
    if of_numpy:
        np.random.set_state(of_numpy)
