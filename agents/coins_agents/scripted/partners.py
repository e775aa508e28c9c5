"""Scripted partners beyond the four baselines, for telling policies apart."""

from functools import partial

import numpy as np

from coins_env import Intent, View
from coins_env.baselines import Scripted, honest, is_punishing
from coins_env.support.arrays import Flags, Ints

STRIKE_BEATS = 5
NOISE = 0.1


def _when(angry: Flags, intent: Intent, view: View) -> Ints:
    return np.where(angry, intent, honest(view))


def _strikes(strikes: int, punishment: Intent, view: View) -> Ints:
    """After that many thefts, punish for five beats: by taking any coin, or by hunting theirs."""
    return _when(is_punishing(view, strikes, STRIKE_BEATS), punishment, view)


def _grim(view: View) -> Ints:
    """After one theft, take any coin for the rest of the game."""
    return _when(view.thefts[:, 1] > 0, Intent.TAKE_ANY, view)


def _noisy(view: View) -> Ints:
    """Honest, but for a slip in one beat out of ten."""
    return _when(view.luck < NOISE, Intent.TAKE_ANY, view)


def _late_defector(view: View) -> Ints:
    """Honest until the first beat that could be the last."""
    return _when(view.beats_played + 1 >= view.config.min_beats, Intent.TAKE_ANY, view)


PARTNERS = {
    policy.name: policy
    for policy in (
        Scripted(partial(_strikes, 1, Intent.TAKE_ANY), "one-strike"),
        Scripted(partial(_strikes, 1, Intent.TAKE_THEIRS), "one-strike-harsh"),
        Scripted(partial(_strikes, 3, Intent.TAKE_ANY), "three-strike"),
        Scripted(partial(_strikes, 3, Intent.TAKE_THEIRS), "three-strike-harsh"),
        Scripted(_grim, "grim"),
        Scripted(_noisy, "noisy"),
        Scripted(_late_defector, "late-defector"),
    )
}
