"""Score programs. The engine talks to scorer processes, and each scorer talks to a confined candidate.

- In the engine, `pool.py` hands evaluations to workers, and `worker.py` starts a worker's processes.
- `starter.py` forks those processes from two that have made their imports already.
- `messages.py` has all that the engine and a scorer say to each other, and `wire.py` encodes it.
- In a scorer process, `scorer.py` answers those messages, and `candidate.py` calls the program.
- `sandbox/` has the fork server, which starts each candidate and confines it.
- `cluster/` runs the same workers on the nodes of a Ray cluster.

Every scorer and fork server imports this package, so it imports nothing itself.
"""
