"""Compare the problem `prompt` with GEPA, on one generated task and with the same number of calls.

    python benchmarks/against_gepa/compare.py evolve --model NAME --api-base URL --out runs/gepa
    python benchmarks/against_gepa/compare.py gepa --model NAME --api-base URL --out runs/gepa
    python benchmarks/against_gepa/compare.py report --out runs/gepa

Each arm improves the system prompt with which a small model routes a shop's messages to four teams. The
arms have the same seed prompt, practice examples, validation examples and proposer, which is the model at
--api-base and gets OPENAI_API_KEY if that is set. An arm ends when it has used up its calls to the task model
or to the proposer. Its winner and the seed are then scored on held-out messages that no search has met.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import routing
from chooser import Chooser
from counter import Counter, TaskReplies

from evolve.problems.prompt.reading import read_rows
from evolve.problems.prompt.split import Example, deal, examples_of
from evolve.problems.tabular.cells import Format
from evolve.stats import interval

PEER = "gepa==0.1.4"
TASK_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OPENING = "Team:"
MOST_WORDS = 120
LONGEST_CALL = 7200  # seconds
RULES = (
    f'The model is tiny. Its reply starts with "{OPENING}", and can only go on with the name of a team. '
    f"Its prompt is the system message, must not contain {{input}}, and may have at most {MOST_WORDS} words."
)
# The task calls, the proposer's calls, the examples in validation and again for practice, and the holdout.
SIZES = {"full": (600, 30, 48, 240), "tiny": (55, 4, 12, 24)}


def write_task(folder: Path, examples: int, held_out: int) -> dict[str, list[dict]]:
    """Write the files that evolve reads, and return the parts into which it splits them."""
    records = routing.generate(2 * examples + held_out, random_seed=0)
    data = folder / "data.jsonl"
    data.write_text("".join(json.dumps(record) + "\n" for record in records[: 3 * examples]))
    (folder / "seed.txt").write_text(routing.SEED_PROMPT + "\n")
    split = deal(examples_of(read_rows(data, Format(), ["input"], "answer")), examples, random_seed=0)

    def as_records(part: list[Example]) -> list[dict]:
        return [{"input": row.input, "answer": row.answers[0]} for (row,) in part]

    return {
        "shown": as_records(split.shown),
        "validation": as_records(split.validation),
        "holdout": as_records(split.holdout) + records[3 * examples :],
    }


def ours(folder: Path, endpoint: str, parts: dict, options: argparse.Namespace) -> tuple[list, Path]:
    """Return the command that runs evolve, and the file that will hold its winner."""
    parameters = {"data": options.out / "data.jsonl", "about": RULES, "words": MOST_WORDS}
    parameters |= {"match": "first_word", "examples": len(parts["validation"])}
    flags = [word for name, value in parameters.items() for word in ("--set", f"{name}={value}")]
    flags += ["--model", "openai/proposer", "--task-model", "openai/task", "--api-base", endpoint]
    flags += ["--program", options.out / "seed.txt", "--attempts", SIZES[options.size][1]]
    flags += ["--concurrency", 1, "--workers", 1, "--request-timeout", LONGEST_CALL]
    flags += ["--seed", options.seed, "--out", folder / "run"]
    return [sys.executable, "-m", "evolve", "run", "prompt", *flags], folder / "run/best/seed.txt"


def theirs(folder: Path, endpoint: str, parts: dict, options: argparse.Namespace) -> tuple[list, Path]:
    """Return the command that runs GEPA, and the file that will hold its winner."""
    if not options.peer.exists():
        subprocess.run([sys.executable, "-m", "venv", options.peer], check=True)
        subprocess.run([options.peer / "bin/pip", "install", "--quiet", PEER], check=True)
    winner = folder / "winner.txt"
    job = {"shown": parts["shown"], "validation": parts["validation"], "endpoint": endpoint, "rules": RULES}
    job |= {"seed_prompt": routing.SEED_PROMPT, "random_seed": options.seed, "winner": str(winner)}
    (folder / "job.json").write_text(json.dumps(job))
    script = Path(__file__).with_name("gepa_arm.py")
    return [options.peer / "bin/python", script, folder / "job.json"], winner


ARMS = {"evolve": ours, "gepa": theirs}


async def run(options: argparse.Namespace) -> None:
    """Run one arm, and write its calls and its marks on the holdout."""
    folder = options.out / f"{options.arm}-{options.seed}"
    if folder.exists():
        raise SystemExit(f"{folder} holds a run already; move it away, or give another --seed.")
    folder.mkdir(parents=True)
    task_calls, proposer_calls, examples, held_out = SIZES[options.size]
    parts = write_task(options.out, examples, held_out)
    held_out_inputs = [record["input"] for record in parts["holdout"]]
    chooser = Chooser(TASK_MODEL, list(routing.KINDS), OPENING)
    replies = TaskReplies(chooser, options.out / "replies.jsonl", MOST_WORDS)
    counter = Counter(replies, held_out_inputs, task_calls, proposer_calls)

    key = os.environ.pop("OPENAI_API_KEY", "none")  # Neither engine gets it.
    async with counter.serving(options.model, options.api_base, key) as endpoint:
        command, winner = ARMS[options.arm](folder, endpoint, parts, options)
        with (folder / "log.txt").open("w") as log:
            engine = await asyncio.create_subprocess_exec(*map(str, command), stdout=log, stderr=log)
            await engine.wait()
    (folder / "calls.json").write_text(json.dumps(counter.proposer_calls, indent=1))
    if not (counter.is_used_up and winner.exists()):
        raise SystemExit(f"The arm ended before it had used up its calls; see {folder}/log.txt.")

    def marks(prompt: str) -> list[int]:
        given = replies.to(prompt, held_out_inputs)
        return [int(reply == record["answer"]) for reply, record in zip(given, parts["holdout"], strict=True)]

    prompt = winner.read_text().strip()
    usages = [call["answer"].get("usage") or {} for call in counter.proposer_calls]
    result = {"prompt": prompt, "marks": marks(prompt), "seed_marks": marks(routing.SEED_PROMPT)}
    result |= {"task_calls": len(counter.task_calls), "proposer_calls": len(usages)}
    for name in ("prompt_tokens", "completion_tokens"):
        result[name] = sum(usage.get(name, 0) for usage in usages)
    (folder / "result.json").write_text(json.dumps(result))


def percent(values: list[int]) -> str:
    found = interval(values)
    return f"{found.mean:.1%} ({found.low:.1%} to {found.high:.1%})"


def lead(marks: list[int], others: list[int]) -> str:
    return percent([mark - other for mark, other in zip(marks, others, strict=True)])


def report(out: Path) -> None:
    """Print the held-out accuracies. The 95% intervals cover the choice of messages, not a search's luck."""
    results = {file.parent.name: json.loads(file.read_text()) for file in sorted(out.glob("*/result.json"))}
    if not results:
        raise SystemExit(f"{out} holds no results.")
    seed_marks = next(iter(results.values()))["seed_marks"]
    print(f"The seed prompt, on {len(seed_marks)} held-out messages: {percent(seed_marks)}")
    for name, result in results.items():
        print(f"{name}: {percent(result['marks'])}, a gain of {lead(result['marks'], seed_marks)}")
        print(
            f"  {result['task_calls']} task calls, and {result['proposer_calls']} calls to the proposer with "
            f"{result['prompt_tokens']:,} tokens in and {result['completion_tokens']:,} out"
        )
    for name, result in results.items():
        rival = name.replace("evolve", "gepa")
        if rival != name and rival in results:
            print(f"{name} over {rival}: {lead(result['marks'], results[rival]['marks'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("arm", choices=[*ARMS, "report"])
    parser.add_argument("--model", help="the proposer's name at the endpoint")
    parser.add_argument("--api-base")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--size", choices=SIZES, default="full", help="tiny only tests the script")
    parser.add_argument("--seed", type=int, default=1, help="each random seed is one more repeat")
    parser.add_argument("--peer", type=Path, default=Path("build/gepa"), help="GEPA's venv")
    options = parser.parse_args()
    options.out = options.out.absolute()
    if options.arm != "report":
        if not (options.model and options.api_base):
            parser.error("an arm needs --model and --api-base")
        asyncio.run(run(options))
    report(options.out)


if __name__ == "__main__":
    main()
