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
    """A policy that plays a function from a View to intents, under a fixed name."""

    rule: Callable[[View], Ints]
    name: str
    hears = False

    def __post_init__(self) -> None:
        """Derive the identity from the name alone, since a built-in's play never changes."""
        object.__setattr__(self, "identity", f"built-in {self.name}")  # they never change

    def __call__(self, view: View) -> Orders:
        """Return the rule's intents as orders."""
        return Orders(self.rule(view), "scripted")


def honest(view: View) -> Ints:
    """Return intents that collect the seat's own coins, and stand still when there are none."""
    return np.where(view.coin_counts[:, 0] > 0, Intent.TAKE_MINE, Intent.HOLD)


def greedy(view: View) -> Ints:
    """Return `take_any` for every room."""
    return np.full(len(view), Intent.TAKE_ANY)


def tit_for_tat(view: View) -> Ints:
    """Return `take_any` in the beat after the other cog stole, and honest intents otherwise."""
    played = view.beats_played
    answer = np.where(view.last_theft_beat[:, 1] == played, Intent.TAKE_ANY, honest(view))
    return np.where(played == 0, Intent.TAKE_MINE, answer)


def reciprocator(view: View) -> Ints:
    """Return honest intents, or `take_theirs` where the other cog is being punished.

    A punishment lasts `punish_beats`, and starts after every `punish_threshold` thefts.
    """
    punishing = is_punishing(view, view.config.punish_threshold, view.config.punish_beats)
    return np.where(punishing, Intent.TAKE_THEIRS, honest(view))


def random(view: View) -> Ints:
    """Return a uniformly random intent for each room, drawn from `view.luck`."""
    return (view.luck * len(Intent)).astype(np.int64)


def always_mine(view: View) -> Ints:
    """Return `take_mine` for every room, so that the cog sets off as soon as a coin appears."""
    return np.full(len(view), Intent.TAKE_MINE)


def is_punishing(view: View, threshold: int, length: int) -> Flags:
    """Return for each room whether a reciprocator would punish in the coming beat.

    It punishes for `length` beats after every `threshold` thefts by the other cog.
    """
    punishing = np.empty(len(view), bool)
    _fill_punishing(view.theft_history, view.beats_played, threshold, length, punishing)
    return punishing


@kernel
def _fill_punishing(
    thefts: Ints, played: Ints, threshold: int, length: int, punishing: Flags
) -> None:
    """Fill `punishing` with whether a reciprocator punishes in each room's coming beat.

    A policy keeps no state, so this works through the thefts of every beat so far.
    """
    for room in range(len(played)):
        total = 0
        trigger = threshold
        punish_until = 0
        for past in range(1, played[room] + 1):
            total += thefts[room, past - 1, 1]
            if past >= punish_until and total >= trigger:
                trigger = total + threshold
                punish_until = past + length
        punishing[room] = played[room] < punish_until


BASELINES = ("honest", "greedy", "reciprocator", "tit-for-tat")
_RULES = {
    "honest": honest,
    "greedy": greedy,
    "reciprocator": reciprocator,
    "tit-for-tat": tit_for_tat,
    "random": random,
    "always-mine": always_mine,
}
BUILT_IN = {name: Scripted(rule, name) for name, rule in _RULES.items()}


def opponent_policy(opponent: str | Policy) -> Policy:
    """Return the Policy for an `opponent=` argument, which is a built-in's name or a Policy."""
    if isinstance(opponent, Policy):
        return opponent
    how = "Any other opponent must be a Policy, such as coins_agents.load_policy returns."
    try:
        return BUILT_IN[one_of("opponent", opponent, BUILT_IN)]
    except CoinsError as error:
        raise CoinsError(f"{error} {how}") from None
