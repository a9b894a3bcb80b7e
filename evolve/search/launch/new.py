"""Start a new campaign: score its seeds, make its store, and search."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from evolve.core.errors import Fault
from evolve.core.records import SEED, Spec
from evolve.core.settings import Settings
from evolve.core.text import check_no_secret
from evolve.core.threads import together
from evolve.evaluators.pool import Pool
from evolve.islands import find_policy
from evolve.models import Model, require_hidden
from evolve.search import proposer, seeds
from evolve.search.asking import ScorerModels
from evolve.search.checking import Checker, make_pool
from evolve.search.control import Control
from evolve.search.launch import description, shown
from evolve.search.launch.preparing import (
    make_models,
    open_models,
    proposing_models,
    report_tampering,
    with_machine_defaults,
)
from evolve.search.measurer import compute_cost
from evolve.search.progress import Progress
from evolve.search.running import search
from evolve.search.spending.journal import Journal, JournalInUse, JournalReceipt
from evolve.search.spending.ledger import Ledger
from evolve.search.steering.warm_start import WarmStart
from evolve.store import Store
from evolve.store import folder as folders
from evolve.tasks import discovery

DEFAULT_POLICY = "islands"


async def start(
    origin: discovery.Origin,
    pickled: bytes | None,
    settings: Settings,
    given: Sequence[Model],
    control: Control,
) -> None:
    """Run a new campaign on this problem.

    `given` are the models that were handed over as Python objects. Their names are in the settings too.
    """
    models = make_models(settings, given)
    find_policy(settings.policy)  # A misspelt policy is refused before the seed is scored.
    if settings.out:
        folders.check_unused(settings.out)
    if settings.population:
        folders.find(settings.population)
    pool = _new_pool(origin, pickled, settings, models)
    async with AsyncExitStack() as stack:
        models_are_open = asyncio.Event()
        journal = stack.enter_context(closing(_open_journal(origin, settings)))

        async def score() -> Checker:
            await stack.enter_async_context(pool)
            if settings.scorer_models:
                await models_are_open.wait()
            return await score_seed(pool, settings, models, control, journal)

        async def load() -> None:
            await open_models(models, settings, stack)
            models_are_open.set()

        phase = "scoring the seed and loading the model" if models else "scoring the seed"
        control.display.progress.phase = phase
        checker, _ = await together(score(), load())
        await begin(pool, checker, settings, models, control, objects=[model.name for model in given])


def _new_pool(
    origin: discovery.Origin, pickled: bytes | None, settings: Settings, models: Sequence[Model]
) -> Pool:
    """Return the pool of scorers for a new campaign. It is not open yet."""
    seed = seeds.first_file_text(settings.program)
    hidden = [settings.out or folders.RUNS.absolute()]
    return make_pool(
        origin, with_machine_defaults(settings, models), pickled=pickled, seed=seed, hidden=hidden
    )


def _open_journal(origin: discovery.Origin, settings: Settings) -> Journal:
    """Open the file that keeps the calls that score the seeds until the campaign exists.

    If the start is killed or refused, the same command finds them there.
    """
    if not settings.scorer_models:
        return Journal(settings, Progress())
    path = folders.seed_verdicts(settings.out, origin.name)
    try:
        return Journal(settings, Progress(), path)
    except JournalInUse:  # Another campaign on the same problem is starting beside this one.
        return Journal(settings, Progress())


async def score_seed(
    pool: Pool, settings: Settings, models: Sequence[Model], control: Control, journal: Journal | None = None
) -> Checker:
    """Score each seed, and return the checker of the best, which holds those of the others.

    The pool must be open, and so must the models that scorers ask.
    """
    journal = journal or Journal(settings, Progress())
    say = control.display.say
    shown.in_sources(settings, pool.spec)  # A spoilt holdout is refused before any money is spent.
    bundles = {path: seeds.read(path, pool) for path in settings.program or [None]}
    specs = {path: seeds.as_seed(pool.spec, bundle) for path, bundle in bundles.items()}
    for spec in specs.values():
        check_no_secret(spec.seed, "The seed program")
    for name, text in pool.spec.reference.items():
        check_no_secret(text, f"The file {name}")
    last_spec = list(specs.values())[-1]
    advice = proposer.check(last_spec, _with_policy(settings, pool.spec), proposing_models(settings, models))
    require_hidden(models, pool.secret_paths, settings.confine)
    scorer_models = ScorerModels(settings, models, Ledger(settings.max_cost, journal.progress), say)

    checkers: dict[str, Checker] = {}  # They are kept by fingerprint, so that equal seeds count once.
    lines = [*pool.spec.notes, pool.guards.warning()]
    for path, bundle in bundles.items():
        checker = Checker(pool, specs[path], settings.seed, scorer_models, journal, bundle=bundle)
        try:
            lines.append(await checker.check_seed())
        except Fault as fault:
            if len(bundles) == 1:
                raise
            raise type(fault)(f"{path}: {fault}") from None
        checkers.setdefault(checker.fingerprint(), checker)
    for line in dict.fromkeys(filter(None, [*lines, *advice])):
        say(line)

    # The best seed becomes program 1, so that the search gets no credit for what a seed brought.
    best, *others = sorted(checkers.values(), key=lambda checker: -checker.fitness)
    best.others = others
    return best


async def begin(
    pool: Pool,
    checker: Checker,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    objects: Sequence[str] = (),
) -> None:
    """Make a campaign from a seed that has been scored, and run it.

    The pool and the models must be open. They may be serving other campaigns too, as in a bench.
    """
    settings = _with_policy(settings, pool.spec)
    warm_start = settings.population and WarmStart.read(settings.population, checker.spec.seed_files)
    shown_earlier = shown.in_sources(settings, pool.spec)
    folder = settings.out or folders.claim(pool.origin.name)
    with Store.create(folder, pool.pickled) as store:
        store.set_facts(origin=asdict(pool.origin), cwd=str(Path.cwd()), objects=list(objects))
        store.set_facts(folder=str(folder.resolve()))
        # A pickle names the modules of the script that made it, which a resume must find again.
        import_path = sys.path if pool.pickled else []
        store.set_facts(path=[str(Path(entry).absolute()) for entry in import_path])
        store.set_facts(original=seeds.describe_original(pool, checker.spec.seed_files))
        store.add_dependencies(pool.digests)
        store.set_facts(without_words=description.digests_without_words(pool))
        store_seeds(store, checker, settings, asdict(pool.guards), control.display.progress.started)
        shown.remember(store, shown_earlier)
        if warm_start:
            warm_start.store_in(store, settings.islands)
    if isinstance(checker.journal, Journal):
        checker.journal.delete()
    control.folder = folder
    control.display.say(f"Campaign {folder}")
    with Store.open(folder) as store, pool.reporting(store.add_dependencies):
        store.launch = 1
        store.say = control.display.say
        report_tampering(store, pool, models, control)
        await search(store, pool, with_machine_defaults(settings, models, pool), models, control)


def _with_policy(settings: Settings, spec: Spec) -> Settings:
    """Return the settings with a policy. The problem's own choice needs a model or an agent."""
    if settings.policy:
        return settings
    if spec.policy and (settings.model or settings.agent):
        return replace(settings, policy=spec.policy)
    return replace(settings, policy=DEFAULT_POLICY)


def store_seeds(
    store: Store, checker: Checker, settings: Settings, guards: Mapping[str, Any], started: float
) -> None:
    """Fill a new store with the seeds and their scores."""
    store.set_facts(spec=asdict(checker.spec))
    store.begin_launch("run", settings.to_data(), guards, started)
    for seed in (checker, *checker.others):
        program = store.add_program(seed.bundle, seed.fingerprint(), None)
        store_checks(store, program, seed, settings)
        for receipt in seed.calls:
            assert isinstance(receipt, JournalReceipt)
            _store_call(store, receipt)
    store.add_leader(SEED, 0)


def store_checks(store: Store, program: int, checker: Checker, settings: Settings) -> None:
    """Store the evaluations with which a seed was checked."""
    for purpose, scorer, result in checker.steps:
        store.add_evaluation(program, purpose, scorer, result, compute_cost(result, settings))


def _store_call(store: Store, receipt: JournalReceipt) -> None:
    """Copy a call that scored a seed from the journal into the store, with all that it cost."""
    if receipt.other_costs:
        store.begin_call(None, receipt.purpose, receipt.model, receipt.prompt, receipt.other_costs)
    if receipt.reply:
        call = store.begin_call(
            None, receipt.purpose, receipt.model, receipt.prompt, question=receipt.question
        )
        store.add_reply(call, receipt.reply)
        store.mark_used([call])
