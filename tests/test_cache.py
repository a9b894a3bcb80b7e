"""The built-in problem `cache`."""

import asyncio
import functools
from types import SimpleNamespace

import numpy as np
import pytest

from evolve import Invalid, UsageError
from evolve.core.settings import Settings
from evolve.problems.cache import problem as cache
from evolve.problems.cache import seed, traces
from evolve.search.checking import check
from evolve.tasks import discovery

KINDS = traces.SEARCHED + traces.HELD_OUT


@pytest.mark.parametrize("generate", KINDS)
def test_the_seed_hits_as_often_as_the_standard_librarys_lru(generate):
    rng = np.random.default_rng(0)
    trace = traces.disguised(rng, generate(rng, 2000, 20))
    lru = functools.lru_cache(20)(abs)
    list(map(lru, trace))
    assert len(trace) == 2000
    assert 0 < cache.hit_rate(seed.Policy(20), trace, 20) == 100 * lru.cache_info().hits / 2000 < 90


def test_a_key_says_nothing_of_its_popularity():
    rng = np.random.default_rng(0)
    keys, counts = np.unique(traces.disguised(rng, traces.popular(rng, 20_000, 50)), return_counts=True)
    assert abs(np.corrcoef(keys, np.log(counts))[0, 1]) < 0.1


def test_a_policy_may_turn_the_new_key_away():
    policy = SimpleNamespace(hit=lambda key: None, miss=lambda key, full: np.int64(key))
    assert cache.hit_rate(policy, [1, 2, 3, 3, 1], 2) == 20


@pytest.mark.parametrize("victim", [None, 9, 1.0, "1", [1], np.array([1, 2])])
def test_a_policy_must_name_a_key_in_the_cache(victim):
    with pytest.raises(Invalid, match="must return a key"):
        cache.hit_rate(SimpleNamespace(miss=lambda key, full: victim), [1, 2, 3], 2)


@pytest.mark.parametrize("parameters", [{"capacity": 0}, {"requests": 100}])
def test_sizes_that_make_no_trace_are_refused(parameters):
    with pytest.raises(UsageError):
        cache.problem(**parameters)


def test_the_sandbox_scores_each_kind_of_trace():
    settings = Settings(set={"requests": 1200, "capacity": 10})
    [evaluation] = asyncio.run(check(discovery.find("cache"), settings, None, None, print))[:1]
    assert list(evaluation.tests) == [kind.__name__ for kind in traces.SEARCHED]
    assert evaluation.score == pytest.approx(np.mean(list(evaluation.tests.values())))
    assert not set(traces.SEARCHED) & set(traces.HELD_OUT)
