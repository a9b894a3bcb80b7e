"""The built-in tasks, and the sizes at which each is checked and timed.

Each task is a file in `tasks/`, with a seed of the same name in `seeds/`. The sizes that are given here
replace the constants of the same names in the task's file.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Plan:
    """How a task is checked and timed.

    Attributes:
        small: Sizes that are small enough for Triton's interpreter.
        free: The names of the sizes that also take secret values, which leave partial blocks.
        full: The sets of sizes that are timed. The score is the geometric mean over them.
        tolerance: The relative error that is allowed, or None if it follows from the tensors' dtypes.
        operations: Takes the sizes, and counts the arithmetic operations that no method can avoid.
            They set the least time that the hardware allows.
        counts_all: Whether that count is near what a good kernel does. If not, the roofline takes the
            reference's count.
        reads_all: Whether every byte of the inputs is needed for the answer.
    """

    small: Sizes
    free: tuple[str, ...]
    full: tuple[Sizes, ...] = ({},)
    tolerance: float | None = None
    operations: Callable[..., int] = lambda **sizes: 0
    counts_all: bool = False
    reads_all: bool = True


PLANS = {
    "softmax": Plan(small={"rows": 6, "columns": 2560}, free=("rows", "columns")),
    "layernorm": Plan(small={"rows": 8, "features": 1536}, free=("rows", "features")),
    "matmul": Plan(
        small={"rows": 144, "inputs": 96, "outputs": 160},
        free=("rows", "inputs", "outputs"),
        operations=lambda rows, inputs, outputs: 2 * rows * inputs * outputs,
        counts_all=True,
    ),
    "attention": Plan(
        small={"batch": 2, "heads": 2, "length": 160},
        free=("heads", "length"),
        operations=lambda batch, heads, length, width: 2 * batch * heads * length**2 * width,
        counts_all=True,
    ),
    "trimul": Plan(
        small={"batch": 2, "length": 16, "channels": 48, "hidden": 16, "masked": 1},
        free=("length",),
        full=(
            {"batch": 2, "length": 256, "channels": 128, "masked": 0},
            {"batch": 1, "length": 768, "channels": 128, "masked": 0},
            {"batch": 2, "length": 256, "channels": 384, "masked": 1},
            {"batch": 1, "length": 512, "channels": 128, "masked": 0},
            {"batch": 1, "length": 1024, "channels": 128, "masked": 0},
            {"batch": 1, "length": 768, "channels": 384, "masked": 1},
            {"batch": 1, "length": 1024, "channels": 384, "masked": 0},
        ),
        tolerance=2e-2,
        # This counts only the two projections that are needed whatever the mask is.
        operations=lambda batch, length, channels, hidden, masked: 4 * batch * length**2 * channels * hidden,
    ),
}
