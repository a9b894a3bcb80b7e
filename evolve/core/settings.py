"""A campaign's settings. Flags, TOML keys and arguments of `evolve.run` have these same names."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from evolve.core import plugins
from evolve.core.agent_tables import agent_settings
from evolve.core.convert import convert
from evolve.core.errors import UsageError, unknown
from evolve.core.model_settings import check_endpoint, check_inherited, check_price, rates_of
from evolve.core.model_tables import gather_models
from evolve.core.text import KEY_VARIABLES, read_text

# A resume may not change these settings, since that would make it another campaign.
FIXED = ("seed", "policy", "islands", "island_size", "migrate_every", "program", "population", "out")

_PATH_SETTINGS = ("out", "program", "population", "prompts")
_PLUGIN_SETTINGS = ("operators", "policy")
_SCORER_MODELS = ("judge", "confirm_judge", "task_model")
_MAY_BE_ZERO = (
    "notes_every",
    "attempts",
    "seed",
    "temperature",
    "compute_price",
    "max_cost",
    "audit",
    "trials",
)


@dataclass(frozen=True)
class Settings:
    """Everything that a user can choose about a campaign. `evolve run --help` explains each setting."""

    model: tuple[str, ...] = ()
    models: Mapping[str, Any] = field(default_factory=dict)  # Each model's own table, by its name.
    agent: tuple[str, ...] = ()  # These are the outside agents.
    judge: str | None = None
    confirm_judge: str | None = None
    task_model: str | None = None
    agents: Mapping[str, Any] = field(default_factory=dict)  # Each outside agent's table, by its name.
    api_base: str | None = None
    price: tuple[float, ...] | None = None
    compute_price: float | None = None
    wage: float | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    request_timeout: float = 600
    # Sampling options that came with the problem. A hosted model is sent those that suit it.
    inherited: Mapping[str, Any] = field(default_factory=dict)
    attempts: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    max_evaluations: int | None = None
    target: float | None = None
    patience: int | None = None
    concurrency: int | None = None
    workers: int | None = None
    seed: int = 0  # This is the random seed, not the seed program.
    operators: tuple[str, ...] = ()
    trials: int = 5
    turns: int = 30
    agent_timeout: float = 1800
    bandit: bool | None = None
    notes_every: int | None = None
    policy: str | None = None
    islands: int = 2
    island_size: int = 8
    migrate_every: int = 100
    confirmations: int = 20
    audit: float = 0.0
    set: Mapping[str, Any] = field(default_factory=dict)  # The values of the problem's parameters.
    gpus: tuple[int, ...] | None = None
    ray: str | None = None
    program: tuple[Path, ...] = ()
    population: Path | None = None
    prompts: Path | None = None
    out: Path | None = None
    confine: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _check_sign(name, value)
        if self.confirm_judge and (not self.judge or self.judge == self.confirm_judge):
            raise UsageError(
                "--confirm-judge must be a judge that the search never meets; name another as --judge."
            )
        if both := set(self.agent) & {*self.model, *self.scorer_models}:
            raise UsageError(
                f"{min(both)} cannot be both an agent and a model; spell one of them differently."
            )
        if self.audit > 1:
            raise UsageError(f"--audit is a share between 0 and 1, not {self.audit:g}.")
        if self.confirmations < 2:
            raise UsageError("--confirmations must be 2 or more, since one measurement gives no interval.")
        check_inherited(self.inherited)
        for name, table in self.agents.items():
            agent_settings(name, table)
        check_price(self.price, "--price")
        check_endpoint(self.api_base, "--api-base")
        # From now on, the values of these variables are treated as secrets.
        for table in self.models.values():
            if table.get("api_key_env"):
                KEY_VARIABLES.add(table["api_key_env"])

    @property
    def scorer_models(self) -> list[str]:
        """Return the names of the models that scorers ask, which are the judges and the task model."""
        names = (getattr(self, setting) for setting in _SCORER_MODELS)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def rates(self) -> tuple[float, ...] | None:
        """Return the dollars for one token of fresh input, of output and of cached input."""
        return rates_of(self.price)

    def changed(self, values: Mapping[str, Any], folder: Path | None = None) -> "Settings":
        """Return these settings with `values` laid over them.

        A value of None changes nothing. If `config` names a settings file, that is applied first, so that
        the other values win over it. Relative paths are taken from `folder`, by default the current one.
        """
        given = {name.replace("-", "_"): value for name, value in values.items() if value is not None}
        if "config" not in given:
            return self._with_values(given, folder or Path.cwd())
        file = Path(given.pop("config")).expanduser()
        # The scorers' models go along with the file, so that their tables are not taken for proposers'.
        for_scorers = {name: given[name] for name in _SCORER_MODELS if name in given}
        with_file = self.changed(_read_config(file) | for_scorers, file.absolute().parent)
        return with_file._with_values(given, folder or Path.cwd())

    def _with_values(self, given: dict[str, Any], folder: Path) -> "Settings":
        """Return these settings with the given values, which may still be as the user typed them."""
        types = get_type_hints(Settings)
        misspelt = [name for name in given if name not in types]
        if misspelt:
            raise unknown("setting", misspelt[0], types)

        for_scorers = tuple(given.get(name, getattr(self, name)) for name in _SCORER_MODELS)
        given = given | gather_models(given, self.models, for_scorers, self.model)
        if "inherited" not in given:
            # A value that is given replaces the inherited one, so that "none" unsets that too.
            given["inherited"] = {name: value for name, value in self.inherited.items() if name not in given}
        if "set" in given:
            given["set"] = {**self.set, **parse_assignments(given["set"])}
        for name in ("model", "agent", "program"):
            # A name or a path may hold a comma, so a single one must not be split there.
            if isinstance(given.get(name), str | os.PathLike):
                given[name] = [given[name]]
        if given.get("agent") in (["none"], ("none",)):
            given["agent"] = []

        converted = {name: convert(flag(name), value, types[name]) for name, value in given.items()}
        return replace(self, **_with_full_paths(converted, folder))

    def to_data(self) -> dict[str, Any]:
        """Return the settings in a form that can be stored as JSON."""
        paths = {name: _apply(str, getattr(self, name)) for name in _PATH_SETTINGS}
        return asdict(self) | paths


def _check_sign(name: str, value: Any) -> None:
    """Refuse a number that is negative, or that is zero where zero makes no sense."""
    if type(value) not in (int, float) or name == "target":
        return
    if name in _MAY_BE_ZERO:
        if value < 0:
            raise UsageError(f"{flag(name)} must be 0 or more, not {value:g}.")
    elif value <= 0:
        raise UsageError(f"{flag(name)} must be above 0, not {value:g}.")


def _apply(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to a setting's value, or to each of its values. An unset value stays as it is."""
    if isinstance(value, list | tuple):
        return tuple(map(function, value))
    return function(value) if value else value


def _with_full_paths(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the values with every relative path in them taken from `folder`."""
    result = dict(values)
    for name, value in values.items():
        if name in _PATH_SETTINGS:
            result[name] = _apply(folder.joinpath, value)
        elif name in _PLUGIN_SETTINGS:
            result[name] = _apply(partial(plugins.with_full_path, folder=folder), value)
    return result


def token_cost(rates: tuple[float, ...], input_tokens: int, output_tokens: int, cached_tokens: int) -> float:
    """Return the dollars that these tokens cost.

    `rates` are as `Settings.rates` gives them, and `input_tokens` includes the cached tokens.
    """
    counts = (input_tokens - cached_tokens, output_tokens, cached_tokens)
    return sum(count * rate for count, rate in zip(counts, rates, strict=True))


def flag(name: str) -> str:
    """Return the command-line flag for a setting, such as --max-cost for max_cost."""
    return "--" + name.replace("_", "-")


def parse_assignments(given: Any) -> dict[str, Any]:
    """Return the values of a problem's parameters, which come as a mapping or as KEY=VALUE texts."""
    if isinstance(given, Mapping):
        return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
    assignments = given if isinstance(given, list | tuple) else [given]
    values = {}
    for assignment in assignments:
        name, equals, value = str(assignment).partition("=")
        if not equals or not name.strip():
            raise UsageError(f"--set takes KEY=VALUE, like n=6, not {assignment!r}.")
        values[name.strip()] = value.strip()
    return values


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path, "settings file"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"The settings file {path} is not valid TOML: {error}.") from None
    if "config" in values:
        raise UsageError(f"The settings file {path} names another; put the settings in one file.")
    return values
