"""Work out the figures of a written file again, and say which of them do not hold."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.text import clip, read_text
from evolve.writeup import latex, markdown
from evolve.writeup.assembling import Subject, charts
from evolve.writeup.document import Block, Figure, figures_in
from evolve.writeup.evidence import Evidence
from evolve.writeup.sections import PATCH_FILE, Sections

LARGEST_FILE = 16 * 2**20
LONGEST_QUOTE = 600


def check(subjects: Sequence[Subject], file: Path) -> dict[str, Any]:
    """Return what `evolve findings --check --json` prints."""
    text = read_text(file, "write-up", LARGEST_FILE)
    language = latex if file.suffix == ".tex" else markdown
    found = list(language.found_in(text))
    keys = {each.key for each in found if each.key}
    if not keys:
        raise UsageError(f"{file} has no figures to check; name a file that `evolve findings` wrote.")

    figures: dict[str, Figure] = {}
    attachments: dict[str, str] = {}
    with ExitStack() as stack:
        for subject in subjects:
            evidence = stack.enter_context(subject.look())
            sections = Sections(evidence)
            blocks: list[Block] = [*sections.paper(), *sections.pull_request()]
            figures |= figures_in(blocks) | _named(evidence, keys)
            attachments |= charts(blocks, language)
            if "patch" in keys:
                attachments[PATCH_FILE] = evidence.changes.patch()

    problems = []
    for line, key, written in found:
        figure = figures.get(key or "")
        if figure is None or not language.is_as_written(figure, written):
            now = figure and clip(figure.text, LONGEST_QUOTE)
            problems.append({"line": line, "key": key, "written": clip(written, LONGEST_QUOTE), "now": now})
    altered = [
        name for name, right in attachments.items() if name in text and _differs(file.parent / name, right)
    ]
    return {
        "holds": not problems and not altered,
        "figures": sum(bool(each.key) for each in found),
        "problems": problems,
        "altered_files": altered,
    }


def _named(evidence: Evidence, keys: set[str]) -> dict[str, Figure]:
    own_keys = [key.removeprefix(evidence.prefix) for key in keys if key.startswith(evidence.prefix)]
    return {figure.key: figure for figure in map(evidence.named, own_keys) if figure}


def _differs(path: Path, text: str) -> bool:
    """Return whether a chart or a patch is beside the file, and is not as it should be."""
    return path.is_file() and path.read_bytes().splitlines() != text.encode().splitlines()
