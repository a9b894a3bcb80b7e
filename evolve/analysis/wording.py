"""A campaign's summary in sentences and table rows, which `show`, the report and the notebook card share.

Each function takes what `summary.summarise` returns. No sentence claims more than the measurements show.
"""

from collections.abc import Iterator
from typing import Any

from evolve.core.records import Purpose
from evolve.core.surveys import DOES_NOT_WORK
from evolve.core.text import clip, dollars, duration, mean_with_interval, number

Data = dict[str, Any]
TableRow = tuple[object, ...]

LONGEST_FEEDBACK = 600  # A scorer's feedback is cut to this many characters.
_STOP_REASONS = {
    "attempts": "It used up its attempts.",
    "time": "It used up its time.",
    "cost": "It used up its money.",
    "evaluations": "It used up its evaluations.",
    "target": "It reached its target.",
    "patience": "It stopped because it went --patience attempts without a new best program.",
    "stalled": "It stopped because its operators made nothing new.",
    "failing": "It stopped early, because attempt after attempt failed in the same way.",
    "interrupted": "It was interrupted.",
    "fault": "A fault stopped it.",
}
_KILLED = "It was killed before it could finish. `evolve resume` goes on from where it stopped."
_UNFINISHED = (None, "interrupted", "fault")  # With these reasons for stopping, the search has more to do.


# Names


def title(summary: Data) -> str:
    """Return the problem's name, followed by those of its parameters that have a value."""
    parameters = [f"{name}={value}" for name, value in summary["parameters"].items() if value != "None"]
    return " ".join([summary["problem"], *parameters]).strip()


def score_name(summary: Data) -> str:
    return "judged score" if summary["judged"] else "score"


def direction(summary: Data) -> str:
    return "Lower is better." if summary["minimize"] else "Higher is better."


# How the search went


def status(summary: Data) -> str:
    """Return how far the campaign has got, and whether it is running or why it stopped."""
    attempts = summary["attempts"]
    time_taken = duration(summary["seconds"])
    state = summary["state"]
    if summary["running"]:
        budget = state["budgets"].get("attempts", {}).get("limit")
        progress = _attempt_count(attempts)
        if budget is not None:
            progress = f"{attempts:,} of {_attempt_count(budget)}"
        doing = "Pausing" if state["was_told_to_pause"] else "Running"
        return f"{doing}: {progress}. It has taken {time_taken} so far.{_other_budgets(state)}"
    reason = summary["stop_reason"]
    ending = _KILLED if reason is None else _STOP_REASONS[reason]
    if state["state"] == "paused" and state["was_told_to_pause"]:
        ending = "It was paused."
    used = "" if state["state"] == "finished" else _other_budgets(state, with_attempts=True)
    return f"{_attempt_count(attempts)} in {time_taken}. {ending}{used}"


def _other_budgets(state: Data, *, with_attempts: bool = False) -> str:
    """Return a sentence, with a space before it, on how much of each budget is used. It may be empty."""
    amounts = []
    for name, budget in state["budgets"].items():
        used = budget["used"]
        limit = budget["limit"]
        if name == "max_cost":
            amounts.append(f"{dollars(used)} of {dollars(limit)}")
        elif name == "max_time":
            amounts.append(f"{duration(used)} of {duration(limit)}")
        elif name == "max_evaluations":
            amounts.append(f"{used:,} of {limit:,} evaluations")
        elif with_attempts:
            amounts.append(f"{used:,} of {_attempt_count(limit)}")
    return f" It has used {' and '.join(amounts)}." if amounts else ""


def _attempt_count(count: int) -> str:
    return "1 attempt" if count == 1 else f"{count:,} attempts"


def failures(summary: Data) -> Iterator[str]:
    """Yield a sentence about the commonest failure, if any attempt failed."""
    failure = summary["commonest_failure"]
    if not failure:
        return
    latest = "the latest " if failure["among"] < summary["attempts"] else ""
    yield (
        f"The commonest failure, in {failure['attempts']} of {latest}{failure['among']} attempts, "
        f"is {failure['outcome']}: {failure['reason'].rstrip('.')}."
    )


def stages(summary: Data) -> Iterator[str]:
    """Yield what each stage filtered and saved, and what its audit found."""
    for stage in summary["stages"]:
        money = "" if stage["saved_usd"] is None else f" ({dollars(stage['saved_usd'])})"
        yield (
            f"{stage['name'].capitalize()} filtered {stage['filtered']} of {stage['evaluations']} programs, "
            f"and {stage['failed']} failed there. It took {duration(stage['seconds'])}, "
            f"and filtering saved about {duration(stage['saved_seconds'])}{money}."
        )
        if stage["audited"]:
            yield (
                f"As an audit, it let through {stage['audited']} that it would have filtered, "
                f"and {stage['audited_good']} of those beat their parent."
            )


def cost(summary: Data) -> Iterator[str]:
    """Yield what the models and the evaluations cost or, where that is unknown, how to find it out."""
    spent = summary["cost"]
    model_usd = spent["model_usd"]
    compute_usd = spent["compute_usd"]
    model = dollars(model_usd)
    if model_usd is None:
        model += " (no --price, or no token counts)"
    compute = dollars(compute_usd)
    if compute_usd is None:
        compute += " (give --compute-price)"
    elif model_usd and compute_usd:
        compute += f" ({compute_usd / (model_usd + compute_usd):.0%} of the spend)"
    yield f"Model cost: {model}. Compute cost: {compute}."
    if trials := summary["ledger"]["trials"]:
        where = ' A trial that became the child is listed under "search".' if summary["exact"] else ""
        yield f"Trials by agents: {trials:,}.{where}"
    if spent["calls_cut_off"]:
        yield f"Calls that were cut off, which the provider may have billed: {spent['calls_cut_off']}."


# The result


def verdict(summary: Data) -> Iterator[str]:
    """Yield the sentences that say whether there is a gain. The first is the headline, so doubts go first."""
    for reason in summary["tampering"] or ():
        yield f"Open to tampering: {reason}"
    judges = summary["judged"]
    if judges:
        yield (
            f"The scores are judged: they are the opinion of {judges['judge']}, "
            "and a search can learn to exploit a judge's flaws."
        )
        if not judges["confirm_judge"]:
            yield "They are unconfirmed. Add --confirm-judge NAME to have a second judge score the winner."
            return
        yield f"The confirmed figures are from {judges['confirm_judge']}, which took no part in the search."
    if DOES_NOT_WORK in summary["seed"]["metrics"]:
        outcome = "no child has repaired it" if _seed_is_best(summary) else "the best program works"
        yield f"The seed fails, and {outcome}."
    elif summary["exact"]:
        yield from _exact_verdict(summary)
    else:
        yield from _noisy_verdict(summary)


def _exact_verdict(summary: Data) -> Iterator[str]:
    gain = summary["gain"]["mean"]
    if gain <= 0:
        yield "No program beat the seed."
        return
    if summary["tampering"]:
        yield f"No gain is confirmed: the best program's score is {number(gain)} better, but could be faked."
        return
    yield f"The best program beats the seed by {number(gain)}."
    if summary["untested"]:
        yield "That holds only if its score repeats, which `evolve revalidate --repeats 5` tests."


def _noisy_verdict(summary: Data) -> Iterator[str]:
    """Yield whether a gain is confirmed, where its figure comes from, and how noisy the scores are."""
    if summary["found_noisy"]:
        yield "The problem was declared exact, but a score did not repeat, so it is treated as noisy."
    if summary["gain"] is None:
        yield _why_no_gain_is_measured(summary)
    else:
        if summary["gain_from"]:
            yield f"The gain is the one that `evolve {summary['gain_from']}` measured."
        yield _measured_gain(summary)
    noise = summary["noise"]
    if noise and noise["sigma"] is not None:
        yield (
            f"One measurement varies by {noise['sigma']:.3g}, so the best of {noise['programs']} can look "
            f"better than it is by up to {noise['winners_curse']:.3g} (the winner's-curse bound)."
        )
    for which in ("seed", "best"):
        failed = summary[which]["failed_confirmations"]
        if failed:
            yield f"The {which} program failed in {failed} of its confirming measurements."


def _why_no_gain_is_measured(summary: Data) -> str:
    if summary["gain_from"]:
        return f"No gain is confirmed: the best program failed too often in `evolve {summary['gain_from']}`."
    if summary["best"]["failed_confirmations"]:
        return "No gain is confirmed: the best program does not always work."
    if summary["found_noisy"] and summary["stop_reason"] not in _UNFINISHED:
        return "No gain is confirmed: the winner has not been measured afresh. `evolve revalidate` does that."
    return (
        "No gain is confirmed yet: the winner is measured afresh when the search ends. "
        "Until then, the best score is partly luck."
    )


def _measured_gain(summary: Data) -> str:
    """Return the sentence that gives a noisy gain. It is confirmed only if its whole interval is above 0."""
    if _seed_is_best(summary):
        where = "on fresh measurements" if summary["seed"]["confirmed"] else "in the search"
        return f"No gain is confirmed: no program did better than the seed {where}."
    if summary["speedup"]:
        return _measured_speedup(summary)
    gain = summary["gain"]
    figure = f"{gain['mean']:.4g} (95% interval {gain['low']:.4g} to {gain['high']:.4g})"
    if gain["low"] > 0 and summary["tampering"]:
        return f"No gain is confirmed: the gain is {figure}, but the scores could be faked."
    if gain["low"] > 0:
        return f"Confirmed gain: {figure}."
    why = "could be zero" if gain["high"] >= 0 else "shows a loss"
    return f"No gain is confirmed: the gain is {figure}, which {why}."


def _measured_speedup(summary: Data) -> str:
    speedup = summary["speedup"]
    figure = f"{speedup['mean']:.2f}× (95% interval {speedup['low']:.2f} to {speedup['high']:.2f})"
    if speedup["low"] > 1 and summary["tampering"]:
        return f"No gain is confirmed: the speed-up is {figure}, but it could be faked."
    if speedup["low"] > 1:
        return f"Confirmed speed-up: {figure}."
    why = "could be none" if speedup["high"] >= 1 else "is slower"
    return f"No gain is confirmed: the speed-up is {figure}, which {why}."


def _seed_is_best(summary: Data) -> bool:
    return bool(summary["best"]["id"] == summary["seed"]["id"])


def record(summary: Data) -> Iterator[str]:
    """Yield the published record, if there is one, and how the result compares with it."""
    known = summary["record"]
    if not known:
        return
    source = f" ({known['source']})" if known["source"] else ""
    yield f"Best known: {number(known['value'], 14)}{source}."
    lead = known["lead"]
    if known["beaten"]:
        how = "verified again in a fresh process" if summary["exact"] else "on fresh measurements"
        yield f"This result beats it by {lead:.3g}, {how}. Later records may exist."
    elif lead > 0 and not known["claimable"]:
        yield f"No record is claimed: this result is {lead:.3g} ahead, but the published figure is unchecked."
    elif lead > 0:
        why = "did not pass the second check" if known["checked"] else "has not had its second check yet"
        yield f"No record is claimed: this result {why}."
    elif lead < 0:
        yield f"This result falls short of it by {-lead:.3g}."
    else:
        yield "This result equals it."


def holdout(summary: Data) -> Iterator[str]:
    """Yield how the seed and the best program did on the holdout, if the problem has one."""
    results = summary["holdout"]
    if not results:
        return
    if results["judged"]:
        yield "The holdout's scores are judged: they are a model's opinion."
    programs = ["seed"] if _seed_is_best(summary) else ["seed", "best"]
    for which in programs:
        evaluation = results[which]
        if not evaluation:
            continue
        if evaluation["error"]:
            yield f"The {which} program failed on the holdout:\n{evaluation['error']}"
        elif evaluation["feedback"]:
            yield f"On the holdout, the {which} program: {clip(evaluation['feedback'], LONGEST_FEEDBACK)}"
    if results["gain"] is not None and not _seed_is_best(summary):
        yield (
            f"Gain: {results['search_gain']:.4g} in the search, {results['gain']:.4g} on the holdout.\n"
            f"The gap between search and holdout is {results['gap']:.4g} for the best program, "
            f"and {results['seed_gap']:.4g} for the seed."
        )
    if results["overstated"]:
        yield "Warning: the holdout falls well short of the search's figure. The search may have overfitted."
    if results["uses"] > 1:
        yield f"The holdout has been used before, {results['uses']} times in all, so it is not wholly unseen."


def inheritance(summary: Data) -> Iterator[str]:
    """Yield a warning if the result depends on constructions that were handed from parent to child."""
    if summary["inherits"]:
        yield "Children were given their parent's construction, so code alone may not reproduce the result."


# Tables. The first row of each holds its headings.


def score_rows(summary: Data) -> list[TableRow]:
    """Return the table of the seed's and the best program's scores."""
    search_heading = "search (judged)" if summary["judged"] else "search"
    digits = 10 if summary["exact"] else 4
    rows: list[TableRow] = [("", "program", "confirmed [95%]", search_heading, "holdout")]
    for which in ("seed", "best"):
        program = summary[which]
        search_score = number(program["score"], digits)
        holdout_score = number(program["holdout"], digits)
        rows.append(
            (which, program["id"], mean_with_interval(program["confirmed"]), search_score, holdout_score)
        )
    return rows


def arm_rows(summary: Data) -> list[TableRow]:
    """Return the table of how each operator did with each model."""
    rows: list[TableRow] = [("operator", "model", "attempts", "scored", "beat parent", "gain", "tokens")]
    for arm in summary["arms"]:
        gain = number(arm["gain"], 4)
        tokens = _token_count(arm["tokens"]) if arm["tokens"] else ""
        rows.append(
            (arm["operator"], arm["model"], arm["attempts"], arm["scored"], arm["improved"], gain, tokens)
        )
    return rows


def ledger_rows(summary: Data) -> list[TableRow]:
    """Return the table of what was spent on each kind of call and each kind of evaluation."""
    rows: list[TableRow] = [("spent on", "count", "tokens in", "tokens out", "time", "cost")]
    for calls in summary["ledger"]["calls"]:
        name = f"{calls['model']}, {calls['purpose']}"
        tokens_in = _token_count(calls["input_tokens"])
        tokens_out = _token_count(calls["output_tokens"])
        rows.append((name, calls["calls"], tokens_in, tokens_out, "", dollars(calls["cost_usd"])))
    for evaluations in summary["ledger"]["evaluations"]:
        name = _evaluation_name(evaluations["purpose"], evaluations["scorer"])
        price = "" if evaluations["cost_usd"] is None else dollars(evaluations["cost_usd"])
        rows.append((name, evaluations["evaluations"], "", "", duration(evaluations["seconds"]), price))
    people = summary["ledger"]["people"]
    if people["hours"]:
        price = "give --wage" if people["cost_usd"] is None else dollars(people["cost_usd"])
        rows.append(("people", people["contributions"], "", "", f"{people['hours']:g} h", price))
    return rows


def _evaluation_name(purpose: str, scorer: str) -> str:
    """Return a stage's name, or else the purpose, with the scorer after it if that is not the obvious one."""
    if purpose == Purpose.STAGE:
        return scorer
    if scorer in ("score", purpose):
        return purpose
    return f"{purpose}, {scorer}"


def _token_count(tokens: int | None) -> str:
    return "unknown" if tokens is None else f"{tokens:,}"
