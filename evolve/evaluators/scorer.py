"""The scorer process. It loads a problem, and then answers the engine's requests one at a time.

The problem's own code, which is trusted, runs here and nowhere else.
"""

import faulthandler
import gc
import os
import socket
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from evolve.core.errors import Fault, UsageError
from evolve.core.problem import Limits, Scorer
from evolve.core.records import Evaluation
from evolve.core.surveys import SURVEY, SurveyedProblem
from evolve.core.text import clip
from evolve.evaluators import cuda, messages, results
from evolve.evaluators.confined import KEPT_OUTPUT, EvaluationSetup
from evolve.evaluators.context import ScorerContext
from evolve.evaluators.describing import describe
from evolve.evaluators.evaluating import run_scorer, seed_generators
from evolve.evaluators.examining import examine
from evolve.evaluators.guards import Guards
from evolve.evaluators.lane_pool import LanePool
from evolve.evaluators.loading import LoadedProblem
from evolve.evaluators.machine import describe_machine
from evolve.evaluators.messages import (
    Evaluate,
    Evaluated,
    Examine,
    LoadFailed,
    LoadProblem,
    Message,
    ProblemLoaded,
)
from evolve.evaluators.model_channel import ModelChannel
from evolve.evaluators.planning import obtain_sandbox
from evolve.evaluators.seed_objects import SeedObjects
from evolve.evaluators.surveying import survey
from evolve.evaluators.tracking import engines_modules

_STDOUT = 1
_MAX_OUTPUT_READ = 2**20  # No more than this many bytes are read from the end of what the scorer printed.


def warm_up() -> None:
    """Do in the starter what every scorer would otherwise do for the first time."""
    engines_modules()
    describe_machine(Limits(), has_own_tools=False)
    np.random.default_rng()


def main(engine_fd: int, fork_server_fd: int, lifeline_fd: int) -> None:
    """Serve the engine until it goes. The arguments are the descriptors of inherited sockets."""
    faulthandler.enable()
    engine = socket.socket(fileno=engine_fd)
    engine.set_inheritable(False)
    fork_server = socket.socket(fileno=fork_server_fd)
    fork_server.set_inheritable(False)
    lifeline = socket.socket(fileno=lifeline_fd)
    lifeline.set_inheritable(False)
    os.register_at_fork(after_in_child=lifeline.close)  # The engine waits for every process that holds it.
    with suppress(EOFError, ConnectionError):
        _serve(engine, fork_server, lifeline)


def _serve(engine: socket.socket, fork_server: socket.socket, lifeline: socket.socket) -> None:
    """Load the problem that the engine's first message names, and answer each message after that."""
    request = messages.receive(engine)
    assert isinstance(request, LoadProblem)
    try:
        scorer = ScorerProcess(request, engine, fork_server, lifeline)
    except Fault as fault:
        messages.send(engine, LoadFailed(str(fault), is_usage_error=isinstance(fault, UsageError)))
        return
    except BaseException as error:
        reason = f"The problem cannot be loaded.\n{results.users_traceback(error)}"
        messages.send(engine, LoadFailed(reason, is_usage_error=False))
        return
    messages.send(engine, scorer.introduce())
    while True:
        messages.send(engine, scorer.answer(messages.receive(engine)))


class ScorerProcess:
    """What this process keeps between evaluations: the problem, and its ways to sandboxes and models."""

    def __init__(
        self, request: LoadProblem, engine: socket.socket, fork_server: socket.socket, lifeline: socket.socket
    ) -> None:
        self._loaded = LoadedProblem(request)
        self._seed_objects = SeedObjects(self._loaded.seed_files)
        self._gpu_count = request.gpu_count
        self._model_channel = ModelChannel(engine)
        self._sandbox, self._can_share = obtain_sandbox(fork_server, self._loaded, request)
        self._lanes = LanePool(fork_server, lifeline)
        # The first lane is started now, so that the first program is not timed for that.
        self._lanes.release(self._lanes.acquire())

    def introduce(self) -> ProblemLoaded:
        """Return all that the engine needs to know of the problem."""
        loaded = self._loaded
        has_survey = isinstance(loaded.problem, SurveyedProblem)
        # A peer's evaluator may lie in a folder within its task's.
        folder = loaded.file.parent if loaded.file and not has_survey else loaded.problem.folder.resolve()
        return ProblemLoaded(
            spec=describe(loaded),
            guards=Guards(**self._sandbox.guards),
            folder=str(folder),
            seed_path=str(loaded.seed_path),
            hidden=[str(loaded.problem.folder / path) for path in loaded.problem.hidden],
            used=loaded.dependencies(),
            layout=loaded.layout(),
            has_survey=has_survey,
            sandbox=self._sandbox if self._can_share else None,
        )

    def answer(self, request: Message) -> Evaluated:
        """Do what the engine asks, and return the message that says what came of it."""
        match request:
            case Evaluate():
                evaluation = self._evaluate(request)
            case Examine():
                evaluation = self._examine(request)
            case _:
                raise TypeError(f"a scorer cannot answer {type(request).__name__} now")
        used = self._loaded.newly_used_files()
        is_reusable = not self._lanes.has_lost_one and cuda.release()
        return Evaluated(evaluation, used, is_reusable, self._lanes.has_lost_one)

    def _evaluate(self, request: Evaluate) -> Evaluation:
        """Run one of the problem's scorers on a program."""
        problem = self._loaded.problem
        if request.scorer == SURVEY and isinstance(problem, SurveyedProblem):
            return survey(problem, request, self._run)
        score, is_private = self._loaded.scorer_named(request.scorer)
        return self._run(score, request, is_private)

    def _run(self, score: Scorer, request: Evaluate, is_private: bool = False) -> Evaluation:
        loaded = self._loaded
        rng_seed, candidate_seed = seed_generators(request.stream)
        setup = EvaluationSetup(self._lanes, loaded.limits, request.timeout, is_private, candidate_seed)
        setup.seed_objects = self._seed_objects
        setup.original = loaded.original
        context = self._new_context(setup, request)
        if loaded.repository:
            setup.importable = loaded.repository.importable
            setup.package = loaded.repository.package
            if objection := loaded.repository.objection(context.files):
                return Evaluation("invalid", error=objection, hint=objection)
        if loaded.environment:
            setup.python = str(loaded.environment.python)
            setup.importable = list(dict.fromkeys([*loaded.environment.importable, *setup.importable]))
        evaluation = run_scorer(score, rng_seed, context, setup)
        # A problem is open to tampering if its scoring code shares the program's process, and so its output.
        if request.scorer == "score" and not loaded.problem.tampering:
            evaluation = replace(evaluation, printed=context.printed_by_program())
        if printed := _take_own_output():
            evaluation = replace(evaluation, output=evaluation.output + printed)
        if setup.lender.descriptors or cuda.in_use():
            gc.collect()  # An exception's frames may still hold large buffers.
        return evaluation

    def _new_context(self, setup: EvaluationSetup, request: Evaluate) -> ScorerContext:
        problem = self._loaded.problem
        arguments = (setup, request.files, problem.folder, self._gpu_count, self._model_channel)
        if not isinstance(problem, SurveyedProblem):
            return ScorerContext(*arguments)
        from evolve.evaluators.stand_in.apart import ApartContext

        return ApartContext(*arguments, findings=request.findings, stream=request.stream)

    def _examine(self, request: Examine) -> Evaluation:
        started = time.monotonic()
        evaluation = examine(self._loaded.problem, request.what, request.artifacts)
        return replace(evaluation, seconds=time.monotonic() - started, output=_take_own_output())


def _take_own_output() -> str:
    """Return what the scorer has printed since the last call. The engine made its standard output a file."""
    try:
        sys.stdout.flush()
        length = os.fstat(_STDOUT).st_size
        if not length:
            return ""
        printed = os.pread(_STDOUT, _MAX_OUTPUT_READ, max(0, length - _MAX_OUTPUT_READ))
        os.ftruncate(_STDOUT, 0)
        os.lseek(_STDOUT, 0, os.SEEK_SET)
    except (OSError, ValueError):
        return ""
    return clip(printed.decode(errors="replace"), 2 * KEPT_OUTPUT)
