"""Set a write-up as a short paper, and find the figures in one that was written earlier.

A figure is `\\fig{key}{text}`. The paper is plain ASCII, and needs only the packages of a basic LaTeX.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from evolve.core.text import printable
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
)

CHART_SUFFIX = ".tex"
LONGEST_LINE = 2000  # TeX cannot read a line of any length, so that of a listing is cut off here.
CHART_WIDTH = 260  # This is in points, as is the height.
CHART_HEIGHT = 120

_BEGIN = "\\begin{document}"
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{longtable}
\usepackage[hidelinks]{hyperref}
\newcommand{\fig}[2]{#2}
\newcommand{\code}[1]{\texttt{#1}}
\newcommand{\codeline}[1]{{\raggedright\footnotesize\ttfamily\parskip=0pt\mbox{}#1\par}}
\newcommand{\ch}[1]{{\ttfamily\char#1}}
\newcommand{\unicode}[1]{\texttt{[U+#1]}}
\renewcommand{\labelitemi}{$\bullet$}
\setcounter{secnumdepth}{0}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\sloppy
"""
# TeX obeys these characters, or its text font has something else in their place.
_SPECIAL = set('\\{}$&#^_~%<>|"`')
_SYMBOLS = {"×": r"$\times$", "…": "...", "–": "--", "—": "---", "’": "'", "‘": "'", "−": "-"}  # noqa: RUF001
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"'}
_ARGUMENT = r"(?:[^{}]|\{[^{}]*\})*"
_PARTS = re.compile(
    rf"""(?mx)
    ^%.*$
    | ^\\begin\{{longtable\}}.*$
    | \\fig\{{(?P<key>[^{{}}]*)\}}\{{(?P<figure>{_ARGUMENT})\}}
    | \\(?:code|codeline|ch|unicode|input|href)\{{{_ARGUMENT}\}}
    | (?P<number>\d+(?:[.,]\d+)*)
    """
)


def render(blocks: Sequence[Block]) -> str:
    sources = [f"% {key}: {figure.source}" for key, figure in figures_in(blocks).items()]
    return "\n\n".join([_PREAMBLE + _BEGIN, *map(_block, blocks), "\n".join(sources), "\\end{document}\n"])


def chart(block: Chart) -> str:
    """Return the chart as a picture. A staircase needs only level and upright lines, which LaTeX has."""
    last_x = max(x for x, _ in block.points) or 1
    lowest = min(y for _, y in block.points)
    highest = max(y for _, y in block.points)
    span = (highest / 2 - lowest / 2) or 1  # The difference of two halves cannot overflow.
    corners = [
        (round(CHART_WIDTH * x / last_x), round(CHART_HEIGHT * (y / 2 - lowest / 2) / span))
        for x, y in block.points
    ]
    lines = [
        rf"\begin{{center}}\begin{{picture}}({CHART_WIDTH},{CHART_HEIGHT + 40})(0,-20)",
        rf"\put(0,{CHART_HEIGHT + 10}){{{escape(block.title)}}}",
        rf"\put(0,-4){{\line(1,0){{{CHART_WIDTH}}}}}\put(0,-4){{\line(0,1){{{CHART_HEIGHT + 4}}}}}",
        rf"\put(-4,0){{\makebox(0,0)[r]{{{lowest:.5g}}}}}",
        rf"\put(0,-16){{0}}\put({CHART_WIDTH},-12){{\makebox(0,0)[r]{{{last_x:,.0f} attempts}}}}",
        r"\thicklines",
    ]
    if highest > lowest:
        lines.append(rf"\put(-4,{CHART_HEIGHT}){{\makebox(0,0)[r]{{{highest:.5g}}}}}")
    for (x, y), (next_x, next_y) in pairwise(dict.fromkeys(corners)):
        if next_x != x:
            lines.append(rf"\put({x},{y}){{\line(1,0){{{next_x - x}}}}}")
        if next_y != y:
            lines.append(rf"\put({next_x},{min(y, next_y)}){{\line(0,1){{{abs(next_y - y)}}}}}")
    return "\n".join([*lines, "\\end{picture}\\end{center}\n"])


def found_in(text: str) -> Iterator[Found]:
    """Yield each figure in a file, and each number that is neither in a figure nor in a quotation."""
    for part in _PARTS.finditer(text, max(0, text.find(_BEGIN))):
        if part["key"] or part["number"]:
            yield Found(text.count("\n", 0, part.start()) + 1, part["key"], part["number"] or part["figure"])


def is_as_written(figure: Figure, written: str) -> bool:
    return " ".join(written.split()) == escape(figure.text)


def escape(text: str) -> str:
    """Return LaTeX that shows this text as it is, on one line."""
    # Two hyphens or two apostrophes would be joined into one sign.
    escaped = "".join(map(_character, printable(re.sub(r"\s+", " ", text))))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)


def _character(character: str) -> str:
    if character in _SPECIAL:
        return rf"\ch{{{ord(character)}}}"
    if character.isascii():
        return character
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{letter}"
    return rf"\unicode{{{ord(character):04X}}}"


def _block(block: Block) -> str:
    match block:
        case Heading(0, line):
            return rf"\begin{{center}}\LARGE {_line(line)}\end{{center}}"
        case Heading(level, line):
            return rf"\{'sub' * (level - 1)}section*{{{_line(line)}}}"
        case Paragraph(line):
            return _line(line)
        case Items(lines):
            items = [rf"\item\relax {_line(line)}" for line in lines]
            return "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
        case Table(headings, rows):
            column = rf"p{{\dimexpr\linewidth/{len(headings)}-2\tabcolsep}}"
            top = [rf"\begin{{longtable}}{{{column * len(headings)}}}", " & ".join(headings) + r"\\ \hline"]
            body = [r"\relax " + " & ".join(map(_line, row)) + r"\\" for row in rows]
            return "\n".join([*top, *body, r"\end{longtable}"])
        case Listing(text):
            code = [_listing_line(line) for line in printable(text.rstrip()).split("\n")]
            return "\n".join([r"\smallskip", *code])
        case Chart(name):
            return rf"\input{{{name}{CHART_SUFFIX}}}"


def _listing_line(line: str) -> str:
    shown = line.expandtabs(4)
    if len(shown) > LONGEST_LINE:
        shown = shown[:LONGEST_LINE] + "..."
    code = "".join(r"\ " if character == " " else _character(character) for character in shown)
    return rf"\codeline{{{code}}}"


def _line(line: Line) -> str:
    parts = [line.figure] if isinstance(line, Statement) else line
    return "".join(map(_inline, parts))


def _inline(part: Inline) -> str:
    if isinstance(part, Figure):
        link = re.sub(r"[#&%]", r"\\\g<0>", part.link.replace("~", "%7E").replace("_", "%5F"))
        return rf"\href{{{link}}}{{\fig{{{part.key}}}{{{escape(part.text)}}}}}"
    if isinstance(part, Code):
        return rf"\code{{{escape(part.text)}}}"
    return escape(part)
