"""Values that programs often return and `wire` does not carry. Each crosses as plain parts.

The evaluator's side puts the parts together with the real class, so the value cannot lie about itself.
"""

import sys
from collections import deque
from decimal import Decimal
from fractions import Fraction
from typing import Any

_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (set, frozenset, deque)}


def take_apart(value: Any) -> list[Any] | None:
    """Return the name of the value's kind followed by its parts, or None if it is of no such kind."""
    kind = type(value)
    if kind in (set, frozenset, deque):
        return [kind.__name__, list(value)]
    if kind is range:
        return ["range", value.start, value.stop, value.step]
    if kind is Fraction:
        return ["fraction", value.numerator, value.denominator]
    if kind is Decimal:
        return ["decimal", str(value)]
    if pandas := sys.modules.get("pandas"):
        if kind is pandas.Series:
            return ["series", value.name, _labels(value.index), value.to_numpy()]
        if kind is pandas.DataFrame:
            columns = [column.to_numpy() for _, column in value.items()]
            return ["table", _labels(value.columns), _labels(value.index), columns]
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        on_cpu = value.detach().cpu()
        array = (on_cpu.float() if value.dtype is torch.bfloat16 else on_cpu).numpy()
        return ["tensor", array, str(value.dtype).removeprefix("torch."), str(value.device)]
    return None


def _labels(index: Any) -> list[Any]:
    return [list(index.names), index.tolist()]


def put_together(kind: str, *parts: Any) -> Any:
    """Return the value that `take_apart` described. Raise ValueError if the parts describe none."""
    match kind, *parts:
        case [name, list(items)] if name in _COLLECTIONS:
            return _COLLECTIONS[name](items)
        case ["range", int(start), int(stop), int(step)]:
            return range(start, stop, step)
        case ["fraction", int(numerator), int(denominator)] if denominator:
            return Fraction(numerator, denominator)
        case ["decimal", str(digits)]:
            return Decimal(digits)
        case ["series", name, list(rows), array]:
            import pandas

            return pandas.Series(array, _index(*rows), name=name)
        case ["table", list(headings), list(rows), list(columns)]:
            import pandas

            table = pandas.DataFrame(dict(enumerate(columns)), _index(*rows))
            return table.set_axis(_index(*headings), axis="columns")
        case ["tensor", array, str(dtype), str(device)]:
            import torch

            return torch.from_numpy(array).to(device=device, dtype=vars(torch).get(dtype))
    raise ValueError("it holds a value of an unknown kind")


def _index(names: list[Any], labels: list[Any]) -> Any:
    import pandas

    return pandas.Index(labels).set_names(names)
