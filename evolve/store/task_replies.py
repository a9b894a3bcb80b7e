"""The task model's stored replies, which are looked up so that none is bought twice."""

from evolve.core.records import Reply
from evolve.store.reader import Reader
from evolve.store.writer import Store


def first(reader: Reader, key: str, after: int = 0) -> tuple[int, Reply] | None:
    """Return the earliest call that got a reply to the question with this key, and that reply.

    Only the calls whose ids are above `after` count.
    """
    sql = """SELECT id, reply, finish_reason FROM calls
        WHERE question = ? AND id > ? AND finish_reason IS NOT NULL ORDER BY id LIMIT 1"""
    row = reader.db.execute(sql, [key, after]).fetchone()
    if row is None:
        return None
    call, text, finish_reason = row
    return call, Reply(text, finish_reason)


def last_call_before_try(store: Store) -> int:
    """Return the id of the last call before the present try of a new scorer.

    The id is stored, so that a try which is cut short can go on with the replies that it has bought.
    """
    launch = store.launches()[-1]["id"]
    known = store.fact("last_call")
    if not known or known["launch"] != launch:
        known = {"launch": launch, "call": store.one("SELECT coalesce(max(id), 0) FROM calls")}
        store.set_facts(last_call=known)
    return int(known["call"])


def set_aside(store: Store, last_call: int) -> None:
    """See that no reply up to this call is looked up again. The calls and their costs stay."""
    sql = "UPDATE calls SET question = NULL, unused = NULL WHERE question IS NOT NULL AND id <= ?"
    with store.writing():
        store.db.execute(sql, [last_call])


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
