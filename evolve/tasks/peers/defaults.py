"""Turn a peer's YAML settings into default settings for a campaign."""

import math
import os
import re
from collections.abc import Mapping
from typing import Any

from evolve.core.model_settings import ModelSettings, check_endpoint, keeps_keys_private, settings_of
from evolve.core.settings import Settings
from evolve.tasks.peers.config import Config
from evolve.tasks.task_format import DefaultSettings

_OPENAI_URL = "https://api.openai.com/v1"
_OPENEVOLVES_ISLANDS = 5  # OpenEvolve has this many islands unless its file says otherwise.
# Each of these settings of the peers means the same as the setting of ours beside it.
_EQUIVALENTS = {
    "max_iterations": "attempts",
    "evo.num_generations": "attempts",
    "random_seed": "seed",
    "early_stopping_patience": "patience",
    "database.num_islands": "islands",
    "db.num_islands": "islands",
    "evaluator.parallel_evaluations": "workers",
}


def campaign_defaults(config: Config, chosen: Settings) -> DefaultSettings:
    """Return the settings that the file asks for. Only the models that the user chose are ever called."""
    models = {name: settings_of(name, chosen) for name in chosen.model}
    values = _search_settings(config) | _request_settings(config)
    has_local_model = any(model.model.partition("/")[0] == "local" for model in models.values())
    if models and not has_local_model and "diff_based_evolution" in config.values:
        values["operators"] = ["diff" if config.get("diff_based_evolution") else "rewrite"]

    tables = {}
    notes: list[str] = []
    for name, model in models.items():
        if not model.is_hosted or name in chosen.models:
            continue
        table = _model_table(config, name, bool(chosen.api_base), notes)
        if table:
            tables[name] = table
    values["model"] = list(models)
    values["models"] = tables

    if config.path and config.models() and not models:
        names = " and ".join(config.models())
        notes.append(f"{config.path.name} names {names}, but only a model that --model names is called.")
    return DefaultSettings(values, tuple(notes))


def _search_settings(config: Config) -> dict[str, Any]:
    """Return the file's budget, and the shape of its population."""
    values = {ours: config.get(theirs) for theirs, ours in _EQUIVALENTS.items() if theirs in config.values}
    values["patience"] = max(0, values.get("patience", 0)) or None
    if config.target() is not None:
        values["target"] = config.target()
    islands = values.get("islands", _OPENEVOLVES_ISLANDS)
    population = config.get("database.population_size")
    if population:
        values["islands"] = islands
        values["island_size"] = math.ceil(population / islands)
    generations = config.get("database.migration_interval")
    if generations:  # OpenEvolve counts the attempts on one island, and evolve counts them on all.
        values["migrate_every"] = generations * islands
    return values


def _request_settings(config: Config) -> dict[str, Any]:
    """Return what the file says of requests to all hosted models."""
    names = [name for name in ("temperature", "max_tokens") if f"llm.{name}" in config.values]
    values: dict[str, Any] = {"inherited": {name: config.get(f"llm.{name}") for name in names}}
    # A shorter time than ours would end calls that are still thinking, and those are billed all the same.
    if config.get("llm.timeout", 0) > ModelSettings.request_timeout:
        values["request_timeout"] = config.get("llm.timeout")
    return values


def _model_table(config: Config, name: str, user_gave_endpoint: bool, notes: list[str]) -> dict[str, Any]:
    """Return the table of a model that the user chose, as the file describes that model.

    If the model is to be called at the file's own endpoint, a sentence that says so is added to `notes`.
    """
    # OpenEvolve speaks OpenAI's protocol to every model, so its names have no provider.
    listed = config.models()
    peers_name = name if name in listed else name.removeprefix("openai/")
    is_listed = peers_name in listed
    has_no_provider = "/" not in name
    is_openai_in_named_file = config.is_named_by_user and name.startswith("openai/")
    if not (is_listed or has_no_provider or is_openai_in_named_file):
        return {}

    options = {key.removeprefix("llm."): value for key, value in config.values.items()}
    options |= {key: value for key, value in listed.get(peers_name, {}).items() if value is not None}
    table = {key: options[key] for key in ("weight", "reasoning_effort") if options.get(key)}
    if "top_p" in options:
        table["inherited"] = {"top_p": options["top_p"]}
    if user_gave_endpoint:
        if is_listed:
            table["model"] = f"openai/{peers_name}"
        return table

    url = str(options.get("api_base", _OPENAI_URL))
    named_variable = _key_variable(options)
    if url.rstrip("/") == _OPENAI_URL:
        if named_variable and config.is_named_by_user:
            table["api_key_env"] = named_variable
        return table

    check_endpoint(url, f"The api_base of {config.path}")
    table["model"] = f"openai/{peers_name}"
    table["api_base"] = url
    variable, explanation = _key_for_endpoint(config, url, named_variable)
    if variable:
        table["api_key_env"] = variable
    notes.append(f"The model {name} is called at {url}, with {explanation}.")
    return table


def _key_variable(options: Mapping[str, Any]) -> str | None:
    """Return the variable that the file names for the key, as in `api_key: ${NAME}`."""
    reference = re.fullmatch(r"\$\{(\w+)\}", str(options.get("api_key")))
    return reference[1] if reference else None


def _key_for_endpoint(config: Config, url: str, named_variable: str | None) -> tuple[str | None, str]:
    """Return the variable whose key may go to the file's endpoint, if any, and words that say so."""
    if not named_variable and not keeps_keys_private(url):
        return None, "no key, because that address is not encrypted"
    variable = named_variable or "OPENAI_API_KEY"
    # A task may come from a stranger, so a file that was merely found may not send a key anywhere.
    if not config.is_named_by_user:
        return None, f"no key; to send the one in {variable}, add -c {config.path}"
    if not named_variable and not os.environ.get(variable):
        return None, f"no key; to send the one in {variable}, export it"
    return variable, f"the key in {variable}"
