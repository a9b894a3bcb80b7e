"""Read a program that a person adds to a campaign, and score it if no running launch will."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from pathlib import Path

from evolve.core.records import SEED
from evolve.models import Model, require_hidden
from evolve.search import seeds
from evolve.search.control import Control
from evolve.search.launch import moving
from evolve.search.launch.preparing import make_models, open_models, with_machine_defaults
from evolve.search.launch.stored import reopened, stored_pool, stored_settings
from evolve.search.running import clear_backlog
from evolve.store import Reader, Store


async def read_folder(folder: Path, path: Path) -> Mapping[str, str]:
    """Return the program that the folder at `path` holds, for the campaign in `folder`.

    The problem is loaded for this, since only that can tell the program's files from the fixed ones.
    """
    with Reader(folder) as reader:
        stored = moving.locate(reader)
        seed_files = reader.program(SEED).files
        pool = stored_pool(reader, stored, replace(stored.settings, workers=1), problem=None)
    async with pool:
        pool.spec = seeds.as_seed(pool.spec, seed_files)
        return seeds.read(path, pool)


async def score_added(folder: Path, given: Sequence[Model], control: Control) -> None:
    """Score the programs that wait in a stopped campaign. No attempt is made, and nothing is concluded."""
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store.open(folder))
        control.folder = folder
        store.say = control.display.say
        settings = replace(stored_settings(store), model=(), agent=(), operators=(), confirm_judge=None)
        models = make_models(settings, given, objects=store.fact("objects") or ())
        pool = await stack.enter_async_context(
            reopened(store, with_machine_defaults(settings, ()), None, control)
        )
        # A fixed number of programs is scored, which counts as a limit on attempts.
        await open_models(models, replace(settings, attempts=1), stack)
        require_hidden(models, [*pool.secret_paths, folder], settings.confine)
        store.begin_launch("add", settings.to_data(), asdict(pool.guards), control.display.progress.started)
        await clear_backlog(store, pool, with_machine_defaults(settings, (), pool), models, control)
