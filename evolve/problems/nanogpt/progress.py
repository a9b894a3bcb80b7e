"""A program's own account of its training, for the feedback and the report. No score rests on it."""

import json
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evolve import Invalid
from evolve.sketch import line_chart

CURVE_FILE = "curve.json"
MOST_POINTS = 256
POINTS_IN_FEEDBACK = 8


@dataclass(frozen=True)
class Progress:
    """What rank 0 reported, with two times from the scorer's own clock."""

    steps: int
    tokens: int
    curve: list[tuple[float, float]]  # Each point is a time in seconds and a training loss.
    peak_bytes: int
    setup_seconds: float
    training_seconds: float

    def metrics(self) -> dict[str, float]:
        """Return the figures that are known, by name."""
        metrics = {"setup_seconds": self.setup_seconds, "peak_gib": self.peak_bytes / 2**30}
        if self.steps:
            metrics["steps"] = self.steps
        if self.tokens:
            metrics["tokens_per_second"] = self.tokens / self.training_seconds
        return metrics

    def describe(self) -> str:
        """Return the lines of feedback."""
        lines = [
            f"Set-up took {self.setup_seconds:.1f} s off the clock, and training took "
            f"{self.training_seconds:.3f} s. Rank 0's memory peaked at {self.peak_bytes / 2**30:.2f} GiB."
        ]
        if not self.steps:
            return f"{lines[0]}\nThe program reported no steps, so there is no loss curve."
        counts = f"By its own report, it made {self.steps:,} steps"
        if self.tokens:
            counts += f" on {self.tokens:,} tokens, at {self.tokens / self.training_seconds:,.0f} a second"
        lines.append(f"{counts}.")
        if self.curve:
            points = ", ".join(f"{loss:.3f} by {seconds:.3g} s" for seconds, loss in self._coarse_curve())
            lines.append(f"Its mean training loss was {points}.")
        return "\n".join(lines)

    def _coarse_curve(self) -> list[tuple[float, float]]:
        """Cut the curve into a few stretches, and return the last time and the mean loss of each."""
        length = math.ceil(len(self.curve) / POINTS_IN_FEEDBACK)
        stretches = [self.curve[start : start + length] for start in range(0, len(self.curve), length)]
        return [(points[-1][0], statistics.mean(loss for _, loss in points)) for points in stretches]


def checked(summary: Any, setup_seconds: float, training_seconds: float) -> Progress:
    """Return the driver's summary as a `Progress`, without the points that are not finite."""
    match summary:
        case {"steps": int(steps), "tokens": int(tokens), "peak_bytes": int(peak), "curve": list(points)}:
            if all(0 <= count < 2**63 for count in (steps, tokens, peak)):
                curve = [(point[0], point[1]) for point in points[:MOST_POINTS] if _is_finite_point(point)]
                return Progress(steps, tokens, curve, peak, setup_seconds, training_seconds)
    raise Invalid("The program's report of its steps is garbled; give it a loss and a count of tokens.")


def _is_finite_point(point: Any) -> bool:
    match point:
        case [float(seconds), float(loss)]:
            return math.isfinite(seconds) and math.isfinite(loss)
    return False


def plot(artifacts: Mapping[str, bytes]) -> str:
    """Draw the training loss against time."""
    points = json.loads(artifacts.get(CURVE_FILE, b"[]"))
    title = "Training loss, by its own report" if points else "It reports no loss"
    return line_chart([(round(seconds, 3), loss) for seconds, loss in points], title, "s")
