"""A profile in the parent's feedback decides which code a prompt shows."""

from random import Random

from evolve.core.records import Program, Spec
from evolve.prompts import listing

COLD_PYTHON = "".join(f"def cold{n}():\n    return {n}\n\n\n" for n in range(1500))
COLD_C = "".join(f"int cold{n}(void) {{\n  return {n};\n}}\n" for n in range(1500))
METHOD = "    @cached\n    def scan(\n        self,\n    ):\n        for _ in self:\n\n            pass\n"
FUNCTION = "static int walk(int n)\n{\n#ifdef X\n  walk(1);\n#endif\n  n++;\n  return n;\n}\n"
FILES = {
    "big.py": f"import re\n{COLD_PYTHON}class Lexer:\n{METHOD}\n    def after(self): pass\n",
    "big.c": f"{COLD_C}{FUNCTION}int after;\n",
    "warm.py": "def warm():\n    pass\n" + "# padding\n" * 500,
    "table.py": "TABLE = [\n" + "    0,\n" * 5000 + "]\n",
}
PROFILE = """Where the benchmark's time goes:
 own  with calls
 50%   60%        big.py:6003 scan
 20%   20%        big.c:4506 walk
 10%   10%        table.py:1 <module>
  5%  100%        warm.py:1 warm
  1%    1%        gone.py:1 gone"""
SPEC = Spec("", "", "", False, False, 1, (), False, None, {}, files=FILES)


def test_hot_functions_are_always_shown_and_an_unused_table_never_is():
    for seed in range(10):
        shown = listing.show_program(Program(1, FILES, feedback=PROFILE), SPEC, Random(seed))
        assert METHOD in shown and FUNCTION in shown and FILES["warm.py"] in shown
        assert "big.py (a part)\n```python\nimport re\n" in shown and "// ...\nstatic int walk" in shown
        assert "return 700" not in shown and "def after" not in shown and "int after" not in shown
        assert "TABLE" not in shown and "table.py" in shown


def test_a_profile_that_points_nowhere_does_no_harm():
    files = FILES | {"empty.py": ""}
    for line in ("big.py:0 (", "big.c:999999999 <anonymous>", "empty.py:3 f", "table.py:1 <module>"):
        shown = listing.show_program(Program(1, files, feedback=f" 9%  9%  {line}"), SPEC, Random(0), 6000)
        assert "```" in shown and len(shown) < 7000
