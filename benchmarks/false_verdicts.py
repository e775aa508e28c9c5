"""How often some gap is resolved among ten equal entrants: python -m benchmarks.false_verdicts

The entrants steal equally often, and differ only in which random numbers they draw.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from coins_agents import play_many
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.statistics.intervals import SeedScores
from coins_env import Intent, View
from coins_env.baselines import Scripted
from coins_env.support.arrays import Ints

ENTRANTS = 10
SAMPLE_SIZES = (2, 3, 5, 10, 30, 100, 1000)  # in seeds


def steal_at_random(chance: float, entrant: int, view: View) -> Ints:
    """Take any coin with this chance. Each entrant draws on other digits of `view.luck`."""
    draw = view.luck * 7919**0.5 * 3**entrant % 1
    return np.where(draw < chance, Intent.TAKE_ANY, Intent.TAKE_MINE)


def equal_entrants(chance: float, seeds: int) -> Ints:
    """Return the scores of equally good policies beside `honest`: (entrants, seeds)."""
    policies = [Scripted(partial(steal_at_random, chance, n), "thief") for n in range(ENTRANTS)]
    games = [play_many(policy, "honest", seeds=range(seeds)) for policy in policies]
    return np.array([each.scores[:, 0] for each in games])


def false_positives(scores: Ints, seeds: int, runs: int) -> NDArray[np.float64]:
    """Return the share of samples with a resolved gap: without Holm's correction, and with it."""
    random = np.random.default_rng(0)
    found = []
    for _ in range(runs):
        chosen = random.choice(scores.shape[1], seeds, replace=False)
        sample = random.permuted(scores[:, chosen], axis=0)
        gaps = paired_gaps({str(n): SeedScores(values) for n, values in enumerate(sample)})
        found.append([any(gap[key] for gap in gaps) for key in ("resolved", "resolved_holm")])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    pool = equal_entrants(chance=0.3, seeds=10_000)
    for size in SAMPLE_SIZES:
        alone, corrected = false_positives(pool, size, runs=1000)
        print(f"{size} seeds: {alone:.1%} uncorrected, {corrected:.1%} corrected")
