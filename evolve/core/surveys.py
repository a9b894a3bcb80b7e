"""A kind of problem that must watch its seed being scored before it can score any child.

A peer's task is of this kind, since only a run shows how its evaluator uses a program. The survey is made
once for a campaign. What it finds is stored, and goes to the scorer with every evaluation.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from evolve.core.problem import Context, Invalid, Problem, Scorer
from evolve.core.records import Evaluation

SURVEY = "survey"  # The engine asks for the survey as if it were a scorer of this name.
FINDINGS_FILE = "findings.json"  # The answer has an artifact of this name.
MOST_TRIALS = 30  # A survey scores the seed no more often than this.
# A seed that fails is given a score so that the search can repair it, and is marked by a metric of this name.
DOES_NOT_WORK = "does_not_work"

# A trial runs a scorer on a program's files. Trials with the same number draw the same random numbers.
Trial = Callable[[Scorer, Mapping[str, str], int], Evaluation]


class Filtered(Invalid):
    """The program missed the threshold of a stage that runs within the scorer."""


@dataclass(frozen=True)
class Findings:
    """What a survey found. All of it is plain data."""

    for_scorer: Mapping[str, Any]
    tampering: str | None
    notes: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class SurveyedProblem(Problem):
    """A Problem with a survey, whose scorer is given a SurveyedContext."""

    # It takes a trial, the seed's files, and whether the campaign has stored scores from before any survey.
    survey: Callable[[Trial, Mapping[str, str], bool], Findings]


class Apart(Protocol):
    """Two drivers in two sandboxes: one for an evaluator, and one for the program that it scores."""

    evaluator: Any
    program: Any

    def connect(self, program: str, modules: str, seed: Mapping[str, str], **terms: Any) -> None:
        """Put a stand-in at the evaluator's path `program`. Its processes must import from `modules`."""

    def notes(self) -> dict[str, list[str]]:
        """Return what was noted while the seed was watched, by the kind of note."""


class SurveyedContext(Context, Protocol):
    """The context of a surveyed problem's scorer."""

    findings: Mapping[str, Any]

    def start_apart(self, driver: Sequence[Any], withheld: Sequence[str]) -> Apart:
        """Start the driver twice. The program's copy cannot read the granted paths in `withheld`."""

    def restart_clock(self, seconds: float) -> None:
        """End the evaluation as a timeout if this many more seconds pass."""
