"""The programs that may breed, their scores and the best of them, kept in step with the store."""

import math
import sqlite3
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from random import Random

from evolve.core import plugins
from evolve.core.errors import Fault
from evolve.core.records import SEED, Choice, Evaluation, IslandEvent, Program, Purpose, Spec, Ticket
from evolve.core.settings import Settings
from evolve.core.surveys import DOES_NOT_WORK
from evolve.evaluators import noise
from evolve.evaluators.streams import derive
from evolve.islands import POLICIES, Programs, Step, Traits, find_policy
from evolve.search.progress import Progress
from evolve.store import Store, breeding

CACHED = 4096  # Only this many programs are remembered, since most have long left their islands.
TARGET_ERRORS = 3  # A noisy score reaches a target once it passes it by this many standard errors.


class PooledSpread:
    """The spread of one measurement, pooled over the repeats of all programs."""

    def __init__(self, repeats: Mapping[int, Sequence[float]]) -> None:
        self._squares_of = {program: noise.squared_spread(scores) for program, scores in repeats.items()}
        self._freedom_of = {program: len(scores) - 1 for program, scores in repeats.items()}
        self._squares = math.fsum(self._squares_of.values())
        self.freedom = sum(self._freedom_of.values())  # These are the degrees of freedom of `sigma`.

    @property
    def sigma(self) -> float:
        return math.sqrt(max(0.0, self._squares) / max(1, self.freedom))

    def update(self, program: int, repeats: Sequence[float]) -> None:
        """Replace one program's part in the totals, without going through the other programs again."""
        squares = noise.squared_spread(repeats)
        freedom = len(repeats) - 1
        self._squares = self._squares - self._squares_of.get(program, 0.0) + squares
        self.freedom += freedom - self._freedom_of.get(program, 0)
        self._squares_of[program] = squares
        self._freedom_of[program] = freedom


class Population:
    """Joins a policy, which does no I/O, to the store, and keeps track of the best program."""

    def __init__(self, store: Store, settings: Settings, progress: Progress) -> None:
        self.store = store
        self.settings = settings
        self.progress = progress
        self.spec = store.spec()
        self._being_measured: set[int] = set()
        self.read_store()

    def read_store(self) -> None:
        """Take up the stored population. After a ban or a rescoring, a new policy is offered its members."""
        store = self.store
        settings = self.settings
        self.best = store.best()
        self.traits = lru_cache(CACHED)(self._read_traits)
        self._leaders = store.leaders()
        self._estimates: dict[int, noise.Estimate] = {}
        self._spread = PooledSpread(store.repeats())
        upheaval = store.fact("upheaval") or {"attempts": 0}
        self.progress.best_at = max(self._attempts_at_last_gain(), upheaval["attempts"])

        seeds = breeding.seeds(store)
        policy_class = find_policy(settings.policy)
        programs = Programs(
            fitness=lambda program: self.estimate(program).mean,
            traits=self.traits,
            seeds=seeds,
            features=self.spec.features,
            objectives={name: sign for name, sign in self.spec.objectives.items() if name != "score"},
            sign=self.spec.sign,
        )
        memory = store.fact("memory")
        self._policy_has_memory = bool(memory)
        with store.writing(), self._explaining_policy_errors():
            applicants = self._empty_islands() if store.fact("rebuild_islands") else []
            self.policy = policy_class(settings, programs, store.members(), memory)
            if not any(self.policy.members):
                self._fill_islands(seeds, applicants)
        self._update_progress()

    def _empty_islands(self) -> list[tuple[int, int]]:
        """Take every program off its island. Return the island and the id of each, the oldest first."""
        members = sorted(self.store.members(), key=itemgetter(1))
        self.store.add_events(None, [IslandEvent("evict", island, program) for island, program in members])
        self.store.drop_facts("rebuild_islands")
        return members

    def _fill_islands(self, seeds: Sequence[int], applicants: Sequence[tuple[int, int]]) -> None:
        """Put every seed on every empty island, and then offer each applicant to the island that it names."""
        for island in range(len(self.policy.members)):
            for seed in seeds:
                self.store.add_events(None, self.policy.admit(island, seed))
        for island, program in applicants:
            if program not in seeds:
                self.store.add_events(None, self._offer(island, program))
        self._store_policy_memory()
        self._challenge_best(seeds)

    def _offer(self, island: int, program: int) -> list[IslandEvent]:
        """Offer a program to an island, unless it is there. The island may be one of another campaign's."""
        island %= len(self.policy.members)
        return [] if program in self.policy.members[island] else self.policy.admit(island, program)

    def adopt(self, spec: Spec) -> None:
        """Go on with a problem that has turned out to be noisy."""
        self.spec = spec
        self._update_progress()

    # What is known of each program

    @property
    def sigma(self) -> float:
        """Return the spread of one measurement."""
        return self._spread.sigma

    def estimate(self, program: int) -> noise.Estimate:
        """Return the mean and the number of a program's measurements. Here higher is always better."""
        if program not in self._estimates:
            self._estimates[program] = noise.Estimate.of(self.store.measurements(program), self.spec.sign)
        return self._estimates[program]

    def _read_traits(self, number: int) -> Traits:
        program = self.store.program(number)
        return Traits(len(program.source), program.parent, program.metrics, program.tests)

    def gain(self, ticket: Ticket, result: Evaluation) -> float | None:
        """Return a child's gain over its nearest ancestor that has a score, or else over the seed."""
        if result.outcome != "scored" or result.score is None:
            return None
        parent = ticket.choice.parents[0] if ticket.choice.parents else SEED
        ancestors = chain.from_iterable(map(self.store.ancestry, (parent, SEED)))
        nearest_score = next(score for _, score in ancestors if score is not None)
        return self.spec.sign * (result.score - nearest_score)

    # The policy

    def choose(self, attempt: int) -> Choice:
        """Ask the policy for the island, the parents and the examples of an attempt."""
        with self._explaining_policy_errors():
            choice = self.policy.choose(attempt, Random(derive(self.settings.seed, "choose", attempt)))
            if not isinstance(choice, Choice) or choice.island not in range(len(self.policy.members)):
                raise ValueError(f"choose gave {choice!r}, not a Choice such as self.breed(parent) gives")
            for program in (*choice.parents, *choice.examples):
                self.traits(program)  # This refuses a program that the campaign does not have.
        return choice

    def admit(self, ticket: Ticket, child: Program | None, result: Evaluation, *, shorter_wins: bool) -> None:
        """Tell the policy how an attempt ended. `child` is None if the attempt made no new program.

        A child that only ties with the best may breed. It replaces the best only if its operator was
        asked for less code, which `shorter_wins` says.
        """
        child_id = child.id if child else None
        scored = child_id if result.outcome == "scored" else None
        with self._explaining_policy_errors():
            admissions = self._offer(ticket.choice.island, scored) if scored else []
            step = Step(ticket.id, ticket.choice.parents, child_id, result.outcome, ticket.choice.island)
            self.policy.observe(step)
            migrations = self.policy.migrate(self.progress.attempts)
            self.store.add_events(ticket.id, admissions + migrations)
            self._store_policy_memory()
        if scored:
            self._challenge_best([scored])
            if (
                shorter_wins
                and not self.spec.noisy
                and self.policy.rank(scored) > self.policy.rank(self.best)
            ):
                self._make_best(scored)
        if len(self._estimates) > CACHED:
            self._estimates.clear()

    def welcome(self, attempt: int, program: int, island: int | None) -> None:
        """Let a scored program that the search did not make compete. None offers it to every island."""
        if self.store.is_banned(program):
            return
        with self._explaining_policy_errors():
            for each in range(len(self.policy.members)) if island is None else [island]:
                self.store.add_events(attempt, self._offer(each, program))
            self._store_policy_memory()
        self._challenge_best([program])

    def _store_policy_memory(self) -> None:
        """Store the policy's memory once it has ever had one, so that an emptied memory is stored too."""
        if self.policy.memory:
            self._policy_has_memory = True
        if self._policy_has_memory:
            self.store.set_facts(memory=self.policy.memory)

    @contextmanager
    def _explaining_policy_errors(self) -> Iterator[None]:
        """Turn a mistake in a user's policy into a Fault of one sentence, after which a resume can go on."""
        try:
            yield
        except (Exception, SystemExit) as error:
            is_built_in = (self.settings.policy or "islands") in POLICIES
            if is_built_in or isinstance(error, Fault | sqlite3.Error):
                raise
            name = plugins.label(str(self.settings.policy))
            raise Fault(
                f"The policy {name} failed{_place_in_policy(error)} with {error!r}; mend it."
            ) from None

    # Repeats under noise

    def doubtful_leaders(self, island: int) -> Iterator[int]:
        """Yield the island's leader for as long as its lead could be luck. The caller measures it each time.

        A leader that falls back gives way to the next. Repeats take at most half of all measurements.
        """
        counts = self.progress.evaluations
        while (
            self.spec.noisy and counts[Purpose.REPEAT] < counts[Purpose.SEARCH] + noise.MEASUREMENTS_TO_SETTLE
        ):
            estimates = {
                program: self.estimate(program) for program in self._working(self.policy.members[island])
            }
            sigma = math.inf if self._is_too_soon_for_target() else self.sigma
            leader = noise.doubtful_leader(estimates, sigma)
            if leader is None or leader in self._being_measured:
                return
            self._being_measured.add(leader)
            try:
                yield leader
            finally:
                self._being_measured.remove(leader)
            self.take_in_repeat(leader)

    def take_in_repeat(self, program: int) -> None:
        """Bring the program's estimate, the spread and the best up to date after a new measurement."""
        self._estimates.pop(program, None)
        repeats = [score for score in self.store.sample(program, Purpose.REPEAT) if score is not None]
        if repeats:
            self._spread.update(program, repeats)
        with self.store.writing():
            self._challenge_best(list(chain.from_iterable(self.policy.members)))

    def _is_too_soon_for_target(self) -> bool:
        """Return whether the spread is known too poorly to say that a noisy score has reached the target.

        A spread from two or three repeats can be a tenth of the truth.
        """
        if not self.spec.noisy or self.settings.target is None:
            return False
        freedom = self._spread.freedom
        # Once scores have been seen to vary, a measured spread of zero only means that there are too few
        # repeats.
        looks_exact = self.spec.found_noisy and not self.sigma and freedom < noise.MAX_MEASUREMENTS - 1
        return looks_exact or freedom < noise.MIN_DEGREES_OF_FREEDOM

    # The best program

    def _challenge_best(self, challengers: Sequence[int]) -> None:
        """Make a challenger the best if it is better. The present best wins a tie.

        Under noise, the best is the program that is surest to be good, not the one with the best mean.
        """
        if self.spec.noisy:
            challengers = [
                program for program in challengers if self.estimate(program).n >= noise.MEASUREMENTS_TO_SETTLE
            ]
        sigma = self.sigma
        best = max(
            self._working([self.best, *challengers]),
            key=lambda program: self.estimate(program).at_least(sigma),
        )
        if best != self.best:
            if best not in self._leaders:
                self.progress.best_at = self.progress.attempts
            self._make_best(best)
        self._update_progress()

    def _working(self, programs: Iterable[int]) -> list[int]:
        """Return the programs without a seed that fails, unless there is no other. Its score is made up."""
        found = list(programs)
        if SEED in found and DOES_NOT_WORK in self.traits(SEED).metrics:
            return [program for program in found if program != SEED] or found
        return found

    def _make_best(self, program: int) -> None:
        self.best = program
        self._leaders.setdefault(program, self.progress.attempts)
        self.store.add_leader(program, self.progress.attempts)

    def _attempts_at_last_gain(self) -> int:
        """Return how many attempts had ended at the last gain. A leader that was only shorter is no gain."""
        for later, earlier in pairwise(reversed(self._leaders)):
            if self.spec.noisy or self.estimate(later) != self.estimate(earlier):
                return self._leaders[later]
        return 0

    def _update_progress(self) -> None:
        """Give the display the best score, and the budget the score that may be compared with a target."""
        estimate = self.estimate(self.best)
        self.progress.best = self.spec.sign * estimate.mean
        self.progress.found_noisy = self.spec.found_noisy
        # A leader that was chosen before the noise was found may have been measured only once.
        is_unsettled = self.spec.found_noisy and estimate.n < noise.MEASUREMENTS_TO_SETTLE
        if is_unsettled or self._is_too_soon_for_target():
            self.progress.assured = None
        else:
            self.progress.assured = self.spec.sign * estimate.at_least(self.sigma, errors=TARGET_ERRORS)


def _place_in_policy(error: BaseException) -> str:
    """Return the words that name the last line of the user's own file that an error passed through."""
    not_the_users = (f"{Path(__file__).parents[1]}/", sysconfig.get_path("stdlib"))
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not frame.filename.startswith(not_the_users)]
    if not outside:
        return ""
    # The first such file is the policy's. Any later one is a library that the policy called.
    last = [frame for frame in outside if frame.filename == outside[0].filename][-1]
    return f" in line {last.lineno} of {Path(last.filename).name}"
