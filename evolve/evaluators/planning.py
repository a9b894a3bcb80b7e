"""Work out the sandbox that a loaded problem needs, and get it from the fork server. A scorer does this."""

import hashlib
import os
import socket
from pathlib import Path
from typing import Any

import evolve
from evolve.core.errors import Fault
from evolve.core.surveys import SurveyedProblem
from evolve.evaluators import wire
from evolve.evaluators.evaluating import wants_context
from evolve.evaluators.loading import LoadedProblem
from evolve.evaluators.messages import BuiltSandbox, LoadProblem

_STAND_IN_MODULES = tuple(f"evolve.evaluators.stand_in.{name}" for name in ("hooks", "host", "namespace"))


def obtain_sandbox(
    fork_server: socket.socket, loaded: LoadedProblem, request: LoadProblem
) -> tuple[BuiltSandbox, bool]:
    """Return the sandbox for this problem's candidates, and whether further scorers can use it too.

    Raise Fault if it cannot be built, or if the fork server has already built a different one.
    """
    plan = _plan(loaded, request)
    digest = _digest(plan)
    if request.sandbox:
        if request.sandbox.digest != digest:
            raise Fault("The problem needs another sandbox than when it was last loaded.")
        return request.sandbox, True
    wire.send(fork_server, plan)
    answer = wire.receive(fork_server)
    if "fault" in answer:
        raise Fault(answer["fault"])
    return BuiltSandbox(digest, answer["guards"]), answer["can_share"]


def _digest(plan: dict[str, Any]) -> str:
    """Return a hash of the plan, and of the state of its files, which a problem may write as it loads."""
    fixed = [os.path.join(plan["repository"], name) for name in plan["fixed"]]
    statuses = map(os.lstat, [*plan["granted"].values(), *fixed])
    states = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
    return hashlib.sha256(ascii([plan, states]).encode()).hexdigest()


def _plan(loaded: LoadedProblem, request: LoadProblem) -> dict[str, Any]:
    """Return the fields of a `Plan`, which tells the fork server how to confine this problem's candidates."""
    problem = loaded.problem
    scorers = [problem.score, problem.confirm, problem.holdout, *(stage.score for stage in problem.stages)]
    may_run_commands = any(wants_context(score) for score in scorers if score)
    hidden = [*loaded.hidden, Path(evolve.__file__).parent, Path.cwd()]
    toolchain = []
    if loaded.environment:
        toolchain = loaded.environment.readable
        hidden += loaded.environment.hidden
    return {
        "limits": vars(loaded.limits),
        "granted": loaded.granted,
        "hidden": sorted(map(str, hidden)),
        "preload": list(problem.preload),
        "loopback": bool(problem.loopback),
        "repository": str(loaded.seed_path) if loaded.repository else "",
        "fixed": loaded.fixed_files,
        "tools": may_run_commands,
        "toolchain": [str(path) for path in toolchain],
        "own_modules": list(_STAND_IN_MODULES) if isinstance(problem, SurveyedProblem) else [],
        "without": list(request.without),
        "devices": list(request.device_files),
    }
