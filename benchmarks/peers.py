"""Compare a seed's score under `evolve check` with its score under the peer that it was written for.

Each peer is installed from PyPI in an environment of its own:

    python benchmarks/peers.py --openevolve ENV/bin/python --shinka ENV/bin/python \\
        --skydiscover ENV/bin/python [TASK...]
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from evolve.tasks import discovery
from evolve.tasks.peers.layout import recognise

ROOT = Path(__file__).parents[1]
TASKS = [
    *sorted((ROOT / "tests/data/peers").iterdir()),
    *sorted((ROOT / "benchmarks/openevolve_tasks").iterdir()),
]
# Each peer's own way of scoring a program, which needs no model.
SCORING = {
    "openevolve": """
import asyncio, os, sys
from openevolve.config import load_config
from openevolve.evaluator import Evaluator
from openevolve.utils.metrics_utils import get_fitness_score
config, program = load_config("config.yaml"), sys.argv[1]
evaluator = Evaluator(config.evaluator, "evaluator.py", suffix=os.path.splitext(program)[1])
metrics = asyncio.run(evaluator.evaluate_program(open(program).read()))
print(get_fitness_score(metrics, config.database.feature_dimensions))
""",
    "shinka": """
import os, sys
from shinka.launch import JobScheduler, LocalJobConfig
scheduler = JobScheduler("local", LocalJobConfig(eval_program_path="evaluate.py"), verbose=False)
results, _ = scheduler.run(sys.argv[1], os.path.abspath("results"))
assert results["correct"]["correct"], results
print(results["metrics"]["combined_score"])
""",
    # SkyDiscover's release has no runner for evaluate.sh, so this calls the script's evaluator.py instead.
    "skydiscover": """
import asyncio, os, sys
from skydiscover.config import Config, load_config
from skydiscover.evaluation.evaluator import Evaluator
config = load_config("config.yaml") if os.path.exists("config.yaml") else Config()
evaluator = Evaluator(config.evaluator, "evaluator/evaluator.py")
result = asyncio.run(evaluator.evaluate_program(open(sys.argv[1]).read()))
print(result.metrics["combined_score"])
""",
}


def output(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for peer in SCORING:
        parser.add_argument(f"--{peer}", required=True, metavar="PYTHON")
    parser.add_argument("tasks", nargs="*", type=Path, default=TASKS)
    given, differing = parser.parse_args(), 0
    print(f"{'task':24}{'peer':>22}{'evolve':>22}")
    for task in given.tasks:
        peer = discovery.find(task).kind
        layout, _ = recognise(task)
        checked = output(sys.executable, "-m", "evolve", "check", task, "--json")
        ours = json.loads(checked.stdout)["score"]
        where = "together" if "Open to tampering" in checked.stderr else "apart"
        with tempfile.TemporaryDirectory() as temporary:  # A peer lets an evaluator write in its folder.
            copy, python = (
                shutil.copytree(task, Path(temporary, "task")),
                Path(getattr(given, peer)).absolute(),
            )
            theirs = float(
                output(python, "-c", SCORING[peer], layout.initial_program(copy), cwd=copy).stdout.split()[-1]
            )
        differing += not (same := math.isclose(ours, theirs, rel_tol=1e-12))
        print(f"{task.name:24}{theirs!r:>22}{ours!r:>22}  {'same' if same else 'DIFFERENT'}, {where}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
