"""Take up a stored campaign, if its problem would score as it did."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.model_settings import settings_of
from evolve.core.records import Purpose
from evolve.core.settings import Settings
from evolve.core.surveys import Findings
from evolve.core.threads import together
from evolve.evaluators.pool import Pool
from evolve.models import Model, require_hidden
from evolve.search import proposer
from evolve.search.budget import LIMITS
from evolve.search.checking import make_pool
from evolve.search.control import Control
from evolve.search.launch import description, moving, sameness
from evolve.search.launch.changes import changed_for_resume, check_same_scorer_models
from evolve.search.launch.new_version import try_on_seed
from evolve.search.launch.preparing import (
    make_models,
    open_models,
    proposing_models,
    report_tampering,
    with_machine_defaults,
)
from evolve.search.running import search
from evolve.store import Reader, Store, steering, versions
from evolve.tasks import discovery

# A launch that stopped for one of these reasons, or that stored none, left its search unfinished.
_UNFINISHED = (None, "interrupted", "fault", "stalled", "failing")


async def resume(
    folder: Path,
    problem: object,
    changes: Mapping[str, Any],
    given: Sequence[Model],
    control: Control,
    rescore: bool = False,
) -> None:
    """Run the campaign in `folder` further, with these changes to its settings.

    `problem` says where its problem has moved to, and `given` are the models that are Python objects.
    With `rescore`, the scorer may have changed, and a new version of it begins.
    """
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store.open(folder))
        settings = changed_for_resume(stored_settings(store), changes)
        if not rescore:
            check_same_scorer_models(stored_settings(store), settings, folder)
        models = make_models(settings, given, objects=store.fact("objects") or ())
        if rescore:
            await _resume_rescored(store, problem, settings, models, control, stack)
            return
        pool, _ = await together(
            stack.enter_async_context(
                reopened(store, with_machine_defaults(settings, models), problem, control)
            ),
            open_models(models, settings, stack),
        )
        proposer.check(store.spec(), settings, proposing_models(settings, models))
        await continue_campaign(store, pool, settings, models, control)


async def _resume_rescored(
    store: Store,
    problem: object,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    stack: AsyncExitStack,
) -> None:
    """Run a campaign further under a new version of its scorer, or finish a rescoring that was cut short."""
    stored = moving.locate(store)
    pool = stored_pool(store, stored, with_machine_defaults(settings, models), problem, may_differ=True)
    await together(stack.enter_async_context(pool), open_models(models, settings, stack))
    if warning := pool.guards.warning():
        control.display.say(warning)
    proposer.check(store.spec(), settings, proposing_models(settings, models))
    reason = await _what_changed(store, pool, stored, settings)
    keeps_replies = reason is not None  # What changed unseen may be the task model.
    if not reason and not store.fact("rescoring"):
        reason = "It was asked for, although no change was seen"

    new_version = None
    if reason:
        store.launch = 0  # Every stored launch is an earlier one.
        new_version = await try_on_seed(
            store, pool, settings, models, control, reason=reason, keeps_replies=keeps_replies
        )
        control.display.say(f"{reason}, so version {store.scorer_version + 1} of the scorer begins.")

    def store_changes() -> None:
        store_locations(store, pool, stored)
        if new_version:
            new_version.store_in(store, settings)
            if pool.pickled:
                versions.replace_pickle(store, pool.pickled)

    over = _begin_resume(store, pool, settings, models, control, store_changes)
    with pool.reporting(store.add_dependencies):
        await search(store, pool, with_machine_defaults(settings, models, pool), models, control, over)


async def _what_changed(store: Store, pool: Pool, stored: moving.Located, settings: Settings) -> str | None:
    """Return why the pool would not score as the campaign did, or None if no reason is seen."""
    if pool.pickled and pool.pickled != versions.pickled_problem(store):
        return "Another Problem object was given"
    try:
        check_same_scorer_models(stored.settings, settings, store.folder)
        await _check_same(store, pool, stored, settings)
    except sameness.ScorerChanged as change:
        return change.what.replace(f"{pool.folder}/", "")
    return None


def stored_settings(store: Store) -> Settings:
    """Return the settings of the last run or resume, with each path as it is today."""
    return moving.locate(store).settings


async def continue_campaign(
    store: Store, pool: Pool, settings: Settings, models: Sequence[Model], control: Control
) -> None:
    """Run a stored campaign further. The pool and the models must be open."""
    over = _begin_resume(store, pool, settings, models, control)
    await search(store, pool, with_machine_defaults(settings, models, pool), models, control, over)


def _begin_resume(
    store: Store,
    pool: Pool,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    store_changes: Callable[[], None] = lambda: None,
) -> str | None:
    """Store that a resume has begun, and return the reason for which its search is over already, if it is.

    `store_changes` runs in the same transaction, so that no kill can part new settings from a new scorer.
    """
    before = stored_settings(store)
    last_launch = store.launches()[-1]
    control.folder = store.folder
    store.say = control.display.say
    require_hidden(models, pool.secret_paths, settings.confine)
    if settings.confirm_judge != before.confirm_judge and store.fact("judged"):
        # The figures of two different judges must not be mixed.
        store.discard_samples(Purpose.CONFIRM, Purpose.REVALIDATE, Purpose.ABLATE)
    started = control.display.progress.started
    with store.writing():
        store_changes()
        store.begin_launch("resume", settings.to_data(), asdict(pool.guards), started)
    store.fill_prices((), None, settings.compute_price)
    for model in models:
        if model.name not in settings.agent:  # A model's price says nothing of what an agent's run cost.
            store.fill_prices([model.name], settings_of(model.name, settings).rates, None)

    has_same_budget = all(getattr(before, name) == getattr(settings, name) for name in LIMITS)
    # After a ban or a rescoring a target may be unmet again, and a person's gain renews the patience.
    has_same_ranking = not steering.has_new_ranking_since(store, last_launch["ended"])
    has_ended = has_same_budget and has_same_ranking and last_launch["stop_reason"] not in _UNFINISHED
    if not has_ended:
        for advice in proposer.check(store.spec(), settings, proposing_models(settings, models)):
            control.display.say(advice)
    report_tampering(store, pool, models, control)
    return last_launch["stop_reason"] if has_ended else None


@asynccontextmanager
async def reopened(
    store: Store, settings: Settings, problem: object, control: Control
) -> AsyncIterator[Pool]:
    """Open a stored campaign's pool of scorers, and refuse it if it would not score as it did.

    `problem` says where the problem has moved to, if it has.
    """
    stored = moving.locate(store)
    pool = stored_pool(store, stored, settings, problem)
    if stored.move:
        control.display.say(f"The campaign has moved with its project, so it uses {stored.move.new}.")
    async with pool:
        await _check_same(store, pool, stored, settings)
        store_locations(store, pool, stored)
        if warning := pool.guards.warning():
            control.display.say(warning)
        with pool.reporting(store.add_dependencies):
            yield pool


def stored_pool(
    reader: Reader, stored: moving.Located, settings: Settings, problem: object, *, may_differ: bool = False
) -> Pool:
    """Return a stored campaign's pool of scorers, which is not open yet.

    `problem` says where the problem has moved to. If it `may_differ`, it may also be another Python object.
    """
    pickled = None
    if problem and may_differ:
        origin, pickled = discovery.origin_and_pickle(problem)
    else:
        origin = _moved_origin(stored.origin, problem) if problem else stored.origin
    task_format = discovery.format_of(origin)
    task_format.check_present(origin)
    spec = reader.spec()
    # A problem with a version may have changed its defaults since, and the campaign keeps the old ones.
    has_version = spec.version or discovery.is_built_in(origin)
    findings = None if may_differ else reader.fact("findings")
    return make_pool(
        origin,
        settings,
        pickled=(pickled or versions.pickled_problem(reader)) if task_format.is_pickled else None,
        seed=spec.seed,
        cwd=stored.cwd if stored.cwd.is_dir() else None,
        path=stored.import_path,
        hidden=[reader.folder],
        former=stored.parameters if has_version else None,
        moves=stored.moves,
        original=spec.original,
        findings=Findings(**findings) if findings else None,
        has_stored_scores=not may_differ,
    )


def _moved_origin(old: discovery.Origin, problem: object) -> discovery.Origin:
    """Return the origin that --problem names. It may only say where a problem's files now are."""
    if discovery.format_of(old).is_pickled or not isinstance(problem, str | Path):
        raise UsageError(
            "A campaign keeps its problem; --problem only says where a problem's file has moved to, "
            "unless you give --rescore."
        )
    return discovery.find(problem)


async def _check_same(reader: Reader, pool: Pool, stored: moving.Located, settings: Settings) -> None:
    """Refuse a pool that would score programs differently from the stored campaign.

    A pool that is accepted gets the digests of the campaign's files, so that it notices later changes.
    """
    digests = await sameness.check_problem(reader, pool, stored.dependencies)
    sameness.check_parameters(reader, pool, stored.parameters, settings.set)
    await sameness.check_seed(reader, pool, stored.dependencies)
    pool.digests |= digests


def store_locations(store: Store, pool: Pool, stored: moving.Located) -> None:
    """Store where everything is now, so that a later move is measured from here."""
    spec = store.fact("spec") | {
        "description": pool.spec.description,
        "prompts": pool.spec.prompts,
        "parameters": pool.spec.parameters,
        "version": pool.spec.version,
        "machine": asdict(pool.spec)["machine"],
    }
    if pool.findings:  # The first release ran a peer's stages as scorers of their own.
        spec["stages"] = []
    with store.writing():
        store.replace_dependencies(pool.digests)
        store.set_facts(origin=asdict(pool.origin), spec=spec)
        store.set_facts(without_words=description.digests_without_words(pool))
        if stored.move:
            store.set_facts(folder=str(store.folder), cwd=str(stored.cwd))
            store.set_facts(path=stored.import_path, moves=stored.moves)
            store.replace_settings(stored.settings.to_data())
