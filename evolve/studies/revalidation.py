"""Re-validation, after METR's protocol: every program that claimed to be the best is measured afresh."""

from pathlib import Path
from typing import Any

from evolve.analysis.spending import Spending, programs_to_revalidate
from evolve.analysis.verdict import leads
from evolve.core.errors import UsageError
from evolve.core.records import SEED, Purpose
from evolve.search.control import Control
from evolve.studies.study import Study, StudyOptions, open_study

DEFAULT_REPEATS = 40  # Each program of a noisy problem is measured this often.


async def revalidate(
    folder: Path, slice_dollars: float | None, control: Control, **options: Any
) -> dict[str, Any]:
    """Measure every claimed best afresh, and return what `evolve revalidate --json` prints.

    `options` are the fields of StudyOptions.
    """
    chosen = StudyOptions(**options)
    async with open_study(folder, Purpose.REVALIDATE, DEFAULT_REPEATS, chosen, control) as study:
        spending = Spending.of(study.store)
        if slice_dollars is not None and not (slice_dollars > 0 and spending.dollars):
            raise UsageError("--slice takes dollars above 0, and needs a campaign that has prices.")
        finds = programs_to_revalidate(study.store, slice_dollars)
        await _measure_claims(study, [find.program for find in finds])

        has_prices = spending.models_priced and spending.dollars
        seed_scores = study.scores(SEED)
        rows = []
        for find in finds:
            scores = study.scores(find.program)
            gain = study.gain_figure(leads(scores, seed_scores, study.spec))
            if gain and find.program == SEED:
                gain |= {"low": 0.0, "high": 0.0}  # The seed gains nothing over itself, however noisy it is.
            rows.append(
                {
                    "id": find.program,
                    "spent_usd": find.dollars if has_prices else None,
                    "claimed": find.score,
                    "revalidated": study.figure(scores),
                    "gain": gain,
                    "failures": scores.count(None),
                }
            )
        return {"repeats": study.repeats, "best": study.store.best(), "programs": rows}


async def _measure_claims(study: Study, programs: list[int]) -> None:
    """Store which programs are to be measured and how often, and then measure them."""
    plan = {"programs": programs, "round": study.store.current_round()}
    study.store.set_facts(revalidation=plan | {"repeats": study.repeats})
    study.say(f"Measuring {len(programs)} programs, {study.repeats} times each.")
    try:
        await study.measure_all(programs)
    finally:
        # The number of repeats grows if the scores turn out to vary, so it is stored again.
        study.store.set_facts(revalidation=plan | {"repeats": study.repeats})
