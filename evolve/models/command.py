"""A command as the model: the prompt goes to its standard input, and its standard output is the reply.

The command is started by a launcher, which hides the problem and the campaign from it.
"""

import asyncio
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evolve.core.model_settings import settings_of
from evolve.core.records import Prompt, Reply
from evolve.core.settings import Settings, token_cost
from evolve.core.text import MAX_SOURCE, check_no_secret, duration, redactor, storable
from evolve.core.threads import in_thread, together
from evolve.models.base import CallFailed, Configured, Trouble
from evolve.models.command_line import files_needed_by, parse_command
from evolve.models.launching import SECONDS_TO_END, Launched, launch, succeeds
from evolve.models.limits import LONGEST_REPLY
from evolve.models.throttle import CHARACTERS_A_TOKEN, estimate_tokens

KEPT_OF_AN_ERROR = 400  # This many characters are kept, from the end of what a failed command said.
KEPT_OF_A_LONG_REPLY = 10_000  # This many characters are kept, from the start of a reply that was cut off.
QUICK_REFUSAL = 15.0  # A command that met a rate limit after more seconds than this had begun its work.

_RATE_LIMIT = re.compile(
    r"(?i)rate.?limit|(usage|hour|hourly|daily|weekly|session) limit|hit your limit|too many requests"
)
_OTHER_LIMIT = re.compile(r"(?i)context.(limit|length|window)|prompt is too long|limit (reached|exceeded)")


@dataclass(frozen=True)
class _Finished:
    """The exit status of one run of a command, and what it wrote to its two streams."""

    status: int
    output: bytes
    errors: bytes


class Command(Configured):
    """A model that runs a command for each call, such as a coding agent."""

    small = False

    def __init__(self, name: str, settings: Settings) -> None:
        own = settings_of(name, settings)
        super().__init__(name, own)
        check_no_secret(own.model, "A model's command")
        self.free = own.price is not None and not any(own.price)
        self._argv = parse_command(own.model)
        self._confine = settings.confine
        self._redact = redactor()
        self._hidden: set[Path] = set()

        key_variables = {table.get("api_key_env") for table in settings.models.values()}
        keys_of_others = key_variables - {own.api_key_env}
        self._environment = {name: value for name, value in os.environ.items() if name not in keys_of_others}

        # The command is ended once it has written more than this.
        self._most_bytes = MAX_SOURCE
        if settings.max_cost is not None and not self.free:
            self._most_bytes = min(MAX_SOURCE, (own.max_tokens or LONGEST_REPLY) * CHARACTERS_A_TOKEN)
        self._most_tokens = self._most_bytes // CHARACTERS_A_TOKEN

    @property
    def _guard(self) -> str:
        return best_guard() if self._confine else "none"

    async def open(self) -> None:
        """Find the guard now and in a thread, since that starts processes and would block a call."""
        await in_thread(lambda: self._guard)

    def hide(self, paths: Sequence[Path]) -> str | None:
        """Hide these paths from every later call. Return the reason if that cannot be done."""
        for path in paths:
            resolved = path.resolve()
            self._hidden.add(resolved)
            # A repository around a path holds copies of it.
            self._hidden.update(folder / ".git" for folder in resolved.parents)
        if not self._confine:
            cause = "of --no-confine"
        elif self._guard == "none":
            cause = "this machine has neither user namespaces nor Landlock"
        elif Path("/") in self._hidden:
            cause = "the problem's folder is /"
        else:
            return None
        return f"the model {self.name} can read the problem and the campaign, because {cause}."

    def ceiling(self, input_tokens: int, max_tokens: int | None = None) -> float | None:
        rates = self._own.rates
        return token_cost(rates, input_tokens, self._most_tokens, 0) if rates else None

    async def complete(self, prompt: Prompt, random_seed: int) -> Reply:
        """Run the command on a prompt. If it has a price, its tokens are estimated from the characters."""
        request = "\n\n".join(filter(None, [prompt.system, prompt.user])) + "\n"
        started = time.monotonic()
        try:
            finished = await self._run(storable(request).encode())
        except TimeoutError:
            raise CallFailed("overran", f"it was ended after {duration(self._own.request_timeout)}") from None
        text = self._redact(finished.output.decode(errors="replace"))
        was_cut_off = len(finished.output) > self._most_bytes
        if finished.status and not was_cut_off:
            raise self._failure(finished, text, time.monotonic() - started)

        output_tokens = min(estimate_tokens(text), self._most_tokens)
        finish_reason = "stop"
        if was_cut_off:
            text = text[:KEPT_OF_A_LONG_REPLY]
            finish_reason = "length"
        if not self._own.rates:
            return Reply(text, finish_reason)
        input_tokens = estimate_tokens(request)
        cost = token_cost(self._own.rates, input_tokens, output_tokens, 0)
        return Reply(text, finish_reason, input_tokens, output_tokens, cost_usd=cost)

    async def close(self) -> None:
        return

    def _failure(self, finished: _Finished, output: str, seconds: float) -> CallFailed:
        """Describe a run that ended with an error, by the end of its standard error or else of its output."""
        said = self._redact(finished.errors.decode(errors="replace")).strip() or output
        said = " ".join(said[-KEPT_OF_AN_ERROR:].split()).rstrip(".")
        message = f"exit status {finished.status}"
        if said:
            message += f": {said}"
        return CallFailed(_trouble(said, seconds), message, maybe_billed=True)

    async def _run(self, request: bytes) -> _Finished:
        """Run the command once through the launcher, or raise TimeoutError if it takes too long."""
        arguments = [self._guard, *self._path_rules(), "", *self._argv]
        async with launch("model_command", arguments, self._environment) as launched:
            return await self._communicate(launched, request)

    async def _communicate(self, launched: Launched, request: bytes) -> _Finished:
        """Send the request and read both streams to their ends. Whatever happens, end the command."""
        process = launched.process
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(request)
        process.stdin.close()  # This takes effect once all is written.
        reading_output = _read(process.stdout, launched, self._most_bytes)
        reading_errors = _read(process.stderr)
        finishing = asyncio.ensure_future(together(reading_output, reading_errors, process.wait()))
        try:
            timeout = self._own.request_timeout
            output, errors, status = await asyncio.wait_for(asyncio.shield(finishing), timeout)
            return _Finished(status, output, errors)
        finally:
            launched.end()
            with suppress(TimeoutError):
                await asyncio.wait_for(finishing, SECONDS_TO_END)

    def _path_rules(self) -> list[str]:
        """Return the launcher's rules: "-PATH" for each path to hide, and "+PATH" for each to keep."""
        hidden = self._hidden - {Path("/")}
        kept = {path for path in files_needed_by(self._argv) if path not in hidden and path.exists()}
        rules = []
        for path in hidden:
            # What lies in a hidden folder needs no rule of its own, unless something around it is kept.
            is_covered = not hidden.isdisjoint(path.parents) and kept.isdisjoint(path.parents)
            if not is_covered and path.exists():
                rules.append(f"-{path}")
        rules.extend(f"+{path}" for path in kept)
        return rules


def _trouble(said: str, seconds: float) -> Trouble:
    """Return why a command failed. Only one that was turned away before it did any work is run again."""
    if _RATE_LIMIT.search(said):
        return "rate_limit" if seconds < QUICK_REFUSAL else "exhausted"
    return "exhausted" if _OTHER_LIMIT.search(said) else "failed"


async def _read(
    stream: asyncio.StreamReader, launched: Launched | None = None, most_bytes: int = MAX_SOURCE
) -> bytes:
    """Read a stream to its end and return it, or only its last part if it is very long.

    If `launched` is given, end the command once it has written more than `most_bytes`.
    """
    data = bytearray()
    while part := await stream.read(2**16):
        data += part
        if launched is not None and len(data) > most_bytes:
            launched.end()
            launched = None
        del data[: -2 * MAX_SOURCE]
    return bytes(data)


@cache
def best_guard() -> str:
    """Return the best way to hide paths that works on this machine: "namespaces", "landlock" or "none"."""
    if sys.platform == "linux":
        for guard in ("namespaces", "landlock"):
            if _works(guard):
                return guard
    return "none"


def _works(guard: str) -> bool:
    """Try a guard for real, by having the launcher hide a folder with it and run no command."""
    return succeeds("model_command", [guard, f"-{Path(__file__).parent}", ""])
