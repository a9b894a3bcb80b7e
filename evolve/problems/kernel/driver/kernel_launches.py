"""Notice every launch of a program's own kernels, whether they are written in Triton or in CUDA C++."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple


class Unlaunchable(Exception):
    """A kernel does not compile, or could not start."""


class Resources(NamedTuple):
    """What the compiler gave one kernel."""

    name: str
    registers: int  # Each thread has this many.
    spilled_bytes: int  # Each thread keeps this much in local memory, which is far slower than registers.
    shared_bytes: int  # Each block has this much.


# An observer is given a launch's name, its arguments, and a function that makes it. It returns the result.
Observer = Callable[[str, Any, Callable[[], Any]], Any]


class Launches:
    """Counts launches in every call, timed ones too, because that costs next to nothing."""

    def __init__(self, interpreted: bool) -> None:
        self.count = 0
        self.triton_kernels: dict[int, Any] = {}  # These are the compiled kernels that have been launched.
        self._observer: Observer | None = None
        if interpreted:
            self._hook_interpreter()
        else:
            self._hook_compiled_kernels()

    def counted(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a function, so that each call of it is a launch."""

        def launch(*args: Any, **kwargs: Any) -> Any:
            self.count += 1
            if self._observer is None:
                return function(*args, **kwargs)
            return self._observer(name, [args, kwargs], partial(function, *args, **kwargs))

        return launch

    @contextmanager
    def observed_by(self, observer: Observer) -> Iterator[None]:
        """Have an observer make each launch within the block, through any observer that is there already."""
        outer = self._observer

        def both(name: str, arguments: Any, launch: Callable[[], Any]) -> Any:
            observed = partial(observer, name, arguments, launch)
            return outer(name, arguments, observed) if outer else observed()

        self._observer = both
        try:
            yield
        finally:
            self._observer = outer

    def triton_resources(self) -> list[Resources]:
        """Return the resources of the Triton kernels that have been launched."""
        # Triton counts local memory in words of four bytes.
        return [
            Resources(kernel.name, kernel.n_regs, 4 * kernel.n_spills, kernel.metadata.shared)
            for kernel in self.triton_kernels.values()
        ]

    def _hook_compiled_kernels(self) -> None:
        """Count at Triton's lowest level, which a kernel that was compiled by `warmup` passes through too."""
        from triton.compiler import CompiledKernel

        get_launcher = CompiledKernel.run.fget

        def get_counted_launcher(kernel: Any) -> Any:
            launcher = get_launcher(kernel)
            self.triton_kernels[id(kernel)] = kernel
            return self.counted(kernel.name, launcher)

        CompiledKernel.run = property(get_counted_launcher)

    def _hook_interpreter(self) -> None:
        from triton.runtime.interpreter import InterpretedFunction

        original_run = InterpretedFunction.run

        def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if kwargs["warmup"]:
                return original_run(function, *args, **kwargs)
            return self.counted(function.fn.__name__, partial(original_run, function))(*args, **kwargs)

        InterpretedFunction.run = run
