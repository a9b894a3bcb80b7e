"""A reader tells a running campaign from a killed one, and never gets in a writer's way."""

import fcntl
import json
import subprocess
import sys
import threading
from urllib.request import urlopen

import pytest
from stored import served, stored

import evolve
from evolve.analysis import wording
from evolve.store import Reader, Store, history
from evolve.store import folder as folders


@pytest.fixture
def run(tmp_path):
    """A campaign whose launch has no reason for stopping, and no writer: it looks as a kill leaves it."""
    with stored(tmp_path / "run", settings={"attempts": 5000}) as writer:
        writer.add("x = 1\n", 2.0)
    with Store.open(tmp_path / "run") as store:
        store.launch = 1
        store.note_progress()
    return tmp_path / "run"


HOLD = """import pathlib, sys
from evolve.store import folder
lock = folder.lock(pathlib.Path(sys.argv[1]))
print(flush=True)
sys.stdin.read()
"""


def test_the_summary_and_a_live_page_tell_a_running_campaign_from_a_killed_one(run):
    def page(since=""):
        with urlopen(address.replace("?", f"item?key=page&since={since}&")) as reply:
            return json.load(reply)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with served(run) as address, subprocess.Popen([sys.executable, "-c", HOLD, run], **pipes) as writer:
        writer.stdout.readline()
        summary = evolve.load(run).summary()
        assert wording.status(summary).startswith("Running: 1 of 5,000 attempts. ")
        by_money = summary["state"] | {"budgets": {"max_cost": {"used": 0.5, "limit": 2}}}
        status = wording.status(summary | {"state": by_money})
        assert status.startswith("Running: 1 attempt. ") and status.endswith("It has used $0.50 of $2.00.")
        before = page()
        assert "Running: 1 of 5,000 attempts." in before["html"]

        writer.kill()
        writer.wait()
        summary = evolve.load(run).summary()
        assert (summary["running"], summary["stop_reason"]) == (False, None)
        assert "It was killed before it could finish. `evolve resume` goes on" in wording.status(summary)
        assert "It was killed" in page(before["stamp"])["html"]


def test_a_writer_that_starts_while_a_reader_looks_at_the_lock_waits_for_it(run):
    with (run / folders.LOCK).open("rb") as look:
        fcntl.flock(look, fcntl.LOCK_SH)
        assert not folders.is_locked(run)  # Another reader is not taken for a writer.
        ending = threading.Timer(0.1, fcntl.flock, [look, fcntl.LOCK_UN])
        ending.start()
        with Store.open(run):
            assert folders.is_locked(run)
            with pytest.raises(evolve.Fault, match="Another process is writing"):
                Store.open(run)
        ending.join()


def test_looking_at_the_lock_makes_no_file(run):
    (run / folders.LOCK).unlink()
    assert not folders.is_locked(run)
    assert not (run / folders.LOCK).exists()


def test_a_search_that_ends_while_it_is_read_is_not_taken_for_killed(run):
    with Reader(run) as reader:
        assert not history.is_running(reader)
        with Store.open(run) as store:
            store.launch = 1
            store.note_progress("attempts")
        assert history.is_running(reader)


def test_a_study_of_a_killed_search_is_not_taken_for_the_search(run):
    with Store.open(run) as store:
        store.begin_launch("revalidate", {}, {}, 0)
        with Reader(run) as reader:
            assert not history.is_running(reader)
