"""Which pages a report has, and their names.

A request to the server can only choose among these names. It can never give a path of its own.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.analysis.campaign import Campaign
from evolve.analysis.horizon import check_dollars
from evolve.core.errors import Fault, UsageError
from evolve.core.text import storable
from evolve.store.folder import DATABASE, RUNS

BENCH_FILE = "bench.json"
HOME_PAGE = ""


@dataclass(frozen=True)
class Bench:
    """A bench's folder, which holds its result and its campaigns."""

    path: Path

    def result(self) -> dict[str, Any]:
        """Return what `evolve bench --json` prints, or raise a Fault if the stored result is damaged."""
        file = self.path / BENCH_FILE
        try:
            result: dict[str, Any] = json.loads(file.read_bytes())
            if result["kind"] not in ("campaigns", "steps"):
                raise ValueError("it is of an unknown kind")
            for arm in result["contenders"]:
                for campaign in arm["campaigns"]:
                    campaign["path"] = Path(campaign["path"]).as_posix()
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise Fault(f"{file} is not a bench's result ({error}); restore it.") from None
        return result

    def campaigns(self) -> dict[str, Campaign]:
        """Return the campaigns that have begun, by their path inside the bench's folder.

        A path that leads out of that folder is ignored.
        """
        begun = {}
        for arm in self.result()["contenders"]:
            for campaign in arm["campaigns"]:
                folder = (self.path / campaign["path"]).resolve()
                if folder.is_relative_to(self.path) and (folder / DATABASE).is_file():
                    begun[campaign["path"]] = Campaign(folder)
        return begun


Member = Campaign | Bench


@dataclass(frozen=True)
class Group:
    """Several campaigns or benches on one page.

    Those that the user named are `compared` side by side. Those that `runs/` happens to hold are only listed.
    """

    members: dict[str, Member]
    compared: bool


Page = Campaign | Bench | Group


class Site:
    """The pages for the given campaigns and benches or, if `runs` is None, for whatever is in `runs/`."""

    def __init__(
        self, runs: Sequence[str | os.PathLike[str]] | None, human_rate: float | None = None
    ) -> None:
        check_dollars("--human-rate", human_rate)
        self.human_rate = human_rate
        self._given: dict[str, Member] | None = None
        if runs is not None:
            if not runs:
                raise UsageError("A report needs at least one campaign.")
            self._given = _by_short_name([_open_member(run) for run in runs])

    def pages(self) -> dict[str, Page]:
        """Return the pages as they are now, by name. The first is the one that opens."""
        members = self._given or _by_short_name(_members_in_runs())
        were_given = self._given is not None
        pages: dict[str, Page] = {}
        if not were_given or len(members) > 1:
            pages[HOME_PAGE] = Group(members, compared=were_given)
        for name, member in members.items():
            pages[name] = member
            if isinstance(member, Bench):
                for path, campaign in self._campaigns_of(member).items():
                    pages[f"{name}/{path}"] = campaign
        return pages

    def is_member(self, campaign: Campaign) -> bool:
        """Return whether a campaign stands on its own. Steering one of a bench's would spoil the bench."""
        return campaign in (self._given.values() if self._given else _members_in_runs())

    def _campaigns_of(self, bench: Bench) -> dict[str, Campaign]:
        """Return a bench's campaigns. A damaged bench is a Fault only if the user asked for it by name."""
        try:
            return bench.campaigns()
        except Fault:
            if self._given:
                raise
            return {}  # Its row in the list of `runs/` says what is wrong.


def _open_member(path: str | os.PathLike[str]) -> Member:
    """Return the bench or the campaign at a path that the user gave."""
    folder = Path(path).expanduser().resolve()
    if folder.name == BENCH_FILE:
        folder = folder.parent
    if (folder / BENCH_FILE).is_file():
        return Bench(folder)
    campaign = Campaign.at(path)
    with campaign.reading():  # This raises a Fault now if the database cannot be read.
        return campaign


def _members_in_runs() -> list[Member]:
    """Return the campaigns and benches in `runs/`, newest first."""
    matches = [*RUNS.glob(f"*/{DATABASE}"), *RUNS.glob(f"*/{BENCH_FILE}")]
    files = [file for file in matches if file.is_file()]
    files.sort(key=lambda file: file.stat().st_mtime, reverse=True)
    members: list[Member] = []
    for file in files:
        folder = file.parent.resolve()
        members.append(Bench(folder) if file.name == BENCH_FILE else Campaign(folder))
    return members


def _by_short_name(members: list[Member]) -> dict[str, Member]:
    """Name each member by as little of the end of its path as tells them all apart.

    The rest of the path is private to the machine, and a report may be shared.
    """
    by_path = {member.path: member for member in members}
    depth = 1
    while True:
        by_name = {"/".join(path.parts[-depth:]): member for path, member in by_path.items()}
        if len(by_name) == len(by_path):
            break
        depth += 1
    # Python holds the bytes of a name that is not UTF-8 in a form that no URL can carry.
    return {storable(name): member for name, member in by_name.items()}
