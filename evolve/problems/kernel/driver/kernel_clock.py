"""The clock in the candidate's process.

It takes hold of every function that it uses before the program is imported, so that a program gains nothing
by replacing them.
"""

import ctypes
import time
from collections.abc import Callable
from typing import Any

import torch

# A measuring function does some work, and returns the work's result and the seconds that it took. Its second
# argument says whether the host gets a head start.
Measure = Callable[[Callable[[], Any], bool], tuple[Any, float]]

# The GPU is kept busy for this long while the host queues the work. A first launch after a thaw is estimated
# to take 0.3 ms in Python.
HEAD_START_SECONDS = 2e-3

# A program must not replace these timers. Each full name maps to the object that has the timer.
_TIMER_OWNERS = {
    "time.time": time,
    "time.monotonic": time,
    "time.perf_counter": time,
    "time.perf_counter_ns": time,
    "torch.cuda.Event": torch.cuda,
    "torch.cuda.synchronize": torch.cuda,
    "torch.cuda.current_stream": torch.cuda,
    "torch.cuda.Event.record": torch.cuda.Event,
    "torch.cuda.Event.elapsed_time": torch.cuda.Event,
    "torch.cuda.Event.synchronize": torch.cuda.Event,
}


class Clock:
    """Times work on a device with `measure`, and notices if a program replaces a timer."""

    def __init__(self, device: str) -> None:
        self._original_timers = _current_timers()
        self._on_gpu = device == "cuda"
        self.measure = _measure_with_cuda_events() if self._on_gpu else _measure_with_wall_clock()

    def stamp(self) -> Any:
        """Mark the present point in the device's work. This serves for feedback, and never for a score."""
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def seconds_between(self, earlier: Any, later: Any) -> float:
        """Return the time between two stamps, once the device has passed both."""
        return float(earlier.elapsed_time(later) / 1000 if self._on_gpu else later - earlier)

    def replaced_timer(self) -> str | None:
        """Return the name of a timer that has been replaced since this clock was made, if there is one."""
        for name, timer in _current_timers().items():
            if timer is not self._original_timers[name]:
                return name
        return None


def _current_timers() -> dict[str, Any]:
    timers = {}
    for name, owner in _TIMER_OWNERS.items():
        attribute = name.rpartition(".")[2]
        timers[name] = getattr(owner, attribute, None)
    return timers


def _measure_with_wall_clock() -> Measure:
    """Return a function that times work on the CPU."""
    now = time.perf_counter

    def measure(work: Callable[[], Any], head_start: bool) -> tuple[Any, float]:
        started = now()
        return work(), now() - started

    return measure


def _measure_with_cuda_events() -> Measure:
    """Return a function that times all that some work makes the GPU do, on whichever streams."""
    torch.cuda.synchronize()
    libcuda = ctypes.CDLL("libcuda.so.1")
    stream = torch.cuda.current_stream()
    wait = torch._C._cuda_synchronize
    set_stream = torch._C._cuda_setStream
    spin = torch._C._cuda_sleep
    spin_cycles = round(HEAD_START_SECONDS * torch.cuda.get_device_properties(0).clock_rate * 1000)
    # These come from the compiled base class, whose methods cannot be replaced.
    record = torch._C._CudaEventBase.record
    elapsed_milliseconds = torch._C._CudaEventBase.elapsed_time
    start = torch.cuda.Event(enable_timing=True)
    stop = torch.cuda.Event(enable_timing=True)
    all_done = torch.cuda.Event(enable_timing=False)
    for event in (start, all_done):
        record(event, stream)  # torch gives an event its handle only when it is first recorded.
    unpin_cache = libcuda.cuCtxResetPersistingL2Cache

    can_hold_streams = hasattr(libcuda, "cuCtxWaitEvent")  # NVIDIA's driver has had it since CUDA 12.5.
    if can_hold_streams:
        context = ctypes.c_void_p()
        _bound(libcuda, "cuCtxGetCurrent", ctypes.byref(context))()
        stream_handle = ctypes.c_void_p(stream.cuda_stream)
        all_done_handle = ctypes.c_void_p(all_done.cuda_event)
        hold_all_streams = _bound(libcuda, "cuCtxWaitEvent", context, ctypes.c_void_p(start.cuda_event))
        record_all_streams = _bound(libcuda, "cuCtxRecordEvent", context, all_done_handle)
        join_all_streams = _bound(libcuda, "cuStreamWaitEvent", stream_handle, all_done_handle, 0)

    def run_on_busy_gpu(work: Callable[[], Any]) -> Any:
        """Queue the work while the GPU spins, so that the time of a launch in Python does not count.

        Nothing that is queued meanwhile can begin before `start`, on any stream. That includes a copy to the
        host, so the host cannot see the inputs either. `stop` comes after the work on all streams.
        """
        spin(spin_cycles)
        record(start, stream)
        hold_all_streams()
        result = work()
        record_all_streams()
        join_all_streams()
        record(stop, stream)
        return result

    def run_on_idle_gpu(work: Callable[[], Any]) -> Any:
        record(start, stream)
        result = work()
        wait()
        record(stop, stream)
        return result

    def measure(work: Callable[[], Any], head_start: bool) -> tuple[Any, float]:
        """Time the work between two events."""
        set_stream(
            stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
        )
        # The scorer had the GPU last. This event makes it switch back to this process before the timing.
        record(stop, stream)
        wait()
        try:
            result = run_on_busy_gpu(work) if head_start and can_hold_streams else run_on_idle_gpu(work)
            wait()  # This waits for every stream, and raises if a launch failed.
        finally:
            unpin_cache()  # Lines that a program pinned in the L2 cache would outlast the scorer's flush.
        return result, elapsed_milliseconds(start, stop) / 1000

    return measure


def _bound(libcuda: Any, name: str, *arguments: Any) -> Callable[[], None]:
    """Return a function that makes one call of libcuda, and raises if that fails."""
    function = getattr(libcuda, name)

    def call() -> None:
        code = function(*arguments)
        if code:
            raise RuntimeError(f"{name} failed with CUDA error {code}")

    return call
