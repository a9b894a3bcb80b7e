"""Make a Problem of a peer's task."""

import ast
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.problem import Problem
from evolve.core.surveys import DOES_NOT_WORK, SurveyedContext, SurveyedProblem
from evolve.tasks.peers.config import Config
from evolve.tasks.peers.layout import Layout
from evolve.tasks.peers.survey import Survey
from evolve.tasks.peers.task import PeerTask, Reading, Split

# OpenEvolve works these features out by itself, so they are not among an evaluator's metrics.
_BUILT_IN_FEATURES = ("complexity", "diversity", "score")
# These packages are slow to import, and no evaluator needs to set them up before it imports them.
_PRELOADED = ("scipy", "pandas", "sklearn")
_USUAL_DESCRIPTION = "Improve the program, so that its evaluator gives it a higher score."


def problem_function(
    task_class: type[PeerTask], layout: Layout, evaluator: Path, usual_configs: Sequence[str]
) -> Callable[..., Problem]:
    """Return the function that makes this task's Problem. Its parameters are those that `--set` takes."""
    folder = layout.task_folder(evaluator)

    def problem(
        description: str | None = None,
        program: str | None = None,
        config: str | None = None,
        timeout: float | None = None,
        noisy: bool | None = None,
        memory: str | None = None,
        gpus: int | None = None,
        files: tuple[str, ...] | None = None,
        env: tuple[str, ...] | None = None,
        visible: tuple[str, ...] | None = None,
        split: bool | None = None,
    ) -> Problem:
        """Make the Problem. Every default is None, so that a summary names only what was set."""
        settings = Config(folder, config, usual_configs)
        seed = Path(os.path.normpath(folder / (program or layout.initial_program(folder))))
        task = task_class(folder, evaluator, seed, settings, timeout, files or (), env or ())
        for name in visible or ():
            if not task.full_path(name).exists():
                raise UsageError(f"The entry {name} of visible does not exist; it is relative to {folder}.")
        features = settings.get("database.feature_dimensions", ())

        notes = settings.notes()
        description = description or task.description
        if not description:
            description = _USUAL_DESCRIPTION
            notes.append("The task has no description for the model; give one with --set description=TEXT.")
        return SurveyedProblem(
            description,
            seed=seed,
            score=partial(_score, task),
            survey=Survey(task, layout.peer, visible or (), may_split=split is not False),
            timeout=task.most_stages() * task.seconds,
            noisy=bool(noisy),
            gpus=gpus or 0,
            limits={"memory": memory} if memory else {},
            files=[os.path.relpath(path, folder) for path in task.files.linked],
            preload=_slow_imports(task.evaluator_tree, evaluator.parent),
            features=[name for name in features if name not in _BUILT_IN_FEATURES],
            notes=notes,
            folder=folder,
        )

    return problem


def _score(task: PeerTask, candidate: Any, rng: Any, context: SurveyedContext) -> dict[str, Any]:
    """Score a program in the way that the survey found."""
    found = context.findings
    if found["failure"] and context.files == found["seed"]:
        return {"score": 0.0, DOES_NOT_WORK: 1, "feedback": f"This program fails.\n{found['failure']}"}
    if found["split"]:
        driver = task.start_apart(context, Split(found["seed"], **found["split"])).evaluator
    else:
        driver = task.start_together(context)
    seeds_reading = None if found["failure"] else Reading(**found["reading"])
    return task.run_evaluator(driver, context, Reading(), seeds_reading)


def _slow_imports(tree: ast.Module, folder: Path) -> list[str]:
    """Return the slow modules that the evaluator imports at its top, which can be loaded once for all."""
    imported = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and not node.level:
            imported.append(node.module or "")
    # A file of the task's with a package's name may hide that package.
    usable = [package for package in _PRELOADED if not any(folder.glob(f"{package}*")) and find_spec(package)]
    return [name for name in imported if name.partition(".")[0] in usable]
