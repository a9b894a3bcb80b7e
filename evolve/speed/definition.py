"""Put together the problem of making a repository faster."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.problem import Context, Crashed, Problem, Stage
from evolve.speed import project
from evolve.speed.profiles import profile
from evolve.speed.suite import Planted, Suite
from evolve.speed.workloads import Workload

# One evaluation may run the benchmark several times, and keeps what it prints.
LIMITS = {"output": "256 MiB"}
NO_PLANTED_FAULT = "no fault is planted in the tests, so a program could end them early and seem to pass."
NO_HOLDOUT = "there is no holdout, so a program could learn the benchmark's results by heart."


def speed_problem(
    description: str,
    *,
    seed: str | Path,
    test: str,
    bench: str,
    build: str | None = None,
    holdout: str | None = None,
    holdout_files: Mapping[str, str | Path] | None = None,
    planted: Sequence[str] | None = None,
    compare_returns: bool = False,
    **options: Any,
) -> Problem:
    """Return the problem of making `bench` faster in the folder `seed`, while `test` keeps passing.

    `holdout` is a second benchmark, on which alone the winner is chosen and confirmed. `holdout_files` maps
    a name in the repository to the file that has that name while the holdout runs.
    `planted` is a file of the tests, a line in it, and another line with which the seed fails the tests.
    `compare_returns` also compares what Python code returns to the benchmark, and not only what is printed.
    The other `options` are those of `Problem`.
    """
    caller = sys._getframe(1).f_globals.get("__file__")
    folder = Path(options.pop("folder", None) or (Path(caller).parent if caller else Path.cwd()))
    seed_folder = (folder / seed).resolve()
    if not seed_folder.is_dir():
        raise UsageError(f"The seed of a speed problem must be a folder, and {seed_folder} is not one.")
    if planted is not None and (isinstance(planted, str) or len(planted) != len(Planted._fields)):
        raise UsageError(f"planted= takes a file, a line in it and a wrong line, not {planted!r}.")

    holdout_paths = {name: (folder / path).resolve() for name, path in (holdout_files or {}).items()}
    hidden = [
        *((folder / path).resolve() for path in _as_list(options.pop("hidden", ()))),
        *holdout_paths.values(),
    ]
    files = [*_as_list(options.pop("files", ())), *project.tracked_dot_files(seed_folder, hidden)]

    with_fault = Planted(*planted).applied(seed_folder) if planted else {}
    benchmark = Workload(bench, build, compare_returns)
    unseen = Workload(holdout, build, compare_returns, _read_all(holdout_paths)) if holdout else benchmark
    tests = Workload(test, build, compares_returns=True, compares_output=False) if compare_returns else None
    scorers = _Scorers(Suite(test, build, with_fault), benchmark, unseen, tests)
    holes = [] if planted else [NO_PLANTED_FAULT]
    if unseen == benchmark:
        holes.append(NO_HOLDOUT)
    return Problem(
        f"{description.rstrip()} The score is how many times faster `{bench}` runs than with the first "
        f"program. Its results must stay the same, and `{test}` must keep passing. The gain counts only if "
        "it holds on other inputs too.",
        seed=seed,
        stages=[Stage(scorers.tests)],
        score=scorers.score,
        confirm=scorers.confirm,
        paired=True,
        noisy=True,
        exclusive=True,
        files=files,
        hidden=hidden,
        folder=folder,
        **{"limits": LIMITS, "tampering": " Also, ".join(holes) or None, **options},
    )


def _as_list(paths: str | Path | Sequence[str | Path]) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _read_all(files: Mapping[str, Path]) -> dict[str, bytes]:
    try:
        return {name: path.read_bytes() for name, path in files.items()}
    except OSError as error:
        raise UsageError(f"{error.filename} in holdout_files= cannot be read: {error.strerror}.") from None


class _Scorers:
    """The scorers of one speed problem, with what they have learnt in this process."""

    def __init__(self, suite: Suite, benchmark: Workload, holdout: Workload, tests: Workload | None) -> None:
        self._suite = suite
        self._benchmark = benchmark
        self._holdout = holdout
        self._recorded_tests = tests
        self._profiles: dict[int, str | None] = {}
        self._agreed_in_tests: set[int] = set()

    def tests(self, candidate: Any, rng: Any, context: Context) -> float:
        self._suite.check(context)
        return 0

    def score(self, candidate: Any, rng: Any, context: Context) -> dict[str, Any]:
        """Return the speed-up on the benchmark, with the program's profile as its feedback."""
        result = _speedup(self._benchmark, rng, context)
        program = _identity(context)
        if program not in self._profiles:
            self._profiles[program] = profile(context, self._benchmark)
        return result | {"feedback": self._profiles[program]}

    def confirm(self, candidate: Any, rng: Any, context: Context) -> dict[str, Any]:
        """Return the speed-up on the holdout. No result of this scorer is ever shown to a model."""
        program = _identity(context)
        if context.files != context.original and program not in self._agreed_in_tests:
            self._compare_returns_in_tests(context)
            self._agreed_in_tests.add(program)
        return _speedup(self._holdout, rng, context)

    def _compare_returns_in_tests(self, context: Context) -> None:
        """Require the benchmark's functions to return the seed's results to the tests too.

        The tests have the odd inputs that a benchmark lacks, and may assert only a part of each result.
        """
        tests = self._recorded_tests
        if not tests:
            return
        self._benchmark.learn(context)
        try:
            tests.learn(context, like=self._benchmark)
        except Crashed:  # These tests notice the recorder, perhaps because they inspect a function.
            self._recorded_tests = None
            return
        if tests.recorded_functions():
            tests.check(context)


def _speedup(workload: Workload, rng: Any, context: Context) -> dict[str, Any]:
    if context.files == context.original:  # The seed is as fast as itself, however busy the machine is.
        workload.learn(context)
        workload.require_something_to_compare()
        return {"score": 1.0, "seconds": workload.seed_seconds}
    pair = workload.time_pair(context, seed_first=rng.random() < 0.5)
    return {"score": pair.speedup, "seconds": pair.child, "seed_seconds": pair.seed}


def _identity(context: Context) -> int:
    return hash(frozenset(context.files.items()))
