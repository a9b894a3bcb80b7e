"""The classes with which a user writes a problem, and the context that its scorers are given."""

import math
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Protocol

from evolve.core.errors import UsageError, unknown

# A scorer takes (candidate, rng) or (candidate, rng, context).
Scorer = Callable[..., Any]

_SIZE = re.compile(r"(?i)(?P<count>\d+\.?\d*) *(?P<prefix>[KMGT])(?P<binary>i?)B?")
_GREATEST_DEPTH = 500
_SEQUENCES = ("stages", "files", "hidden", "preload", "features", "editable", "notes", "shown", "held_out")


class Invalid(Exception):
    """The candidate's answer is wrong. The reason is stored and shown to the model."""


class Crashed(Exception):
    """The candidate raised an exception, died or passed a limit. This is raised in the scorer."""


def as_object(value: Any) -> Any:
    """Say that the scorer expects an object from the candidate, where the seed does not make that plain.

    Given a handle, return one that also has a length, items and the methods that data has. Given a function
    of the candidate, return one whose results are such handles. Data is returned as it is.
    """
    convert = getattr(type(value), "__as_object__", None)
    return convert(value) if convert else value


class Ask(Protocol):
    """The way to the model that `--task-model` names. Its replies are data, and not a judge's opinion."""

    def __call__(
        self,
        prompt: str,
        *,
        system: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> str:
        """Return the model's reply to a prompt. A reply that reaches `max_tokens` is returned as it is."""

    def map(
        self,
        prompts: Iterable[str],
        *,
        system: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> list[str]:
        """Return the reply to each prompt, in order. The calls are made side by side."""


class Context(Protocol):
    """The object that a scorer gets if it declares a third parameter. It lasts for one evaluation."""

    files: Mapping[str, str]  # The program's source, by file name.
    original: Mapping[
        str, str
    ]  # The source of the problem's own seed, against which `paired` scores are taken.
    device: str  # "cuda" if this evaluation holds GPUs, and otherwise "cpu".
    gpus: int  # How many GPUs it holds. The scorer and the candidate both number them from 0.
    inherited: Any  # What the parent's evaluation gave to `keep`, or None.
    ask: Ask  # `ask(prompt)` and `ask.map(prompts)` call the task model.

    def keep(self, data: Any) -> None:
        """Hand a construction on to this program's children, if this evaluation ends with a score."""

    def judge(self, method: Any, text: str | Sequence[str] | None = None, *, metric: bool = False) -> Any:
        """Ask a judge for its opinion of `text`, which is by default the program.

        `method` is a question, or one of the methods in `evolve.judges`. The score is then labelled as
        judged, unless `metric` says that the opinion is no part of it.
        """

    def command(self, argv: str | Sequence[str | Path], **options: Any) -> Any:
        """Run a command in a sandbox, beside the program, and return its output, status and time."""

    def share(self, shape: int | Sequence[int], dtype: Any, device: str | None = None) -> Any:
        """Return a buffer of zeros that both the scorer and a candidate can write.

        It is not copied when it is passed to a candidate as an argument.
        A NumPy dtype gives an array. A torch dtype gives a tensor, by default on this evaluation's device.
        """

    def start(
        self, files: str | Mapping[str, str] | None = None, *, driver: str | Path | Sequence[str | Path] = ()
    ) -> Any:
        """Start a further candidate in a fresh sandbox. It runs this program, or the source in `files`.

        `driver` names a file of the problem's, followed by any helper files. The driver runs in place of
        the program and takes the scorer's calls. It loads the program with `import program`.
        """

    def freeze(self, candidate: Any) -> int:
        """Pause all of the candidate's processes and threads, and return the number of processes."""

    def thaw(self, candidate: Any) -> None:
        """Let a frozen candidate go on. Raise Crashed if it ran while it should have been paused."""

    def stop(self, candidate: Any) -> None:
        """End the candidate now, and free what it holds."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that one evaluation may use. Sizes are bytes, or text such as "8 GiB"."""

    memory: int = 4 * 2**30
    disk: int = 2**30
    output: int = 32 * 2**20
    result: int = 64 * 2**20
    depth: int = 100
    processes: int = max(64, 2 * (os.cpu_count() or 1))  # This leaves room for a multiprocessing.Pool.

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            value = _size_in_bytes(given)
            is_valid = _is_number(value) and value >= 1
            _require(is_valid, f"limit {name}", 'a count or a size like "8 GiB"', value)
            object.__setattr__(self, name, int(value))
        _require(self.depth <= _GREATEST_DEPTH, "limit depth", f"at most {_GREATEST_DEPTH}", self.depth)


def _size_in_bytes(value: Any) -> Any:
    """Return a text such as "8 GiB" as a number of bytes, and any other value as it is."""
    size = _SIZE.fullmatch(value) if isinstance(value, str) else None
    if not size:
        return value
    base = 1024 if size["binary"] else 1000
    power = 1 + "KMGT".index(size["prefix"].upper())
    return float(size["count"]) * base**power


@dataclass(frozen=True)
class Stage:
    """A cheaper scorer that runs first, and stops the children that do badly on it."""

    score: Scorer
    _: KW_ONLY
    timeout: float | None = None
    threshold: float | Literal["parent"] | None = None
    top: float | None = None
    private: bool = False
    gpus: int = 0
    exclusive: bool = False

    def __post_init__(self) -> None:
        _require(callable(self.score), "stage's score", "a function", self.score)
        if self.timeout is not None:
            _require_timeout(self.timeout)
        _require_gpus(self.gpus)
        is_threshold = self.threshold in (None, "parent") or _is_number(self.threshold)
        _require(is_threshold, "stage's threshold", 'a number or "parent"', self.threshold)
        if self.top is not None:
            is_fraction = _is_number(self.top) and 0 < self.top <= 1
            _require(is_fraction, "stage's top", "a fraction in (0, 1]", self.top)


@dataclass(frozen=True)
class Problem:
    """A seed program and a way to score it. Paths are relative to `problem.py`."""

    description: str
    _: KW_ONLY
    seed: str | Path
    score: Scorer
    minimize: bool = False
    timeout: float = 60
    noisy: bool = False
    stages: Sequence[Stage] = ()
    holdout: Scorer | None = None
    # Whether the gain is measured on the holdout's `tests`, so that the search's scores only guide it.
    holdout_decides: bool = False
    # Texts that identify the examples that feedback may quote, and those that the holdout uses.
    # A campaign refuses to hold out an example that its programs may have been shown.
    shown: Sequence[str] = ()
    held_out: Sequence[str] = ()
    # Whether the score is a speed-up over `context.original`, which is timed in the same evaluation.
    paired: bool = False
    # The interpreter, or the virtual environment, that commands find as `python`.
    python: str | Path | None = None
    # The files and folders that a candidate may read.
    files: Sequence[str | Path] = ()
    # Paths among the libraries that a candidate must not read.
    hidden: Sequence[str | Path] = ()
    # Modules that are imported once for all candidates.
    preload: Sequence[str] = ()
    limits: Limits | Mapping[str, int | str] = field(default_factory=Limits)
    # A folder of the problem's own templates.
    prompts: str | Path | None = None
    # A more accurate `score`, for the measurements after the search.
    confirm: Scorer | None = None
    # The GPUs for one evaluation by `score`, `confirm` or `holdout`. A stage asks for its own.
    gpus: int = 0
    # Whether an evaluation has those GPUs to itself or, if there are none, the CPUs.
    exclusive: bool = False
    # Whether a candidate gets a private network, as torch.distributed needs.
    loopback: bool = False
    # A function from a construction, as parsed JSON, to its exact score.
    verify: Callable[[Any], Any] | None = None
    # The published record, alone or with its source.
    best_known: float | tuple[float, str] | None = None
    # A function from an evaluation's artifacts to a picture, as SVG, PNG or a Matplotlib Figure.
    plot: Callable[[Mapping[str, bytes]], Any] | None = None
    # Metrics that matter beside the score, each with its direction.
    objectives: Mapping[str, Literal["min", "max"]] = field(default_factory=dict)
    # The metrics that span the grid of the map-elites policy.
    features: Sequence[str] = ()
    # Patterns for the files of a seed folder that may change.
    editable: Sequence[str] = ()
    # The default policy for a campaign that has a model.
    policy: str | None = None
    # Why a candidate could fake its score here, if it could.
    tampering: str | None = None
    # Sentences to print as a campaign starts, such as the defaults that the problem chose.
    notes: Sequence[str] = ()
    # If this is given, a resume compares this number in place of the problem's code.
    version: int | None = None
    # The folder that the paths are relative to. It is found if it is not given.
    folder: Path = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self._check_arguments()
        for name in _SEQUENCES:
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))
        for stage in self.stages:
            _require(isinstance(stage, Stage), "entry of stages", "a Stage(...)", stage)
        object.__setattr__(self, "limits", _as_limits(self.limits))
        object.__setattr__(self, "folder", Path(self.folder or _calling_folder()).absolute())

    def _check_arguments(self) -> None:
        """Raise a UsageError for the first argument that is of the wrong kind."""
        _require(isinstance(self.description, str), "description", "text", self.description)
        _require(isinstance(self.seed, str | Path), "seed", "a file name", self.seed)
        _require(callable(self.score), "score", "a function", self.score)
        for name in ("holdout", "confirm", "verify", "plot"):
            function = getattr(self, name)
            _require(function is None or callable(function), name, "a function", function)
        if self.holdout_decides:
            _require(self.holdout is not None, "holdout", "a function if holdout_decides is set", None)
        if self.paired:
            _require(self.noisy, "noisy", "True if paired is set", self.noisy)
            _require(not self.minimize, "minimize", "False if paired is set", self.minimize)
        _require(isinstance(self.python, str | Path | None), "python", "a path", self.python)
        match self.best_known:
            case (record, str()) | record if record is not None:
                wanted = "a number, or one with its source"
                _require(_is_number(record), "best_known", wanted, self.best_known)
        are_directions = isinstance(self.objectives, Mapping) and set(self.objectives.values()) <= {
            "min",
            "max",
        }
        _require(are_directions, "objectives", 'a mapping from metrics to "min" or "max"', self.objectives)
        _require_timeout(self.timeout)
        _require_gpus(self.gpus)
        is_version = self.version is None or (type(self.version) is int and self.version >= 1)
        _require(is_version, "version", "a whole number, 1 or more", self.version)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """Return a sequence as a tuple. A single item may stand for a sequence of one."""
    if isinstance(value, str | Path | Stage):
        return (value,)
    return tuple(value)


def _as_limits(given: Limits | Mapping[str, Any]) -> Limits:
    if isinstance(given, Limits):
        return given
    known = [limit.name for limit in fields(Limits)]
    misspelt = sorted(given.keys() - known)
    if misspelt:
        raise unknown("limit", misspelt[0], known)
    return Limits(**given)


def _calling_folder() -> Path:
    """Return the folder of the code that is making a Problem.

    That is the nearest `problem.py` on the stack, or else the caller's file. If the caller has no file,
    as in a notebook, it is the current folder.
    """
    caller = sys._getframe(3)  # This skips this function, `__post_init__` and `__init__`.
    files = [frame.f_globals.get("__file__") for frame, _ in traceback.walk_stack(caller)]
    problem_files = [file for file in files if file and Path(file).name == "problem.py"]
    file = problem_files[0] if problem_files else files[0]
    return Path(file).parent if file else Path.cwd()


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _require_timeout(seconds: float) -> None:
    _require(_is_number(seconds) and seconds > 0, "timeout", "above 0", seconds)


def _require_gpus(count: object) -> None:
    _require(type(count) is int and count >= 0, "number of gpus", "a whole number, 0 or more", count)


def _require(holds: bool, name: str, wanted: str, value: object) -> None:
    if not holds:
        raise UsageError(f"The {name} must be {wanted}, not {value!r}.")
