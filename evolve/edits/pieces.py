"""Read a Python file piece by piece, so that the work follows the size of an edit and not that of the file.

A file is cut before top-level definitions, and what is learnt of each piece is cached. A child shares
most of its pieces with its parent, so only the others are parsed. No syntax tree of a whole file is built,
which would take 200 times the file's size in memory, and would hold up every thread while it was made.
"""

import ast
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from evolve.core.errors import BadEdit
from evolve.edits.syntax import parse, shape

# This matches the blank line before a top-level definition, or before the comments that lead up to one.
_BEFORE_DEFINITION = re.compile(r"\n\n(?=(?:#.*\n)*+(?:def |class |async def |@))")
# In a large file, short definitions are read several at a time, since each piece has a cost of its own.
_LARGE_FILE = 30_000  # characters
_SHORT_DEFINITION = 200  # characters
_SHORT_ONES_IN_A_PIECE = 12  # This is on average.
_FEWEST_CACHED_CHARACTERS = 300_000

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Outline(NamedTuple):
    """What is remembered of a statement once its syntax tree is gone."""

    kind: type[ast.stmt]
    position: int  # This is its index in the body of its piece or its class.
    start: int  # These are indices of lines in its piece, and they take in any decorators.
    stop: int
    name: str | None  # This is the one function, class or variable that it defines, if there is one.
    members: tuple["Outline", ...]  # These are the definitions in it, if it is a class.


class Piece(NamedTuple):
    """Whole top-level statements that compile by themselves."""

    text: str
    outlines: tuple[Outline, ...]
    compressed_shapes: bytes
    quotes: str  # These are the kinds of quotation mark that its shapes hold.

    @property
    def shapes(self) -> str:
        """Return the shapes of its statements, from the last to the first."""
        return zlib.decompress(self.compressed_shapes).decode()


class _Cache:
    """Remembers the pieces that were used lately, up to a few times the largest file's size."""

    def __init__(self) -> None:
        self._room = _FEWEST_CACHED_CHARACTERS
        self._used = 0
        self._recent: dict[str, Piece] = {}
        self._older: dict[str, Piece] = {}

    def make_room_for(self, source: str) -> None:
        self._room = max(self._room, 2 * len(source))

    def read(self, text: str) -> Piece:
        """Return the piece with this text, or raise BadEdit if the text does not compile."""
        piece = self._recent.get(text)
        if piece is None:
            piece = self._older.get(text) or _read(text)
            if self._used > self._room:
                self._older = self._recent
                self._recent = {}
                self._used = 0
            self._recent[piece.text] = piece
            self._used += len(text)
        return piece


_CACHE = _Cache()


@lru_cache(maxsize=4)  # One edit asks several times about its parent, its reply and its child.
def pieces_of(source: str) -> tuple[Piece, ...]:
    """Return the pieces that make up a Python file, or raise BadEdit if it does not compile.

    If every piece compiles, then so does the whole. A cut inside a string or a bracket leaves a piece that
    does not. That piece is then joined to more and more of those that follow.
    """
    _CACHE.make_room_for(source)
    cuts = cuts_in(source)
    last = len(cuts) - 1
    pieces: list[Piece] = []
    first = 0
    count = 1
    while first < last:
        end = min(last, first + count)
        try:
            pieces.append(_CACHE.read(source[cuts[first] : cuts[end]]))
        except BadEdit:
            if end == last:
                # This fails in the same way, but its message has the line's number in the whole file.
                parse("\n" * source.count("\n", 0, cuts[first]) + source[cuts[first] :])
                raise
            count *= 2
        else:
            first = end
            count = 1
    return tuple(pieces)


def cuts_in(source: str) -> list[int]:
    """Return the offsets at which a file might be cut, with its start and its end.

    Whether there is a cut depends only on the definition before it, so an edit moves no distant cut.
    """
    cuts = [0]
    previous = 0
    is_large = len(source) > _LARGE_FILE
    for blank_line in _BEFORE_DEFINITION.finditer(source):
        start = blank_line.end()
        if not is_large or _ends_piece(source[previous:start]):
            cuts.append(start)
        previous = start
    # Whether these two kinds of statement compile depends on what comes before them.
    if len(cuts) > 1 and max(source.find(word, cuts[1]) for word in ("__future__", "\nglobal ")) >= 0:
        return [0, len(source)]
    return [*cuts, len(source)]


def _ends_piece(definition: str) -> bool:
    """Return whether a large file is cut after this definition. For a short one, its checksum decides."""
    if len(definition) >= _SHORT_DEFINITION:
        return True
    return zlib.crc32(definition.encode(errors="replace")) % _SHORT_ONES_IN_A_PIECE == 0


def shape_in_parts(source: str) -> Iterator[str]:
    """Yield texts that, with a space between each two, are the same as `shape(parse(source))`."""
    pieces = [piece for piece in pieces_of(source) if piece.outlines]
    count = sum(len(piece.outlines) for piece in pieces)
    yield f"Module(body) [{count}]" if count else "Module()"
    for piece in reversed(pieces):  # `shape` goes from last to first.
        yield piece.shapes


def _read(text: str) -> Piece:
    body = parse(text).body
    outlines = tuple(_outline(node, position) for position, node in enumerate(body))
    shapes = " ".join(map(shape, reversed(body)))
    quotes = "".join(mark for mark in "'\"" if mark in shapes)
    return Piece(text, outlines, zlib.compress(shapes.encode(), zlib.Z_BEST_SPEED), quotes)


def _outline(node: ast.stmt, position: int) -> Outline:
    decorators = getattr(node, "decorator_list", None)
    first_line = decorators[0].lineno if decorators else node.lineno
    members: tuple[Outline, ...] = ()
    if isinstance(node, ast.ClassDef):
        members = tuple(
            _outline(member, place)
            for place, member in enumerate(node.body)
            if isinstance(member, DEFINITIONS)
        )
    return Outline(type(node), position, first_line - 1, node.end_lineno or first_line, _name(node), members)


def _name(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return None
