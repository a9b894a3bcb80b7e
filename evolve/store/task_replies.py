"""The task model's stored replies, which are looked up so that none is bought twice."""

from evolve.core.records import Reply
from evolve.store.reader import Reader
from evolve.store.writer import Store


def first(reader: Reader, key: str) -> tuple[int, Reply] | None:
    """Return the earliest call that got a reply to the question with this key, and that reply."""
    sql = """SELECT id, reply, finish_reason FROM calls
        WHERE question = ? AND finish_reason IS NOT NULL ORDER BY id LIMIT 1"""
    row = reader.db.execute(sql, [key]).fetchone()
    if row is None:
        return None
    call, text, finish_reason = row
    return call, Reply(text, finish_reason)


def first_reply(reader: Reader, key: str) -> Reply | None:
    """Return the earliest reply to the question with this key, if it has one."""
    found = first(reader, key)
    return found[1] if found else None


def set_all_aside(store: Store) -> None:
    """See that no reply so far is looked up again. The calls and their costs stay."""
    with store.writing():
        store.db.execute("UPDATE calls SET question = NULL, unused = NULL WHERE question IS NOT NULL")


def unused(reader: Reader) -> list[tuple[int, str, Reply]]:
    """Return the call, the question's key and the reply, for each reply that no evaluation has used."""
    sql = """SELECT id, question, reply, finish_reason FROM calls
        WHERE unused AND question IS NOT NULL AND finish_reason IS NOT NULL ORDER BY id"""
    return [(call, key, Reply(text, reason)) for call, key, text, reason in reader.db.execute(sql)]


def dearest_attempt(reader: Reader) -> float:
    """Return the most dollars that the task model was paid for scoring the child of one attempt."""
    sql = """SELECT coalesce(max(usd), 0) FROM (
        SELECT total(cost_usd) AS usd FROM calls WHERE purpose = 'task' AND attempt IN (
            SELECT id FROM attempts WHERE operator != 'agent'
        ) GROUP BY attempt
    )"""
    return float(reader.one(sql))
