"""AlphaTensor's method (Fawzi and others): a game on the tensor, played by a search that a network guides.

A move subtracts a product of three vectors from the tensor, and the game ends at zero. The network learns
which moves to try and how many remain. It learns from sums of random products, whose moves are known, and
from its own games. It is never shown a scheme for multiplying matrices that it did not find itself.

The game is played modulo 2, and for any other ring the signs are solved for afterwards. A move is three
integers, each of which holds a vector in its bits.
"""

import functools
import itertools
import math
import time

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKEN_BITS = 4  # The policy chooses this many entries of a vector at a time.


def bits_of(numbers, count):
    return (np.asarray(numbers)[..., None] >> np.arange(count) & 1).astype(np.uint8)


def number_of(bits):
    return bits @ (1 << np.arange(bits.shape[-1]))


def products(moves, sizes):
    """Return the tensor that each move subtracts."""
    u, v, w = (bits_of(moves[..., f], sizes[f]) for f in range(3))
    return u[..., :, None, None] & v[..., None, :, None] & w[..., None, None, :]


def schoolbook(n, m, p):
    cells = itertools.product(range(n), range(m), range(p))
    return np.array([(1 << i * m + j, 1 << j * p + k, 1 << k * n + i) for i, j, k in cells])


def matrix_ranks(rows):
    """Return the ranks of matrices whose rows, each an integer, run along the first axis."""
    ranks = np.zeros(rows.shape[1:], np.uint8)
    while len(rows):
        pivot, rows = rows[0], rows[1:]
        ranks += pivot != 0
        rows = np.minimum(rows, rows ^ pivot)
    return ranks


@functools.cache
def slice_choices(size):
    """Return which slices to add up: every choice if there are few, and else each one and each pair."""
    choices = bits_of(np.arange(1, 2**size), size)
    return choices if size <= 4 else choices[choices.sum(axis=1) <= 2]


def slice_ranks(tensors):
    """Return the ranks of sums of slices along each axis, which say much about how a tensor was made."""
    ranks = []
    for order in ((2, 0, 1, 3), (3, 0, 2, 1), (1, 0, 3, 2)):
        rows = number_of(tensors.transpose(order)).astype(np.int32)
        choices = slice_choices(rows.shape[-1])
        sums = functools.reduce(
            np.bitwise_xor, (rows[..., [i]] * choices[:, i] for i in range(rows.shape[-1]))
        )
        ranks.append(matrix_ranks(sums))
    return np.concatenate(ranks, axis=1)


def plain_ending(tensor):
    """Return moves that end a game with no search, by taking each slice along the first axis apart."""
    moves = []
    for i, matrix in enumerate(tensor):
        rows = number_of(matrix)
        while rows.any():
            pivot = rows.max()
            holds_pivot = rows ^ pivot < rows
            moves.append((1 << i, number_of(holds_pivot), pivot))
            rows = rows ^ pivot * holds_pivot
    return moves


def random_basis(size, rng):
    """Return a random invertible matrix and its inverse."""
    forward = np.eye(size, dtype=np.uint8)
    backward = forward.copy()
    for i, j in rng.integers(size, size=(4 * size, 2)):
        if i != j:
            forward[i] ^= forward[j]
            backward[:, j] ^= backward[:, i]
    return forward, backward


def in_bases(moves, bases):
    changed = [number_of(bits_of(moves[:, f], len(basis)) @ basis.T & 1) for f, basis in enumerate(bases)]
    return np.stack(changed, axis=1)


def with_signs(moves, shape, sizes, rng):
    """Return (U, V, W) with entries -1, 0 and 1, or None. Modulo 4, the signs solve linear equations."""
    matrices = [bits_of(moves[:, f], sizes[f]).T.astype(int) for f in range(3)]
    target = products(schoolbook(*shape), sizes).sum(axis=0, dtype=int)
    entries = [(f, i, t) for f in range(3) for i, t in np.argwhere(matrices[f]).tolist()]
    places = {
        entry: 2 << int(place) for entry, place in zip(entries, rng.permutation(len(entries)), strict=True)
    }
    terms = products(moves, sizes)
    pivots = {}  # An equation is an integer, with a bit for each entry and the lowest bit for the constant.
    for cell in np.ndindex(target.shape):
        meeting = np.flatnonzero(terms[:, *cell]).tolist()
        equation = sum(places[f, cell[f], t] for t in meeting for f in range(3))
        equation += (len(meeting) - int(target[cell])) // 2 % 2
        while equation.bit_length() in pivots:
            equation ^= pivots[equation.bit_length()]
        if equation == 1:
            return None
        if equation:
            pivots[equation.bit_length()] = equation
    negative = 1
    for length in sorted(pivots):
        negative |= (pivots[length] & negative).bit_count() % 2 << length - 1
    for (f, i, t), place in places.items():
        matrices[f][i, t] = -1 if negative & place else 1
    return matrices if (np.einsum("at,bt,ct->abc", *matrices) == target).all() else None


def as_answer(moves, shape, ring, sizes, rng):
    if ring == "Z2":
        return [bits_of(moves[:, f], sizes[f]).T.astype(int) for f in range(3)]
    tries = (with_signs(moves, shape, sizes, rng) for _ in range(8))
    return next(filter(None, tries), None)


def search(shape, ring, seconds, seed, start):
    """Learn from nothing. `start` is only returned if it is better, and the network never sees it."""
    n, m, p = shape
    sizes = (n * m, m * p, p * n)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    deadline = time.process_time() + 3 * seconds + 1
    best = start or as_answer(schoolbook(*shape), shape, ring, sizes, rng)
    for moves in learn(schoolbook(*shape), sizes, seconds, rng):
        if len(moves) < len(best[0][0]):
            best = as_answer(moves, shape, ring, sizes, rng) or best
        if time.process_time() > deadline:
            break
    return best


# EVOLVE-BLOCK-START
WIDTH = 192
BATCH = 256
STEPS_A_ROUND = 100
SIMULATIONS = 40  # The search grows its tree by this many positions before each move.
SAMPLES = 64  # The policy draws this many moves at each position.
EXPLORATION = 0.5
OWN_SHARE = 0.1  # This share of a batch comes from the best games so far.


class Network(nn.Module):
    """Reads a tensor. Its value is the moves that remain, and its policy draws a move token by token."""

    def __init__(self, sizes):
        super().__init__()
        self.tokens = [
            (f, shift, min(TOKEN_BITS, size - shift))
            for f, size in enumerate(sizes)
            for shift in range(0, size, TOKEN_BITS)
        ]
        inputs = math.prod(sizes) + sum(len(slice_choices(size)) for size in sizes)
        self.torso = nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.value = nn.Linear(WIDTH, 1)
        self.chosen = nn.ModuleList(nn.Embedding(2**bits, WIDTH) for _, _, bits in self.tokens)
        self.choices = nn.ModuleList(nn.Linear(WIDTH, 2**bits) for _, _, bits in self.tokens)

    def forward(self, tensors):
        inputs = np.concatenate([tensors.reshape(len(tensors), -1) / 4, slice_ranks(tensors) - 2.0], axis=1)
        return self.torso(torch.tensor(inputs, dtype=torch.float32, device=DEVICE))

    def loss(self, tensors, moves, remaining):
        state = self(tensors)
        remaining = torch.tensor(remaining, dtype=torch.float32, device=DEVICE)
        total = nn.functional.mse_loss(self.value(state)[:, 0], remaining)
        for (f, shift, bits), chosen, choices in zip(self.tokens, self.chosen, self.choices, strict=True):
            token = torch.tensor(moves[:, f] >> shift & 2**bits - 1, device=DEVICE)
            total = total + nn.functional.cross_entropy(choices(state.relu()), token)
            state = state + chosen(token)
        return total

    def draw(self, state, count):
        moves = np.zeros((count, 3), int)
        state = state.expand(count, -1)
        for (f, shift, _), chosen, choices in zip(self.tokens, self.chosen, self.choices, strict=True):
            token = torch.multinomial(choices(state.relu()).softmax(dim=1), 1)[:, 0]
            moves[:, f] |= token.cpu().numpy() << shift
            state = state + chosen(token)
        return moves


class Position:
    """A node of the search tree. Its moves are drawn from the policy, since there are too many to list."""

    def __init__(self, tensor, state, network):
        moves, counts = np.unique(network.draw(state, SAMPLES), axis=0, return_counts=True)
        self.moves = moves
        self.prior = counts / SAMPLES
        self.tensors = tensor ^ products(moves, tensor.shape)
        self.states = network(self.tensors)
        self.has_ended = ~self.tensors.any(axis=(1, 2, 3))
        estimates = network.value(self.states)[:, 0].cpu().numpy()
        # For each move, this is how many more seem to be needed after it.
        self.remaining = np.where(self.has_ended, 0, estimates.clip(1))
        self.visits = np.zeros(len(moves))
        self.children = {}

    def grow(self, network):
        """Add a position where the outlook is best. Return how many moves seem to remain from here."""
        bonus = EXPLORATION * np.sqrt(self.prior * (1 + self.visits.sum())) / (1 + self.visits)
        choice = np.argmin(self.remaining - bonus)
        self.visits[choice] += 1
        if choice in self.children:
            self.remaining[choice] = self.children[choice].grow(network)
        elif not self.has_ended[choice]:
            self.remaining[choice] = 1 + self.child(choice, network).remaining.min()
        return 1 + self.remaining.min()

    def child(self, choice, network):
        if choice not in self.children:
            self.children[choice] = Position(self.tensors[choice], self.states[choice], network)
        return self.children[choice]


@torch.no_grad()
def play(tensor, most_moves, network):
    """Return the moves of one game. If it has not ended after `most_moves`, it is ended plainly."""
    position = Position(tensor, network(tensor[None])[0], network)
    moves = []
    while len(moves) < most_moves:
        for _ in range(SIMULATIONS):
            if position.has_ended.any():
                break
            position.grow(network)
        choice = np.argmin(position.remaining)
        moves.append(position.moves[choice])
        tensor = position.tensors[choice]
        if position.has_ended[choice]:
            break
        position = position.child(choice, network)
    moves = np.array([*moves, *plain_ending(tensor)])
    return moves[moves.all(axis=1)]


def examples(sizes, most_moves, games, rng):
    """Return tensors, a right move for each, and the moves that remain. Most are sums of random products."""
    moves = rng.integers(1, 1 << np.array(sizes), (BATCH, most_moves, 3))
    remaining = rng.integers(1, most_moves + 1, BATCH)
    for row in range(int(OWN_SHARE * BATCH) if games else 0):
        game = rng.permutation(games[rng.integers(len(games))])[:most_moves]
        moves[row, : len(game)] = game
        remaining[row] = rng.integers(1, len(game) + 1)
    moves[np.arange(most_moves) >= remaining[:, None]] = 0
    return np.bitwise_xor.reduce(products(moves, sizes), axis=1), moves[:, 0], remaining


def learn(plain_moves, sizes, seconds, rng):
    """Train and play by turns, and yield each game's moves. The budget is a count, so a result repeats."""
    network = Network(sizes).to(DEVICE)
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    most_moves = len(plain_moves)
    round_seconds = 0.8 * (math.prod(sizes) / 64) ** 1.2
    games = []
    for _ in range(int(seconds / round_seconds)):
        for _ in range(STEPS_A_ROUND):
            optimizer.zero_grad()
            network.loss(*examples(sizes, most_moves, games, rng)).backward()
            optimizer.step()
        # Each game is played in other bases. The rank stays the same, but the game looks new.
        forward, backward = zip(*(random_basis(size, rng) for size in sizes), strict=True)
        tensor = np.bitwise_xor.reduce(products(in_bases(plain_moves, forward), sizes))
        moves = play(tensor, most_moves, network)
        if len(moves) <= most_moves:
            games = sorted([moves, *games], key=len)[:32]
        yield in_bases(moves, backward)


# EVOLVE-BLOCK-END
