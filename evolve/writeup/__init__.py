"""Write campaigns up so that every figure can be traced, as `evolve findings` does.

`evidence.py` and `changes.py` work out the figures, and `sections.py` arranges them as the blocks of
`document.py`, which `markdown.py` and `latex.py` set. `author.py` has a model add prose, of which `prose.py`
refuses what is not borne out. `experiments.py` is the only part that measures anything.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evolve import report
from evolve.analysis.campaign import Campaign
from evolve.core.errors import Fault, UsageError, unknown
from evolve.core.text import read_text, redactor, storable
from evolve.report.site import Site
from evolve.reviewing.asking import Asker, run_with_asker
from evolve.search.control import Control
from evolve.search.event_loop import drive
from evolve.writeup import checking
from evolve.writeup.assembling import FORMATS, REVIEW_FILE, Credits, Subject, files_of
from evolve.writeup.author import Author
from evolve.writeup.evidence import REPORT_FILE
from evolve.writeup.experiments import Experiments
from evolve.writeup.sections import PATCH_FILE

Location = str | os.PathLike[str]
REPLIES_FILE = "replies.jsonl"


def findings(
    runs: Location | Iterable[Location],
    out: Location = "findings",
    *,
    format: str = "markdown",
    experiments: bool | None = None,
    repeats: int | None = None,
    workers: int | None = None,
    problem: str | Path | None = None,
    references: Location | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Write campaigns up in the folder `out`, and return what `evolve findings --json` prints.

    The settings are those for asking a model, such as `model`, `judge` and `max_cost`.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    subjects = _subjects(runs)
    if format == "pr":
        _require_patch(subjects)
    given = {name: value for name, value in settings.items() if value not in (None, [], ())}
    cited = read_text(Path(references).expanduser(), "list of references") if references else ""
    folder = Path(out).expanduser()
    main_file = folder / FORMATS[format][0]
    if not overwrite:
        _require_room(main_file)
    _write(folder, {})

    async def work(control: Control, asker: Asker | None = None) -> dict[str, Any]:
        names = [asker.model_name("model"), asker.model_name("judge")] if asker else [None, None]
        for subject in subjects:
            lab = Experiments(subject.campaign, experiments, repeats, workers, problem, control)
            await lab.undo_each()
            if asker:
                subject.work = await Author(asker, lab, subject.look).write()
        return {"model": names[0], "reviewer": names[1], "cost": None, "replies": None}

    if given:
        result = run_with_asker(
            lambda asker: work(asker.control, asker), main_file, folder / REPLIES_FILE, quiet, given
        )
    else:
        result = drive(work, quiet)

    credits = Credits(
        result["model"], result["reviewer"], [line for line in cited.split("\n") if line.strip()]
    )
    files = files_of(subjects, format, credits)
    _write(folder, files)
    names = list(files)
    notes = [note for subject in subjects for note in subject.work.notes]
    try:
        report.write([subject.campaign for subject in subjects], folder / REPORT_FILE)
        names.append(REPORT_FILE)
    except Fault as fault:
        notes.append(f"The links lead to a report that could not be written. {fault}")
    return result | {
        "path": str(main_file),
        "files": names,
        "campaigns": [_described(subject) for subject in subjects],
        "notes": notes,
    }


def check_findings(runs: Location | Iterable[Location], file: Location) -> dict[str, Any]:
    """Work out every figure of a write-up again, and return what `evolve findings --check --json` prints."""
    return checking.check(_subjects(runs), Path(file).expanduser())


def _subjects(runs: Location | Iterable[Location]) -> list[Subject]:
    given = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    pages = Site([Campaign.at(run) for run in given]).pages()
    campaigns = {name: page for name, page in pages.items() if isinstance(page, Campaign)}
    return [
        Subject(campaign, name, f"run{number}/" if len(campaigns) > 1 else "")
        for number, (name, campaign) in enumerate(campaigns.items(), 1)
    ]


def _require_patch(subjects: Sequence[Subject]) -> None:
    if len(subjects) > 1:
        raise UsageError("A pull request has one patch, so --format pr takes one campaign.")
    with subjects[0].look() as evidence:
        if not evidence.changes.by_number:
            raise UsageError("The best program has the seed's code, so there is no patch for a pull request.")


def _require_room(main_file: Path) -> None:
    """Refuse to write over a file. Write-ups in different formats may share a folder, and the files in it."""
    folder = main_file.parent
    at_risk = [main_file]
    if not any((folder / name).exists() for name, _ in FORMATS.values()):
        at_risk += [folder / REPORT_FILE, folder / PATCH_FILE, folder / REVIEW_FILE]
        at_risk += [*folder.glob("*progress.svg"), *folder.glob("*progress.tex")]
    for path in at_risk:
        if path.exists():
            raise UsageError(f"{path} exists already; choose another folder, or give --overwrite.")


def _write(folder: Path, files: Mapping[str, str]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_bytes(storable(redactor()(text)).encode())
    except OSError as error:
        raise Fault(f"The folder {folder} cannot be written: {error.strerror}.") from None


def _described(subject: Subject) -> dict[str, Any]:
    work = subject.work
    with subject.look() as evidence:
        explanations = [
            {"changes": each.changes, "mark": evidence.changes.test(each.changes)[0]}
            for each in work.prose.explanations
        ]
    return {
        "path": str(subject.campaign.path),
        "explanations": explanations,
        "ideas": [idea.title for idea in work.prose.ideas],
        "refusals": work.refusals,
        "rating": work.rating,
        "revised": work.is_revised,
    }
