"""Carry out a person's commands in the store. No program runs here, and no policy is asked."""

from collections.abc import Mapping

from evolve.core.records import HUMAN, SEED, Choice
from evolve.edits import fingerprint
from evolve.search.steering import standing
from evolve.store import Store, inbox, steering
from evolve.store.inbox import Command


def obey(store: Store) -> list[Command]:
    """Carry out the commands in the inbox, and return those that had not been carried out before.

    Each then leaves the inbox, which tells its sender that it has taken effect.
    """
    waiting = inbox.waiting(store.folder)
    if not waiting:
        return []
    new = [command for command in waiting if _is_due(store, command)]
    with store.writing():
        for command in new:
            _carry_out(store, command)
    store.sync()
    store.write_best()
    for command in waiting:
        inbox.remove(store.folder, command)
    return new


def _is_due(store: Store, command: Command) -> bool:
    if command.kind == "pause" and command.sent < store.launches()[-1]["started"]:
        return False  # It was meant for a launch that has ended.
    return steering.event_with(store, command.token) is None


def _carry_out(store: Store, command: Command) -> None:
    program = command.program
    attempt = None
    if command.files is not None:
        attempt, program = begin_given(store, HUMAN, command.files, parent=command.program or SEED)
    steering.add_event(
        store,
        command.token,
        command.kind,
        time=command.sent,
        text=command.text,
        program=program,
        attempt=attempt,
        hint=command.hint,
        hours=command.hours,
    )
    if command.kind in ("ban", "unban"):
        standing.apply_bans(store)


def begin_given(
    store: Store, operator: str, bundle: Mapping[str, str], parent: int, island: int = 0
) -> tuple[int, int]:
    """Store a program that the search did not make, as an attempt that waits to be scored.

    Return the ids of the attempt and of the program.
    """
    attempt = store.next_attempt()
    with store.writing():
        store.begin_attempt(attempt, Choice(island, (parent,)), operator, None)
        return attempt, store.add_program(bundle, fingerprint(bundle), attempt)
