"""The problem of making a repository faster, which `evolve new --from` writes.

`definition.py` puts the problem together. A child must pass the tests (`suite.py`) and do the seed's work
(`outputs.py`, `returns.py`), and it is timed beside the seed (`workloads.py`). `probing.py` finds out how a
repository can be checked. The files in `inside/` run in the sandbox, within the project's own processes.
"""

from evolve.speed.definition import speed_problem

__all__ = ["speed_problem"]
