"""Read and check models' tables, in any of the forms in which a settings file or a script gives them.

A table holds the settings of one model. It can come under `models` or under `model`:

    [models.NAME]       [[models]]      [model]      [model.NAME]      [[model]]
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_type_hints

from evolve.core.convert import convert
from evolve.core.errors import UsageError, unknown
from evolve.core.model_settings import (
    SHARED_SETTINGS,
    ModelSettings,
    check_endpoint,
    check_inherited,
    check_price,
)
from evolve.core.text import check_no_secret

Tables = Mapping[str, Mapping[str, Any]]

# These are the keys that a table may have, each with its type.
_TYPES = {key: hint for key, hint in get_type_hints(ModelSettings).items() if key != "usual_key"}
_CREDENTIAL_NAME = re.compile(
    r"(?i)(^|(api|access|auth|session|_ad|bearer|subscription)[-_]?)(key|token)$"
    r"|secret|password|authorization|credential|cookie"
)
# These parameters would send a key elsewhere, or make a call other than the one reply that is billed.
_RESERVED_PARAMS = (
    "base_url", "custom_llm_provider", "fallbacks", "model_list", "messages", "stream", "n", "timeout",
    "num_retries", "max_retries", "logger_fn", "max_completion_tokens",
)  # fmt: skip
# Some providers' keys are valid names of variables too, but they have this many characters and mixed case.
_SHORTEST_KEY = 20


def gather_models(
    given: Mapping[str, Any],
    old_tables: Tables,
    for_scorers: tuple[str | None, ...],
    old_names: Sequence[str],
) -> dict[str, Any]:
    """Return the new values of the settings `models` and, if it changes, `model`.

    `given` holds the settings that are being changed. `old_tables` and `old_names` are the values of
    `models` and `model` so far. If tables are given but `model` is not, the tables' models are the ones
    to use, except for `for_scorers`, which are the judges and the task model.
    """
    listed = _as_list(given.get("model"))
    listed_tables = [entry for entry in listed or () if isinstance(entry, Mapping)]
    new_tables = _by_name([*_named_tables(given.get("models", {})), *map(_split_off_name, listed_tables)])

    result: dict[str, Any] = {}
    if listed is not None:
        plain_names = [entry for entry in listed if not isinstance(entry, Mapping)]
        table_names = [name for name in map(_name_of, listed_tables) if name not in for_scorers]
        result["model"] = plain_names + table_names
    elif table_names := [name for name in new_tables if name not in for_scorers]:
        result["model"] = table_names

    names = result.get("model", old_names)
    in_use = [name for name in (*names, *for_scorers) if isinstance(name, str)]
    result["models"] = _overridden_by_flags(old_tables, given, in_use) | new_tables
    return result


def _as_list(model: Any) -> Sequence[Any] | None:
    """Return the setting `model` as a list of names and tables, or None if it was not given."""
    if model is None or isinstance(model, list | tuple):
        return model
    if isinstance(model, Mapping) and all(isinstance(value, Mapping) for value in model.values()):
        return [{"model": name, **table, "name": name} for name, table in model.items()]  # [model.NAME]
    return [model]


def _named_tables(models: Any) -> list[tuple[str, Any]]:
    """Return the setting `models` as pairs of a name and a table."""
    if isinstance(models, Mapping):
        return [(str(name), table) for name, table in models.items()]
    if isinstance(models, list | tuple):
        return [_split_off_name(entry) for entry in models]
    raise UsageError("The setting models holds tables, such as [models.NAME]; to name one, use model.")


def _split_off_name(entry: Any) -> tuple[str, Any]:
    """Return the name in an entry of a list, and the rest of its table. An entry may be a name alone."""
    name = _name_of(entry)
    if isinstance(entry, str):
        return name, {}
    return name, {key: value for key, value in entry.items() if key != "name"}


def _name_of(entry: Any) -> str:
    name = entry.get("name", entry.get("model")) if isinstance(entry, Mapping) else entry
    if not isinstance(name, str) or not name.strip():
        raise UsageError('Each [[model]] needs a name, like name = "openai/gpt-4o".')
    return name


def _by_name(named_tables: Sequence[tuple[str, Any]]) -> dict[str, dict[str, Any]]:
    """Check each table, and return them by their models' names."""
    tables = {}
    for name, table in named_tables:
        if name in tables:
            raise UsageError(
                f'Two tables are for the model {name}; give each its own name, and model = "{name}".'
            )
        tables[name] = _checked(name, table)
    return tables


def _overridden_by_flags(tables: Tables, given: Mapping[str, Any], in_use: Sequence[str]) -> dict[str, Any]:
    """Return earlier tables, changed so that the settings given now win over them.

    An endpoint is sent keys, so --api-base replaces the tables' endpoints only if the hosted models in
    use all have the same one.
    """
    overridden = [key for key in SHARED_SETTINGS if key in given and key != "api_base"]
    result = {}
    for name, table in tables.items():
        result[name] = {key: value for key, value in table.items() if key not in overridden}

    hosted = [name for name in in_use if ModelSettings(result.get(name, {}).get("model", name)).is_hosted]
    endpoints = {result.get(name, {}).get("api_base") for name in hosted}
    url = convert("--api-base", given.get("api_base"), str | None)
    if not url or not endpoints or None in endpoints:
        return result
    if len(endpoints) > 1:
        raise UsageError("The models have different endpoints, so --api-base fits none; change their tables.")
    for name in hosted:
        result[name]["api_base"] = url
    return result


def _checked(name: str, table: Any) -> dict[str, Any]:
    """Return one model's table with each value converted to its type, or refuse the table."""
    if not isinstance(table, Mapping):
        raise UsageError(f'Under [models], {name} must be a table; write [models."NAME"] above its keys.')
    given = {str(key).replace("-", "_"): value for key, value in table.items()}
    if "name" in given and "model" not in given:
        given["model"] = given.pop("name")
    _check_no_credential(name, given)
    _check_keys_are_known(name, given)

    values = {key: convert(f"{key} for the model {name}", given[key], _TYPES[key]) for key in given}
    if given.get("reasoning_effort") is not None:
        values["reasoning_effort"] = _reasoning_level(name, given["reasoning_effort"])
    for key, value in values.items():
        _check_sign(name, key, value)
    check_inherited(values.get("inherited", {}))
    check_price(values.get("price"), f"The price of the model {name}")
    check_endpoint(values.get("api_base"), f"The api_base of the model {name}")
    _check_params(name, values.get("params", {}))
    return values


def _check_keys_are_known(name: str, table: Mapping[str, Any]) -> None:
    """Refuse a key that a table may not have."""
    unknown_keys = table.keys() - _TYPES.keys()
    if not unknown_keys:
        return
    key = min(unknown_keys)
    # TOML reads [models.gpt-4.1] as a table called 1 inside a table called gpt-4.
    if isinstance(table[key], Mapping) and key[:1].isdigit():
        raise UsageError(f'A name with a dot needs quotes: write [models."{name}.{key}"].')
    sentence = str(unknown(f"setting for the model {name} called", key, _TYPES))
    raise UsageError(f"{sentence} A parameter for the provider goes under params.")


def _reasoning_level(name: str, given: Any) -> str:
    """Return a level of reasoning effort. Here "none" is a level, whereas `convert` takes it for unset."""
    level = str(given).strip().lower()
    if not re.fullmatch("[a-z]+", level):
        raise UsageError(
            f'The reasoning_effort of the model {name} must be a level like "low", not {level!r}.'
        )
    return level


def _check_sign(name: str, key: str, value: Any) -> None:
    """Refuse a number that is negative, or that is zero where zero makes no sense."""
    if type(value) not in (int, float):
        return
    if key == "temperature":
        if value < 0:
            raise UsageError(f"The {key} of the model {name} must be 0 or more, not {value:g}.")
    elif value <= 0:
        raise UsageError(f"The {key} of the model {name} must be above 0, not {value:g}.")


def _check_params(name: str, params: Mapping[str, Any]) -> None:
    for key in params:
        if key in _TYPES:
            raise UsageError(f"For the model {name}, {key} goes in its own table, not under params.")
        if key in _RESERVED_PARAMS:
            raise UsageError(f"The params of the model {name} may not set {key}, which the engine decides.")


def _check_no_credential(name: str, table: Mapping[str, Any]) -> None:
    """Refuse a table that holds an API key, since tables are stored. No message here quotes a value."""
    suspects = [key for key in _keys_at_any_depth(table) if _CREDENTIAL_NAME.search(key)]
    if suspects:
        raise UsageError(
            f"The model {name} has {suspects[0]} in its table, which would be stored; put the key in an "
            'environment variable, and name that, like api_key_env = "MY_KEY".'
        )
    variable = table.get("api_key_env")
    if variable is not None and not _is_variable_name(variable):
        raise UsageError(
            f"The api_key_env of the model {name} must be the name of an environment variable, "
            "like MY_KEY, with no $, and not the key itself."
        )
    try:
        text = json.dumps(table)
    except TypeError:
        raise UsageError(
            f"The table of the model {name} may hold only text, numbers, lists and tables."
        ) from None
    check_no_secret(text, f"The table of the model {name}")


def _is_variable_name(value: Any) -> bool:
    """Return whether this looks like the name of an environment variable, rather than like a key."""
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_]\w*", value):
        return False
    return value in os.environ or value.isupper() or len(value) < _SHORTEST_KEY


def _keys_at_any_depth(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from map(str, value)
        for item in value.values():
            yield from _keys_at_any_depth(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _keys_at_any_depth(item)
