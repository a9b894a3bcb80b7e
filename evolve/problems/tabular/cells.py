"""Read a CSV or Parquet file as cells of text. This is part of `predict.py`, so it must not need evolve."""

import csv
import gzip
import io
import re
import statistics
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

MAX_BYTES = 100 * 2**20
MAX_CELLS = 10_000_000
SEPARATORS = ",;\t|"
TITLE_LINES = 50  # The header is looked for among this many lines.
THOUSANDS = ("", ".", ",", "space", "'")
# A table has too few accents to tell one code page from another, so only the commonest is a candidate.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class TableError(ValueError):
    """A table cannot be used. The message names the cause and a remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}.")
        self.cause = cause
        self.remedy = remedy


@dataclass(frozen=True)
class Format:
    """These settings say how a file is written. One that is left at its default is found from the file."""

    encoding: str = "utf-8"
    header: int = 1
    separator: str = ""
    decimal: str = "."
    thousands: str = ""
    dates: str = ""
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.header < 1:
            raise TableError(f"There is no line {self.header}", "count the header's line from 1")
        if self.separator not in ("", "tab") and (len(self.separator) > 1 or self.separator in '"\r\n'):
            raise TableError(f"{self.separator!r} cannot be the separator", "give one character, or tab")
        if self.decimal not in {".", ","} - {self.thousands} or self.thousands not in THOUSANDS:
            raise TableError(
                f"Numbers cannot have decimal={self.decimal!r} and thousands={self.thousands!r}",
                "give a point or a comma, and for thousands the other one, an apostrophe or the word space",
            )


@dataclass(frozen=True)
class Cells:
    """A file's cells are kept as text, column by column, with what a message needs to point at one."""

    file: str
    format: Format
    columns: dict[str, Sequence[str]]
    lines: Sequence[int]  # Each row starts on this line of the file.
    separator: str = ""  # A Parquet file has none.
    encoding: str = "utf-8"
    summary_lines: Sequence[int] = ()  # These lines held totals or the like, and were left out.
    # If columns write numbers differently, these are the decimal and thousands marks that each shows.
    own_marks: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    def format_of(self, name: str) -> Format:
        """Return the format in which a column's numbers are written."""
        decimal, thousands = self.own_marks.get(name, (self.format.decimal, self.format.thousands))
        return replace(self.format, decimal=decimal, thousands=thousands)

    def find(self, name: str) -> str:
        """Return the column's name as the file spells it."""
        return find_column(self.file, list(self.columns), name)

    def where(self, row: int) -> str:
        """Return the place of a row in the file, such as "line 12"."""
        unit = "line" if self.separator else "row"
        return f"{unit} {self.lines[row]}"

    def place(self, name: str, cell: str) -> str:
        """Return the start of a message that says where a column first has this cell."""
        row = self.columns[name].index(cell)
        return f"{self.file} has {listed([cell])} in the column {name!r}, {self.where(row)}"


def listed(texts: Sequence[str], most: int = 12) -> str:
    """Quote the first few texts for a message, and count the rest."""
    shown = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most:,} more"
    return shown


def read_cells(path: Path, form: Format, expected: str) -> Cells:
    """Read a file. `expected` names one of its columns, by which the header is told from a title."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".json", ".jsonl"):
        raise TableError(f"{path} is a {suffix} file", "save the table as CSV or Parquet")
    opener = gzip.open if suffix == ".gz" else open
    try:
        with opener(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise TableError(f"{path} cannot be read ({reason})", "name a CSV or Parquet file") from None
    _check_size(path, size=len(content))
    if suffix in (".parquet", ".pq"):
        cells = _read_parquet(path, content, form)
    else:
        cells = _read_csv(path, content, form, expected)
    if not cells.lines:
        raise TableError(f"{path} has a header and no rows", "export the table again")
    return cells


def find_column(file: str, names: list[str], wanted: str) -> str:
    """Return the column with this name, or else the only one whose name differs from it in letter case."""
    wanted = tidy(wanted)
    if wanted in names:
        return wanted
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    if len(alike) == 1:
        return alike[0]
    close = alike or get_close_matches(wanted, names, n=1)
    remedy = f"the nearest is {listed(close)}" if close else f"it has {listed(names)}"
    raise TableError(f"{file} has no column {wanted!r}", remedy)


def _check_size(path: Path, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_BYTES >> 20} MiB, unpacked" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise TableError(f"{path} is larger than the limit of {limit}", "give a sample of its rows")


def tidy(cell: str) -> str:
    """Return a cell without blanks at its ends, and with one spelling of accents and spaces."""
    return unicodedata.normalize("NFC", cell.strip().strip("\0").replace("\xa0", " "))


def _read_parquet(path: Path, content: bytes, form: Format) -> Cells:
    """Return the cells of a Parquet file, with every value as text."""
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        metadata = file.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        _check_size(path, size=size, cells=metadata.num_rows * metadata.num_columns)
        table = file.read()
    except (pyarrow.ArrowException, OSError) as error:
        cause = f"{path} cannot be read as Parquet ({str(error).strip().rstrip('.')})"
        raise TableError(cause, "export it again") from None
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:  # Values go through text, so that a table gives the same columns in either format.
            texts = column.cast(pyarrow.large_string()).to_pylist()
        except pyarrow.ArrowException:
            cause = f"{path} has values of the type {column.type} in the column {name!r}"
            raise TableError(cause, "keep only numbers, text and dates") from None
        columns.append([tidy(text or "") for text in texts])
    named = _named_columns(path, list(map(tidy, table.column_names)), columns)
    return Cells(str(path), replace(form, decimal=".", thousands=""), named, range(1, len(table) + 1))


def _read_csv(path: Path, content: bytes, form: Format, expected: str) -> Cells:
    """Return the cells of a CSV file, whose header is the line that names the `expected` column."""
    encoding = _detected_encoding(content) if form.encoding == Format.encoding else form.encoding
    lines = list(io.StringIO(decoded(path, content, encoding), newline=None))
    filled = (n for n in range(form.header - 1, len(lines)) if lines[n].strip(SEPARATORS + ' "\n'))
    first = next(filled, None)
    if first is None:
        raise TableError(f"{path} is empty from line {form.header} on", "give a table with a header")
    csv.field_size_limit(MAX_BYTES)
    separators = "\t" if form.separator == "tab" else form.separator or SEPARATORS
    titles, separator = _find_header(lines[first : first + 2 * TITLE_LINES], separators, expected)
    found = _csv_rows(path, lines, first + titles, separator)
    _, header = next(found, (0, []))
    if not header:
        raise TableError(f"{path} holds no text", "give a table with a header")
    # A missing column is reported before any fault of a row, which it may well explain.
    find_column(str(path), list(dict.fromkeys(filter(None, header))), expected)
    rows = dict(found)
    columns = list(zip(*rows.values(), strict=True)) or [()] * len(header)
    return Cells(str(path), form, _named_columns(path, header, columns), list(rows), separator, encoding)


def _detected_encoding(content: bytes) -> str:
    import chardet

    detected = chardet.detect(content, include_encodings=ENCODINGS, max_bytes=MAX_BYTES, compat_names=False)
    return detected["encoding"] or Format.encoding


def decoded(path: Path, content: bytes, encoding: str) -> str:
    """Return the file's text, without a byte order mark."""
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise TableError(f"There is no encoding {encoding!r}", "try cp1252 or utf-16") from None
    except UnicodeError:
        raise TableError(
            f"{path} is not text in the encoding {encoding}",
            "save it as CSV UTF-8, or name its encoding, as in --set encoding=cp1251 or encoding=shift_jis",
        ) from None


def _find_header(lines: list[str], separators: str, expected: str) -> tuple[int, str]:
    """Return the number of lines above the header, and the header's separator.

    The header names the expected column. A title or a row of data may do so too, so the lines around it
    decide. If no line names the column, the first is taken, and its faults are reported later.
    """
    expected = tidy(expected).casefold()
    readings = {separator: [_fields(line, separator) for line in lines] for separator in separators}
    for number in range(min(len(lines), TITLE_LINES)):
        for separator in sorted(separators, key=lambda each: -len(readings[each][number])):
            if _is_header(readings[separator], number, expected):
                return number, separator
    return 0, max(separators, key=lambda each: len(readings[each][0]))


def _fields(line: str, separator: str) -> list[str]:
    """Return a line's fields in lower case, without the empty ones at its end."""
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    fields = [tidy(each).casefold() for each in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_header(rows: list[list[str]], number: int, expected: str) -> bool:
    """Say whether the row with this number is the header, rather than a title or a row of data."""
    fields = rows[number]
    if expected not in fields or len(fields) < 2:
        return False
    place = fields.index(expected)
    below = [row for row in rows[number + 1 :] if row and row != fields]
    if len(below) > 1 and _is_title_of(fields, below[0], expected) and _heads_numbers(below[0], below[1:]):
        return False
    if all(len(row) < len(fields) for row in rows[:number]):
        return True
    if any(map(_count_numbers, [fields, *below])):
        return _heads_numbers(fields, below)
    # In a table of words alone, a row of data shows itself by a value that recurs in its column.
    return bool(below) and not any(row[place : place + 1] == [expected] for row in below)


def _is_title_of(title: list[str], header: list[str], expected: str) -> bool:
    """Say whether a line could be a title that happens to name a column of the header below it."""
    if expected not in header or len(header) < len(title):
        return False
    return len(header) > len(title) or header.index(expected) != title.index(expected)


def _heads_numbers(fields: list[str], below: list[list[str]]) -> bool:
    """Say whether these fields are all different, and have words where most rows below have numbers."""
    if not below or len(set(fields)) < len(fields) or "" in fields[1:]:
        return False
    return _count_numbers(fields) < statistics.median(map(_count_numbers, below))


def _count_numbers(fields: list[str]) -> int:
    return sum(1 for each in fields if re.match(r"\W{0,2}\d", each))


def _csv_rows(path: Path, lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and then each row, with its line. Empty rows and repeats of the header are skipped."""
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    line = first + 1
    count = 0
    header: list[str] = []
    try:
        for fields in reader:
            row = list(map(tidy, fields))
            if any(row) and row != header:
                header = header or row
                width = len(header)
                if any(row[width:]) or any(header[len(row) :]):
                    raise TableError(
                        f"{path} has {len(row)} fields on line {line} and {width} in its header",
                        f"mend that line, quote values with a {separator!r}, or, if the header was misread, "
                        "add --set separator=CHAR or header=LINE",
                    )
                count += width
                _check_size(path, cells=count)
                yield line, row if len(row) == width else (row + [""] * width)[:width]
            line = first + reader.line_num + 1
    except csv.Error:
        cause = f"{path} has a stray or unclosed quote in the row on line {line}"
        raise TableError(cause, "close it, and double the quotes inside a value") from None


def _named_columns(
    path: Path, header: list[str], columns: Sequence[Sequence[str]]
) -> dict[str, Sequence[str]]:
    """Pair names with columns. Only the first may lack a name, as pandas and R write row labels there."""
    named: dict[str, Sequence[str]] = {}
    for number, (name, column) in enumerate(zip(header, columns, strict=True), 1):
        if not name and not any(column):
            continue
        if not name and number > 1:
            raise TableError(f"{path} has no name for column {number}", "give each column one")
        if name in named:
            raise TableError(f"{path} has two columns named {name!r}", "rename one")
        named[name] = column
    return named
