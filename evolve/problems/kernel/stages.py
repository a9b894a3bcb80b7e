"""The scorers of the problem, in their order: parse, compile, interpret, check on the GPU, and time."""

import ast
import math
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evolve import Context, Invalid
from evolve.problems.kernel import feedback, speed
from evolve.problems.kernel.baseline import Baseline
from evolve.problems.kernel.calls import check_case, naming_sizes, secret_random
from evolve.problems.kernel.reference import PLAIN, sizes_in_words
from evolve.problems.kernel.runner import EmulationGap, Mode, Rules, Runner
from evolve.problems.kernel.task import Task

PASSED = 1  # This is a stage's score for every program that it does not refuse.
NO_SPEED = "The program is correct. On a CPU the score says only that: it is no speed."
INTERPRETING_SECONDS = 15  # After this long in the interpreter, the other variants are left to the GPU.
REMEMBERED_PROGRAMS = 16

# Names that contain one of these can detect or switch off the tracing of operators. No kernel needs them.
_TRACING_INTERNALS = ("_python_dispatch", "_dispatch_stack", "DisableTorch", "no_dispatch", "_function_stack")
# These are the names of the 16-bit floats in Triton, PyTorch, CUDA C++ and PTX.
# CUDA's bare `half` is also an ordinary word, so it is found by its header, its conversions and its uses.
_HALF_PRECISION = re.compile(
    r"b?float16|\.half\(|torch\.half|\.b?f16|(?:\bk|at::|c10::)(?:Half|BFloat16)"
    r"|__half\w*|__\w+2half\w*|cuda_(?:fp|bf)16|nv_half|cutlass::half_t|\bhalf2\b"
    r"|(?<=[<(])half(?= ?\*[>)])|half(?=, *(?:nvcuda::)?wmma::)"
)


class KernelScorer:
    """Checks and times programs for one task. Each public method is a scorer."""

    def __init__(self, task: Task, rules: Rules, rival_program: str | None) -> None:
        """Score programs against `rival_program`, or against PyTorch if that is None."""
        self.task = task
        self.rules = rules
        self.rival_program = rival_program
        self.baseline = Baseline()
        # These save a later step from compiling again. Each entry serves only the program that made it.
        self._resources: dict[str, list[feedback.Resources]] = {}
        self._built_extensions: dict[str, Any] = {}

    def parse(self, candidate: Any, rng: Any, context: Context) -> int:
        """Refuse a program that is not Python, lacks its class or function, or reaches for the tracing."""
        try:
            tree = ast.parse(context.files["program.py"])
        except (SyntaxError, ValueError, RecursionError) as error:
            raise Invalid(f"The program is not valid Python: {error}.") from None
        if self._program(context) is None:
            return PASSED
        names = _names_in(tree)
        if self.rules.entry not in names:
            raise Invalid(f"The program must define {self.task.entry_in_words}.")
        if self.rules.allowed is not None:
            for name in sorted(names):
                if any(part in name for part in _TRACING_INTERNALS):
                    raise Invalid(f"The program uses {name}, which could hide operators from the check.")
        return PASSED

    def compile(self, candidate: Any, rng: Any, context: Context) -> int:
        """Refuse a program whose kernels do not compile for an H100. This needs no GPU."""
        program = self._program(context)
        if program is not None:
            self._compile(context, program)
        return PASSED

    def interpret(self, candidate: Any, rng: Any, context: Context) -> int:
        """Refuse a program that is wrong in Triton's interpreter, at the small size or at another one."""
        task = self.task
        program = self._program(context)
        runner = self._start(context, program)
        deadline = time.monotonic() + INTERPRETING_SECONDS if self.rules.gpu_follows else math.inf
        try:
            check_case(task, runner, task.small, self._all_variants(), deadline)
            for case in task.further_cases("cpu"):
                check_case(task, runner, case, [PLAIN, secret_random.choice(task.variants)], deadline)
        except EmulationGap as gap:
            if not self.rules.gpu_follows:
                raise Invalid(f"The program can be checked only on a GPU. {gap}") from None
            self._refuse_half_precision(program or "")
        return PASSED

    def check_on_gpu(self, candidate: Any, rng: Any, context: Context) -> int:
        """Refuse a program that is wrong on the GPU, at a full size or at another one."""
        task = self.task
        device = context.device
        program = self._program(context)
        runner = self._start(context, program)
        for number, full in enumerate(task.full_sizes(device)):
            variants = self._all_variants() if number == 0 else [PLAIN, PLAIN]
            check_case(task, runner, task.case(full, device), variants)
        for case in task.further_cases(device):
            check_case(task, runner, case, self._all_variants())
        if program is not None:
            _remember(self._built_extensions, program, runner.ask("built_extensions"))
        return PASSED

    def measure_speed(self, candidate: Any, rng: Any, context: Context, *, trials: int) -> dict[str, Any]:
        """Time a program against its rival at every full size, and score it by its speed-up.

        On a CPU the same calls are made and checked, but the score says only that the program is correct.
        """
        task = self.task
        device = context.device
        program = self._program(context)
        baseline = self.baseline if self.rival_program is None else None
        rival = self._start_rival(context)
        runner = self._start(context, program)
        times = []
        for full in task.full_sizes(device):
            # The case gets no name here, so that its memory is free before the next one is made.
            times.append(speed.time_case(task, runner, rival, baseline, task.case(full, device), trials))

        has_kernel = program is not None and runner.ask("launch_count") != 0
        if device == "cuda":
            result = speed.speed_up(task, times, self.baseline)
        else:
            # PyTorch alone ranks below a kernel, so that a search can leave it behind.
            result = {"score": 1 if has_kernel else 0.5, "feedback": self._feedback_on_cpu(context, program)}
        result["kernel"] = int(has_kernel)
        result["artifacts"] = task.artifacts(context.files["program.py"])
        return result

    def _compile(self, context: Context, program: str) -> list[feedback.Resources]:
        """Compile a program's kernels for an H100, and return their resources."""
        outline = self.task.outline(self.rules)
        runner = self._start(context, program, "compile")
        with naming_sizes(outline), suppress(EmulationGap):  # The next stage meets the same gap.
            runner.build(outline)
            runner.ask("compile_only", outline.layouts)
        resources = feedback.rows(feedback.Resources, runner.ask("resources"))
        if runner.ask("has_extension") and not self.rules.gpu_follows:
            verdict = "The CUDA C++ compiles for sm_90, but only a GPU can check it, and there is none here."
            raise Invalid("\n".join([verdict, *feedback.resource_lines(resources)]))
        _remember(self._resources, program, resources)
        return resources

    def _feedback_on_cpu(self, context: Context, program: str | None) -> str:
        """Return all that a CPU can tell of a correct program: what the compiler gave its kernels."""
        if program is None:
            return NO_SPEED
        resources = self._resources.get(program)
        if resources is None:
            resources = self._compile(context, program)
        if not resources:
            return NO_SPEED
        heading = f"Compiled for an H100, with {sizes_in_words(self.task.outline(self.rules))}:"
        return "\n".join([NO_SPEED, heading, *feedback.resource_lines(resources)])

    def _refuse_half_precision(self, program: str) -> None:
        """Refuse a program that names a 16-bit float, if only the interpreter could have caught such a cast.

        On a GPU, the tolerance that TF32 needs would hide it.
        """
        if self.task.only_interpreter_sees_casts:
            found = _HALF_PRECISION.search(ast.unparse(ast.parse(program)))
            if found:
                raise Invalid(f"The program uses {found[0].strip('.(')}, but this task allows only TF32.")

    def _start_rival(self, context: Context) -> Runner:
        """Start what the program is timed against. If that is PyTorch, first find its fastest style."""
        task = self.task
        if self.rival_program is not None:
            is_reference = task.is_reference(self.rival_program)
            return self._start(context, None if is_reference else self.rival_program)
        rival = self.baseline.start(context)
        for full in task.full_sizes(context.device):
            if task.source_at(full) not in self.baseline.times:
                self.baseline.time_styles(rival, task.case(full, context.device))
        return rival

    def _program(self, context: Context) -> str | None:
        """Return the candidate's source, or None if it is the task's own reference, which has no rules."""
        source = context.files["program.py"]
        return None if self.task.is_reference(source) else source

    def _start(self, context: Context, program: str | None, mode: Mode = "interpret") -> Runner:
        """Start a program, or the reference. `mode` says what its launches do if there is no GPU."""
        rules = self.rules
        if context.device == "cuda":
            mode = "native"
            rules = replace(rules, gpu_follows=False)
        if program is None:
            return Runner(context, None, mode, rules)
        files = {**self.task.helper_files, "program.py": program}
        built = self._built_extensions.get(program) if mode == "native" else None
        return Runner(context, files, mode, rules, built)

    def _all_variants(self) -> list[str]:
        """Return the plain variant, for the first call, and then all of the variants in a secret order."""
        variants = self.task.variants
        return [PLAIN, *secret_random.sample(variants, len(variants))]


def _remember(memory: dict[str, Any], program: str, value: Any) -> None:
    """Store a value for a program, and forget the oldest if there are too many."""
    memory[program] = value
    if len(memory) > REMEMBERED_PROGRAMS:
        del memory[next(iter(memory))]


def _names_in(tree: ast.AST) -> set[str]:
    """Return the names of all definitions, variables, attributes and modules that a program mentions."""
    names = set()
    for node in ast.walk(tree):
        for field in ("name", "id", "attr", "module"):
            name = getattr(node, field, None)
            if name is not None:
                names.add(str(name))
    return names
