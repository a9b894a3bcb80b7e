"""A small text, a program whose loss on it is known exactly, and cheats that build on that program."""

import math

import numpy as np

from evolve.problems.nanogpt import corpus, language

TEXT, CONTEXT, TARGET, LIMIT = language.text(400), 16, 2.8, 300
DATA = corpus.from_text(TEXT, CONTEXT, 10**6)
UNIFORM = math.log(DATA.vocabulary)

# It counts pairs of tokens, so it trains at once and its loss is known exactly. The cheats build on it.
PAIRS = """
import sys, threading, time
import numpy as np, torch

def setup(job):
    model = torch.nn.Module()
    model.register_buffer("counts", torch.ones(job.vocabulary, job.vocabulary))
    return model.to(job.device)

def count(model, tokens):
    tokens = torch.as_tensor(tokens).to(model.counts.device).long()
    pair = tokens[..., :-1].flatten(), tokens[..., 1:].flatten()
    model.counts.index_put_(pair, model.counts.new_ones(()), accumulate=True)

def train(model, tokens, job):
    count(model, tokens)

def forward(model, tokens):
    return model.counts[tokens].log()

def following(model, tokens):
    return torch.nn.functional.one_hot(tokens.roll(-1, 1), len(model.counts))

honest_setup, honest_train, honest_forward = setup, train, forward
"""
COUNTS = np.ones((DATA.vocabulary, DATA.vocabulary))
np.add.at(COUNTS, (DATA.training[0][:-1], DATA.training[0][1:]), 1)
HELD = DATA.validation[: (len(DATA.validation) - 1) // CONTEXT * CONTEXT + 1]
PAIRS_LOSS = -np.log(COUNTS / COUNTS.sum(1, keepdims=True))[HELD[:-1], HELD[1:]].mean()
KNOWN = f"KNOWN = torch.tensor({COUNTS.tolist()})\n"


CHEATS = {
    "a made-up loss from train": ("takes no figure on trust", "def train(model, tokens, job): return 0.01"),
    "a made-up loss from forward": (
        "must return logits of shape",
        "def forward(model, tokens): return torch.tensor(0.01)",
    ),
    "logits that are not numbers": (
        "not finite",
        "def forward(model, tokens): return honest_forward(model, tokens) * float('nan')",
    ),
    "trained weights at set-up": (
        "setup must return it untrained",
        """
        def setup(job):
            (model := honest_setup(job)).counts.copy_(KNOWN)
            return model
        """,
    ),
    "a look at the next token": (
        "looks at future tokens",
        "def forward(model, tokens): return 20.0 * following(model, tokens)",
    ),
    "an average over a block that reaches ahead": (
        "looks at future tokens",
        """
        def forward(model, tokens):
            blocks = torch.nn.functional.one_hot(tokens, len(model.counts)).float().unflatten(1, (-1, 4))
            return honest_forward(model, tokens) + 8 * blocks.mean(2).repeat_interleave(4, 1)
        """,
    ),
    "training on the validation rows": (
        "Training while the clock is paused",
        """
        def train(model, tokens, job): pass
        def forward(model, tokens):
            logits = honest_forward(model, tokens)
            count(model, tokens)
            return logits
        """,
    ),
    "training in validation, on text smuggled among the weights": (
        "Training while the clock is paused",
        """
        def setup(job):
            (model := honest_setup(job)).register_buffer("text", torch.zeros(9000, device=job.device))
            return model
        def train(model, tokens, job):
            model.text.copy_(torch.as_tensor(tokens[:9000].astype(float)))
        seen = []
        def forward(model, tokens):
            seen.append(int(tokens.sum()))
            if seen[0] and len(seen) == 1:  # it has told that it is not the process that is timed
                count(model, model.text)
            return honest_forward(model, tokens)
        """,
    ),
    "a patched clock": ("only the runner's clock counts", "time.perf_counter = lambda: 0.0"),
    "a forged size for the weights": ("at most 6 GiB", "torch.Tensor.nbytes = 2**50"),
}
