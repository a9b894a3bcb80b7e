# EVOLVE-BLOCK-START
class Model:
    """Count which character has followed each other character."""

    def __init__(self, alphabet):
        self.alphabet = alphabet
        self.counts = {character: [0.1] * len(alphabet) for character in alphabet}
        self.previous = "\n"

    def predict(self):
        return self.counts[self.previous]

    def update(self, character):
        self.counts[self.previous][self.alphabet.index(character)] += 1
        self.previous = character


# EVOLVE-BLOCK-END
