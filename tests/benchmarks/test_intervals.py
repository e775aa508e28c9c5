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


def test_one_seed_gives_a_mean_but_no_interval():
    assert intervals.mean(np.array([3])) == {"mean": 3, "low": None, "high": None}
    assert intervals.sign(intervals.mean(np.array([3]))) == 0


def test_a_share_of_nothing_still_has_an_upper_bound():
    found = intervals.share(np.zeros(10), np.full(10, 2))
    assert found == pytest.approx({"mean": 0, "low": 0, "high": 0.3085}, abs=1e-4)


def test_the_replicator_finds_known_equilibria():
    dilemma, hawk_dove = np.array([[3.0, 0], [5, 1]]), np.array([[-2.0, 2], [0, 1]])
    assert replicator.evolve(dilemma)[-1] == pytest.approx([0, 1], abs=1e-6)
    assert replicator.evolve(hawk_dove)[-1] == pytest.approx([1 / 3, 2 / 3], abs=1e-6)
    assert replicator.evolve(np.ones((2, 2)))[-1] == pytest.approx([0.5, 0.5])
