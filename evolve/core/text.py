"""Read text from users' files, keep secrets out of it, and format it for the store and the terminal."""

import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError

# A program, a reply or a settings file may have at most this many bytes.
MAX_SOURCE = 2**20
SECONDS_AN_HOUR = 3600
# These are the environment variables that models' tables have named as holding a key. The set only grows.
KEY_VARIABLES: set[str] = set()

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECRET_NAME = re.compile(r"((API|ACCESS|SECRET)_?KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# A value such as "dummy" is no secret, and a program may well contain it.
_PLACEHOLDER = re.compile(r"[A-Za-z]{,11}|\d{,11}|.{,5}")
# A variable such as PARTITION_KEY is taken for a secret only if its value has this many characters.
_SHORTEST_KEY = 16
_MATCHES_NOTHING = "(?!)"


def read_text(path: Path, what: str, limit: int = MAX_SOURCE) -> str:
    """Return the text of a user's file, with LF line ends and a last newline however it was saved.

    `what` is the word for the file in an error message, such as "program".
    """
    try:
        if path.stat().st_size > limit:
            raise UsageError(f"The {what} {path} is larger than the limit of {size(limit)}.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The {what} {path} is not UTF-8 text; save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"The {what} {path} cannot be read: {error.strerror}.") from None
    return text if text.endswith("\n") else text + "\n"


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def storable(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def strict_json(data: Any, **options: Any) -> str:
    """Return JSON that any parser reads, in which a number that is not finite is null.

    The options are those of `json.dumps`.
    """
    try:
        return json.dumps(data, allow_nan=False, **options)
    except ValueError:
        finite = json.loads(json.dumps(data, **options), parse_constant=lambda _: None)
        return json.dumps(finite, **options)


def clip(text: str, limit: int) -> str:
    """Shorten the text to about `limit` characters by leaving out its middle.

    Both ends are kept, because a traceback's point comes last and a message's comes first.
    """
    if len(text) <= limit:
        return text
    start = text[: limit // 2]
    end = text[-limit // 2 :]
    return f"{start}\n[{len(text) - limit} characters left out]\n{end}"


def size(count: int) -> str:
    """Format a number of bytes in the largest unit that fits."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.4g} {unit}"
    return f"{count} bytes"


def _secrets() -> dict[str, str]:
    """Return the secrets that are now in the environment, by the names of their variables."""
    secrets = {}
    for name, raw_value in os.environ.items():
        value = raw_value.strip()
        is_long_key = name.upper().endswith("KEY") and len(value) >= _SHORTEST_KEY
        may_be_secret = is_long_key or name in KEY_VARIABLES or _SECRET_NAME.search(name)
        if may_be_secret and not _PLACEHOLDER.fullmatch(value):
            secrets[name] = value
    return secrets


def redactor() -> Callable[[str], str]:
    """Return a function that blanks out every secret in the environment."""

    # A store is opened before its settings are read, and those may name further keys. So the pattern is
    # made again whenever KEY_VARIABLES has grown.
    @cache
    def pattern(key_variable_count: int) -> re.Pattern[str]:
        longest_first = sorted(_secrets().values(), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or _MATCHES_NOTHING)

    return lambda text: pattern(len(KEY_VARIABLES)).sub("[redacted]", text)


def check_no_secret(text: str, what: str) -> None:
    """Refuse a text that holds a secret from the environment. The error message begins with `what`."""
    for name, secret in _secrets().items():
        if secret in text:
            raise UsageError(
                f"{what} holds the value of {name}, which must stay private; "
                "take it out, or unset that variable."
            )


def duration(seconds: float) -> str:
    """Format a time with about as much precision as a person wants."""
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 60:
        return f"{seconds:.0f} s"
    hours, rest = divmod(round(seconds), SECONDS_AN_HOUR)
    minutes, whole_seconds = divmod(rest, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_seconds} s"


def dollars(amount: float | None) -> str:
    """Format an amount of money, with more decimals the smaller it is."""
    if amount is None:
        return "unknown"
    if amount == 0 or amount >= 100:
        return f"${amount:,.0f}"
    if amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:,.4f}"


def number(value: float | None, digits: int = 7) -> str:
    """Format a number to so many significant digits. None gives an empty text."""
    return "" if value is None else f"{value:.{digits}g}"


def mean_with_interval(figure: Mapping[str, float] | None) -> str:
    """Format a mean with its interval, or the mean alone if the interval has no width."""
    if not figure:
        return ""
    if figure["low"] == figure["high"]:
        return number(figure["mean"])
    return f"{figure['mean']:.4g} [{figure['low']:.4g}, {figure['high']:.4g}]"
