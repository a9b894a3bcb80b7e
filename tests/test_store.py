import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from campaigns import query, script, write
from hypothesis import given, settings
from hypothesis import strategies as st

import evolve
from evolve.core.records import Choice, Evaluation, Prompt, Reply
from evolve.store import Store, agent_work, ideas
from evolve.store.schema import FORMAT


@pytest.fixture
def stored(tmp_path, request):
    dump = Path(__file__).parent / f"data/format-{getattr(request, 'param', FORMAT)}.sql"
    with closing(sqlite3.connect(tmp_path / "campaign.db")) as db:
        db.executescript(dump.read_text())
    return tmp_path


@pytest.mark.parametrize("stored", range(1, FORMAT + 1), indirect=True)
def test_a_campaign_of_each_format_opens_whole(stored):
    campaign = evolve.load(stored)
    summary, attempts = campaign.summary(), campaign.attempts()
    assert [attempt.outcome for attempt in attempts] == [
        "scored",
        "crashed",
        "filtered",
        "bad_edit",
        "scored",
        "duplicate",
    ]
    assert all(attempt.prompt and attempt.reply for attempt in attempts)
    assert [round(program.score) for program in campaign.lineage()] == [0, 1, 2]
    assert (summary["gain"]["mean"], summary["best"]["holdout"]) == pytest.approx((2, 2), abs=0.05)
    with Store.open(stored) as store:  # which applies any migrations
        assert [agent_work.filled_in(store, attempt) for attempt in store.attempts()] == attempts
    assert query(stored, "PRAGMA user_version") == [FORMAT]
    assert query(stored, "PRAGMA foreign_key_check") == []


def test_attempts_with_none_or_several_parents_and_programs_of_several_files(stored):
    files = {"program.py": "import other\n", "other.py": "x = 1\n"}
    with Store.open(stored) as store:
        store.begin_launch("test", {}, {}, 0)
        for number, parents in ((7, ()), (8, (3, 1))):
            store.begin_attempt(number, Choice(0, parents), "new", None)
            program = store.add_program(files, "a fingerprint", number)
            store.end_attempt(number, Evaluation("crashed"))
    draft, cross = evolve.load(stored).attempts()[-2:]
    assert (draft.parent, draft.parents, cross.parent, cross.parents) == (None, (), 3, (3, 1))
    assert draft.program == cross.program == program
    assert [found.files for found in evolve.load(stored).lineage(program)] == [files]


def test_a_campaign_that_fails_to_be_made_does_not_exist(tmp_path):
    with pytest.raises(ZeroDivisionError), Store.create(tmp_path) as store:
        store.set_facts(half=1 / 0)
    assert not (tmp_path / "campaign.db").exists()
    with Store.create(tmp_path) as store:  # and its leftovers are no obstacle
        store.set_facts(whole=1)
    assert query(tmp_path, "SELECT key FROM campaign") == ["whole"]


def test_a_reply_that_found_the_disk_full_is_not_abandoned_once_there_is_room_again(stored):
    with Store.open(stored) as store:
        store.begin_launch("test", {}, {}, 0)
        store.reserve_room()
        store.begin_attempt(7, Choice(0, (1,)), "diff", "model")
        call = store.begin_call(7, "propose", "model", Prompt("system", "user"))
        store.db.execute("PRAGMA max_page_count = 1")  # which stops at its present size
        with pytest.raises(evolve.Fault, match="disk has room"):
            store.add_reply(call, Reply("x" * 100_000))
        store.abandon_lost()
    with Store.open(stored) as store:
        assert [ticket.reply.text for ticket in store.abandon_lost()] == ["x" * 100_000]


@given(st.lists(st.sampled_from(["```", "````", "```python", "x = 1", "", "é"])).map("\n".join))
@settings(max_examples=60)
def test_a_prompt_comes_back_whole_from_its_pieces(open_store, user):
    call = open_store.begin_call(None, "summarise", "model", Prompt("system", user))
    assert open_store.one("SELECT user FROM prompts WHERE call = ?", call) == user


@pytest.fixture(scope="module")
def open_store(tmp_path_factory):
    with Store.create(tmp_path_factory.mktemp("store")) as store:
        yield store


def test_a_program_that_prompts_quote_is_stored_once(tmp_path):
    seed = "def f():\n    return 0.0\n\n\nPADDING = 'a needle'\n"
    evolve.run(
        write(tmp_path, seed=seed), model=script(), attempts=6, policy="sampling", out=tmp_path / "run"
    )
    assert all(seed in attempt.prompt for attempt in evolve.load(tmp_path / "run").attempts())
    assert query(tmp_path / "run", "SELECT count(*) FROM texts WHERE instr(text, ?)", seed) == [1]


@pytest.mark.parametrize("stored", range(1, FORMAT + 1), indirect=True)
def test_the_totals_are_those_of_the_rows(stored):
    summary = evolve.load(stored).summary()
    assert summary["cost"]["evaluations"] == query(stored, "SELECT count(*) FROM evaluations")[0]
    assert summary["cost"]["input_tokens"] == query(stored, "SELECT sum(input_tokens) FROM calls")[0]
    assert [sum(arm[key] for arm in summary["arms"]) for key in ("attempts", "improved")] == [6, 2]


def test_an_agents_work_is_read_from_a_stored_campaign(stored):
    with Store.open(stored) as store:
        [trial] = agent_work.trials(store, 5)
        assert (trial.outcome, trial.score, trial.is_child, trial.seconds) == ("scored", 1.5, False, 0.25)
        assert "return 1.5" in agent_work.trial_files(store, trial.id)["program.py"]
        assert [entry.kind for entry in agent_work.transcript(store, 5)] == ["tool", "result"]
        assert agent_work.account(store, 5) == "Larger numbers helped."


def test_a_hint_and_an_idea_are_read_from_a_stored_campaign(stored):
    assert [(hint["text"], hint["hours"]) for hint in evolve.hints(stored)] == [("Try larger numbers.", 0.5)]
    with Store.open(stored) as store:
        [idea] = ideas.every(store)
        assert (idea.title, [each.attempt for each in ideas.tries(store, idea.id)]) == (
            "Larger numbers",
            [1, 5],
        )
