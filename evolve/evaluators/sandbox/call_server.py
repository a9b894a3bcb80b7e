"""The candidate's side of a call: import the program, and then answer the scorer.

This code shares a process with the program, so nothing that it does or sends is trusted.
"""

import os
import random
import socket
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np
import numpy.random

from evolve.evaluators import cuda, mailbox, wire
from evolve.evaluators.buffers import Borrower
from evolve.evaluators.mailbox import NOTHING
from evolve.evaluators.sandbox.launcher import write_program
from evolve.evaluators.sandbox.modules import FunctionFinder
from evolve.evaluators.sandbox.objects import Objects

_DEEPEST_REQUEST = 1000
_NO_ANSWER = object()
_TRACEBACK_FRAMES = 12
_TRACEBACK_CHARACTERS = 20_000


class CallServer:
    """The candidate's end of its connection to the scorer.

    A request is the name of an action followed by its arguments. A plain call is shorter: an object's number,
    a function's name, and its arguments. The answer is ["value", data], ["error", text] or ["depth", None].
    By the mailbox, a plain number or None is its own answer.
    "borrow" and "forget" are about shared buffers, and get no answer.
    """

    _scorer: socket.socket

    def __init__(self) -> None:
        """Prepare to serve. A lane does this once, and each of its candidates starts with an unused copy."""
        program = ModuleType("")  # This becomes the program, or the driver that calls it.
        self._objects = Objects(program)
        self._borrower = Borrower()
        self._encoder = wire.Encoder(refer=self._objects.refer)
        self._mailbox: mailbox.Mailbox | None = None
        self._is_fork = False
        self._actions: dict[str, Callable[..., Any]] = {
            "load": partial(_load, program),
            "call": self._objects.call,
            "read": self._objects.read,
            "operate": self._objects.operate,
            "release": self._release_and_act,
            "borrow": self._borrow,
            "forget": self._forget,
            "open mailbox": self._open_mailbox,
        }

    def serve(self, scorer: socket.socket) -> None:
        """Answer the scorer until it hangs up. An answer goes the way that its request came, if it fits."""
        self._scorer = scorer
        os.register_at_fork(after_in_child=self._note_fork)
        flush_output = sys.stdout.flush
        flush_errors = sys.stderr.flush
        encode = self._encoder.encode
        view = self._borrower.view
        resolve = self._objects.resolve
        message: Any = NOTHING
        box: mailbox.Mailbox | None = None  # This is set if the message came by the mailbox.
        while True:
            if message is NOTHING:
                message, box = self._sleep_until_message()
            try:
                answer = self._act(wire.decode(message, _DEEPEST_REQUEST, view, resolve))
                if answer is _NO_ANSWER:
                    message = NOTHING
                    continue
                if "torch" in sys.modules:  # This check saves most programs a function call.
                    cuda.settle()
                if not (box and mailbox.is_plain(answer)):
                    answer = encode(["value", answer])
            except wire.TooDeep:
                answer = wire.encode(["depth", None])
            except wire.Refused as refusal:
                answer = wire.encode(["error", f"The result cannot be sent: {refusal}"])
            except BaseException as error:
                answer = wire.encode(["error", _describe(error)])
            if self._is_fork:  # A fork of the program has come back from its function.
                return
            try:
                flush_output()
                flush_errors()
            except ValueError:  # The program closed these streams.
                pass
            if box and (type(answer) is not bytes or len(answer) <= mailbox.CAPACITY):
                message = box.post_and_watch(answer)
            else:
                self._scorer.sendall(wire.with_length(answer))
                message = NOTHING

    def _note_fork(self) -> None:
        self._is_fork = True

    def _sleep_until_message(self) -> tuple[mailbox.Message, mailbox.Mailbox | None]:
        """Return the next message, with the mailbox if it came from there."""
        box = self._mailbox
        if not box:
            return wire.receive_bytes(self._scorer), None
        box.set_asleep(True)
        while (posted := box.take()) is NOTHING:
            message = wire.receive_bytes(self._scorer)
            if message:  # Otherwise it is a bell.
                return message, None
        box.set_asleep(False)
        return posted, box

    def _act(self, request: list[Any]) -> Any:
        action = request[0]
        if type(action) is int:
            return self._objects.resolve(action, request[1])(*request[2:])
        return self._actions[action](*request[1:])

    def _release_and_act(self, numbers: list[int], request: list[Any]) -> Any:
        self._objects.release(numbers)
        return self._act(request)

    def _borrow(self, number: int) -> object:
        self._borrower.arrived[number] = self._receive_descriptor()
        return _NO_ANSWER

    def _forget(self, numbers: list[int]) -> object:
        self._borrower.forget(numbers)
        return _NO_ANSWER

    def _open_mailbox(self) -> bool:
        descriptor = self._receive_descriptor()
        try:
            self._mailbox = mailbox.Mailbox(descriptor, self._scorer, is_scorer=False)
        finally:
            os.close(descriptor)
        return True

    def _receive_descriptor(self) -> int:
        _, descriptors, _, _ = socket.recv_fds(self._scorer, 1, 1)
        return descriptors[0]


def _load(
    program: ModuleType,
    files: dict[str, str],
    main: str,
    random_seed: int,
    importable: list[str],
    package: str,
) -> None:
    """Write the files to the scratch folder, and run the one named `main` as the module `program`.

    For a seed folder, `importable` has the folders within it that hold modules, and `package` is its
    name if it is itself a package.
    """
    write_program(files)  # Tracebacks, Numba, Triton and spawned processes need the files on disk.
    sys.path[:0] = map(os.path.abspath, importable or ["."])
    sys.argv[:] = [main]
    _set_random_seeds(random_seed)
    if importable:
        vars(program)["__modules__"] = FunctionFinder(importable, package)
    if main not in files:
        return
    program.__name__ = main.removesuffix(".py")
    program.__file__ = os.path.abspath(main)
    sys.modules[program.__name__] = program
    code = compile(files[main], program.__file__, "exec", dont_inherit=True)
    exec(code, vars(program))


def _set_random_seeds(random_seed: int) -> None:
    """Set the global random generators of Python, NumPy and torch."""
    random.seed(random_seed)
    np.random.seed(random_seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(random_seed)
    else:
        sys.meta_path.insert(0, _TorchImportHook(random_seed))


class _TorchImportHook:
    """An import hook that sets torch's random seed, whether the program imports it at once or later."""

    def __init__(self, random_seed: int) -> None:
        self._random_seed = random_seed

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Return torch's usual spec, with a loader that sets the random seed as its last step."""
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name)
        if not spec or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_set_random_seed(torch: ModuleType) -> None:
            execute(torch)
            torch.manual_seed(self._random_seed)

        vars(spec.loader)["exec_module"] = execute_and_set_random_seed
        return spec


def _is_sandbox_code(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__)


def _describe(error: BaseException) -> str:
    """Return the end of the traceback, without the sandbox's frames or the scratch folder's changing name."""
    report = traceback.TracebackException.from_exception(error, limit=-_TRACEBACK_FRAMES)
    report.stack[:] = [frame for frame in report.stack if not _is_sandbox_code(frame.filename)]
    text = "".join(report.format())
    scratch = os.environ.get("TMPDIR")
    if scratch is not None:
        text = text.replace(scratch + os.sep, "")
    return text.rstrip()[-_TRACEBACK_CHARACTERS:]
