"""Fill in the templates, and build the shell, which is the HTML document around a page and its scripts."""

import base64
import hashlib
import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from evolve.core import text

HERE = Path(__file__).parent
# The scripts in `static/` are joined in this order, and each may call the functions of any other.
SCRIPTS = (
    "dom",
    "diff",
    "morph",
    "source",
    "code",
    "charts",
    "curve",
    "hybrid",
    "tree",
    "comparison",
    "agent",
    "inspector",
    "list",
    "controls",
    "run",
    "main",
)
# Plotly spends most of its start on registering maps, 3D charts and the like, in the call that this matches.
# Its core has all that the report draws, so that call is emptied.
_REGISTER_OTHER_CHARTS = re.compile(r"\.register\(\[(?:[\w$]+\(\),?){30,}\]\)")

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "figure": text.number,
    "dollars": text.dollars,
    "duration": text.duration,
    "commas": "{:,}".format,
}


def render(template: str, /, **values: Any) -> str:
    """Return the HTML of a template, with every text among the values escaped."""
    return _templates.get_template(template).render(values)


def json_bytes(data: Any) -> bytes:
    """Return data as compact JSON that a browser can parse."""
    return text.strict_json(data, separators=(",", ":")).encode()


@cache
def _scripts() -> list[str]:
    """Return the text of the page's two scripts: Plotly, and then our own files joined into one."""
    plotly = (files("plotly") / "package_data/plotly.min.js").read_text("utf-8")
    plotly_core = _REGISTER_OTHER_CHARTS.sub(".register([])", plotly)
    ours = "\n".join((HERE / f"static/{name}.js").read_text("utf-8") for name in SCRIPTS)
    return [plotly_core, f'"use strict";{{{ours}}}']


def content_security_policy(live: bool) -> str:
    """Return the rules under which a browser runs only our two scripts, and loads nothing from elsewhere.

    Inline styles are allowed because Plotly writes them. The other rules keep them from fetching anything.
    """
    allowed_scripts = " ".join(_script_hash(script) for script in _scripts())
    rules = [
        "default-src 'none'",
        f"script-src {allowed_scripts}",
        "style-src 'unsafe-inline'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if live:
        rules.append("connect-src 'self'")
    return "; ".join(rules)


def _script_hash(script: str) -> str:
    digest = hashlib.sha256(script.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def shell(
    first_page: str = "", packs: Mapping[str, str] | None = None, early_packs: Collection[str] = ()
) -> str:
    """Return the whole HTML document. Without `packs` it is live, and asks the server for its data.

    `first_page` is the HTML of the opening page, which can be read even where scripts do not run.
    `early_packs` names the packs that the opening page needs, which are put before the scripts.
    """
    return render(
        "shell.html",
        policy=content_security_policy(live=not packs),
        style=(HERE / "static/style.css").read_text("utf-8"),
        scripts=_scripts(),
        first_page=first_page,
        packs=packs or {},
        early_packs=early_packs,
    )
