"""Read and check a peer's YAML settings file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from evolve.core.convert import convert
from evolve.core.errors import UsageError
from evolve.core.text import read_text
from evolve.edits.paths import is_secret

# ShinkaEvolve takes either name for each of these sections.
_SHORT_SECTION_NAMES = {"evo_config": "evo", "db_config": "db", "job_config": "job"}
# SkyDiscover has its own names for these settings of OpenEvolve's.
_OPENEVOLVES_NAMES = {
    "diff_based_generation": "diff_based_evolution",
    "search.database.num_islands": "database.num_islands",
    "search.database.population_size": "database.population_size",
    "search.database.migration_interval": "database.migration_interval",
}
# These are all the settings that are read, each with its type. Any other is reported as ignored.
_TYPES: dict[str, Any] = {
    "max_iterations": int,
    "random_seed": int,
    "early_stopping_patience": int,
    "convergence_threshold": float,
    "early_stopping_metric": str,
    "diff_based_evolution": bool,
    "language": str,  # SkyDiscover names it in its prompts. Here the program's suffix says it.
    "file_suffix": str,
    "llm.models": list[dict[str, Any]],
    "llm.primary_model": str,
    "llm.secondary_model": str,
    "llm.primary_model_weight": float,
    "llm.secondary_model_weight": float,
    "llm.api_base": str,
    "llm.api_key": str,
    "llm.temperature": float,
    "llm.top_p": float,
    "llm.max_tokens": int,
    "llm.reasoning_effort": str,
    "llm.timeout": float,
    "prompt.system_message": str,
    "prompt.include_artifacts": bool,
    "database.population_size": int,
    "database.num_islands": int,
    "database.migration_interval": int,
    "database.feature_dimensions": list[str],
    "evaluator.timeout": float,
    "evaluator.parallel_evaluations": int,
    "evaluator.cascade_evaluation": bool,
    "evaluator.cascade_thresholds": list[float],
    "evaluator.evaluator_args": dict,
    "evo.task_sys_msg": str,
    "evo.num_generations": int,
    "db.num_islands": int,
    "job.extra_cmd_args": dict,
}
_MAY_BE_ZERO = re.compile(r"seed|weight|temperature|iterations")
_MAY_BE_NEGATIVE = ("early_stopping_patience", "convergence_threshold")
_LONGEST_FILE_NAME = 250
# OpenEvolve gives these weights to the models that are named by their rank.
_USUAL_WEIGHTS = {"primary": 1, "secondary": 0.2}


class Config:
    """The values in a peer's YAML file, by dotted names such as "llm.temperature"."""

    def __init__(self, folder: Path, name: str | None, usual_names: Sequence[str] = ()) -> None:
        """Read the file that the user named, or else the first of the usual ones that the folder has."""
        self.is_named_by_user = bool(name)
        self.path = folder / name if name else _first_file(folder, usual_names)
        self.values: dict[str, Any] = {}
        self.ignored: list[str] = []
        if not self.path:
            return
        for key, value in _read(self.path).items():
            short_key = _SHORT_SECTION_NAMES.get(key, str(key))
            if isinstance(value, Mapping):
                for inner_key, inner_value in value.items():
                    self._add(f"{short_key}.{inner_key}", inner_value)
            else:
                self._add(short_key, value)
        if self.target() is None:
            self.ignored += [
                key for key in ("convergence_threshold", "early_stopping_metric") if key in self.values
            ]

    def _add(self, key: str, given: Any) -> None:
        """Check one setting and keep it, or note that it is ignored."""
        if given is None:
            return
        if key == "search.database" and isinstance(given, Mapping):
            for inner_key, inner_value in given.items():
                self._add(f"{key}.{inner_key}", inner_value)
            return
        key = _OPENEVOLVES_NAMES.get(key, key)
        if key not in _TYPES:
            self.ignored.append(key)
            return
        try:
            value = convert(key, given, _TYPES[key])
        except UsageError:  # That error quotes the value, which may hold an API key.
            raise UsageError(f"In {self.path}, {key} has a value of the wrong kind; see its docs.") from None
        self.values[key] = value
        if type(value) not in (int, float) or key in _MAY_BE_NEGATIVE:
            return
        if value < 0 or (value == 0 and not _MAY_BE_ZERO.search(key)):
            raise UsageError(f"In {self.path}, {key} must be above 0, not {value:g}.")

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def target(self) -> float | None:
        """Return the score at which to stop. In OpenEvolve a negative patience makes the threshold that."""
        is_about_score = self.get("early_stopping_metric", "combined_score") == "combined_score"
        has_target = self.get("early_stopping_patience", 0) < 0 and is_about_score
        return self.values.get("convergence_threshold") if has_target else None

    def description(self) -> str | None:
        """Return what the file tells a model. As in SkyDiscover, it may name a file that lies below it."""
        message: str = self.get("prompt.system_message") or self.get("evo.task_sys_msg") or ""
        if self.path and message.isprintable() and 0 < len(message.encode()) < _LONGEST_FILE_NAME:
            folder = self.path.parent.resolve()
            file = (folder / message).resolve()
            if file.is_relative_to(folder) and file.is_file() and not is_secret(file.name):
                return read_text(file, "description")
        # "system_message" is only the name of OpenEvolve's own template.
        return None if message == "system_message" else message or None

    def models(self) -> dict[str, Mapping[str, Any]]:
        """Return the models that the file names, each with its own settings."""
        found = {str(entry["name"]): entry for entry in self.get("llm.models", ()) if entry.get("name")}
        for rank, usual_weight in _USUAL_WEIGHTS.items():
            name = self.get(f"llm.{rank}_model")
            if name:
                found[name] = {"weight": self.get(f"llm.{rank}_model_weight", usual_weight)}
        return found

    def notes(self) -> list[str]:
        """Return a sentence that names the ignored settings, if there are any."""
        if not self.path or not self.ignored:
            return []
        return [f"These settings of {self.path.name} are ignored: {', '.join(self.ignored)}."]


def _first_file(folder: Path, names: Sequence[str]) -> Path | None:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    return None


def _read(path: Path) -> Mapping[Any, Any]:
    """Parse a YAML file. No error quotes a line of it, since that may hold an API key."""
    text = read_text(path, "settings file")
    try:
        values = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        message = f"The settings file {path} is not valid YAML"
        mark = getattr(error, "problem_mark", None)
        if mark:
            message += f": {getattr(error, 'problem', '')}, on line {mark.line + 1}"
        if "\N{NO-BREAK SPACE}" in text:
            message += "; it has no-break spaces, so retype those"
        raise UsageError(f"{message}.") from None
    if not isinstance(values, Mapping | None):
        raise UsageError(f"The settings file {path} must hold lines such as `max_iterations: 100`.")
    return values or {}
