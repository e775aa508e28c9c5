"""Choosing an intent by trying each in forks of the room."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.planning.triggers import TAKE_ANY, Array, Situation, allows_theft
from coins_env import OBSERVATION_FIELDS, BatchEnv, View

IntentPlan = tuple[int, int]  # the intent for the coming beat, and that for each one after it
# The partner in forks of a view. It is asked for its intents once a beat: (rooms, plans, copies).
ForkPartner = Callable[[BatchEnv, Situation], Array]
PartnerFactory = Callable[[View, int], ForkPartner]  # takes a view and a number of copies

_OWN_COINS = OBSERVATION_FIELDS["my_coins"].start  # a quarter of them
_JUST_LOST = OBSERVATION_FIELDS["history"].start + 1  # a quarter of their thefts in the last beat
LAST_BEATS = 2  # before the cap; no answer to a theft in these has time to hurt much


class SearchSettings(NamedTuple):
    """How far and how widely to search. Intents beyond the end of `margins` are not tried."""

    beats: int  # to look ahead, at 20 ticks or more each
    copies: int
    margins: tuple[float, ...]  # by intent: the standard errors by which it must beat the usual one


class SettingsByPhase(NamedTuple):
    """The search's settings for each phase that a game can be in."""

    peace: SearchSettings
    late_peace: SearchSettings  # once the game may soon end, and a slow move cannot be made up for
    fight: SearchSettings


def fork(view: View, plans: int, copies: int) -> BatchEnv:
    """Return forks of each room, ordered (rooms, plans, copies). All plans meet the same luck."""
    bare = replace(view, notes=("",) * len(view), memory=view.memory[:, :0])  # quicker to copy
    rows = np.arange(len(view)).repeat(plans)
    seeds = (view.luck[rows] * 2**24).astype(np.int64)  # a policy's one source of chance
    return BatchEnv.from_view(
        bare.select(rows), copies=copies, seed=seeds, observation_size=_JUST_LOST + 1
    )


def try_plans(
    view: View, plans: Sequence[IntentPlan], make_partner: PartnerFactory, beats: int, copies: float
) -> Array:
    """Return the points that each plan earns in forks of the next beats: (rooms, plans, copies)."""
    stretch = min(math.ceil(20 / view.config.ticks_per_beat), 4)  # short beats need more of them
    copies = max(int(copies / stretch), 8)
    shape = len(view), len(plans), copies
    seat = int(view.seat[0])
    forks = fork(view, len(plans), copies)
    partner = make_partner(view, copies)
    facts = view.beats_played, view.thefts[:, 0], view.coin_counts[:, 1] > 0
    theirs = Situation(*(fact[:, None, None] for fact in facts))
    first, then = np.array(plans).T[..., None]
    points = np.zeros(shape)
    intents = np.empty((*shape, 2), np.int64)
    for beat in range(beats * stretch):
        closing = theirs.played >= view.config.max_beats - LAST_BEATS
        intents[..., seat] = np.where(closing, TAKE_ANY, then) if beat else first
        intents[..., 1 - seat] = partner(forks, theirs)
        step = forks.step(intents.reshape(-1, 2))
        points += step.rewards[:, seat].reshape(shape)
        if step.ended.all():
            return points
        lost = 4 * step.observations[:, 1 - seat, _JUST_LOST].reshape(shape)
        has_coin = step.observations[:, 1 - seat, _OWN_COINS].reshape(shape) > 0
        theirs = Situation(theirs.played + 1, theirs.robbed + lost, has_coin)
    # Coins that I have left beside a peaceful partner are nearly as good as taken.
    safe = ~step.ended.reshape(shape) & ~allows_theft(intents[..., 1 - seat])
    left = 4 * step.observations[:, seat, _OWN_COINS].reshape(shape)
    return points + 0.8 * view.config.pickup_reward * left * safe


def best_intents(
    view: View, usual: Array, make_partner: PartnerFactory, by_phase: SettingsByPhase, effort: float
) -> Array:
    """Return each room's `usual` intent, or another that forks show to be clearly better now.

    In the forks, the other seat is played by what `make_partner` gives. `by_phase` has the search's
    depth and width for each situation, and `effort` multiplies the number of forks.
    """
    coming_beat = view.beats_played + 1
    usual = np.where(coming_beat > view.config.max_beats - LAST_BEATS, TAKE_ANY, usual)
    is_late = coming_beat + 2 >= view.config.min_beats
    phases = np.select([allows_theft(usual), is_late], [2, 1], 0)  # as indices of `by_phase`
    intents = np.empty(len(view), np.int64)
    for then, phase in set(zip(usual.tolist(), phases.tolist(), strict=True)):
        rooms = (usual == then) & (phases == phase)
        beats, copies, margins = by_phase[phase]
        plans = [(first, then) for first in range(len(margins))]
        points = try_plans(view.select(rooms), plans, make_partner, beats, copies * effort)
        gains = points - points[:, [then]]
        least_gains = gains.mean(axis=2) - margins * gains.std(axis=2) / gains.shape[2] ** 0.5
        intents[rooms] = np.where(least_gains.max(axis=1) > 0, least_gains.argmax(axis=1), then)
    return intents
