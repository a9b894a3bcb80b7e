"""Run GEPA on the job in a JSON file. `compare.py` starts this with the Python of GEPA's own environment.

GEPA keeps its defaults and its default adapter. Its metric is the one that evolve's arm has, and its
feedback also states the rules that evolve's proposer reads in the problem's description.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import gepa
from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult

job = json.loads(Path(sys.argv[1]).read_text())


def chat(role: str, messages: list[dict]) -> str:
    """Return the reply of the "task" model or of the "proposer". The call has no time limit."""
    body = json.dumps({"model": role, "messages": messages}).encode()
    request = Request(f"{job['endpoint']}/chat/completions", body, {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def reflect(prompt: str) -> str:
    return chat("proposer", [{"role": "user", "content": prompt}])


def grade(example: dict, reply: str) -> EvaluationResult:
    is_right = reply == example["answer"]
    verdict = "The reply is right." if is_right else f"The reply is wrong: it should be {example['answer']}."
    return EvaluationResult(float(is_right), f"{verdict} {job['rules']}")


class SideBySide(DefaultAdapter):
    """Sends a batch's calls together, as GEPA does when it calls a model through LiteLLM."""

    def __init__(self) -> None:
        self.replies: dict[str, str] = {}
        super().__init__(lambda messages: self.replies[messages[-1]["content"]], grade)

    def evaluate(self, batch, candidate, capture_traces=False):
        system = {"role": "system", "content": candidate["prompt"]}
        inputs = [example["input"] for example in batch]
        with ThreadPoolExecutor(16) as pool:
            replies = pool.map(lambda text: chat("task", [system, {"role": "user", "content": text}]), inputs)
            self.replies = dict(zip(inputs, replies, strict=True))
        return super().evaluate(batch, candidate, capture_traces)


def has_no_calls_left(state: object) -> bool:
    with urlopen(job["endpoint"]) as response:
        return json.load(response)["used_up"]


result = gepa.optimize(
    seed_candidate={"prompt": job["seed_prompt"]},
    trainset=job["shown"],
    valset=job["validation"],
    adapter=SideBySide(),
    reflection_lm=reflect,
    stop_callbacks=has_no_calls_left,
    seed=job["random_seed"],
)
Path(job["winner"]).write_text(result.best_candidate["prompt"])
