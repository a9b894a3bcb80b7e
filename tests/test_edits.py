import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve import UsageError
from evolve.core.errors import BadEdit
from evolve.core.records import Reply
from evolve.edits import apply_reply, check_markers, fingerprint
from evolve.edits.blocks import frozen, lines_of

CASES = Path(__file__).parents[2] / "shared/cases/replies.json"
SHARED = json.loads(CASES.read_text()) if CASES.exists() else {"cases": []}

PARENT = """\
import math

CEILING = 500


# EVOLVE-BLOCK-START
RATE = 3


def grow(x):
    for _ in range(2):
        x = x * RATE
    return x


def answer():
    start = 1
    return grow(start)
# EVOLVE-BLOCK-END


def run():
    return min(answer(), CEILING)
"""
INNER = """\
def run():
    base = 1
    # EVOLVE-BLOCK-START
    extra = 2
    # EVOLVE-BLOCK-END
    return base + extra
"""
PLAIN = "import math\n\n\ndef run():\n    return math.floor(1.5)\n"
CLASS = "class Box:\n    def size(self):\n        return 1\n\n\ndef run():\n    return Box().size()\n"
SCRIPT = "total = 0\nfor i in range(3):\n    total += i\n\n\ndef run():\n    return total\n"


def diff(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def fence(code):
    return f"```python\n{code}\n```\n"


def result(parent, text, finish_reason="stop"):
    child = apply_reply(parent, Reply(text, finish_reason))
    assert frozen(lines_of(child)) == frozen(lines_of(parent))
    if fingerprint({"p.py": child}) == fingerprint({"p.py": parent}):
        return None
    exec(child, names := {})
    return names["run"]()


@pytest.mark.parametrize("case", SHARED["cases"], ids=lambda case: case["name"])
def test_shared_cases(case):
    try:
        found = result(case.get("parent", SHARED["parent"]), case["reply"], case["finish_reason"])
    except BadEdit:
        found = None
    assert found == case["run"]


KEEP = "def keep():\n    return 0\n"  # so that a reply is not the whole program

APPLIES = {
    "a table that is made again and then filled": (
        f"W = [0]\n{KEEP}def run():\n    return 0\n",
        fence("W = [0] * 3\nfor i in range(3):\n    W[i] = i\ndef run():\n    return sum(W)"),
        3,
    ),
    "names bound together": (f"A, B = 1, 2\n{KEEP}def run():\n    return A + B\n", fence("A, B = 3, 4"), 7),
    "an import that overrides one": (
        f"from math import floor\n{KEEP}def run():\n    return floor(1.5)\n",
        fence("from math import ceil as floor\ndef run():\n    return floor(2.5)"),
        3,
    ),
    "a call that sets up a module": (
        PARENT,
        fence("import random\nrandom.seed(1)\ndef answer():\n    return random.randrange(1000)"),
        137,
    ),
    "an example with its own constant": (
        PARENT,
        fence("def answer():\n    return RATE") + "For example:\n" + fence("RATE = 50\nprint(answer())"),
        3,
    ),
    "a default that needs a later constant": (
        f"{KEEP}def run():\n    return 1\nK = 2\n",
        fence("K = 3\nM = K * 2\ndef run(m=M):\n    return m"),
        6,
    ),
    "a __future__ import": (
        PARENT,
        fence("from __future__ import annotations\ndef answer():\n    return 5"),
        5,
    ),
    "spaces for a seed with tabs": (INNER.replace("    ", "\t"), fence(INNER.replace("= 2", "= 4")), 5),
    "tabs for spaces": (PARENT, diff("\tstart = 1", "\tstart = 2"), 18),
    "only SEARCH lost its indent": (PARENT, diff("start = 1", "    start = 2"), 18),
    "too much indent": (PARENT, diff("        start = 1", "        start = 2\n        start += 1"), 27),
    "a level further out": (PARENT, diff("    x = x * RATE", "    x = x * RATE\nx += 1"), 10),
    "part of a line": (PARENT, diff("range(2)", "range(3)"), 27),
    "blank lines differ": (PARENT, diff("RATE = 3\ndef grow(x):", "RATE = 4\ndef grow(x):"), 16),
    "fences inside the halves": (PARENT, diff("```python\nRATE = 3\n```", "```python\nRATE = 5\n```"), 25),
    "indented markers": (
        PARENT,
        "  <<<<<<< SEARCH\n  RATE = 3\n  =======\n  RATE = 6\n  >>>>>>> REPLACE",
        36,
    ),
    "old Mac line ends": (PARENT, diff("RATE = 3", "RATE = 2").replace("\n", "\r"), 4),
    "a block on the result of another": (
        PARENT,
        diff("RATE = 3", "RATE = 7") + diff("RATE = 7", "RATE = 8"),
        64,
    ),
    "a marker as context": (
        PARENT,
        diff("# EVOLVE-BLOCK-START\nRATE = 3", "# EVOLVE-BLOCK-START\nRATE = 2"),
        4,
    ),
    "thinking tags": (PARENT, f"<thinking>{fence('RATE = 9')}</thinking>\n{fence('RATE = 2')}", 4),
    "a tag inside code": (PARENT, fence("def answer():\n    return len('</think>')"), 8),
    "a constant alone": (PARENT, fence("RATE = 10"), 100),
    "a new constant": (PARENT, fence("STEP = 4\ndef answer():\n    return grow(STEP)"), 36),
    "a constant made by a helper": (PARENT, fence("N = grow(2)\ndef answer():\n    return N"), 18),
    "a table filled by a loop": (
        PARENT,
        fence("T = []\nfor i in range(4):\n    T.append(i)\ndef answer():\n    return sum(T)"),
        6,
    ),
    "a decorator": (PARENT, fence("import functools\n@functools.cache\ndef answer():\n    return 5"), 5),
    "a failing usage example": (
        PARENT,
        fence("def answer():\n    x = 6\n    return x\nx = nope()\nassert 0"),
        6,
    ),
    "a recursive version": (PARENT, fence("def grow_v1(x):\n    return x if x > 6 else grow_v1(x + 1)"), 7),
    "a version that calls the last": (
        PARENT,
        fence("def answer_v1():\n    return 1\ndef answer_v2():\n    return answer_v1() + 1"),
        2,
    ),
    "the old function, then the new": (
        PARENT,
        fence("def answer():\n    return 1") + fence("def answer():\n    return 2"),
        2,
    ),
    "helper and caller in two fences": (
        PARENT,
        fence("def h():\n    return 3") + fence("def answer():\n    return h()"),
        3,
    ),
    "a transcript after the code": (
        PARENT,
        fence("def answer():\n    return 4") + "```\n>>> answer()\n4\n```",
        4,
    ),
    "an indented fence": (PARENT, "1. Do this:\n   ```Python\n   def answer():\n       return 5\n   ```", 5),
    "an unclosed fence": (PARENT, "```python\ndef answer():\n    return 6", 6),
    "prose around bare code": (PARENT, "Try this.\n\ndef answer():\n    return 7\n\nIt is much better.", 7),
    "a frozen function quoted as it is": (
        PARENT,
        fence("def answer():\n    return 8\ndef run():\n    return min(answer(), CEILING)"),
        8,
    ),
    "the block with its markers": (
        PARENT,
        fence("# EVOLVE-BLOCK-START\ndef answer():\n    return 2\n# EVOLVE-BLOCK-END"),
        2,
    ),
    "a whole file without markers": (
        PARENT,
        fence(PARENT.replace("# EVOLVE", "# ").replace("= 3", "= 2")),
        4,
    ),
    "a block inside a function": (INNER, fence(INNER.replace("2", "5")), 6),
    "an inner block alone": (INNER, fence("# EVOLVE-BLOCK-START\nextra = 6\n# EVOLVE-BLOCK-END"), 7),
    "an inner block without markers": (
        INNER,
        fence("def run():\n    base = 1\n    extra = 7\n    return base + extra"),
        8,
    ),
    "no markers, and the import left out": (PLAIN, fence("def run():\n    return math.floor(2.5)"), 2),
    "a method without its class": (CLASS, fence("    def size(self):\n        return 3"), 3),
    "a script's loop": (SCRIPT, fence(SCRIPT.replace("3", "5")), 10),
}


@pytest.mark.parametrize(("parent", "reply", "expected"), APPLIES.values(), ids=APPLIES)
def test_replies_that_apply(parent, reply, expected):
    assert result(parent, reply) == expected


REFUSED = {
    "part of a number": (diff("50", "90"), "matches nothing"),
    "an empty SEARCH": (diff("", "RATE = 4"), "empty"),
    "no divider": ("<<<<<<< SEARCH\nRATE = 3\n>>>>>>> REPLACE", "======="),
    "a second block left open": (diff("RATE = 3", "RATE = 4") + "<<<<<<< SEARCH\n    start = 1\n", "block 2"),
    "a frozen constant": (fence("CEILING = 10**9\ndef answer():\n    return 10**6"), "CEILING is frozen"),
    "a frozen function": (fence("def run():\n    return 1"), "run is frozen"),
    "a whole file with other frozen text": (fence(PARENT.replace("500", "900")), "frozen"),
    "a new marker": (diff("RATE = 3", "# EVOLVE-BLOCK-END\nRATE = 4\n# EVOLVE-BLOCK-START"), "marker"),
    "another function altogether": (fence("def other():\n    return 1"), "no new version of grow, answer"),
    "a stray return": (diff("RATE = 3", "return 3"), "syntax error"),
    "a null": (diff("RATE = 3", "RATE = '\0'"), "null"),
    "a sound draft and a broken answer": (
        fence("def answer():\n    return 1") + fence("def answer(:\n    pass"),
        "syntax",
    ),
    "thinking that never ends": ("<think>\n" + diff("RATE = 3", "RATE = 4"), "no SEARCH"),
    "deep nesting": (fence("def answer_v1():\n    return " + "-" * 900 + "1"), "nested"),
    "a huge reply": ("x" * 2**21, "limit of 1 MiB"),
}


@pytest.mark.parametrize(("reply", "reason"), REFUSED.values(), ids=REFUSED)
def test_replies_that_are_refused(reply, reason):
    with pytest.raises(BadEdit, match=reason):
        result(PARENT, reply)


def test_a_cut_off_reply_names_the_token_limit_even_if_it_would_apply():
    with pytest.raises(BadEdit, match="token limit"):
        result(PARENT, diff("RATE = 3", "RATE = 4"), "length")


def test_a_whole_file_is_taken_as_it_is():
    code = "# Rounds up.\nimport math\n\n\ndef run():\n    return math.ceil(1.5)\n"
    assert apply_reply(PLAIN, Reply(f"```python\n{code}```")) == code


def test_duplicates_ignore_comments_and_layout_only():
    def same(a, b):
        return fingerprint({"p.py": a}) == fingerprint({"p.py": b})

    assert same("x = (1,\n  2)  # pair\n", "x=1,2\n")
    assert not any(same("x = 1\n", other) for other in ("x = 1.0\n", "x = True\n", "x = '1'\n", "y = 1\n"))
    assert not same("x[1:]\n", "x[:1]\n")


@pytest.mark.parametrize("marker", ["START", "END"])
def test_a_lone_marker_is_named(marker):
    with pytest.raises(UsageError, match=f"EVOLVE-BLOCK-{marker} on line 2"):
        check_markers(f"x = 1\n# EVOLVE-BLOCK-{marker}\n", "seed.py")


PIECES = [
    *lines_of(PARENT + INNER + CLASS),
    "<<<<<<< SEARCH",
    "=======",
    ">>>>>>> REPLACE",
    "```",
    "```python",
]
PIECES += ["<think>", "</think>", "~~~", "def answer_v2():", "    return 2", "a = 1; RATE = 2", "\\", '"""']
SOME_LINES = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=7).map("\n".join)
REPLIES = st.one_of(
    st.binary().map(lambda data: data.decode(errors="surrogateescape")),
    st.lists(SOME_LINES | st.builds(diff, SOME_LINES, SOME_LINES) | SOME_LINES.map(fence), max_size=3).map(
        "\n".join
    ),
    st.lists(st.sampled_from([reply for _, reply, _ in APPLIES.values()]), max_size=3).map("\n".join),
)


@settings(max_examples=400)
@given(st.sampled_from([PARENT, INNER, PLAIN, CLASS, SCRIPT]), REPLIES)
def test_any_reply_gives_a_sound_child_or_a_refusal(parent, reply):
    try:
        child = apply_reply(parent, Reply(reply))
    except BadEdit as refusal:
        assert str(refusal)
    else:
        compile(child, "child", "exec")
        assert frozen(lines_of(child)) == frozen(lines_of(parent))
