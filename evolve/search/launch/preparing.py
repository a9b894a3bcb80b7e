"""Prepare a launch: make and open its models, and decide how much work it has in flight."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from importlib import import_module

from evolve.agents.confinement import require_confinement
from evolve.agents.objects import AgentObject
from evolve.agents.outside import make_agent
from evolve.core.errors import UsageError
from evolve.core.records import AGENT
from evolve.core.settings import Settings
from evolve.core.threads import cores, in_thread
from evolve.evaluators.pool import Pool
from evolve.models import Model, hide_from, make_model, opened
from evolve.models.local import BATCH
from evolve.search import proposer
from evolve.search.budget import check_affordable
from evolve.search.control import Control
from evolve.store import Store

# By default, this many requests to a hosted model are in flight at once.
HOSTED_CONCURRENCY = 8
# A cluster has this many attempts in flight for each worker, since a task takes a while to arrive there,
# and since nodes may join.
ATTEMPTS_PER_CLUSTER_WORKER = 2


def make_models(settings: Settings, given: Sequence[Model], objects: Sequence[str] = ()) -> list[Model]:
    """Return the models that some operator will call, and then the agents and the scorers' models.

    `given` are the models that were handed over as Python objects. `objects` are the names of those that
    were handed over when the campaign began, which cannot be made again from a name.
    """
    by_name = {model.name: model for model in given}
    for name in (*settings.model, *settings.scorer_models):
        if name in by_name:
            continue
        if name in objects:
            other_way = "" if name == settings.task_model else ", or give --model"
            raise UsageError(f"The model {name} was a Python object; pass it again{other_way}.")
        by_name[name] = make_model(name, settings)
    for name in settings.agent:
        if name in by_name:
            continue
        if name in objects:
            raise UsageError(f"The agent {name} was a Python object; pass it again, or give --agent.")
        by_name[name] = make_agent(name, settings)
    offered = [by_name[name] for name in dict.fromkeys(settings.model)]
    called_names = [model.name for model in proposer.asked_models(settings, offered)]
    return [
        by_name[name] for name in dict.fromkeys([*called_names, *settings.agent, *settings.scorer_models])
    ]


def proposing_models(settings: Settings, models: Sequence[Model]) -> list[Model]:
    """Return the models that propose children, leaving out those that only scorers ask."""
    return [model for model in models if model.name in settings.model]


async def open_models(models: Sequence[Model], settings: Settings, stack: AsyncExitStack) -> None:
    """Open the models until `stack` closes, and refuse any whose spending nothing would bound."""
    runs_commands = AGENT in settings.operators or any(
        model.name in settings.agent and not isinstance(model, AgentObject) for model in models
    )
    if runs_commands and settings.confine:
        await in_thread(require_confinement)
    await stack.enter_async_context(opened(models))
    check_affordable(settings, models)
    if any(model.name in settings.model and not model.free for model in models):
        # The first reply would otherwise import libcst, while the replies behind it waited to be stored.
        await in_thread(lambda: import_module("evolve.edits.functions"))


def with_machine_defaults(settings: Settings, models: Sequence[Model], pool: Pool | None = None) -> Settings:
    """Return the settings with `workers` and `concurrency` filled in.

    Their defaults depend on the machine, and so are not stored. On a cluster they stay unset until the
    open pool is given, since only that knows the cluster's size.
    """
    if settings.ray and not pool:
        return settings
    slots = pool.slots if pool and pool.slots else cores()
    workers = settings.workers or min(slots, settings.concurrency or slots)
    enough_for_workers = workers * ATTEMPTS_PER_CLUSTER_WORKER if settings.ray else workers
    enough_for_models = [BATCH if model.small else HOSTED_CONCURRENCY for model in models]
    concurrency = settings.concurrency or max([enough_for_workers, *enough_for_models])
    return replace(settings, workers=workers, concurrency=concurrency)


def report_tampering(store: Store, pool: Pool, models: Sequence[Model], control: Control) -> None:
    """Hide the problem and the campaign from the models, and report any way left to fake a score.

    The reasons are stored with those of earlier launches, so that every summary can repeat them.
    So are the findings of a survey, on which they may rest.
    """
    store.set_facts(findings=pool.findings and asdict(pool.findings))
    reasons = [pool.spec.tampering] if pool.spec.tampering else []
    reasons += hide_from(models, [*pool.secret_paths, store.folder])
    for reason in reasons:
        control.display.say(f"Open to tampering: {reason}")
    earlier = store.fact("tampering") or ()
    store.set_facts(tampering=list(dict.fromkeys([*earlier, *reasons])))
