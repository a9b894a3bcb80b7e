"""Keep the examples that a proposer may have been shown out of every later holdout.

A campaign remembers them over all versions of its scorer, and passes them on with its programs.
"""

from collections.abc import Iterator
from pathlib import Path

from evolve.core.errors import UsageError
from evolve.core.records import Spec
from evolve.core.settings import Settings
from evolve.search import seeds
from evolve.store import Reader, Store
from evolve.store import folder as folders


def in_campaign(reader: Reader, spec: Spec) -> set[str]:
    """Return the examples that a campaign's programs may have learnt from.

    If `spec` holds any of them out, it is refused.
    """
    shown = set(reader.fact("shown_earlier") or ())
    if reader.one("SELECT 1 FROM attempts"):
        shown.update(reader.spec().shown)
    if not shown.isdisjoint(spec.held_out):
        raise UsageError(
            f"The holdout would now have examples that the proposer of {reader.folder} may have been shown; "
            "split the data as that campaign did, or start a new one without its programs."
        )
    return shown


def in_sources(settings: Settings, spec: Spec) -> set[str]:
    """Return the same for all the campaigns from which a new one takes programs."""
    shown: set[str] = set()
    if spec.shown or spec.held_out:
        for path in _possible_sources(settings):
            with seeds.campaign_at(path) as reader:
                if reader:
                    shown |= in_campaign(reader, spec)
    return shown


def _possible_sources(settings: Settings) -> Iterator[Path]:
    if settings.population:
        yield folders.find(settings.population)
    for path in settings.program:
        yield path
        yield from path.resolve().parents  # It may be a file in a campaign, such as one under best/.


def remember(store: Store, shown: set[str]) -> None:
    """Store the examples that were shown before the present version of this campaign's scorer."""
    if shown:
        store.set_facts(shown_earlier=sorted(shown))
