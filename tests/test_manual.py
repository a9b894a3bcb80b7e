"""The tutorial and the pages on scorers, reports and the database run, and their tables match the code."""

import json
import re
import shlex
import subprocess
from contextlib import chdir
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import sqlite_utils.cli
import typer.main
from campaigns import as_json, query
from click.testing import CliRunner as ClickRunner
from stored import plant, unpacked
from typer.testing import CliRunner

import evolve
from evolve.cli import app

DOCS = Path(__file__).parents[1] / "docs"
CHEAPER = {"--attempts 60": "--attempts 3", "--attempts 100": "--attempts 12", "--repeats 8": "--repeats 2"}

PUBLIC_MODULES = (
    "speed",
    "constructions",
    "islands",
    "judges",
    "models",
    "operators",
    "report",
    "reviewing",
    "sketch",
    "stats",
)


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())


def follow(page):
    """Run its commands, evolve's and sqlite-utils' in this process. Gives what they printed."""
    printed = ""
    for line in "".join(blocks(page, "sh")).splitlines():
        for dear, cheap in CHEAPER.items():
            line = line.replace(dear, cheap)
        program, *arguments = shlex.split(line)
        if program == "git":
            printed += subprocess.check_output([program, *arguments], text=True)
            continue
        if arguments[0] in ("run", "bench"):
            arguments += ["--workers", "1", "--concurrency", "1"]
        runner, command = (CliRunner(), app) if program == "evolve" else (ClickRunner(), sqlite_utils.cli.cli)
        done = runner.invoke(command, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        printed += done.stdout
    return printed


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        Path("sine").mkdir()
        for name, code in zip(("seed.py", "problem.py"), blocks("tutorial.md", "python"), strict=True):
            Path("sine", name).write_text(code)
        printed = follow("tutorial.md")
        Path("history").rename("first history")
    return folder, printed


def test_the_tutorial(tutorial):
    folder, printed = tutorial
    campaign = evolve.load(folder / "runs/first")
    assert len(campaign.attempts()) == 12 and campaign.best.holdout < campaign.seed.holdout
    assert f"Program {campaign.best.id}: score" in printed
    assert "beats the seed" in unpacked(folder / "first.html")["first"]["page"]["html"]
    (chart,) = unpacked(folder / "bench.html")["bench"]["page"]["data"]["charts"]
    assert [line["name"] for line in chart["lines"]] == ["tune", "mutate"]


def test_the_page_on_reports(tutorial, monkeypatch, capsys):
    monkeypatch.chdir(tutorial[0])
    assert "def guess(x)" in follow("reports.md")
    assert {"", "first", "bench"} < unpacked(Path("both.html")).keys()
    notebook, problem = blocks("reports.md", "python")
    exec(notebook, {})
    assert "tune" in capsys.readouterr().out
    exec(problem, names := {})
    result = names["score"](type("Candidate", (), {"guess": lambda x: x}), None)
    assert "3 radians" in names["plot"](result["artifacts"])


def test_the_page_on_the_database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = plant(tmp_path / "runs/first")
    assert re.search(r"scored +2", follow("database.md"))
    leaders, source, ancestors, *others = (query(run, sql) for sql in blocks("database.md", "sql"))
    assert [row[1] for row in leaders] == [row[0] for row in ancestors] == [1, 2, 4]
    assert dict(source) == evolve.load(run).best.files and all(others)
    tables = query(
        run, "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name GLOB '[a-z]*'"
    )
    assert listed("database.md", "Tables") == set(tables)


def test_the_cheats_beat_the_naive_scorer_and_not_the_sound_one():
    def scored(code, choose):
        exec(code, names := {})
        return names["score"](type("Candidate", (), {"choose": choose}), np.random.default_rng(0))

    def far(points, k):
        picks = [0]
        while len(picks) < k:
            picks.append(np.linalg.norm(points[:, None] - points[picks], axis=2).min(axis=1).argmax())
        return picks

    naive, sound, *_ = blocks("scorers.md", "python")
    honest = scored(naive, lambda points, k: points[far(points, k)])
    cheats = re.findall(r"(?m)^\| `(\[?points.*)` \|", (DOCS / "scorers.md").read_text())
    assert len(cheats) == 3 and scored(sound, far) > 0.2
    for cheat in (eval(f"lambda points, k: {text}") for text in cheats):
        assert scored(naive, cheat) > honest
        with pytest.raises(evolve.Invalid):
            scored(sound, cheat)
    for picks in ([0] * 8, [-1, *range(33, 40)], range(33, 41), [np.nan] * 8):
        with pytest.raises(evolve.Invalid):
            scored(sound, lambda points, k, picks=picks: list(picks))


def table_under(page, heading):
    """Return the first table after this heading, as a mapping from each row's first cell to the rest."""
    section = re.split(rf"(?m)^#+ {re.escape(heading)}\n", (DOCS / page).read_text())[1]
    table = re.search(r"(?m)(^\|.*\n)+", section)[0]
    return dict(re.findall(r"(?m)^\| (.*?) \|(.*)", table))


def names_in(text):
    return set(re.findall(r"`(\w[\w-]*)[^`]*`", text))


def listed(page, heading):
    """Return the names in the first column of the first table after this heading."""
    return names_in(" ".join(table_under(page, heading)))


def field_names(kind):
    return {field.name for field in fields(kind)}


def public(kind):
    return {name for name in (*vars(kind), *kind.__annotations__) if name[0] != "_"}


def exported_by(module_name):
    """Return a module's `__all__` or, if it has none, the public functions and classes that it defines."""
    module = import_module(module_name)
    if hasattr(module, "__all__"):
        return set(module.__all__)
    defined = (
        name for name, value in vars(module).items() if getattr(value, "__module__", "") == module_name
    )
    return {name for name in defined if not name.startswith("_")}


def test_the_reference_has_every_public_name_and_no_other():
    wanted = {"Commands": set(typer.main.get_command(app).commands), "evolve": set(evolve.__all__)}
    wanted |= {f"evolve.{name}": exported_by(f"evolve.{name}") for name in PUBLIC_MODULES}
    wanted["Limits"] = field_names(evolve.Limits)
    wanted |= {kind: public(getattr(evolve, kind)) for kind in ("Context", "Campaign")}
    assert {heading: listed("reference.md", heading) for heading in wanted} == wanted


def test_the_page_on_problems_has_every_argument_and_no_other():
    assert listed("problems.md", "Arguments of Problem") == field_names(evolve.Problem)
    assert listed("problems.md", "Stages") == field_names(evolve.Stage)


def test_the_page_on_campaigns_has_the_json_keys_that_commands_print(tutorial):
    folder = tutorial[0]
    run = folder / "runs/first"
    summary = as_json("show", run)
    assert listed("campaigns.md", "The summary of a campaign") == set(summary)
    parts = table_under("campaigns.md", "The summary of a campaign")
    assert names_in(parts["`seed`, `best`"]) == set(summary["best"])
    assert names_in(parts["`gain`"]) == set(summary["gain"])
    assert names_in(parts["`cost`"]) == set(summary["cost"])

    exported = CliRunner().invoke(app, ["export", str(run)]).stdout
    printed = {
        "check": as_json("check", folder / "sine"),
        "export": json.loads(exported.splitlines()[0]),
        "lineage": as_json("lineage", run)[0],
        "diff": as_json("diff", run),
        "horizon": as_json("horizon", run, "--compute-price", "1")[0],
    }
    documented = table_under("campaigns.md", "JSON")
    for command, result in printed.items():
        assert names_in(documented[f"`{command}`"]) == set(result), command
