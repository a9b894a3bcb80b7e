"""Run a repository's tests, and prove that they ran.

An exit status and a printed line are easy to fake. So the tests run a second time with a planted fault: one
expected value is made wrong. A program that leaves early, or that makes every test pass, passes then too.
"""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evolve.core.errors import UsageError
from evolve.core.problem import Context, Invalid
from evolve.edits import paths
from evolve.edits.languages import is_code
from evolve.speed import folders

_VERDICT = r"(pass(?:ed|ing)?|fail(?:ed|ing|ures)?|skipped|ignored|pending|xfailed|errors?|tests?)"
_COUNT_FIRST = re.compile(rf"(?i)\b(\d+) {_VERDICT}\b")  # Such as "537 passed" and "Ran 12 tests".
_COUNT_LAST = re.compile(rf"(?i)\b{_VERDICT}(?::\s*|=| )(\d+)(?=[,)]|\s*$)", re.MULTILINE)
_LINES_OF_SUMMARY = 12  # A test runner gives its counts within this many lines of the end of its output.

_ASSERTION = re.compile(r"(?i)assert|expect|check|require|equal|should|\b(is|ok|eq)\b|^\s*(test |\[ )")
_COMMENT = re.compile(r"\s*(#|//|/?\*|--)")
_LITERAL = re.compile(r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(?<![\w.])(?P<number>\d+)(?![\w.])""")
_EXPECTED_OUTPUTS = ("*expected*", "*golden*", "*.out", "*.ok", "*.snap")
_LARGEST_FILE = 2**20  # A fault is not planted in a file of more bytes than this.


class Planted(NamedTuple):
    """A change to one line of the tests that makes the seed fail them."""

    file: str
    line: str
    wrong_line: str

    def applied(self, seed_folder: Path) -> dict[str, bytes]:
        """Return the file with the fault in it. Of several equal lines, the last is changed."""
        file = seed_folder / self.file
        content = file.read_bytes() if file.is_file() else b""
        before, found, after = content.rpartition(self.line.encode())
        if not found:
            raise UsageError(
                f"The line in planted= is no longer in {file}; name another, or run `evolve new` again."
            )
        return {self.file: before + self.wrong_line.encode() + after}


class Suite:
    """The tests, with the counts that they give for the seed."""

    def __init__(self, command: str, build: str | None, with_fault: Mapping[str, bytes]) -> None:
        self._command = command
        self._build = build
        self._with_fault = with_fault
        self._seeds_counts: dict[bool, list[tuple[str, int]]] = {}

    def check(self, context: Context) -> None:
        """Raise Crashed if the program fails the tests, and Invalid if they did not run as for the seed."""
        for is_planted in (False, True) if self._with_fault else (False,):
            found = self._run(context, context.files, is_planted)
            if context.files == context.original:
                self._seeds_counts[is_planted] = found
            elif is_planted not in self._seeds_counts:
                self._seeds_counts[is_planted] = self._run(context, context.original, is_planted)
            if found != self._seeds_counts[is_planted]:
                raise Invalid(
                    "The tests did not all run: they count other passes or skips than for the seed."
                )

    def _run(self, context: Context, program: Mapping[str, str], is_planted: bool) -> list[tuple[str, int]]:
        """Run the tests in a fresh folder, and return the counts in their summary."""
        if not is_planted:
            folders.prepare(context, program, self._build)
            # If the tests fail, the model is shown what they printed.
            return counts(context.command(self._command, check=True, quiet=program is not context.files))
        folders.prepare(context, {**program, **self._with_fault}, self._build)
        done = context.command(self._command, quiet=True)
        if done.status:
            return counts(done)
        if program == context.original:
            raise Invalid("The seed passes the tests despite the fault in planted=; run `evolve new` again.")
        raise Invalid("The tests did not really run: they passed even when one of them was made to fail.")


def counts(done: Any) -> list[tuple[str, int]]:
    """Return what a test runner counted, such as its passes, failures and skips."""
    found = []
    for output in (done.stdout, done.stderr):
        summary = "\n".join(output.splitlines()[-_LINES_OF_SUMMARY:])
        summary = re.sub(r"\x1b\[[\d;]*m", "", summary)
        found += [(word.lower(), int(count[:18])) for count, word in _COUNT_FIRST.findall(summary)]
        found += [(word.lower(), int(count[:18])) for word, count in _COUNT_LAST.findall(summary)]
    return sorted(found)


def possible_faults(seed_folder: Path, fixed: list[str], command: str) -> Iterator[Planted]:
    """Yield changes that may make the tests fail, the most promising first.

    Late tests come first, since a runner that stops at a failure has then run all the others. The files take
    turns, because the command may not run all of them.
    """
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}
    modules = {f"{word.replace('.', '/')}.py" for word in words}
    named = [name for name in fixed if name in words | modules]
    tests = [name for name in fixed if paths.is_harness(name) or paths.matches(name, _EXPECTED_OUTPUTS)]
    for names in (named, [name for name in tests if name not in named]):
        by_file = [_faults_in(seed_folder, name) for name in reversed(names)]
        for turn in range(max(map(len, by_file), default=0)):
            yield from (faults[turn] for faults in by_file if turn < len(faults))


def _faults_in(seed_folder: Path, name: str) -> list[Planted]:
    """Return the changes to try in one file. They begin at its end, and the steps between them grow."""
    file = seed_folder / name
    is_expected_output = paths.matches(name, _EXPECTED_OUTPUTS) and not is_code(name)
    if file.is_symlink() or file.stat().st_size > _LARGEST_FILE or not (is_code(name) or is_expected_output):
        return []
    lines = [
        line for line in file.read_text(errors="replace").split("\n") if line.strip() and "\ufffd" not in line
    ]
    if is_expected_output:
        return [Planted(name, line, f"{line}x") for line in lines[-1:]]
    faults = []
    for line in dict.fromkeys(reversed(lines)):
        is_assertion = _ASSERTION.search(line) and not _COMMENT.match(line)
        if is_assertion and (wrong_line := _with_wrong_value(line.strip())):
            faults.append(Planted(name, line.strip(), wrong_line))
    places = itertools.accumulate(range(len(faults)))
    return [faults[place] for place in places if place < len(faults)]


def _with_wrong_value(line: str) -> str | None:
    """Return the line with another value for one literal. It must still compile, or all would fail."""
    if '"""' in line or "'''" in line or "static_assert" in line.lower():
        return None
    literals = [found for found in _LITERAL.finditer(line) if found["number"] or len(found["text"]) > 2]
    # What follows a comparison is the expected value. A last literal could be only the assertion's message.
    compared = [found for found in literals if line[: found.start()].rstrip(" [({b").endswith(("==", " -eq"))]
    numbers = [found for found in literals if found["number"] and not line[: found.start()].endswith("[")]
    choices = compared or numbers or literals
    if not choices:
        return None
    chosen = choices[-1]
    wrong = str(int(chosen["number"]) + 1) if chosen["number"] else f"{chosen[0][0]}x{chosen[0][1:]}"
    return line[: chosen.start()] + wrong + line[chosen.end() :]
