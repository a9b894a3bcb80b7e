"""Change strategy on a stall: notice the stall, give each new idea its attempts, and judge it.

The ideas themselves come with the model's notes, in `notes.py`. All state is in the store, so a resume
goes on where a kill left off.
"""

from collections.abc import Sequence
from dataclasses import replace

from evolve.core.records import SEED, Choice, Ticket
from evolve.core.settings import Settings
from evolve.prompts.reviews import approaches_in
from evolve.search.progress import Progress
from evolve.store import Store, diagnostics, ideas, recent, steering

SHORTEST_STALL = 8  # This is in attempts.
MOST_DOUBLINGS = 3  # After each stall whose ideas all lost, the next must be twice as long.
SLIGHT_GAIN = 0.01  # A gain of less than this share of the campaign's whole gain does not end a stall.
FAIR_TRIES = 3  # An idea gets this many attempts, since its first program is seldom its best.
MOST_TRIES = 5  # It gets up to this many for as long as each one beats the idea's earlier programs.
PLAIN_OPERATORS = ("diff", "rewrite")  # An idea takes over only attempts that were dealt to these.


class Strategy:
    """Tries the ideas that a stall has brought, beside the ordinary search."""

    def __init__(self, store: Store, settings: Settings, progress: Progress) -> None:
        self._store = store
        self._progress = progress
        self._sign = store.spec().sign
        self._named_operators = settings.operators
        # Attempts that were in flight together could not learn from one another, so they make no stall.
        self._shortest_stall = max(SHORTEST_STALL, 2 * (settings.concurrency or 1))
        # Whoever names another policy has said who is to breed.
        self._is_on = (
            (settings.policy or "islands") == "islands"
            and settings.notes_every != 0
            and any(map(self._may_use, PLAIN_OPERATORS))
        )
        self._may_have_ideas = self._is_on  # While this is false, an attempt need not ask the store.
        if review := recent.latest_review(store):
            self.adopt(*review)  # A kill may have come between that reply and the storing of its ideas.

    def _may_use(self, operator: str) -> bool:
        return not self._named_operators or operator in self._named_operators

    def needs_ideas(self, attempt: int, last_review: int) -> bool:
        """Return whether the search has stalled, and has no idea left to try."""
        if not self._is_on or attempt - last_review < self._shortest_stall:
            return False
        if not self._has_stalled(self._shortest_stall) or ideas.waiting(self._store):
            return False
        length = self._shortest_stall * 2 ** min(MOST_DOUBLINGS, ideas.fruitless_stalls(self._store))
        return attempt - ideas.last_attempt(self._store) > length and self._has_stalled(length)

    def _has_stalled(self, length: int) -> bool:
        """Return whether the last `length` attempts have gained next to nothing."""
        start = self._progress.attempts - length
        if start < self._upheaval("attempts"):
            return False
        earlier_leader = diagnostics.leader_after(self._store, start) or SEED
        seed, earlier, now = (
            self._sign * (diagnostics.score(self._store, program) or 0.0)
            for program in (SEED, earlier_leader, self._store.best())
        )
        return now - earlier <= SLIGHT_GAIN * max(0.0, now - seed)

    def _upheaval(self, counted: str) -> int:
        """Return the number of "attempts", or the last "call", at the latest ban or change of scorer."""
        return int((self._store.fact("upheaval") or {}).get(counted, 0))

    def adopt(self, call: int, reply: str) -> None:
        """Store the ideas that a reply proposes, unless they are stored already."""
        if not self._is_on or ideas.any_from(self._store, call):
            return
        with self._store.writing():
            for approach in approaches_in(reply):
                ideas.add(self._store, approach.title, approach.description, ideas.STALL, call=call)
        self._may_have_ideas = True

    def take_over(self, ticket: Ticket) -> tuple[Ticket, int] | None:
        """Return the attempt as it would try an idea, with that idea's id, or None if none should have it.

        An idea has one attempt in flight at most, since each builds on the last.
        """
        if not self._may_have_ideas or ticket.operator not in PLAIN_OPERATORS or ticket.choice.operator:
            return None
        ready = [
            (len(tries), idea, tries)
            for idea, tries in self.judge().items()
            if all(one.outcome for one in tries)
        ]
        if not ready:
            return None
        if ticket.id % 2 and not self._has_stalled(self._shortest_stall):
            return None  # The search is gaining again, so it keeps half of the attempts.
        _, idea, tries = min(ready)
        return self._next_try(ticket, tries), idea

    def _next_try(self, ticket: Ticket, tries: Sequence[ideas.Try]) -> Ticket:
        """Return an attempt that builds on the idea's own best program, however far behind that is."""
        operator = ticket.operator
        if best := ideas.best_try(tries, self._sign):
            parent = best.program
        elif tries and tries[-1].outcome in ("crashed", "invalid", "timeout") and self._may_use("repair"):
            parent = tries[-1].program
            operator = "repair"
        else:
            parent = self._store.best()
            operator = "rewrite" if self._may_use("rewrite") else operator
        assert parent
        island = steering.home_island(self._store, parent)
        # It is shown no examples, which would only draw it back to the old approach.
        return replace(ticket, choice=Choice(island, (parent,)), operator=operator)

    def judge(self) -> dict[int, list[ideas.Try]]:
        """Store the outcome of each idea that has had its attempts. Return the others' attempts, by idea."""
        unjudged: dict[int, list[ideas.Try]] = {}
        for idea in ideas.waiting(self._store) if self._may_have_ideas else ():
            # A failed call says nothing about an idea.
            tries = [one for one in ideas.tries(self._store, idea.id) if one.outcome != "model_error"]
            if outcome := self._outcome(idea, tries):
                ideas.set_outcome(self._store, idea.id, outcome)
            else:
                unjudged[idea.id] = tries
        self._may_have_ideas = bool(unjudged)
        return unjudged

    def _outcome(self, idea: ideas.Idea, tries: Sequence[ideas.Try]) -> str | None:
        """Return what has come of an idea, or None if it is too soon to say."""
        if (idea.call or 0) <= self._upheaval("call"):
            return ideas.DROPPED  # It may rest on a cheat, or on a scorer that is gone.
        if any(one.has_led for one in tries):
            return ideas.IMPROVED  # Its program leads an island, so the ordinary search takes it further.
        if len(tries) < FAIR_TRIES or not all(one.outcome for one in tries):
            return None
        best = ideas.best_try(tries, self._sign)
        if best == tries[-1] and len(tries) < MOST_TRIES:
            return None
        return ideas.NO_BETTER if best else ideas.FAILED
