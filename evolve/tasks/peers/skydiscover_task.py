"""Score a program with an evaluator that was written for SkyDiscover."""

import re
from pathlib import Path
from typing import Any

from evolve.core.problem import Invalid
from evolve.core.surveys import SurveyedContext
from evolve.tasks.peers.openevolve_task import OpenEvolveTask, Results
from evolve.tasks.peers.task import Reading

_MODE = "train"
# Early scripts take the mode first, and the program second.
_TAKES_PROGRAM_SECOND = re.compile(rb"""(?im)^\s*(program\w*=["']?\$\{?2|mode=["']?\$\{?1)""")


class SkyDiscoverTask(OpenEvolveTask):
    """A task whose evaluator is like OpenEvolve's, or is a shell script that prints JSON."""

    # These are SkyDiscover's own defaults and limits.
    usual_timeout = 360
    usual_thresholds = (0.3, 0.6)
    stage_limit = 2
    averages_flags = True

    @property
    def _is_script(self) -> bool:
        return self.evaluator.suffix == ".sh"

    def working_folder(self) -> Path:
        return self.evaluator.parent if self._is_script else super().working_folder()

    def moved_folders(self) -> dict[str, str]:
        """SkyDiscover builds a container in which the evaluator's folder has this path."""
        return {"/benchmark": str(self.evaluator.parent)}

    def run_evaluator(
        self, driver: Any, context: SurveyedContext, reading: Reading, seeds: Reading | None
    ) -> dict[str, Any]:
        if not self._is_script:
            return super().run_evaluator(driver, context, reading, seeds)
        script, _ = self.files.copied[str(self.evaluator)]
        status, *returned = driver.run_script(_MODE, bool(_TAKES_PROGRAM_SECOND.search(script)))
        results = Results(*returned)
        if status != "success" and not results.numbers.get("combined_score"):
            lines = [f"{name}: {text}" for name, text in results.artifacts.items()]
            raise Invalid("\n".join([f"The evaluator's status is {status}.", *lines]))
        return self.read(results, reading, seeds)
