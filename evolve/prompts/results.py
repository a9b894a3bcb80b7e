"""Put a program's results into few words: its tests, its time, and what moved since its parent."""

import re
from collections.abc import Mapping

from evolve.core.text import clip, duration

MOST_TESTS = 20  # Of more tests than this, only the worst are named.
LONGEST_NAME = 60  # This is in characters.
MOST_MOVES = 2
SMALLEST_MOVE = 0.01  # A figure that changes by a smaller share than this is not worth its words.
# Below this share of its limit, the time is not given. It would only make equal prompts differ.
SMALLEST_SHARE_OF_TIME = 0.01

_UNDERLINING = re.compile(r"\n +[~^]+(?=\n)")

Figures = Mapping[str, float | None]


def show_tests(tests: Figures, sign: int) -> str:
    """Return each test's name and score, the worst first. One with no score is the worst of all."""

    def merit(name: str) -> tuple[bool, float]:
        score = tests[name]
        return score is not None, sign * (score or 0.0)

    names = sorted(tests, key=merit)
    text = ", ".join(f"{_short(name)} = {_figure(tests[name])}" for name in names[:MOST_TESTS])
    others = names[MOST_TESTS:]
    if not others:
        return text
    worst = _figure(tests[others[0]])
    best = _figure(tests[others[-1]])
    span = f"at {best}" if worst == best else f"from {worst} to {best}"
    return f"{text}, and {len(others)} more {span}"


def show_time(seconds: float, limit: float) -> str:
    """Return a sentence that says how much of its time limit an evaluation took."""
    share = seconds / limit
    if share < SMALLEST_SHARE_OF_TIME:
        return f"It used under {SMALLEST_SHARE_OF_TIME:.0%} of the time limit."
    return f"It took {duration(seconds)}, which is {share:.0%} of the time limit."


def brief_error(error: str, limit: int) -> str:
    """Return an error in about `limit` characters, without the lines that underline code in a traceback."""
    return clip(_UNDERLINING.sub("", error), limit)


def largest_moves(before: Figures, after: Figures) -> str:
    """Return the figures that changed most for their size, which is empty if none changed much."""
    moves: dict[str, float] = {}
    for name, new in after.items():
        old = before.get(name)
        if old is not None and new is not None and new != old:
            moves[name] = abs(new - old) / max(abs(new), abs(old))
    largest = sorted(moves, key=lambda name: -moves[name])[:MOST_MOVES]
    return ", ".join(
        f"{_short(name)} {_figure(before[name])} to {_figure(after[name])}"
        for name in largest
        if moves[name] >= SMALLEST_MOVE
    )


def _figure(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.4g}"


def _short(name: str) -> str:
    """Return a name on one short line."""
    return " ".join(name.split())[:LONGEST_NAME]
