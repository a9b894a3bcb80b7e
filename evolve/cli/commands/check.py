"""`evolve check` scores one program, with no search and no campaign."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evolve.cli.arguments import AsJson, ProblemName, argument, hidden_option
from evolve.cli.flags import settings_flags
from evolve.cli.output import complain, print_result
from evolve.core.check_text import result_lines
from evolve.core.text import redactor

if TYPE_CHECKING:
    from evolve.core.settings import Settings

_SETTINGS = (
    "set",
    "seed",
    "gpus",
    "ray",
    "confine",
    "judge",
    "task_model",
    "api_base",
    "price",
    "temperature",
    "max_tokens",
    "config",
)
_RESULT_FIELDS = ("outcome", "score", "metrics", "error", "feedback", "output", "judged")


@settings_flags(*_SETTINGS)
def check(
    problem: ProblemName,
    program: Annotated[
        Path | None,
        argument(
            "PROGRAM",
            "The program's file or folder, or a campaign whose best program is to be scored. "
            "Default: the problem's seed.",
        ),
    ] = None,
    as_json: AsJson = False,
    openevolve_config: Annotated[str | None, hidden_option("-c")] = None,
    **flags: Any,
) -> None:
    """Score one program, without searching.

    No model is called, unless the scorer asks one. A campaign brings its own random seed and
    parameters, unless flags say otherwise. The exit status is 0 only if the program got a score.
    """
    import asyncio

    from evolve.search import checking
    from evolve.tasks import discovery

    flags["config"] = flags.get("config") or openevolve_config
    if program and discovery.is_program_and_evaluator(Path(problem), program):
        # In OpenEvolve's form the first argument is the program, and the second defines the problem.
        flags["set"] = [discovery.program_assignment(problem, program), *(flags.get("set") or ())]
        problem = str(program)
        program = None
    origin = discovery.find(problem)
    settings, cwd = _settings_and_cwd(origin.name, program, discovery.translate_flags(origin, flags))
    result, steps = asyncio.run(checking.check(origin, settings, None, program, complain, cwd))

    redact = redactor()
    data = {}
    for name in _RESULT_FIELDS:
        value = getattr(result, name)
        data[name] = redact(value) if isinstance(value, str) else value
    data["steps"] = [
        {"scorer": scorer, "outcome": step.outcome, "score": step.score, "seconds": step.seconds}
        for _, scorer, step in steps
    ]
    print_result(data, as_json, result_lines)
    raise typer.Exit(0 if result.outcome == "scored" else 1)


def _settings_and_cwd(
    problem: str, program: Path | None, flags: dict[str, Any]
) -> tuple["Settings", Path | None]:
    """Return the settings for a check, and the folder from which the parameters' paths are taken.

    If `program` is a campaign, it brings its random seed and its parameters, unless flags say otherwise.
    """
    from evolve.core.settings import Settings
    from evolve.search import seeds

    given = Settings().changed(flags)
    with seeds.campaign_at(program) as reader:
        if reader is None:
            return given, None
        from evolve.search.launch.moving import locate

        campaign = locate(reader)
        campaigns_problem = reader.spec().name
    random_seed = campaign.settings.seed
    parameters = campaign.settings.set
    if problem not in (campaigns_problem, campaign.origin.name):
        if parameters:
            complain(
                f"The campaign ran another problem, {campaigns_problem}, so its parameters are not used."
            )
        return Settings(seed=random_seed).changed(flags), None
    settings = Settings(seed=random_seed, set=parameters).changed(flags)
    names_a_file_here = any(os.path.exists(str(value)) for value in given.set.values())
    if names_a_file_here or not campaign.cwd.is_dir():
        return settings, None
    return settings, campaign.cwd
