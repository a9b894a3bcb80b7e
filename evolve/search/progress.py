"""A campaign's running totals. The parts add to them; the budget and the display read them."""

import time
from collections import Counter
from dataclasses import dataclass, field

from evolve.core.records import CallPurpose, Reply

SEARCHING = "searching"  # This is the phase in which attempts are made.


@dataclass
class Progress:
    """What a campaign has done and spent so far, over all of its launches."""

    started: float = field(default_factory=time.time)  # This is when the launch began.
    earlier: float = 0.0  # The earlier launches took this many seconds.
    phase: str = "starting"  # This tells the display what the launch is doing.
    outcomes: Counter[str] = field(default_factory=Counter)
    in_flight: int = 0
    limited_by: str | None = None  # This names the bottleneck: the model, evaluation or the engine.
    best: float | None = None
    assured: float | None = None  # Allowing for noise, the best score is at least this good.
    best_at: int = 0  # This many attempts had ended when the best program was found.
    model_usd: float = 0.0
    judge_usd: float = 0.0  # This part of `model_usd` went to judges.
    judge_calls: int = 0
    task_usd: float = 0.0  # This part of it went to the task model.
    task_calls: int = 0
    dearest_scoring: float = 0.0  # The task model was paid this much at most for scoring one program.
    judged: bool = False  # The score is a model's opinion.
    found_noisy: bool = False  # The problem was declared exact, but a score did not repeat.
    compute_usd: float = 0.0
    unpriced: int = 0  # This many calls have an unknown cost, including those that were cut off.
    unbilled_usd: float = 0.0  # The calls with an unknown cost can have cost this much at most.
    dearest_call: float = 0.0
    longest_prompt: int = 0  # in tokens
    evaluations: Counter[str] = field(default_factory=Counter)  # the evaluations that have begun, by purpose
    # For each attempt that has a trial under way, this has the evaluations that the trial may yet begin.
    trial_steps: Counter[int] = field(default_factory=Counter)
    runs: Counter[str] = field(default_factory=Counter)  # the evaluations that have ended, by scorer
    run_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def is_searching(self) -> bool:
        return self.phase == SEARCHING

    @property
    def attempts(self) -> int:
        """Return the number of attempts that count against the budget, which abandoned ones do not."""
        return self.outcomes.total() - self.outcomes["abandoned"]

    @property
    def seconds(self) -> float:
        return self.earlier + time.time() - self.started

    def add_call(self, purpose: CallPurpose, reply: Reply, ceiling: float) -> None:
        """Count a reply. If it came with no cost, the call's ceiling stands in for that."""
        if reply.cost_usd is None:
            self.add_unbilled(ceiling)
        cost = reply.cost_usd or 0.0
        self.model_usd += cost
        self.dearest_call = max(self.dearest_call, cost)
        self.longest_prompt = max(self.longest_prompt, reply.input_tokens or 0)
        if purpose is CallPurpose.JUDGE:
            self.judge_usd += cost
            self.judge_calls += 1
        elif purpose is CallPurpose.TASK:
            self.task_usd += cost
            self.task_calls += 1

    def add_unbilled(self, ceiling: float) -> None:
        """Count a call whose bill will never be known."""
        self.unpriced += 1
        self.unbilled_usd += ceiling

    def add_runs(self, scorer: str, count: int, seconds: float, cost: float | None) -> None:
        """Count evaluations that have ended, with their total time and cost."""
        self.runs[scorer] += count
        self.run_seconds[scorer] = self.run_seconds.get(scorer, 0.0) + seconds
        self.compute_usd += cost or 0.0

    def usual_seconds(self, scorer: str) -> float:
        """Return a scorer's mean time. One that has not run yet is taken to be like the main score."""
        known = scorer if self.runs[scorer] else "score"
        return self.run_seconds.get(known, 0.0) / max(1, self.runs[known])
