"""Score the programs that the loop does not: added ones, carried ones, and those of a rescoring."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any

from evolve.analysis import steering_words
from evolve.core.errors import CutShort, OutOfMoney
from evolve.core.records import CARRIED, GIVEN, HUMAN, Evaluation, Purpose, Ticket
from evolve.core.threads import together
from evolve.edits import fingerprint
from evolve.evaluators import noise
from evolve.search.loop import Loop
from evolve.search.reserve import NoRoom
from evolve.search.steering import commands, standing
from evolve.search.steering.rescoring import Rescoring
from evolve.store import steering, versions

# Under noise, this many of the best newcomers are measured as often as it takes to be called the best.
SETTLED = 4


class Backlog:
    """Works from what is stored, so that a launch takes it up wherever the last one stopped."""

    def __init__(self, loop: Loop, say: Callable[[str], None]) -> None:
        self._loop = loop
        self._store = loop.store
        self._say = say
        self._workers = loop.measurer.settings.workers or 1
        self._turns = asyncio.Semaphore(self._workers)
        self._under_way = 0
        self._left_for_later: set[int] = set()  # This launch's budgets have no room for these attempts.

    def has_work(self) -> bool:
        return bool(self._store.fact("rescoring") or self._waiting())

    def _waiting(self) -> list[Ticket]:
        given = [ticket for ticket in self._store.unfinished() if ticket.operator in GIVEN]
        return [ticket for ticket in given if ticket.id not in self._left_for_later]

    async def clear(self) -> None:
        """Score until nothing waits. Raise CutShort if the launch is told to stop first."""
        while self.has_work():
            if self._store.fact("rescoring"):
                await self._rescore()
                continue
            tickets = self._waiting()
            try:
                await _all_to_their_end(map(self._score_given, tickets))
                for program in await self._settle_best_of([ticket.program or 0 for ticket in tickets]):
                    self._loop.population.take_in_repeat(program)
            except NoRoom as reason:  # The search is still concluded, with the room that was kept for that.
                self._say(str(reason))
                self._left_for_later.update(ticket.id for ticket in tickets)
            self._store.write_best()

    async def _rescore(self) -> None:
        async def score_all(programs: Collection[int]) -> list[Evaluation]:
            return await _all_to_their_end(map(self._score_again, programs))

        await Rescoring(self._store, score_all, self._settle_best_of, self._workers).run()
        self._loop.read_ranking()
        self._store.write_best()
        for line in steering_words.rescoring_lines(versions.versions(self._store)[-1]):
            self._say(line)

    async def _score_again(self, program: int) -> Evaluation:
        result = await self._score(program, attempt=None)
        if result.outcome != "scored":
            self._try_code_alone(program)
        return result

    async def _score_given(self, ticket: Ticket) -> None:
        """Score a program that the search did not make, and let it compete."""
        store = self._store
        population = self._loop.population
        assert ticket.program
        if store.first_attempt_of(ticket.program) != ticket.id:
            result = Evaluation("duplicate", error=f"It is the same code as program {ticket.program}.")
        else:
            result = await self._score(ticket.program, ticket.id)
        with store.writing():
            store.end_attempt(ticket.id, result, population.gain(ticket, result))
            if result.outcome == "scored":
                # A person's program is offered to every island, as a seed is.
                island = None if ticket.operator == HUMAN else ticket.choice.island
                population.welcome(ticket.id, ticket.program, island)
            elif ticket.operator == CARRIED:
                self._try_code_alone(ticket.program)

    async def _score(self, program: int, attempt: int | None) -> Evaluation:
        """Take a stored program through those of the stages and the score that it has not yet met."""
        earlier = self._store.first_results(program)
        if "score" in earlier:
            return earlier["score"]
        async with self._turn():
            return await self._loop.measurer.score_stored(program, attempt)

    async def _settle_best_of(self, programs: Collection[int]) -> list[int]:
        """Under noise, measure the best of these until their scores may be trusted, and return those."""
        if not self._loop.measurer.spec.noisy:
            return []

        async def settle(program: int) -> None:
            for _ in range(noise.MEASUREMENTS_TO_SETTLE - len(self._store.measurements(program))):
                async with self._turn():
                    await self._loop.measurer.measure(program, Purpose.REPEAT)

        contenders = standing.ranking(self._store, SETTLED, among=programs)
        await _all_to_their_end(map(settle, contenders))
        return contenders

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Wait until one more program may be scored, and count it as in flight meanwhile."""
        budget = self._loop.budget
        stopping = self._loop.stopping
        progress = self._loop.measurer.progress
        async with self._turns:
            # The attempts in flight may cost less than is reserved for them, which would leave room.
            while not stopping.cut_short and (setting := budget.lacking_room_for(1)):
                if not self._under_way and not (progress.is_searching and progress.in_flight):
                    raise NoRoom(setting)
                await stopping.wait(seconds=1)
            if stopping.cut_short:
                raise CutShort
            progress.in_flight += 1
            self._under_way += 1
            try:
                yield
            except OutOfMoney:
                raise NoRoom("max_cost") from None
            finally:
                self._under_way -= 1
                budget.count_postponed()
                stopping.wake()

    def _try_code_alone(self, program: int) -> None:
        """Give a program that failed with its inherited construction a second try without it.

        The construction may be for another size of the problem, while the code is as good as ever.
        """
        store = self._store
        failed = store.program(program)
        if failed.inherited is not None and store.program_with(fingerprint(failed.files)) is None:
            commands.begin_given(store, CARRIED, failed.files, program, steering.home_island(store, program))


async def _all_to_their_end(work: Iterable[Coroutine[Any, Any, Any]]) -> list[Any]:
    """Run the coroutines together. If one is stopped, let the others finish what they have begun."""
    stops: list[Exception] = []

    async def run(coroutine: Coroutine[Any, Any, Any]) -> Any:
        try:
            return await coroutine
        except (CutShort, NoRoom) as stop:
            stops.append(stop)

    results = await together(*map(run, work))
    if stops:
        raise stops[0]
    return results
