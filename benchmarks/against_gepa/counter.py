"""The loopback server through which either arm calls both models, and which counts and limits the calls."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp import web
from chooser import Chooser

BATCH = 16
GATHERING_SECONDS = 0.2  # The calls that come within this time are answered in one batch.
NO_PROPOSAL = "None."


class TaskReplies:
    """The task model's replies. They are kept in a file, so that no arm or repeat works one out again."""

    def __init__(self, chooser: Chooser, path: Path, most_words: int) -> None:
        self._chooser = chooser
        self._path = path
        self._most_words = most_words
        lines = path.read_text().splitlines() if path.exists() else []
        self._known = {(prompt, text): reply for prompt, text, reply in map(json.loads, lines)}

    def allows(self, prompt: str) -> bool:
        return 0 < len(prompt.split()) <= self._most_words

    def to(self, prompt: str, texts: Sequence[str]) -> list[str]:
        """Return the reply to each input under this system prompt."""
        missing = sorted({text for text in texts if (prompt, text) not in self._known}, key=len)
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            with self._path.open("a") as file:
                for text, reply in zip(batch, self._chooser.answer(prompt, batch), strict=True):
                    self._known[prompt, text] = reply
                    print(json.dumps([prompt, text, reply]), file=file)
        return [self._known[prompt, text] for text in texts]


class Counter:
    """Answers one arm until it has used up its calls to either model.

    A request that the arm has made before is free, as if the arm had a cache. So is a request for an input
    of the holdout. Past the limit the task model's reply is empty, so a half-scored prompt gains nothing.
    """

    def __init__(
        self, replies: TaskReplies, held_out: Collection[str], task_calls: int, proposer_calls: int
    ) -> None:
        self.task_calls: set[tuple[str, str]] = set()
        self.proposer_calls: list[dict] = []
        self._replies = replies
        self._held_out = held_out
        self._most_task_calls = task_calls
        self._most_proposer_calls = proposer_calls
        self._waiting: defaultdict[str, list[str]] = defaultdict(list)

    @property
    def is_used_up(self) -> bool:
        has_task_calls = len(self.task_calls) < self._most_task_calls
        return not has_task_calls or len(self.proposer_calls) >= self._most_proposer_calls

    @asynccontextmanager
    async def serving(self, model: str, api_base: str, key: str) -> AsyncIterator[str]:
        """Yield the endpoint. Calls to its model "proposer" are passed on to `model` at `api_base`."""

        async def complete(request: web.Request) -> web.Response:
            asked = await request.json()
            messages = asked["messages"]
            if asked["model"] == "task":
                return _response(await self._task_reply(messages))
            if self.is_used_up:
                return _response(NO_PROPOSAL)
            async with session.post(url, json={"model": model, "messages": messages}) as response:
                if not response.ok:
                    return web.Response(status=response.status, text=await response.text())
                answer = await response.json(content_type=None)
            self.proposer_calls.append({"messages": messages, "answer": answer})
            print(f"{len(self.proposer_calls)} proposals, {len(self.task_calls)} task calls", flush=True)
            return web.json_response(answer)

        async def state(request: web.Request) -> web.Response:
            return web.json_response({"used_up": self.is_used_up})

        url = f"{api_base.rstrip('/')}/chat/completions"
        application = web.Application()
        application.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1", state)])
        runner = web.AppRunner(application)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        # The proposer has no time limit, and no connection is kept that its server might close meanwhile.
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"Authorization": f"Bearer {key}"},
        )
        try:
            async with session:
                yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _task_reply(self, messages: list[dict]) -> str:
        prompt = messages[0]["content"].strip() if len(messages) == 2 else ""
        text = messages[-1]["content"]
        if not self._replies.allows(prompt):
            return ""
        if text not in self._held_out and (prompt, text) not in self.task_calls:
            if len(self.task_calls) >= self._most_task_calls:
                return ""
            self.task_calls.add((prompt, text))
        self._waiting[prompt].append(text)
        await asyncio.sleep(GATHERING_SECONDS)
        return self._replies.to(prompt, [text, *self._waiting.pop(prompt, [])])[0]


def _response(text: str) -> web.Response:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice]})
