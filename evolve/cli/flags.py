"""The flags that set a campaign's settings. Their values stay text until `Settings` converts them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

Command = Callable[..., None]


@dataclass(frozen=True)
class Flag:
    """How one setting appears on the command line."""

    metavar: str | None  # This stands for the value in `--help`. A switch, which is on or off, has none.
    help: str
    is_repeatable: bool = False


# Each flag is listed under the name of its setting, in the order of `evolve run --help`.
FLAGS = {
    "model": Flag(
        "NAME",
        "A model that proposes changes: a LiteLLM name such as openai/gpt-4o-mini, local or local/HUB_ID "
        "for one that runs on this machine, or 'cmd:PROGRAM ARGS' for a command. With no model, only "
        "operators that need none are used.",
        is_repeatable=True,
    ),
    "agent": Flag(
        "NAME",
        "A coding agent that makes attempts in a workspace: claude, codex, gemini, opencode, 'acp:COMMAND' "
        "or 'cmd:COMMAND'. With no --model and no --operators, agents make every attempt.",
        is_repeatable=True,
    ),
    "judge": Flag("NAME", "The model that answers when the scorer calls context.judge."),
    "confirm_judge": Flag("NAME", "A second judge, which the search never meets, to confirm the winner."),
    "task_model": Flag("NAME", "The model that answers when the scorer calls context.ask."),
    "api_base": Flag("URL", "The address of the server, for a model that you serve yourself."),
    "price": Flag(
        "IN,OUT",
        "The model's price, in dollars per million input and output tokens. A third and a fourth number "
        "are the prices of cache reads and cache writes.",
    ),
    "compute_price": Flag("DOLLARS", "The price of running one evaluation for an hour."),
    "wage": Flag("DOLLARS", "The price of an hour given to `evolve add` or `evolve hint`, for the ledger."),
    "attempts": Flag("N", "Stop after this many attempts. Default: 200, if nothing else would stop it."),
    "max_cost": Flag("DOLLARS", "Spend at most this much on models and evaluation."),
    "max_time": Flag("SECONDS", "Start no attempt after this long."),
    "max_evaluations": Flag("N", "Make at most this many evaluations, counting stages and repeats."),
    "target": Flag("SCORE", "Stop once a program reaches this score."),
    "patience": Flag("N", "Stop after this many attempts in a row with no new best program."),
    "concurrency": Flag(
        "N", "Work on at most this many attempts at once. The default depends on the workers and the model."
    ),
    "workers": Flag("N", "Run at most this many evaluations at once. Default: one for each core."),
    "gpus": Flag("0,1", "The GPUs that evaluations may use. Default: all."),
    "ray": Flag(
        "ADDRESS", "Run evaluations on the Ray cluster at this address. Give local to start one here."
    ),
    "seed": Flag("N", "The random seed. Default: 0."),
    "operators": Flag(
        "A,B",
        "The ways to make a child, such as diff, rewrite, crossover, agent, tune and mutate, or your own as "
        "FILE.py:NAME. The default depends on the model.",
    ),
    "trials": Flag("N", "How often an agent may use `evolve try` in one attempt. Default: 5."),
    "turns": Flag("N", "The most calls that the operator agent makes in one attempt. Default: 30."),
    "agent_timeout": Flag(
        "SECONDS", "Stop an agent after this long, and keep its best trial. Default: 1800."
    ),
    "bandit": Flag(
        None,
        "Whether the operators and models that gain most for their cost get more of the attempts. "
        "Default: on, except in a bench or where models have different weights.",
    ),
    "notes_every": Flag(
        "N",
        "Every N attempts, have a hosted model sum up what has helped, for later prompts. With 0 there are "
        "no notes, and no new approaches after a stall. Default: 20, within a tenth of the spend.",
    ),
    "policy": Flag(
        "NAME",
        "The rule that chooses parents: islands, sampling, greedy, funsearch, aide, uct, map-elites, or "
        "your own as FILE.py:NAME. Default: islands, unless the problem names another.",
    ),
    "islands": Flag("N", "The number of islands, which are groups of possible parents. Default: 2."),
    "island_size": Flag("N", "How many of its best programs an island keeps. Default: 8."),
    "migrate_every": Flag("N", "Move programs between islands every N attempts. Default: 100."),
    "confirmations": Flag(
        "N", "Confirm a noisy problem's winner with this many fresh evaluations. Default: 20."
    ),
    "audit": Flag(
        "SHARE",
        "Score this share of the children that a stage rejects, to test the stages. It is from 0 to 1. "
        "Default: 0.",
    ),
    "temperature": Flag("T", "The model's sampling temperature. It is sent only if you give it."),
    "max_tokens": Flag("N", "The most tokens that a reply may have. Default: the model's own limit."),
    "request_timeout": Flag("SECONDS", "Give up on a call when the model is silent this long. Default: 600."),
    "set": Flag("KEY=VALUE", "Set one of the problem's parameters.", is_repeatable=True),
    "program": Flag(
        "PATH",
        "Start from this file, folder or earlier campaign, in place of the problem's seed.",
        is_repeatable=True,
    ),
    "population": Flag(
        "RUN", "Begin with this earlier campaign's population and notes. Its programs are scored afresh."
    ),
    "prompts": Flag("DIR", "A folder with your own templates for the prompts."),
    "out": Flag("DIR", "A new or empty folder for the campaign. Default: runs/PROBLEM-TIME."),
    "confine": Flag(None, "Whether candidates run in a sandbox. Default: on."),
    "config": Flag(
        "FILE", "Read settings from this TOML file, whose keys are these flags' names. Flags win."
    ),
}


def settings_flags(*names: str, **own_help: str) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the flags for these settings, or for all if none is named.

    The command's last parameter must be `**flags`, in which a flag that was not given is None. `own_help`
    replaces the help of a flag that means something else in this command.
    """

    def decorate(command: Command) -> Command:
        # Typer finds a command's flags in its signature, so named parameters take the place of `**flags`.
        parameters = list(inspect.signature(command).parameters.values())[:-1]
        parameters += [_parameter(name, own_help.get(name)) for name in names or FLAGS]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(name: str, own_help: str | None) -> inspect.Parameter:
    """Return the parameter from which Typer makes one setting's flag."""
    flag = FLAGS[name]
    spelling = "--" + name.replace("_", "-")
    help = own_help or flag.help
    value_type: Any = str
    if flag.metavar is None:
        value_type = bool
        spelling += f"/--no-{name}"
    elif flag.is_repeatable:
        value_type = list[str]
        if not own_help:
            help += " May be given more than once."
    option = typer.Option(spelling, metavar=flag.metavar, help=help, show_default=False)
    annotation: Any = Annotated[value_type | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
