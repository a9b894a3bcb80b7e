"""Compare evolve's default search with OpenEvolve's, with one model and an equal number of calls.

    python benchmarks/against_openevolve.py evolve --model NAME --api-base URL --out runs/peer
    python benchmarks/against_openevolve.py openevolve --model NAME --api-base URL --out runs/peer
    python benchmarks/against_openevolve.py report --out runs/peer

An arm runs on the tasks in `openevolve_tasks/`, one call at a time. Its calls pass through a relay, which
counts them and their tokens, whatever they are for, and sends OPENAI_API_KEY with them if that is set.
Every program is then scored again by `evolve check`. A run that has its result is not made again.

OpenEvolve runs the model's code with no sandbox. It keeps its defaults, except for three limits that a
capable model would run into: on the time of a call, the tokens of a reply, and the length of a program.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import workload
import yaml
from engine import PEER

import evolve

TASKS = Path(__file__).parent / "openevolve_tasks"
LONGEST_CALL = 3600  # seconds
MOST_TOKENS = 32_000
# Once the calls are used up, an engine that asks for more gets this, which makes no program.
NO_ANSWER = {
    "id": "none",
    "object": "chat.completion",
    "created": 0,
    "model": "none",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "None."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
}


def forward(request: dict, api_base: str) -> dict:
    """Return the model's whole reply to a request."""
    unstreamed = {name: value for name, value in request.items() if not name.startswith("stream")}
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("OPENAI_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    sent = Request(f"{api_base.rstrip('/')}/chat/completions", json.dumps(unstreamed).encode(), headers)
    with urlopen(sent, timeout=LONGEST_CALL) as response:
        return json.load(response)


@contextmanager
def relay(api_base: str, limit: int, calls: list[dict]) -> Iterator[str]:
    """Serve an endpoint that passes on `limit` calls, one at a time, and adds each to `calls`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = NO_ANSWER
            if len(calls) < limit:
                try:
                    reply = forward(request, api_base)
                except HTTPError as error:
                    self.answer(error.code, "application/json", error.read())
                    return
                text = reply["choices"][0]["message"]["content"] or ""
                calls.append({"messages": request["messages"], "reply": text, "usage": reply["usage"]})
            if request.get("stream"):
                self.answer(200, "text/event-stream", workload.stream(reply))
            else:
                self.answer(200, "application/json", json.dumps(reply).encode())

        def answer(self, status: int, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *words: object) -> None:
            """Keep the requests out of the report."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def run_logged(command: list[object], folder: Path) -> None:
    """Run an engine, which gets no key, and keep what it prints."""
    environment = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    with (folder / "log.txt").open("w") as log:
        done = subprocess.run(list(map(str, command)), cwd=folder, stdout=log, stderr=log, env=environment)
    if done.returncode:
        print(f"The engine ended with status {done.returncode}; see {log.name}.", flush=True)


def ours(task: Path, folder: Path, endpoint: str, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Run evolve, and return each reply that made a program, with that program."""
    flags = ["--model", f"openai/{options.model}", "--api-base", endpoint, "--concurrency", 1, "--workers", 1]
    flags += ["--attempts", options.calls, "--seed", options.seed, "--max-tokens", MOST_TOKENS]
    flags += ["--request-timeout", LONGEST_CALL, "--out", folder / "run"]
    run_logged([sys.executable, "-m", "evolve", "run", task, *flags], folder)
    attempts = evolve.load(folder / "run").attempts()
    return [(attempt.reply, attempt.source) for attempt in attempts if attempt.reply and attempt.source]


def theirs(task: Path, folder: Path, endpoint: str, options: argparse.Namespace) -> list[tuple[str, str]]:
    """Run OpenEvolve, and return each reply that made a program, with that program."""
    peer = options.peer.absolute()
    if not peer.exists():
        subprocess.run([sys.executable, "-m", "venv", peer], check=True)
        subprocess.run([peer / "bin/pip", "install", "--quiet", PEER], check=True)
    trace = folder / "trace.jsonl"
    config = yaml.safe_load((task / "config.yaml").read_text()) | {
        "random_seed": options.seed,
        "max_code_length": 10 * MOST_TOKENS,
        "evolution_trace": {"enabled": True, "include_code": True, "output_path": str(trace)},
        "llm": {
            "api_base": endpoint,
            "api_key": "none",
            "models": [{"name": options.model, "weight": 1.0}],
            "timeout": LONGEST_CALL,
            "max_tokens": MOST_TOKENS,
        },
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    files = [task / "initial_program.py", task / "evaluator.py"]
    flags = ["-c", "config.yaml", "-i", options.calls, "-o", "run"]
    run_logged([peer / "bin/openevolve-run", *files, *flags], folder)
    steps = map(json.loads, trace.read_text().splitlines()) if trace.exists() else []
    return [(step["llm_response"], step["child_code"]) for step in steps]


ARMS = {"evolve": ours, "openevolve": theirs}


def score(task: Path, program: Path) -> float:
    """Return a program's score from the task's evaluator. As there, one that fails scores zero."""
    command = [sys.executable, "-m", "evolve", "check", task, program, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return (json.loads(done.stdout)["score"] or 0.0) if done.stdout else 0.0


def steps_of(task: Path, folder: Path, calls: list[dict], made: list[tuple[str, str]]) -> list[dict]:
    """Return the best score and the tokens so far, before the first call and after each one."""
    steps = [{"best": score(task, task / "initial_program.py"), "input_tokens": 0, "output_tokens": 0}]
    for number, call in enumerate(calls, 1):
        step = dict(steps[-1], score=None)
        step["input_tokens"] += call["usage"]["prompt_tokens"]
        step["output_tokens"] += call["usage"]["completion_tokens"]
        # OpenEvolve may log two programs in another order than that of their calls.
        replies = [reply.strip() for reply, _ in made]
        if call["reply"].strip() in replies:
            program = folder / f"call_{number}.py"
            program.write_text(made.pop(replies.index(call["reply"].strip()))[1])
            step["score"] = score(task, program)
            step["best"] = max(step["best"], step["score"])
        steps.append(step)
    if made:
        raise SystemExit(f"In {folder}, {len(made)} programs came from no call that the relay saw.")
    return steps


def run(task: Path, options: argparse.Namespace) -> None:
    """Run the arm on one task, and write its calls and its result."""
    folder = options.out.absolute() / task.name / options.arm / str(options.seed)
    if (folder / "result.json").exists():
        return
    if folder.exists():
        raise SystemExit(f"{folder} holds a run that did not end; move it away, or give another --seed.")
    # Each engine gets a copy, so that neither leaves files in the task.
    task = shutil.copytree(task, folder / task.name)
    calls: list[dict] = []
    try:
        with relay(options.api_base, options.calls, calls) as endpoint:
            made = ARMS[options.arm](task, folder, endpoint, options)
    finally:
        (folder / "calls.json").write_text(json.dumps(calls, indent=1))
    if len(calls) < options.calls:
        raise SystemExit(f"Only {len(calls)} of {options.calls} calls were answered; see {folder}/log.txt.")
    (folder / "result.json").write_text(json.dumps(steps_of(task, folder, calls, made), indent=1))


def report(folder: Path) -> None:
    """Print each arm's median best score after each call, and how soon evolve reached OpenEvolve's last."""
    medians = {}
    for arm in ARMS:
        runs = [json.loads(file.read_text()) for file in sorted(folder.glob(f"{arm}/*/result.json"))]
        if not runs:
            continue
        by_call = list(zip(*runs, strict=True))
        medians[arm] = [statistics.median(step["best"] for step in steps) for steps in by_call]
        read = statistics.median(step["input_tokens"] for step in by_call[-1])
        written = statistics.median(step["output_tokens"] for step in by_call[-1])
        finals = ", ".join(f"{step['best']:.4g}" for step in by_call[-1])
        print(f"{folder.name}, {arm}: {read:,.0f} tokens in and {written:,.0f} out; each run's end: {finals}")
        print("  the seed, and after each call:", *(f"{best:.4g}" for best in medians[arm]))
    if len(medians) == len(ARMS):
        goal = medians["openevolve"][-1]
        reached = [calls for calls, best in enumerate(medians["evolve"]) if best >= goal]
        verdict = f"reached it after {reached[0]} calls" if reached else "did not reach it"
        print(f"{folder.name}: OpenEvolve ended at {goal:.4g}, and evolve {verdict}.")


def main() -> None:
    names = sorted(task.parent.name for task in TASKS.glob("*/evaluator.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arm", choices=[*ARMS, "report"])
    parser.add_argument("--model", help="the model's name at the endpoint")
    parser.add_argument("--api-base")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--calls", type=int, default=12)
    parser.add_argument("--tasks", nargs="+", choices=names, default=names)
    parser.add_argument("--seed", type=int, default=1, help="each random seed is one more repeat")
    parser.add_argument("--peer", type=Path, default=Path("build/openevolve"), help="OpenEvolve's venv")
    options = parser.parse_args()
    if options.arm != "report" and not (options.model and options.api_base):
        parser.error("an arm needs --model and --api-base")
    for name in options.tasks:
        if options.arm != "report":
            run(TASKS / name, options)
        report(options.out / name)


if __name__ == "__main__":
    main()
