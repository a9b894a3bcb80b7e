"""Write GPU kernels that beat PyTorch, for a built-in task, a KernelBench file or a GPU MODE folder."""

import ast
import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from evolve import Fault, Problem, Stage, UsageError
from evolve.problems.kernel import folders
from evolve.problems.kernel.catalogue import PLANS

if TYPE_CHECKING:
    from evolve.problems.kernel.stages import KernelScorer

HERE = Path(__file__).parent
DEVICE = "cuda" if os.path.exists("/dev/nvidiactl") else "cpu"

# The fewest timed calls that a program gets at each size.
TRIALS = 20
CONFIRMING_TRIALS = 60
CPU_TRIALS = 3


def problem(task: str = "softmax", device: str = DEVICE, allow: str = "", against: str = "torch") -> Problem:
    """Return the problem of writing a fast kernel for one task.

    `task` is the name of a built-in task, or the path of a file or a folder. `allow` names further PyTorch
    operators that a program may call, as in "linear,conv2d", or is "all". `against` says what a program is
    timed against: "torch" or "seed".
    """
    if device not in ("cpu", "cuda"):
        raise UsageError(f"The parameter device must be cpu or cuda, not {device!r}.")
    if against not in ("torch", "seed"):
        raise UsageError(f"The parameter against must be torch or seed, not {against!r}.")
    path = HERE / "tasks" / f"{task}.py" if task in PLANS else Path(task).expanduser().absolute()
    folder = folders.read(path) if folders.is_folder(path) else None
    source = "" if folder else _read_task(path, task)
    _require_packages()

    # These are imported only now, so that listing the problems needs no torch.
    import torch

    from evolve.problems.kernel.description import describe
    from evolve.problems.kernel.folder_task import FolderTask
    from evolve.problems.kernel.runner import Rules
    from evolve.problems.kernel.stages import KernelScorer
    from evolve.problems.kernel.task import Task

    torch.set_num_threads(1)  # The scorer's work on the CPU is small, and idle threads spin.
    on_gpu = device == "cuda"
    if folder:
        # These are the rules of GPU MODE's leaderboards.
        allowed = _allowed_operators(allow or "all")
        rules = Rules("custom_kernel", allowed, may_change_inputs=True, any_float=True, gpu_follows=on_gpu)
    else:
        rules = Rules(allowed=_allowed_operators(allow), gpu_follows=on_gpu)
    loaded_task = FolderTask(folder) if folder else Task(path, source, PLANS.get(task))
    rival_program = loaded_task.seed.read_text("utf-8-sig") if against == "seed" else None
    scorer = KernelScorer(loaded_task, rules, rival_program)
    return Problem(
        describe(loaded_task, rules, against),
        seed=loaded_task.seed,
        stages=_stages(scorer, on_gpu),
        score=partial(scorer.measure_speed, trials=TRIALS if on_gpu else CPU_TRIALS),
        confirm=partial(scorer.measure_speed, trials=CONFIRMING_TRIALS) if on_gpu else None,
        noisy=on_gpu,
        gpus=1 if on_gpu else 0,
        exclusive=on_gpu,
        timeout=900 if on_gpu else 120,  # The first evaluation also compiles the baseline.
        preload=["torch"],
        limits={"memory": "32 GiB" if on_gpu else "8 GiB", "disk": "4 GiB", "result": "1 GiB"},
        version=2 if on_gpu else 1,  # In version 1, a time on a GPU included the launch in Python.
    )


def _stages(scorer: "KernelScorer", on_gpu: bool) -> list[Stage]:
    """Return the checks that a program must pass before it is timed. Only the last needs a GPU."""
    stages = [
        Stage(scorer.parse, timeout=30),
        Stage(scorer.compile, timeout=300),  # CUDA C++ with torch's headers takes a minute or more.
        Stage(scorer.interpret, timeout=120),
    ]
    if on_gpu:
        stages.append(Stage(scorer.check_on_gpu, timeout=600, gpus=1, exclusive=True))
    return stages


def _read_task(path: Path, task: str) -> str:
    """Return the source of a task's file, after checking that it is in KernelBench's format."""
    if not path.is_file():
        raise UsageError(f"The task {task!r} is neither a file, a folder nor one of {', '.join(PLANS)}.")
    try:
        source = path.read_text("utf-8-sig")
        tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"The task {path} cannot be read as Python: {error}.") from None
    names = set()
    for node in ast.walk(tree):
        names.add(getattr(node, "name", None))  # A class, a function or an import has a name.
        names.add(getattr(node, "id", None))  # A variable has an id.
    for required in ("Model", "get_inputs", "get_init_inputs"):
        if required not in names:
            raise UsageError(f"The task {path} defines no {required}, which KernelBench's format requires.")
    return source.rstrip() + "\n"


def _require_packages() -> None:
    for name in ("torch", "triton"):
        if not find_spec(name):
            raise Fault(
                f"The problem kernel needs {name}; install evolve's extra, as in pip install '.[gpu]'."
            )


def _allowed_operators(allow: str) -> list[str] | None:
    """Return the names of the ATen operators that the parameter `allow` lists, or None if it allows all."""
    import torch

    if allow.strip() == "all":
        return None
    names = [name.strip().removeprefix("aten.") for name in allow.split(",") if name.strip()]
    for name in names:
        if not hasattr(torch.ops.aten, name):
            raise UsageError(f"The parameter allow takes ATen operators, such as bmm, and {name!r} is none.")
    return names
