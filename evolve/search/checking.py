"""Score a program outside any campaign, as `evolve check` does, and as a campaign does with its seed."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evolve.core.errors import BadEdit, Fault
from evolve.core.records import CONSTRUCTION, CallPurpose, Evaluation, Purpose, Spec, purpose_of, source_of
from evolve.core.settings import Settings
from evolve.core.surveys import DOES_NOT_WORK
from evolve.core.text import dollars
from evolve.edits import fingerprint
from evolve.evaluators import guards
from evolve.evaluators.cascade import Cascade
from evolve.evaluators.noise import MEASUREMENTS_TO_SETTLE, varies
from evolve.evaluators.pool import Evaluator, Pool
from evolve.evaluators.streams import Streams
from evolve.search import seeds
from evolve.search.progress import Progress
from evolve.tasks.discovery import Origin

if TYPE_CHECKING:  # A check that asks no model loads no model's code.
    from evolve.search.asking import ScorerModels
    from evolve.search.spending.journal import Journal
    from evolve.search.spending.receipts import Question, Receipt, SeedReceipts


class CheckStep(NamedTuple):
    """One evaluation that a Checker has made."""

    purpose: Purpose
    scorer: str
    result: Evaluation


@dataclass
class Checker:
    """Scores a program outside a search, and keeps the results so that they can be stored later."""

    evaluator: Evaluator
    spec: Spec
    random_seed: int
    scorer_models: "ScorerModels | None" = None
    # Their calls are written down here.
    journal: "Journal | SeedReceipts | None" = None
    # The calls, and the evaluations, that have been made so far.
    calls: list["Receipt"] = field(default_factory=list)
    steps: list[CheckStep] = field(default_factory=list)
    # The seed's files, with any construction that it starts from. By default these are the spec's files.
    bundle: Mapping[str, str] = field(default_factory=dict)
    # The checkers of any further seeds.
    others: list["Checker"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._streams = Streams(self.spec, self.random_seed, launch=0)
        self.bundle = self.bundle or self.spec.seed_files

    @property
    def fitness(self) -> float:
        """Return the mean score of the seed once it has been checked, signed so that higher is better."""
        counted = (Purpose.SEARCH, Purpose.REPEAT)
        scores = [step.result.score or 0 for step in self.steps if step.purpose in counted]
        return self.spec.sign * sum(score / len(scores) for score in scores)

    def fingerprint(self) -> str:
        """Return the seed's fingerprint. A seed that is to be repaired need not even parse."""
        try:
            return fingerprint(self.bundle)
        except BadEdit:
            if not any(DOES_NOT_WORK in step.result.metrics for step in self.steps):
                raise
            return fingerprint({"seed.txt": source_of(self.bundle)})

    async def check(self, files: Mapping[str, str], is_seed: bool) -> Evaluation:
        """Run a program through the stages and the scorer, and return the last result."""

        def record(scorer: str, result: Evaluation) -> None:
            self.steps.append(CheckStep(purpose_of(scorer), scorer, result))

        return await Cascade(self.spec).run(
            lambda scorer: self._evaluate(files, scorer, is_first=True),
            record,
            parent=None if is_seed else {},
        )

    async def check_seed(self) -> str | None:
        """Score the seed, so that any fault of the seed or a scorer shows before money is spent.

        Return a warning if the problem was declared exact, but the seed's score did not repeat.
        """
        first = await self.check(self.bundle, is_seed=True)
        _require_scored(first, self.steps[-1].scorer)
        calls = Counter(receipt.purpose for receipt in self.calls)
        self.spec = replace(
            self.spec,
            judged=first.judged,
            judge_calls=calls[CallPurpose.JUDGE],
            task_calls=calls[CallPurpose.TASK],
        )
        try:
            self.fingerprint()  # This parses the seed, which the scorer need not have done.
        except BadEdit as error:
            raise Fault(f"The seed program cannot be evolved: {error}.") from None

        warning = None
        # A judge is not asked twice, because its opinion may differ and it costs money.
        if not (self.spec.noisy or self.spec.judged or self.spec.holdout_decides):
            warning = await self._check_score_repeats(first)
        if self.spec.noisy or warning:
            for _ in range(MEASUREMENTS_TO_SETTLE - 1):
                await self._score_seed(Purpose.REPEAT, "score")
        if self.spec.confirm:
            await self._score_seed(Purpose.CHECK, "confirm")
        return warning

    async def _check_score_repeats(self, first: Evaluation) -> str | None:
        """Score the seed a second time, and return a warning if that shows the problem to be noisy."""
        if self.spec.verify and CONSTRUCTION in first.artifacts:
            return None  # A construction is checked exactly, however long and lucky its search was.
        second = await self._score_seed(Purpose.CHECK, "score")
        if not varies([first.score, second.score], first.score or 0.0):
            return None
        return (
            f"The seed scored {first.score!r} and then {second.score!r}, so the problem is treated as noisy."
        )

    async def _score_seed(self, purpose: Purpose, scorer: str) -> Evaluation:
        result = await self._evaluate(self.bundle, scorer, is_first=False)
        _require_scored(result, scorer)
        self.steps.append(CheckStep(purpose, scorer, result))
        return result

    async def _evaluate(self, files: Mapping[str, str], scorer: str, *, is_first: bool) -> Evaluation:
        """Run one scorer. As in a search, only an exact problem's first scores share replies."""
        asker = None
        if self.scorer_models:
            shares = is_first and not self.spec.noisy
            asker = self.scorer_models.for_evaluation(Purpose.CHECK, self._new_receipt, shares=shares)
        return await self.evaluator.evaluate(files, scorer, self._streams.next(scorer), asker=asker)

    def _new_receipt(self, question: "Question") -> "Receipt":
        assert self.journal
        is_listed = question.key in self.journal.shared
        receipt = self.journal.scorers_receipt(question)
        if not is_listed:
            self.calls.append(receipt)
        return receipt


def _require_scored(result: Evaluation, scorer: str) -> None:
    """Raise a Fault if this evaluation of the seed gave no score."""
    if result.outcome == "scored":
        return
    where = "" if scorer == "score" else f" ({scorer})"
    what = "The scorer failed on the seed program" if result.scorer_failed else "The seed program failed"
    raise Fault(f"{what}{where}, with the outcome {result.outcome}:\n{result.error}")


async def check(
    origin: Origin,
    settings: Settings,
    source: str | None,
    path: Path | None,
    say: Callable[[str], None],
    cwd: Path | None = None,
) -> tuple[Evaluation, list[CheckStep]]:
    """Score the program at `path`, by default the seed, and return the result and each step on the way.

    `source` is the program's text, if the caller has read it already. The scorer works in `cwd`, by
    default the current folder.
    """
    seed_text = source or seeds.first_file_text([path] if path else [])
    async with make_pool(origin, settings, seed=seed_text, cwd=cwd) as pool, AsyncExitStack() as stack:
        checker = Checker(pool, pool.spec, settings.seed)
        progress = Progress()
        tampering = [pool.spec.tampering]
        names = list(dict.fromkeys(filter(None, [settings.judge, settings.task_model])))
        if names:
            from evolve import models
            from evolve.search.asking import ScorerModels
            from evolve.search.spending.journal import Journal
            from evolve.search.spending.ledger import Ledger

            asked_models = [models.make_model(name, settings) for name in names]
            await stack.enter_async_context(models.opened(asked_models))
            checker.scorer_models = ScorerModels(
                settings, asked_models, Ledger(settings.max_cost, progress), say
            )
            checker.journal = Journal(settings, progress)
            tampering += models.require_hidden(asked_models, pool.secret_paths, settings.confine)
        for line in filter(None, [pool.guards.warning(), *pool.spec.notes]):
            say(line)
        for reason in filter(None, tampering):
            say(f"Open to tampering: {reason}")

        files = _bundle_to_check(pool, source, path)
        result = await checker.check(files, is_seed=not (source or path))
        if DOES_NOT_WORK in result.metrics:  # Only a campaign needs a score for a seed that fails.
            result = Evaluation("invalid", error=result.feedback, hint=result.feedback)
            checker.steps[-1] = checker.steps[-1]._replace(result=result)
        if checker.calls:
            total = None if progress.unpriced else progress.model_usd
            say(f"Calls to {' and '.join(names)}: {len(checker.calls)}. Cost: {dollars(total)}.")
        return result, checker.steps


def _bundle_to_check(pool: Pool, source: str | None, path: Path | None) -> Mapping[str, str]:
    """Return the files of the program to check, with any construction that it starts from."""
    pool_has_the_source = source and not pool.seed_path.is_dir()
    bundle = seeds.read(None if pool_has_the_source else path, pool)
    with seeds.campaign_at(path) as reader:
        if reader is None:
            return bundle
        # A campaign's best program was scored on what it inherited. What it kept is for its children.
        best = reader.program(reader.best())
    return replace(best, files=seeds.files_in(bundle)).bundle


def make_pool(origin: Origin, settings: Settings, **options: Any) -> Pool:
    """Return an unopened pool of scorers, on this machine or on the cluster that the settings name."""
    options["gpus"] = settings.gpus
    options["without"] = () if settings.confine else guards.ALL
    if settings.ray:
        from evolve.evaluators.cluster.pool import RayPool

        return RayPool(settings.ray, origin, settings.set, workers=settings.workers, **options)
    return Pool(origin, settings.set, workers=settings.workers or 1, **options)
