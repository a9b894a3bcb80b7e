"""What re-validation and ablation share: a reopened campaign whose programs can be measured afresh."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evolve import models
from evolve.analysis.verdict import as_gain
from evolve.core.errors import UsageError
from evolve.core.records import Purpose, Spec
from evolve.core.settings import Settings
from evolve.evaluators import noise
from evolve.search import launch
from evolve.search.asking import ScorerModels
from evolve.search.budget import check_affordable
from evolve.search.control import Control
from evolve.search.launch.changes import check_same_scorer_models
from evolve.search.measurer import Measurer
from evolve.search.progress import Progress
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.restoring import restore
from evolve.search.steering import commands
from evolve.stats import interval
from evolve.store import Store

FEWEST_NOISY_REPEATS = 2  # One measurement of a noisy score gives no interval.
ROUND = 0  # Every study stores its measurements in one round, so that a later one can build on them.


@dataclass(frozen=True)
class StudyOptions:
    """What the user chose for a study. None leaves a choice to its default."""

    repeats: int | None
    workers: int | None
    max_cost: float | str | None
    confine: bool | None
    problem: str | Path | None  # Where the problem is now, if it has moved.
    task_model: str | None = None
    objects: Sequence[models.Model] = ()  # This holds the task model, if it is a Python object.


@dataclass
class Study:
    """Measures a stored campaign's programs for one purpose, and stores each measurement as it is taken."""

    measurer: Measurer
    purpose: Purpose
    repeats: int
    noisy_repeats: int  # This takes the place of `repeats` if the scores turn out to vary.
    say: Callable[[str], None]

    @property
    def store(self) -> Store:
        return self.measurer.store

    @property
    def spec(self) -> Spec:
        """Return the problem's spec, which becomes noisy if `measure_all` sees a score vary."""
        return self.measurer.spec

    async def measure_all(self, programs: Sequence[int]) -> None:
        """Measure each program `repeats` times, and more often if that shows the scores to vary."""
        await self.measure(programs, self.repeats)
        stored_spec = self.store.spec()
        if stored_spec.found_noisy and not self.spec.found_noisy:
            self.measurer.spec = stored_spec
            self.repeats = self.noisy_repeats
            self.say(f"A score did not repeat, so each program is measured {self.repeats} times.")
            await self.measure(programs, self.repeats)

    async def measure(
        self, programs: Sequence[int], count: int, scorer: str | None = None, round: int = ROUND
    ) -> None:
        """Measure each program until it has `count` measurements, by default with the confirming scorer."""
        scorer = scorer or self.spec.confirming_scorer
        await self.measurer.sample(sorted(set(programs)), count, self.purpose, scorer, round, lambda: False)

    def scores(self, program: int, scorer: str | None = None) -> list[float | None]:
        """Return this study's scores of a program, in order. A measurement that failed is None."""
        return self.store.sample(program, self.purpose, ROUND, scorer or self.spec.confirming_scorer)

    def figure(self, values: Sequence[float | None]) -> dict[str, float] | None:
        """Return the mean of these scores or leads, with its interval. An exact one has equal bounds."""
        known = [value for value in values if value is not None]
        if not known:
            return None
        is_exact = not self.spec.needs_confirmation and not noise.varies(known, known[0])
        if is_exact or len(known) == 1:
            return {"mean": known[0], "low": known[0], "high": known[0], "n": len(known)}
        return asdict(interval(known))

    def gain_figure(self, leads: Sequence[float]) -> dict[str, float] | None:
        """Return the gain that some `verdict.leads` show, with its interval."""
        found = self.figure(leads)
        if found is None:
            return None
        return found | {name: as_gain(found[name], self.spec) for name in ("mean", "low", "high")}


@asynccontextmanager
async def open_study(
    folder: Path, purpose: Purpose, default_repeats: int, options: StudyOptions, control: Control
) -> AsyncIterator[Study]:
    """Reopen a campaign with its scorers and their models, for the length of a `with` block.

    `default_repeats` is for a noisy problem. An exact one is measured once unless the user asks for more.
    """
    with Store.open(folder) as store:
        settings = _settings_for_study(store, options)
        asked_models = launch.make_models(settings, options.objects, objects=store.fact("objects") or ())
        repeats = _choose_repeats(options.repeats, default_repeats, is_noisy=store.spec().needs_confirmation)
        async with (
            launch.reopened(store, settings, options.problem, control) as pool,
            models.opened(asked_models),
        ):
            # A study makes a fixed number of measurements, so it counts as having a limit on attempts.
            check_affordable(replace(settings, attempts=1), asked_models)
            models.require_hidden(asked_models, [*pool.secret_paths, store.folder], settings.confine)

            progress = control.display.progress
            command = str(purpose)
            store.begin_launch(command, settings.to_data(), asdict(pool.guards), progress.started)
            progress.phase = "measuring"

            ledger = Ledger(settings.max_cost, Progress())
            restore(ledger, store, asked_models)
            scorer_models = ScorerModels(settings, asked_models, ledger, control.display.say, store.launch)
            measurer = Measurer(pool, store, progress, scorer_models, settings)
            noisy_repeats = max(FEWEST_NOISY_REPEATS, options.repeats or default_repeats)
            yield Study(measurer, purpose, repeats, noisy_repeats, control.display.say)
            store.note_progress("done")
        store.say = control.display.say
        commands.obey(store)  # These were sent while the study held the campaign.


def _settings_for_study(store: Store, options: StudyOptions) -> Settings:
    """Return the campaign's settings with the user's changes, and without what only a search needs."""
    changes = {"workers": options.workers, "max_cost": options.max_cost, "confine": options.confine}
    before = launch.stored_settings(store)
    settings = before.changed(changes | {"task_model": options.task_model})
    check_same_scorer_models(before, settings, store.folder)
    settings = replace(settings, model=(), agent=(), operators=(), policy=None)
    settings = launch.with_machine_defaults(settings, models=())
    if store.fact("judged") and not settings.confirm_judge:
        raise UsageError(
            "A judged score cannot be measured afresh by the judge that the search met; "
            "resume with --confirm-judge NAME first."
        )
    return settings


def _choose_repeats(asked: int | None, default_if_noisy: int, *, is_noisy: bool) -> int:
    """Return how often each program is to be measured."""
    if asked is None:
        return default_if_noisy if is_noisy else 1
    fewest = FEWEST_NOISY_REPEATS if is_noisy else 1
    if asked < fewest:
        raise UsageError(f"--repeats must be {fewest} or more for this problem, not {asked}.")
    return asked
