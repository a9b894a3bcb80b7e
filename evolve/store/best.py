"""The folder `best/`, which holds the best program, its artifacts and its patch as plain files."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from evolve.core.records import SEED
from evolve.edits.patches import patch
from evolve.store import keeping
from evolve.store.reader import Reader

PATCH = "changes.patch"
# An artifact's name may come from a candidate, so only a plain name is allowed to become a file's name.
_PLAIN_NAME = re.compile(r"\w[\w. -]{,100}")


class BestFolder:
    """Keeps `best/` up to date as the leader changes, without losing anything that the user put there."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._folder = reader.folder / "best"
        self._written_program: int | None = None
        self._written_files: Mapping[str, bytes] = {}

    def mark_stale(self) -> None:
        """Make the next `write` write the folder again, even if the best program is the same."""
        self._written_program = None

    def write(self, say: Callable[[str], None]) -> None:
        """Write the best program's files, and remove those that only an earlier leader had."""
        best = self._reader.best()
        if best == self._written_program:
            return
        files = self._files(best, self._reader.scorer_version)
        for name in self._earlier_names() - files.keys():
            self._remove(name)
        keeping.write_files(self._folder, files, self._is_ours, say)
        self._written_program = best
        self._written_files = files

    def _earlier_names(self) -> set[str]:
        """Return the names of the files that the previous leader may have left."""
        if self._written_files:
            return set(self._written_files)
        names: set[str] = set()
        for program, version in self._reader.all_leaders()[-2:]:
            names.update(self._files(program, version))
        return names

    def _remove(self, name: str) -> None:
        """Remove a file that an earlier leader left, unless the user has changed it."""
        present = keeping.content_of(self._folder / name)
        if present is None or not self._is_ours(name, present):
            return
        (self._folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # A folder that holds other files cannot be removed, and should stay.
            for folder in Path(name).parents[:-1]:
                (self._folder / folder).rmdir()

    def _is_ours(self, name: str, content: bytes) -> bool:
        """Return whether any leader so far had a file with this name and this content.

        The answer comes from the database. A separate list of written files could be left out of date by a
        kill.
        """
        if self._written_files.get(name) == content:
            return True
        leaders = reversed(self._reader.all_leaders())
        return any(self._files(program, version).get(name) == content for program, version in leaders)

    def _files(self, program: int, version: int) -> Mapping[str, bytes]:
        """Return all that the folder holds while this program is the best under this scorer, by file name."""
        reader = self._reader
        sources = reader.program(program).files
        taken_names = {name.partition("/")[0].casefold() for name in sources} | {PATCH}
        files = {}
        for name, data in reader.artifacts(program, version).items():
            if _PLAIN_NAME.fullmatch(name) and name.casefold() not in taken_names:
                files[name] = data
        for name, source in sources.items():
            files[name] = source.encode()
        changes = patch(reader.fact("original"), reader.program(SEED).files, sources)
        if changes:
            files[PATCH] = changes.encode()
        return files
