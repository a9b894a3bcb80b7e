"""Room for serious searches: pools, earned time, compiled code, and matmul's methods."""

import random
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from test_mathematics import built, score

import evolve
from evolve import Invalid, UsageError
from evolve.constructions import Search, drawing, dump, parse
from evolve.models import Scripted


def line_of(search, program, generations, source="def search(seconds, seed, start, pool): pass"):
    """Score a program again and again, each time as the child of the last. Return the results."""
    scorer = search.scorer([], lambda answer: (answer, {"score": answer}))
    kept, results = [None], []
    for _ in range(generations):
        context = SimpleNamespace(inherited=kept[-1], keep=kept.append, files={"seed.py": source})
        results.append(scorer(SimpleNamespace(search=program), np.random.default_rng(0), context))
    return results


@pytest.mark.parametrize("minimize", [False, True])
def test_only_a_gain_doubles_the_time_and_never_past_the_longest(minimize):
    scores = iter(np.array([1, 1, 2, 2, 3, 4, 5]) * (-1 if minimize else 1))
    search = Search(1, inherit=True, longest=5, minimize=minimize)
    results = line_of(search, lambda *_, pool: next(scores), 7)
    assert [result["search_seconds"] for result in results] == [1, 1, 1, 2, 2, 4, 5]
    with pytest.raises(UsageError, match="needs inherit=true"):
        Search(1, inherit=False, longest=5)


def test_a_pool_is_handed_down_and_has_a_limit():
    def program(seconds, seed, start, pool):
        return {"best": len(pool), "pool": [*pool, seed]}

    assert [result["score"] for result in line_of(Search(1, True), program, 3)] == [0, 1, 2]
    for answer in ({"best": 1}, {"best": 1, "pool": 3}, {"best": 1, "pool": [bytes(9 * 2**20)]}):
        with pytest.raises(Invalid, match="pool"):
            line_of(Search(1, True), lambda *_, pool, answer=answer: answer, 1)


COMPILED = '''
import ctypes, subprocess
import numba

SOURCE = """int threads(void) { int count = 0;
#pragma omp parallel num_threads(2) reduction(+:count)
count++;
return count; }"""

def search(n, seconds, seed, start, pool):
    subprocess.run("cc -shared -fPIC -fopenmp -x c - -o c.so".split(), input=SOURCE, text=True, check=True)
    radius = numba.njit(lambda count: count / 20)(ctypes.CDLL("./c.so").threads() + len(pool))
    return {"best": [[0.5, 0.5, radius]], "pool": [*pool, radius]}
'''


def test_a_confined_search_uses_c_threads_numba_and_its_pool(tmp_path):
    (tmp_path / "first.py").write_text(
        "def search(n, t, seed, start, pool):\n    return {'best': [[.5, .5, .01]], 'pool': [0]}\n"
    )
    model = Scripted(lambda prompt, seed: f"```python\n{COMPILED}```")
    settings = {"program": tmp_path / "first.py", "operators": "rewrite", "attempts": 1, "workers": 1}
    campaign = evolve.run("circles", set=["n=1", "seconds=10"], model=model, out=tmp_path / "run", **settings)
    assert [attempt.score for attempt in campaign.attempts()] == [0.15]


def test_a_kissing_configuration_may_use_a_square_root():
    hexagon = [[2, 0], [-2, 0], *([x, [0, y]] for x in (1, -1) for y in (1, -1))]
    verify = built("kissing").verify
    assert verify({"root": 3, "points": hexagon})["score"] == 6
    for root in (2, 5):  # The first brings neighbours too close, and the second makes points too long.
        with pytest.raises(Invalid, match="too close"):
            verify({"root": root, "points": hexagon})


@pytest.fixture(scope="module")
def flips():
    return SimpleNamespace(**runpy.run_path(built("matmul").folder / "seed.py"))


def holds(flips, matrices, shape, modulus=None):
    error = flips.tensor(*map(np.array, matrices)) - flips.tensor(
        *flips.to_matrices(flips.schoolbook(shape), shape)
    )
    return not (error % modulus if modulus else error).any()


@pytest.mark.parametrize("random_seed", range(3))
def test_every_way_to_walk_keeps_the_product_and_lowers_the_rank(flips, random_seed):
    walker = flips.Walker(10, random.Random(random_seed))
    for shape, terms in [
        ((3, 3, 3), flips.symmetric(3, 200_000, walker)),
        ((2, 3, 4), flips.grown((2, 3, 4), 200_000, walker)),
        ((4, 5, 2), flips.in_blocks((4, 5, 2), 200_000, walker)),
    ]:
        assert holds(flips, flips.to_matrices(terms, shape), shape, 2)
        assert len(terms) < np.prod(shape)


def test_a_scheme_modulo_2_is_lifted_to_the_integers(flips):
    walker = flips.Walker(10, random.Random(0))
    terms = flips.grown((2, 3, 3), 300_000, walker)
    assert not holds(flips, flips.to_matrices(terms, (2, 3, 3)), (2, 3, 3))
    lifted = flips.lift(terms, (2, 3, 3), "Z", walker)
    assert holds(flips, lifted, (2, 3, 3))
    assert len(lifted[0][0]) == 15


def test_the_walk_starts_from_a_users_scheme(flips, tmp_path):
    result, _ = score(built("matmul", shape="3,3,3", seconds=0.3, starts=1))
    (file := tmp_path / "published.json").write_text(dump(parse(result["artifacts"]["construction.json"])))
    alone, _ = score(built("matmul", shape="3,3,3", seconds=0.001, starts=1))
    helped, _ = score(built("matmul", shape="3,3,3", seconds=0.001, starts=1, start=file))
    assert helped["rank"] <= result["rank"] < alone["rank"]


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="needs the C compiler cc"):
        score(built("matmul", shape="2,2,2"))


def test_the_learned_method_finds_rank_7_with_signs():
    torch = pytest.importorskip("torch")
    seed = runpy.run_path(built("matmul", shape="2,2,2", method="learned").folder / "seed_learned.py")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(2)
    rng = np.random.default_rng(2)
    games = seed["learn"](seed["schoolbook"](2, 2, 2), (4, 4, 4), 20, rng)
    moves = next(moves for moves in games if len(moves) == 7)
    torch.set_num_threads(threads)
    answer = seed["as_answer"](moves, (2, 2, 2), "Z", (4, 4, 4), rng)
    assert score(built("matmul", shape="2,2,2", starts=1), lambda *_: answer)[0]["rank"] == 7
    with pytest.raises(UsageError, match="use the method flips for 4x4x4"):
        built("matmul", shape="4,4,4", method="learned")


def test_a_picture_of_many_steps_is_small_and_keeps_a_lone_spike():
    flat = [0.5] * 99_999 + [1.0]
    spiked = [*flat[:5000], 1.0, *flat[5001:]]
    pictures = [drawing.steps("title", {"h": heights}) for heights in (flat, spiked)]
    assert pictures[0] != pictures[1]
    assert len(pictures[1]) < 100_000
