"""What people have done to a campaign, and how much of its gain and its cost is theirs."""

from collections.abc import Iterator

from evolve.analysis import hybrid, steering_words
from evolve.analysis.curves import Curves
from evolve.analysis.wording import Data
from evolve.core.text import dollars, number
from evolve.store import Reader

_MAKERS = {
    hybrid.PEOPLE: "people",
    hybrid.SEARCH: "the search",
    hybrid.EARLIER_CAMPAIGN: "an earlier campaign",
}


def events(summary: Data) -> list[Data]:
    """Return a row for each command and each change of scorer, the latest first."""
    steering = summary["steering"]
    in_force = {*steering["hints"], *steering["bans"]}
    rows = []
    for event in steering["events"]:
        is_cut = len(event["text"] or "") > steering_words.LONGEST_QUOTE
        row = event | {
            "key": f"event {event['id']}",
            "sentence": steering_words.event_line(event),
            "details": [event["text"]] if is_cut else [],
            "in_force": event["id"] in in_force,
        }
        rows.append(row)
    for version in steering["scorer_versions"][1:]:
        row = {
            "key": f"version {version['id']}",
            "kind": "scorer",
            "time": version["started"],
            "after": version["after"],
            "sentence": steering_words.version_line(version),
            "details": [line.strip() for line in steering_words.rescoring_lines(version)],
            "program": None,
            "in_force": False,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: row["time"], reverse=True)


def notes(summary: Data) -> Iterator[str]:
    """Yield the sentences that go under the list of events."""
    steering = summary["steering"]
    if steering["population_from"]:
        yield f"It began with the population of {steering['population_from']}, scored afresh."
    if steering["banned_programs"]:
        yield f"Banned programs, with their descendants: {steering['banned_programs']:,}."


def hybrid_curve(reader: Reader, curves: Curves) -> Data | None:
    """Return the hybrid curve with the names of its makers, or None if the search has worked alone."""
    if not hybrid.is_hybrid(reader):
        return None
    found = hybrid.of_search_scores(reader)
    ends = {"attempts": curves.ends["attempts"]}
    costs = [found[maker]["cost_usd"] for maker in (hybrid.PEOPLE, hybrid.SEARCH)]
    if None not in costs and sum(costs):
        ends["dollars"] = sum(costs)
    makers = dict(_MAKERS)
    if not found[hybrid.EARLIER_CAMPAIGN]["gain"]:
        del makers[hybrid.EARLIER_CAMPAIGN]
    return found | {"ends": ends, "makers": makers}


def hybrid_table(found: Data, summary: Data) -> Data:
    """Return the `rows` of each maker's gain and cost, and the `notes` under them.

    A noisy gain is given only as a share, since the search's own measurements overstate it.
    """
    rows = [("", "share of the gain", "gain", "cost", "hours")]
    for maker, name in found["makers"].items():
        part = found[maker]
        share = f"{part['gain'] / found['gain']:.0%}" if found["gain"] else "none"
        gain = number(part["gain"], 4) if summary["exact"] else ""
        cost = dollars(part["cost_usd"]) if "cost_usd" in part else ""
        rows.append((name, share, gain, cost, number(part.get("hours"), 4)))
    notes = ["Each rise of the best score is credited to whoever made that program."]
    if with_hints := found[hybrid.SEARCH]["with_hints"]:
        share = f"{with_hints / found[hybrid.SEARCH]['gain']:.0%}"
        notes.append(f"The search made {share} of its gain while a hint was in force.")
    if found[hybrid.PEOPLE]["cost_usd"] is None:
        notes.append("To put a price on people's hours, give `--wage` to `run` or `resume`.")
    return {"rows": rows, "notes": notes}
