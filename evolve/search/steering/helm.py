"""Keep a running launch in step with what people ask of it."""

import asyncio
from contextlib import suppress

from evolve.analysis import steering_words
from evolve.core.errors import CutShort
from evolve.search.control import Control
from evolve.search.loop import Loop
from evolve.search.steering import commands
from evolve.search.steering.backlog import Backlog
from evolve.store import steering
from evolve.store.inbox import Command

POLL_SECONDS = 0.2  # The inbox is looked at this often.


class Helm:
    """Takes in commands, and has the programs that they bring scored beside the loop's own attempts.

    Such a program does not wait for one of the loop's workers, since each may be busy with an agent for many
    minutes.
    """

    def __init__(self, loop: Loop, control: Control) -> None:
        self._loop = loop
        self._store = loop.store
        self._stopping = loop.stopping
        self._control = control
        self._say = control.display.say
        self._backlog = Backlog(loop, self._say)
        self._clearing: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Obey each command as it comes, until `stop` is called."""
        self._watching = asyncio.create_task(self._watch())

    async def stop(self) -> None:
        """Cancel all that is under way. What is stored of it is taken up by the next launch."""
        tasks = [task for task in (self._watching, self._clearing) if task]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled():
                task.result()

    async def settle(self) -> None:
        """Finish all that has been asked for so far, so that the search may go on or be concluded."""
        with self._stopping.catching_faults():
            self._obey()
            self._clear_backlog()
        while self._clearing and not self._clearing.done():
            await self._clearing
        if self._stopping.is_unsettled and self._stopping.reason in ("target", "patience"):
            self._stopping.reason = None  # The budget decides anew whether that still holds.
        self._stopping.is_unsettled = False

    async def _watch(self) -> None:
        try:
            with self._stopping.catching_faults():
                while True:
                    await asyncio.sleep(POLL_SECONDS)
                    self._obey()
        except Exception:
            self._stopping.interrupt()  # The search must not run on with nobody able to steer it.
            raise

    def _obey(self) -> None:
        """Carry out the commands in the inbox. Nothing awaits here, so no attempt sees a change half made."""
        taken = commands.obey(self._store)
        for command in taken:
            self._announce(command)
        kinds = {command.kind for command in taken}
        if kinds & {"ban", "unban"}:
            self._loop.read_ranking()
        elif kinds & {"hint", "withdraw"}:
            self._loop.proposer.read_steering()
        if kinds & {"add", "ban", "unban"}:
            self._stopping.is_unsettled = True
            self._clear_backlog()

    def _announce(self, command: Command) -> None:
        if command.kind != "pause":
            event = steering.event_with(self._store, command.token)
            assert event
            self._say(steering_words.event_line(event._asdict()))
        else:
            self._control.was_paused = True
            self._stopping.interrupt()
            self._say("Pausing, once what is paid for is finished.")

    def _clear_backlog(self) -> None:
        """Begin to score whatever waits for a score, unless that is under way."""

        async def clear() -> None:
            with self._stopping.catching_faults(), suppress(CutShort):
                await self._backlog.clear()

        if self._clearing and not self._clearing.done():
            return
        if self._clearing:
            self._clearing.result()
        if not self._stopping.cut_short and self._backlog.has_work():
            self._stopping.is_unsettled = True
            self._clearing = asyncio.create_task(clear())
