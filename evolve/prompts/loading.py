"""Find and fill in templates. A user's templates win over a problem's, and those win over evolve's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from evolve.core.errors import Fault, UsageError, unknown
from evolve.core.text import clip, read_text, size
from evolve.edits.blocks import editable_text
from evolve.prompts.listing import fenced
from evolve.prompts.results import brief_error

BUILT_IN_FOLDER = Path(__file__).parent / "templates"
SUFFIX = ".jinja"


class Templates:
    """The templates of one campaign."""

    def __init__(self, folders: Sequence[Path], needed: Sequence[str]) -> None:
        """Read the built-in templates and then those in `folders`. Each name in `needed` must be found."""
        needed_files = [name + SUFFIX for name in needed]
        sources = {file.name: read_text(file, "template") for file in BUILT_IN_FOLDER.iterdir()}
        for folder in folders:
            sources |= _read_folder(folder, known=[*sources, *needed_files])
        missing = [name for name in needed_files if name not in sources]
        if missing:
            raise UsageError(
                f"An operator needs the template {missing[0]}; put it in the folder given to --prompts."
            )
        self._jinja = jinja2.Environment(
            loader=jinja2.DictLoader(sources),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._jinja.filters |= {
            "fenced": fenced,
            "editable": editable_text,
            "clip": clip,
            "brief_error": brief_error,
            "number": _number,
            "size": size,
        }

    def render(self, name: str, values: dict[str, Any]) -> str:
        """Fill in a template. Raises Fault, with the template's name, if it has a mistake."""
        try:
            return self._jinja.get_template(name + SUFFIX).render(values).strip()
        except jinja2.TemplateSyntaxError as error:
            raise Fault(
                f"The template {error.name} is wrong on line {error.lineno}: {error.message}"
            ) from None
        except Exception as error:
            raise Fault(f"The template {name}{SUFFIX} cannot be filled in: {error}.") from None


def _read_folder(folder: Path, known: list[str]) -> dict[str, str]:
    """Return a folder's templates by file name. One that nothing would use is taken to be misspelt."""
    if not folder.is_dir():
        raise UsageError(f"The prompts folder {folder} does not exist.")
    found = {file.name: read_text(file, "template") for file in folder.glob(f"[!.]*{SUFFIX}")}
    if not found:
        raise UsageError(
            f"The prompts folder {folder} holds none of the templates {', '.join(sorted(set(known)))}."
        )
    for name in found.keys() - known:
        is_included_by_another = any(name in text for text in found.values())
        if not is_included_by_another:
            raise unknown("template", name, known)
    return found


def _number(value: float | None, digits: int = 10) -> str:
    return "unknown" if value is None else f"{value:.{digits}g}"
