"""Where steering meets the budgets, the Pareto front, the notes, the ideas and the task model's replies."""

import pytest
from campaigns import SEED, query, script, write
from inprocess import InProcess, resume_in_process, run_in_process
from test_asking import OPTIONS, asked, echo
from test_spending import Metered

import evolve
from evolve.analysis import pareto
from evolve.core.records import Prompt, Reply
from evolve.core.surveys import DOES_NOT_WORK
from evolve.search.steering.warm_start import WarmStart
from evolve.store import Store, ideas, recent

TUNABLE = "def f():\n    return 1.5 + 2.5 * 0.5\n"
EXACT = InProcess(score=lambda names, rng: names["f"]())


def noisy_score(names, rng):
    return names["f"]() + rng.normal(0, 0.01)


def evaluations(run):
    return len(query(run, "SELECT id FROM evaluations"))


def with_added(run, evaluator, *values, **settings):
    """A campaign whose seed returns the first value, and whose programs 2, 3 and so on return the others."""
    seed, *others = (SEED.replace("0.0", repr(value)) for value in values)
    campaign = run_in_process(run, seed, evaluator, noisy=False, attempts=0, operators="tune", **settings)
    for source in others:
        evolve.add(run, source=source, wait=False)
    resume_in_process(run, evaluator)
    return campaign


def test_steering_a_campaign_that_has_used_its_budget_does_not_pass_it(tmp_path):
    evaluator = InProcess(score=noisy_score, holdout=noisy_score)
    limits = {"max_evaluations": 60, "confirmations": 4, "operators": "tune"}
    campaign = run_in_process(tmp_path, TUNABLE, evaluator, **limits)
    winner, gain, used = campaign.best.id, campaign.gain, evaluations(tmp_path)

    evolve.add(tmp_path, source=TUNABLE.replace("1.5", "-9"), wait=False)
    resume_in_process(tmp_path, evaluator)
    assert (evaluations(tmp_path), campaign.gain) == (used, gain)

    evolve.ban(tmp_path, winner)
    resume_in_process(tmp_path, evaluator)
    assert evaluations(tmp_path) <= 60 and campaign.gain is None
    evolve.unban(tmp_path, winner)
    assert (campaign.best.id, campaign.gain) == (winner, gain)

    evolve.ban(tmp_path, winner)
    resume_in_process(tmp_path, evaluator, max_evaluations=100, attempts=campaign.summary()["attempts"])
    assert campaign.gain.n == 4 and campaign.best.holdout and evaluations(tmp_path) <= 100


def test_a_winner_is_confirmed_again_if_its_ban_is_undone_while_another_was_being_confirmed(tmp_path):
    evaluator = InProcess(score=noisy_score)
    campaign = run_in_process(tmp_path, TUNABLE, evaluator, attempts=8, confirmations=3, operators="tune")
    winner = campaign.best.id
    evolve.ban(tmp_path, winner)
    with Store.open(tmp_path) as store:  # This is how far a launch had got when it was killed.
        store.discard_other_confirmation(store.current_round(), store.best())
    evolve.unban(tmp_path, winner)
    resume_in_process(tmp_path, evaluator)
    assert (campaign.best.id, campaign.gain.n) == (winner, 3)


def test_a_ban_brings_back_the_front_that_the_banned_program_had_pushed_out(tmp_path):
    evaluator = InProcess(score=lambda names, rng: dict(zip(("score", "speed"), names["f"](), strict=True)))
    points = [(0.0, 0.0), (1.0, 9.0), (5.0, 1.0), (4.0, 1.0), (3.0, 1.0), (99.0, 99.0), (6.0, 0.0)]
    with_added(tmp_path, evaluator, *points, objectives={"speed": 1}, islands=1, island_size=2)
    with evolve.load(tmp_path).reading() as reader:
        assert (0, 2) not in reader.members()
    evolve.ban(tmp_path, 6)
    resume_in_process(tmp_path, evaluator)
    with evolve.load(tmp_path).reading() as reader:
        assert {2, 3, 7} <= {program for _, program in reader.members()}


def test_a_rescoring_scores_the_whole_front_again_even_what_is_on_no_island(tmp_path, monkeypatch):
    code = """
        def score(candidate, rng):
            return {"score": 1 * candidate.f(), "speed": -candidate.f()}
    """
    options = 'objectives={"speed": "max"}'
    problem = write(tmp_path / "problem", code, options)
    # The first child leads throughout, and the others are on the front only for their speed.
    sizes = {"policy": "greedy", "islands": 1, "island_size": 2, "attempts": 5}
    run = evolve.run(problem, model=script(9, 8, 7, 6, 5), out=tmp_path / "run", **sizes, **OPTIONS)
    with run.reading() as reader:
        assert not {4, 5, 6} & {program for _, program in reader.members()}

    write(problem, code.replace("1 *", "2 *"), options)
    with monkeypatch.context() as patch:
        patch.setattr(pareto, "MOST_SHOWN", 2)  # A summary lists only a part of a large front.
        evolve.resume(run, model=script(), rescore=True, quiet=True)
    with run.reading() as reader:
        assert [program["score"] for program in pareto.front(reader)["programs"]] == [18, 16, 14, 12, 10, 0]


def test_a_ban_does_not_fall_back_on_a_seed_that_fails(tmp_path):
    evaluator = InProcess(score=lambda names, rng: names["f"]() or {"score": 0.0, DOES_NOT_WORK: 1})
    with_added(tmp_path, evaluator, 0, -5, 99)
    assert evolve.ban(tmp_path, 3)["best"] == 2


def test_notes_and_carried_ideas_from_before_a_ban_are_passed_over(tmp_path):
    with_added(tmp_path, EXACT, 0, 99)
    with Store.open(tmp_path) as store:
        ideas.add(store, "Claim 99", "It worked there.", ideas.CARRIED, outcome=ideas.IMPROVED)
        assert ideas.judged(store)
    evolve.ban(tmp_path, 2)
    with Store.open(tmp_path) as store:
        # The request was written before the ban, and had to wait for money or be sent again.
        call = store.begin_call(1, "summarise", "model", Prompt("", "The best program claims 99."))
        store.add_reply(call, Reply("Claim more.", "stop"))
        assert (recent.latest_notes(store), ideas.judged(store)) == (None, [])


def test_a_carried_program_is_put_on_an_island_that_the_new_campaign_has(tmp_path):
    """An idea's attempt goes to its parent's island, and a noisy search then looks that island up."""
    with_added(tmp_path, EXACT, 0)
    with Store.open(tmp_path) as store:
        WarmStart([(3, {"program.py": TUNABLE})], None, []).store_in(store, islands=2)
    assert query(tmp_path, "SELECT island FROM attempts") == [1]


def test_a_rescoring_buys_the_task_models_replies_again_only_if_it_sees_no_change(tmp_path):
    code = """
        def score(candidate, rng, context):
            context.ask.map([f"{candidate.f()} {number}" for number in range(20)])
            return 1 * candidate.f()
        def holdout(candidate, rng):
            return {"score": 0, "tests": {"one": 0, "two": 0}}
    """
    options = "holdout=holdout, holdout_decides=True"
    problem = write(tmp_path / "problem", code, options)
    task = echo()
    run = evolve.run(problem, model=script(), task_model=task, attempts=1, out=tmp_path / "run", **OPTIONS)
    with Store.open(run.path) as store:  # Twenty calls at the price of this proposal would pass the cap.
        call = store.begin_call(1, "propose", "scripted", Prompt("", ""))
        store.add_reply(call, Reply("", "stop", cost_usd=10.0))
    models = {"model": script(), "task_model": task, "max_cost": 100, "quiet": True}

    write(problem, code.replace("1 *", "2 *"), options)
    assert evolve.resume(run, rescore=True, **models).best.score == 2
    assert set(asked(task).values()) == {1}
    evolve.resume(run, rescore=True, **models)
    assert set(asked(task).values()) == {2}
    assert sum(query(run.path, "SELECT cost_usd FROM calls WHERE purpose = 'task'")) == pytest.approx(
        task.bill
    )


@pytest.mark.parametrize("change", ["seen", "unseen"])
def test_the_calls_of_a_rescoring_that_fails_on_the_seed_count_against_the_cap(change, tmp_path):
    code = """
        def score(candidate, rng, context):
            context.judge("Is it good?", metric=True)
            replies = context.ask.map([f"old {candidate.f()} {number}" for number in range(3)])
            assert "BROKEN" not in replies
            return candidate.f()
        def holdout(candidate, rng):
            return {"score": 0, "tests": {"one": 0, "two": 0}}
    """
    options = "holdout=holdout, holdout_decides=True"
    problem = write(tmp_path / "problem", code, options)
    reply = ["fine"]
    task = Metered("task", lambda prompt: reply[0], lambda prompt: 100, limit=300)
    judge = Metered("judge", lambda prompt: f"{prompt.opening} 5", lambda prompt: 10, limit=300)
    models = {"model": script(), "task_model": task, "judge": judge}
    run = evolve.run(problem, attempts=0, max_cost=100, out=tmp_path / "run", **models, **OPTIONS)

    reply[0] = "BROKEN"
    if change == "seen":
        write(problem, code.replace("old {", "new {"), options)
    for _ in range(2):
        with pytest.raises(evolve.Fault, match="as it was, but the calls count against --max-cost"):
            evolve.resume(run, rescore=True, quiet=True, **models)
    assert len(task.prompts) == (6 if change == "seen" else 9)
    assert len(judge.prompts) == 9
    bill = task.bill + judge.bill
    assert sum(query(run.path, "SELECT cost_usd FROM calls")) == pytest.approx(bill)

    write(problem, code, options)
    summary = evolve.resume(run, attempts=5, max_cost=bill, quiet=True, **models).summary()
    assert (summary["stop_reason"], task.bill + judge.bill) == ("cost", bill)
