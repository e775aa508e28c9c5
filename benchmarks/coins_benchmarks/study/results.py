"""What happened in a study's games. It all follows from their seeds and intents."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.games import BATCH_ROOMS
from coins_agents.llm import Tally
from coins_agents.llm.accounting import Decision
from coins_agents.llm.transcript import reply_id_of
from coins_benchmarks.storage.game_files import Record
from coins_benchmarks.study.plan import Pairing, Plan
from coins_env import Outcomes
from coins_env.engine.rooms import Rooms
from coins_env.support.arrays import Ints

_EMPTY_TALLY = Tally()


@dataclass(frozen=True)
class SeatReplies:
    """What came of a model's replies to one seat in one game."""

    fallback_beats: tuple[int, ...]  # those in which a script moved for the model
    dollars: Mapping[object, float]  # by the reply's key, which games that share a reply have too

    @classmethod
    def of(cls, decisions: list[Decision]) -> Self:
        """Return the fallbacks and the dollars of one seat's decisions in a game."""
        attempts = [attempt for decision in decisions for attempt in decision["attempts"]]
        return cls(
            tuple(each["beat"] for each in decisions if each["source"] == "fallback"),
            {each["key"] or object(): each["dollars"] for each in attempts if "dollars" in each},
        )


_NO_REPLIES = SeatReplies((), {})


@dataclass(frozen=True, eq=False)
class Games(Outcomes):
    """A pairing's outcomes in the order of their seeds, with counts of any model's decisions."""

    tallies: NDArray[np.object_]  # (games, 2) of Tally: the replies used, shared or not
    bought: NDArray[np.object_]  # (games, 2) of Tally: a shared reply counts in one game only
    replies: NDArray[np.object_]  # (games, 2) of SeatReplies


Table: TypeAlias = Mapping[Pairing, Games]


def sides(table: Table, player: int, opponent: int) -> list[Games]:
    """Return a player's games against an opponent from each seat, with the player first in both."""
    return [table[player, opponent], table[opponent, player].swapped()]


class _GameColumns(NamedTuple):
    """What is kept in memory of one record. Each array has a row for each game."""

    seeds: Ints
    intents: NDArray[np.int8]
    tallies: NDArray[np.object_]
    bought: NDArray[np.object_]
    replies: NDArray[np.object_]


class FinishedGames:
    """The games that a run has so far, without their texts."""

    def __init__(self) -> None:
        self.model_users: set[str] = set()  # the names of the players who asked a model
        self.bought: dict[str, Tally] = defaultdict(Tally)  # by player
        self._columns: dict[Pairing, list[_GameColumns]] = defaultdict(list)
        self._counted_replies: set[str] = set()

    def add(self, pairing: Pairing, record: Record) -> None:
        """Keep a record's intents and counts, and let go of its texts."""
        count = len(record.intents)
        tallies = np.full((count, 2), _EMPTY_TALLY, object)
        bought = tallies.copy()
        replies = np.full((count, 2), _NO_REPLIES, object)
        for seat, decisions in enumerate(record.decisions):
            if decisions:
                name = decisions[0]["policy"]
                tallies[0, seat] = Tally.of(decisions)
                bought[0, seat] = self._count_new_replies(decisions)
                replies[0, seat] = SeatReplies.of(decisions)
                self.bought[name] += bought[0, seat]
                self.model_users.add(name)
        seeds = record.seed + np.arange(count)
        self._columns[pairing].append(_GameColumns(seeds, record.intents, tallies, bought, replies))

    def missing(self, plan: Plan, pairing: Pairing) -> Ints:
        """Return the plan's seeds on which the pairing has no game."""
        wanted = plan.seed + np.arange(plan.episodes)
        if pairing not in self._columns:
            return wanted
        played = np.concatenate([columns.seeds for columns in self._columns[pairing]])
        return wanted[~np.isin(wanted, played)]

    def count_missing(self, plan: Plan) -> int:
        """Return how many of the plan's games are still to be played."""
        return sum(len(self.missing(plan, pairing)) for pairing in plan.pairings)

    def table(self, plan: Plan) -> Table:
        """Return the games on the plan's seeds, for each pairing that has any."""
        table = {}
        for pairing, parts in sorted(self._columns.items()):
            held = _GameColumns(*map(np.concatenate, zip(*parts, strict=True)))
            seeds, rows = np.unique(held.seeds, return_index=True)
            rows = rows[(seeds >= plan.seed) & (seeds <= plan.seeds[-1])]
            if not len(rows):
                continue
            batches = np.split(rows, range(BATCH_ROOMS, len(rows), BATCH_ROOMS))
            played = (Rooms.replayed(plan.config, held.seeds[b], held.intents[b]) for b in batches)
            outcomes = Outcomes.join([rooms.outcomes() for rooms in played])
            tallies = held.tallies[rows]
            for seat, player in enumerate(plan.seated(pairing)):
                if player.costs_money:  # intents alone do not tell who chose them
                    outcomes.fallbacks[:, seat] = [tally.fallbacks for tally in tallies[:, seat]]
            table[pairing] = Games(
                **vars(outcomes),
                tallies=tallies,
                bought=held.bought[rows],
                replies=held.replies[rows],
            )
        return table

    def _count_new_replies(self, decisions: list[Decision]) -> Tally:
        """Return the tally of those replies in `decisions` that no earlier game has used."""
        attempts = [attempt for decision in decisions for attempt in decision["attempts"]]
        new = [attempt for attempt in attempts if reply_id_of(attempt) not in self._counted_replies]
        self._counted_replies.update(filter(None, map(reply_id_of, new)))
        return Tally.of([{"source": "", "attempts": new}])
