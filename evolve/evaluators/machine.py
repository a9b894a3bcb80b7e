"""Find out what a candidate has to work with on this machine, so that prompts can say so."""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from evolve.core.problem import Limits
from evolve.core.records import Machine
from evolve.evaluators.sandbox.roots import libraries

# Only these libraries are named. A list of all that is installed would be long, and mostly of no use.
_USEFUL_LIBRARIES = {
    *("numpy", "scipy", "numba", "sympy", "mpmath", "gmpy2", "networkx", "shapely", "sortedcontainers"),
    *("cvxpy", "highspy", "ortools", "pulp", "python_sat", "z3_solver", "cma"),
    *("pandas", "polars", "scikit_learn", "statsmodels", "xgboost", "lightgbm", "catboost"),
    *("torch", "triton", "jax", "optax", "tensorflow", "cupy"),
}
_COMPILERS = ("cc", "c++", "clang", "gfortran", "rustc", "go")
_FOLDERS_OF_COMPILERS = "/usr/bin:/bin"  # A candidate cannot read one that lies in a user's home.
_INSTALLED = re.compile(r"(?P<name>\w+)-(?P<version>\d+(\.\d+)?).*\.dist-info")


def describe_machine(limits: Limits, has_own_tools: bool) -> Machine:
    """Describe the machine of this scorer process, whose environment gives a worker's share of the cores.

    `has_own_tools` says that the program runs with its project's interpreter and compilers, and not ours.
    """
    threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    cores = max(1, int(threads)) if threads.isdecimal() else 1
    if has_own_tools:
        return Machine(cores, limits.memory)
    return Machine(
        cores,
        limits.memory,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        libraries=_useful_libraries(),
        compilers=[name for name in _COMPILERS if shutil.which(name, path=_FOLDERS_OF_COMPILERS)],
    )


def _useful_libraries() -> list[str]:
    """Return the name and version of each useful library in the folders that a candidate may read."""
    versions: dict[str, str] = {}
    for folder in libraries():
        versions = _useful_versions_in(folder) | versions
    return [f"{name} {version}" for name, version in sorted(versions.items())]


@cache
def _useful_versions_in(folder: Path) -> dict[str, str]:
    versions: dict[str, str] = {}
    for entry in os.listdir(folder):
        installed = _INSTALLED.fullmatch(entry.lower())
        if installed and installed["name"] in _USEFUL_LIBRARIES:
            versions.setdefault(installed["name"].replace("_", "-"), installed["version"])
    return versions
