"""Describe earlier attempts and ideas in one line each, for the part of a prompt that says what was tried."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile

from evolve.edits.replies import final_answer

LONGEST_CHANGE = 240  # This is in characters.
MOST_LINES_OF_EXPLANATION = 20
FEWEST_WORDS_OF_EXPLANATION = 2
MOST_NEW_LINES = 5

_LINE_OF_CODE = re.compile(
    r"\s*(```|~~~|<<<|>>>|\*\*\* |--- \S|@@|diff --git |[+-]\S*\s{2}"
    r"|def |class |import |from \S+ import |# EVOLVE|[^\s=]+ ?=)"
)
_HEADING_OR_PATH = re.compile(r"\s*(#+( \S+){,3}|\S+)\s*")  # Neither of these says what was changed.
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+")
# Such a sentence only hands the code over, as in "Sure! Here is the improved code:".
_COURTESY = re.compile(
    r"(?i)(sure|certainly|of course|ok|okay|done)\W*"
    r"|(here|below)( is|\Ws| are)( \S+){,4} "
    r"(code|program|version|changes?|diff|patch|functions?|edits?|text)\W*"
    r"|here (it is|you go|you are)\W*"
)


@dataclass(frozen=True)
class Trial:
    """An earlier attempt, as a template sees it."""

    operator: str
    change: str
    outcome: str
    score: float | None
    gain: float | None  # The gain over its parent, which is positive if it is better.
    cause: str = ""  # Why it failed, in one line.
    moves: str = ""  # The tests or metrics that it changed most.
    is_alike: bool = False  # It got the same result on every test as an earlier program.
    is_elsewhere: bool = False  # It was made on another island.
    made_parent: bool = False  # Its child is the prompt's parent.
    changed_parent: bool = False  # It had the prompt's parent too.


@dataclass(frozen=True)
class Leader:
    """The campaign's best program, with the change that made it."""

    id: int
    score: float | None
    change: str


@dataclass(frozen=True)
class TriedIdea:
    """An idea that has been judged, as a template sees it."""

    title: str
    description: str
    outcome: str
    score: float | None  # This is that of its best program.
    is_carried: bool  # It was tried in an earlier campaign.


@dataclass(frozen=True)
class IdeaInHand:
    """The idea that an attempt is to try."""

    title: str
    description: str
    is_begun: bool  # The parent is an earlier attempt at this idea.


def describe_change(reply: str | None, sources: Callable[[], tuple[str, str]]) -> str:
    """Return one line with what the model said that it would do, or else with the code that is new.

    `sources` gives the text of the parent and of the child.
    """
    lines = final_answer(reply or "")
    before_code = _prose(lines)
    after_code = _prose(reversed(lines))[::-1] if any(line.strip() == "```" for line in lines) else []
    for prose in (before_code, after_code):
        sentences = _SENTENCE_END.split(" ".join(" ".join(prose).replace("**", "").split()))
        text = _in_one_line([sentence for sentence in sentences if not _COURTESY.fullmatch(sentence)])
        if len(text.split()) >= FEWEST_WORDS_OF_EXPLANATION:
            return text
    return _in_one_line([" ".join(_new_code(*sources()).split())])


def _prose(lines: Iterable[str]) -> list[str]:
    """Return the first of these lines, up to one that is code."""
    before_code = takewhile(lambda line: not _LINE_OF_CODE.match(line), lines)
    prose = [line for line in before_code if line.strip() and not _HEADING_OR_PATH.fullmatch(line)]
    return [line.lstrip("# ") for line in prose[:MOST_LINES_OF_EXPLANATION]]


def _in_one_line(sentences: list[str]) -> str:
    """Return as many whole sentences as fit. If those would fill less than half the line, cut the next."""
    whole = " ".join(sentences).removesuffix(":")
    if len(whole) <= LONGEST_CHANGE:
        return whole
    end = whole.rfind(". ", LONGEST_CHANGE // 2, LONGEST_CHANGE + 1)
    if end >= 0:
        return whole[: end + 1]
    return whole[: LONGEST_CHANGE - len("...")] + "..."


def _new_code(before: str, after: str) -> str:
    old_lines = set(before.splitlines())
    new_lines = [line.strip() for line in after.splitlines() if line not in old_lines and line.strip()]
    if not new_lines:
        return "removed code"
    return f"wrote `{'; '.join(new_lines[:MOST_NEW_LINES])}`"
