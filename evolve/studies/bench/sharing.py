"""The models and the pools of scorers that a bench's campaigns share, so that start-up is paid only once."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.analysis.campaign import Campaign
from evolve.core.errors import Fault, UsageError
from evolve.core.settings import Settings
from evolve.evaluators.pool import Pool
from evolve.models import Model
from evolve.search import launch, seeds
from evolve.search.budget import check_affordable
from evolve.search.checking import make_pool
from evolve.search.launch import sameness
from evolve.search.launch.moving import locate
from evolve.store import folder as folders
from evolve.studies.bench.plan import BenchProblem, Plan, PlannedCampaign
from evolve.tasks.discovery import format_of, is_built_in

# Two campaigns can share a model, or a pool, if they agree in these settings.
_MODEL_SETTINGS = ("models", "agents", "api_base", "price", "temperature", "max_tokens", "request_timeout")
_POOL_SETTINGS = ("set", "program", "gpus", "ray", "confine")


class SharedModels:
    """Opens each model the first time that it is needed. It stays open until `stack` closes."""

    def __init__(self, objects: Sequence[Model], object_names: Sequence[str], stack: AsyncExitStack) -> None:
        self._objects = objects  # The models that this call of `evolve.bench` was given as objects.
        # These name the models that were given as objects when the bench began.
        self._object_names = object_names
        self._stack = stack
        self._opened: dict[str, Model] = {}

    def opened(self) -> list[Model]:
        return list(self._opened.values())

    def make(self, settings: Settings) -> list[Model]:
        """Return the models that these settings name, without opening them."""
        return launch.make_models(settings, self._objects, self._object_names)

    async def open(self, settings: Settings) -> list[Model]:
        """Return the open models for an arm with these settings."""
        # The campaigns share a local model's batch, so one campaign's concurrency must not size it.
        settings = replace(settings, concurrency=None)
        models = []
        for model in self.make(settings):
            key = model.name
            if model not in self._objects:
                key += _values_as_text(settings, _MODEL_SETTINGS)
            if key not in self._opened:
                await launch.open_models([model], settings, self._stack)
            models.append(self._opened.setdefault(key, model))
        check_affordable(settings, models)
        return models


class SharedPools:
    """Opens each pool of scorers the first time that it is needed. It stays open until `stack` closes."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        # The key is the problem's name together with the settings.
        self._opened: dict[tuple[str, str], Pool] = {}

    def __len__(self) -> int:
        return len(self._opened)

    def of_problem(self, problem: BenchProblem) -> list[Pool]:
        return [pool for (name, _), pool in self._opened.items() if name == problem.name]

    async def open(self, campaign: PlannedCampaign, plan: Plan, folder: Path) -> Pool:
        """Return the open pool for a campaign of the bench in `folder`."""
        key = _pool_key(campaign, folder)
        if key in self._opened:
            return self._opened[key]
        settings = replace(campaign.settings(folder), concurrency=None)
        settings = launch.with_machine_defaults(settings, ())
        begun = [
            other for other in plan.campaigns() if other.has_begun(folder) and _pool_key(other, folder) == key
        ]
        pool = _make_pool(campaign.problem, settings, plan, folder, begun)
        try:
            self._opened[key] = await self._stack.enter_async_context(pool)
        except UsageError as error:
            if len(plan.problems) == 1:
                raise
            message = f"{campaign.problem.name}: {error}"
            if campaign.arm.settings.set:
                message += "\nGive one problem its own parameters as PROBLEM:KEY=VALUE."
            raise UsageError(message) from None
        await _check_problem_is_unchanged(pool, folder, begun)
        return self._opened[key]


def _pool_key(campaign: PlannedCampaign, folder: Path) -> tuple[str, str]:
    """Return a value that is the same for the campaigns that can share a pool."""
    return campaign.problem.name, _values_as_text(campaign.settings(folder), _POOL_SETTINGS)


def _values_as_text(settings: Settings, names: Sequence[str]) -> str:
    return json.dumps([getattr(settings, name) for name in names], sort_keys=True, default=str)


def _make_pool(
    problem: BenchProblem, settings: Settings, plan: Plan, folder: Path, begun: Sequence[PlannedCampaign]
) -> Pool:
    """Return a pool that is not open yet. `begun` are the stored campaigns that will share it."""
    cwd = Path(plan.cwd)
    is_pickled = format_of(problem.origin).is_pickled
    options: dict[str, Any] = {
        "pickled": problem.pickled,
        "seed": seeds.first_file_text(settings.program),
        "cwd": cwd if cwd.is_dir() else None,
        "path": plan.import_path,
        "hidden": [folder],
    }
    if plan.source:
        source = Path(plan.source)
        options["hidden"].append(source)
        if is_pickled:
            options["pickled"] = (source / folders.PICKLE).read_bytes()
            with Campaign.at(source).reading() as reader:
                options["moves"] = locate(reader).moves
    if is_pickled and not options["pickled"]:
        raise UsageError("This bench's problem was a Python object; call evolve.bench again as before.")
    if begun:
        with Campaign.at(folder / begun[0].path).reading() as reader:
            # A problem with a version may have a new seed and new defaults by now. The bench keeps the old.
            if reader.spec().version or is_built_in(problem.origin):
                options["seed"] = options["seed"] or reader.spec().seed
                options["former"] = locate(reader).parameters
    return make_pool(problem.origin, settings, **options)


async def _check_problem_is_unchanged(pool: Pool, folder: Path, begun: Sequence[PlannedCampaign]) -> None:
    """Raise a Fault unless the campaigns that are still to run will be scored as the stored ones were."""
    checked: list[Mapping[str, str | None]] = []
    digests: dict[str, str | None] = {}
    for campaign in begun:
        with Campaign.at(folder / campaign.path).reading() as reader:
            starts_from_problems_seed = not campaign.arm.settings.program
            if starts_from_problems_seed and reader.spec().seed_files != pool.spec.seed_files:
                raise Fault(
                    f"{pool.seed_path} has changed since the bench began; undo that, or start a new bench."
                )
            dependencies = locate(reader).dependencies
            if dependencies in checked:
                continue
            try:
                digests |= await sameness.check_problem(reader, pool, dependencies, may_be_reworded=False)
                if not checked:
                    await sameness.check_seed(reader, pool, dependencies)
            except sameness.ScorerChanged as change:
                raise Fault(
                    f"{change.what} since the bench began, so new scores would not compare with the stored "
                    "ones; undo that, or start a new bench."
                ) from None
            checked.append(dependencies)
    pool.digests |= digests
