"""Take digests of the files that a problem's scores depend on, so that a change to one is noticed.

A scorer reports those files (see `tracking.py`), and the engine holds and stores their digests.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from evolve.core.errors import BadEdit, UsageError
from evolve.core.text import read_text
from evolve.core.walking import walk
from evolve.edits.fingerprints import fingerprint

LARGE = 2**28  # For a file of more bytes than this, its size and time of change stand in for its content.


def digest(path: Path) -> str:
    """Return a text that changes when this file or folder does, or "missing" if it cannot be read.

    Python files count as the same if they differ only in comments, layout or line ends.
    Campaigns store these digests, so every release must give the same ones.
    """
    try:
        return _folder_digest(path) if path.is_dir() else _file_digest(path)
    except OSError:
        return "missing"


def _folder_digest(folder: Path) -> str:
    """Return a digest of the names and contents of a folder's files.

    A candidate may read all of a folder that is granted to it, dot files too, so only bytecode is left out.
    """
    files = sorted(path for path in walk(folder) if path.is_file() and path.suffix != ".pyc")
    listing = [(str(file.relative_to(folder)), digest(file)) for file in files]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    if path.suffix == ".py":
        with suppress(BadEdit, UsageError):  # A file that cannot be parsed is compared by its bytes.
            return _code_digest(read_text(path, "module"))
    status = path.stat()
    if status.st_size > LARGE:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


# All the code is checked again for each new scorer process, and a seed folder may have a great deal of it.
@lru_cache(maxsize=4096)
def _code_digest(source: str) -> str:
    return fingerprint({"module.py": source})


def first_changed(digests: Mapping[str, str | None], folder: Path) -> Path | None:
    """Return the first file that no longer has its known digest, or None if all are unchanged.

    Names are relative to the problem's folder. A digest of None marks a file that the scorer writes.
    """
    for name, known in sorted(digests.items()):
        if known and digest(folder / name) != known:
            return folder / name
    return None
