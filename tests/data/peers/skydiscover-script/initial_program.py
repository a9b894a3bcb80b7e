# EVOLVE-BLOCK-START
import numpy as np


def predict(xs):
    return 2.0 * np.asarray(xs)


# EVOLVE-BLOCK-END
