"""The driver, which runs in the sandbox. It starts the ranks, and moves weights and logits through buffers.

A rank is one of the processes that train together. The scorer calls rank 0, which leads the others.

The program can tamper with all of this. The checks here only give a mistake its name, and no score rests
on them.
"""

import faulthandler
import importlib
import multiprocessing
import os
import random
import signal
import socket
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from driver_cache import CacheFolder
from driver_progress import Recorder
from evolve_harness import Script

# Compiled code cannot be interrupted, so the process is ended this many seconds after a missed deadline.
GRACE_SECONDS = 5

# These are the functions of the time module as they were before the program was imported.
_CLOCKS = {name: value for name, value in vars(time).items() if callable(value)}


class _State:
    """What the driver remembers from one of the scorer's calls to the next. `setup` fills it in."""

    program: Any
    job: SimpleNamespace
    model: Any
    tokens: Any
    untimed_seconds: float
    cache: CacheFolder
    packed_cache: bytes
    prediction: Any  # This is what the program's `forward` last returned.

    def __init__(self) -> None:
        self.script: Script | None = None  # This is set if the program is a script.
        self.recorder = Recorder()
        self.other_ranks: list[Any] = []  # This holds a connection to each rank but the first.


_state = _State()


def prepare(from_seed: bytes, own: bytes, downloads: str | None) -> None:
    """Fill the compile cache from these archives, and tell the libraries where their downloads are."""
    _state.cache = CacheFolder(from_seed, own)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    if downloads:
        os.environ.update(HF_HUB_CACHE=downloads, TIKTOKEN_CACHE_DIR=downloads, HF_HUB_OFFLINE="1")


def use_script(name: str, shard_lengths: list[int]) -> None:
    """Have `setup` run this script, in place of importing a program."""
    _state.script = Script(name, shard_lengths)
    # A script that has no ranks to connect may have no network either.
    with suppress(OSError), socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(probe.getsockname()[1]))


def pack_cache() -> int:
    """Pack what has been compiled, and return the size of the archive. It is 0 if there is nothing new."""
    _state.packed_cache = _state.cache.pack()
    return len(_state.packed_cache)


def copy_cache(buffer: Any) -> None:
    buffer[:] = np.frombuffer(_state.packed_cache, np.uint8)
    _state.packed_cache = b""


def setup(job: dict[str, Any], threads: int | None, untimed_seconds: float, tokens: Any = None) -> int:
    """Start the ranks, have each set up its model, and return the size of the weights in bytes.

    The buffer `tokens` is still empty. It is given now because the other ranks must inherit it.
    """
    _state.tokens = tokens
    _state.untimed_seconds = untimed_seconds
    threads = threads or max(1, torch.get_num_threads() // job["processes"])
    # The ranks are forked before the program is imported, and so before CUDA starts.
    forking = multiprocessing.get_context("fork")
    for rank in range(1, job["processes"]):
        our_end, their_end = forking.Pipe()
        forking.Process(target=_run_other_rank, args=(job, rank, threads, their_end)).start()
        their_end.close()
        _state.other_ranks.append(our_end)
    with _with_other_ranks(untimed_seconds):
        _set_up_rank(job, 0, threads)
    return sum(tensor.nbytes for tensor in _weights())


def train(weights: Any) -> str | None:
    """Train on every rank and save the weights. Return the name of a rule that the program broke, if any."""
    for connection in _state.other_ranks:
        connection.send("train")
    with _with_other_ranks(_state.job.seconds + _state.untimed_seconds):
        result = _train_rank()
    save(weights)
    if any(getattr(time, name, None) is not clock for name, clock in _CLOCKS.items()):
        return "replaced a clock"
    if result is not None:
        return "returned a value"
    return None


def progress() -> Any:
    """Return what the program reported while it trained."""
    with _deadline(_state.untimed_seconds):
        return _state.recorder.summary(_state.job.device)


def save(weights: Any) -> None:
    """Copy the model's weights into a buffer of bytes."""
    for tensor, part in _tensors_with_parts(weights):
        part.copy_(tensor.contiguous().view(-1).view(torch.uint8))


def load(weights: Any) -> None:
    """Copy weights from a buffer of bytes into the model, and put the model in evaluation mode."""
    for tensor, part in _tensors_with_parts(weights):
        # A part may start at any byte. Its clone is aligned, and so can be viewed as a wider dtype.
        tensor.copy_(part.clone().view(tensor.dtype).view(tensor.shape))
    _state.model.eval()


def forward(tokens: Any) -> None:
    """Run the program on a batch of tokens, and keep its prediction for `write_logits`."""

    def predict() -> None:
        _state.prediction = None  # This frees the last one first.
        rows = torch.from_numpy(tokens.astype(np.int64)).to(_state.job.device)
        _state.prediction = _state.program.forward(_state.model, rows)

    _call_to_predict(predict)


def write_logits(start: int, logits: Any) -> bool:
    """Fill a buffer with the logits from this position on. Return whether the prediction had their shape.

    A prediction is the logits, or a pair of features and the function that turns them into logits.
    """
    rows, positions, vocabulary = logits.shape

    def write() -> bool:
        match _state.prediction:
            case (features, head) if callable(head):
                pass
            case features:
                head = None
        if not isinstance(features, torch.Tensor) or features.shape[:2] != (rows, _state.job.context):
            return False
        piece = features[:, start : start + positions]
        if head:
            piece = head(piece)
        if not isinstance(piece, torch.Tensor) or piece[..., :vocabulary].shape != logits.shape:
            return False
        logits.copy_(piece[..., :vocabulary])  # A model may pad its vocabulary.
        return True

    return bool(_call_to_predict(write))


def _call_to_predict(function: Callable[[], Any]) -> Any:
    without_gradients = torch.no_grad()(function)
    with _deadline(_state.untimed_seconds):
        return _state.script.call(without_gradients) if _state.script else without_gradients()


def _set_up_rank(settings: dict[str, Any], rank: int, threads: int) -> None:
    """Prepare this process as one rank, import the program, and call its `setup`."""
    torch.set_num_threads(threads)
    on_gpu = settings["device"] == "cuda"
    device = torch.device("cuda", rank) if on_gpu else torch.device("cpu")
    job = SimpleNamespace(**settings)
    job.rank = rank
    job.device = device
    job.report = _state.recorder.report
    _state.job = job
    if _state.script:
        # CUDA must not start yet, or it would ignore a PYTORCH_ALLOC_CONF that the script sets.
        _set_variables_of_torchrun(job)
    else:
        _use_own_gpu()
        if job.processes > 1:
            _join_process_group(job, on_gpu)
    random.seed(job.seed)
    np.random.seed(job.seed)
    torch.manual_seed(job.seed)
    _state.program = _state.script or importlib.import_module("program")
    _state.model = _state.program.setup(job)
    if not isinstance(_state.model, torch.nn.Module):
        rule = "harness.start must be given" if _state.script else "setup must return"
        raise TypeError(f"{rule} a torch.nn.Module, not {type(_state.model).__name__}")
    _state.model.train(job.trains)
    if _state.script:
        _use_own_gpu()  # The script has chosen the GPU only for its own thread.
    _wait_for_gpu()


def _use_own_gpu() -> None:
    """Make this rank's GPU the current one of this thread. That starts CUDA."""
    if _state.job.device.type == "cuda":
        torch.cuda.set_device(_state.job.device)


def _set_variables_of_torchrun(job: SimpleNamespace) -> None:
    """Give a script what it needs to connect its ranks itself."""
    for name in ("RANK", "LOCAL_RANK"):
        os.environ[name] = str(job.rank)
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        os.environ[name] = str(job.processes)


def _join_process_group(job: SimpleNamespace, on_gpu: bool) -> None:
    """Connect this rank to the others. They find one another through a file, and talk over loopback."""
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        store=dist.FileStore(os.path.abspath(".ranks"), job.processes),
        rank=job.rank,
        world_size=job.processes,
        timeout=timedelta(seconds=_state.untimed_seconds),
        device_id=job.device if on_gpu else None,
    )


def _train_rank() -> Any:
    _state.recorder.restart()
    result = _state.program.train(_state.model, _state.tokens, _state.job)
    _wait_for_gpu()
    return result


def _wait_for_gpu() -> None:
    if _state.job.device.type == "cuda":
        torch.cuda.synchronize()


def _run_other_rank(job: dict[str, Any], rank: int, threads: int, first_rank: Any) -> None:
    """Set up and train as a rank other than the first, and then end the process.

    After each step it sends the first rank None, or its traceback if the step failed.
    """
    try:
        _set_up_rank(job, rank, threads)
        first_rank.send(None)
        first_rank.recv()  # This waits for the order to train.
        _train_rank()
        first_rank.send(None)
        first_rank.recv()  # This rank stays, because the others may still need its end of a connection.
    except BaseException:
        first_rank.send(f"Rank {rank} failed:\n{traceback.format_exc(limit=-6)}")
    os._exit(0)


@contextmanager
def _with_other_ranks(seconds: float) -> Iterator[None]:
    """Run the block as rank 0's part of a step, and then wait until the other ranks have done theirs.

    If another rank failed, raise its error. That says more than the broken connection that it causes here.
    """
    with _deadline(seconds):
        try:
            yield
        except Exception:
            for connection in _state.other_ranks:
                with suppress(EOFError):
                    if connection.poll():
                        _receive_outcome(connection)
            raise
        for connection in _state.other_ranks:
            _receive_outcome(connection)


def _receive_outcome(connection: Any) -> None:
    """Wait for another rank to finish its step, and raise its error if it had one."""
    error = connection.recv()
    if error:
        raise RuntimeError(error) from None


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Raise TimeoutError in the block if it takes longer than this.

    The evaluation's own timeout has room for all the runs of the holdout, so a hang would last too long.
    """

    def raise_timeout(*_: object) -> None:
        raise TimeoutError(f"the program was still in this call after {seconds:g} s")

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()


def _weights() -> list[Any]:
    """Return the tensors in the model's state_dict that hold any values."""
    values = _state.model.state_dict().values()
    return [value for value in values if isinstance(value, torch.Tensor) and value.numel()]


def _tensors_with_parts(weights: Any) -> Iterator[tuple[Any, Any]]:
    """Pair each of the model's tensors with its own part of a buffer of bytes."""
    tensors = _weights()
    sizes = [tensor.nbytes for tensor in tensors]
    if sum(sizes) != len(weights):
        raise ValueError("the model's state_dict must keep the size that it had when setup returned it")
    return zip(tensors, weights.split(sizes), strict=True)
