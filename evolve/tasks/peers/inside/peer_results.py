"""A substitute for the module `openevolve.evaluation_result`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class EvaluationResult:
    """What an OpenEvolve evaluator returns if it has artifacts as well as metrics."""

    metrics: dict[str, Any]
    artifacts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> "EvaluationResult":
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        return self.metrics

    def has_artifacts(self) -> bool:
        return bool(self.artifacts)

    def get_artifact_keys(self) -> list[str]:
        return list(self.artifacts)
