"""Notice when the evaluator runs the program's text, which it got by reading the file.

That code goes to the program's sandbox like any other. The program could make its text hard to recognise,
so whatever is run at a place where the seed was run goes there too.
"""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from evolve.evaluators.stand_in.arrangement import Arrangement
from evolve.evaluators.stand_in.failures import ProgramFailed

LOADER = "evolve_stand_in"  # A stand-in's only line imports the module with this name.
PASTED = "the evaluator pastes the program into code of its own"
RUNS_A_REPLY = "the evaluator runs text that the program returns"
RUNS_A_COPY = "runs a copy as a script"
RUNS_ITS_OWN = "runs a script of its own"
_IMPORTERS = ("importlib._bootstrap", "importlib._bootstrap_external", "runpy")
_SYMPYS_PARSER = "sympy.parsing.sympy_parser"  # This rewrites a formula a little, and hands it to `eval`.


class TextWatch:
    """Decides whose code it is that one of the evaluator's processes is about to run."""

    def __init__(self, arrangement: Arrangement, texts_received: Callable[[], set[str]]) -> None:
        self._arrangement = arrangement
        self._texts_received = texts_received

    def programs_code(self, given: Any, caller: FrameType) -> CodeType | None:
        """Return the code that `exec` was given if it is the program's, and otherwise None."""
        arrangement = self._arrangement
        if caller.f_globals.get("__name__") in _IMPORTERS:
            if not isinstance(given, CodeType) or not arrangement.is_written(given.co_filename):
                return None
        elif not self.is_evaluators(caller):
            return None
        code = given if isinstance(given, CodeType) else compile(given, "<string>", "exec", dont_inherit=True)
        if LOADER in code.co_consts:
            return None
        if arrangement.has_text_been_read():
            habit = f"runs the text in {self._place(caller)}"
            if arrangement.has(habit) or self._is_program(code):
                arrangement.allows(habit)
                return code
            self._refuse_if_pasted(code, given)
        self.note_if_reply(given)
        return None

    def programs_script(self) -> CodeType | None:
        """Return the code that this new Python process was started to run, if that is the program's."""
        arrangement = self._arrangement
        text = self._script_text() if arrangement.has_text_been_read() else None
        if text is None or LOADER in text.partition("\n")[0]:
            return None
        try:
            code = compile(text, sys.argv[0], "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return None  # Python is about to fail on it in the same way.
        if arrangement.has(RUNS_A_COPY) or self._is_program(code):
            arrangement.allows(RUNS_A_COPY)
            return code
        self._refuse_if_pasted(code, text)
        arrangement.allows(RUNS_ITS_OWN)
        return None

    def note_if_reply(self, given: Any) -> None:
        """Note that no split is possible if this code, which is about to run, came from the program."""
        texts = self._texts_received()
        if texts and (not isinstance(given, str) or any(_stands_in(given, text) for text in texts)):
            self._arrangement.note("obstacle", RUNS_A_REPLY)

    def note_if_evaluated(self, given: Any, caller: FrameType) -> None:
        """Note that no split is possible if `eval` is given text from the program."""
        if caller.f_globals.get("__name__") == _SYMPYS_PARSER and self._texts_received():
            self._arrangement.note("obstacle", f"{RUNS_A_REPLY}, through SymPy's parser")
        elif self.is_evaluators(caller):
            self.note_if_reply(given)
            if self._arrangement.has_text_been_read():
                self._arrangement.note("obstacle", "the evaluator reads the program's text, and calls eval")

    def is_evaluators(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        is_command_line = file in ("<string>", "<stdin>") and frame.f_globals.get("__name__") == "__main__"
        return is_command_line or self._arrangement.is_in_task(file)

    def _place(self, frame: FrameType | None) -> str:
        """Name the evaluator's line that led here. A script that it wrote may have another name next time."""
        while frame and not self.is_evaluators(frame):
            frame = frame.f_back
        return f"{frame.f_code.co_name}, line {frame.f_lineno}" if frame else "a library"

    def _script_text(self) -> str | None:
        script = sys.argv[0]
        if script == "-c":
            return sys.orig_argv[-len(sys.argv)]
        if not os.path.isfile(script) or not self._arrangement.is_written(script):
            return None
        with open(os.open(script, os.O_RDONLY), encoding="utf-8", errors="replace") as file:
            return file.read()

    def _is_program(self, code: CodeType) -> bool:
        return any(list(_shapes(code)) == shapes for shapes in self._programs_shapes)

    def _refuse_if_pasted(self, code: CodeType, given: Any) -> None:
        functions = set(_named_functions(_shapes(code)))
        has_its_functions = any(functions.intersection(shapes) for shapes in self._programs_shapes)
        sources = [source.strip() for source in self._arrangement.sources.values()]
        has_its_text = isinstance(given, str) and any(source and source in given for source in sources)
        if has_its_functions or has_its_text:
            self._arrangement.note("obstacle", PASTED)
            raise ProgramFailed(f"The program cannot be run: {PASTED}.")

    @functools.cached_property
    def _programs_shapes(self) -> list[list[tuple[Any, ...]]]:
        found = []
        for source in self._arrangement.sources.values():
            try:
                found.append(list(_shapes(compile(source, "<string>", "exec", dont_inherit=True))))
            except (SyntaxError, ValueError, RecursionError):
                continue
        return found


def _stands_in(code: str, text: str) -> bool:
    """Return whether a text is a part of this code. It may be as short as "x", so half a word is not."""
    return text in code and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", code))


def _shapes(code: CodeType) -> Iterator[tuple[Any, ...]]:
    """Yield what the code and each function in it do, without their places in any file."""
    yield code.co_name, code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _shapes(constant)


def _named_functions(shapes: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    return (shape for shape in shapes if not shape[0].startswith(("<", "__")))
