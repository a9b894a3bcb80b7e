"""Gather what an operator's template shows, and get the model's reply to it."""

from dataclasses import replace
from functools import partial
from random import Random

from evolve.agents import try_server
from evolve.agents.workspace import Contents
from evolve.core.records import AGENT, Prompt, Reply, Ticket
from evolve.core.text import duration
from evolve.models import CallFailed
from evolve.operators import OPERATORS, Job, Operator
from evolve.operators.parsing import run_parsing
from evolve.prompts import Material, Prompter, Style
from evolve.prompts.trials import IdeaInHand
from evolve.search.conversation import Conversation
from evolve.search.history import History
from evolve.search.notes import Notes
from evolve.store import Store, agent_work, diagnostics, ideas, recent

IDEAS_SHOWN = 6
ACCOUNTS_SHOWN = 5
LEAST_ROOM_TO_HALVE = 6000  # characters; a prompt is not shortened further once its files have this room


class Prompting:
    """Writes the prompt for an operator that has a template, and shortens it until the model accepts it."""

    def __init__(self, store: Store, prompter: Prompter, notes: Notes, history: History | None) -> None:
        """With no `history`, prompts say nothing of earlier attempts."""
        self._store = store
        self._prompter = prompter
        self._notes = notes
        self._history = history
        self._minimize = store.spec().minimize

    async def reply(self, ticket: Ticket, operator: Operator, job: Job, conversation: Conversation) -> Reply:
        """Buy the reply to the operator's template."""
        assert operator.template
        caller = conversation.caller
        small = caller.model.small
        style = Style(
            operator.template, operator.instruction, operator.small_template, operator.shows_outline
        )
        material = self._material(ticket, operator, job, small)
        size = sum(map(len, job.parent.files.values()))
        while True:
            rng = Random(conversation.next_random_seed)
            prompt = await run_parsing(partial(self._prompter.prompt, style, material, rng, small), size)
            try:
                return await conversation.buy(prompt)
            except CallFailed as too_long:
                shorter = _shortened(material)
                if shorter is None:
                    raise caller.refusal(too_long) from None
                material = shorter

    def task(self, ticket: Ticket, job: Job, trials: int, contents: Contents, seconds: float) -> Prompt:
        """Return the task for an agent whose workspace has these contents, and who has this much time."""
        facts = {
            "accounts": self._accounts(job.parent.id) if self._history else [],
            "files": sorted(map(contents.name_on_disk, job.parent.files)),
            "allows_new_files": contents.allows_new_files,
            "command": try_server.COMMAND,
            "trials": trials,
            "time": duration(seconds),
        }
        return self._prompter.task(self._material(ticket, OPERATORS[AGENT], job, small=False), facts)

    def _accounts(self, parent: int) -> list[agent_work.Account]:
        """Return the latest accounts, with that of the agent that made the parent, oldest first."""
        latest = agent_work.latest_accounts(self._store, ACCOUNTS_SHOWN)
        return sorted({*latest, *agent_work.accounts_of_maker(self._store, parent)})

    def _material(self, ticket: Ticket, operator: Operator, job: Job, small: bool) -> Material:
        """Read from the store all that this attempt's prompt may show."""
        choice = ticket.choice
        examples = [self._store.program(number) for number in choice.examples if number not in choice.parents]
        if (job.parent.score or 0) > 0 and not self._minimize:
            # Many scorers give zero to a program that is broken, which is no good example.
            examples = [example for example in examples if example.score != 0]
        result = diagnostics.result(self._store, job.parent.id)
        material = Material(
            parent=job.parent,
            examples=examples,
            other=job.other,
            error=recent.hint(self._store, job.parent.id) if operator.mends else None,
            seconds=result.seconds,
            printed=result.printed,
        )
        history = self._history
        if history is None:
            return material
        material = replace(material, failures=history.failures(), notes=self._notes.text)
        if small:
            return material
        return replace(
            material,
            tried=history.tried_around(choice.island, job.parent.id if choice.parents else None),
            ideas=history.ideas(IDEAS_SHOWN),
            leader=history.leader(),
            idea=self._idea_in_hand(ticket),
        )

    def _idea_in_hand(self, ticket: Ticket) -> IdeaInHand | None:
        """Return the idea that this attempt is to try, if it has one."""
        idea = ideas.tried_by(self._store, ticket.id)
        if idea is None:
            return None
        its_programs = {earlier.program for earlier in ideas.tries(self._store, idea.id)}
        return IdeaInHand(idea.title, idea.description, is_begun=ticket.choice.parents[0] in its_programs)


def _shortened(material: Material) -> Material | None:
    """Return the material with one more thing left out, or None if all that is left is needed.

    The earlier attempts, the ideas and the notes are dropped first. The examples follow one by one, then
    the failures, then what the parent printed, and then some of the files.
    """
    without_history = replace(material, tried=[], notes="", ideas=[], leader=None)
    if material.examples:
        return replace(without_history, examples=material.examples[1:])
    if material.failures:
        return replace(without_history, failures=material.failures[1:])
    if material.tried or material.notes or material.ideas or material.printed:
        return replace(without_history, printed=None)
    if len(material.parent.files) > 1 and material.room > LEAST_ROOM_TO_HALVE:
        return replace(material, room=material.room // 2)
    return None
