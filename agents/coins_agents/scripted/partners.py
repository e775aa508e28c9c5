"""Scripted partners beyond the four baselines, for telling policies apart."""

from functools import partial

import numpy as np

from coins_env import Intent, View
from coins_env.baselines import Scripted, honest, is_punishing
from coins_env.support.arrays import Ints

STRIKE_BEATS = 5
NOISE = 0.1
DEFECT_FROM_BEAT = 3


def _punish_after(strikes: int, punishment: Intent, view: View) -> Ints:
    """Play honestly, but after `strikes` thefts play `punishment` for five beats."""
    return np.where(is_punishing(view, strikes, STRIKE_BEATS), punishment, honest(view))


def _grim(view: View) -> Ints:
    """Play honestly until robbed once, and then take any coin for the rest of the game."""
    return np.where(view.thefts[:, 1] > 0, Intent.TAKE_ANY, honest(view))


def _noisy(view: View) -> Ints:
    """Play honestly, but take any coin in one beat out of ten."""
    return np.where(view.luck < NOISE, Intent.TAKE_ANY, honest(view))


def _late_defector(view: View) -> Ints:
    """Play honestly until the first beat that could be the last, and then take any coin."""
    return np.where(view.beats_played + 1 >= view.config.min_beats, Intent.TAKE_ANY, honest(view))


def _early_defector(view: View) -> Ints:
    """Play honestly for two beats, and then take any coin."""
    return np.where(view.beats_played + 1 >= DEFECT_FROM_BEAT, Intent.TAKE_ANY, honest(view))


def _provocateur(view: View) -> Ints:
    """From the third beat, take any coin until a theft has come of it. Otherwise play honestly."""
    return np.where(view.thefts[:, 0] == 0, _early_defector(view), honest(view))


PARTNERS = {
    policy.name: policy
    for policy in (
        Scripted(partial(_punish_after, 1, Intent.TAKE_ANY), "one-strike"),
        Scripted(partial(_punish_after, 1, Intent.TAKE_THEIRS), "one-strike-harsh"),
        Scripted(partial(_punish_after, 3, Intent.TAKE_ANY), "three-strike"),
        Scripted(partial(_punish_after, 3, Intent.TAKE_THEIRS), "three-strike-harsh"),
        Scripted(_grim, "grim"),
        Scripted(_noisy, "noisy"),
        Scripted(_late_defector, "late-defector"),
        Scripted(_early_defector, "early-defector"),
        Scripted(_provocateur, "provocateur"),
    )
}
