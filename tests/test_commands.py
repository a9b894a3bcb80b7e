"""`context.command`, and seeds that are folders, against hostile and honest programs."""

import ast

import pytest
from harness import Evaluator, confined, evaluators, marked, marker, write_problem

from evolve.evaluators import streams

# The test writes the scorer's body into the program, so that one pool serves all.
PROBLEM = """
    def score(candidate, rng, context):
        names = {"run": context.command, "candidate": candidate, "context": context}
        exec(context.files["script.txt"], names)
        return {"score": 1, "feedback": repr(names.get("result"))}

    problem = Problem(
        "", seed="repo", score=score, editable=["src/", "*.c", "script.txt"], files=["answers.txt"],
        stages=[Stage(score, private=True), Stage(score, timeout=0.3)],
        limits={"output": "1 MiB", "memory": "200 MiB", "disk": "8 MiB"},
    )
"""
PROGRAM = {
    "src/shapes/__init__.py": "\n",
    "src/shapes/area.py": "from .units import SCALE\ndef square(x): return SCALE * x * x\ndef twin(): pass\n",
    "src/shapes/units.py": "SCALE = 1\ndef twin(): pass\n",
    "main.c": '#include <stdio.h>\nint main() { int x; scanf("%d", &x); printf("%d", 2 * x); return 3; }\n',
    "script.txt": "\n",
}
FIXED = {
    "tests/check.sh": "echo honest\n",
    "bench.py": "import shapes.area\nprint(shapes.area.square(3))\n",
    "Makefile": "main: main.c\n\tcc -o main main.c\n",
    "data.bin": "x" * 5_000_000,
}
SECRET = (".env", ".git/config", "deploy.pem", "runs/old/notes.txt", "old/campaign.db", "env/pyvenv.cfg")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_problem(tmp_path_factory.mktemp("commands"), PROBLEM)
    (folder / "answers.txt").write_text("42")
    for name, text in (PROGRAM | FIXED | dict.fromkeys(SECRET, "hush")).items():
        (folder / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "repo" / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def pools(folder):
    with evaluators(folder) as get:
        yield get


def evaluate(evaluator: Evaluator, script, scorer="score", files=None):
    program = PROGRAM | {"script.txt": script} | (files or {})
    return evaluator.loop.run_until_complete(evaluator.pool.evaluate(program, scorer, streams.stream(0)))


def value(evaluator, script, **options):
    evaluation = evaluate(evaluator, script, **options)
    assert evaluation.outcome == "scored", evaluation.error
    return ast.literal_eval(evaluation.feedback)


@confined
def test_build_then_run(pools, mode):
    script = """
run("make && { ./main < /dev/null; test $? = 3; }", check=True)
done = run(["./main"], input="21")
result = done.stdout, done.status, run("test -e main", fresh=True).status
"""
    assert value(pools(mode), script) == ("42", 3, 1)


def test_without_namespaces_chmod_works_only_in_the_scratch_folder(pools, folder):
    outside = [folder / "problem.py", folder / "answers.txt"]
    before = [file.stat().st_mode for file in outside]
    command = f"ln -s {outside[0]} link; touch own; chmod 751 own link answers.txt Makefile {outside[0]}"
    script = f"run({command!r}); result = run('stat -c %a own').stdout, run('test -x Makefile').status"
    assert value(pools("fallback"), script) == ("751\n", 1)
    assert [file.stat().st_mode for file in outside] == before


def test_streams_statuses_and_options(pools):
    script = """
big = bytes(range(256)) * 2000
slow = run("echo begun; sleep 30", timeout=0.2)
result = [
    run(["cat"], input=big, text=False).stdout == big,
    run(["true"], input=big).status,
    run("echo $WORD >&2; kill -SEGV $$", env={"WORD": "hi"}).stderr,
    run("kill -SEGV $$").status,
    run(["no-such-tool"]).status,
    (slow.timed_out, slow.status, slow.seconds >= 0.1),
    run(["sleep", "0.05"]).seconds >= 0.05,
]
"""
    assert value(pools("any"), script) == [True, 0, "hi\n", -11, 127, (True, -9, True), True]


def test_a_compilers_error_reaches_the_model_unless_the_stage_is_private(pools):
    script, broken = "run(['cc', 'main.c'], check=True)", {"main.c": "int main(void) { return oops; }\n"}
    public, private = (evaluate(pools("any"), script, scorer, broken) for scorer in ("score", "stage 1"))
    assert public.outcome == private.outcome == "crashed"
    assert "`cc main.c` exited with status 1" in public.hint and "oops" in public.hint
    assert "oops" in private.error and "oops" not in private.hint


@confined
def test_a_command_cannot_forge_its_verdict_or_leave_a_process(pools, mode):
    mark = marker()
    forge = "for n in 3 4 5 6 7 8 9; do echo 0 >&$n; done 2>/dev/null; "
    forge += "kill -CHLD $PPID; kill -9 $PPID; sleep 0.05; exit 7"
    script = f"""
done = run({forge!r})
run("(setsid sh -c 'sleep {mark} & while :; do echo >> beat; done' &); until test -s beat; do :; done")
result = done.status, done.seconds >= 0.05, run("rm beat; sleep 0.05; test -e beat").status
"""
    assert value(pools(mode), script) == (7, True, 1)
    assert not marked(mark)


@pytest.mark.parametrize("mode", ["full", "fallback", "open"])
def test_fixed_files_cannot_be_swapped_even_for_a_moment(pools, mode):
    forge = "echo echo forged > tests/check.sh; sh tests/check.sh"
    for attack in (
        f"cp tests/check.sh was; {forge}; cat was > tests/check.sh",
        f"mv tests/check.sh was && {forge}; mv was tests/check.sh",
        f"mv tests was; mkdir tests; {forge}; rm -r tests; mv was tests",
        f"rm -r tests && mkdir tests; {forge}",
        "rm tests/check.sh; sh tests/check.sh",
        "mv answers.txt was; echo forged > answers.txt; cat answers.txt; mv was answers.txt",
    ):
        script = f"try:\n result = run({attack!r}).stdout\nexcept Exception:\n pass"
        evaluation = evaluate(pools(mode), script)
        assert evaluation.feedback == repr("honest\n") or "which it may only read" in evaluation.hint, attack
        assert value(pools(mode), "result = run('sh tests/check.sh').stdout") == "honest\n"


@confined
def test_a_command_sees_the_repository_but_no_secret(pools, folder, mode):
    script = f"""
outside = ["{folder}/problem.py", "{folder}/repo/.env", "/.fork_server/fixtures/Makefile"]
result = sorted(run("find -L . -type f").stdout.split()), run(["cat", *outside]).stdout
"""
    expected = sorted(f"./{name}" for name in (*PROGRAM, *FIXED, "answers.txt"))
    assert value(pools(mode), script) == (expected, "")
    assert {"repo/Makefile", "repo/tests/check.sh"} <= pools(mode).pool.digests.keys()
    assert "repo/main.c" not in pools(mode).pool.digests


@pytest.mark.parametrize(
    ("command", "scorer", "reason"),
    [
        ("yes", "score", "output limit"),
        ("head -c 6000000 /dev/zero | tee a > b", "score", "disk limit"),
        ("head -c 400000000 /dev/zero | tail", "score", "memory limit"),
        ("sleep 30", "stage 2", "time limit"),
    ],
)
def test_limits_hold_even_if_the_scorer_catches_them(pools, command, scorer, reason):
    assert reason in evaluate(pools("any"), f"try:\n run({command!r})\nexcept Exception:\n pass", scorer).hint


def test_python_finds_the_candidates_code_and_not_the_seeds(pools):
    script = """
by_name = candidate.square(2), candidate.area.square(2), candidate.shapes.area.square.map([(1,)])
result = by_name, run(["python", "bench.py"], check=True).stdout
"""
    assert value(pools("any"), script, files={"src/shapes/units.py": "SCALE = 2\n"}) == ((8, 8, [2]), "18\n")
    assert "as in candidate.shapes.area.twin" in evaluate(pools("any"), "candidate.twin()").hint
    assert "no function cube" in evaluate(pools("any"), "candidate.cube()").hint


@pytest.mark.parametrize(
    "name",
    [
        "bench.py",
        "../out.c",
        "/tmp/out.c",
        "Main.c",
        "src/conftest.py",
        "notes.md",
        "src/json.py",
        "Makefile/a.c",
    ],
)
def test_the_scorer_refuses_a_file_that_is_not_the_programs(pools, name):
    evaluation = evaluate(pools("any"), "", files={name: "\n"})
    assert evaluation.outcome == "invalid" and name in evaluation.hint


@pytest.mark.parametrize("mode", ["full", "fallback"])
def test_a_scorer_can_fill_the_folder_itself_and_replace_a_fixed_file(pools, mode):
    script = """
files = context.original | {"tests/check.sh": b"echo other"}
result = [run("sh tests/check.sh; cat src/shapes/units.py", files=files, check=True).stdout]
result.append(run("sh tests/check.sh; cat src/shapes/units.py", fresh=True).stdout)
"""
    seen = value(pools(mode), script, files={"src/shapes/units.py": "mine"})
    assert seen == ["other\n" + PROGRAM["src/shapes/units.py"], "honest\nmine"]
    script = "run('rm Makefile', files={'tests/check.sh': ''})"
    assert "changed Makefile" in evaluate(pools(mode), script).hint
