"""Carry an exception from one side to the other, so that `except ValueError` goes on working."""

import builtins
import functools
import os
import traceback
from typing import Any

_LONGEST_TEXT = 4000
_FRAMES = 12


class ProgramFailed(RuntimeError):
    """The program ended, or gave something that the evaluator cannot be given."""


def describe(error: BaseException) -> list[str]:
    """Return the name of the exception's class, that of its nearest built-in base, and its message."""
    base = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return [type(error).__name__, base.__name__, str(error)[:_LONGEST_TEXT]]


def frames_of(error: BaseException) -> str:
    """Return the last frames through which the exception passed, without the stand-in's own."""
    own_folder = os.path.dirname(os.path.dirname(__file__))
    frames = traceback.extract_tb(error.__traceback__)
    kept = [frame for frame in frames if not frame.filename.startswith(own_folder)]
    return "".join(traceback.format_list(kept[-_FRAMES:]))[-_LONGEST_TEXT:].rstrip()


def rebuild(name: str, base_name: str, message: str, *, is_trusted: bool) -> BaseException:
    """Return an exception like the one that `describe` was given.

    One from the program is always an ordinary error. Otherwise it could end the evaluator, or end a loop over
    the tests as if there were no more.
    """
    base: Any = vars(builtins).get(base_name)
    is_usable = isinstance(base, type) and issubclass(base, BaseException if is_trusted else Exception)
    if not is_usable or (not is_trusted and issubclass(base, StopIteration | StopAsyncIteration)):
        base = RuntimeError
    if issubclass(base, UnicodeError | BaseExceptionGroup):  # These are made from more than a message.
        base = ValueError
    error: BaseException = _class_like(name if name.isidentifier() else base.__name__, base)(message)
    return error


@functools.lru_cache(maxsize=256)
def _class_like(name: str, base: type) -> type:
    if name == base.__name__ and base is not KeyError:
        return base
    # The message has been formatted already, and a pickle needs a class that can be imported.
    members = {
        "__module__": "builtins",
        "__str__": lambda error: error.args[0],
        "__reduce__": lambda error: (base, error.args),
    }
    return type(name, (base,), members)
