"""Compare what a child's benchmark prints with what the seed's prints, apart from timings."""

import math
import re

from evolve.core.text import clip

TOLERANCE = 1e-9  # Two printed floats are equal if they differ by less than this share.
_LONGEST_QUOTE = 200
_ENOUGH_WORDS = 12  # An output with no number in it shows a result only if it has this many words.

_NUMBER = r"(?<![\w.])[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?"
_UNIT = r"(?:[nµμum]?s|[num]?sec(?:ond)?s?|(?:milli|micro|nano)seconds?|min(?:ute)?s?|[kmg]?hz|cycles)"
_TIMING = re.compile(
    # Such as "12 ms" and "3.1 MB/s", but not the first number of "sum=12 min=3" or of "sum: 12 min: 3".
    rf"{_NUMBER} ?(?:(?!min:){_UNIT}\b(?!=)|[a-z]*\s?(?:/|per )\s?{_UNIT}\b)"
    rf"|(?:\b|_)(?:time|elapsed|took|duration|seconds|ms|throughput|rate)\b[^\w\n]{{0,5}}{_NUMBER}"
    r"|±\s?[\d.]+%?",
    re.IGNORECASE,
)
# A time that is rounded as far as "0.2" may well be the same in several runs of the seed.
_ROUGH_NUMBER = re.compile(r"0\.0*\d\d?|\d\.\d")
_REPEAT_COUNT = re.compile(r"(?i)\d+ (iter(ation)?s?|runs?|loops?|rounds?|times|reps|repeats|repetitions)\b")
_WORD = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?(?!\w)|\w+|\S")
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)(_| , )(?=\d{3})")  # As in 20_000, and in the words of "20,000".
_ESCAPED_SPACE = re.compile(r"\\[nt]")
_FLOAT = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")

# A line is its text while the seed has always printed just that. After that it is its words, with None for
# each that has varied, or None if even the number of words has varied.
_Line = str | list[str | None] | None


class ExpectedOutput:
    """The parts of an output on which all of the seed's runs agree."""

    def __init__(self, first: str) -> None:
        self._lines: list[_Line] = list(first.splitlines())
        self._length_varies = False

    def add(self, output: str) -> None:
        """Take in a further run of the seed, and stop expecting whatever it printed otherwise."""
        lines = output.splitlines()
        self._length_varies |= len(lines) != len(self._lines)
        self._lines = [_in_common(known, line) for known, line in zip(self._lines, lines, strict=False)]

    def difference(self, output: str) -> str | None:
        """Return how an output differs, or None. The seed's is not quoted, or it could be copied."""
        lines = output.splitlines()
        for number, (expected, line) in enumerate(zip(self._lines, lines, strict=False), 1):
            if not _fits(expected, line):
                return f"line {number} of its output is not the seed's: {clip(line, _LONGEST_QUOTE)!r}"
        is_too_long = len(lines) > len(self._lines) and not self._length_varies
        if is_too_long or len(lines) < len(self._lines):
            return f"it printed {len(lines)} lines, and the seed printed {len(self._lines)}"
        return None

    def shows_a_result(self, source: str = "") -> bool:
        """Return whether the output holds more than timings, counts of repeats and a few fixed words.

        `source` is the benchmark's own code. A heading or a size that is merely copied from it is no result.
        """
        copied = set(_WORD.findall(_ESCAPED_SPACE.sub(" ", _DIGIT_SEPARATOR.sub("", source))))
        count = 0
        for line in self._lines:
            words = _expected_words(line) if isinstance(line, str) else line or []
            text = _REPEAT_COUNT.sub("", " ".join(word for word in words if word))
            text = _DIGIT_SEPARATOR.sub("", text)
            text = " ".join(word for word in _WORD.findall(text) if word not in copied)
            count += len(re.findall(r"\w+", text))
            if count >= _ENOUGH_WORDS or re.search(r"\b\d|\b[a-f]+\d\w{6}", text):
                return True
        return False


def _words(line: str) -> list[str]:
    return _WORD.findall(_TIMING.sub(" ", line))


def _expected_words(line: str) -> list[str | None]:
    return [None if _ROUGH_NUMBER.fullmatch(word) else word for word in _words(line)]


def _in_common(known: _Line, line: str) -> _Line:
    if known is None or known == line:
        return known
    old = _expected_words(known) if isinstance(known, str) else known
    new = _words(line)
    if len(old) != len(new):
        return None
    return [word if word and _are_equal(word, other) else None for word, other in zip(old, new, strict=True)]


def _fits(expected: _Line, line: str) -> bool:
    if expected is None or expected == line:
        return True
    if isinstance(expected, str):
        # Spacing may be a part of the result, unless a timing beside it has pushed it about.
        is_spaced_alike = re.findall(r"\s+", expected) == re.findall(r"\s+", line)
        has_timing = _TIMING.search(expected)
        expected = _expected_words(expected)
        if not (is_spaced_alike or has_timing or None in expected):
            return False
    words = _words(line)
    if len(words) != len(expected):
        return False
    return all(want is None or _are_equal(want, word) for want, word in zip(expected, words, strict=True))


def _are_equal(first: str, second: str) -> bool:
    if first == second:
        return True
    are_floats = _FLOAT.fullmatch(first) and _FLOAT.fullmatch(second)
    return bool(are_floats) and math.isclose(float(first), float(second), rel_tol=TOLERANCE)
