"""`evolve mcp` through the SDK's own client, and the skill file's example."""

import asyncio
import json
import os
import re
import shlex
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml
from campaigns import SEED, query, until, write
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

import evolve
from evolve.cli import app
from evolve.cli.mcp_server import background, reading
from evolve.cli.mcp_server.running import Budget, Runner
from evolve.cli.mcp_server.server import LONGEST_RESULT
from evolve.cli.skill import SKILL
from evolve.core.errors import Fault

KEY = "sk-planted-0123456789abcdef"
TUNABLE = SEED.replace("0.0", "1.5")
TALKATIVE = """
def problem(word: str = "plain"):
    print("a stray line")
    def score(candidate, rng):
        return {"score": candidate.f(), "feedback": f"The word is {word}."}
    return Problem("Make f large.", seed="seed.py", score=score)
"""


class Tools:
    def __init__(self, client):
        self.client = client

    async def answer(self, tool, is_error=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (part,) = result.content
        assert result.is_error == is_error, part.text
        return part.text

    async def refusal(self, tool, **arguments):
        return await self.answer(tool, is_error=True, **arguments)


@asynccontextmanager
async def served(folder, *flags):
    """Start a server in this folder. A line on its standard output that is not protocol fails the test."""
    strays = []

    async def notice(message):
        if isinstance(message, Exception):
            strays.append(message)

    server = StdioServerParameters(
        command=sys.executable,
        args=["-P", "-m", "evolve", "mcp", *flags],
        cwd=folder,
        env={"SOME_API_KEY": KEY},
    )
    async with Client(server, message_handler=notice, read_timeout_seconds=120) as client:
        yield Tools(client)
    assert strays == []


def wait_for_end(folder):
    until(lambda: background.find_process(folder) is None)


def test_a_campaign_outlives_its_server_and_another_stops_resumes_and_reads_it(tmp_path):
    write(tmp_path / "mine", seed=TUNABLE + "# padding\n" * 2000)
    (tmp_path / "settings.toml").write_text("workers = 1\nattempts = 1")

    async def start():
        async with served(tmp_path, "--config", "settings.toml") as tools:
            budget = {"attempts": 100_000, "max_time": 60}
            answer = await tools.answer("start_campaign", problem="mine", budget=budget, operators=["tune"])
        return Path(answer.splitlines()[0])

    async def go_on(campaign):
        async with served(tmp_path) as tools:
            refusal = await tools.refusal("resume_campaign", campaign=campaign, budget={"attempts": 5})
            assert "running already" in refusal
            await tools.answer("stop_campaign", campaign=campaign)
            wait_for_end(folder)
            assert evolve.load(folder).summary()["stop_reason"] == "interrupted"
            assert "No campaign" in await tools.refusal("stop_campaign", campaign=campaign)

            total = evolve.load(folder).summary()["attempts"] + 3
            await tools.answer("resume_campaign", campaign=campaign, budget={"attempts": total})
            wait_for_end(folder)
            assert f"{total} attempts" in await tools.answer("read_summary", campaign=campaign)
            await read(tools, campaign)
            await steer(tools, campaign)

    async def steer(tools, campaign):
        await tools.answer("add_hint", campaign=campaign, text="--think")
        assert ": --think" in await tools.answer("read_hints", campaign=campaign)
        await tools.answer("withdraw_hint", campaign=campaign, hint=1)
        assert evolve.hints(folder) == []
        (tmp_path / "own.py").write_text(SEED.replace("0.0", "1e300"))
        await tools.answer("add_program", campaign=campaign, program="own.py", hours=1)
        added = evolve.load(folder).best
        assert added.operator == "human"
        await tools.answer("ban_program", campaign=campaign, program=added.id, why="It is too large.")
        assert evolve.load(folder).best.id != added.id
        assert "scores 1e+300" in await tools.answer("unban_program", campaign=campaign, program=added.id)
        assert "seed cannot" in await tools.refusal("ban_program", campaign=campaign, program=1)
        assert "not running" in await tools.answer("pause_campaign", campaign=campaign)
        await tools.answer("resume_campaign", campaign=campaign, budget={"attempts": 1}, rescore=True)
        wait_for_end(folder)
        assert "Version 2 of the scorer" in await tools.answer("read_summary", campaign=campaign)

    async def read(tools, campaign):
        stored = evolve.load(folder)
        first = await tools.answer("read_program", campaign=campaign)
        start, offset = re.fullmatch(r"(?s)(.*)\n\[.* offset (\d+)\]", first).groups()
        rest = await tools.answer("read_program", campaign=campaign, offset=int(offset))
        assert start + rest == stored.best.source
        assert "-    return 1.5" in await tools.answer("read_diff", campaign=campaign)
        steps = await tools.answer("read_lineage", campaign=campaign)
        assert [json.loads(line) for line in steps.splitlines()] == stored.steps()
        ids = [attempt.id for attempt in stored.attempts()]
        lines = await tools.answer("read_attempts", campaign=campaign, count=2, before=ids[-1])
        assert [json.loads(line)["id"] for line in lines.splitlines()] == [ids[-2], ids[-3]]
        assert "no program 0" in await tools.refusal("read_program", campaign=campaign, program=0)

    folder = asyncio.run(start())
    try:
        ended_with_server = len(evolve.load(folder).attempts())
        until(lambda: len(evolve.load(folder).attempts()) > ended_with_server + 10)
        assert json.loads(query(folder, "SELECT settings FROM launches")[0])["workers"] == 1
        asyncio.run(go_on(str(folder)))
    finally:
        if process := background.find_process(folder):
            process.kill()


def test_arguments_stay_data_and_refusals_are_plain(tmp_path):
    write(tmp_path / "--help", TALKATIVE)
    write(tmp_path / "broken", seed=SEED.replace("0.0", "1 / 0"))
    (tmp_path / "evolve.py").write_text("raise SystemExit('this is not evolve')")
    word = "$(touch ran); --no-confine `touch ran`"
    start = {"tool": "start_campaign", "problem": "broken"}
    budget = {"attempts": 1}

    async def use():
        async with served(tmp_path) as tools:
            listed = (await tools.client.list_tools()).tools
            manual = (Path(__file__).parents[1] / "docs/agents.md").read_text()
            assert all(f"`{tool.name}`" in manual for tool in listed)
            writers = {tool.name for tool in listed if not tool.annotations.read_only_hint}
            assert writers == {tool.name for tool in listed if not tool.name.startswith("read_")}
            checked = await tools.answer("check_problem", problem="--help", parameters={"word": word})
            assert "scored 0" in checked and f"The word is {word}." in checked
            assert "ZeroDivisionError" in await tools.refusal("check_problem", problem="broken")
            assert "ZeroDivisionError" in await tools.refusal(**start, budget=budget)
            assert list((tmp_path / "runs").iterdir()) == []
            assert await tools.answer("read_guide") == SKILL.read_text()
            assert "budget" in await tools.refusal(**start)
            assert "needs a budget" in await tools.refusal(**start, budget={})
            assert "max_dollars" in await tools.refusal(**start, budget=budget | {"max_dollars": 1})
            assert "no argument 'max_cost'" in await tools.refusal(**start, budget=budget, max_cost=1)
            for names in ({"models": ["cmd:x"]}, {"agents": ["acp:x"]}, {"agents": ["unknown --flag"]}):
                assert "cannot name a command" in await tools.refusal(**start, budget=budget, **names)
            assert "NUL" in await tools.refusal("check_problem", problem="a\0b")
            long = await tools.refusal("read_summary", campaign="/".join([KEY] * 100))
            assert "is not a campaign" in long and KEY not in long
            long = await tools.refusal("read_guide", **{"x" * 100_000: 1})
            assert len(long) < LONGEST_RESULT + 100

    asyncio.run(use())
    assert not list(tmp_path.rglob("ran"))


def test_a_slow_start_returns_its_folder_and_its_refusal_comes_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(background, "LONGEST_WAIT_SECONDS", 0)
    write(tmp_path / "broken", seed=SEED.replace("0.0", "1 / 0"))
    folder, line = Runner(None).start_campaign("broken", Budget(attempts=1)).splitlines()
    assert "still starting" in line and "still starting" in reading.read_summary(folder)
    wait_for_end(Path(folder))
    with pytest.raises(Fault, match=r"(?s)could not start.*ZeroDivisionError"):
        reading.read_summary(folder)


def test_a_process_that_took_over_the_id_is_left_alone(tmp_path):
    (tmp_path / ".process-id").write_text(str(os.getpid()))
    assert background.find_process(tmp_path) is None


def test_the_skill_files_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["skill", "skills/evolve"]).exit_code == 0
    text = Path("skills/evolve/SKILL.md").read_text()
    assert CliRunner().invoke(app, ["skill"]).stdout == text
    front_matter = yaml.safe_load(text.split("---\n")[1])
    assert front_matter["name"] == "evolve" and len(front_matter["description"]) < 1024

    Path("spread").mkdir()
    sources = re.findall(r"(?s)```python\n(.*?)```", text)
    for name, source in zip(("spread/seed.py", "spread/problem.py", "cheat.py"), sources, strict=True):
        Path(name).write_text(source)
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).splitlines():
        cheaper = line.replace("--attempts 40", "--attempts 8").replace("--attempts 60", "--attempts 12")
        _, *arguments = shlex.split(cheaper, comments=True)
        if arguments[0] == "run":
            arguments += ["--workers", "1", "--concurrency", "1"]
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == ("must fail" in line), done.output
    campaign = evolve.load("runs/spread")
    assert len(campaign.attempts()) == 12 and campaign.best.score > campaign.seed.score
