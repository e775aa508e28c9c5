"""What an intent was worth: the score that follows it in forks, if a reference policy plays on."""

import math
import time
import zlib
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from coins_agents.games import BATCH_ROOMS, play_beats
from coins_env import CoinsError, Config, Orders, Outcomes, Policy, View
from coins_env.engine.rooms import Rooms
from coins_env.intents import INTENT_NAMES
from coins_env.seeds import fork_seeds
from coins_env.support.arrays import Ints

Points = NDArray[np.float64]

# Forks are given up once they are this far behind a pace that is far slower than was declared.
PATIENCE_SECONDS = 10
PATIENCE_MICROSECONDS = 1000  # for each beat of each fork, at the least


class UnforkableError(CoinsError):
    """The opponent cannot be played in forks of this game."""


@dataclass(frozen=True)
class Position:
    """Some games as they stood before one beat."""

    rooms: Rooms
    played: int  # beats
    playing: Ints  # the games that had this beat
    advised: Ints  # the reference's intent in each of them


@dataclass
class RolloutEvaluator:
    """Forks games in which `seat` faced `opponent`, and lets `reference` take that seat over."""

    config: Config
    seat: int
    reference: Policy
    opponent: Policy
    _seconds_behind: float = 0

    @property
    def microseconds(self) -> float:
        """What a beat of one fork takes. A view's history is longer in a long game."""
        return (
            self.reference.microseconds + self.opponent.microseconds + self.config.max_beats / 100
        )

    def positions(self, games: Outcomes) -> list[Position]:
        """Replay the games. Both policies are asked as it goes, and so get their memory back."""
        rooms, moments, other = Rooms(self.config, games.seeds), [], 1 - self.seat
        for beat in rooms.follow(games.intents):
            playing = np.flatnonzero(games.beats >= beat)
            theirs = rooms.consult(self.opponent, other, playing).intents
            recorded = games.intents[playing, other, beat - 1]
            for row in np.flatnonzero(theirs != recorded)[:1]:
                raise UnforkableError(
                    f"{self.opponent.name!r} does not match the moves of seat {other}: in beat "
                    f"{beat} it plays {INTENT_NAMES[theirs[row]]}, and the game on seed "
                    f"{games.seeds[playing[row]]} has {INTENT_NAMES[recorded[row]]}."
                )
            advised = rooms.consult(self.reference, self.seat, playing).intents.astype(np.int64)
            moments.append(Position(rooms.copy(np.arange(len(rooms))), beat - 1, playing, advised))
        return moments

    def fresh_games(self, seeds: Ints, count: int, horizon: int | None = None) -> Points:
        """(seeds, count): the reference's scores in new games, which differ from seed to seed."""
        fresh = self._fork_seeds(seeds, -1, count).ravel()
        scores = [
            self._finish(Rooms(self.config, fresh[part]), self.reference, horizon)
            for part in self._parts(len(fresh))
        ]
        return np.concatenate(scores).reshape(len(seeds), count)

    def play_on(
        self, moment: Position, which: Ints, intents: Ints, copies: Ints, horizon: int | None = None
    ) -> list[Points]:
        """For each of the games `which`, the seat's scores in its forks: (its intents, its copies).

        `intents` are (len(which), alternatives). The alternatives meet the same futures, so that
        most luck cancels between them. A `horizon` stops the forks after that many beats.
        """
        width, most = intents.shape[1], int(copies.max())
        row, copy = np.nonzero(np.arange(most) < copies[:, None])
        seeds = self._fork_seeds(moment.rooms.seeds[which], moment.played, most)[row, copy]
        games, seeds, first = which[row].repeat(width), seeds.repeat(width), intents[row].ravel()
        scores = [
            self._finish(
                moment.rooms.forks(games[part], seeds[part]),
                _Opening(self.reference, moment.played, first[part]),
                horizon,
            )
            for part in self._parts(len(games))
        ]
        return np.split(np.concatenate(scores).reshape(-1, width).T, copies.cumsum()[:-1], axis=1)

    def _fork_seeds(self, seeds: Ints, played: int, copies: int) -> Ints:
        """They do not depend on the player, so two players' errors partly cancel in their gap."""
        salt = zlib.crc32(f"{self.opponent.name!a} {self.seat} {played}".encode())
        return fork_seeds(seeds ^ salt << 31, copies).reshape(len(seeds), copies)

    def _parts(self, forks: int) -> list[slice]:
        size = math.ceil(min(BATCH_ROOMS, 20_000 / self.microseconds))
        return [slice(start, start + size) for start in range(0, forks, size)]

    def _finish(self, forks: Rooms, player: Policy, horizon: int | None) -> Points:
        policies = [self.opponent, player] if self.seat else [player, self.opponent]
        pace = max(PATIENCE_MICROSECONDS, 10 * self.microseconds) / 1e6
        then = time.monotonic()
        for orders in islice(play_beats(forks, policies), horizon):
            late = (now := time.monotonic()) - then - pace * len(orders[0].intents)
            self._seconds_behind, then = max(self._seconds_behind + late, 0), now
            if self._seconds_behind > PATIENCE_SECONDS:
                raise UnforkableError(
                    f"{self.opponent.name!r} is too slow for forks, which ask it thousands of "
                    "times a game."
                )
        return forks.outcomes().scores[:, self.seat].astype(float)


@dataclass
class _Opening(Policy):
    """The reference, but for `intents` after `beat` beats, when no fork has ended yet."""

    reference: Policy
    beat: int
    intents: Ints

    def __post_init__(self) -> None:
        self.name, self.memory_size = self.reference.name, self.reference.memory_size

    def __call__(self, view: View) -> Orders:
        orders = self.reference(view)
        if view.beats_played[0] > self.beat:
            return orders
        if not orders.details:
            return Orders(self.intents, memory=orders.memory)
        pairs = zip(orders.details, self.intents, strict=True)
        return Orders.of((replace(order, intent=first) for order, first in pairs), orders.memory)


def beats_left(config: Config) -> Points:
    """How many beats a game still has on average, for each number that it has played."""
    left = np.zeros(config.max_beats + 1)
    for played in reversed(range(config.max_beats)):
        ends = config.end_chance_permille / 1000 * (played + 1 >= config.min_beats)
        left[played] = 1 + (1 - ends) * left[played + 1]
    return left
