"""The immutable values that the parts of evolve hand to one another."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

# A program is a set of files, and this is the one that is imported.
MAIN = "program.py"
# What a program inherited from its parent travels among its files under this name, and so is part of
# its identity.
INHERITED = ".inherited"
# A problem's `verify` reads the artifact with this name.
CONSTRUCTION = "construction.json"
# This is the id of the seed program.
SEED = 1
# This is the operator of every attempt that an agent makes, whether built-in or outside.
AGENT = "agent"
# These are the operators of attempts that score a program which the search did not make. It was added by a
# person, or carried over from an earlier campaign or scorer. Such attempts do not count against --attempts.
HUMAN = "human"
CARRIED = "carried"
GIVEN = (HUMAN, CARRIED)

# An attempt ends in one of these ways.
OUTCOMES = (
    "scored",
    "filtered",
    "invalid",
    "crashed",
    "timeout",
    "bad_edit",
    "duplicate",
    "model_error",
    "abandoned",
)
# A reply with one of these finish reasons did not fail.
NORMAL_FINISH_REASONS = ("stop", "length", "tool_calls", "function_call", "eos")


class Purpose(StrEnum):
    """Why a program is evaluated. The value is stored with the evaluation."""

    STAGE = "stage"  # A cheap stage that comes before the score.
    SEARCH = "search"  # A program's first score.
    REPEAT = "repeat"  # A further measurement of a noisy leader.
    TRIAL = "trial"  # A stage or the score of a draft that an agent asked about.
    CHECK = "check"  # A test of the seed before the search begins.
    RECHECK = "recheck"  # A test that an exact score repeats.
    RACE = "race"  # A measurement that picks the winner among the finalists.
    CONFIRM = "confirm"  # A measurement of the winner or the seed that chooses nothing.
    HOLDOUT = "holdout"
    VERIFY = "verify"  # A second check of a result that would be a record.
    REVALIDATE = "revalidate"
    ABLATE = "ablate"


class CallPurpose(StrEnum):
    """Why a model is called. The value is stored with the call."""

    PROPOSE = "propose"
    SUMMARISE = "summarise"
    JUDGE = "judge"
    TASK = "task"  # A scorer asks the task model.

    @property
    def is_for_scoring(self) -> bool:
        return self in (CallPurpose.JUDGE, CallPurpose.TASK)


def purpose_of(scorer: str) -> Purpose:
    """Return the purpose under which this scorer's evaluations of a new program are stored."""
    return Purpose.SEARCH if scorer == "score" else Purpose.STAGE


@dataclass(frozen=True)
class StageSpec:
    """A Stage as the engine knows it, without its code. `Spec.step` describes other scorers this way too."""

    name: str
    timeout: float
    threshold: float | str | None = None
    top: float | None = None
    private: bool = False
    gpus: int = 0
    exclusive: bool = False


@dataclass(frozen=True)
class Machine:
    """What a candidate has to work with where it is evaluated."""

    cores: int
    memory: int  # This is in bytes.
    # This is a version, such as "3.12". For a project with tools of its own, these three are left empty.
    python: str | None = None
    libraries: Sequence[str] = ()  # Each has its name and its version.
    compilers: Sequence[str] = ()


@dataclass(frozen=True)
class Spec:
    """A problem as the engine knows it, without its code, which runs only in scorer processes.

    Most fields are those of `Problem`. Where that has a function, this says only whether it has one.
    """

    name: str
    description: str
    seed: str  # The seed program, as one text.
    minimize: bool
    noisy: bool
    timeout: float
    stages: tuple[StageSpec, ...]
    holdout: bool
    prompts: str | None
    parameters: Mapping[str, str]
    confirm: bool = False
    gpus: int = 0
    exclusive: bool = False
    # The seed's files. This is empty if the seed is one Python file.
    files: Mapping[str, str] = field(default_factory=dict)
    # The files of a seed folder that may not change. Only a few of them come with their text.
    reference: Mapping[str, str] = field(default_factory=dict)
    verify: bool = False
    plot: bool = False
    best_known: float | None = None
    best_known_source: str | None = None
    objectives: Mapping[str, int] = field(default_factory=dict)  # Each metric's sign is 1 or -1.
    features: Sequence[str] = ()
    policy: str | None = None
    tampering: str | None = None
    notes: Sequence[str] = ()
    version: int | None = None
    # Whether the score is a model's opinion. This is learnt by scoring the seed.
    judged: bool = False
    # How many calls to a judge it took to score the seed.
    judge_calls: int = 0
    # How many calls to the task model it took to score the seed once.
    task_calls: int = 0
    holdout_decides: bool = False
    # These are digests of the problem's texts, so that no held-out example is stored.
    shown: Sequence[str] = ()
    held_out: Sequence[str] = ()
    paired: bool = False
    # The files beside which a paired problem times its programs. They stay as the campaign found them.
    original: Mapping[str, str] = field(default_factory=dict)
    # Whether the problem was declared exact, and is `noisy` only because a score did not repeat.
    found_noisy: bool = False
    # The machine of the latest launch.
    machine: Machine | None = None

    @property
    def seed_files(self) -> Mapping[str, str]:
        return self.files or {MAIN: self.seed}

    @property
    def sign(self) -> int:
        """Return the factor that turns a score into one where higher is better."""
        return -1 if self.minimize else 1

    @property
    def needs_confirmation(self) -> bool:
        """Return whether the winner must be confirmed, because the search's own scores are too rough."""
        return self.noisy or self.confirm or self.judged

    @property
    def confirming_scorer(self) -> str:
        """Return the name of the scorer that makes the measurements after the search."""
        return "confirm" if self.confirm else "score"

    def as_found_noisy(self) -> "Spec":
        return replace(self, noisy=True, found_noisy=True)

    def beats_record(self, score: float | None) -> bool:
        if score is None or self.best_known is None:
            return False
        return self.sign * (score - self.best_known) > 0

    def stage_spec(self, scorer: str) -> StageSpec:
        """Return the time limit, the GPUs and the other conditions under which the named scorer runs."""
        for stage in self.stages:
            if stage.name == scorer:
                return stage
        return StageSpec(scorer, self.timeout, gpus=self.gpus, exclusive=self.exclusive)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Spec":
        """Rebuild a Spec from what `dataclasses.asdict` made of it."""
        stages = tuple(StageSpec(**stage) for stage in data["stages"])
        machine = Machine(**data["machine"]) if data.get("machine") else None
        return cls(**{**data, "stages": stages, "machine": machine})


@dataclass(frozen=True)
class Evaluation:
    """The result of running one scorer once on one program."""

    outcome: str
    score: float | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    tests: Mapping[str, float | None] = field(default_factory=dict)
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    feedback: str | None = None
    error: str | None = None
    hint: str | None = None  # As much of the error as a model may see.
    output: str = ""
    seconds: float = 0.0
    # Whether the exception was the scorer's own, rather than the candidate's.
    scorer_failed: bool = False
    # What a stage decided: "passed", "filtered", or "audited" if the program failed but went on anyway.
    verdict: str | None = None
    # What the scorer gave to `context.keep`, encoded as text.
    kept: str | None = field(default=None, repr=False)
    # Whether the score rests on a judge's opinion.
    judged: bool = False
    # The machine of a cluster on which it ran.
    node: str | None = None
    # The ids of the stored calls, to a judge or the task model, on which it rests.
    verdict_calls: Sequence[int] = ()
    # The part of `output` that a model may see, which is some of what the program itself printed.
    printed: str | None = None


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% interval, from `n` measurements."""

    mean: float
    low: float
    high: float
    n: int


@dataclass(frozen=True)
class Program:
    """A stored program, with what is known of its score."""

    id: int
    files: Mapping[str, str] = field(repr=False)
    score: float | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    feedback: str | None = None
    parent: int | None = None
    operator: str | None = None
    confirmed: Interval | None = None
    holdout: float | None = None
    tests: Mapping[str, float | None] = field(default_factory=dict, repr=False)
    # The construction that it got from its parent, and the one that it keeps for its children, as text.
    inherited: str | None = field(default=None, repr=False)
    kept: str | None = field(default=None, repr=False)

    @property
    def source(self) -> str:
        return source_of(self.files)

    @property
    def bundle(self) -> Mapping[str, str]:
        """Return all that an evaluator needs to score this program: its files, and what it inherited."""
        return _bundle(self.files, self.inherited)

    def child_bundle(self, files: Mapping[str, str]) -> Mapping[str, str]:
        """Return the bundle of a child that has these files.

        The child inherits what this program kept. If it kept nothing, it hands on what it inherited.
        """
        return _bundle(files, self.kept or self.inherited)


def _bundle(files: Mapping[str, str], inherited: str | None) -> Mapping[str, str]:
    return files if inherited is None else {**files, INHERITED: inherited}


def source_of(files: Mapping[str, str]) -> str:
    """Return a program as one text. Where it has several files, each comes under its name."""
    if len(files) == 1:
        return next(iter(files.values()))
    return "\n".join(f"==> {name} <==\n{text}" for name, text in sorted(files.items()))


@dataclass(frozen=True)
class Attempt:
    """One try at a new program. While the attempt is under way, its later fields are still empty."""

    id: int
    parent: int | None
    parents: tuple[int, ...]
    island: int
    operator: str
    model: str | None = None
    program: int | None = None
    outcome: str | None = None
    score: float | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    source: str | None = field(default=None, repr=False)
    prompt: str | None = field(default=None, repr=False)
    reply: str | None = field(default=None, repr=False)
    error: str | None = None
    output: str | None = field(default=None, repr=False)
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0
    evaluation_seconds: float = 0.0
    compute_usd: float | None = None
    started: float | None = None
    finished: float | None = None
    scorer_version: int = 1
    banned: bool = False  # Its program is banned.
    hints: tuple[int, ...] = ()  # These are the ids of the hints that were in force when it began.
    hours: float | None = None  # A person who added its program says that it took this long.
    # Only an agent's attempt has these three.
    account: str | None = field(default=None, repr=False)
    trials: tuple[Mapping[str, Any], ...] = field(default=(), repr=False)
    transcript: tuple[Mapping[str, Any], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Choice:
    """A policy's choice of the next parents, and of the programs that a prompt shows as examples."""

    island: int
    parents: tuple[int, ...]
    examples: tuple[int, ...] = ()
    operator: str | None = None  # The policy may ask for an operator, such as "draft" or "repair".


@dataclass(frozen=True)
class Ticket:
    """An attempt that has begun. After a resume it may have a reply or a program already."""

    id: int
    choice: Choice
    operator: str
    model: str | None
    reply: "Reply | None" = None
    program: int | None = None


@dataclass(frozen=True)
class Failure:
    """A recent attempt that failed, as a prompt shows it."""

    outcome: str
    reason: str


@dataclass(frozen=True)
class IslandEvent:
    """A program has joined an island, or left it."""

    kind: str  # This is "admit", "migrate" or "evict".
    island: int
    program: int
    origin: int | None = None  # The island from which a migrant came.


@dataclass(frozen=True)
class Tool:
    """Something that a model may call, as the model is told of it."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # This is a JSON schema.


@dataclass(frozen=True)
class ToolCall:
    """A model's request to use a tool."""

    id: str
    name: str
    arguments: str  # This is what the model wrote, which should be a JSON object.
    send_back: Mapping[str, Any] = field(default_factory=dict)  # This may hold Gemini's thought signature.

    def parsed_arguments(self) -> dict[str, Any] | None:
        """Return the arguments, or None if they are not an object that can be sent back as strict JSON."""
        try:
            arguments = json.loads(self.arguments)
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


@dataclass(frozen=True)
class Turn:
    """One of an agent's earlier replies, and what it was told next."""

    reply: "Reply"
    results: tuple[str, ...]  # There is one for each tool call, or else just one, which is a user's message.


@dataclass(frozen=True)
class Prompt:
    """The messages that are sent to a model in one call."""

    system: str  # This stays the same for a whole campaign, so that providers can cache it.
    user: str
    opening: str = ""  # The reply's first words, for models that can be given them.
    # A lower limit than the model's own. A scorer may ask for one, and so may the ledger when money is short.
    max_tokens: int | None = None
    turns: tuple[Turn, ...] = ()  # These follow `user`.
    tools: tuple[Tool, ...] = ()
    temperature: float | None = None  # A scorer may ask for this in place of the model's own.

    @property
    def texts(self) -> list[str]:
        """Return all the text that a model reads in this prompt, by which its size is judged."""
        texts = [self.system, self.user, self.opening]
        texts += [json.dumps(asdict(tool)) for tool in self.tools]
        for turn in self.turns:
            texts += [turn.reply.text or "", turn.reply.tool_use or "", *turn.results]
        return texts


@dataclass(frozen=True)
class Reply:
    """A model's answer to one call, and what it cost."""

    text: str | None
    finish_reason: str = (
        "stop"  # This is one of NORMAL_FINISH_REASONS, or else the provider's word for a failure.
    )
    input_tokens: int | None = None  # These include the cached tokens.
    output_tokens: int | None = None  # These include the reasoning tokens.
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    # These are the fields, such as Claude's thinking, that the provider needs again with the tools' results.
    send_back: Mapping[str, Any] = field(default_factory=dict)

    @property
    def tool_use(self) -> str | None:
        """Return the tool calls and what goes back with them as JSON, or None if there are no calls."""
        if not self.tool_calls:
            return None
        calls = [asdict(call) for call in self.tool_calls]
        return json.dumps({"tool_calls": calls, "send_back": self.send_back})

    @property
    def is_answer(self) -> bool:
        """Return whether this is the model's own answer, even one that a limit or a filter ended."""
        return self.finish_reason in (*NORMAL_FINISH_REASONS, "content_filter")

    @property
    def has_malformed_call(self) -> bool:
        """Return whether the provider dropped a tool call that it could not parse, as Gemini does."""
        return self.finish_reason in ("malformed_function_call", "unexpected_tool_call")

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Reply":
        """Rebuild a Reply from what `dataclasses.asdict` made of it."""
        calls = tuple(ToolCall(**call) for call in data.get("tool_calls", ()))
        return cls(**{**data, "tool_calls": calls})


# An asker puts a scorer's prompts to the judge or to the task model, and returns the replies in their order.
Asker = Callable[[CallPurpose, Sequence[Prompt]], Awaitable[list[str]]]
