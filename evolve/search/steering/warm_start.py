"""Read the population, the notes and the ideas of an earlier campaign, for `--population`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evolve.core.errors import UsageError
from evolve.core.records import CARRIED, SEED, Program
from evolve.edits import fingerprint
from evolve.search.steering.commands import begin_given
from evolve.store import Reader, Store, ideas, recent, steering
from evolve.store import folder as folders


@dataclass(frozen=True)
class WarmStart:
    """What a new campaign takes over. None of the earlier campaign's scores are among it."""

    bundles: list[tuple[int, Mapping[str, str]]]  # Each is an island, and a program for it.
    notes: str | None
    judged_ideas: list[ideas.Idea]

    @classmethod
    def read(cls, path: Path, seed: Mapping[str, str]) -> "WarmStart":
        """Read the campaign at `path`, and fit its programs to a problem whose seed has these files."""
        source = folders.find(path)
        with folders.explained(source, "read"), Reader(source) as reader:
            old_seed = reader.program(SEED).files
            if max(len(seed), len(old_seed)) > 1 and seed.keys().isdisjoint(old_seed):
                raise UsageError(
                    f"The programs of {path} have none of this problem's files, such as {min(seed)}."
                )
            bundles = []
            for number, island in _population(reader).items():
                program = reader.program(number)
                bundles.append((island, program.child_bundle(_fitted(program, old_seed, seed))))
            return cls(bundles, recent.latest_notes(reader), ideas.judged(reader))

    def store_in(self, store: Store, islands: int) -> None:
        """Store each program as an attempt that waits to be scored, unless the campaign has it already.

        `islands` is the new campaign's number of them, which may be smaller than the earlier one's.
        """
        for island, bundle in self.bundles:
            if store.program_with(fingerprint(bundle)) is None:
                begin_given(store, CARRIED, bundle, SEED, island % islands)
        if self.notes:
            store.set_facts(notes=self.notes)
        ideas.carry(store, self.judged_ideas)


def _population(reader: Reader) -> dict[int, int]:
    """Return an island for the best program and for each member, including those that await a rescoring."""
    awaiting = (reader.fact("rescoring") or {}).get("members", [])
    islands = {reader.best(): steering.home_island(reader, reader.best())}
    for island, program in (*reader.members(), *awaiting):
        if not reader.is_banned(program):
            islands.setdefault(program, island)
    return islands


def _fitted(program: Program, old_seed: Mapping[str, str], seed: Mapping[str, str]) -> dict[str, str]:
    """Return a program's files for the new problem. A file that it never changed is the new seed's."""
    if len(program.files) == 1 and len(seed) == 1:
        return dict.fromkeys(seed, program.source)  # The one file takes the name that it has here.
    changed = {name: text for name, text in program.files.items() if text != old_seed.get(name)}
    return {**seed, **changed}
