"""Turn what a scorer returned or raised into an Evaluation."""

import math
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evolve.core.errors import ModelError
from evolve.core.problem import Crashed, Invalid
from evolve.core.records import Evaluation
from evolve.core.surveys import Filtered
from evolve.core.text import clip
from evolve.evaluators.confined import Withheld

MAX_TEXT = 8000  # Feedback and errors are clipped to this many characters.
_MAX_HINT = 1000  # A model sees this many characters of an exception in the scorer.
_ENGINE = Path(__file__).parents[1]
_REAL_KINDS = "biuf"  # These are NumPy's kinds of bools, integers and floats.


def returned(value: Any) -> Evaluation:
    """Return the evaluation for a scorer's return value: a number, a judge's opinion or a mapping."""
    fields = _as_fields(value)
    if "score" not in fields:
        raise TypeError('a scorer that returns a mapping must put "score" in it')
    score = _finite_number("the score", fields.pop("score"))
    if score is None:
        reason = "The score is not a finite number."
        return Evaluation("invalid", error=reason, hint=reason)
    feedback = fields.pop("feedback", None)
    tests = _pop_mapping(fields, "tests")
    artifacts = _pop_mapping(fields, "artifacts")
    metrics = {name: number for name, number in fields.items() if number is not None}
    return Evaluation(
        "scored",
        score,
        metrics=_finite_numbers("the metric", metrics),
        tests=_finite_numbers("the test", tests),
        artifacts={_storable(name): _as_bytes(content) for name, content in artifacts.items()},
        feedback=None if feedback is None else clip(_storable(feedback), MAX_TEXT),
    )


def _as_fields(value: Any) -> dict[str, Any]:
    """Return a scorer's result as a new dict, whichever form it has."""
    judges = sys.modules.get("evolve.judges")  # Only a scorer that has imported this can have an opinion.
    if judges and isinstance(value, judges.Opinion):
        return {"score": value, "feedback": value.feedback, "tests": value.tests}
    if isinstance(value, Mapping):
        return dict(value)
    return {"score": value}


def _pop_mapping(fields: dict[str, Any], key: str) -> Any:
    """Remove and return this field if it is a mapping. Otherwise it stays, as a metric of that name."""
    return fields.pop(key) if isinstance(fields.get(key), Mapping) else {}


def _storable(value: Any) -> str:
    """Return the value as text that can be stored. A byte that was not decoded is written as an escape."""
    return str(value).encode(errors="backslashreplace").decode()


def _as_bytes(content: Any) -> bytes:
    return _storable(content).encode() if isinstance(content, str) else bytes(memoryview(content))


def _finite_numbers(label: str, values: Mapping[Any, Any]) -> dict[str, float | None]:
    return {_storable(name): _finite_number(f"{label} {name}", value) for name, value in values.items()}


def _finite_number(label: str, value: Any) -> float | None:
    """Return the value as a float, or None if it is not finite. Raise TypeError if it is no real number."""
    # NumPy's values need a check of their own, since `float` would read text or drop an imaginary part.
    dtype = getattr(value, "dtype", None)
    kind = getattr(dtype, "kind", "f")
    if not hasattr(value, "__float__") or kind not in _REAL_KINDS:
        raise TypeError(f"{label} must be a number, not {clip(repr(value), 100)}")
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def raised(error: BaseException, private: bool) -> Evaluation:
    """Return the evaluation for an exception that a scorer raised. `private` is true in a private stage."""
    if isinstance(error, Invalid):
        reason = clip(_storable(error), MAX_TEXT) or "The scorer gave no reason."
        return Evaluation("filtered" if isinstance(error, Filtered) else "invalid", error=reason, hint=reason)
    if isinstance(error, ModelError):  # A judge's failure says nothing about the program.
        return Evaluation("model_error", error=clip(str(error), MAX_TEXT))
    if isinstance(error, Withheld):
        return Evaluation("crashed", error=error.error, hint=str(error))
    if isinstance(error, Crashed):
        return Evaluation("crashed", error=_storable(error), hint=_storable(error))
    # The model sees none of the scorer's code and, in a private stage, nothing that the candidate wrote.
    summary = type(error).__name__
    if not private:
        summary += f": {clip(str(error), _MAX_HINT)}"
    hint = f"The scorer could not use the result: {summary}"
    return Evaluation("invalid", error=users_traceback(error), hint=hint, scorer_failed=True)


def users_traceback(error: BaseException) -> str:
    """Return the exception's traceback without the engine's own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_engine(Path(frame.filename))]
    return clip("".join(report.format()).rstrip(), MAX_TEXT)


def _is_engine(file: Path) -> bool:
    return file.is_relative_to(_ENGINE) and not file.is_relative_to(_ENGINE / "problems")
