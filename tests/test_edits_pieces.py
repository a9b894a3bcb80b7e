"""A large Python file is read piece by piece, with the same results as if it were read whole."""

import ast
import hashlib
from pathlib import Path
from random import Random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolve.core.errors import BadEdit
from evolve.core.records import MAIN, Program, Reply
from evolve.edits import apply_reply, fingerprint, pieces, syntax
from evolve.edits.statements import top_level_statements
from evolve.operators import OPERATORS, Job, spans
from evolve.operators.editing import child_of

FRAGMENTS = [
    "def f(é):\n    return é",
    "class C:\n    x = 'it\\'s'\n\n    @property\n    def m(self): pass",
    "# a comment",
    "@cache",
    "a = 1; b = 2",
    'TEXT = """',
    '"""',
    "-1.5",
    "x = (",
    "1)",
    "if a:",
    "    pass",
    "else: pass",
    "return",
    "global a",
    "from __future__ import annotations",
]


def outcome(read, source):
    try:
        return read(source)
    except BadEdit as refusal:
        return str(refusal)


def shape_in_pieces(source):
    return " ".join(pieces.shape_in_parts(source))


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.sampled_from(["\n", "\n\n"])), max_size=6))
def test_pieces_compile_if_the_whole_does_and_have_its_shape(parts):
    source = "".join(fragment + ending for fragment, ending in parts)
    check_pieces(source)
    pieces.pieces_of.cache_clear()
    with mock.patch.multiple(pieces, _LARGE_FILE=0, _SHORT_ONES_IN_A_PIECE=2):
        check_pieces(source)


def check_pieces(source):
    whole = outcome(lambda text: syntax.shape(syntax.parse(text)), source)
    in_pieces = outcome(shape_in_pieces, source)
    if whole.startswith("Module"):
        assert in_pieces == whole
        assert fingerprint({MAIN: source}) == hashlib.sha256(repr((MAIN, whole)).encode()).hexdigest()
        ends = {node.end_lineno for node in ast.parse(source).body}
        assert {statement.span.stop for statement in top_level_statements(source)} == ends
    else:
        assert "syntax error" in in_pieces


def test_the_shape_of_a_name_is_what_campaigns_have_stored():
    assert shape_in_pieces("é = x\n") == (
        "Module(body) [1] Assign(targets value) Name(id ctx) Load() 'x' [1] Name(id ctx) Store() '\\xe9'"
    )


def test_real_files_have_the_shape_of_the_whole():
    for file in sorted(Path(syntax.__file__).parent.glob("[b-d]*.py")):
        assert shape_in_pieces(file.read_text()) == syntax.shape(syntax.parse(file.read_text()))


def functions(first, last):
    return "".join(f"def f{n}(x):\n    return x * {n}.5\n\n\n" for n in range(first, last))


BLOCK = f"# EVOLVE-BLOCK-START\n{functions(700, 1500)}# EVOLVE-BLOCK-END\n\n"
LARGE = functions(0, 700) + BLOCK + functions(1500, 1600)


@pytest.fixture
def parsed(monkeypatch):
    """The length of each text that is parsed once the large program is known."""
    fingerprint({MAIN: LARGE})
    lengths = []
    parse = ast.parse
    monkeypatch.setattr(ast, "parse", lambda text, *rest: lengths.append(len(text)) or parse(text, *rest))
    assert spans.tree_of("x") and lengths.pop() == 1
    return lengths


@pytest.mark.parametrize(
    "reply",
    [
        "<<<<<<< SEARCH\n    return x * 900.5\n=======\n    return math.e\n>>>>>>> REPLACE",
        "```python\nimport math\n\ndef f900(x):\n    return math.e\n```",
    ],
)
def test_an_edit_parses_little_more_than_it_changes(parsed, reply):
    child = apply_reply(LARGE, Reply(reply))
    assert fingerprint({MAIN: child}) != fingerprint({MAIN: LARGE})
    assert "def f900(x):\n    return math.e\n" in child
    assert sum(parsed) < len(LARGE) / 20


def test_definitions_with_one_name_are_cut_apart_too():
    source = "".join(f"@rule(\n)\ndef _(x):\n    return {n}\n\n\n" for n in range(1500))
    assert max(len(piece.text) for piece in pieces.pieces_of(source)) < len(source) / 10


def test_a_syntax_error_is_reported_at_its_line_in_the_whole_file():
    reply = "<<<<<<< SEARCH\n    return x * 900.5\n=======\n    return x *\n>>>>>>> REPLACE"
    with pytest.raises(BadEdit, match="syntax error on line 3603:"):
        apply_reply(LARGE, Reply(reply))


def test_tune_changes_editable_numbers_all_over_a_large_file_without_parsing_it_whole(parsed):
    changed = set()
    for seed in range(25):
        child = child_of(OPERATORS["tune"], Job(Program(1, {MAIN: LARGE}), Random(seed)))[MAIN]
        pairs = zip(LARGE.split("\n"), child.split("\n"), strict=True)
        changed |= {float(old.split()[-1]) for old, new in pairs if old != new}
    assert 700 < min(changed) < 850
    assert 1350 < max(changed) < 1500
    assert max(parsed) < len(LARGE) / 5
