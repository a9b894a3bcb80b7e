"""Campaigns written straight through the Store, with no model and no process, so that any shape is cheap."""

import base64
import json
import re
import socket
import threading
import time
import zlib
from contextlib import contextmanager
from dataclasses import asdict, replace

import campaigns

import evolve
from evolve.core.records import MAIN, SEED, Choice, Evaluation, IslandEvent, Prompt, Reply, Spec, ToolCall
from evolve.core.settings import Settings
from evolve.models import Scripted
from evolve.search.steering import commands, standing
from evolve.store import Store, ideas, steering, versions
from evolve.store.inbox import Command

GUARDS = {"namespaces": True, "landlock": 6, "seccomp": True}
TOKEN = "a-secret"


def _files(source):
    return source if isinstance(source, dict) else {MAIN: source}


class Writer:
    def __init__(self, store):
        self.store, self.sign, self.best = store, store.spec().sign, store.program(store.best())

    def add(self, source, score=None, parents=(SEED,), *, operator="diff", prompt="Improve it.", **more):
        """One attempt, whose program is given back. `more` is `reply`, or fields of its Evaluation."""
        store, number = self.store, self.store.next_attempt()
        store.begin_attempt(number, Choice(number % 2, tuple(parents)), operator, "scripted")
        call = store.begin_call(number, "propose", "scripted", Prompt("You improve programs.", prompt))
        store.add_reply(call, Reply(more.pop("reply", "Here it is."), "stop", 900, 100, cost_usd=0.004))
        result = replace(Evaluation("crashed" if score is None else "scored", score, seconds=0.5), **more)
        program = source and store.add_program(_files(source), f"of attempt {number}", number)
        if program:
            store.add_evaluation(program, "search", "score", result, None)
        before = store.one("SELECT score FROM programs WHERE id = ?", parents[0] if parents else SEED)
        store.end_attempt(number, result, None if None in (score, before) else self.sign * (score - before))
        if score is not None and self.sign * (score - self.best.score) > 0:
            self.best = store.program(program)
            store.add_leader(program, number)
        return program

    def steer(self, kind, **fields):
        """Carry out a command, as the campaign's writer would."""
        commands._carry_out(self.store, Command(kind, **fields))

    def change_scorer(self, seed_score, scores):
        """Begin a new version, which gives the programs these scores."""
        store = self.store
        versions.begin(store, "problem.py has changed")
        for program, score in {SEED: seed_score, **scores}.items():
            store.db.execute("UPDATE programs SET version = ? WHERE id = ?", [store.scorer_version, program])
            store.add_evaluation(program, "search", "score", Evaluation("scored", score), None)
        store.add_leader(SEED, store.counted_attempts())
        standing.choose_best(store)
        steering.mark_upheaval(store)
        self.best = store.program(store.best())

    def migrate(self, program):
        self.store.add_events(None, [IslandEvent("migrate", 1, program, 0)])


@contextmanager
def stored(folder, seed="x = 0\n", score=1.0, *, settings=None, **spec):
    """Makes the campaign if there is none. What the block adds is one transaction."""
    if not folder.exists():
        spec = replace(Spec("toy", "Make x large.", "", False, False, 60, (), False, None, {}), **spec)
        with Store.create(folder) as store:
            store.set_facts(spec=asdict(spec))
            chosen = Settings(policy="islands").changed(settings or {})
            store.begin_launch("run", chosen.to_data(), GUARDS, time.time())
            store.add_program(_files(seed), "of the seed", None)
            store.add_evaluation(SEED, "search", "score", Evaluation("scored", score), None)
            store.add_leader(SEED, 0)
    with Store.open(folder) as store, store.writing():
        store.launch = 1
        yield Writer(store)
        store.note_progress("attempts")


# What a hostile model or program might write. It must stay text wherever it is shown.
MARKUP = '<b>x</b></script><img src="elsewhere" onerror="alert(1)"><a href="elsewhere">{{7*7}}</a>'
PLANTED = f"=1+1 {MARKUP}\x1b]0;title\x07\x1b[2J\u202e"
SPELT = PLANTED.encode("unicode_escape").decode()


def plant(folder):
    """Programs 2 and 4 lead, 3 fails, and the last attempt makes none."""
    seed = {"main.py": "x = 0\n", f"lib/{PLANTED.replace('/', '|')}.c": "int y;\n"}
    texts = {"prompt": PLANTED, "reply": PLANTED, "output": PLANTED, "feedback": PLANTED, "operator": PLANTED}
    picture = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"><image href="elsewhere"/></svg>'
    with stored(folder, seed, name=PLANTED, description=PLANTED, parameters={PLANTED: PLANTED}) as writer:
        first = writer.add(seed | {"main.py": "x = 0\nfirst = 1\n"}, 2.0)
        writer.add(seed | {"main.py": "broken\n"}, error=PLANTED, **texts)
        best = seed | {"main.py": f"x = 0\nfirst = 1\n# {PLANTED}\n"}
        writer.add(best, 3.0, [first], metrics={PLANTED: 1.5}, artifacts={"plot.svg": picture}, **texts)
        writer.add(None, outcome="bad_edit", error=PLANTED, **texts)
        writer.migrate(first)
    return folder


def steered(folder):
    """Program 3 cheats and is banned, a person adds program 5, and a second scorer divides scores by ten."""
    with stored(folder, score=10.0, settings={"wage": 100, "attempts": 300}) as writer:
        store = writer.store
        honest = writer.add("x = 1\n", 20.0, reply="Sort the items first.\n```python\nx = 1\n```")
        cheat = writer.add("x = 999\n", 999.0, [honest])
        writer.add("x = 1000\n", 1000.0, [cheat])
        writer.steer("ban", program=cheat, text=f"It cheats. {PLANTED}")
        writer.steer("hint", text=PLANTED, hours=0.5)
        writer.steer("add", program=honest, files={MAIN: "x = 5\n"}, hours=1.5)
        store.add_evaluation(5, "search", "score", result := Evaluation("scored", 50.0), None)
        store.end_attempt(4, result, 30.0)
        store.add_leader(5, 3)
        writer.change_scorer(1.0, {honest: 2.0, 5: 5.0})
        writer.add("x = 6\n", 6.0, [5], reply=f"Cache the sums. {PLANTED}")
        writer.add("x = 4\n", 4.0, [5], operator="tune")
        ideas.add(store, "Caching", PLANTED, ideas.STALL, attempts=[5], outcome=ideas.IMPROVED)
        ideas.add(store, "Smaller steps", "Tune them.", ideas.FINDINGS, attempts=[6])
        for number in range(210):
            if number % 3:
                writer.add(f"y = {number % 7} * {number // 7}\n", error=f"IndexError: index {number}")
            else:
                writer.add(None, outcome="bad_edit", error="The text was not found.")
    return folder


class ToolUser(Scripted):
    """A model for the built-in agent. It tries a draft that fails, then the best, and then a worse one."""

    def __init__(self):
        super().__init__(None)

    async def complete(self, prompt, random_seed):
        bill = {"input_tokens": 100, "output_tokens": 10, "cost_usd": 0.0}
        drafts = [f"return 1 / 0  # {PLANTED}", "return 3.0", "return 2.0"]
        if len(prompt.turns) == len(drafts):
            return Reply(f"{PLANTED} Three was best.", **bill)
        source = campaigns.SEED.replace("return 0.0", drafts[len(prompt.turns)])
        write = ToolCall("write", "write", json.dumps({"path": "seed.py", "content": source}))
        return Reply(PLANTED, "tool_calls", tool_calls=(write, ToolCall("try", "try", "{}")), **bill)


def agents_campaign(folder):
    """A real campaign of one attempt by the built-in agent."""
    problem = campaigns.write(folder.with_name(f".{folder.name}-problem"))
    settings = {"operators": "agent", "attempts": 1, "workers": 1, "compute_price": 3600, "quiet": True}
    return evolve.run(problem, model=ToolUser(), out=folder, **settings)


def unpacked(report):
    """What a report's file holds, by page and key."""
    texts = re.findall(r'id="pack-(\w+)">(.*?)<', report.read_text())
    packs = {name: dict(json.loads(zlib.decompress(base64.b64decode(text)))) for name, text in texts}
    contents = packs["contents"]
    return {page: {key: packs[str(at)][key] for key, at in keys.items()} for page, keys in contents.items()}


@contextmanager
def served(*runs):
    """The server's address, with its token. It is in a thread of this process."""
    import uvicorn

    from evolve.report.server import application
    from evolve.report.site import Site

    config = uvicorn.Config(application(Site(runs or None), TOKEN), log_level="error", ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={TOKEN}"
        finally:
            server.should_exit = True
            thread.join()
