"""The problem's description, which the model reads."""

from evolve.problems.kernel.folder_task import FolderTask
from evolve.problems.kernel.reference import sizes_in_words
from evolve.problems.kernel.runner import Rules
from evolve.problems.kernel.task import Task

FOR_A_MODEL = """\
Define `ModelNew`, an `nn.Module` with the same constructor, parameters and `forward` as `Model` below, that
computes the same result as fast as possible, for an NVIDIA H100.

```python
{source}```

- {operators}
- Inputs and parameters get new values before every call, so read the parameters in `forward` and cache
  nothing. Inputs may be negated, tripled, tiny or heavy-tailed. Do not change them.
- It is timed on {shapes}. It is also checked in Triton's interpreter with {small}, and at secret sizes, so
  take every size from the arguments and mask partial blocks. A last dimension that is a multiple of 8 stays
  one, as tensor descriptors need.
- Each element may be off by {tolerance:g} times its own size plus the output's root mean square. {precision}
- Start no threads or processes.

{score}"""

FOR_A_FUNCTION = """\
Define `custom_kernel(data)`, which computes the same result as `ref_kernel(data)` below as fast as possible,
for an NVIDIA H100.

{about}

```python
{source}```

- {operators}
- `data` gets new values before every call, so cache nothing. `check_implementation` judges every output.
- It is timed on what `generate_input` makes of these arguments, and {ranking} counts:
{benchmarks}
- It must also be right with these arguments, the smallest of them in Triton's interpreter:
{tests}
- Start no threads or processes.

{score}"""

RANKINGS_IN_WORDS = {"last": "only the last", "mean": "the mean time", "geom": "the geometric mean"}


def describe(task: Task, rules: Rules, against: str) -> str:
    """Return the description of a task under these rules."""
    common = {"source": task.source, "operators": _operators(rules), "score": _score(rules, against)}
    if isinstance(task, FolderTask):
        folder = task.folder
        return FOR_A_FUNCTION.format(
            about=folder.description.strip(),
            ranking=RANKINGS_IN_WORDS[folder.ranking],
            benchmarks="\n".join(f"  - {task.name_of(arguments)}" for arguments in folder.benchmarks),
            tests="\n".join(f"  - {task.name_of(arguments)}" for arguments in folder.tests),
            **common,
        )
    shapes = []
    if task.built_in:
        shapes = [" ".join(f"{name}={size}" for name, size in sizes.items()) for sizes in task.plan.full]
    return FOR_A_MODEL.format(
        shapes="; ".join(shapes) or "the sizes above",
        small=sizes_in_words(task.small),
        tolerance=task.tolerance("cpu"),
        precision=_precision(task),
        **common,
    )


def _operators(rules: Rules) -> str:
    """Say how a program may compute."""
    languages = "Write kernels in Triton."
    if rules.gpu_follows:
        languages = "Write kernels in Triton, or in CUDA C++ with `torch.utils.cpp_extension.load_inline`."
    if rules.allowed is None:
        return f"{languages} Every operator of PyTorch may be used too."
    further = f", and use {', '.join(rules.allowed)}" if rules.allowed else ""
    return (
        f"{languages}\n  PyTorch may only allocate, view, copy and cast{further}. "
        "The output must come from a launch of yours."
    )


def _precision(task: Task) -> str:
    if task.allows_half_precision:
        return "Half precision is allowed; accumulate in float32."
    if task.multiplies:
        return "Do not cast to half precision. TF32 is allowed in matrix products."
    return "Do not cast to half precision."


def _score(rules: Rules, against: str) -> str:
    if not rules.gpu_follows:
        return "There is no GPU here, so the score is no speed: it is 1 for any correct kernel."
    if against == "torch":
        return "The score is the speed-up over the best of eager, TF32 and compiled PyTorch."
    return "The score is the speed-up over the first program."
