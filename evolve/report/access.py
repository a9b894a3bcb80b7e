"""Who may use the server. Its pages show private text and can cause code to run, so every request is checked.

A request must carry the secret token, name this machine as its host, and come from no other website.
The token is never put in a cookie, because a browser would send that to every other port of this machine too.
"""

import secrets

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

HOST = "127.0.0.1"
NO_TOKEN = "This needs the secret token. Open the whole address that `evolve serve` printed."
OTHER_ORIGIN = "Requests from other websites are refused."


def new_token() -> str:
    return secrets.token_hex(24)


def guards(token: str) -> list[Middleware]:
    """Return the checks that every request passes before it is answered."""
    # Another website could point its own host name at this machine, to reach the server through the user's
    # browser. Such a request would carry that name, so only this machine's own names are accepted.
    own_names_only = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    return [own_names_only, Middleware(_TokenAndOrigin, token)]


class _TokenAndOrigin:
    """Refuses a request that lacks the token, or that a page from another origin made."""

    def __init__(self, application: ASGIApp, token: str) -> None:
        self._application = application
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        answer = PlainTextResponse(refusal, 403) if refusal else self._application
        await answer(scope, receive, send)

    def _refusal(self, request: Request) -> str | None:
        own_origin = f"http://{request.headers['host']}"
        if request.headers.get("origin", own_origin) != own_origin:
            return OTHER_ORIGIN
        given = request.query_params.get("token", "")
        return None if secrets.compare_digest(given.encode(), self._token) else NO_TOKEN
