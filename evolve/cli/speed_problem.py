"""Write the problem for `evolve new --from`, which makes a repository faster."""

import asyncio
import json
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from evolve.cli import speed_files
from evolve.core.errors import UsageError
from evolve.core.records import Evaluation
from evolve.core.text import check_no_secret
from evolve.edits.languages import is_python
from evolve.evaluators.pool import Pool
from evolve.evaluators.repository import Repository
from evolve.evaluators.streams import stream
from evolve.speed import project
from evolve.speed.probing import FINDINGS, Findings, Probe
from evolve.tasks import discovery

PROBLEM_WITH_BLANKS = Path(__file__).parent / "starter/speed.py.txt"
MOST_BENCHMARK_FILES = 3  # The description names this many at most, and the model is shown those.
HOLDOUT_FOLDER = "holdout"  # A derived holdout's files are written to this folder of the problem's.
SHORTEST_TIMEOUT = 120
# One evaluation may run the commands about ten times, and a busy machine may be three times as slow.
TIMEOUT_PER_SECOND = 30
_PROBING_PROBLEM = "from evolve.speed.probing import Probe\n\nproblem = Probe(**{arguments!r}).problem()\n"


@dataclass(frozen=True)
class Request:
    """What the user has said of a repository, in the flags of `evolve new`."""

    source: Path
    test: str
    bench: str
    build: str | None = None
    holdout: str | None = None
    python: Path | None = None
    editable: Sequence[str] = ()


class SpeedProblem:
    """A speed problem that is about to be written to `folder`."""

    def __init__(self, request: Request, folder: Path) -> None:
        """Look at the repository's files, but run nothing."""
        if not request.source.is_dir():
            raise UsageError(f"--from takes a folder, and {request.source} is not one.")
        self._request = request
        self._source = request.source.resolve()
        self._folder = folder.resolve()
        if self._source == self._folder:
            raise UsageError(
                "Candidates can read that folder, so the problem needs another; it may be inside it."
            )
        commands = [request.test, request.bench, request.build or ""]
        check_no_secret(" ".join([*commands, request.holdout or ""]), "A command")

        self._patterns = list(request.editable)
        repository = Repository(self._source, self._patterns, [self._folder])
        if not self._patterns and not repository.marked:
            guessed = speed_files.guess_editable(repository, [*commands, request.holdout or ""])
            self._patterns = speed_files.patterns_for(guessed, repository.editable)
            repository = Repository(self._source, self._patterns, [self._folder])
        self.editable = list(repository.read())
        self.build = request.build or speed_files.guess_build(repository, self.editable)
        python = request.python or project.own_python(self._source)
        self.python = Path(os.path.abspath(python.expanduser())) if python else None
        self._fixed = repository.fixed
        self._installed = project.installed_parts(self._source, self.editable)
        self._holdout_names = speed_files.holdout_files(repository, request.holdout or "", commands)
        benchmark_names = speed_files.benchmark_files(repository, request.bench, self.build, request.test)
        self._benchmark_names = [name for name in benchmark_names if name not in self._holdout_names]

        self.findings = Findings(compare_returns=any(map(is_python, self.editable)), holdout=request.holdout)
        self.failure: str | None = None  # This says why the commands did not run, if they did not.

    def probe(self) -> None:
        """Run the commands in the sandbox, to find how children can be checked. Refuse if they cannot be."""
        request = self._request
        probe = Probe(
            seed=str(self._source),
            test=request.test,
            bench=request.bench,
            build=self.build,
            holdout=request.holdout,
            holdout_names=self._holdout_names,
            benchmark_names=self._benchmark_names,
            fixed=self._fixed,
            options={
                "editable": self._patterns,
                "python": str(self.python) if self.python else None,
                "files": [str(path) for path in self._installed],
                "hidden": [str(self._folder)],
            },
        )
        with tempfile.TemporaryDirectory() as temporary:
            file = Path(temporary, "problem.py")
            file.write_text(_PROBING_PROBLEM.format(arguments=asdict(probe)), encoding="utf-8")
            evaluation = asyncio.run(_evaluate_seed(file.parent))
        if evaluation.outcome == "scored":
            self.findings = Findings(**json.loads(evaluation.artifacts[FINDINGS]))
        elif evaluation.outcome == "invalid" and not evaluation.scorer_failed:
            raise UsageError(str(evaluation.error))
        else:
            self.failure = evaluation.error

    def files(self) -> dict[str, str]:
        """Return the text of each file of the problem, by its name within the problem's folder."""
        findings = self.findings
        derived = {f"{HOLDOUT_FOLDER}/{name}": text for name, text in findings.holdout_files.items()}
        holdout_files = dict(zip(findings.holdout_files, derived, strict=True))
        holdout_files |= {name: self._relative(self._source / name) for name in self._holdout_names}
        values = {
            "description": self._description(),
            "seed": self._relative(self._source),
            "editable": self._patterns,
            "python": self._python_as_written(),
            "files": [self._relative(path) for path in self._installed],
            "build": self.build,
            "test": self._request.test,
            "planted": findings.planted,
            "bench": self._request.bench,
            "compare_returns": findings.compare_returns,
            "holdout": findings.holdout,
            "holdout_files": holdout_files,
            "timeout": max(SHORTEST_TIMEOUT, math.ceil(TIMEOUT_PER_SECOND * findings.seconds)),
        }
        comment = "The files that may change, as patterns like those in .gitignore."
        if not self._patterns:
            comment = "With no patterns, the files that have EVOLVE-BLOCK markers may change."
        literals = {name: _as_python(value) for name, value in values.items()}
        text = Template(PROBLEM_WITH_BLANKS.read_text()).substitute(literals, editable_comment=comment)
        return {"problem.py": text, **derived}

    def _description(self) -> str:
        """Return the start of the problem's description, which names the benchmark's files."""
        sentences = ["Make this code faster, without changing what it computes."]
        sentences += [f"See {name}." for name in self._benchmark_names[:MOST_BENCHMARK_FILES]]
        return " ".join(sentences)

    def _python_as_written(self) -> str | None:
        """Return the path of the project's Python. One that would move with the project is relative."""
        if self.python and self.python.is_relative_to(self._source):
            return self._relative(self.python)
        return str(self.python) if self.python else None

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)


async def _evaluate_seed(problem: Path) -> Evaluation:
    async with Pool(discovery.find(problem), {}, needs_guards=False) as pool:
        return await pool.evaluate(pool.spec.seed_files, "score", stream("probe"))


def _as_python(value: object) -> str:
    """Return a value as a Python literal. The JSON of a text, or of several, is valid Python too."""
    if value is None or isinstance(value, int):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)
