"""The functions that the scorer calls in the sandbox. They build a model, time a call and copy its outputs.

The scorer calls `load` once. For each case it then calls `build` and `bind`, then `prepare` and `run` for
each draw, and at last `release`.

A program could subvert all of this, so nothing here decides whether an output is right. If the program
breaks a rule, the function returns {"fault": reason}. If only a GPU can tell whether the program works, and
a stage with one follows, the function returns {"gap": reason}.
"""

import _thread
import functools
import importlib
import math
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from kernel_building import OnCpu, construct, define
from kernel_clock import Clock
from kernel_emulation import emulate
from kernel_extensions import Extensions
from kernel_gaps import NeedsGpu, is_gap
from kernel_launches import Launches, Unlaunchable
from kernel_tracing import Forbidden, Tracer
from torch.utils._pytree import tree_leaves, tree_map

INTERPRETING_SECONDS = 60  # If a stage with a GPU follows, the interpreter gives up after this long.


class _State:
    """What the driver remembers from one of the scorer's calls to the next."""

    # `load` sets these.
    device: str
    mode: str | None
    entry: str
    any_float: bool
    gpu_follows: bool
    clock: Any
    threads_before_program: int
    launches: Any = None  # The reference has none.
    tracer: Any = None  # Only a program that is limited in its use of PyTorch has one.
    extensions: Any = None  # Only a program that mentions `load_inline` has these.

    # `build` sets these.
    model: Any
    forward: Any  # This is the model, or its compiled form.
    lent_bytes: int  # `lend_memory` gave this much back to the GPU.

    # `bind` sets these.
    inputs: Any
    kept_inputs: Any  # These are the tensors among the inputs that must not change.
    weights: Any  # Each entry is a parameter of the model, with the buffer that holds its next values.
    outputs: Any
    contiguous: bool

    # `run` sets these.
    output_dtypes: list[str]
    stamps: list[Any]  # Each entry is a launch's name, with the clock's stamps before and after it.


_state = _State()

# These are taken before the program is imported, since it could replace them.
_Tensor = torch.Tensor
_count_threads = _thread._count


def _reporting_faults(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function return a broken rule or a compiler's error as a fault, and a gap as a gap."""

    @functools.wraps(function)
    def reporting(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (Forbidden, Unlaunchable) as error:
            return {"fault": str(error)}
        except (Exception, NeedsGpu) as error:
            is_passed_on = _state.gpu_follows or isinstance(error, NeedsGpu)
            if is_passed_on and is_gap(error):
                return {"gap": f"{type(error).__name__}: {error}"}
            raise

    return reporting


def load(device: str, mode: str | None, rules: dict[str, Any], built: dict[str, Any]) -> None:
    """Set this process up. None of the program runs yet.

    `mode` is "compile", "interpret" or "native" for a program, and None for the reference. `rules` has the
    fields of the scorer's `Rules`, and `built` has the extensions that this program built in an earlier run.
    """
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # A pool of workers would outlive its call.
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    is_emulated = mode in ("compile", "interpret")
    _state.device = device
    _state.mode = mode
    _state.entry = rules["entry"]
    _state.any_float = rules["any_float"]
    _state.gpu_follows = is_emulated and rules["gpu_follows"]
    if is_emulated:
        emulate(mode == "interpret", INTERPRETING_SECONDS if _state.gpu_follows else math.inf)
    _state.clock = Clock(device)
    _state.threads_before_program = _count_threads()
    if mode is None:
        return

    allowed = rules["allowed"]
    _state.launches = Launches(interpreted=mode == "interpret")
    if allowed is not None:
        _state.tracer = Tracer(_state.launches, allowed, _on_device)
    if "load_inline" in Path("program.py").read_text():  # Otherwise a slow import is saved.
        _state.extensions = Extensions(mode, _state.launches, allowed is None, built)
    if allowed is not None or is_emulated:
        # Its wrapper is only for torch.compile, and some versions refuse an interpreted kernel.
        torch.library.wrap_triton = lambda kernel: kernel


@_reporting_faults
def build(reference: str | None, arguments: list[Any], style: str) -> dict[str, Any]:
    """Construct a model, and return the shapes of its parameters by their names.

    It is the `Model` in the reference's source if that is given, and else the program's. A program starts
    with PyTorch's default flags, and keeps those that it sets.
    """
    release()
    if reference:
        is_tuned = style != "eager"
        torch.backends.cuda.matmul.allow_tf32 = is_tuned
        torch.backends.cudnn.benchmark = is_tuned
    with _on_device():
        model_class = define(reference)["Model"] if reference else _programs_model_class()
        _state.model = construct(model_class, arguments, _state.device)
    _state.forward = torch.compile(_state.model, dynamic=False) if style == "compiled" else _state.model
    return {name: list(parameter.shape) for name, parameter in _state.model.named_parameters()}


def _programs_model_class() -> Any:
    """Import the program, and return its class of model, or one that calls its function."""
    entry = getattr(importlib.import_module("program"), _state.entry, None)
    if _state.entry == "ModelNew":
        if not (isinstance(entry, type) and issubclass(entry, torch.nn.Module)):
            raise Forbidden("ModelNew must be a subclass of torch.nn.Module.")
        return entry
    if not callable(entry):
        raise Forbidden(f"{_state.entry} must be a function.")
    return type("Model", (torch.nn.Module,), {"forward": staticmethod(entry)})


def release() -> None:
    """Let go of the model and the buffers, and give their memory back to the GPU."""
    _state.model = None
    _state.forward = None
    _state.inputs = None
    _state.kept_inputs = None
    _state.weights = None
    _state.outputs = None
    _state.lent_bytes = 0
    torch.cuda.empty_cache()


@_reporting_faults
def compile_only(layouts: list[Any]) -> None:
    """Make a forward pass in which each launch only compiles, on tensors that no kernel touches."""
    inputs = tree_map(_empty_tensor_for_layout, layouts, is_leaf=_is_layout)
    if _state.tracer:
        _state.tracer.runs_kernels = False
    with _state.tracer.watch(inputs) if _state.tracer else _on_device():
        _state.model(*inputs)


def bind(inputs: list[Any], kept: list[Any], weights: dict[str, Any], outputs: Any, contiguous: bool) -> None:
    """Remember the shared buffers that later calls read and write."""
    parameters = dict(_state.model.named_parameters())
    _state.weights = [(parameters[name], weight) for name, weight in weights.items()]
    _state.inputs = inputs
    _state.kept_inputs = kept
    _state.outputs = outputs
    _state.contiguous = contiguous


def prepare() -> None:
    """Copy the new weights from their buffers into the model, and take back any memory that was lent."""
    for parameter, weight in _state.weights:
        parameter.copy_(weight)
    if _state.lent_bytes:
        # torch keeps these blocks in its two pools, so the timed call need not ask CUDA for memory.
        for size in (_state.lent_bytes, 1):
            torch.empty(size, dtype=torch.uint8, device=_state.device)


def lend_memory() -> None:
    """Give the memory that the last call used back to the GPU, until the next `prepare`."""
    reserved = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    freed = reserved - torch.cuda.memory_reserved()
    # Tuning, in the first call, needs more than later calls do. The amount must not grow from call to call.
    _state.lent_bytes = min(freed, _state.lent_bytes or freed)


@_reporting_faults
def run(kind: str, must_write: bool) -> float:
    """Call `forward` once, copy its outputs into their buffers, and return the seconds that it took.

    `kind` is a value of the scorer's `CallKind`. If the call is traced and `must_write` is true, a launch
    must change the output. The scorer asks that only on plain inputs, because on the other variants a kernel
    may rightly leave zeros as they are.
    """
    tracer = _state.tracer
    forward = _state.forward
    inputs = _state.inputs
    is_program = _state.mode is not None
    traced = tracer is not None and (kind == "traced" or _state.mode == "interpret")
    launches_before = launch_count()
    thread_counts = []

    # All of this function is timed.
    def work() -> list[Any]:
        result = forward(*inputs)
        thread_counts.append(_count_threads())
        outputs = [result] if type(result) is _Tensor else tree_leaves(result)
        # A transposed view would leave its work to the copy into the buffer, which is not timed.
        return [x.contiguous() if _state.contiguous and type(x) is _Tensor else x for x in outputs]

    profiling = _profiling() if is_program and kind == "profiled" else nullcontext()
    with profiling, tracer.watch(_state.kept_inputs) if traced else _on_device():
        outputs, seconds = _state.clock.measure(work, kind in ("timed", "profiled"))
    if is_program:
        fault = _broken_rule(outputs, thread_counts[0], launches_before, must_write=traced and must_write)
        if fault:
            raise Forbidden(fault)
    if tracer:
        tracer.written = {}
    for buffer, output in zip(_state.outputs, outputs, strict=True):
        buffer.copy_(output)
    _state.output_dtypes = [str(output.dtype) for output in outputs]
    return float(seconds)


def _profiling() -> Any:
    """Return a context in which the clock stamps each launch."""
    clock = _state.clock
    _state.stamps = []
    _state.launches.triton_kernels.clear()  # This drops the configurations that lost in tuning.

    def stamped(name: str, arguments: Any, launch: Callable[[], Any]) -> Any:
        before = clock.stamp()
        result = launch()
        _state.stamps.append((name, before, clock.stamp()))
        return result

    return _state.launches.observed_by(stamped)


def launch_times() -> list[tuple[str, float]]:
    """Return the name and the seconds of each launch in the last profiled call."""
    return [(name, _state.clock.seconds_between(before, after)) for name, before, after in _state.stamps]


def output_dtypes() -> list[str]:
    """Return the dtypes that the last call's outputs had, before they were copied into their buffers."""
    return _state.output_dtypes


def launch_count() -> int:
    return int(_state.launches.count) if _state.launches else 0


def resources() -> list[Any]:
    """Return the name, registers, spilled bytes and shared bytes of each of the program's kernels."""
    found = _state.launches.triton_resources()
    if _state.extensions:
        found += _state.extensions.resources()
    return [tuple(kernel) for kernel in found]


def has_extension() -> bool:
    return bool(_state.extensions and _state.extensions.logs)


def built_extensions() -> dict[str, Any]:
    """Return what a later run of this program can be given as `built`."""
    return dict(_state.extensions.built) if _state.extensions else {}


def save_compiled() -> bytes | None:
    """Return the cache of torch.compile, so that a later process need not compile the same model again."""
    saved = torch.compiler.save_cache_artifacts()
    return saved[0] if saved else None


def load_compiled(saved: bytes) -> None:
    torch.compiler.load_cache_artifacts(saved)


def _on_device() -> Any:
    """Return a context in which a model runs on this process's device, even if it asks for a GPU."""
    if _state.device == "cuda":
        return nullcontext()
    return OnCpu(pretends_gpu=_state.mode is not None)


def _is_layout(value: Any) -> bool:
    return isinstance(value, dict) and "layout" in value


def _empty_tensor_for_layout(value: Any) -> Any:
    """Return an empty tensor in place of a layout, and any other value as it is."""
    if not _is_layout(value):
        return value
    shape, strides, dtype_name = value["layout"]
    dtype = getattr(torch, dtype_name.removeprefix("torch."))
    tensor = torch.empty_strided(shape, strides, dtype=dtype)
    # Whole numbers may be indices, which an allowed operator would check.
    return tensor if tensor.is_floating_point() else tensor.fill_(0)


def _broken_rule(outputs: list[Any], thread_count: int, launches_before: int, must_write: bool) -> str | None:
    """Say which rule the program broke in the call that has just ended, or return None."""
    tracer = _state.tracer
    timer = _state.clock.replaced_timer()
    if timer:
        return f"The program replaced the timer {timer}."
    if thread_count > _state.threads_before_program:
        return "A thread was still running when forward returned; start none."
    if tracer is None:
        return _fault_in_outputs(outputs)
    fault: str | None = tracer.fault or _fault_in_outputs(outputs)
    if fault:
        return fault
    if launch_count() == launches_before:
        return "forward launched no kernel of its own; every call must compute its own result."
    if must_write and not tracer.wrote(outputs):
        return "No launch wrote the output that forward returned."
    return None


def _fault_in_outputs(outputs: list[Any]) -> str | None:
    """Say why the outputs are not plain tensors like the reference's, or return None if they are."""
    if len(outputs) != len(_state.outputs):
        return f"forward returned {len(outputs)} values, and Model's returns {len(_state.outputs)}."
    for output, buffer in zip(outputs, _state.outputs, strict=True):
        if type(output) is not _Tensor:
            return f"forward must return exactly a torch.Tensor, not a {type(output).__name__}."
        if output.layout != torch.strided or output.is_neg() or output.is_conj():
            return "forward must return a tensor whose storage holds its values."
        for attribute in ("device", "dtype", "shape"):
            found = getattr(output, attribute)
            wanted = getattr(buffer, attribute)
            if found != wanted and not (attribute == "dtype" and _may_be_widened(found, wanted)):
                return f"The output's {attribute} is {found}, and must be {wanted}."
    return None


def _may_be_widened(found: Any, wanted: Any) -> bool:
    """Return whether the task's own check is to judge a narrower float, which the buffer holds exactly."""
    are_floats = found.is_floating_point and wanted.is_floating_point
    return bool(_state.any_float and are_floats and found.itemsize < wanted.itemsize)
