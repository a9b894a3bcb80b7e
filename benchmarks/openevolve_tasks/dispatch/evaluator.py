"""Score a dispatching rule by the weighted lateness of its schedules on six generated workloads."""

import runpy
import traceback
from collections import namedtuple
from random import Random
from statistics import geometric_mean

from openevolve.evaluation_result import EvaluationResult

Job = namedtuple("Job", "arrival size family due weight")
Machine = namedtuple("Machine", "number family free_at speeds setups")
Workload = namedtuple("Workload", "gap burst setup spread drift")

JOBS = 400
FAMILIES = 6
WORKLOADS = {
    "steady": Workload(gap=2.3, burst=1, setup=5, spread=0.5, drift=0),
    "bursty": Workload(gap=2.7, burst=14, setup=5, spread=0.5, drift=0),
    "long_setups": Workload(gap=3.2, burst=1, setup=18, spread=0.5, drift=0),
    "heavy_tail": Workload(gap=3.6, burst=2, setup=5, spread=1.2, drift=0),
    "drifting": Workload(gap=2.6, burst=3, setup=9, spread=0.6, drift=0.7),
    "overloaded": Workload(gap=1.8, burst=2, setup=7, spread=0.7, drift=0.3),
}


def make_machines(workload, rng):
    families = range(FAMILIES)
    setups = tuple(
        tuple(0.0 if old == new else workload.setup * rng.uniform(0.2, 1.8) for new in families)
        for old in families
    )
    return [
        Machine(number, number, 0.0, tuple(rng.uniform(0.5, 1.6) for _ in families), setups)
        for number in range(4)
    ]


def make_jobs(workload, rng):
    jobs = []
    now = 0.0
    for number in range(JOBS):
        if rng.random() < 1 / workload.burst:
            now += rng.expovariate(1 / (workload.gap * workload.burst))
        in_fashion = number // 45 % FAMILIES
        family = in_fashion if rng.random() < workload.drift else rng.randrange(FAMILIES)
        size = 8 * rng.lognormvariate(0, workload.spread)
        due = now + size * rng.uniform(0.8, 2.5) + rng.uniform(0, 12)
        jobs.append(Job(now, size, family, due, rng.choice([1, 1, 1, 2, 4, 10])))
    return jobs


def simulate(choose, name):
    """Return the weighted lateness of the rule's schedule, and the share of work that went to setups."""
    rng = Random(name)
    machines = make_machines(WORKLOADS[name], rng)
    coming = make_jobs(WORKLOADS[name], rng)
    queue = []
    now = cost = setting_up = working = 0.0
    is_stuck = False
    while coming or queue:
        while coming and coming[0].arrival <= now:
            queue.append(coming.pop(0))
        for machine in list(machines):
            if machine.free_at > now or not queue:
                continue
            index = 0 if is_stuck else choose(now, machine, tuple(machines), tuple(queue))
            is_stuck = False
            if index is None:
                continue
            job = queue.pop(index)
            setup = machine.setups[machine.family][job.family]
            end = now + setup + job.size / machine.speeds[job.family]
            machines[machine.number] = machine._replace(family=job.family, free_at=end)
            cost += job.weight * max(0.0, end - job.due)
            setting_up += setup
            working += end - now
        events = [machine.free_at for machine in machines if machine.free_at > now]
        events += [job.arrival for job in coming[:1]]
        is_stuck = not events
        now = min(events, default=now)
    return cost, setting_up / working


def evaluate(program_path):
    scores = {}
    report = []
    try:
        for name in WORKLOADS:
            cost, setup_share = simulate(runpy.run_path(program_path)["choose"], name)
            usual_cost, _ = simulate(lambda *state: 0, name)
            scores[name] = usual_cost / max(cost, 1.0)
            report.append(f"{name}: the cost is {cost:.0f}, and setups take {setup_share:.0%} of the work")
    except Exception:
        return EvaluationResult({"combined_score": 0.0}, {"traceback": traceback.format_exc(limit=-2)})
    metrics = {"combined_score": geometric_mean(scores.values()), **scores}
    return EvaluationResult(metrics, {"report": "\n".join(report)})
