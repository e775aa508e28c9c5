"""Whole classic games between two policies."""

from collections.abc import Iterable

import numpy as np

from coins_env.classic.batch import MAX_ROOMS, BatchEnv, Outcomes
from coins_env.classic.policy import Policy
from coins_env.classic.rules import STEPS
from coins_env.seeds import check_seeds


def play_many(
    first: Policy | str, second: Policy | str, seeds: Iterable[int], *, size: int = 3
) -> Outcomes:
    """Play a classic game on each seed, with `first` in seat 0, and return the results.

    Each player is a policy or the name of a script. A game depends on no seed but its own.
    """
    checked = check_seeds(seeds, MAX_ROOMS)
    batch = BatchEnv(len(checked), size=size, autoreset=False)
    batch.reset(checked)
    for _ in range(STEPS):
        batch.step(np.stack([batch.consult(0, first), batch.consult(1, second)], axis=1))
    return batch.outcomes()
