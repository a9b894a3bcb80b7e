"""Read the reply to a request for notes. After a stall, that reply proposes approaches as well."""

import re
from typing import NamedTuple

from evolve.edits.replies import final_answer

LONGEST_NOTES = 4000  # These three are in characters.
LONGEST_TITLE = 80
LONGEST_DESCRIPTION = 1200
MOST_APPROACHES = 3

# Models put such a line in a heading, in a list or in bold, and they number it.
_APPROACH_LINE = re.compile(r"[\s#*_>\d.)-]*+APPROACH[\s\d*_]*+[:.\u2013\u2014-](?P<title>.*)")
_HEADING_OR_RULE = re.compile(r"\s*(#.*|[-*_=]*|\*\*[^*]*\*\*:?)\s*")


class Approach(NamedTuple):
    """A way to tackle the problem, as a model proposed it."""

    title: str
    description: str


def notes_in(reply: str | None) -> str:
    """Return the notes in a reply, without the reasoning before them or the approaches after them."""
    notes, *_ = _sections(reply)
    return _text_of(notes)[:LONGEST_NOTES]


def approaches_in(reply: str | None) -> list[Approach]:
    """Return the approaches that a reply proposes. Of several with one title, the first counts."""
    approaches: dict[str, Approach] = {}
    for first_line, *lines in _sections(reply)[1:]:
        heading = _APPROACH_LINE.fullmatch(first_line)
        assert heading
        words = " ".join(heading["title"].replace("**", "").split())
        description = _text_of(lines)
        if len(words) > LONGEST_TITLE or not description:  # The description began on the title's line.
            description = f"{words}\n{description}".strip()
        title = _shortened(words or " ".join(description.split()))
        if title:
            approaches.setdefault(title.lower(), Approach(title, description[:LONGEST_DESCRIPTION]))
    return list(approaches.values())[:MOST_APPROACHES]


def _sections(reply: str | None) -> list[list[str]]:
    """Return the lines before the first approach, and then the lines of each approach."""
    sections: list[list[str]] = [[]]
    for line in final_answer(reply or ""):
        if _APPROACH_LINE.fullmatch(line):
            sections.append([])
        sections[-1].append(line)
    return sections


def _text_of(lines: list[str]) -> str:
    """Return a section as text, without the heading or rule that led to the next one."""
    end = len(lines)
    while end and _HEADING_OR_RULE.fullmatch(lines[end - 1].strip()):
        end -= 1
    return "\n".join(lines[:end]).strip()


def _shortened(title: str) -> str:
    if len(title) <= LONGEST_TITLE:
        return title
    return title[: LONGEST_TITLE - len("...")] + "..."
