"""One launch of a stored campaign: put the loop's parts together, run the loop, and conclude."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from evolve.agents.workspaces import remove_leftovers
from evolve.core.errors import CutShort, Fault, OutOfMoney
from evolve.core.records import AGENT, GIVEN, SEED, Ticket
from evolve.core.settings import Settings, flag
from evolve.core.threads import in_thread
from evolve.evaluators.pool import Evaluator
from evolve.models import Model
from evolve.models.caller import Caller
from evolve.search.agent_attempts import AgentAttempts
from evolve.search.asking import ScorerModels
from evolve.search.budget import LIMITS, Budget
from evolve.search.conclusion import Conclusion
from evolve.search.control import Control, Stopping
from evolve.search.display import Display
from evolve.search.exactness import Exactness
from evolve.search.futility import Futility
from evolve.search.loop import Loop
from evolve.search.measurer import Measurer
from evolve.search.pictures import Pictures
from evolve.search.population import Population
from evolve.search.proposer import Proposer
from evolve.search.reserve import NoRoom
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.restoring import restore
from evolve.search.steering.helm import Helm
from evolve.store import Store, steering

HEARTBEAT = 1.0  # A launch that is killed loses at most this many seconds from its record of time.


async def search(
    store: Store,
    evaluator: Evaluator,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    over: str | None = None,
) -> None:
    """Run a campaign until a budget, a fault or Ctrl-C ends it.

    `models` include the outside agents and the scorers' models. `over` is the reason for which the search
    has ended already, if it has. Then only its conclusion may be left to do.
    """
    display = control.display
    unfinished = [ticket for ticket in store.abandon_lost() if ticket.operator not in GIVEN]
    if store.launch > 1 or settings.agent or AGENT in settings.operators:
        await in_thread(remove_leftovers)
    stopping = Stopping(over)
    control.work = stopping
    loop = _assemble(store, evaluator, settings, models, control, stopping)
    display.progress.in_flight = len(unfinished)
    attempts_before = display.progress.attempts
    pictures = Pictures(evaluator, store, display.say)
    if not all(model.free for model in models):
        store.reserve_room()
    store.set_facts(limits={"attempts": loop.budget.attempts})
    heartbeat = asyncio.create_task(_record_time(store))
    helm = Helm(loop, control)
    helm.start()
    try:
        store.write_best()
        await _search_and_conclude(loop, helm, pictures, display, unfinished)
        if store.launch > 1 and display.progress.attempts == attempts_before:
            _say_how_to_go_on(stopping.reason, display)
    except asyncio.CancelledError:
        stopping.interrupt()
        raise
    finally:
        heartbeat.cancel()
        await helm.stop()
        with stopping.catching_faults():
            store.abandon_lost()
            store.note_progress(stopping.reason)
            store.write_best()
        if loop.proposer.agents:
            await loop.proposer.agents.close()
    if stopping.fault:
        raise Fault(f"{stopping.fault}\nNothing is lost: `evolve resume` goes on with {store.folder}.")
    if not stopping.cut_short and store.launch == 1:
        _check_holdout(store)


async def _search_and_conclude(
    loop: Loop, helm: Helm, pictures: Pictures, display: Display, unfinished: list[Ticket]
) -> None:
    """Search and conclude, and do so again if a person changes the ranking before that is done."""
    stopping = loop.stopping
    while True:
        display.progress.phase = "scoring programs"
        await helm.settle()
        display.searching(loop.budget.attempts)
        drawing = asyncio.create_task(pictures.keep_up())
        try:
            await loop.run(loop.measurer.settings.concurrency or 1, unfinished)
        finally:
            drawing.cancel()
            await asyncio.wait([drawing])
        if stopping.cut_short or not stopping.is_unsettled:
            display.report()
        if not stopping.cut_short and not stopping.is_unsettled:
            await _conclude(loop, pictures, display)
        if stopping.cut_short:
            await helm.settle()  # An added program that is being scored is let finish.
        if stopping.cut_short or not stopping.is_unsettled:
            return


async def clear_backlog(
    store: Store, evaluator: Evaluator, settings: Settings, models: Sequence[Model], control: Control
) -> None:
    """Score the programs that wait in a stopped campaign, without searching."""
    stopping = Stopping()
    control.work = stopping
    loop = _assemble(store, evaluator, settings, models, control, stopping)
    # The children that are paid for keep their claim on the budgets.
    loop.measurer.progress.in_flight = len(store.abandon_lost()) - steering.count_waiting(store)
    control.display.progress.phase = "scoring programs"
    helm = Helm(loop, control)
    helm.start()
    try:
        await helm.settle()
    finally:
        await helm.stop()
    store.note_progress(stopping.reason or "done")
    store.write_best()
    if stopping.fault:
        raise stopping.fault


def _assemble(
    store: Store,
    evaluator: Evaluator,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    stopping: Stopping,
) -> Loop:
    """Return a loop whose parts have taken up what the earlier launches stored."""
    display = control.display
    progress = display.progress
    ledger = Ledger(settings.max_cost, progress)
    restore(ledger, store, models)
    budget = Budget(settings, store.spec(), models, ledger, stopping)
    callers = {
        model.name: Caller(model, budget.has_ended, display.say)
        for model in models
        if model.name in settings.model
    }
    population = Population(store, settings, progress)
    scorer_models = ScorerModels(settings, models, ledger, display.say, store.launch)
    measurer = Measurer(evaluator, store, progress, scorer_models, settings)
    agents = {model.name: model for model in models if model.name in settings.agent}
    agent_attempts = AgentAttempts(agents, measurer, budget, ledger, stopping, display.say)
    proposer = Proposer(store, ledger, callers, settings, agent_attempts)
    has_succeeded = bool(progress.outcomes["scored"] or progress.outcomes["filtered"])
    futility = Futility(has_succeeded, is_watching=control.stops_if_futile)
    exactness = Exactness(store, budget, stopping, population, measurer, display.say)
    return Loop(store, budget, stopping, population, proposer, measurer, futility, exactness)


async def _conclude(loop: Loop, pictures: Pictures, display: Display) -> None:
    """Settle the winner, and draw the problem's pictures of it and of the seed."""
    conclusion = Conclusion(loop.measurer, loop.budget.reserve, loop.stopping, loop.population.sigma)
    with loop.stopping.catching_faults(), suppress(CutShort):
        try:
            await conclusion.run()
        except OutOfMoney:
            display.say("The money ran out before the winner was confirmed; resume with a higher --max-cost.")
        except NoRoom as reason:
            display.say(str(reason))
        await pictures.draw(SEED)
        await pictures.draw(loop.store.best())


def _say_how_to_go_on(reason: str | None, display: Display) -> None:
    """Tell a user whose resume made no attempt which limit stood in the way."""
    for setting, its_reason in LIMITS.items():
        if its_reason == reason:
            display.say(f"It had reached {flag(setting)} already; to go on, raise that, or set it to none.")


def _check_holdout(store: Store) -> None:
    """Raise a Fault if the holdout failed on the seed, which means that the holdout itself is broken."""
    holdout = store.holdout(SEED)
    if holdout and holdout["error"]:
        raise Fault(
            f"The holdout failed on the seed program:\n{holdout['error']}\n"
            f"The search is kept in {store.folder}. Once the holdout is mended, score the winner on it with "
            "`evolve resume RUN --rescore`."
        )


async def _record_time(store: Store) -> None:
    """Keep the launch's stored end time current, so that `--max-time` still counts it after a kill."""
    with suppress(Fault):  # The next attempt meets the same fault, and reports it.
        while True:
            await asyncio.sleep(HEARTBEAT)
            store.note_progress()
