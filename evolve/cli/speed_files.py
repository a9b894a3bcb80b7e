"""Guess which of a repository's files may change, and which belong to its benchmark or its holdout.

A candidate must not be able to change the tests or the benchmark that judge it, so the guess leaves out
whatever looks like a part of them.
"""

import re
from pathlib import PurePosixPath

from evolve.core.errors import UsageError
from evolve.core.text import read_text
from evolve.edits import paths
from evolve.edits.languages import is_code, language
from evolve.evaluators.repository import Repository

# Files that match these patterns are not taken for the code that is to be made faster.
_NOT_THE_PRODUCT = (
    "/doc",
    "/docs",
    "/example",
    "/examples",
    "/scripts",
    "/tools",
    "vendor",
    "third_party",
    "*.sh",
    "*.pyi",
)
# A command that uses one of these tools may run further commands, which stand in one of these files.
_USES_RECIPES = re.compile(r"\b(make|npm|yarn)\b|\.sh\b")
_RECIPE_FILES = ("Makefile", "makefile", "package.json", "*.sh")

_SCRIPT_LANGUAGES = ("python", "javascript", "typescript", "ruby", "perl", "julia", "r", "lua", "php")
_LANGUAGES_BUILT_BY_MAKE = ("c", "cpp", "fortran")
_IS_TEST = re.compile(r"^\s*(def test_|(import|from) (pytest|unittest)\b)", re.MULTILINE)
_HAS_MAIN = re.compile(r"\b(int|fn|func|void)\s+main\s*\(")


def guess_build(repository: Repository, editable_files: list[str]) -> str | None:
    """Return `make` for compiled code with a Makefile, and otherwise None."""
    is_compiled = any(language(name).fence in _LANGUAGES_BUILT_BY_MAKE for name in editable_files)
    has_makefile = "Makefile" in repository.fixed or "makefile" in repository.fixed
    return "make" if is_compiled and has_makefile else None


def benchmark_files(repository: Repository, bench: str, build: str | None, test: str) -> list[str]:
    """Return the fixed files that hold the benchmark and its data. Those in its command come first."""
    named = _words_of(bench)
    built = _files_named_by([build or ""], repository) - _files_named_by([test], repository)

    def belongs(name: str) -> bool:
        is_built_program = name in built and not paths.is_harness(name)
        return name in named or (is_code(name) and (is_built_program or _is_benchmark(name, bench)))

    names = [name for name in repository.fixed if belongs(name) and not (repository.root / name).is_symlink()]
    return sorted(names, key=lambda name: name not in named)


def holdout_files(repository: Repository, holdout: str, other_commands: list[str]) -> list[str]:
    """Return the fixed files that only the holdout's command names, by themselves or by their folder."""
    own_words = _words_of(holdout) - _files_named_by(other_commands, repository)
    scripts = [name for name in repository.editable if language(name).fence in _SCRIPT_LANGUAGES]
    if name := min(own_words.intersection(scripts), default=None):
        raise UsageError(
            f"{name} belongs to the holdout, so a child must not see or change it; "
            f"leave it out with --editable '!{name}', after the patterns of the files that may change."
        )
    own_paths = {PurePosixPath(word) for word in own_words} - {PurePosixPath(".")}
    own_paths -= {folder for name in repository.editable for folder in PurePosixPath(name).parents}
    return [
        name
        for name in repository.fixed
        if own_paths & {PurePosixPath(name), *PurePosixPath(name).parents}
        and (repository.root / name).is_file()
    ]


def _is_benchmark(name: str, command: str) -> bool:
    """Return whether a file is called something with "bench", or is named in the benchmark's command."""
    stem = PurePosixPath(name).stem
    telling_words = set(re.findall(r"\w+", command)) - {"py", "main", "__main__"}
    return "bench" in stem.lower() or stem in telling_words


def guess_editable(repository: Repository, commands: list[str]) -> list[str]:
    """Return the source files, without whatever looks like a part of the tests or of the benchmark."""
    named_by_commands = _files_named_by(commands, repository)
    chosen = []
    with_main = []
    for name in repository.editable:
        try:
            text = read_text(repository.root / name, "file")
        except UsageError:  # The file is generated, or is in an old encoding.
            continue
        if paths.matches(name, _NOT_THE_PRODUCT) or _IS_TEST.search(text):
            continue
        if language(name).fence in _SCRIPT_LANGUAGES:
            if name not in named_by_commands:
                chosen.append(name)
        elif _HAS_MAIN.search(text):
            with_main.append(name)
        else:
            chosen.append(name)

    # A file with a `main` function runs a test or a benchmark, unless it is all the code that there is.
    has_only_headers = all(name.endswith((".h", ".hpp")) for name in chosen)
    if len(with_main) == 1 and has_only_headers:
        chosen += with_main
    if not chosen:
        raise UsageError(
            f"{repository.root} seems to hold no source code but its tests and its benchmark; "
            "name what may change with --editable PATTERN."
        )
    return sorted(chosen)


def _files_named_by(commands: list[str], repository: Repository) -> set[str]:
    """Return every word that could name a file in these commands, or in the recipes that they may run."""
    text = " ".join(commands)
    if _USES_RECIPES.search(text):
        for name in (*repository.fixed, *repository.editable):
            file = repository.root / name
            if paths.matches(name, _RECIPE_FILES) and file.is_file():
                text += " " + file.read_text(errors="replace")
    return _words_of(text)


def _words_of(text: str) -> set[str]:
    """Return every word of a command that could name a file, and the files of any module that it runs."""
    names = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", text)}
    for module in re.findall(r"-m +([\w.]+)", text):
        path = module.replace(".", "/")
        names.add(f"{path}.py")
        names.add(f"{path}/__main__.py")
    return names


def patterns_for(chosen: list[str], sources: list[str]) -> list[str]:
    """Return a few patterns that match the chosen files, and none of the other sources.

    They also match new files in the folders of chosen ones, so that a candidate can add some.
    """
    patterns = []
    for name in chosen:
        file = PurePosixPath(name)
        is_in_a_folder = len(file.parts) > 1
        pattern = f"{file.parts[0]}/**/*{file.suffix}" if is_in_a_folder else f"/{_escaped(file.name)}"
        if pattern not in patterns:
            patterns.append(pattern)
    not_chosen = sorted(set(sources) - set(chosen))
    exceptions = [f"!{_escaped(name)}" for name in not_chosen if paths.matches(name, patterns)]
    return patterns + exceptions


def _escaped(name: str) -> str:
    """Return a name in which no character has its special meaning in a pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", name)
