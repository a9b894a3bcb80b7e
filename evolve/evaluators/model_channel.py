"""Let a scorer ask a judge or the task model. The engine holds the keys, so it makes every such call."""

import math
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence

from evolve.core.errors import ModelError
from evolve.core.problem import Ask
from evolve.core.records import CallPurpose, Prompt
from evolve.evaluators import messages
from evolve.evaluators.confined import EvaluationSetup
from evolve.evaluators.messages import AskModel, ModelFailed, ModelReplied


class ModelChannel:
    """The scorer's way to the models, over its connection to the engine. It takes one request at a time."""

    def __init__(self, engine: socket.socket) -> None:
        self._engine = engine
        self._lock = threading.Lock()

    def ask(self, role: CallPurpose, prompts: Sequence[Prompt], setup: EvaluationSetup) -> list[str]:
        """Return the model's replies. The evaluation's clock and its timeout stand still during the wait."""
        with self._lock, setup.lanes.uninterrupted():
            stopped_timer = signal.setitimer(signal.ITIMER_REAL, 0)
            asked_at = time.monotonic()
            messages.send(self._engine, AskModel(role, prompts))
            answer = messages.receive(self._engine)
            setup.started += time.monotonic() - asked_at
            signal.setitimer(signal.ITIMER_REAL, *stopped_timer)
        if isinstance(answer, ModelFailed):
            raise ModelError(answer.reason)
        assert isinstance(answer, ModelReplied)
        return answer.replies


class TaskModel(Ask):
    """This is `context.ask`, which `Ask` documents. It checks what a scorer asks, and passes that on."""

    def __init__(self, send: Callable[[Sequence[Prompt]], list[str]]) -> None:
        self._send = send

    def __call__(
        self,
        prompt: str,
        *,
        system: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> str:
        return self.map([prompt], system=system, temperature=temperature, max_tokens=max_tokens)[0]

    def map(
        self,
        prompts: Iterable[str],
        *,
        system: str = "",
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> list[str]:
        if isinstance(prompts, str):
            raise TypeError("context.ask.map takes a list of prompts; for one, use context.ask")
        if temperature is not None and not 0 <= temperature < math.inf:
            raise ValueError(f"the temperature must be 0 or more, not {temperature!r}")
        if max_tokens is not None and (max_tokens < 1 or max_tokens != int(max_tokens)):
            raise ValueError(f"max_tokens must be a whole number, 1 or more, not {max_tokens!r}")
        checked = [
            Prompt(
                _text(system),
                _text(prompt),
                max_tokens=None if max_tokens is None else int(max_tokens),
                temperature=None if temperature is None else float(temperature),
            )
            for prompt in prompts
        ]
        if not all(prompt.user.strip() for prompt in checked):
            raise ValueError("a prompt for the task model must not be empty")
        return self._send(checked) if checked else []


def _text(given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"a prompt for the task model must be text, not {type(given).__name__}")
    return str(given)
