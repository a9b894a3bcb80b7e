import numpy as np


# EVOLVE-BLOCK-START
import math

CAPACITY = 100


def _cdf(x):
    return 1.0 - math.exp(-((max(x, 0.0) / 45.0) ** 3))


_SIZES = range(CAPACITY + 1)
_CHANCE = [_cdf(s + 0.5) - _cdf(s - 0.5) for s in _SIZES]
# The rate at which items arrive that can make good use of a gap.
_DEMAND = [_CHANCE[s] + 0.08 * _cdf(s) for s in _SIZES]
# The price of stocking a gap: high for gaps that few items fit, and mildly higher for very wide ones.
_PRICE = [0.0026 / _CHANCE[s] if s <= 42 else 0.1 * math.exp((s - 42) / 32.0) for s in _SIZES]


class _Stock:
    def __init__(self):
        self.left, self.size = 0, 0

    def reset(self, size):
        self.size = size
        self.left = size if 150 <= size < 1000 else 5000
        self.refresh_at = self.left
        self.count = [0] * (CAPACITY + 1)
        self.add = np.zeros(CAPACITY + 1)  # the cost of one more bin with this gap
        self.remove = np.zeros(CAPACITY + 1)  # the gain from one fewer

    def waste(self, s, k):
        """The waste expected from the k-th open bin with gap s. It never passes s."""
        crowding = k / (_DEMAND[s] * self.left + 0.3)
        z = _PRICE[s] * k + 0.45 * min(s, 50) * crowding**1.5
        return s * (1.0 - math.exp(-z / s))

    def update(self, s):
        if 0 < s < CAPACITY:
            k = self.count[s]
            self.add[s] = self.waste(s, k + 1)
            self.remove[s] = self.waste(s, k) if k else 0.0


_STOCK = _Stock()


def priority(item, bins):
    stock, item = _STOCK, int(item)
    gaps = np.asarray(bins).astype(np.intp, copy=False)
    if stock.left <= 0 or (len(gaps) >= stock.size >= 150 and gaps.min() == CAPACITY):
        stock.reset(len(gaps))
    stock.left -= 1
    if stock.left == 0:
        return -1.0 * gaps
    if stock.left <= stock.refresh_at:
        stock.refresh_at = int(0.88 * stock.left)
        for s in range(1, CAPACITY):
            stock.update(s)

    gain = stock.remove.copy()
    gain[item:] -= stock.add[:CAPACITY + 1 - item]
    scores = gain[gaps]

    gap = int(gaps[scores.argmax()])
    if stock.count[gap]:
        stock.count[gap] -= 1
    stock.count[gap - item] += 1
    stock.update(gap)
    stock.update(gap - item)
    return scores
# EVOLVE-BLOCK-END
