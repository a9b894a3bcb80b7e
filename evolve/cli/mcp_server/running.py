"""The tools that run something. A tool's docstring is the description that the agent reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from evolve.cli.mcp_server import background
from evolve.cli.mcp_server.reading import CampaignFolder
from evolve.core.errors import Fault, UsageError
from evolve.store import folder as folders
from evolve.tasks import discovery

# A model or an agent whose name begins like this is a command line.
_COMMAND_PREFIXES = ("cmd:", "acp:")

ProblemName = Annotated[
    str, Field(description="The problem's folder or .py file, or a built-in problem's name.")
]
Parameters = Annotated[
    dict[str, str | int | float | bool] | None, Field(description="Values for the problem's parameters.")
]
TaskModel = Annotated[
    str | None, Field(description="The LiteLLM name of the model that the scorer asks, if it asks one.")
]


class Budget(BaseModel):
    """The campaign ends at the first of these limits that it reaches. Give at least one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    attempts: int | None = Field(None, ge=0, description="The most attempts at a new program.")
    max_cost: float | None = Field(None, ge=0, description="The most dollars to spend.")
    max_time: float | None = Field(None, gt=0, description="No attempt starts after this many seconds.")
    max_evaluations: int | None = Field(None, gt=0, description="The most runs of a scorer.")

    def limits(self) -> dict[str, Any]:
        """Return the limits that are set, or refuse a budget that has none."""
        limits = self.model_dump(exclude_none=True)
        if not limits:
            raise UsageError(f"A campaign needs a budget; give one of {', '.join(Budget.model_fields)}.")
        return limits


@dataclass(frozen=True)
class Runner:
    """Runs evolve's commands for an agent. `config` is the user's own file of settings."""

    config: Path | None

    def tools(self) -> list[Callable[..., Any]]:
        return [self.check_problem, self.start_campaign, self.resume_campaign, self.stop_campaign]

    async def check_problem(
        self,
        problem: ProblemName,
        program: Annotated[
            str | None, Field(description="The path of the program to score. Default: the seed.")
        ] = None,
        parameters: Parameters = None,
        task_model: TaskModel = None,
    ) -> str:
        """Score one program, and return its outcome, score, metrics and errors.

        The result is an error unless the program got a score. Check the seed before you start a campaign,
        and check that wrong programs get no score. This runs problem.py outside any sandbox.
        """
        arguments = [problem] if program is None else [problem, program]
        _refuse_commands([task_model or ""])
        settings = {"config": self.config, "set": _assignments(parameters), "task_model": task_model}
        words = background.command_line("check", arguments, settings)
        return await background.output_of(words)

    def start_campaign(
        self,
        problem: ProblemName,
        budget: Budget,
        models: Annotated[
            list[str] | None, Field(description="LiteLLM names of models, such as openai/gpt-5.")
        ] = None,
        agents: Annotated[
            list[str] | None, Field(description="Coding agents, from claude, codex, gemini and opencode.")
        ] = None,
        operators: Annotated[
            list[str] | None, Field(description="Ways to make a child, such as diff, agent or tune.")
        ] = None,
        parameters: Parameters = None,
        task_model: TaskModel = None,
        program: Annotated[
            str | None, Field(description="A file, folder or campaign to start from in place of the seed.")
        ] = None,
        population: Annotated[
            str | None, Field(description="An earlier campaign whose population is to be scored afresh.")
        ] = None,
        random_seed: int | None = None,
    ) -> str:
        """Start a search for a better program in the background, and return the campaign's folder.

        The campaign goes on until its budget ends, even if this server does not. With no model and no agent,
        here or in the user's settings, it only tunes numbers and mutates code, which costs nothing.
        """
        _refuse_commands([*(models or ()), *(agents or ()), task_model or ""])
        settings = {
            **budget.limits(),
            "config": self.config,
            "model": models,
            "agent": agents,
            "task_model": task_model,
            "operators": ",".join(operators) if operators else None,
            "set": _assignments(parameters),
            "program": program,
            "population": population,
            "seed": random_seed,
        }
        folder = folders.claim(discovery.find(problem).name)
        try:
            return _launch(background.command_line("run", [problem], settings | {"out": folder}), folder)
        except Fault:
            background.remove_if_never_begun(folder)
            raise

    def resume_campaign(
        self,
        campaign: CampaignFolder,
        budget: Budget,
        rescore: Annotated[
            bool, Field(description="Score the best programs again first, because the scorer has changed.")
        ] = False,
        parameters: Parameters = None,
    ) -> str:
        """Go on with a campaign that has stopped, in the background.

        Each limit is a new total for the whole campaign, not an addition. The other limits stay as they were.
        """
        folder = folders.find(campaign)
        settings = {**budget.limits(), "rescore": rescore or None, "set": _assignments(parameters)}
        return _launch(background.command_line("resume", [str(folder)], settings), folder)

    def stop_campaign(self, campaign: CampaignFolder) -> str:
        """Stop a campaign that these tools started. Nothing is lost, and it can be resumed.

        It first finishes the work that is paid for. A second call stops it at once.
        """
        background.interrupt(Path(campaign).expanduser())
        return "The campaign is stopping. read_summary says when it has stopped."


def _launch(words: list[str], folder: Path) -> str:
    """Start a command on a campaign, and return the folder with a line on how far it has come."""
    if background.launch(words, folder):
        return f"{folder}\nThe search has begun in this folder. Follow it with read_summary."
    return f"{folder}\nThe campaign is still starting, and may yet be refused. Ask read_summary in a while."


def _assignments(parameters: Parameters) -> list[str]:
    return [f"{name}={value}" for name, value in (parameters or {}).items()]


def _refuse_commands(names: Iterable[str]) -> None:
    """Refuse a model or an agent that is a command line, since a tool's arguments are never run.

    The words after an agent's name would become flags of its program, so a name must be one word.
    """
    if any(name.strip().startswith(_COMMAND_PREFIXES) or len(name.split()) > 1 for name in names):
        raise UsageError(
            "A tool cannot name a command or its flags; the user can, in the file of `evolve mcp --config`."
        )
