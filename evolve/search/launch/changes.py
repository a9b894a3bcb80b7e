"""Decide which of a stored campaign's settings a resume may change."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve.core.errors import UsageError
from evolve.core.model_settings import hosted_without_own_endpoint, settings_of
from evolve.core.settings import FIXED, Settings, flag
from evolve.search.launch import sameness


class _ModelChanged(sameness.ScorerChanged, UsageError):
    """A flag would change a model that the scorer asks."""


def changed_for_resume(before: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return the stored settings with the user's changes, or refuse changes that a resume cannot make."""
    settings = before.changed(changes)
    for name in FIXED:
        if name != "out" and getattr(settings, name) != getattr(before, name):
            raise UsageError(f"{flag(name)} cannot change on a resume; start a new campaign for that.")

    keeps_endpoint = before.api_base and settings.api_base == before.api_base
    if keeps_endpoint and not Settings().changed(changes).api_base:
        new_keys = _keys_sent_to_endpoint(settings) - _keys_sent_to_endpoint(before)
        if new_keys:
            raise UsageError(
                f"The new model's key would go to {before.api_base}; give --api-base URL, or --api-base none."
            )
    new_models = _called_models(settings) - _called_models(before)
    if new_models:  # The stored price was that of the old models, so it is dropped unless it is given again.
        settings = replace(settings, price=Settings().changed(changes).price)
    return settings


def check_same_scorer_models(before: Settings, settings: Settings, folder: Path) -> None:
    """Refuse another judge, or a task model that would reply otherwise, since each is part of the scorer."""
    for setting in ("judge", "task_model"):
        if getattr(settings, setting) != getattr(before, setting):
            raise _ModelChanged(f"{flag(setting)} has changed", folder)
    name = before.task_model
    if not name:
        return
    now = settings_of(name, settings).behaviour
    for key, value in settings_of(name, before).behaviour.items():
        if now[key] != value:
            advice = " To set it for another model alone, put it in that model's table."
            raise _ModelChanged(f"That changes the {key} of the task model {name}", folder, advice)


def _called_models(settings: Settings) -> set[str]:
    return {settings_of(name, settings).model for name in settings.model}


def _keys_sent_to_endpoint(settings: Settings) -> set[str]:
    """Return the keys that go to --api-base, each as the name of its variable or else of its provider."""
    keys = set()
    for own in hosted_without_own_endpoint(settings).values():
        # A name with no provider is a self-served model, which is called as OpenAI's models are.
        provider = own.model.partition("/")[0] if "/" in own.model else "openai"
        keys.add(own.api_key_env or provider)
    return keys
