"""Generate a shop's customer messages, each with the team that handles it.

Each team also handles one kind of message that its name does not suggest. The seed prompt names the teams
and no more, so those habits can only be learnt from the examples.
"""

import itertools
from random import Random

SEED_PROMPT = (
    "Route the customer's message to a team. Reply with one word: billing, shipping, repair or sales."
)

ITEMS = ["kettle", "lamp", "toaster", "printer", "blender", "camera"]
ITEMS += ["heater", "radio", "laptop", "drill", "fan", "watch"]
OPENINGS = ["", "Hello, ", "Hi. ", "Sorry, ", "Good morning. "]
KINDS = {
    "billing": [
        "I was charged twice for the {item}.",
        "Where is the invoice for my {item}?",
        "My card was declined for the {item}.",
        "The tax on my {item} looks too high.",
        "My coupon for the {item} has expired.",
        "Is there a student discount on the {item}?",
    ],
    "shipping": [
        "My {item} has still not arrived.",
        "Can I track the parcel with my {item}?",
        "Send the {item} to my new address.",
        "The courier left my {item} next door.",
        "I want to return the {item}.",
        "You sent me the wrong {item}.",
    ],
    "repair": [
        "My {item} will not turn on.",
        "The {item} makes a loud noise.",
        "Smoke is coming out of my {item}.",
        "I dropped the {item} and it cracked.",
        "I lost the manual of my {item}.",
        "How do I clean the {item}?",
    ],
    "sales": [
        "Do you have the {item} in blue?",
        "Which {item} do you recommend?",
        "When is the {item} back in stock?",
        "I would like to buy a second {item}.",
        "Please cancel my order for the {item}.",
        "Can I extend the warranty on my {item}?",
    ],
}


def generate(count: int, random_seed: int) -> list[dict[str, str]]:
    """Return different messages with their teams. Every kind of message is equally common."""
    rng = Random(random_seed)
    by_kind = []
    for team, kinds in KINDS.items():
        for kind in kinds:
            texts = [opening + kind.format(item=item) for opening in OPENINGS for item in ITEMS]
            by_kind.append([{"input": text, "answer": team} for text in rng.sample(texts, len(texts))])
    return list(itertools.chain.from_iterable(zip(*by_kind, strict=True)))[:count]
