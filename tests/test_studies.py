"""revalidate, horizon and ablate."""

import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from campaigns import as_json, command, interruptible, query, script, until, write
from provider import Provider, reply, returning
from pytest import approx

import evolve
from evolve.edits.changes import Difference
from evolve.models import Scripted

ONE = {"concurrency": 1, "workers": 1}
HUNDRED = "def f():\n    return 100.0\n"


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    """The campaign of the worked example: $10,000, for 0.4% at $200, 0.8% at $900, and so on."""
    folder = tmp_path_factory.mktemp("worked")
    steps = [(99.6, 200), (99.2, 700), (98.7, 1700), (98.5, 5400), (101, 2000)]

    def answer(request):
        score, dollars = steps[request.number - 1]
        return reply(returning(score), tokens=(dollars, 0))

    with Provider(answer) as provider:
        problem = write(folder / "problem", options="minimize=True", seed=HUNDRED)
        return evolve.run(problem, out=folder / "run", attempts=5, **provider.settings, **ONE)


def test_the_worked_horizon_from_a_real_campaign(worked):
    flags = ["--price", "1000000,0", "--compute-price", 0, "--wage", 130, "--human-rate", 2500]
    first, second = as_json("horizon", worked.path, worked.path, *flags)
    assert first == second
    assert (first["horizon"], first["cost_saving"], first["hours"]) == approx((3250, 1100, 25))
    assert [row["horizon"] for row in first["rates"]] == approx([3250])
    assert first["return_per_doubling"][-1]["gain"] == approx(0.2)
    assert "at least $15,000" in command("horizon", worked.path, *flags, "--human-rate", 10_000).stdout
    assert worked.horizon(2500, price=(1e6, 0), mergeable=0.5)["horizon"] == approx(1000)


def test_there_is_no_horizon_without_a_rate(worked):
    found = worked.horizon(price=(1e6, 0), compute_price=0)
    assert [found[key] for key in ("human_rate", "horizon", "cost_saving", "rates")] == [None, None, None, []]
    assert found["gain_percent"] == approx(1.5)
    printed = command("horizon", worked.path, "--price", "1000000,0").stdout
    assert "Gain: 1.5% for $10,000" in printed
    assert "add --human-rate" in printed
    assert "cost saving" not in printed


def test_an_unknown_price_is_said(worked):
    assert worked.horizon(2500)["horizon"] is None
    assert "--price" in worked.horizon()["notes"][0]
    assert "only tokens are counted" in worked.horizon(price=(1, 1))["notes"][0]
    assert "--compute-price" in command("horizon", worked.path, "--price", "0,0").stdout


def test_a_seed_that_scores_zero_has_no_percentage(tmp_path):
    campaign = evolve.run(
        write(tmp_path / "p"), out=tmp_path / "run", model=script(), attempts=1, compute_price=1
    )
    assert campaign.horizon(2500)["horizon"] is None
    assert "percentage makes no sense" in campaign.horizon()["notes"][0]


NOISY = """
    def score(candidate, rng):
        while os.path.exists(Path(__file__).parent / "slow") and rng.random() < 0.9:
            time.sleep(0.01)
        return candidate.f() + rng.normal(0, 0.3)
"""


def test_revalidation_can_be_interrupted_and_feeds_the_horizon(tmp_path):
    problem, run = write(tmp_path / "problem", NOISY, "noisy=True", HUNDRED), tmp_path / "run"
    values = [105, *range(50, 90), 110]
    campaign = evolve.run(
        problem, out=run, model=script(*values), attempts=42, compute_price=1, confirmations=3, **ONE
    )
    before = campaign.summary()
    assert "evolve revalidate" in campaign.horizon()["notes"][0]

    def taken():
        return query(run, "SELECT id FROM evaluations WHERE purpose = 'revalidate' ORDER BY id")

    (problem / "slow").touch()
    flags = ["revalidate", run, "--repeats", 10, "--slice", 1000]
    with interruptible(*flags) as study:
        until(lambda: len(taken()) >= 3)
        study.send_signal(signal.SIGINT)
        assert study.wait(60) == 130
    early = taken()
    assert campaign.horizon(2500)["horizon"] is None
    (problem / "slow").unlink()
    rows = as_json(*flags)["programs"]
    assert [round(row["revalidated"]["mean"]) for row in rows] == [
        100,
        105,
        110,
    ]  # the claims are the top three
    assert len(early) < len(taken()) == 30
    assert taken()[: len(early)] == early
    found = campaign.horizon(2500)
    assert found["gain_band"][0] < found["gain_percent"] == approx(10, abs=0.5)
    assert found["horizon_band"][0] < found["horizon"] < found["horizon_band"][1]
    assert {key: campaign.summary()[key] for key in ("best", "cost")} == {
        key: before[key] for key in ("best", "cost")
    }
    # Real costs follow the clock, and on a busy machine one slow evaluation can fill several slices.
    with closing(sqlite3.connect(run / "campaign.db")) as db, db:
        db.execute("UPDATE evaluations SET cost_usd = (purpose = 'search')")
    assert len(evolve.revalidate(run, repeats=2)["programs"]) > 20  # ten slices, and three from each


BEFORE = """\
def f():
    a = 1
    b = 1
    unused = 1
    harm = 0
    return a + b - harm
"""
AFTER = """\
def helper():
    return 5


def idle():
    return 0


def f():
    a = helper()
    b = 2
    unused = idle()
    harm = 0.5
    return a + b - harm
"""


@pytest.mark.parametrize("noise", [0, 0.01])
def test_ablation_prices_each_change_and_keeps_those_that_matter(tmp_path, noise):
    code = f"def score(candidate, rng): return candidate.f() + rng.normal(0, {noise})"
    problem, model = (
        write(tmp_path / "problem", code, f"noisy={noise > 0}", BEFORE),
        Scripted(lambda *_: AFTER),
    )
    campaign = evolve.run(problem, out=tmp_path / "run", model=model, attempts=1, confirmations=3, **ONE)
    found = as_json("ablate", campaign.path, *(["--repeats", 6] if noise else []))
    worth = [change["worth"] and round(change["worth"]["mean"], 1) for change in found["changes"]]
    assert worth == [None, None, 4, 1, 0, -0.5]
    assert [change["kept"] for change in found["changes"]] == [True, False, True, True, False, False]
    assert found["smallest"]["gain"]["mean"] == approx(5, abs=0.05)
    (problem / "program.py").write_text(BEFORE)
    subprocess.run(["git", "apply", found["smallest"]["path"]], cwd=problem, check=True)
    assert (problem / "program.py").read_text() == (campaign.path / "ablation/program.py").read_text()
    if not noise:
        assert (
            "With 2 of its 6 changes the gain is 4" in command("ablate", campaign.path, "--keep", 0.8).stdout
        )
    assert campaign.best.source == AFTER


def test_noise_that_hides_a_loss_is_no_reason_to_drop_a_change(tmp_path):
    old, new = ("def f():\n    return sum([\n" + f"        {n},\n" * 4 + "    ])\n" for n in (0, 1))
    code = "def score(candidate, rng): return candidate.f() + rng.normal(0, 1.5)"
    problem, model = write(tmp_path / "problem", code, "noisy=True", old), Scripted(lambda *_: new)
    campaign = evolve.run(problem, out=tmp_path / "run", model=model, attempts=1, confirmations=3, **ONE)
    assert [change["kept"] for change in evolve.ablate(campaign, repeats=8)["changes"]] == [True] * 4


def test_a_variant_must_pass_the_stages_too(tmp_path):
    options = "stages=[Stage(lambda c, rng: c.g() - c.f(), threshold=0)]"
    old, new = (f"def f():\n    return {n}\ndef g():\n    return {n}\n" for n in (1, 2))
    campaign = evolve.run(
        write(tmp_path / "p", options=options, seed=old),
        out=tmp_path / "run",
        model=Scripted(lambda *_: new),
        attempts=1,
    )
    assert evolve.ablate(campaign)["smallest"]["source"] == new


def test_all_changes_give_the_winner_and_none_the_seed():
    for old, new in [(BEFORE, AFTER), (AFTER, BEFORE)]:
        difference = Difference(old, new)
        assert (difference.with_only([]), difference.with_only(difference.changes)) == (old, new)
