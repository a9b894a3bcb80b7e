"""What the agents that work by name share. Each is run without a terminal, and prints events as JSON."""

import asyncio
import json
import os
import shutil
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from evolve.agents.base import Assignment
from evolve.agents.outside.base import OutsideAgent, read_end, variables_named, whole_task
from evolve.agents.outside.meter import Meter
from evolve.agents.outside.run_folder import LoginCopy, copied_login, new_folder
from evolve.core.agent_tables import AgentSettings
from evolve.core.errors import Fault, UsageError
from evolve.core.settings import Settings
from evolve.core.text import SECONDS_AN_HOUR, dollars, storable
from evolve.core.threads import together
from evolve.models.command_line import parse_command

LOOK_SECONDS = 0.05  # A running agent's cost is looked at this often.
LOOKS_PER_LOGIN = 10  # Its login is looked at once in this many times.
LAST_WORD_SECONDS = 3  # An agent that is asked to stop has this long to report its cost.
LONGEST_SILENCE = 600  # OpenCode waits out a limit without a word, and is ended after this many seconds.
# A trial may wait silently for a worker far longer than an agent usually lets a command run.
SECONDS_FOR_A_COMMAND = SECONDS_AN_HOUR
LONGEST_EVENT = 2**24  # bytes
# An event of an unexpected shape raises one of these.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass
class Run:
    """One run of a named agent, and what its events have said so far."""

    assignment: Assignment
    meter: Meter
    folder: Path  # The agent keeps its settings and its logs here.
    login: LoginCopy
    has_printed_event: bool = False
    error: str | None = None
    has_ended_well: bool = False
    was_stopped: bool = False  # This is true if it was ended for its cost.
    unfinished_message: str = ""
    steps_seen: set[str] = field(default_factory=set)
    bytes_read: dict[Path, int] = field(default_factory=dict)  # These are counted for each of its logs.
    reading_logs: asyncio.Lock = field(default_factory=asyncio.Lock)

    def say(self, message: str) -> None:
        """Record a message. The last one is the account."""
        if message.strip():
            self.meter.account = self.login.redact(message)
            self.assignment.record("message", self.meter.account)

    def use(self, tool: str, arguments: Any) -> None:
        self.assignment.record(
            "tool", self.login.redact(f"{tool} {json.dumps(arguments, ensure_ascii=False)}")
        )

    def get(self, result: Any) -> None:
        self.assignment.record("result", self.login.redact(str(result or "")))


class NamedAgent(OutsideAgent):
    """An agent whose flags, login and events are known. A subclass describes one."""

    package: ClassVar[str]  # npm installs it under this name.
    how_to_log_in: ClassVar[str]
    provider: str  # This is LiteLLM's name for the provider of its models.
    keys: Sequence[str]  # Any of these variables stands in for a login.
    variables: Sequence[str]  # These are passed on too.
    login_in_run: ClassVar[str]  # The agent looks for its login at this path in the run's folder.
    login_entry: str | None = None  # If this is set, the agent gets only this entry of its login.

    def __init__(self, name: str, own: AgentSettings, settings: Settings) -> None:
        super().__init__(name, own, settings)
        program = own.agent.split()[0]
        if not shutil.which(program):
            raise UsageError(
                f"The agent {program} is not on the PATH; install it with `npm install -g {self.package}`."
            )
        self._program, *self._arguments = parse_command(own.agent, "agent")
        self.model = _model_in(self._arguments)

    @abstractmethod
    def _login_file(self) -> Path:
        """Return the file in which the agent keeps the user's login."""

    @abstractmethod
    def _prepare(self, run: Run) -> tuple[list[str], dict[str, str]]:
        """Write the run's settings, and return the agent's arguments and its further variables."""

    @abstractmethod
    async def _read_event(self, event: Any, run: Run) -> None:
        """Take in one event."""

    async def _read_logs(self, run: Run) -> None:
        """Take in what the agent reports only in its folder."""

    def _send_task(self, stdin: asyncio.StreamWriter, task: str) -> None:
        stdin.write(task.encode())
        stdin.close()  # This takes effect once all is written.

    def _ask_to_stop(self, stdin: asyncio.StreamWriter) -> bool:
        """Ask the agent to stop and report its cost. Return False if it cannot be asked."""
        return False

    def _has_key(self) -> bool:
        return bool(variables_named(self.keys))

    async def open(self) -> None:
        """Refuse an agent that has no login, and work out the most that one of its steps can cost."""
        await super().open()
        brings_own_key = bool(self._own.env or self._own.state)
        if not (self._has_key() or self._login_file().is_file() or brings_own_key or self.free):
            raise UsageError(f"The agent {self.name} has no login; {self.how_to_log_in}.")
        if self._is_capped and not self._own.step_cost and (self.model or self.price):
            self.step_cost = await self._tariff.dearest_step(self._listed_name(self.model)) or self.step_cost
        least = self.ceiling(0, max_tokens=1) or 0.0
        if self._max_cost is not None and self._max_cost < least:
            raise UsageError(
                f"One step of {self.name} may cost {dollars(self.step_cost)}, so --max-cost must be at least "
                f"{dollars(least)}; raise it, or give a lower step_cost in the agent's table."
            )

    def _listed_name(self, model: str | None) -> str:
        return f"{self.provider}/{model}"

    async def _run(self, assignment: Assignment, meter: Meter) -> None:
        async with new_folder(assignment.folder) as folder:
            # An agent that has a key has no need of the login.
            original = Path(os.devnull) if self._has_key() else self._login_file()
            with copied_login(original, folder / self.login_in_run, self.login_entry) as login:
                run = Run(assignment, meter, folder, login)
                try:
                    complaint = await self._run_process(run)
                finally:
                    run.say(run.unfinished_message)
                    await self._read_logs(run)
        self._conclude(run, complaint)

    async def _run_process(self, run: Run) -> str:
        """Run the agent until it ends or its allowance does, and return the end of its standard error."""
        arguments, variables = self._prepare(run)
        environment = variables_named([*self.keys, *self.variables]) | variables
        argv = [self._program, *arguments]
        async with self._started(argv, run.assignment, environment, [run.folder]) as process:
            assert process.stdin and process.stderr
            self._send_task(process.stdin, storable(whole_task(run.assignment)))
            reading = together(self._read_events(process, run), read_end(process.stderr), process.wait())
            ending = asyncio.ensure_future(reading)
            try:
                await self._watch(ending, run)
                if not ending.done():
                    return ""
                _, errors, status = ending.result()
                return f"exit status {status}: {errors.strip()}".rstrip(": ")
            except asyncio.CancelledError:
                if not run.meter.is_final and self._ask_to_stop(process.stdin):
                    await asyncio.wait([ending], timeout=LAST_WORD_SECONDS)
                    run.meter.is_final = False  # A call that was cut off is missing from its report.
                raise
            finally:
                ending.cancel()
                await asyncio.wait([ending])

    async def _watch(self, ending: asyncio.Future[Any], run: Run) -> None:
        """Return when the agent has ended, has spent its allowance, or has waited too long for a reply."""
        looks = 0
        started = time.monotonic()
        while not ending.done():
            await self._read_logs(run)
            if self._must_be_stopped(run.meter):
                run.was_stopped = True
                return
            if not run.has_printed_event and time.monotonic() - started > LONGEST_SILENCE:
                run.error = "it got no reply from its model, as happens at a usage limit"
                return
            looks += 1
            if looks % LOOKS_PER_LOGIN == 0:
                run.login.synchronize()
            await asyncio.wait([ending], timeout=LOOK_SECONDS)

    def _must_be_stopped(self, meter: Meter) -> bool:
        return not meter.is_final and (meter.is_used_up or self._lacks_price(meter))

    def _lacks_price(self, meter: Meter) -> bool:
        return self._is_capped and bool(meter.usage.input_tokens) and meter.usage.cost_usd is None

    async def _read_events(self, process: asyncio.subprocess.Process, run: Run) -> None:
        assert process.stdin and process.stdout
        async for line in _lines(process.stdout):
            with suppress(
                *MALFORMED
            ):  # Agents print other things too, and gain new events with each release.
                event = json.loads(line)
                run.has_printed_event = True
                await self._read_event(event, run)
            if run.meter.is_final:
                process.stdin.close()

    def _conclude(self, run: Run, complaint: str) -> None:
        """Raise the error for a run that did not end well."""
        if self._lacks_price(run.meter):
            raise Fault(str(self._cannot_be_capped("used a model of unknown price (its table can give one)")))
        if run.was_stopped:
            run.get("The agent was stopped, because it had spent its share of --max-cost.")
        elif not run.has_ended_well:
            if not run.has_printed_event:  # Each agent prints one before it gets a reply.
                run.meter.finish()
            raise self._failure(run.login.redact(run.error or complaint))


def _model_in(arguments: Sequence[str]) -> str | None:
    """Return the model that the user's arguments choose, if they choose one."""
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        if argument in ("-m", "--model"):
            return following
        if argument.startswith("--model="):
            return argument.removeprefix("--model=")
    return None


async def _lines(stream: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Yield a stream's lines, which can be far longer than `readline` allows."""
    unfinished = b""
    while part := await stream.read(2**16):
        *lines, unfinished = (unfinished[-LONGEST_EVENT:] + part).split(b"\n")
        for line in lines:
            yield line
    yield unfinished


def folder_from(variable: str, usual: str) -> Path:
    """Return the folder that a variable names or, if it is not set, the usual one."""
    return Path(os.environ.get(variable) or usual).expanduser()
