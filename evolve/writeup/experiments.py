"""Run the ablations that a write-up needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from evolve.analysis.campaign import Campaign
from evolve.core.errors import Fault
from evolve.core.records import Purpose
from evolve.search.control import Control
from evolve.studies.ablation import DEFAULT_REPEATS, Ablation
from evolve.studies.study import StudyOptions, open_study
from evolve.writeup.changes import NOT_MEASURED, Changes

# Undoing each change takes a few evaluations for each, so more changes than this wait to be asked for.
MOST_CHANGES = 40


@dataclass
class Experiments:
    """Measures one campaign's winner without some of its changes.

    `wanted` is the user's choice. If it is None, experiments are run unless they cost money or are very many,
    and the write-up does without any that cannot be run.
    """

    campaign: Campaign
    wanted: bool | None
    repeats: int | None
    workers: int | None
    problem: str | Path | None
    control: Control

    async def undo_each(self) -> None:
        """Measure what each change is worth and find the smallest patch, unless that has been done."""
        with self.campaign.reading() as reader:
            changes = Changes(reader)
            done = changes.ablation
        if done and self.repeats in (None, done["repeats"]):
            return
        count = len(changes.by_number)
        if self.wanted is None and count > MOST_CHANGES and not changes.inherits:
            self._say(f"The winner has {count} changes; give --experiments to have each undone in turn.")
            return
        await self._run(None)

    async def test(self, claims: Sequence[Collection[int]]) -> None:
        """Undo the changes that each claim credits with the gain, unless that has been measured already."""
        with self.campaign.reading() as reader:
            changes = Changes(reader)
            waiting = [claim for claim in claims if changes.test(claim)[1].why_none == NOT_MEASURED]
        if waiting:
            await self._run(waiting)

    async def _run(self, claims: Sequence[Collection[int]] | None) -> None:
        if not self._may_run():
            return
        self.control.work = None  # No call is in flight, so Ctrl-C may stop the measurements at once.
        options = StudyOptions(self.repeats, self.workers, None, None, self.problem)
        folder = self.campaign.path
        try:
            async with open_study(folder, Purpose.ABLATE, DEFAULT_REPEATS, options, self.control) as study:
                study.store.say = self._say
                ablation = Ablation(study)
                if claims is None:
                    await ablation.run(keep=1.0)
                for numbers in claims or ():
                    await ablation.undo_together([ablation.differences.changes[each - 1] for each in numbers])
        except Fault as fault:
            if self.wanted:
                raise
            self.wanted = False
            self._say(f"The write-up goes without experiments. {fault}")

    def _may_run(self) -> bool:
        with self.campaign.reading() as reader:
            changes = Changes(reader)
            settings = reader.launches()[-1]["settings"]
        if self.wanted is False or changes.inherits or not changes.by_number:
            return False
        calls_a_model = settings.get("judge") or settings.get("task_model")
        if self.wanted is None and (calls_a_model or settings.get("compute_price")):
            self.wanted = False
            reason = "This scorer calls a model" if calls_a_model else "This campaign has a --compute-price"
            self._say(f"{reason}, so experiments cost money; give --experiments to run them.")
            return False
        return True

    def _say(self, message: str) -> None:
        self.control.display.say(message)
