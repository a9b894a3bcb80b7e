"""The page of several campaigns, which are compared side by side or only listed."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from evolve.analysis import wording
from evolve.analysis.campaign import Campaign
from evolve.analysis.curves import Curves, Point
from evolve.analysis.summary import summarise
from evolve.analysis.wording import Data
from evolve.core.errors import Fault
from evolve.report import contrast, figures
from evolve.report.rendering import render
from evolve.report.scrubbing import Scrubber
from evolve.report.site import Bench, Group
from evolve.stats import interval
from evolve.store import Reader

MOST_CURVE_STEPS = 100
# Two campaigns are repeats of one another if they differ only in these settings.
MAY_DIFFER_IN_REPEATS = ("seed", "out", "workers", "concurrency")


@dataclass(frozen=True)
class _ComparedCampaign:
    """What a comparison needs to know about one campaign."""

    name: str
    summary: Data
    settings: Data
    scorer: str  # Two campaigns' scores compare only if this is the same for both.
    ends: dict[str, float]  # This says how far the campaign went along each axis.
    records: dict[str, list[Point]]  # For each axis, these are the programs that beat all before them.

    @classmethod
    def read(cls, name: str, campaign: Campaign) -> "_ComparedCampaign":
        with campaign.reading() as reader:
            curves = Curves.of(reader)
            records = {axis: curves.records(axis) for axis in curves.ends}
            settings = reader.launches()[-1]["settings"]
            return cls(name, summarise(reader), settings, _scorer(reader), curves.ends, records)

    def best_at(self, axis: str, x: float) -> float:
        """Return the best score at this place along an axis. Before any other score it is the seed's."""
        records = self.records[axis]
        reached = bisect_right(records, x, key=lambda point: getattr(point, axis))
        return records[max(0, reached - 1)].score


def _scorer(reader: Reader) -> str:
    """Return a text that differs between two campaigns if anything that makes their scores differs."""
    settings = reader.launches()[-1]["settings"]
    models = [settings.get(role) for role in ("judge", "confirm_judge", "task_model")]
    digests = sorted(filter(None, reader.dependencies().values()))
    return repr([reader.spec().minimize, reader.spec().version, models, digests])


def group_view(group: Group) -> Data:
    """Return the page's HTML, which has a row for each member, and the data for a chart of each problem."""
    scrub = Scrubber(*(member.path for member in group.members.values()))
    by_problem: dict[tuple[str, str], list[_ComparedCampaign]] = {}
    rows = []
    for name, member in group.members.items():
        try:
            if isinstance(member, Bench):
                row: Data = {"text": f"A bench. {member.result()['verdict']}"}
            elif group.compared:
                campaign = _ComparedCampaign.read(name, member)
                problem = (wording.title(campaign.summary), campaign.scorer)
                by_problem.setdefault(problem, []).append(campaign)
                row = _campaign_row(campaign.summary)
            else:
                row = _campaign_row(member.summary())
        except Fault as fault:
            row = {"text": str(fault)}
        row = scrub(row | {"label": name})
        row["page"] = name  # The link must keep the page's exact name, so this is not scrubbed.
        rows.append(row)
    charts = scrub([_chart(campaigns) for campaigns in by_problem.values()])
    titles = [title for title, _ in by_problem]
    for chart, title in zip(charts, titles, strict=True):
        chart["has_namesake"] = titles.count(title) > 1
    html = render("group.html", rows=rows, charts=charts, compared=group.compared)
    return {"html": html, "data": {"kind": "group", "charts": charts}}


def _campaign_row(summary: Data) -> Data:
    """Return what the page's table says about one campaign."""
    figure = contrast.result(summary)
    result = ["not checked yet", ""]
    if figure:
        is_exact = figure["low"] == figure["high"]
        spread = "" if is_exact else f"most likely {figure['low']:.4g} to {figure['high']:.4g}"
        result = [contrast.as_text(figure, summary), spread]
    return {
        "problem": wording.title(summary),
        "attempts": summary["attempts"],
        "state": figures.state(summary),
        "tone": figures.tone(summary),
        "judged": bool(summary["judged"]),
        "result": result,
        "cost": figures.cost(summary),
    }


def _chart(campaigns: list[_ComparedCampaign]) -> Data:
    """Return the data that compares campaigns on one problem: their results, and their progress."""
    by_settings: dict[str, list[_ComparedCampaign]] = {}
    for campaign in campaigns:
        shared = {key: value for key, value in campaign.settings.items() if key not in MAY_DIFFER_IN_REPEATS}
        by_settings.setdefault(repr(shared), []).append(campaign)
    results = []
    unconfirmed = []
    for campaign in campaigns:
        if figure := contrast.result(campaign.summary):
            text = contrast.as_text(figure, campaign.summary)
            results.append({"name": campaign.name, "text": text, **figure})
        else:
            unconfirmed.append(campaign.name)
    summary = campaigns[0].summary
    score_name = wording.score_name(summary)
    return {
        "title": wording.title(summary),
        "direction": wording.direction(summary),
        "label": f"best {score_name} so far",
        "lines": [_line(repeats) for repeats in by_settings.values()],
        "is_noisy": not all(campaign.summary["exact"] for campaign in campaigns),
        "names": [campaign.name for campaign in campaigns],
        "verdict": contrast.verdict({campaign.name: campaign.summary for campaign in campaigns}),
        "differences": contrast.differences({campaign.name: campaign.settings for campaign in campaigns}),
        "figures": results,
        "figure_label": "speed-up" if summary["speedup"] else f"{score_name} of the best program",
        "unconfirmed": unconfirmed,
    }


def _line(repeats: list[_ComparedCampaign]) -> Data:
    """Return the one line that repeats of a campaign share, with a curve for each axis that they all have."""
    first, *others = repeats
    name = f"{first.name} and {len(others)} like it" if others else first.name
    curves = {}
    for axis in first.ends:
        if all(axis in other.ends for other in others):
            curves[axis] = list(_mean_curve(repeats, axis))
    return {"name": name, "members": [campaign.name for campaign in repeats], "curves": curves}


def _mean_curve(repeats: list[_ComparedCampaign], axis: str) -> Iterator[Data]:
    """Yield the mean of the repeats' best scores, with its interval, as far as the shortest repeat went."""
    end = min(campaign.ends[axis] for campaign in repeats)
    record_places = {getattr(point, axis) for campaign in repeats for point in campaign.records[axis]}
    places = {x for x in record_places if x < end}
    if len(places) >= MOST_CURVE_STEPS:
        places = {end * step / MOST_CURVE_STEPS for step in range(MOST_CURVE_STEPS)}
    for x in sorted({0, end, *places}):
        scores = [campaign.best_at(axis, x) for campaign in repeats]
        if len(scores) > 1:
            yield {"x": x, **vars(interval(scores))}
        else:
            yield {"x": x, "mean": scores[0]}
