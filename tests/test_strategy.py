"""Notes by default, and the ideas that a stall brings."""

import asyncio
import itertools
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from campaigns import query
from hypothesis import given, settings
from hypothesis import strategies as st
from provider import returning
from test_proposer import Campaigns

from evolve.core.records import Reply
from evolve.models import Scripted
from evolve.prompts.reviews import LONGEST_TITLE, MOST_APPROACHES, approaches_in, notes_in
from evolve.search.steering import helm
from evolve.search.steering.warm_start import WarmStart
from evolve.store import Store, ideas, inbox, steering

REVIEW = """Small steps no longer help.

## Approaches

APPROACH: Valley
Go down first.

APPROACH: Dead end
It leads nowhere.

APPROACH: Broken
It cannot run.
"""


@pytest.fixture
def campaigns(tmp_path, monkeypatch):
    return Campaigns(tmp_path, monkeypatch)


class Stuck(Scripted):
    """Its small steps never pass 10. The approach "Valley" starts far lower, and gains 3 with each step."""

    def __init__(self, review=REVIEW):
        super().__init__(self.answer)
        self.review = review
        self.requests = []

    async def answer(self, prompt, seed):
        await asyncio.sleep(0)
        if "# Your notes" in prompt.user:
            self.requests.append(prompt.user)
            return self.review if "APPROACH" in prompt.user else "Keep going."
        request = prompt.user.rpartition("\n# Your ")[2]
        if "Valley" in request:
            score = 1 if "has stalled" in request else float(re.findall(r"Score: (\S+)", prompt.user)[-1]) + 3
        else:
            score = 2 if "Dead end" in request else "absent" if "Broken" in request else 10
        return returning(f"{score} + 0 * {seed}")


def stored_ideas(campaign):
    with campaign.reading() as reader:
        return [
            (idea.title, idea.outcome, [one.score for one in ideas.tries(reader, idea.id)])
            for idea in ideas.every(reader)
        ]


JUDGED = [
    ("Valley", "improved", [1, 4, 7, 10, 13]),
    ("Dead end", "no better", [2, 2, 2]),
    ("Broken", "failed", [None] * 3),
]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_an_idea_that_starts_behind_gets_the_attempts_to_win(campaigns, concurrency):
    campaign = campaigns.run(Stuck(), policy="islands", attempts=34, concurrency=concurrency)
    assert stored_ideas(campaign)[:3] == JUDGED
    assert campaign.best.score == 13
    prompts = [attempt.prompt for attempt in campaign.attempts()]
    assert any("- Dead end: no better, at 2\n" in prompt for prompt in prompts)
    assert any(re.search(r"(?s)It failed.*NameError.*Mend the cause.*Broken", prompt) for prompt in prompts)
    assert "```text\nSmall steps no longer help.\n```" in prompts[-1]
    summary = campaign.summary()["ideas"]
    assert [(idea["title"], idea["score"], len(idea["attempts"])) for idea in summary[:2]] == [
        ("Valley", 13, 5),
        ("Dead end", 2, 3),
    ]


def test_a_resume_goes_on_with_the_ideas_even_if_a_kill_came_before_they_were_stored(campaigns):
    model = Stuck()
    campaigns.run(model, policy="islands", attempts=9, notes_every=9, source="def f():\n    return 10\n")
    with closing(sqlite3.connect(campaigns.path / "campaign.db")) as db, db:
        assert db.execute("DELETE FROM ideas").rowcount == 3
    campaigns.resume(attempts=13, notes_every=100)
    assert stored_ideas(campaigns.resume(attempts=26, notes_every=100)) == JUDGED
    assert len(model.requests) == 1


def test_ideas_that_keep_losing_are_asked_for_ever_less_often_and_the_model_is_told_of_them(campaigns):
    model = Stuck("Notes.\nAPPROACH: Dead end\nIt leads nowhere.")
    campaigns.run(model, policy="islands", attempts=100)
    first, second, third = query(campaigns.path, "SELECT after FROM ideas")
    assert 16 < second - first < 32 < third - second
    assert "- Dead end: no better, at 2\n" in model.requests[-1]


def test_a_ban_drops_the_ideas_that_wait_and_hides_what_rests_on_the_banned_program(campaigns):
    campaign = campaigns.run(Stuck(), policy="islands", operators="diff", attempts=20)
    with Store.open(campaigns.path) as store:
        assert [idea.title for idea in ideas.judged(store)] == ["Dead end", "Broken"]
        store.db.execute("UPDATE programs SET banned = 1 WHERE score = 2")
        steering.mark_upheaval(store)
        assert [idea.title for idea in ideas.judged(store)] == ["Broken"]
    campaign = campaigns.resume(attempts=22)
    assert stored_ideas(campaign)[0][:2] == ("Valley", "dropped")


@pytest.mark.parametrize(("given", "requests"), [({"policy": "greedy"}, 1), ({"notes_every": 0}, 0)])
def test_another_policy_or_no_notes_means_no_ideas(campaigns, given, requests):
    model = Stuck()
    assert stored_ideas(campaigns.run(model, attempts=30, **{"policy": "islands"} | given)) == []
    assert len(model.requests) == requests


def test_no_notes_are_bought_once_the_search_has_been_told_to_pause(campaigns, monkeypatch):
    monkeypatch.setattr(helm, "POLL_SECONDS", 0.01)
    values = itertools.count(1)

    async def answer(prompt, seed):
        value = next(values)
        if value == 20:  # Notes are due after this reply.
            inbox.send(campaigns.path, inbox.Command("pause"))
            while inbox.count(campaigns.path):
                await asyncio.sleep(0.01)
        return returning(value)

    campaigns.run(Scripted(answer), policy="islands", attempts=43)
    assert query(campaigns.path, "SELECT purpose FROM calls") == ["propose"] * 20


def test_a_search_that_gains_gets_notes_and_no_ideas_and_its_last_attempts_get_neither(campaigns):
    values = itertools.count(1)
    model = Scripted(lambda prompt, _: "Good." if "Your notes" in prompt.user else returning(next(values)))
    campaign = campaigns.run(model, policy="islands", attempts=43)
    assert query(campaigns.path, "SELECT attempt FROM calls WHERE purpose = 'summarise'") == [20]
    assert "APPROACH" not in "".join(query(campaigns.path, "SELECT user FROM prompts"))
    assert "Good." in campaign.attempts()[-1].prompt


class Billed(Stuck):
    """Its bills follow its tokens, and its notes are five times as long as its proposals."""

    free = False

    async def complete(self, prompt, seed):
        read = len(prompt.system + prompt.user) // 4
        written = 600 if "Your notes" in prompt.user else 120
        text = (await super().complete(prompt, seed)).text
        return Reply(text, "stop", read, written, cost_usd=(read + 5 * written) / 1e6)


def test_notes_and_ideas_stay_within_a_tenth_of_the_spend_at_any_budget(campaigns):
    shares = []
    for attempts in range(20, 101, 20):
        if shares:
            campaigns.resume(attempts=attempts)
        else:
            campaigns.run(Billed(), policy="islands", attempts=attempts)
        sql = "SELECT total(cost_usd * (purpose = 'summarise')) / total(cost_usd) FROM calls"
        shares += query(campaigns.path, sql)
    assert 0.05 < max(shares) <= 0.1


@pytest.mark.parametrize(
    "heading",
    ["APPROACH: {}", "**APPROACH: {}**", "### APPROACH 2: {}", "2. **APPROACH:** {}", "APPROACH 1 \u2013 {}"],
)
def test_approaches_are_found_however_a_model_dresses_them(heading):
    reply = "<think>\nAPPROACH: no\n</think>\nApproach: notes.\n\n---\n"
    reply += f"{heading.format('Use LFU')}\nCount uses.\n"
    assert approaches_in(reply) == [("Use LFU", "Count uses.")]
    assert notes_in(reply) == "Approach: notes."


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.sampled_from(["APPROACH:", "**", "\n", " ", "#", "word " * 30]) | st.text(max_size=3)))
def test_any_reply_gives_a_few_approaches_with_short_titles(parts):
    approaches = approaches_in("".join(parts))
    assert len(approaches) <= MOST_APPROACHES
    assert all(0 < len(title) <= LONGEST_TITLE and "\n" not in title and text for title, text in approaches)


def test_a_warm_start_tells_the_model_what_came_of_the_earlier_ideas(campaigns):
    earlier = campaigns.run(Stuck(), policy="islands", attempts=26)
    carried = WarmStart.read(earlier.path, earlier.seed.files)
    campaigns.run(Stuck(), name="later", policy="islands", attempts=0)
    with Store.open(campaigns.path) as store:
        replace(carried, bundles=[]).store_in(store, islands=2)
    [attempt] = campaigns.resume(attempts=1).attempts()
    assert "- Valley: improved in an earlier search\n" in attempt.prompt
    assert "APPROACH" not in attempt.prompt
