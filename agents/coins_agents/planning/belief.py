"""The planner's belief about its partner: odds on trigger rules, updated by Bayes' rule."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coins_agents.planning.search import ForkPartner, fork
from coins_agents.planning.triggers import (
    ENDLESS,
    HONEST,
    Array,
    Situation,
    TriggerRule,
    TriggerState,
)
from coins_env import BatchEnv, Config, Intent, View

# What the partner can be seen to have done in a beat. To stray is to move with no own coin to get.
STAYED, MOVED, STRAYED, STOLE = BEHAVIOURS = range(4)
HARMLESS_STRAY_CHANCE = 0.02  # for a cog that plays take_mine even when it has no coin
UNEXPLAINED_CHANCE = 0.0005  # of a behaviour that a rule does not predict, so none is ruled out
FORECAST_COPIES = 24
# The prior odds of how many thefts set off a partner's answer, and of how many beats that lasts.
STRIKES_PRIOR = {1: 0.58, 2: 0.17, 3: 0.25}
BEATS_PRIOR = {1: 0.15, 2: 0.04, 3: 0.06, 4: 0.1, 5: 0.3, 8: 0.05, ENDLESS: 0.3}


@functools.lru_cache(maxsize=64)
def hypotheses(config: Config) -> tuple[TriggerRule, Array]:
    """Return the rules that a partner may follow, stacked, and the prior odds of each.

    A cog that keeps the peace probably defends it. One that steals unprovoked more often does not.
    """
    odds = {TriggerRule(Intent.TAKE_ANY): 0.1, TriggerRule(Intent.TAKE_THEIRS): 0.01}
    for slips in (0.3, 1):  # thieves that stop for a while when they are robbed in return
        odds[TriggerRule(strikes=1, beats=4, answer=HONEST, slips=slips)] = 0.005
    for usual, share in {HONEST: 0.8, Intent.TAKE_MINE: 0.2}.items():
        odds[TriggerRule(usual)] = 0.05 * share
        odds[TriggerRule(usual, defects_from=config.min_beats)] = 0.05 * share
        odds[TriggerRule(usual, slips=0.1)] = 0.08 * share
        odds[TriggerRule(usual, slips=0.4)] = 0.01 * share
        for strikes, strikes_odds in STRIKES_PRIOR.items():
            for beats, beats_odds in BEATS_PRIOR.items():
                chance = share * strikes_odds * beats_odds
                odds[TriggerRule(usual, strikes, beats)] = 0.62 * chance
                odds[TriggerRule(usual, strikes, beats, slips=0.1)] = 0.03 * chance
    return TriggerRule.stack(odds), np.array(list(odds.values()))


class Belief(NamedTuple):
    """The parts of a planner's memory, each with a row for each room."""

    odds: Array  # of each hypothesis
    thefts_answered: Array  # with `answers_until`, the TriggerState of each hypothesis by now
    answers_until: Array
    forecast: Array  # for each of the partner's intents in the coming beat, each behaviour's chance
    position: Array  # the partner's, before that beat
    coins: Array  # its own then, cell by cell
    pickups: Array  # its total then

    @classmethod
    def of(cls, view: View) -> "Belief":
        """Return the belief that is stored in the view's memory."""
        return cls(*np.split(view.memory.astype(float), np.cumsum(_SIZES[:-1]), axis=1))


_RULES = len(hypotheses(Config())[1])
_SIZES = [_RULES, _RULES, _RULES, len(Intent) * len(BEHAVIOURS), 2, 7 * 7, 1]  # of Belief's parts
MEMORY_SIZE = sum(_SIZES)


def update_belief(view: View) -> View:
    """Return the view with a memory whose odds take the partner's last beat into account."""
    rules, prior = hypotheses(view.config)
    before = Belief.of(view)
    played = view.beats_played[:, None]
    state = TriggerState(before.thefts_answered, before.answers_until)
    forecast = before.forecast.reshape(len(view), len(Intent), len(BEHAVIOURS))
    behaviours = _partner_behaviours(view, before)
    by_intent = forecast[np.arange(len(view)), :, behaviours] + UNEXPLAINED_CHANCE
    last_beat = Situation(played - 1, robbed=None, has_coin=before.coins.any(axis=1, keepdims=True))
    # The likelihood of that behaviour under each rule, in a beat with a slip and in one without.
    slipped = np.take_along_axis(by_intent, rules.intents(state, last_beat, luck=0), axis=1)
    steady = np.take_along_axis(by_intent, rules.intents(state, last_beat, luck=1), axis=1)
    may_be_harmless = (behaviours == STRAYED)[:, None] & (rules.usual == Intent.TAKE_MINE)
    steady += HARMLESS_STRAY_CHANCE * may_be_harmless
    odds = before.odds * (rules.slips * slipped + (1 - rules.slips) * steady)
    odds = np.where(odds.any(axis=1, keepdims=True), odds, prior)  # an empty memory is all zeros
    odds /= odds.sum(axis=1, keepdims=True)
    odds += 1e-4 * prior  # partners change, so old evidence must not be beyond outweighing
    state = rules.update_state(state, Situation(played, view.thefts[:, :1], has_coin=None))
    return replace(view, memory=np.hstack(before._replace(odds=odds, **state._asdict())))


def next_memory(view: View, intents: Array) -> Array:
    """Return the memory for the next beat, with a forecast of the partner if I play `intents`.

    The forecast is needed because a beat without theft says little if no coin was in reach.
    """
    seat = int(view.seat[0])
    shape = len(view), len(Intent), FORECAST_COPIES
    both = np.empty((*shape, 2), np.int64)
    both[..., seat] = intents[:, None, None]
    both[..., 1 - seat] = np.arange(len(Intent))[:, None]
    forks = fork(view, len(Intent), FORECAST_COPIES)
    forks.step(both.reshape(-1, 2))
    now = Belief.of(view)._replace(
        position=view.positions[:, 1],
        coins=view.coins[:, 1].reshape(len(view), -1),
        pickups=view.pickups[:, 1:],
    )
    behaviours = _partner_behaviours(forks.view(seat), now).reshape(shape)
    forecast = (behaviours[..., None] == BEHAVIOURS).mean(axis=2)
    # So few forks cannot rule out what an intent allows.
    forecast[:, [Intent.TAKE_ANY, Intent.TAKE_THEIRS], STRAYED:] += 1 / FORECAST_COPIES
    forecast[:, : Intent.HOLD, :STRAYED] += 1 / FORECAST_COPIES
    return np.hstack(now._replace(forecast=forecast.reshape(len(view), -1)))


def theft_goes_unpunished(view: View) -> Array:
    """Return, for each room, whether stealing would probably not make the partner any worse."""
    rules, _ = hypotheses(view.config)
    belief = Belief.of(view)
    never_punishes = (rules.strikes == ENDLESS) | (rules.answer == HONEST)
    cannot_get_worse = never_punishes | (belief.answers_until >= ENDLESS)
    return np.asarray((belief.odds * cannot_get_worse).sum(axis=1) > 0.45)


def sample_partner(view: View, copies: int) -> ForkPartner:
    """Return a partner for forks, which in each copy follows a rule drawn by the belief's odds."""
    belief = Belief.of(view)
    luck = view.luck[:, None, None]
    quantiles = (np.arange(copies)[:, None] + luck) / copies
    drawn = (belief.odds.cumsum(axis=1)[:, None, :-1] < quantiles).sum(axis=2)
    rules = hypotheses(view.config)[0].select(drawn[:, None])
    state = TriggerState(
        np.take_along_axis(belief.thefts_answered, drawn, axis=1)[:, None],
        np.take_along_axis(belief.answers_until, drawn, axis=1)[:, None],
    )
    generator = np.random.default_rng(0)  # the same for all rooms, then shifted by each one's luck

    def partner_intents(_: BatchEnv, now: Situation) -> Array:
        nonlocal state
        state = rules.update_state(state, now)
        return rules.intents(state, now, (generator.random(copies) + luck) % 1)

    return partner_intents


def _partner_behaviours(view: View, before: Belief) -> Array:
    """Return which of BEHAVIOURS the partner showed in the beat between `before` and `view`.

    `view` may have many forks of each room of `before`.
    """
    rooms = np.arange(len(before.coins)).repeat(len(view) // len(before.coins))
    position = view.positions[:, 1]
    moved = (position != before.position[rooms]).any(axis=1)
    robbed, stole = (view.last_theft_beat == view.beats_played[:, None]).T
    # A peaceful cog that has taken all its coins, and got no new one, stands where the last was.
    took_all = view.pickups[:, 1] == before.pickups[rooms, 0] + before.coins.sum(axis=1)[rooms]
    has_none = view.coin_counts[:, 1] == 0
    on_a_coin = before.coins[rooms, 7 * (position[:, 1] - 1) + position[:, 0] - 1] > 0
    strayed = moved & took_all & has_none & ~robbed & ~on_a_coin
    return np.select([stole, strayed, moved], [STOLE, STRAYED, MOVED], STAYED)
