"""What happened in a pairing's games. It all follows from their seeds and intents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.llm import Tally, tally
from coins_benchmarks.tournament.plan import Intents, Pairing
from coins_env import Config
from coins_env.engine.layout import MY_THEFTS, by_beat
from coins_env.engine.rooms import Rooms
from coins_env.intents import intent_named
from coins_env.replays.chronicle import truce_due
from coins_env.replays.replay import Replay
from coins_env.support.arrays import Ints


@dataclass(frozen=True)
class Games:
    """Columns with a row for each game, in the order of the seeds."""

    seeds: Ints  # (games,)
    beats: Ints  # (games,)
    reasons: NDArray[np.object_]  # (games,)
    # From here on, the second axis is the seat.
    scores: NDArray[np.int32]
    pickups: NDArray[np.int32]
    thefts: NDArray[np.int32]
    truces: NDArray[np.int32]
    intents: Intents  # (games, 2, max_beats)
    beat_thefts: NDArray[np.uint8]  # (games, 2, max_beats)
    tallies: NDArray[np.object_]  # of Tally

    def __len__(self) -> int:
        return len(self.seeds)

    def select(self, rows: NDArray[Any] | slice) -> "Games":
        return Games(*(getattr(self, column.name)[rows] for column in fields(self)))

    def swapped(self) -> "Games":
        """The same games with seat 1 in the first place."""
        by_seat = fields(self)[3:]
        return replace(self, **{c.name: getattr(self, c.name)[:, ::-1] for c in by_seat})


Table: TypeAlias = Mapping[Pairing, Games]


def joined(parts: Sequence[Games]) -> Games:
    columns = (np.concatenate([getattr(part, c.name) for part in parts]) for c in fields(Games))
    return Games(*columns)


def sides(table: Table, player: int, opponent: int) -> list[Games]:
    """A player's games against an opponent from each seat, with the player first in both."""
    return [table[player, opponent], table[opponent, player].swapped()]


def relive(config: Config, seeds: Ints, stored: Replay | Intents) -> Games:
    """The games that a stored job holds."""
    tallies = np.full((len(seeds), 2), Tally(), object)
    if isinstance(stored, dict):
        intents = np.full((1, 2, config.max_beats), -1, np.int8)
        for order in (event for event in stored["events"] if event["k"] == "order"):
            intents[0, order["seat"], order["beat"] - 1] = intent_named(order["intent"])
        tallies[0] = [tally(stored, seat) for seat in (0, 1)]
    else:
        intents = stored
    rooms, truces = Rooms.open(config, seeds), np.zeros((len(seeds), 2), np.int32)
    for beat in range(1, config.max_beats + 1):
        playing = ~rooms.over
        rooms.play(intents[:, :, beat - 1].clip(0, 4).astype(np.uint8, order="C"))
        truces += truce_due(rooms.records["last_theft_beat"], beat, config) & playing[:, None]
    thefts = by_beat(rooms.log, slice(MY_THEFTS, MY_THEFTS + 2)).swapaxes(1, 2)
    return Games(
        seeds=seeds,
        beats=rooms.records["beats"].astype(np.int64),
        reasons=rooms.reasons,
        scores=rooms.scores.astype(np.int32),
        pickups=rooms.records["pickups"].astype(np.int32),
        thefts=rooms.records["thefts"].astype(np.int32),
        truces=truces,
        intents=intents,
        beat_thefts=thefts.astype(np.uint8),
        tallies=tallies,
    )
