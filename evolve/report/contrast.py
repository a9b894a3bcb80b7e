"""Which of several campaigns on one problem did better, and in which settings they differ."""

import json
from collections.abc import Mapping
from typing import Any

from evolve.analysis.wording import Data
from evolve.core.settings import flag
from evolve.core.text import number

# These settings may hold an endpoint or a host's name, so a page says only which of their values are equal.
_PRIVATE_SETTINGS = ("api_base", "ray", "models", "agents", "inherited")
_ONE_RUN_EACH = "Single campaigns also differ by luck. `evolve bench` tests whether a setting is the cause."


def result(summary: Data) -> Data | None:
    """Return the one figure by which a campaign is compared: its best program's score, with its interval.

    A noisy score is never the search's own. It is None until the best program has been measured afresh.
    """
    gain = summary["gain"]
    best = summary["best"]
    seed = summary["seed"]
    if summary["exact"]:
        return dict.fromkeys(("mean", "low", "high"), best["score"])
    if gain is None:
        return None
    if summary["speedup"]:
        return dict(summary["speedup"])
    if best["confirmed"] and not summary["gain_from"]:
        return {key: best["confirmed"][key] for key in ("mean", "low", "high")}
    # The holdout or a later study measured the gain.
    start = seed["confirmed"]["mean"] if seed["confirmed"] else seed["score"]
    if seed["holdout"] is not None and not summary["gain_from"]:
        start = seed["holdout"]
    sign = -1 if summary["minimize"] else 1
    low, mean, high = sorted(start + sign * gain[key] for key in ("low", "mean", "high"))
    return {"mean": mean, "low": low, "high": high}


def as_text(figure: Data, summary: Data) -> str:
    """Return a result's mean as the table, the chart and the verdict all show it."""
    if summary["speedup"]:
        return f"{figure['mean']:.2f}×"
    return number(figure["mean"], 8 if summary["exact"] else 4)


def verdict(summaries: Mapping[str, Data]) -> Data | None:
    """Return the `sentences` that say which of these campaigns did better, and their `tone`."""
    if len(summaries) < 2:
        return None
    results = {name: result(summary) for name, summary in summaries.items() if not summary["tampering"]}
    checked = {name: figure for name, figure in results.items() if figure}
    notes = []
    if unchecked := [name for name in summaries if name not in checked]:
        notes.append(f"These have no result that can be trusted yet: {', '.join(unchecked)}.")
    if len(checked) < 2:
        return {"tone": "plain", "sentences": ["It cannot be said yet which did better.", *notes]}

    sign = -1 if next(iter(summaries.values()))["minimize"] else 1
    leader, *others = sorted(checked, key=lambda name: -sign * checked[name]["mean"])

    def ends(name: str) -> list[float]:
        return sorted(sign * checked[name][end] for end in ("low", "high"))

    def against(other: str) -> str:
        return " against ".join(as_text(checked[name], summaries[name]) for name in (leader, other))

    rival = next((name for name in others if ends(name)[1] >= ends(leader)[0]), None)
    if rival is None:
        headline = f"{leader} did better than {others[0]}: {against(others[0])}."
    elif checked[rival] == checked[leader]:
        headline = f"{leader} and {rival} did equally well."
    else:
        headline = f"{leader} and {rival} are too close to tell apart: {against(rival)}."
        notes.append("The ranges in which their true scores most likely lie overlap.")
    if running := [name for name, summary in summaries.items() if summary["running"]]:
        notes.append(f"These are still running: {', '.join(running)}.")
    return {"tone": "plain" if rival else "good", "sentences": [headline, *notes, _ONE_RUN_EACH]}


def differences(settings: Mapping[str, Data]) -> list[list[str]]:
    """Return a table with a column for each campaign, and a row for each setting in which any two differ."""
    rows = [["setting", *settings]]
    for key in dict.fromkeys(key for chosen in settings.values() for key in chosen):
        values = [_spelt(chosen.get(key)) for chosen in settings.values()]
        distinct = list(dict.fromkeys(values))
        if key == "out" or len(distinct) < 2:
            continue
        if key in _PRIVATE_SETTINGS:
            values = [f"private value {distinct.index(value) + 1}" for value in values]
        rows.append([flag(key), *values])
    return rows


def _spelt(value: Any) -> str:
    if value in (None, [], {}):
        return "not set"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
