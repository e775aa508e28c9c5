"""The intervals are checked against the truth: 40,000 seeds stand in for all of them."""

import numpy as np
import pytest

from coins_agents import play_many
from coins_benchmarks.statistics import intervals, replicator

TRIALS = 2000  # so a coverage of 95% is measured to within about 1%


@pytest.fixture(scope="module")
def population():
    def against_greedy(name):
        return play_many(name, "greedy", seeds=np.arange(40_000))

    return against_greedy("reciprocator"), against_greedy("tit-for-tat")


def coverage(estimator, seeds, *columns):
    truth, rng = estimator(*columns)["mean"], np.random.default_rng(0)
    samples = rng.integers(len(columns[0]), size=(TRIALS, seeds))
    estimates = [estimator(*(column[sample] for column in columns)) for sample in samples]
    return np.mean([each["low"] <= truth <= each["high"] for each in estimates])


@pytest.mark.parametrize("seeds", [20, 200])
def test_intervals_cover_the_truth_about_95_times_in_100(population, seeds):
    first, second = population
    pickups, thefts = first.pickups[:, 0], first.thefts[:, 0]
    found = {
        "mean": coverage(intervals.mean, seeds, first.scores[:, 0]),
        "paired": coverage(intervals.mean, seeds, first.scores[:, 0] - second.scores[:, 0]),
        "ratio": coverage(intervals.ratio, seeds, pickups - thefts, pickups),
    }
    assert found == pytest.approx(dict.fromkeys(found, 0.95), abs=0.02)
    assert 0.95 <= coverage(intervals.share, seeds, thefts > 6, np.ones(len(thefts))) < 0.99


@pytest.mark.parametrize("seeds", [1, 2, 100])
def test_seeds_that_all_agree_give_a_mean_but_no_interval(seeds):
    bare, sizes = {"mean": 3, "low": None, "high": None}, np.arange(1, seeds + 1) / 10
    assert intervals.mean(np.full(seeds, 3)) == bare
    assert intervals.ratio(3 * sizes, sizes) == pytest.approx(bare)


@pytest.mark.parametrize(("seeds", "rate"), [(10, 0.1), (30, 0.1), (100, 0.04)])
def test_an_interval_covers_a_figure_that_is_zero_on_most_seeds(seeds, rate):
    rng = np.random.default_rng(0)
    samples = (rng.random((TRIALS, seeds)) < rate) * rng.integers(1, 4, (TRIALS, seeds))
    given = [each for each in map(intervals.mean, samples) if each["low"] is not None]
    assert np.mean([each["low"] <= 2 * rate <= each["high"] for each in given]) >= 0.95


def test_a_share_of_nothing_still_has_an_upper_bound():
    found = intervals.share(np.zeros(10), np.full(10, 2))
    assert [found["mean"], found["low"], found["high"]] == pytest.approx([0, 0, 0.3085], abs=1e-4)


def test_the_replicator_finds_known_equilibria():
    dilemma, hawk_dove = np.array([[3.0, 0], [5, 1]]), np.array([[-2.0, 2], [0, 1]])
    assert replicator.final_shares(dilemma) == pytest.approx([0, 1], abs=1e-6)
    assert replicator.final_shares(hawk_dove) == pytest.approx([1 / 3, 2 / 3], abs=1e-6)
    assert replicator.final_shares(np.ones((2, 2))) == pytest.approx([0.5, 0.5])
