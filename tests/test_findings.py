"""`evolve findings`: what gets into a write-up, what is kept out of it, and `--check`."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, nullcontext
from html import unescape
from types import SimpleNamespace

import pytest
from campaigns import query, write
from hypothesis import given
from hypothesis import strategies as st
from inprocess import InProcess
from markdown_it import MarkdownIt
from provider import Provider, reply
from typer.testing import CliRunner

import evolve
from evolve.cli import app
from evolve.core.text import printable
from evolve.evaluators.guards import Guards
from evolve.models import Scripted
from evolve.search import launch
from evolve.store import ideas
from evolve.studies import study
from evolve.writeup import latex, markdown, prose
from evolve.writeup.briefing import briefing_of
from evolve.writeup.document import Code, Figure, Items, Listing, Paragraph, Statement, Table
from evolve.writeup.evidence import Evidence

ONE = {"concurrency": 1, "workers": 1, "quiet": True, "operators": "rewrite"}
HOSTILE = r"<script>x</script> [a](b) ![c](d) \input{/nowhere} | $ % # & _ ^ ~ ``` }} é 漢 @name"
PROGRAM = "def f():\n    useful = {}\n    idle = {}\n    return useful\n"
SEED = PROGRAM.format(1.0, 1.0)
CHILDREN = [PROGRAM.format(5.0, 7.0), f"def f():\n    raise ValueError({HOSTILE!r})\n"]
GOOD = {
    "seed": [{"text": "The seed returns the constant `useful`.", "quote": "return useful"}],
    "story": [{"text": "{a1} raised `useful`, and scored {a1.score}.", "attempts": {"1": "useful = 5.0"}}],
    "ideas": [
        {"title": "Raise the value", "text": "Raise what is returned.", "attempts": {"1": "useful = 5.0"}},
        {"title": "Raise the spare", "text": "Raise <b>\\bye</b> too.", "attempts": {"1": "idle = 7.0"}},
        {"title": "Raise an error", "text": "Return nothing.", "attempts": {"2": "raise ValueError"}},
    ],
    "explanations": [
        {"text": "The larger `useful` causes the gain.", "changes": [1], "quote": "useful = 5.0"},
        {"text": "The larger `idle` causes the gain.", "changes": [2], "quote": "idle = 7.0"},
    ],
}


def run(folder, *, code="def score(candidate, rng):\n    return candidate.f()\n", options="", **settings):
    children = iter(CHILDREN)
    model = Scripted(lambda prompt, seed: f"````python\n{next(children)}````")
    problem = write(folder / "problem", code, options, SEED)
    return evolve.run(problem, out=folder / "run", model=model, **{"attempts": 2} | ONE | settings).path


def writer(*drafts, review="No objection."):
    """A model that gives these drafts in turn and then keeps to the last, and reviews with a rating of 6."""
    prompts = []

    def answer(prompt, seed):
        prompts.append(prompt.user)
        if prompt.opening:
            return f"{review}\n{prompt.opening} 6"
        written = sum("VERDICT-" not in each for each in prompts)
        return json.dumps(drafts[min(written, len(drafts)) - 1])

    return Scripted(answer, name="writer"), prompts


def written(runs, out, **options):
    result = evolve.findings(runs, out, quiet=True, workers=1, **options)
    assert evolve.check_findings(runs, result["path"])["problems"] == []
    return result, (out / result["files"][0]).read_text()


@pytest.fixture(scope="module", autouse=True)
def small_report():
    """The report takes longer than all the rest, so only one test has the real one."""
    with pytest.MonkeyPatch.context() as patch:
        real = evolve.report.write
        patch.setattr(evolve.report, "write", lambda runs, out: None)
        yield real


@pytest.fixture
def in_process(monkeypatch):
    """Give a function that has experiments scored in this process, which is much quicker."""

    def use(score):
        pool = InProcess(score=score)
        pool.secret_paths = []
        pool.guards = Guards(namespaces=False, landlock=0, seccomp=False)
        monkeypatch.setattr(study, "launch", SimpleNamespace(**vars(launch)))
        study.launch.reopened = lambda *arguments: nullcontext(pool)

    return use


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exact")
    campaign = run(folder)
    written(campaign, folder / "first")
    return campaign


def test_with_no_model_it_is_complete_and_links_into_the_report(exact, tmp_path, small_report, monkeypatch):
    monkeypatch.setattr(evolve.report, "write", small_report)
    _, text = written(exact, tmp_path)
    for words in (
        "The best program beats the seed by 4.",
        "Worth: [4][change1.worth]",
        "Worth: [0][change2.worth]",
        "keeps 1 of 2 changes (change 1)",
        "1 attempt ended as crashed",
        "The campaign made 2 calls",
        "## Threats to validity",
        "evolve run PROBLEM --out RUN --model scripted --attempts 2",
        "[a1]: <report.html#page=run&show=a1>",
        "No model wrote",
        "(lines last edited in [attempt 1][a1])",
    ):
        assert words in text
    assert (tmp_path / "report.html").exists() and (tmp_path / "progress.svg").exists()
    assert str(exact.parent) not in text
    with pytest.raises(evolve.UsageError, match="--overwrite"):
        evolve.findings(exact, tmp_path)


def test_an_invented_number_a_missing_attempt_and_an_idle_change_are_not_written_as_fact(exact, tmp_path):
    lies = [
        {"text": "The score rose by 37%.", "attempts": {"1": "useful = 5.0"}},
        {"text": "A phantom rewrote the loop.", "attempts": {"99": "useful = 5.0"}},
    ]
    model, prompts = writer(GOOD | {"story": GOOD["story"] + lies})
    result, text = written(exact, tmp_path, model=model)
    assert "It states a number (37)" in prompts[1] and "no attempt 99" in prompts[1]
    assert len(prompts) == 3
    assert "37%" not in text and "phantom" not in text
    assert [each["mark"] for each in result["campaigns"][0]["explanations"]] == ["supported", "refuted"]
    (credit,) = [line for line in text.split("\n") if "`idle` causes" in line]
    assert credit.startswith("- [Refuted.") and "refuted claim, not a finding" in credit
    assert "scored [5][a1.score] (the search score of [attempt 1][a1])" in text.replace("\\(", "(")
    assert "A model, `writer`, wrote" in text and "`6 of 10`. That is a model's opinion" in text


@pytest.mark.parametrize(
    "text",
    [
        "It is twice as large.",
        "It rose by ½.",
        "It rose by `5.0`.",
        "It sets `useful = 5.01`.",
        "It sets `useful = 5`.",
        "It scored {a2.score}.",
        "It scored {nothing}.",
        "The score rose because of `idle`.",
        "Raising `idle` is improving it.",
        "This is optimal.",
        "It follows Smith et al.",
        7,
    ],
)
def test_a_sentence_that_claims_too_much_is_refused(exact, text):
    draft = {"story": [{"text": text, "attempts": {"1": "useful = 5.0"}}]}
    with evolve.load(exact).reading() as reader:
        evidence = Evidence(reader, "run", "")
        briefing = briefing_of(evidence)
        assert prose.read(json.dumps(draft), evidence, briefing).is_empty
        draft["story"][0]["text"] = "It sets `useful = 5.0`."
        assert prose.read(json.dumps(draft), evidence, briefing).refusals == []
        draft["story"][0] = {"text": "It stops at once.", "attempts": {"2": "raise ValueError"}}
        assert "no ancestor" in prose.read(json.dumps(draft), evidence, briefing).refusals[0]
        draft["story"][0]["attempts"] = {"1": "return useful"}  # The attempt did not change this line.
        assert prose.read(json.dumps(draft), evidence, briefing).is_empty


def test_objections_cause_one_revision_whose_ideas_are_kept_once(exact, tmp_path):
    first = GOOD | {"explanations": [], "seed": [{"text": "The seed sorts a list.", "quote": "def f():"}]}
    together = {"text": "Both constants may matter.", "changes": [1, 2], "quote": "idle = 7.0"}
    for name in ("once", "again"):
        model, prompts = writer(first, GOOD | {"explanations": [together]}, review="OBJECTION: No sorting.")
        _, text = written(exact, tmp_path / name, model=model)
    assert len(prompts) == 3 and "No sorting" in prompts[2] and "sorts a list" not in text
    assert "[Untested. Undoing changes 1, 2: that gives the seed" in text
    assert "undone one at a time, change 2 showed no worth" in text
    assert "No sorting" in (tmp_path / "again/review.txt").read_text()
    with evolve.load(exact).reading() as reader:
        kept = {idea.title: idea.outcome for idea in ideas.judged(reader)}
        assert len(ideas.every(reader)) == 3
    assert kept == {"Raise the value": "improved", "Raise the spare": "no better", "Raise an error": "failed"}


def test_the_budget_holds_and_a_reply_is_bought_once(exact, tmp_path):
    with Provider(lambda request: reply(json.dumps(GOOD), tokens=(10, 10))) as provider:
        settings = provider.settings | {"price": "1000,1000", "max_tokens": 100, "overwrite": True}
        result, text = written(exact, tmp_path, max_cost=0.5, **settings)
        assert result["cost"]["calls"] == 0 and "No model wrote" in text
        assert "--max-cost" in result["notes"][0]
        for new_calls in (2, 0):
            result, text = written(exact, tmp_path, max_cost=100, **settings)
            assert result["cost"]["new_calls"] == new_calls
    assert "was not reviewed" in text  # The reviewer's reply had no verdict.


@pytest.mark.parametrize("format", ["markdown", "latex"])
def test_check_finds_what_was_altered(exact, tmp_path, format):
    result, text = written(exact, tmp_path, format=format, model=writer(GOOD)[0])
    file = tmp_path / result["files"][0]

    def checked(old, new):
        assert old in text
        file.write_text(text.replace(old, new))
        return CliRunner().invoke(app, ["findings", str(exact), "--check", str(file)])

    assert checked("The question", "What we asked").exit_code == 0
    assert checked("\n", "\r\n").exit_code == 0
    for old, new, message in (
        ("the seed by 4.", "the seed by 5.", "but verdict is"),
        ("Refuted.", "Supported.", "but test.2 is"),
        ("The question", "Up 12%", "refers to nothing"),
        ("a1.score", "a9.score", "has no figure a9.score"),
    ):
        done = checked(old, new)
        assert done.exit_code == 1 and message in done.stdout
    (tmp_path / result["files"][1]).write_text("Another chart.")
    assert checked("\n", "\n").exit_code == 1


@pytest.mark.parametrize(
    "text",
    ["![Chart](progress.svg) Up 12%", "\n\n[note]: it rose by 12%", 'Words\n[note]: <a> "It rose by 12%"'],
)
def test_check_sees_a_number_on_a_line_that_only_begins_like_a_chart_or_a_source(text):
    assert [(each.key, each.written) for each in markdown.found_in(text)] == [(None, "12")]


def test_a_steered_and_priced_campaign_with_a_stage_is_described_as_it_was(tmp_path):
    code = "def score(candidate, rng):\n    return candidate.f()\n"
    campaign = run(tmp_path, code=code, options="stages=[Stage(score)], holdout=score", attempts=0)
    evolve.hint(campaign, "Take care. " * 30 + "\nUse a constant.")
    table = "".join(f"    {number},\n" for number in range(5, 15))
    child = f"TABLE = [\n{table}]\n" + PROGRAM.format("TABLE[0]", "(7.0 +\n        1.0)")
    model = Scripted(lambda prompt, seed: f"````python\n{child}````")
    evolve.resume(campaign, model=model, attempts=1, compute_price=1, quiet=True)

    _, text = written(campaign, tmp_path / "unasked")
    assert query(campaign, "SELECT count(*) FROM evaluations WHERE purpose = 'ablate'") == [0]
    assert "\nUse a constant.\n" in text and "1 attempt in" in text and "used before" not in text

    claim = {"text": "The `TABLE` may matter.", "changes": [1, 2], "quote": "TABLE[0]"}
    model, prompts = writer({"explanations": [claim]})
    _, text = written(campaign, tmp_path / "asked", experiments=True, model=model)
    assert "[the program fails without it][change1.worth]" in text
    assert "does not parse][change3.worth]" in text
    assert "[Supported." in text
    assert prompts[0].count("    9,\n") == 1


def test_a_ban_undoes_the_figures_and_leaves_the_program_out(exact, tmp_path):
    written(exact, tmp_path / "before")
    copy = shutil.copytree(exact, tmp_path / "run")
    evolve.ban(copy, 2)
    problems = evolve.check_findings(copy, tmp_path / "before/findings.md")["problems"]
    assert {"verdict", "a1", "change1.worth"} <= {problem["key"] for problem in problems}
    _, text = written([exact, copy], tmp_path / "after")
    assert "[run1/a1]" in text and "[run2/a1]" not in text and "Program 2 was banned" in text
    with pytest.raises(evolve.UsageError, match="no patch"):
        evolve.findings(copy, tmp_path / "pr", format="pr")


def test_a_pull_request_has_the_smallest_patch(exact, tmp_path):
    written(exact, tmp_path, format="pr")
    (tmp_path / "seed.py").write_text(SEED)
    subprocess.run(["git", "apply", "changes.patch"], cwd=tmp_path, check=True)
    assert (tmp_path / "seed.py").read_text() == PROGRAM.format(5.0, 1.0)


@pytest.mark.parametrize("options", ["noisy=True", "noisy=True, paired=True"])
def test_under_noise_explanations_are_tested_on_fresh_measurements(tmp_path, options, in_process):
    code = "def score(candidate, rng):\n    return candidate.f() * (1 + rng.normal(0, 0.005))\n"
    campaign = run(tmp_path, code=code, options=options, attempts=1, confirmations=2)
    in_process(lambda names, rng: names["f"]() * (1 + rng.normal(0, 0.005)))
    result, text = written(campaign, tmp_path / "out", model=writer(GOOD)[0], repeats=4)
    assert [each["mark"] for each in result["campaigns"][0]["explanations"]] == ["supported", "refuted"]
    assert "in 4 fresh pairs" in text and ("×" in text) == ("paired" in options)
    assert query(campaign, "SELECT count(*) FROM evaluations WHERE purpose = 'ablate' AND round > 0") == [16]


def test_where_programs_inherit_no_explanation_is_tested(tmp_path):
    code = "def score(candidate, rng, context):\n    context.keep([1])\n    return candidate.f()\n"
    campaign = run(tmp_path, code=code, attempts=1)
    result, text = written(campaign, tmp_path / "out", model=writer(GOOD)[0], experiments=True)
    assert {each["mark"] for each in result["campaigns"][0]["explanations"]} == {"untested"}
    assert "untested claim, not a finding" in text and "code alone may not reproduce" in text


def test_a_crossover_that_only_equals_its_second_parent_is_not_ahead(exact, tmp_path):
    campaign = shutil.copytree(exact, tmp_path / "run")
    with closing(sqlite3.connect(campaign / "campaign.db")) as db, db:
        db.execute("UPDATE programs SET score = 5 WHERE id = 3")
        db.execute("DELETE FROM parents WHERE attempt = 2")
        db.execute("INSERT INTO parents (attempt, position, program) VALUES (2, 0, 1), (2, 1, 2)")
    with evolve.load(campaign).reading() as reader:
        evidence = Evidence(reader, "run", "")
        assert evidence.gain_over_parent(evidence.attempts[2]) == 4
        assert "2 with a new scored program, 1 ahead of every parent" in evidence.tried([1, 2]).text
        assert "It also drew on program 2, which scored 5." in briefing_of(evidence).text


def test_a_judged_campaign_is_labelled_and_its_judge_is_not_paid_unasked(tmp_path):
    code = "def score(candidate, rng, context):\n    return context.judge('Is it large?')\n"
    judge = Scripted(lambda prompt, seed: f"{prompt.opening} {9 if '5.0' in prompt.user else 2}", name="j")
    campaign = run(tmp_path, code=code, attempts=1, judge=judge)
    result, text = written(campaign, tmp_path / "out", model=writer(GOOD)[0])
    assert "They are unconfirmed" in text and "not all been undone" in text
    assert result["campaigns"][0]["explanations"] == []


def test_after_a_rescoring_only_the_present_scores_are_given(tmp_path, in_process):
    campaign = run(tmp_path, attempts=1)
    in_process(lambda names, rng: names["f"]())
    written(campaign, tmp_path / "before")
    write(tmp_path / "problem", "def score(candidate, rng):\n    return 10 * candidate.f()\n", seed=SEED)
    evolve.resume(campaign, rescore=True, quiet=True, model=Scripted(lambda prompt, seed: ""))
    assert not evolve.check_findings(campaign, tmp_path / "before/findings.md")["holds"]
    in_process(lambda names, rng: 10 * names["f"]())
    _, text = written(campaign, tmp_path / "after")
    assert "beats the seed by 40." in text and "[40][change1.worth]" in text and "threat.rescored" in text
    assert "[50][a1.score] | [+40][a1.gain]" in text


def blocks_with(text):
    figure = Figure("key", " ".join(text.split()), "Source", "report.html#page=a_b%20c&show=p1")
    line = ["x", figure, text, Code(f"x{text}x"), "x"]
    table = Table(["a", "b"], [[[figure], ["x", text]]])
    return figure, [Paragraph(line), Items([Statement(figure), [text, "x"]]), table, Listing(text)]


@given(
    st.lists(st.sampled_from([*HOSTILE, *"\n*-+=:()!\x1b", "&lt;", "```", "---", "    ", "http://"])).map(
        "".join
    )
)
def test_any_text_stays_text_in_markdown(text):
    figure, blocks = blocks_with(text)
    written = markdown.render(blocks)
    html = MarkdownIt().enable(["table", "strikethrough"]).render(written)
    tags = " ".join(re.findall(r"<(\w+)", html))
    assert tags == "p a code ul li a li table thead tr th th tbody tr td a td pre code"
    assert unescape(re.search("<a .*?>(.*?)</a>", html)[1]).replace("\u2060", "") == printable(figure.text)
    for language in (markdown, latex):
        found = list(language.found_in(language.render(blocks)))
        assert [language.is_as_written(figure, each.written) for each in found if each.key] == [True] * 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="There is no LaTeX here.")
def test_the_paper_compiles_and_obeys_no_text(exact, tmp_path):
    (references := tmp_path / "references.txt").write_text(f"A. Author, 2020. {HOSTILE}\n")
    _, text = written(exact, tmp_path, format="latex", model=writer(GOOD)[0], references=references)
    (tmp_path / "hostile.tex").write_text(latex.render(blocks_with(HOSTILE + "\n\\end{document}^^5c")[1]))
    assert "A. Author" in text and "nowhere" in text and text.isascii()
    for name in ("findings", "hostile"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout[-1500:]
        assert "Missing character" not in (tmp_path / f"{name}.log").read_text()
