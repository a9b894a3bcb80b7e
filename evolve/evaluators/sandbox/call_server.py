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

from evolve.evaluators import cuda, wire
from evolve.evaluators.buffers import Borrower
from evolve.evaluators.sandbox.launcher import write_program
from evolve.evaluators.sandbox.modules import FunctionFinder
from evolve.evaluators.sandbox.objects import Objects

_TRACEBACK_FRAMES = 12
_TRACEBACK_CHARACTERS = 20_000


def serve(scorer: socket.socket) -> None:
    """Answer the scorer's messages until it hangs up.

    The answer to an action is ["value", data], ["error", text] or ["depth", None].
    "borrow" and "forget" are about shared buffers, "release" is about objects, and these get no answer.
    """
    own_pid = os.getpid()
    flush_output = sys.stdout.flush
    flush_errors = sys.stderr.flush
    program = ModuleType("")  # This becomes the program, or the driver that calls it.
    borrower = Borrower()
    objects = Objects(program)
    actions: dict[str, Callable[..., Any]] = {
        "load": partial(_load, program),
        "call": objects.call,
        "read": objects.read,
        "operate": objects.operate,
    }
    while True:
        message = wire.receive_bytes(scorer)
        try:
            action, *arguments = wire.decode(message, shared=borrower.view, resolve=objects.resolve)
            if action == "borrow":
                _, descriptors, _, _ = socket.recv_fds(scorer, 1, 1)
                borrower.arrived[arguments[0]] = descriptors[0]
                continue
            if action == "forget":
                borrower.forget(arguments[0])
                continue
            if action == "release":
                objects.release(arguments[0])
                continue
            value = actions[action](*arguments)
            cuda.settle()
            answer = wire.frame(["value", value], refer=objects.refer)
            del value
        except wire.TooDeep:
            answer = wire.frame(["depth", None])
        except wire.Refused as refusal:
            answer = wire.frame(["error", f"The result cannot be sent: {refusal}"])
        except BaseException as error:
            answer = wire.frame(["error", _describe(error)])
        if os.getpid() != own_pid:  # A fork of the program has come back from its function.
            return
        try:
            flush_output()
            flush_errors()
        except ValueError:  # The program closed these streams.
            pass
        scorer.sendall(answer)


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
