"""The search loop. Each worker repeats one attempt after another, and none ever waits for another."""

from dataclasses import dataclass

from evolve.core.errors import NoChild, OutOfMoney
from evolve.core.records import Evaluation, Program, Purpose, Ticket
from evolve.core.threads import together
from evolve.operators import Inapplicable
from evolve.search.budget import Budget
from evolve.search.control import Stopping
from evolve.search.exactness import Exactness
from evolve.search.futility import Futility
from evolve.search.measurer import Measurer
from evolve.search.population import Population
from evolve.search.proposer import Proposer
from evolve.store import Store


@dataclass
class Loop:
    """Chooses a parent, proposes a child, evaluates it, records the outcome and admits the child."""

    store: Store
    budget: Budget
    stopping: Stopping
    population: Population
    proposer: Proposer
    measurer: Measurer
    futility: Futility
    exactness: Exactness

    async def run(self, concurrency: int, unfinished: list[Ticket]) -> None:
        """Search until a budget ends it. `unfinished` are attempts that an earlier launch paid for."""
        await together(*(self.work(unfinished) for _ in range(concurrency)))
        if self.stopping.cut_short:
            return
        was_noisy = self.population.spec.noisy
        with self.stopping.catching_faults():
            await self.exactness.check_winner()
        if self.stopping.reason == "target" and self.population.spec.noisy and not was_noisy:
            self.stopping.reason = None  # The score that reached the target did not repeat.
            await self.run(concurrency, unfinished)

    async def work(self, unfinished: list[Ticket]) -> None:
        """Finish what was paid for, and then begin new attempts for as long as the budget allows."""
        with self.stopping.catching_faults():
            while unfinished and not self.stopping.cut_short:
                await self.attempt(unfinished.pop(0))
            while await self.budget.admit():
                number = self.store.next_attempt()
                choice = self.population.choose(number)
                await self.attempt(self.proposer.begin(number, choice))

    async def attempt(self, ticket: Ticket) -> None:
        """Take one attempt from its last stored step to its end."""
        child = None
        inapplicable = False
        try:
            with self.budget.pace.timing() as timing:
                child = await self.proposer.propose(ticket)
                result = await self.measurer.score_child(child, ticket, timing)
        except NoChild as reason:
            result = Evaluation(reason.outcome, error=str(reason), hint=reason.hint)
            inapplicable = isinstance(reason, Inapplicable)
        except OutOfMoney as reason:
            self.stopping.stop("cost")
            result = Evaluation("abandoned", error=str(reason))

        was_stopped = result.outcome == "abandoned" and self.stopping.reason is not None
        if was_stopped and (child or self.proposer.has_whole_reply(ticket)):
            self.budget.count_postponed()  # It is partly paid for, so it is left for a resume to finish.
            return

        self.record(ticket, child, result)
        cheap = self.proposer.is_cheap(ticket)
        if self.futility.is_hopeless(ticket.id, result, cheap=cheap, inapplicable=inapplicable):
            self.stopping.stop("failing")
        await self.measure_leaders_again(ticket.choice.island)
        self.proposer.strategy.judge()
        self.store.write_best()

    def record(self, ticket: Ticket, child: Program | None, result: Evaluation) -> None:
        """Store the outcome and admit the child in one transaction, so that a kill cannot part them."""
        with self.store.writing():
            gain = self.population.gain(ticket, result)
            self.store.end_attempt(ticket.id, result, gain)
            self.budget.count_ended(result.outcome)
            # A ban may have come while the attempt was in flight.
            involved = (*ticket.choice.parents, *([child.id] if child else []))
            if result.outcome != "abandoned" and not any(map(self.store.is_banned, involved)):
                self.proposer.learn(ticket, result, gain)
                shorter_wins = self.proposer.prefers_shorter(ticket)
                self.population.admit(ticket, child, result, shorter_wins=shorter_wins)

    async def measure_leaders_again(self, island: int) -> None:
        """Test that an exact leader repeats its score, or that a noisy leader's lead is more than luck."""
        await self.exactness.check_leader()
        for leader in self.population.doubtful_leaders(island):
            if not self.budget.allows_repeat():
                break
            await self.measurer.measure(leader, Purpose.REPEAT)

    def read_ranking(self) -> None:
        """Have each part forget what it knew of the programs, after a ban or a rescoring."""
        self.measurer.read_stage_scores()
        self.proposer.read_steering()
        self.population.read_store()
