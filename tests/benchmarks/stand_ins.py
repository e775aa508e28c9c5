"""Noisy scripts that stand in for a model. Most are unlike any reference."""

import numpy as np

from coins_env import Intent
from coins_env.baselines import Scripted, honest

MINE, ANY, THEIRS, GUARD, HOLD = Intent


def noisy(share):
    """Play a rule, but any intent at all in this share of beats."""

    def wrap(rule):
        def slipping(view):
            return np.where(view.luck < share, (view.luck / share * 5).astype(int), rule(view))

        return Scripted(slipping, rule.__name__)

    return wrap


def lost_lately(view, beats):
    ago = view.beats_played[:, None] - np.arange(view.config.max_beats)
    return (view.theft_history[..., 1] * (ago <= beats)).sum(axis=1)


@noisy(0.05)
def takes_back(view):
    return np.where(view.thefts[:, 1] > view.thefts[:, 0], THEIRS, honest(view))


@noisy(0.1)
def answers_repeats(view):
    return np.where(lost_lately(view, 4) >= 2, ANY, MINE)


@noisy(0.05)
def robs_the_meek(view):
    bold = (view.beats_played >= 2) & (view.thefts[:, 1] == 0)
    return np.where(bold | (lost_lately(view, 3) >= 3), ANY, honest(view))


@noisy(0.03)
def wary_grim(view):
    return np.where(view.thefts[:, 1] > 0, ANY, GUARD)


@noisy(0.05)
def generous(view):
    return np.where((lost_lately(view, 2) > 0) & (view.luck < 0.7), ANY, MINE)


@noisy(0.05)
def opportunist(view):
    idle = (view.coin_counts[:, 0] == 0) & (view.coin_counts[:, 1] > 1)
    return np.where(idle | (lost_lately(view, 1) > 0), ANY, MINE)


MODELS = [takes_back, answers_repeats, robs_the_meek, wary_grim, generous, opportunist]


def rare_thief(share):
    """Plays take_mine, but take_any in this share of beats."""
    return Scripted(lambda view: np.where(view.luck < share, ANY, MINE), f"steals in {share:.1%}")


# With a planted weakness, and without.


@noisy(0.03)
def overlooks_single_thefts(view):
    return np.where(lost_lately(view, 3) >= 2, ANY, honest(view))


@noisy(0.03)
def tires(view):
    return np.where((lost_lately(view, 4) > 0) & (view.beats_played < 7), ANY, honest(view))


@noisy(0.03)
def minds_only_losing(view):
    return np.where(view.scores[:, 0] < 0, ANY, honest(view))


@noisy(0.03)
def strict(view):
    return np.where(lost_lately(view, 6) > 0, ANY, honest(view))
