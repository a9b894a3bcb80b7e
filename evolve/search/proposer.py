"""Turn a policy's choice of parent into a new program: pick an operator, ask its model, and run its edit."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from evolve.core.errors import BadEdit, Duplicate, Fault
from evolve.core.records import AGENT, SEED, Choice, Evaluation, Program, Spec, Ticket
from evolve.core.settings import Settings
from evolve.evaluators.streams import derive
from evolve.models import Model
from evolve.models.caller import Caller
from evolve.operators import OPERATORS, Inapplicable, Job, Operator
from evolve.operators.arms import make_arms
from evolve.operators.catalogue import fallbacks, named_operators
from evolve.operators.editing import Child, OperatorFailed, child_of, make_child
from evolve.prompts import Prompter
from evolve.search.agent_attempts import AgentAttempts
from evolve.search.assigning import Assigner
from evolve.search.conversation import Conversation, check_complete
from evolve.search.history import History
from evolve.search.notes import Notes
from evolve.search.prompting import Prompting
from evolve.search.spending.ledger import Ledger
from evolve.search.strategy import Strategy
from evolve.store import Store, ideas, recent, steering

MODEL_FREE_TRIES = 4  # An operator with no model may try this often to make a program that is new.
MOST_REASONS = 10  # Prompts give the reasons for only this many bans, the latest.

# These bound `Job.recent`, which holds fewer programs if they are large.
MOST_RECENT_PROGRAMS = 200
FEWEST_RECENT_PROGRAMS = 8
MOST_RECENT_CHARACTERS = 400_000


def asked_models(settings: Settings, models: Sequence[Model]) -> list[Model]:
    """Return the models that some operator asks. Raises UsageError for operators that cannot run."""
    asked = {arm.model for arm in make_arms(settings.operators, models, settings.agent)}
    return [model for model in models if model.name in asked]


def check(spec: Spec, settings: Settings, models: Sequence[Model]) -> list[str]:
    """Refuse operators and templates that cannot work, before anything is spent, and return any advice."""
    _make_prompter(spec, settings)
    advice = []
    if not settings.model and not settings.agent:
        advice.append(
            "No model is set, so only operators that need none run; add --model NAME, or --model local."
        )
    if settings.notes_every and all(model.small for model in models):
        advice.append("--notes-every does nothing here, since only a hosted model writes and reads notes.")
    in_use = {arm.operator for arm in make_arms(settings.operators, models, settings.agent)}
    lacking = _what_the_seed_lacks(spec, in_use)
    if lacking:
        advice.append(
            f"The seed's editable code has no {' and no '.join(lacking)}, so no attempt can succeed."
        )
    return advice


def _what_the_seed_lacks(spec: Spec, in_use: set[str]) -> list[str]:
    """If none of these operators can change the seed, return the kinds of code that they need.

    If any of them can change it, return an empty list.
    """
    if not in_use <= OPERATORS.keys() or any(OPERATORS[name].needs_model for name in in_use):
        return []
    # The first attempts have no second parent, so they go to operators that need only one.
    starters = {name for name in in_use if OPERATORS[name].can_stand_in} or set(fallbacks(with_model=False))
    lacking = []
    for name, operator in OPERATORS.items():
        if name in starters:
            if operator.works_on is None or _can_change_seed(operator, spec):
                return []
            lacking.append(operator.works_on)
    return lacking


def _can_change_seed(operator: Operator, spec: Spec) -> bool:
    try:
        child_of(operator, Job(Program(SEED, spec.seed_files), Random(0)))
    except Exception:  # As in an attempt, odd code is only a bad edit.
        return False
    return True


def _make_prompter(spec: Spec, settings: Settings) -> Prompter:
    """Load the templates, and make sure that those of the named operators are among them."""
    needed = []
    for operator in named_operators(settings.operators).values():
        needed += [name for name in (operator.template, operator.small_template) if name]
    return Prompter(spec, settings.prompts, needed)


class Proposer:
    """Begins attempts and makes their children."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        callers: Mapping[str, Caller],
        settings: Settings,
        agents: AgentAttempts | None = None,
    ) -> None:
        self.agents = agents
        self._trials = settings.trials
        self._store = store
        self._ledger = ledger
        self._callers = callers
        self._random_seed = settings.seed
        self._spec = store.spec()
        self._operators = OPERATORS | named_operators(settings.operators)
        models = [caller.model for caller in callers.values()]
        self._assigner = Assigner(store, self._operators, models, settings)

        # Sampling is the baseline of independent draws, so its operators learn nothing of earlier children.
        hides_history = settings.policy == "sampling"
        self._prompter = _make_prompter(self._spec, settings)
        history = History(store)
        self.strategy = Strategy(store, settings, ledger.progress)
        self._notes = Notes(store, ledger, self._prompter, history, self.strategy, settings)
        self._prompting = Prompting(store, self._prompter, self._notes, None if hides_history else history)
        self._recent: deque[Program] = deque(maxlen=0)
        self._keeps_recent = self._assigner.model_free and not hides_history
        self.read_steering()

    def read_steering(self) -> None:
        """Take up the hints and bans in force, and forget whatever came from a program that is now banned."""
        hints = [event.text or "" for event in steering.hints(self._store)]
        reasons = dict.fromkeys(event.text for event in steering.bans(self._store).values() if event.text)
        self._prompter.steer(hints, list(reasons)[-MOST_REASONS:])
        if self._keeps_recent:
            self._recent = self._load_recent_children()

    def _load_recent_children(self) -> deque[Program]:
        fitting = MOST_RECENT_CHARACTERS // (1 + len(self._spec.seed))
        count = max(FEWEST_RECENT_PROGRAMS, min(MOST_RECENT_PROGRAMS, fitting))
        attempts = recent.scored_attempts(self._store, count)
        return deque((recent.child(self._store, attempt) for attempt in attempts), maxlen=count)

    def begin(self, number: int, choice: Choice) -> Ticket:
        """Give an attempt its operator, model and parents, and store it before anything is spent on it."""
        ticket = self._assigner.assign(number, choice)
        idea = None
        if not self.is_cheap(ticket):  # A small model could not follow an idea.
            ticket, idea = self.strategy.take_over(ticket) or (ticket, None)
        with self._store.writing():
            self._store.begin_attempt(number, ticket.choice, ticket.operator, ticket.model)
            if idea:
                ideas.add_attempt(self._store, idea, number)
        return ticket

    async def propose(self, ticket: Ticket) -> Program:
        """Return the attempt's child. Raises NoChild if it makes none, or repeats an earlier program."""
        program = ticket.program
        if not program:
            child = await self._make_child(ticket)
            program = self._store.add_program(child.files, child.fingerprint, ticket.id)
        if self._store.first_attempt_of(program) != ticket.id:
            raise Duplicate(f"It is the same code as program {program}.")
        return self._store.program(program)

    def learn(self, ticket: Ticket, result: Evaluation, gain: float | None) -> None:
        """Take note of an attempt that has ended, so that later operators can learn from its child."""
        if self._recent.maxlen and result.outcome == "scored":
            self._recent.append(recent.child(self._store, ticket.id))

    def is_cheap(self, ticket: Ticket) -> bool:
        """Return whether an attempt asks no model, or only a small one on this machine."""
        caller = self._callers.get(ticket.model or "")
        return ticket.operator != AGENT and (caller is None or caller.model.small)

    def has_whole_reply(self, ticket: Ticket) -> bool:
        """Return whether the attempt has replies from which a resume could go on."""
        replies = recent.replies(self._store, ticket.id)
        if ticket.operator == AGENT:  # Its conversation can go on after a reply that was cut off.
            return any(reply.finish_reason != "length" for reply in replies)
        return bool(replies) and replies[-1].finish_reason != "length"

    def prefers_shorter(self, ticket: Ticket) -> bool:
        """Return whether the attempt's child replaces a longer leader with the same score."""
        operator = self._operators.get(ticket.operator)
        return operator is not None and operator.prefers_shorter

    async def _make_child(self, ticket: Ticket) -> Child:
        job = self._job(ticket)
        if ticket.operator == AGENT:
            return await self._with_agent(ticket, job)
        operator = self._operators.get(ticket.operator)
        if operator is None:
            return await self._from_last_reply(ticket, job)
        if operator.needs_model:
            return await self._with_model(ticket, operator, job)
        return await self._without_model(ticket, job)

    def _job(self, ticket: Ticket) -> Job:
        """Return what the attempt's operator is given, apart from anything that comes from a model."""
        parents = [self._store.program(number) for number in ticket.choice.parents or [SEED]]
        return Job(
            parent=parents[0],
            rng=Random(derive(self._random_seed, "edit", ticket.id)),
            seed=self._spec.seed_files,
            other=parents[1] if len(parents) > 1 else None,
            recent=tuple(self._recent),
            minimize=self._spec.minimize,
        )

    async def _from_last_reply(self, ticket: Ticket, job: Job) -> Child:
        """Apply a reply that was paid for, although a resume has dropped the operator that asked for it."""
        reply = recent.replies(self._store, ticket.id)[-1]
        check_complete(reply)
        return await self._edit(ticket.operator, Operator(), replace(job, reply=reply))

    def _conversation(self, ticket: Ticket) -> Conversation:
        stored = recent.replies(self._store, ticket.id) if ticket.reply else []
        return Conversation(
            self._store, self._ledger, self._callers, self._prompter, ticket, self._random_seed, stored
        )

    async def _with_agent(self, ticket: Ticket, job: Job) -> Child:
        """Have an agent make the child. It is the built-in one if the attempt has a model to ask."""
        assert self.agents
        ask = self._conversation(ticket).take_turn if ticket.model in self._callers else None
        write_task = partial(self._prompting.task, ticket, job, self._trials)
        return await self.agents.make_child(ticket, job.parent, write_task, ask)

    async def _with_model(self, ticket: Ticket, operator: Operator, job: Job) -> Child:
        """Get the reply to the operator's template if it has one, and then run its edit."""
        conversation = self._conversation(ticket)
        if operator.template:
            reply = conversation.replay()
            if reply is None:
                reply = await self._prompting.reply(ticket, operator, job, conversation)
                notes_random_seed = derive(self._random_seed, "notes", ticket.id)
                await self._notes.write_if_due(ticket.id, conversation.caller, notes_random_seed)
            check_complete(reply)
            job = replace(job, reply=reply)
        if not operator.asks_model:
            return await self._edit(ticket.operator, operator, job)

        try:
            child = await self._edit(ticket.operator, operator, replace(job, call_model=conversation.ask))
        except Exception:
            await conversation.end()
            raise
        await conversation.end()
        return child

    async def _without_model(self, ticket: Ticket, job: Job) -> Child:
        """Run an operator that needs no model.

        Its edits cost nothing, so a child that repeats an earlier program is drawn again. If the operator
        finds nothing to change, another takes over the attempt.
        """
        name = ticket.operator
        stand_ins = self._assigner.model_free_stand_ins(ticket)
        tries = 0
        while True:
            try:
                child = await self._edit(name, self._operators[name], job)
            except Inapplicable:
                if not stand_ins:
                    raise
                name = stand_ins.pop(job.rng.randrange(len(stand_ins)))
                job = replace(job, other=None)
                recent.reassign(self._store, ticket.id, name)
                continue
            tries += 1
            if tries >= MODEL_FREE_TRIES or not recent.is_known(self._store, child.fingerprint):
                return child

    async def _edit(self, name: str, operator: Operator, job: Job) -> Child:
        """Run an edit, and decide whether a mistake in the operator ends the attempt or the campaign."""
        try:
            return await make_child(name, operator, job)
        except OperatorFailed as failure:
            if name in OPERATORS or recent.has_made_child(self._store, name):
                # An operator that is known to work has met a rare case, which should not end a long campaign.
                raise BadEdit(str(failure)) from None
            raise Fault(str(failure)) from None
