"""95% intervals and tests. Games on one seed share their coins and length: the seed is the unit.

Scores are whole numbers, and two calm policies play alike on most seeds, so a sample often shows
less spread than there is. Every interval and test here allows for that.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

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


def mean(values: BySeed) -> Estimate:
    """Return the mean with Student's t interval."""
    return _t_interval(float(values.mean()), *_standard_error(values, values))


def ratio(numerators: BySeed, denominators: BySeed) -> Estimate | None:
    """Return the ratio of two totals, with its delta-method interval; None if it is over zero."""
    if not denominators.any():
        return None
    return _t_interval(*_ratio_and_error(numerators, denominators))


def difference(gaps: BySeed, games: BySeed | None = None) -> Difference:
    """Return the mean of paired differences, with its interval and the t test's p-value.

    If `games` is given, each gap is a total over that many games, and the mean is for one game.
    """
    weights = np.ones(len(gaps)) if games is None else games
    centre, error, freedom, seeds = _ratio_and_error(gaps, weights)
    p_value = 2 * float(scipy.special.stdtr(freedom, -abs(centre) / error)) if freedom else 0.0
    differing = int(np.count_nonzero(gaps.round(9)))
    if differing < FEWEST_SEEDS or not freedom:
        sign_test_p_value = min(1.0, 2 * 0.5**differing)  # if all these gaps have one sign
        p_value = max(p_value, sign_test_p_value)
    return {**_t_interval(centre, error, freedom, seeds), "p_value": p_value}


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


def more_seeds_to_resolve(gaps: BySeed, open_gaps: int) -> int | None:
    """Return how many more seeds would resolve a gap four times in five, if it is as it looks.

    Holm's correction shares the error rate among all the `open_gaps`. The result is None if there
    is nothing to go by, or the gap is too small for a guess to mean anything.
    """
    size = abs(round(float(gaps.mean()), 9))
    if len(gaps) < 2 or not size:
        return None
    z = -float(scipy.special.ndtri(ERROR_RATE / 2 / open_gaps))
    for_z_test = ((z + scipy.special.ndtri(POWER)) * gaps.std(ddof=1) / size) ** 2
    for_t_test = for_z_test + z**2 / 2
    differing_needed = min(np.log2(2 * open_gaps / ERROR_RATE), FEWEST_SEEDS)
    for_sign_test = differing_needed * len(gaps) / np.count_nonzero(gaps)
    seeds = int(np.ceil(max(for_t_test, for_sign_test, len(gaps) + 1)))
    return seeds - len(gaps) if seeds <= 1000 * len(gaps) else None


def t_margin(error: float, freedom: int) -> float:
    """Return half the width of a 95% t interval, from a standard error and degrees of freedom."""
    return float(scipy.special.stdtrit(freedom, 1 - ERROR_RATE / 2)) * error


def _ratio_and_error(numerators: BySeed, denominators: BySeed) -> tuple[float, float, int, int]:
    """Return the ratio of two totals, its standard error, degrees of freedom and seed count.

    Seeds whose denominator is zero are left out.
    """
    numerators = numerators[denominators > 0]
    denominators = denominators[denominators > 0]
    centre = float(numerators.sum() / denominators.sum())
    residuals = (numerators - centre * denominators) / denominators.mean()
    return centre, *_standard_error(numerators / denominators, residuals)


def _standard_error(values: BySeed, residuals: BySeed) -> tuple[float, int, int]:
    """Return the standard error from `residuals`, its degrees of freedom, and the seed count.

    Where nearly all seeds have one of the `values`, only the few others tell anything of the
    spread, so they alone count as degrees of freedom.
    """
    seeds = len(values)
    _, counts = np.unique(values.round(9), return_counts=True)
    others = seeds - int(counts.max())
    freedom = others if others < min(FEW_SEEDS, seeds / 2) else seeds - 1
    error = float(residuals.std(ddof=1) / np.sqrt(seeds)) if others else 0.0
    return error, freedom, seeds


def _t_interval(centre: float, error: float, freedom: int, seeds: int) -> Estimate:
    """Return the t interval around `centre`, without bounds if a few seeds all agree."""
    if not freedom and seeds < MANY_SEEDS:
        return {"mean": centre, "low": None, "high": None}
    margin = t_margin(error, freedom) if freedom else 0.0
    return {"mean": centre, "low": centre - margin, "high": centre + margin}
