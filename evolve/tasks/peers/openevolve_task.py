"""Score a program with an evaluator that was written for OpenEvolve."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, ClassVar

from evolve.core.problem import Crashed, Invalid
from evolve.core.surveys import Filtered, SurveyedContext
from evolve.tasks.peers.task import PeerTask, Reading, scorer_result

_COMBINED = "combined_score"
_ERROR_ARTIFACTS = ("error_type", "error_message")
_TRACEBACK = "Traceback (most recent call last)"
_NAMES_COMBINED_SCORE = re.compile(rb"""["']combined_score["']|combined_score=""")


@dataclass
class Results:
    """What the evaluator's functions have returned so far, merged."""

    metrics: dict[str, Any] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)  # These are the metrics that can be a score.
    artifacts: dict[str, Any] = field(default_factory=dict)

    def add(self, metrics: dict[str, Any], numbers: dict[str, float], artifacts: dict[str, Any]) -> None:
        if self.metrics:  # From the second stage on, "error" is kept only if the stage gave it as text.
            self.metrics.pop("error", None)
            self.numbers.pop("error", None)
            numbers.pop("error", None)
            if not isinstance(metrics.get("error"), str):
                metrics.pop("error", None)
        self.metrics |= metrics
        self.numbers |= numbers
        self.artifacts |= artifacts

    def names_to_average(self, left_out: Sequence[str]) -> list[str]:
        """Return the metrics that the peer would average. Those left out count if there are no others."""
        if _COMBINED in self.numbers:
            return [_COMBINED]
        return [name for name in self.numbers if name not in left_out] or list(self.numbers)

    def mean(self, names: Sequence[str]) -> float:
        return fmean(self.numbers[name] for name in names) if names else 0.0


class OpenEvolveTask(PeerTask):
    """A task whose evaluator defines `evaluate`, or the stages `evaluate_stage1` to `evaluate_stage3`."""

    # These are OpenEvolve's own defaults and limits.
    usual_timeout = 300
    usual_thresholds: ClassVar[Sequence[float]] = (0.5, 0.75, 0.9)
    stage_limit = 3
    averages_flags = False  # This says whether a metric that is True or False counts towards a mean.

    def most_stages(self) -> int:
        return max(1, min(_count_stages(self.evaluator_tree), len(self._thresholds()) + 1, self.stage_limit))

    def run_evaluator(
        self, driver: Any, context: SurveyedContext, reading: Reading, seeds: Reading | None
    ) -> dict[str, Any]:
        """Run each stage once, for as long as the program reaches the thresholds."""
        thresholds = self._thresholds()
        stages = min(driver.import_evaluator(), len(thresholds) + 1, self.stage_limit) if thresholds else 0
        results = Results()
        if not stages:
            arguments = self.config.get("evaluator.evaluator_args", {})
            results.add(*driver.call_evaluator("evaluate", arguments, self.averages_flags))
        shortfall = None
        while reading.stages < stages and not shortfall:
            context.restart_clock(self.seconds)
            reading.stages += 1
            results.add(*driver.call_evaluator(f"evaluate_stage{reading.stages}", {}, self.averages_flags))
            reached = results.mean(results.names_to_average(["error"]))
            if reading.stages < stages and not reached >= thresholds[reading.stages - 1]:
                shortfall = (
                    f"It scored {reached:.6g} at stage {reading.stages}, "
                    f"worse than the threshold of {thresholds[reading.stages - 1]:.6g}."
                )
        return self.read(results, reading, seeds, shortfall)

    def run_all_stages(self, driver: Any, context: SurveyedContext) -> None:
        for number in range(1, self.most_stages() + 1):
            context.restart_clock(self.seconds)
            with suppress(Crashed):
                driver.call_evaluator(f"evaluate_stage{number}", {}, self.averages_flags)

    def read(
        self, results: Results, reading: Reading, seeds: Reading | None, shortfall: str | None = None
    ) -> dict[str, Any]:
        """Return the results as a scorer does, with the score read as the seed's was."""
        own_names = results.names_to_average(self.config.get("database.feature_dimensions", []))
        if seeds and (seeds.stages == reading.stages or seeds.names == [_COMBINED]):
            reading.names = seeds.names
        elif seeds and _NAMES_COMBINED_SCORE.search(self.files.code) and not shortfall:
            reading.names = [_COMBINED]  # The seed stopped at a stage that gives none.
        else:
            reading.names = own_names
        missing = [name for name in reading.names if name not in results.numbers]
        score = 0.0 if missing else results.mean(reading.names)
        shown_artifacts = results.artifacts if self.config.get("prompt.include_artifacts", True) else {}
        result = scorer_result(score, results.metrics, shown_artifacts)
        feedback = result["feedback"] or ""

        # Evaluators report a failure as an error, with a score of zero or with none.
        error = results.metrics.get("error")
        lacks_a_score = _COMBINED not in results.numbers and _NAMES_COMBINED_SCORE.search(self.files.code)
        has_error = (isinstance(error, str) and error) or _holds_exception(shown_artifacts)
        if has_error and (not score or (not seeds and lacks_a_score)):
            raise Invalid(feedback)
        if shortfall and seeds and reading.stages < seeds.stages:
            raise Filtered(f"{shortfall}\n{feedback}".strip())
        if missing:
            reason = f"The evaluator gave no {missing[0]}, which it gave for the initial program."
            raise Invalid(f"{reason}\n{feedback}".strip())
        return result | {"artifacts": results.artifacts}

    def _thresholds(self) -> list[float]:
        """Return the thresholds between stages. There are none if the settings turn stages off."""
        if not self.config.get("evaluator.cascade_evaluation", True):
            return []
        return list(self.config.get("evaluator.cascade_thresholds") or self.usual_thresholds)


def _holds_exception(artifacts: dict[str, Any]) -> bool:
    """Return whether the artifacts report an exception that the evaluator caught."""
    texts = {name: value for name, value in artifacts.items() if isinstance(value, str) and value}
    return any(name in _ERROR_ARTIFACTS or _TRACEBACK in text for name, text in texts.items())


def _count_stages(tree: ast.Module) -> int:
    """Return how many stages the evaluator's text defines or imports, counting up from the first."""
    names: set[str | None] = set()
    for node in ast.walk(tree):
        names.update(getattr(node, field, None) for field in ("name", "asname", "id"))
    count = 0
    while f"evaluate_stage{count + 1}" in names:
        count += 1
    return count
