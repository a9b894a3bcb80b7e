"""Turn a program's answer into a construction and its score."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from evolve.constructions.files import dump, parse
from evolve.core.errors import UsageError
from evolve.core.problem import Invalid
from evolve.core.records import CONSTRUCTION

# Programs work in floats, so a scorer mends a violation of up to this size. It then scores the mended
# construction exactly.
ROUNDING = 1e-6

_REAL_DTYPE_KINDS = "biuf"  # These are NumPy's codes for booleans, integers, unsigned integers and floats.


def within(name: str, value: float, low: float, high: float) -> None:
    """Raise UsageError unless the problem's parameter `name` has a value from `low` to `high`."""
    if not low <= value <= high:
        raise UsageError(f"The parameter {name} must be from {low:g} to {high:g}, not {value:g}.")


def record(known: tuple[float, str] | None) -> dict[str, float | None]:
    """Return the "best_known" entry for the result of `verify`.

    `known` is the record for the file's own parameters, with its source, or None if there is no record.
    """
    return {"best_known": known[0] if known else None}


def scored(verify: Callable[[Any], Mapping[str, Any]], data: Any) -> dict[str, Any]:
    """Return a scorer's result for the construction `data`, with the construction as an artifact.

    The data is written as JSON and read back first, so `verify` scores the very text that is saved.
    """
    text = dump(data)
    result = dict(verify(parse(text)))
    result.pop("best_known", None)
    result["artifacts"] = {CONSTRUCTION: text, **result.get("artifacts", {})}
    return result


def array(answer: Any, what: str, *shape: int | None) -> Any:
    """Return a program's answer as an array of finite floats in this shape, or raise Invalid.

    `what` names the numbers in a message. None in the shape stands for any length but 0.
    """
    lengths = ", ".join(str(length or "any") for length in shape)
    requirement = f"The {what} must be real numbers in the shape ({lengths})"
    try:
        values = np.asarray(answer)
    except ValueError:
        raise Invalid(f"{requirement}, not rows of unequal length.") from None
    if values.dtype.kind not in _REAL_DTYPE_KINDS:
        raise Invalid(f"{requirement}, not {type(answer).__name__} with the dtype {values.dtype}.")
    if not _fits_shape(values.shape, shape):
        raise Invalid(f"{requirement}, not {values.shape}.")
    values = values.astype(float)
    if not np.isfinite(values).all():
        raise Invalid(f"The {what} hold NaN or infinity.")
    return values


def _fits_shape(actual: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    if len(actual) != len(wanted) or 0 in actual:
        return False
    pairs = zip(actual, wanted, strict=True)
    return all(not wanted_length or length == wanted_length for length, wanted_length in pairs)


def priorities(answers: Sequence[Any], elements: Sequence[Any]) -> list[Any]:
    """Return a priority function's answers for these elements as numbers that can be sorted.

    Raise Invalid, naming the element, if an answer is NaN or is not a number.
    """
    checked = []
    for value, element in zip(answers, elements, strict=True):
        if isinstance(value, np.generic | np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, int | float) or value != value:  # Only NaN differs from itself.
            raise Invalid(f"the priority of {element} must be a number, not {value!r:.80}")
        checked.append(value)
    return checked
