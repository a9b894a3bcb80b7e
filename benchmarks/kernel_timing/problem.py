"""Measure the problem `kernel` itself: its clock against Triton's `do_bench`, or its peak of GPU memory.

    evolve check benchmarks/kernel_timing --set part=clock
    evolve check benchmarks/kernel_timing --set part=memory

`make gpu-check` runs both. With `device=cpu` they only show that this file runs.
"""

import runpy
import tempfile
import threading
from pathlib import Path

import evolve.problems.kernel.problem as kernel
from evolve import Problem
from evolve.problems.kernel.sizes import resize

SHORT = {"rows": 2304, "columns": 8192}  # An H100 needs 50 µs to move these bytes.
HUGE = {"rows": 32768, "columns": 65535}  # This is as large as task 39 of KernelBench's first level.


class WithProgram:
    """A context whose candidate is another program."""

    def __init__(self, context, program: Path) -> None:
        self._context = context
        self.files = {"program.py": program.read_text()}

    def __getattr__(self, name: str):
        return getattr(self._context, name)


def softmax_at(sizes: dict[str, int], folder: str) -> Path:
    path = Path(folder, "softmax.py")
    path.write_text(resize((kernel.HERE / "tasks/softmax.py").read_text(), sizes))
    return path


def our_result(context, task: str | Path, seed: Path, trials: int) -> dict:
    """Score a seed as a campaign would. The rival is a built-in task's seed, or else eager PyTorch."""
    built = kernel.problem(str(task), context.device, against="seed")
    return built.score(None, None, WithProgram(context, seed), trials=trials)


def do_bench_microseconds(task: Path, seed: Path | None) -> float:
    """Return Triton's median time for a seed, or for the task's own model."""
    import torch
    from triton.testing import do_bench

    defined = runpy.run_path(str(task))
    model_class = runpy.run_path(str(seed))["ModelNew"] if seed else defined["Model"]
    with torch.device("cuda"), torch.no_grad():
        model = model_class(*defined["get_init_inputs"]())
        inputs = defined["get_inputs"]()
    with torch.no_grad():
        return 1000 * do_bench(lambda: model(*inputs), return_mode="median")


def clock(candidate, rng, context):
    """Score the largest relative difference between the two clocks."""
    on_gpu = context.device == "cuda"
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        short = softmax_at(SHORT, folder)
        for name in ("softmax", "layernorm", "matmul", "short_softmax"):
            is_short = name == "short_softmax"
            task = short if is_short else kernel.HERE / f"tasks/{name}.py"
            seed = kernel.HERE / "seeds" / task.name
            ours = our_result(context, short if is_short else name, seed, kernel.TRIALS if on_gpu else 1)
            if on_gpu:
                times[name] = (ours["microseconds"], do_bench_microseconds(task, seed))
            if on_gpu and is_short:
                times["short_eager"] = (ours["baseline_microseconds"], do_bench_microseconds(task, None))
    result = {"score": max((abs(ours / theirs - 1) for ours, theirs in times.values()), default=0)}
    for name, (ours, theirs) in times.items():
        result |= {f"{name}_microseconds": ours, f"{name}_by_do_bench": theirs}
    return result


def memory(candidate, rng, context):
    """Score the most GiB that all processes together hold on the GPU."""
    import torch

    used = [0]
    done = threading.Event()

    def watch() -> None:
        while context.device == "cuda" and not done.wait(0.02):
            free, total = torch.cuda.mem_get_info()
            used.append(total - free)

    threading.Thread(target=watch, daemon=True).start()
    try:
        with tempfile.TemporaryDirectory() as folder:
            ours = our_result(context, softmax_at(HUGE, folder), kernel.HERE / "seeds/softmax.py", trials=2)
    finally:
        done.set()
    return {"score": max(used) / 2**30, "feedback": ours["feedback"]}


def problem(part: str = "clock", device: str = kernel.DEVICE) -> Problem:
    return Problem(
        __doc__,
        seed="seed.py",
        score={"clock": clock, "memory": memory}[part],
        minimize=True,
        gpus=int(device == "cuda"),
        exclusive=True,
        timeout=300,
        preload=["torch"],
        limits={"memory": "32 GiB"},
    )
