"""How commands print and write files.

Control characters are spelled out before printing, so that no program or model can command the terminal.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evolve.core.errors import Fault, UsageError
from evolve.core.text import printable, redactor, strict_json

# A command's result, or a part of it, as `--json` prints it.
Data = dict[str, Any]
Row = Sequence[object]

INTERRUPTED_STATUS = 130  # This is the usual exit status after Ctrl-C.


def print_result(data: Any, as_json: bool, to_lines: Callable[[Any], Iterable[str]]) -> None:
    """Print a command's result on stdout, either as JSON or as the lines that `to_lines` makes of it."""
    if as_json:
        print_json(data)
    else:
        print(printable("\n".join(to_lines(data))))


def print_json(data: Any) -> None:
    print(strict_json(data, indent=2))


def complain(message: str) -> None:
    """Print a message on stderr, with any API key in it blanked out."""
    redact = redactor()
    print(printable(redact(message)), file=sys.stderr)


def table(rows: Iterable[Row]) -> list[str]:
    """Return the lines of a table with aligned columns. A column that has only a heading is left out."""
    texts = []
    for row in rows:
        texts.append(["" if value is None else str(value) for value in row])
    columns = [column for column in zip(*texts, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = []
    for kept_texts in zip(*columns, strict=True):
        padded = [text.ljust(width) for text, width in zip(kept_texts, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return lines


def write_new_files(folder: Path, files: Mapping[Path, bytes]) -> None:
    """Make a folder and write these files in it. If any of them exists already, write nothing."""
    existing = [path for path in files if path.exists()]
    if existing:
        raise UsageError(f"{existing[0]} exists already; choose another folder.")
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise Fault(f"The folder {folder} cannot be written: {error.strerror}.") from None
