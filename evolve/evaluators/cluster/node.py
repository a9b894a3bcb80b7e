"""What runs on a node of a cluster. Each of Ray's processes there keeps one worker between its tasks."""

import asyncio
import os
import shutil
import socket
import tempfile
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import ray

from evolve.core.errors import Fault, ModelError
from evolve.core.records import CallPurpose, Evaluation, Prompt
from evolve.core.threads import cores
from evolve.evaluators import devices
from evolve.evaluators.cluster import archive
from evolve.evaluators.cluster.relay import ModelAnswer
from evolve.evaluators.guards import Guards
from evolve.evaluators.messages import AskModel, Evaluate, LoadProblem, ModelFailed
from evolve.evaluators.pool import Pool
from evolve.evaluators.scheduler import Scheduler

Result = TypeVar("Result")
_WAKE_SECONDS = 0.2


@dataclass(frozen=True)
class PackedProblem:
    """All that a node needs in order to load a problem. Its paths are those of the engine's machine."""

    name: str  # This is unique to one pool of the engine's.
    release: str  # This is the engine's version of evolve.
    load_request: LoadProblem
    cwd: Path
    archive: Any  # This is a reference into Ray's store, so that each node fetches the files once.

    @property
    def root(self) -> Path:
        """Return the folder on this node into which the archive is unpacked."""
        return Path(tempfile.gettempdir(), self.name).resolve()

    def on_this_node(self, value: Any) -> Any:
        """Return where a full path of the engine's was unpacked. Any other value is returned as it is."""
        if not isinstance(value, str) or not value.startswith("/"):
            return value
        unpacked = archive.unpacked_path(self.root, value)
        return str(unpacked) if unpacked.exists() else value


@dataclass(frozen=True)
class NodeResult:
    """What a node sends back from one task."""

    evaluation: Evaluation | None  # This is None if the task only loaded the problem.
    node: str  # This names the node for people.
    node_id: str
    guards: Guards
    # These are the digests of the files that the node has not reported before.
    digests: Mapping[str, str | None]


class _NodePool(Pool):
    """A pool that runs one evaluation at a time, on the node's copy of the problem."""

    def __init__(self, problem: PackedProblem, gpus: Sequence[str]) -> None:
        request = problem.load_request
        cwd = archive.unpacked_path(problem.root, problem.cwd)
        cwd.mkdir(parents=True, exist_ok=True)
        import_path = [problem.on_this_node(entry) for entry in request.import_path]
        super().__init__(
            replace(request.origin, address=problem.on_this_node(request.origin.address)),
            {name: problem.on_this_node(value) for name, value in request.parameters.items()},
            workers=cores(),  # This leaves a worker one BLAS thread, since Ray gives a task one core.
            pickled=request.pickled,
            seed=request.seed,
            cwd=cwd,
            path=[entry for entry in import_path if entry not in request.import_path],
            hidden=[Path(path) for path in request.hidden],
            without=request.without,
            former=request.former_parameters,
            moves=request.moves,
        )
        self._root = str(problem.root)
        self._load_request.root = self._root
        self._gpu_names = gpus
        self._reported: set[str] = set()

    async def _find_hardware(self, gpus_needed: int) -> None:
        """Use the GPUs that Ray has chosen for this process."""
        self._scheduler = Scheduler(1, devices.named(self._gpu_names))

    async def _survey(self) -> None:
        """Make none, since the findings come with each request."""

    def new_digests(self) -> dict[str, str | None]:
        """Return the digests that have not been returned before, under the engine's names for the files."""
        names = self.digests.keys() - self._reported
        self._reported |= names
        return {name.removeprefix(self._root): self.digests[name] for name in names}


# This process has a pool for each problem and set of GPUs that it has been given.
_pools: dict[tuple[str, ...], _NodePool] = {}


def evaluate(
    problem: PackedProblem, request: Evaluate | None, relay: Any, evaluation_id: str
) -> NodeResult | Fault:
    """Make one evaluation as a Ray task, or only load the problem if there is no request.

    `relay` is the engine's `QuestionRelay`, or None if scorers have no model to ask.
    A Fault is returned rather than raised, so that it reaches the engine as it is.
    """
    node_id = ray.get_runtime_context().get_node_id()
    node = f"{socket.gethostname()} {node_id[:8]}"
    asker = partial(_ask_model, relay, evaluation_id) if relay else None
    evaluation = None
    try:
        pool = _pool_for(problem, [str(gpu) for gpu in ray.get_gpu_ids()])
        if request:
            pool.scorers_findings = request.findings
            evaluation = _run(pool.evaluate(request.files, request.scorer, request.stream, asker=asker))
    except Fault as fault:
        return type(fault)(f"On the node {node}: {fault}")
    return NodeResult(evaluation, node, node_id, pool.guards, pool.new_digests())


def remove_files(problem: PackedProblem) -> None:
    """Remove this node's copy of the problem, as a Ray task."""
    shutil.rmtree(problem.root, ignore_errors=True)


async def _ask_model(
    relay: Any, evaluation_id: str, role: CallPurpose, prompts: Sequence[Prompt]
) -> list[str]:
    answer: ModelAnswer = await relay.ask.remote(evaluation_id, AskModel(role, prompts))
    if isinstance(answer, ModelFailed):
        raise ModelError(answer.reason)
    return list(answer.replies)


def _pool_for(problem: PackedProblem, gpus: Sequence[str]) -> _NodePool:
    key = (problem.name, *gpus)
    if key not in _pools:
        _pools[key] = _start_pool(problem, gpus)
    return _pools[key]


def _start_pool(problem: PackedProblem, gpus: Sequence[str]) -> _NodePool:
    """Unpack the problem's files if this node lacks them, and load the problem."""
    release = version("evolve-engine")
    if release != problem.release:
        raise Fault(f"It has evolve {release}; install {problem.release} there, as the engine has.")
    # A local cluster runs with a temporary home, but scorers get the user's.
    os.environ["HOME"] = os.environ.get("EVOLVE_HOME") or str(Path.home())
    if not problem.root.exists():
        archive.unpack(ray.get(problem.archive), problem.root)
    pool = _NodePool(problem, gpus)
    _run(pool.__aenter__())
    return pool


def _run(work: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine to its end on this process's event loop, in a way that Ray can cancel."""
    loop = _event_loop()
    task = loop.create_task(work)
    try:
        while not task.done():  # Ray's interrupt does not wake a loop that sleeps, so it wakes itself.
            loop.run_until_complete(asyncio.wait([task], timeout=_WAKE_SECONDS))
        return task.result()
    finally:
        if task.cancel():  # Ray cancels with KeyboardInterrupt, and the candidate must then end too.
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()
