"""The scorer's part: start the two sandboxes, join them, and plant the stand-in."""

import dis
import functools
import marshal
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType
from typing import Any

from evolve.evaluators.candidate import Candidate, CandidateProcess
from evolve.evaluators.confined import EvaluationSetup
from evolve.evaluators.context import ScorerContext
from evolve.evaluators.evaluating import restart_timer
from evolve.evaluators.sandbox.protocol import LINK_FD, PROGRAM
from evolve.evaluators.stand_in.running_text import RUNS_A_COPY, RUNS_ITS_OWN
from evolve.evaluators.streams import derive

_PACKAGE = Path(__file__).parents[2]
# The evaluator's subprocesses cannot read evolve's files, so they get a copy of these.
_FOR_SUBPROCESSES = (
    "evaluators/handles.py",
    "evaluators/seed_objects.py",
    "evaluators/wire.py",
    "evaluators/stand_in/arguments.py",
    "evaluators/stand_in/arrangement.py",
    "evaluators/stand_in/borrowed.py",
    "evaluators/stand_in/failures.py",
    "evaluators/stand_in/hooks.py",
    "evaluators/stand_in/lending.py",
    "evaluators/stand_in/link.py",
    "evaluators/stand_in/namespace.py",
    "evaluators/stand_in/protocol.py",
    "evaluators/stand_in/running_text.py",
    "evaluators/stand_in/values.py",
)
_COMPILED_HEADER = MAGIC_NUMBER + bytes(12)  # The zeros would say which source file it came from.
_MAIN = "stand_in_driver.py"
# The fork server has imported these modules, so a driver finds them though it cannot read their files.
_MAIN_TEXT = """\
from {driver} import *
from evolve.evaluators.stand_in.arrangement import read_notes
from evolve.evaluators.stand_in.hooks import plant_stand_ins
from evolve.evaluators.stand_in.host import serve_stand_ins
from os import getcwd

_scratch = getcwd()


def scratch_folder():
    return _scratch
"""


class ApartContext(ScorerContext):
    """The context of a surveyed problem's scorer. `SurveyedContext` documents what it adds."""

    def __init__(self, *arguments: Any, findings: Mapping[str, Any], stream: Sequence[int]) -> None:
        super().__init__(*arguments)
        self.findings = findings
        # The program must not begin with the evaluator's random numbers, from which answers may be drawn.
        self._programs_random_seed = derive(*stream, "program") % 2**32

    def start_apart(self, driver: Sequence[str | Path], withheld: Sequence[str]) -> "Sandboxes":
        files = self._read_driver(driver)
        files[_MAIN] = _MAIN_TEXT.format(driver=Path(driver[0]).stem)
        programs_setup = replace(self._setup, random_seed=self._programs_random_seed)
        evaluators_end, programs_end = socket.socketpair()
        with evaluators_end, programs_end:
            evaluator = self._start_linked(self._setup, files, evaluators_end, withheld=())
            program = self._start_linked(programs_setup, files, programs_end, withheld)
        return Sandboxes(evaluator, program, list(self.files))

    def printed_by_program(self) -> None:
        """Return nothing. The program's output is mixed with the evaluator's, which may hold its answers."""

    def restart_clock(self, seconds: float) -> None:
        self._setup.timeout = seconds
        restart_timer(seconds)

    def _start_linked(
        self, setup: EvaluationSetup, files: Mapping[str, str], link: socket.socket, withheld: Sequence[str]
    ) -> Candidate:
        process = CandidateProcess(setup, files, _MAIN, link=link, withheld=withheld)
        self._processes.append(process)
        process.begin()
        return Candidate(process)


class Sandboxes:
    """The drivers of an evaluator and of a program. `Apart` documents the methods."""

    def __init__(self, evaluator: Any, program: Any, file_names: list[str]) -> None:
        self.evaluator = evaluator
        self.program = program
        self._file_names = file_names

    def connect(self, program: str, modules: str, seed: Mapping[str, str], **terms: Any) -> None:
        uses, defines = _global_names(tuple(text for name, text in seed.items() if name.endswith(".py")))
        terms |= {"seed": dict(seed), "seed_uses": uses, "seed_defines": defines, "files": self._file_names}
        self.program.serve_stand_ins(self.program.scratch_folder(), terms["habits"] is None)
        scratch = self.evaluator.scratch_folder()
        self.evaluator.plant_stand_ins(LINK_FD, scratch, modules, program, _code_for_subprocesses(), terms)

    def notes(self) -> dict[str, list[str]]:
        """Return the notes of the evaluator's side, and the files that the program opened."""
        found: dict[str, dict[str, None]] = {}
        for kind, text in self.evaluator.read_notes(self.evaluator.scratch_folder()):
            found.setdefault(kind, {})[text] = None
        for _, path in self.program.read_notes(self.program.scratch_folder()):
            found.setdefault("opened by the program", {})[path] = None
        if {RUNS_A_COPY, RUNS_ITS_OWN} <= found.get("habit", {}).keys():
            obstacle = "the evaluator runs both a copy of the program's text and a script of its own"
            found.setdefault("obstacle", {})[obstacle] = None
        return {kind: list(texts) for kind, texts in found.items()}


@functools.cache
def _code_for_subprocesses() -> dict[str, bytes]:
    """Return those files as a small package. They are compiled, so that no subprocess has to do that."""
    code = {f"evolve/{name}": (_PACKAGE / name).read_text(encoding="utf-8") for name in _FOR_SUBPROCESSES}
    for package in ("", "evaluators/", "evaluators/sandbox/", "evaluators/stand_in/"):
        code[f"evolve/{package}__init__.py"] = ""
    # The handles need only this one name of that module, which would bring in many others.
    code["evolve/evaluators/sandbox/protocol.py"] = f"PROGRAM = {PROGRAM}\n"
    compiled = {name: compile(text, f"<{name}>", "exec", dont_inherit=True) for name, text in code.items()}
    return {f"{name}c": _COMPILED_HEADER + marshal.dumps(each) for name, each in compiled.items()}


@functools.lru_cache(maxsize=4)
def _global_names(sources: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the global names that these Python files look up, and those that they define."""
    uses = set()
    defines = set()
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError):  # A seed may be broken.
            module = compile(source, "seed", "exec", dont_inherit=True)
            for code in _with_inner_code(module):
                for instruction in dis.get_instructions(code):
                    if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                        uses.add(instruction.argval)
                    elif instruction.opname == ("STORE_NAME" if code is module else "STORE_GLOBAL"):
                        defines.add(instruction.argval)
    return sorted(name for name in uses if not name.startswith("__")), sorted(defines)


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
