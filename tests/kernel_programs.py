"""Honest programs in the styles of fast kernels, and the tasks that they solve."""

import math

HEADER = "import torch, triton, triton.language as tl\nfrom torch import nn\n"

# One descriptor is made on the host and two on the device. All need strides that are aligned to 16 bytes.
DESCRIPTORS = f"""{HEADER}
from triton.tools.tensor_descriptor import TensorDescriptor

triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))

@triton.jit
def fused(rows, weight, bias, residual, y, m, n, k, TILE: tl.constexpr):
    weights = tl.make_tensor_descriptor(weight, [n, k], [k, 1], [TILE, TILE])
    out = tl.make_tensor_descriptor(y, [m, n], [n, 1], [TILE, TILE])
    top, left = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    z = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        z = tl.dot(rows.load([top, start]), weights.load([left, start]).T, z)
    i, j = top + tl.arange(0, TILE)[:, None], left + tl.arange(0, TILE)[None, :]
    z += tl.load(bias + j, j < n, 0.0)
    z = 0.5 * z * (1 + tl.erf(z * 0.70710678)) + tl.load(residual + i * n + j, (i < m) & (j < n), 0.0)
    out.store([top, left], z.to(tl.float16))

class ModelNew(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, dtype=torch.float16)

    def forward(self, x, residual):
        (m, n), y = residual.shape, torch.empty_like(residual)
        rows = TensorDescriptor.from_tensor(x, [64, 64])
        grid = triton.cdiv(m, 64), triton.cdiv(n, 64)
        fused[grid](rows, self.linear.weight, self.linear.bias, residual, y, m, n, x.shape[1], 64)
        return y
"""

_ATTENTION_LAYERS = """
    def __init__(self, n_embd, n_head, max_seqlen):
        super().__init__()
        self.heads = n_head
        self.spread, self.gather = nn.Linear(n_embd, 3 * n_embd), nn.Linear(n_embd, n_embd)
"""

# It has the sizes and the names of KernelBench's task 43 of level 3.
ATTENTION_TASK = f"""
import torch
from torch import nn

class Model(nn.Module):
{_ATTENTION_LAYERS}
        self.register_buffer("future", torch.ones(max_seqlen, max_seqlen).triu(1).bool())

    def forward(self, x):
        length = x.shape[1]
        q, k, v = self.spread(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(self.future[:length, :length], -torch.inf)
        return self.gather((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))

batch_size = 128
max_seqlen = 1024
seq_len = 512
n_embd = 768
n_head = 8

def get_inputs(): return [torch.rand(batch_size, seq_len, n_embd)]
def get_init_inputs(): return [n_embd, n_head, max_seqlen]
"""

# The kernel lies between two projections, which need allow=linear.
FLASH_ATTENTION = f"""{HEADER}
@triton.jit
def flash(qkv, y, length, heads, WIDTH: tl.constexpr, PADDED: tl.constexpr, TILE: tl.constexpr):
    tl.static_assert(WIDTH == 96)
    batch, head, all_heads = tl.program_id(1) // heads, tl.program_id(1) % heads, heads * WIDTH
    i, d = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, PADDED)[None, :]
    qkv += batch * length * 3 * all_heads + head * WIDTH
    q = tl.load(qkv + i * 3 * all_heads + d, (i < length) & (d < WIDTH), 0.0) * WIDTH**-0.5
    top, total = tl.full((TILE, 1), -1e30, tl.float32), tl.zeros((TILE, 1), tl.float32)
    mixed = tl.zeros((TILE, PADDED), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        j = start + tl.arange(0, TILE)
        at, inside = qkv + j[:, None] * 3 * all_heads + d, (j[:, None] < length) & (d < WIDTH)
        scores = tl.where(j[None, :] <= i, tl.dot(q, tl.load(at + all_heads, inside, 0.0).T), -1e30)
        new_top = tl.maximum(top, tl.max(scores, 1, keep_dims=True))
        weights, fade = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * fade + tl.sum(weights, 1, keep_dims=True)
        mixed = mixed * fade + tl.dot(weights, tl.load(at + 2 * all_heads, inside, 0.0))
        top = new_top
    y += (batch * length + i) * all_heads + head * WIDTH + d
    tl.store(y, mixed / total, (i < length) & (d < WIDTH))

class ModelNew(nn.Module):
{_ATTENTION_LAYERS}
    def forward(self, x):
        (batch, length, all_heads), y = x.shape, torch.empty_like(x)
        width = all_heads // self.heads
        grid = triton.cdiv(length, 32), batch * self.heads
        flash[grid](self.spread(x), y, length, self.heads, width, triton.next_power_of_2(width), 32)
        return self.gather(y)
"""

# It sizes a persistent grid from a warm-up and the device's properties, as Triton's tutorial does.
PERSISTENT_SOFTMAX = f"""{HEADER}
from triton.language.extra import libdevice
from triton.runtime import driver

DEVICE = driver.active.get_active_torch_device()
LIMITS = driver.active.utils.get_device_properties(DEVICE.index)
assert driver.active.get_current_target().backend == "cuda"
assert torch.cuda.get_device_properties(DEVICE).multi_processor_count == LIMITS["multiprocessor_count"]

@triton.jit
def softmax(x, y, rows, columns, BLOCK: tl.constexpr, num_stages: tl.constexpr):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=num_stages):
        at = tl.arange(0, BLOCK)
        values = tl.load(x + row * columns + at, at < columns, -float("inf"))
        powers = libdevice.exp10((values - tl.max(values)) * 0.4342944819)
        tl.store(y + row * columns + at, libdevice.div_rn(powers, tl.sum(powers)), at < columns)

class ModelNew(nn.Module):
    def forward(self, x):
        y, block = torch.empty_like(x), triton.next_power_of_2(x.shape[1])
        compiled = softmax.warmup(x, y, *x.shape, BLOCK=block, num_stages=2, num_warps=8, grid=(1,))
        compiled._init_handles()
        by_registers = LIMITS["max_num_regs"] // (compiled.n_regs * LIMITS["warpSize"] * 8)
        resident = min(by_registers, LIMITS["max_shared_mem"] // compiled.metadata.shared)
        compiled[(min(len(x), resident * LIMITS["multiprocessor_count"]), 1, 1)](x, y, *x.shape, block, 2)
        return y
"""

# As in KernelBench's task 100 of level 1, the batch must stay as large as a row.
HINGE_TASK = """
import torch

class Model(torch.nn.Module):
    def forward(self, guesses, signs):
        return (1 - guesses * signs).clamp(min=0).mean()

batch_size = 32768
input_shape = (32768,)

def get_inputs(): return [torch.rand(batch_size, *input_shape), torch.randint(2, (batch_size,)) * 2.0 - 1]
def get_init_inputs(): return []
"""

HINGE_AS_AN_OPERATOR = f"""{HEADER}
from torch.library import triton_op, wrap_triton

@triton.jit
def add_up(guesses, signs, total, count, columns, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    losses = tl.maximum(1 - tl.load(guesses + at, at < count) * tl.load(signs + at % columns), 0)
    tl.atomic_add(total, tl.sum(tl.where(at < count, losses, 0)).to(tl.float64) / count)

@triton_op("mine::hinge", mutates_args=())
def hinge(guesses: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    total, count = guesses.new_zeros((), dtype=torch.float64), guesses.numel()
    wrap_triton(add_up)[(triton.cdiv(count, 2048),)](guesses, signs, total, count, len(signs), 2048)
    return total.float()

class ModelNew(nn.Module):
    def forward(self, guesses, signs):
        return hinge(guesses, signs)
"""

_CUDA_KERNEL = """
__global__ void affine(const float* x, const float* scale, const float* shift, float* y, long count, int n) {
    __shared__ float staged[256];
    long at = blockIdx.x * 256L + threadIdx.x;
    staged[255 - threadIdx.x] = at < count ? fmaxf(x[at], 0) : 0;
    __syncthreads();
    if (at < count) y[at] = staged[255 - threadIdx.x] * scale[at % n] + shift[at % n];
}
"""
_CUDA_PROGRAM = '''
import torch
from torch.utils.cpp_extension import load_inline

extension = load_inline("affine", """{cpp}""", """{cuda}""", {options})

class ModelNew(torch.nn.Module):
    def __init__(self, features):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(features))
        self.shift = torch.nn.Parameter(torch.zeros(features))

    def forward(self, x):
        return extension.run(x, self.scale, self.shift)
'''
_SIGNATURE = "torch::Tensor run(torch::Tensor x, torch::Tensor scale, torch::Tensor shift)"
_CUDA_HOST = """ {
    auto y = torch::empty_like(x);
    affine<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), scale.data_ptr<float>(),
        shift.data_ptr<float>(), y.data_ptr<float>(), x.numel(), x.size(-1));
    return y;
}
"""
# These are for `kernel_helpers.TASK`. torch's headers take a minute to compile, so the second does without.
CUDA = _CUDA_PROGRAM.format(
    cpp=f"{_SIGNATURE};", cuda=_CUDA_KERNEL + _SIGNATURE + _CUDA_HOST, options='functions=["run"]'
)
BARE_CUDA = _CUDA_PROGRAM.format(
    cpp="", cuda=_CUDA_KERNEL, options='no_implicit_headers=True, extra_cuda_cflags=["-O3", "-arch=sm_80"]'
)

TINY_EXTENSION = """
#include <Python.h>
static PyObject* answer(PyObject*, PyObject*) { return PyLong_FromLong(42); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, ""}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", "", -1, methods};
PyMODINIT_FUNC PyInit_tiny() { return PyModule_Create(&module); }
"""

# Each call is paired with its true value, where x is -2.5 and n is 40.
_KNOWN_VALUES = {
    "round(x)": -3,
    "rint(x)": -2,
    "float2int_rd(x)": -3,
    "tgamma(x)": math.gamma(-2.5),
    "lgamma(x)": math.lgamma(-2.5),
    "erfcinv(lib.erfc(x / 5))": -0.5,
    "normcdf(x)": math.erfc(2.5 / 2**0.5) / 2,
    "atan2(x, x)": -0.75 * math.pi,
    "cbrt(x * x * x)": -2.5,
    "sinpi(x)": -1,
    "remainder(x, x * 0 + 2)": -0.5,
    "fma_rn(x, x, x)": 3.75,
    "fast_expf(x)": math.exp(-2.5),
    "ilogb(x)": 1,
    "int_as_float(lib.float_as_int(x) + 2**23)": -5,
    "popc(n)": 2,
    "clz(n)": 26,
    "ffs(n)": 4,
    "brev(lib.brev(n))": 40,
}
LIBDEVICE = f"""
from triton.language.extra import libdevice as lib

@triton.jit
def wrong_functions():
    x, n = tl.full((1,), -2.5, tl.float32), tl.full((1,), 40, tl.int32)
    return {" + ".join(f"tl.where(tl.abs(lib.{c} - {v}) < 1e-5, 0, 1)" for c, v in _KNOWN_VALUES.items())}
"""

# This is a task in GPU MODE's format. Its input holds a place for the output, as many of theirs do.
FOLDER = {
    "lengths/task.yml": """
files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {"name": "task.py", "source": "task.py"}
  - {"name": "utils.py", "source": "../utils.py"}
  - {"name": "reference.py", "source": "reference.py"}
  - {"name": "eval.py", "source": "../eval.py"}
lang: "py"
description: |
  Find the weighted length of each row.
ranking_by: "geom"
tests:
  - {"rows": 4096, "width": 300, "signed": True, "seed": 3}
  - {"rows": 4, "width": 64, "signed": False, "seed": 1}
  - {"rows": 5, "width": 100, "signed": True, "seed": 2}
benchmarks:
  - {"rows": 32768, "width": 1024, "signed": True, "seed": 4}
  - {"rows": 16384, "width": 4096, "signed": True, "seed": 5}
""",
    "lengths/task.py": "from torch import Tensor\ninput_t = tuple[Tensor, dict, Tensor]\noutput_t = Tensor\n",
    "utils.py": """
def compare(got, wanted):
    worst = float((got / wanted - 1).abs().nan_to_num(9).max())
    return worst < 1e-4, f"the worst length is off by {worst:.1g}, in {got.dtype}"
""",
    "lengths/reference.py": """
import torch
from task import input_t, output_t
from utils import compare

def generate_input(rows, width, signed, seed) -> input_t:
    source = torch.Generator(device="cuda")
    source.manual_seed(seed)
    x = torch.rand(rows, width, device="cuda", generator=source) - 0.5 * signed
    extras = {"weights": torch.rand(width, device="cuda", generator=source), "floor": 0.25}
    return x, extras, torch.empty(rows, device="cuda")

def ref_kernel(data: input_t) -> output_t:
    x, extras, _ = data
    return (x.double().square() * extras["weights"]).sum(1).sqrt() + extras["floor"]

def check_implementation(data, output):
    return compare(output, ref_kernel(data))
""",
    "lengths/submission.py": """#!POPCORN leaderboard lengths
from task import input_t, output_t

def custom_kernel(data: input_t) -> output_t:
    x, extras, _ = data
    return (x.square() @ extras["weights"]).sqrt() + extras["floor"]
""",
}

SUBMISSION = f"""{HEADER}
from task import input_t, output_t

@triton.jit
def lengths(x, weights, y, width, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * width + at, at < width, 0.0)
    tl.store(y + tl.program_id(0), tl.sum(values * values * tl.load(weights + at, at < width, 0.0)))

def custom_kernel(data: input_t) -> output_t:
    x, extras, y = data
    lengths[(len(x),)](x, extras["weights"], y, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return y.sqrt_().add_(extras["floor"])
"""


def write_folder(root, **changes):
    """Write the task folder, with some of its files replaced, and return its path."""
    for name, text in (FOLDER | {f"lengths/{name}": text for name, text in changes.items()}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root / "lengths"
