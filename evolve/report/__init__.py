"""Ways to look at a campaign: one HTML file, the same pages served live, and a lineage as a git repository.

`site.py` says which pages there are. `run.py`, `whole_run.py` and `groups.py` build each page from a
template, along with the data that the scripts in `static/` draw. `packing.py` puts the pages in one file.
`server.py` serves them, and `controls.py` steers a campaign from its live page.
"""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from evolve.core.errors import Fault

__all__ = ["serve", "write"]

Runs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
PORT = 8765


def write(
    runs: Runs, out: str | os.PathLike[str] = "report.html", *, human_rate: float | None = None
) -> Path:
    """Write the report on campaigns or a bench as one offline file, and return its path."""
    _require("plotly", "pygments")
    from evolve.report import packing
    from evolve.report.site import Site

    site = Site(_as_list(runs), human_rate)
    path = Path(out).expanduser()
    packing.write(site, path)
    return path


def serve(runs: Runs = (), port: int = PORT, *, human_rate: float | None = None) -> None:
    """Serve the report's pages on this machine, and keep them up to date, until Ctrl-C.

    It prints their address, which holds a secret token.
    If no campaign is given, the pages show all that are in `runs/`.
    """
    _require("plotly", "pygments", "starlette", "uvicorn")
    from evolve.report import server
    from evolve.report.site import Site

    server.serve(Site(_as_list(runs) or None, human_rate), port)


def _as_list(runs: Runs) -> list[str | os.PathLike[str]]:
    return [runs] if isinstance(runs, str | os.PathLike) else list(runs)


def _require(*modules: str) -> None:
    """Raise a Fault that says what to install, if one of these optional modules is missing."""
    for module in modules:
        if not find_spec(module):
            raise Fault(f'Reports need {module}; install it with `pip install ".[report]"`.')
