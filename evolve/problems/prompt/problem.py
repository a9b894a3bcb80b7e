"""Improve a prompt for the task model against your own file of inputs and answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evolve import Problem, Stage, UsageError
from evolve.problems.prompt.exam import PLACEHOLDER, Exam
from evolve.problems.prompt.matching import RULES, Match, plain
from evolve.problems.prompt.reading import Row, read_rows
from evolve.problems.prompt.split import FEWEST_EXAMPLES, FEWEST_SCORED, Example, Split, deal, examples_of
from evolve.problems.tabular.cells import Format, TableError, listed

MOST_LISTED_ANSWERS = 30
# A prompt goes on if it does as well as its parent on the minibatch, or is in this top share of all so far.
# The share is large because a parent was chosen partly for its luck on that very minibatch.
TOP_SHARE = 0.5

DESCRIPTION = """\
The text is a prompt for a language model. Improve it, so that the model answers more inputs rightly.
The model gets the text as its system message, and one input as the user's message. But if the text contains \
{placeholder}, the input is put there, and the whole is the user's message.

{rule}
The text may have at most {words} words.

The score is the share of right answers on examples that you are never shown. The failures that you see are \
other examples of the same kind, so learn from them what holds in general: to memorise them gains nothing."""


def problem(
    data: Path,
    input: tuple[str, ...] = ("input",),
    answer: str = "answer",
    about: str | None = None,
    match: Match = "last_line",
    examples: int = 100,
    split: int = 0,
    words: int = 1000,
    temperature: float | None = 0.0,
    max_tokens: int | None = None,
    encoding: str = "utf-8",
    header: int = 1,
    separator: str | None = None,
) -> Problem:
    """Return the problem of writing the prompt with which the task model answers most of `data` rightly."""
    _require_at_least("examples", examples, FEWEST_SCORED)
    _require_at_least("words", words, 1)
    _require_at_least("temperature", temperature, 0)
    _require_at_least("max_tokens", max_tokens, 1)
    if not input:
        raise UsageError("The parameter input must name at least one column.")
    try:
        rows = read_rows(data, Format(encoding, header, separator or ""), input, answer)
    except TableError as error:
        raise UsageError(str(error)) from None
    complete = [row for row in rows if row.is_complete]
    found = examples_of(complete)
    _check_examples(data, found, match)
    exam = Exam(deal(found, examples, split), match, words, temperature, max_tokens)
    return Problem(
        "\n\n".join(_description(exam, about)),
        seed="seed.txt",
        score=exam.score,
        stages=[Stage(exam.screen, threshold="parent", top=TOP_SHARE)] if exam.split.minibatch else [],
        holdout=exam.holdout,
        holdout_decides=True,
        shown=exam.split.identities(exam.split.shown),
        held_out=exam.split.identities(exam.split.holdout),
        hidden=[data.resolve()],
        notes=list(_notes(rows, found, exam.split)),
        version=1,
    )


def _require_at_least(name: str, value: float | None, least: int) -> None:
    if value is not None and not value >= least:
        raise UsageError(f"The parameter {name} must be {least} or more, not {value:g}.")


def _check_examples(data: Path, examples: Sequence[Example], match: Match) -> None:
    """Refuse examples that are too few to split, or that no reply could match."""
    if len(examples) < FEWEST_EXAMPLES:
        raise UsageError(
            f"{data} has {len(examples)} different inputs with an answer; "
            f"a split into three parts needs at least {FEWEST_EXAMPLES}."
        )
    rows = (row for example in examples for row in example)
    wordy = next((row for row in rows if all(len(answer.split()) > 1 for answer in row.answers)), None)
    if wordy and match == "first_word":
        raise UsageError(
            f"The answer {listed(wordy.answers[:1])} on {wordy.place} of {data} has several words, "
            "so no first word can match it; use --set match=last_line."
        )


def _description(exam: Exam, about: str | None) -> Iterator[str]:
    """Yield the paragraphs that tell the proposer the task. They draw on the shown examples alone."""
    yield DESCRIPTION.format(placeholder=PLACEHOLDER, rule=RULES[exam.match], words=exam.words)
    if exam.max_tokens:
        yield f"The model's reply is cut off after {exam.max_tokens} tokens."
    counts = Counter(example[0].answers[0] for example in exam.split.shown)
    if len(counts) <= min(MOST_LISTED_ANSWERS, counts.total() / 3):
        yield f"The answers of the practice examples are {listed(sorted(counts), MOST_LISTED_ANSWERS)}."
    if about:
        yield about


def _notes(rows: Sequence[Row], examples: Sequence[Example], split: Split) -> Iterator[str]:
    """Yield what the user should know of how the file was read and split."""
    yield (
        f"Of {len(examples):,} examples, {len(split.shown):,} may be shown to the proposer, "
        f"{len(split.validation):,} give the score, and {len(split.holdout):,} are held out."
    )
    if incomplete := [row for row in rows if not row.is_complete]:
        yield (
            f"Rows that lack an input or an answer are left out: {len(incomplete):,}, "
            f"of which the first is {incomplete[0].place}."
        )
    if repeats := sum(len(example) - 1 for example in examples):
        yield f"Rows that repeat an input count as one example with it: {repeats:,}."
    if disputed := [example for example in examples if _has_different_answers(example)]:
        yield (
            f"Inputs whose rows have different answers: {len(disputed):,}, such as that of "
            f"{disputed[0][0].place}. A reply scores the share of those rows that it matches."
        )
    if several := next((row for row in rows if len(row.answers) > 1), None):
        yield f"Where the answer is a list, as in {several.place}, any one of its items is right."


def _has_different_answers(example: Example) -> bool:
    return len({frozenset(map(plain, row.answers)) for row in example}) > 1
