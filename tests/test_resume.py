"""Nothing that is paid for is lost: kills, Ctrl-C, a full disk, a second writer, a changed problem."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from campaigns import as_json, command, interruptible, query, script, until, write
from provider import Provider, counting, reply, returning

import evolve
from evolve import Fault, UsageError

# A child's evaluation waits for as long as the file `hold` is there.
HELD = """
    def score(candidate, rng):
        value = candidate.f()
        while value and os.path.exists(Path(__file__).parent / "hold"):
            time.sleep(0.01)
        return value
"""
REPLIES = "SELECT reply FROM calls WHERE reply IS NOT NULL"


def gone(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


@pytest.fixture
def held(tmp_path):
    """A running campaign: three replies have arrived and await their scores, and a fourth has not come."""
    problem, release = write(tmp_path / "problem", HELD), threading.Event()
    (problem / "hold").touch()

    def answer(request):
        if request.number == 4:
            release.wait(120)
        return counting(request)

    def let_go():
        (problem / "hold").unlink(missing_ok=True)
        release.set()

    with Provider(answer) as provider:
        flags = [
            *provider.flags,
            "--attempts",
            6,
            "--concurrency",
            4,
            "--workers",
            1,
            "--out",
            tmp_path / "run",
        ]
        with interruptible("run", problem, *flags, start_new_session=True) as engine:
            try:
                until(lambda: len(query(tmp_path / "run", REPLIES)) == 3 and len(provider.requests) == 4)
                yield engine, provider, let_go
            finally:
                let_go()
                engine.kill()


def test_after_a_kill_every_reply_is_evaluated_and_none_is_bought_again(held, tmp_path):
    engine, provider, let_go = held
    with pytest.raises(Fault, match="Another process is writing"):
        evolve.resume(tmp_path / "run")
    assert as_json("show", tmp_path / "run")["stop_reason"] is None
    family = psutil.Process(engine.pid).children(recursive=True)
    assert family
    engine.kill()
    until(lambda: gone(family))
    let_go()
    campaign = evolve.resume(tmp_path / "run")
    assert sorted(filter(None, (attempt.score for attempt in campaign.attempts()))) == [1, 2, 3, 5, 6, 7]
    assert len(provider.requests) == 7
    summary = campaign.summary()
    assert (summary["attempts"], summary["outcomes"]) == (6, {"scored": 6, "abandoned": 1})
    assert summary["cost"]["calls_cut_off"] == 1


def test_the_first_ctrl_c_finishes_what_is_paid_for(held, tmp_path):
    engine, provider, let_go = held
    os.killpg(engine.pid, signal.SIGINT)  # as a terminal does
    assert any("Finishing" in line for line in engine.stderr)
    let_go()
    assert engine.wait(120) == 130
    assert "evolve resume" in engine.stderr.read()
    summary = evolve.load(tmp_path / "run").summary()
    assert (summary["outcomes"], summary["stop_reason"]) == ({"scored": 4}, "interrupted")
    assert len(provider.requests) == 4


def test_the_second_ctrl_c_stops_at_once(held, tmp_path):
    engine, provider, let_go = held
    family = psutil.Process(engine.pid).children(recursive=True)
    os.killpg(engine.pid, signal.SIGINT)
    assert any("Finishing" in line for line in engine.stderr)
    os.killpg(engine.pid, signal.SIGINT)
    assert engine.wait(50) == 130  # while the evaluation and the call are both still held
    assert "Traceback" not in engine.stderr.read()
    until(lambda: gone(family))
    let_go()
    assert evolve.resume(tmp_path / "run", attempts=1).summary()["outcomes"] == {"scored": 3, "abandoned": 1}
    assert len(provider.requests) == 4


def test_a_full_disk_leaves_a_sound_database_and_loses_no_reply(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    first_four = threading.Barrier(4, timeout=120)

    def answer(request):
        """The first four replies come together. The disk cannot hold them all, whatever their order."""
        if request.number > 4:
            return reply(returning(request.number))
        first_four.wait()
        return reply(os.urandom(105_000).hex() + "\n" + returning(request.number))

    run = tmp_path / "run"
    with Provider(answer) as provider:
        flags = [*provider.flags, "--attempts", 20, "--concurrency", 4, "--workers", 1, "--out", run]
        stopped = command("run", write(tmp_path / "problem"), *flags, status=1, preexec_fn=small_disk)
        assert "disk has room" in stopped.stderr
        assert "Traceback" not in stopped.stderr
        assert query(run, "PRAGMA integrity_check") == ["ok"]
        assert len(query(run, REPLIES)) < len(provider.billed) < 20  # some arrived after it was full
        campaign = evolve.resume(run)
    assert sorted(filter(None, (attempt.score for attempt in campaign.attempts()))) == list(range(1, 21))
    assert len(provider.requests) == 20


DEPENDENT = """
    import helper

    def problem(n: int = 1):
        def score(candidate, rng):
            return candidate.f() * n * helper.FACTOR + len((Path(__file__).parent / "read.txt").read_text())
        return Problem("", seed="seed.py", score=score, files=["granted.txt"])
"""


@pytest.fixture(scope="module")
def dependent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dependent")
    problem = write(folder / "problem", DEPENDENT)
    for name, text in {"helper.py": "FACTOR = 1\n", "granted.txt": "1", "read.txt": "1"}.items():
        (problem / name).write_text(text)
    evolve.run(problem, out=folder / "run", attempts=1, workers=1)
    return folder


@pytest.fixture
def copy(dependent, tmp_path):
    shutil.copytree(dependent, tmp_path, dirs_exist_ok=True)
    return lambda **settings: evolve.resume(
        tmp_path / "run", problem=tmp_path / "problem", attempts=2, **settings
    )


@pytest.mark.parametrize("name", ["problem.py", "helper.py", "granted.txt", "read.txt"])
def test_a_changed_file_is_refused_by_name(copy, tmp_path, name):
    file = tmp_path / "problem" / name
    file.write_text(file.read_text().replace("1", "2"))
    with pytest.raises(Fault, match=f"{name} has changed"):
        copy()
    assert len(evolve.load(tmp_path / "run").attempts()) == 1


def test_another_scorer_is_refused_but_a_renamed_one_is_not(copy, tmp_path):
    code, other = (tmp_path / "problem/problem.py").read_text(), tmp_path / "problem/other.py"
    other.write_text(code.replace("* n *", "* 1000 *"))
    with pytest.raises(Fault, match=r"other\.py is not code that the campaign ran"):
        evolve.resume(tmp_path / "run", problem=other)
    other.write_text(code)
    assert len(evolve.resume(tmp_path / "run", problem=other, attempts=2).attempts()) == 2


def test_a_refused_resume_changes_no_setting(copy, tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        copy(prompts=tmp_path / "absent")
    assert len(copy().attempts()) == 2


def test_a_changed_parameter_or_fixed_setting_is_refused(copy):
    with pytest.raises(Fault, match="parameter n was 1 and is now 2"):
        copy(set="n=2")
    with pytest.raises(UsageError, match="--policy cannot change"):
        copy(policy="greedy")


def test_a_moved_problem_with_new_comments_and_no_seed_file_resumes(copy, tmp_path):
    (tmp_path / "problem/helper.py").write_bytes(b"# a comment\r\nFACTOR = 1\r\n")
    (tmp_path / "problem/seed.py").unlink()
    assert len(copy(set="n=1", model=script(5)).attempts()) == 2


def test_a_finished_campaign_resumes_to_nothing_new(dependent, capsys):
    before = query(dependent / "run", "SELECT count(*) FROM evaluations")
    assert evolve.resume(dependent / "run").summary()["stop_reason"] == "attempts"
    assert query(dependent / "run", "SELECT count(*) FROM evaluations") == before
    assert "reached --attempts already" in capsys.readouterr().err


def test_a_problem_object_from_a_script_resumes_from_the_command_line(tmp_path):
    folder = write(tmp_path / "project")
    (folder / "problem.py").rename(folder / "task.py")
    (folder / "go.py").write_text("import evolve, task\nevolve.run(task.problem, attempts=1, out='run')\n")
    subprocess.run([sys.executable, folder / "go.py"], cwd=tmp_path, check=True)
    assert len(evolve.resume(tmp_path / "run", attempts=2).attempts()) == 2
    (folder / "task.py").write_text((folder / "task.py").read_text().replace("f()", "f() + 1"))
    with pytest.raises(Fault, match=r"task\.py has changed"):
        evolve.resume(tmp_path / "run", attempts=3)


VERSIONED = """
    def problem(n: int = 1):
        offset = float((Path(__file__).parent / "offset.txt").read_text())
        return Problem("Old words.", seed="seed.py", score=lambda c, rng: c.f() + n + offset, version=1)
"""


@pytest.fixture(scope="module")
def versioned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versioned")
    (write(folder / "problem", VERSIONED) / "offset.txt").write_text("10")
    evolve.run(folder / "problem", out=folder / "run", attempts=0, workers=1)
    return folder


def resume_after_an_edit(versioned, tmp_path, name, old, new):
    shutil.copytree(versioned, tmp_path, dirs_exist_ok=True)
    file = tmp_path / "problem" / name
    file.write_text(file.read_text().replace(old, new))
    return evolve.resume(tmp_path / "run", model=script(5), attempts=1)


def test_a_version_allows_new_code_and_the_campaign_keeps_its_defaults(versioned, tmp_path):
    campaign = resume_after_an_edit(
        versioned, tmp_path, "problem.py", "n: int = 1", "n: int = 2, new: int = 0"
    )
    assert campaign.best.score == 16


@pytest.mark.parametrize(
    ("name", "old", "new", "refusal"),
    [
        ("problem.py", "version=1", "version=2", "version 1 of the problem problem, which now has version 2"),
        ("problem.py", "+ offset", "- offset", r"seed scored 11\.0 and now scores -9\.0"),
        ("offset.txt", "10", "10.0", r"offset\.txt has changed"),
    ],
)
def test_a_version_does_not_allow_other_scores_or_data(versioned, tmp_path, name, old, new, refusal):
    with pytest.raises(Fault, match=refusal):
        resume_after_an_edit(versioned, tmp_path, name, old, new)
