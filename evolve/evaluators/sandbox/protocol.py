"""What a scorer and its sandbox must agree on. A scorer imports only this, which keeps its start quick."""

from evolve.core.problem import Limits

# The requests that a scorer sends to a lane.
CANDIDATE = b"!"  # Start a candidate that answers calls.
LINKED = b"l"  # Start such a candidate, with a socket that leads to another sandbox.
COMMAND = b"c"  # Run a command.
DONE = b"."  # There are no more commands, so remove their folder.

# These are the descriptors of a confined process, after its three standard streams.
SCORER_FD = 3
LINK_FD = 4  # This leads from a linked candidate to the other sandbox, and from a command to its lane.

PROGRAM = 0  # This is the number of the program's own module among a candidate's objects.


def max_tasks(limits: Limits) -> int:
    """Return how many processes and threads a candidate may have in all."""
    return max(1024, 16 * limits.processes)
