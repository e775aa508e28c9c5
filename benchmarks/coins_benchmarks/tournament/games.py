"""What happened in a pairing's games. It all follows from their seeds and intents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm import Tally, tally
from coins_benchmarks.tournament.plan import Intents, Pairing
from coins_env import Config, Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.intents import intent_named
from coins_env.replays.replay import Replay
from coins_env.support.arrays import Ints


@dataclass(frozen=True, eq=False)
class Games(Outcomes):
    """Outcomes in the order of their seeds, with an account of any model's decisions."""

    tallies: NDArray[np.object_]  # (games, 2) of Tally


Table: TypeAlias = Mapping[Pairing, Games]


def sides(table: Table, player: int, opponent: int) -> list[Games]:
    """A player's games against an opponent from each seat, with the player first in both."""
    return [table[player, opponent], table[opponent, player].swapped()]


def stored_games(config: Config, seeds: Ints, stored: Replay | Intents) -> Games:
    """The games that a stored job holds."""
    tallies = np.full((len(seeds), 2), Tally(), object)
    if isinstance(stored, dict):
        intents = np.full((1, 2, config.max_beats), -1, np.int8)
        for order in (event for event in stored["events"] if event["k"] == "order"):
            intents[0, order["seat"], order["beat"] - 1] = intent_named(order["intent"])
        tallies[0] = [tally(stored, seat) for seat in (0, 1)]
    else:
        intents = stored
    return Games(**vars(Rooms.replayed(config, seeds, intents).outcomes()), tallies=tallies)
