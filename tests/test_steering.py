"""Hints, added programs, bans and pauses, on running and stopped campaigns."""

import asyncio
import json
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from campaigns import SEED, query, script, until, write
from provider import returning
from typer.testing import CliRunner

import evolve
from evolve import Interrupted, UsageError
from evolve.analysis import hybrid
from evolve.cli import app
from evolve.models import Scripted
from evolve.search.steering import helm, sending
from evolve.store import Store, inbox

ONE_BY_ONE = {"quiet": True, "workers": 1, "concurrency": 1, "operators": "diff"}


def returns(value):
    return SEED.replace("0.0", str(value))


def cli(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


def best_source(run):
    return (run / "best/program.py").read_text()


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(helm, "POLL_SECONDS", 0.01)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A campaign whose programs 2 to 5 score 1, 2, 50 and 60, each the child of the one before."""
    folder = tmp_path_factory.mktemp("steering")
    settings = {"policy": "greedy", "attempts": 4, "compute_price": 3600, **ONE_BY_ONE}
    evolve.run(write(folder / "problem"), model=script(1, 2, 50, 60), out=folder / "run", **settings)
    return folder / "run"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


class Gated:
    """A model that gives a reply only when the test lets it."""

    def __init__(self):
        self.prompts = []
        self._values = []
        self._gate = threading.Semaphore(0)
        self.model = Scripted(self._reply)

    async def _reply(self, prompt, seed):
        self.prompts.append(f"{prompt.system}\n{prompt.user}")
        while not self._gate.acquire(blocking=False):
            await asyncio.sleep(0.005)
        return returning(self._values.pop(0))

    def reply(self, value):
        """Answer the call that waits, and wait for the next one."""
        asked = len(self.prompts)
        self.release(value)
        until(lambda: len(self.prompts) > asked)

    def release(self, value):
        self._values.append(value)
        self._gate.release()


def test_a_running_campaign_obeys_each_command(tmp_path):
    gated = Gated()
    run = tmp_path / "run"
    settings = {"model": gated.model, "attempts": 20, "policy": "greedy", "out": run, **ONE_BY_ONE}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(evolve.run, write(tmp_path / "problem"), **settings)
        try:
            until(lambda: gated.prompts)
            hint = evolve.hint(run, "Try {{ primes }}.\r\n", hours=0.5)
            gated.reply(1)
            assert "Try {{ primes }}." in gated.prompts[-1]
            evolve.withdraw(run, hint["id"])
            gated.reply(500)
            assert "primes" not in gated.prompts[-1]

            # The attempt in flight has the banned program as its parent.
            assert evolve.ban(run, 3, why="It guesses.")["best"] == 2
            assert best_source(run) == returns(1)
            gated.reply(600)
            assert "It guesses." in gated.prompts[-1]
            assert "500" not in gated.prompts[-1] and "600" not in gated.prompts[-1]

            added = evolve.add(run, source=returns(7), hours=2)  # The only worker is waiting for the model.
            assert (added["outcome"], added["score"], added["best"]) == ("scored", 7, 5)
            gated.reply(3)
            assert "return 7" in gated.prompts[-1]
            state = evolve.load(run).state()
            assert (state["state"], state["share"]) == ("running", 4 / 20)
            assert state["budgets"] == {"attempts": {"used": 4, "limit": 20}}
        finally:
            evolve.pause(run)
            pausing = cli("show", run)
            gated.release(8)
        with pytest.raises(Interrupted):
            running.result()
    assert "Pausing: 4 of 20 attempts" in pausing
    campaign = evolve.load(run)
    assert (campaign.state()["state"], campaign.best.score, len(gated.prompts)) == ("paused", 8, 5)
    assert [step["operator"] for step in campaign.steps()] == [None, "human", "diff"]
    exported = [json.loads(line) for line in cli("export", run).splitlines()]
    assert [row["banned"] for row in exported] == [False, True, True, False, False, False]
    assert [row["hints"] for row in exported[:3]] == [[], [hint["id"]], []]
    assert [row["hours"] for row in exported if row["operator"] == "human"] == [2]
    assert evolve.pause(run) is None


def test_a_ban_covers_descendants_and_can_be_undone(run):
    assert "The best program is 3, which scores 2." in cli("ban", run, 4, "--why", "It cheats.")
    assert best_source(run) == returns(2)
    shown = cli("show", run)
    assert "Program 4 was banned: It cheats." in shown and "beats the seed by 2." in shown
    assert "`evolve resume` checks it as a winner" in shown
    assert cli("lineage", run, 5).count("banned") == 2
    with pytest.raises(UsageError, match="No ban names program 5; the bans name 4"):
        evolve.unban(run, 5)
    with pytest.raises(UsageError, match="same code as program 5, which is banned"):
        evolve.add(run, source=returns(60))
    with pytest.raises(UsageError, match="Program 5 is banned"):
        evolve.add(run, source=returns(61), parent=5)

    cli("ban", run, 4, "--undo")
    assert best_source(run) == returns(60)
    resumed = evolve.resume(run, model=script(70), attempts=5, **ONE_BY_ONE)
    assert resumed.best.parent == 5 and "cheats" not in resumed.attempts()[-1].prompt


def test_a_target_that_only_a_banned_program_reached_does_not_end_the_search(tmp_path):
    settings = {"target": 10, "attempts": 9, **ONE_BY_ONE}
    run = evolve.run(write(tmp_path / "problem"), model=script(99), out=tmp_path / "run", **settings)
    evolve.ban(run, 2)
    resumed = evolve.resume(run, model=script(99, 11), quiet=True)
    assert [attempt.outcome for attempt in resumed.attempts()] == ["scored", "duplicate", "scored"]
    assert resumed.best.score == 11


def test_a_better_program_renews_the_patience_of_a_search_that_had_ended(run):
    with Store.open(run) as store:
        store.replace_settings(store.launches()[-1]["settings"] | {"attempts": None, "patience": 1})
        store.note_progress("patience")
    evolve.add(run, source=returns(90), quiet=True)
    assert evolve.resume(run, model=script(91, 0), quiet=True).best.score == 91


def test_a_stopped_campaign_scores_an_added_program_and_credits_it_to_people(run, tmp_path):
    (tmp_path / "mine.py").write_bytes(b"\xef\xbb\xbf" + returns(90).replace("\n", "\r\n").encode())
    assert "It scores 90." in cli("add", run, tmp_path / "mine.py", "--parent", 5, "--hours", 2)
    assert best_source(run) == returns(90)
    hint = json.loads(cli("hint", run, "Go on.", "--hours", 0.5, "--json"))
    assert f"Hint {hint['id']}, given after attempt 5: Go on." in cli("hint", run)
    assert evolve.load(run).state()["state"] == "finished"

    campaign = evolve.resume(run, model=script(100), attempts=5, wage=100, **ONE_BY_ONE)
    assert campaign.summary()["attempts"] == 5
    assert campaign.summary()["ledger"]["people"] == {"contributions": 2, "hours": 2.5, "cost_usd": 250}
    with campaign.reading() as reader:
        shares = hybrid.of_search_scores(reader)
    assert (shares["people"]["gain"], shares["search"]["gain"], shares["search"]["with_hints"]) == (
        30,
        70,
        10,
    )
    assert [point["people_usd"] for point in shares["curve"]] == [0, 0, 0, 0, 200, 250]


def test_the_horizon_gives_the_search_no_credit_for_a_persons_program(tmp_path):
    problem = write(tmp_path / "problem", seed=returns(100))
    settings = {"attempts": 1, "compute_price": 1, **ONE_BY_ONE}
    run = evolve.run(problem, model=script(110), out=tmp_path / "run", **settings)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/seed.py").write_text(returns(150))
    evolve.add(run, tmp_path / "mine", hours=3, quiet=True)
    result = run.horizon(1000, wage=50)
    assert (result["gain_percent"], result["horizon"]) == (10, 10_000)
    assert result["hybrid"]["gain"] == 50
    assert result["hybrid"]["people"] == {"gain": 40, "contributions": 1, "hours": 3, "cost_usd": 150}
    assert "people      40%   $150" in cli("horizon", run.path, "--wage", 50)


def test_a_ban_during_the_confirmation_keeps_the_banned_program_from_winning(tmp_path):
    code = f"""
        def score(candidate, rng):
            return candidate.f() + rng.normal(0, 0.01)

        def holdout(candidate, rng):
            Path({str(tmp_path / "concluding")!r}).touch()
            while not os.path.exists({str(tmp_path / "banned")!r}):
                time.sleep(0.01)
            return candidate.f()
    """
    problem = write(tmp_path / "problem", code, "noisy=True, holdout=holdout")
    run = tmp_path / "run"
    settings = {"model": script(1, 50), "attempts": 2, "confirmations": 3, "out": run, **ONE_BY_ONE}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(evolve.run, problem, **settings)
        until((tmp_path / "concluding").exists)
        evolve.ban(run, 3)
        (tmp_path / "banned").touch()
        campaign = running.result()
    assert (campaign.best.id, campaign.best.holdout) == (2, 1)
    assert campaign.gain.mean == pytest.approx(1, abs=0.1)
    assert query(run, "SELECT program FROM conclusions") == [2]

    added = evolve.add(run, source=returns(5), quiet=True)
    assert added["best"] == added["program"]
    assert campaign.summary()["best"]["measurements"] == 3 and campaign.gain is None


def test_a_command_waits_for_a_busy_writer_and_is_carried_out_once(run, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.05)
    with Store.open(run):
        assert evolve.hint(run, "First.")["waiting"]
        assert evolve.pause(run)["waiting"]
    assert "Commands that wait for `evolve resume`: 2." in cli("show", run)
    first, _ = inbox.waiting(run)
    evolve.resume(run, model=script(70), attempts=5, **ONE_BY_ONE)  # The pause was not meant for this launch.
    assert not evolve.load(run).state()["was_told_to_pause"]
    inbox.send(run, first)  # A kill may leave the file of a command that is stored.
    evolve.hint(run, "Second.")
    assert [hint["text"] for hint in evolve.hints(run)] == ["First.", "Second."]
    assert evolve.load(run).best.score == 70 and not inbox.count(run)


def test_a_command_waits_for_a_reader_that_holds_sqlites_lock(run):
    """A reader does so while it recovers the log after a kill."""
    with closing(sqlite3.connect(run / "campaign.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.3, other.rollback)
        release.start()
        try:
            assert evolve.ban(run, 5)["best"] == 4
        finally:
            release.join()


def test_an_agent_is_told_the_hints_and_the_reasons_for_bans(run):
    evolve.hint(run, "Count in tens.")
    evolve.ban(run, 5, why="It is too round.")
    told = []
    model = Scripted(lambda prompt, seed: told.append(prompt.system) or "I give up.")
    evolve.resume(run, model=model, attempts=5, **ONE_BY_ONE | {"operators": "agent", "turns": 1})
    assert "Count in tens." in told[0] and "It is too round." in told[0]


def test_commands_from_many_senders_are_all_stored(run):
    with ThreadPoolExecutor(4) as threads:
        events = list(threads.map(lambda number: evolve.hint(run, f"Hint {number}."), range(12)))
    assert sorted(event["id"] for event in events) == list(range(1, 13))


def test_an_added_program_waits_for_a_budget_that_has_room(run):
    spent = evolve.load(run).summary()["cost"]["evaluations"]
    with Store.open(run) as store:
        store.replace_settings(store.launches()[-1]["settings"] | {"max_evaluations": spent})
    assert evolve.add(run, source=returns(99), quiet=True)["outcome"] is None
    assert evolve.load(run).summary()["cost"]["evaluations"] == spent
    assert evolve.resume(run, model=script(), max_evaluations="none", **ONE_BY_ONE).best.score == 99


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (lambda run: evolve.hint(run, " \n"), "no text"),
        (lambda run: evolve.hint(run, "x" * 8001), "longer than the limit"),
        (lambda run: evolve.hint(run, "Use sk-0123456789abcdef."), "value of SOME_API_KEY"),
        (lambda run: evolve.hint(run, "x", hours=float("nan")), "--hours"),
        (lambda run: evolve.withdraw(run, 1), "not among the hints"),
        (lambda run: evolve.ban(run, 1), "seed cannot be banned"),
        (lambda run: evolve.ban(run, 10**30), "no program"),
        (lambda run: evolve.add(run, "missing.py"), "cannot be read"),
        (lambda run: evolve.add(run, source="def f(:"), "cannot be added"),
        (lambda run: evolve.add(run, source={"../x.py": ""}), "cannot be the name"),
        (lambda run: evolve.add(run, source=returns(2)), "same code as program 3"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(run, command, message, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    with pytest.raises(UsageError, match=message):
        command(run)
    assert not query(run, "SELECT * FROM steering") and not inbox.count(run)
