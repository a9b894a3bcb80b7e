"""Policies, which choose parents and decide which programs stay on the islands.

A policy holds only program ids, and does no I/O. `policy.py` has the class that they all extend.
"""

from evolve.core import plugins
from evolve.core.errors import UsageError
from evolve.core.records import Choice, IslandEvent
from evolve.islands.aide import Aide
from evolve.islands.baselines import Greedy, Sampling
from evolve.islands.elites import MapElites
from evolve.islands.funsearch import FunSearch
from evolve.islands.policy import Policy, Programs, Step, Traits
from evolve.islands.racing import Islands
from evolve.islands.uct import Uct

__all__ = [
    "POLICIES",
    "Aide",
    "Choice",
    "FunSearch",
    "Greedy",
    "IslandEvent",
    "Islands",
    "MapElites",
    "Policy",
    "Programs",
    "Sampling",
    "Step",
    "Traits",
    "Uct",
    "find_policy",
]

ENTRY_POINT_GROUP = "evolve.policies"

POLICIES: dict[str, type[Policy]] = {
    "islands": Islands,
    "sampling": Sampling,
    "greedy": Greedy,
    "funsearch": FunSearch,
    "aide": Aide,
    "uct": Uct,
    "map-elites": MapElites,
}


def find_policy(name: str | None) -> type[Policy]:
    """Return the class of a built-in policy or of a user's own. With no name, return the default."""
    found = plugins.find("policy", ENTRY_POINT_GROUP, name or "islands", POLICIES)
    if isinstance(found, type) and issubclass(found, Policy) and found.choose is not Policy.choose:
        return found
    raise UsageError(
        f"The policy {name} must be a subclass of evolve.islands.Policy "
        "with a method choose(self, attempt, rng)."
    )
