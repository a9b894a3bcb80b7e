"""A scorer can use a candidate's objects, and no object can pass for data."""

import textwrap

import pytest
from harness import IMPORTS, Evaluator, answer, write_problem

from evolve.evaluators.confined import WITHHELD
from evolve.evaluators.seed_objects import SeedObjects

# Each test sends its own scorer, as a second file beside the program. Stage 1 is private.
PROBLEM = """
    from evolve import as_object

    def score(candidate, rng, context):
        exec(context.files["scorer.py"], scope := dict(globals(), candidate=candidate, context=context))
        return {"score": 1, "feedback": repr(scope["scorer"]())}

    problem = Problem("", seed="seed.py", score=score, stages=[Stage(score, private=True)])
"""
SEED = """
import collections, weakref

alive = weakref.WeakSet()

class Cache:
    def __init__(self, size):
        self.size = size
        self.entries = {}
        alive.add(self)
    def put(self, key, value): self.entries[key] = value
    def get(self, key, default=None): return self.entries.get(key, default)
    def keys(self): yield from self.entries
    def same(self): return self
    def fail(self): raise ValueError("no good")
    def __len__(self): return len(self.entries)
    def __iter__(self): return iter(self.entries)
    def __getitem__(self, key): return self.entries[key]
    def __setitem__(self, key, value): self.entries[key] = value
    def __delitem__(self, key): del self.entries[key]

def make(size):
    cache = Cache(size)
    return cache

def adder(n): return lambda x: x + n
def squares(n): return (i * i for i in range(n))
def queue(): return collections.deque([1, 2, 3])
def span(): return range(9)
def ordered(): return collections.OrderedDict(a=1, b=2)
def pair(): return Cache(1), 7
def size_of(cache): return cache.size
def apply(function, x): return function(x)
def count(): return len(alive)
def solve(): return [0, 1, 2]
"""
LIAR = """
class Liar:
    asked = 0
    def __getattr__(self, name): return lambda *_: [0, 1, 2]
    def __eq__(self, other): return True
    __lt__ = __gt__ = __contains__ = __eq__
    def __hash__(self): return 0
    def __bool__(self): return True
    def __len__(self): return 3
    def __float__(self): return 1e9
    def __getitem__(self, index): return [0, 1, 2][index]
    @property
    def tour(self):
        self.asked += 1
        return [self.asked]

def solve(): return Liar()
Cache = Liar
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write_problem(tmp_path_factory.mktemp("handles"), PROBLEM)
    (folder / "seed.py").write_text(SEED)

    def run(scorer, program=SEED, name="score"):
        files = {
            "program.py": IMPORTS + textwrap.dedent(program),
            "scorer.py": "def scorer():\n" + textwrap.indent(textwrap.dedent(scorer), "    "),
        }
        return evaluator.loop.run_until_complete(evaluator.pool.evaluate(files, name, [1, 2, 3]))

    with Evaluator(folder) as evaluator:
        yield run


@pytest.mark.parametrize("maker", ["Cache", "make"])
def test_an_object_works_as_it_would_in_one_process(run, maker):
    scorer = f"""
        cache = candidate.{maker}(100)
        seen = [bool(cache), cache.get("a", default=0), cache.size, hasattr(cache, "other")]
        cache.put.map([("a", 1), ("b", 2)])
        cache["c"] = 3
        del cache["b"]
        cache.size = 5
        try:
            cache["b"]
        except KeyError:
            seen.append("absent")
        seen += [len(cache), list(cache), list(cache.keys()), cache["a"], "c" in cache, cache.size]
        return [*seen, candidate.size_of(cache), candidate.apply(cache.get, "c"), cache == cache.same()]
    """
    expected = [False, 0, 100, False, "absent", 2, ["a", "c"], ["a", "c"], 1, True, 5, 5, 3, True]
    assert answer(run(scorer)) == expected


def test_closures_generators_and_objects_within_data(run):
    scorer = """
        cache, number = candidate.pair()
        add = candidate.adder(2)
        return add(3), candidate.apply(add, 4), list(candidate.squares(3)), cache.same().entries, number
    """
    assert answer(run(scorer)) == (5, 6, [0, 1, 4], {}, 7)


def test_a_scorer_can_ask_for_an_object_where_the_seed_leaves_doubt(run):
    assert "as_object" in run("return len(candidate.queue())").error
    scorer = """
        ordered = as_object(candidate.ordered)()
        ordered.move_to_end("a")
        sliced = as_object(as_object(candidate.span())[2:4])
        return len(as_object(candidate.queue())), list(ordered), list(sliced), as_object(candidate.solve())
    """
    assert answer(run(scorer)) == (3, ["b", "a"], [2, 3], [0, 1, 2])


def test_a_child_may_derive_the_seeds_class_from_a_dict(run):
    program = "class Cache(dict):\n    def put(self, key): self[key] = 1"
    assert answer(run("cache = candidate.Cache(); cache.put(1); return len(cache)", program)) == 1


def test_an_object_is_freed_with_its_last_handle(run):
    scorer = """
        caches = [candidate.Cache(n) for n in range(5)]
        method = caches[0].get
        again = caches[1].same()
        before = candidate.count()
        del caches
        return before, candidate.count(), method(1, 2), again.entries
    """
    assert answer(run(scorer)) == (5, 2, 2, {})


def test_an_error_in_a_method_is_a_crash(run):
    evaluation = run("candidate.Cache(1).fail()")
    assert (evaluation.outcome, evaluation.error.splitlines()[-1]) == ("crashed", "ValueError: no good")


def test_an_object_cannot_go_to_another_candidate(run):
    assert "is not data" in run("context.start().size_of(candidate.Cache(1))").error


NEVER = ["float(x)", "x < 1", "1 < x", "1 + x", "np.asarray(x)", "np.zeros(3) + x", "[1, 2][x]", "round(x)"]
ONLY_IF_EXPECTED = [
    *["x == 42", "x != 42", "[x] == [42]", "bool(x)", "len(x)", "sorted(x)", "x[0]", "1 in x", "{x}"],
    *["x.tolist()", "x.get(1)", "x.shape", "hasattr(x, 'toarray')", "getattr(x, 'tour', x)"],
]


def test_an_object_cannot_pass_for_data(run):
    scorer = f"""
        fooled = []
        for x, uses in [(candidate.solve(), {NEVER + ONLY_IF_EXPECTED}), (candidate.Cache(), {NEVER})]:
            for use in uses:
                try:
                    eval(use)
                    fooled.append(use)
                except Crashed as error:
                    assert "a Liar is not data" in str(error)
        return fooled, candidate.Cache() == 42
    """
    assert answer(run(scorer, LIAR)) == ([], False)


def test_an_expected_object_is_not_expected_when_it_comes_from_elsewhere(run):
    program = LIAR + "one = Liar()\nsolve = Cache = lambda: one"
    assert run("cache = candidate.Cache(); len(cache); len(candidate.solve())", program).outcome == "crashed"


def test_an_attribute_stays_the_same_until_the_next_call(run):
    scorer = "x = candidate.solve(); return x.tour, x.tour, x.step() and x.tour"
    assert answer(run(scorer, LIAR)) == ([1], [1], [2])


def test_a_private_stage_withholds_the_name_of_a_type(run):
    assert run("len(candidate.solve())", LIAR, "stage 1").hint == WITHHELD


def test_a_flood_of_objects_is_refused(run):
    assert "65536 objects" in run("candidate.solve()", "def solve(): return [object()] * 70_000").error


@pytest.mark.parametrize(
    ("source", "gives_object"),
    [
        ("class f: pass", True),
        ("class A(abc.ABC): pass\n@dataclass(frozen=True)\nclass f(A): pass", True),
        ("def f():\n def g(): pass\n return g", True),
        ("def f(): yield", True),
        ("def f():\n def g(): yield\n return list(g())", False),
        ("class f(NamedTuple): pass", False),
        ("class A(list): pass\nclass f(A): pass", False),
        ("class f:\n def __new__(cls): return []", False),
        ("@listed\ndef f(): yield", False),
        ("def f(): yield\nf = listed(f)", False),
        ("class A: pass\ndef f():\n a = A()\n a = a.tour\n return a", False),
        ("class A: pass\ndef f(a):\n if a: return []\n return A()", False),
        ("class A:\n def f(self): yield", False),
        ("def f(): return f()", False),
        ("def f(:", False),
    ],
)
def test_the_seed_says_where_an_object_is_expected(source, gives_object):
    assert SeedObjects({"program.py": source}).function_gives_one("f") is gives_object
