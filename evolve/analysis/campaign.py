"""The `Campaign` that `evolve.run` and `evolve.load` return, through which Python reads a stored one."""

import difflib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from evolve.analysis import descent, hybrid, verdict
from evolve.analysis.card import card
from evolve.analysis.spending import Spending
from evolve.analysis.state import state_of
from evolve.analysis.summary import summarise
from evolve.core.errors import Fault, UsageError
from evolve.core.records import GIVEN, SEED, Attempt, Interval, Program
from evolve.core.settings import Settings
from evolve.edits.blocks import lines_of
from evolve.store import Reader, agent_work, history, steering
from evolve.store import folder as folders

# These fields of an attempt take most of a DataFrame's memory.
_LONG_TEXTS = ("source", "prompt", "reply", "output", "account", "trials", "transcript")
# These columns may hold None, from which pandas would guess the wrong type.
_COLUMN_TYPES = {
    "parent": "Int64",
    "program": "Int64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "score": float,
    "cost_usd": float,
    "compute_usd": float,
    "hours": float,
}


@dataclass(frozen=True)
class Campaign:
    """A stored campaign, which may still be running. Each answer is read from its database when asked for."""

    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Campaign":
        """Return the campaign in this folder. Unlike `evolve.load`, this does not import the engine."""
        return cls(folders.find(path))

    def __fspath__(self) -> str:
        return str(self.path)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """Give a `with` block a reader, all of whose answers describe one moment."""
        with folders.explained(self.path, "read"), Reader(self.path) as reader:
            yield reader

    @property
    def seed(self) -> Program:
        return self.program(SEED)

    @property
    def best(self) -> Program:
        return self.program()

    @property
    def gain(self) -> Interval | None:
        """Return the best program's gain over the seed, or None until a noisy gain has been measured."""
        with self.reading() as reader:
            return verdict.gain(reader)

    @property
    def judged(self) -> bool:
        """Return whether the scores are a model's opinion."""
        with self.reading() as reader:
            return bool(reader.fact("judged"))

    def program(self, number: int | None = None) -> Program:
        """Return a program, by default the best, with its confirmed and holdout scores if it has them."""
        with self.reading() as reader:
            return verdict.assessed(reader, _given_or_best(reader, number))

    def attempts(self) -> list[Attempt]:
        """Return the attempts that have ended, in order."""
        return list(self.stream())

    def stream(self) -> Iterator[Attempt]:
        """Yield the attempts that have ended, in order, without holding them all in memory."""
        with self.reading() as reader:
            events = steering.events(reader)
            hours = {event.attempt: event.hours for event in events}
            for attempt in reader.attempts():
                if attempt.operator in GIVEN:
                    yield replace(attempt, hours=hours.get(attempt.id))
                else:
                    hints = steering.hints_seen(events, attempt.id)
                    yield replace(agent_work.filled_in(reader, attempt), hints=hints)

    def lineage(self, number: int | None = None) -> list[Program]:
        """Return the programs from the seed to this one, by default the best, through first parents."""
        with self.reading() as reader:
            last = reader.program(_given_or_best(reader, number))
            # Only these programs can have been measured after the search.
            measured_again = {SEED, reader.best(), *reader.conclusions().values()}
            return [
                verdict.assessed(reader, node.id) if node.id in measured_again else reader.program(node.id)
                for node in history.chain(reader, last.id)
            ]

    def steps(self, number: int | None = None) -> list[dict[str, Any]]:
        """Return what `evolve lineage --json` prints: the lineage with each step's gain, and no sources."""
        with self.reading() as reader:
            return descent.steps(reader, _given_or_best(reader, number))

    def dataframe(self, *, texts: bool = True) -> Any:
        """Return the attempts as a pandas DataFrame, by id. Each metric has a column, like `metrics.loss`.

        `texts=False` leaves out the sources, prompts, replies, outputs and all that agents left, which are
        most of the memory.
        """
        try:
            import pandas
        except ImportError:
            raise Fault("A DataFrame needs pandas; install it with `pip install pandas`.") from None
        left_out = ("metrics",) if texts else ("metrics", *_LONG_TEXTS)
        columns = [field.name for field in fields(Attempt) if field.name not in left_out]
        rows = [_frame_row(attempt, columns) for attempt in self.stream()]
        frame = pandas.DataFrame(rows) if rows else pandas.DataFrame([], columns=columns)
        frame["judged"] = self.judged
        for name in ("started", "finished"):
            frame[name] = pandas.to_datetime(frame[name], unit="s", utc=True)
        return frame.astype(_COLUMN_TYPES).set_index("id")

    def diff(self, first: int, second: int | None = None) -> str:
        """Return a unified diff from the first program to the second or, given one, from its parent to it."""
        if second is None:
            new = self.program(first)
            old = self.program(new.parent) if new.parent else new
        else:
            new = self.program(second)
            old = self.program(first)
        names = sorted({*old.files, *new.files})
        return "".join(
            unified_diff_of(old.files.get(name, ""), new.files.get(name, ""), name) for name in names
        )

    def horizon(
        self,
        human_rate: float | None = None,
        *,
        mergeable: float = 1.0,
        wage: float | None = None,
        price: str | Sequence[float] | None = None,
        compute_price: float | None = None,
    ) -> dict[str, Any]:
        """Return this campaign's entry in `evolve horizon --json`.

        `price` and `compute_price` are used only for what the campaign stored without a cost. `wage` is by
        default the campaign's own.
        """
        from evolve.analysis.horizon import check_dollars, horizon

        check_dollars("--human-rate", human_rate)
        check_dollars("--wage", wage)
        if not 0 <= mergeable <= 1:
            raise UsageError(f"--mergeable is a share between 0 and 1, not {mergeable:g}.")
        prices = Settings().changed({"price": price, "compute_price": compute_price})
        with self.reading() as reader:
            spending = Spending.of(reader, prices.rates, prices.compute_price)
            return horizon(reader, spending, human_rate, mergeable, wage or hybrid.stored_wage(reader))

    def state(self) -> dict[str, Any]:
        """Return whether the campaign is running, paused, finished or dead, and what it has used up."""
        with self.reading() as reader:
            return state_of(reader)

    def summary(self) -> dict[str, Any]:
        """Return what `evolve show --json` prints."""
        with self.reading() as reader:
            return summarise(reader)

    def _repr_html_(self) -> str:
        with self.reading() as reader:
            return card(reader)


def _given_or_best(reader: Reader, number: int | None) -> int:
    return reader.best() if number is None else number


def _frame_row(attempt: Attempt, columns: list[str]) -> dict[str, Any]:
    """Return these fields of an attempt, followed by each of its metrics."""
    row = {name: getattr(attempt, name) for name in columns}
    for name, value in attempt.metrics.items():
        row[f"metrics.{name}"] = value
    return row


def unified_diff_of(old: str, new: str, name: str) -> str:
    """Return the unified diff between two versions of the file with this name."""
    lines = difflib.unified_diff(lines_of(old), lines_of(new), f"a/{name}", f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines)
