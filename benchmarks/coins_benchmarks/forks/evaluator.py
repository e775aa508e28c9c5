"""Estimating action values: the score that follows an intent in forks, as a reference plays on.

A fork is a copy of a room with fresh random streams. The reference is a free policy that takes
over the seat in question. The number of forks follows from what policies declare in
`microseconds`, and never from a clock, so a result is the same on any machine.
"""

import math
import time
import zlib
from collections.abc import Callable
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
from coins_env.support.observer import observer

Points = NDArray[np.float64]

BATCH_MICROSECONDS = 20_000  # for one beat of a batch of forks
WARN_AFTER_SECONDS = 10  # behind a pace that is ten times as slow as was declared
HEARS = "Under talk, an opponent that hears may react to words, and no fork has those."


class UnforkableError(CoinsError):
    """The opponent cannot be played in forks of this game."""


@dataclass(frozen=True)
class Position:
    """A batch of games as they stood before one beat."""

    rooms: Rooms
    beats_played: int
    playing: Ints  # the games that had this beat
    reference_intents: Ints  # what the reference would play in each of those


@dataclass
class RolloutEvaluator:
    """Forks games in which `seat` faced `opponent`, and lets `reference` take that seat over."""

    config: Config
    seat: int
    reference: Policy
    opponent: Policy
    clock: Callable[[], float] = time.monotonic  # decides only whether a warning is given
    _seconds_behind: float = 0

    def __post_init__(self) -> None:
        if self.config.talk and self.opponent.hears:
            raise UnforkableError(HEARS)

    @property
    def microseconds(self) -> float:
        """The time that one beat of one fork takes, by what the two policies declare."""
        building_views = self.config.max_beats / 100  # a long game has a long history
        return self.reference.microseconds + self.opponent.microseconds + building_views

    def positions(self, games: Outcomes) -> list[Position]:
        """Replay the games, and return their position before each beat.

        Both policies are asked along the way, which rebuilds their memory. Raises UnforkableError
        if the opponent does not make the recorded moves.
        """
        rooms = Rooms(self.config, games.seeds)
        other_seat = 1 - self.seat
        positions = []
        for beat in rooms.follow(games.intents):
            playing = np.flatnonzero(games.beats >= beat)
            replayed = rooms.consult(self.opponent, other_seat, playing).intents
            recorded = games.intents[playing, other_seat, beat - 1]
            if (replayed != recorded).any():
                row = np.argmax(replayed != recorded)
                raise UnforkableError(
                    f"{self.opponent.name!r} does not match the moves of seat {other_seat}: in "
                    f"beat {beat} it plays {INTENT_NAMES[replayed[row]]}, and the game on seed "
                    f"{games.seeds[playing[row]]} has {INTENT_NAMES[recorded[row]]}."
                )
            intents = rooms.consult(self.reference, self.seat, playing).intents.astype(np.int64)
            snapshot = rooms.copy(np.arange(len(rooms)))
            positions.append(Position(snapshot, beat - 1, playing, intents))
        return positions

    def reference_scores(self, seeds: Ints, count: int, horizon: int | None = None) -> Points:
        """Play `count` new games for each seed, and return the reference's scores: (seeds, count).

        No two seeds share a game. A `horizon` stops the games after that many beats.
        """
        new_seeds = self._fork_seeds(seeds, -1, count).ravel()
        scores = [
            self._play_out(Rooms(self.config, new_seeds[batch]), self.reference, horizon)
            for batch in self._batches(len(new_seeds))
        ]
        return np.concatenate(scores).reshape(len(seeds), count)

    def rollout_scores(
        self,
        position: Position,
        games: Ints,
        intents: Ints,
        copies: Ints,
        horizon: int | None = None,
    ) -> list[Points]:
        """Try several intents in forks of some `games` of a position, and return the seat's scores.

        `intents` is (games, alternatives), and `copies` is how many forks each game gives to each
        alternative. The result has an array (alternatives, copies) for each game. The alternatives
        meet the same futures, so that most luck cancels between them. A `horizon` stops the forks
        after that many beats.
        """
        alternatives = intents.shape[1]
        most_copies = int(copies.max())
        row, copy = np.nonzero(np.arange(most_copies) < copies[:, None])
        seeds = self._fork_seeds(position.rooms.seeds[games], position.beats_played, most_copies)
        game_by_fork = games[row].repeat(alternatives)
        seed_by_fork = seeds[row, copy].repeat(alternatives)
        intent_by_fork = intents[row].ravel()
        scores = []
        for batch in self._batches(len(game_by_fork)):
            forks = position.rooms.forks(game_by_fork[batch], seed_by_fork[batch])
            player = _ForcedFirstMove(self.reference, position.beats_played, intent_by_fork[batch])
            scores.append(self._play_out(forks, player, horizon))
        by_alternative = np.concatenate(scores).reshape(-1, alternatives).T
        return np.split(by_alternative, copies.cumsum()[:-1], axis=1)

    def _fork_seeds(self, seeds: Ints, beats_played: int, copies: int) -> Ints:
        """Derive seeds for the forks of each game at this beat: (seeds, copies).

        They do not depend on the player, so two players' errors partly cancel in their gap.
        """
        salt = zlib.crc32(f"{self.opponent.name!a} {self.seat} {beats_played}".encode())
        return fork_seeds(seeds ^ (salt << 31), copies).reshape(len(seeds), copies)

    def _batches(self, forks: int) -> list[slice]:
        """Split this many forks into batches, which are smaller if the policies are slow."""
        size = math.ceil(min(BATCH_ROOMS, BATCH_MICROSECONDS / self.microseconds))
        return [slice(start, start + size) for start in range(0, forks, size)]

    def _play_out(self, forks: Rooms, player: Policy, horizon: int | None) -> Points:
        """Play the forks to their end or for `horizon` beats, and return `player`'s scores."""
        policies = [self.opponent, player] if self.seat else [player, self.opponent]
        started = self.clock()
        for orders in islice(play_beats(forks, policies), horizon):
            self._warn_if_slow(self.clock() - started, len(orders[0].intents))
            started = self.clock()
        return forks.outcomes().scores[:, self.seat].astype(float)

    def _warn_if_slow(self, seconds: float, forks: int) -> None:
        """Record how long a beat took, and warn once if forks run far slower than was declared."""
        if self._seconds_behind > WARN_AFTER_SECONDS:
            return
        allowed_seconds = forks * 10 * self.microseconds / 1e6
        self._seconds_behind = max(self._seconds_behind + seconds - allowed_seconds, 0)
        if self._seconds_behind > WARN_AFTER_SECONDS:
            observer().warning(
                f"Forks of {self.reference.name!r} against {self.opponent.name!r} are slow: a beat "
                f"took {1e6 * seconds / forks:,.0f} microseconds, where the two declare "
                f"{self.microseconds:,.0f}, and a game needs thousands. Set `microseconds` on the "
                "slow Policy to get fewer forks, or run a study with --no-adjusted to get none."
            )


@dataclass
class _ForcedFirstMove(Policy):
    """Plays the given `intents` in the first beat of its forks, and as `reference` after that."""

    reference: Policy
    forked_after_beats: int
    intents: Ints

    def __post_init__(self) -> None:
        self.name = self.reference.name
        self.memory_size = self.reference.memory_size

    def __call__(self, view: View) -> Orders:
        orders = self.reference(view)  # in the first beat too, for its notes and memory
        if view.beats_played[0] > self.forked_after_beats:
            return orders
        if not orders.details:
            return Orders(self.intents, memory=orders.memory)
        pairs = zip(orders.details, self.intents, strict=True)
        return Orders.of((replace(order, intent=first) for order, first in pairs), orders.memory)
