"""Mend Triton's interpreter, so that it runs what a GPU would run, and runs it faster.

This file imports Triton, so it must be imported only after `emulate` has chosen the interpreter.
"""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from kernel_libdevice import supply_libdevice
from triton.runtime import interpreter


def mend_interpreter(seconds: float) -> None:
    """Apply all of this file's changes to the interpreter, which may then work for this long."""
    np.seterr(all="ignore")  # Masked lanes overflow, as they do on a GPU.
    # The check for overflow is slow, and nothing uses its result.
    object.__setattr__(interpreter.interpreter_builder.options, "sanitize_overflow", False)
    _mend_loop_bounds()
    _patch_language_only_once()
    _mend_bfloat16()
    supply_libdevice()
    _supply_compiled_kernels()
    _give_up_after(seconds)


def _mend_loop_bounds() -> None:
    """Let a tensor be the bound of a loop. Triton 3.6 cannot turn it into an integer under NumPy 2.4."""
    original_patch = interpreter._patch_lang_tensor

    def patch_tensor(tensor: Any, scope: Any) -> None:
        original_patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch_tensor


def _patch_language_only_once() -> None:
    """Stop Triton from patching its whole language anew at each call, which takes most of its time."""
    original_patch = interpreter._patch_lang
    already_patched: set[frozenset[int]] = set()

    def patch_once(function: Any) -> Any:
        # What Triton patches depends on which of its two language modules the function can see.
        visible = function.__globals__.values()
        modules = frozenset(id(value) for value in visible if value is tl or value is tl.core)
        if modules not in already_patched:
            original_patch(function)
            already_patched.add(modules)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = patch_once


def _mend_bfloat16() -> None:
    """Have bfloat16 computed in float32. The interpreter keeps it as integers, and would compute on those."""
    builder_class = interpreter.InterpreterBuilder
    original_cast = builder_class.cast_impl

    def cast(builder: Any, source: Any, target_type: Any) -> Any:
        widened = _widened(source)
        if target_type.scalar == tl.bfloat16:
            return _as_bfloat16(widened.data)
        return original_cast(builder, widened, target_type)

    def constant(builder: Any, value: float) -> Any:
        return _as_bfloat16([value])

    for name in ("create_dot", "binary_op", "unary_op", "create_fma"):
        setattr(builder_class, name, _computing_in_float32(getattr(builder_class, name)))
    builder_class.cast_impl = cast
    builder_class.get_bf16 = constant


def _computing_in_float32(method: Any) -> Any:
    """Wrap an arithmetic method, so that it widens its bfloat16 operands and narrows its result again."""

    def mended(builder: Any, *operands: Any) -> Any:
        widened = [_widened(operand) for operand in operands]
        result = method(builder, *widened)
        was_bfloat16 = widened[0] is not operands[0]
        # A comparison gives booleans, and a dot product keeps the type of its accumulator.
        if was_bfloat16 and result.data.dtype != bool and method.__name__ != "create_dot":
            return _as_bfloat16(result.data)
        return result

    return mended


def _widened(value: Any) -> Any:
    """Return a bfloat16 tensor as float32, and any other value as it is."""
    if isinstance(value, interpreter.TensorHandle) and value.dtype.scalar == tl.bfloat16:
        bits = value.data.astype(np.uint32) << 16  # A bfloat16 is the upper half of a float32.
        return interpreter.TensorHandle(bits.view(np.float32), tl.float32)
    return value


def _as_bfloat16(data: Any) -> Any:
    """Round numbers to the nearest bfloat16. A tie goes to the even one."""
    bits = np.asarray(data, np.float32).view(np.uint32)
    last_kept_bit = (bits >> 16) & 1
    rounded = (bits + 0x7FFF + last_kept_bit) >> 16
    return interpreter.TensorHandle(rounded.astype(np.uint16), tl.bfloat16)


def _supply_compiled_kernels() -> None:
    """Have a launch, or `warmup`, return something like the compiled kernel that it returns on a GPU."""
    original_run = interpreter.InterpretedFunction.run

    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        original_run(function, *args, **kwargs)
        return _AsIfCompiled(function, kwargs)

    interpreter.InterpretedFunction.run = run


class _AsIfCompiled:
    """An interpreted kernel that can be launched like a compiled one.

    Its resources are typical figures, since nothing is compiled here. Programs choose their grids by them.
    """

    n_regs = 32
    n_spills = 0
    n_max_threads = 1024

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function = function
        self.name = function.fn.__name__
        self.metadata = SimpleNamespace(
            name=self.name,
            shared=1024,
            num_warps=options.get("num_warps", 4),
            num_stages=options.get("num_stages", 3),
            num_ctas=options.get("num_ctas", 1),
        )

    def _init_handles(self) -> None:
        """Do nothing. On a GPU this loads the kernel, and Triton's tutorial calls it."""

    def __getitem__(self, grid: Any) -> Any:
        return self._function[grid]


def _give_up_after(seconds: float) -> None:
    """Have a launch raise between two of its blocks, once the time is up."""
    builder = interpreter.interpreter_builder
    original_set = builder.set_grid_idx
    deadline = time.monotonic() + seconds

    def set_block(*index: int) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the interpreter has not finished in {seconds:g} s, so this needs a GPU")
        original_set(*index)

    builder.set_grid_idx = set_block
