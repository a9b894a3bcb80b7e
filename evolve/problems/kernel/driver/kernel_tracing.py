"""Watch one forward pass: PyTorch may only move data, and a kernel's launch must write the output."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from kernel_launches import Launches
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# A program may call the operators of these three groups, and any operator that returns a view.
_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_COPIES = {"clone", "copy_", "_to_copy", "cat", "stack", "repeat", "constant_pad_nd"}
_OTHER_HARMLESS = {
    "zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones",
    "full", "full_like", "new_full", "fill_", "zero_", "arange", "scalar_tensor", "lift_fresh",
    "set_", "resize_", "_unsafe_view", "squeeze_", "unsqueeze_", "t_", "transpose_",
    "_local_scalar_dense", "record_stream",
}  # fmt: skip
_HARMLESS = _ALLOCATIONS | _COPIES | _OTHER_HARMLESS

# These choose among the implementations of an operator.
_MADE_OF_OTHERS = torch._C.DispatchKey.CompositeImplicitAutograd
_ON_GPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)

# These methods hand a tensor's values to other libraries without calling any operator.
_EXPORTS = ("numpy", "__array__", "tolist", "__dlpack__")

MOST_COMPARED_BYTES = 2**28  # Of a larger storage, only a sample is copied to see whether a launch writes it.
UNWRITTEN_INTEGER = 113  # A new tensor of integers is filled with this, since it cannot hold NaN.


class Forbidden(Exception):
    """The program used PyTorch for something other than moving data."""


class Tracer:
    """Checks a program's operators within `watch`, and notes what its launches write.

    Attributes:
        runs_kernels: This is false if launches only compile, and so write nothing.
        fault: The first rule that the program broke. It stays, even if the program catches the exception.
        written: The storages that launches have written, by their addresses. Holding them here keeps those
            addresses from being used again.
    """

    def __init__(self, launches: Launches, allowed: Sequence[str], on_device: Callable[[], Any]) -> None:
        """Make a tracer before the program is imported. `allowed` names further operators to allow.

        `on_device` returns the context in which the program's code runs.
        """
        self.allowed = set(allowed)
        self.runs_kernels = True
        self.fault: str | None = None
        self.written: dict[int, Any] = {}
        self._launches = launches
        self._on_device = on_device
        self._input_addresses: set[int] = set()
        self._torchs_operators = set(torch._C._dispatch_get_all_op_names())

    @contextmanager
    def watch(self, inputs: Any) -> Iterator[None]:
        """Trace the forward pass that the block makes. It must not write these inputs."""
        self.written = {}
        self._input_addresses = set(_storages(inputs))
        # Autograd would take an operator such as `linear` apart before its name could be seen.
        below_autograd = torch._C._AutoDispatchBelowAutograd
        with self._launches.observed_by(self._note_writes), below_autograd(), self.checking():
            yield

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Check the program's code within the block."""
        with self._on_device(), _ExportCheck(self), _OperatorCheck(self):
            yield

    def is_programs_own(self, operator: Any) -> bool:
        """Return whether the program defined an operator, as it does with `torch.library.triton_op`."""
        return operator.namespace != "aten" and operator.name() not in self._torchs_operators

    def wrote(self, tensors: Any) -> bool:
        """Return whether a launch wrote any of these tensors, or a tensor from which one was made."""
        return not self.written.keys().isdisjoint(_storages(tensors))

    def forbid(self, what: str) -> None:
        """Raise Forbidden, and remember the fault if it is the first."""
        if not self.fault:
            further = f", and use {', '.join(sorted(self.allowed))}" if self.allowed else ""
            self.fault = (
                f"forward calls {what}. PyTorch may only allocate, view, copy and cast{further}; "
                "compute in kernels of your own."
            )
        raise Forbidden(self.fault)

    def _note_writes(self, name: str, arguments: Any, launch: Callable[[], Any]) -> Any:
        """Make a launch, and note which of its arguments it changes by comparing their bytes.

        A function in C++ may also allocate its output and return it.
        """
        if not self.runs_kernels:
            return launch()
        with _untraced():
            given = _storages(arguments)
            before = {
                address: _compared_bytes(storage).clone()
                for address, storage in given.items()
                if address not in self._input_addresses and address not in self.written
            }
        result = launch()
        with _untraced():
            for address, old_bytes in before.items():
                if not torch.equal(old_bytes, _compared_bytes(given[address])):
                    self.written[address] = given[address]
            for address, storage in _storages(result).items():
                if address not in given:
                    self.written[address] = storage
        return result


class _OperatorCheck(TorchDispatchMode):  # type: ignore[misc]
    """Within this context, a call of a PyTorch operator that is not allowed raises Forbidden."""

    def __init__(self, tracer: Tracer, within: Any = None) -> None:
        """`within` is the operator that the program called, if these are the parts of that one."""
        super().__init__()
        self.tracer = tracer
        self.within = within

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports the compiler, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Call an operator if it is allowed, or if all that it does is."""
        tracer = self.tracer
        kwargs = kwargs or {}
        if tracer.is_programs_own(operator):
            with tracer.checking():
                return operator.redispatch(_ON_GPU, *args, **kwargs)
        name = operator.overloadpacket.__name__
        is_aten = operator.namespace == "aten"
        if is_aten and name in tracer.allowed:
            return self._call(operator, args, kwargs, passes_data_on=True)
        called = self.within or operator
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _MADE_OF_OTHERS):
            with _OperatorCheck(tracer, called):
                return operator._op_dk(_MADE_OF_OTHERS, *args, **kwargs)
        if not (is_aten and (operator.is_view or name in _HARMLESS)):
            tracer.forbid(f"the PyTorch operator {called.overloadpacket}")
        result = self._call(operator, args, kwargs, passes_data_on=name in _COPIES)
        if name in _ALLOCATIONS and tracer.runs_kernels:
            # A new tensor is filled, so that neither stale memory nor luck can pass for an answer.
            with _untraced():
                result.fill_(math.nan if result.is_floating_point() else UNWRITTEN_INTEGER)
        return result

    def _call(self, operator: Any, args: Any, kwargs: Any, passes_data_on: bool) -> Any:
        """Call an operator. What it makes from a tensor that a launch wrote counts as written too."""
        with torch._C.DisableTorchFunction():
            result = operator(*args, **kwargs)
            if passes_data_on and self.tracer.wrote([args, kwargs]):
                self.tracer.written |= _storages(result)
        return result


class _ExportCheck(TorchFunctionMode):  # type: ignore[misc]
    """Within this context, handing a tensor's values to another library raises Forbidden."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in _EXPORTS:
            self.tracer.forbid(f"Tensor.{name}")
        return function(*args, **(kwargs or {}))


@contextmanager
def _untraced() -> Iterator[None]:
    """Keep the tracer's own use of PyTorch from its checks."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        yield


def _storages(values: Iterable[Any]) -> dict[int, Any]:
    """Return the storages of all the tensors among some nested values, by their addresses."""
    storages = {}
    for leaf in tree_leaves(values):
        # A tensor descriptor, or a reinterpreted tensor, keeps its tensor as `base`.
        tensor = getattr(leaf, "base", leaf)
        if isinstance(tensor, torch.Tensor):
            storage = tensor.untyped_storage()
            storages[storage.data_ptr()] = storage
    return storages


def _compared_bytes(storage: Any) -> Any:
    """Return a tensor that views a storage's bytes, or evenly spread ones if there are too many."""
    step = (storage.nbytes() // MOST_COMPARED_BYTES) | 1  # An odd step meets every byte of a number.
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)[::step]
