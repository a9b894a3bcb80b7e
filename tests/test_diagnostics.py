"""What a prompt says of how programs did, and what it must not say."""

import itertools
import re
from dataclasses import replace
from random import Random

import pytest
from provider import returning
from test_prompts import SPEC, program, write
from test_proposer import Campaigns

import evolve
from evolve.core.records import MAIN, Evaluation, Machine
from evolve.models import Scripted
from evolve.prompts import Prompter
from evolve.prompts.results import largest_moves, show_tests
from evolve.prompts.trials import LONGEST_CHANGE, describe_change

CODE = "```python\ndef f():\n    return 2\n```"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Use LFU with history.\n{CODE}", "Use LFU with history."),
        (f"Sure! Use LFU. Here is the improved code:\n\n{CODE}", "Use LFU."),
        (f"## Approach\n\n**Use LFU**, as follows:\nprogram.py\n{CODE}", "Use LFU, as follows"),
        (f"Here's the new version:\n{CODE}\n\nIt uses LFU.\nThat helps.", "It uses LFU. That helps."),
        ("Use LFU.\n*** Begin Patch\n*** Update File: program.py", "Use LFU."),
        ("Use LFU.\n--- a/program.py\n+++ b/program.py", "Use LFU."),
        (f"Here is the code:\n{CODE}", "wrote `return 2`"),
        (None, "wrote `return 2`"),
    ],
)
def test_a_change_is_told_in_the_models_own_words_if_it_gave_any(reply, expected):
    assert (
        describe_change(reply, lambda: ("def f():\n    return 1\n", "def f():\n    return 2\n")) == expected
    )


def test_a_long_reason_ends_with_a_whole_sentence():
    change = describe_change("This sentence has six words, too. " * 20 + f"\n{CODE}", None)
    assert change.endswith("too.")
    assert LONGEST_CHANGE / 2 < len(change) <= LONGEST_CHANGE


def test_the_worst_tests_come_first_and_the_rest_are_summed_up():
    assert show_tests({"a": 2, "b": None, "c": 1}, 1) == "b = unknown, c = 1, a = 2"
    assert show_tests({"a": 2, "c": 1}, -1) == "a = 2, c = 1"
    many = show_tests({f"t{n}": min(n, 30) for n in range(500)}, 1)
    assert many.startswith("t0 = 0, t1 = 1, ")
    assert many.endswith("t19 = 19, and 480 more from 20 to 30")
    before = {"a": 1, "b": 100, "c": 5, "d": 1}
    assert largest_moves(before, {"a": 0, "b": 150, "c": 5.1, "d": 1, "e": 3}) == "a 1 to 0, b 100 to 150"


def test_the_system_message_gives_the_aims_and_the_means():
    machine = Machine(4, 2**32, "3.12", ["numpy 2.1"], ["cc"])
    spec = replace(SPEC, best_known=2.635983084918, objectives={"size": -1, "speed": 1}, machine=machine)
    system = Prompter(spec).system_message(small=False)
    assert "The best known score is 2.635983084918." in system
    assert "size (lower is better), speed (higher is better).\n" in system
    assert "4 cores and 4 GiB of memory. Python is 3.12, with numpy 2.1. Compilers: cc." in system
    assert "cores" not in Prompter(replace(spec, files={"seed.md": "Hello."})).system_message(small=False)


def test_an_example_that_is_nearly_the_parent_is_shown_as_its_difference():
    source = "".join(f"value_{n} = {n}\n" for n in range(50))
    examples = [program(1, source.replace("= 25", "= -1")), program(2, "other = 1\n")]
    prompt = write(Prompter(SPEC), "diff", program(3, source), examples, [], Random(0)).user
    assert "@@\n value_23 = 23\n value_24 = 24\n-value_25 = 25\n+value_25 = -1\n value_26 = 26\n" in prompt
    assert prompt.count("value_40") == 1
    assert "```python\nother = 1\n```" in prompt


class Reporting:
    """The program's function returns the fields of its own evaluation."""

    def __init__(self):
        self.scorers = {"score": None}

    async def evaluate(self, files, scorer, stream, **options):
        exec(files[MAIN], names := {})
        value = names["f"]()
        return Evaluation("scored", **value) if isinstance(value, dict) else Evaluation("scored", value)


@pytest.fixture
def prompts_after(tmp_path, monkeypatch):
    def run(*replies, **given):
        campaigns = Campaigns(tmp_path, monkeypatch)
        campaigns.evaluator = Reporting()
        answers = itertools.chain(replies, [returning(-99)])
        model = Scripted(lambda prompt, seed: next(answers))
        campaign = campaigns.run(model, operators="diff", attempts=len(replies) + 1, **given)
        return [attempt.prompt for attempt in campaign.attempts()]

    return run


def test_a_prompt_shows_the_tests_and_says_which_children_behaved_alike(prompts_after):
    first = {"score": 2, "tests": {"easy": 2, "scan": 0}, "seconds": 30}
    worse = {"score": 1, "tests": {"easy": 1, "scan": 0}}
    replies = [returning(fields) for fields in (first, worse, worse | {"seconds": 1}, first | {"seconds": 1})]
    prompts = prompts_after(*replies, returning(first | {"score": 3}))
    assert "better, at 3\n" in prompts[5]
    assert "Tests, the worst first: scan = 0, easy = 2\nIt took 30 s, which is 50% of the time" in prompts[1]
    assert "worse, at 1; easy 2 to 1\n" in prompts[2]
    assert "Alike" not in prompts[2]
    assert "worse, at 1, alike\n" in prompts[3]
    assert "no change, at 2, alike\n" in prompts[4]
    assert "the same result on every test" in prompts[4]


def test_an_error_that_the_scorer_caught_reaches_the_next_prompt(prompts_after):
    caught = {"score": 1, "feedback": "Workload 2 raised KeyError: 'due'"}
    ordinary = {"score": 2, "feedback": "It was a little slow."}
    prompt = prompts_after(returning(5), returning(caught), returning(ordinary))[-1]
    failures = prompt.partition("# Recent attempts that failed")[2]
    assert "scored 1:\n\n```text\nWorkload 2 raised KeyError: 'due'" in failures
    assert "a little slow" not in failures


def test_a_prompt_tells_what_another_island_tried(prompts_after, tmp_path):
    (tmp_path / "apart.py").write_text(
        "from evolve.islands import Policy\n"
        "class Apart(Policy):\n"
        "    islands = 2\n"
        "    def choose(self, attempt, rng):\n"
        "        return self.breed(attempt, island=0) if attempt < 3 else self.breed(1, island=1)\n"
    )
    replies = [returning(1), f"Use LFU with history.\n{returning(5)}"]
    prompt = prompts_after(*replies, policy=f"{tmp_path}/apart.py:Apart")[-1]
    assert "- Use LFU with history. (diff, on another island): better, at 5\n" in prompt
    assert "take another way" in prompt


PROBLEM = """
from evolve import Problem

def score(candidate, rng, context):
    print("the scorer's secret")
    context.start("print('the reference' + ' solution')")
    context.command("echo the expected output")
    return candidate.f()

problem = Problem("Make f large.", seed="seed.py", score=score)
"""


def test_a_prompt_has_what_the_program_printed_and_what_it_can_really_use(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM)
    (tmp_path / "seed.py").write_text("def f():\n    print('gap', 6 * 7)\n    return 0\n")

    def use_all(prompt, seed):
        compilers = re.search(r"Compilers: (.*?)\. ", prompt.system)
        assert "numpy" in prompt.system
        names = compilers[1].split(", ") if compilers else []
        return f"```python\nimport numpy, shutil\ndef f():\n    return all(map(shutil.which, {names}))\n```"

    campaign = evolve.run(tmp_path, model=Scripted(use_all), attempts=1, out=tmp_path / "run", quiet=True)
    [attempt] = campaign.attempts()
    assert "It printed:\n\n```text\ngap 42\n```" in attempt.prompt
    assert not re.search("secret|reference|expected", attempt.prompt)
    assert attempt.score == 1


EVALUATOR = """
import runpy, traceback
from openevolve.evaluation_result import EvaluationResult

def evaluate(path):
    print("the expected answer")
    try:
        return {"combined_score": runpy.run_path(path)["f"]()}
    except Exception:
        return EvaluationResult({"combined_score": 0.0}, {"stderr": traceback.format_exc()})
"""


def test_an_error_in_a_peers_artifact_is_a_failure_and_its_evaluators_output_stays_hidden(tmp_path):
    (tmp_path / "evaluator.py").write_text(EVALUATOR)
    (tmp_path / "initial_program.py").write_text("def f():\n    return -1\n")
    replies = iter([returning("absent"), returning(1)])
    model = Scripted(lambda prompt, seed: next(replies))
    options = {"attempts": 2, "concurrency": 1, "out": tmp_path / "run", "quiet": True}
    first, second = evolve.run(tmp_path, model=model, **options).attempts()
    assert first.outcome == "invalid"
    assert "NameError: name 'absent'" in second.prompt
    assert "expected answer" not in second.prompt
