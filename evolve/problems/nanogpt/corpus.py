"""Training and validation tokens, from a text or from a folder of shards. Only the scorer holds them."""

import codecs
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolve import UsageError
from evolve.problems.nanogpt import shards
from evolve.problems.nanogpt.tokenizer import Tokenizer

LARGEST_TEXT_MIB = 256  # More data than this belongs in shards.
TEXT_PARTS = 10  # A text is cut into this many parts, and the last is held out for validation.
FEWEST_ROWS = 8  # The validation tokens must fill this many rows.
SMALLEST_VOCABULARY = 3
LARGEST_VOCABULARY = 2**16 - 1
LONG_TOKEN = 8  # Few tokenizers put more characters than this in their average token.

# NumPy widens each index to eight bytes, so looking up a whole shard at once would take too much memory.
TOKENS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Corpus:
    """The tokens on which a model is trained and validated."""

    vocabulary: int  # This is the number of different tokens.
    training: list[Any]  # These arrays are the parts of one stream.
    validation: Any
    separator: int | None = None  # This token stands between documents, or between the lines of a text.
    tokens_per_byte: float | None = None  # This is for the tokens that are validated, if their text is known.

    @property
    def dtype(self) -> type:
        return np.uint16 if self.vocabulary <= 2**16 else np.uint32

    @property
    def training_length(self) -> int:
        return sum(len(part) for part in self.training)

    def own_ids(self) -> Any:
        return np.arange(self.vocabulary, dtype=self.dtype)

    def shuffled_ids(self, rng: np.random.Generator) -> Any:
        """Return a new id for each token. Only the separator keeps its own.

        That changes nothing for a model that learns, but it spoils weights that were made in advance.
        """
        ids = self.own_ids()
        moved = ids != self.separator
        ids[moved] = rng.permutation(ids[moved])
        return ids

    def write_training(self, ids: Any, out: Any) -> None:
        """Write the training stream into the array `out`, with each token replaced by its entry in `ids`."""
        start = 0
        for part in self.training:
            for offset in range(0, len(part), TOKENS_AT_ONCE):
                piece = part[offset : offset + TOKENS_AT_ONCE]
                out[start : start + len(piece)] = ids[piece]
                start += len(piece)


def home() -> Path:
    """Return the folder where `evolve fetch` puts data, and where a tier looks for it."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "evolve", "nanogpt")


def read_text(path: Path) -> str:
    """Read a text file. The result is the same whatever its byte order mark and its line ends are."""
    try:
        if path.stat().st_size > LARGEST_TEXT_MIB * 2**20:
            raise UsageError(
                f"The text {path} is larger than the limit of {LARGEST_TEXT_MIB} MiB; use a part."
            )
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"The text {path} cannot be read: {error.strerror}.") from None
    not_text = f"The file {path} is not UTF-8 text; save it as UTF-8."
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(not_text) from None
    if "\0" in text:
        raise UsageError(not_text)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def from_text(text: str, context: int, most: int, name: object = "text") -> Corpus:
    """Make a corpus with one token for each character, in which at most `most` predictions are validated.

    `context` is the number of tokens in a row, and `name` is what an error calls the text.
    """
    least = TEXT_PARTS * _fewest_tokens(context)
    if len(text) < least:
        raise UsageError(f"The text {name} has {len(text):,} characters, and this tier needs {least:,}.")
    code_points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    symbols = np.unique(code_points)
    if not SMALLEST_VOCABULARY <= len(symbols) <= LARGEST_VOCABULARY:
        raise UsageError(
            f"The text {name} must use from {SMALLEST_VOCABULARY} to {LARGEST_VOCABULARY:,} different "
            f"characters, not {len(symbols):,}."
        )
    token_of_code_point = np.zeros(int(symbols[-1]) + 1, np.uint16)
    token_of_code_point[symbols] = np.arange(len(symbols))
    tokens = token_of_code_point[code_points]
    split = len(tokens) * (TEXT_PARTS - 1) // TEXT_PARTS
    validation = tokens[split:][: most + 1]
    predictions = _predictions(validation, context)
    predicted_text = text[split + 1 : split + 1 + predictions]
    return Corpus(
        len(symbols),
        training=[tokens[:split]],
        validation=validation,
        separator=int(token_of_code_point[ord("\n")]) if "\n" in text else None,
        tokens_per_byte=predictions / len(predicted_text.encode()) if predictions else None,
    )


def from_tokenized_text(text: str, tokenizer: Tokenizer, context: int, most: int, name: object) -> Corpus:
    """Make a corpus from a text. It is split before it is encoded, so every tokenizer gets the same parts."""
    split = len(text) * (TEXT_PARTS - 1) // TEXT_PARTS
    least = _fewest_tokens(context)
    held_out = text[split:][: max(most + 1, LONG_TOKEN * least)]
    validation = tokenizer.tokens_of(held_out)
    if tokenizer.decode(validation.tolist()) != held_out:
        raise UsageError(
            f"The tokenizer {tokenizer.path} does not decode the text {name} to what it was, "
            "so bits per byte would be too low; use a tokenizer that loses nothing."
        )
    if len(validation) < least:
        raise UsageError(
            f"The last tenth of the text {name} gives {len(validation):,} tokens, and needs {least:,}."
        )
    training = [tokenizer.tokens_of_long_text(text[:split])]
    tokens_per_byte = _tokens_per_byte(validation, context, tokenizer, None)
    return Corpus(tokenizer.vocabulary, training, validation, tokens_per_byte=tokens_per_byte)


def from_shards(folder: Path, context: int, most: int, tokenizer: Tokenizer | None = None) -> Corpus:
    """Make a corpus from a folder of shards, in which at most `most` predictions are validated.

    If a tokenizer is given, the first validation token is taken to be the one that opens each document.
    """
    training_paths = sorted(folder.glob("[!.]*_train_*.bin"))
    validation_paths = sorted(folder.glob("[!.]*_val_*.bin"))
    if not training_paths or not validation_paths:
        raise UsageError(
            f"The folder {folder} needs shards named like fineweb_train_000001.bin and "
            "fineweb_val_000000.bin; `evolve fetch speedrun` gets them."
        )
    vocabulary = tokenizer.vocabulary if tokenizer else shards.VOCABULARY
    validation = np.array(shards.read(validation_paths[0], vocabulary)[: most + 1])
    training = [shards.read(path, vocabulary) for path in training_paths]
    least = _fewest_tokens(context)
    if sum(map(len, training)) < least or len(validation) < least:
        raise UsageError(f"The shards in {folder} need {least:,} tokens each for training and validation.")
    if not tokenizer:
        return Corpus(vocabulary, training, validation, shards.END_OF_TEXT)
    separator = int(validation[0])
    tokens_per_byte = _tokens_per_byte(validation, context, tokenizer, separator)
    return Corpus(vocabulary, training, validation, separator, tokens_per_byte)


def _tokens_per_byte(validation: Any, context: int, tokenizer: Tokenizer, separator: int | None) -> float:
    """Return the number of predictions over the bytes that they stand for. A separator stands for none."""

    def bytes_in(tokens: Any) -> int:
        return tokenizer.bytes_in(tokens[tokens != separator])

    predictions = _predictions(validation, context)
    # The first token is never predicted.
    predicted_bytes = bytes_in(validation[: predictions + 1]) - bytes_in(validation[:1])
    if predicted_bytes <= 0:
        raise UsageError(f"The tokenizer {tokenizer.path} decodes the validation tokens to no text.")
    return predictions / predicted_bytes


def _predictions(validation: Any, context: int) -> int:
    """Return the number of tokens that are predicted, which fill whole rows."""
    return (len(validation) - 1) // context * context


def _fewest_tokens(context: int) -> int:
    """Return the tokens that the fewest rows need. One more follows them, as the last row's last target."""
    return FEWEST_ROWS * context + 1
