"""A small training script in the shape of modded-nanogpt's. The lines for evolve end in `# harness`."""

import copy
import itertools
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import evolve_harness as harness  # harness
import torch
import torch.distributed as dist
import torch.nn.functional as F
from matrix_kernels import orthogonalise
from torch import nn

rank = int(os.environ["RANK"])
world_size = int(os.environ["WORLD_SIZE"])
on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
dist.barrier()
if rank == 0:  # The log holds the code that made it.
    Path("logs").mkdir(exist_ok=True)
    Path("logs/code.txt").write_text(Path(sys.argv[0]).read_text())


# EVOLVE-BLOCK-START
@dataclass
class Hyperparameters:
    steps: int = 60
    tokens_per_rank: int = 256
    layers: int = 1
    width: int = 32
    heads: int = 2
    window: int = 32  # A token attends within its own document and its own stretch of this many tokens.
    bigram_buckets: int = 1024
    muon_rate: float = 0.02
    embedding_rate: float = 0.1
    head_rate: float = 0.01
    cooldown: float = 0.4


args = Hyperparameters()
VOCABULARY = harness.job.vocabulary  # harness
SEPARATOR = -1 if harness.job.separator is None else harness.job.separator  # harness


def norm(x):
    return F.rms_norm(x, x.shape[-1:])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(args.width, 3 * args.width, bias=False)
        self.mix = nn.Linear(args.width, args.width, bias=False)
        self.up = nn.Linear(args.width, 4 * args.width, bias=False)
        self.down = nn.Linear(4 * args.width, args.width, bias=False)
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.down.weight)

    def forward(self, x, mask):
        q, k, v = self.qkv(norm(x)).unflatten(-1, (3, args.heads, -1)).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(norm(q), norm(k), v, attn_mask=mask)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return x + self.down(F.relu(self.up(norm(x))).square())


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        padded = VOCABULARY + -VOCABULARY % 64
        self.embedding = nn.Embedding(padded, args.width)
        self.bigrams = nn.Embedding(args.bigram_buckets, args.width)
        self.positions = nn.Embedding(args.window, args.width)
        self.blocks = nn.ModuleList(Block() for _ in range(args.layers))
        self.head = nn.Linear(args.width, padded, bias=False)
        for table in (self.bigrams, self.positions, self.head):
            nn.init.zeros_(table.weight)

    def forward(self, sequence):
        """Return the features of each position in one flat sequence of packed documents."""
        previous = F.pad(sequence[:-1], (1, 0))
        pairs = (previous * VOCABULARY + sequence) % args.bigram_buckets
        padding = (0, -len(sequence) % args.window)
        tokens, pairs = (F.pad(part, padding).view(-1, args.window) for part in (sequence, pairs))
        documents = (tokens == SEPARATOR).cumsum(1)
        mask = (documents[:, :, None] == documents[:, None, :]).tril()[:, None]
        x = self.embedding(tokens) + self.bigrams(pairs) + self.positions.weight
        for block in self.blocks:
            x = block(x, mask)
        return norm(x).flatten(0, 1)[: len(sequence)]

    def logits(self, features):
        return 15 * torch.tanh(self.head(features).float() / 15)


class Optimiser:
    """Adam for the tables, and Muon for the matrices, each of which one rank updates for all."""

    def __init__(self, model):
        self.weights = list(model.parameters())
        self.momenta = {weight: torch.zeros_like(weight) for weight in model.blocks.parameters()}
        tables = [model.embedding.weight, model.bigrams.weight, model.positions.weight]
        self.adam = torch.optim.Adam([{"params": tables}, {"params": [model.head.weight]}], betas=(0.8, 0.95))

    @torch.no_grad()
    def step(self, scale):
        for work in [dist.all_reduce(weight.grad, async_op=True) for weight in self.weights]:
            work.wait()
        for group, rate in zip(self.adam.param_groups, (args.embedding_rate, args.head_rate), strict=True):
            group["lr"] = rate * scale
        self.adam.step()
        pending = []
        for number, (weight, momentum) in enumerate(self.momenta.items()):
            owner = number % world_size
            if owner == rank:
                momentum.lerp_(weight.grad, 0.05)
                weight.sub_(orthogonalise(weight.grad.lerp(momentum, 0.95)), alpha=args.muon_rate * scale)
            pending.append(dist.broadcast(weight, owner, async_op=True))
        for work in pending:
            work.wait()


def data_generator():
    """Yield this rank's inputs and targets for each step, going through the shards in order."""
    for shard in itertools.cycle(harness.shards()):  # harness
        step_tokens = world_size * args.tokens_per_rank
        for position in range(0, len(shard) - step_tokens, step_tokens):
            first = position + rank * args.tokens_per_rank
            tokens = torch.from_numpy(shard[first : first + args.tokens_per_rank + 1].astype("int64"))
            yield tokens[:-1].to(device), tokens[1:].to(device)


def train_step(optimiser, inputs, targets, scale):
    loss = F.cross_entropy(model.logits(compiled_model(inputs)), targets)
    loss.backward()
    optimiser.step(scale)
    model.zero_grad()
    return loss


def predict(rows):  # harness
    return torch.stack([compiled_model(row) for row in rows]), model.logits  # harness


model = GPT().to(device)
for parameter in model.parameters():
    dist.broadcast(parameter.detach(), 0)
compiled_model = torch.compile(model, dynamic=False) if on_gpu else model

if harness.job.trains:  # harness
    # Warm up the kernels, and then put the weights back.
    initial_state = copy.deepcopy(model.state_dict())
    train_step(Optimiser(model), *next(data_generator()), scale=1)
    model.load_state_dict(initial_state)

optimiser = Optimiser(model)
harness.start(model, predict)  # harness
started = time.perf_counter()
for step, (inputs, targets) in enumerate(data_generator()):
    # Training ends after its steps, or sooner if most of the time is used. The ranks must agree on that.
    share_of_time = (time.perf_counter() - started) / (0.8 * harness.job.seconds)  # harness
    progress = torch.tensor(max(step / args.steps, share_of_time), device=device)
    dist.all_reduce(progress, dist.ReduceOp.MAX)
    if progress >= 1:
        break
    loss = train_step(optimiser, inputs, targets, min(1, (1 - progress.item()) / args.cooldown))
    harness.report(loss, world_size * args.tokens_per_rank)  # harness
# EVOLVE-BLOCK-END
harness.finish()  # harness
dist.destroy_process_group()
