"""The whole page of one campaign, with the parts that take longer the more attempts it has."""

from functools import lru_cache, partial

from evolve.analysis import descent
from evolve.analysis.curves import Curves
from evolve.analysis.wording import Data
from evolve.report import attrition, ideas, people, progress, tree
from evolve.report.run import RunPage
from evolve.store import Reader, history
from evolve.store.history import Node

# The tree draws this many programs, and the progress chart half as many. More would slow the page's opening.
MOST_DRAWN = 2000


class WholeRunPage(RunPage):
    """A campaign's page with its curves, its tree, its ideas and its failures."""

    def __init__(
        self, reader: Reader, name: str, most_drawn: int = MOST_DRAWN, human_rate: float | None = None
    ) -> None:
        super().__init__(reader, name)
        self.nodes = history.nodes(reader)
        self.failures = attrition.failures(reader)
        self.programs_by_interest = self._rank_programs()
        self._drawn = tree.pruned(self.nodes, self.programs_by_interest, most_drawn)
        curves = Curves.of(reader)
        self._chart = progress.chart(reader, curves, self._summary, self.nodes, most_drawn // 2, human_rate)
        self._makers = ideas.by_operator(reader, self._summary, curves, self.nodes)
        self._hybrid = people.hybrid_curve(reader, curves)

    def _rank_programs(self) -> list[int]:
        """Return every program, the most interesting first.

        The best program comes first, then the seeds, the winner's ancestors, the programs that people added
        or banned, and the earlier leaders.
        """
        seeds = [node.id for node in self.nodes.values() if node.attempt is None]
        winners_path = [step["id"] for step in reversed(self._steps)]
        steered = [event["program"] for event in self._summary["steering"]["events"] if event["program"]]
        first = [self.best, *seeds, *winners_path, *steered, *reversed(self.reader.leaders())]
        return tree.ranked(self.nodes, first, self.reader.spec().sign)

    def _values(self) -> Data:
        whole = {
            "curve_notes": self._chart.notes,
            "drawn": len(self._drawn),
            "programs": len(self.nodes),
            "funnel": attrition.funnel(self.reader, self._summary),
            "failures": [failure | {"attempts": None} for failure in self.failures],
            "ideas": ideas.stored(self.reader),
            "makers": self._makers,
            "hybrid": self._hybrid and people.hybrid_table(self._hybrid, self._summary),
        }
        return super()._values() | {"whole": whole}

    def _script_data(self) -> Data:
        """Return the data for `static/run.js`. To save room, a node is a list in the order of `columns`."""
        scrub = self._scrub
        rows = tree.rows(self._drawn)
        recent_files = lru_cache(4)(partial(history.files, self.reader))
        line_authors = descent.blame(self.best, self.nodes, recent_files)
        authors = {program for programs in line_authors.values() for program in programs}
        return super()._script_data() | {
            "columns": [*Node._fields, "row"],
            "nodes": [scrub([*node, rows[node.id]]) for node in self._drawn],
            "migrations": [move for move in history.migrations(self.reader) if move["program"] in rows],
            # For each file of the best program, this lists the program that wrote each line.
            "authors": [[scrub.source(name), programs] for name, programs in line_authors.items()],
            # These are the nodes of those programs.
            "writers": [scrub(self.nodes[program]._asdict()) for program in authors],
            "curve": self._chart.data | {"events": scrub(self._chart.data["events"])},
            "hybrid": self._hybrid,
            "failures": scrub(self.failures),
        }
