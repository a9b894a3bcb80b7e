"""Kill a campaign at random moments while it is steered and its scorer is mended.

    python benchmarks/steering_soak.py [--kills 50] [--seed 0]

The model is scripted. The exit status is 1 if a promise is broken.
"""

import argparse
import random
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from steering_soak import soak

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        broken, figures, seconds = soak(Path(folder), arguments.kills, random.Random(arguments.seed))
    print(f"{arguments.kills} kills. " + ", ".join(f"{name}: {count}" for name, count in figures.items()))
    print(
        f"From a command's call to its acknowledgement: median {statistics.median(seconds):.2f} s, "
        f"longest {max(seconds):.2f} s."
    )
    sys.exit("\n".join(f"Broken: {promise}" for promise in broken) or 0)
