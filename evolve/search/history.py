"""What prompts are told of a campaign's past: what was tried lately, what failed, and the ideas tried."""

import re
from functools import lru_cache
from typing import NamedTuple

from evolve.core.failures import Cause
from evolve.core.records import SEED, Failure
from evolve.prompts.results import largest_moves
from evolve.prompts.trials import Leader, Trial, TriedIdea, describe_change
from evolve.store import Store, diagnostics, ideas, recent

OWN_TRIALS = 6  # A prompt tells of this many attempts on its own island,
OTHERS_TRIALS = 3  # and of this many on the other islands.
FAILURES_SHOWN = 3
FAILURES_AMONG = 20  # A failure is no longer shown once this many attempts have ended since.
CACHED = 1024

_ERROR = re.compile(
    r"Traceback \(most recent call last\)|\b[A-Z]\w*(Error|Exception)\b|^stderr: ", re.MULTILINE
)


class Effect(NamedTuple):
    """What a child's results were beside those of earlier programs."""

    moves: str
    is_alike: bool


class History:
    """Reads the past from the store. It caches only what a ban cannot change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._spec = store.spec()
        self._change = lru_cache(CACHED)(self._read_change)
        self._effect = lru_cache(CACHED)(self._read_effect)
        self._failure = lru_cache(CACHED)(self._read_failure)

    def tried_around(self, island: int, parent: int | None) -> list[Trial]:
        """Return an island's latest attempts, and fewer of the other islands', oldest first."""
        own = recent.attempts_with_children(self._store, recent.LATELY, OWN_TRIALS, on=island)
        others = recent.attempts_with_children(self._store, recent.LATELY, OTHERS_TRIALS, not_on=island)
        return [self._trial(attempt, island, parent) for attempt in sorted(own + others)]

    def tried_anywhere(self, among: int, count: int) -> list[Trial]:
        """Return up to `count` of the latest `among` attempts, oldest first."""
        latest = recent.attempts_with_children(self._store, among, count)
        return [self._trial(attempt, attempt.island, None) for attempt in latest]

    def _trial(self, attempt: recent.AttemptWithChild, island: int, parent: int | None) -> Trial:
        """Return an attempt as it is told to a prompt that has this island and this parent."""
        effect = self._effect(attempt.child, attempt.parent) if attempt.outcome == "scored" else None
        return Trial(
            attempt.operator,
            self._change(attempt.id, attempt.child, attempt.parent),
            attempt.outcome,
            attempt.score,
            attempt.gain,
            cause=Cause.of(attempt.outcome, attempt.hint).reason if attempt.hint else "",
            moves=effect.moves if effect else "",
            is_alike=bool(effect and effect.is_alike),
            is_elsewhere=attempt.island != island,
            made_parent=attempt.child == parent,
            changed_parent=parent is not None and attempt.parent == parent,
        )

    def _read_change(self, attempt: int, child: int, parent: int | None) -> str:
        def sources() -> tuple[str, str]:
            return recent.source(self._store, parent or SEED), recent.source(self._store, child)

        return describe_change(recent.last_reply_text(self._store, attempt), sources)

    def _read_effect(self, child: int, parent: int | None) -> Effect:
        after = diagnostics.result(self._store, child)
        if not after.tests and not after.metrics:
            return Effect("", is_alike=False)
        before = diagnostics.result(self._store, parent or SEED)
        figures = after.tests or {
            name: value for name, value in after.metrics.items() if name != "combined_score"
        }
        is_alike = bool(after.tests) and diagnostics.behaves_alike(
            self._store, child, parent, has_objectives=bool(self._spec.objectives)
        )
        return Effect(largest_moves({**before.metrics, **before.tests}, figures), is_alike)

    def leader(self) -> Leader | None:
        """Return the best program's score and the change that made it, unless it is a seed."""
        best = self._store.best()
        attempt, parent = diagnostics.maker(self._store, best)
        if attempt is None:
            return None
        return Leader(best, diagnostics.score(self._store, best), self._change(attempt, best, parent))

    def failures(self) -> list[Failure]:
        """Return the latest failures on any island, oldest first. Of those with one cause, only the last."""
        by_cause: dict[tuple[str, str], Failure] = {}
        for ending in diagnostics.endings(self._store, FAILURES_AMONG):
            if failure := self._failure(ending):
                kind = Cause.of(failure.outcome, failure.reason).kind
                by_cause.pop(kind, None)
                by_cause[kind] = failure
        return list(by_cause.values())[-FAILURES_SHOWN:]

    def _read_failure(self, ending: diagnostics.Ending) -> Failure | None:
        """Return why an attempt failed, if it did.

        Many scorers catch a program's error, and return it as feedback with a poor score. Such a child never
        becomes a parent, so this is the only way in which its error can reach a prompt.
        """
        has_lost = ending.outcome == "scored" and (ending.gain or 0) <= 0
        if not has_lost and ending.outcome != "filtered":
            return Failure(ending.outcome, ending.hint) if ending.hint else None
        result = diagnostics.result(self._store, ending.child)
        feedback = None if self._spec.stage_spec(result.scorer).private else result.feedback
        if ending.outcome == "filtered":
            return Failure(ending.outcome, "\n".join(filter(None, [ending.hint, feedback])))
        is_nothing = ending.score == 0 and not self._spec.minimize
        if not feedback or not (is_nothing or _ERROR.search(feedback)):
            return None
        if feedback == diagnostics.result(self._store, ending.parent or SEED).feedback:
            return None
        return Failure(f"scored {ending.score or 0:.6g}", feedback)

    def ideas(self, count: int) -> list[TriedIdea]:
        """Return the last `count` ideas that have been judged, oldest first."""
        found = []
        for idea in ideas.judged(self._store, count):
            best = ideas.best_try(ideas.tries(self._store, idea.id), self._spec.sign)
            is_carried = idea.origin == ideas.CARRIED
            score = best.score if best else None
            found.append(TriedIdea(idea.title, idea.description, idea.outcome or "", score, is_carried))
        return found
