"""Find sizes at which a task file, written for a GPU, is small enough for Triton's interpreter."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch.utils._pytree import tree_leaves

from evolve.problems.kernel.catalogue import Plan, Sizes
from evolve.problems.kernel.driver.kernel_building import OnCpu, define
from evolve.problems.kernel.reference import Case
from evolve.problems.kernel.sizes import (
    ALIGNMENT,
    LARGEST_NON_SIZE,
    guess,
    is_batch,
    resize,
    with_fewer_heads,
)

WANTED_COST = 3 * 64 * 64  # A product of two 64 by 64 matrices has this many elements in all.
CONVOLUTION_COST = 8  # A convolution's kernel has loops of its own for each output, so it costs more.

# Sizes that would give more elements than these are not even tried.
MOST_INPUT_ELEMENTS = 2**22
MOST_WEIGHT_ELEMENTS = 2**28

MOST_PROPOSALS = 100
SIZE_CAPS = (24, 64)  # A proposal halves the sizes until they are within one of these.
BATCH_CAP = 4
SMALLEST_BATCH = 2


@dataclass(frozen=True)
class _Proposal:
    """Small sizes to try, with the full ones that they stand for."""

    small: Sizes
    full: Sizes
    pinned: Sizes  # These take the place of some of the others, and are never changed.

    def case(self, source: str) -> Case:
        return Case(resize(source, {**self.small, **self.pinned}), "cpu")


@dataclass(frozen=True)
class _Trial:
    """A proposal at which the reference works, with its case."""

    proposal: _Proposal
    case: Case

    @property
    def sizes(self) -> Sizes:
        return self.proposal.small


def plan(source: str) -> Plan:
    """Work out the plan for a task file. Raise the reference's own error if it runs at no small size."""
    trial = _first_that_runs(source)
    if trial.proposal.pinned:
        # The pinned sizes alone may cost more than is wanted, and must leave room for several blocks.
        trial = _grow(source, trial, max(WANTED_COST, 2 * _cost(trial)))
    elif _cost(trial) > WANTED_COST:
        trial = _shrink(source, trial)
    else:
        trial = _grow(source, trial, WANTED_COST)
    proposal = trial.proposal
    free = [key for key in trial.sizes if _is_free(source, trial, key)]
    return Plan({**proposal.small, **proposal.pinned}, tuple(free), (proposal.full,), reads_all=False)


def _is_free(source: str, trial: _Trial, key: str) -> bool:
    """Return whether programs may be tested with secret values of this size.

    They may if the size changes the inputs but not the arguments of the model's constructor, since a kernel
    may rely on those arguments.
    """
    other = _with_size(source, trial, key, trial.sizes[key] - 1)
    if other is None:
        return False
    inputs_differ = str(other.case) != str(trial.case)
    return inputs_differ and repr(other.case.arguments) == repr(trial.case.arguments)


def _with_size(source: str, trial: _Trial, key: str, size: int) -> _Trial | None:
    """Return the trial with one size changed, or None if the reference does not work at that size."""
    proposal = replace(trial.proposal, small={**trial.sizes, key: size})
    try:
        case = proposal.case(source)
    except Exception:
        return None
    return None if _has_empty_output(case) else _Trial(proposal, case)


def _has_empty_output(case: Case) -> bool:
    return any(output.numel() == 0 for output in case.outputs)


def _first_that_runs(source: str) -> _Trial:
    """Return the first proposal at which the reference works."""
    errors = []
    proposals = itertools.islice(_proposals(source), MOST_PROPOSALS)
    for number, proposal in enumerate(proposals):
        try:
            if _is_affordable(source, {**proposal.small, **proposal.pinned}, count_weights=number > 0):
                case = proposal.case(source)
                if not _has_empty_output(case):
                    return _Trial(proposal, case)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise ValueError("its inputs stay too large, whichever constants are lowered")


def _proposals(source: str) -> Iterator[_Proposal]:
    """Yield sizes to try: first with all of them made small, then with all but one, and so on.

    Some may have to stay as they are, because the model has them built in. The batch is made smaller than
    the other sizes, unless it must stay equal to one of them.
    """
    apart = guess(source, batch_apart=True)
    tied = guess(source, batch_apart=False)
    batch_equals_another = any(is_batch(key) and str(size) in apart for key, size in apart.items())
    fewer_heads = with_fewer_heads(source)
    if fewer_heads:
        for cap in SIZE_CAPS:
            yield _Proposal(_capped(apart, (), cap, SMALLEST_BATCH), apart, fewer_heads)
    for kept_count in range(len(apart) + 1):
        for full in [apart, tied] if batch_equals_another else [apart]:
            for kept in itertools.combinations(sorted(full, key=full.__getitem__), kept_count):
                for cap in SIZE_CAPS:
                    yield _Proposal(_capped(full, kept, cap, BATCH_CAP), full, {})


def _capped(full: Sizes, kept: tuple[str, ...], cap: int, batch_cap: int) -> Sizes:
    """Return the sizes with all but the kept ones made small."""
    sizes = dict(full)
    for key in full.keys() - kept:
        while sizes[key] > (batch_cap if is_batch(key) else cap):
            sizes[key] = _halved(sizes[key])
    return sizes


def _halved(size: int) -> int:
    """Return about half of a size, which keeps most of the numbers that divide it. It stays aligned."""
    half = size // 2
    if size % ALIGNMENT == 0 and half > ALIGNMENT:
        return half - half % ALIGNMENT
    return half


def _is_affordable(source: str, sizes: Sizes, count_weights: bool) -> bool:
    """Return whether the tensors at these sizes are small enough to try, without allocating them."""
    weights = []
    try:
        with OnCpu(), torch.device("meta"):
            task = define(resize(source, sizes))
            leaves = tree_leaves(task["get_inputs"]())
            input_elements = sum(leaf.numel() for leaf in leaves if torch.is_tensor(leaf))
            if count_weights:
                model = task["Model"](*task["get_init_inputs"]())
                weights = list(model.parameters())
    except (RuntimeError, NotImplementedError):
        return True  # The task needs real values, so only a real run can tell.
    weight_elements = sum(weight.numel() for weight in weights)
    return bool(input_elements <= MOST_INPUT_ELEMENTS and weight_elements <= MOST_WEIGHT_ELEMENTS)


def _cost(trial: _Trial) -> int:
    """Estimate how much work it is to interpret a case, in elements."""
    case = trial.case
    weights = list(case.parameters.values())
    elements = sum(tensor.numel() for tensor in (*case.inputs, *case.outputs))
    elements += sum(tensor.numel() for tensor in (*weights, *case.model.buffers())) // 4
    has_convolution = any(weight.dim() > 3 for weight in weights)
    return int(elements * CONVOLUTION_COST if has_convolution else elements)


def _shrink(source: str, trial: _Trial) -> _Trial:
    """Halve one size after another, until the case is cheap enough or no size can be halved."""
    has_changed = True
    while has_changed:
        has_changed = False
        for key in _largest_first(trial.proposal.full):
            size = _halved(trial.sizes[key])
            smallest = SMALLEST_BATCH if is_batch(key) else LARGEST_NON_SIZE
            if _cost(trial) <= WANTED_COST or size < smallest:
                continue
            smaller = _with_size(source, trial, key, size)
            if smaller is not None and _cost(smaller) <= _cost(trial):
                trial = smaller
                has_changed = True
    return trial


def _grow(source: str, trial: _Trial, wanted_cost: int) -> _Trial:
    """Double one size after another, towards its full value, for as long as the case stays cheap enough."""
    full = trial.proposal.full
    has_changed = True
    while has_changed:
        has_changed = False
        for key in _largest_first(full):
            if is_batch(key) or trial.sizes[key] == full[key]:
                continue
            size = full[key]
            while _halved(size) > trial.sizes[key]:  # This finds the size before the last halving.
                size = _halved(size)
            larger = _with_size(source, trial, key, size)
            if larger is not None and _cost(trial) < _cost(larger) <= wanted_cost:
                trial = larger
                has_changed = True
    return trial


def _largest_first(sizes: Sizes) -> list[str]:
    return sorted(sizes, key=lambda key: -sizes[key])
