"""A campaign by its ideas: which were tried, by whom, and what each gained."""

import re
from collections import defaultdict
from collections.abc import Mapping

from evolve.analysis import hybrid
from evolve.analysis.curves import Curves
from evolve.analysis.wording import Data
from evolve.core.records import HUMAN, SEED, CallPurpose
from evolve.edits.blocks import lines_of
from evolve.store import Reader, history, ideas
from evolve.store.history import Node

MOST_ATTEMPTS_LINKED = 8
MOST_RISES = 3  # This many of an operator's largest rises are shown, each with its reason.
LONGEST_REASON = 240
_START_OF_CODE = re.compile(r"^\s*(```|<<<<<<<|--- |diff --git|\*\*\* Begin)", re.MULTILINE)
_ORIGINS = {
    ideas.STALL: "proposed when the search had stalled",
    ideas.FINDINGS: "recognised afterwards",
    ideas.CARRIED: "from an earlier campaign",
}


def stored(reader: Reader) -> list[Data]:
    """Return a row for each stored idea, the one that gained most first.

    An idea's gain is the most by which one of its programs beat its parent.
    """
    rows = []
    for idea in ideas.every(reader):
        tries = [history.attempt(reader, one.attempt) for one in ideas.tries(reader, idea.id)]
        attempts = [attempt for attempt in tries if attempt]
        scored = [attempt for attempt in attempts if attempt["gain"] is not None]
        best = max(scored, key=lambda attempt: attempt["gain"], default=None)
        row = {
            "id": idea.id,
            "title": idea.title,
            "description": idea.description,
            "origin": _ORIGINS.get(idea.origin, idea.origin),
            "outcome": idea.outcome,
            "by": sorted({_maker(attempt["operator"], attempt["model"]) for attempt in attempts}),
            "count": len(attempts),
            "attempts": [attempt["id"] for attempt in attempts[:MOST_ATTEMPTS_LINKED]],
            "gain": best["gain"] if best else None,
            "program": best["program"] if best else None,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: (row["gain"] is None, -(row["gain"] or 0.0)))


def by_operator(reader: Reader, summary: Data, curves: Curves, nodes: Mapping[int, Node]) -> list[Data]:
    """Return a row for each operator and model, with how far it raised the best score, and by which ideas."""
    # The rises are those of the hybrid curve, so that the two agree.
    counted = reader.leaders() if reader.spec().noisy else nodes
    scores = {
        point.program: nodes[point.program].score for point in curves.points if point.program in counted
    }
    seed_score = nodes[SEED].score or 0.0
    gains = (
        (program, curves.sign * (score - seed_score))
        for program, score in scores.items()
        if score is not None
    )
    rises: dict[tuple[str | None, str | None], list[tuple[float, Node]]] = defaultdict(list)
    for step in hybrid.steps(gains, {}):
        node = nodes[step.program]
        rises[node.operator, node.model].append((step.rise, node))

    rows = []
    for arm in summary["arms"]:
        own = sorted(rises[arm["operator"], arm["model"]], key=lambda pair: -pair[0])
        largest = [
            {
                "program": node.id,
                "rise": rise,
                "reason": _reason(reader, node),
                "line": _first_new_line(reader, node),
            }
            for rise, node in own[:MOST_RISES]
        ]
        row = {
            "by": _maker(arm["operator"], arm["model"]),
            "attempts": arm["attempts"],
            "count": len(own),
            "rise": sum(rise for rise, _ in own),
            "largest": largest,
        }
        rows.append(row)
    return sorted(rows, key=lambda row: -row["rise"])


def _maker(operator: str, model: str | None) -> str:
    if operator == HUMAN:
        return "a person"
    return f"{operator}, with {model}" if model else operator


def _first_new_line(reader: Reader, node: Node) -> str:
    """Return the first line of a program that its parent lacks, which stands in for a missing reason."""
    old_lines = {
        line for text in history.files(reader, node.parent or SEED).values() for line in lines_of(text)
    }
    lines = (line for text in history.files(reader, node.id).values() for line in lines_of(text))
    return next((line.strip() for line in lines if line.strip() and line not in old_lines), "")[
        :LONGEST_REASON
    ]


def _reason(reader: Reader, node: Node) -> str:
    """Return the start of what a program's agent or model said of it. It is empty if neither said a word."""
    attempt = history.attempt(reader, node.attempt or 0)
    if attempt is None:
        return ""
    calls = history.calls(reader, attempt["id"])
    replies = [call["reply"] for call in calls if call["purpose"] == CallPurpose.PROPOSE and call["reply"]]
    said = attempt["account"] or (replies[-1] if replies else "")
    words = " ".join(_START_OF_CODE.split(said, maxsplit=1)[0].split())
    return words if len(words) <= LONGEST_REASON else words[:LONGEST_REASON].rpartition(" ")[0] + "…"
