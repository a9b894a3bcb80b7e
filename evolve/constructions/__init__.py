"""Tools for problems whose result is a construction, which is a mathematical object saved as JSON.

- `read`, `parse` and `dump` turn a file into exact numbers, and back.
- `field`, `whole`, `number`, `listed`, `numbers` and `rows` take checked parts from a parsed file.
- `claims`, `show`, `record` and `Flawed` help a problem's `verify` to say what it found.
- `integers` and `convolve` do exact arithmetic quickly.
- `array`, `priorities`, `scored` and `ROUNDING` help a scorer to turn a program's answer into a score.
- `Search`, `Turn`, `opening` and `within` set up a problem whose programs search for a construction.
- `drawing` makes SVG pictures.
"""

from evolve.constructions import drawing
from evolve.constructions.arithmetic import convolve, integers
from evolve.constructions.fields import Flawed, claims, field, listed, number, numbers, rows, show, whole
from evolve.constructions.files import dump, parse, read
from evolve.constructions.scoring import ROUNDING, array, priorities, record, scored, within
from evolve.constructions.searching import Search, Turn, opening

__all__ = [
    "ROUNDING",
    "Flawed",
    "Search",
    "Turn",
    "array",
    "claims",
    "convolve",
    "drawing",
    "dump",
    "field",
    "integers",
    "listed",
    "number",
    "numbers",
    "opening",
    "parse",
    "priorities",
    "read",
    "record",
    "rows",
    "scored",
    "show",
    "whole",
    "within",
]
