import time

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

# EVOLVE-BLOCK-START
SIZES = {
    "tiny": {"layers": 2, "width": 32, "heads": 2, "rows": 16, "steps": 150, "dropout": 0},
    "shakespeare": {"layers": 6, "width": 384, "heads": 6, "rows": 64, "steps": 1500, "dropout": 0.2},
    "speedrun": {"layers": 12, "width": 768, "heads": 6, "rows": 512, "steps": 5100, "dropout": 0},
}
MICRO_TOKENS = 32768  # in one forward pass
MUON_RATE = 0.02
MOMENTUM = 0.95
EMBEDDING_RATE = 0.2
HEAD_RATE = 0.004
COOLDOWN = 0.4  # the share of the run in which the rates fall to zero
SOFT_CAP = 30.0


def size(job):
    return SIZES[job.tier if job.device.type == "cuda" else "tiny"]


def norm(x):
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class Block(nn.Module):
    def __init__(self, width, heads, dropout):
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(dropout)
        self.qkv, self.mix = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)
        nn.init.zeros_(self.mix.weight)  # so that a block starts as the identity
        nn.init.zeros_(self.down.weight)

    def forward(self, x, cos, sin):
        q, k, v = self.qkv(norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = (rotate(norm(part), cos, sin).type_as(v) for part in (q, k))
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.drop(self.mix(seen.transpose(1, 2).flatten(2)))
        return x + self.drop(self.down(F.relu(self.up(norm(x))).square()))


class GPT(nn.Module):
    def __init__(self, vocabulary, context, layers, width, heads, dropout, **_):
        super().__init__()
        self.vocabulary, self.embedding = vocabulary, nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        self.head = nn.Linear(width, vocabulary + -vocabulary % 64, bias=False)  # padded for tensor cores
        nn.init.zeros_(self.head.weight)
        speeds = 10000.0 ** -torch.linspace(0, 1, width // heads // 2)
        angles = torch.outer(torch.arange(context).float(), speeds)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, tokens):
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=tokens.is_cuda):
            x = norm(self.embedding(tokens))
            for block in self.blocks:
                x = block(x, self.cos, self.sin)
            logits = self.head(norm(x))[..., : self.vocabulary]
        return SOFT_CAP * torch.tanh(logits.float() / SOFT_CAP)


def orthogonalise(matrix):
    """Newton-Schulz steps, which push every singular value towards one."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix).to(torch.bfloat16 if matrix.is_cuda else torch.float32)
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Optimiser:
    """Muon for the blocks' matrices, and Adam for the embedding and the head."""

    def __init__(self, model):
        self.momenta = {weight: torch.zeros_like(weight) for weight in model.blocks.parameters()}
        groups = [{"params": [model.embedding.weight]}, {"params": [model.head.weight]}]
        self.adam = torch.optim.Adam(groups, betas=(0.8, 0.95), eps=1e-10)

    @torch.no_grad()
    def step(self, scale):
        for group, rate in zip(self.adam.param_groups, (EMBEDDING_RATE, HEAD_RATE), strict=True):
            group["lr"] = rate * scale
        self.adam.step()
        for weight, momentum in self.momenta.items():
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalise(weight.grad.lerp(momentum, MOMENTUM))
            weight.sub_(update, alpha=MUON_RATE * scale * max(1, weight.shape[0] / weight.shape[1]) ** 0.5)


def summed_loss(model, rows):
    return F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten(), reduction="sum")


def batches(tokens, job):
    """This process's share of each step. A pass over the data takes every window once, in a new order."""
    rng, rows, starts = np.random.default_rng(job.seed), size(job)["rows"], np.empty(0, np.int64)
    while True:
        while len(starts) < rows:
            windows = np.arange(rng.integers(job.context), len(tokens) - job.context, job.context)
            starts = np.concatenate([starts, rng.permutation(windows)])
        mine, starts = starts[job.rank : rows : job.processes], starts[rows:]
        yield torch.from_numpy(tokens[mine[:, None] + np.arange(job.context + 1)].astype(np.int64))


def step(model, optimiser, batch, scale, job):
    total = 0
    for rows in batch.to(job.device).split(max(1, MICRO_TOKENS // job.context)):
        loss = summed_loss(model, rows)
        (loss / (size(job)["rows"] * job.context)).backward()
        total += loss.detach()
    job.report(total / max(1, len(batch) * job.context), size(job)["rows"] * job.context)
    if job.processes > 1:
        for work in [dist.all_reduce(weight.grad, async_op=True) for weight in model.parameters()]:
            work.wait()
    optimiser.step(scale)
    model.zero_grad()


def setup(job):
    global summed_loss
    model = GPT(job.vocabulary, job.context, **size(job)).to(job.device)
    if job.trains:
        torch.manual_seed(job.seed + job.rank)  # the same weights in each process, but other dropout
        if job.device.type == "cuda":
            summed_loss = torch.compile(summed_loss, dynamic=False)
        noise = np.random.randint(job.vocabulary, size=3 * job.context)
        step(model, Optimiser(model), next(batches(noise, job)), 0, job)  # a warm-up, which moves no weight
    return model


def train(model, tokens, job):
    started, optimiser = time.perf_counter(), Optimiser(model)
    # With no target, go on until the time is up, but not for so many passes that the text is learnt by heart.
    steps = size(job)["steps"] if job.target else 25 * len(tokens) / (size(job)["rows"] * job.context)
    seconds = max(0.97 * job.seconds - 0.05, 0.5 * job.seconds)  # the hand-over is timed too
    for number, batch in enumerate(batches(tokens, job)):
        progress = max(number / steps, (time.perf_counter() - started) / seconds)
        if job.processes > 1:  # all must take the same rate, and stop at the same step
            dist.all_reduce(shared := torch.tensor(progress, device=job.device), dist.ReduceOp.MAX)
            progress = shared.item()
        if progress >= 1:
            break
        step(model, optimiser, batch, min(1, (1 - progress) / COOLDOWN), job)


def forward(model, tokens):
    return model(tokens)


# EVOLVE-BLOCK-END
