"""Tell whether two programs are the same code.

Campaigns store fingerprints, so nothing that goes into one may ever change, not even by a space.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from evolve.core.records import MAIN
from evolve.edits.braces import tokens
from evolve.edits.languages import is_code, is_python, language
from evolve.edits.pieces import pieces_of, shape_in_parts
from evolve.edits.syntax import naming_file

# In these languages a line break means no more than a space.
_FREE_FORM_LANGUAGES = ("c", "cpp", "cuda", "opencl", "glsl", "metal", "java", "rust")
# Line breaks do matter in a file that has a raw string, a text block or `__LINE__`.
_DEPENDS_ON_LAYOUT = re.compile(r'[Rr]#*"|"""|__LINE__')


def fingerprint(files: Mapping[str, str]) -> str:
    """Return a hash that is equal for programs that differ only in comments and layout."""
    has_several_files = len(files) > 1
    digest = hashlib.sha256()
    for name, source in sorted(files.items()):
        name_for_errors = name if has_several_files and name != MAIN else None
        with naming_file(name_for_errors):
            for text in _texts_to_hash(name, source, has_several_files):
                digest.update(text.encode())
    return digest.hexdigest()


def _texts_to_hash(name: str, source: str, has_several_files: bool) -> Iterator[str]:
    """Yield, in parts, the `repr` of a pair: the file's name, and a text that stands for what it does."""
    if has_several_files and is_code(name):
        yield repr((name, _file_digest(name, source)))
    elif not is_code(name) or not is_python(name):
        yield repr((name, _without_comments_or_layout(name, source)))
    else:
        # A shape has six times its file's size, so it is never put together. It is printable ASCII, of
        # which `repr` escapes only the backslash and the quote that it puts around the text.
        quotes = {mark for piece in pieces_of(source) for mark in piece.quotes}
        quote = '"' if quotes == {"'"} else "'"
        for index, part in enumerate(shape_in_parts(source)):
            yield " " if index else f"({name!r}, {quote}"
            yield part.replace("\\", "\\\\").replace(quote, "\\" + quote)
        yield f"{quote})"


@lru_cache(maxsize=1024)
def _file_digest(name: str, source: str) -> str:
    """Return a hash of one file's code. It is cached because a child has most of its parent's files."""
    content = _without_comments_or_layout(name, source)
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def _without_comments_or_layout(name: str, source: str) -> str:
    """Return a text that stands for what the file does, as far as its language is understood."""
    if not is_code(name):
        return source
    if is_python(name):
        return " ".join(shape_in_parts(source))
    if language(name).fence in _FREE_FORM_LANGUAGES and not _DEPENDS_ON_LAYOUT.search(source):
        return ascii(tokens(source))
    return _without_blank_or_comment_lines(source, language(name).comment)


def _without_blank_or_comment_lines(source: str, comment_format: str) -> str:
    """Remove only what surely has no effect: spaces at line ends, blank lines, and lines that are comments.

    A comment with no space after its sign stays, since it may be a directive. So does a comment in the form
    (* ... *), which need not reach to the end of its line.
    """
    sign_and_space, _, closing_sign = comment_format.partition("{}")
    kept = []
    for line in source.split("\n"):
        line = line.rstrip()
        is_comment = not closing_sign and line.lstrip().startswith(sign_and_space)
        if line and not is_comment:
            kept.append(line)
    return "\n".join(kept)
