"""The commands run, resume, revalidate and ablate as Python functions, and `load` to read a campaign."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evolve.agents.objects import AgentObject, is_agent
from evolve.analysis.campaign import Campaign
from evolve.analysis.failures import commonest_failure
from evolve.core.errors import Fault, UsageError
from evolve.models import Model
from evolve.search import launch
from evolve.search.control import Control
from evolve.search.event_loop import drive
from evolve.store import folder as folders
from evolve.tasks import discovery


def run(problem: Any, *, quiet: bool = False, **settings: Any) -> Campaign:
    """Run a campaign to its end, and return it.

    `problem` is a name, a path, a Problem or a function that gives one. The settings are the flags
    of `evolve run`, with underscores. `model` may also be an object, such as `evolve.models.Scripted`,
    and `agent` may be an object that follows `evolve.agents.base.Agent`.
    """
    values, objects = _split_models(settings)
    origin, pickled = discovery.origin_and_pickle(problem)
    chosen_settings, notes = discovery.settings_for(origin, values)

    async def work(control: Control) -> Campaign:
        for note in notes:
            control.display.say(note)
        await launch.start(origin, pickled, chosen_settings, objects, control)
        assert control.folder
        return load(control.folder)

    return _unless_all_failed(drive(work, quiet))


def resume(
    run: str | os.PathLike[str],
    *,
    problem: Any = None,
    rescore: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Campaign:
    """Go on with a campaign. Budgets are new totals. `problem` says where its problem has moved to.

    With `rescore`, the scorer may have changed, and the best programs are scored again first. `problem` may
    then also be a mended Problem object.
    """
    folder = folders.find(run)
    values, objects = _split_models(settings)
    drive(lambda control: launch.resume(folder, problem, values, objects, control, rescore), quiet)
    return _unless_all_failed(load(folder))


def _unless_all_failed(campaign: Campaign) -> Campaign:
    """Return the campaign, or raise a Fault if it stopped early without ever scoring a child."""
    with campaign.reading() as reader:
        stop_reason = reader.launches()[-1]["stop_reason"]
        if stop_reason != "failing" or reader.outcomes().get("scored"):
            return campaign
        failure = commonest_failure(reader)
    assert failure
    raise Fault(
        f"The search stopped early, because attempt after attempt ended as {failure['outcome']}: "
        f"{failure['reason'].rstrip('.')}.\nMend that, and `evolve resume` goes on with {campaign.path}."
    )


def revalidate(
    run: str | os.PathLike[str],
    *,
    repeats: int | None = None,
    slice: float | None = None,
    workers: int | None = None,
    max_cost: float | str | None = None,
    task_model: str | Model | None = None,
    confine: bool | None = None,
    problem: str | Path | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Measure every claimed best afresh, and return what `evolve revalidate --json` prints.

    With `slice`, the top three programs of each `slice` dollars of spending are measured too.
    """
    from evolve.studies import revalidation

    folder = folders.find(run)
    options = _study_options(
        task_model, repeats=repeats, workers=workers, max_cost=max_cost, problem=problem, confine=confine
    )
    return drive(lambda control: revalidation.revalidate(folder, slice, control, **options), quiet)


def ablate(
    run: str | os.PathLike[str],
    *,
    keep: float = 1.0,
    repeats: int | None = None,
    workers: int | None = None,
    max_cost: float | str | None = None,
    task_model: str | Model | None = None,
    confine: bool | None = None,
    problem: str | Path | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Measure what each change was worth, and return what `evolve ablate --json` prints.

    It also finds the smallest diff that keeps the share `keep` of the gain.
    """
    from evolve.studies import ablation

    folder = folders.find(run)
    options = _study_options(
        task_model, repeats=repeats, workers=workers, max_cost=max_cost, problem=problem, confine=confine
    )
    return drive(lambda control: ablation.ablate(folder, keep, control, **options), quiet)


def load(run: str | os.PathLike[str]) -> Campaign:
    """Return a stored campaign, which may still be running. None of its code is run."""
    campaign = Campaign(folders.find(run))
    with campaign.reading():  # A campaign that cannot be read is refused now, not at its first use.
        return campaign


def _study_options(task_model: str | Model | None, **others: Any) -> dict[str, Any]:
    """Return the options of a study, in which a task model that is an object stands apart from its name."""
    names, objects = _split_models({"task_model": task_model})
    return {"task_model": names["task_model"], "objects": objects, **others}


def _split_models(settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[Model]]:
    """Return the settings with a name in place of each model that is an object, and those objects."""
    objects: list[Model] = []

    def replace_objects(given: Any) -> Any:
        if isinstance(given, list | tuple):
            return [replace_objects(each) for each in given]
        if is_agent(given):
            given = AgentObject(given)
        if isinstance(given, Model):
            objects.append(given)
            return given.name
        return given

    keys = ("model", "agent", "judge", "confirm_judge", "task_model")
    names = {key: replace_objects(settings.get(key)) for key in keys}
    distinct_names = {model.name for model in objects}
    distinct_objects = {id(model) for model in objects}
    if len(distinct_names) < len(distinct_objects):
        raise UsageError("Two of the models or agents have one name; give each its own.")
    return {**settings, **names}, objects
