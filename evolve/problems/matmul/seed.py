"""A random walk on the flip graph (Kauers and Moosbauer), compiled from C.

The walk is modulo 2. It leaves dead ends by plus transitions and grows a scheme from smaller shapes (Arai,
Ichikawa and Hukushima). For a square shape it can keep a cyclic symmetry (Moosbauer and Poole). For any ring
but Z2, a scheme counts once Hensel's method has lifted it.

A scheme is a list of terms (a, b, c). A factor is an integer that holds a matrix, with (i, j) at bit 8i + j.
"""

import ctypes
import functools
import itertools
import math
import random
import shutil
import subprocess
import tempfile
import time
from fractions import Fraction

import numpy as np

FLIPS_A_SECOND = 16_000_000
LIFTS_TO_TRY = 8
LIFTED_BITS = 15  # A lifted entry is known modulo 2 to this power before it is read as a fraction.

WALK = r"""
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Slot 3 t + f holds factor f of term t. Two slots with equal values form a pair, on which a flip can act.
   Slots are chained by a hash of their value, so that a flip finds its new pairs without a scan. */
enum { HASH_BITS = 11, NONE = -1 };
typedef struct { int first, second; } Pair;
typedef struct { int after, before, table, term, next; } Slot;
typedef struct {
    uint64_t *value, random;
    Slot *slot;
    Pair *pair, reducing;
    int *place, head[3 << HASH_BITS], slots, pairs, rank;
} Walk;

static inline uint64_t draw(Walk *w) {
    w->random ^= w->random << 13;
    w->random ^= w->random >> 7;
    return w->random ^= w->random << 17;
}

static inline int below(uint64_t bits, int count) { return (bits >> 32) * count >> 32; }

static inline int *chain(Walk *w, int s) {
    return &w->head[w->slot[s].table + (w->value[s] * 0x9E3779B97F4A7C15u >> (64 - HASH_BITS))];
}

static inline int *place(Walk *w, int s, int t) {
    return &w->place[s < t ? s * w->slots + t : t * w->slots + s];
}

static inline int are_pair(Walk *w, int s, int t) {
    return w->value[s] == w->value[t] && w->slot[s].term != w->slot[t].term;
}

static inline void list(Walk *w, int s) {
    int *head = chain(w, s);
    for (int t = *head; t != NONE; t = w->slot[t].next) {
        if (!are_pair(w, s, t)) continue;
        *place(w, s, t) = w->pairs;
        w->pair[w->pairs++] = (Pair){s, t};
        if (w->value[w->slot[s].after] == w->value[w->slot[t].after] ||
            w->value[w->slot[s].before] == w->value[w->slot[t].before])
            w->reducing = (Pair){s, t};
    }
    w->slot[s].next = *head;
    *head = s;
}

static inline void unlist(Walk *w, int s) {
    for (int *link = chain(w, s); *link != NONE;) {
        int t = *link;
        if (t == s) {
            *link = w->slot[s].next;
            continue;
        }
        if (are_pair(w, s, t)) {
            int gap = *place(w, s, t);
            Pair last = w->pair[gap] = w->pair[--w->pairs];
            *place(w, last.first, last.second) = gap;
        }
        link = &w->slot[t].next;
    }
}

static inline void add(Walk *w, int s, uint64_t bits) {
    unlist(w, s);
    w->value[s] ^= bits;
    list(w, s);
}

static void append(Walk *w, const uint64_t term[3]) {
    int first = 3 * w->rank++;
    memcpy(w->value + first, term, 24);
    for (int f = 0; f < 3; f++) list(w, first + f);
}

static void pop(Walk *w) {
    w->rank--;
    for (int f = 0; f < 3; f++) unlist(w, 3 * w->rank + f);
}

static void drop_zero_terms(Walk *w) {
    for (int t = w->rank - 1; t >= 0; t--) {
        uint64_t *term = w->value + 3 * t;
        if (term[0] && term[1] && term[2]) continue;
        pop(w);
        for (int f = 0; f < 3 && t < w->rank; f++) add(w, 3 * t + f, term[f] ^ w->value[3 * w->rank + f]);
    }
}

/* a b c + a B C = a (b + B) c + a B (C + c). `turned` exchanges the parts that b and c play. */
static inline void flip(Walk *w, int s, int t, int turned) {
    int b = turned ? w->slot[s].before : w->slot[s].after, B = turned ? w->slot[t].before : w->slot[t].after;
    int c = turned ? w->slot[s].after : w->slot[s].before, C = turned ? w->slot[t].after : w->slot[t].before;
    add(w, b, w->value[B]);
    add(w, C, w->value[c]);
    if (!w->value[b] || !w->value[C]) drop_zero_terms(w);
}

/* Split a term so that one part shares a factor with another term, and flip those two. */
static void plus(Walk *w) {
    int s = below(draw(w), 3 * w->rank), t = 3 * below(draw(w), w->rank) + s % 3;
    if (w->value[s] == w->value[t]) return;
    uint64_t part[3];
    memcpy(part, w->value + s - s % 3, 24);
    part[s % 3] = w->value[t];
    add(w, s, w->value[t]);
    append(w, part);
    flip(w, 3 * (w->rank - 1) + s % 3, t, draw(w) & 1);
}

static void load(Walk *w, const uint64_t *terms, int rank) {
    while (w->rank) pop(w);
    for (int t = 0; t < rank; t++) append(w, terms + 3 * t);
    drop_zero_terms(w);
}

/* Make `flips` moves, and leave the latest scheme of the lowest rank in `terms`. Return that rank.
   After `patience` flips with no gain, a term is added, unless there are `slack` too many already.
   If `cyclic` is set, each term stands for its three rotations, so factors in any two places can pair. */
int walk(uint64_t *terms, int rank, int cyclic, int64_t flips, int64_t patience, int slack, uint64_t seed) {
    Walk *w = calloc(1, sizeof *w);
    size_t slots = w->slots = 3 * (rank + slack + 1);
    w->value = calloc(slots, sizeof *w->value);
    w->slot = calloc(slots, sizeof *w->slot);
    w->pair = calloc(slots * slots, sizeof *w->pair);
    w->place = calloc(slots * slots, sizeof *w->place);
    w->random = seed | 1;
    memset(w->head, NONE, sizeof w->head);
    for (int s = 0; s < w->slots; s++) {
        int f = s % 3, table = cyclic ? 0 : f << HASH_BITS;
        w->slot[s] = (Slot){s - f + (f + 1) % 3, s - f + (f + 2) % 3, table, s / 3, NONE};
    }
    load(w, terms, rank);
    for (int64_t waited = 0, stuck = 0; flips-- > 0 && w->rank > 1;) {
        int rank_before = w->rank, s = w->reducing.first, t = w->reducing.second;
        w->reducing = (Pair){0, 0};
        if (s != t && s < 3 * w->rank && t < 3 * w->rank && are_pair(w, s, t)) {
            flip(w, s, t, 0);
        } else if (w->pairs && waited++ < patience) {
            uint64_t bits = draw(w);
            Pair pair = w->pair[below(bits, w->pairs)];
            flip(w, bits & 1 ? pair.first : pair.second, bits & 1 ? pair.second : pair.first, bits & 2);
        } else {
            waited = 0;
            if (w->rank == rank) memcpy(terms, w->value, 24 * rank);
            if (w->rank < rank + slack) {
                plus(w);
            } else if (++stuck > 200) {
                stuck = 0;
                load(w, terms, rank);
            }
        }
        if (w->rank < rank_before && w->rank <= rank) {
            if (w->rank < rank) waited = 0;
            stuck = 0;
            rank = w->rank;
            memcpy(terms, w->value, 24 * rank);
        }
    }
    free(w->value);
    free(w->slot);
    free(w->pair);
    free(w->place);
    free(w);
    return rank;
}
"""


@functools.cache
def compiled():
    """Compile the walk, and return it as a function."""
    if not shutil.which("cc"):
        raise RuntimeError("This seed needs the C compiler cc. Install it, or use --set method=numeric.")
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", f"{folder}/walk.so"]
        subprocess.run(command, input=WALK, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/walk.so").walk
    small, large = ctypes.c_int, ctypes.c_int64
    function.argtypes = [ctypes.c_void_p, small, small, large, large, small, ctypes.c_uint64]
    return function


class Walker:
    """Makes walks. The budget is a count of flips, so that a result repeats. The clock stops an overrun."""

    def __init__(self, seconds, rng):
        self.rng = rng
        self.flips_left = max(1, int(seconds * FLIPS_A_SECOND))
        self.deadline = time.process_time() + 3 * seconds + 1

    def is_late(self):
        return time.process_time() > self.deadline

    def walk(self, terms, flips, patience, slack=2, cyclic=False):
        """Return the latest scheme of the lowest rank that a walk from `terms` meets."""
        flips = max(1, int(flips))
        self.flips_left -= flips
        if self.is_late() or not terms:
            return terms
        array = np.array(terms, np.uint64)
        options = (cyclic, flips, int(patience), max(0, int(slack)), self.rng.getrandbits(64))
        rank = compiled()(array.ctypes.data, len(terms), *options)
        return [tuple(term) for term in array[:rank].tolist()]


def unit(i, j):
    return 1 << 8 * i + j


def product(i, j, k):
    """Return the schoolbook's term for A[i][j] B[j][k]."""
    return unit(i, j), unit(j, k), unit(k, i)


def schoolbook(shape, without=(0, 0, 0)):
    """Return the schoolbook's terms for a shape, less those of a smaller shape in its corner."""
    inner = set(itertools.product(*map(range, without)))
    return [product(*cell) for cell in itertools.product(*map(range, shape)) if cell not in inner]


def cyclic_start(n, parts):
    """Return fixed terms, and one term of every three rotations, that together multiply n x n matrices.

    Each part of the diagonal gives a term whose factors are all that part's sum. The rest corrects for them.
    """
    fixed = [(sum(unit(i, i) for i in part),) * 3 for part in parts]
    cells = [(i, j, k) for i, j, k in itertools.product(range(n), repeat=3) if i <= j and i < k]
    moving = [product(*cell) for cell in cells]
    for cell in cells:
        if any(set(cell) <= set(part) for part in parts):
            moving.append(tuple(unit(i, i) for i in cell))
    return fixed, moving


def rotations(terms):
    return [term[f:] + term[:f] for term in terms for f in range(3)]


def bits_of_rows(shape):
    """Return, for each of U, V and W, the bit of a factor that each of its rows stands for."""
    return [[unit(i, j) for i in range(shape[f]) for j in range(shape[(f + 1) % 3])] for f in range(3)]


def to_matrices(terms, shape):
    return [
        np.array([[int(term[f] & bit > 0) for term in terms] for bit in bits])
        for f, bits in enumerate(bits_of_rows(shape))
    ]


def to_terms(matrices, shape):
    """Return a scheme modulo 2, or None if it has a complex entry or an even denominator."""
    factors = []
    for matrix, bits in zip(matrices, bits_of_rows(shape), strict=True):
        values = [0] * len(matrix[0])
        for row, bit in zip(matrix, bits, strict=True):
            for t, entry in enumerate(row):
                if isinstance(entry, complex) or Fraction(entry).denominator % 2 == 0:
                    return None
                values[t] += bit * (Fraction(entry).numerator % 2)
        factors.append(values)
    return [term for term in zip(*factors, strict=True) if all(term)]


def sparser(terms, rng):
    """Make flips that lower the count of entries that are not 0. A sparse scheme lifts more often."""
    terms = [list(term) for term in terms]
    for _ in range(30):
        for f in range(3):
            sharing = {}
            for term in terms:
                sharing.setdefault(term[f], []).append(term)
            pairs = [pair for group in sharing.values() for pair in itertools.permutations(group, 2)]
            rng.shuffle(pairs)
            for one, other in pairs:
                b = one[f - 2] ^ other[f - 2]
                c = one[f - 1] ^ other[f - 1]
                gain = one[f - 2].bit_count() + other[f - 1].bit_count() - b.bit_count() - c.bit_count()
                if b and c and (gain > 0 or (gain == 0 and rng.random() < 0.5)):
                    one[f - 2] = b
                    other[f - 1] = c
    return terms


def tensor(u, v, w):
    return ((u[:, None] * v) @ w.T).ravel()


def balanced(numbers, modulus):
    return (numbers + modulus // 2 - 1) % modulus - modulus // 2 + 1


class Corrections:
    """Finds which entries to change so as to cancel an error modulo 2, by Gaussian elimination.

    Entries that are not 0 are tried first, and others only as they are needed. That keeps a scheme sparse.
    """

    def __init__(self, matrices, walker):
        self.walker = walker
        self.strides = [len(matrices[1]) * len(matrices[2]), len(matrices[2]), 1]
        # The product of three of these integers has a bit for each cell of the tensor that a term touches.
        self.spread = [
            [sum(1 << stride * i for i in np.flatnonzero(column).tolist()) for column in matrix.T]
            for matrix, stride in zip(matrices, self.strides, strict=True)
        ]
        self.entries = [(f, i, t) for f in range(3) for i, t in np.ndindex(matrices[f].shape)]
        walker.rng.shuffle(self.entries)
        self.entries.sort(key=lambda entry: not matrices[entry[0]][entry[1:]])
        self.tried = 0
        self.pivots = {}

    def reduce(self, cells, entries):
        while cells.bit_length() in self.pivots:
            pivot_cells, pivot_entries = self.pivots[cells.bit_length()]
            cells ^= pivot_cells
            entries ^= pivot_entries
        return cells, entries

    def cancel(self, error):
        """Return the entries whose changes add up to this error, or None if there are none."""
        left, chosen = self.reduce(int.from_bytes(np.packbits(error, bitorder="little"), "little"), 0)
        while left:
            if self.tried == len(self.entries) or self.walker.is_late():
                return None
            f, i, t = self.entries[self.tried]
            others = self.spread[f - 1][t] * self.spread[f - 2][t]
            cells, entries = self.reduce(others << self.strides[f] * i, 1 << self.tried)
            self.tried += 1
            if cells:
                self.pivots[cells.bit_length()] = (cells, entries)
                left, chosen = self.reduce(left, chosen)
        return [self.entries[place] for place in range(self.tried) if chosen >> place & 1]


def lift(terms, shape, ring, walker):
    """Return (U, V, W) over the ring, or None. Each of Hensel's steps makes it hold for one more bit."""
    if ring == "Z2":
        return to_matrices(terms, shape)
    matrices = to_matrices(sparser(terms, walker.rng), shape)
    target = tensor(*to_matrices(schoolbook(shape), shape))
    corrections = Corrections(matrices, walker)
    for bits in range(1, LIFTED_BITS):
        error = target - tensor(*matrices)
        if not error.any():
            return matrices
        entries = corrections.cancel(error >> bits & 1)
        if entries is None:
            return None
        for f, i, t in entries:
            matrices[f][i, t] = balanced(matrices[f][i, t] + 2**bits, 2 ** (bits + 1))
    return None if ring == "Z" else as_fractions(matrices, target)


def as_fractions(matrices, target):
    """Read each entry as the small fraction that it equals modulo a power of 2. Return None if that fails."""

    def fraction(entry):
        choices = [Fraction(balanced(entry * odd, 2**LIFTED_BITS), odd) for odd in range(1, 128, 2)]
        return min(choices, key=lambda choice: max(abs(choice.numerator), choice.denominator))

    fractions = {entry: fraction(entry) for matrix in matrices for entry in set(matrix.ravel().tolist())}
    common = math.lcm(*(value.denominator for value in fractions.values()))
    whole = [np.vectorize(lambda entry: int(fractions[entry] * common), [object])(each) for each in matrices]
    if (tensor(*whole) != target.astype(object) * common**3).any():
        return None
    return [[[str(fractions[entry]) for entry in row] for row in matrix.tolist()] for matrix in matrices]


def best_lifted(found, best, shape, ring, walker):
    """Return the lowest scheme of those found that lifts, or `best` if that is lower still."""
    # Of equal ranks the latest comes first, so that a child goes on from where this walk ended.
    latest_first = found[::-1]
    for terms in sorted(latest_first, key=len):
        for tried in range(LIFTS_TO_TRY):
            if len(terms) > len(best[0][0]) or walker.is_late():
                return best
            if lifted := lift(terms, shape, ring, walker):
                return lifted
            terms = walker.walk(terms, 5000 * 2**tried, patience=1000)  # A scheme nearby may lift.
    return best


def search(shape, ring, seconds, seed, start):
    walker = Walker(seconds, random.Random(seed))
    best = to_matrices(schoolbook(shape), shape) if start is None else start
    if start is None and ring != "Z2":
        # A scheme of small blocks is easy to lift, so one stands by in case no better one lifts.
        fallback = in_blocks(shape, 0.05 * walker.flips_left, walker)
        best = best_lifted([fallback], best, shape, ring, walker)
    found = explore(shape, None if start is None else to_terms(start, shape), walker)
    return best_lifted(found, best, shape, ring, walker)


# EVOLVE-BLOCK-START
def race(terms, flips, walker, cyclic=False):
    """Walk several copies of a scheme. After each round, copies of the best replace the worst."""
    copies = max(1, min(16, int(flips / 6_000_000)))
    rounds = max(1, copies // 2)
    patience = walker.rng.choice([500, 1000, 2000])
    pool = [terms] * copies
    for _ in range(rounds):
        pool = [walker.walk(each, flips / copies / rounds, patience, cyclic=cyclic) for each in pool]
        pool.sort(key=len)
        pool = (pool[: copies // 4] + pool)[:copies]
    return pool[0]


def grown(shape, flips, walker):
    """Start from a small shape, and lengthen one side at a time, with a walk after each step."""
    sides = [min(2, side) for side in shape]
    steps = [tuple(sides)]
    while steps[-1] != tuple(shape):
        short = [f for f in range(3) if sides[f] < shape[f]]
        sides[min(short, key=lambda f: sides[f] + 1.5 * walker.rng.random())] += 1
        steps.append(tuple(sides))
    weights = [math.prod(step) ** 2 for step in steps]
    terms = []
    for step, previous, weight in zip(steps, [(0, 0, 0), *steps], weights, strict=False):
        terms = race(terms + schoolbook(step, previous), flips * weight / sum(weights), walker)
    return terms


def in_blocks(shape, flips, walker):
    """Cut the matrices into blocks with sides of at most 3, and join a scheme for each product of blocks."""
    cuts = []
    for side in shape:
        starts = list(range(0, max(1, side - 1), 2))
        cuts.append([(first, end - first) for first, end in itertools.pairwise([*starts, side])])
    schemes = {}
    terms = []
    for (i, n), (j, m), (k, p) in itertools.product(*cuts):
        if (n, m, p) not in schemes:
            schemes[n, m, p] = grown(
                (n, m, p), min(flips / 2, 100 * (n * m * p) ** 3) * n * m * p / 27, walker
            )
        terms += [(a * unit(i, j), b * unit(j, k), c * unit(k, i)) for a, b, c in schemes[n, m, p]]
    return terms


def symmetric(n, flips, walker):
    """Walk with the cyclic symmetry from a random partition of the diagonal, and then without it."""
    labels = [walker.rng.randrange(n) for _ in range(n)]
    parts = [[i for i in range(n) if labels[i] == label] for label in sorted(set(labels))]
    fixed, moving = cyclic_start(n, parts)
    moving = race(moving, 0.7 * flips, walker, cyclic=True)
    return walker.walk(fixed + rotations(moving), 0.3 * flips, patience=2000, slack=3)


def explore(shape, start, walker):
    """Return schemes of low rank, from as many tries as the budget allows. `start` may be None."""
    found = []
    is_square = len(set(shape)) == 1
    while walker.flips_left > 1000 or not found:
        flips = min(walker.flips_left, 20_000 + 200.0 * math.prod(shape) ** 3)
        if start and (not found or walker.rng.random() < 0.5):
            start = race(start, flips, walker)
            found.append(start)
        elif is_square and found and walker.rng.random() < 0.9:
            found.append(symmetric(shape[0], min(flips, 20_000 + 0.4 * math.prod(shape) ** 4), walker))
        elif max(shape) > 3 and flips < 20.0 * math.prod(shape) ** 3:
            found.append(race(in_blocks(shape, flips / 4, walker), 0.75 * flips, walker))
        else:
            found.append(grown(shape, flips, walker))
    return found


# EVOLVE-BLOCK-END
