"""Score an optimiser by how far it gets on eight disguised functions with a small budget of calls."""

import math
import runpy
import traceback
from contextlib import suppress
from statistics import fmean

import numpy as np
from openevolve.evaluation_result import EvaluationResult

CALLS_A_DIMENSION = 40
MOST_DIGITS = 8
RUNS = 2


def scales(z, ratio):
    return ratio ** np.linspace(0, 1, len(z))


def warped(z):
    return z * (1 + 0.3 * np.tanh(z))


# Each has its number of dimensions, and whether it is rotated. Its minimum is zero, at the origin.
FUNCTIONS = (
    (8, True, lambda z: np.sum(scales(z, 1e4) * warped(z) ** 2)),
    (5, True, lambda z: np.sum(30 * (z[1:] - z[:-1] - 0.4 * z[:-1] ** 2) ** 2 + z[:-1] ** 2)),
    (6, True, lambda z: np.sum(scales(z, 10) * np.abs(z))),
    (10, False, lambda z: np.sum(scales(z, 30) * np.abs(warped(z)) ** 1.5)),
    (4, True, lambda z: np.sum(z**2 + 3 * (1 - np.cos(4 * z)))),
    (7, True, lambda z: np.sum(scales(z, 20) * np.round(3 * z) ** 2) + 0.01 * np.sum(z**2)),
    (9, True, lambda z: np.log1p(np.sum(scales(z, 100) * z**2)) ** 3),
    (6, True, lambda z: z[0] ** 2 + 20 * np.sqrt(np.sum((z[1:] - 0.1 * z[0] ** 2) ** 2))),
)


class BudgetSpent(BaseException):
    """The optimiser has made all of its calls."""


def digits_gained(minimise, number, run):
    """Return the powers of ten that a run had gained halfway through its budget, and at its end."""
    dimensions, is_rotated, shape = FUNCTIONS[number]
    rng = np.random.default_rng([number, run])
    shift = rng.uniform(-3.5, 3.5, dimensions)
    rotation = (
        np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0] if is_rotated else np.eye(dimensions)
    )
    offset = rng.uniform(-100, 100)
    budget = CALLS_A_DIMENSION * dimensions
    at_centre = float(shape(rotation @ -shift))
    gaps = []

    def function(point):
        if len(gaps) == budget:
            raise BudgetSpent
        inside = np.clip(np.nan_to_num(np.asarray(point, dtype=float)), -5, 5)
        gaps.append(float(shape(rotation @ (inside - shift))))
        return gaps[-1] + offset

    def digits(calls):
        lowest = min([at_centre, *gaps[:calls]])
        return math.log10(at_centre / max(lowest, at_centre / 10**MOST_DIGITS))

    with suppress(BudgetSpent):
        minimise(function, dimensions, budget, np.random.default_rng([run, number, 1]))
    return digits(budget // 2), digits(budget)


def evaluate(program_path):
    scores = {}
    report = []
    try:
        minimise = runpy.run_path(program_path)["minimise"]
        for number, (dimensions, _, _) in enumerate(FUNCTIONS):
            halfway, at_end = zip(*(digits_gained(minimise, number, run) for run in range(RUNS)), strict=True)
            scores[f"function_{number}"] = fmean(at_end)
            report.append(f"function_{number} has {dimensions} dimensions, and {fmean(halfway):.2f} halfway")
    except Exception:
        return EvaluationResult({"combined_score": 0.0}, {"traceback": traceback.format_exc(limit=-2)})
    metrics = {"combined_score": fmean(scores.values()), **scores}
    return EvaluationResult(metrics, {"report": "\n".join(report)})
