"""What a scorer and its sandbox must agree on. A scorer imports only this, which keeps its start quick."""

from evolve.core.problem import Limits

# The requests that a scorer sends to a lane.
CANDIDATE = b"!"  # Start a candidate that answers calls.
COMMAND = b"c"  # Run a command.
DONE = b"."  # There are no more commands, so remove their folder.

PROGRAM = 0  # This is the number of the program's own module among a candidate's objects.


def max_tasks(limits: Limits) -> int:
    """Return how many processes and threads a candidate may have in all."""
    return max(1024, 16 * limits.processes)
