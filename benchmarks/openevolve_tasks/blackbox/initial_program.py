# EVOLVE-BLOCK-START
import numpy as np


def minimise(function, dimensions, budget, rng):
    """Take random steps of one size, and keep those that help."""
    best = np.zeros(dimensions)
    lowest = function(best)
    for _ in range(budget - 1):
        point = np.clip(best + 0.5 * rng.standard_normal(dimensions), -5, 5)
        value = function(point)
        if value < lowest:
            best = point
            lowest = value


# EVOLVE-BLOCK-END
