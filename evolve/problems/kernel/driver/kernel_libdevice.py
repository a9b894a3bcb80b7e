"""Compute the functions of NVIDIA's libdevice in Triton's interpreter, which lacks them all.

Triton's own definitions still check the operands and choose the type of the result.
"""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime import interpreter

Function = Callable[..., Any]


def _special(name: str) -> Function:
    """Return one of the functions in `torch.special`, for arrays, and hidden from the tracer."""

    def compute(x: Any) -> Any:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            return getattr(torch.special, name)(torch.tensor(x)).numpy()

    return compute


def _on_bits(function: Callable[[str], int]) -> Function:
    """Return a function on arrays of integers, from one on the binary digits of a single integer."""

    def compute(x: Any) -> Any:
        width = 8 * x.itemsize
        results = [function(f"{int(value) % 2**width:0{width}b}") for value in x.flat]
        return np.array(results, np.uint64).reshape(x.shape)

    return compute


def _norm(*values: Any) -> Any:
    return np.sqrt(sum(value**2 for value in values))


def _round_half_away(x: Any) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


_SAME_IN_NUMPY = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "hypot", "pow",
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh",
    "floor", "ceil", "rint", "trunc", "abs", "fmod", "copysign", "signbit", "isnan", "isinf", "ldexp",
)  # fmt: skip
_IN_TORCH = {
    "erf": "erf", "erfc": "erfc", "erfcx": "erfcx", "erfinv": "erfinv", "lgamma": "gammaln",
    "normcdf": "ndtr", "normcdfinv": "ndtri", "cyl_bessel_i0": "i0", "cyl_bessel_i1": "i1",
    "j0": "bessel_j0", "j1": "bessel_j1", "y0": "bessel_y0", "y1": "bessel_y1",
}  # fmt: skip
# These are given their floats as float64.
_ON_VALUES: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    **{name: _special(name_in_torch) for name, name_in_torch in _IN_TORCH.items()},
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_half_away),
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    **dict.fromkeys(("logb", "ilogb"), lambda x: np.frexp(x)[1] - 1),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *values: 1 / _norm(*values)),
    **dict.fromkeys(("div", "divide"), np.divide),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "rcp": np.reciprocal,
    "scalbn": np.ldexp,
    "fma": lambda x, y, z: x * y + z,
    "rsqrt": lambda x: x**-0.5,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "saturatef": lambda x: np.nan_to_num(x.clip(0, 1)),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "remainder": lambda x, y: x - y * np.rint(x / y),
    "erfcinv": lambda x: -_special("ndtri")(x / 2) / np.sqrt(2),
    "tgamma": lambda x: np.exp(_special("gammaln")(x)) * np.where(x < 0, np.sign(np.sin(np.pi * x)), 1),
    "sad": lambda x, y, z: np.abs(x.astype(np.int64) - y) + z,
    "hadd": lambda x, y: (x.astype(np.int64) + y) >> 1,
    "rhadd": lambda x, y: (x.astype(np.int64) + y + 1) >> 1,
    "popc": _on_bits(lambda bits: bits.count("1")),
    "clz": _on_bits(lambda bits: len(bits) - len(bits.lstrip("0"))),
    "ffs": _on_bits(lambda bits: bits[::-1].find("1") + 1),
    "brev": _on_bits(lambda bits: int(bits[::-1], 2)),
}
_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}


def supply_libdevice() -> None:
    """Make every function of libdevice callable in the interpreter. A few then say that they need a GPU."""
    for name, definition in inspect.getmembers(cuda_libdevice, inspect.isfunction):
        for module in (libdevice, cuda_libdevice):
            setattr(module, name, partial(_call, name, definition))


def _call(name: str, definition: Function, /, *operands: Any, **named_operands: Any) -> Any:
    """Call Triton's definition, and do here what it would hand to the library."""

    def compute(library: str, path: str, symbol: str, handles: Any, result_type: Any, is_pure: bool) -> Any:
        dtype = interpreter._get_np_dtype(result_type.scalar)
        data = _result(name, [handle.data for handle in handles], dtype)
        return interpreter.TensorHandle(data.astype(dtype), result_type.scalar)

    interpreter.interpreter_builder.create_extern_elementwise = compute
    return definition(*operands, **named_operands, _semantic=interpreter.interpreter_semantic)


def _result(name: str, arrays: list[Any], dtype: Any) -> Any:
    """Compute one function. A result that is a float is rounded to the nearest, whatever the name asks."""
    if "_as_" in name:
        return arrays[0].view(dtype)
    if name == "nextafter":
        return np.nextafter(*arrays)
    conversion = re.fullmatch(r"(float|double|u?int|u?ll)2\w+_(?P<rounding>r[nzdu])", name)
    if conversion:
        is_to_integer = np.issubdtype(dtype, np.integer)
        return _ROUNDINGS[conversion["rounding"]](arrays[0]) if is_to_integer else arrays[0]
    plain_name = re.sub(r"^fast_(\w+)f$|_r[nzdu]$", r"\1", name)
    if plain_name not in _ON_VALUES:
        raise NotImplementedError(f"libdevice.{name} needs a GPU")
    widened = [array.astype(np.float64) if array.dtype.kind == "f" else array for array in arrays]
    return _ON_VALUES[plain_name](*widened)
