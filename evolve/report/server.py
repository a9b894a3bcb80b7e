"""Serve the report's pages while their campaigns run, and take in the commands of their controls.

The server listens only on this machine's loopback address, and answers only from the campaigns' databases.
`access.py` says who may ask.
"""

import hashlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from evolve.analysis.campaign import Campaign
from evolve.analysis.wording import Data
from evolve.core.errors import Fault, UsageError
from evolve.core.text import printable, size
from evolve.report import access, controls
from evolve.report.bench import bench_view
from evolve.report.details import Details
from evolve.report.groups import group_view
from evolve.report.rendering import content_security_policy, json_bytes, shell
from evolve.report.run import RunPage
from evolve.report.site import Bench, Page, Site
from evolve.report.whole_run import WholeRunPage
from evolve.store import history, inbox

SEARCH_RESULTS = 100  # A search gives this many results, unless it asks for more.
LONGEST_SEARCH = 1000  # A search is cut to this many characters.
LARGEST_COMMAND = 2**24  # This is in bytes.
OTHER_PAGES_CACHED = 8  # These are cached besides the page that was asked for last.
SHUTDOWN_SECONDS = 5
_DETAIL_KEY = re.compile(r"(?P<kind>[pawtf])(?P<number>[0-9]{1,18})")


class _CachedView(NamedTuple):
    """A view's JSON, and the stamp of the state from which it was built."""

    stamp: str
    body: bytes


class _Views:
    """One kind of view of the pages. Each is built again only once its page has changed."""

    def __init__(self, build: Callable[[str, Page], Data | None]) -> None:
        self._build = build
        self._cache: dict[str, _CachedView] = {}  # The page that was asked for last comes last.
        # They are built one at a time, so that several tabs cannot take every core from the campaign.
        self._building = threading.Lock()

    def body(self, name: str, page: Page, browsers_stamp: str) -> bytes:
        """Return a page's view as JSON, or null if the browser's copy is still up to date.

        Its `seconds` is the processor time that it took, by which the browser paces its requests.
        """
        with self._building:
            stamp = hashlib.sha256(ascii(_state(page)).encode()).hexdigest()
            if stamp == browsers_stamp:
                return b"null"
            cached = self._cache.pop(name, None)
            if cached is None or cached.stamp != stamp:
                started = time.thread_time()
                view = self._build(name, page)
                seconds = time.thread_time() - started
                cached = _CachedView(stamp, json_bytes(view and view | {"stamp": stamp, "seconds": seconds}))
            for old_name in list(self._cache)[:-OTHER_PAGES_CACHED]:
                del self._cache[old_name]
            self._cache[name] = cached
            return cached.body


class LiveSite:
    """The answers to the server's three kinds of request: for the shell, for an item, and for a command."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._shell = shell().encode()
        # A campaign's "page" is quick to build at any size, and never waits for its "whole".
        self._views = {"page": _Views(self._page_view), "whole": _Views(self._whole_view)}
        self._headers = {
            "Content-Security-Policy": content_security_policy(live=True) + "; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

    def index(self, request: Request) -> Response:
        return Response(self._shell, headers=self._headers, media_type="text/html")

    def item(self, request: Request) -> Response:
        """Answer with one item as JSON, or with null if it does not exist or has not changed.

        The query's `key` is "page", "whole", "search", or the key of a detail, such as "p7".
        """
        query = request.query_params
        key = query.get("key", "")
        try:
            name, page = self._page(request)
            if page and key in self._views:
                body = self._views[key].body(name, page, query.get("since", ""))
            else:
                body = json_bytes(_detail(page, key, query.get("words", ""), query.get("most", "")))
        except Fault as fault:
            body = json_bytes({"fault": str(fault)})
        return self._json(body)

    async def command(self, request: Request) -> Response:
        """Carry out a control's command. Answer with what is to be `said` of it, or with its `fault`."""
        try:
            said = await run_in_threadpool(self._carry_out, request, await _limited_body(request))
        except Fault as fault:
            return self._json(json_bytes({"fault": printable(str(fault))}))
        return self._json(json_bytes({"said": printable(said)}))

    def _carry_out(self, request: Request, body: bytes) -> str:
        _, page = self._page(request)
        if not isinstance(page, Campaign) or not self._site.is_member(page):
            raise UsageError("This page is not that of a campaign that can be steered.")
        return controls.carry_out(page, body)

    def _json(self, body: bytes) -> Response:
        return Response(body, headers=self._headers, media_type="application/json")

    def _page(self, request: Request) -> tuple[str, Page | None]:
        """Return the name that a request gives, or else the first page's, and the page of that name."""
        pages = self._site.pages()
        name = request.query_params.get("page") or next(iter(pages))
        return name, pages.get(name)

    def _page_view(self, name: str, page: Page) -> Data:
        if isinstance(page, Campaign):
            with page.reading() as reader:
                return RunPage(reader, name, has_controls=self._site.is_member(page)).view()
        if isinstance(page, Bench):
            return bench_view(page, name)
        return group_view(page)

    def _whole_view(self, name: str, page: Page) -> Data | None:
        if not isinstance(page, Campaign):
            return None
        with page.reading() as reader:
            return WholeRunPage(reader, name, human_rate=self._site.human_rate).view()


async def _limited_body(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > LARGEST_COMMAND:
            raise UsageError(f"The command is larger than the limit of {size(LARGEST_COMMAND)}.")
    return bytes(body)


def _state(page: Page) -> Any:
    """Return a value that is cheap to find, and that changes whenever the page would."""
    try:
        if isinstance(page, Campaign):
            with page.reading() as reader:
                # A kill and a waiting command change the page, although they write nothing to the database.
                return history.change_marker(reader), history.is_running(reader), inbox.count(page.path)
        if isinstance(page, Bench):
            return page.result(), list(page.campaigns())
    except Fault as fault:
        return str(fault)
    return [(name, _state(member)) for name, member in page.members.items()]


def _detail(page: Page | None, key: str, words: str, most: str) -> Any:
    """Return a campaign's detail or search result, or None if there is no such thing."""
    if not isinstance(page, Campaign):
        return None
    with page.reading() as reader:
        if key == "search":
            wanted = int(most) if re.fullmatch("[0-9]{1,9}", most) else SEARCH_RESULTS
            return Details(reader).search(words[:LONGEST_SEARCH], wanted)
        match = _DETAIL_KEY.fullmatch(key)
        if match is None:
            return None
        return Details(reader).get(match["kind"], int(match["number"]))


def application(site: Site, token: str) -> Starlette:
    """Return the web application that serves a site to those who have the token."""
    live = LiveSite(site)
    routes = [
        Route("/", live.index),
        Route("/item", live.item),
        Route("/command", live.command, methods=["POST"]),
    ]
    return Starlette(routes=routes, middleware=access.guards(token))


def serve(site: Site, port: int) -> None:
    """Serve a site until Ctrl-C. With port 0, any free port is taken."""
    token = access.new_token()
    config = uvicorn.Config(application(site, token), log_level="error", lifespan="off", ws="none")
    server = uvicorn.Server(config)
    try:
        listener = socket.create_server((access.HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Port {port} cannot be used ({cause}); choose another --port.") from None
    with listener:
        address = f"http://{access.HOST}:{listener.getsockname()[1]}/?token={token}"
        print(f"Serving at {address} until Ctrl-C.", flush=True)
        print("Keep that address secret: whoever has it can read and steer the campaigns.", flush=True)
        # The server gets a thread of its own, because in a notebook this thread has an event loop already.
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            thread.join()
        finally:
            server.should_exit = True
            thread.join(SHUTDOWN_SECONDS)
