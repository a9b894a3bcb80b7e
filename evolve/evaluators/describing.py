"""Describe a loaded problem to the engine, which never runs the problem's code and needs plain values."""

import hashlib
import inspect
from collections.abc import Iterable
from typing import Any

from evolve.core.problem import Problem, Stage
from evolve.core.records import MAIN, Spec, StageSpec, source_of
from evolve.evaluators.loading import LoadedProblem
from evolve.evaluators.machine import describe_machine
from evolve.tasks import discovery


def describe(loaded: LoadedProblem) -> Spec:
    """Return all that the engine knows of this problem."""
    problem = loaded.problem
    repository = loaded.repository
    is_one_python_file = not repository and MAIN in loaded.seed_files
    best_known, best_known_source = _best_known(problem)
    default_version = discovery.FIRST_VERSION if discovery.is_built_in(loaded.origin) else None
    return Spec(
        name=loaded.origin.name,
        description=inspect.cleandoc(problem.description),
        seed=source_of(loaded.seed_files),
        files={} if is_one_python_file else loaded.seed_files,
        reference=repository.reference(problem.description) if repository else {},
        minimize=bool(problem.minimize),
        noisy=bool(problem.noisy),
        timeout=float(problem.timeout),
        stages=tuple(_describe_stage(name, stage, problem) for name, stage in loaded.stages.items()),
        holdout=problem.holdout is not None,
        holdout_decides=bool(problem.holdout_decides),
        shown=_digests(problem.shown),
        held_out=_digests(problem.held_out),
        paired=bool(problem.paired),
        original=loaded.original if problem.paired else {},
        confirm=problem.confirm is not None,
        gpus=problem.gpus,
        exclusive=bool(problem.exclusive),
        prompts=str(problem.folder / problem.prompts) if problem.prompts else None,
        parameters={name: discovery.show(value) for name, value in loaded.parameters.items()},
        verify=problem.verify is not None,
        plot=problem.plot is not None,
        best_known=_float_if_number(best_known),
        best_known_source=best_known_source,
        objectives={str(name): 1 if aim == "max" else -1 for name, aim in problem.objectives.items()},
        features=[str(feature) for feature in problem.features],
        policy=problem.policy,
        tampering=problem.tampering,
        notes=[str(note) for note in problem.notes],
        version=problem.version or default_version,
        machine=describe_machine(loaded.limits, has_own_tools=loaded.environment is not None),
    )


def _digests(texts: Iterable[str]) -> list[str]:
    return sorted({hashlib.sha256(ascii(text).encode()).hexdigest()[:12] for text in texts})


def _describe_stage(name: str, stage: Stage, problem: Problem) -> StageSpec:
    """Return what the engine knows of a stage. One with no timeout of its own has the problem's."""
    return StageSpec(
        name=name,
        timeout=float(stage.timeout or problem.timeout),
        threshold=_float_if_number(stage.threshold),
        top=_float_if_number(stage.top),
        private=bool(stage.private),
        gpus=stage.gpus,
        exclusive=bool(stage.exclusive),
    )


def _best_known(problem: Problem) -> tuple[float | None, str | None]:
    """Return the published record and its source. Either may be None."""
    if isinstance(problem.best_known, tuple | list):
        value, source = problem.best_known
        return value, source
    return problem.best_known, None


def _float_if_number(value: Any) -> Any:
    """Return a number of any type as a float, and None or text as it is."""
    if value is None or isinstance(value, str):
        return value
    return float(value)
