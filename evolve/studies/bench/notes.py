"""The sentences that tell a reader what to bear in mind about a bench's result."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evolve.core import plugins
from evolve.core.settings import flag
from evolve.studies.bench.arms import Arm
from evolve.studies.bench.outcomes import Outcome
from evolve.studies.bench.scores import ProblemScores

# A note is due once other operators have made more than this share of an arm's attempts.
NOTABLE_SHARE = 0.1


def notes_on_problems(problems: Sequence[ProblemScores]) -> list[str]:
    """Return the notes on how the scores of whole campaigns came about."""
    notes = [note for problem in problems for note in _notes_on_problem(problem)]
    left_out = [problem.name for problem in problems if not problem.counts_for_success]
    if left_out and any(problem.defines_success for problem in problems):
        notes.append(f"Success rates leave out what has no medal, target or record: {', '.join(left_out)}.")
    return notes


def _notes_on_problem(problem: ProblemScores) -> Iterator[str]:
    """Yield a note for each reason to trust a problem's scores less than plain measurements."""
    name = problem.name
    if problem.is_judged and problem.basis == "search":
        yield f"The scores on {name} are a judge's, unconfirmed; add --confirm-judge NAME."
    elif problem.is_judged:
        yield f"The scores on {name} are a judge's opinion."
    if problem.found_noisy:
        yield f"Scores on {name} did not repeat, so it is treated as noisy."
    if problem.unconfirmed_count and problem.basis == "confirmed":
        yield (
            f"On {name}, {problem.unconfirmed_count} of the winners had no budget left for a confirmation; "
            "each counts as its seed."
        )
    failures_by_arm = Counter(key.arm for key in problem.failed)
    for arm, count in failures_by_arm.items():
        yield (
            f"On {name}, {count} of the winners of {arm} got no {problem.basis} score; "
            "each counts as the worst of its repeat."
        )
    stalled_arms = [key.arm for key, outcome in problem.outcomes.items() if outcome.stop_reason == "stalled"]
    for arm in dict.fromkeys(stalled_arms):
        yield f"On {name}, {arm} stopped early because it made nothing new."


def notes_on_steps(outcomes: Sequence[Outcome]) -> list[str]:
    """Return a note if single steps were compared by noisy or judged scores."""
    if any(outcome.spec.needs_confirmation or outcome.judged["search"] for outcome in outcomes):
        return ["These scores are rough, so a child that runs can improve by luck. Whole campaigns confirm."]
    return []


def notes_on_arms(arms: Sequence[Arm]) -> list[str]:
    """Return the notes on arms that do not all face the same task, and on the control.

    A user may mean to compare such arms, but a lead can then come from an easier task.
    """
    notes = []
    for setting in ("set", "program", "judge", "task_model"):
        first_value = getattr(arms[0].settings, setting)
        if any(getattr(arm.settings, setting) != first_value for arm in arms):
            notes.append(
                f"The arms differ in {flag(setting)}, so their scores may not measure the same thing."
            )
    if any(arm.control for arm in arms):
        notes.append("The control only runs its parent again. What it gains is owed to time alone.")
    return notes


def notes_on_operators(arm: Arm, outcomes: Sequence[Outcome]) -> list[str]:
    """Return a note if many of an arm's attempts were made by operators that it does not name.

    An operator that lacks its kind of parent gives way to another, which then shares its credit.
    """
    named = {plugins.label(operator) for operator in arm.settings.operators}
    if not named:
        return []
    attempts: Counter[str] = Counter()
    for outcome in outcomes:
        attempts += Counter(outcome.operators)
    others = [operator for operator in attempts if operator not in named]
    attempts_by_others = sum(attempts[operator] for operator in others)
    if attempts_by_others <= NOTABLE_SHARE * attempts.total():
        return []
    share = attempts_by_others / attempts.total()
    names = ", ".join(others)
    return [
        f"In {arm.name}, {share:.0%} of the attempts were made by operators that it does not name: {names}."
    ]
