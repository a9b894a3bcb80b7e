"""The winner's changes, and what the stored ablations show them to be worth. Nothing is measured here."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from evolve.analysis import descent, verdict
from evolve.core.errors import BadEdit
from evolve.core.records import SEED, Interval, Purpose
from evolve.edits import fingerprint
from evolve.edits.changes import Differences
from evolve.edits.patches import patch
from evolve.evaluators import noise
from evolve.stats import interval
from evolve.store import Reader, evidence, history
from evolve.studies.ablation import FINISHED, HIDDEN_LOSS, ROUNDING
from evolve.studies.study import ROUND

# A claim that some changes cause the gain gets one of these marks.
SUPPORTED = "supported"
REFUTED = "refuted"
UNTESTED = "untested"

NOT_MEASURED = "not measured"
BREAKS = "the program fails without it"
DOES_NOT_PARSE = "not measurable, since the code that is left does not parse"
BELOW_THRESHOLD = "the program misses a stage's threshold without it"
ONLY_THE_RESULT = "that gives the seed, so it would only repeat the result, and single out no cause"


class Loss(NamedTuple):
    """The winner's lead over a variant, on the scale of `verdict.leads`, or else why there is none."""

    lead: Interval | None
    why_none: str = ""
    variant: int | None = None


class Changes:
    """The changes from the seed to the winner. They are numbered from 1, in the order of the files."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._spec = reader.spec()
        self.winner = reader.program(reader.best())
        self._seed_files = reader.program(SEED).files
        self.differences = Differences(self._seed_files, self.winner.files)
        self.by_number = dict(enumerate(self.differences.changes, 1))
        self.inherits = bool(reader.fact("inherits"))

    @cached_property
    def ablation(self) -> Mapping[str, Any] | None:
        """Return what is stored of the last whole ablation, if that was of this winner and this scorer."""
        found: Mapping[str, Any] | None = self._reader.fact(FINISHED)
        if found and (found["winner"], found["version"]) == (self.winner.id, self._reader.scorer_version):
            return found
        return None

    def diff(self, number: int) -> str:
        return self.differences.show(self.by_number[number])

    def attempts(self, numbers: Collection[int]) -> list[int]:
        """Return the attempts that gave the lines that these changes add their present form."""
        found = set()
        for number in numbers:
            change = self.by_number[number]
            found |= {self._authors[change.file][index] for index in change.new}
        return sorted(attempt for attempt in found if attempt)

    @cached_property
    def _authors(self) -> dict[str, list[int | None]]:
        nodes = history.nodes(self._reader)
        blamed = descent.blame(self.winner.id, nodes, partial(history.files, self._reader))
        return {name: [nodes[program].attempt for program in programs] for name, programs in blamed.items()}

    def worth(self, number: int) -> Loss:
        """Return what the winner loses when this change alone is undone."""
        return self._loss([number], is_fresh=False)

    def test(self, numbers: Collection[int]) -> tuple[str, Loss]:
        """Return the mark of the claim that these changes cause some of the gain, and the evidence for it."""
        if len(numbers) > 1 and self._gives_the_seed(numbers):
            return UNTESTED, Loss(None, ONLY_THE_RESULT)
        loss = self._loss(numbers, is_fresh=self._spec.needs_confirmation)
        return self.mark(loss), loss

    def _gives_the_seed(self, undone: Collection[int]) -> bool:
        try:
            return self._program_with(self.by_number.keys() - set(undone)) == SEED
        except BadEdit:
            return False

    def mark(self, loss: Loss) -> str:
        """Return a claim's mark. Under noise it is refuted only if a large loss is ruled out."""
        if loss.lead is None:
            return UNTESTED
        rounding = ROUNDING * abs(self.winner.score or 0)
        if loss.lead.low > rounding:
            return SUPPORTED
        return REFUTED if loss.lead.high <= max(rounding, HIDDEN_LOSS * self._whole_lead) else UNTESTED

    @cached_property
    def _whole_lead(self) -> float:
        gain = verdict.gain(self._reader)
        mean = max(0.0, gain.mean) if gain else 0.0
        return math.log1p(mean) if self._spec.paired else mean

    def _loss(self, undone: Collection[int], is_fresh: bool) -> Loss:
        if self.inherits:
            return Loss(None, "not measured, since programs inherit a construction")
        try:
            variant = self._program_with(self.by_number.keys() - set(undone))
        except BadEdit:
            return Loss(None, DOES_NOT_PARSE)
        if variant is None:
            return Loss(None, NOT_MEASURED)
        if variant == self.winner.id:  # Only comments and layout differ.
            return Loss(Interval(0.0, 0.0, 0.0, 0), variant=variant)
        if variant != SEED and (reason := self._stopped_by_a_stage(variant)):
            return Loss(None, reason, variant)
        round = variant if is_fresh else ROUND
        ours, theirs = self._scores(self.winner.id, round), self._scores(variant, round)
        if self.ablation and not is_fresh:
            theirs = theirs[: self.ablation["repeats"]]
        if noise.unreliable(theirs):
            return Loss(None, BREAKS, variant)
        if not self._spec.needs_confirmation and noise.varies(self._reader.scores(self.winner.id), 1.0):
            return Loss(None, "not measurable, since the best program's score does not repeat", variant)
        lead = self._lead(ours, theirs)
        return Loss(lead, "" if lead else NOT_MEASURED, variant)

    def _stopped_by_a_stage(self, variant: int) -> str | None:
        """Return why an ablation saw a variant get no further than a stage, or None if it did not."""
        for stage in self._spec.stages:
            for score in evidence.stage_scores(self._reader, variant, stage.name):
                if score is None:
                    return BREAKS
                if (
                    not stage.top
                    and isinstance(stage.threshold, float)
                    and self._spec.sign * (score - stage.threshold) < 0
                ):
                    return BELOW_THRESHOLD
        return None

    def _program_with(self, kept: Collection[int]) -> int | None:
        return self._reader.program_with(fingerprint(self._files_with(kept)))

    def _files_with(self, kept: Collection[int]) -> dict[str, str]:
        return self.differences.with_only({self.by_number[number] for number in kept})

    def _scores(self, program: int, round: int) -> list[float | None]:
        return self._reader.sample(program, Purpose.ABLATE, round, self._spec.confirming_scorer)

    def _lead(self, ours: Sequence[float | None], theirs: Sequence[float | None]) -> Interval | None:
        leads = verdict.leads(ours, theirs, self._spec)
        if self._spec.needs_confirmation:
            return interval(leads) if len(leads) > 1 else None
        return Interval(leads[0], leads[0], leads[0], 1) if leads else None

    def smallest_lead(self) -> Interval | None:
        """Return the smallest patch's lead over the seed, from measurements that did not choose the patch."""
        assert self.ablation
        program = self._program_with(self.ablation["kept"]) or self.winner.id
        used = self.ablation["repeats"] if self._spec.needs_confirmation else 0
        return self._lead(self._scores(program, ROUND)[used:], self._scores(SEED, ROUND)[used:])

    def patch(self) -> str:
        """Return the smallest patch that keeps the gain or, with no ablation, the patch of every change."""
        files = self._files_with(self.ablation["kept"]) if self.ablation else self.winner.files
        return patch(self._reader.fact("original"), self._seed_files, files)
