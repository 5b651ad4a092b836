import random
from itertools import combinations
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mm_toolsandbox_traces.analysis import estimators
from mm_toolsandbox_traces.analysis.estimators import Tally

marks = st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=2, max_size=8)


def tallies(scenarios):
    return [Tally(len(runs), sum(runs)) for runs in scenarios]


@given(marks, st.integers(1, 6))
def test_pass_at_k_and_pass_hat_k_equal_a_count_over_every_choice_of_k_runs(scenarios, k):
    for estimator, rule in ((estimators.pass_at_k, any), (estimators.pass_hat_k, all)):
        shares = [fmean(map(rule, combinations(runs, k))) for runs in scenarios if len(runs) >= k]
        assert estimator(tallies(scenarios), k) == (pytest.approx(fmean(shares)) if shares else None)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=30))
def test_with_equal_repetitions_the_standard_error_is_that_of_the_scenario_means(passes):
    expected = stdev(count / 3 for count in passes) / len(passes) ** 0.5
    assert estimators.standard_error([Tally(3, count) for count in passes]) == pytest.approx(expected)


@given(marks)
def test_the_interval_holds_the_rate_and_has_a_width_within_0_and_1(scenarios):
    low, high = estimators.rate_interval(tallies(scenarios))
    assert 0 <= low <= estimators.pooled(tallies(scenarios)).rate <= high <= 1
    assert high - low > 0.05


@pytest.mark.parametrize(("alpha", "beta"), [(0.3, 0.3), (0.2, 4), (5, 5)])
def test_the_interval_covers_the_true_rate_when_scenarios_differ_in_difficulty(alpha, beta):
    rng, covered = random.Random(0), 0
    for _ in range(1000):
        chances = [rng.betavariate(alpha, beta) for _ in range(30)]
        low, high = estimators.rate_interval(tallies([rng.random() < p for _ in range(3)] for p in chances))
        covered += low <= alpha / (alpha + beta) <= high
    assert 930 <= covered <= 995


@pytest.mark.parametrize(("freedom", "point"), [(1, 12.706), (2, 4.303), (3, 3.182), (10, 2.228), (29, 2.045)])
def test_t_matches_the_printed_tables(freedom, point):
    assert estimators.t_critical(freedom) == pytest.approx(point, abs=5e-4)


def test_a_paired_difference_is_a_paired_t_test():
    pairs = [(Tally(3, a), Tally(3, b)) for a, b in [(3, 0), (2, 1), (1, 2), (3, 3), (3, 1)]]
    difference, stderr, interval, p_value = estimators.paired_difference(pairs)
    # The gaps are 3, 1, -1, 0 and 2 thirds, so t is the root of 2, with 4 degrees of freedom.
    assert [difference, stderr, *interval, p_value] == pytest.approx([1 / 3, 0.2357, -0.3211, 0.9877, 0.2302], abs=1e-4)


def test_too_little_data_gives_none_and_never_a_false_certainty():
    assert estimators.standard_error([Tally(3, 1)]) is None
    assert estimators.rate_interval([Tally(3, 1)]) is None
    assert estimators.spread([Tally(30, 1)]) is None
    assert estimators.paired_difference([]) == (None, None, None, None)
    equal_gaps = [(Tally(3, 3), Tally(3, 2)), (Tally(3, 1), Tally(3, 0))]
    assert estimators.paired_difference(equal_gaps) == (1 / 3, 0, None, None)
