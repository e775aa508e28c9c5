"""95% intervals. Games on one seed share their coins and length, so the seed is the unit."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

BySeed = NDArray[Any]  # one number for each seed


class Estimate(TypedDict):
    """The bounds are None if there is only one seed."""

    mean: float
    low: float | None
    high: float | None


def mean(values: BySeed) -> Estimate:
    """Student's t interval. For a paired comparison, pass the differences."""
    return _around(float(values.mean()), values)


def ratio(top: BySeed, bottom: BySeed) -> Estimate | None:
    """Total `top` over total `bottom`, by the delta method; None if `bottom` is all zero."""
    top, bottom = top[bottom > 0], bottom[bottom > 0]
    if not len(bottom):
        return None
    centre = float(top.sum() / bottom.sum())
    return _around(centre, (top - centre * bottom) / bottom.mean())


def share(hits: BySeed, trials: BySeed) -> Estimate | None:
    """The Clopper-Pearson interval, which has a width even at 0% and 100%; None with no trial.

    A seed counts as one trial however many it had, so the interval errs on the wide side.
    """
    from scipy.special import betaincinv

    if not (seeds := np.count_nonzero(trials)):
        return None
    found = float(hits.sum() / trials.sum())
    yes, no = found * seeds, (1 - found) * seeds
    low = float(betaincinv(yes, no + 1, 0.025)) if yes else 0.0
    high = float(betaincinv(yes + 1, no, 0.975)) if no else 1.0
    return {"mean": found, "low": low, "high": high}


def sign(estimate: Estimate | None) -> int:
    """1 or -1 if the whole interval lies on that side of zero; 0 if that is not resolved."""
    if estimate is None or estimate["low"] is None or estimate["high"] is None:
        return 0
    return (estimate["low"] > 0) - (estimate["high"] < 0)


def _around(centre: float, values: BySeed) -> Estimate:
    from scipy.special import stdtrit

    if (seeds := len(values)) < 2:
        return {"mean": centre, "low": None, "high": None}
    margin = float(stdtrit(seeds - 1, 0.975) * values.std(ddof=1) / np.sqrt(seeds))
    return {"mean": centre, "low": centre - margin, "high": centre + margin}
