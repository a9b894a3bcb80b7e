"""Score a program with an evaluator that was written for ShinkaEvolve."""

from pathlib import Path
from typing import Any

from evolve.core.problem import Invalid
from evolve.core.surveys import SurveyedContext
from evolve.tasks.peers.launch_scripts import literal_setting
from evolve.tasks.peers.task import PeerTask, Reading, scorer_result

_USUAL_LAUNCH_SCRIPT = "run_evo.py"


class ShinkaTask(PeerTask):
    """A task whose evaluator is a script that writes metrics.json and correct.json."""

    usual_timeout = 3600  # ShinkaEvolve itself sets no limit.

    def find_description(self) -> str | None:
        """Return `task_sys_msg` from the YAML file, or else from a launch script beside the evaluator."""
        description = super().find_description()
        scripts = [path for path in map(Path, self.files.copied) if path.parent == self.folder]
        for script in sorted(scripts, key=lambda path: (path.name != _USUAL_LAUNCH_SCRIPT, path)):
            code, _ = self.files.copied[str(script)]
            if not description and script.suffix == ".py" and b"task_sys_msg" in code:
                description = literal_setting(code, "task_sys_msg")
        return description

    def run_evaluator(
        self, driver: Any, context: SurveyedContext, reading: Reading, seeds: Reading | None
    ) -> dict[str, Any]:
        """Return the evaluator's result, or raise Invalid if it found the program incorrect."""
        report, correctness, private_json = driver.run_shinka(self.config.get("job.extra_cmd_args", {}))
        feedback = _as_text(report.get("text_feedback") or "")
        if not correctness.get("correct"):
            error = correctness.get("error") or "The evaluator found it incorrect."
            raise Invalid(f"{error}\n{feedback}".strip())

        reading.names = [] if report["combined_score"] is None else ["combined_score"]
        if seeds and seeds.names and not reading.names:
            reason = "The evaluator gave no combined_score, which it gave for the initial program."
            raise Invalid(f"{reason}\n{feedback}".strip())
        result = scorer_result(report["combined_score"] or 0.0, report.get("public") or {}, {})
        result["feedback"] = "\n".join(filter(None, [feedback, result["feedback"]])) or None
        # The private metrics are kept as an artifact, because no prompt shows those.
        result["artifacts"] = {"private.json": private_json} if private_json else {}
        return result


def _as_text(feedback: Any) -> str:
    if isinstance(feedback, list):
        return "\n".join(map(str, feedback))
    return str(feedback)
