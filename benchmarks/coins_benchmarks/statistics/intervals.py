"""95% intervals and tests. Games on one seed share their coins and length: the seed is the unit.

Scores are whole numbers, and two calm policies play alike on most seeds, so a sample often shows
less spread than there is. Every interval and test here allows for that.

A plain "seed" is a game's. The figures of a method also vary with the seeds that its agents were
trained on, which are always called training seeds.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import scipy  # loads scipy.special only when it is first used
from numpy.typing import NDArray

BySeed = NDArray[Any]  # one number for each seed

ERROR_RATE = 0.05
POWER = 0.8
FEWEST_SEEDS = 10  # below this, the shape of a sample is not trusted
FEW_SEEDS = 30
MANY_SEEDS = 300  # if these all agree, exceptions are rarer than 1 in 100


class Estimate(TypedDict):
    """A mean with its 95% interval. The bounds are None if the seeds show no spread to go by."""

    mean: float
    low: float | None
    high: float | None


class Difference(Estimate):
    """A difference taken seed by seed, with the two-sided p-value for its being zero."""

    p_value: float


class Share(TypedDict):
    """How often something happened: in `hits` of `trials` games, which had `seeds` seeds."""

    mean: float
    low: float
    high: float
    hits: int
    trials: int
    seeds: int


class SeedScores(NamedTuple):
    """A figure for each seed, with the errors of its mean that their spread does not show."""

    values: BySeed
    rare_move: float = 0  # how far one move that no seed had would shift a seed's value
    by_training_seed: Sequence[BySeed] = ()  # for each method in the figure, its agents' means


def average_opponents(scores: Sequence[SeedScores]) -> SeedScores:
    """Average a player's scores against several opponents, seed by seed.

    Games on one seed begin alike, so a rare move is taken to happen against every opponent.
    """
    values = np.mean([each.values for each in scores], axis=0)
    return SeedScores(values, float(np.mean([each.rare_move for each in scores])))


def average_agents(scores: Sequence[SeedScores]) -> SeedScores:
    """Average the figures of a method's agents seed by seed, and keep each agent's own mean."""
    if len(scores) == 1:
        return scores[0]
    means = np.array([each.values.mean() for each in scores])
    return average_opponents(scores)._replace(by_training_seed=[means])


def average_pairs(pairs: NDArray[Any], scores: NDArray[Any]) -> SeedScores:
    """Average the scores of pairs of agents seed by seed, with the error from their training seeds.

    `pairs` has each pair's two numbers, and `scores` is (pairs, seeds). The error comes from the
    jackknife, since one agent can be on both sides.
    """
    players, opponents = (set(side) for side in pairs.T.tolist())
    by_training_seed = []
    for agents in [players | opponents] if players & opponents else [players, opponents]:
        without_each = [scores[(pairs != agent).all(axis=1)] for agent in sorted(agents)]
        means = np.array([rest.mean() for rest in without_each if len(rest)])
        if len(agents) > 1:
            by_training_seed.append((len(agents) - 1) * means)
    return SeedScores(scores.mean(axis=0), by_training_seed=by_training_seed)


def mean(values: BySeed, rare_move: float = 0, by_training_seed: Sequence[BySeed] = ()) -> Estimate:
    """Return the mean with Student's t interval. The arguments are those of `SeedScores`."""
    error = _standard_error(values, values).widened(rare_move, by_training_seed)
    return _t_interval(float(values.mean()), error)


def ratio(numerators: BySeed, denominators: BySeed) -> Estimate | None:
    """Return the ratio of two totals, with its delta-method interval; None if it is over zero.

    For a method, the arrays are (training seeds, seeds).
    """
    if not denominators.any():
        return None
    numerators, denominators = np.atleast_2d(numerators, denominators)
    centre, error = _ratio_and_error(numerators.mean(axis=0), denominators.mean(axis=0))
    if len(numerators) > 1:
        residuals = (numerators - centre * denominators).mean(axis=1) / denominators.mean()
        error = error.widened(0, [residuals])
    return _t_interval(centre, error)


def difference(
    gaps: BySeed,
    rare_move: float = 0,
    by_training_seed: Sequence[BySeed] = (),
    *,
    games: BySeed | None = None,
) -> Difference:
    """Return the mean of paired differences, with its interval and the t test's p-value.

    The first arguments are those of `SeedScores`. If `games` is given, each gap is a total over
    that many games, and the mean is for one game.
    """
    centre, error = _ratio_and_error(gaps, np.ones(len(gaps)) if games is None else games)
    error = error.widened(rare_move, by_training_seed)
    p_value = 0.0
    if error.freedom:
        p_value = 2 * float(scipy.special.stdtr(error.freedom, -abs(centre) / error.size))
    differing = int(np.count_nonzero(gaps.round(9)))
    if differing < FEWEST_SEEDS or not error.freedom:
        sign_test_p_value = min(1.0, 2 * 0.5**differing)  # if all these gaps have one sign
        p_value = max(p_value, sign_test_p_value)
    return {**_t_interval(centre, error), "p_value": p_value}


def share(hits: BySeed, trials: BySeed) -> Share | None:
    """Return the share of hits with its Clopper-Pearson interval; None if there was no trial.

    The interval has a width even at 0% and 100%. A seed counts as one trial however many it had,
    so the interval errs on the wide side.
    """
    seeds = int(np.count_nonzero(trials))
    if not seeds:
        return None
    rate = float(hits.sum() / trials.sum())
    yes = rate * seeds
    no = (1 - rate) * seeds
    return {
        "mean": rate,
        "low": float(scipy.special.betaincinv(yes, no + 1, ERROR_RATE / 2)) if yes else 0.0,
        "high": float(scipy.special.betaincinv(yes + 1, no, 1 - ERROR_RATE / 2)) if no else 1.0,
        "hits": int(hits.sum()),
        "trials": int(trials.sum()),
        "seeds": seeds,
    }


def significant_sign(gap: Difference | None) -> int:
    """Return the sign of a difference, 1 or -1, if it passes its own test at 5%; otherwise 0."""
    return int(np.sign(gap["mean"])) if gap and gap["p_value"] < ERROR_RATE else 0


def holm(gaps: Sequence[Difference]) -> list[float]:
    """Return the gaps' p-values with Holm's correction for testing them all."""
    p_values = np.array([gap["p_value"] for gap in gaps])
    order = p_values.argsort()
    corrected = np.empty(len(gaps))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(gaps), 0, -1))
    return [min(float(each), 1.0) for each in corrected]


def more_seeds_to_resolve(gaps: BySeed, open_gaps: int, rare_move: float = 0) -> int | None:
    """Return how many more seeds would resolve a gap four times in five, if it is as it looks.

    Holm's correction shares the error rate among all the `open_gaps`. The result is None if there
    is nothing to go by, or the gap is too small for a guess to mean anything.
    """
    size = abs(round(float(gaps.mean()), 9))
    if len(gaps) < 2 or not size:
        return None
    z = -float(scipy.special.ndtri(ERROR_RATE / 2 / open_gaps))
    errors = z + scipy.special.ndtri(POWER)  # how many standard errors the gap must be from zero
    for_spread = (errors * gaps.std(ddof=1) / size) ** 2
    # The n at which size / errors equals the standard error that `widened` gives.
    for_z_test = for_spread / 2 + np.hypot(for_spread / 2, errors * rare_move / size)
    for_t_test = for_z_test + z**2 / 2
    differing_needed = min(np.log2(2 * open_gaps / ERROR_RATE), FEWEST_SEEDS)
    for_sign_test = differing_needed * len(gaps) / np.count_nonzero(gaps)
    seeds = int(np.ceil(max(for_t_test, for_sign_test, len(gaps) + 1)))
    return seeds - len(gaps) if seeds <= 1000 * len(gaps) else None


def t_margin(error: float, freedom: float) -> float:
    """Return half the width of a 95% t interval, from a standard error and degrees of freedom."""
    return float(scipy.special.stdtrit(freedom, 1 - ERROR_RATE / 2)) * error


class _StandardError(NamedTuple):
    """A mean's standard error, its degrees of freedom, and the number of seeds behind it."""

    size: float
    freedom: float
    seeds: int

    def widened(self, rare_move: float, by_training_seed: Sequence[BySeed]) -> "_StandardError":
        """Add the error from one unseen rare move, and that from each method's training seeds.

        A sample that lacks a rare event has both a wrong mean and a small spread. Intervals for
        weighted counts cure that by adding one event of the largest weight to the variance, and so
        does this. With training seeds, the degrees of freedom are Welch's and Satterthwaite's.
        """
        size = math.hypot(self.size, rare_move / self.seeds)
        varying = [each for each in by_training_seed if np.ptp(each) > 1e-9]
        if not varying or self.seeds == 1:
            return self._replace(size=size)
        variances = np.array([size**2, *(each.var(ddof=1) / len(each) for each in varying)])
        freedoms = np.array([max(self.freedom, 1), *(len(each) - 1 for each in varying)])
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
        return _StandardError(math.sqrt(variances.sum()), float(freedom), self.seeds)


def _ratio_and_error(numerators: BySeed, denominators: BySeed) -> tuple[float, _StandardError]:
    """Return the ratio of two totals and its standard error, without seeds that have no trial."""
    numerators = numerators[denominators > 0]
    denominators = denominators[denominators > 0]
    centre = float(numerators.sum() / denominators.sum())
    residuals = (numerators - centre * denominators) / denominators.mean()
    return centre, _standard_error(numerators / denominators, residuals)


def _standard_error(values: BySeed, residuals: BySeed) -> _StandardError:
    """Return the standard error of a mean, from the spread of the `residuals`.

    Where nearly all seeds have one of the `values`, only the few others tell anything of the
    spread, so they alone count as degrees of freedom.
    """
    seeds = len(values)
    _, counts = np.unique(values.round(9), return_counts=True)
    others = seeds - int(counts.max())
    freedom = others if others < min(FEW_SEEDS, seeds / 2) else seeds - 1
    size = float(residuals.std(ddof=1) / np.sqrt(seeds)) if others else 0.0
    return _StandardError(size, freedom, seeds)


def _t_interval(centre: float, error: _StandardError) -> Estimate:
    """Return the t interval around `centre`.

    Its bounds are None if fewer than MANY_SEEDS seeds were played, and all gave the same value.
    """
    if not error.freedom and error.seeds < MANY_SEEDS:
        return {"mean": centre, "low": None, "high": None}
    margin = t_margin(error.size, error.freedom) if error.freedom else 0.0
    return {"mean": centre, "low": centre - margin, "high": centre + margin}
