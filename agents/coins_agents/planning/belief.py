"""What the partner is like, learned from what it does by Bayes' rule."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.planning.search import Partner, fork
from coins_agents.planning.triggers import (
    ENDLESS,
    HONEST,
    Array,
    Situation,
    TriggerRule,
    TriggerState,
)
from coins_env import BatchEnv, Config, Intent, View

# What the partner can be seen to have done in a beat. To stray is to go where no own coin called.
STAYED, MOVED, STRAYED, STOLE = SIGNS = range(4)
RESTLESS = 0.02  # the chance that a cog which never stands idle strays, and means no harm
STAMINA = {1: 0.15, 2: 0.04, 3: 0.06, 4: 0.1, 5: 0.3, 8: 0.05, ENDLESS: 0.3}  # beats of a grudge
FORECAST_COPIES = 24
SURPRISE = 0.0005  # the chance of a sign that a habit does not explain, so that none is ruled out


@functools.lru_cache(maxsize=64)
def suspects(config: Config) -> tuple[TriggerRule, Array]:
    """The habits that a partner may have, and how likely each is before the game.

    A cog that keeps the peace probably defends it. One that steals unprovoked more often does not.
    """
    odds = {TriggerRule(Intent.TAKE_ANY): 0.1, TriggerRule(Intent.TAKE_THEIRS): 0.01}
    for slips in (0.3, 1):  # bullies, who back off for a while when they are answered
        odds[TriggerRule(strikes=1, beats=4, answer=HONEST, slips=slips)] = 0.005
    for usual, share in {HONEST: 0.8, Intent.TAKE_MINE: 0.2}.items():
        meek = TriggerRule(usual)
        odds[meek], odds[meek._replace(defects_from=config.min_beats)] = 0.05 * share, 0.05 * share
        odds[meek._replace(slips=0.1)], odds[meek._replace(slips=0.4)] = 0.08 * share, 0.01 * share
        for strikes, strictness in {1: 0.58, 2: 0.17, 3: 0.25}.items():
            for beats, stamina in STAMINA.items():
                strict, chance = TriggerRule(usual, strikes, beats), share * strictness * stamina
                odds[strict], odds[strict._replace(slips=0.1)] = 0.62 * chance, 0.03 * chance
    return TriggerRule.stack(odds), np.array(list(odds.values()))


class Belief(NamedTuple):
    """The parts of a planner's memory, each with a row for each room."""

    odds: Array  # of each suspect
    settled: Array  # with `until`, the grudge that each suspect would hold by now
    until: Array
    forecast: Array  # for each of the partner's intents in the coming beat, the chance of each sign
    position: Array  # the partner's, before that beat
    coins: Array  # its own then, cell by cell
    pickups: Array  # its total then

    @classmethod
    def of(cls, view: View) -> "Belief":
        return cls(*np.split(view.memory.astype(float), np.cumsum(_SIZES[:-1]), axis=1))


_SIZES = [*[len(suspects(Config())[1])] * 3, len(Intent) * len(SIGNS), 2, 49, 1]
MEMORY_SIZE = sum(_SIZES)


def learn(view: View) -> View:
    """The view with its memory brought up to date: each suspect is weighed by the last beat."""
    (habits, prior), before = suspects(view.config), Belief.of(view)
    played, grudge = view.beats_played[:, None], TriggerState(before.settled, before.until)
    forecast = before.forecast.reshape(len(view), len(Intent), len(SIGNS))
    signs = _signs(view, before)
    by_intent = forecast[np.arange(len(view)), :, signs] + SURPRISE
    last_beat = Situation(played - 1, robbed=None, has_coin=before.coins.any(axis=1, keepdims=True))
    slipped, steady = (
        np.take_along_axis(by_intent, habits.intents(grudge, last_beat, luck), axis=1)
        for luck in (0, 1)
    )
    steady += RESTLESS * (signs == STRAYED)[:, None] * (habits.usual == Intent.TAKE_MINE)
    odds = before.odds * (habits.slips * slipped + (1 - habits.slips) * steady)
    odds = np.where(odds.any(axis=1, keepdims=True), odds, prior)  # an empty memory is all zeros
    odds /= odds.sum(axis=1, keepdims=True)
    odds += 1e-4 * prior  # partners change, so old evidence must not be beyond outweighing
    settled, until = habits.update_state(
        grudge, Situation(played, view.thefts[:, :1], has_coin=None)
    )
    return replace(view, memory=np.hstack(before._replace(odds=odds, settled=settled, until=until)))


def remember(view: View, intents: Array) -> Array:
    """The memory for the next beat, with a forecast: no theft says little if none was in reach."""
    me, shape = int(view.seat[0]), (len(view), len(Intent), FORECAST_COPIES)
    forks, both = fork(view, *shape[1:]), np.empty((*shape, 2), np.int64)
    both[..., me], both[..., 1 - me] = intents[:, None, None], np.arange(len(Intent))[:, None]
    forks.step(both.reshape(-1, 2))
    seen = view.positions[:, 1], view.coins[:, 1].reshape(len(view), -1), view.pickups[:, 1:]
    now = Belief(*Belief.of(view)[:4], *seen)
    signs = _signs(forks.view(me), now).reshape(shape)
    forecast = (signs[..., None] == SIGNS).mean(axis=2)
    # So few forks cannot rule out what an intent allows.
    forecast[:, [Intent.TAKE_ANY, Intent.TAKE_THEIRS], STRAYED:] += 1 / FORECAST_COPIES
    forecast[:, : Intent.HOLD, :STRAYED] += 1 / FORECAST_COPIES
    return np.hstack(now._replace(forecast=forecast.reshape(len(view), -1)))


def nothing_to_lose(view: View) -> Array:
    """Where stealing would probably not make the partner any worse than it is."""
    habits, belief = suspects(view.config)[0], Belief.of(view)
    unmoved = (habits.strikes == ENDLESS) | (habits.answer == HONEST) | (belief.until >= ENDLESS)
    fights: Array = (belief.odds * unmoved).sum(axis=1) > 0.45
    return fights


def cast(view: View, copies: int) -> Partner:
    """A suspect for each copy, in proportion to its odds."""
    belief, luck = Belief.of(view), view.luck[:, None, None]
    quantiles = (np.arange(copies)[:, None] + luck) / copies
    who = (belief.odds.cumsum(axis=1)[:, None, :-1] < quantiles).sum(axis=2)
    habits = suspects(view.config)[0].select(who[:, None])
    grudge = TriggerState(*(np.take_along_axis(part, who, axis=1)[:, None] for part in belief[1:3]))
    dice = np.random.default_rng(0)  # the same for all rooms, and then shifted by each one's luck

    def partner(_: BatchEnv, now: Situation) -> Array:
        nonlocal grudge
        grudge = habits.update_state(grudge, now)
        return habits.intents(grudge, now, (dice.random(copies) + luck) % 1)

    return partner


def _signs(view: View, before: Belief) -> Array:
    """`view` is of a beat later, and may have many forks of each room."""
    rooms = np.arange(len(before.coins)).repeat(len(view) // len(before.coins))
    position, had = view.positions[:, 1], before.coins.sum(axis=1)[rooms]
    moved = (position != before.position[rooms]).any(axis=1)
    robbed, stole = (view.last_theft_beat == view.beats_played[:, None]).T
    # A peaceful cog that has taken all its coins, and got no new one, stands where the last was.
    finished = (view.pickups[:, 1] == before.pickups[rooms, 0] + had) & (
        view.coin_counts[:, 1] == 0
    )
    on_a_coin = before.coins[rooms, 7 * (position[:, 1] - 1) + position[:, 0] - 1] > 0
    strayed = moved & finished & ~robbed & ~on_a_coin
    return np.select([stole, strayed, moved], [STOLE, STRAYED, MOVED], STAYED)
