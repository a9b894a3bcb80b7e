"""Run evaluations on this machine, on workers that are started as they are needed."""

import asyncio
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from evolve.core.errors import Fault, NoChild, UsageError
from evolve.core.records import Asker, CallPurpose, Evaluation, Spec, StageSpec
from evolve.core.surveys import FINDINGS_FILE, MOST_TRIALS, SURVEY, Findings
from evolve.core.threads import cores, in_thread
from evolve.edits.languages import is_code
from evolve.evaluators import devices
from evolve.evaluators.dependencies import digest, first_changed
from evolve.evaluators.devices import Gpu
from evolve.evaluators.guards import Guards
from evolve.evaluators.layout import Layout
from evolve.evaluators.messages import (
    AskModel,
    Evaluate,
    Evaluated,
    Examine,
    LoadFailed,
    LoadProblem,
    Message,
    ModelFailed,
    ModelReplied,
    ProblemLoaded,
    UsedFiles,
)
from evolve.evaluators.replay import ReplayingAsker
from evolve.evaluators.scheduler import Scheduler
from evolve.evaluators.starter import StarterDied
from evolve.evaluators.worker import ScorerDied, Starters, Worker
from evolve.tasks.discovery import Origin, format_of

GRACE_SECONDS = 2.0  # A scorer that is stuck in compiled code is killed this long after its timeout.
EXAMINING_SECONDS = 600.0  # An exact check or a plot may take at least this long.
STARTS_PER_CORE = 2  # This many workers start at once.
LONGEST_TURN_SECONDS = 1.0  # A worker that takes longer to start may be waiting, so it holds up no other.
TRIES = 2  # If a scorer process dies once, that may have had nothing to do with the program.

# A listener is given the digests of files by name. A digest of None marks a file that the scorer writes.
Listener = Callable[[Mapping[str, str | None]], None]


class Evaluator(Protocol):
    """What the search needs of whatever scores its programs."""

    layout: Layout  # An agent's workspace is built on this.

    @property
    def secret_paths(self) -> list[Path]:
        """Return what a model or an agent must not read."""

    async def evaluate(
        self,
        files: Mapping[str, str],
        scorer: str,
        stream: list[int],
        *,
        asker: Asker | None = None,
        group: str | None = None,
    ) -> Evaluation:
        """Run the problem's "score", "holdout", "stage 1" and so on. The wait for a worker is not timed.

        The evaluations of a `group` will be compared with one another, so they run on one machine.
        """

    async def examine(self, what: str, artifacts: Mapping[str, bytes]) -> Evaluation:
        """Run the problem's "verify" or "plot" on a result."""

    async def renew(self) -> None:
        """See that the next evaluation runs in a process that has scored nothing."""


class Pool:
    """An evaluator with workers on this machine. `async with` loads the problem, and ends the workers."""

    # These are known once the problem has been loaded.
    spec: Spec
    guards: Guards
    folder: Path  # This is the problem's folder.
    seed_path: Path
    layout: Layout
    slots: int | None = None  # On a cluster, this is how many evaluations can run at once.

    def __init__(
        self,
        origin: Origin,
        parameters: Mapping[str, Any],
        *,
        workers: int = 1,
        gpus: Sequence[int] | None = None,
        pickled: bytes | None = None,
        seed: str | None = None,
        cwd: Path | None = None,
        path: Sequence[str] = (),
        hidden: Sequence[Path] = (),
        without: Sequence[str] = (),
        needs_guards: bool = True,
        former: Mapping[str, str] | None = None,
        moves: Sequence[Sequence[str]] = (),
        original: Mapping[str, str] | None = None,
        findings: Findings | None = None,
        has_stored_scores: bool = False,
    ) -> None:
        """Set up a pool, but start nothing. `LoadProblem` explains the options that go to the scorers.

        `gpus` has the numbers that nvidia-smi gives to the GPUs that may be used, or is None for all.
        `cwd` is the folder in which scorers run, and `path` has further places for them to import from.
        `needs_guards` may be false if no program that a model wrote will run on this machine.
        A problem with a survey makes it on opening, unless a stored campaign has its `findings`.
        """
        self.origin = origin
        self.pickled = pickled
        self.findings = findings
        self.scorers_findings = findings.for_scorer if findings else {"has_stored_scores": has_stored_scores}
        self.digests: dict[str, str | None] = {}  # These are the digests of the files that scores depend on.
        self._load_request = LoadProblem(
            origin=origin,
            parameters=dict(parameters),
            pickled=pickled,
            seed=seed,
            import_path=_import_path(origin, path),
            hidden=[str(each) for each in hidden],
            without=list(without),
            former_parameters=dict(former or {}),
            moves=[list(move) for move in moves],
            original=original,
        )
        self._needs_guards = needs_guards
        self._hidden = hidden
        self._cwd = cwd or Path.cwd()
        self._worker_count = workers
        self._threads_per_worker = max(1, cores() // workers)
        self._gpu_numbers = gpus
        self._scheduler = Scheduler(workers)
        self._workers: set[Worker] = set()
        # A process can never change its GPUs, so each worker serves one set of them.
        self._idle: defaultdict[tuple[Gpu, ...], list[Worker]] = defaultdict(list)
        self._starters: dict[tuple[Gpu, ...], Starters] = {}
        self._shares_fork_servers = True
        self._turns_to_start = asyncio.Semaphore(STARTS_PER_CORE * cores())
        self._listeners: list[Listener] = []

    async def __aenter__(self) -> "Pool":
        """Start the first worker, which loads the problem, and find the hardware that the problem needs."""
        try:
            no_gpus = ()
            self._idle[no_gpus].append(await self._start_worker(no_gpus))
            gpu_counts = [self.spec.gpus, *(stage.gpus for stage in self.spec.stages)]
            await self._find_hardware(max(gpu_counts))
            if self._has_survey and not self.findings:
                await self._survey()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self._release_starters()
        await asyncio.gather(*[self._retire(worker) for worker in self._workers])

    @contextmanager
    def reporting(self, listener: Listener) -> Iterator[None]:
        """Within the block, tell the listener of each file that the scorers turn out to depend on."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    @property
    def secret_paths(self) -> list[Path]:
        """Return what a model must not read: the problem, whatever its scorers read, and the campaign."""
        return [self.folder, *(self.folder / name for name in self.digests), *self._hidden]

    async def evaluate(
        self,
        files: Mapping[str, str],
        scorer: str,
        stream: list[int],
        *,
        asker: Asker | None = None,
        group: str | None = None,
    ) -> Evaluation:
        """Run a scorer on a program. `group` makes no difference, since there is only one machine."""
        step = self._step(scorer)
        findings = self.scorers_findings if self._has_survey else {}
        evaluation = await self._run(step, Evaluate(files, scorer, stream, step.timeout, findings), asker)
        await asyncio.sleep(0)  # This gives the worker its next program before the caller goes on.
        return evaluation

    async def examine(self, what: str, artifacts: Mapping[str, bytes]) -> Evaluation:
        step = StageSpec(what, timeout=max(self.spec.timeout, EXAMINING_SECONDS))
        return await self._run(step, Examine(what, artifacts))

    async def renew(self) -> None:
        self._release_starters()  # The forks of one starter have their objects at the same addresses.
        retiring: list[Worker] = []
        for idle in self._idle.values():
            retiring += idle
            idle.clear()
        await asyncio.gather(*[self._retire(worker) for worker in retiring])

    def _step(self, scorer: str) -> StageSpec:
        step = self.spec.stage_spec(scorer)
        return replace(step, timeout=MOST_TRIALS * step.timeout) if scorer == SURVEY else step

    async def _survey(self) -> None:
        """Have a scorer make the problem's survey, and take in its findings."""
        result = await self.evaluate(self.spec.seed_files, SURVEY, stream=[0, 0, 0])
        if FINDINGS_FILE not in result.artifacts:
            raise Fault(f"The seed program failed, with the outcome {result.outcome}:\n{result.error}")
        self.findings = Findings(**json.loads(result.artifacts[FINDINGS_FILE]))
        self.scorers_findings = self.findings.for_scorer
        self.spec = self._with_findings(self.spec)

    def _with_findings(self, spec: Spec) -> Spec:
        if not self.findings or not self._has_survey:
            return spec
        return replace(spec, tampering=self.findings.tampering, notes=[*spec.notes, *self.findings.notes])

    async def _find_hardware(self, gpus_needed: int) -> None:
        """Find the GPUs to schedule evaluations on. One evaluation needs at most `gpus_needed` of them."""
        if gpus_needed or self._gpu_numbers:
            gpus = await in_thread(lambda: devices.choose(self._gpu_numbers, gpus_needed))
            self._scheduler = Scheduler(self._worker_count, gpus)

    async def _run(self, step: StageSpec, request: Message, asker: Asker | None = None) -> Evaluation:
        """Wait for room, and have a worker answer the request. If its process dies, try a second worker."""
        replaying_asker = ReplayingAsker(asker) if asker else None
        seconds = 0.0
        async with self._scheduler.reserve(step.gpus, step.exclusive) as gpus:
            for tries_left in reversed(range(TRIES)):
                if replaying_asker:
                    replaying_asker.begin_run()
                worker = await self._take_idle(gpus) or await self._start_worker_in_turn(gpus)
                started = time.perf_counter()
                try:
                    answer = await _converse(worker, request, step.timeout + GRACE_SECONDS, replaying_asker)
                except TimeoutError:
                    seconds += time.perf_counter() - started
                    await self._retire(worker)
                    return _timed_out(step.timeout, seconds)
                except ScorerDied as death:
                    seconds += time.perf_counter() - started
                    await self._retire(worker)
                    last_output = str(death)
                    continue
                except (asyncio.CancelledError, Fault):
                    await self._retire(worker)  # Otherwise the program would run on until its timeout.
                    raise
                # No candidate can end a lane of a shared fork server, so something else has done that.
                is_blameless = answer.has_lost_lane and worker.give_up_shared_fork_server()
                if answer.is_reusable:
                    self._idle[gpus].append(worker)
                else:
                    await self._retire(worker)
                await self._add_dependencies(answer.used)
                if not (is_blameless and tries_left):
                    return answer.evaluation
        return _scorer_died(last_output, seconds)

    async def _take_idle(self, gpus: tuple[Gpu, ...]) -> Worker | None:
        """Return an idle worker on these GPUs, if there is one. Retire any whose fork server has died."""
        idle = self._idle[gpus]
        while idle:
            worker = idle.pop()
            if worker.has_fork_server():
                return worker
            await self._retire(worker)
        return None

    async def _start_worker_in_turn(self, gpus: tuple[Gpu, ...]) -> Worker:
        """Wait for a turn, and then start a worker, unless one has become idle by then.

        If hundreds started at once, they would share the cores, and none would be ready before the last.
        """
        await self._turns_to_start.acquire()
        with ExitStack() as turn:
            turn.callback(self._turns_to_start.release)
            timer = asyncio.get_running_loop().call_later(LONGEST_TURN_SECONDS, turn.close)
            turn.callback(timer.cancel)
            return await self._take_idle(gpus) or await self._start_worker(gpus)

    async def _start_worker(self, gpus: tuple[Gpu, ...]) -> Worker:
        """Start a worker on these GPUs, and return it once it has loaded the problem."""
        await self._check_code_unchanged()
        request = replace(self._load_request, gpu_count=len(gpus), device_files=devices.files(gpus))
        try:
            worker = await self._starters_for(gpus).start_worker(self._shares_fork_servers)
            self._workers.add(worker)
            answer = await worker.ask(replace(request, sandbox=worker.shared_sandbox))
        except (StarterDied, ScorerDied) as death:
            raise Fault(f"The scorer's process died while it loaded the problem.\n{death}".strip()) from None
        if isinstance(answer, LoadFailed) and worker.shared_sandbox:
            # The problem may need another sandbox each time that it is loaded. Any other fault will recur.
            self._shares_fork_servers = False
            await self._retire(worker)
            return await self._start_worker(gpus)
        if isinstance(answer, LoadFailed):
            raise UsageError(answer.reason) if answer.is_usage_error else Fault(answer.reason)
        assert isinstance(answer, ProblemLoaded)
        worker.offer_sandbox(answer.sandbox)
        await self._learn_problem(answer)
        return worker

    def _starters_for(self, gpus: tuple[Gpu, ...]) -> Starters:
        """Return the starters of the workers on these GPUs, and start them if they are not running."""
        if gpus in self._starters and not self._starters[gpus].are_alive():
            self._starters.pop(gpus).release()
        if gpus not in self._starters:
            self._starters[gpus] = Starters(self._cwd, self._threads_per_worker, [gpu.uuid for gpu in gpus])
        return self._starters[gpus]

    def _release_starters(self) -> None:
        while self._starters:
            _, starters = self._starters.popitem()
            starters.release()

    async def _check_code_unchanged(self) -> None:
        """Refuse to go on if the problem's code has changed, since a new scorer would read the new code."""
        if not self.digests:
            return
        code = {name: known for name, known in self.digests.items() if is_code(name)}
        changed = await in_thread(lambda: first_changed(code, self.folder))
        if changed:
            raise Fault(f"{changed} changed during the campaign; undo that, or resume with --rescore.")

    async def _learn_problem(self, loaded: ProblemLoaded) -> None:
        """Take in what a new scorer says of the problem, and refuse a machine that cannot confine it."""
        self._has_survey = loaded.has_survey
        self.spec = self._with_findings(loaded.spec)
        self.guards = loaded.guards
        if self._needs_guards and not self._load_request.without:
            self.guards.require()
        self.folder = Path(loaded.folder)
        self.seed_path = Path(loaded.seed_path)
        self.layout = loaded.layout
        self._load_request.seed = self.spec.seed
        self._load_request.original = self.spec.original  # The user may edit these files meanwhile.
        self._hidden = list(dict.fromkeys([*self._hidden, *map(Path, loaded.hidden)]))
        await self._add_dependencies(loaded.used)

    async def _retire(self, worker: Worker) -> None:
        if worker in self._workers:
            self._workers.remove(worker)
            await worker.close(self._worker_count)

    async def _add_dependencies(self, used: UsedFiles) -> None:
        """Take a digest of each file that is read for the first time, and tell the listeners what is new.

        A file that a scorer writes is expected to change, so it gets None in place of a digest.
        """
        new_digests: dict[str, str | None] = {}
        for name in map(self._dependency_name, used.written):
            is_marked = name in self.digests and self.digests[name] is None
            if not is_marked:
                self.digests[name] = None
                new_digests[name] = None
        unseen = set(map(self._dependency_name, used.read)) - self.digests.keys()
        if unseen:
            found = await in_thread(lambda: {name: digest(self.folder / name) for name in unseen})
            for name, file_digest in found.items():
                # Another evaluation may have reported the same file during the wait.
                new_digests[name] = self.digests.setdefault(name, file_digest)
        if new_digests:
            for listener in self._listeners:
                listener(new_digests)

    def _dependency_name(self, file: str) -> str:
        """Return a file's path within the problem's folder, or its full path if it lies elsewhere."""
        path = Path(file)
        return str(path.relative_to(self.folder)) if path.is_relative_to(self.folder) else file


def _import_path(origin: Origin, further: Sequence[str]) -> list[str]:
    """Return the `sys.path` for a scorer process.

    The empty entry stands for the current folder, and only a pickled problem keeps it.
    A problem file imports from beside itself, not from wherever the command was typed.
    """
    entries = [*sys.path, *further]
    if not format_of(origin).is_pickled:
        entries = [entry for entry in entries if entry]
    return [os.path.abspath(entry) for entry in entries]


async def _converse(worker: Worker, message: Message, seconds: float, asker: Asker | None) -> Evaluated:
    """Send a request, answer the scorer's questions to a model, and return its final answer.

    Raise TimeoutError once the scorer has taken `seconds` in all. The model's time is not counted.
    """
    while True:
        started = time.monotonic()
        async with asyncio.timeout(seconds):
            answer = await worker.ask(message)
        seconds -= time.monotonic() - started
        if isinstance(answer, Evaluated):
            return answer
        assert isinstance(answer, AskModel)
        if asker is None:
            raise no_model_for(answer.role)
        message = await ask_model(asker, answer)


def no_model_for(role: CallPurpose) -> UsageError:
    """Return the error for a scorer that asks a model which the user has not named."""
    if role is CallPurpose.TASK:
        return UsageError("This problem's scorer asks a task model; name one with --task-model NAME.")
    return UsageError("This problem's scorer asks a judge; name a model for that with --judge NAME.")


async def ask_model(asker: Asker, question: AskModel) -> ModelReplied | ModelFailed:
    """Put a scorer's prompts to a model, and return the message that answers the scorer."""
    try:
        return ModelReplied(await asker(question.role, question.prompts))
    except NoChild as failure:
        return ModelFailed(str(failure))


def _timed_out(timeout: float, seconds: float) -> Evaluation:
    reason = f"The evaluation passed the time limit of {timeout:g} s."
    return Evaluation("timeout", error=reason, hint=reason, seconds=seconds)


def _scorer_died(last_output: str, seconds: float) -> Evaluation:
    reason = "The scorer's process died on this program."
    error = f"{reason}\n{last_output}".strip()
    return Evaluation("invalid", error=error, hint=reason, seconds=seconds, scorer_failed=True)
