"""Tell a change to a problem's description or prompts from a change to how it scores.

The description usually stands in the same file as the scorer, so that file's digest cannot tell them apart.
A campaign therefore also stores the digest that the file would have without those words.
"""

import ast
import hashlib
import inspect
from pathlib import Path
from typing import Any

from evolve.core.errors import BadEdit, UsageError
from evolve.core.records import Spec
from evolve.core.text import read_text
from evolve.edits import fingerprint
from evolve.evaluators.dependencies import digest
from evolve.evaluators.pool import Pool
from evolve.store import Reader

_WHOLE_FILE = "the description"  # This stands in for the digest of a file that holds only the description.
_PROSE_SUFFIXES = (".md", ".txt", ".rst")
_YAML_SUFFIXES = (".yaml", ".yml")
# A description may pass through these functions and methods, which only tidy a text.
_TIDYING = ("dedent", "cleandoc", "strip", "lstrip", "rstrip", "format")


def digests_without_words(pool: Pool) -> dict[str, str]:
    """Return a digest of each of the pool's files that holds the description or names the prompts."""
    digests = {}
    for name, known in pool.digests.items():
        found = digest_without_words(pool.folder / name, pool.spec)
        if found and digest(pool.folder / name) == known:  # It may have been edited since it was loaded.
            digests[name] = found
    return digests


def is_only_reworded(name: str, known: str | None, reader: Reader, pool: Pool) -> bool:
    """Return whether a file that no longer has its known digest differs only in description or prompts."""
    file = pool.folder / name
    stored = (reader.fact("without_words") or {}).get(name)
    if stored:
        return bool(digest_without_words(file, pool.spec) == stored)
    # An earlier release stored no such digest, so the old description is put back into the file instead.
    return file.suffix == ".py" and _digest_with(file, reader.spec().description, keeps_prompts=True) == known


def is_description(value: Any, spec: Spec) -> bool:
    return isinstance(value, str) and inspect.cleandoc(value).strip() == spec.description.strip()


def digest_without_words(file: Path, spec: Spec) -> str | None:
    """Return the digest that a file would have without the description, or None if it does not hold that."""
    suffix = file.suffix.lower()
    if suffix == ".py":
        return _digest_with(file, "", keeps_prompts=False)
    if suffix not in (*_PROSE_SUFFIXES, *_YAML_SUFFIXES) or not spec.description.strip():
        return None
    try:
        text = read_text(file, "description")
    except UsageError:
        return None
    if suffix in _YAML_SUFFIXES:
        return _yaml_digest(text, spec)
    return _WHOLE_FILE if is_description(text, spec) else None


def _yaml_digest(text: str, spec: Spec) -> str | None:
    """Return the digest of a peer's settings file without the one value that is the description."""
    import yaml

    try:
        events = [(type(event).__name__, getattr(event, "value", None)) for event in yaml.parse(text)]
    except yaml.YAMLError:
        return None
    kept = [(kind, "" if is_description(value, spec) else value) for kind, value in events]
    return None if kept == events else hashlib.sha256(ascii(kept).encode()).hexdigest()


def _digest_with(file: Path, description: str, *, keeps_prompts: bool) -> str | None:
    """Return the digest that a module would have with this description, or None if it makes no Problem."""
    try:
        source = read_text(file, "module")
        if "Problem" not in source or "evolve" not in source:
            return None
        tree = ast.parse(source)
        calls = [node for node in ast.walk(tree) if _makes_problem(node)]
        is_read_back = any(getattr(node, "attr", None) == "description" for node in ast.walk(tree))
        if not calls or is_read_back:
            return None
        for call in calls:
            assert isinstance(call, ast.Call)
            _replace_description(call, tree, ast.Constant(description))
            if not keeps_prompts:
                call.keywords = [keyword for keyword in call.keywords if keyword.arg != "prompts"]
        return fingerprint({"module.py": ast.unparse(tree)})
    except (UsageError, BadEdit, SyntaxError, ValueError):
        return None


def _makes_problem(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in ("Problem", "evolve.Problem")


def _replace_description(call: ast.Call, tree: ast.Module, text: ast.Constant) -> None:
    """Put this text in place of a call's description, if nothing else can depend on that."""
    keyword = next((keyword for keyword in call.keywords if keyword.arg == "description"), None)
    given = keyword.value if keyword else next(iter(call.args), None)
    if isinstance(given, ast.Name):
        assignment = _only_assignment(given.id, tree)
        if assignment and _is_plain_text(assignment.value):
            assignment.value = text
    elif keyword and _is_plain_text(given):
        keyword.value = text
    elif _is_plain_text(given):
        call.args[0] = text


def _only_assignment(name: str, tree: ast.Module) -> ast.Assign | None:
    """Return the statement that sets a variable, if the variable is set once and then used once."""
    mentions = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
    if len(mentions) != 2:
        return None
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    return next(
        (node for node in assignments if len(node.targets) == 1 and node.targets[0] in mentions), None
    )


def _is_plain_text(node: ast.AST | None) -> bool:
    """Return whether an expression only makes a string. It may fill values in, but it changes nothing."""
    if not isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call):
        return False
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
    only_tidies = all(ast.unparse(call.func).rpartition(".")[2] in _TIDYING for call in calls)
    return only_tidies and not any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
