"""Tasks of the peers. benchmarks/peers.py holds their scores to those that the peers give."""

import asyncio
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from campaigns import query
from hypothesis import given
from hypothesis import strategies as st
from provider import Provider
from released import restore
from typer.testing import CliRunner

import evolve
from evolve import Fault, UsageError, cli
from evolve.analysis import wording
from evolve.core.model_settings import settings_of
from evolve.core.settings import Settings
from evolve.models import Scripted
from evolve.search import checking
from evolve.tasks import discovery
from evolve.tasks.peers import config
from evolve.tasks.peers.defaults import campaign_defaults
from evolve.tasks.peers.launch_scripts import literal_setting

TASKS = Path(__file__).parent / "data/peers"


def copy(tmp_path, name):
    return shutil.copytree(TASKS / name, tmp_path / name)


def check(task, **parameters):
    said = []
    result, _ = asyncio.run(
        checking.check(discovery.find(task), Settings(set=parameters), None, None, said.append)
    )
    return result, " ".join(said)


def writing(head, *bodies):
    """A model that gives a function each of these bodies in turn."""
    bodies = iter(bodies)
    return Scripted(lambda *_: f"```python\ndef {head}:\n    {next(bodies)}\n```")


def settle(task, **flags):
    return discovery.settings_for(discovery.find(task), flags)


def test_an_openevolve_campaign_with_stages_then_moved_and_resumed(tmp_path, capsys):
    task = copy(tmp_path, "openevolve-staged")
    (task / "notes.txt").write_text("To do.")
    before = sorted(task.rglob("*"))
    peek = f"raise OSError([__import__('os').path.exists(path) for path in ('config.yaml', {str(task)!r})])"
    model = writing(
        "predict(x)", "return -x", "return 9 * x", "return 1 / 0", peek, "return 2 * x", "return 1.6 * x"
    )
    campaign = evolve.run(task, model=model, concurrency=1, out=tmp_path / "run")
    attempts = campaign.attempts()
    assert campaign.seed.score == pytest.approx(1 + 1 / 7)
    assert campaign.seed.metrics == {
        "combined_score": campaign.seed.score,
        "runs": 1,
        "their_score": -2.5,
        "first": 1.5,
    }
    assert [a.outcome for a in attempts] == ["filtered", "filtered", "invalid", "invalid", "scored"]
    assert ("stage 1" in attempts[0].error, "stage 2" in attempts[1].error) == (True, True)
    assert "division by zero" in attempts[2].error
    assert attempts[3].error.endswith("[False, False]")
    assert "Fit a line" in attempts[0].prompt
    assert "worst: x = 3" in attempts[0].prompt
    assert {a.operator for a in attempts} == {"rewrite"}
    assert campaign.summary()["tampering"] is None
    assert capsys.readouterr().err.count("ignored: checkpoint_interval, prompt.num_top_programs") == 1
    assert sorted(task.rglob("*")) == before

    moved = task.rename(tmp_path / "moved")
    (moved / "notes.txt").write_text("Done.")
    (moved / "initial_program.py").write_text(campaign.best.source)
    assert evolve.resume(campaign, problem=moved, model=model, attempts=6).attempts()[-1].score == 1 + 1 / 6
    (moved / "data/points.json").write_text("[[0, 0]]")
    with pytest.raises(Fault, match=r"points\.json has changed"):
        evolve.resume(campaign, model=model, attempts=7)


def test_a_shinka_campaign_keeps_private_metrics_from_the_model(tmp_path):
    model = writing("guess(seed)", "return -1", "return missing", "return 3 * seed", "return 4 * seed")
    settings = {"attempts": 4, "concurrency": 1, "set": "description=Guess well."}
    campaign = evolve.run(TASKS / "shinka-runs", model=model, out=tmp_path / "run", **settings)
    attempts = campaign.attempts()
    assert (campaign.seed.score, campaign.seed.metrics, campaign.best.score) == (-2, {"worst": 3}, 0)
    assert [a.outcome for a in attempts] == [
        "invalid",
        "invalid",
        "scored",
        "scored",
    ]  # though -1 scores, and a crash gives 0
    assert ("must be positive" in attempts[0].error, "NameError" in attempts[1].error) == (True, True)
    assert all(text in attempts[0].prompt for text in ("Guess well.", "grow too slowly", "[2.0, 4.0, 6.0]"))
    assert not any("987654321" in a.prompt or "held_back" in a.prompt for a in attempts)
    assert "private.json" in query(tmp_path / "run", "SELECT name FROM artifacts")


def test_a_failing_seed_is_repaired_even_if_every_score_is_below_zero(tmp_path):
    task = copy(tmp_path, "shinka-runs")
    (task / "initial.py").write_text("def guess(seed:\n    return 1\n")
    model = writing("guess(seed)", "return seed")
    campaign = evolve.run(task, model=model, attempts=1, workers=1, out=tmp_path / "run")
    assert "SyntaxError" in campaign.attempts()[0].prompt
    assert (campaign.seed.score, campaign.best.score) == (0, -4)
    assert "The seed fails, and the best program works." in wording.verdict(campaign.summary())


def test_a_folder_is_a_program_and_each_stage_runs_once(tmp_path):
    files = {
        "initial_program/main.py": "from parts import step\ndef f():\n    return step.size() + 1\n",
        "initial_program/parts/step.py": "def size():\n    return int(open(__file__[:-2] + 'txt').read())\n",
        "initial_program/parts/step.txt": "2",
        "evaluator.py": """import sys
from openevolve.evaluation_result import EvaluationResult
ran = []
def evaluate_stage1(folder):
    print("stage 1 ran")
    sys.path.insert(0, folder)
    import main
    ran.append(main.f())
    return {"combined_score": 1.0}
def evaluate_stage2(folder):
    from parts.step import size
    return EvaluationResult({"combined_score": sum(ran) + 10 * size()}, {"log": "caf\\udce9"})
""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result, said = check(tmp_path)
    assert (result.score, result.output.count("stage 1 ran")) == (23, 1)
    assert result.artifacts == {"log": b"caf\\udce9"}
    assert "runs apart" in said


def test_a_stage_that_the_seed_does_not_reach_is_surveyed_too(tmp_path):
    (tmp_path / "initial_program.py").write_text("def f():\n    return 0.25\n")
    (tmp_path / "evaluator.py").write_text(
        "import runpy\n"
        "def evaluate_stage1(path): return {'combined_score': runpy.run_path(path)['f']()}\n"
        "def evaluate_stage2(path): exec(open(path).read() + 'print(f())')\n"
    )
    result, said = check(tmp_path)
    assert result.score == 0.25
    assert "pastes the program" in said


def test_a_campaign_of_the_first_release_goes_on_beside_its_evaluator(tmp_path):
    run = restore("openevolve-staged", tmp_path)
    before = evolve.load(run).attempts()
    campaign = evolve.resume(run, model=writing("predict(x)", "return 2 * x + 1"), attempts=3, workers=1)
    assert campaign.attempts()[:2] == before
    assert campaign.best.score == 2
    assert len(campaign.summary()["tampering"]) == 1
    for is_exact in (True, False):
        label, verdict = wording.verdict(campaign.summary() | {"exact": is_exact})
        assert label.startswith("Open to tampering")
        assert re.fullmatch("No gain is confirmed: .* could be faked.", verdict)


def test_skydiscovers_layout_and_settings():
    task = TASKS / "skydiscover-script"
    assert discovery.find(task) == discovery.find(task / "evaluator")
    assert discovery.find(task).address.endswith("evaluator/evaluate.sh")
    assert discovery.program_assignment(task / "start.py", task / "evaluator") == "program=start.py"
    settings, _ = settle(task, model="anthropic/x")
    assert (settings.attempts, settings.islands, settings.operators) == (7, 2, ("rewrite",))
    problem = discovery.define(discovery.find(task))[1]()
    assert (problem.description, problem.notes) == ("Predict the height of each point.\n", ())


def test_shinkas_description_is_read_from_the_launch_script():
    problem = discovery.define(discovery.find(TASKS / "shinka-answers"))[1]()
    assert problem.description == "Predict the heights of 4 points. They lie on a line."


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("config = {'task_sys_msg': ('a' 'b')}", "ab"),
        ("config.task_sys_msg = textwrap.dedent('  a')", "a"),
        ("def main():\n    task_sys_msg: str = 'a'\n    Config(task_sys_msg=task_sys_msg)", "a"),
        ("Config(task_sys_msg=open('a').read())", None),
        ("text = 'a'\ntext += more()\nConfig(task_sys_msg=text)", None),
        ("a = a + a\nConfig(task_sys_msg=a)", None),
        ("Config(task_sys_msg=", None),
    ],
)
def test_only_a_description_that_is_written_out_is_read(script, text):
    assert literal_setting(script.encode(), "task_sys_msg") == text


def test_a_negative_patience_makes_the_threshold_a_target(tmp_path):
    def read(text):
        (tmp_path / "config.yaml").write_text(f"convergence_threshold: 1.0\n{text}")
        found = config.Config(tmp_path, "config.yaml")
        values = campaign_defaults(found, Settings()).values
        return values.get("target"), values["patience"], found.ignored

    assert read("early_stopping_patience: -1") == (1, None, [])
    assert read("early_stopping_patience: 5") == (None, 5, ["convergence_threshold"])
    assert read("early_stopping_patience: -1\nearly_stopping_metric: speed")[0] is None


def test_check_takes_openevolves_command_line_too(tmp_path, monkeypatch):
    async def checked(origin, settings, source, path, say, cwd):
        raise UsageError(f"{origin.kind} {settings.set} {path}")

    monkeypatch.setattr(checking, "check", checked)
    monkeypatch.chdir(TASKS / "openevolve-staged")
    for words, expected in {
        "initial_program.py evaluator.py": "{'program': 'initial_program.py'} None",
        "evaluator.py initial_program.py -c a.yaml": "{'config': 'a.yaml'} initial_program.py",
    }.items():
        assert (
            str(CliRunner().invoke(cli.app, ["check", *words.split()]).exception) == f"openevolve {expected}"
        )


@pytest.mark.parametrize(
    ("name", "score", "note"),
    [
        ("openevolve-averaged", (1.5 + 0.2) / 2, "mean of the numeric metrics"),
        (
            "openevolve-c",
            0.3,
            "Open to tampering: the program runs in the evaluator's sandbox, because it is not",
        ),
        ("skydiscover-stages", 1.4, "runs apart from the evaluator"),
    ],
)
def test_a_seed_scores_as_it_does_under_its_peer(name, score, note):
    if name.endswith("-c") and not shutil.which("gcc"):
        pytest.skip("there is no C compiler")
    result, said = check(TASKS / name)
    assert (result.outcome, result.score) == ("scored", pytest.approx(score))
    assert note in said


def test_what_an_evaluator_finds_around_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LEVEL", "5")
    task = tmp_path / "examples/task"
    files = {
        "initial_program.py": "",
        "problem.py": "N = 1",
        "../common/n.txt": "2",
        "large.bin": "3" + " " * 2**20,
    }
    files |= {f"many/{n}": "4" for n in range(201)} | {".env": "", "old/campaign.db": "", "../other": ""}
    files |= {"secrets.json": "", "prod.env": "", "go.sh": 'export MY_API_KEY=sk-1; echo "API_KEY=$K"'}
    files["evaluator.py"] = """\ufeffimport os, problem\r
def evaluate(path):\r
    os.makedirs("output/new")\r
    assert open("examples/task/go.sh").read() == 'export MY_API_KEY=null; echo "API_KEY=null"'\r
    if os.getcwd().startswith("/scratch"):  # with namespaces\r
        os.rename(*[open(f"/tmp/evolve-test-{n}", "w").name for n in "ab"])\r
    paths = ["examples/task/../common/n.txt", "examples/task/large.bin", "examples/task/many/200"]\r
    digits = [problem.N, *(int(open(path).read()) for path in paths), os.environ["LEVEL"]]\r
    seen = sorted(n for n in os.listdir("examples/task") + os.listdir("examples") if n[0] != "_")\r
    return {"combined_score": int("".join(map(str, digits))), "seen": " ".join(seen)}"""
    for name, text in files.items():
        (task / name).parent.mkdir(parents=True, exist_ok=True)
        (task / name).write_text(text)
    result, _ = check(task, files="../common", env="LEVEL", split=False)
    assert result.score == 12345
    assert (
        result.feedback == "seen: common evaluator.py go.sh initial_program.py large.bin many problem.py task"
    )
    assert not Path("/tmp/evolve-test-b").exists()


def test_openevolves_own_command_line(tmp_path):
    task = copy(tmp_path, "openevolve-averaged")
    program, evaluator = (task / "initial_program.py").rename(tmp_path / "start.py"), task / "judge.py"
    (task / "evaluator.py").rename(evaluator)
    (tmp_path / "other.yml").write_text("max_iterations: 50\nllm: {primary_model: dear}\n")
    flags = ["-c", tmp_path / "other.yml", "-o", tmp_path / "run", "-i", 2, "-t", 100, "--json"]
    done = CliRunner().invoke(
        cli.app, list(map(str, ["run", program, evaluator, *flags])), catch_exceptions=False
    )
    summary = json.loads(done.stdout)
    assert (summary["attempts"], summary["models"]) == (2, [])
    assert summary["seed"]["score"] == pytest.approx((0.5 + 0.2 + 2) / 3)  # by other.yml, and not config.yaml


def test_the_files_settings_lie_under_the_flags():
    task = TASKS / "openevolve-staged"
    settings, said = settle(task, attempts=9)
    assert (settings.attempts, settings.seed, settings.model, settings.workers) == (9, 7, (), 1)
    assert (settings.islands, settings.island_size, settings.migrate_every) == (3, 10, 30)
    assert "only a model that --model names" in said[0]
    settings, _ = settle(task, model="anthropic/x", temperature=0)
    assert (settings.temperature, settings.operators) == (0, ("rewrite",))
    assert settings.inherited == {"max_tokens": 2000}
    assert settle(task, model="local")[0].max_tokens is None


def test_the_files_sampling_and_limits_neither_stop_nor_starve_a_reasoning_model(tmp_path):
    task = copy(tmp_path, "openevolve-averaged")
    llm = {"temperature": 0.7, "top_p": 0.95, "max_tokens": 2000, "timeout": 0.001}
    (task / "config.yaml").write_text(yaml.dump({"llm": llm}))
    with Provider() as provider:
        campaign = evolve.run(task, model="o3-mini", api_base=provider.url, attempts=1, out=tmp_path / "run")
        evolve.resume(campaign, attempts=2)
        evolve.resume(campaign, attempts=3, model="gpt-4o")
    sent = [(request.body.get("temperature"), request.limit) for request in provider.requests]
    assert sent == [(None, None), (None, None), (0.7, 2000)]
    assert not any("top_p" in request.body for request in provider.requests[:2])


def test_the_usual_key_does_not_go_to_the_files_endpoint_unencrypted(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789")
    path = tmp_path / "config.yaml"
    path.write_text(yaml.dump({"llm": {"api_base": "http://example.org/v1"}}))
    defaults = campaign_defaults(config.Config(tmp_path, path.name), Settings(model=("m",)))
    own = settings_of("m", Settings().changed(defaults.values))
    assert (own.api_key_env, own.usual_key) == (None, False)
    assert "not encrypted" in defaults.notes[0]


def test_the_files_endpoint_gets_only_its_own_models_and_a_key_only_if_asked(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789")
    task = copy(tmp_path, "openevolve-averaged")
    llm = {"api_base": "https://example.org/v1", "models": [{"name": "org/a", "weight": 0.8}, {"name": "b"}]}
    (task / "config.yaml").write_text(yaml.dump({"llm": llm}))

    def own(name, **flags):
        found = settings_of(name, settle(task, model=name, **flags)[0])
        return found.model, found.api_base, found.api_key_env or found.usual_key, found.weight

    assert own("org/a") == ("openai/org/a", llm["api_base"], False, 0.8)
    assert own("org/a", config=task / "config.yaml") == (
        "openai/org/a",
        llm["api_base"],
        "OPENAI_API_KEY",
        0.8,
    )
    assert own("org/a", api_base="https://mine.example") == (
        "openai/org/a",
        "https://mine.example",
        True,
        0.8,
    )
    assert own("anthropic/x") == ("anthropic/x", None, True, 1)
    assert own("openai/x") == ("openai/x", None, True, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('llm:\n  api_key: "sk-planted\n\tx: [', "not valid YAML"),
        ("llm:\n  models: sk-planted", "llm.models"),
        ("- a list", "must hold lines"),
        ("database: {num_islands: 0}", "num_islands must be above 0"),
        ("x: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_faulty_config_gets_a_sentence_that_quotes_no_key(tmp_path, text, cause):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause) as caught:
        config.Config(tmp_path, None, ["config.yaml"])
    assert "sk-planted" not in str(caught.value)


SCALARS = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.sampled_from(["m", "", "${X}"])
ENTRIES = st.dictionaries(st.sampled_from(["name", "weight", "api_base", "top_p"]), SCALARS, max_size=3)


@given(
    st.dictionaries(st.sampled_from(list(config._TYPES)), SCALARS | st.lists(SCALARS | ENTRIES, max_size=2))
)
def test_any_config_gives_settings_or_a_sentence(values):
    found = config.Config(Path(), None)
    with suppress(UsageError):
        for key, value in values.items():
            with suppress(UsageError):
                found._add(key, value)
        assert Settings().changed(campaign_defaults(found, Settings(model=("m",))).values).model == ("m",)


def test_the_manuals_lines_make_it_a_native_problem(tmp_path):
    task = copy(tmp_path, "openevolve-staged")
    page = (Path(__file__).parents[1] / "docs/peers.md").read_text()
    (task / "problem.py").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[-1])
    assert discovery.find(task).kind == "file"
    assert check(task)[0].score == pytest.approx(1 / 2.75)
