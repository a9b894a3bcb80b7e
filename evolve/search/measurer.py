"""Every evaluation of a campaign goes through here: it gets its random stream, is run, and is stored."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from random import Random

from evolve.core.errors import CutShort, Fault
from evolve.core.records import (
    AGENT,
    CONSTRUCTION,
    CallPurpose,
    Evaluation,
    Program,
    Purpose,
    Ticket,
    purpose_of,
)
from evolve.core.settings import Settings
from evolve.core.text import SECONDS_AN_HOUR
from evolve.core.threads import together
from evolve.evaluators.cascade import Cascade
from evolve.evaluators.pool import Evaluator
from evolve.evaluators.streams import Streams, derive, stream
from evolve.search.asking import ScorerModels, shares_replies
from evolve.search.pace import Timing
from evolve.search.progress import Progress
from evolve.search.spending.receipts import Question, ScorersReceipts, StoredReceipt
from evolve.store import Store, agent_work
from evolve.store.agent_work import StoredTrial

# Evaluations for these purposes set programs side by side, so they must meet the same conditions.
COMPARED = (Purpose.RACE, Purpose.CONFIRM, Purpose.HOLDOUT, Purpose.REVALIDATE, Purpose.ABLATE)
# A sample may lose this many measurements to a model's failures, and one more for every two measurements that
# succeed.
SPOILT_ALLOWED = 3


def compute_cost(result: Evaluation, settings: Settings) -> float | None:
    """Return the dollars that an evaluation's time cost, or None if no `--compute-price` was given."""
    if settings.compute_price is None:
        return None
    return result.seconds * settings.compute_price / SECONDS_AN_HOUR


class Measurer:
    """Evaluates a campaign's programs, and stores each evaluation as it ends."""

    def __init__(
        self,
        evaluator: Evaluator,
        store: Store,
        progress: Progress,
        scorer_models: ScorerModels,
        settings: Settings,
    ) -> None:
        self.evaluator = evaluator
        self.store = store
        self.progress = progress
        self.settings = settings
        self.spec = store.spec()
        self._scorer_models = scorer_models
        self._receipts = ScorersReceipts(store)
        self._streams = Streams(self.spec, settings.seed, store.launch)
        self.read_stage_scores()

    def read_stage_scores(self) -> None:
        """Take up the scores among which a stage ranks each child."""
        self._cascade = Cascade(self.spec, self.store.stage_scores)

    async def score_child(self, child: Program, ticket: Ticket, timing: Timing) -> Evaluation:
        """Run a new program through the stages and then the score. Return the last step that it reached."""
        tried: Mapping[str, Evaluation] = {}
        if ticket.operator == AGENT and self.scores_repeat:
            tried = agent_work.results_of_draft(self.store, ticket.id, self.store.fingerprint_of(child.id))

        async def evaluate(scorer: str) -> Evaluation:
            if scorer in tried:
                return tried[scorer]
            started = time.monotonic()
            result = await self._evaluate(child.bundle, purpose_of(scorer), scorer, attempt=ticket.id)
            timing.scoring += result.seconds
            timing.waiting += max(0, time.monotonic() - started - result.seconds)
            return result

        def record(scorer: str, result: Evaluation) -> None:
            if scorer in tried:
                self.store.adopt_evaluation(ticket.id, child.id, scorer, result)
                self.progress.evaluations[Purpose.TRIAL] -= 1
                self.progress.evaluations[purpose_of(scorer)] += 1
            else:
                self._record(child, purpose_of(scorer), scorer, result)

        def is_audited() -> bool:
            return Random(derive(self.settings.seed, "audit", ticket.id)).random() < self.settings.audit

        steps_done = self.store.first_results(child.id) if ticket.program else None
        return await self._cascade.run(
            evaluate, record, parent=self._parents_steps(ticket), done=steps_done, audit=is_audited
        )

    async def score_stored(self, program: int, attempt: int | None) -> Evaluation:
        """Run a program that the loop did not make through the stages and the score, as far as it gets.

        Only thresholds can filter it. A model's failure says nothing of the program, so it is tried again.
        """
        found = self.store.program(program)

        async def evaluate(scorer: str) -> Evaluation:
            for _ in range(1 + SPOILT_ALLOWED):
                result = await self._evaluate(found.bundle, purpose_of(scorer), scorer, attempt)
                if result.outcome != "model_error":
                    return result
                self._record(found, Purpose.CHECK, scorer, result)
            raise Fault(f"The scorer's model fails too often to measure with; try again. {result.error}")

        def record(scorer: str, result: Evaluation) -> None:
            self._record(found, purpose_of(scorer), scorer, result)

        return await Cascade(self.spec).run(
            evaluate, record, parent={}, done=self.store.first_results(program)
        )

    def _parents_steps(self, ticket: Ticket) -> Mapping[str, Evaluation]:
        parents = ticket.choice.parents
        return self.store.first_results(parents[0]) if parents and self.spec.stages else {}

    @property
    def scores_repeat(self) -> bool:
        """Return whether to score the same code again would only give the same result."""
        return not self.spec.noisy and not self.spec.judged

    def known_results(self, attempt: int, fingerprint: str) -> dict[str, Evaluation]:
        """Return the evaluations that a trial of this code need not make again, by scorer."""
        if not self.scores_repeat:
            return {}
        program = self.store.program_with(fingerprint)
        of_program = agent_work.results_of_program(self.store, program) if program else {}
        return of_program | agent_work.results_of_draft(self.store, attempt, fingerprint)

    async def score_trial(
        self, trial: StoredTrial, bundle: Mapping[str, str], ticket: Ticket
    ) -> tuple[Evaluation, dict[str, Evaluation]]:
        """Run an agent's draft through the stages and the score. Return its result, and each step by scorer.

        A draft takes no place in a stage's ranking, so only thresholds can filter it.
        """
        known = self.known_results(ticket.id, trial.fingerprint)
        known |= agent_work.results_of_trial(self.store, trial.id)
        steps: dict[str, Evaluation] = {}

        async def evaluate(scorer: str) -> Evaluation:
            if scorer in known:
                return known[scorer]
            random_stream = None
            if self.spec.noisy and not self.spec.found_noisy:
                random_stream = stream(self.settings.seed, Purpose.TRIAL, ticket.id, trial.number, scorer)
            self.progress.trial_steps[ticket.id] -= 1
            result = await self._evaluate(bundle, Purpose.TRIAL, scorer, ticket.id, random_stream)
            self.store.add_trial_evaluation(trial.id, scorer, result, self._count_run(scorer, result))
            return result

        try:
            cascade = Cascade(self.spec)
            result = await cascade.run(evaluate, steps.__setitem__, parent=self._parents_steps(ticket))
        finally:
            del self.progress.trial_steps[ticket.id]
        return result, steps

    async def measure(
        self, program: int, purpose: Purpose, scorer: str = "score", round: int = 0, turn: int = 0
    ) -> Evaluation:
        """Evaluate a stored program, and store the result. `turn` is its place in a sample."""
        found = self.store.program(program)
        random_stream = self._special_stream(purpose, scorer, round, turn)
        result = await self._evaluate(found.bundle, purpose, scorer, random_stream=random_stream)
        self._record(found, purpose, scorer, result, round)
        return result

    def _special_stream(self, purpose: Purpose, scorer: str, round: int, turn: int) -> list[int] | None:
        """Return the random stream of a measurement that must not have the scorer's usual one."""
        if self.spec.found_noisy and scorer == "score" and purpose in COMPARED:
            # The search kept to one stream, which may have favoured its winner. Here each turn has a new
            # stream, and the programs share it, so that a hard draw falls on all alike.
            return stream(self.settings.seed, purpose, round, turn)
        if purpose == Purpose.RECHECK and turn:
            # The scorer draws the same inputs as before, but the program's own generators start elsewhere.
            # A program that won by a lucky draw of its own then fails to repeat its score.
            *for_the_scorer, _ = self._streams.next(scorer)
            return [*for_the_scorer, derive(self.settings.seed, purpose, turn)]
        return None

    async def verify(self, program: int) -> None:
        """Check a result again, in a process that no candidate has had a chance to disturb."""
        await self.evaluator.renew()
        artifacts = self.store.artifacts(program)
        if self.spec.verify and CONSTRUCTION in artifacts:
            result = await self.evaluator.examine("verify", artifacts)
            self._record(self.store.program(program), Purpose.VERIFY, "verify", result)
        else:
            await self.measure(program, Purpose.VERIFY)

    async def sample(
        self,
        programs: Sequence[int],
        count: int,
        purpose: Purpose,
        scorer: str,
        round: int,
        stop: Callable[[], bool],
    ) -> None:
        """Measure each program until it has `count` measurements. Raise CutShort if `stop` returns true.

        A measurement that a model's failure spoils says nothing of the program, so it is made again.
        """
        missing = iter(self.missing_turns(programs, count, purpose, scorer, round))
        completed = 0
        spoilt = 0
        last_straw: Evaluation | None = None

        async def work() -> None:
            nonlocal completed, spoilt, last_straw
            step = next(missing, None)
            while step is not None and not stop() and not last_straw:
                program, turn = step
                result = await self.measure(program, purpose, scorer, round, turn)
                if result.outcome != "model_error":
                    completed += 1
                    step = next(missing, None)
                    continue
                spoilt += 1
                if spoilt > SPOILT_ALLOWED + completed // 2:
                    last_straw = result

        await together(*(work() for _ in range(self.settings.workers or 1)))
        if stop():
            raise CutShort
        if last_straw and not self.settings.judge:
            raise Fault(f"The task model fails too often to measure with; try again. {last_straw.error}")
        if last_straw:
            raise Fault(
                "The judge fails too often to measure with; try again, or resume with another "
                f"--confirm-judge. {last_straw.error}"
            )

    def missing_turns(
        self, programs: Sequence[int], count: int, purpose: Purpose, scorer: str, round: int
    ) -> list[tuple[int, int]]:
        """Return the program and turn of each measurement that a sample still lacks.

        The programs take each turn in a random order, so that drift in the machine falls on all alike.
        """
        stored = {program: len(self.store.sample(program, purpose, round, scorer)) for program in programs}
        rng = Random(derive(self.settings.seed, purpose, round, count))
        missing = []
        for turn in range(count):
            order = rng.sample(programs, len(programs))
            missing += [(program, turn) for program in order if stored[program] <= turn]
        return missing

    async def _evaluate(
        self,
        bundle: Mapping[str, str],
        purpose: Purpose,
        scorer: str,
        attempt: int | None = None,
        random_stream: list[int] | None = None,
    ) -> Evaluation:
        """Run one scorer on one program, answering its questions to models. The result is not yet stored."""
        self.progress.evaluations[purpose] += 1
        receipts: list[StoredReceipt] = []

        def new_receipt(question: Question) -> StoredReceipt:
            receipts.append(self._receipts.receipt(question, attempt))
            return receipts[-1]

        shares = shares_replies(self.spec, purpose)
        result = await self.evaluator.evaluate(
            bundle,
            scorer,
            random_stream or self._streams.next(scorer),
            asker=self._scorer_models.for_evaluation(purpose, new_receipt, shares=shares),
            group=str(purpose) if purpose in COMPARED else None,
        )
        return self._resting_on(receipts, result) if receipts else result

    def _resting_on(self, receipts: list[StoredReceipt], result: Evaluation) -> Evaluation:
        """Return the evaluation with the calls that it has used up."""
        of_task_model = [receipt for receipt in receipts if receipt.purpose is CallPurpose.TASK]
        # A shared reply was paid for earlier, and comes from the store with no cost.
        paid = sum(receipt.reply.cost_usd or 0.0 for receipt in of_task_model if receipt.reply)
        self.progress.dearest_scoring = max(self.progress.dearest_scoring, paid)
        if result.outcome == "model_error":
            self._receipts.take_back(of_task_model)
            receipts = [receipt for receipt in receipts if receipt.purpose is CallPurpose.JUDGE]
        return replace(result, verdict_calls=[receipt.call for receipt in receipts])

    def _record(
        self, program: Program, purpose: Purpose, scorer: str, result: Evaluation, round: int = 0
    ) -> None:
        cost = self._count_run(scorer, result)
        self.store.add_evaluation(program.id, purpose, scorer, result, cost, round)

    def _count_run(self, scorer: str, result: Evaluation) -> float | None:
        """Add an evaluation that has ended to the totals, and return its cost."""
        cost = compute_cost(result, self.settings)
        self.progress.add_runs(scorer, 1, result.seconds, cost)
        return cost
