"""The cheap problems on which `benchmarks/policies.py` compares policies.

A program is a list of numbers. The scorer reads that list from the source and runs nothing, which saves the
two thirds of an attempt's time that a sandbox would take.
"""

import ast

import landscapes

from evolve import Problem

ON_INTEGERS = ("traps", "plateaus", "chain")
NOISE = {"hill": 0.1, "ripples": 0.03}  # These are the standard deviations of one measurement.
DESCRIPTION = "Make `point` return the list of plain numbers that scores highest."


def numbers(context):
    [source] = context.files.values()
    return ast.literal_eval(source.partition("return ")[2])


def problem(kind: str = "bowl", objectives: bool = False) -> Problem:
    """Return the problem of this kind. With `objectives`, `tradeoff` declares its second objective."""
    landscape = getattr(landscapes, kind)

    def exact(candidate, rng, context):
        return landscape(numbers(context), instance=int(rng.integers(2**32)))

    def truth(candidate, rng, context):
        return landscape(numbers(context))

    def noisy(candidate, rng, context):
        return truth(candidate, rng, context) + rng.normal(0, NOISE[kind])

    if kind in NOISE:
        return Problem(DESCRIPTION, seed="floats.py", score=noisy, noisy=True, holdout=truth, best_known=1)
    seed = "integers.py" if kind in ON_INTEGERS else "floats.py"
    declared = {"other": "max"} if objectives else {}
    return Problem(DESCRIPTION, seed=seed, score=exact, best_known=1, objectives=declared)
