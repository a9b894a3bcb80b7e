"""Compare the operators `agent` and `diff` with one model, at equal tokens and at equal evaluations.

    python benchmarks/agent_against_diff.py --model NAME --sqlparse DIR --out runs/compared

DIR is the unpacked source of sqlparse 0.5.3, with its tests. A campaign that exists already is not run
again, so `--only` can run the two operators at different times or against different endpoints.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import evolve

BUDGETS = {"diff": {"attempts": 10}, "agent": {"attempts": 3, "trials": 3, "turns": 12}}
# The programs that are compared get their own measurements, so a campaign's confirmation is kept short.
COMMON = {"policy": "greedy", "concurrency": 1, "workers": 1, "confirmations": 2, "request_timeout": 1800}
MEASUREMENTS = {"sqlparse": 7, "binpacking": 2, "capset": 1}
WORKLOAD = """\
import sqlparse

QUERY = (
    "select a.id, sum(b.x{0} * 2) as total, case when a.kind = 'k{0}' then 1 else 0 end as flag "
    "from accounts a left join (select id, x{0} from bills where day > {0} and note like '%n%') b "
    "on a.id = b.id where a.region in ('north', 'south') group by a.id order by total desc; -- {0}\\n"
)
script = "".join(QUERY.format(number) for number in range(40))
print(len(sqlparse.format(script, reindent=True, keyword_case="upper")), len(sqlparse.parse(script)))
"""
SPEED_PROBLEM = """from evolve import Problem, Stage

TEST = "python -m pytest -q -x"
BENCH = "python bench.py"

problem = Problem(
    "Make this code faster, without changing what it computes. See bench.py. "
    f"The score is the seconds that `{BENCH}` takes, and `{TEST}` must keep passing.",
    seed="../repository",
    editable=["sqlparse/**/*.py"],
    stages=[Stage(lambda candidate, rng, context: context.command(TEST, check=True).status)],
    score=lambda candidate, rng, context: context.command(BENCH, check=True).seconds,
    minimize=True,
    noisy=True,
    exclusive=True,
    timeout=120,
)
"""


def speed_problem(sqlparse: Path, out: Path) -> Path:
    """Return the problem of making sqlparse faster. Its score is the benchmark's plain time in seconds."""
    problem = out / "sqlparse"
    if not problem.exists():
        repository = shutil.copytree(sqlparse, out / "repository")
        (repository / "bench.py").write_text(WORKLOAD)
        problem.mkdir()
        (problem / "problem.py").write_text(SPEED_PROBLEM)
    return problem


def steps(folder: Path) -> list[dict[str, float]]:
    """Return the tokens and evaluations spent by the end of each attempt, and the best child by then."""
    campaign = evolve.load(folder)
    sign = -1 if campaign.summary()["minimize"] else 1
    step = {"tokens": 0, "evaluations": 0, "best": 1}
    found = [step]
    for attempt in campaign.attempts():
        best = step["best"]
        score = campaign.program(attempt.program).score if attempt.program else None
        if score is not None and sign * score > sign * campaign.program(best).score:
            best = attempt.program
        # An agent has its trials evaluated. Any other attempt has its child evaluated, if that is new.
        evaluations = len(attempt.trials) or int(bool(attempt.evaluation_seconds))
        step = {
            "tokens": step["tokens"] + attempt.input_tokens + attempt.output_tokens,
            "evaluations": step["evaluations"] + evaluations,
            "best": best,
        }
        found.append(step)
    return found


def fresh_score(problem: str | Path, parameters: dict, program, random_seed: int) -> float:
    """Return a program's score on a random stream that no campaign has used."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in program.files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        flags = [f"--set={name}={value}" for name, value in parameters.items()]
        command = [
            sys.executable,
            "-m",
            "evolve",
            "check",
            problem,
            folder,
            f"--seed={random_seed}",
            "--json",
        ]
        return json.loads(subprocess.check_output([*command, *flags], stderr=subprocess.DEVNULL))["score"]


def print_rows(name: str, problem: str | Path, parameters: dict, out: Path) -> None:
    """Print what each operator had found within the smaller of the two totals, and at its own end."""
    campaigns = {operator: evolve.load(out / f"{name}-{operator}") for operator in BUDGETS}
    histories = {operator: steps(campaign.path) for operator, campaign in campaigns.items()}
    compared = {"the seed": campaigns["diff"].seed}
    for operator, history in histories.items():
        for measure in ("tokens", "evaluations"):
            limit = min(other[-1][measure] for other in histories.values())
            within = [step for step in history if step[measure] <= limit][-1]
            compared[f"{operator} within {limit:,.0f} {measure}"] = campaigns[operator].program(
                within["best"]
            )
        last = history[-1]
        spent = f"{last['tokens']:,.0f} tokens and {last['evaluations']} evaluations"
        compared[f"{operator} after all of its {spent}"] = campaigns[operator].program(last["best"])

    distinct = {program.source: program for program in compared.values()}
    scores = {source: [] for source in distinct}
    for turn in range(MEASUREMENTS[name]):  # The programs take turns, so that load falls on all alike.
        for source, program in distinct.items():
            scores[source].append(fresh_score(problem, parameters, program, 1000 + turn))
    for label, program in compared.items():
        own = scores[program.source]
        print(f"{name}, {label}: {statistics.median(own):.4g} ({min(own):.4g} to {max(own):.4g})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--sqlparse", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", choices=BUDGETS)
    options = parser.parse_args()
    out = options.out.absolute()
    problems = {
        "sqlparse": (speed_problem(options.sqlparse, out), {}),
        "binpacking": ("binpacking", {}),
        "capset": ("capset", {"n": 7}),
    }
    model = {"model": options.model, "api_base": options.api_base}
    for name, (problem, parameters) in problems.items():
        for operator in [options.only] if options.only else BUDGETS:
            if not (folder := out / f"{name}-{operator}").exists():
                settings = model | COMMON | BUDGETS[operator]
                evolve.run(problem, set=parameters, operators=operator, out=folder, **settings)
        if not options.only:
            print_rows(name, problem, parameters, out)


if __name__ == "__main__":
    main()
