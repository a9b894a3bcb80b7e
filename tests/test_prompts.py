from random import Random

import pytest

from evolve import Fault
from evolve.core.records import MAIN, Failure, Program, Reply, Spec
from evolve.edits import apply_reply
from evolve.operators import OPERATORS
from evolve.prompts import Material, Prompter, Style

INNER = """\
def f(x):
    a = 1
    # EVOLVE-BLOCK-START
    b = 2
    c = 3
    # EVOLVE-BLOCK-END
    return b
"""
SPEC = Spec("", "Do {{ this }} well.", INNER, False, False, 60, (), False, None, {})


def program(score, source=INNER, **more):
    return Program(1, {MAIN: source}, score, **more)


def write(prompter, name, parent, examples, failures, rng, small=False, **more):
    """The prompt of a built-in operator."""
    operator = OPERATORS[name]
    style = Style(operator.template, None, operator.small_template, operator.shows_outline)
    return prompter.prompt(style, Material(parent, examples, failures, **more), rng, small)


def test_the_parts_come_in_order_and_stay_text():
    parent = program(3, metrics={"speed": 4.5}, feedback="``` {{ 7 * 7 }}")
    examples = [program(1, "worse = 1\n"), program(2, "better = 1\n")]
    prompt = write(Prompter(SPEC), "diff", parent, examples, [Failure("crashed", "It broke.")], Random(0))
    parts = [
        "Score 1",
        "worse = 1",
        "Score 2",
        "better = 1",
        INNER,
        "Score: 3",
        "speed: 4.5",
        "It broke.",
        "SEARCH",
    ]
    assert sorted(parts, key=prompt.user.index) == parts
    assert "````text\n``` {{ 7 * 7 }}\n````" in prompt.user
    assert "Do {{ this }} well." in prompt.system
    assert prompt.system == write(Prompter(SPEC), "rewrite", program(9), [], [], Random(1)).system


@pytest.mark.parametrize("seed", range(4))
def test_a_small_model_goes_on_from_an_editable_line(seed):
    prompt = write(
        Prompter(SPEC), "rewrite", program(1), [program(0, "other = 1\n")], [], Random(seed), small=True
    )
    assert "other" not in prompt.user
    assert prompt.opening.endswith(("b =", "c ="))
    assert "= 9\n    # EVOLVE-BLOCK-END" in apply_reply(
        INNER, Reply(prompt.opening + " 9\n    return b\n```")
    )


def test_own_templates_replace_ours_one_by_one(tmp_path):
    (tmp_path / "diff.jinja").write_bytes(b"\xef\xbb\xbfBeat {{ parent.score }}.\r\nNow.")
    prompter = Prompter(SPEC, tmp_path)
    assert write(prompter, "diff", program(3), [], [], Random(0)).user == "Beat 3.\nNow."
    assert "current program" in write(prompter, "rewrite", program(3), [], [], Random(0)).user


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("dif.jinja", "", "did you mean 'diff.jinja'"),
        ("diff.txt", "", "holds none of the templates"),
        ("diff.jinja", "\n{% if %}", "diff.jinja is wrong on line 2"),
        ("diff.jinja", "{{ parnet }}", "'parnet' is undefined"),
    ],
)
def test_a_wrong_template_is_named(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(Fault, match=words):
        write(Prompter(SPEC, tmp_path), "diff", program(1), [], [], Random(0))


@pytest.mark.parametrize(
    ("template", "words", "opening"),
    [
        ("crossover", "other = 1", "="),
        ("repair", "fails: NameError: z", "c ="),
        ("draft", "    ...\n", "    a = 1\n    return"),
        ("simplify", "shorter", "="),
    ],
)
def test_each_operator_has_a_short_form_for_a_small_model(template, words, opening):
    more = {"other": program(0, "other = 1\n"), "error": 'File "program.py", line 5, in f\nNameError: z'}
    prompt = write(Prompter(SPEC), template, program(1), [], [], Random(0), small=True, **more)
    assert words in prompt.user
    assert len(prompt.user) < 200
    assert prompt.opening.endswith(opening)


@pytest.mark.parametrize("name", ["crossover", "repair", "draft", "simplify", "notes", "history"])
def test_any_template_can_be_replaced(tmp_path, name):
    (tmp_path / f"{name}.jinja").write_text("Mine.")
    prompter = Prompter(SPEC, tmp_path)
    if name in ("notes", "history"):
        assert prompter.notes(Material(program(1))).user.startswith("Mine.")
    else:
        assert write(prompter, name, program(1), [], [], Random(0)).user == "Mine."


@pytest.mark.parametrize("small", [False, True])
def test_the_outline_of_statements_that_share_a_line_is_still_python(small):
    parent = program(1, "def f(x):\n    a = 1; b = (2 +\n        3)\n    return b\n")
    prompt = write(Prompter(SPEC), "draft", parent, [], [], Random(0), small=small)
    assert "def f(x):\n    ...\n```" in prompt.user
