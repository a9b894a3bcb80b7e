"""What a user's own training script imports in the sandbox: `job`, `shards`, `start`, `report` and `finish`.

A script runs from top to bottom, whereas the driver answers one call after another. So the script has a
thread of its own, and waits in `start` for the driver's orders. `Script` makes it look like a program.
"""

import os
import runpy
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

MOST_NOISE_TOKENS = 2**24  # No shard of noise is longer than this.
NOISE_DOCUMENT_LENGTH = 700  # This is about the mean for FineWeb.
STACK_BYTES = 2**26  # torch.compile recurses deeply.

job: Any = None  # This is set before the script runs.
_script: "Script"


def shards() -> list[Any]:
    """Return the training tokens, as one NumPy array for each shard.

    Before `start` has returned, they are noise for warming up.
    """
    return _script.shards()


def start(model: Any, forward: Callable[[Any], Any]) -> None:
    """Hand over the untrained model, and return once the clock runs.

    `forward(tokens)` gives the model's logits. In a process that only predicts, this function never returns.
    """
    _script.wait_for_clock(model, forward)


def report(loss: Any, tokens: int = 0) -> None:
    """Note one step for the feedback, with its mean loss and the tokens that all the ranks used in it."""
    job.report(loss, tokens)


def finish() -> None:
    """Stop the clock, and hand over the weights as they are now. This function never returns."""
    _script.note_end()
    threading.Event().wait()


class Script:
    """One rank of a script, with the three functions of a program."""

    def __init__(self, name: str, shard_lengths: list[int]) -> None:
        self._path = os.path.abspath(name)
        self._shard_lengths = shard_lengths
        self._tokens: Any = None  # This is set once the clock runs.
        self._has_read_tokens = False
        # An order is a function for the script's thread to call, or None to let it train.
        self._orders: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        # An answer is a value, or an exception that the driver is to raise.
        self._answers: SimpleQueue[Any] = SimpleQueue()

    # These run in the driver's thread.

    def setup(self, given_job: Any) -> Any:
        """Run the script as far as its call of `start`, and return its model."""
        global job, _script
        job = given_job
        _script = self
        threading.stack_size(STACK_BYTES)
        threading.Thread(target=self._run, daemon=True).start()
        return self._answer()

    def train(self, model: Any, tokens: Any, job: Any) -> None:
        """Let the script go on until it calls `finish` or ends."""
        self._tokens = tokens
        self._orders.put(None)
        self._answer()
        if job.rank == 0 and not self._has_read_tokens:
            raise RuntimeError(
                "the script must call harness.shards() after harness.start(), since before that it gets noise"
            )

    def forward(self, model: Any, tokens: Any) -> Any:
        return self._forward(tokens)

    def call(self, function: Callable[[], Any]) -> Any:
        """Call a function in the script's thread, to which torch's current device and modes belong."""
        self._orders.put(function)
        return self._answer()

    def _answer(self) -> Any:
        answer = self._answers.get()
        if isinstance(answer, BaseException):
            raise answer
        return answer

    # These run in the script's thread.

    def _run(self) -> None:
        sys.argv[:] = [self._path]
        try:
            runpy.run_path(self._path, run_name="__main__")
        except BaseException as error:
            is_clean_exit = isinstance(error, SystemExit) and not error.code
            if not is_clean_exit:
                self._answers.put(error)
                return
        self.note_end()

    def wait_for_clock(self, model: Any, forward: Callable[[Any], Any]) -> None:
        if self._tokens is not None:
            raise RuntimeError("the script may call harness.start only once")
        self._forward = forward
        self._answers.put(model)
        while order := self._orders.get():
            try:
                self._answers.put(order())
            except Exception as error:
                self._answers.put(error)

    def note_end(self) -> None:
        if self._tokens is None:
            self._answers.put(RuntimeError("the script ended before it called harness.start(model, forward)"))
        else:
            self._answers.put(None)

    def shards(self) -> list[Any]:
        if self._tokens is None:
            noise = _noise(min(max(self._shard_lengths), MOST_NOISE_TOKENS))
            return [noise[:length] for length in self._shard_lengths]
        self._has_read_tokens = True
        return list(np.split(self._tokens, np.cumsum(self._shard_lengths)[:-1]))


def _noise(length: int) -> Any:
    """Return random tokens, which are cut into documents if the corpus is."""
    dtype = np.uint16 if job.vocabulary <= 2**16 else np.uint32
    noise = np.random.default_rng(0).integers(job.vocabulary, size=length, dtype=dtype)
    if job.separator is not None:
        noise[::NOISE_DOCUMENT_LENGTH] = job.separator
    return noise
