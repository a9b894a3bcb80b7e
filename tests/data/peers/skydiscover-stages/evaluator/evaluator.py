"""The seed's 0.4 reaches SkyDiscover's first threshold but not OpenEvolve's, and there is no third stage."""

import json
from pathlib import Path

import numpy as np
from skydiscover.evaluation.evaluation_result import EvaluationResult

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())


def evaluate_stage1(program_path):
    names = {}
    exec(Path(program_path).read_text(), names)
    miss = np.mean(np.abs(names["predict"](ANSWERS["xs"]) - np.array(ANSWERS["ys"])))
    return {"combined_score": float(1 / (1 + miss))}


def evaluate_stage2(program_path):
    return EvaluationResult({"combined_score": 1 + evaluate_stage1(program_path)["combined_score"]})


def evaluate_stage3(program_path):
    return {"combined_score": 100.0}


evaluate = evaluate_stage2
