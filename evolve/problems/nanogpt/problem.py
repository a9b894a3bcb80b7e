"""Train a GPT to a target loss in the least time, or to the least loss in a given time."""

import importlib.util
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from evolve import Fault, Limits, Problem, Stage, UsageError
from evolve.problems.nanogpt import corpus, language, progress, scores, scripts
from evolve.problems.nanogpt import tokenizer as tokenizers
from evolve.problems.nanogpt.runner import Task
from evolve.problems.nanogpt.tiers import TIERS, Tier, with_room_for_a_gpu

SHORT_RUN_SHARE = 0.2  # The stage trains for this share of the time that the goal `loss` allows.
SHORT_RUN_TOP = 0.6  # This share of the programs goes on from the stage to a full run.

DESCRIPTION = """\
Train a language model with PyTorch on {hardware}. {goal}
The training text has {length:,} tokens of {vocabulary:,} kinds.{shuffle}

{interface}
`forward` takes int64 tokens of shape (rows, {context}) and returns the logits of each next token, of shape
(rows, {context}, {vocabulary} or more). If those would not fit in memory, it returns `(features, head)`,
where `head(features[:, a:b])` gives the logits of those positions.

`job` has `tier` ("{tier}"), `vocabulary`, `separator`, `context`, `device`, `seed`, `seconds`, `target`,
`rank`, `processes` and `trains`. With several processes, rank 0's model counts.
Validation happens once, after training, in fresh single processes: they set the model up with `job.trains`
false, load the `state_dict` and call `forward`. Copying the weights and a forward pass over up to 256 rows
are timed too.
A position's logits may depend only on the `state_dict` and on its own row up to that position."""
FUNCTIONS = """\
`setup(job)` returns an untrained `torch.nn.Module`. It is not timed, so compile and warm up there.
`train(model, tokens, job)` trains it on `tokens`, a NumPy array of {dtype}, and returns None. It is timed.
It may call `job.report(loss, tokens)` after each step, so that the feedback shows its speed and loss curve.
With several processes, torch.distributed is ready.
A short run comes first, with fewer `job.seconds` and with `job.target` None, and is judged by its loss.
`forward(model, tokens)` predicts."""
SCRIPT = """\
The script {script} is started as torchrun would start it, and imports `evolve_harness` as `harness`.
`harness.start(model, forward)` takes the untrained model and starts the clock, so compile and warm up before.
`harness.shards()` gives the training tokens as NumPy arrays of {dtype}. Before `start` they are noise.
`harness.report(loss, tokens)` notes a step for the feedback, and `harness.finish()` stops the clock.
`harness.job` is the job, and `forward(tokens)` predicts."""
GOALS = {
    "loss": "The score is the validation loss after {seconds:g} s. "
    "Running over multiplies it by the time used over the time allowed.",
    "bpb": "The score is the validation loss in bits per byte after {seconds:g} s. "
    "Running over multiplies it by the time used over the time allowed.",
    "time": "The score is the time to a validation loss of {target:g} or less, in seconds. "
    "The program decides when to stop, and never sees that loss. "
    "A run that misses it scores {seconds:g} or more, so leave a margin.",
}
SHUFFLE_NOTE = (
    "Token ids are shuffled in each run. If your script builds a table from the tokenizer's vocabulary, "
    "add --set shuffle=false."
)


def problem(
    tier: Literal["tiny", "shakespeare", "speedrun"] = "tiny",
    goal: Literal["time", "loss", "bpb"] | None = None,
    data: Path | None = None,
    processes: int = 1,
    device: Literal["cpu", "cuda"] | None = None,
    target: float | None = None,
    seconds: float | None = None,
    context: int | None = None,
    runs: int = 10,
    script: Path | None = None,
    downloads: Path | None = None,
    tokenizer: Path | None = None,
    shuffle: bool = True,
) -> Problem:
    """Return the problem at one of its three sizes. A parameter that is left out comes from the tier."""
    if not importlib.util.find_spec("torch"):
        raise Fault("The problem nanogpt needs torch: pip install 'evolve-engine[gpu]'.")
    _require_within("processes", processes, 1, 8)
    _require_within("target", target, 0.001, 100)
    _require_within("seconds", seconds, 0.01, 10**6)
    _require_within("context", context, 2, 2**20)
    _require_within("runs", runs, 2, 1000)

    chosen_tier = TIERS[tier]
    if context is not None:
        most_validated = max(chosen_tier.most_validated, corpus.FEWEST_ROWS * context)
        chosen_tier = replace(chosen_tier, context=context, most_validated=most_validated)
    goal_is_time = (goal or chosen_tier.goal) == "time"
    # The tier's target loss does not apply to a text or a tokenizer that the user gives.
    replaces_tiny_text = tier == "tiny" and data is not None
    if target is None and not replaces_tiny_text and tokenizer is None and goal != "bpb":
        target = chosen_tier.target
    if goal_is_time and target is None:
        raise UsageError("The goal time needs a loss to reach on this text; add --set target=LOSS.")
    gpus = processes if _uses_gpus(tier, device) else 0
    if gpus:
        chosen_tier = with_room_for_a_gpu(chosen_tier)
    if seconds is None:
        seconds = _usual_seconds(chosen_tier, goal_is_time, gpus)

    own_script = scripts.examine(script) if script else None
    granted = [_checked_downloads(downloads, data, own_script)] if downloads else []
    tokens = _load_corpus(chosen_tier, data, tokenizers.load(tokenizer) if tokenizer else None)
    if goal == "bpb" and tokens.tokens_per_byte is None:
        raise UsageError("The goal bpb needs the tokenizer that made the shards; add --set tokenizer=FILE.")
    task = Task(
        chosen_tier,
        tokens,
        processes,
        seconds,
        target if goal_is_time else None,
        in_bits=goal == "bpb",
        shuffle=shuffle,
        script=own_script.path.name if own_script else None,
        downloads=str(granted[0]) if granted else None,
    )
    return Problem(
        _describe(task, gpus),
        seed=own_script.path.parent if own_script else "seed.py",
        score=partial(scores.score, task),
        # A script may train for a fixed number of steps, so it cannot be asked for a short run.
        stages=[] if own_script else [_short_run_stage(task, gpus)],
        holdout=partial(scores.holdout, task, runs, target),
        minimize=True,
        noisy=True,
        timeout=runs * _timeout_of_one_run(task),
        gpus=gpus,
        exclusive=True,
        loopback=processes > 1 or bool(own_script and own_script.is_distributed),
        files=granted,
        hidden=own_script.unneeded if own_script else [],
        plot=progress.plot,
        notes=[SHUFFLE_NOTE] if own_script and shuffle else [],
        preload=["torch", "torch._dynamo"],  # Every optimiser of torch's imports torch._dynamo.
        limits=_limits(task),
        version=1,
    )


def _require_within(name: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise UsageError(f"The parameter {name} must be from {least:,} to {most:,}, not {value:g}.")


def _uses_gpus(tier: str, device: str | None) -> bool:
    """Return whether programs train on GPUs. If no device is given, the tier decides."""
    if device is not None:
        return device == "cuda"
    if tier == "shakespeare":
        return shutil.which("nvidia-smi") is not None
    return tier == "speedrun"


def _usual_seconds(tier: Tier, goal_is_time: bool, gpus: int) -> float:
    """Return the seconds of training that a tier allows if the parameter `seconds` is left out."""
    if goal_is_time:
        return tier.time_goal_seconds / max(1, gpus)
    return tier.loss_goal_seconds


def _checked_downloads(folder: Path, data: Path | None, script: scripts.UserScript | None) -> Path:
    """Return the full path of the folder of downloads, or raise UsageError if candidates cannot have it."""
    folder = folder.resolve()
    if not folder.is_dir():
        raise UsageError(f"There is no folder of downloads at {folder}.")
    for secret in (corpus.home(), data):
        if secret and secret.resolve().is_relative_to(folder):
            raise UsageError(
                f"The downloads {folder} would show {secret} to programs; name a smaller folder."
            )
    # Hugging Face's cache often holds data sets too, and a user's shards may be links into it.
    data_sets = [*folder.glob("datasets--*"), *folder.rglob("*_val_*.bin")]
    if data_sets:
        raise UsageError(
            f"The downloads {folder} would show the data {min(data_sets)} to programs; "
            "name a folder that holds no data."
        )
    if script and (folder.is_relative_to(script.path.parent) or script.path.is_relative_to(folder)):
        raise UsageError(f"The downloads {folder} must lie apart from the script's folder; move them.")
    return folder


def _load_corpus(tier: Tier, data: Path | None, tokenizer: tokenizers.Tokenizer | None) -> corpus.Corpus:
    """Load the data that the user named, or else the tier's own."""

    def from_text(text: str, name: object) -> corpus.Corpus:
        if tokenizer:
            return corpus.from_tokenized_text(text, tokenizer, tier.context, tier.most_validated, name)
        return corpus.from_text(text, tier.context, tier.most_validated, name)

    if data is None and tier.name == "tiny":
        return from_text(language.text(), "of the tier tiny")
    path = data or _fetched_folder(tier)
    if not path.exists():
        raise UsageError(f"There is no text file or folder of shards at {path}.")
    if tier.name == "speedrun" and not path.is_dir():
        raise UsageError(f"The tier speedrun needs a folder of shards, not the file {path}.")
    holds_shards = path.is_dir() and any(path.glob("*.bin"))
    if tier.name == "speedrun" or holds_shards:
        return corpus.from_shards(path, tier.context, tier.most_validated, tokenizer)
    file = path / "input.txt" if path.is_dir() else path
    return from_text(corpus.read_text(file), file)


def _fetched_folder(tier: Tier) -> Path:
    """Return the folder where `evolve fetch` has put a tier's data, or raise UsageError if there is none."""
    folder = corpus.home() / tier.name
    if folder.is_dir() and any(folder.iterdir()):
        return folder
    kind = "FOLDER for your own shards" if tier.name == "speedrun" else "FILE for a text of your own"
    raise UsageError(f"There is no data in {folder}; run `evolve fetch {tier.name}`, or --set data={kind}.")


def _short_run_stage(task: Task, gpus: int) -> Stage:
    """Return the stage that trains briefly and ranks programs by their loss, whatever the task's goal is."""
    full_seconds = task.seconds
    if task.target is not None:
        full_seconds = min(full_seconds, task.tier.loss_goal_seconds)
    short_task = replace(task, seconds=SHORT_RUN_SHARE * full_seconds, target=None)
    return Stage(
        partial(scores.score, short_task),
        timeout=_timeout_of_one_run(short_task),
        top=SHORT_RUN_TOP,
        gpus=gpus,
        exclusive=True,
    )


def _timeout_of_one_run(task: Task) -> float:
    return task.seconds + 3 * task.tier.untimed_seconds


def _limits(task: Task) -> Limits:
    """Return the memory, the disk and the number of processes that a sandbox may use."""
    bytes_of_one_rank = task.tier.memory_gib * 2**30
    bytes_of_tokens = np.dtype(task.corpus.dtype).itemsize * task.corpus.training_length
    return Limits(
        memory=task.processes * bytes_of_one_rank + bytes_of_tokens,
        disk=bytes_of_one_rank // 2,  # This is for compiled kernels, and for NCCL's shared memory.
        processes=64 * (task.processes + 1),  # torch.compile starts up to 32 helpers for each rank.
    )


def _describe(task: Task, gpus: int) -> str:
    """Return the problem's description, which the model reads."""
    count = task.processes
    if gpus:
        hardware = "1 GPU" if count == 1 else f"{count} GPUs"
    else:
        hardware = "a CPU, in 1 process" if count == 1 else f"a CPU, in {count} processes"
    kind_of_loss = "bpb" if task.in_bits else "loss"
    goal = GOALS[kind_of_loss if task.target is None else "time"]
    interface = SCRIPT if task.script else FUNCTIONS
    return DESCRIPTION.format(
        hardware=hardware,
        goal=goal.format(seconds=task.seconds, target=task.target),
        interface=interface.format(script=task.script, dtype=task.corpus.dtype.__name__),
        shuffle=" Token ids, except for `job.separator`, are shuffled in each run." if task.shuffle else "",
        length=task.corpus.training_length,
        vocabulary=task.corpus.vocabulary,
        context=task.tier.context,
        tier=task.tier.name,
    )
