"""A campaign's folder: finding it, making it, locking it, and opening its database."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from sqlite_utils import Database

from evolve.core.errors import Fault, UsageError
from evolve.store.schema import FORMAT, migrations

RUNS = Path("runs")
DATABASE = "campaign.db"
DRAFT = "campaign.new"  # The database has this name until it holds a whole campaign.
LOCK = ".lock"
GATE = ".lock-gate"
PICKLE = "problem.pickle"
SEED_VERDICTS = ".seed-verdicts.jsonl"  # This holds the calls that score the seed until the campaign exists.
# A launch that runs in the background has its output in the first of these, and its process id in the second.
LOG = "background.log"
PROCESS_ID = ".process-id"

_BUSY_SECONDS = 30  # A connection waits this long for a database that is busy.
_LOCK_RETRY_SECONDS = 0.001


class Busy(Fault):
    """Another process is writing to the campaign."""


def find(path: str | os.PathLike[str]) -> Path:
    """Return a campaign's folder, given the path of that folder or of its database."""
    folder = Path(path).expanduser().resolve()
    if folder.name == DATABASE:
        folder = folder.parent
    if not (folder / DATABASE).is_file():
        reason = f"it holds no {DATABASE}" if folder.is_dir() else "there is no such folder"
        raise UsageError(f"{path} is not a campaign: {reason}.")
    return folder


def claim(problem: str) -> Path:
    """Make a new folder in `runs/`, named after the problem and the time, and return it.

    If another campaign begins in the same second, a number is added to the name.
    """
    stem = _plain_name(problem) + time.strftime("-%Y%m%d-%H%M%S")
    folder = RUNS / stem
    count = 1
    with explained(folder, "made"):
        RUNS.mkdir(exist_ok=True)
        while True:
            try:
                folder.mkdir()
            except FileExistsError:
                count += 1
                folder = RUNS / f"{stem}-{count}"
            else:
                return folder.absolute()


def seed_verdicts(out: Path | None, problem: str) -> Path:
    """Return where a new campaign keeps the calls that score its seed until its database exists."""
    path = out / SEED_VERDICTS if out else RUNS / f".{_plain_name(problem)}{SEED_VERDICTS}"
    with explained(path.parent, "made"):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _plain_name(problem: str) -> str:
    """Return a problem's name in a form that can be part of a file's name."""
    return re.sub(r"[^\w.-]+", "-", problem)


def check_unused(folder: Path) -> None:
    """Refuse a folder for a new campaign if it holds more than what a killed start leaves behind."""
    if (folder / DATABASE).exists():
        raise UsageError(f"{folder} holds a campaign; go on with `evolve resume`, or choose another --out.")
    leftovers = (DRAFT, LOCK, PICKLE, SEED_VERDICTS, LOG, PROCESS_ID)
    if folder.is_file() or any(not entry.name.startswith(leftovers) for entry in folder.glob("*")):
        raise UsageError(f"{folder} is not an empty folder; choose another --out.")


def lock(folder: Path) -> IO[bytes]:
    """Take the folder's lock for writing, and return the file that holds it.

    The lock is held until that file is closed or the process ends, however it ends.
    """
    file = (folder / LOCK).open("a+b")
    while not _try_lock(file, fcntl.LOCK_EX):
        # A writer holds the lock exclusively, while `is_locked` shares it for an instant. So if the lock can
        # be shared, only a reader was in the way, and that is no reason to fail.
        if not _try_lock(file, fcntl.LOCK_SH):
            file.close()
            raise Busy(f"Another process is writing to the campaign {folder}; wait for it or stop it.")
        fcntl.flock(file, fcntl.LOCK_UN)
        time.sleep(_LOCK_RETRY_SECONDS)
    return file


@contextmanager
def gate(folder: Path) -> Iterator[None]:
    """Wait at the gate that stands before the folder's lock, and hold it for the length of a `with` block.

    Whoever wants the lock for only a moment holds the gate all that time. Others then wait for that moment
    to pass, instead of taking it for a running campaign.
    """
    with (folder / GATE).open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(folder: Path) -> bool:
    """Return whether a launch holds the folder's lock. This changes no file, and makes no writer fail."""
    try:
        with ExitStack() as stack:
            with suppress(FileNotFoundError):
                fcntl.flock(stack.enter_context((folder / GATE).open("rb")), fcntl.LOCK_SH)
            file = stack.enter_context((folder / LOCK).open("rb"))
            return not _try_lock(file, fcntl.LOCK_SH)
    except OSError:  # A copy of a campaign may lack the file, or lie on a disk that has no locks.
        return False


def _try_lock(file: IO[bytes], kind: int) -> bool:
    """Lock a file if that needs no waiting, and return whether it is now locked."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def connect(file: Path, mode: str) -> Database:
    """Open a campaign's database, and migrate it to the present format.

    `mode` is SQLite's: "ro" to read, "rw" to write as well, and "rwc" to create the file.
    """
    # A reader of a WAL database makes files beside it, unless it is told that nothing can change.
    immutable = mode == "ro" and not os.access(file.parent, os.W_OK) and not Path(f"{file}-wal").exists()
    address = f"{file.as_uri()}?mode={mode}&immutable={immutable:d}"
    db = Database(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS), execute_plugins=False)
    stored_format = db.execute("PRAGMA user_version").fetchone()[0]
    if stored_format > FORMAT:
        db.close()
        raise Fault(
            f"{file} has format {stored_format}, and this release reads up to {FORMAT}; upgrade evolve."
        )
    if stored_format == 0 and mode != "rwc":
        db.close()
        raise Fault(f"{file} is not a campaign database.")
    if stored_format < FORMAT:
        if mode == "ro":  # A reader must change nothing, so it migrates a copy.
            db = _temporary_copy(db)
        migrations.apply(db)
        if mode == "rw":
            # This hands the room that a migration has freed back to the disk. It can wait if that is full.
            with suppress(sqlite3.OperationalError):
                db.vacuum()
    return db


def _temporary_copy(db: Database) -> Database:
    """Close a database, and return a copy of it that SQLite deletes when the copy is closed."""
    copy = sqlite3.connect("")
    with closing(db.conn) as original:
        original.backup(copy)
    return Database(copy, execute_plugins=False)


@contextmanager
def explained(folder: Path, verb: str) -> Iterator[None]:
    """Turn a full disk or a damaged file into a Fault that says "The campaign ... cannot be `verb`".

    A mistake in evolve's own SQL keeps its traceback.
    """
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError) or code == "SQLITE_ERROR":
            raise
        cause = getattr(error, "strerror", None) or error
        is_damaged = code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
        remedy = "restore it from a copy" if is_damaged else "see that the disk has room and is writable"
        raise Fault(f"The campaign {folder} cannot be {verb} ({cause}); {remedy}, then try again.") from None


def replace_file(path: Path, text: str | bytes) -> None:
    """Write a file in such a way that a reader sees the old text or the new, and never a part of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(text.encode() if isinstance(text, str) else text)
    draft.replace(path)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk. It may have been removed meanwhile."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
