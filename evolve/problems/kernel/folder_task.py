"""A task from a folder in GPU MODE's format, whose own generator and check are used as they are."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from evolve import UsageError
from evolve.problems.kernel.catalogue import Plan, Sizes
from evolve.problems.kernel.folders import REFERENCE, SUBMISSION, Arguments, Folder
from evolve.problems.kernel.reference import PLAIN, Case, Draw
from evolve.problems.kernel.task import Checker, Task

# This puts the task into KernelBench's format, which the rest of the problem works with.
_AS_A_MODEL = """\
import secrets, torch

reference = import_from_texts("reference", {files!r})
ref_kernel, generate_input = reference.ref_kernel, reference.generate_input
check_implementation = reference.check_implementation

class Model(torch.nn.Module):
    def forward(self, data):
        return ref_kernel(data)

def get_init_inputs():
    return []

def get_inputs():
    arguments = {arguments!r}
    if "seed" in arguments:
        arguments["seed"] = secrets.randbits(31)
    return [generate_input(**arguments)]
"""

_DIRECTIVE = "#!POPCORN"  # A line that begins with this tells GPU MODE's client where to submit a file.
_PLAIN_DATA = (torch.Tensor, int, float, str, type(None))
_OVERALL_SECONDS = {
    "last": lambda times: times[-1],
    "mean": statistics.fmean,
    "geom": statistics.geometric_mean,
}

# Beside the smallest test, the interpreter runs so many others, if they are at most so many times as large.
FURTHER_SMALL_TESTS = 2
MOST_GROWTH = 4


class FolderTask(Task):
    """A task whose programs define `custom_kernel`.

    Its inputs have no variants and no secret sizes, since the task says exactly which inputs count.
    """

    entry_in_words = "a function custom_kernel, which takes the same data as ref_kernel"

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.helper_files = folder.files
        self._tests = sorted(folder.tests, key=_rough_size)
        plan = Plan(small=self._tests[0], free=(), full=tuple(folder.benchmarks), reads_all=False)
        super().__init__(folder.path, folder.files[REFERENCE].rstrip() + "\n", plan)
        own_submission = folder.path / SUBMISSION
        self.seed = own_submission if own_submission.is_file() else folder.reference_path
        self._directives = _directives(self.seed.read_text("utf-8-sig", "replace"))

    def source_at(self, at: Sizes) -> str:
        return _AS_A_MODEL.format(files=self.folder.files, arguments=dict(at))

    def name_of(self, at: Sizes) -> str:
        return " ".join(f"{name}={value}" for name, value in at.items() if name != "seed")

    def further_cases(self, device: str) -> Iterator[Case]:
        """Yield a case for each of the task's tests, or on a CPU for a few of the smallest."""
        tests = self._tests
        if device == "cpu":
            largest = MOST_GROWTH * _rough_size(tests[0])
            tests = [test for test in tests[1:] if _rough_size(test) <= largest][:FURTHER_SMALL_TESTS]
        for test in tests:
            yield self.case(test, device)

    def checker(self, case: Case, draw: Draw, gpu_follows: bool = False) -> Checker:
        """Return a function that asks the task's own `check_implementation`.

        A task may ask for the very roundings of a GPU. So if a GPU follows, the usual tolerance is enough.
        """

        def check(outputs: Sequence[Any]) -> str | None:
            (data,) = case.forward_arguments(case.copies_to_change(draw))
            verdict = case.call_function("check_implementation", data, case.as_returned(outputs))
            # Older tasks return only a message, which is empty if all is well.
            is_right, message = verdict if isinstance(verdict, tuple) else (not verdict, verdict)
            if is_right or (gpu_follows and not Task.checker(self, case, draw)(outputs)):
                return None
            return str(message).rstrip(". \n") or "check_implementation refuses it"

        return check

    def overall_seconds(self, seconds: Sequence[float]) -> float:
        overall: Any = _OVERALL_SECONDS[self.folder.ranking]
        return float(overall(seconds))

    def artifacts(self, program: str) -> dict[str, str]:
        """Return the program as a submission, which begins with the seed's directives if it has none."""
        if self.is_reference(program):
            program = f"{program.rstrip()}\n\n\ncustom_kernel = ref_kernel\n"
        header = "" if _directives(program) else self._directives
        return {SUBMISSION: header + program}

    @property
    def allows_half_precision(self) -> bool:
        return True  # The task's own check decides.

    def _find_variants(self) -> list[str]:
        return [PLAIN]

    def _flaw(self) -> str | None:
        """Say why the task is unfit. Raise UsageError if its inputs cannot be passed to a sandbox."""
        case = self.small
        inputs = case.draw().inputs
        for leaf in tree_leaves(case.forward_arguments(inputs)):
            if not isinstance(leaf, _PLAIN_DATA):
                raise UsageError(
                    f"In the task {self.path}, generate_input returns a {type(leaf).__name__}, "
                    "and evolve can pass on only tensors, numbers and text."
                )
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in case.inputs]:
            raise UsageError(
                f"In the task {self.path}, the shapes of the inputs are random, and must not be."
            )
        return super()._flaw()


def _rough_size(arguments: Arguments) -> int:
    """Return the product of the whole numbers among a test's arguments, by which tests are ordered."""
    numbers = [value for name, value in arguments.items() if type(value) is int and name != "seed"]
    return math.prod(max(1, number) for number in numbers)


def _directives(program: str) -> str:
    return "".join(f"{line}\n" for line in program.splitlines() if line.startswith(_DIRECTIVE))
