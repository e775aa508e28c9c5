"""What a learner is paid, if that is not simply its score."""

import reprlib
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from coins_env import CoinsError
from coins_env.support.arrays import Floats

# From the learner's rewards in a beat and the other cog's, each (seats,), to what it learns from.
Reward: TypeAlias = Callable[[Floats, Floats], ArrayLike]

LIMIT = 1e9  # squares of sums of these still fit in a float32


def inequity_aversion(
    mine: Floats, theirs: Floats, envy: float = 0.25, guilt: float = 0.75
) -> Floats:
    """Return Fehr and Schmidt's utility: a point behind costs `envy`, and one ahead `guilt`."""
    ahead = mine - theirs
    utility: Floats = mine - envy * np.maximum(-ahead, 0) - guilt * np.maximum(ahead, 0)
    return utility


def check_reward(reward: Reward | None) -> Reward | None:
    """Return a user's function after a trial call, so that a faulty one is refused at once."""
    if reward is not None:
        pay(reward, np.zeros(2, np.float32), np.zeros(2, np.float32))
    return reward


def pay(reward: Reward, mine: Floats, theirs: Floats) -> Floats:
    """Return what a user's function gives, checked before it can spoil the weights."""
    rule = "takes two arrays, the learner's rewards and the other cog's, and returns one like them"
    try:
        paid = np.asarray(given := reward(mine, theirs))
    except Exception as error:
        raise CoinsError(
            f"A reward {rule}. Yours failed: {type(error).__name__}: {error}"
        ) from error
    if not np.can_cast(paid.dtype, np.float64, "same_kind"):
        raise CoinsError(f"A reward {rule}. Yours gave {reprlib.repr(given)}.")
    if paid.shape != mine.shape:
        raise CoinsError(f"A reward {rule}. Yours gave the shape {paid.shape} for {mine.shape}.")
    if len(bad := paid[~(np.abs(paid, dtype=float) <= LIMIT)]):
        raise CoinsError(f"A reward must be a number within ±{LIMIT:,.0f}. Yours gave {bad[0]}.")
    return paid.astype(np.float32)
