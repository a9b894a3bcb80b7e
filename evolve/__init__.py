"""Evolve programs with a language model, and get results that are real."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolve.core.errors import Fault, Interrupted, UsageError
from evolve.core.problem import Context, Crashed, Invalid, Limits, Problem, Stage, as_object

if TYPE_CHECKING:
    from evolve.analysis.campaign import Campaign
    from evolve.api import ablate, load, resume, revalidate, run
    from evolve.steering import add, ban, hint, hints, pause, unban, withdraw
    from evolve.studies.bench import bench
    from evolve.writeup import check_findings, findings

__all__ = [
    "Campaign",
    "Context",
    "Crashed",
    "Fault",
    "Interrupted",
    "Invalid",
    "Limits",
    "Problem",
    "Stage",
    "UsageError",
    "ablate",
    "add",
    "as_object",
    "ban",
    "bench",
    "check_findings",
    "findings",
    "hint",
    "hints",
    "load",
    "pause",
    "resume",
    "revalidate",
    "run",
    "unban",
    "withdraw",
]

# Scorers and fork servers import this package too, and must not pay for loading the engine. So these
# names are imported from their modules only when they are first used.
_LAZY_NAMES = {
    "run": "evolve.api",
    "resume": "evolve.api",
    "load": "evolve.api",
    "revalidate": "evolve.api",
    "ablate": "evolve.api",
    "Campaign": "evolve.analysis.campaign",
    "bench": "evolve.studies.bench",
    "findings": "evolve.writeup",
    "check_findings": "evolve.writeup",
    **dict.fromkeys(("hint", "hints", "withdraw", "add", "ban", "unban", "pause"), "evolve.steering"),
}
_LAZY_MODULES = ("stats", "models", "report", "judges", "reviewing")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"evolve.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(_LAZY_NAMES[name]), name)
    raise AttributeError(f"module 'evolve' has no attribute {name!r}")
