"""The driver that lays out a copy of a peer's task, and calls its evaluator as that peer would."""

import functools
import importlib.util
import json
import math
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

SCRATCH = Path(__file__).parent
RESULTS = SCRATCH / ".candidate/results"
LONGEST_ARTIFACT = 2**20  # A text is cut off after this many characters.
LONGEST_ERROR = 2000

# `lay_out` notes here where it put the "program" and the "evaluator".
_paths: dict[str, str] = {}


def lay_out(
    program: str | Mapping[str, str],
    name: str,
    seed: str,
    evaluator: str,
    cwd: str,
    folders: list[str],
    copied: Mapping[str, tuple[bytes, bool]],
    linked: Mapping[str, str],
    moved: Mapping[str, str],
    substitutes: Mapping[str, str],
    environment: Mapping[str, str],
) -> tuple[str, str]:
    """Write the task's files, the substitutes for the peers' modules and the program, ready to be run.

    `program` is a text, or the changeable files of a copy of the folder `seed`. Return the path that it gets,
    and the folder of the substitutes.
    """
    for folder in folders:
        _place(folder).mkdir(exist_ok=True)
    for path, (data, is_executable) in copied.items():
        _place(path).touch(0o777 if is_executable else 0o666)
        _place(path).write_bytes(_with_moved_folders(data, moved) if path.endswith((".py", ".sh")) else data)
    for path, target in linked.items():
        _place(path).symlink_to(target)

    for path, code in substitutes.items():
        _place(path, ".modules").write_text(code)
    for helper in ("peer_results.py", "peer_runs.py"):
        (SCRATCH / helper).rename(_place(helper, ".modules"))

    if isinstance(program, str):
        _place(name, ".candidate").write_text(program, encoding="utf-8")
    else:
        shutil.copytree(_place(seed), _place(name, ".candidate"))
        for path, text in program.items():
            _place(f"{name}/{path}", ".candidate").write_text(text, encoding="utf-8")
    RESULTS.mkdir(exist_ok=True)
    _paths["program"] = str(_place(name, ".candidate"))
    _paths["evaluator"] = str(_place(evaluator))

    modules = str(SCRATCH / ".modules")
    libraries = [entry for entry in sys.path if not Path(entry).is_relative_to(SCRATCH)]
    sys.path[:] = [str(_place(evaluator).parent), modules, *libraries]
    _put_first("PYTHONPATH", modules)
    _put_first("PATH", os.path.dirname(sys.executable))
    os.environ.update(environment)
    os.chdir(_place(cwd))
    return _paths["program"], modules


def _with_moved_folders(code: bytes, moved: Mapping[str, str]) -> bytes:
    """Return code in which each path that a folder has in a container is the one that it has here."""
    for old, folder in moved.items():
        parts = re.split(rb"(?<![\w./})-])" + re.escape(old.encode()) + rb"(?![\w.-])", code)
        code = bytes(_place(folder)).join(parts)
    return code


def _place(path: str, root: str = ".task") -> Path:
    """Return where a file goes in the sandbox, and make the folders above it.

    It lies under its whole original path, so that `..` leads where it did.
    """
    target = Path(os.path.normpath(f"{SCRATCH}/{root}/{path}"))
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _put_first(variable: str, folder: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))


def import_evaluator() -> int:
    """Import an evaluator of OpenEvolve's kind, and return how many stages it has."""
    module = _evaluator()
    count = 0
    while hasattr(module, f"evaluate_stage{count + 1}"):
        count += 1
    return count


def call_evaluator(
    function: str, arguments: dict[str, Any], flags_are_numbers: bool
) -> tuple[dict[str, Any], dict[str, float], dict[str, Any]]:
    """Call a function of the evaluator. Return its metrics, those that can be a score, and its artifacts."""
    metrics, artifacts = _unpack(getattr(_evaluator(), function)(_paths["program"], **arguments))
    return _results(metrics, artifacts, flags_are_numbers)


@functools.cache
def _evaluator() -> ModuleType:
    spec = importlib.util.spec_from_file_location("evaluation_module", _paths["evaluator"])
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def run_script(mode: str, takes_mode_first: bool) -> tuple[Any, ...]:
    """Run a SkyDiscover script. Return its status, followed by what `call_evaluator` would return."""
    arguments = [mode, _paths["program"]] if takes_mode_first else [_paths["program"], mode]
    done = subprocess.run(["bash", _paths["evaluator"], *arguments], capture_output=True)
    errors = done.stderr.decode(errors="replace")
    print(errors, end="", file=sys.stderr)
    printed = done.stdout.decode(errors="replace").strip()
    report = None
    for text in (printed, printed.rpartition("\n")[2]):
        with suppress(ValueError):
            report = report or json.loads(text)
    if done.returncode or not isinstance(report, dict):
        ending = f"exited with status {done.returncode}" if done.returncode else "printed no JSON object"
        raise RuntimeError(f"evaluate.sh {ending}.\n{(errors or printed)[-LONGEST_ERROR:]}".strip())
    metrics = dict(report.get("metrics") or {})
    if "combined_score" in report:
        metrics.setdefault("combined_score", report["combined_score"])
    return str(report.get("status", "error")), *_results(metrics, report.get("artifacts") or {}, True)


def _unpack(result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the metrics and the artifacts in what an evaluator returned."""
    if isinstance(result, dict):
        return result, {}
    if not hasattr(result, "metrics"):
        raise TypeError(f"the evaluator must return a dict of metrics, not {type(result).__name__}")
    return dict(result.metrics), dict(result.artifacts or {})


def _results(
    metrics: Mapping[str, Any], artifacts: Mapping[str, Any], flags_are_numbers: bool
) -> tuple[dict[str, Any], dict[str, float], dict[str, Any]]:
    numbers = {}
    for name, value in metrics.items():
        is_number = isinstance(value, int | float) and (flags_are_numbers or not isinstance(value, bool))
        if is_number and not math.isnan(value):
            numbers[str(name)] = float(value)
    with suppress(KeyError, TypeError, ValueError):  # The peers take anything that converts for this one.
        numbers["combined_score"] = float(metrics["combined_score"])
    return _plain(metrics), numbers, {str(name): _artifact(value) for name, value in artifacts.items()}


def _plain(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metrics as plain numbers and text, which can leave the sandbox."""
    plain = {}
    for name, given in metrics.items():
        is_array_scalar = getattr(given, "shape", None) == ()
        value = given.item() if is_array_scalar else given
        is_plain = value is None or type(value) in (int, float, bool)
        plain[str(name)] = value if is_plain else str(value)
    return plain


def _artifact(value: Any) -> str | bytes:
    """Return an artifact as text, unless it is bytes that are not UTF-8."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()[:LONGEST_ARTIFACT]
        return value
    return str(value)[:LONGEST_ARTIFACT]


def run_shinka(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], Any, str | None]:
    """Run the evaluator as a script, and return its results.

    They are what a model may see of metrics.json, the content of correct.json, and the private metrics
    as JSON text.
    """
    flags = {"program_path": _paths["program"], "results_dir": RESULTS, **arguments}
    del sys.argv[1:]
    for name, value in flags.items():
        sys.argv += [f"--{name}", str(value)]
    metrics_file = RESULTS / "metrics.json"
    correctness_file = RESULTS / "correct.json"
    try:
        runpy.run_path(_paths["evaluator"], run_name="__main__")
    except BaseException:  # ShinkaEvolve goes by the files, however the script ends.
        if not (metrics_file.exists() and correctness_file.exists()):
            raise
    missing = [file.name for file in (metrics_file, correctness_file) if not file.exists()]
    if missing:
        raise FileNotFoundError(f"the evaluator wrote no {missing[0]} in --results_dir")

    metrics = json.loads(metrics_file.read_bytes())
    correctness = json.loads(correctness_file.read_bytes())
    report = {
        "combined_score": metrics.get("combined_score"),
        "text_feedback": metrics.get("text_feedback"),
        "public": _plain(metrics.get("public") or {}),
    }
    private_json = json.dumps(metrics["private"], indent=1) if metrics.get("private") else None
    return report, correctness, private_json
