"""Take up a stored campaign, if its problem would score as it did."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.model_settings import hosted_without_own_endpoint, settings_of
from evolve.core.records import Purpose
from evolve.core.settings import FIXED, Settings, flag
from evolve.core.threads import together
from evolve.evaluators.pool import Pool
from evolve.models import Model, require_hidden
from evolve.search import proposer
from evolve.search.budget import LIMITS
from evolve.search.checking import make_pool
from evolve.search.control import Control
from evolve.search.launch import moving, sameness
from evolve.search.launch.preparing import (
    make_models,
    open_models,
    proposing_models,
    report_tampering,
    with_machine_defaults,
)
from evolve.search.running import search
from evolve.store import Reader, Store
from evolve.store import folder as folders
from evolve.tasks import discovery

# A launch that stopped for one of these reasons, or that stored none, left its search unfinished.
_UNFINISHED = (None, "interrupted", "fault", "stalled", "failing")


async def resume(
    folder: Path,
    problem: str | Path | None,
    changes: Mapping[str, Any],
    given: Sequence[Model],
    control: Control,
) -> None:
    """Run the campaign in `folder` further, with these changes to its settings.

    `problem` says where its problem has moved to, and `given` are the models that are Python objects.
    """
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store.open(folder))
        settings = _changed_for_resume(stored_settings(store), changes)
        models = make_models(settings, given, objects=store.fact("objects") or ())
        pool, _ = await together(
            stack.enter_async_context(
                reopened(store, with_machine_defaults(settings, models), problem, control)
            ),
            open_models(models, settings, stack),
        )
        proposer.check(store.spec(), settings, proposing_models(settings, models))
        await continue_campaign(store, pool, settings, models, control)


def stored_settings(store: Store) -> Settings:
    """Return the settings of the last run or resume, with each path as it is today."""
    return moving.locate(store).settings


async def continue_campaign(
    store: Store, pool: Pool, settings: Settings, models: Sequence[Model], control: Control
) -> None:
    """Run a stored campaign further. The pool and the models must be open."""
    before = stored_settings(store)
    last_stop_reason = store.launches()[-1]["stop_reason"]
    control.folder = store.folder
    store.say = control.display.say
    require_hidden(models, pool.secret_paths, settings.confine)
    if settings.confirm_judge != before.confirm_judge and store.fact("judged"):
        # The figures of two different judges must not be mixed.
        store.discard_samples(Purpose.CONFIRM, Purpose.REVALIDATE, Purpose.ABLATE)
    store.begin_launch("resume", settings.to_data(), asdict(pool.guards), control.display.progress.started)
    store.fill_prices((), None, settings.compute_price)
    for model in models:
        if model.name not in settings.agent:  # A model's price says nothing of what an agent's run cost.
            store.fill_prices([model.name], settings_of(model.name, settings).rates, None)

    has_same_budget = all(getattr(before, name) == getattr(settings, name) for name in LIMITS)
    has_ended = has_same_budget and last_stop_reason not in _UNFINISHED
    if not has_ended:
        for advice in proposer.check(store.spec(), settings, proposing_models(settings, models)):
            control.display.say(advice)
    report_tampering(store, pool, models, control)
    ended_for = last_stop_reason if has_ended else None
    await search(store, pool, with_machine_defaults(settings, models, pool), models, control, ended_for)


@asynccontextmanager
async def reopened(
    store: Store, settings: Settings, problem: str | Path | None, control: Control
) -> AsyncIterator[Pool]:
    """Open a stored campaign's pool of scorers, and refuse it if it would not score as it did.

    `problem` says where the problem has moved to, if it has.
    """
    stored = moving.locate(store)
    origin = _moved_origin(stored.origin, problem) if problem else stored.origin
    task_format = discovery.format_of(origin)
    task_format.check_present(origin)
    spec = store.spec()
    # A problem with a version may have changed its defaults since, and the campaign keeps the old ones.
    has_version = spec.version or discovery.is_built_in(origin)
    pool = make_pool(
        origin,
        settings,
        pickled=(store.folder / folders.PICKLE).read_bytes() if task_format.is_pickled else None,
        seed=spec.seed,
        cwd=stored.cwd if stored.cwd.is_dir() else None,
        path=stored.import_path,
        hidden=[store.folder],
        former=stored.parameters if has_version else None,
        moves=stored.moves,
    )
    if stored.move:
        control.display.say(f"The campaign has moved with its project, so it uses {stored.move.new}.")
    async with pool:
        await _check_same(store, pool, stored, settings)
        store_locations(store, pool, stored)
        if warning := pool.guards.warning():
            control.display.say(warning)
        with pool.reporting(store.add_dependencies):
            yield pool


def _moved_origin(old: discovery.Origin, problem: object) -> discovery.Origin:
    """Return the origin that --problem names. It may only say where a problem's files now are."""
    if discovery.format_of(old).is_pickled or not isinstance(problem, str | Path):
        raise UsageError(
            "A campaign keeps its problem; --problem only says where a problem's file has moved to."
        )
    return discovery.find(problem)


async def _check_same(reader: Reader, pool: Pool, stored: moving.Located, settings: Settings) -> None:
    """Refuse a pool that would score programs differently from the stored campaign.

    A pool that is accepted gets the digests of the campaign's files, so that it notices later changes.
    """
    digests = await sameness.check_problem(reader, pool, stored.dependencies)
    sameness.check_parameters(pool, stored.parameters, settings.set)
    await sameness.check_seed(reader, pool, stored.dependencies)
    pool.digests |= digests


def store_locations(store: Store, pool: Pool, stored: moving.Located) -> None:
    """Store where everything is now, so that a later move is measured from here."""
    spec = store.fact("spec") | {
        "prompts": pool.spec.prompts,
        "parameters": pool.spec.parameters,
        "version": pool.spec.version,
    }
    with store.writing():
        store.replace_dependencies(pool.digests)
        store.set_facts(origin=asdict(pool.origin), spec=spec)
        if stored.move:
            store.set_facts(folder=str(store.folder), cwd=str(stored.cwd))
            store.set_facts(path=stored.import_path, moves=stored.moves)
            store.replace_settings(stored.settings.to_data())


def _changed_for_resume(before: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return the stored settings with the user's changes, or refuse changes that a resume cannot make."""
    settings = before.changed(changes)
    for name in FIXED:
        if name != "out" and getattr(settings, name) != getattr(before, name):
            raise UsageError(f"{flag(name)} cannot change on a resume; start a new campaign for that.")

    check_same_task_model(before, settings)

    keeps_endpoint = before.api_base and settings.api_base == before.api_base
    if keeps_endpoint and not Settings().changed(changes).api_base:
        new_keys = _keys_sent_to_endpoint(settings) - _keys_sent_to_endpoint(before)
        if new_keys:
            raise UsageError(
                f"The new model's key would go to {before.api_base}; give --api-base URL, or --api-base none."
            )
    new_models = _called_models(settings) - _called_models(before)
    if new_models:  # The stored price was that of the old models, so it is dropped unless it is given again.
        settings = replace(settings, price=Settings().changed(changes).price)
    return settings


def check_same_task_model(before: Settings, settings: Settings) -> None:
    """Refuse settings under which the task model would reply otherwise, since it is part of the scorer."""
    name = before.task_model
    if settings.task_model != name:
        raise UsageError("--task-model cannot change, since it is part of the scorer; start a new campaign.")
    if not name:
        return
    now = settings_of(name, settings).behaviour
    for key, value in settings_of(name, before).behaviour.items():
        if now[key] != value:
            raise UsageError(
                f"That changes the {key} of the task model {name}, and with it the scores; "
                "to set it for another model alone, put it in that model's table."
            )


def _called_models(settings: Settings) -> set[str]:
    return {settings_of(name, settings).model for name in settings.model}


def _keys_sent_to_endpoint(settings: Settings) -> set[str]:
    """Return the keys that go to --api-base, each as the name of its variable or else of its provider."""
    keys = set()
    for own in hosted_without_own_endpoint(settings).values():
        # A name with no provider is a self-served model, which is called as OpenAI's models are.
        provider = own.model.partition("/")[0] if "/" in own.model else "openai"
        keys.add(own.api_key_env or provider)
    return keys
