"""What a program reports while it trains. This runs in the sandbox, and no score rests on it."""

import resource
import sys
import time
from typing import Any

import torch

MOST_POINTS = 256  # Once the curve has this many points, every second one is dropped.


class Recorder:
    """Counts steps and tokens, and keeps the losses of evenly spaced steps."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forget the steps so far, which were a warm-up, and count the time from now."""
        self._started = time.perf_counter()
        self._steps = 0
        self._tokens = 0
        self._stride = 1
        self._points: list[tuple[float, Any]] = []

    def report(self, loss: Any, tokens: int = 0) -> None:
        """Note one step, with its mean loss and the number of tokens that all the ranks used in it.

        A tensor is not read until the clock has stopped, so this never waits for a GPU.
        """
        if self._steps % self._stride == 0:
            kept = loss.detach().clone() if isinstance(loss, torch.Tensor) else loss
            self._points.append((time.perf_counter() - self._started, kept))
            if len(self._points) == MOST_POINTS:
                del self._points[1::2]
                self._stride *= 2
        self._steps += 1
        self._tokens += tokens

    def summary(self, device: Any) -> dict[str, Any]:
        """Return the counts, the curve as pairs of seconds and loss, and this rank's peak of memory."""
        return {
            "steps": self._steps,
            "tokens": int(self._tokens),
            "curve": [[seconds, float(loss)] for seconds, loss in self._points],
            "peak_bytes": _peak_bytes(device),
        }


def _peak_bytes(device: Any) -> int:
    if device.type == "cuda":
        return int(torch.cuda.max_memory_allocated(device))
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
