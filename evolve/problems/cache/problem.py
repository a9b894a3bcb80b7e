"""Evolve a cache's eviction policy. The scorer keeps the cache, and reveals one request at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolve import Invalid, Problem, UsageError
from evolve.problems.cache import traces

DESCRIPTION = """\
Write the eviction policy of a cache that holds `capacity` keys of equal size.

`Policy(capacity)` is made once for each trace of requests. Each request then calls one of its methods:

- `hit(key)`, if the key is in the cache. It returns nothing.
- `miss(key, full)`, if it is not. The key enters the cache. If `full` is true, one key must leave, and `miss`
  returns it. That is any key in the cache, or the new key itself, which is then not kept.

A key is a random whole number, which says nothing about its popularity. The score is the percentage of
requests that hit, averaged over traces of several kinds. The winner is also scored on other kinds, so the
policy should adapt to what it sees. Keep each call to a few microseconds."""

WHOLE_NUMBER = int | np.integer
SMALLEST_CAPACITY = 10
SECONDS_PER_REQUEST = 5e-4  # The timeout leaves this much for each, which is enough on a busy machine.


def hit_rate(policy: Any, trace: Sequence[int], capacity: int) -> float:
    """Return the percentage of the trace's requests that hit."""
    cached: set[int] = set()
    hits = 0
    for key in trace:
        if key in cached:
            hits += 1
            policy.hit(key)
            continue
        is_full = len(cached) == capacity
        cached.add(key)
        victim = policy.miss(key, is_full)
        if is_full:
            if not isinstance(victim, WHOLE_NUMBER) or victim not in cached:
                raise Invalid(
                    f"miss must return a key that is in the cache, or the new key, not {victim!r:.80}"
                )
            cached.remove(int(victim))
    return 100 * hits / len(trace)


def problem(requests: int = 120_000, capacity: int = 300) -> Problem:
    """Return the problem. The requests of one evaluation are shared evenly among its traces."""
    if capacity < SMALLEST_CAPACITY or requests < len(traces.SEARCHED) * capacity:
        raise UsageError(
            f"The parameter capacity must be {SMALLEST_CAPACITY} or more, "
            f"and requests at least {len(traces.SEARCHED)} times that."
        )

    def measure(
        candidate: Any, rng: np.random.Generator, kinds: Sequence[traces.Generator]
    ) -> dict[str, Any]:
        rates = {}
        for generate in kinds:
            trace = traces.disguised(rng, generate(rng, requests // len(kinds), capacity))
            rates[generate.__name__] = hit_rate(candidate.Policy(capacity), trace, capacity)
        lines = [f"{rates[kind.__name__]:.1f}% on `{kind.__name__}`. {kind.__doc__}" for kind in kinds]
        return {"score": np.mean(list(rates.values())), "tests": rates, "feedback": "\n".join(lines)}

    return Problem(
        DESCRIPTION,
        seed="seed.py",
        score=lambda candidate, rng: measure(candidate, rng, traces.SEARCHED),
        holdout=lambda candidate, rng: measure(candidate, rng, traces.HELD_OUT),
        timeout=max(60, requests * SECONDS_PER_REQUEST),
        version=1,
    )
