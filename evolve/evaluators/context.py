"""The `context` that a scorer is given, which holds the processes and buffers of one evaluation."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from evolve.core.problem import Context
from evolve.core.records import CONSTRUCTION, INHERITED, MAIN, CallPurpose, Evaluation, Prompt, source_of
from evolve.core.text import clip, read_text, strict_json
from evolve.evaluators import cuda, wire
from evolve.evaluators.candidate import Candidate, CandidateProcess, process_of
from evolve.evaluators.commands import CommandRunner, Completed
from evolve.evaluators.confined import ConfinedCode, EvaluationSetup
from evolve.evaluators.model_channel import ModelChannel, TaskModel

MOST_PRINTED = 800  # A model sees this many characters of what a program printed.


class ScorerContext(Context):
    """The context of one evaluation. `Context` documents the methods that scorers may call."""

    def __init__(
        self,
        setup: EvaluationSetup,
        files: Mapping[str, str],
        problem_folder: Path,
        gpus: int,
        model_channel: ModelChannel,
    ) -> None:
        self.files = {name: text for name, text in files.items() if name != INHERITED}
        self.original = dict(setup.original)
        self.gpus = gpus
        self.device = "cuda" if gpus else "cpu"
        self.ask = TaskModel(partial(self._ask_model, CallPurpose.TASK))
        self._setup = setup
        self._problem_folder = problem_folder
        self._model_channel = model_channel
        self._encoded_inheritance = files.get(INHERITED)
        self._is_judged = False
        self._kept: bytes | None = None
        self._processes: list[CandidateProcess] = []
        self._running_others: list[CandidateProcess] = []  # These run some other source than the program.
        self._commands = CommandRunner(setup, self.files)

    # These are for the scorer.

    @cached_property
    def inherited(self) -> Any:
        if self._encoded_inheritance is None:
            return None
        return wire.decode(base64.b64decode(self._encoded_inheritance))

    def keep(self, data: Any) -> None:
        try:
            self._kept = wire.encode(data)
        except wire.Refused as refusal:
            reason = str(refusal) or "it is nested too deeply"
            raise TypeError(f"That cannot be kept: {reason}") from None

    def judge(self, method: Any, text: str | Sequence[str] | None = None, *, metric: bool = False) -> Any:
        from evolve import judges

        if not metric:
            self._is_judged = True
        if text is None:
            text = source_of(self.files)
        return judges.apply(method, text, partial(self._ask_model, CallPurpose.JUDGE))

    def command(self, argv: str | Sequence[str | Path], **options: Any) -> Completed:
        return self._commands.run(argv, **options)

    def start(
        self, files: str | Mapping[str, str] | None = None, *, driver: str | Path | Sequence[str | Path] = ()
    ) -> Any:
        """Start a further candidate. If there is a driver, its first file is imported, not the program."""
        program: Mapping[str, str]
        if files is None:
            program = self.files
        elif isinstance(files, str):
            program = {MAIN: files}
        else:
            program = files
        driver_files = self._read_driver(driver)
        lacks_main_file = files is not None and not driver_files and MAIN not in program
        if MAIN in driver_files or lacks_main_file:
            raise ValueError(f"the program's main file, and no driver, must be named {MAIN}")
        main = next(iter(driver_files), MAIN)
        candidate = self.add_candidate({**program, **driver_files}, main, at_once=True)
        if program != self.files:
            self._running_others.append(process_of(candidate))
        return candidate

    def share(self, shape: int | Sequence[int], dtype: Any, device: str | None = None) -> Any:
        if device not in (None, "cpu", self.device):
            raise ValueError(f"this evaluation has no device {device!r}; see gpus= on Problem and Stage")
        return self._setup.lender.share(shape, dtype, device or self.device)

    def freeze(self, candidate: Any) -> int:
        return process_of(candidate).freeze()

    def thaw(self, candidate: Any) -> None:
        cuda.settle()
        process_of(candidate).thaw()

    def stop(self, candidate: Any) -> None:
        process_of(candidate).end()

    # These are for the code that runs the evaluation.

    def add_candidate(self, files: Mapping[str, str], main: str = MAIN, *, at_once: bool) -> Candidate:
        """Return a new candidate. Its process starts now if `at_once` is true, or else at its first call."""
        process = CandidateProcess(self._setup, files, main)
        self._processes.append(process)
        if at_once:
            process.begin()
        return Candidate(process)

    def confined_code(self) -> list[ConfinedCode]:
        """Return everything that this evaluation has run in a sandbox."""
        return [*self._processes, self._commands]

    def printed_by_program(self) -> str | None:
        """Return the start and the end of what the program printed, or None if it printed nothing.

        A command or a further source may be the scorer's own reference, so what those print is left out.
        """
        output = "".join(process.output for process in self._processes if process not in self._running_others)
        return clip(output.strip(), MOST_PRINTED) or None

    def complete(self, evaluation: Evaluation) -> Evaluation:
        """Add to the evaluation whether a judge gave the score, and what the scorer kept. Return it."""
        evaluation = replace(evaluation, judged=self._is_judged)
        if self._kept is None or evaluation.outcome != "scored":
            return evaluation
        artifacts = dict(evaluation.artifacts)
        # Without a construction, the value that the scorer kept is the result, so `best/` must hold it.
        if CONSTRUCTION not in artifacts:
            kept = _for_json(wire.decode(self._kept))
            artifacts["kept.json"] = strict_json(kept, default=repr).encode()
        return replace(evaluation, kept=base64.b64encode(self._kept).decode(), artifacts=artifacts)

    def _ask_model(self, role: CallPurpose, prompts: Sequence[Prompt]) -> list[str]:
        """Return a model's replies, and keep every candidate paused until they have come."""
        with ExitStack() as pauses:
            for process in self._processes:
                pauses.enter_context(process.paused())
            return self._model_channel.ask(role, prompts, self._setup)

    def _read_driver(self, driver: str | Path | Sequence[str | Path]) -> dict[str, str]:
        """Return the text of each of the driver's files, by its bare name."""
        names = [driver] if isinstance(driver, str | Path) else driver
        paths = [self._problem_folder / name for name in names]
        return {path.name: read_text(path, "driver") for path in paths}


def _for_json(value: Any) -> Any:
    """Return the value with every key as text, and with lists in place of tuples and arrays."""
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    return value.tolist() if hasattr(value, "tolist") else value
