"""Take a stretch out of a very large Python file, so that an operator need not parse all of the file."""

import re
from dataclasses import dataclass, replace
from random import Random

from evolve.core.records import Program
from evolve.edits.blocks import END, MARKER, START, editable, lines_of
from evolve.edits.pieces import pieces_of
from evolve.operators.base import Job

LARGEST_WHOLE_FILE = 50_000  # These two are in characters.
STRETCH = 8_000

_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Stretch:
    """Whole top-level statements of a file, which can be edited as if they were a file of their own."""

    before: str  # This is all of the file that comes before the stretch.
    after: str
    # These are the markers that the stretch needs, if it begins or ends inside an editable block.
    opening: str
    closing: str

    def job(self, job: Job, name: str) -> Job:
        """Return a job whose programs hold only this stretch. Those that differ elsewhere are left out."""
        *recent, parent = filter(None, (self._cut(program, name) for program in job.differing_only_in(name)))
        return replace(job, parent=parent, recent=recent, seed={}, other=None)

    def _cut(self, program: Program, name: str) -> Program | None:
        text = program.files[name]
        if not text.startswith(self.before) or not text.endswith(self.after, len(self.before)):
            return None
        inside = text[len(self.before) : len(text) - len(self.after)]
        return replace(program, files={name: self.opening + inside + self.closing})

    def whole_file(self, edited: str) -> str:
        """Return the file with an edited text of the stretch in its place."""
        return self.before + edited.removeprefix(self.opening).removesuffix(self.closing) + self.after


def draw_stretch(source: str, rng: Random) -> Stretch | None:
    """Return a stretch around a random editable line that has a digit, or None if there is no such line."""
    lines = lines_of(source)
    blocks = editable(lines)
    indices = [index for block in blocks for index in block if _DIGIT.search(lines[index])]
    if not indices:
        return None
    offset = sum(len(line) + 1 for line in lines[: rng.choice(indices)])
    start, stop = _span_around(source, offset)

    def is_in_block(position: int) -> bool:
        line = source.count("\n", 0, position)
        return any(block.start <= line <= block.stop for block in blocks)

    has_markers = MARKER.search(source, start, stop) is not None
    opening = f"# {START}\n" if has_markers and is_in_block(start) else ""
    closing = f"# {END}\n" if has_markers and is_in_block(stop) else ""
    return Stretch(source[:start], source[stop:], opening, closing)


def _span_around(source: str, offset: int) -> tuple[int, int]:
    """Return the stretch that holds an offset. A parent's children have the same, so `tune` can learn."""
    start = 0
    stop = 0
    pieces = pieces_of(source)
    pieces_in_stretch = max(1, STRETCH * len(pieces) // len(source))
    for first in range(0, len(pieces), pieces_in_stretch):
        start = stop
        stop += sum(len(piece.text) for piece in pieces[first : first + pieces_in_stretch])
        if offset < stop:
            break
    return start, stop
