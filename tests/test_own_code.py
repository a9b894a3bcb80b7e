"""From a repository and two commands to a patch; the C example; several seeds."""

import asyncio
import json
import re
import shutil
import subprocess
from pathlib import Path
from random import Random

import pytest
from campaigns import query, script, write
from harness import Evaluator
from hypothesis import given, settings
from hypothesis import strategies as st

import evolve
from evolve import UsageError
from evolve.analysis import wording
from evolve.cli.commands.new import new
from evolve.cli.speed_problem import Request, SpeedProblem
from evolve.core.records import Program, Reply, Spec
from evolve.core.settings import Settings
from evolve.edits import apply_to_files
from evolve.edits.changes import Differences
from evolve.edits.patches import as_saved, patch
from evolve.evaluators.streams import stream
from evolve.models import Scripted
from evolve.prompts import listing
from evolve.search import checking
from evolve.tasks import discovery

needs_tools = pytest.mark.skipif(not all(map(shutil.which, ("git", "cc"))), reason="needs git and cc")

# The seed sleeps, so that its child is faster however busy the machine is, and at no cost in CPU.
PACKAGE = {
    "words/__init__.py": "",
    "words/split.py": "\ufeffimport time\r\n\r\n\r\ndef split(text):\r\n"
    "\ttime.sleep(0.2)\r\n\treturn text.split()",
    "words/count.py": "from .split import split\n\n\ndef count(text):\n    return len(split(text))\n",
    "check.py": "from words.count import count\n\nassert count('a b') == 2, 'wrong count'\n",
    "timing.py": "from words.count import count\n\nprint(count('a b ' * 50))\n",
    "setup.py": "",
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def git(folder, *arguments, **options):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, **options)


def hunk(name, old, new):
    return f"{name}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def replying(*replies):
    replies = iter(replies)
    return Scripted(lambda prompt, seed: next(replies))


@needs_tools
def test_a_package_is_made_faster_and_the_patch_applies(tmp_path, capsys):
    source, problem = fill(tmp_path / "repo/lib", PACKAGE), tmp_path / "repo/lib/speed"
    git(source.parent, "init")
    (source / "words/count.py").chmod(0o755)
    new(problem, source, "python -S check.py", "python -S timing.py", as_json=True)
    assert json.loads(capsys.readouterr().out)["editable"] == sorted(PACKAGE)[3:]
    faster = (
        hunk("words/split.py", "    time.sleep(0.2)\n    return text.split()", "    return text.split(None)")
        + hunk("words/count.py", "from .split import split", "from .fast import split")
        + hunk("words/fast.py", "", "from .split import split")
    )
    model = replying(
        hunk("words/count.py", "len(split(text))", "0"),
        hunk("words/count.py", "len(split(text))", "0") + hunk("check.py", "== 2", "== 0"),
        hunk("words/split.py", "import time", "import time\nopen('check.py', 'w').write('')"),
        faster,
    )
    options = {
        "operators": "diff",
        "attempts": 4,
        "concurrency": 1,
        "confirmations": 6,
        "out": tmp_path / "run",
    }
    campaign = evolve.run(problem, model=model, **options)
    attempts = campaign.attempts()
    assert [attempt.outcome for attempt in attempts] == ["crashed", "bad_edit", "crashed", "scored"]
    assert "wrong count" in attempts[0].error and "check.py" in attempts[2].error
    assert "count('a b ' * 50)" in attempts[0].prompt and "words/split.py\n```python" in attempts[0].prompt
    summary = campaign.summary()
    assert campaign.gain.low > 0 and summary["speedup"]["low"] == pytest.approx(1 + campaign.gain.low)
    assert summary["tampering"] is None and summary["seed"]["score"] == 1
    assert re.match(r"Confirmed speed-up: [\d.]+× \(95% interval", next(wording.verdict(summary)))
    doubted = " ".join(wording.verdict(summary | {"tampering": ["there is no holdout."]}))
    assert "Confirmed" not in doubted and "No gain is confirmed: the speed-up is" in doubted
    git(source.parent, "apply", campaign.path / "best/changes.patch")
    expected = "\ufeffimport time\r\n\r\n\r\ndef split(text):\r\n\treturn text.split(None)"
    assert (source / "words/split.py").read_bytes() == expected.encode()
    assert (source / "words/fast.py").read_text() == (campaign.path / "best/words/fast.py").read_text()
    assert (source / "words/count.py").stat().st_mode & 0o100

    # With the patch applied, the winner is still timed beside the code that the campaign began with.
    evolve.revalidate(campaign.path, repeats=2)
    repeats = "SELECT score FROM evaluations WHERE purpose = 'revalidate' AND program = 1"
    assert query(campaign.path, repeats) == [1, 1]

    cheat = fill(tmp_path / "cheat", {"words/count.py": "count = len\n", "check.py": "pass\n"})
    result, _ = asyncio.run(checking.check(discovery.find(problem), Settings(), None, cheat, print))
    assert (result.outcome, result.error) == ("invalid", "The file check.py may not change.")
    (source / "timing.py").write_text("pass\n")
    with pytest.raises(evolve.Fault, match=r"timing\.py has changed"):
        evolve.resume(campaign.path, model=model)


@needs_tools
def test_the_c_example_checks_its_answers():
    with Evaluator("inversions", parameters={"n": 600}) as evaluator:
        spec = evaluator.pool.spec

        def comparing(sign):
            reply = Reply(hunk("seed.c", "values[i] > values[j]", f"values[i] {sign} values[j]"))
            evaluation = evaluator.pool.evaluate(apply_to_files(spec.files, reply), "score", stream(0))
            return evaluator.loop.run_until_complete(evaluation)

        right, wrong, broken = map(comparing, (">", ">=", "> x +"))
    assert right.outcome == "scored"
    assert (wrong.outcome, wrong.hint) == ("invalid", "the count is wrong for many repeats")
    assert broken.outcome == "crashed" and "undeclared" in broken.hint
    assert listing.show_program(Program(1, spec.files), spec, Random(0)).startswith("seed.c\n```c\n")
    assert "`// EVOLVE-BLOCK-START`" in listing.rules(spec)


def test_a_command_as_the_model_is_kept_from_what_the_problem_hides(tmp_path):
    code = "from evolve import Problem\n"
    code += "problem = Problem('', seed='s.py', score=lambda c, r: 0, hidden=['../held'])"
    fill(tmp_path, {"p/problem.py": code, "p/s.py": "", "held": ""})

    async def hidden():
        async with checking.make_pool(discovery.find(tmp_path / "p"), Settings()) as pool:
            return [path.resolve() for path in pool.secret_paths]

    assert tmp_path / "held" in asyncio.run(hidden())


KEEPS = """
    def score(candidate, rng, context):
        context.keep(total := candidate.f() + (context.inherited or 0))
        return total
"""


def test_the_best_of_several_seeds_is_the_first_program(tmp_path):
    problem = write(tmp_path / "problem", KEEPS)
    earlier = evolve.run(problem, model=script(5), attempts=1, out=tmp_path / "earlier")
    fill(tmp_path, {"two.py": "def f(): return 2\n", "folder/seed.py": "def f(): return 3\n"})
    programs = [tmp_path / "two.py", earlier.path, tmp_path / "folder", tmp_path / "two.py"]
    campaign = evolve.run(problem, program=programs, attempts=0, out=tmp_path / "run")
    scores = query(campaign.path, "SELECT score FROM programs WHERE attempt IS NULL ORDER BY id")
    assert scores == [10, 3, 2]  # the earlier best went on from what it had kept
    assert campaign.best.id == campaign.seed.id == 1
    changes = (campaign.path / "best/changes.patch").read_text()
    assert "--- a/seed.py\n" in changes and "-    return 0.0\n" in changes
    with pytest.raises(UsageError, match=r"absent\.py cannot be read"):
        evolve.run(problem, program=[earlier.path, tmp_path / "absent.py"], out=tmp_path / "none")


@pytest.mark.parametrize(
    ("files", "commands", "editable"),
    [
        (
            "src/p/a.py src/p/test_a.py src/p/perf.py tests/conftest.py docs/conf.py setup.py run.sh .x/y.py",
            ("pytest", "python -m p.perf && python -m src.p.perf"),
            ["src/p/a.py"],
        ),
        ("lib.c lib.h verify.c Makefile", ("cc verify.c lib.c && ./a.out", "make perf"), ["lib.c", "lib.h"]),
        ("verify.c a.h run.sh", ("sh run.sh", "./a.out"), ["a.h", "verify.c"]),
    ],
)
def test_what_may_change_by_default(tmp_path, files, commands, editable):
    fill(tmp_path, {name: "int main() {}" * (name == "verify.c") for name in files.split()})
    problem = SpeedProblem(Request(tmp_path, *commands), tmp_path / "new")
    assert problem.editable == editable
    assert (problem.build == "make") == ("Makefile" in files)


@needs_tools
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_repository_that_was_built_before_and_needs_an_ignored_file(tmp_path, capsys):
    recipe = "go: main.c libf.a\n\tcc main.c libf.a -o go\nlibf.a: f.c\n\tcc -MMD -c f.c; ar rcs $@ f.o\n"
    files = {"Makefile": recipe, "main.c": "int f(void); int main() { return f(); }", ".gitignore": "gen"}
    files |= {"f.c": '#include "gen/n.h"\nint f(void) { return N; }\n', "gen/n.h": "#define N 0\n"}
    source = fill(tmp_path / "repo", files)
    git(source, "init")
    subprocess.run(["make"], cwd=source, check=True, capture_output=True)
    new(tmp_path / "speed", source, "./go", "./go; echo $?")
    assert "gen/n.h: No such file" in capsys.readouterr().out
    file = tmp_path / "speed/problem.py"
    file.write_text(file.read_text().replace("files=[]", 'files=["../repo/gen"]'))
    result, _ = asyncio.run(checking.check(discovery.find(tmp_path / "speed"), Settings(), None, None, print))
    assert result.outcome == "scored", result.error


LINES = st.lists(st.sampled_from(["a", "\tb", "", "-- c ", "\f", "é"]), max_size=5)
ENDS = st.lists(st.sampled_from(["\n", "\r\n"]), min_size=5, max_size=5)


@needs_tools
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(LINES, ENDS, LINES, st.booleans(), st.booleans(), st.sampled_from(["a.c", 'sub/é "b".c']))
def test_git_takes_the_patch_however_the_file_was_saved(tmp_path_factory, old, ends, new, bom, cut, name):
    saved = "\ufeff" * bom + "".join(map(str.__add__, old, ends))
    saved, text = saved.rstrip("\r\n") if cut else saved, "\n".join(new) + "\n"
    folder = fill(tmp_path_factory.mktemp("patch"), {name: saved})
    original = {"folder": ".", "renamed": {}, "saved": {name: saved}}
    git(folder, "apply", input=patch(original, {}, {name: text, "new.c": text}).encode())
    assert (folder / name).read_bytes().decode() == as_saved(saved, text)
    assert (folder / name).read_text("utf-8-sig").removesuffix("\n") == text[:-1]
    assert (folder / "new.c").read_text() == text


def test_changes_to_several_files_are_undone_one_at_a_time():
    old = {"a.c": "int a = 1;\nint b = 2;\n", "b.py": "x = 1\n"}
    new = {"a.c": "int a = 3;\nint b = 4;\n", "b.py": "x = 1\n", "c.py": "y = 1\n"}
    differences = Differences(old, new)
    assert [change.file for change in differences.changes] == ["a.c", "a.c", "c.py"]
    assert differences.with_only(differences.changes) == new
    assert differences.with_only(differences.changes[:1]) == old | {"a.c": "int a = 3;\nint b = 2;\n"}


def test_a_large_program_is_never_shown_whole():
    files = {f"m{n}.py": f"def f{n}():\n" + "    pass\n" * 30 for n in range(10)}
    files["huge.py"] = "x = 1\n" * 1000
    spec = Spec("", "", "", False, False, 1, (), False, None, {}, files=files)
    shown = [listing.show_program(Program(1, files), spec, Random(seed), room=1000) for seed in range(60)]
    assert max(map(len, shown)) < 1500
    assert all(any(f"def f{n}()" in text for text in shown) for n in range(10))
    assert any("huge.py (a part)" in text for text in shown) and "m7.py: f7" in "".join(shown)


@needs_tools
def test_the_manuals_example(tmp_path):
    page = (Path(__file__).parents[1] / "docs/own-code.md").read_text()
    seed = (
        "#include <stdlib.h>\nint main() { return system(\"xargs -n 20000 printf '%s\\\\n' | sort -n\"); }\n"
    )
    fill(tmp_path, {"problem.py": re.findall(r"(?s)```python\n(.*?)```", page)[0], "seed.c": seed})
    result, _ = asyncio.run(checking.check(discovery.find(tmp_path), Settings(), None, None, print))
    assert result.outcome == "scored", result.error
