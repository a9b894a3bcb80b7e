"""The parts of one campaign's page that take the same time at any size. `whole_run.py` adds the others."""

import base64
from collections.abc import Iterator, Sequence

from evolve.analysis import descent, wording
from evolve.analysis.summary import summarise
from evolve.analysis.wording import Data
from evolve.core.records import SEED
from evolve.core.text import clip
from evolve.report import figures, people
from evolve.report.rendering import render
from evolve.report.scrubbing import Scrubber
from evolve.store import Reader

LARGEST_PICTURE_BYTES = 2**20
_PICTURE_TYPES = {"plot.png": "image/png", "plot.svg": "image/svg+xml"}  # The first that exists is shown.


class RunPage:
    """A campaign's result, state and steering, read from the database at one moment."""

    def __init__(self, reader: Reader, name: str, *, has_controls: bool = False) -> None:
        self.reader = reader
        self.name = name
        self._has_controls = has_controls
        self._scrub = Scrubber.of(reader)
        self._summary = summarise(reader)
        self.best: int = self._summary["best"]["id"]
        self._steps = descent.steps(reader, self.best)

    def view(self, left_out: Sequence[str] = ()) -> Data:
        """Return the page's HTML, which has empty places for what the scripts draw, and their data.

        `left_out` are sentences that say which details the report's file had no room for.
        """
        values = self._scrub(self._values() | {"left_out": left_out})
        html = render("run.html", **values, pictures=list(self._pictures()))
        return {"html": html, "data": self._script_data()}

    def _values(self) -> Data:
        """Return the values for the template."""
        summary = self._summary
        return {
            "name": self.name,
            "summary": {"pareto": summary["pareto"], "exact": summary["exact"]},
            "title": wording.title(summary),
            "status": f"{wording.status(summary)} {wording.direction(summary)}",
            "state": figures.state(summary),
            "budgets": list(figures.budgets(summary)),
            "has_controls": self._has_controls,
            "description": self.reader.spec().description,
            "verdict": list(figures.verdict(summary)),
            "tone": figures.tone(summary),
            "tiles": list(figures.tiles(summary)),
            "remarks": list(figures.remarks(summary)),
            "method": list(figures.method(summary)),
            "feedback": clip(summary["best"]["feedback"] or "", wording.LONGEST_FEEDBACK),
            "score_name": wording.score_name(summary),
            "events": people.events(summary),
            "steering_notes": list(people.notes(summary)),
            "stages": list(wording.stages(summary)),
            "arms": wording.arm_rows(summary),
            "ledger": wording.ledger_rows(summary),
            "cost": list(wording.cost(summary)),
            "whole": None,
        }

    def _script_data(self) -> Data:
        """Return the data for `static/run.js`."""
        steering = self._summary["steering"]
        return {
            "kind": "run",
            "label": wording.score_name(self._summary),
            "exact": self._summary["exact"],
            "sign": self.reader.spec().sign,
            "best": self.best,
            "steps": self._scrub(self._steps),
            # When this changes, a program's score or its ban may have changed too.
            "steered": [len(steering["events"]), self.reader.scorer_version, steering["is_rescoring"]],
        }

    def _pictures(self) -> Iterator[tuple[str, str | None]]:
        """Yield a caption and an address for the seed's picture and the best's. One too large has no address.

        The address is for an <img>, inside which an SVG can neither run a script nor load anything.
        """
        captions = {SEED: "Seed", self.best: "Best"}
        for program, caption in captions.items():
            artifacts = self.reader.artifacts(program)
            name = next((name for name in _PICTURE_TYPES if name in artifacts), None)
            if name is None:
                continue
            picture = artifacts[name]
            if len(picture) > LARGEST_PICTURE_BYTES:
                yield caption, None
            else:
                yield caption, f"data:{_PICTURE_TYPES[name]};base64,{base64.b64encode(picture).decode()}"
