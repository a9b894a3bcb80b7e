"""Fixtures: the files of a seed folder that a candidate finds beside its own, and must leave as they are.

They are copied once for each fork server. Each scratch folder is then an overlay on that copy, which costs
the same however many there are. Where there can be no overlay they are mounted or hard-linked one by one,
since a symbolic link would lead a script's imports away from the candidate's code.
"""

import os
import select
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evolve.evaluators.sandbox import libc

_LARGEST_COPY = 2**22  # A file with more bytes than this is data, for which a symbolic link will do.
_IN_MOVE_SELF = 0x800


def copy(seed_folder: Path, names: Iterable[str], destination: Path) -> None:
    """Copy the named files to `destination`, so that the user can go on working in the seed folder."""
    for name in names:
        source = seed_folder / name
        target = destination / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if _is_large(source):
            target.symlink_to(source)
        else:
            shutil.copy2(source, target, follow_symlinks=False)


def large_files(seed_folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the fixtures that are too large to copy, which a candidate reads where they are."""
    return [seed_folder / name for name in names if _is_large(seed_folder / name)]


def _is_large(file: Path) -> bool:
    return file.lstat().st_size > _LARGEST_COPY


def changed_under_overlay(original: Path, written: Path, seen: Path) -> Iterator[str]:
    """Yield the name of each fixture that was written, removed or moved, even if it was put back.

    `seen` is an overlay of `written` on `original`. Any such change leaves an entry in `written`, which
    cannot be taken away through the overlay. So only the folders in which something was written are read.
    """
    fixed_names = set(os.listdir(original))
    missing = fixed_names.difference(os.listdir(seen))
    yield from sorted(missing)
    for name in sorted(fixed_names.intersection(os.listdir(written)) - missing):
        if _is_real_folder(original / name) and _is_real_folder(written / name):
            for changed in changed_under_overlay(original / name, written / name, seen / name):
                yield f"{name}/{changed}"
        else:
            yield name


def _is_real_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


class Seal:
    """A seal on some files, which shows if one was written, removed or moved, even if it was put back."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self._folder = folder
        self._stamps = {name: self._stamp(name) for name in names}
        # A folder's own times cannot show that it was moved, since a build may write in it.
        # So inotify reports the moves of the subfolders that hold the files.
        self._inotify: int | None = None
        subfolders = {parent for name in self._stamps for parent in Path(name).parents[:-1]}
        if subfolders:
            with suppress(AttributeError):  # Only Linux has inotify.
                self._inotify = libc.call("inotify_init1", os.O_CLOEXEC)
                for subfolder in subfolders:
                    libc.call("inotify_add_watch", self._inotify, bytes(folder / subfolder), _IN_MOVE_SELF)

    def _stamp(self, name: str) -> tuple[int, int] | None:
        """Return the file's inode and the time of its last change, which no system call can set."""
        try:
            status = os.lstat(f"{self._folder}/{name}")
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    def changed_file(self) -> str | None:
        """Return the name of a file that has changed, or "a folder" if one was moved, or else None."""
        changed = next((name for name, stamp in self._stamps.items() if self._stamp(name) != stamp), None)
        folder_was_moved = self._folder_was_moved()
        if changed:
            return changed
        return "a folder" if folder_was_moved else None

    def _folder_was_moved(self) -> bool:
        if self._inotify is None:
            return False
        readable, _, _ = select.select([self._inotify], [], [], 0)
        return bool(readable)

    def close(self) -> None:
        if self._inotify is not None:
            os.close(self._inotify)
