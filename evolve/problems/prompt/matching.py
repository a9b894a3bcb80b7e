"""Decide whether a model's reply gives the expected answer.

No rule looks for the answer anywhere in the reply, since a reply that listed every answer would then pass.
"""

import re
import unicodedata
from decimal import Decimal
from typing import Literal

Match = Literal["last_line", "first_word", "exact"]

# The proposer is told the rule in these words.
RULES: dict[Match, str] = {
    "last_line": 'A reply is right if its last line is the answer, alone or after "Answer:". '
    "Letter case, quotes and a final full stop are ignored.",
    "first_word": "A reply is right if its first word is the answer. Case and punctuation are ignored.",
    "exact": "A reply is right if it is exactly the answer, apart from white space at its ends.",
}

_WRAPPING = re.compile(r"""^[\s"'`*_“”‘’«»]+|[\s"'`*_“”‘’«».,;:!。]+$""")  # noqa: RUF001
_ANSWER_LABEL = re.compile(r"^(final )?answer\**:")
_FENCE = re.compile(r"\s*```\w*\s*")
# Digits with a leading zero are a code, and not a number.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?")


def is_right(reply: str, answer: str, match: Match) -> bool:
    """Return whether the reply gives this answer."""
    if match == "exact":
        return reply.strip() == answer.strip()
    lines = [line for line in reply.splitlines() if line.strip() and not _FENCE.fullmatch(line)]
    if not lines:
        return reply.strip() == answer.strip()
    if match == "first_word":
        readings = lines[0].split()[:1]
    else:
        # An answer that has several lines is compared with as many.
        count = max(1, sum(1 for line in answer.splitlines() if line.strip()))
        ending = plain("\n".join(lines[-count:]))
        readings = [reply, ending, _ANSWER_LABEL.sub("", ending)]
    return any(_value(reading) == _value(answer) for reading in readings)


def plain(text: str) -> str:
    """Return a text without what leaves its meaning alone: case, spacing, quotes and a full stop."""
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return _WRAPPING.sub("", folded) or folded


def _value(text: str) -> str | Decimal:
    """Return a text in the form in which it is compared, so that 1,200 equals 1200.0."""
    text = plain(text)
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else text
