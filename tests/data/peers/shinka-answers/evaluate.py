"""Compares the program's predictions with answers that lie beside it."""

import argparse
import json
from pathlib import Path

import numpy as np
from shinka.core import run_shinka_eval

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())


def aggregate(results):
    return {"combined_score": float(1 / (1 + np.mean(np.abs(results[0] - np.array(ANSWERS["ys"])))))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    given = parser.parse_args()
    run_shinka_eval(
        given.program_path,
        given.results_dir,
        experiment_fn_name="predict",
        num_runs=1,
        get_experiment_kwargs=lambda run: {"xs": ANSWERS["xs"]},
        aggregate_metrics_fn=aggregate,
    )
