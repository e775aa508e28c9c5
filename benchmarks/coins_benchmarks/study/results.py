"""What happened in a pairing's games. It all follows from their seeds and intents."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.games import BATCH_ROOMS
from coins_agents.llm import Tally
from coins_agents.llm.context import Decision
from coins_benchmarks.storage.record import Record
from coins_benchmarks.study.plan import Pairing, Plan
from coins_env import Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.support.arrays import Ints

_NOTHING = Tally()


@dataclass(frozen=True, eq=False)
class Games(Outcomes):
    """Outcomes in the order of their seeds, with an account of any model's decisions."""

    tallies: NDArray[np.object_]  # (games, 2) of Tally: the replies used, shared or not
    bought: NDArray[np.object_]  # (games, 2) of Tally: a shared reply counts in one game only


Table: TypeAlias = Mapping[Pairing, Games]


def sides(table: Table, player: int, opponent: int) -> list[Games]:
    """A player's games against an opponent from each seat, with the player first in both."""
    return [table[player, opponent], table[opponent, player].swapped()]


class _Part(NamedTuple):
    seeds: Ints
    intents: NDArray[np.int8]
    tallies: NDArray[np.object_]
    bought: NDArray[np.object_]


class FinishedGames:
    """The games that a run has so far, without their texts."""

    def __init__(self) -> None:
        self.askers: set[str] = set()  # the names of those who asked a model
        self.outage_games = 0
        self._parts: dict[Pairing, list[_Part]] = defaultdict(list)
        self._replies: set[str] = set()

    def add(self, pairing: Pairing, record: Record) -> None:
        count = len(record.intents)
        tallies, bought = (np.full((count, 2), _NOTHING, object) for _ in range(2))
        for seat, decisions in enumerate(record.decisions):
            if decisions:
                tallies[0, seat], bought[0, seat] = Tally.of(decisions), self._new_in(decisions)
                self.askers.add(decisions[0]["policy"])
        self.outage_games += record.has_outage
        seeds = record.seed + np.arange(count)
        self._parts[pairing].append(_Part(seeds, record.intents, tallies, bought))

    def missing(self, plan: Plan, pairing: Pairing) -> Ints:
        """The plan's seeds on which the pairing has no game."""
        wanted, parts = plan.seed + np.arange(plan.episodes), self._parts.get(pairing)
        return (
            wanted[~np.isin(wanted, np.concatenate([p.seeds for p in parts]))] if parts else wanted
        )

    def spent_by(self, player: int) -> Tally:
        seats = (
            part.bought[0, seat]
            for pairing, parts in self._parts.items()
            for seat in (0, 1)
            if pairing[seat] == player
            for part in parts
        )
        return sum(seats, _NOTHING)

    def table(self, plan: Plan) -> Table:
        """The games on the plan's seeds, for each pairing that has any."""
        table = {}
        for pairing, parts in sorted(self._parts.items()):
            held = _Part(*map(np.concatenate, zip(*parts, strict=True)))
            seeds, rows = np.unique(held.seeds, return_index=True)
            rows = rows[(seeds >= plan.seed) & (seeds <= plan.seeds[-1])]
            if len(rows):
                batches = np.split(rows, range(BATCH_ROOMS, len(rows), BATCH_ROOMS))
                played = (
                    Rooms.replayed(plan.config, held.seeds[b], held.intents[b]) for b in batches
                )
                columns = vars(Outcomes.join([rooms.outcomes() for rooms in played]))
                tallies = held.tallies[rows]
                for seat in (0, 1):  # intents do not tell who chose them
                    if plan.players[pairing[seat]].costs_money:
                        columns["fallbacks"][:, seat] = [t.fallbacks for t in tallies[:, seat]]
                table[pairing] = Games(**columns, tallies=tallies, bought=held.bought[rows])
        return table

    def _new_in(self, decisions: list[Decision]) -> Tally:
        attempts = [attempt for decision in decisions for attempt in decision["attempts"]]
        new = [attempt for attempt in attempts if attempt["key"] not in self._replies]
        self._replies.update(attempt["key"] for attempt in new if attempt["key"])
        return Tally.of([{"source": "", "attempts": new}])
