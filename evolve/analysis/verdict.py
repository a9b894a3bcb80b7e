"""How good the winner is, and how far that can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evolve.analysis import published
from evolve.core.records import SEED, Interval, Program, Purpose, Spec
from evolve.evaluators import noise
from evolve.store import Reader, totals

FULL_STUDY_PAIRS = 20  # A study with this many pairs of measurements can stand in for a confirmation.
ROUNDING_MARGIN = 100  # An exact gain counts only if it is over this many times the rounding in its scores.
_LARGEST_EXPONENT = 700  # A float cannot hold e to a much higher power.

Sample = Sequence[float | None]  # These are a program's scores, with None for each evaluation that failed.


def _successes(sample: Sample) -> list[float]:
    return [score for score in sample if score is not None]


def _interval(sample: Sample) -> Interval | None:
    """Return the mean of a sample's scores with its 95% interval, or None if it has fewer than two."""
    scores = _successes(sample)
    if len(scores) < 2:
        return None
    from evolve.stats import interval  # SciPy takes a while to import.

    return interval(scores)


def lead(first: float, second: float, sign: int) -> float:
    """Return how much better the first score is than the second."""
    return sign * (first - second) + 0.0  # Adding zero turns -0.0 into 0.0.


def gains(ours: Sample, theirs: Sample, sign: int) -> list[float]:
    """Return our lead in each pair of measurements in which both succeeded.

    Programs are measured in turns, so comparing neighbours cancels any drift over time.
    """
    return [
        lead(our_score, their_score, sign)
        for our_score, their_score in zip(ours, theirs, strict=False)
        if our_score is not None and their_score is not None
    ]


def leads(ours: Sample, theirs: Sample, spec: Spec) -> list[float]:
    """Return our lead in each pair of measurements, on a scale where noise favours neither side.

    Paired scores are ratios, whose plain mean lies above 1 by noise alone. Their logarithms are compared
    instead, and `as_gain` turns the result back.
    """
    if spec.paired:
        return gains(_logarithms(ours), _logarithms(theirs), spec.sign)
    return gains(ours, theirs, spec.sign)


def _logarithms(sample: Sample) -> Sample:
    return [math.log(score) if score and score > 0 else None for score in sample]


def as_gain(mean_lead: float, spec: Spec) -> float:
    """Return a mean of `leads`, or a bound on it, as a gain. A paired gain is the speed-up less 1."""
    return math.expm1(min(mean_lead, _LARGEST_EXPONENT)) if spec.paired else mean_lead


def _gain_between(ours: Sample, theirs: Sample, spec: Spec) -> Interval | None:
    found = _interval(leads(ours, theirs, spec))
    if found is None:
        return None
    return Interval(as_gain(found.mean, spec), as_gain(found.low, spec), as_gain(found.high, spec), found.n)


def _plus_one(gain: Interval | None) -> Interval | None:
    return gain and Interval(1 + gain.mean, 1 + gain.low, 1 + gain.high, gain.n)


def speedup(reader: Reader) -> Interval | None:
    """Return how many times faster the best program is than the seed, if a paired problem has measured it."""
    return _plus_one(gain(reader)) if reader.spec().paired else None


def _confirmed_score(scores: Sample, spec: Spec) -> Interval | None:
    """Return the mean of these scores with its interval. The mean of paired scores is the geometric one."""
    if spec.paired:
        return _plus_one(_gain_between(scores, [1.0] * len(scores), spec))
    return _interval(scores)


def confirmation(reader: Reader, program: int) -> list[float | None]:
    """Return a program's scores in the last confirmation.

    Only the seed and the winner have such scores, and only while that winner is still the best program.
    """
    conclusions = reader.conclusions()
    if not conclusions:
        return []
    last_round = max(conclusions)
    winner = conclusions[last_round]
    if winner != reader.best() or program not in (SEED, winner):
        return []
    return reader.sample(program, Purpose.CONFIRM, last_round)


def assessed(reader: Reader, program: int) -> Program:
    """Return a program with what was measured after the search: its confirmed and its holdout score."""
    as_searched = reader.program(program)
    holdout_scores = reader.sample(program, Purpose.HOLDOUT)
    holdout = holdout_scores[0] if holdout_scores else None
    confirmed = _confirmed_score(confirmation(reader, program), reader.spec())
    return replace(as_searched, confirmed=confirmed, holdout=holdout)


def gain(reader: Reader) -> Interval | None:
    """Return the best program's gain over the seed, or None while a noisy gain awaits its confirmation."""
    if is_exact(reader):
        return _exact_gain(reader)
    if holdout_decides(reader):
        return _held_out_gain(reader)
    study = deciding_study(reader)
    if study:
        return _studied_gain(reader, study)
    return _confirmed_gain(reader)


def is_exact(reader: Reader) -> bool:
    """Return whether the search's own scores can be reported as they are, with no confirmation."""
    spec = reader.spec()
    return not (spec.needs_confirmation or spec.holdout_decides or reader.fact("judged"))


def holdout_decides(reader: Reader) -> bool:
    """Return whether the gain is the one on the holdout's tests. An opinion needs a second judge instead."""
    return reader.spec().holdout_decides and not reader.fact("judged")


def is_untested(reader: Reader) -> bool:
    """Return whether an exact gain rests on a score that has not yet been seen to repeat."""
    if not is_exact(reader) or reader.best() == SEED or not reader.rests_on_repeating():
        return False
    return len(reader.scores(reader.best())) <= noise.FEWEST_RECHECKS


def deciding_study(reader: Reader) -> Purpose | None:
    """Return the study, a re-validation or an ablation, whose gain is reported in place of the confirmed one.

    A study decides if it refutes a confirmed gain. A large enough study also decides if there is no
    confirmation because the problem was declared exact.
    """
    spec = reader.spec()
    best = reader.best()
    if not spec.needs_confirmation or spec.holdout_decides or reader.fact("judged") or best == SEED:
        return None
    confirmed = _confirmed_gain(reader)
    for study in totals.STUDIES:
        sample = reader.sample(best, study, scorer=spec.confirming_scorer)
        studied = _studied_gain(reader, study)
        if confirmed is None:
            if spec.found_noisy and studied and studied.n >= FULL_STUDY_PAIRS:
                return study
        elif confirmed.low > 0 and _refutes(sample, studied, confirmed):
            return study
    return None


def _refutes(sample: Sample, studied: Interval | None, confirmed: Interval) -> bool:
    """Return whether a study refutes a confirmed gain. `sample` is the best program's scores in the study.

    It does if the program failed too often. It is not enough that the study shows no gain, since it may
    merely be too small: it must also rule out a gain as large as the confirmed one.
    """
    if len(sample) > 1 and noise.unreliable(sample):
        return True
    return studied is not None and studied.low <= 0 and studied.high < confirmed.mean


def _exact_gain(reader: Reader) -> Interval:
    """Return the gain of an exact problem, with equal bounds. One that may be only rounding counts as 0."""
    best = reader.best()
    best_score = reader.program(best).score or 0
    seed_score = reader.program(SEED).score or 0
    found = lead(best_score, seed_score, reader.spec().sign)
    if reader.rests_on_repeating():
        rounding = max(_spread(reader.scores(SEED)), _spread(reader.scores(best)))
        if found <= ROUNDING_MARGIN * rounding:
            found = min(found, 0.0)
    return Interval(found, found, found, 1)


def _held_out_gain(reader: Reader) -> Interval | None:
    """Return the mean gain over the holdout's tests, or None until both programs have been scored on them."""
    best_tests = reader.holdout_tests(reader.best())
    seed_tests = reader.holdout_tests(SEED)
    best_scores = [best_tests.get(name) for name in seed_tests]
    measured = _interval(gains(best_scores, list(seed_tests.values()), reader.spec().sign))
    if measured and reader.best() == SEED:
        return Interval(0.0, 0.0, 0.0, measured.n)
    return measured


def _spread(sample: Sample) -> float:
    """Return the distance from a sample's lowest score to its highest."""
    scores = _successes(sample)
    return max(scores) - min(scores) if scores else 0.0


def _studied_gain(reader: Reader, study: Purpose) -> Interval | None:
    """Return the gain that a study measured, or None if it has too few scores or too many failures."""
    spec = reader.spec()
    best_scores = reader.sample(reader.best(), study, scorer=spec.confirming_scorer)
    if noise.unreliable(best_scores):
        return None
    seed_scores = reader.sample(SEED, study, scorer=spec.confirming_scorer)
    return _gain_between(best_scores, seed_scores, spec)


def _confirmed_gain(reader: Reader) -> Interval | None:
    """Return the gain that the last confirmation measured, or None if the best program has had none."""
    best = reader.best()
    if reader.spec().paired and None in confirmation(reader, best):
        return None  # A patch that is sometimes wrong is no speed-up, however seldom that is.
    last_round = max(reader.conclusions(), default=0)
    best_machines = reader.machines(best, Purpose.CONFIRM, last_round)
    seed_machines = reader.machines(SEED, Purpose.CONFIRM, last_round)
    measurements = zip(confirmation(reader, best), best_machines, seed_machines, strict=False)
    # If a cluster lost a machine half-way, a pair may have been measured on two machines. Such a pair says
    # nothing about the programs, so it is left out.
    best_scores = [
        score if best_machine == seed_machine else None for score, best_machine, seed_machine in measurements
    ]
    measured = _gain_between(best_scores, confirmation(reader, SEED), reader.spec())
    if measured and best == SEED:
        return Interval(0.0, 0.0, 0.0, measured.n)  # The seed gains nothing over itself, however noisy it is.
    return measured


def record(reader: Reader, best: Program) -> dict[str, Any] | None:
    """Return how the best program compares with the published record, or None if there is no such record."""
    figure = published.to_beat(reader)
    if figure is None:
        return None
    second_checks = reader.sample(best.id, Purpose.VERIFY)
    verified_scores = _successes(second_checks)
    if best.confirmed:
        score = best.confirmed.mean
    elif verified_scores:
        # The score from verifying the result again is used, since the search's score may include more than
        # the construction's value.
        score = verified_scores[-1]
    else:
        score = best.score or 0
    return {
        "value": figure.value,
        "source": figure.source,
        "lead": lead(score, figure.value, reader.spec().sign),
        "beaten": figure.claimable and _beats(reader, best, second_checks, figure.value),
        "claimable": figure.claimable,
        "checked": bool(second_checks or best.confirmed),
    }


def _beats(reader: Reader, best: Program, second_checks: Sample, record: float) -> bool:
    """Return whether the best program has been shown to beat a record. The search's own score never shows it.

    A noisy score's whole confirmed interval must beat it, and every second check of an exact score must.
    """
    spec = replace(reader.spec(), best_known=record)
    evidence = second_checks
    if spec.needs_confirmation:
        evidence = [best.confirmed.low, best.confirmed.high] if best.confirmed else []
    if not evidence or not all(spec.beats_record(score) for score in evidence):
        return False
    return deciding_study(reader) is None
