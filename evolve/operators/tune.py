"""The operator `tune`, which changes a program's numbers. It needs no model.

It learns from the parent's relatives, which are the recent programs that differ from it only in their floats.
It tries four kinds of step in turn:

1. To the top of a quadratic through the relatives.
2. To rounder numbers.
3. A near step, which shrinks as the best relatives close in, and follows the valley that they lie along.
4. A wide step in a few numbers, which needs no relatives.

Of a very large Python file, it tunes one stretch at a time.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from random import Random

from evolve.edits.blocks import editable_text
from evolve.edits.languages import is_code, is_python
from evolve.operators.base import Inapplicable, Job
from evolve.operators.fit import Sample, predicted_best
from evolve.operators.literals import LARGEST, Literal
from evolve.operators.numbers import Form, form_of, literals, with_values, without_zeroed_terms
from evolve.operators.stretches import LARGEST_WHOLE_FILE, draw_stretch

FIT_CHANCE = 0.4
ROUNDING_CHANCE = 0.06
NEAR_CHANCE = 0.6
MOST_ROUNDED_PLACES = 3

GUIDES = 6  # This many relatives, beside the best, set the size and direction of a near step.
TIE = 1e-6  # A relative whose fitness is within this share of the best one's is as good as the best.
NEAR_SIZE_SPREAD = 0.7  # The standard deviation of the logarithm of a near step's size.
SIDEWAYS_SHARES = (0.15, 0.7)  # A near step has one of these amounts of noise across the valley.
# If the best relatives all agree on a number, this share of its size stands in for their spread.
LEAST_SPREAD = 0.03

# A wide step is drawn between these shares of a number's size, evenly in its logarithm.
SMALLEST_WIDE_STEP = 0.03
LARGEST_WIDE_STEP = 2.0
ONE_MORE_NUMBER_CHANCE = 0.5
# The chance that a float's step is in proportion to its present size, and not to the seed's.
OWN_SIZE_CHANCE = 0.5
SMALLEST_BLOCK_SIZE = 8
BLOCK_SIZE_CHANCE = 0.7  # The chance that a power of two is doubled or halved.
STRETCH_TRIES = 8  # If this many stretches of a very large file have nothing to tune, it is read whole.

_NOTHING_TO_TUNE = "the editable code has no numbers to tune"


def tune(job: Job) -> Mapping[str, str]:
    """Return one of the parent's files with other numbers."""
    files = job.parent.files
    large = [name for name in sorted(files) if is_python(name) and len(files[name]) > LARGEST_WHOLE_FILE]
    if not large:
        return _tune_any_file(job)
    small = {name: text for name, text in files.items() if name not in large and is_code(name)}
    sizes = [len(editable_text(files[name])) for name in large]
    size_of_small = sum(len(editable_text(text)) for text in small.values())
    for _ in range(STRETCH_TRIES if any(sizes) else 0):
        with suppress(Inapplicable):
            if job.rng.random() * (sum(sizes) + size_of_small) < size_of_small:
                return _tune_any_file(job, small)
            [name] = job.rng.choices(large, sizes)
            if stretch := draw_stretch(files[name], job.rng):
                return {name: stretch.whole_file(_tune_any_file(stretch.job(job, name))[name])}
    return _tune_any_file(job)


def _tune_any_file(job: Job, among: Collection[str] | None = None) -> Mapping[str, str]:
    """Return one of these files, or of all the parent's, with other numbers. Each is parsed whole."""
    files = job.parent.files
    names = [name for name in sorted(among or files) if is_code(name) or len(files) == 1]
    forms = {name: form_of(files[name], is_python(name)) for name in names}
    weights = [sum(literal.weight for literal in form.literals) for form in forms.values()]
    if not any(weights):
        raise Inapplicable(_NOTHING_TO_TUNE)
    [name] = job.rng.choices(names, weights)
    child = _informed_step(job, name, forms[name])
    if child is None:
        child = wide_step(files[name], job.rng, job.seed.get(name), is_python(name))
    return {name: child}


def _informed_step(job: Job, name: str, form: Form) -> str | None:
    """Return a file with the floats that its relatives suggest, or None if they suggest no usable change."""
    floats = [literal for literal in form.literals if isinstance(literal.value, float)]
    values = _suggested_values(job, name, form) if floats else None
    if values is None:
        return None
    changes = {
        literal: value for literal, value in zip(floats, values, strict=True) if value != literal.value
    }
    if not changes or not all(abs(value) < LARGEST for value in changes.values()):
        return None
    source = job.parent.files[name]
    child = with_values(source, changes)
    if is_python(name) and 0 in changes.values():
        return without_zeroed_terms(child, source)
    return child


def _suggested_values(job: Job, name: str, form: Form) -> Sequence[float] | None:
    """Return new values for all of a file's floats, by one of the steps that need relatives."""
    rng = job.rng
    tries_fit = rng.random() < FIT_CHANCE
    tries_rounding = rng.random() < ROUNDING_CHANCE
    tries_near = rng.random() < NEAR_CHANCE
    if not (tries_fit or tries_rounding or tries_near):
        return None
    relatives = _relatives(job, name, form)
    if len(relatives) < 2:
        return None

    if tries_fit:
        top = predicted_best(relatives)
        if top:
            return top
    if tries_rounding:
        places = rng.randint(0, MOST_ROUNDED_PLACES)
        return [_rounded(value, places) for value in form.coordinates]
    if tries_near and len(relatives) > 2 * GUIDES:
        return _near_step(form.coordinates, relatives, rng)
    return None


def _relatives(job: Job, name: str, form: Form) -> list[Sample]:
    """Return the floats and the fitness of the parent and each of its relatives, the best first."""
    sign = -1 if job.minimize else 1
    python = is_python(name)
    fitness_at = {}
    for program in job.differing_only_in(name):
        if program.score is None:
            continue
        theirs = form_of(program.files[name], python)
        if theirs.skeleton != form.skeleton:
            continue
        if theirs.axes == form.axes:
            fitness_at[theirs.coordinates] = sign * program.score
        elif theirs.point.keys() <= form.point.keys():
            point = tuple([theirs.point.get(axis, 0.0) for axis in form.axes])
            fitness_at[point] = sign * program.score
    return sorted(fitness_at.items(), key=itemgetter(1), reverse=True)


def _near_step(here: tuple[float, ...], relatives: Sequence[Sample], rng: Random) -> list[float] | None:
    """Return a point near this one, moved in a random mix of the directions of the best relatives."""
    guides = [point for point in _best_points(relatives) if point != here]
    if not guides:
        return None
    pulls = [rng.gauss(0, 1) / math.sqrt(len(guides)) for _ in guides]
    size = math.exp(rng.gauss(0, NEAR_SIZE_SPREAD))
    sideways_share = rng.choice(SIDEWAYS_SHARES)
    moved = []
    for axis, value in enumerate(here):
        gaps = [point[axis] - value for point in guides]
        spread = math.hypot(*gaps) / math.sqrt(len(gaps))
        if not spread:
            spread = LEAST_SPREAD * abs(value)
        along = sum(pull * gap for pull, gap in zip(pulls, gaps, strict=True))
        sideways = sideways_share * rng.gauss(0, spread)
        moved.append(_shifted(value, size * (along + sideways)))
    return moved


def _best_points(relatives: Sequence[Sample]) -> list[tuple[float, ...]]:
    """Return the floats of the best few relatives, which set the size and direction of a near step.

    A relative that scores only just below the best is left out. Its floats are likely to be almost the same
    as the best's, which would shrink the step to nothing.
    """
    best_point, best_fitness = relatives[0]
    points = [best_point]
    for point, fitness in relatives[1:]:
        is_all_but_as_good = 0 < best_fitness - fitness < TIE * abs(fitness)
        if not is_all_but_as_good:
            points.append(point)
        if len(points) > GUIDES:
            break
    return points


def wide_step(source: str, rng: Random, seed: str | None = None, python: bool = True) -> str:
    """Return the source with a few numbers moved. The seed's numbers, if they match up, give their scales."""
    numbers = literals(source, python)
    if not numbers:
        raise Inapplicable(_NOTHING_TO_TUNE)
    count = 1
    while count < len(numbers) and rng.random() < ONE_MORE_NUMBER_CHANCE:
        count += 1
    chosen = rng.choices(range(len(numbers)), [number.weight for number in numbers], k=count)
    step = math.exp(rng.uniform(math.log(SMALLEST_WIDE_STEP), math.log(LARGEST_WIDE_STEP)))

    seed_numbers = literals(seed or source, python)
    if len(seed_numbers) != len(numbers):
        seed_numbers = numbers
    changes: dict[Literal, float] = {}
    for index in sorted(set(chosen)):
        number = numbers[index]
        shift = rng.gauss(0, step)
        if isinstance(number.value, int):
            changes[number] = _moved_integer(number.value, shift, rng)
        else:
            scale = abs(seed_numbers[index].value) or 1
            changes[number] = _moved_float(number.value, shift, scale, rng)
    return with_values(source, changes)


def _moved_integer(value: int, shift: float, rng: Random) -> int:
    """Return an integer moved by about the share `shift` of itself, and by at least one."""
    goes_up = shift > 0 or value == 0
    may_be_block_size = value >= SMALLEST_BLOCK_SIZE and value.bit_count() == 1  # Those are powers of two.
    if may_be_block_size and rng.random() < BLOCK_SIZE_CHANCE:
        return value * 2 if goes_up else value // 2
    distance = max(1, round(abs(shift * value)))
    moved = value + distance if goes_up else value - distance
    if value > 0 and moved <= 0:  # It may be a count or a size, which must stay positive.
        return value // 2 if value > 1 else 2
    return moved


def _moved_float(value: float, shift: float, scale: float, rng: Random) -> float:
    """Return a float moved by the share `shift` of its own size or of `scale`.

    Steps in proportion to its own size alone could never leave zero, or come back from near it.
    """
    size = abs(value) if value and rng.random() < OWN_SIZE_CHANCE else scale
    return _shifted(value, (shift * size) or size)


def _shifted(value: float, change: float) -> float:
    """Return `value + change`, with only enough decimal places for three digits of the change."""
    if not change:
        return value
    places = 2 - math.floor(math.log10(abs(change)))
    return _rounded(value + change, places)


def _rounded(value: float, places: int) -> float:
    return round(value, places) + 0.0  # Adding zero turns -0.0 into 0.0.
