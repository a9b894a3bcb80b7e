"""Try a repository's commands in the sandbox, and find out how its children can be checked.

`evolve new --from` runs this once, and writes what it finds into the problem.
"""

import itertools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from evolve.core.problem import Context, Crashed, Problem
from evolve.edits.languages import is_code, is_python
from evolve.speed import examining, folders, project, variants
from evolve.speed.definition import LIMITS
from evolve.speed.suite import Planted, possible_faults
from evolve.speed.workloads import Workload

FINDINGS = "findings.json"  # The probe's evaluation has an artifact of this name.
_TIMEOUT = 4 * 3600
_MOST_FAULTS_TRIED = 12
_COMPILERS_ERROR = re.compile(r"SyntaxError|:\d+:\d+: (fatal )?error|could not compile|\[build failed\]")
_LARGEST_VARIED = 2**22  # The numbers in a file of more bytes than this are left alone.
_SHARES_VARIED = (1.0, 1.0, 0.5, 0.5, 0.5, 0.25)  # Each try at a holdout changes this share of the numbers.
_MOST_SHARE_RECORDING = 0.5  # Recording is costly if it takes this share of the benchmark's time.
_LEAST_SHARE_OF_TIME = 0.2  # A variant that takes less of the benchmark's time than this does too little.
_MOST_SHARE_KNOWN = 0.5  # A variant that spends more of its time on the benchmark's own calls is no holdout.


@dataclass
class Findings:
    """How a repository's children can be checked."""

    compare_returns: bool = False
    compares_output: bool = False
    functions: list[str] = field(default_factory=list)  # What these return to the benchmark is compared.
    recording_is_costly: bool = False
    planted: list[str] | None = None
    holdout: str | None = None
    holdout_is_derived: bool = False
    holdout_files: dict[str, str] = field(default_factory=dict)  # These are the texts of a derived holdout.
    seconds: float = 0.0  # The build, the tests and the benchmark take this long together.


@dataclass
class Probe:
    """A repository's commands. Every path is absolute, and every name lies within the seed folder."""

    seed: str
    test: str
    bench: str
    build: str | None
    holdout: str | None
    holdout_names: list[str]  # Only the holdout uses these files.
    benchmark_names: list[str]  # These files hold the benchmark and its data.
    fixed: list[str]
    options: dict[str, Any]  # These are for `Problem`.

    def problem(self) -> Problem:
        """Return a problem whose one evaluation does the probing."""
        seed_folder = Path(self.seed)
        hidden = [*map(Path, self.options["hidden"]), *(seed_folder / name for name in self.holdout_names)]
        files = [*self.options["files"], *project.tracked_dot_files(seed_folder, hidden)]
        options: dict[str, Any] = self.options | {"hidden": hidden, "files": files}
        return Problem("", seed=self.seed, score=self._score, timeout=_TIMEOUT, limits=LIMITS, **options)

    def _score(self, candidate: Any, rng: Any, context: Context) -> dict[str, Any]:
        findings = Findings(holdout=self.holdout)
        building = context.command(self.build or ["true"], check=True)
        testing = context.command(self.test, check=True)
        benchmark = self._choose_comparison(context, findings)
        findings.seconds = building.seconds + testing.seconds + benchmark.seed_seconds
        if not self.holdout:
            self._derive_holdout(context, benchmark, findings)
        fault = self._find_fault(context, time_limit=10 + 10 * testing.seconds)
        findings.planted = list(fault) if fault else None
        return {"score": 0, "artifacts": {FINDINGS: json.dumps(asdict(findings))}}

    def _choose_comparison(self, context: Context, findings: Findings) -> Workload:
        """Decide whether to compare returned values as well as the output, and return the benchmark."""
        has_python = any(map(is_python, context.original))
        workloads = [Workload(self.bench, self.build, has_python)]
        if self.holdout:
            files = {name: Path(self.seed, name).read_bytes() for name in self.holdout_names}
            workloads.append(Workload(self.holdout, self.build, has_python, files))
        for workload in workloads:
            workload.source = self._source_of(workload.command)
            workload.learn(context)
            workload.require_something_to_compare()

        benchmark = workloads[0]
        is_costly = benchmark.seconds_recording >= _MOST_SHARE_RECORDING * benchmark.seed_seconds
        output_is_enough = is_costly and all(
            each.shows_output() and examining.output_covers_returns(context, each) for each in workloads
        )
        has_returns = any(workload.recorded_functions() for workload in workloads)
        findings.compare_returns = has_returns and not output_is_enough
        findings.compares_output = benchmark.shows_output()
        if findings.compare_returns:
            findings.functions = benchmark.recorded_functions()
            findings.recording_is_costly = is_costly
        return benchmark

    def _source_of(self, command: str) -> str:
        """Return a command together with the code of the benchmark and of the holdout."""
        names = list(filter(is_code, (*self.benchmark_names, *self.holdout_names)))
        return "\n".join([command, *_read_texts(Path(self.seed), names).values()])

    def _derive_holdout(self, context: Context, benchmark: Workload, findings: Findings) -> None:
        """Look for a variant of the benchmark that the seed can run, and that does other work."""
        texts = _read_texts(Path(self.seed), self.benchmark_names)
        rng = Random()  # No campaign's random seed may tell what the numbers are.
        known_calls = examining.sample_calls(context, benchmark, benchmark)
        for share in _SHARES_VARIED:
            variant = variants.vary(self.bench, texts, rng, share)
            if variant == (self.bench, {}):
                continue
            workload = Workload(variant.command, self.build, benchmark.compares_returns, variant.files)
            workload.time_limit = benchmark.generous_time_limit()
            try:
                workload.learn(context)
            except Crashed:
                continue
            assert workload.first_run
            shows_returns = findings.compare_returns and workload.recorded_functions()
            does_enough = workload.seed_seconds >= _LEAST_SHARE_OF_TIME * benchmark.seed_seconds
            has_other_results = benchmark.difference(workload.first_run)
            if not (does_enough and has_other_results and (workload.shows_output() or shows_returns)):
                continue
            calls = examining.sample_calls(context, workload, benchmark)
            if examining.share_known(calls, known_calls) <= _MOST_SHARE_KNOWN:
                findings.holdout = variant.command
                findings.holdout_is_derived = True
                findings.holdout_files = variant.files
                return
            if share == 1:  # With fewer of its numbers changed, a variant would be no newer.
                return

    def _find_fault(self, context: Context, time_limit: float) -> Planted | None:
        """Return a change with which the tests fail. One that stops their build would prove nothing."""
        seed_folder = Path(self.seed)
        names = [name for name in self.fixed if name not in (*self.benchmark_names, *self.holdout_names)]
        for fault in itertools.islice(possible_faults(seed_folder, names, self.test), _MOST_FAULTS_TRIED):
            try:
                folders.prepare(context, {**context.original, **fault.applied(seed_folder)}, self.build)
            except Crashed:
                continue
            done = context.command(self.test, timeout=time_limit)
            if done.status and not done.timed_out and not _COMPILERS_ERROR.search(done.stdout + done.stderr):
                return fault
        return None


def _read_texts(folder: Path, names: list[str]) -> Mapping[str, str]:
    texts = {}
    for name in names:
        file = folder / name
        if file.stat().st_size <= _LARGEST_VARIED:
            with suppress(UnicodeDecodeError):
                texts[name] = file.read_bytes().decode()
    return texts
