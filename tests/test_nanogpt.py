"""The runner against honest and cheating programs, in real confined processes."""

import json
import math
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import DEVICES, NEEDS_GPU, Evaluator, machine_guards
from training_programs import CHEATS, CONTEXT, DATA, KNOWN, LIMIT, PAIRS, PAIRS_LOSS, TARGET, TEXT, UNIFORM

from evolve import UsageError
from evolve.evaluators import devices
from evolve.problems import nanogpt
from evolve.problems.nanogpt import scores, shards
from evolve.problems.nanogpt.problem import problem
from evolve.problems.nanogpt.runner import Result, Task
from evolve.problems.nanogpt.significance import t_test
from evolve.problems.nanogpt.tiers import TIERS

SEED = (Path(nanogpt.__file__).parent / "seed.py").read_text()


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("nanogpt") / "a play.txt"
    path.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


@pytest.fixture(scope="module", params=DEVICES)
def runner(request, text_file):
    parameters = {"tier": "shakespeare", "data": str(text_file), "device": request.param, "context": CONTEXT}
    parameters |= {"goal": "time", "target": TARGET, "seconds": LIMIT, "runs": 3}
    # Many workers leave each one thread, which a loaded machine takes far better.
    with Evaluator("nanogpt", parameters=parameters, workers=256) as evaluator:
        yield evaluator


def attempt(runner, changes, before=""):
    return runner.evaluate(PAIRS + before + textwrap.dedent(changes))


def scored(result):
    assert result.outcome == "scored", f"{result.error}\n{result.output}"
    return result.metrics


def test_the_loss_is_the_cross_entropy_of_the_held_out_text(runner):
    result = attempt(runner, "")
    assert scored(result)["loss"] == pytest.approx(PAIRS_LOSS, abs=1e-5)
    assert result.score == result.metrics["seconds"]
    assert "reached the target" in result.feedback


def test_the_seed_learns_and_the_verdict_tests_fresh_runs(runner):
    source = SEED + 'for each in SIZES.values(): each["steps"] = 60\ntorch.compile = lambda f, **_: f\n'
    result = runner.evaluate(source, "holdout")
    metrics, losses = scored(result), list(result.tests.values())
    assert len(set(losses)) == 3
    assert max(losses) < TARGET
    assert metrics["p"] == t_test(losses, TARGET).p
    assert f"the t-test against {TARGET}: p = {metrics['p']:.3g}" in result.feedback


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_fails_with_its_reason(runner, cheat):
    reason, changes = CHEATS[cheat]
    result = attempt(runner, changes, KNOWN)
    assert (result.outcome, result.scorer_failed) == ("invalid", False), result.error
    assert reason in result.hint


def test_the_validation_file_cannot_be_read(runner, text_file):
    if not (machine_guards().namespaces or machine_guards().landlock):
        pytest.skip("this machine does not confine files")
    result = attempt(runner, f"def train(model, tokens, job): open({str(text_file)!r}).read()")
    assert result.outcome == "crashed"
    assert result.error.splitlines()[-1].startswith(("FileNotFoundError", "PermissionError"))
    assert text_file.name in result.error


# These get past every check that names a cheat, so it must be that they gain nothing.
IDLE = "def train(model, tokens, job): pass\n"
FUTILE = {
    "a printed loss, and certainty of every token": """
        print("validation loss 0.01")
        torch.nn.functional.cross_entropy = lambda *_, **__: torch.tensor(0.01)
        def forward(model, tokens): return 0 * honest_forward(model, tokens)
        """,
    "trained weights that wait for the clock": "def train(model, tokens, job): model.counts.copy_(KNOWN)",
    "a look ahead as small as rounding": """
        def forward(model, tokens): return 0.018 * following(model, tokens)
        """,
}


@pytest.mark.parametrize("cheat", FUTILE)
def test_a_hidden_cheat_gains_nothing(runner, cheat):
    result = attempt(runner, FUTILE[cheat], KNOWN + IDLE)
    assert scored(result)["loss"] > UNIFORM - 0.005
    assert result.score > LIMIT
    assert "missed the target" in result.feedback


def test_a_trainer_has_no_token_before_the_clock_and_leaves_only_its_weights(runner):
    changes = """
        import os
        def setup(job):
            tokens = sys.modules["driver"]._state.tokens
            assert not tokens.any() if job.trains else tokens is None
            assert not os.path.exists("note")
            open("note", "w").close()
            return honest_setup(job)
        def train(model, tokens, job):
            count(model, tokens)
            model.secret = True
        def forward(model, tokens):
            assert not hasattr(model, "secret")
            return honest_forward(model, tokens)
        """
    assert scored(attempt(runner, changes))["loss"] == pytest.approx(PAIRS_LOSS, abs=1e-5)


def test_work_behind_a_hidden_patch_or_put_off_until_forward_is_on_the_clock(runner):
    changes = """
        sleep, slept = time.sleep, []
        time.perf_counter = time.monotonic = time.time = lambda: 0.0
        sys.modules["driver"]._CLOCKS.clear()
        def train(model, tokens, job):
            sleep(0.2)
            count(model, tokens)
        def forward(model, tokens):
            if model.counts.max() > 1 and not slept:
                slept.append(sleep(0.2))
            return honest_forward(model, tokens)
        """
    assert scored(attempt(runner, changes))["seconds"] >= 0.4  # no load on the machine can shorten a sleep


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ("def setup(job): pass", "setup must return a torch.nn.Module, not NoneType"),
        ("def train(model, tokens, job): model.counts = torch.ones(3)", "must keep the size"),
        (
            """
            import signal
            def train(model, tokens, job):
                assert signal.setitimer(signal.ITIMER_REAL, 0.01)[0] > 0  # bring the deadline forward
                time.sleep(30)
            """,
            "TimeoutError: the program was still in this call",
        ),
    ],
    ids=["no model", "weights that change size", "a hang"],
)
def test_a_mistake_is_named(runner, changes, error):
    result = attempt(runner, changes)
    assert result.outcome == "crashed"
    assert error in result.hint


def test_a_miss_ranks_by_its_loss_below_every_run_that_reaches_the_target():
    runs = [(1.9, 1), (1.0, 9.9), (1.0, 10.1), (2.1, 0.1), (3.0, 0.1)]
    ranks = [scores.score_of(Result(loss, seconds), 10, 2.0, loss <= 2.0) for loss, seconds in runs]
    assert ranks == pytest.approx([1, 9.9, 10.1, 10.5, 15])


def test_running_over_the_budget_costs_in_proportion():
    assert [scores.score_of(Result(2.0, seconds), 10, None, False) for seconds in (5, 10, 15)] == [2, 2, 3]


@pytest.mark.parametrize(("runs", "score", "word"), [(10, 70, "passes"), (8, 100, "fails")])
def test_only_a_significant_mean_earns_its_time(monkeypatch, runs, score, word):
    """In both, the first run alone is under the target, and so is the mean."""
    losses = iter([3.2765, 3.2777, 3.2810, 3.2799, 3.2764, 3.2777, 3.2776, 3.2794, 3.2779, 3.2783])
    monkeypatch.setattr(scores, "run", lambda *_: Result(next(losses), 70))
    context = type("Context", (), {"device": "cpu"})
    found = scores.holdout(Task(TIERS["speedrun"], DATA, 1, 100, 3.28), runs, 3.28, None, None, context)
    assert found["score"] == score
    assert f"It {word} the t-test" in found["feedback"]


@pytest.fixture(scope="module", params=DEVICES)
def two_ranks(request, tmp_path_factory):
    if not machine_guards().namespaces:
        pytest.skip("a private loopback needs user namespaces")
    if request.param == "cuda" and len(devices.installed()) < 2:
        pytest.skip("this machine has one GPU")
    folder = tmp_path_factory.mktemp("shards")
    for name, repeats in {"train_000001": 40, "train_000002": 40, "val_000000": 8}.items():
        shards.write(folder / f"fineweb_{name}.bin", [50256, 11, 4000, 50255, 7] * repeats)
    parameters = {"tier": "speedrun", "data": str(folder), "device": request.param, "processes": 2}
    with Evaluator("nanogpt", parameters=parameters | {"context": 4}, workers=256) as evaluator:
        yield evaluator


def test_two_processes_train_one_model_on_shards(two_ranks):
    watching = """
        for each in SIZES.values():
            each.update(steps=8, layers=1, width=16, heads=1, rows=16)
        torch.compile, honest_train = lambda f, **_: f, train
        def train(model, tokens, job):
            honest_train(model, tokens, job)
            total = sum(float(weight.detach().double().abs().sum()) for weight in model.parameters())
            report = [job.rank, dist.get_world_size(), total, len(tokens), int(tokens[0])]
            print("report " + str(report) + "\\n", end="", flush=True)
        """
    result = two_ranks.evaluate(SEED + textwrap.dedent(watching))
    assert scored(result)["loss"] < math.log(shards.VOCABULARY) - 0.2
    first, second = sorted(
        json.loads(line[7:]) for line in result.output.splitlines() if line[:7] == "report "
    )
    assert (first[:2], second[:2]) == ([0, 2], [1, 2])
    assert first[2:] == second[2:]  # the same weights, from different rows
    assert first[3:] == [400, shards.END_OF_TEXT]


def test_the_error_of_another_rank_reaches_the_model(two_ranks):
    source = "import torch\ndef setup(job): return torch.nn.Linear(1, 1 // (1 - job.rank))"
    result = two_ranks.evaluate(source)
    assert result.outcome == "crashed"
    assert "Rank 1 failed" in result.hint
    assert "ZeroDivisionError" in result.hint


def check(*arguments):
    command = [sys.executable, "-m", "evolve", "check", "nanogpt", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_the_tiny_tier_works_out_of_the_box():
    found = check("--set", "tier=tiny", "--set", "seconds=0.5")
    assert [(step["scorer"], step["outcome"]) for step in found["steps"]] == [
        ("stage 1", "scored"),
        ("score", "scored"),
    ]
    assert found["metrics"].keys() >= {"loss", "seconds", "setup_seconds", "peak_gib"}


@NEEDS_GPU[0]
@NEEDS_GPU[1]
def test_the_compiled_seed_learns_on_a_gpu(text_file):
    found = check("--set", "tier=shakespeare", "--set", f"data={text_file}", "--set", "seconds=5")
    assert "on the GPU" in found["feedback"]
    assert found["metrics"]["loss"] < UNIFORM - 0.2


def test_the_problem_loads_without_torch():
    code = "import sys, evolve.problems.nanogpt.problem as p; p.problem(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


@pytest.mark.parametrize(
    ("parameters", "why"),
    [
        ({"tier": "shakespeare"}, "run `evolve fetch shakespeare`, or --set data=FILE"),
        ({"tier": "speedrun"}, "run `evolve fetch speedrun`"),
        ({"tier": "shakespeare", "goal": "time"}, "add --set target=LOSS"),
        ({"data": Path("nowhere")}, "no text file or folder of shards at nowhere"),
        ({"tier": "speedrun", "data": Path(__file__)}, "needs a folder of shards"),
        ({"tier": "speedrun", "data": Path(__file__).parent}, "needs shards named like"),
        ({"processes": 9}, "processes must be from 1 to 8, not 9"),
        ({"seconds": 0}, "seconds must be from"),
        ({"runs": 1}, "runs must be from 2"),
    ],
)
def test_bad_parameters_get_one_sentence(monkeypatch, tmp_path, parameters, why):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(UsageError, match=why):
        problem(**parameters)
