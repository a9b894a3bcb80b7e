"""Run a launch from ordinary code. The first Ctrl-C finishes what is paid for; the second stops at once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from evolve.core.errors import CutShort, Interrupted
from evolve.search.control import Control
from evolve.search.display import Display
from evolve.search.progress import Progress

T = TypeVar("T")


def drive(work: Callable[[Control], Awaitable[T]], quiet: bool = False) -> T:
    """Run `work` on an event loop, show its progress, and return its result.

    The event loop gets a thread of its own, so that this works in a notebook and no signal interrupts it.
    """
    control = Control(Display(Progress(), quiet))
    outcome: Future[T] = Future()
    started: Future[asyncio.Task[T]] = Future()
    presses = 0

    async def main() -> T:
        started.set_result(asyncio.current_task())  # type: ignore[arg-type]
        async with control.display.running():
            return await work(control)

    def run() -> None:
        try:
            outcome.set_result(asyncio.run(main()))
        except BaseException as error:
            outcome.set_exception(error)

    def interrupt(task: asyncio.Task[T], gently: bool) -> None:
        if gently and control.work:
            control.work.interrupt()
            control.display.say("Finishing what is paid for; press Ctrl-C again to stop at once.")
        elif not task.cancelling():  # A second cancel would cut the cleaning up short.
            task.cancel()

    threading.Thread(target=run, name="evolve", daemon=True).start()
    while not outcome.done():
        try:
            wait([outcome], timeout=0.1)  # A signal that lands on another thread does not wake this one.
        except KeyboardInterrupt:
            presses += 1
            task = started.result()
            with suppress(RuntimeError):  # The event loop has just closed.
                task.get_loop().call_soon_threadsafe(interrupt, task, presses == 1)
    was_stopped = presses or control.was_paused
    if was_stopped and isinstance(outcome.exception(), asyncio.CancelledError | CutShort | None):
        raise Interrupted(control.folder)
    return outcome.result()
