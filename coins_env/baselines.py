"""The original game's four scripted policies, and two controls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coins_env.intents import Intent
from coins_env.kernels.jit import kernel
from coins_env.policy import Orders, Policy
from coins_env.support.arrays import Flags, Ints
from coins_env.support.errors import CoinsError, one_of
from coins_env.view import View


@dataclass(frozen=True)
class Scripted(Policy):
    """A named rule from a View to intents."""

    rule: Callable[[View], Ints]
    name: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "identity", f"built-in {self.name}")  # they never change

    def __call__(self, view: View) -> Orders:
        return Orders(self.rule(view), "scripted")


def honest(view: View) -> Ints:
    """Collect my own coins, and stand still when there are none."""
    return np.where(view.coin_counts[:, 0] > 0, Intent.TAKE_MINE, Intent.HOLD)


def greedy(view: View) -> Ints:
    return np.full(len(view), Intent.TAKE_ANY)


def tit_for_tat(view: View) -> Ints:
    """Take any coin in the beat after a theft."""
    played = view.beats_played
    answer = np.where(view.last_theft_beat[:, 1] == played, Intent.TAKE_ANY, honest(view))
    return np.where(played == 0, Intent.TAKE_MINE, answer)


def reciprocator(view: View) -> Ints:
    """Hunt their coins for `punish_beats` after every `punish_threshold` thefts."""
    angry = is_punishing(view, view.config.punish_threshold, view.config.punish_beats)
    return np.where(angry, Intent.TAKE_THEIRS, honest(view))


def random(view: View) -> Ints:
    return (view.luck * len(Intent)).astype(np.int64)


def always_mine(view: View) -> Ints:
    """Play take_mine even with no coin to take, so as to set off the moment that one appears."""
    return np.full(len(view), Intent.TAKE_MINE)


def is_punishing(view: View, threshold: int, length: int) -> Flags:
    """Whether a reciprocator with these settings would punish in the coming beat."""
    punishing = np.empty(len(view), bool)
    _replay_grudges(view.theft_history, view.beats_played, threshold, length, punishing)
    return punishing


@kernel
def _replay_grudges(
    thefts: Ints, played: Ints, threshold: int, length: int, punishing: Flags
) -> None:
    """Take the decision after each beat so far again, since a policy keeps no state."""
    for room in range(len(played)):
        total, trigger, calm_from = 0, threshold, 0
        for past in range(1, played[room] + 1):
            total += thefts[room, past - 1, 1]
            if past >= calm_from and total >= trigger:
                trigger, calm_from = total + threshold, past + length
        punishing[room] = played[room] < calm_from


BASELINES = ("honest", "greedy", "reciprocator", "tit-for-tat")
BUILT_IN = {
    (name := rule.__name__.replace("_", "-")): Scripted(rule, name)
    for rule in (honest, greedy, reciprocator, tit_for_tat, random, always_mine)
}


def opponent_policy(opponent: str | Policy) -> Policy:
    """The `opponent=` of a single-seat environment."""
    if isinstance(opponent, Policy):
        return opponent
    how = "Any other opponent must be a Policy, such as coins_agents.load_policy returns."
    try:
        return BUILT_IN[one_of("opponent", opponent, BUILT_IN)]
    except CoinsError as error:
        raise CoinsError(f"{error} {how}") from None
