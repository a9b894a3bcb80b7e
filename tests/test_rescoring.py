"""A mended scorer, a reworded description, a warm start, and all of steering under kills."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from campaigns import SEED, query, script, write
from inprocess import InProcess, resume_in_process, run_in_process
from provider import returning
from released import restore
from steering_soak import soak
from typer.testing import CliRunner

import evolve
from evolve import Fault, Problem
from evolve.cli import app
from evolve.core.records import Spec
from evolve.islands import POLICIES
from evolve.models import Scripted
from evolve.search.launch import description

ONE_BY_ONE = {"quiet": True, "workers": 1, "concurrency": 1, "operators": "diff"}
MENDED = """
def score(candidate, rng):
    if candidate.f() > 100:
        raise Invalid("No honest answer is above 100.")
    return candidate.f()
"""


def cli(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_the_best_honest_program_wins_after_a_ban_and_a_mended_scorer(tmp_path):
    values = iter([5, 999, 1000, 200, 201, 202, 9, 7, 7, 200, 9, 8])
    prompts = []

    def answer(prompt, seed):
        prompts.append(f"{prompt.system}\n{prompt.user}")
        return returning(next(values))

    model = Scripted(answer)
    problem = write(tmp_path / "problem")
    run = tmp_path / "run"
    sizes = {"policy": "greedy", "islands": 1, "island_size": 2}
    assert evolve.run(problem, model=model, attempts=3, out=run, **sizes, **ONE_BY_ONE).best.score == 1000

    # The ban alone does not help, since the model finds the hole again. The honest 9 never leads.
    assert evolve.ban(run, 3, why="It claims more than is possible.")["best"] == 2
    assert evolve.resume(run, model=model, attempts=8, quiet=True).best.score == 202
    assert "It claims more than is possible." in prompts[-1] and "999" not in prompts[-1]

    write(problem, MENDED)
    with pytest.raises(Fault, match=r"problem\.py has changed.*`evolve resume \S+ --rescore`"):
        evolve.resume(run, model=model, quiet=True)
    campaign = evolve.resume(run, model=model, rescore=True, quiet=True)
    assert (campaign.best.id, campaign.best.score, len(prompts)) == (8, 9, 8)
    assert (run / "best/program.py").read_text() == SEED.replace("0.0", "9")
    version = campaign.summary()["steering"]["scorer_versions"][-1]
    assert [(row["program"], row["before"]) for row in version["fallen"]] == [(7, 202), (6, 201), (5, 200)]
    assert "Program 7 scored 202, and now has the outcome invalid: No honest" in cli("show", run)
    assert "an earlier scorer gave 202" in cli("lineage", run)
    assert not query(run, "SELECT 1 FROM evaluations WHERE version = 2 AND program IN (3, 4)")

    # Only what the new scorer has met is a duplicate, and it has not met the 7.
    campaign = evolve.resume(run, model=model, attempts=12, quiet=True)
    assert [attempt.outcome for attempt in campaign.attempts()[8:]] == [
        "scored",
        "duplicate",
        "duplicate",
        "scored",
    ]
    assert [attempt.scorer_version for attempt in campaign.attempts()] == [1] * 8 + [2] * 4
    assert len(prompts) == len(query(run, "SELECT id FROM calls")) == 12
    assert "202" not in prompts[8]

    # The programs that were banned meanwhile must meet the new scorer before they can win.
    assert evolve.unban(run, 3)["best"] == 8
    assert evolve.resume(run, model=model, quiet=True).best.id == 8
    assert query(run, "SELECT outcome FROM evaluations WHERE version = 2 AND program = 4") == ["invalid"]
    evolve.report.write([run], tmp_path / "report.html")


def test_a_curriculum_may_turn_the_scale_round_and_old_code_is_no_duplicate(tmp_path):
    code = """
        def problem(n: int = 1):
            score = lambda candidate, rng: abs(candidate.f() - 4) if n > 1 else candidate.f()
            return Problem("Find f.", seed="seed.py", score=score, minimize=n > 1)
    """
    sizes = {"islands": 1, "island_size": 1, "attempts": 3, "out": tmp_path / "run"}
    run = evolve.run(write(tmp_path / "problem", code), model=script(2, 3, -1), **sizes, **ONE_BY_ONE)
    evolve.resume(run, model=script(-1), set={"n": 2}, attempts=4, rescore=True, quiet=True)
    assert (run.seed.score, run.best.id, run.best.score) == (4, 3, 1)
    assert (run.attempts()[-1].outcome, run.attempts()[-1].score) == ("scored", 5)
    assert run.summary()["parameters"] == {"n": "2"}


def test_a_scorer_that_fails_on_the_seed_changes_nothing_and_a_reworded_one_resumes(tmp_path):
    problem = write(tmp_path / "problem")
    file = problem / "problem.py"
    original = file.read_text()
    run = evolve.run(problem, model=script(1), attempts=1, out=tmp_path / "run", **ONE_BY_ONE)
    before = run.summary()
    file.write_text(original.replace("candidate.f()", "1 / 0"))
    with pytest.raises(Fault, match="The campaign is as it was"):
        evolve.resume(run, model=script(), rescore=True, quiet=True)
    assert run.summary() == before

    (problem / "words").mkdir()
    (problem / "words/system.jinja").write_text("Mine: {{ problem.description }}")
    file.write_text(original.replace('"Make f large.",', '"Make f huge.", prompts="words",'))
    evolve.hint(run, "Think big.")
    evolve.resume(run, model=script(2), attempts=2, quiet=True)
    assert run.attempts()[-1].prompt.startswith("Mine: Make f huge.")
    assert "Think big." in run.attempts()[-1].prompt and run.attempts()[-1].scorer_version == 1


MODULE = "from evolve import Problem\n{}\nproblem = Problem({}, seed='s.py', score=score)\n"


@pytest.mark.parametrize(
    ("name", "text", "is_free"),
    [
        ("p.py", MODULE.format("", "description=f'WORDS {n}'"), True),
        ("p.py", MODULE.format("TEXT = textwrap.dedent('WORDS').strip()", "TEXT"), True),
        ("p.py", MODULE.format("TEXT = 'WORDS'\nscore = judged_by(TEXT)", "TEXT"), False),
        ("p.py", MODULE.format("", "load('WORDS')"), False),
        ("p.py", MODULE.format("score = lambda c: len(problem.description)", "'WORDS'"), False),
        ("p.py", MODULE.format("LIMIT = 'WORDS'", "'fixed'"), False),
        ("p.py", "class Problem: ...\ncase = Problem('WORDS')\n", False),
        ("task.md", "WORDS\n", True),
        ("data.txt", "1 2 WORDS\n", False),
        ("config.yaml", "prompt:\n  system_message: |\n    WORDS\ntimeout: 5\n", True),
        ("config.yaml", "prompt:\n  system_message: WORDS\ntimeout: 5 WORDS\n", False),
    ],
)
def test_only_words_that_no_score_depends_on_may_change(name, text, is_free, tmp_path):
    digests = []
    for words in ("old", "new"):
        (tmp_path / name).write_text(text.replace("WORDS", words))
        spec = Spec("", words, "", False, False, 1, (), False, None, {})
        digests.append(description.digest_without_words(tmp_path / name, spec))
    assert (digests[0] is not None and digests[0] == digests[1]) == is_free


def test_a_problem_object_can_be_mended(tmp_path):
    (tmp_path / "seed.py").write_text(SEED)

    def problem(factor):
        return Problem("", seed=tmp_path / "seed.py", score=lambda candidate, rng: factor * candidate.f())

    run = evolve.run(problem(1), model=script(-1, 2), attempts=2, out=tmp_path / "run", **ONE_BY_ONE)
    evolve.resume(run, problem=problem(-1), model=script(), rescore=True, quiet=True)
    assert (run.best.id, run.best.score) == (2, 1)
    assert evolve.add(run, source=SEED.replace("0.0", "-3"), quiet=True)["score"] == 3


def test_a_warm_start_scores_the_population_afresh_against_its_own_seed(tmp_path):
    model = Scripted(
        lambda prompt, seed: "Go up." if "Your notes" in prompt.user else returning(next(values))
    )
    values = iter([3, 500, 50])
    settings = {"attempts": 3, "islands": 3, "notes_every": 3, **ONE_BY_ONE}
    first = evolve.run(write(tmp_path / "first"), model=model, out=tmp_path / "a", **settings)
    problem = write(tmp_path / "second", MENDED, seed=SEED.replace("0.0", "1"))
    settings = {"population": first.path, "attempts": 1, "policy": "greedy", **ONE_BY_ONE}
    second = evolve.run(problem, model=script(60), out=tmp_path / "b", compute_price=1, **settings)
    *carried, own = second.attempts()
    assert {(attempt.operator, attempt.score) for attempt in carried} == {
        ("carried", score) for score in (None, 0, 3, 50)
    }
    assert (second.seed.score, second.program(own.parent).score, second.summary()["attempts"]) == (1, 50, 1)
    assert "Go up." in own.prompt
    shares = second.horizon()["hybrid"]
    assert (shares["earlier_campaign"]["gain"], shares["search"]["gain"]) == (4900, 1000)


@pytest.mark.parametrize("number", [1, 2])
def test_a_campaign_of_an_early_format_can_be_steered(number, tmp_path):
    run = tmp_path / "run"
    run.mkdir()
    with closing(sqlite3.connect(run / "campaign.db")) as db:
        db.executescript((Path(__file__).parent / f"data/format-{number}.sql").read_text())
    campaign = evolve.load(run)
    outcomes = [attempt.outcome for attempt in campaign.attempts()]
    evolve.hint(run, "Count higher.")
    evolve.ban(run, campaign.best.id)
    assert round(campaign.best.score) == 1
    evolve.add(run, source=SEED.replace("0.0", "4"), wait=False)
    problem = write(tmp_path / "problem")
    evolve.resume(run, problem=problem, rescore=True, model=script(5), attempts=7, **ONE_BY_ONE)
    *old, added, new = campaign.attempts()
    assert [attempt.outcome for attempt in old] == outcomes
    assert (added.score, campaign.best.score) == (4, 5) and "Count higher." in new.prompt


def test_a_released_campaign_goes_on_after_its_problems_version_is_raised(tmp_path):
    run = restore("rugged", tmp_path)
    with closing(sqlite3.connect(run / "campaign.db")) as db, db:
        db.execute("UPDATE campaign SET value = json_set(value, '$.version', 99) WHERE key = 'spec'")
    with pytest.raises(Fault, match=r"version 99.*--rescore"):
        evolve.resume(run, quiet=True, workers=1)
    summary = evolve.resume(run, rescore=True, quiet=True, workers=1).summary()
    assert "version 99" in summary["steering"]["scorer_versions"][-1]["reason"]


@pytest.mark.parametrize("policy", POLICIES)
def test_no_policy_breeds_from_a_banned_program(policy, tmp_path):
    evaluator = InProcess(score=lambda names, rng: names["f"]())
    source = "def f():\n    return 1.5 + 2.5 * 0.5\n"
    settings = {"policy": policy, "operators": "tune", "island_size": 3}
    campaign = run_in_process(tmp_path, source, evaluator, noisy=False, attempts=20, **settings)
    evolve.ban(campaign, campaign.lineage()[1].id)
    resume_in_process(tmp_path, evaluator, attempts=40)
    banned = set(query(tmp_path, "SELECT id FROM programs WHERE banned"))
    later = campaign.attempts()[20:]
    assert len(later) == 20 and not banned & {parent for attempt in later for parent in attempt.parents}
    assert campaign.best.id not in banned


def test_no_kill_loses_a_command_that_was_acknowledged(tmp_path):
    broken, figures, _ = soak(tmp_path, kills=2, rng=random.Random(0), longest=1.0)
    assert broken == []
    assert (
        figures["versions"] == 2
        and figures["replies"] > 0
        and json.loads(cli("show", tmp_path / "run", "--json"))["steering"]["events"]
    )
