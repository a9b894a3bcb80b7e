"""The built-in problem `prompt`: its files, its split, its rules for answers, and whole campaigns."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_judged_campaigns import QUIETLY, said

import evolve
from evolve.models import Scripted
from evolve.problems.prompt.matching import is_right
from evolve.problems.prompt.problem import problem
from evolve.problems.prompt.reading import Row, read_rows
from evolve.problems.prompt.split import deal, examples_of
from evolve.problems.tabular.cells import Format

COLOURS = ("red", "green", "blue")
RECORDS = [{"input": f"thing {number:03}", "answer": COLOURS[number % 3]} for number in range(90)]
ANSWERS = {record["input"]: record["answer"] for record in RECORDS}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(path, content, inputs=("input",)):
    path.write_bytes(content.encode())
    return [(row.input, *row.answers) for row in read_rows(path, Format(), inputs, "answer")]


def inputs_of(examples):
    return {row.input for example in examples for row in example}


def split_of(data):
    return deal(examples_of(read_rows(data, Format(), ["input"], "answer")), 100, 0)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data.jsonl").write_text(lines(RECORDS))
    return tmp_path / "data.jsonl"


def optimise(data, answer, texts):
    """Run a campaign whose proposer writes these texts. Return it, and all that the proposer was told."""
    told = []

    def propose(prompt, seed):
        told.append(prompt.system + prompt.user)
        return f"```text\n{texts[len(told) - 1]}\n```"

    options = {"model": Scripted(propose), "task_model": Scripted(answer, "task"), "notes_every": 0}
    options |= {"operators": "rewrite", "policy": "greedy", "audit": 0, "out": data.parent / "run"}
    campaign = evolve.run("prompt", set={"data": data}, attempts=len(texts), **options, **QUIETLY)
    return campaign, "\n".join(told)


def test_a_campaign_screens_shows_only_practice_failures_and_reports_on_the_holdout(data):
    asked = []

    def answer(prompt, seed):
        """The model knows the colours that its prompt names."""
        asked.append((prompt.system, prompt.user))
        colour = ANSWERS[prompt.user[-9:]]
        return colour if colour in prompt.system + prompt.user else "Who knows?"

    campaign, told = optimise(data, answer, ["red", "red or green: {input}", "nothing"])
    split = split_of(data)
    assert [attempt.outcome for attempt in campaign.attempts()] == ["scored", "scored", "filtered"]
    assert {user for system, user in asked if system == "nothing"} == inputs_of(split.minibatch)
    assert len(asked) == len(set(asked))
    assert ("", "red or green: " + split.holdout[0][0].input) in asked

    quoted = {text for text in ANSWERS if text in told}
    assert quoted
    assert quoted <= inputs_of(split.shown)
    assert "Reply: Who knows?\nExpected: " in told

    assert campaign.best.holdout == campaign.gain.mean == pytest.approx(2 / 3)
    assert campaign.gain.n == 30
    assert said(campaign).startswith("Confirmed gain: 0.6667 (95% interval 0.")

    data.write_text(lines(RECORDS[1:]))
    with pytest.raises(evolve.Fault, match=r"data\.jsonl has changed"):
        evolve.resume(campaign, model=Scripted(None), task_model=Scripted(None, "task"), quiet=True)


def test_no_way_of_going_on_holds_out_an_example_that_was_shown(data, tmp_path):
    first, _ = optimise(data, lambda prompt, seed: "red", ["red"])
    # The second campaign shows other examples, and must still remember those of the first.
    others = tmp_path / "others.jsonl"
    others.write_text(lines(RECORDS[:12]).replace("thing", "other"))
    models = {"model": Scripted(None), "task_model": Scripted(lambda prompt, seed: "red", "task")}
    options = {"attempts": 0, "operators": "rewrite", **QUIETLY}
    second = evolve.run(
        "prompt", set={"data": others}, program=first.path, out=tmp_path / "b", **models, **options
    )
    evolve.resume(first, set={"data": others}, rescore=True, **models, **QUIETLY)

    models["task_model"] = Scripted(None, "task")  # No call may be made.
    moved = {"set": {"data": data, "split": 1}, **models, **options}
    refusal = "The holdout would now have examples that the proposer of .* may have been shown"
    with pytest.raises(evolve.UsageError, match=refusal):
        evolve.resume(first, rescore=True, **moved)
    for source in ({"population": second.path}, {"program": first.path / "best/seed.txt"}):
        with pytest.raises(evolve.UsageError, match=refusal):
            evolve.run("prompt", out=tmp_path / "c", **source, **moved)


def test_an_example_is_known_again_with_other_columns_as_its_input(data):
    shown = set(problem(data).shown)
    assert shown.isdisjoint(problem(data).held_out)
    data.write_text(lines(record | {"kind": "toy", "name": f"no. {n}"} for n, record in enumerate(RECORDS)))
    assert shown.isdisjoint(problem(data).held_out)
    wider = problem(data, input=("kind", "input"))
    assert shown & set(wider.held_out)
    assert set(wider.shown).isdisjoint(wider.held_out)
    assert set(wider.shown) & set(problem(data, input=("name",)).held_out)


def test_a_prompt_that_won_by_luck_has_no_confirmed_gain(data):
    split = split_of(data)
    lucky = inputs_of([*split.validation, *split.holdout[:3]])

    def guess(prompt, seed):
        return ANSWERS[prompt.user] if prompt.system == "Guess." and prompt.user in lucky else "red"

    campaign, _ = optimise(data, guess, ["Guess."])
    assert campaign.best.score == 1
    assert campaign.gain.mean == pytest.approx(2 / 30)
    assert said(campaign).startswith("No gain is confirmed")


@pytest.mark.parametrize(
    ("match", "answer", "right", "wrong"),
    [
        (
            "last_line",
            "Paris",
            ["paris.", "Hm.\n**Answer:** 'Paris'", "```\nParis\n```"],
            ["Paris\nRome", ""],
        ),
        ("last_line", "Paris", ["Final answer: Paris"], ["Rome or Paris", "not Paris"]),
        ("last_line", "1200", ["1,200", "1200.0"], ["-1200", "1.200", "01200", "12,00"]),
        ("last_line", "5", ["5."], [".5", "5%"]),
        ("last_line", "a\nb", ["So:\nA\nB"], ["b"]),
        ("last_line", "!", ["!"], ["", "."]),
        ("first_word", "no", ["No, never."], ["not", "Well, no"]),
        ("exact", "Paris", [" Paris\n"], ["paris", "Paris."]),
    ],
)
def test_what_counts_as_right(match, answer, right, wrong):
    assert [reply for reply in right + wrong if is_right(reply, answer, match)] == right


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '\ufeff{"input": "2, +\\n2", "answer": 4}\r\n\r\n{"input": " é ", "answer": "NA"}'),
        ("a.json", '[\n {"Input": "2, +\\n2",\n "Answer": "4"},\n {"Input": "é", "Answer": ["NA"]}\n]'),
        ("a.csv", '\ufeffinput,answer\r\n"2, +\r\n2",4\r\n,\r\né,NA\r\n'),
        ("a.csv", 'My examples\n\nid;Input;Answer\n1;"2, +\n2";4\n2;é;NA\n'),
        ("a.tsv", 'answer\tinput\n4\t"2, +\n2"\nNA\té\n'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content) == [("2, +\n2", "4"), ("é", "NA")]


def test_chats_and_several_columns(tmp_path):
    roles = {"system": "Add.", "user": "1 + 1", "assistant": "2"}
    chat = {"messages": [{"role": role, "content": content} for role, content in roles.items()]}
    assert read(tmp_path / "a.jsonl", lines([chat])) == [("1 + 1", "2")]
    assert read(tmp_path / "a.csv", "a,b,answer\nx,y,z\n", ["b", "a"]) == [("b: y\na: x", "z")]


TEXTS = st.text('ab,;"\n é{\\', min_size=1).map(lambda text: f"<{text}>")


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_either_format_gives_back_what_was_written(tmp_path, pairs):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("input", "answer"), *pairs])
    assert read(tmp_path / "b.csv", (tmp_path / "a.csv").read_text()) == pairs
    assert read(tmp_path / "a.jsonl", lines({"input": a, "answer": b} for a, b in pairs)) == pairs


@given(st.lists(st.integers(0, 60), min_size=12), st.integers(4, 30), st.randoms())
def test_no_input_is_in_two_parts_whatever_its_spelling_and_the_order_of_rows(numbers, most, rng):
    rows = [Row("", rng.choice(["Item ", "item  "]) + str(n), (COLOURS[n % 3],)) for n in numbers]

    def parts(rows):
        split = deal(examples_of(rows), most, 0)
        return [{text.split()[1] for text in inputs_of(part)} for part in vars(split).values()]

    shown, validation, holdout = parts(rows)
    assert not (shown & validation or shown & holdout or validation & holdout)
    assert len(shown) >= len(set(numbers)) // 3
    assert len(validation) == len(holdout) == min(most, len(set(numbers)) // 3)
    assert parts(rows[::-1]) == [shown, validation, holdout]


@pytest.mark.parametrize("answers", [3, 300], ids=["classes", "all different"])
def test_what_was_shown_is_not_held_out_after_the_file_is_edited(answers):
    rows = [Row("", f"thing {n}", (str(n % answers),)) for n in range(300)]
    shown = inputs_of(deal(examples_of(rows[:150]), 10, 0).shown)
    for edited in (rows, rows[40:150], rows[100:]):
        assert not shown & inputs_of(deal(examples_of(edited), 100, 0).holdout)


@pytest.mark.parametrize(
    ("content", "parameters", "message"),
    [
        ("", {}, "holds no records"),
        (lines(RECORDS[:5]), {}, "has 5 different inputs with an answer"),
        (lines(RECORDS[:2]) + '{"input": "a",\n', {}, "not valid JSON from line 3"),
        (lines(RECORDS[:2]) + "[1]\n", {}, "other than an object as its line 3"),
        ("[" * 100_000, {}, "not valid JSON from line 1"),
        (lines([*RECORDS, {"input": "\ud83d", "answer": "a"}]), {}, "half of a character on line 91"),
        (lines(RECORDS), {"answer": "answers"}, "no column 'answers'; the nearest is 'answer'"),
        (lines(RECORDS), {"input": ("answer",)}, "both input and answer"),
        (lines(RECORDS), {"input": ("answer",), "answer": "input"}, "has 3 different inputs"),
        (lines([*RECORDS, {"input": "a", "answer": "b c"}]), {"match": "first_word"}, "has several words"),
        (lines(RECORDS), {"examples": 1}, "examples must be 4 or more"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_input_is_one_sentence(data, content, parameters, message):
    data.write_text(content)
    with pytest.raises(evolve.UsageError, match=message):
        problem(data, **parameters)


def test_the_user_is_told_of_odd_rows(data):
    data.write_text(lines([*RECORDS, {"input": "no answer"}, {"input": "Thing 000", "answer": "blue"}]))
    notes = " ".join(problem(data).notes)
    assert "Of 90 examples, 30 may be shown" in notes
    assert "left out: 1, of which the first is line 91" in notes
    assert "different answers: 1, such as that of line 1" in notes
