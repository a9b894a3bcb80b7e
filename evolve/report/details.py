"""The details that a page asks for only when someone chooses to look at them.

Each has a key: "p7" is program 7, "a7" is attempt 7, "w7" is the work of attempt 7's agent, and "t7" is text
7, which is a piece of a prompt. Only the live page asks for "f7", which is program 7's files for editing.
"""

from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from evolve.core.records import AGENT
from evolve.report.agent_work import with_turns_joined, work_view
from evolve.report.scrubbing import Scrubber
from evolve.store import Reader, agent_work, history

LONGEST_COLOURED = 100_000  # A file of more characters is shown without syntax colours.
# Each kind of token that is coloured has a class in `static/style.css`.
_STYLES = {
    Comment: "c",
    Keyword: "k",
    Operator.Word: "k",
    String: "s",
    Number: "n",
    Name.Function: "f",
    Name.Class: "f",
    Name.Decorator: "f",
    Name.Builtin: "f",
    Name.Tag: "f",
}
_NO_STYLE = ""


class Details:
    """One campaign's details, as scrubbed data for the page. Each is None if there is no such thing."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._scrub = Scrubber.of(reader)

    def get(self, kind: str, number: int) -> Any:
        """Return the detail whose key is this letter followed by this number."""
        readers = {"p": self.program, "a": self.attempt, "w": self.work, "t": self.text, "f": self.files}
        return readers[kind](number)

    def program(self, number: int, coloured: bool = True) -> Any:
        """Return a program's node, its first evaluations, and its files as lists of tokens."""
        node = history.node(self._reader, number)
        if node is None:
            return None
        files = []
        for name, source in history.files(self._reader, number).items():
            text = self._scrub.source(source)
            tokens = _coloured_tokens(name, text) if coloured else _plain_tokens(text)
            files.append([self._scrub.source(name), tokens])
        evaluations = history.first_evaluations(self._reader, number)
        return self._scrub(node._asdict() | {"evaluations": evaluations}) | {"files": files}

    def files(self, number: int) -> Any:
        """Return a program's names and texts exactly as they are stored, so that a person can edit them."""
        return list(history.files(self._reader, number).items()) or None

    def attempt(self, number: int) -> Any:
        """Return an attempt with its parents, its calls, and how much work its agent left."""
        attempt = history.attempt(self._reader, number)
        if attempt is None:
            return None
        attempt["parents"] = self._reader.parents(number)
        attempt["calls"] = history.calls(self._reader, number)
        if attempt["operator"] == AGENT:
            attempt["calls"] = with_turns_joined(attempt["calls"])
        attempt["trial_count"], attempt["entry_count"] = agent_work.counts(self._reader, number)
        return self._scrub(attempt)

    def work(self, number: int) -> Any:
        """Return the trials and the transcript of an attempt's agent."""
        if not any(agent_work.counts(self._reader, number)):
            return None
        return work_view(self._reader, number, self._scrub)

    def text(self, number: int) -> Any:
        return self._scrub(history.text(self._reader, number))

    def search(self, words: str, most: int) -> Any:
        """Return how many programs and attempts match these words, and the first `most` of them."""
        count, found = history.search(self._reader, words, self._reader.spec().sign, most)
        return {"count": count, "found": self._scrub(found)}


def _plain_tokens(text: str) -> list[list[str]]:
    return [[_NO_STYLE, text]]


@lru_cache(16)  # The campaigns of a bench share their seed.
def _coloured_tokens(name: str, text: str) -> list[list[str]]:
    """Split a file into tokens, each a style and a text. The page makes the markup, so none is sent."""
    lexer = _lexer(name) if len(text) <= LONGEST_COLOURED else None
    if lexer is None:
        return _plain_tokens(text)
    styled = ((_style(kind), piece) for _position, kind, piece in lexer.get_tokens_unprocessed(text))
    tokens = []
    for style, neighbours in groupby(styled, key=lambda token: token[0]):
        tokens.append([style, "".join(piece for _, piece in neighbours)])
    # Some lexers tidy the text that they are given, and the page must show the source as it is.
    is_unchanged = "".join(piece for _, piece in tokens) == text
    return tokens if is_unchanged else _plain_tokens(text)


@cache
def _lexer(name: str) -> Any:
    """Return Pygments' lexer for a file of this name, or None if it has none."""
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


@cache
def _style(kind: Any) -> str:
    """Return the style for one of Pygments' kinds of token, which may be a special case of one in _STYLES."""
    for general_kind, style in _STYLES.items():
        if kind in general_kind:
            return style
    return _NO_STYLE
