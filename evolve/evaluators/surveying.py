"""Make a problem's survey, in the scorer process. `core/surveys.py` says what a survey is."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

from evolve.core.problem import Scorer
from evolve.core.records import Evaluation
from evolve.core.surveys import FINDINGS_FILE, SurveyedProblem
from evolve.evaluators.messages import Evaluate
from evolve.evaluators.streams import stream


def survey(
    problem: SurveyedProblem, request: Evaluate, run: Callable[[Scorer, Evaluate], Evaluation]
) -> Evaluation:
    """Return an evaluation whose only artifact has the findings. `run` makes one of the survey's trials."""

    def trial(score: Scorer, files: Mapping[str, str], number: int) -> Evaluation:
        own_stream = stream(*request.stream, number)
        return run(score, replace(request, files=files, stream=own_stream, timeout=problem.timeout))

    findings = problem.survey(trial, request.files, bool(request.findings.get("has_stored_scores")))
    return Evaluation("scored", artifacts={FINDINGS_FILE: json.dumps(asdict(findings)).encode()})
