"""Unified diffs and `*** Begin Patch` replies, as models write them."""

import difflib
import re
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evolve.core.errors import BadEdit
from evolve.core.records import MAIN, Reply
from evolve.edits import apply_to_files

QUICK = settings(max_examples=100, deadline=None, derandomize=True, database=None)
PROGRAM = """\
import math  # This line is frozen.
# EVOLVE-BLOCK-START
def first(x):
    total = 0
    return total


def second(x):
    total = 0
    return total
# EVOLVE-BLOCK-END
"""
CHANGED = PROGRAM.replace("second(x):\n    total = 0", "second(x):\n    total = 1")
CHANGE = "-    total = 0\n+    total = 1\n"
HUNK = f" def second(x):\n{CHANGE}     return total\n"
HEADER = "--- a/program.py\n+++ b/program.py\n"
UPDATE = "*** Begin Patch\n*** Update File: program.py\n"


def apply(reply, files=None):
    return apply_to_files(files or {MAIN: PROGRAM}, Reply(reply))


@pytest.mark.parametrize(
    "reply",
    [
        f"I count from one.\n\n```diff\n{HEADER}@@ -80,2 +80,9 @@\n{HUNK}```\nThat is all.",
        f"{HEADER}@@ -1 +1 @@\n{HUNK}\nThis helps because:\n- it is larger\n+ it is simple\n",
        f"```python\n@@ ... @@\n{HUNK}```",
        f"```diff\n{HUNK}```",
        f"```\ndiff --git a/x.py b/x.py\nindex 12..34 100644\n--- a/x.py\n+++ b/x.py\n@@\n{HUNK}```",
        f"```diff\n--- original\t2026-01-01\n+++ modified\n@@\n{HUNK}\\ No newline at end of file\n",
        f"```diff\n@@\ndef second(x):\n{CHANGE}    return total\n```",
        "```diff\n  def second(x):\n-     total = 0\n+     total = 1\n```",
        f"```diff\n@@\n # An invented comment.\n imagined = 1\n{HUNK}```",
        f"```diff\n@@\n{HUNK} # EVOLVE-BLOCK-END  \n```",
        f"```diff\n@@ -9 +9 @@\n{CHANGE}```",
        f"```diff\n@@ -40,1 +40,1 @@ def second(x):\n{CHANGE}```",
        f"```diff\n import math\n...\n{HUNK}```",
        "1. Change it:\n   ```diff\n    def second(x):\n   -    total = 0\n   +    total = 1\n   ```",
        f"{UPDATE}@@ def second(x):\n{CHANGE}*** End Patch\n- It is larger.",
        f"{UPDATE}{HUNK}*** End Patch",
        f"{UPDATE}@@\n{CHANGE}*** End of File\n*** End Patch",
        f"```bash\napply_patch <<'EOF'\n{UPDATE}@@\n{HUNK}*** End Patch\nEOF\n```",
        f"It was:\n```python\ndef second(x):\n    total = 0\n```\nSo:\n```diff\n{HUNK}```",
        f"```diff\n{CHANGE}```\nIn full:\n```python\ndef second(x):\n    total = 1\n    return total\n```",
        "*** Begin Patch\n*** Delete File: program.py\n*** Add File: program.py\n"
        + "".join(f"+{line}\n" for line in CHANGED.splitlines())
        + "*** End Patch",
    ],
)
def test_the_ways_in_which_models_write_one_change(reply):
    assert apply(reply) == {MAIN: CHANGED}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (f"```diff\n@@ -70 +70 @@\n{CHANGE}```", "hunk 1 of the patch matches more than once"),
        (f"```diff\n@@\n{HUNK}@@\n-absent = 1\n+absent = 2\n```", "hunk 2 of the patch matches nothing"),
        ("```diff\n-import math\n+import os\n```", "outside the editable blocks"),
        ("*** Begin Patch\n*** Delete File: program.py\n*** End Patch", "deletes or renames program.py"),
        (f"{UPDATE}*** Move to: other.py\n@@\n{HUNK}*** End Patch", "deletes or renames"),
        (f"{UPDATE}@@ def third(x):\n+    y = 1\n*** End Patch", "which is not there"),
    ],
)
def test_a_patch_that_cannot_be_applied_says_why(reply, reason):
    with pytest.raises(BadEdit, match=reason):
        apply(reply)


def test_a_patch_within_the_programs_own_text_is_only_text():
    code = 'def first(x):\n    return """\n--- a\n+++ b\n@@ -1 +1 @@\n-a\n+b\n"""\n'
    assert code in apply(f"```python\n{code}```")[MAIN]


FILES = {"src/a.py": "A = 1\n", "src/b.c": "int b = 1;\n"}


@pytest.mark.parametrize(
    "reply",
    [
        "*** Begin Patch\n*** Update File: /home/me/src/a.py\n-A = 1\n+A = 2\n*** Add File: src/new.py\n"
        "+N = 1\n+\n+M = 2\n*** Update File: src/b.c\n@@\n-int b = 1;\n+int b = 2;\n*** End Patch",
        "diff --git a/src/new.py b/src/new.py\nnew file mode 100644\n--- /dev/null\n+++ b/src/new.py\n"
        "@@ -0,0 +1,7 @@\n+N = 1\n\n+M = 2\n\nAnd then:\n\n--- a/src/a.py\n+++ b/src/a.py\n@@ -1 +1 @@\n"
        "-A = 1\n+A = 2\n--- b.c\n+++ b.c\n@@ -1 +1 @@\n-int b = 1;\n+int b = 2;\n",
    ],
)
def test_one_patch_changes_several_files_and_adds_one(reply):
    expected = {"src/a.py": "A = 2\n", "src/b.c": "int b = 2;\n", "src/new.py": "N = 1\n\nM = 2\n"}
    assert apply(reply, FILES) == expected


@pytest.mark.parametrize("name", ["../out.py", "/etc/out.py", "tests/test_a.py"])
def test_a_patch_adds_no_file_that_other_edits_may_not(name):
    with pytest.raises(BadEdit, match="as a new file"):
        apply(f"*** Begin Patch\n*** Add File: {name}\n+x = 1\n*** End Patch", FILES)


def diff_of(old, new, context):
    lines = difflib.unified_diff(old, new, "a/notes.md", "b/notes.md", n=context, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def text(lines):
    return "".join(f"{line}\n" for line in lines)


AWKWARD = st.lists(st.sampled_from(["a", "b", "  a", "", "- c", "+ d", "```", "@@", "# e"]), max_size=14)


@QUICK
@given(AWKWARD, AWKWARD, st.integers(0, 3), st.sampled_from(["{}", "```diff\n{}```"]))
def test_a_true_diff_gives_exactly_the_new_text(old, new, context, form):
    old = ["title", *old]
    assume(old != new)
    child = apply(form.format(diff_of(old, new, context)), {"notes.md": text(old)})
    assert child == {"notes.md": text(new)}


@QUICK
@given(st.lists(st.sampled_from("====cdi"), min_size=2, max_size=30), st.randoms(), st.booleans())
def test_wrong_numbers_do_not_matter_where_the_text_is_clear(fates, rng, as_begin_patch):
    old = [f"line {index}" for index in range(len(fates))]
    outcomes = {"=": ["{}"], "c": ["changed {}"], "d": [], "i": ["{}", "after {}"]}
    new = [form.format(line) for line, fate in zip(old, fates, strict=True) for form in outcomes[fate]]
    assume(old != new)
    diff = diff_of(old, new, 2)
    if as_begin_patch:
        hunks = re.sub("(?m)^@@.*", "@@", diff.split("\n", 2)[2])
        reply = f"*** Begin Patch\n*** Update File: notes.md\n{hunks}*** End Patch"
    else:
        reply = re.sub("(?m)^@@.*", lambda _: "@@ -{},{} +{},{} @@".format(*rng.sample(range(40), 4)), diff)
    assert apply(reply, {"notes.md": text(old)}) == {"notes.md": text(new)}


PIECES = [*f"{HEADER}{UPDATE}{HUNK}".splitlines(), "@@", "@@ -3,0 +4 @@", "```diff", "```", "", "-", "+x = 1"]
PIECES += ["*** Add File: x.py", "--- /dev/null", "diff --git a b", "-# EVOLVE-BLOCK-END", "...", " # c"]


@QUICK
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_jumble_is_refused_or_keeps_the_frozen_text(lines):
    with suppress(BadEdit):
        [child] = apply(text(lines)).values()
        assert child.startswith("import math  # This line is frozen.\n# EVOLVE-BLOCK-START\n")
        assert child.endswith("# EVOLVE-BLOCK-END\n")
