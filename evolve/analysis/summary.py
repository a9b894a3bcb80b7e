"""All that `evolve show` says of a campaign, as data. `wording.py` turns this data into sentences."""

from dataclasses import asdict
from typing import Any

from evolve.analysis import hybrid, pareto, verdict
from evolve.analysis.failures import commonest_failure
from evolve.analysis.state import state_of
from evolve.analysis.steering import steering_of
from evolve.core.records import OUTCOMES, SEED, Program, Purpose, Spec
from evolve.evaluators import noise
from evolve.evaluators.guards import Guards
from evolve.store import Reader, ideas, totals
from evolve.store.reader import Row, total


def summarise(reader: Reader) -> dict[str, Any]:
    """Return what `evolve show --json` prints."""
    spec = reader.spec()
    launches = reader.launches()
    settings = launches[-1]["settings"]
    outcomes = reader.outcomes()
    seed = verdict.assessed(reader, SEED)
    best = verdict.assessed(reader, reader.best())
    gain = verdict.gain(reader)
    speedup = verdict.speedup(reader)
    study = verdict.deciding_study(reader)
    state = state_of(reader)
    calls = totals.models(reader)
    evaluations = totals.evaluations(reader)
    return {
        "problem": spec.name,
        "parameters": dict(spec.parameters),
        "path": str(reader.folder),
        "minimize": spec.minimize,
        "exact": verdict.is_exact(reader),
        "found_noisy": spec.found_noisy,
        "untested": verdict.is_untested(reader),
        "gain_from": study.value if study else None,
        "judged": _judges(settings) if reader.fact("judged") else None,
        "inherits": bool(reader.fact("inherits")),
        "record": verdict.record(reader, best),
        "tampering": reader.fact("tampering") or None,
        "policy": settings["policy"],
        "arms": totals.arms(reader),
        "ideas": _ideas(reader, spec),
        "pareto": pareto.front(reader),
        "attempts": sum(outcomes.values()) - outcomes.get("abandoned", 0),
        "outcomes": {name: outcomes[name] for name in OUTCOMES if name in outcomes},
        "commonest_failure": commonest_failure(reader),
        "seconds": sum(launch["ended"] - launch["started"] for launch in launches),
        "stop_reason": launches[-1]["stop_reason"],
        "running": state["state"] == "running",
        "state": state,
        "steering": steering_of(reader),
        "attempt_budget": settings["attempts"],
        "models": settings["model"],
        "seed": _program(reader, seed),
        "best": _program(reader, best),
        "gain": {"mean": gain.mean, "low": gain.low, "high": gain.high} if gain else None,
        "speedup": {"mean": speedup.mean, "low": speedup.low, "high": speedup.high} if speedup else None,
        "noise": _noise(reader, evaluations) if spec.noisy else None,
        "holdout": _holdout(reader, spec, seed, best) if spec.holdout else None,
        "cost": _cost(reader, calls, evaluations),
        "ledger": {
            "calls": calls,
            "evaluations": evaluations,
            "trials": totals.trials(reader),
            "people": hybrid.people(reader),
        },
        "stages": _stages(reader, spec, evaluations),
        "confinement": _confinement_warnings(launches),
    }


def _program(reader: Reader, program: Program) -> Row:
    """Return what the summary says of the seed or the best program."""
    return {
        "id": program.id,
        "score": program.score,
        "measurements": len(reader.measurements(program.id)),
        "metrics": program.metrics,
        "feedback": program.feedback,
        "source": program.source,
        "confirmed": asdict(program.confirmed) if program.confirmed else None,
        "failed_confirmations": verdict.confirmation(reader, program.id).count(None),
        "holdout": program.holdout,
    }


def _ideas(reader: Reader, spec: Spec) -> list[Row]:
    """Return each idea with its attempts, and with the best of their programs that still count."""
    rows = []
    for idea in ideas.every(reader):
        tries = ideas.tries(reader, idea.id)
        best = ideas.best_try(tries, spec.sign)
        rows.append(
            {
                "title": idea.title,
                "description": idea.description,
                "origin": idea.origin,
                "outcome": idea.outcome,
                "attempts": [one.attempt for one in tries],
                "program": best.program if best else None,
                "score": best.score if best else None,
            }
        )
    return rows


def _judges(settings: Row) -> Row:
    return {"judge": settings["judge"], "confirm_judge": settings["confirm_judge"]}


def _cost(reader: Reader, calls: list[Row], evaluations: list[Row]) -> Row:
    """Return the campaign's totals. The evaluations of later studies are no part of them."""
    own_evaluations = [row for row in evaluations if row["purpose"] not in totals.STUDIES]
    return {
        "model_usd": total(calls, "cost_usd"),
        "compute_usd": total(own_evaluations, "cost_usd"),
        "input_tokens": total(calls, "input_tokens"),
        "output_tokens": total(calls, "output_tokens"),
        "cached_tokens": total(calls, "cached_tokens"),
        "reasoning_tokens": total(calls, "reasoning_tokens"),
        "evaluations": total(own_evaluations, "evaluations"),
        "evaluation_seconds": total(own_evaluations, "seconds"),
        "calls_cut_off": totals.cut_off(reader),
    }


def _confinement_warnings(launches: list[Row]) -> list[str]:
    """Return each different warning about guards that a launch ran without."""
    warnings = []
    for launch in launches:
        warning = Guards(**launch["guards"]).warning()
        if warning and warning not in warnings:
            warnings.append(warning)
    return warnings


def _noise(reader: Reader, evaluations: list[Row]) -> Row:
    """Return how much one measurement varies, and by how much that can flatter the best of many programs."""
    from evolve.stats import winners_curse

    spec = reader.spec()
    # A paired seed scores 1 by definition, so its repeats say nothing of the noise.
    samples = [scores for program, scores in reader.repeats().items() if program != SEED or not spec.paired]
    # A confirmation tells of the search's noise only if it used the same scorer and kind of random stream.
    if not spec.confirm and not spec.found_noisy:
        for program in {SEED, reader.best()}:
            samples.append([score for score in verdict.confirmation(reader, program) if score is not None])
    sigma = noise.pooled_sigma(samples)
    first_scorings = [row for row in evaluations if row["purpose"] == Purpose.SEARCH]
    programs = sum(row["evaluations"] - row["failed"] for row in first_scorings)
    bound = None if sigma is None else winners_curse(sigma, programs)
    return {"sigma": sigma, "programs": programs, "winners_curse": bound}


def _holdout(reader: Reader, spec: Spec, seed: Program, best: Program) -> Row:
    """Return how the seed and the best program did on the holdout.

    A gap is how much better a program looked in the search than on the holdout.
    """

    def lead(first: float | None, second: float | None) -> float | None:
        if first is None or second is None:
            return None
        return verdict.lead(first, second, spec.sign)

    search_gain = lead(best.score, seed.score)
    holdout_gain = lead(best.holdout, seed.holdout)
    gap = lead(best.score, best.holdout)
    return {
        "gain": holdout_gain,
        "search_gain": search_gain,
        "gap": gap,
        "seed_gap": lead(seed.score, seed.holdout),
        "overstated": _is_overstated(search_gain, holdout_gain, gap),
        "uses": totals.holdout_uses(reader),
        "judged": bool(reader.fact("judged holdout")),
        "seed": reader.holdout(seed.id),
        "best": reader.holdout(best.id),
    }


def _is_overstated(search_gain: float | None, holdout_gain: float | None, gap: float | None) -> bool:
    """Return whether the holdout falls so far short of the search's gain that it deserves a warning."""
    if search_gain is None or holdout_gain is None or gap is None or search_gain <= 0:
        return False
    loses_half = holdout_gain < search_gain / 2
    loses_some = holdout_gain < 0.9 * search_gain
    gap_is_large = gap > search_gain / 4
    return loses_half or (loses_some and gap_is_large)


def _stages(reader: Reader, spec: Spec, evaluations: list[Row]) -> list[Row]:
    """Return what each stage filtered, and what that saved.

    The saving is what the filtered children would have cost, had they gone on as the others did.
    """
    by_scorer = {
        row["scorer"]: row for row in evaluations if row["purpose"] in (Purpose.STAGE, Purpose.SEARCH)
    }
    stage_names = [stage.name for stage in spec.stages]
    stages = []
    for index, name in enumerate(stage_names):
        own = by_scorer[name]
        later_totals = [by_scorer[scorer] for scorer in [*stage_names[index + 1 :], "score"]]
        filtered_per_passed = own["filtered"] / later_totals[0]["evaluations"]
        later_cost = total(later_totals, "cost_usd")
        stages.append(
            {
                "evaluations": own["evaluations"],
                "failed": own["failed"],
                "filtered": own["filtered"],
                "seconds": own["seconds"],
                "audited": own["audited"],
                "name": name,
                "saved_seconds": filtered_per_passed * total(later_totals, "seconds"),
                "saved_usd": None if later_cost is None else filtered_per_passed * later_cost,
                "audited_good": totals.audited_gains(reader, name, spec.sign) if own["audited"] else 0,
            }
        )
    return stages
