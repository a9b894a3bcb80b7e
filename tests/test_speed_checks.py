"""The parts of a speed problem's checks, each by itself: outputs, returned values, faults and variants."""

import json
import os
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from evolve.speed import examining, folders, returns, suite, variants
from evolve.speed.inside import recorder
from evolve.speed.outputs import ExpectedOutput
from evolve.speed.workloads import Workload


def expected(*outputs):
    known = ExpectedOutput(outputs[0])
    for output in outputs[1:]:
        known.add(output)
    return known


@pytest.mark.parametrize(
    ("seeds", "same", "other"),
    [
        (["sum 1234 in 0.213 s"] * 2, "sum 1234 in  87.1 ms", "sum 1235 in 0.213 s"),
        (["elapsed: 212\ncrc 9f3a"] * 2, "elapsed: 40\ncrc 9f3a", "elapsed: 40\ncrc 9f3b"),
        (["77 1.2345", "77 1.3456"], "77 0.0001", "78 1.2345"),
        (["77\n0.2"] * 2, "77\n0.05", "77"),
        (["310.5 MB/s, 42 rows"] * 2, "1,900 MB/s, 42 rows", "310.5 MB/s, 4 rows"),
        (["sum=12 min=3 n: 9 min: 2"] * 2, "sum=12 min=3 n: 9 min: 2", "sum=13 min=3 n: 9 min: 2"),
        (["n: 9 min: 2"] * 2, "n: 9 min: 2", "n: 8 min: 2"),
        (["0.30000000000000004"] * 2, "0.30000000000000000", "0.30000001"),
        (["a 1\n  b"] * 2, "a 1\r\n  b\n", "a 1\nb"),
        (["17\n.\n.", "17\n."], "17\n.\n.\n.\n.", "18\n."),
    ],
)
def test_an_output_is_compared_without_its_timings(seeds, same, other):
    known = expected(*seeds)
    assert known.shows_a_result()
    assert known.difference(same) is None
    assert known.difference(other)


@pytest.mark.parametrize(
    "seeds",
    [
        [""],
        ["done"],
        ["1000 iterations in 0.21 s"],
        ["0.2"],
        ["1.234", "1.567"],
        ["5 loops: 3.3 msec per loop"],
    ],
)
def test_an_output_that_shows_no_result(seeds):
    assert not expected(*seeds).shows_a_result()


def test_what_is_copied_from_the_benchmarks_code_is_no_result():
    heading = "This is the benchmark of the parser, which may well take a while to run"
    source = f'N = 20_000; print("\\n{heading}"); print(f"{{N:,}} or {{N}} rows: {{total}}")'
    assert not expected(f"{heading}\n20,000 or 20000 rows:").shows_a_result(source)
    assert expected(f"{heading}\n20,000 or 20000 rows: 517").shows_a_result(source)


def test_a_difference_does_not_give_the_seeds_result_away():
    assert "1234" not in expected("sum 1234").difference("sum 0")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("01.s e\n-", max_size=12), min_size=1, max_size=3))
def test_every_output_of_the_seed_is_accepted(outputs):
    known = expected(*outputs)
    assert not any(map(known.difference, outputs))


LIBRARY = """
class Node:
    def __init__(self, size): self.size = size; self.half = size / 3; self._mine = 1
    def grown(self): return self.size + 1
def make(n): return {"node": Node(n), "set": {"a", "b"}}
def items(n): yield from range(n)
def order(values): values.sort()
def depth(n): return depth(n - 1) + 1 if n else len(__import__("traceback").extract_stack())
"""
BENCHMARK = """
import lib
for n in (3, 4, 5):
    lib.make(n)["node"].grown(), list(lib.items(n)), lib.order([n, 1])
print(lib.depth(20) - lib.depth(0))
"""


def record(folder, library, plan):
    files = {"lib.py": library, **folders.python_tool("recorder.py", {"lib.py": ""}, plan)}
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "bench.py").write_text(BENCHMARK)
    variables = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "bench.py"], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert not done.stderr
    reports = [json.loads((folder / folders.REPORT).read_text())]
    (folder / folders.REPORT).unlink()
    return reports, done.stdout


def test_what_python_code_returns_is_compared_by_its_public_content(tmp_path):
    plan = returns.plan_from(record(tmp_path, LIBRARY, returns.DISCOVERY)[0])
    reports, printed = record(tmp_path, LIBRARY, plan)
    assert printed == "40\n"  # Twenty levels add twenty frames, so inner calls pass through no wrapper.
    known = returns.ExpectedReturns(reports)
    assert {"lib.make", "lib.items", "lib.order", "lib.Node.grown"} <= set(known.functions())

    def difference(old, new):
        assert old in LIBRARY
        return known.difference(record(tmp_path, LIBRARY.replace(old, new), plan)[0])

    lazy = "self.cache = {}\n    half = property(lambda self: self.size * (1 / 3))"
    assert difference("self.half = size / 3; self._mine = 1", lazy) is None
    assert "lib.make" in difference("size / 3", "size / 3.001")
    assert "lib.items" in difference("range(n)", "range(n - 1)")
    assert "lib.order" in difference("values.sort()", "values[0] == 5 or values.sort()")
    for garbage in ([], [7], [{"entries": {"lib:make": {"digest": "x", "total": "?"}}}]):
        assert known.difference(garbage)


class Unconfined:
    """As much of a context as it takes to run a benchmark, in a plain folder."""

    def __init__(self, folder, original):
        self.folder = folder
        self.original = self.files = original

    def command(self, argv, files=None, **_):
        if files:
            (self.folder / folders.REPORT).unlink(missing_ok=True)
        for name, text in (files or {}).items():
            (self.folder / name).write_text(text)
        variables = os.environ | {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(argv, cwd=self.folder, env=variables, capture_output=True, text=True)
        return SimpleNamespace(stdout=done.stdout, status=done.returncode, timed_out=False, seconds=1)


@pytest.mark.parametrize(("printed", "is_enough"), [("len(results)", False), ("sum(results)", True)])
def test_an_output_replaces_recording_only_if_it_betrays_wrong_results(tmp_path, printed, is_enough):
    context = Unconfined(tmp_path, {"lib.py": "def f(n): return n * n"})
    code = f"import lib; results = [lib.f(n) for n in range(50)]; print({printed})"
    workload = Workload([sys.executable, "-c", code], None, compares_returns=True)
    workload.learn(context)
    assert workload.shows_output() and workload.recorded_functions() == ["lib.f"]
    assert examining.output_covers_returns(context, workload) == is_enough


def test_sparse_matrices_and_tables_are_compared_by_their_content():
    pandas = pytest.importorskip("pandas")

    def read(value):
        return recorder.Reading(recorder.Recorder(returns.DISCOVERY, {})).of(value)

    assert read(sparse.coo_array([[0, 2]])) == read(sparse.coo_array(([1, 1, 0], ([0, 0, 0], [1, 1, 0]))))
    assert read(sparse.coo_array([[0, 2]])) != read(sparse.coo_array([[2, 0]]))
    assert read(pandas.Series({"a": 1})) != read(pandas.Series({"b": 1}))


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("assert f(2) == 4, 'for 2'", "assert f(2) == 5, 'for 2'"),
        ("""self.assertEqual(f(x[0]), "it's")""", """self.assertEqual(f(x[0]), "xit's")"""),
        ('check(parse("{1}", 3));', 'check(parse("{1}", 4));'),
        ('test "$(./prog)" -eq 42', 'test "$(./prog)" -eq 43'),
        ('assert f() == """a', None),
        ("# assert 1 == 1", None),
        ("x = 1", None),
    ],
)
def test_a_fault_is_a_wrong_expected_value(tmp_path, line, wrong):
    (tmp_path / "test_a.py").write_bytes(f"\t{line}\r\n".encode())
    faults = list(suite.possible_faults(tmp_path, ["test_a.py"], "pytest"))
    assert [fault.applied(tmp_path)["test_a.py"] for fault in faults] == [f"\t{wrong}\r\n".encode()] * bool(
        wrong
    )


@pytest.mark.parametrize(
    ("printed", "found"),
    [
        ("\x1b[32m537 passed\x1b[0m, 2 skipped in 0.5s", [("passed", 537), ("skipped", 2)]),
        ("Ran 12 tests in 0.1s\n\nOK (skipped=3)", [("skipped", 3), ("tests", 12)]),
        ("# pass 4\n# fail 0\n# duration_ms 52", [("fail", 0), ("pass", 4)]),
        ("test 0.52 s", []),
    ],
)
def test_a_test_runners_counts(printed, found):
    assert suite.counts(SimpleNamespace(stdout=printed, stderr="")) == found


def test_a_variant_changes_sizes_and_random_seeds_and_nothing_else():
    kept = 'x[2] & 255; 0.25; 1024; sha256; "utf-16"; "%12d"; 0x40; "\\012"; 1e10;'
    command, files = variants.vary(
        "./b data/100 5000", {"b.c": f"{kept} a[5000]; srand(1)", "c": kept}, Random(0)
    )
    size = int(command.removeprefix("./b data/100 "))
    assert 4000 < size < 5000 and list(files) == ["b.c"]
    assert files["b.c"].startswith(f"{kept} a[{size}]; srand(") and not files["b.c"].endswith("srand(1)")
