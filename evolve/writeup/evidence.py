"""One campaign at one moment, and the figures that can be worked out from it by their keys."""

import re
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import quote, urlencode

from evolve.analysis import verdict
from evolve.analysis.summary import summarise
from evolve.core.records import SEED, Interval
from evolve.core.text import number
from evolve.report.scrubbing import Scrubber
from evolve.store import Reader, evidence, history
from evolve.store.evidence import Ended
from evolve.store.history import Node
from evolve.writeup.changes import ONLY_THE_RESULT, REFUTED, SUPPORTED, Changes, Loss
from evolve.writeup.document import Figure, Statement, listed, one_line

REPORT_FILE = "report.html"
MOST_CITED = 8  # A claim links to at most this many attempts.

_ID = r"[1-9]\d{0,8}"
_IDS = rf"{_ID}(?:\+{_ID})*"


class Evidence:
    """Works out a campaign's figures. `page` is its name in the report, and `prefix` begins each key."""

    def __init__(self, reader: Reader, page: str, prefix: str) -> None:
        self.reader = reader
        self.page = page
        self.prefix = prefix
        self.spec = reader.spec()
        self.summary = summarise(reader)
        self.attempts = evidence.attempts(reader)
        self.changes = Changes(reader)
        self.leaders = reader.leaders()
        self.scrubber = Scrubber.of(reader)

    @property
    def has_gain(self) -> bool:
        """Return whether there is a gain that the measurements confirm, and so one to be explained."""
        gain = self.summary["gain"]
        return bool(gain and gain["low"] > 0 and not self.summary["tampering"])

    def figure(self, key: str, text: str, source: str, show: str | None = None) -> Figure:
        """Return a figure. `show` is the key of the program or attempt that its link opens in the report."""
        address = urlencode({"page": self.page} | ({"show": show} if show else {}), quote_via=quote)
        shown = one_line(self.scrubber.text(text))
        return Figure(self.prefix + key, shown, source, f"{REPORT_FILE}#{address}")

    def statement(
        self, key: str, text: str | Iterable[str], source: str, show: str | None = None
    ) -> Statement:
        sentences = text if isinstance(text, str) else " ".join(text)
        return Statement(self.figure(key, sentences.replace("`", ""), source, show))

    def named(self, key: str) -> Figure | None:
        """Return a figure whose key says all that is needed to work it out, or None if it names nothing."""
        if found := re.fullmatch(rf"a({_ID})(?:\.(score|gain))?", key):
            attempt = self.attempts.get(int(found[1]))
            return self._of_attempt(attempt, found[2]) if attempt else None
        if found := re.fullmatch(rf"(tried|test)\.({_IDS})", key):
            ids = [int(each) for each in found[2].split("+")]
            if found[1] == "tried":
                return self.tried(ids) if self.attempts.keys() >= set(ids) else None
            return self.test(ids) if self.changes.by_number.keys() >= set(ids) else None
        if (found := re.fullmatch(rf"change({_ID})", key)) and int(found[1]) in self.changes.by_number:
            return self.place(int(found[1]))
        if key == "attempts":
            return self.figure(key, f"{self.summary['attempts']:,}", "The search's attempts that have ended")
        if key in ("seed.score", "best.score"):
            program = self.summary[key.partition(".")[0]]
            return self.program_score(program["id"], program["score"], key)
        if key == "gain" and self.has_gain:
            gain = self.summary["gain"]
            text = self.gain_text(Interval(gain["mean"], gain["low"], gain["high"], 0))
            return self.figure(key, text, self.gain_source, f"p{self.changes.winner.id}")
        return None

    @property
    def gain_source(self) -> str:
        purpose = self.summary["gain_from"] or ("search" if self.summary["exact"] else "confirm")
        if verdict.holdout_decides(self.reader):
            purpose = "holdout"
        return f"The {purpose} evaluations of programs {SEED} and {self.changes.winner.id}"

    # Attempts

    def cite(self, attempts: Sequence[int]) -> list[str | Figure]:
        """Return links to these attempts, or to the first few of them."""
        counted = [self.attempts[each] for each in attempts if each in self.attempts]
        links = listed(self._link_to(attempt) for attempt in counted[:MOST_CITED])
        return [*links, " and others"] if len(counted) > MOST_CITED else links

    def _link_to(self, attempt: Ended) -> Figure:
        key = f"a{attempt.id}"
        return self.figure(key, f"attempt {attempt.id}", f"Row {attempt.id} of the table attempts", key)

    def _of_attempt(self, attempt: Ended, what: str | None) -> Figure | None:
        if what is None:
            return self._link_to(attempt)
        key = f"a{attempt.id}.{what}"
        if what == "score" and attempt.program and attempt.score is not None:
            return self.program_score(attempt.program, attempt.score, key)
        gain = self.gain_over_parent(attempt)
        if what == "gain" and gain is not None:
            source = f"The search evaluations of programs {attempt.program} and {attempt.parent}"
            return self.figure(key, f"{gain:+.4g}", source, f"a{attempt.id}")
        return None

    def program_score(self, program: int, score: float | None, key: str) -> Figure:
        source = f"The search evaluations of program {program}"
        return self.figure(key, self.score_text(score), source, f"p{program}")

    def score_text(self, score: float | None) -> str:
        return number(score, 10 if self.summary["exact"] else 4) or "none"

    def gain_over_parent(self, attempt: Ended) -> float | None:
        if attempt.score is None or attempt.parent_score is None:
            return None
        return verdict.lead(attempt.score, attempt.parent_score, self.spec.sign)

    def second_parent(self, attempt: Ended) -> Node | None:
        """Return the second parent of the program that an attempt made, if it has one."""
        child = history.node(self.reader, attempt.program) if attempt.program else None
        return history.node(self.reader, child.mate) if child and child.mate else None

    def _is_ahead(self, attempt: Ended) -> bool:
        """Return whether an attempt beat its parents. A crossover that only equals one has gained nothing."""
        if attempt.score is None or (self.gain_over_parent(attempt) or 0) <= 0:
            return False
        mate = self.second_parent(attempt)
        if mate is None or mate.score is None:
            return True
        return verdict.lead(attempt.score, mate.score, self.spec.sign) > 0

    def tried(self, ids: Collection[int]) -> Figure:
        """Return what came of these attempts."""
        key = "tried." + "+".join(map(str, sorted(ids)))
        text = self.outcome_text([self.attempts[each] for each in sorted(ids)])
        return self.figure(key, text, "The search evaluations of these attempts and their parents")

    def outcome_text(self, attempts: Sequence[Ended]) -> str:
        scores = [attempt.score for attempt in attempts if attempt.score is not None]
        if not scores:
            return f"{counted(len(attempts), 'attempt')}, with no new scored program"
        ahead = sum(self._is_ahead(attempt) for attempt in attempts)
        best = self.score_text(min(scores) if self.spec.minimize else max(scores))
        return (
            f"{counted(len(attempts), 'attempt')}: {len(scores):,} with a new scored program, "
            f"{ahead:,} ahead of every parent in the search; best search score {best}"
        )

    # Ablations

    def gain_text(self, gain: Interval) -> str:
        """Return a gain with its interval. That of a paired problem is given as a speed-up."""
        if self.spec.paired:
            return f"{1 + gain.mean:.3f}× (95% interval {1 + gain.low:.3f} to {1 + gain.high:.3f})"
        if gain.low == gain.high:
            return number(gain.mean)
        return f"{gain.mean:.4g} (95% interval {gain.low:.4g} to {gain.high:.4g})"

    def lead_text(self, lead: Interval) -> str:
        mean, low, high = (verdict.as_gain(each, self.spec) for each in (lead.mean, lead.low, lead.high))
        return self.gain_text(Interval(mean, low, high, lead.n))

    def place(self, change: int) -> Figure:
        found = self.changes.by_number[change]
        text = f"Change {change}, at line {found.new.start + 1} of {found.file}"
        return self._of_loss(f"change{change}", text, Loss(None))

    def worth(self, change: int) -> Figure:
        loss = self.changes.worth(change)
        text = self.lead_text(loss.lead) if loss.lead else loss.why_none
        if loss.variant == self.changes.winner.id:
            text = "nothing, since it changes only comments or layout"
        return self._of_loss(f"change{change}.worth", text, loss)

    def test(self, changes: Collection[int]) -> Figure:
        """Return the mark of the claim that these changes cause some of the gain, with the reason for it."""
        numbers = sorted(changes)
        mark, loss = self.changes.test(numbers)
        which = _changes_text(numbers)
        if loss.lead is None:
            text = f"Untested. Undoing {which}: {loss.why_none}."
        elif loss.variant == self.changes.winner.id:
            text = f"Refuted. Undoing {which} alters only comments or layout."
        else:
            lead = "speed-up" if self.spec.paired else "lead"
            pairs = f", in {loss.lead.n} fresh pairs of measurements" if self.spec.needs_confirmation else ""
            text = (
                f"{mark.capitalize()}. The best program's {lead} over the same program with {which} undone "
                f"is {self.lead_text(loss.lead)}{pairs}."
            )
            if mark not in (SUPPORTED, REFUTED):
                text += " That is too uncertain to decide."
        if len(numbers) > 1 and (mark == SUPPORTED or loss.why_none == ONLY_THE_RESULT):
            idle = [each for each in numbers if self.changes.mark(self.changes.worth(each)) == REFUTED]
            if idle:
                text += " That holds for the group only: " if mark == SUPPORTED else " When they were "
                text += f"undone one at a time, {_changes_text(idle)} showed no worth."
        return self._of_loss("test." + "+".join(map(str, numbers)), text, loss)

    def _of_loss(self, key: str, text: str, loss: Loss) -> Figure:
        winner = self.changes.winner.id
        source = f"The files of programs {SEED} and {winner}"
        if loss.variant not in (None, winner):
            source = f"The ablate evaluations of programs {winner} and {loss.variant}"
        return self.figure(key, text, source, f"p{winner}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _changes_text(numbers: Sequence[int]) -> str:
    return ("change " if len(numbers) == 1 else "changes ") + ", ".join(map(str, numbers))
