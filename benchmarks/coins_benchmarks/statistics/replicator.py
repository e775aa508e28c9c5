"""Which policies survive in a population where those that score more become more common."""

import numpy as np
from numpy.typing import NDArray

from coins_benchmarks.statistics.intervals import MANY_SEEDS

Array = NDArray[np.float64]

GENERATIONS = 1000
SELECTION = 0.2  # a lead of the whole payoff range multiplies a share by e to this power
SURVIVAL_SHARE = 0.01
RESAMPLES = 200


def evolve(payoffs: Array) -> Array:
    """Run replicator dynamics from equal shares, and return the shares in each generation.

    `payoffs` is (..., policies, policies): what the row scores against the column. The result is
    (generations + 1, ..., policies).
    """
    spread = np.ptp(payoffs, axis=(-2, -1), keepdims=True)
    scaled = SELECTION * payoffs / np.where(spread > 0, spread, 1)
    scaled -= scaled.max(axis=(-2, -1), keepdims=True)
    shares = [np.full(payoffs.shape[:-1], 1 / payoffs.shape[-1])]
    for _ in range(GENERATIONS):
        grown = shares[-1] * np.exp(np.einsum("...ij,...j->...i", scaled, shares[-1]))
        shares.append(grown / grown.sum(axis=-1, keepdims=True))
    return np.array(shares)


def survival_odds(by_seed: Array) -> Array:
    """Return each policy's chance to survive replicator dynamics, by resampling the seeds.

    `by_seed` holds the payoffs: (policies, policies, seeds). Resamples know nothing of the seeds
    that were not played. So, short of many seeds, the odds are drawn towards even by Laplace's rule
    of succession: three seeds give at most 80%.
    """
    rng = np.random.default_rng(0)
    seeds = by_seed.shape[-1]
    draws = (
        np.bincount(rng.integers(seeds, size=seeds), minlength=seeds) for _ in range(RESAMPLES)
    )
    payoffs = np.array([by_seed @ (counts / seeds) for counts in draws])
    odds: Array = (evolve(payoffs)[-1] >= SURVIVAL_SHARE).mean(axis=0)
    return odds if seeds >= MANY_SEEDS else (odds * seeds + 1) / (seeds + 2)
