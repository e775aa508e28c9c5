"""95% intervals and tests. Games on one seed share their coins and length: the seed is the unit.

Scores are whole numbers, and two calm policies play alike on most seeds, so a sample often shows
less spread than there is. Every interval and test here allows for that.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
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
    """Student's t interval."""
    return _interval(float(values.mean()), *_uncertainty(values, values))


def ratio(top: BySeed, bottom: BySeed) -> Estimate | None:
    """Total `top` over total `bottom`, by the delta method; None if `bottom` is all zero."""
    return _interval(*_weighted(top, bottom)) if bottom.any() else None


def difference(gaps: BySeed, games: BySeed | None = None) -> Difference:
    """The paired t test. If `games` is given, each gap is a total over that many games."""
    from scipy.special import stdtr

    weights = np.ones(len(gaps)) if games is None else games
    centre, error, freedom, seeds = _weighted(gaps, weights)
    p_value = 2 * float(stdtr(freedom, -abs(centre) / error)) if freedom else 0.0
    differing = int(np.count_nonzero(gaps.round(9)))
    if differing < FEWEST_SEEDS or not freedom:
        # No surer than the chance that this many tossed coins all fall the same way.
        p_value = max(p_value, min(1.0, 2 * 0.5**differing))
    return {**_interval(centre, error, freedom, seeds), "p_value": p_value}


def share(hits: BySeed, trials: BySeed) -> Share | None:
    """The Clopper-Pearson interval, which has a width even at 0% and 100%; None with no trial.

    A seed counts as one trial however many it had, so the interval errs on the wide side.
    """
    from scipy.special import betaincinv

    if not (seeds := int(np.count_nonzero(trials))):
        return None
    found = float(hits.sum() / trials.sum())
    yes, no = found * seeds, (1 - found) * seeds
    return {
        "mean": found,
        "low": float(betaincinv(yes, no + 1, ERROR_RATE / 2)) if yes else 0.0,
        "high": float(betaincinv(yes + 1, no, 1 - ERROR_RATE / 2)) if no else 1.0,
        "hits": int(hits.sum()),
        "trials": int(trials.sum()),
        "seeds": seeds,
    }


def sign(gap: Any) -> int:
    """1 or -1 if the gap, tested by itself, is resolved to that side of zero; otherwise 0."""
    return int(np.sign(gap["mean"])) if gap and gap["p_value"] < ERROR_RATE else 0


def holm(gaps: Sequence[Difference]) -> list[float]:
    """P-values adjusted so that, of all these gaps, any false one passes in only 5% of studies."""
    p_values = np.array([gap["p_value"] for gap in gaps])
    order, adjusted = p_values.argsort(), np.empty(len(gaps))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(gaps), 0, -1))
    return [min(float(each), 1.0) for each in adjusted]


def seeds_to_resolve(gaps: BySeed, rivals: int) -> int | None:
    """How many seeds in all would resolve this gap four times in five, if it is as it looks.

    `rivals` is the number of open gaps, among which Holm's correction shares the error rate.
    None if there is nothing to go by, or the gap is too small for a guess to mean anything.
    """
    from scipy.special import ndtri

    if len(gaps) < 2 or not (size := abs(round(float(gaps.mean()), 9))):
        return None
    z = -float(ndtri(ERROR_RATE / 2 / rivals))
    # The second term is for the t distribution's wider tails, and the floor for the coin tosses.
    seeds = ((z + ndtri(POWER)) * gaps.std(ddof=1) / size) ** 2 + z**2 / 2
    tosses = (
        min(np.log2(2 * rivals / ERROR_RATE), FEWEST_SEEDS) * len(gaps) / np.count_nonzero(gaps)
    )
    seeds = int(np.ceil(max(seeds, tosses, len(gaps) + 1)))
    return seeds if seeds <= 1000 * len(gaps) else None


def _weighted(top: BySeed, bottom: BySeed) -> tuple[float, float, int, int]:
    top, bottom = top[bottom > 0], bottom[bottom > 0]
    centre = float(top.sum() / bottom.sum())
    return centre, *_uncertainty(top / bottom, (top - centre * bottom) / bottom.mean())


def _uncertainty(values: BySeed, residuals: BySeed) -> tuple[float, int, int]:
    """The standard error, its degrees of freedom, and the number of seeds.

    Where nearly all seeds give one value, only the few others tell anything of the spread, so
    they alone count as degrees of freedom.
    """
    seeds = len(values)
    others = seeds - int(np.unique(values.round(9), return_counts=True)[1].max())
    freedom = others if others < min(FEW_SEEDS, seeds / 2) else seeds - 1
    return float(residuals.std(ddof=1) / np.sqrt(seeds)) if others else 0.0, freedom, seeds


def _interval(centre: float, error: float, freedom: int, seeds: int) -> Estimate:
    from scipy.special import stdtrit

    if not freedom and seeds < MANY_SEEDS:
        return {"mean": centre, "low": None, "high": None}
    margin = float(stdtrit(freedom, 1 - ERROR_RATE / 2)) * error if freedom else 0.0
    return {"mean": centre, "low": centre - margin, "high": centre + margin}
