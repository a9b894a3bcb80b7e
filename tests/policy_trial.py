"""Drive a policy without a campaign."""

import json
from collections import Counter
from random import Random

from evolve.core.records import SEED
from evolve.core.settings import Settings
from evolve.islands import POLICIES, IslandEvent, Programs, Step, Traits


class Trial:
    """A policy, driven as a population drives it."""

    def __init__(self, name, scores, members=(), traits=None, seeds=(SEED,), **options):
        self.scores, self.traits, self.attempts = scores, traits or {}, 0
        problem = {name: options.pop(name) for name in ("features", "objectives", "sign") if name in options}
        self.programs = Programs(scores.__getitem__, lambda p: self.traits.get(p, Traits()), seeds, **problem)
        self.policy = POLICIES[name](Settings(model=("a",), **options), self.programs, members)
        islands = () if members else range(len(self.policy.members))
        self.events = [IslandEvent("admit", *member) for member in members]
        self.events += [e for island in islands for seed in seeds for e in self.policy.admit(island, seed)]

    def choose(self, policy=None):
        return (policy or self.policy).choose(self.attempts + 1, Random(self.attempts))

    def step(self, result, choice=None, **traits):
        """`result` is a score, or an outcome."""
        choice, scored = choice or self.choose(), not isinstance(result, str)
        self.attempts += 1
        child = None if result == "bad_edit" else 100 + self.attempts
        self.traits[child] = Traits(parent=next(iter(choice.parents), None), **traits)
        if scored:
            self.scores[child] = result
            self.events += self.policy.admit(choice.island, child)
        outcome = "scored" if scored else result
        self.policy.observe(Step(self.attempts, choice.parents, child, outcome, choice.island))
        self.events += self.policy.migrate(self.attempts)
        return choice

    def resumed(self):
        members = []
        for event in self.events:
            (members.remove if event.kind == "evict" else members.append)((event.island, event.program))
        memory = json.loads(json.dumps(self.policy.memory))
        return type(self.policy)(self.policy.settings, self.programs, members, memory)

    def parents(self, count=1000):
        return Counter(self.policy.choose(n, Random(n)).parents[0] for n in range(1, count + 1))
