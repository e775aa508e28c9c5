"""Which policies survive in a population where those that score more become more common."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from coins_benchmarks.statistics.intervals import MANY_SEEDS

Array = NDArray[np.float64]

GENERATIONS = 1000
SELECTION = 0.2  # a lead of the whole payoff range multiplies a share by e to this power
SURVIVAL_SHARE = 0.01
RESAMPLES = 200


def generations(payoffs: Array) -> Iterator[Array]:
    """Run replicator dynamics: yield equal shares, and then the shares after each generation.

    `payoffs` is (..., policies, policies): what the row scores against the column.
    """
    spread = np.ptp(payoffs, axis=(-2, -1), keepdims=True)
    scaled = SELECTION * payoffs / np.where(spread > 0, spread, 1)
    scaled -= scaled.max(axis=(-2, -1), keepdims=True)
    shares = np.full(payoffs.shape[:-1], 1 / payoffs.shape[-1])
    yield shares
    for _ in range(GENERATIONS):
        grown = shares * np.exp(np.einsum("...ij,...j->...i", scaled, shares))
        shares = grown / grown.sum(axis=-1, keepdims=True)
        yield shares


def final_shares(payoffs: Array) -> Array:
    """Return each policy's share of the population after the last generation."""
    return deque(generations(payoffs), maxlen=1).pop()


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
    odds: Array = (final_shares(payoffs) >= SURVIVAL_SHARE).mean(axis=0)
    return odds if seeds >= MANY_SEEDS else (odds * seeds + 1) / (seeds + 2)
