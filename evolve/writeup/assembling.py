"""Put the sections on one or more campaigns together, as the files of a write-up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import ModuleType

from evolve.analysis import wording
from evolve.analysis.campaign import Campaign
from evolve.core.text import printable
from evolve.writeup import latex, markdown
from evolve.writeup.author import OBJECTION, Work
from evolve.writeup.document import Block, Chart, Code, Heading, Inline, Items, Paragraph
from evolve.writeup.evidence import Evidence
from evolve.writeup.sections import PATCH_FILE, Sections

# Each format has its main file, and the module that sets it.
FORMATS: dict[str, tuple[str, ModuleType]] = {
    "markdown": ("findings.md", markdown),
    "latex": ("findings.tex", latex),
    "pr": ("pull-request.md", markdown),
}
REVIEW_FILE = "review.txt"


@dataclass
class Subject:
    """A campaign that is written up, with its page in the report and the prefix of its figures' keys."""

    campaign: Campaign
    page: str
    prefix: str
    work: Work = field(default_factory=Work)

    @contextmanager
    def look(self) -> Iterator[Evidence]:
        with self.campaign.reading() as reader:
            yield Evidence(reader, self.page, self.prefix)


@dataclass(frozen=True)
class Credits:
    """The names of the models that wrote and reviewed the prose, and the references that the user gave."""

    model: str | None
    reviewer: str | None
    references: Sequence[str]


def files_of(subjects: Sequence[Subject], format: str, credits: Credits) -> dict[str, str]:
    """Return the text of each file of the write-up, by name. The main file is the first."""
    name, language = FORMATS[format]
    files = {}
    with ExitStack() as stack:
        seen = [stack.enter_context(subject.look()) for subject in subjects]
        is_one = len(subjects) == 1
        blocks: list[Block] = list(_opening(subjects, seen, credits))
        for subject, evidence in zip(subjects, seen, strict=True):
            if not is_one:
                blocks.append(Heading(1, [Code(subject.page), ": ", _title(evidence)]))
            sections = Sections(evidence, subject.work.prose, level=1 if is_one else 2)
            blocks += sections.pull_request() if format == "pr" else sections.paper()
            blocks += _review(subject.work, credits, level=1 if is_one else 2)
        if format == "pr":
            files[PATCH_FILE] = seen[0].changes.patch()
    if credits.references:
        blocks += [Heading(1, ["References"]), Paragraph(["The user supplied these."])]
        blocks.append(Items([[Code(reference)] for reference in credits.references]))
    if reviews := [_review_text(subject) for subject in subjects if subject.work.review is not None]:
        files[REVIEW_FILE] = "\n".join(reviews)
    return {name: language.render(blocks), **charts(blocks, language), **files}


def charts(blocks: Sequence[Block], language: ModuleType) -> dict[str, str]:
    found = [block for block in blocks if isinstance(block, Chart)]
    return {chart.name + language.CHART_SUFFIX: language.chart(chart) for chart in found}


def _title(evidence: Evidence) -> Code:
    return Code(evidence.scrubber.text(wording.title(evidence.summary)))


def _opening(subjects: Sequence[Subject], seen: Sequence[Evidence], credits: Credits) -> Iterator[Block]:
    yield Heading(0, ["Findings on ", _title(seen[0])] if len(seen) == 1 else ["Findings"])
    line: list[Inline] = ["evolve worked out every figure here from what it has stored. "]
    if credits.model and not all(subject.work.prose.is_empty for subject in subjects):
        line += ["A model, ", Code(credits.model), ", wrote the prose that is labelled as the model's. "]
        line += ["Its citations and quotations were checked by machine, but its reading of the code was not."]
    else:
        line += ["No model wrote any of it, apart from what is quoted."]
    yield Paragraph(line)
    if len(seen) > 1:
        yield Paragraph(
            ["Each campaign is compared with its own seed. To compare ways of searching, use a bench."]
        )


def _review(work: Work, credits: Credits, level: int) -> Iterator[Block]:
    if work.prose.is_empty:
        return
    yield Heading(level, ["The review"])
    if work.rating is None:
        yield Paragraph(["The model's prose was not reviewed."])
        return
    result = "It raised no objection."
    if work.is_revised:
        result = "The prose was revised once for its objections, and was not reviewed again."
    elif work.has_objections:
        result = "It raised objections that have not been answered."
    rating = Code(f"{work.rating:g} of 10")
    opinion = ". That is a model's opinion, and nothing was selected on it. "
    reviewer = Code(credits.reviewer or "")
    yield Paragraph(
        [
            "The reviewer, ",
            reviewer,
            ", rated the draft ",
            rating,
            opinion,
            result,
            f" Its reasons are in {REVIEW_FILE}.",
        ]
    )


def _review_text(subject: Subject) -> str:
    reasons = (subject.work.review or "").replace(OBJECTION, f"\n\n{OBJECTION}").strip()
    return printable(
        f"A model's opinion of the first draft on {subject.page}. It is unchecked.\n\n{reasons}\n"
    )
