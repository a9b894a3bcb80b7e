"""The contents of artifacts, which are stored once however many evaluations return them, and compressed.

As in an SQLite archive, `data` is compressed with zlib unless that would not make it smaller. The sqlite3
shell can therefore read it with `sqlar_uncompress(data, size)`.
"""

import hashlib
import zlib

from sqlite_utils import Database

# Anything larger is compressed at zlib's fastest level, since replies wait while the engine does this.
LARGE = 2**16  # bytes


def add_artifact(db: Database, evaluation: int, name: str, content: bytes) -> None:
    """Store an evaluation's artifact, in place of any that has the same name."""
    digest = hashlib.blake2b(content, digest_size=16).digest()
    known = db.execute("SELECT id FROM contents WHERE digest = ?", [digest]).fetchone()
    if known:
        number = known[0]
    else:
        level = zlib.Z_BEST_SPEED if len(content) > LARGE else zlib.Z_DEFAULT_COMPRESSION
        data = min(content, zlib.compress(content, level), key=len)
        sql = "INSERT INTO contents (digest, size, data) VALUES (?, ?, ?)"
        number = db.execute(sql, [digest, len(content), data]).lastrowid
    db.execute(
        "REPLACE INTO artifacts (evaluation, name, content) VALUES (?, ?, ?)", [evaluation, name, number]
    )


def unpacked(data: bytes, size: int) -> bytes:
    """Return the content that a row of `contents` holds."""
    return data if len(data) == size else zlib.decompress(data)
