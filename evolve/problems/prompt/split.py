"""Deal the examples into those that the proposer sees, those that choose a prompt, and the holdout."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from random import Random

from evolve.problems.prompt.matching import plain
from evolve.problems.prompt.reading import Row

FEWEST_EXAMPLES = 12
FEWEST_SCORED = FEWEST_EXAMPLES // 3
MOST_SHOWN = 1000  # A campaign remembers each example that it may show.
FEWEST_SCREENED = 10  # A smaller minibatch would drop good prompts as readily as bad ones.

# An example is all the rows that have one input, apart from letter case and spacing. It counts once.
Example = list[Row]


@dataclass(frozen=True)
class Split:
    """No two of these parts have an input in common."""

    shown: list[Example]
    validation: list[Example]
    holdout: list[Example]

    @property
    def minibatch(self) -> list[Example]:
        """Return the third of the validation examples that screens a prompt, or none if it is too few."""
        size = len(self.validation) // 3
        return self.validation[:size] if size >= FEWEST_SCREENED else []

    def identities(self, part: list[Example]) -> list[str]:
        """Return the texts by which a part's examples are known again when the file or its columns change.

        A text that several examples have, such as a category, identifies none of them.
        """
        examples = (*self.shown, *self.validation, *self.holdout)
        owners = Counter(text for example in examples for text in _texts_of(example))
        return [text for example in part for text in _texts_of(example) if owners[text] == 1]


def _texts_of(example: Example) -> set[str]:
    """Return an example's input, each column of that which is more than a number, and its whole rows."""
    texts = {plain(example[0].input)}
    for row in example:
        texts.update(plain(cell) for cell in row.input_cells if any(map(str.isalpha, cell)))
        texts.add(repr(sorted(filter(None, row.cells))))
    return texts


def examples_of(rows: Iterable[Row]) -> list[Example]:
    """Gather the rows into examples, in an order that does not depend on the file's."""
    by_input: defaultdict[str, Example] = defaultdict(list)
    for row in rows:
        by_input[plain(row.input)].append(row)
    return [by_input[key] for key in sorted(by_input)]


def deal(examples: list[Example], most_scored: int, random_seed: int) -> Split:
    """Give each part a third of the examples, of which the two scored parts use at most `most_scored`.

    At most MOST_SHOWN are shown. An example keeps about the same place in the order when others are
    added or removed. Validation lies between the other parts, so an edit of the file seldom moves an
    example that was shown into the holdout.
    """
    order = _evenly_shuffled(examples, random_seed)
    third = len(order) // 3
    size = min(most_scored, third)
    shown = order[2 * third :][-MOST_SHOWN:]
    return Split(shown, validation=order[third : third + size], holdout=order[:size])


def _evenly_shuffled(examples: list[Example], random_seed: int) -> list[Example]:
    """Return the examples in a random order, of which any stretch has its share of each common answer."""
    by_answer: defaultdict[str, list[tuple[float, Example]]] = defaultdict(list)
    for example in examples:
        draw = Random(f"{random_seed} {plain(example[0].input)}").random()
        by_answer[min(plain(row.answers[0]) for row in example)].append((draw, example))
    placed = []
    for alike in by_answer.values():
        alike.sort(key=itemgetter(0))
        placed += [((rank + draw) / len(alike), example) for rank, (draw, example) in enumerate(alike)]
    return [example for _, example in sorted(placed, key=itemgetter(0))]
