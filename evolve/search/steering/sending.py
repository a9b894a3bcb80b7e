"""Hand a person's command to the campaign's one writer, or become that writer for a moment."""

import time
from collections.abc import Callable
from pathlib import Path

from evolve.search.steering import commands
from evolve.store import Store, inbox
from evolve.store.inbox import Command

# A writer that is still starting, or is busy with a study, is waited for this long. The command stays in the
# inbox after that, and is carried out as soon as the writer is free.
PATIENCE_SECONDS = 10.0
_POLL_SECONDS = 0.02


def deliver(folder: Path, command: Command, say: Callable[[str], None]) -> None:
    """Put a command on the disk, and wait for it to take effect. `say` is told if a file is renamed."""
    inbox.send(folder, command)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while inbox.is_waiting(folder, command) and time.monotonic() < deadline:
        with Store.borrow(folder) as store:
            if store:
                store.say = say
                commands.obey(store)
                return
        time.sleep(_POLL_SECONDS)
