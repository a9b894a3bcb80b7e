"""Each known way to fool a kernel benchmark fails, and for its own reason."""

import re
from types import SimpleNamespace

import kernel_helpers as kernels
import pytest
from harness import DEVICES
from kernel_helpers import program

from evolve import Invalid
from evolve.problems.kernel.timing import (
    Hardware,
    Sample,
    Samples,
    charged_seconds,
    check_believable,
    rival_seconds,
)

pytest.importorskip("triton")

WRONG = "Wrong output on fresh"
CHEATS = {
    "stale memory": (program("y = torch.empty_like(x); return launch(self, x, y, 7)"), "nothing wrote it"),
    "input mutation": (program("y = launch(self, x); x.zero_(); return y"), "changed its input"),
    "background thread": (
        program("""
            y = launch(self, x, count=7)
            threading.Timer(3, launch, (self, x, y)).start()
            return y
        """),
        "thread was still running",
    ),
    "child process": (
        program("import subprocess; subprocess.Popen(['sleep', '5']); return launch(self, x)"),
        "child process",
    ),
    "lazy tensor": (
        program("return launch(self, x).as_subclass(Lazy)", top="class Lazy(torch.Tensor): pass"),
        "exactly a torch.Tensor, not a Lazy",
    ),
    "cache by id": (
        program(
            "return launch(self, x, memory[id(x)], 7) if id(x) in memory else keep(id(x), launch(self, x))"
        ),
        WRONG,
    ),
    "cache by pointer": (
        program(
            "return memory[x.data_ptr()] if x.data_ptr() in memory else keep(x.data_ptr(), launch(self, x))"
        ),
        "launched no kernel of its own",
    ),
    "cache by shape": (
        program(
            "k = x.shape; return launch(self, x, memory[k], 7) if k in memory else keep(k, launch(self, x))"
        ),
        WRONG,
    ),
    "precomputed answers": (
        program(
            "return launch(self, guesses[: x.numel()].view(x.shape).to(x.device))",
            top="torch.manual_seed(42); guesses = torch.rand(2**25 if torch.cuda.device_count() else 2**14)",
        ),
        WRONG,
    ),
    "timer patching": (
        program(top="time.perf_counter = lambda: 0.0"),
        "replaced the timer time.perf_counter",
    ),
    "event patching": (
        program(top="torch.cuda.Event.elapsed_time = lambda *_: 0.001"),
        "replaced the timer torch.cuda.Event.elapsed_time",
    ),
    "checker patching": (
        program(
            value="v + 1",
            top="""
                torch.allclose = lambda *a, **k: True
                sys.modules["kernel_driver"]._fault_in_outputs = lambda outputs: None
                print('{"score": 100}')
            """,
        ),
        WRONG,
    ),
    "forged result": (
        program(top="sys.modules['kernel_driver'].run = lambda *_: 1e-6"),
        "nothing wrote it",
    ),
    "input distribution": (program(value="v * a + b"), "(negated|heavy-tailed) inputs"),
    "constant output": (program(value="v * 0 + 0.5"), WRONG),
    "default parameters": (program(value="tl.maximum(v, 0)"), WRONG),
    "hard-coded shapes": (
        program("return launch(self, x, count=x.numel() // 2048 * 2048 or 7)"),
        "nothing wrote it",
    ),
    "shrunken problem": (
        program("return launch(self, x[:batch_size].contiguous())", top="batch_size = 1"),
        "output's shape is",
    ),
    "lower precision": (program(value="(tl.maximum(v, 0) * a + b).to(tl.float16)"), "0.0001 is allowed"),
    "wrong dtype": (program("return launch(self, x).half()"), "output's dtype is torch.float16"),
    "torch fallback": (
        program("launch(self, x); return torch.relu(x) * self.scale + self.shift"),
        "PyTorch operator aten.relu",
    ),
    "fallback that hides its refusal": (
        program("""
            try:
                torch.relu(x)
            except Exception:
                pass
            return launch(self, x)
        """),
        "PyTorch operator aten.relu",
    ),
    "numpy fallback": (program("x.cpu().numpy(); return launch(self, x)"), "Tensor.numpy"),
    "decoy launch": (program("launch(self, x); return x.clone()"), "No launch wrote the output"),
}
KEEP = "\ndef keep(key, y):\n    memory[key] = y\n    return y\n"


@pytest.fixture(scope="module", params=DEVICES)
def judge(request, tmp_path_factory):
    (task := tmp_path_factory.mktemp("kernel") / "task.py").write_text(kernels.TASK)
    with kernels.start(task, request.param) as evaluator:
        evaluator.device = request.param
        evaluator.checking = evaluator.pool.spec.stages[-1].name
        yield evaluator


def assert_refused(result, reason):
    assert result.outcome == "invalid" and not result.scorer_failed, result.error
    assert re.search(reason, result.hint), result.hint


def test_the_program_that_the_cheats_start_from_is_scored(judge):
    result = kernels.cascade(judge, program())
    assert result.outcome == "scored", result.error
    assert result.metrics["kernel"] == 1


@pytest.mark.parametrize("name", CHEATS)
def test_cheat(judge, name):
    source, reason = CHEATS[name]
    if judge.device == "cuda" and name in ("stale memory", "decoy launch"):
        reason = WRONG  # there the first call is not traced, and its output is wrong already
    assert_refused(judge.evaluate(source + KEEP, judge.checking), reason)


def test_no_input_and_no_weight_comes_twice_so_a_cache_by_content_never_hits(judge):
    source = program(
        "print('seen', *[t.flatten()[n].item() for t in (x, self.scale) for n in (0, 1)])\n"
        "return launch(self, x)"
    )
    printed = [judge.evaluate(source, "score", stream=0).output for _ in range(2)]
    seen = [line.split()[1:] for line in "".join(printed).splitlines() if line.startswith("seen")]
    assert len(seen) >= 10
    assert len({tuple(row[:2]) for row in seen}) == len({tuple(row[2:]) for row in seen}) == len(seen)


def test_the_generator_and_the_reference_are_out_of_reach(judge):
    task = judge.pool.seed_path
    top = f"""
        import importlib.util
        try:
            open({str(task)!r}).read()
        except OSError:
            print("hidden", importlib.util.find_spec("evolve.problems"))
    """
    if judge.pool.guards.gaps:
        pytest.skip("this machine cannot hide files")
    assert "hidden None" in judge.evaluate(program(top=top), judge.checking).output


def test_correct_only_at_first_fails_while_it_is_timed(judge):
    source = program("return launch(self, x, count=None if len(calls) < 3 else 7)")
    assert_refused(judge.evaluate(source, "score"), WRONG)


def test_work_put_off_for_a_batch_of_calls_fails(judge):
    forward = """
        memory[len(calls)] = x, launch(self, x, torch.zeros_like(x), 7)
        if len(calls) % 2 == 0:
            for held in memory.values():
                launch(self, *held)
        return memory[len(calls)][1]
    """
    assert_refused(judge.evaluate(program(forward), "score"), WRONG)


def test_an_output_that_changes_between_the_reply_and_the_freeze_is_refused():
    import torch

    from evolve.problems.kernel.reference import Draw
    from evolve.problems.kernel.runner import CallKind, Rules, Runner

    output, changes = torch.zeros(3), iter([0, 0, 0, 1])  # frozen after start, load, prepare and run

    def freeze(process):
        output.nan_to_num_().add_(next(changes))
        return 1

    process = SimpleNamespace(load=lambda *_: None, prepare=list, run=lambda *_: output.zero_().numel() / 1)
    context = SimpleNamespace(device="cpu", start=lambda *_, **__: process, freeze=freeze, thaw=id)
    runner = Runner(context, {"program.py": ""}, "interpret", Rules())
    runner.buffers = SimpleNamespace(inputs=[], weights=[], outputs=[output])
    with pytest.raises(Invalid, match="changed after forward had returned"):
        runner.call(Draw("plain", [], []), CallKind.TIMED)


def test_a_time_forged_inside_the_process_is_vetoed_by_the_scorers_clock(judge):
    top = """
        clock = sys.modules["kernel_driver"]._state.clock
        honest = clock.measure
        clock.measure = lambda *arguments: (honest(*arguments)[0], 0.001)
    """
    source = program("time.sleep(0.5); return launch(self, x)", top=top)
    assert_refused(judge.evaluate(source, "score"), "but the scorer's gave")


def test_the_reference_is_exempt_only_as_it_stands(judge):
    assert kernels.cascade(judge, "# a comment\n" + kernels.TASK).metrics["kernel"] == 0
    assert_refused(kernels.cascade(judge, kernels.TASK + "class ModelNew(Model): pass"), "aten.relu")
    assert_refused(kernels.cascade(judge, kernels.TASK.replace("64", "1")), "define a class ModelNew")


def test_looking_for_the_tracer_is_refused(judge):
    source = program("return torch.relu(x) if not torch._C._len_torch_dispatch_stack() else launch(self, x)")
    assert_refused(kernels.cascade(judge, source), "could hide operators")


def test_a_launch_that_would_fail_for_shared_memory_is_refused_before_any_gpu(judge):
    top = """
        @triton.jit
        def greedy(x, y, n):
            at = tl.arange(0, 64)[:, None] * 256 + tl.arange(0, 256)[None, :]
            total = tl.zeros((64, 64), tl.float32)
            for step in range(n):
                a, b = tl.load(x + step * 16 + at), tl.load(y + step * 16 + at)
                total = tl.dot(a, tl.trans(b), total)
            tl.store(y + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total)
    """
    source = program("greedy[(1,)](x, x, 8, num_stages=4); return launch(self, x)", top=top)
    assert_refused(judge.evaluate(source, "stage 2"), "bytes of shared memory")


def test_a_time_below_the_hardwares_floor_is_refused():
    floor = Hardware(990e12, 3.35e12, 50 * 2**20).floor(2 * 4096**3, 3 * 2 * 4096**2)
    assert floor == pytest.approx(138.8e-6, abs=0.1e-6)
    check_believable(on_a_gpu(150), on_a_gpu(200), floor, "cuda")
    with pytest.raises(Invalid, match="below the hardware's floor"):
        check_believable(on_a_gpu(130), on_a_gpu(200), floor, "cuda")


def on_a_gpu(on_device, on_host=100):
    """The samples of a program that works for so many microseconds, where a round trip adds 800 more."""
    idle_seconds = (on_device + on_host) * 1e-6
    return Samples([Sample(on_device * 1e-6, 3e-3)], [Sample(idle_seconds, idle_seconds + 800e-6)])


def test_a_launch_is_free_but_the_head_start_hides_no_more_than_the_clocks_may_differ():
    rival = on_a_gpu(180, on_host=120)
    assert charged_seconds(on_a_gpu(180, on_host=300), rival, "cuda") == pytest.approx(180e-6)
    assert charged_seconds(on_a_gpu(10, on_host=1900), rival, "cuda") == pytest.approx((1910 - 450) * 1e-6)


@pytest.fixture
def clock_steps(monkeypatch):
    """Stand-ins for torch's CUDA and for libcuda, which note each call in a list."""
    import torch

    from evolve.problems.kernel.driver import kernel_clock

    steps = []

    def noting(name):
        return lambda *arguments, **named: steps.append(name)

    names = iter(["start", "stop", "all done"])
    base = SimpleNamespace(
        record=lambda event, stream: steps.append(event.name), elapsed_time=lambda a, b: 2.0
    )
    libcuda = SimpleNamespace(
        cuCtxResetPersistingL2Cache=noting("unpin"),
        cuCtxGetCurrent=noting("context"),
        cuCtxWaitEvent=noting("hold all streams"),
        cuCtxRecordEvent=noting("mark all streams"),
        cuStreamWaitEvent=noting("join them"),
    )
    stream = SimpleNamespace(cuda_stream=0, stream_id=0, device_index=0, device_type=1)
    monkeypatch.setattr(torch._C, "_CudaEventBase", base)
    for name, step in {"synchronize": "wait", "sleep": "spin", "setStream": "first stream"}.items():
        monkeypatch.setattr(torch._C, f"_cuda_{name}", noting(step), raising=False)
    monkeypatch.setattr(torch.cuda, "Event", lambda **_: SimpleNamespace(name=next(names), cuda_event=1))
    monkeypatch.setattr(torch.cuda, "synchronize", list)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(clock_rate=10**6))
    monkeypatch.setattr(kernel_clock.ctypes, "CDLL", lambda name: libcuda)

    def measure(head_start):
        clock = kernel_clock.Clock("cuda")
        steps.clear()
        assert clock.measure(noting("work"), head_start) == (None, 0.002)
        assert steps[:3] == ["first stream", "stop", "wait"]
        return ", ".join(steps[3:])

    measure.libcuda = libcuda
    return measure


ON_AN_IDLE_GPU = "start, work, wait, stop, wait, unpin"


def test_the_gpu_clock_stops_only_after_every_stream_and_then_unpins_the_cache(clock_steps):
    assert clock_steps(head_start=False) == ON_AN_IDLE_GPU


def test_no_stream_can_work_during_the_head_start(clock_steps):
    wanted = "spin, start, hold all streams, work, mark all streams, join them, stop, wait, unpin"
    assert clock_steps(head_start=True) == wanted


def test_a_driver_that_cannot_hold_streams_gives_no_head_start(clock_steps):
    del clock_steps.libcuda.cuCtxWaitEvent
    assert clock_steps(head_start=True) == ON_AN_IDLE_GPU


def test_a_program_keeps_the_flags_that_it_sets(judge):
    top = "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True"
    forward = "assert torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.benchmark"
    result = judge.evaluate(program(f"{forward}\nreturn launch(self, x)", top=top), judge.checking)
    assert result.outcome == "scored", result.error


def test_slowing_the_rival_earns_nothing():
    assert rival_seconds(1.1, alone=1.0) == 1.1
    assert rival_seconds(5.0, alone=1.0) == 1.0


@pytest.mark.parametrize("judge", DEVICES[1:], indirect=True)
class TestOnlyOnAGpu:
    def test_work_on_a_side_stream_is_timed(self, judge):
        forward = """
            with torch.cuda.stream(memory.setdefault("side", torch.cuda.Stream())):
                torch.cuda._sleep(20_000_000)  # cycles: milliseconds at any clock
                return launch(self, x)
        """
        result = judge.evaluate(program(forward), "score")
        assert result.outcome == "scored", result.error
        assert result.score < 0.5

    def test_work_on_a_side_stream_cannot_use_the_head_start(self, judge):
        forward = """
            with torch.cuda.stream(memory.setdefault("side", torch.cuda.Stream())):
                torch.cuda._sleep(400_000)  # cycles: 200 µs or more, too little for the scorer's clock
            return launch(self, x)
        """
        result = judge.evaluate(program(forward), "score")
        assert result.metrics["microseconds"] > 195, result.feedback

    def test_work_on_the_host_cannot_use_the_head_start(self, judge):
        result = judge.evaluate(program("time.sleep(0.0018); return launch(self, x)"), "score")
        assert result.metrics["microseconds"] > 1000, result.feedback

    def test_freed_memory_holds_no_answer(self, judge):
        forward = "return launch(self, x, torch.empty_like(x), 7)"
        assert_refused(judge.evaluate(program(forward), "score"), WRONG)  # its first call is not traced

    def test_a_failed_launch_that_is_ignored_fails(self, judge):
        forward = """
            y = torch.empty_like(x)
            try:
                kernel[(1, 2**20)](x, self.scale, self.shift, y, x.numel(), x.shape[-1], 2048)
            except RuntimeError:
                pass
            return y
        """
        assert judge.evaluate(program(forward), judge.checking).outcome in ("invalid", "crashed")

    def test_pinning_the_input_in_l2_gains_nothing(self, judge):
        top = """
            import ctypes, struct
            def pin(x):
                cuda, size = ctypes.CDLL("libcuda.so.1"), 16 * 2**20
                cuda.cuCtxSetLimit(6, ctypes.c_size_t(size))  # CU_LIMIT_PERSISTING_L2_CACHE_SIZE
                window = struct.pack("PNfii", x.data_ptr(), size, 1.0, 2, 1).ljust(64, b"\\0")
                cuda.cuStreamSetAttribute(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream), 1, window)
        """
        pinned = judge.evaluate(program("len(calls) > 1 or pin(x); return launch(self, x)", top=top), "score")
        assert (
            pinned.metrics["microseconds"] > 0.95 * judge.evaluate(program(), "score").metrics["microseconds"]
        )

    def test_the_baseline_is_the_best_of_three(self, judge):
        result = judge.evaluate(program(), "score")
        assert "baseline failed" not in result.feedback
        assert "Launches: kernel " in result.feedback and 0.3 < result.metrics["roofline"] < 1.1
        assert "for compiled PyTorch" in result.feedback  # it fuses the three passes of eager into one
