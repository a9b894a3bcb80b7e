"""Handing out GPUs, with stand-ins for nvidia-smi, the device files and the CUDA driver."""

import asyncio
import ctypes
import os
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import Evaluator, answer, confined, program, without, write_problem

from evolve import Problem, Stage, UsageError
from evolve.evaluators import cuda, devices
from evolve.evaluators.devices import Gpu
from evolve.evaluators.scheduler import Scheduler

GPUS = [Gpu(number, f"GPU-{name * 8}", f"/dev/nvidia{3 - number}") for number, name in enumerate("ab")]
CPU, TIMED_CPU, GPU, TIMED_GPU, BOTH = (0, False), (0, True), (1, False), (1, True), (2, True)


def waves(claims, workers=2, gpus=GPUS):
    """All arrive in order. Gives who runs together, with their GPUs, if each wave ends as one."""

    async def play():
        scheduler, running, ended, found = Scheduler(workers, gpus), {}, asyncio.Event(), []

        async def claim(number):
            async with scheduler.reserve(*claims[number]) as held:
                running[number] = [gpu.number for gpu in held]
                await ended.wait()

        tasks = [asyncio.create_task(claim(number)) for number in range(len(claims))]
        while not all(task.done() for task in tasks):
            for _ in range(10):
                await asyncio.sleep(0)
            found += [dict(running)] if running else []
            running.clear()
            ended.set()
            ended = asyncio.Event()
        return found

    return asyncio.run(play())


def test_cpu_stages_run_while_a_gpu_stage_runs_or_waits():
    assert waves([TIMED_GPU, TIMED_GPU, CPU, CPU], 1, GPUS[:1]) == [{0: [0], 2: []}, {1: [0], 3: []}]


def test_an_exclusive_evaluation_has_its_gpus_to_itself():
    assert waves([TIMED_GPU, GPU, GPU, GPU]) == [{0: [0], 1: [1], 2: [1]}, {3: [0]}]


def test_shared_gpus_fill_evenly():
    assert waves([GPU] * 4) == [{0: [0], 1: [1], 2: [0], 3: [1]}]


def test_an_evaluation_timed_on_the_cpus_runs_alone():
    assert waves([CPU, GPU, TIMED_CPU, CPU, GPU]) == [{0: [], 1: [0]}, {2: []}, {3: [], 4: [0]}]


def test_small_claims_do_not_starve_a_large_one():
    assert waves([GPU, BOTH, GPU]) == [{0: [0]}, {1: [0, 1]}, {2: [0]}]


def test_a_cancelled_wait_holds_nobody_up():
    async def play():
        scheduler = Scheduler(2)

        async def claim(exclusive):
            async with scheduler.reserve(0, exclusive):
                return "ran"

        async with scheduler.reserve(0, False):
            first, second = asyncio.create_task(claim(True)), asyncio.create_task(claim(False))
            await asyncio.sleep(0)
            first.cancel()
            return await asyncio.wait_for(second, 10)

    assert asyncio.run(play()) == "ran"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Two GPUs. /dev/full stands in for the first one's file, and /dev/tty for the second's."""
    listed = "".join(
        f"<gpu><uuid>{g.uuid}</uuid><minor_number>{g.file[-1]}</minor_number></gpu>" for g in GPUS
    )
    (smi := tmp_path / "nvidia-smi").write_text(
        f"#!/bin/sh\necho '<nvidia_smi_log>{listed}</nvidia_smi_log>'\n"
    )
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(
        devices, "files", lambda gpus: [("/dev/full", "/dev/tty")[gpu.number] for gpu in gpus]
    )


def test_gpus_are_chosen_by_flag_or_else_by_the_environment(machine, monkeypatch):
    assert devices.choose(None, 2) == GPUS
    for setting in ("1", "GPU-bbb"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
        assert devices.choose(None, 1) == GPUS[1:]
    assert devices.choose((0, 0), 1) == GPUS[:1]


@pytest.mark.parametrize(
    ("wanted", "gpus", "reason"),
    [
        ("gpus=3", None, "needs 3 GPUs, but this machine offers 2"),
        ("stages=[Stage(abs, gpus=2)]", (1,), "needs 2 GPUs, but --gpus names 1"),
        ("", (2,), "--gpus names GPU 2, but nvidia-smi lists 0, 1"),
    ],
)
def test_asking_for_too_much_gets_one_sentence(machine, tmp_path, wanted, gpus, reason):
    folder = write_problem(tmp_path / "p", f'problem = Problem("", seed="seed.py", score=abs, {wanted})')
    with pytest.raises(UsageError, match=reason):
        Evaluator(folder, gpus=gpus)


def test_a_count_of_gpus_must_be_whole():
    for make in (lambda: Stage(abs, gpus=-1), lambda: Problem("", seed="s.py", score=abs, gpus="0,1")):
        with pytest.raises(UsageError, match="number of gpus must be a whole number"):
            make()


ON_A_GPU = """
    def score(candidate, rng, context):
        seen = context.device, context.gpus, os.environ.get("CUDA_VISIBLE_DEVICES")
        return {"score": os.getpid(), "feedback": repr((seen, candidate.run()))}

    problem = Problem("", seed="seed.py", score=score, gpus=1, exclusive=True, stages=[Stage(score)], %s)
"""
PROBE = """
    def can(act):
        try:
            act()
        except OSError:
            return False
        return True
    def opens(path): return can(lambda: os.close(os.open(path, os.O_RDWR)))
    def other_gpu():
        try:
            os.close(os.open("/dev/tty", os.O_RDONLY))
        except OSError as error:
            return error.errno == 6  # ENXIO: allowed, though there is no terminal
        return True
    return {
        "visible": os.environ["CUDA_VISIBLE_DEVICES"],
        "own": opens("/dev/full"),
        "other": other_gpu(),
        "names threads": opens(f"/proc/self/task/{threading.get_native_id()}/comm"),
        "memfd": ctypes.CDLL(None).memfd_create(b"x", 0) >= 0,
        "settings": opens("/proc/sys/kernel/hostname"),
    }
"""


@confined
def test_only_a_gpu_step_gets_the_device_and_what_its_driver_needs(machine, tmp_path, mode):
    with Evaluator(write_problem(tmp_path / "p", ON_A_GPU % ""), without(mode), gpus=(0,)) as evaluator:
        on_gpu, on_cpu = (evaluator.value(PROBE, scorer=name) for name in ("score", "stage 1"))
    refused = dict.fromkeys(("own", "other", "names threads", "memfd", "settings"), False) | {"visible": ""}
    granted = {"visible": GPUS[0].uuid, "own": True, "names threads": True, "memfd": True}
    assert on_cpu == (("cpu", 0, None), refused)
    assert on_gpu == (("cuda", 1, GPUS[0].uuid), refused | granted)


@confined
def test_a_compiler_that_cc_names_runs_and_its_neighbours_stay_hidden(tmp_path, monkeypatch, mode):
    prefix = tmp_path / "my tools"
    scripts = {
        "bin/real-cc": f'exec "{prefix}/libexec/gcc/cc1"',
        "libexec/gcc/cc1": "echo compiled",
        "bin/deploy": "KEY=1",
        "share/notes": "",
    }
    for name, text in scripts.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).touch(0o755)
        (prefix / name).write_text(f"#!/bin/sh\n{text}\n")
    (tmp_path / "cc").symlink_to(prefix / "bin/real-cc")
    passed_on = {"NCCL_P2P_DISABLE": "1", "PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    for name, value in {"CC": str(tmp_path / "cc"), **passed_on}.items():
        monkeypatch.setenv(name, value)
    body = """
        def is_readable(name):
            try:
                return bool(Path(PREFIX, name).read_text())
            except OSError:
                return False
        printed = subprocess.check_output(os.environ["CC"], text=True)
        return printed, list(filter(is_readable, NAMES)), {name: os.environ.get(name) for name in VARIABLES}
    """
    with Evaluator(write_problem(tmp_path / "p"), without(mode)) as evaluator:
        found = evaluator.value(body, PREFIX=prefix, NAMES=list(scripts), VARIABLES=list(passed_on))
    assert found == ("compiled\n", ["bin/real-cc", "libexec/gcc/cc1"], passed_on)


@confined
def test_triton_can_build_its_launcher_in_confinement(machine, tmp_path, mode):
    """On a GPU it asks ldconfig for the driver and compiles an extension before its first launch."""
    headers = Path(sysconfig.get_path("include"), "Python.h")
    if not (shutil.which("gcc") and headers.exists() and os.path.exists("/sbin/ldconfig")):
        pytest.skip("it needs gcc, ldconfig and Python's headers")
    body = """
        Path("a.c").write_text("#include <Python.h>\\nint answer(void) { return 42; }")
        subprocess.run(["gcc", "a.c", "-shared", "-fPIC", "-I", INCLUDE, "-o", "a.so"], check=True)
        return b"libc.so" in subprocess.check_output(["/sbin/ldconfig", "-p"]), ctypes.CDLL("./a.so").answer()
    """
    with Evaluator(write_problem(tmp_path / "p", ON_A_GPU % ""), without(mode), gpus=(0,)) as evaluator:
        assert evaluator.value(body, INCLUDE=headers.parent)[1] == (True, 42)


def test_a_module_that_opens_the_gpu_is_not_preloaded(machine, tmp_path, monkeypatch):
    (site := tmp_path / "site/eager-1.dist-info").mkdir(parents=True)
    (site.parent / "eager.py").write_text(
        "import os\nheld = os.environ['CUDA_VISIBLE_DEVICES'] and open('/dev/full')"
    )
    monkeypatch.setenv("PYTHONPATH", str(site.parent))
    folder = write_problem(tmp_path / "p", ON_A_GPU % 'preload=["colorsys", "eager"]')
    with Evaluator(folder, gpus=(0,)) as evaluator:
        body = "return [name in sys.modules for name in ('colorsys', 'eager')]"
        assert evaluator.value(body)[1] == [True, False]
        assert evaluator.value(body, scorer="stage 1")[1] == [True, True]


def test_a_scorer_whose_cuda_is_ruined_is_replaced(tmp_path):
    source = """
        from types import SimpleNamespace as Fake

        def fail():
            raise RuntimeError("an illegal memory access was encountered")

        def score(candidate, rng):
            if candidate.run():
                sys.modules["torch"] = Fake(cuda=Fake(is_initialized=lambda: True, synchronize=fail))
            return {"score": 1, "feedback": str(os.getpid())}

        problem = Problem("", seed="seed.py", score=score)
    """
    with Evaluator(write_problem(tmp_path, source)) as evaluator:
        first, ruined, after = (answer(evaluator.evaluate(program(f"return {n}"))) for n in (0, 1, 0))
    assert first == ruined != after


# It is compiled against NVIDIA's own header, so a wrong layout, constant or order of arguments fails here.
DRIVER = """
#define _GNU_SOURCE
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>
#define NEED(x) if (!(x)) return CUDA_ERROR_INVALID_VALUE
#define FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define HERE(at) (at.type == CU_MEM_LOCATION_TYPE_DEVICE && at.id == 3)
typedef CUmemGenericAllocationHandle Handle;
typedef unsigned long long Flags;
int handles, mappings;
CUresult cuGetErrorName(CUresult code, const char **name) { *name = "CUDA_ERROR_INVALID_VALUE"; return 0; }
CUresult cuCtxSynchronize(void) { return 0; }
CUresult cuMemGetAllocationGranularity(size_t *step, const CUmemAllocationProp *p,
                                       CUmemAllocationGranularity_flags f)
{ NEED(f == CU_MEM_ALLOC_GRANULARITY_RECOMMENDED); *step = 1 << 21; return 0; }
CUresult cuMemCreate(Handle *h, size_t size, const CUmemAllocationProp *p, Flags flags) {
    NEED(p->type == CU_MEM_ALLOCATION_TYPE_PINNED && p->requestedHandleTypes == FD && HERE(p->location));
    NEED(!p->win32HandleMetaData && !p->allocFlags.usage && !flags && size % (1 << 21) == 0);
    handles++; *h = memfd_create("gpu", 0); return ftruncate(*h, size);
}
CUresult cuMemExportToShareableHandle(void *out, Handle h, CUmemAllocationHandleType kind, Flags flags)
{ NEED(kind == FD && !flags); *(int *)out = dup(h); return 0; }
CUresult cuMemImportFromShareableHandle(Handle *h, void *fd, CUmemAllocationHandleType kind)
{ NEED(kind == FD); handles++; *h = dup((long)fd); return 0; }
CUresult cuMemRelease(Handle h) { handles--; return close(h); }
CUresult cuMemAddressReserve(CUdeviceptr *at, size_t size, size_t align, CUdeviceptr wish, Flags flags)
{ NEED(!wish && !flags); *at = (CUdeviceptr)mmap(0, size, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); return 0; }
CUresult cuMemMap(CUdeviceptr at, size_t size, size_t offset, Handle h, Flags flags)
{ mappings++;
  NEED(!flags && mmap((void *)at, size, 0, MAP_SHARED | MAP_FIXED, h, offset) != MAP_FAILED); return 0; }
CUresult cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *d, size_t count) {
    NEED(count == 1 && HERE(d->location) && d->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    return mprotect((void *)at, size, PROT_READ | PROT_WRITE);
}
CUresult cuMemUnmap(CUdeviceptr at, size_t size) { mappings--; return 0; }
CUresult cuMemAddressFree(CUdeviceptr at, size_t size) { return munmap((void *)at, size); }
"""


def test_the_driver_is_called_as_its_header_declares(tmp_path, monkeypatch):
    if not (triton := find_spec("triton")) or not shutil.which("cc"):
        pytest.skip("it needs a C compiler, and the cuda.h that comes with Triton")
    include = Path(triton.origin).parent / "backends/nvidia/include"
    build = ["cc", "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-o", tmp_path / "fake.so"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    driver = ctypes.CDLL(str(tmp_path / "fake.so"))
    monkeypatch.setattr(cuda, "_libcuda", lambda: driver)

    descriptor, size = cuda.allocate(2**32 + 1, 3)
    assert size == 2**32 + 2**21
    first, second = (cuda.attach(descriptor, size, 3) for _ in range(2))
    os.close(descriptor)
    ctypes.memmove(first + 2**32, b"shared", 6)
    assert ctypes.string_at(second + 2**32, 6) == b"shared"
    for address in (first, second):
        cuda.detach(address, size)
    assert [ctypes.c_int.in_dll(driver, name).value for name in ("handles", "mappings")] == [0, 0]
    with pytest.raises(RuntimeError, match="cuMemCreate failed with CUDA_ERROR_INVALID_VALUE"):
        cuda.allocate(1, 0)
