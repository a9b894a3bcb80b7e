"""Workers that share a fork server are as separate as if each had its own."""

import asyncio
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import Evaluator, alive, answer, eventually, marked, marker, program, without, write_problem

from evolve.evaluators.sandbox import namespaces

# A program that returns text has its scorer start a process with that mark, and then get stuck.
PROBLEM = """
    def score(candidate, rng):
        result = candidate.run()
        if isinstance(result, str):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            subprocess.run(["sleep", result])
        return {"score": 1, "feedback": repr(result)}

    problem = Problem("", seed="seed.py", score=score, stages=[Stage(score, timeout=0.5)], %s)
"""
START_AND_GET_STUCK = "subprocess.Popen(['sleep', MARK]); return MARK"
ENGINE = """
import sys
from pathlib import Path
from harness import Evaluator

Evaluator(Path(sys.argv[1])).evaluate(sys.argv[2])
"""


@pytest.fixture
def start(tmp_path):
    if not namespaces.can_cap_lanes():
        pytest.skip("fork servers are shared from Linux 6.14 on")
    return lambda source=PROBLEM % "", mode="full": Evaluator(
        write_problem(tmp_path, source), without(mode), workers=3
    )


def on_three_workers(evaluator, body="return 0"):
    return evaluator.side_by_side(*[(program(f"time.sleep(0.6)\n{body}"), "score")] * 3)


def fork_servers(evaluator):
    return {worker._fork_server.pid for worker in evaluator.pool._workers}


@pytest.mark.parametrize(
    ("mode", "is_shared"), [("full", True), ("fallback", False), ("namespaces only", False)]
)
def test_a_fork_server_is_shared_only_where_no_candidate_can_reach_it(start, mode, is_shared):
    with start(mode=mode) as evaluator:
        assert list(map(answer, on_three_workers(evaluator))) == [0, 0, 0]
        assert len(evaluator.pool._workers) > 1
        assert (len(fork_servers(evaluator)) == 1) == is_shared


def test_candidates_of_one_fork_server_see_nothing_of_each_other(start):
    look = """
        Path(str(time.time_ns())).touch()
        time.sleep(0.5)
        processes = [int(name) for name in os.listdir('/proc') if name.isdigit()]
        return len(os.listdir()), processes == [os.getpid()]
    """
    with start() as evaluator:
        evaluations = evaluator.side_by_side(*[(program(look), "score")] * 3)
    assert list(map(answer, evaluations)) == [(2, True)] * 3


def test_each_lane_has_a_cap_on_processes_of_its_own(start):
    caps = """
        import resource
        return int(Path('/proc/sys/kernel/pid_max').read_text()), resource.getrlimit(resource.RLIMIT_NPROC)
    """
    with start() as evaluator:
        most_processes, shared_cap = evaluator.value(caps)
    assert most_processes < 20_000 and shared_cap == psutil.Process().rlimit(psutil.RLIMIT_NPROC)


def test_a_stuck_worker_is_ended_whole_while_the_others_go_on(start):
    mark = marker()
    with start() as evaluator:
        stuck, patient = evaluator.side_by_side(
            (program(START_AND_GET_STUCK, MARK=mark), "stage 1"),
            (program("time.sleep(3.5); return 7"), "score"),
        )
        assert stuck.outcome == "timeout" and not marked(mark)
        assert answer(patient) == 7


def test_a_stuck_scorer_ends_when_its_engine_is_killed(tmp_path):
    mark = marker()
    argv = [sys.executable, "-c", ENGINE, write_problem(tmp_path, PROBLEM % "")]
    argv.append(program(START_AND_GET_STUCK, MARK=mark))
    with subprocess.Popen(argv, cwd=Path(__file__).parent) as engine:
        try:
            assert eventually(lambda: len(marked(mark)) == 2)
            started = psutil.Process(engine.pid).children(recursive=True)
        finally:
            engine.kill()
    assert eventually(lambda: not any(map(alive, started)))


def test_no_program_is_blamed_for_a_fork_server_that_died_before_it(start):
    with start() as evaluator:
        on_three_workers(evaluator)
        [keeper] = fork_servers(evaluator)
        below = psutil.Process(keeper).children(recursive=True)
        below[0].kill()
        assert eventually(lambda: not any(map(alive, [psutil.Process(keeper), *below])))
        assert [evaluator.value("return 7") for _ in range(3)] == [7, 7, 7]


def test_no_program_is_blamed_for_a_fork_server_that_dies_under_it(start):
    mark = marker()
    source = program("subprocess.Popen(['sleep', MARK]); time.sleep(1.5); return 7", MARK=mark)

    async def kill_once_both_run(keeper):
        while len(marked(mark)) < 2:
            await asyncio.sleep(0.02)
        psutil.Process(keeper).children()[0].kill()

    with start() as evaluator:
        killing = evaluator.loop.create_task(kill_once_both_run(*fork_servers(evaluator)))
        assert list(map(answer, evaluator.side_by_side(*[(source, "score")] * 2))) == [7, 7]
        assert killing.done()


@pytest.mark.parametrize(
    ("module", "is_shared"),
    [
        ("import os, tempfile\nos.environ['TMPDIR'] = tempfile.tempdir = tempfile.mkdtemp()", True),
        ("import mmap\nmemory = mmap.mmap(-1, 8)", False),
    ],
)
def test_a_preloaded_module_gives_candidates_no_common_ground(
    start, tmp_path_factory, monkeypatch, module, is_shared
):
    library = tmp_path_factory.mktemp("library")
    (library / "odd-1.0.dist-info").mkdir()
    (library / "odd.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(library))
    with start(PROBLEM % "preload=['odd']") as evaluator:
        evaluations = on_three_workers(
            evaluator, "import tempfile; return tempfile.TemporaryFile().write(b'!')"
        )
        assert list(map(answer, evaluations)) == [1, 1, 1]
        assert (len(fork_servers(evaluator)) == 1) == is_shared


def test_a_fixed_file_that_the_problem_writes_as_it_loads_reaches_its_own_candidates(start):
    source = """
        folder = Path(__file__).with_name("project")
        folder.mkdir(exist_ok=True)
        (folder / "program.py").write_text("def run(): return 0")
        (folder / "data.txt").write_text(str(os.getpid()))

        def score(candidate, rng):
            return {"score": 1, "feedback": repr(candidate.run() == str(os.getpid()))}

        problem = Problem("", seed="project", editable=["program.py"], score=score)
    """
    with start(source) as evaluator:
        evaluator.pool._idle.clear()  # The next evaluation then needs a new worker.
        assert evaluator.value("return Path('data.txt').read_text()") is True


@pytest.mark.parametrize("name", ["f'{os.getpid()}/secret'", "'secret'"])
def test_a_problem_that_writes_its_granted_file_anew_gets_a_sandbox_each_time(start, name):
    source = f"""
        file = Path(__file__).parent.parent / Path(__file__).parent.name.upper() / {name}
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(str(os.getpid()))
        draft.write_text("")
        draft.replace(file)
        inode = file.stat().st_ino

        def score(candidate, rng):
            return {{"score": 1, "feedback": repr(candidate.run() == inode)}}

        problem = Problem("", seed="seed.py", score=score, files=[file])
    """
    with start(source) as evaluator:
        first = fork_servers(evaluator)
        [busy] = evaluator.pool._idle.pop(())  # The next evaluation then needs a new worker.
        assert evaluator.value("return os.stat('secret').st_ino") is True
        assert fork_servers(evaluator) > first and busy.has_fork_server()


def test_a_scorer_runs_its_exit_handlers(tmp_path, monkeypatch):
    monkeypatch.setattr("evolve.evaluators.worker._EXITING_SECONDS", 30)
    source = "    import atexit\n    atexit.register(Path(__file__).with_name('left').touch)" + PROBLEM % ""
    with Evaluator(write_problem(tmp_path, source)):
        pass
    assert (tmp_path / "left").exists()
