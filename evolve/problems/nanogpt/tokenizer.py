"""A tokenizer of the user's, from a Hugging Face `tokenizer.json` or from a Python file."""

import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolve import UsageError

LARGEST_VOCABULARY = 2**20
CHARACTERS_AT_ONCE = 2**18  # A tokenizer takes many times more memory than the text that it is given.


@dataclass(frozen=True)
class Tokenizer:
    """A way from text to token ids, which are below `vocabulary`, and back."""

    path: Path
    vocabulary: int
    encode: Callable[[str], Sequence[int]]
    decode: Callable[[list[int]], str]

    def tokens_of(self, text: str) -> Any:
        """Return the ids of a text as an array."""
        tokens = np.array(self.encode(text), np.int64)
        if len(tokens) and not 0 <= tokens.min() <= tokens.max() < self.vocabulary:
            raise UsageError(f"The tokenizer {self.path} gives ids outside 0 to {self.vocabulary - 1:,}.")
        return tokens.astype(np.uint32)

    def tokens_of_long_text(self, text: str) -> Any:
        """Return the ids of a text that is encoded in pieces, each of which ends with a line."""
        pieces = []
        start = 0
        while start < len(text):
            stop = text.find("\n", start + CHARACTERS_AT_ONCE) + 1 or len(text)
            pieces.append(self.tokens_of(text[start:stop]))
            start = stop
        return np.concatenate(pieces)

    def bytes_in(self, tokens: Any) -> int:
        """Return the length in UTF-8 of the text that these tokens stand for."""
        return len(self.decode(tokens.tolist()).encode())


def load(path: Path) -> Tokenizer:
    """Return the tokenizer in a file, or raise UsageError."""
    if not path.is_file():
        raise UsageError(f"There is no tokenizer at {path}; name a tokenizer.json or a Python file.")
    tokenizer = _from_python(path) if path.suffix == ".py" else _from_json(path)
    if type(tokenizer.vocabulary) is not int or not 3 <= tokenizer.vocabulary <= LARGEST_VOCABULARY:
        raise UsageError(
            f"The vocabulary of {path} must be a number from 3 to {LARGEST_VOCABULARY:,}, "
            f"not {tokenizer.vocabulary!r:.40}."
        )
    return tokenizer


def _from_python(path: Path) -> Tokenizer:
    names = runpy.run_path(str(path))
    for name in ("vocabulary", "encode", "decode"):
        if name not in names:
            raise UsageError(f"The tokenizer {path} must define vocabulary, encode and decode; add {name}.")
    return Tokenizer(path, names["vocabulary"], names["encode"], names["decode"])


def _from_json(path: Path) -> Tokenizer:
    import tokenizers

    try:
        loaded = tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception:  # The library raises no narrower kind.
        raise UsageError(
            f"The file {path} is not a Hugging Face tokenizer.json; for any other tokenizer, "
            "name a Python file that defines vocabulary, encode and decode."
        ) from None
    loaded.no_truncation()
    loaded.no_padding()
    return Tokenizer(
        path,
        vocabulary=max(loaded.get_vocab().values(), default=0) + 1,
        encode=lambda text: loaded.encode(text, add_special_tokens=False).ids,
        decode=lambda ids: loaded.decode(ids, skip_special_tokens=False),
    )
