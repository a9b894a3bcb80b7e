"""A command that is timed with a child's files and with the seed's, and must do the same work with both."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evolve.core.problem import Context, Crashed, Invalid
from evolve.edits.languages import is_python
from evolve.speed import folders, returns
from evolve.speed.folders import Files
from evolve.speed.outputs import ExpectedOutput
from evolve.speed.returns import ExpectedReturns, Report

WHAT_TO_ADD = (
    "Make it print its results or a checksum of them, and give any random numbers a fixed seed. "
    "If it writes a file, end the command with `&& cksum FILE`."
)


class Run(NamedTuple):
    """What came of running a workload once."""

    seconds: float
    output: str
    reports: list[Report]


class Pair(NamedTuple):
    """The seconds that a child and the seed took, one straight after the other."""

    child: float
    seed: float

    @property
    def speedup(self) -> float:
        return self.seed / self.child


@dataclass
class Workload:
    """A command, with what the seed's runs of it have shown so far in this process."""

    command: str
    build: str | None
    compares_returns: bool
    files: Files = field(default_factory=dict)  # These are laid over the repository for this workload alone.
    compares_output: bool = True
    time_limit: float | None = None  # This is for one run, in seconds.
    source: str = ""  # This is the command's own code, if it is known. What stands there is no result.

    def __post_init__(self) -> None:
        self.first_run: Run | None = None
        self.seed_seconds = math.inf  # This is the seed's shortest time.
        self.seconds_recording = math.inf  # This is the least time that recording took of the seed's.
        self.modules: list[str] = []  # These are the Python files that the seed's run imports.
        self.plan: dict[str, Any] | None = None  # This tells the recorder what to record.
        self._output = ExpectedOutput("")
        self._returns = ExpectedReturns([])

    def learn(self, context: Context, like: "Workload | None" = None) -> None:
        """Run the seed a few times, to find what it prints and returns every time. This is done only once.

        With `like`, the functions that are recorded are those that another workload calls.
        """
        if self.first_run:
            return
        if like:
            self.plan = like.plan
        elif self.compares_returns:
            self.plan = self._discover(context)
        first = self._run(context, context.original)
        self.modules = folders.imported_modules(context)
        self._output = ExpectedOutput(first.output)
        self._returns = ExpectedReturns(first.reports)
        self._run_seed(context)
        self.first_run = first

    def _discover(self, context: Context) -> dict[str, Any] | None:
        """Return a plan for the recorder, or None if the command calls no editable function or fails."""
        tool = folders.python_tool("recorder.py", context.original, returns.DISCOVERY)
        folders.prepare(context, {**context.original, **self.files, **tool}, self.build)
        if context.command(self.command, timeout=self.time_limit, quiet=True).status:
            return None
        plan = returns.plan_from(folders.read_reports(context))
        return plan if plan["entries"] else None

    def shows_output(self) -> bool:
        return self.compares_output and self._output.shows_a_result(self.source)

    def recorded_functions(self) -> list[str]:
        return self._returns.functions()

    def recorded_entries(self) -> list[str]:
        return self._returns.entries()

    def generous_time_limit(self) -> float:
        """Return the seconds that a run may take if a tool slows it down, or its numbers have changed."""
        return 10 + 10 * self.seed_seconds

    def require_something_to_compare(self) -> None:
        if not self.shows_output() and not self.recorded_functions():
            raise Invalid(
                f"`{self.command}` shows no result that it has computed and that is the same on every run, "
                f"so a child could skip its work. {WHAT_TO_ADD}"
            )

    def check(self, context: Context) -> None:
        """Run the child, and raise Invalid unless it does the seed's work."""
        self._require_same_work(self._run(context, context.files))

    def time_pair(self, context: Context, seed_first: bool) -> Pair:
        """Time the child beside the seed, and raise Invalid unless it does the seed's work."""
        self.learn(context)
        self.require_something_to_compare()
        # The recorder's time is fixed before the runs, so that taking it off can favour neither of them.
        recording = self.seconds_recording
        if seed_first:
            seed = self._run_seed(context)
            child = self._run(context, context.files)
        else:
            child = self._run(context, context.files)
            seed = self._run_seed(context)
        self._require_same_work(child)
        recording = min(recording, child.seconds / 2, seed.seconds / 2)
        return Pair(child.seconds - recording, seed.seconds - recording)

    def difference(self, run: Run) -> str | None:
        """Return how a run's results differ from the seed's, or None if they do not."""
        return self.output_difference(run.output) or self._returns.difference(run.reports)

    def output_difference(self, output: str) -> str | None:
        return self._output.difference(output) if self.compares_output else None

    def _require_same_work(self, run: Run) -> None:
        if difference := self.difference(run):
            raise Invalid(f"The program does not do the seed's work in `{self.command}`: {difference}.")

    def _run_seed(self, context: Context) -> Run:
        try:
            run = self._run(context, context.original)
        except Crashed as error:
            raise Crashed(f"The seed failed when it was run for comparison. {error}") from None
        self._output.add(run.output)
        self._returns.add(run.reports)
        self.seed_seconds = min(self.seed_seconds, run.seconds)
        self.seconds_recording = min(self.seconds_recording, returns.seconds_recording(run.reports))
        return run

    def _run(self, context: Context, program: Mapping[str, str]) -> Run:
        """Run the command in a fresh folder, so that nothing from an earlier run can speed it up."""
        tool = folders.python_tool("recorder.py", program, self.plan) if self.plan else {}
        modules = self.modules_to_compile(program, context.original)
        folders.prepare(context, {**program, **self.files, **tool}, self.build, modules)
        # An agent may read what its trial printed, and must not find the seed's results there.
        is_quiet = program is not context.files
        done = context.command(self.command, timeout=self.time_limit, check=True, quiet=is_quiet)
        return Run(done.seconds, done.stdout, folders.read_reports(context) if tool else [])

    def modules_to_compile(self, program: Mapping[str, str], original: Mapping[str, str]) -> list[str]:
        if not self.modules:
            return []
        return self.modules + [name for name in program if is_python(name) and name not in original]
