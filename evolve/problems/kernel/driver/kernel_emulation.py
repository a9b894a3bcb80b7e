"""Run a program that was written for an H100 with no GPU: to compile its kernels, or to interpret them.

Triton is imported only inside these functions, because `emulate` must come before that import.
"""

import contextlib
import os
import re
import subprocess
import tempfile
from types import SimpleNamespace
from typing import Any

import torch
from kernel_launches import Unlaunchable

# These describe an H100 SXM, whose architecture is sm_90.
SHARED_MEMORY = 227 * 1024  # One block can have this many bytes.
REGISTERS = 65536  # One block can have this many.
MOST_THREADS = 1024
LARGEST_GRID = (2**31 - 1, 65535, 65535)
MULTIPROCESSORS = 132
WARP_SIZE = 32
MEMORY = 80 * 10**9
CLOCK_KILOHERTZ = 1_980_000
MEMORY_CLOCK_KILOHERTZ = 2_619_000
MEMORY_BUS_BITS = 5120


class _StandIn(SimpleNamespace):
    """An imitation of a part of a GPU. What it lacks is said to need a GPU, and is not called a mistake."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name} needs a GPU, or does not exist")


def emulate(interpreted: bool, seconds: float) -> None:
    """Pretend that this machine has an H100. Each launch is then interpreted, or else only compiled.

    The interpreter gives up after so many seconds. Triton decides as it is imported whether its own functions
    are interpreted, so call this before that.
    """
    os.environ["TRITON_INTERPRET"] = "1" if interpreted else "0"
    _show_triton_an_h100()
    _show_torch_an_h100()
    _make_tuning_take_the_first_config()
    if interpreted:
        from kernel_interpreter import mend_interpreter

        mend_interpreter(seconds)
    else:
        _explain_failed_launches()


def _show_triton_an_h100() -> None:
    """Replace the object that Triton asks about the GPU with one that describes an H100 and runs nothing."""
    import triton
    from triton.backends.compiler import GPUTarget

    device = torch.device("cuda", 0)
    properties = {
        "max_shared_mem": SHARED_MEMORY,
        "multiprocessor_count": MULTIPROCESSORS,
        "max_num_regs": REGISTERS,
        "warpSize": WARP_SIZE,
        "sm_clock_rate": CLOCK_KILOHERTZ,
        "mem_clock_rate": MEMORY_CLOCK_KILOHERTZ,
        "mem_bus_width": MEMORY_BUS_BITS,
    }
    stand_in = _StandIn(
        get_current_target=lambda: GPUTarget("cuda", 90, WARP_SIZE),
        get_current_device=lambda: 0,
        get_current_stream=lambda device=0: 0,
        get_active_torch_device=lambda: device,
        launcher_cls=lambda source, metadata: _check_grid,
        utils=_StandIn(
            get_device_properties=lambda device: properties, load_binary=_load_binary, unload_module=_ignore
        ),
    )
    triton.runtime.driver.set_active(stand_in)


def _load_binary(name: str, cubin: bytes, shared_bytes: int, device: int) -> tuple[Any, ...]:
    """Return what CUDA would say of a compiled kernel as it loads it, from what ptxas wrote into it.

    That is two handles, a thread's registers and words of local memory, and the most threads in a block.
    """
    import triton

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        report = subprocess.check_output(command, text=True)
    usages = re.findall(r"REG:(\d+) STACK:(\d+)", report)
    registers = max(int(count) for count, _ in usages)
    stack_bytes = max(int(size) for _, size in usages)
    return name, name, registers, stack_bytes // 4, min(MOST_THREADS, REGISTERS // registers)


def _check_grid(x: int, y: int, z: int, *arguments: Any) -> None:
    """Take the place of a launch, and refuse a grid that CUDA would refuse."""
    if any(size > largest for size, largest in zip((x, y, z), LARGEST_GRID, strict=True)):
        raise Unlaunchable(f"The grid {(x, y, z)} cannot be launched, since the largest is {LARGEST_GRID}.")


def _show_torch_an_h100() -> None:
    """Replace the functions of `torch.cuda` that a program is likely to call.

    Each needs a function of its own, or else torch's compiler cannot even be imported.
    """
    gpu = _StandIn(
        name="NVIDIA H100",
        major=9,
        minor=0,
        multi_processor_count=MULTIPROCESSORS,
        warp_size=WARP_SIZE,
        total_memory=MEMORY,
        L2_cache_size=50 * 2**20,
        regs_per_multiprocessor=REGISTERS,
        max_threads_per_block=MOST_THREADS,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=SHARED_MEMORY,
        shared_memory_per_multiprocessor=228 * 1024,
        clock_rate=CLOCK_KILOHERTZ,
        memory_clock_rate=MEMORY_CLOCK_KILOHERTZ,
        memory_bus_width=MEMORY_BUS_BITS,
        is_integrated=0,
        is_multi_gpu_board=0,
    )
    stream = _StandIn(cuda_stream=0, synchronize=_ignore)
    vars(torch.cuda).update(
        is_available=lambda: True,
        is_bf16_supported=lambda including_emulation=True: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        set_device=lambda device: None,
        synchronize=lambda device=None: None,
        current_stream=lambda device=None: stream,
        device=lambda device: contextlib.nullcontext(),
        mem_get_info=lambda device=None: (MEMORY, MEMORY),
        get_device_name=lambda device=None: gpu.name,
        get_device_capability=lambda device=None: (9, 0),
        get_device_properties=lambda device=None: gpu,
    )
    torch.compile = _uncompiled
    # An operator of the program's own would import that compiler through these, which takes seconds.
    torch._disable_dynamo = lambda fn=None, recursive=True: _uncompiled(fn)
    torch._library.triton.get_inner_triton_kernels = lambda function: []


def _ignore(*args: Any, **kwargs: Any) -> None:
    pass


def _uncompiled(model: Any = None, **options: Any) -> Any:
    """Take the place of `torch.compile`, which would write code for a GPU and then run it on the CPU."""
    return _uncompiled if model is None else model


def _make_tuning_take_the_first_config() -> None:
    """Have an autotuned kernel use its first configuration that can start, since nothing can be timed here.

    Real tuning also passes over a configuration that cannot start.
    """
    import triton

    original_run = triton.runtime.Autotuner.run

    def run_first_config(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        """Offer the tuner one configuration at a time. Only the last one's failure is an error."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        all_configs = tuner.configs
        *earlier_configs, last_config = tuner.prune_configs(kwargs)
        try:
            for config in earlier_configs:
                tuner.configs = [config]
                with contextlib.suppress(Unlaunchable):
                    return original_run(tuner, *args, **kwargs)
            tuner.configs = [last_config]
            return original_run(tuner, *args, **kwargs)
        finally:
            tuner.configs = all_configs

    triton.runtime.Autotuner.run = run_first_config


def _explain_failed_launches() -> None:
    """Have a launch raise Unlaunchable if its kernel does not compile, or could not start on an H100."""
    import triton
    from triton.runtime.errors import OutOfResources

    original_run = triton.JITFunction.run
    # Triton would hash 400 MB of its own files to name a cache that starts empty here in any case.
    triton.runtime.cache.triton_key = lambda: "fresh"

    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = function.__name__
        try:
            return original_run(function, *args, **kwargs)
        except Unlaunchable:
            raise
        except OutOfResources as error:
            unit = "bytes of shared memory" if error.name == "shared memory" else error.name
            raise Unlaunchable(
                f"{name} needs {error.required} {unit}, and an H100 can give it {error.limit}; "
                "use smaller blocks, or fewer stages or warps."
            ) from None
        except Exception as error:
            raise Unlaunchable(f"{name} does not compile for sm_90.\n{_with_causes(error)}") from None

    triton.JITFunction.run = run


def _with_causes(error: Exception) -> str:
    """Describe an error and all of its causes. Only a cause names an error inside a called function."""
    reasons = [f"{type(error).__name__}: {error}"]
    cause = error.__cause__
    while cause:
        reasons.append(str(cause))
        cause = cause.__cause__
    return "\n".join(reasons)
