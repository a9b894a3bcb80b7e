"""Receipts for the calls that belong to no campaign yet, kept in a file so that none is bought twice.

The file is JSON lines, and is only ever added to. Each line has the `key` of its call. A line's
`held_usd` is the ceiling of a try that is sent, or its negative once that try's cost is known.
"""

import fcntl
import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any

from evolve.core.errors import Fault, UsageError
from evolve.core.model_settings import settings_of
from evolve.core.records import CallPurpose, Prompt, Reply
from evolve.core.settings import Settings, token_cost
from evolve.core.text import strict_json
from evolve.search.progress import Progress
from evolve.search.spending.receipts import Question

LINE_START = b'{"key": '


class JournalInUse(Fault):
    """Another process is writing to the journal."""


class Journal:
    """Hands out receipts, and adds what earlier runs spent on them to `progress`.

    With no `path` they are kept only in memory.
    """

    def __init__(self, settings: Settings, progress: Progress, path: Path | None = None) -> None:
        self.settings = settings
        self.progress = progress
        self.path = path
        # The lines are grouped by their call's key.
        self.rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._times_asked: Counter[tuple[str, Prompt]] = Counter()
        self._times_keyed: Counter[str] = Counter()
        self.shared: dict[str, JournalReceipt] = {}  # These are the task model's shared replies, by key.
        self._file: IO[bytes] | None = None
        if path:
            try:
                self._open(path)
            except Fault:
                self.close()
                raise

    def _open(self, path: Path) -> None:
        """Lock the file, and read the lines that earlier runs wrote."""
        with self._explained():
            self._file = path.open("a+b", buffering=0)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            data = path.read_bytes()
            first_bytes = data[: len(LINE_START)].partition(b"\n")[0]
            if not LINE_START.startswith(first_bytes) or data.startswith(b"\n"):
                raise UsageError(f"{path} is not a file of replies; name another with --replies.")
            for line in data.splitlines():
                with suppress(ValueError, LookupError, TypeError):  # A kill may have cut the line off.
                    row = json.loads(line)
                    self.rows[row["key"]].append(row)
            if data and not data.endswith(b"\n"):
                self._file.write(b"\n")

    def receipt(self, model: str, prompt: Prompt, purpose: CallPurpose) -> "JournalReceipt":
        """Return the receipt for the next asking of this prompt. Equal prompts get a reply each."""
        self._times_asked[model, prompt] += 1
        own = settings_of(model, self.settings)
        shapes_the_reply = [
            own.model,
            own.api_base,
            own.temperature,
            own.reasoning_effort,
            own.params,
            self.settings.seed,
        ]
        identity = [shapes_the_reply, prompt.system, prompt.user, self._times_asked[model, prompt]]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]
        return self._counted(JournalReceipt(self, key, model, prompt, purpose))

    def scorers_receipt(self, question: Question) -> "JournalReceipt":
        """Return the receipt for a scorer's question. A shared question always gets the same one."""
        purpose, model, prompt, key, is_shared = question
        if key is None:
            return self.receipt(model, prompt, purpose)
        if key in self.shared:
            return self.shared[key]
        self._times_keyed[key] += 1
        receipt = JournalReceipt(self, f"{key}-{self._times_keyed[key]}", model, prompt, purpose, key)
        if is_shared:
            self.shared[key] = receipt
        return self._counted(receipt)

    def _counted(self, receipt: "JournalReceipt") -> "JournalReceipt":
        """Add what earlier runs spent on a call to the totals, and return its receipt."""
        self.progress.unbilled_usd += receipt.other_costs
        if receipt.reply:
            self.progress.add_call(receipt.purpose, receipt.reply, ceiling=0.0)
        return receipt

    def add(self, row: dict[str, Any], sync: bool = False) -> None:
        """Append a line. With `sync`, wait until it is on the disk."""
        self.rows[row["key"]].append(row)
        if self._file is None:
            return
        line = strict_json(row).encode() + b"\n"
        with self._explained():
            while line:
                line = line[self._file.write(line) :]
            if sync:
                os.fsync(self._file.fileno())

    def delete(self) -> None:
        """Remove the file, once its calls are stored in a campaign."""
        if self.path and self._file:
            self.path.unlink(missing_ok=True)
            self._file.close()
            self._file = None

    def close(self) -> None:
        if self._file:
            self._file.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn an error of the file system into one sentence."""
        try:
            yield
        except BlockingIOError:
            raise JournalInUse(
                f"Another process is writing to {self.path}; wait for it or stop it."
            ) from None
        except OSError as error:
            raise Fault(
                f"The replies cannot be kept in {self.path} ({error.strerror}); "
                "make that place writable, or choose another."
            ) from None


class JournalReceipt:
    """One call's lines in a journal."""

    def __init__(
        self,
        journal: Journal,
        key: str,
        model: str,
        prompt: Prompt,
        purpose: CallPurpose,
        question: str | None = None,
    ) -> None:
        self.key = key
        self.question = question  # A campaign will store the task model's reply under this key.
        self.model = model
        self.prompt = prompt
        self.purpose = purpose
        self._journal = journal
        self._own = settings_of(model, journal.settings)
        self._ceiling = 0.0
        self._max_tokens = self._own.max_tokens
        self.reply = self._kept_reply()

    @property
    def other_costs(self) -> float:
        """Return the dollars that went on this call beside the bill of `reply`.

        They are the ceilings of tries that had no bill, and the bills of replies that were cut short.
        """
        rows = self._journal.rows[self.key]
        held = sum(row.get("held_usd", 0) for row in rows)
        bills = [row["reply"]["cost_usd"] or 0 for row in rows if "reply" in row]
        return float(max(0, held) + sum(bills[:-1] if self.reply else bills))

    def _kept_reply(self) -> Reply | None:
        """Return the reply of an earlier run, unless a lower token limit than today's cut it short."""
        answered = [row for row in self._journal.rows[self.key] if "reply" in row]
        if not answered:
            return None
        reply = Reply.from_data(answered[-1]["reply"])
        limit = answered[-1]["max_tokens"]
        if reply.finish_reason == "length" and limit != (self.prompt.max_tokens or self._own.max_tokens):
            return None
        if self.question and not reply.is_answer:
            return None
        rates = self._own.rates
        if reply.cost_usd is None and rates and reply.input_tokens and reply.output_tokens is not None:
            cost = token_cost(rates, reply.input_tokens, reply.output_tokens, reply.cached_tokens)
            return replace(reply, cost_usd=cost)
        return reply

    def begin(self, sent: Prompt, ceiling: float | None) -> None:
        self._ceiling = ceiling or 0.0
        self._max_tokens = sent.max_tokens or self._own.max_tokens
        if ceiling:
            self._journal.add({"key": self.key, "held_usd": ceiling})

    def add_reply(self, reply: Reply) -> None:
        row = {
            "key": self.key,
            "model": self._own.model,
            "max_tokens": self._max_tokens,
            "prompt": self.prompt.user,
            "reply": asdict(reply),
            "held_usd": 0 if reply.cost_usd is None else -self._ceiling,
        }
        self._journal.add(row, sync=reply.cost_usd != 0)
        self.reply = reply

    def fail(self, error: str) -> None:
        if self._ceiling:
            self._journal.add({"key": self.key, "held_usd": -self._ceiling})

    async def flush(self) -> None:
        """Do nothing, since `add_reply` has waited for the disk."""
