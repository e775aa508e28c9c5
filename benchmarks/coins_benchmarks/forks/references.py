"""Finding the script that plays most like a player."""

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
    """A tie goes to the earlier, so a player that was never robbed counts as a reciprocator."""
    lengths = dict.fromkeys((config.punish_beats, 1, 2, 3, 5, ENDLESS))
    strikes = dict.fromkeys((config.punish_threshold, 1, 2, 3))
    punishing = list(product(strikes, lengths, (Intent.TAKE_THEIRS, Intent.TAKE_ANY)))
    yielding = list(product((1, 2), (1, 3, ENDLESS), (HONEST, Intent.TAKE_MINE, Intent.GUARD)))
    tempers = [*punishing, (ENDLESS, 0, Intent.TAKE_ANY), *yielding]
    calm = (HONEST, Intent.TAKE_MINE, Intent.GUARD)
    turns = dict.fromkeys((ENDLESS, config.min_beats, 2, 3, 4, 6, 8))
    return [
        *(
            TriggerRule(usual, *temper)._replace(defects_from=at)
            for at, usual, temper in product(turns, calm, tempers)
        ),
        *(
            TriggerRule(usual, *temper)
            for usual in (Intent.TAKE_ANY, Intent.TAKE_THEIRS)
            for temper in tempers
        ),
        TriggerRule(Intent.HOLD),
    ]


def distances(both: Sequence[Outcomes], config: Config) -> Points:
    """(seeds, candidates), over a player's games in seat 0 and in seat 1."""
    return _seat_distances(both[0], 0, config) + _seat_distances(both[1], 1, config)


def nearest_on_other_seeds(misfit: Points) -> Ints:
    """A candidate for each seed. One chosen with that seed's own games would bias their scores."""
    return np.asarray((misfit.sum(axis=0) - misfit).round(6).argmin(axis=1))


def _seat_distances(games: Outcomes, seat: int, config: Config) -> Points:
    """(games, candidates): how far from the seat's intents each one's would have been."""
    habits, grudge = TriggerRule.stack(candidates(config)), TriggerState()
    rooms, total = Rooms(config, games.seeds), np.zeros((len(games), len(habits.usual)))
    for beat in rooms.follow(games.intents):
        now = Situation(*(fact[:, None] for fact in Situation.of(rooms.view(seat))))
        grudge, played = habits.update_state(grudge, now), games.intents[:, seat, beat - 1, None]
        total += DISTANCE[played, habits.intents(grudge, now, luck=1)] * (played >= 0)
    return total


def candidate(config: Config, index: int) -> TriggerPolicy:
    return TriggerPolicy(candidates(config)[index])
