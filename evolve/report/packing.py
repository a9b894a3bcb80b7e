"""Write the report as one file.

The file's data is a set of items, each with a page and a key. The items are compressed in groups, called
packs, and the page opens a pack only when it needs something in it.
"""

import base64
import hashlib
import os
import sys
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from evolve.analysis.campaign import Campaign
from evolve.core.errors import Fault, UsageError
from evolve.core.records import SEED
from evolve.report.bench import bench_view
from evolve.report.details import Details
from evolve.report.groups import group_view
from evolve.report.rendering import json_bytes, shell
from evolve.report.site import Bench, Site
from evolve.report.whole_run import MOST_DRAWN, WholeRunPage
from evolve.store import history, keeping

PACK_BYTES = 2**18  # A pack is closed once it holds this much before compression.
COMPRESSION_LEVEL = 4

# All of a report's campaigns share each of the next five limits.
MOST_BYTES = 13_500_000  # With Plotly and base64, this much compressed data makes a file of under 25 MB.
MOST_AGENT_BYTES = 3_000_000  # Of those bytes, agents' trials and transcripts may take this many.
MOST_ATTEMPTS = 12_000
MOST_COLOURED_CHARACTERS = 200_000  # Pygments takes a second to colour this many characters.
MOST_MARKS = 30_000  # A mark is a program that is drawn in a chart.
FEWEST_MARKS = 100  # Each campaign may draw this many, however many campaigns there are.

_DIGEST_PREFIX = b"\n<!-- sha256 "


class Packs:
    """The items of a report, which are compressed into packs as they are added."""

    def __init__(self) -> None:
        self.compressed_bytes = 0
        self._packs: list[bytes] = []
        self._contents: dict[str, dict[str, int]] = {}  # By page and key, this gives an item's pack.
        self._open_items: list[bytes] = []
        self._open_bytes = 0

    def has(self, page: str, key: str) -> bool:
        return key in self._contents.get(page, ())

    def add(self, page: str, key: str, value: Any) -> None:
        """Add an item to the open pack, and close that pack if it is now full."""
        self._contents.setdefault(page, {})[key] = len(self._packs)
        item = json_bytes([key, value])
        self._open_items.append(item)
        self._open_bytes += len(item)
        if self._open_bytes > PACK_BYTES:
            self.close_pack()

    def close_pack(self) -> None:
        """Compress the open pack. Call this after each page too, since keys are unique only in one page."""
        if not self._open_items:
            return
        pack = zlib.compress(b"[%s]" % b",".join(self._open_items), COMPRESSION_LEVEL)
        self._packs.append(pack)
        self.compressed_bytes += len(pack)
        self._open_items = []
        self._open_bytes = 0

    def as_base64(self) -> dict[str, str]:
        """Return each pack as text, by its name. The pack named "contents" says where each item is."""
        packs = {str(index): pack for index, pack in enumerate(self._packs)}
        packs["contents"] = zlib.compress(json_bytes(list(self._contents.items())))
        return {name: base64.b64encode(pack).decode() for name, pack in packs.items()}

    def needed_first(self) -> list[str]:
        """Return the names of the packs that the opening page needs.

        Pack 0 is one of them, because a campaign's seed and best program are added before anything else.
        """
        first_page = next(iter(self._contents.values()))
        return sorted({"contents", "0", str(first_page["page"])})


class _DetailPacker:
    """Adds one campaign's programs, attempts and texts to the packs, as many as its share has room for."""

    def __init__(self, packs: Packs, run: WholeRunPage, campaigns: int, byte_limit: int) -> None:
        self._packs = packs
        self._run = run
        self._details = Details(run.reader)
        self._byte_limit = byte_limit
        self._most_attempts = MOST_ATTEMPTS // campaigns
        self._most_agent_bytes = MOST_AGENT_BYTES // campaigns
        self._attempts_of_agents: list[int] = []
        self._characters_to_colour = MOST_COLOURED_CHARACTERS // campaigns
        self._uncoloured_programs = 0

    def add_all(self) -> list[str]:
        """Add the details, the most interesting first, and return sentences that say what was left out."""
        for node in self._run.nodes.values():
            if node.id == self._run.best or node.attempt is None:
                self._add_program(node.id)

        attempts = self._attempts_by_interest()
        added = 0
        for attempt in attempts:
            self._add_attempt(attempt)
            added += 1
            if self._packs.compressed_bytes >= self._byte_limit or added >= self._most_attempts:
                break

        left_out = self._add_agents_work()
        if added < len(attempts):
            left_out.append(
                f"To stay small, this file has the source, prompt and reply of {added:,} of the "
                f"{len(attempts):,} attempts: the winner's path and the best first. Search covers only "
                "those. The figures count every attempt, and `evolve serve` shows them all."
            )
        if self._uncoloured_programs:
            left_out.append(
                f"{self._uncoloured_programs:,} of the lesser programs are shown without syntax colours."
            )
        return left_out

    def _add_agents_work(self) -> list[str]:
        """Add trials and transcripts in the room that is left, and return a sentence if some are left out."""
        byte_limit = min(self._byte_limit, self._packs.compressed_bytes + self._most_agent_bytes)
        attempts = self._attempts_of_agents
        for added, number in enumerate(attempts):
            # The first is the winner's, which is added in any case.
            if added and self._packs.compressed_bytes >= byte_limit:
                return [
                    f"To stay small, this file has the trials and transcripts of only {added:,} attempts, "
                    "the winner's path first. `evolve serve` shows them all."
                ]
            self._packs.add(self._run.name, f"w{number}", self._details.work(number))
        return []

    def _attempts_by_interest(self) -> list[int]:
        """Return every attempt, the most interesting first.

        The winner's attempt comes first, then examples of failures, and then the best of the others.
        """
        run = self._run
        makers = [run.nodes[program].attempt for program in run.programs_by_interest]
        with_program = [attempt for attempt in makers if attempt is not None]
        examples = [attempt for failure in run.failures for attempt in failure["examples"]]
        every_attempt = range(1, history.last_attempt_begun(run.reader) + 1)
        return list(dict.fromkeys([*with_program[:1], *examples, *with_program, *every_attempt]))

    def _add_program(self, number: int | None) -> None:
        """Add a program, in colour if it is the seed or the best, or if there is still time for colours."""
        if number is None or self._packs.has(self._run.name, f"p{number}"):
            return
        coloured = self._characters_to_colour > 0 or number in (SEED, self._run.best)
        program = self._details.program(number, coloured)
        self._packs.add(self._run.name, f"p{number}", program)
        for _name, tokens in program["files"]:
            self._characters_to_colour -= sum(len(text) for _style, text in tokens)
        if not coloured:
            self._uncoloured_programs += 1

    def _add_attempt(self, number: int) -> None:
        """Add an attempt, with its child, its parents and the texts of its prompts."""
        attempt = self._details.attempt(number)
        self._packs.add(self._run.name, f"a{number}", attempt)
        if attempt["trial_count"] or attempt["entry_count"]:
            self._attempts_of_agents.append(number)
        for program in (attempt["program"], *attempt["parents"]):
            self._add_program(program)
        for call in attempt["calls"]:
            for text in (call["system"], *call["user"]):
                self._add_text(text)

    def _add_text(self, number: int) -> None:
        if not self._packs.has(self._run.name, f"t{number}"):
            self._packs.add(self._run.name, f"t{number}", self._details.text(number))


def write(site: Site, out: Path) -> None:
    """Write all of a site's pages to one file. If the user has edited an earlier one, it is renamed first."""
    _check_replaceable(out)
    packs, first_page = _pack_pages(site)
    try:
        report = _with_digest(shell(first_page, packs.as_base64(), packs.needed_first()).encode())
        keeping.write_files(out.parent, {out.name: report}, _is_unedited, partial(print, file=sys.stderr))
    except OSError as error:
        raise Fault(f"The report {out} cannot be written: {error.strerror}; choose another --out.") from None


def _pack_pages(site: Site) -> tuple[Packs, str]:
    """Return the packs that hold every page, and the HTML of the opening page."""
    pages = site.pages()
    packs = Packs()
    first_page = ""
    campaigns = sum(isinstance(page, Campaign) for page in pages.values())
    campaigns_left = campaigns
    for name, page in pages.items():
        if isinstance(page, Campaign):
            marks = max(FEWEST_MARKS, min(MOST_DRAWN, MOST_MARKS // campaigns))
            # Room that earlier campaigns did not use is shared among those that are left.
            byte_share = (MOST_BYTES - packs.compressed_bytes) // campaigns_left
            with page.reading() as reader:
                run = WholeRunPage(reader, name, marks, site.human_rate)
                left_out = _DetailPacker(packs, run, campaigns, packs.compressed_bytes + byte_share).add_all()
                view = run.view(left_out)
            campaigns_left -= 1
        elif isinstance(page, Bench):
            view = bench_view(page, name)
        else:
            view = group_view(page)
        packs.add(name, "page", view)
        packs.close_pack()
        if not first_page:
            first_page = view["html"]
    return packs, first_page


def _with_digest(html: bytes) -> bytes:
    """Return the HTML with its digest after it, by which a later report knows that it may replace it."""
    return html + _DIGEST_PREFIX + hashlib.sha256(html).hexdigest().encode() + b" -->\n"


def _is_unedited(name: str, content: bytes) -> bool:
    html, _, _ = content.rpartition(_DIGEST_PREFIX)
    return content == _with_digest(html)


def _check_replaceable(out: Path) -> None:
    """Refuse an --out that names a folder, or an existing file that is unlikely to be a report."""
    if os.path.isdir(out):
        raise UsageError(f"{out} is a folder; --out names the report's file, such as {out / 'report.html'}.")
    if os.path.exists(out) and out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out} exists and is not named like an HTML file; choose another --out.")
