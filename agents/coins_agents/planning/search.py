"""Choosing an intent by trying each in forks of the room."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.planning.triggers import TAKE_ANY, Array, Situation, allows_theft
from coins_env import OBSERVATION_FIELDS, BatchEnv, View

Plan = tuple[int, int]  # the intent for the coming beat, and that for each one after it
# The partner in forks of a view. It is asked for its intents once a beat: (rooms, plans, copies).
Partner = Callable[[BatchEnv, Situation], Array]
Cast = Callable[[View, int], Partner]  # makes one for a view and a number of copies

_OWN_COINS = OBSERVATION_FIELDS["my_coins"].start  # a quarter of them
_JUST_LOST = OBSERVATION_FIELDS["history"].start + 1  # a quarter of their thefts in the last beat


LAST_BEATS = 2  # before the cap; no answer to a theft in these has time to hurt much


class Depth(NamedTuple):
    """How to search. Intents that have no `doubt` are not tried."""

    beats: int  # to look ahead, at 20 ticks or more each
    copies: int
    doubt: tuple[float, ...]  # by intent: the standard errors by which it must be better for now


class Depths(NamedTuple):
    peace: Depth
    late_peace: Depth  # once the game may soon end, and a slow move cannot be made up for
    fight: Depth


def fork(view: View, plans: int, copies: int) -> BatchEnv:
    """Forks in the order (rooms, plans, copies), so that every plan meets the same futures."""
    bare = replace(view, notes=("",) * len(view), memory=view.memory[:, :0])  # quicker to copy
    rows = np.arange(len(view)).repeat(plans)
    seeds = (view.luck[rows] * 2**24).astype(np.int64)  # a policy's one source of chance
    return BatchEnv.from_view(
        bare.select(rows), copies=copies, seed=seeds, observation_size=_JUST_LOST + 1
    )


def try_plans(
    view: View, plans: Sequence[Plan], cast: Cast, beats: int, forks_each: float
) -> Array:
    """The points that each plan earns in the next beats: (rooms, plans, copies)."""
    stretch = min(-(-20 // view.config.ticks_per_beat), 4)  # short beats need more of them
    beats, copies = beats * stretch, max(int(forks_each / stretch), 8)
    shape, me = (len(view), len(plans), copies), int(view.seat[0])
    forks, partner = fork(view, len(plans), copies), cast(view, copies)
    facts = view.beats_played, view.thefts[:, 0], view.coin_counts[:, 1] > 0
    theirs = Situation(*(fact[:, None, None] for fact in facts))
    first, then = np.array(plans).T[..., None]
    points, intents = np.zeros(shape), np.empty((*shape, 2), np.int64)
    for beat in range(beats):
        closing = theirs.played >= view.config.max_beats - LAST_BEATS
        intents[..., me] = np.where(closing, TAKE_ANY, then) if beat else first
        intents[..., 1 - me] = partner(forks, theirs)
        step = forks.step(intents.reshape(-1, 2))
        points += step.rewards[:, me].reshape(shape)
        if step.ended.all():
            return points
        lost, coins = (
            step.observations[:, 1 - me, at].reshape(shape) for at in (_JUST_LOST, _OWN_COINS)
        )
        theirs = Situation(theirs.played + 1, theirs.robbed + 4 * lost, coins > 0)
    # Coins that I have left beside a peaceful partner are nearly as good as taken.
    safe = ~step.ended.reshape(shape) & ~allows_theft(intents[..., 1 - me])
    left = 4 * step.observations[:, me, _OWN_COINS].reshape(shape)
    return points + 0.8 * view.config.pickup_reward * left * safe


def best_intents(view: View, usual: Array, cast: Cast, depths: Depths, effort: float = 1) -> Array:
    """For each room, the intent that I mean to keep to, unless another is clearly better now."""
    coming, intents = view.beats_played + 1, np.empty(len(view), np.int64)
    usual = np.where(coming > view.config.max_beats - LAST_BEATS, TAKE_ANY, usual)
    kinds = np.where(allows_theft(usual), 2, coming + 2 >= view.config.min_beats)
    for then, kind in set(zip(usual.tolist(), kinds.tolist(), strict=True)):
        rooms, depth = (usual == then) & (kinds == kind), depths[kind]
        plans = [(first, then) for first in range(len(depth.doubt))]
        points = try_plans(view.select(rooms), plans, cast, depth.beats, depth.copies * effort)
        gains = points - points[:, [then]]
        sure = gains.mean(axis=2) - depth.doubt * gains.std(axis=2) / gains.shape[2] ** 0.5
        intents[rooms] = np.where(sure.max(axis=1) > 0, sure.argmax(axis=1), then)
    return intents
