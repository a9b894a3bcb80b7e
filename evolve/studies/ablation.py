"""Undo each change between the seed and the winner, and find the smallest diff that keeps the gain."""

import math
import statistics
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from evolve.analysis.campaign import Campaign, unified_diff_of
from evolve.analysis.verdict import leads
from evolve.core.errors import BadEdit, Fault, UsageError
from evolve.core.records import MAIN, SEED, Purpose, StageSpec, source_of
from evolve.edits import fingerprint
from evolve.edits.changes import Change, Differences
from evolve.edits.patches import patch
from evolve.evaluators import noise
from evolve.search.control import Control
from evolve.studies.study import Study, StudyOptions, open_study

DEFAULT_REPEATS = 20  # Each program of a noisy problem is measured this often.
HIDDEN_LOSS = 0.15  # Noise may hide a loss of at most this share of the gain.
ROUNDING = 1e-12  # A loss below this share of the winner's score is only rounding.
STANDARD_ERRORS = 2  # The true loss is taken to lie within this many standard errors of the measured one.
DIFF_FILE = "smallest.diff"
FINISHED = "ablation"  # The fact with this name describes the last ablation that came to its end.


async def ablate(folder: Path, keep: float, control: Control, **options: Any) -> dict[str, Any]:
    """Measure what each change was worth, and return what `evolve ablate --json` prints.

    The smallest diff must keep the share `keep` of the gain. `options` are the fields of StudyOptions.
    """
    if not 0 < keep <= 1:
        raise UsageError(f"--keep is a share of the gain, above 0 and at most 1, not {keep:g}.")
    with Campaign(folder).reading() as reader:
        if reader.fact("inherits"):
            raise UsageError(
                "This campaign's programs inherit constructions, so its result is the best construction "
                "and no change to the code can be undone alone; there is nothing to ablate."
            )
    async with open_study(folder, Purpose.ABLATE, DEFAULT_REPEATS, StudyOptions(**options), control) as study:
        study.store.say = control.display.say
        return await Ablation(study).run(keep)


class Ablation:
    """Builds and measures variants of a campaign's winner. A variant has only some of its changes."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.store = study.store
        self.winner = self.store.program(self.store.best())
        self.seed_files = self.store.program(SEED).files
        self.differences = Differences(self.seed_files, self.winner.files)

    async def run(self, keep: float) -> dict[str, Any]:
        """Measure each change, drop those that are not needed, and return the result as data."""
        changes = self.differences.changes
        variant_without = {change: await self._variant(set(changes) - {change}) for change in changes}
        variants = [variant for variant in variant_without.values() if variant is not None]
        await self.study.measure_all([SEED, self.winner.id, *variants])

        whole_gains = self._winners_leads(SEED)
        if not whole_gains:
            raise Fault("The seed or the winner now fails too often to compare them; try `evolve check`.")
        worth = {change: self._winners_leads(variant) for change, variant in variant_without.items()}

        least_worth_first = sorted(changes, key=lambda change: _mean_worth(worth[change]))
        gain = max(0.0, statistics.fmean(whole_gains))
        kept = await self._needed_changes(least_worth_first, gain, keep)
        smallest = await self._write_smallest(kept)
        finished = {
            "winner": self.winner.id,
            "version": self.store.scorer_version,
            "repeats": self.study.repeats,
            "keep": keep,
            "kept": [number for number, change in enumerate(changes, 1) if change in kept],
        }
        self.store.set_facts(**{FINISHED: finished})
        rows = [
            {
                "file": change.file,
                "line": change.new.start + 1,
                "diff": self.differences.show(change),
                "worth": self.study.gain_figure(worth[change]),
                "kept": change in kept,
            }
            for change in changes
        ]
        return {
            "best": self.winner.id,
            "gain": self.study.gain_figure(whole_gains),
            "changes": rows,
            "smallest": smallest,
        }

    async def undo_together(self, undone: Collection[Change]) -> None:
        """Measure the winner without these changes, to test a claim that they cause its gain.

        The claim may have been chosen in view of the measurements so far. So a noisy test has a round of its
        own, which has the variant's id as its number.
        """
        study = self.study
        variant = await self._variant(set(self.differences.changes) - set(undone))
        if variant is None or variant == self.winner.id:
            return
        if not study.spec.needs_confirmation:
            await study.measure_all([self.winner.id, variant])
        if study.spec.needs_confirmation:  # The measurements above may have shown the scores to vary.
            await study.measure([self.winner.id, variant], study.repeats, round=variant)

    async def _needed_changes(self, changes: list[Change], gain: float, keep: float) -> list[Change]:
        """Drop changes in the given order for as long as the gain stays, and return those that are left.

        A change may be needed only by another that is dropped later, so the passes go on until one of
        them drops nothing.
        """
        kept = list(changes)
        while True:
            before_pass = list(kept)
            for change in before_pass:
                variant = await self._variant(set(kept) - {change})
                if variant is None:
                    continue
                await self.study.measure([variant], self.study.repeats)
                # The loss is always taken against the whole winner, so small losses cannot add up unseen.
                losses = self._winners_leads(variant)
                if losses and self._is_small_loss(losses, gain, keep):
                    kept.remove(change)
            if len(kept) == len(before_pass):
                return kept

    def _is_small_loss(self, losses: list[float], gain: float, keep: float) -> bool:
        """Return whether a variant that loses this much against the winner still keeps enough of the gain.

        Under noise it is not enough that no loss shows: a large one must be ruled out too.
        """
        loss = statistics.fmean(losses)
        allowed = (1 - keep) * gain + ROUNDING * abs(self.winner.score or 0)
        margin = 0.0
        if len(losses) > 1:
            margin = STANDARD_ERRORS * statistics.stdev(losses) / math.sqrt(len(losses))
        no_loss_shows = loss - margin <= allowed
        large_loss_is_ruled_out = loss + margin <= allowed + HIDDEN_LOSS * gain
        return no_loss_shows and large_loss_is_ruled_out

    async def _write_smallest(self, kept: list[Change]) -> dict[str, Any]:
        """Measure the program that has only the kept changes, write it with its diff, and describe it."""
        program = await self._variant(kept) or self.winner.id
        fresh_gains = await self._fresh_gains(program)
        files = self.differences.with_only(kept)
        diff = self._diff_from_seed(files)
        self.store.write_ablation({**files, DIFF_FILE: diff})
        return {
            "diff": diff,
            "source": source_of(files),
            "gain": self.study.gain_figure(fresh_gains),
            "path": str(self.store.folder / "ablation" / DIFF_FILE),
        }

    async def _fresh_gains(self, program: int) -> list[float]:
        """Return a program's gains over the seed.

        If scores are noisy, the gains come from new measurements. The measurements by which the program was
        chosen must not also be the evidence for it.
        """
        study = self.study
        used = study.repeats if study.spec.needs_confirmation else 0
        await study.measure([SEED, program], used + study.repeats)
        return leads(study.scores(program)[used:], study.scores(SEED)[used:], study.spec)

    def _diff_from_seed(self, files: Mapping[str, str]) -> str:
        if list(files) == [MAIN]:
            return unified_diff_of(self.seed_files[MAIN], source_of(files), MAIN)
        return patch(self.store.fact("original"), self.seed_files, files)

    async def _variant(self, kept: Collection[Change]) -> int | None:
        """Store the program with only these changes, and return its id.

        Return None if it does not parse, or fails a stage.
        """
        files = self.differences.with_only(kept)
        try:
            program = self.store.add_program(files, fingerprint(files), None)
        except BadEdit:
            return None
        if program in (SEED, self.winner.id):
            return program
        for stage in self.study.spec.stages:
            if not await self._passes(program, stage):
                return None
        return program

    async def _passes(self, program: int, stage: StageSpec) -> bool:
        """Return whether a stage scores the program, and it reaches the stage's fixed threshold, if any."""
        await self.study.measure([program], 1, stage.name)
        score = self.study.scores(program, stage.name)[0]
        if score is None:
            return False
        if stage.top or not isinstance(stage.threshold, float):
            return True
        return self.study.spec.sign * (score - stage.threshold) >= 0

    def _winners_leads(self, program: int | None) -> list[float]:
        """Return the winner's lead over a program in each measurement, or nothing if that program fails."""
        if program is None:
            return []
        scores = self.study.scores(program)[: self.study.repeats]
        if noise.unreliable(scores):
            return []
        return leads(self.study.scores(self.winner.id), scores, self.study.spec)


def _mean_worth(differences: list[float]) -> float:
    """Return what a change is worth. One that the program cannot do without is worth more than any other."""
    return statistics.fmean(differences) if differences else math.inf
