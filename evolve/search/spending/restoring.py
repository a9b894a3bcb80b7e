"""Take up what a campaign's earlier launches did and spent."""

from collections.abc import Sequence

from evolve.core.records import CallPurpose
from evolve.models import Model
from evolve.search.spending.ledger import Ledger
from evolve.store import Store, task_replies, totals


def restore(ledger: Ledger, store: Store, models: Sequence[Model]) -> None:
    """Fill a new ledger and its progress from the store."""
    progress = ledger.progress
    earlier = [launch for launch in store.launches() if launch["id"] != store.launch]
    progress.earlier = sum(launch["ended"] - launch["started"] for launch in earlier)
    progress.outcomes.update(store.outcomes())
    calls = totals.calls(store)
    progress.model_usd = calls.known_usd
    progress.unpriced = calls.unpriced
    progress.dearest_call = calls.dearest_usd
    progress.longest_prompt = calls.longest_prompt
    progress.judge_usd, progress.judge_calls = totals.for_purpose(store, CallPurpose.JUDGE)
    progress.task_usd, progress.task_calls = totals.for_purpose(store, CallPurpose.TASK)
    progress.judged = bool(store.fact("judged"))
    for row in totals.evaluations(store):
        if row["purpose"] not in totals.STUDIES:
            progress.evaluations[row["purpose"]] += row["evaluations"]
            progress.add_runs(row["scorer"], row["evaluations"], row["seconds"], row["cost_usd"])
    for row in totals.models(store):
        if row["output_tokens"]:
            ledger.habits[row["model"]].replies += row["calls"]
            ledger.habits[row["model"]].output_tokens += row["output_tokens"]
    if ledger.max_cost is None:
        return
    if progress.task_usd:
        progress.dearest_scoring = task_replies.dearest_attempt(store)
    for model, surcharge in totals.surcharges(store).items():
        ledger.habits[model].surcharge = surcharge
    if progress.unpriced:
        progress.unbilled_usd = _unbilled(ledger, store, models)


def _unbilled(ledger: Ledger, store: Store, models: Sequence[Model]) -> float:
    """Return the most that the calls with no bill can have cost.

    A call that was made while its price was unknown has no stored ceiling, so today's stands in for it.
    """
    progress = ledger.progress
    ceilings = {model.name: ledger.ceiling(model, 2 * progress.longest_prompt) for model in models}
    total = 0.0
    for row in totals.unbilled(store):
        total += row["ceilings"] + row["unbounded"] * ceilings.get(row["model"], progress.dearest_call)
    return total
