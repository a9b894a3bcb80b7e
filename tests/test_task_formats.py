"""The contract that every task format keeps."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from evolve import Fault, Problem, UsageError
from evolve.tasks import discovery

PEERS = Path(__file__).parent / "data/peers"
SOURCE = 'from evolve import Problem\nproblem = Problem("Add.", seed="seed.py", score=lambda program: 1)\n'


def problem_file(folder):
    (folder / "problem.py").write_text(SOURCE)
    return folder


def peer_task(prefix):
    return lambda folder: shutil.copytree(min(PEERS.glob(f"{prefix}-*")), folder / "task")


# Campaigns store these kinds, so none may be renamed. A new format adds an example here.
EXAMPLES = {
    "openevolve": peer_task("openevolve"),
    "shinka": peer_task("shinka"),
    "skydiscover": peer_task("skydiscover"),
    "file": problem_file,
    "module": lambda folder: "circles",
    "pickle": lambda folder: Problem("Add.", seed="seed.py", score=lambda program: 1, folder=folder),
}


@pytest.fixture(params=discovery.FORMATS, ids=lambda task_format: task_format.kind)
def task_format(request, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield request.param
    sys.modules.pop("problem", None)


@pytest.fixture
def example(task_format, tmp_path):
    return EXAMPLES[task_format.kind](tmp_path)


def test_each_format_has_its_own_kind_and_an_example():
    assert sorted(task_format.kind for task_format in discovery.FORMATS) == sorted(EXAMPLES)


def test_a_stored_origin_leads_back_to_its_problem(task_format, example):
    found, pickled = discovery.origin_and_pickle(example)
    origin = discovery.Origin(**json.loads(json.dumps(asdict(found))))
    assert origin == found and origin.name
    assert discovery.format_of(origin) is task_format
    assert (pickled is not None) == task_format.is_pickled

    task_format.check_present(origin)
    definition = discovery.load(origin, lambda: pickle.loads(pickled))
    problem, _ = discovery.build(definition.problem, {})
    assert problem.description
    assert definition.file is None if task_format.is_pickled else definition.file.is_file()
    assert bool(task_format.package_paths(origin)) == task_format.is_installed
    assert Path(origin.address).is_absolute() == task_format.has_own_folder


def test_a_format_passes_over_what_is_no_problem(task_format, tmp_path):
    (tmp_path / "notes.txt").write_text("evaluate")
    for reference in (tmp_path, tmp_path / "notes.txt", tmp_path / "absent.py", Path("absent"), 7, None):
        assert task_format.recognise(reference) is None


def test_the_users_settings_win_over_the_problems(example):
    settings, _ = discovery.settings_for(discovery.find(example), {"attempts": 7, "seed": 3, "islands": 9})
    assert (settings.attempts, settings.seed, settings.islands) == (7, 3, 9)


def test_a_yaml_file_is_either_obeyed_or_refused(task_format, example, tmp_path):
    (tmp_path / "mine.yaml").write_text("max_iterations: 41")
    try:
        settings, _ = discovery.settings_for(discovery.find(example), {"config": tmp_path / "mine.yaml"})
    except UsageError as error:
        assert "write them as TOML" in str(error)
        assert task_format.kind not in ("openevolve", "shinka")
    else:
        assert settings.attempts == 41


@pytest.mark.parametrize("kind", ["openevolve", "shinka", "file"])
def test_a_problem_that_is_gone_says_how_to_find_it(kind, tmp_path):
    origin = discovery.find(EXAMPLES[kind](tmp_path))
    Path(origin.address).unlink()
    with pytest.raises(Fault, match="--problem PATH"):
        discovery.format_of(origin).check_present(origin)
        discovery.load(origin)


def test_the_formats_are_light_enough_for_a_scorer():
    code = "import sys, evolve.tasks.discovery; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"yaml", "cloudpickle", "importlib.metadata", "evolve.core.settings"} & set(loaded.split())
