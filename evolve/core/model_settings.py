"""The settings of one model, which are its own table laid over the campaign's settings."""

import ipaddress
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol
from urllib.parse import urlsplit

from evolve.core.errors import UsageError

# A model takes these from the campaign's settings, unless its own table has them.
SHARED_SETTINGS = ("api_base", "price", "temperature", "max_tokens", "request_timeout")

_INHERITABLE = ("temperature", "top_p", "max_tokens")
_TOKENS_PER_PRICE = 1e6  # A price is in dollars for a million tokens.
_CREDENTIAL_IN_URL = re.compile(r"(?i)//[^/]*@|[?&][^=]*(key|token|secret)=")


class CampaignSettings(Protocol):
    """The part of `Settings` that concerns models, beside SHARED_SETTINGS.

    `Settings` is built on this module, so this module cannot name that class.
    """

    @property
    def model(self) -> tuple[str, ...]: ...
    @property
    def models(self) -> Mapping[str, Any]: ...
    @property
    def scorer_models(self) -> list[str]: ...
    @property
    def api_base(self) -> str | None: ...
    @property
    def inherited(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class ModelSettings:
    """How one model is called. All but the last field are the keys of a model's table."""

    model: str  # The provider's name for the model.
    api_base: str | None = None
    api_key_env: str | None = None
    weight: float = 1
    price: tuple[float, ...] | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    concurrency: int | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    request_timeout: float = 600
    cache: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    # Sampling options that came with the problem. They are sent only if they suit this model.
    inherited: Mapping[str, Any] = field(default_factory=dict)
    # Whether the provider's usual variable may supply the key. `settings_of` works this out.
    usual_key: bool = True

    @property
    def is_hosted(self) -> bool:
        """Return whether the model is reached over HTTP, rather than run as a command or in this process."""
        is_command = self.model.startswith("cmd:")
        is_local = self.model.partition("/")[0] == "local"
        return not is_command and not is_local

    @property
    def behaviour(self) -> dict[str, Any]:
        """Return the settings that decide what the model replies, as against how it is reached or paid."""
        names = ("model", "temperature", "max_tokens", "reasoning_effort", "params")
        return {name: getattr(self, name) for name in names}

    @property
    def rates(self) -> tuple[float, ...] | None:
        return rates_of(self.price)


def rates_of(price: tuple[float, ...] | None) -> tuple[float, ...] | None:
    """Return the dollars for one token of fresh input, of output and of cached input.

    Cached input costs as much as fresh input, unless the price has a third figure.
    """
    if not price:
        return None
    fresh, output, *others = price
    cached = others[0] if others else fresh
    return fresh / _TOKENS_PER_PRICE, output / _TOKENS_PER_PRICE, cached / _TOKENS_PER_PRICE


def settings_of(name: str, settings: CampaignSettings) -> ModelSettings:
    """Return the settings of the model with this name."""
    table = settings.models.get(name, {})
    shared = {key: getattr(settings, key) for key in SHARED_SETTINGS}
    own = ModelSettings(**{"model": name, **shared, **table})
    # OPENAI_API_KEY is OpenAI's, and must not reach another server that merely speaks OpenAI's protocol.
    endpoints_differ = any(
        other.get("api_base", own.api_base) != own.api_base for other in settings.models.values()
    )
    is_other_server = own.api_base and ("api_base" in table or endpoints_differ)
    return replace(own, usual_key=not is_other_server, inherited={**settings.inherited, **own.inherited})


def hosted_without_own_endpoint(settings: CampaignSettings) -> dict[str, ModelSettings]:
    """Return the hosted models to which --api-base applies, by name."""
    found = {}
    for name in (*settings.model, *settings.scorer_models):
        if "api_base" in settings.models.get(name, {}):
            continue
        own = settings_of(name, settings)
        if own.is_hosted:
            found[name] = own
    return found


def check_shared_endpoint(settings: CampaignSettings) -> None:
    """Refuse to send different keys to --api-base, since it may be meant for only some of the models."""
    if not settings.api_base:
        return
    model_by_key = {own.api_key_env: name for name, own in hosted_without_own_endpoint(settings).items()}
    if len(model_by_key) > 1:
        name = next(name for key_variable, name in model_by_key.items() if key_variable)
        raise UsageError(
            f"The key of the model {name} would go to {settings.api_base}, which other models use; give its "
            'table an api_base, or api_base = "none" for its provider\'s own.'
        )


def keeps_keys_private(url: str) -> bool:
    """Return whether a request to this address is encrypted, or never leaves this machine."""
    from urllib.request import getproxies, proxy_bypass  # This is slow to import.

    if url.strip().lower().startswith("https://"):
        return True
    if not _is_loopback(url):
        return False
    proxies = getproxies()
    proxy = proxies.get("http") or proxies.get("all")
    return not proxy or _is_loopback(proxy) or bool(proxy_bypass(urlsplit(url).netloc))


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url if "//" in url else f"//{url}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_inherited(inherited: Mapping[str, Any]) -> None:
    """Refuse a sampling option that a problem may not bring, or a value that is out of range."""
    for name, value in inherited.items():
        is_in_range = type(value) in (int, float) and 0 <= value < math.inf
        if name not in _INHERITABLE or not is_in_range:
            raise UsageError(f"The inherited {name} must be one of {', '.join(_INHERITABLE)}, and 0 or more.")


def check_price(price: tuple[float, ...] | None, what: str) -> None:
    """Refuse a price that is malformed. The error message begins with `what`."""
    if price is not None and (len(price) not in (2, 3, 4) or min(price) < 0):
        raise UsageError(
            f"{what} takes dollars per million tokens as IN,OUT or IN,OUT,CACHED[,CACHE_WRITE], like 3,15."
        )


def check_endpoint(url: str | None, what: str) -> None:
    """Refuse an address that is not HTTP, or that holds a key. The error message begins with `what`."""
    if not url:
        return
    if _CREDENTIAL_IN_URL.search(url):
        raise UsageError(f"{what} holds a credential, which would be stored; put it in the environment.")
    if not re.match(r"(?i)https?://", url):
        raise UsageError(f"{what} must start with http:// or https://, unlike {url!r}.")
