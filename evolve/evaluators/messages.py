"""All that the engine and a scorer process say to each other. Each message is answered by exactly one.

| The engine sends | The scorer answers |
|---|---|
| `LoadProblem`, first and only once | `ProblemLoaded` or `LoadFailed` |
| `Evaluate` | `Evaluated`, or `AskModel` if it needs a model's replies to go on |
| `ModelReplied` or `ModelFailed` | The same as to `Evaluate` |
| `Examine` | `Evaluated` |

A message travels as the name of its class and its fields, so that nothing but data crosses.
The classes do without `eq` and `repr`, since to generate those would slow the start of both processes.
"""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from evolve.core.records import CallPurpose, Evaluation, Prompt, Spec
from evolve.evaluators import wire
from evolve.evaluators.guards import Guards
from evolve.evaluators.layout import Layout
from evolve.tasks.task_format import Origin


class UsedFiles(NamedTuple):
    """The full paths of files that a scorer has used since it last reported any."""

    read: list[str]
    written: list[str]


class BuiltSandbox(NamedTuple):
    """A fork server's sandbox, which further scorers can use if they would have asked for the same."""

    digest: str  # This stands for all that the sandbox was built from.
    guards: dict[str, Any]


class Message:
    """The base of all messages. One whose fields are not plain data overrides both methods."""

    def to_data(self) -> dict[str, Any]:
        """Return the fields as values that `wire` can encode."""
        return vars(self)

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Return the message that `to_data` described."""
        return cls(**data)


@dataclass(eq=False, repr=False)
class LoadProblem(Message):
    """The engine tells a new scorer process which problem to load, and how to confine its candidates."""

    origin: Origin
    parameters: Mapping[str, Any]
    pickled: bytes | None  # This is the problem itself, if it was handed over as a Python object.
    seed: str | None  # If the seed's text is known, its file is not needed.
    import_path: Sequence[str]
    hidden: Sequence[str]  # Candidates must not read these paths.
    without: Sequence[str]  # The user chose to leave these guards off.
    former_parameters: Mapping[str, str]  # A stored campaign ran with these.
    moves: Sequence[Sequence[str]]  # The project has moved from and to these folders since it was pickled.
    original: Mapping[str, str] | None = None  # A stored campaign's paired scores are taken against these.
    gpu_count: int = 0
    device_files: Sequence[str] = ()
    root: str | None = None  # On a node of a cluster, the engine's files are unpacked below this folder.
    sandbox: BuiltSandbox | None = None  # This is set if the fork server has served another scorer.

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {"origin": vars(self.origin)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        data["origin"] = Origin(**data["origin"])
        data["sandbox"] = data["sandbox"] and BuiltSandbox(*data["sandbox"])
        return cls(**data)


@dataclass(eq=False, repr=False)
class ProblemLoaded(Message):
    """The scorer has loaded the problem, and is ready to evaluate."""

    spec: Spec
    guards: Guards
    folder: str
    seed_path: str
    hidden: Sequence[str]  # The problem itself hides these paths.
    used: UsedFiles
    layout: Layout
    has_survey: bool
    sandbox: BuiltSandbox | None  # This is set if the fork server can serve further scorers.

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {
            "spec": asdict(self.spec),
            "guards": vars(self.guards),
            "layout": vars(self.layout),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        data["spec"] = Spec.from_data(data["spec"])
        data["layout"] = Layout(**data["layout"])
        data["guards"] = Guards(**data["guards"])
        data["sandbox"] = data["sandbox"] and BuiltSandbox(*data["sandbox"])
        data["used"] = UsedFiles(*data["used"])
        return cls(**data)


@dataclass(eq=False, repr=False)
class LoadFailed(Message):
    """The scorer could not load the problem, and is about to exit."""

    reason: str
    is_usage_error: bool


@dataclass(eq=False, repr=False)
class Evaluate(Message):
    """The engine asks for one of the problem's scorers to be run on a program."""

    files: Mapping[str, str]
    scorer: str  # This is "score", "confirm", "holdout", "stage 1" and so on.
    stream: list[int]
    timeout: float
    findings: Mapping[str, Any] = field(default_factory=dict)  # These are from the problem's survey, if any.


@dataclass(eq=False, repr=False)
class Examine(Message):
    """The engine asks for a result to be verified or plotted."""

    what: str  # This is "verify" or "plot".
    artifacts: Mapping[str, bytes]


@dataclass(eq=False, repr=False)
class Evaluated(Message):
    """The scorer has finished an evaluation or an examination."""

    evaluation: Evaluation
    used: UsedFiles
    is_reusable: bool  # If this is false, the worker is damaged and must be replaced.
    has_lost_lane: bool

    def to_data(self) -> dict[str, Any]:
        return vars(self) | {"evaluation": vars(self.evaluation)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        data["evaluation"] = Evaluation(**data["evaluation"])
        data["used"] = UsedFiles(*data["used"])
        return cls(**data)


@dataclass(eq=False, repr=False)
class AskModel(Message):
    """In the middle of an evaluation, the scorer asks the engine to put some prompts to a model."""

    role: CallPurpose  # This says whether they are for the judge or for the task model.
    prompts: Sequence[Prompt]

    def to_data(self) -> dict[str, Any]:
        return {"role": self.role.value, "prompts": [vars(prompt) for prompt in self.prompts]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(CallPurpose(data["role"]), [Prompt(**prompt) for prompt in data["prompts"]])


@dataclass(eq=False, repr=False)
class ModelReplied(Message):
    """The engine passes on the model's replies, in the order of the prompts."""

    replies: list[str]


@dataclass(eq=False, repr=False)
class ModelFailed(Message):
    """The engine could not get the model's replies."""

    reason: str


_CLASSES = {message_class.__name__: message_class for message_class in Message.__subclasses__()}


def frame(message: Message) -> bytes:
    """Return the message as it is written to a socket."""
    return wire.frame([type(message).__name__, message.to_data()])


def decode(body: bytes | bytearray) -> Message:
    """Return the message that a frame holds after its header."""
    kind, data = wire.decode(body)
    return _CLASSES[kind].from_data(data)


def send(connection: socket.socket, message: Message) -> None:
    connection.sendall(frame(message))


def receive(connection: socket.socket) -> Message:
    """Return the next message. Raise EOFError once the other process has gone."""
    return decode(wire.receive_bytes(connection))
