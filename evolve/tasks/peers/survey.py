"""Find out from the seed whether a program can be kept apart from the task's evaluator.

The seed is scored together with the evaluator, as the peer would do it, and then apart from it. The split
stands only if the scores agree. It is also learnt how a score is read, and which files the program needs.
"""

import math
import os
import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from evolve.core.problem import Crashed, Invalid
from evolve.core.surveys import Findings, SurveyedContext, Trial
from evolve.core.text import clip
from evolve.edits.languages import is_code, is_python
from evolve.tasks.peers.task import PeerTask, Reading, Split

# Each of these is tried only if the seed scores otherwise under those before it.
_LEEWAYS = (
    (),
    ("changes",),
    ("generators",),
    ("changes", "generators"),
    ("randomness",),
    ("changes", "randomness"),
)
_NOISY_RUNS = 3  # A score that varies is measured up to this often each way.
_STANDARD_ERRORS = 4  # Two noisy means agree if they are within this many standard errors,
_NOISY_SHARE = 0.02  # or within this share of the score.
_ROUNDING = 1e-9
_MOST_NAMES = 8
_LONGEST_REASON = 200
_TASK_ROOT = "/.task/"  # In a sandbox, a task's file lies below this folder, under its whole original path.


@dataclass
class _Run:
    """One scoring of the seed."""

    score: float | None = None
    error: str = ""
    reading: Reading = field(default_factory=Reading)
    notes: dict[str, list[str]] = field(default_factory=dict)  # There are none if the run was stopped.

    def noted(self, kind: str) -> list[str]:
        return self.notes.get(kind, [])

    def __str__(self) -> str:
        if self.score is not None:
            return f"scores {self.score:.6g}"
        last_line = next((line for line in reversed(self.error.splitlines()) if line[:1].strip()), "")
        return f"fails ({clip(last_line.removesuffix('.'), _LONGEST_REASON)})"


class _NoSplit(Exception):
    """The program cannot be kept apart. The message says why, as a part of a sentence."""


@dataclass(frozen=True)
class Survey:
    """The survey of one task. `visible` has the files that the user wants the program to see."""

    task: PeerTask
    peer: str
    visible: Sequence[str]
    may_split: bool

    def __call__(self, trial: Trial, given: Mapping[str, str], has_stored_scores: bool) -> Findings:
        seed = given if has_stored_scores else self.task.own_seed(given)
        runs = _SeedRuns(self.task, trial, seed)
        together = runs.together[0]
        split = None
        notes = []
        tampering = None
        if has_stored_scores:  # New scores must be made as those were.
            tampering = f"the evaluator is {self.peer}'s kind, which a candidate can reach and deceive."
        else:
            try:
                split = self._find_split(runs)
                notes.append(_describe(split))
            except _NoSplit as cause:
                tampering = f"the program runs in the evaluator's sandbox, because {cause}."

        failure = together.error if has_stored_scores or runs.can_be_repaired() else ""
        if failure:
            notes.append(f"The initial program {together}. It counts as 0 until the search has repaired it.")
        elif together.score is None:  # The campaign is about to stop with the evaluator's own error.
            return Findings({"seed": seed, "failure": "", "split": None, "reading": {}}, None, [])
        if together.reading.names not in ([], ["combined_score"]):
            names = ", ".join(together.reading.names)
            notes.append(f"With no combined_score, the score is the mean of the numeric metrics: {names}.")
        terms = split and {"visible": split.visible, "habits": split.habits, "leeway": list(split.leeway)}
        found = {"seed": seed, "failure": failure, "split": terms, "reading": asdict(together.reading)}
        return Findings(found, tampering, notes)

    def _find_split(self, runs: "_SeedRuns") -> Split:
        """Return the strictest terms on which the seed scores as it does together with the evaluator."""
        if not self.may_split:
            raise _NoSplit("of --set split=false")
        first = runs.watched(())
        for leeway in _LEEWAYS:
            if not _might_help(leeway, first, runs.seed):
                continue
            watched = runs.watched(leeway)
            self._refuse_obstacles(watched, runs.seed)
            visible = sorted({*self.visible, *self._files_needed(watched, runs.seed)})
            split = Split(runs.seed, visible, watched.noted("habit"), leeway)
            if not runs.agrees(watched, split):
                continue
            # Only Python's own ways to open a file were watched, so the seed may need more than was seen.
            if self._has_other_files(visible) and not runs.agrees(runs.run(split), split):
                raise _NoSplit(
                    "the initial program needs more of the task's files; name them with --set visible="
                )
            return split
        doubts = first.noted("doubt")
        difference = f"the initial program {runs.together[0]} there, but {first} apart from it"
        raise _NoSplit(f"{difference}: {doubts[0]}" if doubts else difference)

    def _refuse_obstacles(self, run: _Run, seed: Mapping[str, str]) -> None:
        """Raise _NoSplit if the seed's code ran in the evaluator's sandbox, or if a child's could."""
        for obstacle in run.noted("obstacle"):
            raise _NoSplit(obstacle)
        if run.noted("process") and not all(map(is_python, seed)):
            raise _NoSplit(
                "it is not Python, and the evaluator hands it to another process, such as a compiler"
            )
        if not run.notes:
            raise _NoSplit(f"apart from it the initial program {run}, which shows nothing of how it is used")
        if not run.noted("loaded") and any(map(is_code, seed)):
            raise _NoSplit("the evaluator neither imports it nor starts it with Python")

    def _files_needed(self, run: _Run, seed: Mapping[str, str]) -> list[str]:
        """Return the task's files that the seed read, by their paths from the task's folder."""
        task = self.task
        needed = set()
        programs = _original_paths(run.noted("opened by the program"))
        for path in programs:
            if path in (task.evaluator, task.evaluator.with_name("evaluator.py")):  # A script may call that.
                raise _NoSplit("the initial program reads the evaluator's own file")
            if str(path) in task.files.copied and not path.is_relative_to(task.seed):
                needed.add(path)
        if run.score is None:  # The seed may have failed before it came to read what it needs.
            needed |= self._files_named(seed)
        evaluators = _original_paths(run.noted("opened")) - programs
        for linked in task.files.linked:
            if any(path.is_relative_to(linked) for path in programs):
                needed.add(linked)
                if any(path.is_relative_to(linked) for path in evaluators):
                    raise _NoSplit(
                        f"it needs the large folder {linked.name}, which has the evaluator's files too"
                    )
        return [os.path.relpath(path, task.folder) for path in needed]

    def _files_named(self, seed: Mapping[str, str]) -> set[Path]:
        """Return the task's files that the seed imports or names in quotes, but never the evaluator."""
        text = "\n".join(seed.values())
        names = set(re.findall(r"""([^/"'\n]+)["']""", text))
        names |= {f"{module}.py" for module in re.findall(r"(?m)^\s*(?:from|import) (?:\w+\.)*(\w+)", text)}
        names -= {self.task.evaluator.name, "evaluator.py"}
        paths = (*map(Path, self.task.files.copied), *self.task.files.linked)
        return {path for path in paths if path.name in names}

    def _has_other_files(self, visible: Sequence[str]) -> bool:
        """Return whether the task has a file, other than code and settings, that the program will not see."""
        shown = {self.task.full_path(name) for name in visible}
        paths = {*map(Path, self.task.files.copied), *self.task.files.linked} - shown
        return any(path.suffix not in (".py", ".yaml", ".yml", ".md", ".sh") for path in paths)


class _SeedRuns:
    """The scorings of the seed that a survey has made, and the way to make more."""

    def __init__(self, task: PeerTask, trial: Trial, seed: Mapping[str, str]) -> None:
        self.seed = seed
        self._task = task
        self._trial = trial
        self._watched: dict[Sequence[str], _Run] = {}
        self.together = [self.run(None)]

    def run(self, split: Split | None, number: int = 0) -> _Run:
        """Score the seed on these terms, or else beside the evaluator. `number` picks the random stream."""
        task = self._task
        run = _Run()

        def score(candidate: Any, rng: Any, context: SurveyedContext) -> dict[str, Any]:
            if split is None:
                return task.run_evaluator(task.start_together(context), context, run.reading, None)
            apart = task.start_apart(context, split)
            try:
                result = task.run_evaluator(apart.evaluator, context, run.reading, None)
            except (Invalid, Crashed):
                with suppress(Crashed):
                    run.notes = {"ended": [], **apart.notes()}
                raise
            run.notes = {"ended": [], **apart.notes()}
            return result

        evaluation = self._trial(score, self.seed, number)
        return replace(run, score=evaluation.score, error=evaluation.error or "")

    def watched(self, leeway: Sequence[str]) -> _Run:
        """Return a run apart from the evaluator, in which the seed sees every file and all is noted."""
        if leeway not in self._watched:
            split = Split(self.seed, leeway=leeway)
            run = self.run(split)
            if run.notes and 0 < run.reading.stages < self._task.most_stages():
                self._watch_all_stages(split, run)
            self._watched[leeway] = run
        return self._watched[leeway]

    def _watch_all_stages(self, split: Split, run: _Run) -> None:
        """Add to a run's notes those of the stages that it did not reach, since a child may reach them."""

        def score(candidate: Any, rng: Any, context: SurveyedContext) -> float:
            apart = self._task.start_apart(context, split)
            self._task.run_all_stages(apart.evaluator, context)
            for kind, texts in apart.notes().items():
                run.notes[kind] = list(dict.fromkeys([*run.noted(kind), *texts]))
            return 0.0

        self._trial(score, self.seed, 0)

    def agrees(self, run: _Run, split: Split) -> bool:
        """Return whether this run scored as the seed does together with the evaluator, within any noise."""
        if _are_same(run, self.together[0]):
            return True
        apart = [run]
        for count in range(2, _NOISY_RUNS + 1):
            if len(self.together) < count:
                self.together.append(self.run(None, count))
            if _are_same(self.together[0], self.together[1]):
                return False
            apart.append(self.run(split, count))
            if _are_close(apart, self.together):
                return True
        return False

    def can_be_repaired(self) -> bool:
        """Return whether the seed's failure may be its own, rather than the evaluator's or the machine's."""
        together = self.together[0]
        if together.score is not None or "No module named" in together.error:
            return False
        watched = self.watched(())
        was_stopped = not watched.notes
        return was_stopped or any(map(watched.noted, ("loaded", "process", "read")))


def _might_help(leeway: Sequence[str], first: _Run, seed: Mapping[str, str]) -> bool:
    """Return whether this leeway could change the seed's score, going by its first run and its text."""
    text = "\n".join(seed.values()).lower()
    is_given_a_generator = bool(first.noted("generator"))
    reasons = {
        "changes": bool(first.noted("could change")),
        "generators": is_given_a_generator,
        "randomness": is_given_a_generator or "random" in text or "rng" in text,
    }
    return all(reasons[name] for name in leeway)


def _are_same(one: _Run, other: _Run) -> bool:
    if one.score is None or other.score is None:
        return one.score is other.score
    return one.reading == other.reading and math.isclose(one.score, other.score, rel_tol=_ROUNDING)


def _are_close(apart: Sequence[_Run], together: Sequence[_Run]) -> bool:
    """Return whether two samples of a noisy score could have the same mean."""
    ours = [run.score for run in apart if run.score is not None]
    theirs = [run.score for run in together if run.score is not None]
    if len(ours) < 2 or len(theirs) < 2:
        return False
    error = math.sqrt(statistics.variance(ours) / len(ours) + statistics.variance(theirs) / len(theirs))
    difference = abs(statistics.fmean(ours) - statistics.fmean(theirs))
    return difference <= max(_STANDARD_ERRORS * error, _NOISY_SHARE * abs(statistics.fmean(theirs)))


def _original_paths(in_sandbox: Sequence[str]) -> set[Path]:
    """Return the paths on this machine of files that were opened in a sandbox."""
    return {Path("/", path.split(_TASK_ROOT, 1)[-1]) for path in in_sandbox}


def _describe(split: Split) -> str:
    """Return the sentences that tell the user what the program can reach."""
    visible = list(split.visible or ())
    names = ", ".join(visible[:_MOST_NAMES])
    if len(visible) > _MOST_NAMES:
        names += f" and {len(visible) - _MOST_NAMES} more"
    files = f"only these of the task's files: {names}" if visible else "none of the task's files"
    said = f"The program runs apart from the evaluator, and can read {files}."
    if "changes" in split.leeway:
        said += " It can change the arguments that the initial program changes."
    if "randomness" in split.leeway:
        said += " It draws from the evaluator's random generators."
    return said
