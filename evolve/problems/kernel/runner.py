"""Run a program, or the reference, in a sandbox, and time its calls.

This is the scorer's side of the exchange. The other side is `driver/kernel_driver.py`.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Literal

import torch
from torch.utils._pytree import tree_map_only

from evolve import Context, Invalid
from evolve.problems.kernel.reference import PLAIN, Case, Draw, Outline, identical
from evolve.problems.kernel.timing import Sample

# What a launch of a kernel does: it only compiles, it runs in Triton's interpreter, or it runs on the GPU.
Mode = Literal["compile", "interpret", "native"]

# The scorer calls the first of these files, which imports the others.
_DRIVER_FOLDER = Path(__file__).parent / "driver"
DRIVER = sorted(_DRIVER_FOLDER.glob("kernel_*.py"), key=lambda path: path.name != "kernel_driver.py")

# With more bytes of inputs and outputs than this, the processes take turns in using the GPU's spare memory.
MOST_BYTES_WITHOUT_LENDING = 2**32


class CallKind(Enum):
    """How the driver makes a call. The output is checked whatever the kind."""

    IDLE = "idle"  # The clock starts on an idle GPU, so its time includes the launches in Python.
    TIMED = "timed"  # The GPU is kept busy while the launches are queued.
    TRACED = "traced"  # The driver watches what PyTorch does, which is slow.
    PROFILED = "profiled"  # This is like a timed call, but each launch is timed too.


@dataclass(frozen=True)
class Rules:
    """What the driver asks of a program."""

    entry: str = "ModelNew"  # The program defines a class or a function of this name.
    allowed: Sequence[str] | None = ()  # It may call these further operators. None allows every one.
    may_change_inputs: bool = False
    any_float: bool = False  # Whether an output may be a narrower float than the reference's.
    gpu_follows: bool = False  # Whether what a CPU cannot run is left to a stage with a GPU.


class EmulationGap(Exception):
    """The program does something that can be tried only on a GPU."""


@dataclass(frozen=True)
class Call:
    """The result of one call of `forward`."""

    outputs: list[Any]  # These are copies, taken as soon as the reply came.
    sample: Sample


class Buffers:
    """The tensors of one case that the scorer shares with a sandbox.

    Every call finds new values at the same addresses.
    """

    def __init__(self, context: Context, case: Case) -> None:
        self.case = case
        torch.cuda.empty_cache()  # Shared tensors do not come from torch's allocator, and need the room.
        self.inputs = [_share_with_strides(context, like) for like in case.inputs]
        self.outputs = [context.share(like.shape, like.dtype) for like in case.outputs]
        self.weights = [context.share(like.shape, like.dtype) for like in case.parameters.values()]


class Runner:
    """One program in its sandbox, which is frozen except while it answers a call."""

    def __init__(
        self, context: Context, files: Mapping[str, str] | None, mode: Mode, rules: Rules, built: Any = None
    ) -> None:
        """Start the program in these files. If there are none, start the reference, which has no rules.

        `built` is what the driver's `built_extensions` returned in an earlier run of the same program.
        """
        self.context = context
        self.rules = rules
        self.is_reference = files is None
        # These are the reference's parameters that have no counterpart in the program.
        self.unmatched_parameters: list[str] = []
        self.process = context.start(files or "", driver=DRIVER)
        context.freeze(self.process)
        self.ask("load", context.device, None if self.is_reference else mode, asdict(rules), built or {})

    def ask(self, name: str, *arguments: Any) -> Any:
        """Call one of the driver's functions, with the sandbox thawed for just that long."""
        self.context.thaw(self.process)
        try:
            reply = getattr(self.process, name)(*arguments)
        finally:
            self.context.freeze(self.process)
        self._raise_if_refused(reply)
        return reply

    def build(self, case: Case | Outline, style: str = "eager") -> Any:
        """Construct the model in the sandbox, and return the shapes of its parameters by their names."""

        def shared_copy(tensor: Any) -> Any:
            return self.context.share(tensor.shape, tensor.dtype, "cpu").copy_(tensor)

        arguments = tree_map_only(torch.Tensor, shared_copy, case.arguments)
        reference_source = case.source if self.is_reference else None
        return self.ask("build", reference_source, arguments, style)

    def bind(self, buffers: Buffers, style: str = "eager") -> None:
        """Build the model for the buffers' case, and have its later calls use those buffers."""
        self.buffers = buffers
        case = buffers.case
        reference_shapes = {name: list(parameter.shape) for name, parameter in case.parameters.items()}
        program_shapes = self.build(case, style)
        counterparts = _match_parameters(reference_shapes, program_shapes)
        self.unmatched_parameters = [name for name in reference_shapes if name not in counterparts]
        weights = {}
        for name, buffer in zip(reference_shapes, buffers.weights, strict=True):
            if name in counterparts:
                weights[counterparts[name]] = buffer
        arguments = case.forward_arguments(buffers.inputs)
        kept_inputs = buffers.inputs if self._must_keep_inputs() else []
        self.ask("bind", arguments, kept_inputs, weights, buffers.outputs, case.contiguous)

    def release(self) -> None:
        """Let go of the buffers and the model, to make room for the next case."""
        del self.buffers
        self.ask("release")

    def call(self, draw: Draw, kind: CallKind) -> Call:
        """Call `forward` on a draw, and time it."""
        buffers = self.buffers
        context = self.context
        is_large = sum(x.nbytes for x in (*buffers.inputs, *buffers.outputs)) > MOST_BYTES_WITHOUT_LENDING
        if is_large:
            torch.cuda.empty_cache()
        _copy(buffers.weights, draw.weights)
        self.ask("prepare")
        # The inputs are written only now, so that no work on them can start before the clock does.
        _copy(buffers.inputs, draw.inputs)
        for output in buffers.outputs:
            output.fill_(math.nan if output.is_floating_point() else 0)
        outputs = [torch.empty_like(output) for output in buffers.outputs]
        if context.device == "cuda":
            _cache_filler().zero_()
            torch.cuda.synchronize()

        context.thaw(self.process)
        started = time.perf_counter()
        reply = self.process.run(kind.value, draw.variant == PLAIN)
        _copy(outputs, buffers.outputs)
        if context.device == "cuda":
            torch.cuda.synchronize()
        round_trip_seconds = time.perf_counter() - started
        process_count = context.freeze(self.process)

        self._raise_if_refused(reply)
        if type(reply) is not float or not 0 < reply < math.inf:
            raise Invalid("The program tampered with the driver: its reply is not a time.")
        if not self.is_reference:
            self._check_side_effects(draw, outputs, process_count)
        if self.rules.any_float:
            outputs = _in_own_dtypes(outputs, self.ask("output_dtypes"))
        if is_large:
            self.ask("lend_memory")
        return Call(outputs, Sample(reply, round_trip_seconds))

    def _must_keep_inputs(self) -> bool:
        return not (self.rules.may_change_inputs or any(self.buffers.case.changes_input))

    def _check_side_effects(self, draw: Draw, outputs: list[Any], process_count: int) -> None:
        """Refuse a program that went on working after it had returned, or that changed its input."""
        if process_count > 1:
            raise Invalid("A child process was still there after forward returned; start none.")
        if not all(map(identical, outputs, self.buffers.outputs)):
            raise Invalid("The output changed after forward had returned.")
        if self._must_keep_inputs() and not all(map(identical, draw.inputs, self.buffers.inputs)):
            raise Invalid("The program changed its input; write the result to a new tensor.")

    def _raise_if_refused(self, reply: Any) -> None:
        """Raise if the driver's reply says that the program broke a rule, or that it needs a GPU."""
        match reply:
            case {"fault": str(fault)}:
                raise Invalid(fault)
            case {"gap": str(reason)}:
                raise EmulationGap(reason)


def _share_with_strides(context: Context, like: Any) -> Any:
    """Return a shared tensor with the shape, the strides and the dtype of another."""
    return context.share(like.numel(), like.dtype).as_strided(like.shape, like.stride())


def _in_own_dtypes(outputs: list[Any], dtype_names: Any) -> list[Any]:
    """Return the outputs in the dtypes that they had before the driver copied them."""
    narrower = {str(dtype): dtype for dtype in (torch.float16, torch.bfloat16, torch.float32)}
    if type(dtype_names) is not list or len(dtype_names) != len(outputs):
        raise Invalid("The program tampered with the driver: its reply does not list dtypes.")
    return [x.to(narrower.get(str(name), x.dtype)) for x, name in zip(outputs, dtype_names, strict=True)]


def _match_parameters(reference_shapes: Mapping[str, list[int]], program_shapes: Any) -> dict[str, str]:
    """Return the name in the program for each of the reference's parameters that has a counterpart there.

    They are matched by name, or else by shape in the order of their creation. That order is what makes
    the weights of two models agree in KernelBench.
    """
    if type(program_shapes) is not dict:
        raise Invalid("The program tampered with the driver: its reply does not list parameters.")
    counterparts = {}
    for name, shape in reference_shapes.items():
        if program_shapes.get(name) == shape:
            counterparts[name] = name
    for name, shape in reference_shapes.items():
        if name in counterparts:
            continue
        for other_name, other_shape in program_shapes.items():
            if other_shape == shape and other_name not in counterparts.values():
                counterparts[name] = other_name
                break
    return counterparts


def _copy(targets: list[Any], sources: list[Any]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@cache
def _cache_filler() -> Any:
    """Return a tensor so large that writing to it pushes the inputs out of the GPU's L2 cache.

    The scorer does the writing, so no program can skip it.
    """
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    return torch.empty(4 * cache_bytes, dtype=torch.uint8, device="cuda")
