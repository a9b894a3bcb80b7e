"""Artifacts are stored once for equal content, and compressed, in new campaigns and in migrated ones."""

from random import Random

from campaigns import query, script, write
from released import restore

import evolve
from evolve.store import Store

RETURNING = """
from random import Random
def score(candidate, rng):
    same = {"long.txt": "a line\\n" * 50_000, "random.bin": Random(0).randbytes(2000), "empty.txt": ""}
    return {"score": candidate.f(), "artifacts": same | {"own.txt": str(candidate.f())}}
"""


def test_equal_artifacts_are_stored_once_and_come_back_whole(tmp_path):
    problem, out = write(tmp_path / "problem", RETURNING), tmp_path / "run"
    evolve.run(problem, model=script(), operators="rewrite", attempts=2, workers=1, out=out, quiet=True)
    with evolve.load(out).reading() as reader:
        assert reader.artifacts(reader.best()) == {
            "long.txt": b"a line\n" * 50_000,
            "random.bin": Random(0).randbytes(2000),
            "empty.txt": b"",
            "own.txt": b"2",
        }
    sizes = query(out, "SELECT length(data) FROM contents")
    assert len(sizes) == 3 + 3
    assert sum(sizes) < 5000


def test_a_released_campaign_keeps_every_artifact(tmp_path):
    run = restore("capset", tmp_path)
    sql = """SELECT program, name, data FROM artifacts JOIN evaluations e ON e.id = evaluation
        WHERE purpose = 'search'"""
    before = query(run, sql)
    different = query(run, "SELECT DISTINCT data FROM artifacts")
    with Store.open(run) as store:
        assert [store.artifacts(program)[name] for program, name, _ in before] == [row[2] for row in before]
    sizes = query(run, "SELECT length(data) FROM contents")
    assert len(sizes) == len(different) > 0
    assert sum(sizes) < sum(map(len, different))
    assert query(run, "PRAGMA freelist_count") == [0]
