"""Call a model in OpenAI's protocol with a plain POST, which takes far less CPU time than LiteLLM's client.

That matters most for self-served models, which answer hundreds of calls a second.
"""

from collections.abc import Mapping
from ssl import SSLContext
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evolve.models.answers import Answer
from evolve.models.failures import Refusal
from evolve.models.silence import Watch


class Client:
    """Posts requests to one address, and reads their answers."""

    def __init__(
        self, url: str, headers: Mapping[str, str], connecting: float, tls: SSLContext | bool
    ) -> None:
        self._url = url
        address = urlsplit(url)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=connecting),
            proxy=None if proxy_bypass(address.netloc) else getproxies().get(address.scheme),
        )

    async def post(self, body: dict[str, Any], answer: Answer, watch: Watch) -> None:
        async with self._session.post(self._url, json=body) as response:
            if not response.ok:
                raise Refusal(await response.text(errors="replace"), response.status, response.headers)
            await answer.read(response.content.iter_any(), watch)

    async def close(self) -> None:
        await self._session.close()


class Direct:
    """Sends a self-served model's requests with their options as they are. LiteLLM knows nothing of it."""

    def __init__(self, name: str, api_base: str, key: str, connecting: float) -> None:
        self._name = name
        url = api_base.rstrip("/") + "/chat/completions"
        self._client = Client(url, {"Authorization": f"Bearer {key}"}, connecting, tls=True)

    async def send(self, options: dict[str, Any], answer: Answer, watch: Watch) -> None:
        await self._client.post({"model": self._name} | options, answer, watch)

    async def close(self) -> None:
        await self._client.close()
