"""Time an evaluation of each seed in openevolve_tasks/, with the stand-in and without it.

python benchmarks/stand_in.py
"""

import asyncio
import os
from pathlib import Path

from evolve.evaluators.pool import Pool
from evolve.tasks import discovery

TASKS = Path(__file__).parent / "openevolve_tasks"
TURNS = 3


async def least_seconds(task):
    """Return the shortest evaluation together with the evaluator, and the shortest apart from it."""
    origin = discovery.find(task)
    async with Pool(origin, {"split": False}) as together, Pool(origin, {}) as apart:
        assert not apart.spec.tampering, apart.spec.tampering
        seconds = {together: [], apart: []}
        for _ in range(TURNS):
            for pool, times in seconds.items():
                times.append((await pool.evaluate(pool.spec.seed_files, "score", [1, 2, 3])).seconds)
        return min(seconds[together]), min(seconds[apart])


if __name__ == "__main__":
    print("| Task | Together (s) | Apart (s) | Load average |\n|---|---|---|---|")
    for task in sorted(TASKS.iterdir()):
        together, apart = asyncio.run(least_seconds(task))
        print(f"| `{task.name}` | {together:.2f} | {apart:.2f} | {os.getloadavg()[0]:.0f} |")
