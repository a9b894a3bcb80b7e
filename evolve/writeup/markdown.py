"""Set a write-up in Markdown, and find the figures in one that was written earlier.

A figure is a reference link, `[0.93][gain]`, and the end of the file says where each one comes from.
"""

import re
from collections.abc import Iterator, Sequence

from evolve.core.text import printable
from evolve.sketch import line_chart
from evolve.writeup.document import (
    Block,
    Chart,
    Code,
    Figure,
    Found,
    Heading,
    Inline,
    Items,
    Line,
    Listing,
    Paragraph,
    Statement,
    Table,
    figures_in,
    one_line,
)

CHART_SUFFIX = ".svg"

_SPECIAL = re.compile(r"[\\`*_\[\]<>&|~#$!]")
# GitHub would make a link, a mention or an emoji of what follows these.
_BEGINS_A_LINK = re.compile(r"(?i)[@#](?=\w)|:(?=[/\w])|www(?=\.)")
_BEGINS_A_BLOCK = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=])")
_KEY = r"[a-z0-9.+/_-]+"
_PARTS = re.compile(
    rf"""(?mx)
    ^(?P<fence>`{{3,}})\w*\n(?s:.*?)^(?P=fence)$
    | (?:(?<=\n\n)|(?<="\n))\[{_KEY}\]:\ \S+\ "[^"\n]*"$
    | ^!\[[^\]\d\n]*\]\([\w.-]+\)
    | ^(?:-\ )?(?P<statement>.*)\ \[\(source\)\]\[(?P<statement_key>{_KEY})\]$
    | \\[^\d]
    | (?P<ticks>`+)(?!`).*?(?<!`)(?P=ticks)(?!`)
    | \[(?P<figure>(?:\\.|[^\\\[\]\n])*)\]\[(?P<figure_key>{_KEY})\]
    | (?P<number>\d+(?:[.,]\d+)*)
    """
)


def render(blocks: Sequence[Block]) -> str:
    sources = [f'[{key}]: <{figure.link}> "{figure.source}"' for key, figure in figures_in(blocks).items()]
    return "\n".join([body(blocks), "", *sources, ""])


def body(blocks: Sequence[Block]) -> str:
    """Return the write-up without the sources of its figures."""
    return "\n\n".join(map(_block, blocks))


def chart(block: Chart) -> str:
    return line_chart(block.points, block.title, "attempts") + "\n"


def found_in(text: str) -> Iterator[Found]:
    """Yield each figure in a file, and each number that is neither in a figure nor in a quotation."""
    for part in _PARTS.finditer(text):
        line = text.count("\n", 0, part.start()) + 1
        if part["statement_key"]:
            yield Found(line, part["statement_key"], part["statement"])
        elif part["figure_key"]:
            yield Found(line, part["figure_key"], part["figure"])
        elif part["number"]:
            yield Found(line, None, part["number"])


def is_as_written(figure: Figure, written: str) -> bool:
    return written in (escape(figure.text), _as_block(escape(figure.text)))


def escape(text: str) -> str:
    """Return Markdown that shows this text as it is, on one line."""
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(re.sub(r"\s+", " ", text)))
    return _BEGINS_A_LINK.sub(r"\g<0>&NoBreak;", escaped)


def _block(block: Block) -> str:
    match block:
        case Heading(level, line):
            return f"{'#' * (level + 1)} {_line(line)}"
        case Paragraph(line):
            return _line(line)
        case Items(lines):
            return "\n".join(f"- {_line(line)}" for line in lines)
        case Table(headings, rows):
            cells = [headings, ["---"] * len(headings), *([_line(cell) for cell in row] for row in rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        case Listing(text, language):
            fence = _ticks(text, fewest=3)
            return f"{fence}{language}\n{printable(text.rstrip())}\n{fence}"
        case Chart(name, title):
            return f"![{title}]({name}{CHART_SUFFIX})"


def _line(line: Line) -> str:
    if isinstance(line, Statement):
        return f"{_as_block(escape(line.figure.text))} [(source)][{line.figure.key}]"
    return _as_block("".join(map(_inline, line)).strip())


def _inline(part: Inline) -> str:
    if isinstance(part, Figure):
        return f"[{escape(part.text)}][{part.key}]"
    if isinstance(part, Code):
        text = printable(one_line(part.text)) or "?"
        ticks = _ticks(text, fewest=1)
        padding = " " if "`" in text else ""
        return f"{ticks}{padding}{text}{padding}{ticks}"
    # A bracket just after a figure would be read as the address of a link.
    return re.sub(r"^\(", r"\\(", escape(part))


def _as_block(markdown: str) -> str:
    """Keep the start of a line from being read as the start of a list."""
    return _BEGINS_A_BLOCK.sub(r"\1\\\2", markdown)


def _ticks(text: str, fewest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
