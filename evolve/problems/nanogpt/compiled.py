"""The compile cache that training runs share, as the scorer keeps it.

Compiled code is code, so it is only given to a program that already trusts its maker. What the seed compiled
goes to every program. What any other program compiled goes only to later runs of that same program.
An archive is taken before its sandbox has seen a token or a trained weight, so it cannot carry either.
The scorer never opens an archive.
"""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from evolve import Context
from evolve.problems.nanogpt import corpus

LARGEST_ARCHIVE = 2**30  # An archive with more bytes than this is not kept.
MOST_BYTES = 8 * 2**30  # Beyond this total, the archives that have been unused for longest are removed.


class CompileCache:
    """The archives that one program may use. A cache that cannot be read or written only costs time."""

    def __init__(self, context: Context, settings: object) -> None:
        """`settings` is whatever else decides what is compiled, as data that JSON can hold."""
        self._context = context
        self._folder = corpus.home() / "compiled"
        self._seeds_file = self._file_of(context.original, settings)
        self._own_file = self._file_of(context.files, settings)

    def _file_of(self, program: Mapping[str, str], settings: object) -> Path:
        key = json.dumps([dict(self._context.original), dict(program), settings], sort_keys=True)
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"

    def archives(self) -> tuple[bytes, bytes]:
        """Return the archive from the seed and the program's own. One that does not exist is empty."""
        is_seed = self._own_file == self._seeds_file
        return b"" if is_seed else _read(self._seeds_file), _read(self._own_file)

    def collect(self, program: Any) -> None:
        """Keep what this sandbox has compiled. Call it only before the sandbox is given any data."""
        size = program.pack_cache()
        if type(size) is not int or not 0 < size <= LARGEST_ARCHIVE:
            return
        archive = self._context.share(size, np.uint8)
        program.copy_cache(archive)
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, unfinished = tempfile.mkstemp(dir=self._folder)
            with open(descriptor, "wb") as file:
                file.write(archive.data)
            os.replace(unfinished, self._own_file)
            self._make_room()

    def _make_room(self) -> None:
        statuses = {file: file.stat() for file in self._folder.iterdir()}
        total = 0
        for file in sorted(statuses, key=lambda file: statuses[file].st_mtime_ns, reverse=True):
            total += statuses[file].st_size
            if total > MOST_BYTES:
                file.unlink(missing_ok=True)


def _read(file: Path) -> bytes:
    """Return an archive, and mark it as used."""
    try:
        os.utime(file)
        return file.read_bytes()
    except OSError:
        return b""
    finally:
        # No score rests on this file, so a campaign must resume after it has changed or gone.
        sys.audit("evolve.unread", os.path.abspath(file))
