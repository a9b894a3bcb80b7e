"""Read the programs that a campaign starts from.

A seed is the problem's own program, or else what `--program` names: a file, a folder or an earlier campaign.
"""

import filecmp
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evolve.core.errors import UsageError
from evolve.core.records import INHERITED, MAIN, Spec, source_of
from evolve.core.text import read_text
from evolve.edits import check_markers, paths
from evolve.edits.languages import is_code
from evolve.evaluators.pool import Pool
from evolve.evaluators.repository import listing
from evolve.tasks.discovery import format_of

if TYPE_CHECKING:
    from evolve.store import Reader

# A bundle holds a program's files by name, and perhaps the construction that the program starts from.
Bundle = Mapping[str, str]
# This is not imported from the store, because `evolve check` runs without the store's libraries.
_DATABASE = "campaign.db"


@contextmanager
def campaign_at(path: Path | None) -> Iterator["Reader | None"]:
    """Open the campaign at this path for reading, or give None if the path is not a campaign's."""
    if path is None or not _is_campaign(path):
        yield None
        return
    from evolve.store import Reader
    from evolve.store import folder as folders

    with folders.explained(path, "read"), Reader(folders.find(path)) as reader:
        yield reader


def first_file_text(programs: Sequence[Path]) -> str | None:
    """Return the text of the first of these programs that is a single file, if any is.

    A pool takes that text in place of the problem's own seed file, which then need not exist. Every
    file is read, so that a path that is missing is refused now.
    """
    texts = [read_text(path, "program") for path in programs if not (path.is_dir() or _is_campaign(path))]
    return texts[0] if texts else None


def read(path: Path | None, pool: Pool) -> Bundle:
    """Return the program at `path`, by default the problem's seed. Files that it lacks are the seed's."""
    seed_files = pool.spec.seed_files
    if path is None:
        given = dict(seed_files)
        path = pool.seed_path
    elif _is_campaign(path):
        given = _from_campaign(path, pool)
    elif path.is_dir():
        given = _from_folder(path, pool)
    else:
        given = {name_in_program(path, seed_files): read_text(path, "program")}
    if seed_files.keys().isdisjoint(given):
        raise UsageError(f"{path} holds no file of this problem's program, such as {next(iter(seed_files))}.")
    for name, text in files_in(given).items():
        check_markers(text, str(path / name if path.is_dir() else path))
    return {**seed_files, **given}


def files_in(bundle: Bundle) -> dict[str, str]:
    """Return a bundle's files, without the construction that the program starts from."""
    return {name: text for name, text in bundle.items() if name != INHERITED}


def as_seed(spec: Spec, bundle: Bundle) -> Spec:
    """Return the spec with this program as its seed."""
    files = files_in(bundle)
    is_one_python_file = list(files) == [MAIN]
    return replace(spec, seed=source_of(files), files={} if is_one_python_file else files)


def _is_campaign(path: Path) -> bool:
    database = path if path.name == _DATABASE else path / _DATABASE
    return database.is_file()


def name_in_program(path: Path, seed_files: Bundle) -> str:
    """Return the name of the program's file that a single given file replaces."""
    if len(seed_files) == 1:
        return next(iter(seed_files))
    matches = [name for name in seed_files if name == path.name or name.endswith(f"/{path.name}")]
    if len(matches) != 1:
        raise UsageError(
            f"This problem's program has several files, and {path} is not just one of them; give a folder."
        )
    return matches[0]


def _from_campaign(path: Path, pool: Pool) -> dict[str, str]:
    """Return a campaign's best program, with the construction that it hands on to its children."""
    with campaign_at(path) as reader:
        assert reader
        best = reader.program(reader.best())
    seed_files = pool.spec.seed_files
    if len(best.files) == 1 and len(seed_files) == 1:
        files = dict.fromkeys(seed_files, best.source)  # The one file takes the name that it has here.
    else:
        files = _without_fixed_files(best.files, pool)
    return dict(best.child_bundle(files))


def _from_folder(folder: Path, pool: Pool) -> dict[str, str]:
    """Return the files in a folder that belong to the program, or that would change its score."""
    seed_files = pool.spec.seed_files
    if not pool.seed_path.is_dir():
        [name] = seed_files
        found = [file for file in (folder / name, folder / pool.seed_path.name) if file.is_file()]
        return {name: read_text(found[0], "program")} if found else {}
    given = {}
    for name in listing(folder.resolve(), [pool.folder]):
        if name in seed_files or _is_relevant_change(name, folder, pool.seed_path):
            given[name] = read_text(folder / name, "program")
    return _without_fixed_files(given, pool)


def _is_relevant_change(name: str, folder: Path, seed_folder: Path) -> bool:
    """Return whether a file is new or changed code, or a changed part of the tests or the build.

    A changed test is passed on for the scorer to refuse, since a score without it would mislead.
    """
    seeds_file = seed_folder / name
    if not seeds_file.is_file():
        return is_code(name)
    is_relevant = is_code(name) or paths.is_harness(name)
    return is_relevant and not filecmp.cmp(seeds_file, folder / name, shallow=False)


def _without_fixed_files(files: Bundle, pool: Pool) -> dict[str, str]:
    return {name: text for name, text in files.items() if not _is_fixed(name, text, pool)}


def _is_fixed(name: str, text: str, pool: Pool) -> bool:
    """Return whether the seed folder has this very text, in a file that may not change."""
    if name in pool.spec.seed_files:
        return False
    try:
        return read_text(pool.seed_path / name, "file") == text
    except UsageError:
        return False


def describe_original(pool: Pool, seed: Bundle) -> dict[str, Any]:
    """Describe the user's own files, so that a patch against them can be written later.

    `folder` is where they lie within their git repository. `renamed` maps a program's file to the name
    that it has on disk. `saved` has the text of each file that differs on disk from `seed`, and None for
    each file that `seed` adds.
    """
    seed_files = pool.spec.seed_files
    is_folder = pool.seed_path.is_dir()
    folder = pool.seed_path if is_folder else pool.seed_path.parent
    top = folder if format_of(pool.origin).is_installed else _top_of_repository(folder)

    saved: dict[str, str | None] = dict.fromkeys(seed.keys() - seed_files.keys())
    for name in seed_files:
        file = folder / name if is_folder and pool.spec.files else pool.seed_path
        with suppress(OSError, UnicodeDecodeError):  # With --program, a problem needs no seed file.
            text = file.read_bytes().decode()
            if text != seed[name]:
                saved[name] = text
    renamed = {} if is_folder else dict.fromkeys(seed_files, pool.seed_path.name)
    return {"folder": folder.relative_to(top).as_posix(), "renamed": renamed, "saved": saved}


def _top_of_repository(folder: Path) -> Path:
    """Return the top of the git repository that holds this folder, or else the folder itself."""
    for place in (folder, *folder.parents):
        if (place / ".git").exists():
            return place
    return folder
