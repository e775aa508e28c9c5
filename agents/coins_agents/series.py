"""Many games between two policies at once, for their outcomes alone."""

import numpy as np
from numpy.typing import ArrayLike

from coins_env import Config, Policy
from coins_env.engine.rooms import Rooms


def play_series(first: Policy, second: Policy, config: Config, seeds: ArrayLike) -> Rooms:
    """Play one game on each seed, the same that `play` would, and return the finished rooms."""
    rooms = Rooms.open(config, seeds)
    intents = np.zeros((len(rooms), 2), np.uint8)
    while len(playing := np.flatnonzero(~rooms.over)):
        for seat, policy in enumerate((first, second)):
            intents[playing, seat] = rooms.consult(policy, seat, playing).intents
        rooms.play(intents)
    return rooms
