"""The real loop, store and conclusion with no processes, for statistics over many campaigns."""

import asyncio
from dataclasses import replace

import numpy as np

import evolve
from evolve.core.records import MAIN, Evaluation, Spec
from evolve.core.settings import Settings
from evolve.search.checking import Checker
from evolve.search.control import Control
from evolve.search.display import Display
from evolve.search.launch import store_seeds
from evolve.search.progress import Progress
from evolve.search.running import search
from evolve.store import Store


class InProcess:
    """`scorers` take the program's names and an rng. Only model-free children of our own seeds run here."""

    def __init__(self, **scorers):
        self.scorers = scorers

    async def evaluate(self, files, scorer, stream, **options):
        try:
            exec(files[MAIN], names := {})
            score = self.scorers[scorer](names, np.random.default_rng(stream[0]))
        except (ArithmeticError, TypeError, ValueError):  # what `mutate` can cause
            score = None
        if isinstance(score, dict):
            return Evaluation("scored", score.pop("score"), metrics=score)
        return (
            Evaluation("crashed", error="It failed.") if score is None else Evaluation("scored", float(score))
        )


def run_in_process(folder, source, evaluator, *, minimize=False, noisy=True, objectives=None, **settings):
    spec = Spec("in process", "", source, minimize, noisy, 60, (), "holdout" in evaluator.scorers, None, {})
    spec = replace(spec, confirm="confirm" in evaluator.scorers, objectives=objectives or {})
    settings = Settings(workers=1, concurrency=1).changed(settings)
    control = Control(Display(Progress(), quiet=True))

    async def main():
        checker = Checker(evaluator, spec, settings.seed)
        await checker.check_seed()
        with Store.create(folder) as store:
            guards = {"namespaces": False, "landlock": 0, "seccomp": False}
            store_seeds(store, checker, settings, guards, control.display.progress.started)
        with Store.open(folder) as store:
            store.launch = 1
            await search(store, evaluator, settings, [], control)

    asyncio.run(main())
    return evolve.load(folder)


def resume_in_process(folder, evaluator, **changes):
    control = Control(Display(Progress(), quiet=True))

    async def main():
        with Store.open(folder) as store:
            last = store.launches()[-1]
            settings = Settings().changed(last["settings"]).changed(changes)
            store.begin_launch("resume", settings.to_data(), last["guards"], control.display.progress.started)
            await search(store, evaluator, settings, [], control)

    asyncio.run(main())
