"""A task at one size: its inputs, its weights and its true answers.

The reference is the task's own `Model`. Its answers, and the means to draw inputs, never leave the scorer.
"""

import copy
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from evolve.problems.kernel.driver.kernel_building import BUILD_RANDOM_SEED, OnCpu, construct, define

PLAIN = "plain"
# A variant changes the inputs that a task draws, so that a program cannot rely on their distribution.
VARIANTS: dict[str, Callable[[Any], Any]] = {
    PLAIN: lambda x: x,
    "negated": lambda x: -x,
    "tripled": lambda x: 3 * x,
    "tiny": lambda x: 0.01 * x,
    "heavy-tailed": lambda x: torch.empty_like(x).cauchy_().clamp_(-16, 16).mul_(x),
}
# With more bytes of tensors than this, a run in float64 would not fit on a GPU beside everything else.
MOST_BYTES_FOR_FLOAT64 = 2**32
CHUNK_ELEMENTS = 2**25
DEVIATION_OF_A_CONSTANT_PARAMETER = 0.25
LONGEST_ARGUMENTS = 200  # A message shows this many characters of the constructor's arguments.


@dataclass(frozen=True)
class Draw:
    """Fresh random values for one call of a model."""

    variant: str
    inputs: list[Any]  # These are the tensors among the arguments of `forward`.
    weights: list[Any]


@dataclass(frozen=True)
class Answer:
    """The reference's outputs for one draw, in two precisions."""

    native: list[Any]  # These are computed in the task's own precision.
    exact: list[Any]  # These are computed in float64 if that is possible, and are else the native ones.


@dataclass(frozen=True)
class _Distribution:
    """The normal distribution from which a parameter's new values are drawn."""

    mean: float
    deviation: float


class Outline:
    """A task's arguments at one size, with a layout in place of each tensor. That is enough to compile."""

    def __init__(self, source: str, name: str = "") -> None:
        self.source = source
        with OnCpu():
            task = define(self.source)
            torch.manual_seed(BUILD_RANDOM_SEED)
            self.arguments = list(task["get_init_inputs"]())
            inputs = list(task["get_inputs"]())
        self.layouts = tree_map_only(torch.Tensor, _layout, inputs)
        self._name = name or _dtypes_and_shapes(leaf for leaf in tree_leaves(inputs) if torch.is_tensor(leaf))

    def __str__(self) -> str:
        return self._name


class Case:
    """A task at one size and on one device. It draws inputs, and computes the true answers to them.

    Attributes:
        source: The task's file, with its sizes written into it.
        arguments: The arguments of the model's constructor.
        inputs: For each input, a tensor that has its shape and dtype but holds no values.
        outputs: The same for each output.
        changes_input: For each input, whether the reference changes it.
        contiguous: Whether all of the reference's outputs are contiguous.
        usual_magnitudes: The root mean square of each output, on plain inputs.
    """

    def __init__(self, source: str, device: str, name: str = "") -> None:
        """`name` is what messages call the inputs. By default they give the dtypes and the shapes."""
        self.device = device
        self.source = source
        self._name = name
        with self._on_device():
            self._task = define(self.source)
            torch.manual_seed(BUILD_RANDOM_SEED)
            self.arguments = list(self._task["get_init_inputs"]())
            self.model = construct(self._task["Model"], self.arguments, device)
        self.parameters = dict(self.model.named_parameters())
        self._distributions = [_distribution(parameter) for parameter in self.parameters.values()]

        # The arguments of `forward` may be nested. The class Tensor marks the place of each tensor in them.
        leaves, self._structure = tree_flatten(self._get_inputs())
        self._leaves = [torch.Tensor if torch.is_tensor(leaf) else leaf for leaf in leaves]
        tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        self.inputs = [torch.empty_like(tensor, device="meta") for tensor in tensors]

        # One run shows what the outputs are like.
        copies = [tensor.clone() for tensor in tensors]
        outputs = self.run(self.model, copies)
        self.changes_input = [
            not identical(tensor, used) for tensor, used in zip(tensors, copies, strict=True)
        ]
        self.outputs = [torch.empty_like(output, device="meta") for output in outputs]
        self.contiguous = all(output.is_contiguous() for output in outputs)
        self.usual_magnitudes = [magnitude(output) for output in outputs]

    def __str__(self) -> str:
        return self._name or _dtypes_and_shapes(self.inputs)

    def forward_arguments(self, tensors: list[Any]) -> list[Any]:
        """Return the arguments of `forward`, with these tensors in their places."""
        remaining = iter(tensors)
        leaves = [next(remaining) if leaf is torch.Tensor else leaf for leaf in self._leaves]
        return list(tree_unflatten(leaves, self._structure))

    def draw(self, variant: str = PLAIN) -> Draw:
        """Draw new inputs and weights that no program could have foreseen."""
        # A campaign's random streams follow from its random seed, which a program could guess.
        torch.manual_seed(secrets.randbits(63))
        tensors = [leaf for leaf in tree_leaves(self._get_inputs()) if torch.is_tensor(leaf)]
        # Masks and labels keep their values in every variant, even when they are stored as floats.
        inputs = [VARIANTS[variant](x) if variant != PLAIN and _has_fractions(x) else x for x in tensors]
        weights = []
        for parameter, distribution in zip(self.parameters.values(), self._distributions, strict=True):
            if distribution is None:
                weights.append(parameter.detach().clone())
            else:
                weights.append(torch.randn_like(parameter) * distribution.deviation + distribution.mean)
        return Draw(variant, inputs, weights)

    def copies_to_change(self, draw: Draw) -> list[Any]:
        """Return a draw's inputs for the reference, with copies in place of those that it changes."""
        pairs = zip(draw.inputs, self.changes_input, strict=True)
        return [tensor.clone() if is_changed else tensor for tensor, is_changed in pairs]

    def answer(self, draw: Draw) -> Answer:
        """Run the reference on a draw, in its own precision and then in float64."""
        with _tf32(self.device == "cuda"):
            _set_weights(self.model, draw)
            native = self.run(self.model, self.copies_to_change(draw))
        if self._float64_model is None:
            return Answer(native, native)
        float64_inputs = [_copy_in_float64(tensor) for tensor in draw.inputs]
        try:
            _set_weights(self._float64_model, draw)
            exact = self.run(self._float64_model, float64_inputs)
        except (RuntimeError, AssertionError):
            # This happens if the model makes float32 tensors of its own, for example.
            self._float64_model = None
            return Answer(native, native)
        return Answer(native, exact)

    def run(self, model: Any, tensors: list[Any]) -> list[Any]:
        """Call a model on these input tensors, and return its outputs as a flat list."""
        with self._on_device(), torch.no_grad():
            outputs, self._output_structure = tree_flatten(model(*self.forward_arguments(tensors)))
        if not outputs or not all(map(torch.is_tensor, outputs)):
            raise TypeError("Model.forward must return a tensor, or a tuple of tensors")
        return [output.detach() for output in outputs]

    def as_returned(self, outputs: Sequence[Any]) -> Any:
        """Return a flat list of outputs in the form in which the reference returns its own."""
        return tree_unflatten(outputs, self._output_structure)

    def call_function(self, name: str, *arguments: Any) -> Any:
        """Call a function that the task's source defines."""
        with self._on_device(), torch.no_grad():
            return self._task[name](*arguments)

    @cached_property
    def _float64_model(self) -> Any:
        """Return a copy of the model in float64, or None if that cannot run."""
        tensors = [*self.inputs, *self.outputs, *self.parameters.values()]
        if sum(tensor.nbytes for tensor in tensors) > MOST_BYTES_FOR_FLOAT64:
            return None
        return copy.deepcopy(self.model).double()

    def _on_device(self) -> Any:
        """Return a context in which the task's code runs on this case's device, even if it asks for a GPU."""
        return OnCpu() if self.device == "cpu" else nullcontext()

    def _get_inputs(self) -> list[Any]:
        with self._on_device(), torch.device(self.device):
            inputs = list(self._task["get_inputs"]())
        return list(tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to(self.device), inputs))


def sizes_in_words(case: Case | Outline) -> str:
    """Return a phrase that gives the inputs of a case, and the arguments of its constructor if it has any."""
    if not case.arguments:
        return f"the inputs {case}"
    return f"the inputs {case} and the constructor's arguments {repr(case.arguments)[:LONGEST_ARGUMENTS]}"


def identical(first: Any, second: Any) -> bool:
    """Return whether two tensors hold the same values, taking NaN as equal to NaN."""
    if torch.equal(first, second):
        return True
    same = (first == second) | (first.isnan() & second.isnan())
    return bool(same.all())


def magnitude(tensor: Any) -> float:
    """Return the root mean square of a tensor, counting the elements that are not finite as 0."""
    if not tensor.numel() or not (tensor.is_floating_point() or tensor.is_complex()):
        return 0.0
    sum_of_squares = sum(part.abs().double().nan_to_num(0, 0, 0).square().sum() for part in chunks(tensor))
    return float((sum_of_squares / tensor.numel()) ** 0.5)


def chunks(tensor: Any) -> Any:
    """Split a tensor into flat pieces, so small that copies of them in float64 cost little memory."""
    return tensor.reshape(-1).split(CHUNK_ELEMENTS)


def _dtypes_and_shapes(tensors: Iterable[Any]) -> str:
    """Describe some tensors, as in "float32[8, 1536]"."""
    return ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in tensors)


def _layout(tensor: Any) -> dict[str, Any]:
    return {"layout": (tuple(tensor.shape), tensor.stride(), str(tensor.dtype))}


def _has_fractions(tensor: Any) -> bool:
    return tensor.is_floating_point() and not all(torch.equal(part, part.round()) for part in chunks(tensor))


def _copy_in_float64(tensor: Any) -> Any:
    """Return a copy of a tensor, which is widened to float64 if it holds floats."""
    dtype = torch.float64 if tensor.is_floating_point() else tensor.dtype
    return tensor.to(dtype, copy=True)


def _distribution(parameter: Any) -> _Distribution | None:
    """Return the distribution of a parameter's new values, or None if it keeps the values that it has."""
    if not parameter.is_floating_point() or not parameter.numel():
        return None
    values = parameter.detach().float()
    mean = float(values.mean())
    deviation = float(values.std(correction=0))
    if deviation == 0:
        # A parameter that starts constant, as a scale or a bias may, must vary too.
        deviation = DEVIATION_OF_A_CONSTANT_PARAMETER
    return _Distribution(mean, deviation)


def _set_weights(model: Any, draw: Draw) -> None:
    for parameter, weight in zip(model.parameters(), draw.weights, strict=True):
        parameter.detach().copy_(weight)


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    """Allow or forbid TF32 in matrix products within the block. It is forbidden afterwards."""
    torch.backends.cuda.matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
