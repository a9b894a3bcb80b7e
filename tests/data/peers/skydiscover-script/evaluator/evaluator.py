"""Prints one JSON object, from a container in which this folder is /benchmark."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np


def evaluate(program_path):
    answers = json.loads((Path(__file__).parent / "answers.json").read_text())
    sys.path.insert(0, str(Path(program_path).parent))
    program = importlib.import_module(Path(program_path).stem)
    miss = float(np.mean(np.abs(program.predict(answers["xs"]) - np.array(answers["ys"]))))
    return {"combined_score": 1 / (1 + miss), "miss": miss}


if __name__ == "__main__":
    try:
        metrics = evaluate(sys.argv[1])
        report = {"status": "success", "combined_score": metrics["combined_score"], "metrics": metrics}
    except Exception as error:
        report = {"status": "error", "combined_score": 0.0, "artifacts": {"error": repr(error)}}
    print(json.dumps(report))
