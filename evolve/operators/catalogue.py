"""The built-in operators, and how a user's own are found. A new built-in one is a line in `OPERATORS`."""

from collections.abc import Sequence
from dataclasses import replace

from evolve.core import plugins
from evolve.core.errors import UsageError
from evolve.core.records import AGENT
from evolve.core.text import clip
from evolve.operators.base import Edit, Job, Operator, Shares, from_reply
from evolve.operators.mutate import mutate
from evolve.operators.splice import splice
from evolve.operators.tune import tune

ENTRY_POINT_GROUP = "evolve.operators"


def unchanged(job: Job) -> Edit:
    """Return the parent's own code. The child is then new only in what it inherits."""
    return job.parent.files


# For a hosted model, `diff`, `rewrite` and `crossover` stand in ShinkaEvolve's proportions. `repair` passes
# its turn on if no program has failed, and the bandit shrinks its share if its children do not gain.
OPERATORS = {
    "diff": Operator(template="diff", shares=Shares(hosted=0.54)),
    "rewrite": Operator(
        template="rewrite", small_template="small", shares=Shares(hosted=0.27, small=1.0), fallback_rank=1
    ),
    "crossover": Operator(
        template="crossover", small_template="small", parents=2, shares=Shares(hosted=0.09)
    ),
    "repair": Operator(template="repair", small_template="small", mends=True, shares=Shares(hosted=0.1)),
    "draft": Operator(template="draft", small_template="small", parents=0, shows_outline=True),
    "simplify": Operator(template="simplify", small_template="small", prefers_shorter=True),
    # The search runs an agent itself, and gives it this template as its task.
    AGENT: Operator(template="agent"),
    "tune": Operator(tune, shares=Shares(no_model=0.45), fallback_rank=2, works_on="numbers to tune"),
    "mutate": Operator(
        mutate, shares=Shares(no_model=0.45), fallback_rank=1, works_on="arithmetic to mutate"
    ),
    "splice": Operator(splice, parents=2, shares=Shares(no_model=0.1)),
    "unchanged": Operator(unchanged),
}

# An operator that has only an instruction is given one of these templates, by its number of parents.
TEMPLATE_FOR_PARENTS = {0: "draft", 1: "rewrite", 2: "crossover"}


def fallbacks(*, with_model: bool) -> list[str]:
    """Return the built-in operators that stand in when no named operator can, the preferred one first."""
    ranks = {
        name: operator.fallback_rank
        for name, operator in OPERATORS.items()
        if operator.fallback_rank is not None and operator.needs_model == with_model
    }
    return sorted(ranks, key=lambda name: ranks[name])


def named_operators(references: Sequence[str]) -> dict[str, Operator]:
    """Return the operators that `--operators` names, under the names with which attempts are stored."""
    by_name: dict[str, str] = {}
    for reference in references:
        first = by_name.setdefault(plugins.label(reference), reference)
        if first != reference:
            raise UsageError(f"The operators {first} and {reference} would share one name; rename either.")
    return {name: find_operator(reference) for name, reference in by_name.items()}


def find_operator(reference: str) -> Operator:
    """Return a built-in operator or a user's own, which may be given as a bare function of a Job."""
    found = plugins.find("operator", ENTRY_POINT_GROUP, reference, OPERATORS)
    operator = found if isinstance(found, Operator) else Operator(found)
    _check(plugins.label(reference), operator)
    if operator.instruction and not operator.template:
        operator = replace(operator, template=TEMPLATE_FOR_PARENTS[operator.parents])
    return _suited_to_its_template(operator)


def _check(name: str, operator: Operator) -> None:
    """Raise UsageError if an operator's declaration makes no sense."""
    if not callable(operator.edit):
        raise UsageError(
            f"The operator {name} must be a function of a Job or an Operator, "
            f"not {brief_repr(operator.edit)}."
        )
    if operator.parents not in (0, 1, 2):
        raise UsageError(f"The operator {name} may have 0, 1 or 2 parents, not {operator.parents!r}.")
    if operator.edit is from_reply and not (operator.template or operator.instruction):
        raise UsageError(f"The operator {name} needs an edit, an instruction or a template.")


def _suited_to_its_template(operator: Operator) -> Operator:
    """Give an operator that uses a built-in operator's template the prompt settings that go with it."""
    for built_in in OPERATORS.values():
        if built_in.template and built_in.template == operator.template:
            return replace(
                operator,
                small_template=operator.small_template or built_in.small_template,
                shows_outline=operator.shows_outline or built_in.shows_outline,
            )
    return operator


def brief_repr(value: object) -> str:
    """Return a user's value on one short line, for an error message."""
    return clip(repr(value), 80).replace("\n", " ")
