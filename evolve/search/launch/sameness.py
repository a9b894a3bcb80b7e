"""Decide whether a problem would still score programs as it did in a stored campaign."""

import math
import shlex
from collections.abc import Mapping
from pathlib import Path

from evolve.core.errors import Fault
from evolve.core.records import CONSTRUCTION, SEED, Evaluation, Purpose
from evolve.core.threads import in_thread
from evolve.evaluators.dependencies import first_changed
from evolve.evaluators.pool import Pool
from evolve.evaluators.streams import Streams
from evolve.search.launch import description
from evolve.store import Reader
from evolve.store.writer import release
from evolve.tasks.discovery import FIRST_VERSION, is_built_in

# These are the digests of the files that scores depend on, by the files' names.
Digests = Mapping[str, str | None]


class ScorerChanged(Fault):
    """The problem would no longer score as it did. `what` says why, as the start of a sentence."""

    def __init__(self, what: str, folder: Path, advice: str = "") -> None:
        super().__init__(
            f"{what}, so new scores would not compare with the stored ones; undo that, or score the best "
            f"programs again and go on with `evolve resume {shlex.quote(str(folder))} --rescore`.{advice}"
        )
        self.what = what


def _stored_version(reader: Reader, pool: Pool) -> int | None:
    """Return the problem's version as stored. The first release stored none for its built-in problems."""
    version = reader.spec().version
    if version is None and is_built_in(pool.origin):
        return FIRST_VERSION
    return version


async def check_problem(
    reader: Reader, pool: Pool, known: Digests, *, may_be_reworded: bool = True
) -> dict[str, str | None]:
    """Refuse a problem that has changed, and return the digests to store from now on."""
    version = _stored_version(reader, pool)
    if version is not None and version != pool.spec.version:
        now = f"version {pool.spec.version}" if pool.spec.version else "no version"
        what = f"The campaign ran on version {version} of the problem {pool.spec.name}, which now has {now}"
        raise ScorerChanged(what, reader.folder)
    covered = {name for name in (*known, *pool.digests) if version and _is_covered(name, pool)}
    compared = {name: digest for name, digest in known.items() if name not in covered}
    while changed := await in_thread(lambda: first_changed(compared, pool.folder)):
        name = next(name for name in compared if pool.folder / name == changed)
        is_reworded = name in pool.digests and description.is_only_reworded(name, known[name], reader, pool)
        if not (may_be_reworded and is_reworded):
            raise ScorerChanged(f"{changed} has changed", reader.folder)
        del compared[name]
    for name, digest in pool.digests.items():
        is_new = name not in known and digest not in known.values()  # A file that was renamed is not new.
        if name.endswith(".py") and name not in covered and is_new:
            raise ScorerChanged(f"{pool.folder / name} is not code that the campaign ran", reader.folder)
    return pool.digests | compared


def _is_covered(name: str, pool: Pool) -> bool:
    """Return whether this file may be edited without stopping a resume.

    If a problem declares a version, a resume compares that version instead of the digests of some files.
    Those are all the files of a built-in problem, or the Python files of any other problem apart from its
    seed. A file that is named by an absolute path is always compared.
    """
    if not pool.spec.version or Path(name).is_absolute():
        return False
    if is_built_in(pool.origin):
        return True
    return name.endswith(".py") and not (pool.folder / name).is_relative_to(pool.seed_path)


def check_parameters(
    reader: Reader, pool: Pool, stored: Mapping[str, str], given: Mapping[str, object]
) -> None:
    """Refuse a changed parameter. A problem may have gained one, left at its default.

    That takes a version, or a peer's task, whose parameters are evolve's own.
    """
    may_gain_one = pool.spec.version or pool.findings
    for name, value in pool.spec.parameters.items():
        is_new = may_gain_one and name not in stored and name not in given
        is_reworded = name == "description" and description.is_description(given.get(name), pool.spec)
        if value != stored.get(name) and not is_new and not is_reworded:
            what = f"The parameter {name} was {stored.get(name)} and is now {value}"
            raise ScorerChanged(what, reader.folder)


async def check_seed(reader: Reader, pool: Pool, known: Digests) -> None:
    """Refuse an exact problem whose seed now scores otherwise, if its scoring code may have changed."""
    spec = reader.spec()
    asks_models = spec.judged or spec.judge_calls or spec.task_calls
    if spec.noisy or asks_models or not _code_may_differ(reader, pool, known):
        return
    stored = reader.measurements(SEED)[0]
    if not all(_agree(stored, score) for score in reader.sample(SEED, Purpose.CHECK, 0, "score")):
        return  # This seed's score did not repeat even when the campaign began.
    bundle = reader.program(SEED).bundle
    random_seed = reader.launches()[0]["settings"]["seed"]
    stream = Streams(spec, random_seed, launch=0).next("score")
    first = await pool.evaluate(bundle, "score", stream)
    if _agree(stored, first.score):
        return
    second = await pool.evaluate(bundle, "score", stream)
    if not _agree(first.score, second.score):
        return  # The score does not repeat now, so the difference shows nothing.
    if await _only_found_something_else(reader, pool, first):
        return
    now = f"scores {first.score!r}" if first.score is not None else f"has the outcome {first.outcome}"
    raise ScorerChanged(f"The seed scored {stored!r} and now {now}", reader.folder)


async def _only_found_something_else(reader: Reader, pool: Pool, fresh: Evaluation) -> bool:
    """Return whether the seed built another construction this time, while its stored one scores as it did.

    A search that runs for a fixed time gets further on a faster machine.
    """
    seed = reader.program(SEED)
    construction = reader.artifacts(SEED).get(CONSTRUCTION)
    if fresh.score is None or construction is None or not pool.spec.verify:
        return False
    if fresh.artifacts.get(CONSTRUCTION) == construction and fresh.metrics == seed.metrics:
        return False
    verified = await pool.examine("verify", {CONSTRUCTION: construction})
    if verified.score is None:
        return False
    return any(_agree(verified.score, stored) for stored in (seed.score, *seed.metrics.values()))


def _code_may_differ(reader: Reader, pool: Pool, known: Digests) -> bool:
    """Return whether evolve has changed since the last launch, or the description, or a covered file."""
    if pool.spec.description != reader.spec().description:
        return True
    is_from_first_release = "version" not in reader.fact("spec")
    if is_from_first_release or reader.launches()[-1]["version"] != release():
        return True
    covered = {name: digest for name, digest in known.items() if _is_covered(name, pool)}
    return first_changed(covered, pool.folder) is not None


def _agree(one: float | None, other: float | None) -> bool:
    """Return whether two scores are equal but for rounding, or both missing."""
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=1e-9)
