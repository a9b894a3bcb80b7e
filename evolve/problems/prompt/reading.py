"""Read a user's inputs and answers from a file of JSON records or from a table."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evolve.problems.tabular.cells import (
    MAX_BYTES,
    Format,
    TableError,
    decoded,
    find_column,
    read_cells,
    tidy,
)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_BLANKS = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can hold one, as when a text was cut inside an emoji.
_RECORD_FORM = 'write one object a line, like {"input": "2 + 2", "answer": "4"}'


@dataclass(frozen=True)
class Row:
    """One input of the file, with the answers of which a reply must give one."""

    place: str  # This says where it is in the file, such as "line 12".
    input: str
    answers: tuple[str, ...]
    record: Mapping[str, Any] = field(default_factory=dict)  # This has all of its columns.
    input_columns: Sequence[str] = ()

    @property
    def cells(self) -> list[str]:
        return [_text(value) for value in self.record.values()]

    @property
    def input_cells(self) -> list[str]:
        return [_text(self.record.get(name)) for name in self.input_columns]

    @property
    def is_complete(self) -> bool:
        return bool(self.input and self.answers)


def read_rows(path: Path, form: Format, inputs: Sequence[str], answer: str) -> list[Row]:
    """Return the file's rows. `inputs` and `answer` name its columns, or the keys of its records."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq") and not find_spec("pyarrow"):
        raise TableError(f"{path} cannot be read without pyarrow", "install it, or save the table as CSV")
    if suffix in JSON_SUFFIXES:
        records = dict(_json_records(path, form.encoding))
    else:
        # A named encoding is used as it is, whereas the default would be detected.
        encoding = "utf-8-sig" if form.encoding == Format.encoding else form.encoding
        cells = read_cells(path, replace(form, encoding=encoding), answer)
        rows = zip(*cells.columns.values(), strict=True)
        records = {cells.where(n): dict(zip(cells.columns, row, strict=True)) for n, row in enumerate(rows)}

    names = list(dict.fromkeys(name for record in records.values() for name in record))
    answer = find_column(str(path), names, answer)
    inputs = [find_column(str(path), names, name) for name in inputs]
    if answer in inputs:
        raise TableError(f"The column {answer!r} is named as both input and answer", "name two columns")
    found = [
        Row(place, _input(record, inputs), _answers(record.get(answer)), record, inputs)
        for place, record in records.items()
    ]
    for row in found:
        if _SURROGATE.search("".join([row.input, *row.answers])):
            raise TableError(f"{path} has half of a character on {row.place}", "mend or delete that record")
    return found


def _input(record: dict[str, Any], names: Sequence[str]) -> str:
    """Return what the task model is given. Where several columns make the input, each comes with its name."""
    texts = {name: _text(record.get(name)) for name in names}
    if len(names) == 1:
        return texts[names[0]]
    return "\n".join(f"{name}: {text}" for name, text in texts.items() if text)


def _answers(value: Any) -> tuple[str, ...]:
    """Return the answers that count as right. A JSON list gives several."""
    values = value if isinstance(value, list) else [value]
    return tuple(filter(None, map(_text, values)))


def _text(value: Any) -> str:
    if value is None or value != value:  # Python and pandas write a missing value as NaN.
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return tidy(text)


def _json_records(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each record with its place. Records may follow one another, or stand in one list."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TableError(f"{path} cannot be read ({error.strerror})", "name a JSONL or CSV file") from None
    if len(content) > MAX_BYTES:
        raise TableError(f"{path} is larger than {MAX_BYTES >> 20} MiB", "give a sample of its records")
    values = list(_json_values(path, decoded(path, content, encoding)))
    if len(values) == 1 and isinstance(values[0][1], list):
        values = [(f"record {number}", value) for number, value in enumerate(values[0][1], 1)]
    if not values:
        raise TableError(f"{path} holds no records", _RECORD_FORM)
    for place, value in values:
        if not isinstance(value, dict):
            raise TableError(f"{path} has something other than an object as its {place}", _RECORD_FORM)
        yield place, _from_chat(value) | value


def _json_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Yield each JSON value of a text, with the line on which it starts."""
    decoder = json.JSONDecoder()
    text = re.sub(r"\r\n?", "\n", text)
    line = 1
    start = 0
    end = 0
    while blanks := _BLANKS.match(text, end):
        if blanks.end() == len(text):
            return
        lines_passed = text.count("\n", start, blanks.end())
        if end and not lines_passed:
            raise TableError(f"{path} has more after the record on line {line}", _RECORD_FORM)
        line += lines_passed
        start = blanks.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise TableError(
                f"{path} is not valid JSON from line {line} on ({error})", _RECORD_FORM
            ) from None
        yield f"line {line}", value


def _from_chat(record: dict[str, Any]) -> dict[str, Any]:
    """Return the input and the answer of a record in the form of a chat, as files for fine-tuning have it."""
    match record.get("messages"):
        case [*earlier, {"role": "user", "content": asked}, {"role": "assistant", "content": answered}]:
            if all(isinstance(message, dict) and message.get("role") == "system" for message in earlier):
                return {"input": asked, "answer": answered}
    return {}
