"""Tell a gap in the emulation of a GPU from a mistake in the program."""

import traceback
from pathlib import Path

# An exception that passed through one of these came from what stands in for a GPU. That holds for all of the
# interpreter, because a kernel reaches it only after the real compiler has accepted that kernel.
_STAND_INS = ("triton/runtime/interpreter.py", "torch/cuda/", "triton/backends/", "triton/testing.py")
_SIGNS_IN_MESSAGE = ("needs a gpu", "cuda", "nvidia")


class NeedsGpu(BaseException):
    """The program called CUDA C++ where there is no GPU. It is no Exception, so that no fallback hides it."""


def is_gap(error: BaseException) -> bool:
    """Return whether a program that raised this on a CPU might still be right on a GPU."""
    if isinstance(error, NeedsGpu | NotImplementedError):  # Some operators lack a dtype only on the CPU.
        return True
    if any(sign in str(error).lower() for sign in _SIGNS_IN_MESSAGE):
        return True
    files = [Path(frame.f_code.co_filename).as_posix() for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(part in file for file in files for part in _STAND_INS)
