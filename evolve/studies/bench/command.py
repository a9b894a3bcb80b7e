"""`evolve.bench`: make or load a plan, run its campaigns, and keep the result file up to date."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.agents.objects import AgentObject, is_agent
from evolve.core.convert import convert
from evolve.core.errors import Fault, UsageError
from evolve.core.settings import Settings, flag
from evolve.core.text import strict_json
from evolve.core.threads import in_thread
from evolve.models import Model
from evolve.search.control import Control
from evolve.search.event_loop import drive
from evolve.store import folder as folders
from evolve.studies.bench.arms import make_arms
from evolve.studies.bench.moving import load_plan
from evolve.studies.bench.plan import PLAN_FILE, RESULT_FILE, Plan, find_problems
from evolve.studies.bench.results import summarise
from evolve.studies.bench.runner import Runner
from evolve.studies.bench.steps import plan_steps

DEFAULT_REPEATS = 8
REFRESH_SECONDS = 10.0  # The result file is rewritten at most this often.
REFRESH_PAUSE = 20  # The pause after a rewrite is at least this many times as long as the rewrite took.
_SETTINGS_THAT_NAME_MODELS = ("model", "models", "agent", "judge", "confirm_judge", "task_model")


def bench(
    *problems: Any,
    policies: Any = None,
    operators: Any = None,
    models: Any = None,
    agent: Any = None,
    prompts: Any = None,
    arms: Any = None,
    repeats: int | None = None,
    parents: str | os.PathLike[str] | None = None,
    resume: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Run a bench to its end, and return what `evolve bench --json` prints.

    Problems, models and settings are as for `evolve.run`, except that each `agent` is an arm. `arms` maps
    names to settings or to TOML files. With `parents`, a stored campaign, the arms take single steps from
    its programs.
    """
    references = _flattened(problems)
    repeats = convert("--repeats", repeats, int | None)
    model_objects: dict[str, Model] = {}
    axes = {"models": models, "policies": policies, "operators": operators, "prompts": prompts}
    axes["agent"] = agent
    axes = _replace_model_objects(axes, model_objects)
    settings = _replace_model_objects(settings, model_objects)
    arms = _replace_model_objects(arms, model_objects)

    out: Path | None
    if resume:
        if references or parents or arms:
            raise UsageError("A bench that goes on keeps its problems and arms; give --resume DIR alone.")
        out = Path(resume).expanduser().absolute()
        changes = _changes_on_resume(axes | settings, has_model_objects=bool(model_objects))
        plan = load_plan(out).changed(changes, repeats)
    else:
        plan, out = _new_plan(references, parents, axes, arms, repeats, settings)
        plan = replace(plan, objects=list(model_objects))
        if out and (out / PLAN_FILE).is_file():
            plan = plan.continuing(load_plan(out), out, repeats)
        elif out:
            folders.check_unused(out)
    return drive(lambda control: _run_plan(plan, out, list(model_objects.values()), control), quiet)


def _flattened(problems: Sequence[Any]) -> list[Any]:
    """Return the problems in one list, whether they were given one by one or in lists."""
    flat: list[Any] = []
    for given in problems:
        if isinstance(given, list | tuple):
            flat.extend(given)
        else:
            flat.append(given)
    return flat


def _replace_model_objects(given: Any, objects: dict[str, Model]) -> Any:
    """Return `given` with a name in place of each model that is an object, and add those to `objects`."""
    if isinstance(given, Mapping):
        # The values under "set" are the problem's parameters, which are passed on untouched.
        return {
            key: value if key == "set" else _replace_model_objects(value, objects)
            for key, value in given.items()
        }
    if isinstance(given, list | tuple):
        return [_replace_model_objects(item, objects) for item in given]
    model = AgentObject(given) if is_agent(given) else given
    if not isinstance(model, Model):
        return given
    first_with_name = objects.setdefault(model.name, model)
    original = first_with_name.agent if isinstance(first_with_name, AgentObject) else first_with_name
    if original is not given:
        raise UsageError("Two of the models or agents have one name; give each its own.")
    return model.name


def _changes_on_resume(given: Mapping[str, Any], *, has_model_objects: bool) -> dict[str, Any]:
    """Return the settings that the user asks to change in a stored bench."""
    changes = {name: value for name, value in given.items() if value is not None}
    if has_model_objects:
        # A model that is an object cannot be stored. It has to be handed over again, which is no change.
        for name in _SETTINGS_THAT_NAME_MODELS:
            changes.pop(name, None)
    return changes


def _new_plan(
    references: Sequence[Any],
    parents: str | os.PathLike[str] | None,
    axes: Mapping[str, Any],
    named_arms: Any,
    repeats: int | None,
    settings: Mapping[str, Any],
) -> tuple[Plan, Path | None]:
    """Return the plan that these arguments ask for, and the folder that they name for it, if any."""
    if bool(references) == bool(parents):
        raise UsageError(
            "Name the problems to run campaigns on, or else give --parents RUN for single steps."
        )
    for setting, axis in (("model", "models"), ("policy", "policies")):
        if settings.get(setting) and axes[axis]:
            raise UsageError(f"Give {flag(setting)} for all arms or {flag(axis)} to compare, but not both.")
    common = Settings().changed(settings)
    out = common.out
    common = replace(common, out=None)
    if parents:
        if Path(parents, PLAN_FILE).is_file():
            raise UsageError(
                f"{parents} is a bench; give --parents one of its campaigns, such as PROBLEM/ARM/1."
            )
        return plan_steps(folders.find(parents), common, axes, named_arms, repeats), out
    plan = Plan(
        problems=find_problems(references),
        arms=make_arms(common, axes, named_arms),
        repeats=DEFAULT_REPEATS if repeats is None else repeats,
        cwd=str(Path.cwd()),
    )
    return plan, out


async def _run_plan(
    plan: Plan, out: Path | None, model_objects: list[Model], control: Control
) -> dict[str, Any]:
    """Run the campaigns that the plan still lacks, and return the result.

    A new folder is made only after every arm has been tried, so a bench that is refused leaves none behind.
    """
    async with AsyncExitStack() as stack:
        if out:
            plan = plan.with_checked_files(out)
        runner = Runner(plan, out or folders.RUNS.absolute(), model_objects, control, stack)
        await runner.prepare()

        folder = out or folders.claim("bench")
        runner.folder = folder
        with folders.explained(folder, "made"):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(folders.lock(folder))
        runner.plan = runner.plan.with_checked_files(folder)
        runner.plan.save(folder)
        control.folder = folder
        control.display.say(f"Bench {folder}")

        _write_result(summarise(runner.plan, folder), folder)
        refreshing = asyncio.create_task(_refresh_result(runner))
        try:
            await runner.run()
        finally:
            refreshing.cancel()
            result = summarise(runner.plan, folder)
            _write_result(result, folder)
    return result


async def _refresh_result(runner: Runner) -> None:
    """Rewrite the result file as campaigns end, for those who watch, in a small share of the time."""
    campaigns_written = 0
    seconds_taken = 0.0
    with suppress(Fault):  # The campaigns meet the same fault, and they report it.
        while True:
            await asyncio.sleep(max(REFRESH_SECONDS, REFRESH_PAUSE * seconds_taken))
            if len(runner.ended) == campaigns_written:
                continue
            campaigns_written = len(runner.ended)
            started = time.monotonic()
            result = await in_thread(lambda: summarise(runner.plan, runner.folder))
            _write_result(result, runner.folder)
            seconds_taken = time.monotonic() - started


def _write_result(result: Mapping[str, Any], folder: Path) -> None:
    with folders.explained(folder, "written"):
        folders.replace_file(folder / RESULT_FILE, strict_json(result, indent=2) + "\n")
