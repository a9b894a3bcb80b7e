"""Derive a holdout from a benchmark, by changing the sizes and random seeds that are written in it."""

import re
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

_NUMBER = re.compile(r"(?<![\w.\\{%-])(?<!\w[/:])(?:0|[1-9]\d*(?:_\d{3})*)(?![\w./])")
_BEFORE_RANDOM_SEED = re.compile(
    r"(?i)(seed\w*|random|randomstate|_rng|srand\w*|mt19937\w* \w+)\s*[(={ ]\s*$"
)
_SMALLEST_SIZE = 10  # A smaller number is more often an index or an option than a size.


class Variant(NamedTuple):
    """A benchmark with other numbers in it."""

    command: str
    files: dict[str, str]  # These are only the files that have changed.


def vary(command: str, files: Mapping[str, str], rng: Random, share: float = 1.0) -> Variant:
    """Return the benchmark with this share of its sizes a little smaller, and with other random seeds.

    Equal numbers stay equal, since one may be an array's size and another the bound of a loop over it.
    """
    replacements: dict[int, int] = {}

    def replace(found: re.Match[str]) -> str:
        if len(found[0]) > 20:
            return found[0]
        number = int(found[0])
        if _BEFORE_RANDOM_SEED.search(found.string, max(0, found.start() - 40), found.start()):
            return str(rng.randrange(100, 10_000))
        is_mask_or_power = number.bit_count() == 1 or (number + 1).bit_count() == 1
        if number < _SMALLEST_SIZE or is_mask_or_power:
            return found[0]
        if number not in replacements:
            smaller = number - rng.randint(max(1, number // 50), max(1, number // 7))
            replacements[number] = smaller if rng.random() < share else number
        return found[0] if replacements[number] == number else str(replacements[number])

    varied = {name: _NUMBER.sub(replace, text) for name, text in files.items()}
    changed = {name: text for name, text in varied.items() if text != files[name]}
    return Variant(_NUMBER.sub(replace, command), changed)
