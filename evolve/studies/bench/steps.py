"""A bench of single steps, in which every arm makes children from the same parents of a stored campaign.

Each arm runs one campaign with the policy `sampling`, and has those parents as its seeds.
"""

import copy
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from evolve.analysis.campaign import Campaign
from evolve.core.errors import UsageError
from evolve.core.settings import Settings, flag
from evolve.edits import fingerprint
from evolve.evaluators.streams import derive
from evolve.search.checking import Checker
from evolve.search.launch.moving import locate
from evolve.store import breeding
from evolve.studies.bench.arms import Arm, make_arms
from evolve.studies.bench.outcomes import read_costs
from evolve.studies.bench.plan import BenchProblem, Plan

DEFAULT_PARENTS = 32
_SETTINGS_OF_A_WHOLE_SEARCH = ("policy", "program", "target", "patience")


def plan_steps(
    source: Path, common: Settings, axes: Mapping[str, Any], named_arms: Any, parent_count: int | None
) -> Plan:
    """Return the plan for single steps from the programs of the campaign in `source`.

    The first parent is that campaign's best. The others are drawn from the programs that had children.
    """
    with Campaign.at(source).reading() as reader:
        stored = locate(reader)
        best = reader.best()
        others = [program for program in breeding.parents_and_leaders(reader) if program != best]
    parameters = {**stored.settings.set, **common.set}
    judge = common.judge or stored.settings.judge
    task_model = common.task_model or stored.settings.task_model
    common = replace(common, set=parameters, judge=judge, task_model=task_model)
    arms = [_taking_single_steps(arm, source) for arm in make_arms(common, axes, named_arms)]

    if parent_count is None:
        parent_count = DEFAULT_PARENTS
    parent_count = min(parent_count, len(others) + 1)
    if common.attempts:
        parent_count = min(parent_count, common.attempts)
    drawn = Random(derive(common.seed, "parents")).sample(others, max(0, parent_count - 1))
    return Plan(
        problems=[BenchProblem(stored.origin.name, stored.origin, {})],
        arms=arms,
        repeats=parent_count,
        cwd=str(stored.cwd),
        import_path=stored.import_path,
        source=str(source),
        parents=sorted(drawn),
    )


def _taking_single_steps(arm: Arm, source: Path) -> Arm:
    """Return the arm with the settings under which its campaign only makes children of the given parents."""
    for name in _SETTINGS_OF_A_WHOLE_SEARCH:
        if getattr(arm.settings, name) not in (None, ()):
            raise UsageError(f"{flag(name)} means nothing for single steps; leave out that or --parents.")
    # The winner of this campaign is never reported, so it gets the fewest confirmations that are allowed.
    settings = replace(arm.settings, policy="sampling", program=(source,), confirmations=2)
    return replace(arm, settings=settings)


async def score_parents(plan: Plan, seed: Checker, say: Callable[[str], None]) -> list[Checker]:
    """Score the drawn parents afresh, and return those that still work. All arms share these scores.

    A stored score would not do, since it may owe something to luck, or to another random stream.
    """
    parents = []
    for program in plan.parents:
        checker = copy.copy(seed)  # The copy goes on with the same random streams.
        checker.steps = []
        checker.calls = []
        checker.others = []
        with Campaign.at(str(plan.source)).reading() as reader:
            checker.bundle = reader.program(program).bundle
        if checker.bundle == seed.bundle or fingerprint(checker.bundle) == seed.fingerprint():
            # This program has become the best since it was drawn, so it is the first parent already.
            continue
        result = await checker.check(checker.bundle, is_seed=True)
        if result.outcome == "scored":
            parents.append(checker)
        else:
            say(f"Program {program} is left out, since its outcome is now {result.outcome}.")
    return parents


def step_figures(plan: Plan, folder: Path) -> dict[str, dict[str, Any]]:
    """Return each arm's figures, by its name, as they stand in the bench's result."""
    figures = {}
    for campaign in plan.campaigns():
        steps = []
        parents = []
        usd = None
        if campaign.has_finished(folder):
            with Campaign.at(folder / campaign.path).reading() as reader:
                steps = breeding.steps(reader)
                parents = breeding.seeds(reader)
                usd = read_costs(reader)["usd"]
        figures[campaign.arm.name] = _figures(steps, parents, usd, plan.repeats)
    return figures


def _figures(
    steps: Sequence[Mapping[str, Any]], parents: Sequence[int], usd: float | None, planned_parents: int
) -> dict[str, Any]:
    """Return one arm's figures. A step's gain is its child's lead over its parent, or 0 if it has none."""
    gains_by_parent: dict[int, list[float]] = {parent: [] for parent in parents}
    for step in steps:
        # A draft has no parent of its own, and is set against the one whose turn it was.
        gains_by_parent[step["parent"]].append(max(0.0, step["gain"] or 0.0))
    mean_gains = [statistics.fmean(gains) if gains else None for gains in gains_by_parent.values()]
    total_gain = sum(sum(gains) for gains in gains_by_parent.values())

    def share(count: int) -> float | None:
        return count / len(steps) if steps else None

    return {
        "scores": mean_gains or [None] * planned_parents,
        "steps": len(steps),
        "applied": share(sum(step["applied"] for step in steps)),
        "ran": share(sum(step["applied"] and step["ran"] for step in steps)),
        "improved": share(sum((step["gain"] or 0) > 0 for step in steps)),
        "gain_per_dollar": total_gain / usd if usd else None,
    }
