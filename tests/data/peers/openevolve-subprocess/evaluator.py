"""Writes a script that loads the program and pickles its result, and runs that with a time limit."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SCRIPT = """
import importlib.util, pickle
import numpy as np
spec = importlib.util.spec_from_file_location("program", {program!r})
program = importlib.util.module_from_spec(spec)
spec.loader.exec_module(program)
miss = np.mean(np.abs(program.predict({xs}) - np.array({ys})))
with open({result!r}, "wb") as file:
    pickle.dump(miss, file)
"""


def evaluate(program_path):
    answers = json.loads((Path(__file__).parent / "answers.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "run.py")
        result = Path(folder, "result.pickle")
        script.write_text(SCRIPT.format(program=program_path, result=str(result), **answers))
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
        if not result.exists():
            return {"combined_score": 0.0, "error": done.stderr or "There is no result."}
        return {"combined_score": float(1 / (1 + np.abs(pickle.loads(result.read_bytes()))))}
