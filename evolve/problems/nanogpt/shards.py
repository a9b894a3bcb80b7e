"""The speedrun's token files: a header of 256 little-endian int32s, then one uint16 for each token."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from evolve import UsageError

# The header holds the magic number, the version and the number of tokens. Zeros fill the rest of it.
HEADER = struct.Struct("<3i1012s")
MAGIC = 20240520
VERSION = 1
TOKEN = np.dtype("<u2")

# Unless the user names another tokenizer, the tokens are GPT-2's.
VOCABULARY = 50257
END_OF_TEXT = 50256


class Damaged(UsageError):
    """A file is not a whole and valid shard."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(f"The shard {path} is damaged: {why}; delete it and fetch it again.")


def write(path: Path, tokens: Any) -> None:
    """Write a sequence of token ids to a file as one shard."""
    tokens = np.asarray(tokens)
    is_row_of_integers = tokens.ndim == 1 and tokens.dtype.kind in "iu"
    if not is_row_of_integers or not 0 < len(tokens) < 2**31:
        raise ValueError("a shard holds one row of whole numbers, fewer than 2**31")
    if tokens.min() < 0 or tokens.max() >= VOCABULARY:
        raise ValueError(f"token ids run from 0 to {VOCABULARY - 1}")
    with path.open("wb") as file:
        file.write(HEADER.pack(MAGIC, VERSION, len(tokens), b""))
        tokens.astype(TOKEN).tofile(file)


def read(path: Path, vocabulary: int = VOCABULARY) -> Any:
    """Return a shard's tokens. They are mapped and not copied, since a training set is several gigabytes."""
    token_count = _token_count(path)
    tokens = np.memmap(path, TOKEN, mode="r", offset=HEADER.size, shape=(token_count,))
    largest = int(tokens.max())
    if largest >= vocabulary:
        why = f"it holds the token {largest}, and the last is {vocabulary - 1}"
        if vocabulary == VOCABULARY:
            raise Damaged(path, why)
        raise UsageError(f"The shard {path} was not made by this tokenizer: {why}.")
    return tokens


def _token_count(path: Path) -> int:
    """Return the number of tokens in a shard, after checking all that can be checked without reading them."""
    try:
        with path.open("rb") as file:
            header = file.read(HEADER.size)
        token_bytes = path.stat().st_size - HEADER.size
    except OSError as error:
        raise UsageError(f"The shard {path} cannot be read: {error.strerror}.") from None
    if len(header) < HEADER.size:
        raise Damaged(path, f"it is shorter than the header of {HEADER.size} bytes")
    magic, version, token_count, padding = HEADER.unpack(header)
    if magic != MAGIC:
        raise Damaged(path, f"it does not start with the number {MAGIC}")
    if version != VERSION:
        raise Damaged(path, f"its version is {version}, not {VERSION}")
    if any(padding):
        raise Damaged(path, "its header does not end in zeros")
    if token_count < 1 or token_bytes != token_count * TOKEN.itemsize:
        raise Damaged(path, f"its header promises {token_count:,} tokens, but {token_bytes:,} bytes follow")
    return int(token_count)
