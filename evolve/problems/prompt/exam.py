"""Score a prompt by the task model's replies, and tell the proposer of the examples on which it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

from evolve import Context, Invalid
from evolve.problems.prompt.matching import Match, is_right
from evolve.problems.prompt.reading import Row
from evolve.problems.prompt.split import Example, Split

PLACEHOLDER = "{input}"
# Shown examples are tried a batch at a time, until enough have failed or the batches are used up.
BATCH = 8
MOST_BATCHES = 4
ENOUGH_FAILURES = 3
MOST_FAILURES = 8
ROOM_FOR_FAILURES = 7000  # This many characters fit in the feedback, with room to spare.


@dataclass(frozen=True)
class Exam:
    """The scorers of the problem. Only `shown` examples ever reach their feedback, and none is scored."""

    split: Split
    match: Match
    words: int
    temperature: float | None
    max_tokens: int | None

    def screen(self, candidate: Any, rng: Any, context: Context) -> float:
        """Score the minibatch. The full score then finds these replies stored, and does not pay again."""
        return fmean(self._marks(context, self.split.minibatch).values())

    def score(self, candidate: Any, rng: Any, context: Context) -> dict[str, Any]:
        marks = self._marks(context, self.split.validation)
        return {
            "score": fmean(marks.values()),
            "tests": marks,
            "feedback": self._feedback(context),
            "words": len(self._prompt(context).split()),
        }

    def holdout(self, candidate: Any, rng: Any, context: Context) -> dict[str, Any]:
        marks = self._marks(context, self.split.holdout)
        feedback = f"it was right on {sum(marks.values()):g} of {len(marks)} examples."
        return {"score": fmean(marks.values()), "tests": marks, "feedback": feedback}

    def _prompt(self, context: Context) -> str:
        (text,) = context.files.values()
        count = len(text.split())
        if count > self.words:
            raise Invalid(f"The prompt has {count} words, and the parameter words allows {self.words}.")
        return text.strip()

    def _replies(self, context: Context, examples: Sequence[Example]) -> dict[str, str]:
        """Return the task model's reply to each input of these examples."""
        prompt = self._prompt(context)
        inputs = list(dict.fromkeys(row.input for example in examples for row in example))
        system = prompt
        messages = inputs
        if PLACEHOLDER in prompt:
            system = ""
            messages = [prompt.replace(PLACEHOLDER, text) for text in inputs]
        replies = context.ask.map(
            messages, system=system, temperature=self.temperature, max_tokens=self.max_tokens
        )
        return dict(zip(inputs, replies, strict=True))

    def _is_right(self, row: Row, replies: dict[str, str]) -> bool:
        return any(is_right(replies[row.input], answer, self.match) for answer in row.answers)

    def _marks(self, context: Context, examples: Sequence[Example]) -> dict[str, float]:
        """Return the share of each example's rows that got a right reply, by the example's place."""
        replies = self._replies(context, examples)
        return {
            example[0].place: fmean(self._is_right(row, replies) for row in example) for example in examples
        }

    def _feedback(self, context: Context) -> str:
        """Try the prompt on shown examples, and describe its failures. Each prompt gets its own draw."""
        shown = self.split.shown
        drawn = Random(self._prompt(context)).sample(shown, min(len(shown), BATCH * MOST_BATCHES))
        tried = 0
        failures: list[tuple[Row, str]] = []
        while tried < len(drawn) and len(failures) < ENOUGH_FAILURES:
            rows = [example[0] for example in drawn[tried : tried + BATCH]]
            replies = self._replies(context, [[row] for row in rows])
            failures += [(row, replies[row.input]) for row in rows if not self._is_right(row, replies)]
            tried += len(rows)
        heading = f"On {tried} practice examples, which are no part of the score, it failed {len(failures)}."
        described = failures[:MOST_FAILURES]
        room = ROOM_FOR_FAILURES // max(1, len(described))
        return "\n\n".join([heading, *(_described(row, reply, room) for row, reply in described)])


def _described(row: Row, reply: str, room: int) -> str:
    """Return a failure in about `room` characters."""
    expected = _shortened(" or ".join(row.answers), room // 6)
    replied = _shortened(reply.strip(), room // 3) or "(nothing)"
    given = _shortened(row.input, room - len(expected) - len(replied))
    return f"Input: {given}\nReply: {replied}\nExpected: {expected}"


def _shortened(text: str, room: int) -> str:
    """Return a text without its middle if it is too long, since a question or an answer is often last."""
    if len(text) <= room:
        return text
    return f"{text[: room // 2]} [...] {text[-(room // 2) :]}"
