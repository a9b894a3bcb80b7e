"""A 60-line seed with an instant scorer, and a scripted model on loopback whose every diff applies.

`python benchmarks/workload.py DELAY` serves the model, and prints its port.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.request import urlopen

_TERMS = "".join(
    f"def term_{n}(x):\n    y = x * {n}.5 + 0.25\n    return y / (1.0 + y * y)\n\n\n" for n in range(1, 11)
)
_CALLS = ", ".join(f"term_{n}" for n in range(1, 11))
SEED = f"""\
# EVOLVE-BLOCK-START
BIAS = 1


{_TERMS}def run():
    terms = ({_CALLS})
    total = sum(term(0.5) for term in terms)
    return total + BIAS * 7919 % 10007 / 10007

# EVOLVE-BLOCK-END
"""
PROBLEM = """\
import time
from evolve import Problem

def problem(sleep: float = 0) -> Problem:
    def score(candidate, rng):
        return candidate.run() + (time.sleep(sleep) or 0)

    return Problem("Make run() large.", seed="seed.py", score=score)
"""


def write_problem(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "seed.py").write_text(SEED)
    (folder / "problem.py").write_text(PROBLEM)
    return folder


def diff(prompt: str, number: int) -> str:
    """Return a diff to the parent, which both engines put under the heading "current program"."""
    old = re.search(r"BIAS = \d+\n", re.split(r"(?i)# (?:the )?current program\n", prompt)[-1])
    return f"<<<<<<< SEARCH\n{old[0] if old else ''}=======\nBIAS = {number + 1}\n>>>>>>> REPLACE\n"


def stream(reply: dict) -> bytes:
    """Return a reply as OpenAI streams it, with an event for every four characters."""
    content = reply["choices"][0]["message"]["content"]
    events = [_words(content[start : start + 4]) for start in range(0, len(content), 4)]
    events.append(_event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}]))
    events.append(_event(choices=[], usage=reply["usage"]))
    return b"".join([*events, b"data: [DONE]\n\n"])


@cache
def _words(text: str) -> bytes:
    return _event(choices=[{"index": 0, "delta": {"content": text}, "finish_reason": None}])


def _event(**fields: object) -> bytes:
    head = {"id": "x", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    return f"data: {json.dumps(head | fields)}\n\n".encode()


async def serve(delay: float) -> None:
    """Serve the model with as little work as HTTP allows. A GET tells of the requests so far."""
    arrivals: list[float] = []

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                answer: object = len(arrivals) if b"/count " in head else arrivals
                request = {}
                if length := re.search(rb"(?i)content-length: (\d+)", head):
                    request = json.loads(await reader.readexactly(int(length[1])))
                    arrivals.append(time.time())
                    content = request["messages"][-1]["content"]
                    message = {"role": "assistant", "content": diff(content, len(arrivals))}
                    answer = {"id": "x", "object": "chat.completion", "created": 0, "model": "scripted"} | {
                        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                        "usage": {"prompt_tokens": 1000, "completion_tokens": 30, "total_tokens": 1030},
                    }
                    await asyncio.sleep(delay)
                body = stream(answer) if request.get("stream") else json.dumps(answer).encode()
                kind = "text/event-stream" if request.get("stream") else "application/json"
                head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
                writer.write(head.encode() + b"\r\n\r\n" + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def model(delay: float) -> Iterator[str]:
    """Start a fresh server, and give its endpoint."""
    with subprocess.Popen([sys.executable, __file__, str(delay)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def arrivals(endpoint: str) -> list[float]:
    with urlopen(endpoint) as response:
        return json.load(response)


def requests_so_far(endpoint: str) -> int:
    with urlopen(f"{endpoint}/count") as response:
        return json.load(response)


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
