"""Each built-in problem's version is tied to the scores of fixed programs and constructions.

If a figure here changes, then stored campaigns no longer compare with new ones. Raise `version=` in
that problem, and then enter the new version and figures below. The programs are ours, so they run here.
"""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from released import BUILT_IN, DATA, restore

import evolve
from evolve import constructions, judges
from evolve.tasks import discovery

PARAMETERS = {
    "admissible": {"n": 9, "w": 5},
    "binpacking": {"items": 60, "instances": 2},
    "cache": {"requests": 6000, "capacity": 20},
    "capset": {"n": 5},
    "inversions": {"n": 300},
    "mlp": {"validation": 500},
    "prompt": {"data": DATA / "project/table.csv", "input": "x", "answer": "label"},
    "tabular": {"data": DATA / "project/table.csv", "target": "label"},
}
PINNED = {
    "admissible": (1, [126.0]),
    "autocorrelation": (1, [1.59526917698]),
    "binpacking": (1, [4.81927710843, 11.5384615385, 8.86699507389]),
    "cache": (1, [24.5666666667, 29.2166666667]),
    "capset": (1, [34.0]),
    "circles": (1, [0.796287456148]),
    "explain": (1, [1 / 6]),
    "formula": (1, [1.74588474539, 1.6431132005]),
    "heilbronn": (1, [0.171572875254]),
    "inversions": (1, [7524.0]),
    "kernel": (1, [1.0, 0.0]),
    "kissing": (1, [4.0]),
    "matmul": (1, [7.0]),
    "mlp": (1, [0.276, 0.276, 0.25775]),
    "nanogpt": (1, [3.0, 4.0, 1.0, 1.0, 385680.0]),
    "overlap": (1, [0.385072317327]),
    "prompt": (1, [0.230769230769, 0.307692307692, 0.487179487179]),
    "rugged": (1, [0.145292841225, 0.107573774897]),
    "tabular": (1, [0.706293706294, 0.706293706294, 0.811188811189]),
}


def program(**functions):
    """Return a stand-in for a candidate that has these functions."""
    for function in functions.values():
        function.map = lambda calls, function=function: [function(*call) for call in calls]
    return SimpleNamespace(**functions)


def scattered(element, *sizes):
    return sum((place + 1) ** 2 * value for place, value in enumerate(element)) % 7


def every_score(problem, candidate, *context):
    scorers = [*(stage.score for stage in problem.stages), problem.score, problem.holdout]
    results = [scorer(candidate, np.random.default_rng(0), *context) for scorer in scorers if scorer]
    return [result["score"] if isinstance(result, dict) else result for result in results]


def of_a_program(**functions):
    return lambda problem, folder: every_score(problem, program(**functions))


def of_the_stored_construction(name):
    def measure(problem, folder):
        with evolve.load(restore(name, folder)).reading() as reader:
            text = reader.artifacts(1)["construction.json"].decode()
        return [problem.verify(constructions.parse(text))["score"]]

    return measure


def of_a_judge(problem, folder):
    def answer(prompt):
        text = prompt.system + prompt.user
        return re.search(r"VERDICT-\w+:", text)[0] + (" Yes" if "must be sorted" in text else " No")

    def judge(method):
        return judges.apply(method, "A text.", lambda prompts: list(map(answer, prompts)))

    return every_score(problem, None, SimpleNamespace(files={"seed.md": "A text."}, judge=judge))


def of_a_task_model(problem, folder):
    """The model gives the table's answers in several spellings, of which the last is no match."""
    spellings = ["Answer: yes", "**No.**", "Well.\n'YES'", "It is no"]

    def replies(prompts, **options):
        return [spellings[int(prompt[-1]) % 4] for prompt in prompts]

    context = SimpleNamespace(files={"seed.txt": "Say."}, ask=SimpleNamespace(map=replies))
    return every_score(problem, None, context)


def of_a_table(problem, folder):
    def run(known, labels, new):
        chance = 1 / (1 + np.exp(-np.asarray(new["x"], float)))
        return np.column_stack([1 - chance, chance])

    return every_score(problem, None, SimpleNamespace(start=lambda driver: program(run=run)))


def of_a_command(problem, folder):
    """The program is right by the definition, and its time stands for the amount of input."""

    def command(argv, input=b"", check=False):
        rest = np.frombuffer(input, np.int32)
        counts = []
        while len(rest):
            values, rest = np.split(rest[1:], [rest[0]])
            counts.append(sum(int((values[:place] > value).sum()) for place, value in enumerate(values)))
        return SimpleNamespace(stdout=" ".join(map(str, counts)), seconds=len(input))

    return every_score(problem, None, SimpleNamespace(command=command))


def of_training_runs(problem, folder):
    from evolve.problems.nanogpt import language, scores

    results = [SimpleNamespace(loss=2.0, seconds=3.0), SimpleNamespace(loss=1.0, seconds=1.0)]
    ranks = [scores.score_of(run, 2.0, target, run.loss < 1.5) for run in results for target in (None, 1.5)]
    return [*ranks, len(language.text())]


def of_tolerances(problem, folder):
    """On a CPU every correct kernel scores 1, so the figures say which errors pass as correct."""
    import torch

    from evolve.problems.kernel.comparison import mismatch

    truth = [torch.linspace(-1, 1, 9)]
    answer = SimpleNamespace(native=truth, exact=truth)
    return [mismatch([truth[0] + error], answer, [1.0], 1e-3) is None for error in (5e-4, 7e-4)]


CONSTRUCTIONS = ("autocorrelation", "circles", "heilbronn", "kissing", "matmul", "overlap")
MEASURES = {name: of_the_stored_construction(name) for name in CONSTRUCTIONS} | {
    "admissible": of_a_program(priority=scattered),
    "binpacking": of_a_program(priority=lambda item, bins: item - bins),
    "cache": of_a_program(Policy=lambda capacity: program(hit=lambda key: None, miss=lambda key, full: key)),
    "capset": of_a_program(priority=scattered),
    "explain": of_a_judge,
    "formula": of_a_program(formula=lambda x, y: x * y),
    "inversions": of_a_command,
    "kernel": of_tolerances,
    "mlp": of_a_program(setup=lambda *_: 0, step=lambda *_: 0, predict=lambda x: x[:, :2].argmax(1)),
    "nanogpt": of_training_runs,
    "prompt": of_a_task_model,
    "rugged": of_a_program(point=lambda: [0.25] * 6),
    "tabular": of_a_table,
}
NEEDS = {"kernel": "triton", "nanogpt": "torch", "tabular": "sklearn"}


def test_every_built_in_problem_is_pinned():
    built_in = {name for name, origin in discovery.installed().items() if discovery.is_built_in(origin)}
    assert PINNED.keys() == built_in >= set(BUILT_IN)


@pytest.mark.parametrize("name", sorted(MEASURES))
def test_scores_change_only_with_the_version(name, tmp_path):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    problem, _ = discovery.build(discovery.define(discovery.find(name))[1], PARAMETERS.get(name, {}))
    figures = [float(figure) for figure in MEASURES[name](problem, tmp_path)]
    version, pinned = PINNED[name]
    assert (problem.version or discovery.FIRST_VERSION) == version
    assert figures == pytest.approx(pinned, rel=1e-9)
