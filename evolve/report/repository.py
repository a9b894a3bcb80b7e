"""Write a lineage as a git repository, with one commit for each program."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from evolve.analysis import verdict
from evolve.core.errors import Fault, UsageError
from evolve.core.records import Program
from evolve.core.text import mean_with_interval, number, printable
from evolve.store import Reader, history
from evolve.store.reader import Row

BRANCH = "main"
# These override any .gitattributes among a program's files, which could change what is checked out.
ATTRIBUTES = "* -text -ident -filter -working-tree-encoding\n"
# A source may need these control characters, and they cannot be used to forge a terminal's output.
_HARMLESS_CONTROLS = re.compile(r"(\r\n|\f)")
_FORBIDDEN_IN_PATH = {"", ".", "..", ".git"}


def write(reader: Reader, steps: list[Row], folder: Path) -> None:
    """Make a repository in a new or empty folder. `steps` is the lineage, from `descent.steps`."""
    git = shutil.which("git")
    if not git:
        raise Fault("--git needs the program git; install it.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} is not an empty folder; choose another for --git.")
        with tempfile.TemporaryFile() as script:
            for step in steps:
                script.writelines(_commit_commands(reader, step))
            script.seek(0)
            folder.mkdir(parents=True, exist_ok=True)
            _import_commits(git, folder, script)
    except OSError as error:
        raise Fault(f"The folder {folder} cannot be written: {error.strerror}.") from None


def _import_commits(git: str, folder: Path, script: IO[bytes]) -> None:
    """Make the repository, feed it a script for `git fast-import`, and check out the last commit."""
    # Git gets no home folder, none of the user's GIT_ variables and no template for a new repository.
    # So no setting of the user's applies, and no hook runs.
    environment = {"PATH": os.environ.get("PATH", ""), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}

    def run_git(*arguments: str) -> None:
        done = subprocess.run(
            [git, *arguments], cwd=folder, env=environment, stdin=script, capture_output=True
        )
        if done.returncode:
            shutil.rmtree(folder / ".git", ignore_errors=True)
            raise Fault(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace')}")

    run_git("init", "--template=", f"--initial-branch={BRANCH}")
    (folder / ".git/info").mkdir()
    (folder / ".git/info/attributes").write_text(ATTRIBUTES)
    run_git("fast-import", "--quiet")
    run_git("reset", "--hard")


def _commit_commands(reader: Reader, step: Row) -> Iterator[bytes]:
    """Yield the commands of `git fast-import` that make one program's commit."""
    program = verdict.assessed(reader, step["id"])
    files = {name: _spell_out_controls(source) for name, source in program.files.items()}

    author = re.sub(r"[<>]", "", _one_line(step["operator"] or "seed"))
    signature = f"{author} <evolve@invalid> {history.creation_time(reader, program.id):.0f} +0000"
    yield f"commit refs/heads/{BRANCH}\nauthor {signature}\ncommitter {signature}\n".encode()

    message = [_subject(step, program), "", *_body(step, program)]
    if files != program.files:
        message += ["", "Control characters in the source are spelt out, as in \\x1b."]
    yield _data_command("".join(f"{_one_line(line)}\n" for line in message))

    yield b"deleteall\n"
    for name, source in files.items():
        if _FORBIDDEN_IN_PATH.intersection(name.lower().split("/")):
            raise Fault(f"Program {program.id} has a file named {name!r}, which git cannot hold.")
        quoted = _one_line(name).replace("\\", "\\\\").replace('"', '\\"')
        yield f'M 100644 inline "{quoted}"\n'.encode()
        yield _data_command(source)


def _score_name(step: Row) -> str:
    return "judged score" if step["judged"] else "score"


def _subject(step: Row, program: Program) -> str:
    """Return the first line of a commit's message, such as "Program 7: score 2.5, gain +0.5"."""
    kind = "Program" if step["attempt"] else "Seed"
    result = "scored by an earlier scorer" if step["outcome"] == "scored" else step["outcome"]
    if program.score is not None:
        result = f"{_score_name(step)} {number(program.score, 10)}"
    gain = "" if step["gain"] is None else f", gain {step['gain']:+.4g}"
    return f"{kind} {program.id}: {result}{gain}"


def _body(step: Row, program: Program) -> list[str]:
    """Return a line of a commit's message for each thing that is known about the program."""
    fields = {
        "Attempt": step["attempt"],
        "Operator": step["operator"],
        "Model": step["model"],
        "Parents": ", ".join(map(str, step["parents"])),
        _score_name(step).capitalize(): "" if program.score is None else repr(program.score),
        "Confirmed": mean_with_interval(vars(program.confirmed)) if program.confirmed else "",
        "Holdout": number(program.holdout, 10),
        "Metrics": ", ".join(f"{name} = {number(value)}" for name, value in program.metrics.items()),
    }
    if program.inherited:
        fields["Inherited"] = "its parent's construction, without which it scores differently"
    return [f"{name}: {value}" for name, value in fields.items() if value]


def _spell_out_controls(source: str) -> str:
    """Return a source with its control characters written as escapes, apart from the harmless ones.

    This is needed because `git log -p` and `git blame` hand a source to the terminal as it is.
    """
    parts = _HARMLESS_CONTROLS.split(source)
    # The harmless characters are at the odd positions, and the text between them at the even ones.
    parts[::2] = [printable(part) for part in parts[::2]]
    return "".join(parts)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _data_command(text: str) -> bytes:
    """Return a text for `git fast-import`. Its length comes first, so no part can pass for a command."""
    content = text.encode()
    return b"data %d\n%s\n" % (len(content), content)
