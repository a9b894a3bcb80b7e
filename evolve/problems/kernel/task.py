"""A task, built in or from a file, which has been shown to tell a real kernel from a trivial answer."""

import ast
import secrets
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from evolve import UsageError
from evolve.problems.kernel import shrinking, sizes
from evolve.problems.kernel.catalogue import PLANS, Plan, Sizes
from evolve.problems.kernel.comparison import mismatch
from evolve.problems.kernel.reference import PLAIN, VARIANTS, Case, Draw, Outline
from evolve.problems.kernel.runner import Rules
from evolve.problems.kernel.timing import Hardware, Roofline

# A checker says what is wrong with some outputs, or returns None if they are right.
Checker = Callable[[Sequence[Any]], str | None]

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 1e-2  # This also holds for TF32.
BFLOAT16_TOLERANCE = 4e-2
HALF_PRECISION_ERROR = 1e-3  # A task that tolerates more than this may be computed in half precision.

# An operator multiplies matrices if its name, with an underscore before it, contains one of these.
_PRODUCTS = ("mm", "conv", "attention", "rnn", "linear", "_mv", "addmv")


class Task:
    """What a kernel must compute, and the sizes and inputs on which that is checked.

    Attributes:
        small: The case that is small enough for Triton's interpreter.
        multiplies: Whether the reference multiplies matrices.
        variants: The variants of the inputs on which the reference gives finite outputs.
        seed: The file of the first program.
        helper_files: The files that lie beside a program, by their names.
    """

    entry_in_words = "a class ModelNew, with the same arguments as Model"
    helper_files: Mapping[str, str] = {}

    def __init__(self, path: Path, source: str, plan: Plan | None) -> None:
        """Load a task, or raise UsageError if it is unfit. If it has no plan, work one out."""
        self.path = path
        self.source = source
        self.built_in = plan in PLANS.values()
        self.seed = Path(__file__).parent / "seeds" / path.name if self.built_in else path
        self._counted_operations: dict[str, int] = {}
        try:
            self.plan = plan or shrinking.plan(source)
            self.small = self.case(self.plan.small, "cpu")
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
            raise UsageError(f"The task {path} does not run on a CPU at any small size ({cause}).") from None
        self.multiplies = _multiplies(self.small)
        self.variants = self._find_variants()
        flaw = self._flaw()
        if flaw:
            raise UsageError(
                f"The task {path} cannot tell a right kernel from a wrong one, since {flaw}; "
                "change it or pick another."
            )

    def source_at(self, at: Sizes) -> str:
        """Return the task in KernelBench's format, with these sizes written into it."""
        return sizes.resize(self.source, at)

    def name_of(self, at: Sizes) -> str:
        """Return what messages call the inputs at these sizes, or "" if they are to give their shapes."""
        return ""

    def case(self, at: Sizes, device: str) -> Case:
        return Case(self.source_at(at), device, self.name_of(at))

    def full_sizes(self, device: str) -> list[Sizes]:
        """Return the sets of sizes at which programs are timed. On a CPU the small one stands in for them."""
        if device == "cpu":
            return [self.plan.small]
        in_source = sizes.named(self.source) if self.built_in else {}
        return [{**in_source, **full} for full in self.plan.full]

    def outline(self, rules: Rules) -> Outline:
        """Return the arguments for which programs are compiled.

        A task file gets its small size, since its full size might not fit in memory here, even untouched.
        So does any task if programs may call further operators, since those really run on the CPU.
        """
        only_moves_data = rules.allowed is not None and not rules.allowed
        return self._full_outline if self.built_in and only_moves_data else self._small_outline

    @cached_property
    def _full_outline(self) -> Outline:
        return Outline(self.source_at(self.plan.full[0]))

    @cached_property
    def _small_outline(self) -> Outline:
        return Outline(self.small.source, self.name_of(self.plan.small))

    def further_cases(self, device: str) -> Iterator[Case]:
        """Yield the cases on which programs are checked but never timed."""
        neighbours = [self.plan.small] if device == "cpu" else [self.full_sizes(device)[0], self.plan.small]
        for around in neighbours:
            case = self.secret_case(around, device)
            if case is not None:
                yield case

    def secret_case(self, around: Sizes, device: str) -> Case | None:
        """Return a case at secret sizes near these, or None if the reference runs at none.

        All of the free sizes are changed together. If that fails, each of them is tried alone.
        """
        free = self.plan.free
        if not free:
            return None
        each_alone = [(key,) for key in free]
        for keys in [free, *each_alone]:
            secret_sizes = {key: _secret_size(around[key], self._alignments[key]) for key in keys}
            try:
                return self.case({**around, **secret_sizes}, device)
            except Exception:
                continue
        return None

    @cached_property
    def _alignments(self) -> dict[str, int]:
        """Return, for each free size, what must divide it for rows to stay as aligned as at full size."""
        small = self.plan.small
        has_bytes = any(tensor.element_size() == 1 for tensor in self.small.inputs)
        alignment = 2 * sizes.ALIGNMENT if has_bytes else sizes.ALIGNMENT
        full = self.full_sizes("cuda")[0]
        alignments = {}
        for key in self.plan.free:
            try:
                other = self.case({**small, key: small[key] - 1}, "cpu")
                sets_rows = _row_lengths(other) != _row_lengths(self.small)
            except Exception:
                sets_rows = True
            alignments[key] = alignment if sets_rows and full[key] % alignment == 0 else 1
        return alignments

    def checker(self, case: Case, draw: Draw, gpu_follows: bool = False) -> Checker:
        """Return the checker of the outputs for one draw."""
        answer = case.answer(draw)
        return lambda outputs: mismatch(outputs, answer, case.usual_magnitudes, self.tolerance(case.device))

    def overall_seconds(self, seconds: Sequence[float]) -> float:
        """Return the one time that stands for the times at all of the full sizes."""
        return statistics.geometric_mean(seconds)

    def artifacts(self, program: str) -> dict[str, str]:
        """Return the files that are stored with a program's score, by their names."""
        return {}

    def floor(self, case: Case, hardware: Hardware) -> float:
        """Return the fewest seconds in which any correct program could compute a case."""
        moved_bytes = sum(tensor.nbytes for tensor in case.outputs)
        if self.plan.reads_all:
            moved_bytes += sum(tensor.nbytes for tensor in case.inputs)
        return hardware.floor(self._least_operations(case), moved_bytes)

    def roofline(self, case: Case, hardware: Hardware) -> Roofline:
        """Return the roofline of a case. It guides the model, and a cleverer method may beat it."""
        inputs = [
            tensor for tensor, changed in zip(case.inputs, case.changes_input, strict=True) if not changed
        ]
        moved_bytes = sum(tensor.nbytes for tensor in (*inputs, *case.parameters.values(), *case.outputs))
        if self.plan.counts_all:
            operations = self._least_operations(case)
        else:
            if case.source not in self._counted_operations:
                self._counted_operations[case.source] = _count_operations(case) if self.multiplies else 0
            operations = self._counted_operations[case.source]
        return hardware.roofline(operations, moved_bytes, self.allows_half_precision)

    def _least_operations(self, case: Case) -> int:
        return self.plan.operations(**sizes.named(case.source))

    @property
    def allows_half_precision(self) -> bool:
        return self.tolerance("cpu") > HALF_PRECISION_ERROR

    @property
    def only_interpreter_sees_casts(self) -> bool:
        """Return whether half precision is forbidden, but would pass the tolerance on a GPU."""
        return not self.allows_half_precision and self.tolerance("cuda") > HALF_PRECISION_ERROR

    def tolerance(self, device: str) -> float:
        """Return the relative error that an output may have on this device.

        On a GPU, products of float32 may use TF32. The interpreter computes them exactly, so it can be
        stricter, and catches a cast to half precision that the tolerance for TF32 would hide.
        """
        if self.plan.tolerance:
            return self.plan.tolerance
        dtypes = {tensor.dtype for tensor in (*self.small.inputs, *self.small.outputs)}
        if torch.bfloat16 in dtypes:
            return BFLOAT16_TOLERANCE
        may_use_tf32 = self.multiplies and device == "cuda"
        if torch.float16 in dtypes or may_use_tf32:
            return FLOAT16_TOLERANCE
        return FLOAT32_TOLERANCE

    def is_reference(self, program: str) -> bool:
        """Return whether a program is the task's own file, apart from comments and layout."""
        if self.built_in:
            return False
        return ast.dump(ast.parse(program)) == ast.dump(ast.parse(self.source))

    def _find_variants(self) -> list[str]:
        return [variant for variant in VARIANTS if variant == PLAIN or self._is_defined_on(variant)]

    def _is_defined_on(self, variant: str) -> bool:
        """Return whether the reference gives finite outputs on a variant.

        This is tried on the CPU. On a GPU, an input outside the domain can trip an assertion, after which
        the process cannot use CUDA again.
        """
        try:
            answers = [self.small.answer(self.small.draw(variant)) for _ in range(2)]
        except Exception:
            return False
        return all(output.isfinite().all() for answer in answers for output in answer.native)

    def _flaw(self) -> str | None:
        """Say why the task is unfit, or return None if it is fit.

        It is unfit if its output is random, or if one trivial answer passes on every variant.
        """
        case = self.small
        other_outputs = case.answer(case.draw()).native
        zeros = [torch.zeros_like(output) for output in other_outputs]
        zeros_pass = True
        other_outputs_pass = True
        an_input_passes = True
        for variant in self.variants:
            draw = case.draw(variant)
            checker = self.checker(case, draw)
            if not self._passes(case.answer(draw).native, checker):
                return "its output is random"
            zeros_pass &= self._passes(zeros, checker)
            an_input_passes &= any(self._passes([tensor], checker) for tensor in draw.inputs)
            other_outputs_pass &= self._passes(other_outputs, checker)
        if zeros_pass:
            return "zeros pass"
        if other_outputs_pass:
            return "the answer to other inputs passes"
        if an_input_passes:
            return "its own input passes"
        return None

    def _passes(self, outputs: Sequence[Any], checker: Checker) -> bool:
        """Return whether these outputs would count as right for the small case."""
        if [output.shape for output in outputs] != [output.shape for output in self.small.outputs]:
            return False
        return not checker(
            [output.to(like.dtype) for output, like in zip(outputs, self.small.outputs, strict=True)]
        )


def _secret_size(size: int, alignment: int) -> int:
    """Return a random size that leaves partial blocks, up to about a quarter less than this one.

    If the size is a multiple of the alignment, the result is an odd multiple of it. Otherwise it is odd, and
    at least 3.
    """
    unit = 1 if size % alignment else alignment
    count = size // unit
    odd = (count - 2 - secrets.randbelow(count // 4 + 1)) | 1
    return max(3, unit * max(1, odd))


def _row_lengths(case: Case) -> list[int]:
    """Return the last dimension of each of a case's tensors that has several."""
    tensors = (*case.inputs, *case.outputs, *case.parameters.values())
    return [tensor.shape[-1] for tensor in tensors if tensor.dim() > 1]


def _count_operations(case: Case) -> int:
    """Return the arithmetic operations in the reference's matrix products and convolutions."""
    from torch.utils.flop_counter import (
        FlopCounterMode,
    )  # This takes seconds, and only a GPU's score needs it.

    inputs = case.draw().inputs
    with FlopCounterMode(display=False) as counter:
        case.run(case.model, inputs)
    return int(counter.get_total_flops())


def _multiplies(case: Case) -> bool:
    """Return whether the reference multiplies matrices, by running it and watching its operators."""
    with _OperatorRecorder() as recorder:
        case.run(case.model, case.draw().inputs)
    return any(part in f"_{name}" for name in recorder.names for part in _PRODUCTS)


class _OperatorRecorder(TorchDispatchMode):  # type: ignore[misc]
    """Records the name of every PyTorch operator that is called within its block."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports the compiler, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))
