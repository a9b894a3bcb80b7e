"""Make one training run. The clock, the validation tokens and the loss stay here, in the scorer."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from evolve import Context, Invalid
from evolve.problems.nanogpt import progress
from evolve.problems.nanogpt.compiled import CompileCache
from evolve.problems.nanogpt.corpus import Corpus
from evolve.problems.nanogpt.tiers import Tier
from evolve.problems.nanogpt.validation import Forward, Validation

DRIVER = ("driver.py", "driver_cache.py", "driver_progress.py", "evolve_harness.py")

# The driver's `train` names a rule that the program broke, and the model is told this about it.
BROKEN_RULES = {
    "replaced a clock": "The program replaced a function of the time module; only the runner's clock counts.",
    "returned a value": (
        "train must return None: the runner computes the loss itself, and takes no figure on trust."
    ),
}


@dataclass(frozen=True)
class Task:
    """What a program is to train on, with how many processes, and for how long."""

    tier: Tier
    corpus: Corpus
    processes: int
    seconds: float
    target: float | None  # This is the loss to reach if the goal is the time, and None if it is the loss.
    in_bits: bool = False  # Whether the loss is scored in bits per byte.
    shuffle: bool = True  # Whether each run gives the tokens new ids.
    script: str | None = None  # This is the name of the file to run, if the program is a script.
    downloads: str | None = None  # This is the folder in which libraries find what they would download.


@dataclass(frozen=True)
class Result:
    """The validation loss of a run, and the seconds that were on the clock."""

    loss: float
    seconds: float
    account: progress.Progress | None = None


def run(task: Task, rng: np.random.Generator, context: Context) -> Result:
    """Train the candidate once, and validate the model that it makes."""
    random_seed = int(rng.integers(2**31))
    return _Run(task, random_seed, context).result()


class _Run:
    """One run, in three fresh sandboxes that follow one another.

    The first trains, the second makes the timed spot check, and the third is validated in full.
    Of all that the first learns from the tokens, only the weights pass to the other two.
    """

    def __init__(self, task: Task, random_seed: int, context: Context) -> None:
        import torch

        if task.tier.threads:
            torch.set_num_threads(task.tier.threads)
        self._task = task
        self._random_seed = random_seed
        self._context = context
        self._timed_seconds = 0.0
        # A campaign's own random streams follow from its random seed, which is easy to guess.
        secret_rng = np.random.default_rng()
        self._ids = task.corpus.shuffled_ids(secret_rng) if task.shuffle else task.corpus.own_ids()
        self._validation = Validation(task.corpus, task.tier.context, self._ids, secret_rng)
        sizes = [task.tier.name, task.tier.context, task.corpus.vocabulary, task.processes]
        self._cache = CompileCache(context, [str(torch.__version__), context.device, *sizes])

    def result(self) -> Result:
        """Train, spot-check and validate."""
        validation = self._validation
        untrained, trained, account = self._train()
        with self._predicting_sandbox() as (program, forward):
            validation.warm_up(forward)
            self._cache.collect(program)
            weights = self._shared_copy(trained)
            with self._on_the_clock():
                program.load(weights)
                spot_losses = validation.spot_check(forward)
        with self._predicting_sandbox() as (program, forward):
            program.load(self._shared_copy(trained))
            loss = validation.loss(forward, spot_losses, self._context.device)
            # This check comes last, because a model that looks ahead would fail it for the wrong reason.
            program.load(self._shared_copy(untrained))
            validation.check_untrained(forward)
        return Result(loss, self._timed_seconds, account)

    def _train(self) -> tuple[Any, Any, progress.Progress]:
        """Train the program's model. Return copies of its weights from before and after, and its account."""
        import torch

        context = self._context
        corpus = self._task.corpus
        tokens = context.share(corpus.training_length, corpus.dtype)
        started = time.perf_counter()
        trainer, weight_bytes = self._start(tokens)
        setup_seconds = time.perf_counter() - started
        self._check_size(weight_bytes)
        self._cache.collect(trainer)
        weights = context.share(weight_bytes, torch.uint8)
        trainer.save(weights)
        context.freeze(trainer)  # It must not see a token until the clock runs.
        untrained = weights.clone()
        corpus.write_training(self._ids, tokens)
        with self._on_the_clock():
            context.thaw(trainer)
            broken_rule = trainer.train(weights)
            trained = weights.clone()  # Whatever the program does after this copy is lost.
        if broken_rule is not None:
            raise Invalid(BROKEN_RULES.get(str(broken_rule), "The program tampered with its driver."))
        account = progress.checked(trainer.progress(), setup_seconds, self._timed_seconds)
        context.stop(trainer)
        return untrained, trained, account

    def _check_size(self, weight_bytes: Any) -> None:
        """Refuse a model that has no weights, or whose weights take over a quarter of a process's memory."""
        most_gib = self._task.tier.memory_gib / 4
        if type(weight_bytes) is not int or not 0 < weight_bytes <= most_gib * 2**30:
            raise Invalid(f"The model's state_dict must hold some tensors, and at most {most_gib:g} GiB.")

    def _start(self, tokens: Any = None) -> tuple[Any, Any]:
        """Start the program and set it up. Return it, with the size in bytes that it gives for its weights.

        It is set up for training if it gets a buffer for the tokens.
        """
        task = self._task
        trains = tokens is not None
        job = {
            "tier": task.tier.name,
            "vocabulary": task.corpus.vocabulary,
            "separator": task.corpus.separator,
            "context": task.tier.context,
            "device": self._context.device,
            "processes": task.processes if trains else 1,
            "seconds": task.seconds,
            "target": task.target,
            "seed": self._random_seed,
            "trains": trains,
        }
        program = self._context.start(driver=DRIVER)
        program.prepare(*self._cache.archives(), task.downloads)
        if task.script:
            program.use_script(task.script, [len(part) for part in task.corpus.training])
        weight_bytes = program.setup(job, task.tier.threads, task.tier.untimed_seconds, tokens)
        return program, weight_bytes

    @contextmanager
    def _predicting_sandbox(self) -> Iterator[tuple[Any, Forward]]:
        """Start the program afresh, and yield it with a function that gets its logits for a batch."""
        import torch

        program, _ = self._start()
        shape = (self._validation.batch_size, self._validation.piece_length, self._task.corpus.vocabulary)
        logits = self._context.share(shape, torch.float32)
        yield program, partial(_forward, program, logits)
        self._context.stop(program)

    def _shared_copy(self, weights: Any) -> Any:
        """Copy weights into a new buffer. Only one sandbox gets it, so it carries no message to the next."""
        return self._context.share(len(weights), weights.dtype).copy_(weights)

    @contextmanager
    def _on_the_clock(self) -> Iterator[None]:
        """Add the time that the block takes to the run's seconds."""
        self._wait_for_gpu()
        started = time.perf_counter()
        yield
        self._wait_for_gpu()
        self._timed_seconds += time.perf_counter() - started

    def _wait_for_gpu(self) -> None:
        import torch

        if self._context.device == "cuda":
            torch.cuda.synchronize()


def _forward(program: Any, buffer: Any, tokens: Any) -> Callable[[slice], Any]:
    """Run the program on these tokens, and return a function that gets the logits at some positions."""
    program.forward(tokens)

    def logits_of(positions: slice) -> Any:
        logits = buffer[:, : positions.stop - positions.start]
        if program.write_logits(positions.start, logits) is not True:
            shape = (*tokens.shape, buffer.shape[-1])
            raise Invalid(
                f"forward must return logits of shape {shape}: the runner computes the loss itself."
            )
        return logits

    return logits_of
