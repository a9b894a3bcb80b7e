"""Read a model's draft, and refuse each part of it that the stored campaign does not bear out.

A model may describe code, and must quote the code that it describes. It may not say what came of anything,
since the engine says that. Its only numbers are references, which the engine fills in and labels.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from evolve.writeup.briefing import Briefing
from evolve.writeup.document import Code, Inline, one_line
from evolve.writeup.evidence import Evidence

T = TypeVar("T")

LONGEST_TEXT = 400
LONGEST_TITLE = 80
SHORTEST_QUOTE = 4
# Each part of a draft may have at most this many entries. Each explanation costs an experiment.
MOST_ENTRIES = {"seed": 3, "story": 6, "ideas": 12, "explanations": 5}

NUMBER_WORDS = (
    "zero, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen, fourteen, "
    "fifteen, sixteen, seventeen, eighteen, nineteen, twenty, thirty, forty, fifty, sixty, seventy, eighty, "
    "ninety, hundred, thousand, million, billion, dozen, twice, thrice, double, quadruple, tripled, half, "
    "halve, third, quarter, tenth, percent, twofold, threefold, tenfold, order of magnitude"
)
# These words claim an outcome or a cause. Only an explanation, which is marked, may have them.
OUTCOME_WORDS = (
    "because, cause, due to, thanks to, owing to, led to, leads to, resulted in, responsible, explain, "
    "therefore, improve, improvement, better, worse, gain, faster, slower, speed-up, speedup, beat, "
    "outperform, help, boost, crucial, decisive, succeed, successful, fail, crash"
)
# Nothing that is stored can bear these out.
SWEEPING_WORDS = (
    "always, never, guarantee, prove, optimal, novel, significant, significantly, record-breaking, "
    "state of the art, state-of-the-art, world record, every attempt, all attempts, no other, only attempt"
)

_LITERATURE = re.compile(r"(?i)://|\bwww\.|\bet al\b|\b(?:arxiv|doi|papers?|literature|published|journal)\b")
_MARKED = re.compile(r"(`[^`]+`|\{[^{}\s]+\})")
_LABELS = {
    "attempts": "the number of attempts",
    "seed.score": "the seed's score in the search",
    "best.score": "the best program's score in the search",
    "gain": "the best program's gain over the seed",
}


class Refused(Exception):
    """A part of a draft cannot be used. The message tells the model why."""


@dataclass(frozen=True)
class Sentence:
    line: list[Inline]
    attempts: list[int]


@dataclass(frozen=True)
class Idea:
    title: str
    description: str
    line: list[Inline]
    quotes: Mapping[int, str]  # For each attempt, this is the code that shows it to have tried the idea.


@dataclass(frozen=True)
class Explanation:
    line: list[Inline]
    changes: list[int]


@dataclass
class Prose:
    """The parts of a draft that were accepted, and the reason for each that was not."""

    seed: list[Sentence] = field(default_factory=list)
    story: list[Sentence] = field(default_factory=list)
    ideas: list[Idea] = field(default_factory=list)
    explanations: list[Explanation] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.seed or self.story or self.ideas or self.explanations)


def read(reply: str, evidence: Evidence, briefing: Briefing) -> Prose:
    """Return what can be used of a model's reply."""
    answer = reply.rpartition("</think>")[2]
    try:
        draft = json.loads(answer[answer.index("{") : answer.rindex("}") + 1])
    except (ValueError, RecursionError):
        return Prose(refusals=["The reply is not one whole JSON object."])
    return _DraftReader(draft, evidence, briefing).read()


class _DraftReader:
    def __init__(self, draft: Mapping[str, Any], evidence: Evidence, briefing: Briefing) -> None:
        self._draft = draft
        self._evidence = evidence
        self._briefing = briefing
        self._refusals: list[str] = []

    def read(self) -> Prose:
        prose = Prose(
            self._entries("seed", self._seed_sentence),
            self._entries("story", self._story_sentence),
            self._entries("ideas", self._idea),
            self._entries("explanations", self._explanation),
            self._refusals,
        )
        if prose.is_empty and not prose.refusals:
            prose.refusals.append(f"The reply has no entry under any of {', '.join(MOST_ENTRIES)}.")
        return prose

    def _entries(self, part: str, read_entry: Callable[[Mapping[str, Any]], T]) -> list[T]:
        entries = self._draft.get(part) or []
        accepted = []
        for index, entry in enumerate(entries if isinstance(entries, list) else [None]):
            try:
                if not isinstance(entry, dict):
                    raise Refused("It must be an object in a list.")
                if index >= MOST_ENTRIES[part]:
                    raise Refused(f"There may be at most {MOST_ENTRIES[part]} entries.")
                accepted.append(read_entry(entry))
            except Refused as refusal:
                self._refusals.append(f"{part}[{index}]: {refusal}")
        return accepted

    def _seed_sentence(self, entry: Mapping[str, Any]) -> Sentence:
        _require_quote(entry.get("quote"), self._briefing.seed, "the seed")
        return Sentence(self._line(entry.get("text"), self._briefing.seed), [])

    def _story_sentence(self, entry: Mapping[str, Any]) -> Sentence:
        attempts = sorted(self._quotes(entry))
        if strays := set(attempts) - self._briefing.ancestors:
            raise Refused(f"Attempt {min(strays)} is no ancestor of the best program. Put it under an idea.")
        return Sentence(self._line(entry.get("text"), self._code_of(attempts), cited=attempts), attempts)

    def _idea(self, entry: Mapping[str, Any]) -> Idea:
        quotes = self._quotes(entry)
        code = self._code_of(sorted(quotes))
        title = self._line(entry.get("title"), code, longest=LONGEST_TITLE)
        description = self._line(entry.get("text"), code)
        if not entry["text"].rstrip().endswith("."):
            description.append(".")
        return Idea(one_line(entry["title"]), one_line(entry["text"]), [*title, ": ", *description], quotes)

    def _explanation(self, entry: Mapping[str, Any]) -> Explanation:
        if not self._briefing.changes:
            raise Refused("There is no confirmed gain from changes to the code, so give no explanation.")
        numbers = entry.get("changes")
        if not isinstance(numbers, list) or not numbers:
            raise Refused('"changes" must list the numbers of the changes that it credits.')
        for each in numbers:
            if type(each) is not int or each not in self._briefing.changes:
                raise Refused(f"There is no change {each!r:.40} among those shown.")
        diffs = "\n".join(self._briefing.changes[each] for each in numbers)
        _require_quote(entry.get("quote"), diffs, "those changes")
        line = self._line(entry.get("text"), f"{diffs}\n{self._briefing.winner}", may_explain=True)
        return Explanation(line, sorted(set(numbers)))

    def _quotes(self, entry: Mapping[str, Any]) -> dict[int, str]:
        """Return the attempts that an entry cites, each with the code that it quotes from that attempt."""
        cited = entry.get("attempts")
        if not isinstance(cited, dict) or not cited:
            raise Refused('"attempts" must map at least one attempt\'s id to a quotation from its diff.')
        shown = {str(attempt): attempt for attempt in self._briefing.diffs}
        quotes = {}
        for name, quote in cited.items():
            if name not in shown:
                raise Refused(f"There is no attempt {name:.40} among those whose diffs are shown.")
            changed = [line for line in self._briefing.diffs[shown[name]].split("\n") if _is_changed(line)]
            _require_quote(quote, "\n".join(changed), f"the lines that attempt {name} added or removed")
            quotes[shown[name]] = one_line(quote)
        return quotes

    def _code_of(self, attempts: list[int]) -> str:
        return "\n".join([self._briefing.seed, *(self._briefing.diffs[attempt] for attempt in attempts)])

    def _line(
        self,
        text: object,
        code: str,
        *,
        cited: list[int] | None = None,
        may_explain: bool = False,
        longest: int = LONGEST_TEXT,
    ) -> list[Inline]:
        """Return a text as the parts of a line. It may refer to figures only if it cites attempts."""
        if not isinstance(text, str) or not text.strip() or len(text) > longest:
            raise Refused(f"Its text or title must have from 1 to {longest} characters.")
        line: list[Inline] = []
        for index, piece in enumerate(_MARKED.split(one_line(text))):
            if index % 2 == 0:
                _require_plain(piece, may_explain)
                line.append(piece)
            elif piece.startswith("`"):
                line.append(self._code(piece[1:-1], code))
            else:
                line += self._reference(piece[1:-1], cited)
        return line

    def _code(self, quoted: str, code: str) -> Code:
        if not re.search(r"[^\W\d]", re.sub(r"(?i)\b\d[\w.]*", "", quoted)):
            raise Refused(
                f"`{quoted}` has no name in it. Quote a constant with its name, as the code has it."
            )
        whole = rf"(?<!\w){re.escape(quoted.strip())}(?!\w|\.\d)"
        if not re.search(whole, one_line(f"{code}\n{self._briefing.description}")):
            raise Refused(f"`{quoted}` is not in the code that the entry cites. Copy it exactly.")
        return Code(quoted)

    def _reference(self, key: str, cited: list[int] | None) -> list[Inline]:
        """Return a figure with a label, so that it cannot be passed off as another."""
        figure = self._evidence.named(key) if cited else None
        if figure and key in _LABELS:
            return [figure, f" ({_LABELS[key]})"]
        found = re.fullmatch(r"a(\d+)(?:\.(score|gain))?", key)
        if not (figure and found and int(found[1]) in (cited or ())):
            raise Refused(
                f"{{{key}}} is no figure that this entry may use. Only the story may use figures, and an "
                "attempt's figure only where that attempt is cited."
            )
        if not found[2]:
            return [figure]
        label = (
            "the search score of " if found[2] == "score" else "the lead over its parent in the search of "
        )
        return [figure, f" ({label}", *self._evidence.cite([int(found[1])]), ")"]


def _is_changed(line: str) -> bool:
    return line.startswith(("+", "-")) and not line.startswith(("+++ b/", "--- a/"))


def _require_quote(quote: object, code: str, where: str) -> None:
    if (
        not isinstance(quote, str)
        or len(quote.strip()) < SHORTEST_QUOTE
        or one_line(quote) not in one_line(code)
    ):
        raise Refused(f"Its quotation must be copied exactly from one line of {where}, and be no mere sign.")


def _require_plain(text: str, may_explain: bool) -> None:
    """Refuse words that state a number, cite a source or claim more than a description may."""
    digits = "".join(character for character in text if character.isnumeric())
    if number := digits or _first_of(NUMBER_WORDS, text):
        raise Refused(f"It states a number ({number:.40}). Use a reference, quote the code, or leave it out.")
    if found := _LITERATURE.search(text):
        raise Refused(f"It cites outside work ({found[0]}), and none has been supplied.")
    if word := _first_of(SWEEPING_WORDS, text):
        raise Refused(f'Nothing that is stored can bear out "{word}".')
    if not may_explain and (word := _first_of(OUTCOME_WORDS, text)):
        raise Refused(f'"{word}" claims an outcome or a cause. Say only what the code does.')


def _first_of(words: str, text: str) -> str | None:
    """Return the first form in the text of any of these words, which have commas between them."""
    # A last "e" is dropped before "ing".
    stems = [re.sub("e$", "(?:e|(?=ing))", re.escape(word)) for word in words.split(", ")]
    found = re.search(rf"(?i)\b(?:{'|'.join(stems)})(?:s|(?<=e)[dn]|ed|ing)?\b", text)
    return found[0] if found else None
