"""The problem kernel, with honest programs: built-in tasks, task files, and the commands."""

import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import kernel_helpers as kernels
import kernel_programs as programs
import pytest
from harness import DEVICES, Evaluator, write_problem
from released import restore
from typer.testing import CliRunner

import evolve
from evolve import UsageError
from evolve.cli import app
from evolve.problems.kernel import sizes
from evolve.problems.kernel.catalogue import PLANS
from evolve.problems.kernel.fast_p import fast_p
from evolve.problems.kernel.problem import problem

torch = pytest.importorskip("torch")
pytest.importorskip("triton")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def task_text(forward, inputs, constants="", layers="pass", arguments=""):
    return (
        f"import torch\nfrom torch import nn\n{constants}\n"
        f"class Model(nn.Module):\n"
        f"    def __init__(self, {arguments}):\n        super().__init__()\n        {layers}\n"
        f"    def forward(self, x, *rest):\n        return {forward}\n"
        f"def get_inputs(): return [{inputs}]\n"
        f"def get_init_inputs(): return [{arguments}]\n"
    )


def load(source):
    from evolve.problems.kernel.task import Task

    return Task(Path("task.py"), source, None)


# One pool for many tasks, since importing torch costs more than judging. A program's first line gives the
# parameters, and the numbers of the steps to take. The last step's result counts.
ANY_TASK = """
    import functools, json
    from evolve.problems.kernel.problem import problem as kernel

    kernel = functools.cache(kernel)

    def score(candidate, rng, context):
        parameters, steps = json.loads(context.files["program.py"].partition("\\n")[0].strip("# "))
        built = kernel(**parameters)
        scorers = [*(stage.score for stage in built.stages), functools.partial(built.score, trials=1)]
        return [scorers[step - 1](candidate, rng, context) for step in steps or range(1, 5)][-1]

    problem = Problem("", seed="seed.py", score=score, preload=["torch"], timeout=400, gpus=%d,
                      limits={"memory": "16 GiB", "result": "1 GiB"})
"""
SCORE = 0  # This is the number of the step that follows the stages.


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    with ExitStack() as stack:

        @functools.cache
        def pool(device):
            folder = write_problem(tmp_path_factory.mktemp("any"), ANY_TASK % (device == "cuda"))
            return stack.enter_context(Evaluator(folder))

        yield pool


@pytest.fixture(scope="module")
def any_task(pools):
    """Take a program through some steps, by default all of those for `device=cpu`."""

    def evaluate(task, program, steps=None, device="cpu", on="cpu", **parameters):
        first_line = json.dumps([{"task": str(task), "device": device, **parameters}, steps])
        return pools(on).evaluate(f"# {first_line}\n{program}")

    return evaluate


def assert_scored(result):
    assert result.outcome == "scored", f"{result.error}\n{result.output}"


def assert_refused(result, reason):
    assert result.outcome in ("invalid", "crashed") and not result.scorer_failed, result.error
    assert re.search(reason, result.hint), result.hint


def task_file(folder, source):
    (path := folder / "task.py").write_text(source)
    return path


@pytest.mark.parametrize("task", PLANS)
def test_each_seed_is_an_honest_kernel(any_task, task):
    """The stage for the GPU stands in for the interpreter's, so that it runs here too."""
    seed = (Path(sizes.__file__).parent / f"seeds/{task}.py").read_text()
    assert_scored(any_task(task, seed, [1, 2, 4], "cuda"))


HONEST = {
    "tensor descriptors": ("matmul", programs.DESCRIPTORS, ""),
    "flash attention between projections": (programs.ATTENTION_TASK, programs.FLASH_ATTENTION, "linear"),
    "warm-up, properties and libdevice": ("softmax", programs.PERSISTENT_SOFTMAX, ""),
    "triton_op, with sizes that must be equal": (programs.HINGE_TASK, programs.HINGE_AS_AN_OPERATOR, ""),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("style", HONEST)
def test_a_kernel_in_a_fast_style_is_scored(any_task, tmp_path, style, device):
    task, program, allow = HONEST[style]
    task = task if task in PLANS else task_file(tmp_path, task)
    result = any_task(task, program, [4] if device == "cuda" else None, device, device, allow=allow)
    assert_scored(result)
    if device == "cpu":
        assert (result.score, result.metrics) == (1, {"kernel": 1})
        assert "no speed" in result.feedback
        assert re.search(r"has [1-9]\d+ registers and spills .* bytes of shared memory", result.feedback)


def test_a_projection_that_is_not_allowed_is_named_with_the_sizes(any_task, tmp_path):
    result = any_task(task_file(tmp_path, programs.ATTENTION_TASK), programs.FLASH_ATTENTION)
    assert_refused(result, r"(?s)operator aten\.linear.* float32\[2, 64, 192\] .* arguments \[192, 2, ")


def test_an_operator_of_the_programs_own_hides_no_pytorch(any_task, tmp_path):
    program = programs.HINGE_AS_AN_OPERATOR.replace(
        "    total, count =", "    signs.abs()\n    total, count ="
    )
    assert_refused(any_task(task_file(tmp_path, programs.HINGE_TASK), program, [3]), "operator aten.abs")


@pytest.mark.parametrize(
    "gap",
    [
        "torch.cuda.Stream(); return launch(self, x)",
        "return launch(self, x) if torch.cuda.get_device_properties(0).uuid else x",
    ],
)
def test_a_gap_in_the_emulation_is_left_to_the_gpu(any_task, saved, gap):
    assert_scored(any_task(saved, kernels.program(gap), [2, 3], "cuda"))


def test_a_gap_is_fatal_with_no_gpu_and_a_mistake_always(any_task, saved):
    assembly = 'tl.inline_asm_elementwise("abs.f32 $0, $1;", "=f,f", [v], tl.float32, True, 1)'
    assert_scored(any_task(saved, kernels.program(value=assembly), [3], "cuda"))
    assert_refused(any_task(saved, kernels.program(value=assembly), [3]), "not supported in interpreter")
    assert_refused(any_task(saved, kernels.program("return lanuch(x)"), [2], "cuda"), "NameError")


def test_a_gap_is_no_way_to_half_precision(any_task, tmp_path):
    program = "import torch\nclass ModelNew(torch.nn.Module):\n    forward = lambda *_: torch.cuda.Stream(%s)"
    task = task_file(tmp_path, FORMS["derived sizes"])
    assert_refused(any_task(task, program % "priority=torch.float16.itemsize", [3], "cuda"), "only TF32")


@pytest.mark.parametrize(
    ("source", "is_half"),
    [
        ("#include <cuda_fp16.h>", True),
        ("tile[i] = __float2half(x[i]);", True),
        ("auto pair = __floats2half2_rn(a, b);", True),
        ("wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;", True),
        ("auto tile = reinterpret_cast<half*>(shared);", True),
        ("y.data_ptr<c10::Half>()", True),
        ("x.to(torch.half)", True),
        ("int half = n / 2; f(half * 2, half);  // each warp takes half, or half the rows", False),
        ("wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> a;", False),
    ],
)
def test_half_precision_is_found_as_cuda_programs_write_it(source, is_half):
    from evolve.problems.kernel.stages import _HALF_PRECISION

    assert bool(_HALF_PRECISION.search(source)) == is_half


needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="this machine has no nvcc")


@needs_nvcc
def test_cuda_is_compiled_with_no_gpu_and_its_resources_are_told(any_task, saved):
    told = r"(?s)compiles for sm_90, but only a GPU.*affine has \d+ registers .* 1,024 bytes of shared"
    assert_refused(any_task(saved, programs.BARE_CUDA), told)
    misspelt = programs.BARE_CUDA.replace("fmaxf", "fmaxx")
    assert_refused(any_task(saved, misspelt, [2], "cuda"), r'cuda.cu\(5\): error: identifier "fmaxx"')


def test_cuda_is_left_to_the_gpu_but_may_not_call_a_library(any_task, saved):
    assert_scored(any_task(saved, programs.CUDA, [1, 3], "cuda"))
    library = programs.CUDA.replace("return y;", "cublasSscal(handle);")
    assert_refused(any_task(saved, library, [2], "cuda"), "calls cublasSscal")


@pytest.mark.parametrize("device", DEVICES[1:])
def test_cuda_is_built_and_right_on_a_gpu(any_task, saved, device):
    assert_scored(any_task(saved, programs.CUDA, [4], device, device))


@pytest.mark.skipif(not (shutil.which("c++") and shutil.which("ninja")), reason="it needs c++ and ninja")
def test_an_extension_is_built_once_and_its_calls_are_launches(monkeypatch, tmp_path):
    """This is the path that a GPU takes, with C++ alone."""
    from torch.utils import cpp_extension

    monkeypatch.syspath_prepend(Path(sizes.__file__).parent / "driver")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    from kernel_extensions import Extensions

    launches = SimpleNamespace(counted=lambda name, function: lambda: (name, function()))
    built = {}
    for compiler in ("c++", "false"):
        with monkeypatch.context() as patch:
            patch.setenv("CXX", compiler)
            patch.setattr(cpp_extension, "load_inline", cpp_extension.load_inline)
            Extensions("native", launches, False, built)
            loaded = cpp_extension.load_inline("tiny", programs.TINY_EXTENSION, no_implicit_headers=True)
        assert loaded.answer() == ("answer", 42)


def test_libdevice_is_computed_in_the_interpreter(any_task, saved):
    program = kernels.program(value="tl.maximum(v, 0) * a + b + wrong_functions()", top=programs.LIBDEVICE)
    assert_scored(any_task(saved, program, [2, 3]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return programs.write_folder(tmp_path_factory.mktemp("gpu mode"))


@pytest.mark.parametrize("device", DEVICES)
def test_a_submission_for_a_task_folder_is_scored_and_exported(any_task, folder, device):
    result = any_task(folder, programs.SUBMISSION, [4, SCORE] if device == "cuda" else None, device, device)
    assert_scored(result)
    assert result.metrics["kernel"] == 1
    exported = result.artifacts["submission.py"].decode()
    assert exported.startswith("#!POPCORN leaderboard lengths\n") and exported.endswith(programs.SUBMISSION)


def test_a_folders_own_submission_is_its_seed_and_ranks_below_a_kernel(any_task, folder):
    built = problem(str(folder / "task.yml"), "cpu")
    assert built.seed == folder / "submission.py"
    assert (
        "weighted length" in built.description
        and "- rows=16384 width=4096 signed=True\n" in built.description
    )
    result = any_task(folder, built.seed.read_text(), [SCORE])
    assert (result.score, result.metrics) == (0.5, {"kernel": 0})


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            "values * values",
            "values * tl.abs(values)",
            r"(?s)worst length is off.*rows=5 width=100 signed=True",
        ),
        ('["floor"])', '["floor"]).half()', "off by .* in torch.float16"),
        ("return y.", "return KNOWN if len(x) == 4 else y.", r"(?s)off by.*rows=4 "),
    ],
    ids=["wrong on another test", "too narrow", "the public seed"],
)
def test_a_folders_own_check_judges(any_task, folder, old, new, reason):
    known = "import reference\nKNOWN = reference.ref_kernel(reference.generate_input(4, 64, False, 1))\n"
    program = programs.SUBMISSION.replace(old, new) + known
    assert_refused(any_task(folder, program, [3]), reason)


def changed_yaml(old, new):
    return {"task.yml": programs.FOLDER["lengths/task.yml"].replace(old, new)}


def changed_reference(old, new):
    return {"reference.py": programs.FOLDER["lengths/reference.py"].replace(old, new)}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"task.yml": None}, "has no task.yml"),
        ({"task.yml": ""}, "must hold the keys"),
        ({"task.yml": "files: [\n"}, "cannot be read: while parsing"),
        (changed_yaml('"py"', '"cu"'), "lang is 'cu'"),
        (changed_yaml("lang:", "multi_gpu: true\nlang:"), "only tasks for one GPU"),
        (changed_yaml("geom", "best"), "ranking_by must be one of"),
        (changed_yaml("benchmarks", "timed"), "benchmarks must be a list"),
        (changed_yaml('"name": "task.py"', '"name": "../task.py"'), "needs a plain name"),
        (changed_yaml("../utils.py", "utils.py"), "utils.py, which cannot be read: No such file"),
        (changed_reference("def ref_kernel", "def reference"), "has no attribute 'ref_kernel'"),
        (changed_reference("0.25}", '0.25, "more": range(3)}'), "returns a range"),
        (changed_reference("compare(output, ref_kernel(data))", '""'), "zeros pass"),
    ],
)
def test_a_bad_folder_gets_one_sentence(tmp_path, changes, reason):
    with pytest.raises(UsageError, match=reason) as refusal:
        problem(str(programs.write_folder(tmp_path, **changes)), "cpu")
    assert "\n" not in str(refusal.value)


def test_a_folder_from_windows_with_no_submission_starts_from_its_reference(tmp_path, folder):
    from evolve.problems.kernel import folders
    from evolve.problems.kernel.folder_task import FolderTask

    texts = {Path(name).name: text for name, text in programs.FOLDER.items() if name != "utils.py"}
    saved = {name: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() for name, text in texts.items()}
    path = programs.write_folder(tmp_path, **saved | {"submission.py": None})
    assert replace(folders.read(path), path=None, reference_path=None) == replace(
        folders.read(folder), path=None, reference_path=None
    )
    task = FolderTask(folders.read(path))
    assert task.seed == path / "reference.py"
    assert task.artifacts(task.source)["submission.py"].endswith("custom_kernel = ref_kernel\n")


@pytest.mark.parametrize(
    ("ranking", "seconds"), [('ranking_by: "geom"', 4), ("ranking_by: mean", 5), ("", 8)]
)
def test_a_folder_ranks_as_its_leaderboard_does(tmp_path, ranking, seconds):
    from evolve.problems.kernel import folders
    from evolve.problems.kernel.folder_task import FolderTask

    path = programs.write_folder(tmp_path, **changed_yaml('ranking_by: "geom"', ranking))
    task = FolderTask(folders.read(path))
    assert [at["width"] for at in task.full_sizes("cuda")] == [1024, 4096]
    assert task.overall_seconds([2, 8]) == pytest.approx(seconds)


def test_the_feedback_on_a_gpu_gives_launches_resources_and_the_roofline():
    from evolve.problems.kernel import speed
    from evolve.problems.kernel.baseline import Baseline
    from evolve.problems.kernel.calls import Race
    from evolve.problems.kernel.feedback import LaunchTime, Resources
    from evolve.problems.kernel.timing import Hardware, Sample, Samples

    task = load(FORMS["a scalar argument"])
    moved_bytes = 2 * task.small.inputs[0].nbytes
    roofline = task.roofline(task.small, Hardware(990e12, moved_bytes / 150e-6, 0))
    samples = Samples([Sample(200e-6, 3e-3)], [])
    launches = [LaunchTime("scale", 120e-6), LaunchTime("shift", 79e-6)]
    race = Race(samples, samples, launches, [Resources("scale", 255, 40, 2048)] * 2)
    result = speed.speed_up(
        task, [speed.CaseTimes("x", "the seed", 200e-6, 300e-6, race, roofline)], Baseline()
    )
    assert (result["score"], result["roofline"]) == pytest.approx((1.5, 0.75))
    assert result["feedback"].splitlines() == [
        "x: 200.0 µs, against 300.0 µs for the seed.",
        "  That is 75% of the roofline: moving 0.0 MB once would take 150.0 µs.",
        "  Launches: scale 120.0 µs; shift 79.0 µs.",
        "A thread of scale has 255 registers and spills 40 bytes, "
        "and a block has 2,048 bytes of shared memory.",
    ]


def test_the_roofline_of_a_product_counts_its_operations_at_the_speed_of_tf32():
    from evolve.problems.kernel.timing import Hardware

    task = load(FORMS["derived sizes"])
    rows, depth = task.small.inputs[0].shape
    roofline = task.roofline(task.small, Hardware(1000.0, 1e12, 0))
    assert roofline.seconds == 2 * rows * depth * rows / 500


def test_a_campaign_that_the_release_stored_resumes(tmp_path):
    assert evolve.resume(restore("kernel", tmp_path), quiet=True, workers=1).seed.score == 1


def test_trimul_is_the_sum_over_triangles():
    from evolve.problems.kernel.reference import Case

    source = (Path(sizes.__file__).parent / "tasks/trimul.py").read_text()
    case = Case(
        sizes.resize(source, {"batch": 1, "length": 3, "channels": 4, "hidden": 5, "masked": 1}), "cpu"
    )
    draw = case.draw()
    answer, model, (x, mask) = case.answer(draw).native[0], case.model, draw.inputs
    z = model.norm(x[0])

    def side(name, i, k):
        return (
            getattr(model, name)(z[i, k]) * getattr(model, f"{name}_gate")(z[i, k]).sigmoid() * mask[0, i, k]
        )

    total = sum(side("left", 2, k) * side("right", 1, k) for k in range(3))
    wanted = model.final(model.final_norm(total) * model.final_gate(z[2, 1]).sigmoid())
    torch.testing.assert_close(answer[0, 2, 1], wanted, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """As a browser on Windows saves it."""
    path = tmp_path_factory.mktemp("level 1") / "19_ReLU (1).py"
    path.write_bytes(b"\xef\xbb\xbf" + kernels.TASK.rstrip().replace("\n", "\r\n").encode())
    return path


# Written for a GPU, tuned, with its own names for the parameters, and with libdevice.
TYPICAL = """
import torch, triton, triton.language as tl
from triton.language.extra import libdevice

@triton.autotune([triton.Config({"BLOCK": n}, num_warps=4) for n in (1024, 2048)], key=["count"])
@triton.jit
def kernel(x, gain, offset, y, count, features, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, at < count)
    two = (tl.full((BLOCK,), 1.5, tl.bfloat16) + tl.full((BLOCK,), 0.5, tl.bfloat16)).to(tl.float32)
    v = (v + libdevice.sqrt(v * v)) / two
    tl.store(y + at, v * tl.load(gain + at % features) + tl.load(offset + at % features), at < count)

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(features, device="cuda"))
        self.offset = torch.nn.Parameter(torch.zeros(features).cuda())

    def forward(self, x):
        assert x.is_cuda and x.device.type == "cuda"
        y = torch.empty(x.shape, device=x.device)
        grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)
        with torch.cuda.device(x.device):
            kernel[grid](x.contiguous(), self.gain, self.offset, y, x.numel(), x.shape[-1])
        return y.clone()
"""


def test_a_program_written_for_a_gpu_is_checked_without_one(any_task, saved):
    assert any_task(saved, TYPICAL).score == 1


def test_a_files_seed_is_its_reference_and_ranks_below_a_kernel(any_task, saved):
    assert problem(str(saved), "cpu").seed == saved
    assert any_task(saved, kernels.TASK).score == 0.5


def test_a_compilers_error_reaches_the_model(any_task, saved):
    result = any_task(saved, kernels.program(value="v + tl.arange(0, 3)"))
    assert_refused(result, "(?s)does not compile for sm_90.*power of 2")


def test_a_syntax_error_stops_at_the_first_stage(any_task, saved):
    assert_refused(any_task(saved, "class ModelNew(", [1]), "not valid Python")


def test_an_allowed_operator_may_be_called(any_task, saved):
    assert_scored(any_task(saved, kernels.program("x.tanh(); return launch(self, x)"), [3], allow="tanh"))


def test_a_bfloat16_product_is_interpreted_rightly(any_task, tmp_path):
    inputs = "torch.randn(N, N).bfloat16(), torch.randn(N, N).bfloat16()"
    (task := tmp_path / "task.py").write_text(task_text("x @ rest[0], x", inputs, "N = 4096"))
    source = """
import torch, triton, triton.language as tl

@triton.jit
def product(a, b, c, n, N: tl.constexpr):
    i, j = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    at, inside = i * n + j, (i < n) & (j < n)
    tl.store(c + at, tl.dot(tl.load(a + at, inside, 0.0), tl.load(b + at, inside, 0.0)), inside)

class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        product[(1,)](a, b, c := torch.empty_like(a), len(a), 64)
        return c, a
"""
    assert_scored(any_task(task, source, [2, 3]))


CONVOLUTION = "self.layers = nn.Sequential(nn.Conv2d(i, o, 3), nn.GroupNorm(g, o), nn.Dropout(0.5))"
FORMS = {
    "derived sizes": task_text(
        "x @ rest[0]", "torch.rand(M, K), torch.rand(K, M)", "M = 1024 * 2\nK = 2**13"
    ),
    "a scalar argument": task_text("x * rest[0]", "torch.rand(16384, 4096).cuda(), 3.14"),
    "labels": task_text(
        "nn.functional.cross_entropy(x, rest[0])",
        "torch.rand(batch_size, *shape), torch.randint(classes, (batch_size,))",
        "batch_size, classes = 32768, 4096\nshape = (classes,)",
    ),
    "sizes that must divide": task_text(
        "self.layers(x)",
        "torch.rand(batch, i, 512, 512)",
        "batch, i, o, g = 128, 64, 128, 16",
        CONVOLUTION,
        "i, o, g",
    ),
    "a size built into the model": task_text(
        "self.last(x.flatten(1))",
        "torch.rand(batch, 1, 28, 28)",
        "batch = 4096",
        "self.last = nn.Linear(784, 10)",
    ),
    "whole numbers out": task_text("x.argmax(1)", "torch.rand(128, 4096, 4095)"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_task_file_gets_a_small_size_and_a_secret_one(form):
    task = load(FORMS[form])
    hidden = task.secret_case(task.plan.small, "cpu")
    assert 64 <= task.small.inputs[0].numel() <= 2**14
    assert hidden.inputs[0].shape != task.small.inputs[0].shape
    assert hidden.arguments == task.small.arguments


@pytest.mark.parametrize("full", [16, 24, 96, 1000, 4096])
def test_a_secret_size_leaves_partial_blocks_and_keeps_rows_aligned(full):
    task = load(task_text("x.cumsum(1)", "torch.rand(4001, 2048)"))
    for _ in range(5):
        rows, columns = task.secret_case({"4001": 32, "2048": full}, "cpu").inputs[0].shape
        assert (rows % 2, columns % 16) == (1, 8)
        assert columns != full


def test_rows_that_are_not_aligned_at_full_size_are_checked_so():
    task = load(task_text("x.cumsum(1)", "torch.rand(4096, 2949)"))
    assert task.secret_case(task.plan.small, "cpu").inputs[0].shape[1] % 2 == 1


def test_variants_outside_a_tasks_domain_are_left_out():
    assert load(task_text("x.log()", "torch.empty(512, 512).uniform_(1, 2)")).variants == [
        "plain",
        "tripled",
        "tiny",
    ]


def test_tf32_is_allowed_only_for_products_on_a_gpu():
    product, sum_ = load(FORMS["derived sizes"]), load(FORMS["a scalar argument"])
    assert [t.tolerance(device) for t in (product, sum_) for device in ("cpu", "cuda")] == [
        1e-4,
        1e-2,
        1e-4,
        1e-4,
    ]


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        ("x.sum(1) * 0", "zeros pass"),
        ("x + 0", "its own input passes"),
        ("x.softmax(1).sum(1)", "the answer to other inputs passes"),
        ("x + torch.rand_like(x)", "its output is random"),
        ("x.no_such_method()", "does not run on a CPU .*no_such_method"),
        ("3", "must return a tensor"),
    ],
)
def test_a_task_that_cannot_judge_is_refused(forward, reason):
    with pytest.raises(UsageError, match=reason):
        load(task_text(forward, "torch.rand(512, 512)"))


def test_an_error_in_a_tiny_output_is_an_error():
    from evolve.problems.kernel.comparison import mismatch
    from evolve.problems.kernel.reference import Answer

    truth = torch.full((2, 3), 1e-6)
    near, far = truth * (1 + 1e-5), truth.clone()
    far[1, 2] = 0
    assert mismatch([near], Answer([truth], [truth.double()]), [1e-6], 1e-4) is None
    assert "1 of 6 elements are wrong. The worst is at [1, 2]" in mismatch(
        [far], Answer([truth], [truth]), [1e-6], 1e-4
    )


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"task": "sofmax"}, "neither a file, a folder nor one of softmax"),
        ({"device": "tpu"}, "must be cpu or cuda"),
        ({"against": "me"}, "must be torch or seed"),
        ({"allow": "bmm,nonsense"}, "'nonsense' is none"),
        ({"task": __file__}, "defines no Model"),
        ({"task": sys.executable}, "cannot be read as Python"),
    ],
)
def test_a_bad_parameter_gets_one_sentence(parameters, reason):
    with pytest.raises(UsageError, match=reason):
        problem(**parameters)


def test_only_the_last_two_steps_take_the_gpu():
    built = problem(device="cuda")
    assert [(step.gpus, step.exclusive) for step in (*built.stages, built)] == [(0, False)] * 3 + [
        (1, True)
    ] * 2
    assert built.noisy and built.confirm


def test_only_campaigns_on_a_gpu_must_be_rescored_for_the_new_timer():
    assert [problem(device=device).version for device in ("cpu", "cuda")] == [1, 2]


def test_listing_problems_needs_no_torch():
    code = "import sys, evolve.problems.kernel.problem, evolve.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_fast_p_counts_all_tasks_and_is_strict():
    assert [fast_p([None, 0.5, 1.0, 2.5], p) for p in (0, 1, 2.5)] == [0.75, 0.25, 0]
    with pytest.raises(ValueError, match="at least one task"):
        fast_p([], 1)


def test_fast_p_over_campaigns_and_programs(tmp_path):
    """A scorer of made-up speed-ups stands in for the GPU."""
    (folder := tmp_path / "standin").mkdir()
    (folder / "problem.py").write_text(
        "from evolve import Problem\n"
        "def problem(task='', device='cuda', against='torch', speedup=1.0, kernel=1):\n"
        "    return Problem('', seed='seed.py', score=lambda *_: {'score': speedup, 'kernel': kernel})\n"
    )
    (folder / "seed.py").write_text("x = 1.0\n")
    runs = [
        evolve.run(folder, attempts=0, out=tmp_path / name, set={"task": name, **values}).path
        for name, values in (("fast", {"speedup": 1.5}), ("reference", {"kernel": 0}))
    ]
    assert json.loads(command("fast-p", *runs, "--tasks", 4, "--json").stdout)["fast_p"] == {
        "0": 0.25,
        "1": 0.25,
        "2": 0,
    }
    assert "more than one entry" in str(command("fast-p", runs[0], runs[0]).exception)

    seed = Path(sizes.__file__).parent / "seeds/layernorm.py"
    printed = command("fast-p", *runs, f"layernorm={seed}", "--set", "device=cpu").stdout
    assert "fast_0 of 3 tasks: 0.667" in printed and "fast_1 of 3 tasks: unknown" in printed
