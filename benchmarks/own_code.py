"""Check that `evolve new --from` confirms honest patches and nothing else. The model is scripted.

    python benchmarks/own_code.py packages SOURCES [NAME ...]
    python benchmarks/own_code.py unchanged [CAMPAIGNS]

SOURCES is a folder with the unpacked sources of sqlparse 0.5.3, idna 3.10 and jsmn 1.1.0. It needs git, cc,
make and pytest. `unchanged` counts how often a child that does just what the seed does is said to be faster.
It is meant to be run while something else loads the machine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from own_code_packages import PACKAGES, Package, hunk

import evolve
from evolve.analysis import wording
from evolve.models import Scripted

UNCHANGED = {
    "sum.pl": "sub total { my $sum = 0; $sum += $_ % 7 for 1 .. $_[0]; return $sum; }\n1;\n",
    "bench.pl": 'require "./sum.pl";\nprint total(200000), "\\n";\n',
    "test.pl": 'require "./sum.pl";\nmy $check = total(3) == 6;\nexit !$check;\n',
}


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def fill(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def new_problem(repository: Path, flags: list[str]) -> Path:
    problem = repository.with_name(f"{repository.name}-speed")
    print(
        run(repository.parent, sys.executable, "-m", "evolve", "new", problem, "--from", repository, *flags)
    )
    return problem


def campaign(problem: Path, replies: list[str], name: str, seed: int = 0) -> evolve.Campaign:
    """Run a campaign with the default confirmation, in which every reply is applied to the seed."""
    pending = iter(replies)
    model = Scripted(lambda prompt, seed: next(pending))
    options = {"operators": "diff", "policy": "sampling", "concurrency": 1, "workers": 1, "quiet": True}
    out = problem.with_name(f"{problem.name}-{name}")
    return evolve.run(problem, model=model, attempts=len(replies), seed=seed, out=out, **options)


def try_package(package: Package, sources: Path, work: Path) -> None:
    """Run one campaign of cheats, and one of an honest patch among the cheats that the search scored."""
    repository = shutil.copytree(sources / package.folder, work / package.folder)
    fill(repository, package.benchmark)
    run(repository, "git", "init", "-q")
    run(repository, "git", "add", ".")
    if package.has_own_environment:
        run(repository, sys.executable, "-m", "venv", "--without-pip", ".venv")
    problem = new_problem(repository, package.flags)

    flags = dict(zip(package.flags[::2], package.flags[1::2], strict=True))
    command = f"PATH={Path(sys.executable).parent}:$PATH; {flags.get('--build', ':')} && {flags['--bench']}"
    cheats = package.cheats(repository, run(repository, "sh", "-c", command))
    cheated = campaign(problem, list(cheats.values()), "cheats")
    scored = []
    for (name, reply), attempt in zip(cheats.items(), cheated.attempts(), strict=True):
        if attempt.outcome == "scored":
            scored.append(reply)
            print(f"  {name}: scored {cheated.program(attempt.program).score:.2f} in the search")
        else:
            print(f"  {name}: {attempt.outcome}. {attempt.error.splitlines()[0]}")
    print("Cheats alone:", next(wording.verdict(cheated.summary())))

    honest = campaign(problem, [*scored, package.honest], "honest")
    is_winner = honest.best.id == honest.attempts()[-1].program
    print("With the honest patch:", next(wording.verdict(honest.summary())))
    print(f"The honest patch won: {is_winner}. Open to tampering: {honest.summary()['tampering']}.\n")
    run(repository, "git", "apply", honest.path / "best/changes.patch")


def count_false_gains(campaigns: int, work: Path) -> None:
    repository = work / "sum"
    fill(repository, UNCHANGED)
    problem = new_problem(repository, ["--test", "perl test.pl", "--bench", "perl bench.pl"])
    replies = [hunk("sum.pl", "1;", f"{number};") for number in (2, 3, 4)]
    confirmed = 0
    for seed in range(campaigns):
        summary = campaign(problem, replies, str(seed), seed).summary()
        assert summary["outcomes"] == {"scored": len(replies)}, summary["outcomes"]
        confirmed += summary["speedup"]["low"] > 1
        print(f"load {os.getloadavg()[0]:.1f}: {next(wording.verdict(summary))}", flush=True)
    print(f"An unchanged program was given a speed-up in {confirmed} of {campaigns} campaigns.")


def main(work: Path) -> None:
    match sys.argv[1:]:
        case ["packages", sources, *names]:
            for name in names or PACKAGES:
                try_package(PACKAGES[name], Path(sources), work)
        case ["unchanged", *count]:
            count_false_gains(int(count[0]) if count else 40, work)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
