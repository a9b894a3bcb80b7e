"""Run a peer's evaluator on a program, in a sandbox.

The scorer never runs the evaluator itself: it only reads its text. Where it can, it gives the program a
second sandbox, and the evaluator a stand-in. Otherwise the two run together.
"""

import ast
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from evolve.core.errors import UsageError
from evolve.core.records import MAIN
from evolve.core.surveys import Apart, SurveyedContext
from evolve.core.text import read_text
from evolve.tasks.peers.config import Config
from evolve.tasks.peers.task_files import TaskFiles

_INSIDE = Path(__file__).parent / "inside"
_DRIVER = [_INSIDE / name for name in ("peer_driver.py", "peer_results.py", "peer_runs.py")]
# Evaluators import these modules of the peers, so the sandbox gets a substitute at each path.
_SUBSTITUTES = {
    "openevolve/__init__.py": "",
    "openevolve/evaluation_result.py": "from peer_results import EvaluationResult",
    "shinka/__init__.py": "",
    "shinka/core/__init__.py": "from peer_runs import run_shinka_eval",
    "shinka/core/wrap_eval.py": "from peer_runs import *",
    "skydiscover/__init__.py": "",
    "skydiscover/evaluation/__init__.py": "from peer_results import EvaluationResult",
    "skydiscover/evaluation/evaluation_result.py": "from peer_results import EvaluationResult",
}
# A scorer's result gives these keys a meaning of their own, so a metric with such a name is renamed.
_RESERVED_METRICS = ("score", "feedback", "tests", "artifacts")


@dataclass(frozen=True)
class Split:
    """The terms on which the program runs apart from the evaluator."""

    seed: Mapping[str, str]
    # The program can read these of the task's files, by their paths from the task's folder. None is for all.
    visible: Sequence[str] | None = None
    # `evaluators/stand_in/arrangement.py` explains these two.
    habits: Sequence[str] | None = None
    leeway: Sequence[str] = ()


@dataclass
class Reading:
    """How a score was read from an evaluator's results. The seed's fixes how a child's is read."""

    stages: int = 0  # This many stages ran.
    names: list[str] = field(default_factory=list)  # The score is the mean of these metrics.


class PeerTask(ABC):
    """One task, with its files and settings. Each peer's subclass knows how to call its evaluators."""

    # An evaluation may take this many seconds, unless the user or the settings file says otherwise.
    usual_timeout: ClassVar[float]

    def __init__(
        self,
        folder: Path,
        evaluator: Path,
        seed: Path,
        config: Config,
        timeout: float | None,
        extra_files: Sequence[str],
        variables: Sequence[str],
    ) -> None:
        """Read the task's files. `variables` name the environment variables that the evaluator gets."""
        self.folder = folder
        self.evaluator = evaluator
        self.seed = seed
        self.config = config
        self.seconds: float = timeout or config.get("evaluator.timeout", self.usual_timeout)
        self.evaluator_tree = _parse(evaluator)
        self.files = TaskFiles(folder, [evaluator, seed], map(self.full_path, extra_files))
        self.seed_source = read_text(seed, "seed program") if seed.is_file() else None
        self.description = self.find_description()
        self._environment = _environment(variables)
        self.files.report_unused(evaluator, seed)

    def full_path(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder / Path(name).expanduser()))

    def find_description(self) -> str | None:
        """Return what the task tells a model, if it says anything."""
        return self.config.description()

    def most_stages(self) -> int:
        """Return how many stages an evaluation may have. Each is given the whole of the timeout."""
        return 1

    def working_folder(self) -> Path:
        """Return the folder in which the evaluator expects to run.

        That is the task's own, unless its code has paths that start further up, as in "examples/task/a.csv".
        """
        for ancestor in reversed(self.folder.parents):
            path = os.fsencode(self.folder.relative_to(ancestor)) + b"/"
            if any(opening + path in self.files.code for opening in (b'"', b"'", b'"./', b"'./")):
                return ancestor
        return self.folder

    def moved_folders(self) -> dict[str, str]:
        """Return each path at which the task's code expects one of its folders, with that folder."""
        return {}

    @abstractmethod
    def run_evaluator(
        self, driver: Any, context: SurveyedContext, reading: Reading, seeds: Reading | None
    ) -> dict[str, Any]:
        """Have the driver run the evaluator, and return the result as a scorer does, or raise Invalid.

        `reading` is filled in on the way. `seeds` is the seed's, unless this is the seed or the seed fails.
        """

    def run_all_stages(self, driver: Any, context: SurveyedContext) -> None:
        """Have the driver run every stage whatever it scores, so that a survey sees each of them."""
        return

    def start_together(self, context: SurveyedContext) -> Any:
        """Return the driver of a sandbox that holds both the evaluator and the program."""
        driver = context.start({}, driver=_DRIVER)
        self._lay_out(driver, context.files, self.files.copied, self.files.linked, self._environment)
        return driver

    def start_apart(self, context: SurveyedContext, split: Split) -> Apart:
        """Return the drivers of two sandboxes. The program's has only the files that it may see."""
        shown = None if split.visible is None else [self.full_path(name) for name in split.visible]
        if shown is not None and self.seed.is_dir():
            shown.append(self.seed)

        def is_visible(path: Path) -> bool:
            return shown is None or any(path.is_relative_to(each) for each in shown)

        copied = {path: content for path, content in self.files.copied.items() if is_visible(Path(path))}
        linked = [path for path in self.files.linked if is_visible(path)]
        withheld = [str(path.resolve()) for path in self.files.linked if path not in linked]
        apart = context.start_apart(_DRIVER, withheld)
        self._lay_out(apart.program, context.files, copied, linked, environment={})
        program, modules = self._lay_out(
            apart.evaluator, context.files, self.files.copied, self.files.linked, self._environment
        )
        apart.connect(program, modules, split.seed, habits=split.habits, leeway=split.leeway)
        return apart

    def own_seed(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """Return the task's own initial program. `given` may be another, such as one to be checked."""
        if self.seed_source is None:
            return given
        return {next(iter(given), MAIN): self.seed_source}

    def _lay_out(
        self,
        driver: Any,
        program: Mapping[str, str],
        copied: Mapping[str, tuple[bytes, bool]],
        linked: Sequence[Path],
        environment: Mapping[str, str],
    ) -> tuple[str, str]:
        """Fill a sandbox. Return where the program lies there, and the folder of the substitutes."""
        is_folder = self.seed.is_dir()
        places: tuple[str, str] = driver.lay_out(
            program=dict(program) if is_folder else next(iter(program.values())),
            name=self.seed.name if is_folder else f"main{_program_suffix(self.seed, self.config)}",
            seed=str(self.seed),
            evaluator=str(self.evaluator),
            cwd=str(self.working_folder()),
            folders=self.files.folders,
            copied=copied,
            linked={str(path): str(path.resolve()) for path in linked},
            moved=self.moved_folders(),
            substitutes=_SUBSTITUTES,
            environment=environment,
        )
        return places


def scorer_result(score: float, metrics: Mapping[str, Any], artifacts: Mapping[str, Any]) -> dict[str, Any]:
    """Return an evaluator's result as a scorer does: numbers become metrics, and texts become feedback."""
    numbers = {}
    for name, value in metrics.items():
        if isinstance(value, int | float):
            numbers[f"their_{name}" if name in _RESERVED_METRICS else name] = value
    everything = (*metrics.items(), *artifacts.items())
    lines = [f"{name}: {value}" for name, value in everything if isinstance(value, str) and value]
    return numbers | {"score": score, "feedback": "\n".join(lines) or None}


def _parse(evaluator: Path) -> ast.Module:
    if evaluator.suffix.lower() != ".py":
        return ast.Module([], [])
    try:
        return ast.parse(read_text(evaluator, "evaluator"))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(f"The evaluator {evaluator} is not valid Python: {error}.") from None


def _program_suffix(seed: Path, config: Config) -> str:
    """Return the suffix of the file in which the evaluator expects a program."""
    configured: str = config.get("file_suffix", ".py")
    if configured != ".py":
        return configured
    return seed.suffix or ".py"


def _environment(names: Sequence[str]) -> dict[str, str]:
    missing = [name for name in names if name not in os.environ]
    if missing:
        raise UsageError(f"The variable {missing[0]} in env is not set, or is a model's key; export it.")
    return {name: os.environ[name] for name in names}
