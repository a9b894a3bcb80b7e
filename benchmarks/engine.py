"""Compare evolve's speed with OpenEvolve's, on one scripted model on loopback.

Run it with `python benchmarks/engine.py`. It installs OpenEvolve into `build/openevolve`, unless --peer names
an environment that has it. A rate is taken at the model, from the arrivals of its requests, so start-up is
left out for both. The engines take turns, so that drift in the machine falls on both.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import workload

PEER = "openevolve==0.4.1"
EVALUATOR = """\
import runpy

def evaluate(path):
    return {"combined_score": runpy.run_path(path)["run"]()}
"""


def ours(
    model: str, folder: Path, endpoint: str, attempts: int, in_flight: int | None, peer: Path
) -> list[object]:
    flags = ["--model", model, "--api-base", endpoint, "--price", "1,1", "--operators", "diff"]
    flags += ["--attempts", attempts, "--notes-every", 0, "--out", folder / "run"]
    flags += ["--concurrency", in_flight] if in_flight else []
    return [sys.executable, "-m", "evolve", "run", workload.write_problem(folder / "problem"), *flags]


def ours_with_params(folder: Path, *arguments) -> list[object]:
    """Run a listed model that has `params`, so that LiteLLM's own client makes every call."""
    (folder / "models.toml").write_text('[models."openai/gpt-4o"]\nparams = { user = "benchmark" }\n')
    return [*ours("openai/gpt-4o", folder, *arguments), "--config", folder / "models.toml"]


def theirs(folder: Path, endpoint: str, attempts: int, in_flight: int | None, peer: Path) -> list[object]:
    """Run OpenEvolve with its defaults, except that it gets these workers and no cascade of stages."""
    config = {
        "llm": {"api_base": endpoint, "api_key": "none", "models": [{"name": "scripted", "weight": 1.0}]},
        "evaluator": {"parallel_evaluations": in_flight or os.cpu_count(), "cascade_evaluation": False},
    }
    for name, text in {
        "seed.py": workload.SEED,
        "evaluator.py": EVALUATOR,
        "c.yaml": json.dumps(config),
    }.items():
        (folder / name).write_text(text)
    return [
        peer / "bin/openevolve-run",
        "seed.py",
        "evaluator.py",
        "-c",
        "c.yaml",
        "-i",
        attempts,
        "-o",
        "run",
    ]


# LiteLLM writes the first request to a model that it lists, and evolve repeats that with each new prompt.
ENGINES = {
    "evolve, self-served": partial(ours, "openai/scripted"),
    "evolve, listed": partial(ours, "openai/gpt-4o"),
    "evolve, LiteLLM's client": ours_with_params,
    PEER: theirs,
}


def rate(engine, attempts: int, delay: float, in_flight: int | None, peer: Path) -> float:
    with tempfile.TemporaryDirectory() as folder, workload.model(delay) as endpoint:
        command = list(map(str, engine(Path(folder), endpoint, attempts, in_flight, peer)))
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        # The first wave of requests did not have to wait for a reply.
        times = workload.arrivals(endpoint)[in_flight or 0 :]
        if done.returncode or len(times) < attempts / 2:
            raise SystemExit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
        if engine is not theirs and f"{attempts} scored" not in done.stdout:
            raise SystemExit(f"Not every attempt was scored:\n{done.stdout}")
    # Requests come in waves, so each is compared with the one at the same place in the last wave.
    wave = in_flight or 1
    return (len(times) - wave) / (statistics.fmean(times[-wave:]) - statistics.fmean(times[:wave]))


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, default=Path("build/openevolve"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--attempts", type=int, default=2000, help="with instant replies")
    parser.add_argument("--slow-attempts", type=int, default=640, help="with replies of one second")
    options = parser.parse_args()
    if not (peer := options.peer.absolute()).exists():
        subprocess.run([sys.executable, "-m", "venv", peer], check=True)
        subprocess.run([peer / "bin/pip", "install", "--quiet", PEER], check=True)
    cases = (
        ("Attempts a second, instant replies", options.attempts, 0, None, 1, ".1f"),
        ("Share of the ideal rate, 1 s replies, 32 in flight", options.slow_attempts, 1, 32, 32, ".1%"),
    )
    for title, attempts, delay, in_flight, ideal, form in (case for case in cases if case[1]):
        rates = {name: [] for name in ENGINES}
        for _ in range(options.repeats):
            for name, engine in ENGINES.items():
                rates[name].append(rate(engine, attempts, delay, in_flight, peer) / ideal)
        print(f"{title}; median (range) of {options.repeats} runs of {attempts}")
        for name, values in rates.items():
            ratios = [own / other for own, other in zip(values, rates[PEER], strict=True)]
            print(f"  {name:26}{spread(values, form):28}ratio {spread(ratios, '.2f')}", flush=True)


if __name__ == "__main__":
    main()
