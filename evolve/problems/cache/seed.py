# EVOLVE-BLOCK-START
from collections import OrderedDict


class Policy:
    """Evict the key that was used least recently."""

    def __init__(self, capacity):
        self.keys = OrderedDict()

    def hit(self, key):
        self.keys.move_to_end(key)

    def miss(self, key, full):
        self.keys[key] = None
        if full:
            victim, _ = self.keys.popitem(last=False)
            return victim
        return None


# EVOLVE-BLOCK-END
