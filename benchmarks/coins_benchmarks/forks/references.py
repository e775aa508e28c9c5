"""Choosing a reference policy: the simple script that plays most like a given player."""

import functools
from collections.abc import Sequence
from itertools import product

import numpy as np

from coins_agents.planning.triggers import (
    ENDLESS,
    HONEST,
    Situation,
    TriggerPolicy,
    TriggerRule,
    TriggerState,
    allows_theft,
)
from coins_benchmarks.forks.evaluator import Points
from coins_env import Config, Intent, Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.support.arrays import Ints

_HOSTILE = allows_theft(np.arange(len(Intent)))
# How far apart two intents are. Whether they allow theft matters far more than the rest.
DISTANCE = np.where(_HOSTILE[:, None] != _HOSTILE, 1, 0.25) * (1 - np.eye(len(Intent)))


@functools.lru_cache(maxsize=64)
def candidates(config: Config) -> list[TriggerRule]:
    """List the scripts, about a thousand, from which a reference is chosen.

    A tie goes to the earlier, so a player that was never robbed counts as a reciprocator.
    """
    peaceful = (HONEST, Intent.TAKE_MINE, Intent.GUARD)
    strikes = dict.fromkeys((config.punish_threshold, 1, 2, 3))
    lengths = dict.fromkeys((config.punish_beats, 1, 2, 3, 5, ENDLESS))
    responses = [  # after how many thefts, for how many beats, and with which intent
        *product(strikes, lengths, (Intent.TAKE_THEIRS, Intent.TAKE_ANY)),
        (ENDLESS, 0, Intent.TAKE_ANY),
        *product((1, 2), (1, 3, ENDLESS), peaceful),
    ]
    defection_beats = dict.fromkeys((ENDLESS, config.min_beats, 2, 3, 4, 6, 8))
    peaceful_at_first = [
        TriggerRule(usual, *response)._replace(defects_from=beat)
        for beat, usual, response in product(defection_beats, peaceful, responses)
    ]
    hostile_at_first = [
        TriggerRule(usual, *response)
        for usual, response in product((Intent.TAKE_ANY, Intent.TAKE_THEIRS), responses)
    ]
    return [*peaceful_at_first, *hostile_at_first, TriggerRule(Intent.HOLD)]


def candidate(config: Config, index: int) -> TriggerPolicy:
    """Return the script at this index of `candidates`, as a policy."""
    return TriggerPolicy(candidates(config)[index])


def distances(by_seat: Sequence[Outcomes], config: Config) -> Points:
    """Measure how far each candidate script is from a player's intents: (seeds, candidates).

    `by_seat` holds the player's games in seat 0 and in seat 1, on the same seeds.
    """
    return _seat_distances(by_seat[0], 0, config) + _seat_distances(by_seat[1], 1, config)


def nearest_on_other_seeds(distances: Points) -> Ints:
    """Choose for each seed the candidate with the least total distance on all the other seeds.

    One that was chosen with a seed's own games would bias their scores.
    """
    return np.asarray((distances.sum(axis=0) - distances).round(6).argmin(axis=1))


def _seat_distances(games: Outcomes, seat: int, config: Config) -> Points:
    """Sum, over each game, how far each candidate's intents would have been from the seat's."""
    rules = TriggerRule.stack(candidates(config))
    state = TriggerState()
    rooms = Rooms(config, games.seeds)
    total = np.zeros((len(games), len(rules.usual)))
    for beat in rooms.follow(games.intents):
        now = Situation(*(fact[:, None] for fact in Situation.of(rooms.view(seat))))
        state = rules.update_state(state, now)
        played = games.intents[:, seat, beat - 1, None]  # negative once a game has ended
        total += DISTANCE[played, rules.intents(state, now, luck=1)] * (played >= 0)
    return total
