"""The engine's side of a cluster. It loads the problem here, and sends each evaluation off as a Ray task."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evolve.core.errors import Fault, UsageError
from evolve.core.records import Asker, Evaluation, StageSpec
from evolve.core.threads import in_thread
from evolve.evaluators import devices
from evolve.evaluators.cluster import archive
from evolve.evaluators.cluster.connection import connected, import_ray
from evolve.evaluators.cluster.relay import ModelAnswer, QuestionRelay
from evolve.evaluators.messages import AskModel, Evaluate, ModelFailed, UsedFiles
from evolve.evaluators.pool import Pool, ask_model
from evolve.evaluators.replay import ReplayingAsker
from evolve.tasks.discovery import BUILT_IN, Origin, format_of

if TYPE_CHECKING:
    from evolve.evaluators.cluster.node import NodeResult

MAX_LOSSES = 8  # Once one evaluation has been lost this often, the cluster is taken to be broken.
PAUSE_SECONDS = 1.0  # The engine waits this long before it looks again for a node that can run a task.
_CLEAN_UP_SECONDS = 5  # The engine waits this long for a node to end a program or to remove files.
_ANY_NODE = ""


@dataclass
class _Asking:
    """The asker of one running evaluation, and the first fault that a call to it raised."""

    asker: ReplayingAsker
    fault: Fault | None = None


class RayPool(Pool):
    """A pool whose evaluations run on a Ray cluster. Results are still verified and plotted here."""

    def __init__(
        self,
        address: str,
        origin: Origin,
        parameters: Mapping[str, Any],
        *,
        workers: int | None,
        **options: Any,
    ) -> None:
        """Set up a pool. With no `workers`, as many evaluations run at once as the cluster has room for."""
        if not find_spec("ray"):
            raise UsageError('--ray needs Ray; install it with `pip install ".[ray]"`.')
        if options.pop("gpus", None):
            raise UsageError("Ray hands out the cluster's GPUs itself; leave --gpus out.")
        # This machine needs no guards, because each node checks its own.
        super().__init__(origin, parameters, needs_guards=False, **options)
        self._address = address
        self._max_evaluations = workers
        self._room = asyncio.Semaphore(workers) if workers else nullcontext()
        self._cleanup = AsyncExitStack()
        self._node_of_group: dict[str, str] = {}
        self._tasks_on_node: Counter[str] = Counter()
        # Ray takes half a minute to call a silent node dead, so one that has answered lately is preferred.
        self._last_answer_from: dict[str, float] = {}
        self._asking: dict[str, _Asking] = {}  # The keys are the ids of evaluations.
        self._relay: Any = None

    async def __aexit__(self, *error: object) -> None:
        try:
            await super().__aexit__()
        finally:
            await self._cleanup.aclose()

    async def _find_hardware(self, gpus_needed: int) -> None:
        """Join the cluster, give it the problem's files, and see that a node can load the problem."""
        packed = await in_thread(lambda: archive.pack(self._paths_to_pack()))
        await self._connect()
        self._upload(packed)
        if not self._nodes_that_fit(gpus_needed):
            needed = devices.describe_count(gpus_needed) if gpus_needed else "a CPU"
            raise UsageError(f"No node of the Ray cluster has {needed}, as this problem needs; add one.")
        resources = self._ray.cluster_resources()
        self.slots = int(resources.get("CPU", 0) + resources.get("GPU", 0))
        loaded = await self._run_task(StageSpec("load", timeout=0), request=None)
        self.guards = loaded.guards

    def _paths_to_pack(self) -> list[Path]:
        """Return the problem's folder, its seed and what scores depend on, but none of evolve's files."""
        paths = [self.folder] if format_of(self.origin).has_own_folder else []
        if self.seed_path.is_dir():
            paths += [self.seed_path / name for name in self.spec.files]
        else:
            paths.append(self.seed_path)
        paths += [self.folder / name for name in self.digests]
        return [path for path in paths if not path.is_relative_to(BUILT_IN.parent)]

    async def _connect(self) -> None:
        connection = ExitStack()
        self._cleanup.push_async_callback(in_thread, connection.close)
        await asyncio.to_thread(connection.enter_context, connected(self._address, self._max_evaluations))
        self._ray = import_ray()

    def _upload(self, packed: bytes) -> None:
        """Put the archive in Ray's store, and define the tasks that use it and that remove it again."""
        from evolve.evaluators.cluster import node  # It imports Ray, which must wait for the connection.

        self._problem = node.PackedProblem(
            name=f"evolve-{secrets.token_hex(8)}",
            release=version("evolve-engine"),
            load_request=self._load_request,
            cwd=self._cwd,
            archive=self._ray.put(packed),
        )
        self._evaluate_task = self._ray.remote(max_retries=0, max_calls=0)(node.evaluate)
        remove_task = self._ray.remote(num_cpus=0)(node.remove_files)
        self._cleanup.push_async_callback(self._run_on_every_node, remove_task)

    async def _run_on_every_node(self, task: Any) -> None:
        running = [task.options(**self._pinned_to(node)).remote(self._problem) for node in self._live_nodes()]
        await in_thread(lambda: self._ray.wait(running, num_returns=len(running), timeout=_CLEAN_UP_SECONDS))

    async def evaluate(
        self,
        files: Mapping[str, str],
        scorer: str,
        stream: list[int],
        *,
        asker: Asker | None = None,
        group: str | None = None,
    ) -> Evaluation:
        """Run a scorer on a program, on some node. All the evaluations of a `group` go to the same node."""
        step = self._step(scorer)
        request = Evaluate(files, scorer, stream, step.timeout, self.scorers_findings)
        evaluation_id = secrets.token_hex(8)
        if asker:
            self._start_relay()
            self._asking[evaluation_id] = _Asking(ReplayingAsker(asker))
        try:
            async with self._room:
                result = await self._run_task(step, request, group, evaluation_id)
        finally:
            asking = self._asking.pop(evaluation_id, None)
        if asking and asking.fault:
            raise asking.fault
        if not set(result.guards.gaps) <= set(self.guards.gaps):
            raise Fault(f"The node {result.node} has fewer guards than the first: {result.guards.warning()}")
        await self._add_dependencies(self._used_here(result.digests))
        assert result.evaluation
        return replace(result.evaluation, node=result.node)

    def _used_here(self, digests: Mapping[str, str | None]) -> UsedFiles:
        """Return this machine's paths for the files that a node used.

        A file that the node read is left out if it does not exist here.
        """
        used = UsedFiles(read=[], written=[])
        for name, digest in digests.items():
            path = self.folder / name
            if not digest:
                used.written.append(str(path))
            elif path.exists():
                used.read.append(str(path))
        return used

    async def _run_task(
        self, step: StageSpec, request: Evaluate | None, group: str | None = None, evaluation_id: str = ""
    ) -> "NodeResult":
        """Run one task on the cluster, and run it again if it is lost.

        Only the engine stores results, so none is stored twice.
        """
        errors = self._ray.exceptions
        for losses in range(MAX_LOSSES):
            await asyncio.sleep(losses * PAUSE_SECONDS)
            node, options = await self._place(step, group)
            task = self._submit(request, evaluation_id, options)
            self._tasks_on_node[node] += 1
            try:
                result: NodeResult | Fault = await task
            except asyncio.CancelledError:
                self._ray.cancel(task)
                # The task is done only once its program has ended.
                await in_thread(partial(self._ray.wait, [task], timeout=_CLEAN_UP_SECONDS))
                raise
            except errors.RayTaskError as error:
                raise Fault(f"A node cannot run evolve ({error.cause!r}); install it there.") from None
            except errors.RayError as error:
                last_error = error
                continue
            finally:
                self._tasks_on_node[node] -= 1
            if isinstance(result, Fault):
                raise result
            self._last_answer_from[result.node_id] = time.monotonic()
            return result
        raise Fault(
            f"The Ray cluster lost one evaluation {MAX_LOSSES} times ({last_error}); check its nodes."
        )

    def _submit(self, request: Evaluate | None, evaluation_id: str, options: Mapping[str, Any]) -> Any:
        """Hand a task to Ray, and return the reference to its result."""
        relay = None
        if evaluation_id in self._asking:
            relay = self._relay
            self._asking[evaluation_id].asker.begin_run()
        return self._evaluate_task.options(**options).remote(self._problem, request, relay, evaluation_id)

    async def _place(self, step: StageSpec, group: str | None) -> tuple[str, dict[str, Any]]:
        """Return the node for a task, unless that choice is left to Ray, and the task's options."""
        # A task with GPUs claims no CPU, so that cheap stages can never keep a GPU idle.
        options: dict[str, Any] = {"num_gpus": step.gpus, "num_cpus": 0 if step.gpus else 1}
        needs_whole_node = step.exclusive and not step.gpus
        if not group and not needs_whole_node:
            return _ANY_NODE, options
        cpus_by_node = await self._wait_for_nodes(step.gpus)
        node = self._node_of_group.get(group) if group else None
        if node is None or node not in cpus_by_node:
            node = min(cpus_by_node, key=self._preference)
        if group:
            self._node_of_group[group] = node
        if needs_whole_node:
            options["num_cpus"] = cpus_by_node[node]
        return node, options | self._pinned_to(node)

    def _preference(self, node: str) -> tuple[int, float]:
        """Return a key that sorts the least busy node first, and among equals the last to have answered."""
        return self._tasks_on_node[node], -self._last_answer_from.get(node, 0)

    async def _wait_for_nodes(self, gpus: int) -> dict[str, float]:
        while True:
            if nodes := self._nodes_that_fit(gpus):
                return nodes
            await asyncio.sleep(PAUSE_SECONDS)

    def _nodes_that_fit(self, gpus: int) -> dict[str, float]:
        """Return the number of CPUs of each live node that has so many GPUs, or a CPU if `gpus` is 0."""
        resource = "GPU" if gpus else "CPU"
        needed = gpus or 1
        return {
            node: resources.get("CPU", 0)
            for node, resources in self._live_nodes().items()
            if resources.get(resource, 0) >= needed
        }

    def _live_nodes(self) -> dict[str, dict[str, float]]:
        """Return the resources of each live node, by the node's id."""
        return {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}

    def _pinned_to(self, node: str) -> dict[str, Any]:
        """Return the options that make Ray run a task or an actor on this node and no other."""
        strategies = self._ray.util.scheduling_strategies
        return {"scheduling_strategy": strategies.NodeAffinitySchedulingStrategy(node, soft=False)}

    def _start_relay(self) -> None:
        """Start the relay for questions to a model, if it is not running."""
        if self._relay:
            return
        # The relay runs on the engine's own node, where it is never lost.
        own_node = self._ray.get_runtime_context().get_node_id()
        self._relay = (
            self._ray.remote(QuestionRelay).options(num_cpus=0, **self._pinned_to(own_node)).remote()
        )
        answering = asyncio.create_task(self._answer_questions())
        self._cleanup.callback(answering.cancel)

    async def _answer_questions(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                number, evaluation_id, question = await self._relay.next_question.remote()
                tasks.create_task(self._answer_question(number, evaluation_id, question))

    async def _answer_question(self, number: int, evaluation_id: str, question: AskModel) -> None:
        """Ask the evaluation's model, and give its answer to the relay. A fault is kept for `evaluate`."""
        answer: ModelAnswer = ModelFailed("The evaluation has ended.")
        asking = self._asking.get(evaluation_id)
        if asking:
            try:
                answer = await ask_model(asking.asker, question)
            except Fault as fault:
                if asking.fault is None:
                    asking.fault = fault
        self._relay.answer.remote(number, answer)
