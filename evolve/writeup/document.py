"""The parts of a write-up, before they are set in Markdown or LaTeX.

A plain string never holds a digit. Each number is in a `Figure` or a `Statement`, which can be worked out
again from its key, or else in a `Code` or a `Listing`, which quote other people's text.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Figure:
    """A value that the engine has worked out, with the words for its source and its place in the report."""

    key: str
    text: str
    source: str
    link: str


@dataclass(frozen=True)
class Statement:
    """Whole sentences that the engine has worked out. They fill a paragraph, or an item of a list."""

    figure: Figure


@dataclass(frozen=True)
class Code:
    """A name or a piece of code that is quoted within a line."""

    text: str


Inline = str | Figure | Code
Line = Sequence[Inline] | Statement


@dataclass(frozen=True)
class Heading:
    level: int  # The title has level 0.
    line: Sequence[Inline]


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Items:
    lines: Sequence[Line]


@dataclass(frozen=True)
class Table:
    """A table has no `Code` in its cells, because Markdown cannot quote every text there."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Sequence[str | Figure]]]


@dataclass(frozen=True)
class Listing:
    text: str
    language: str = "text"


@dataclass(frozen=True)
class Chart:
    """A staircase through these points, which is written to a file of its own. `name` has no suffix."""

    name: str
    title: str
    points: Sequence[tuple[float, float]]


Block = Heading | Paragraph | Items | Table | Listing | Chart


class Found(NamedTuple):
    """A figure as a written file has it. A number that refers to nothing has no key."""

    line: int
    key: str | None
    written: str


def figures_in(blocks: Iterable[Block]) -> dict[str, Figure]:
    """Return the figures and statements of these blocks, by key."""
    found: dict[str, Figure] = {}
    for block in blocks:
        for line in _lines(block):
            parts = [line.figure] if isinstance(line, Statement) else line
            found |= {part.key: part for part in parts if isinstance(part, Figure)}
    return found


def _lines(block: Block) -> Iterator[Line]:
    if isinstance(block, Heading | Paragraph):
        yield block.line
    elif isinstance(block, Items):
        yield from block.lines
    elif isinstance(block, Table):
        for row in block.rows:
            yield from row


def one_line(text: str) -> str:
    return " ".join(text.split())


def listed(figures: Iterable[Figure]) -> list[str | Figure]:
    """Return these figures with commas between them."""
    parts: list[str | Figure] = []
    for figure in figures:
        parts += [", ", figure]
    return parts[1:]
