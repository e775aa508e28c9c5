"""Who meets whom on which seeds, cut into jobs that are played and stored whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents import play, play_many
from coins_agents.games import MAX_BEATS
from coins_benchmarks.tournament.entrants import Entrant
from coins_env import CoinsError, Config
from coins_env.replays.replay import Replay
from coins_env.seeds import check_seed, seed_range
from coins_env.support.arrays import Ints
from coins_env.support.errors import check_int

Pairing: TypeAlias = tuple[int, int]  # indexes into `Plan.players`, by seat
Intents: TypeAlias = NDArray[np.int8]  # (games, seat, max_beats); -1 after a game's end

MAX_PLAYERS = 40
DEFAULT_EPISODES, DEFAULT_PAID_EPISODES = 1000, 10
# Seeds in a job. These name the stored files, so they are part of the folder's format.
BATCH, FUNCTION_BATCH = 2500, 25


class Job(NamedTuple):
    first: int
    second: int
    seed: int
    games: int

    @property
    def seeds(self) -> Ints:
        return seed_range(self.seed, self.games)


@dataclass(frozen=True)
class Plan:
    """Each of `entrants` meets each of `opponents`, from both seats, on every seed."""

    players: Sequence[Entrant]
    entrants: Sequence[int]
    opponents: Sequence[int]
    config: Config
    seed: int
    episodes: int
    max_requests: int | None  # in this run

    @classmethod
    def of(
        cls,
        entrants: list[Entrant],
        against: list[Entrant],
        config: Config,
        seed: int,
        episodes: int | None,
        max_requests: int | None = None,
    ) -> Self:
        """With nobody to play `against`, the entrants meet each other and themselves."""
        players = {entrant.name: entrant for entrant in entrants}
        for member in against:
            namesake = players.setdefault(member.name, member)
            if namesake is not member and namesake.fingerprint(config) != member.fingerprint(
                config
            ):
                raise CoinsError(f"{member.name!r} names both an entrant and another opponent.")
        if not entrants or len(players) > MAX_PLAYERS:
            raise CoinsError(f"A tournament takes 1 to {MAX_PLAYERS} players, not {len(players)}.")
        if episodes is None:
            paid = any(player.waits for player in players.values())
            episodes = DEFAULT_PAID_EPISODES if paid else DEFAULT_EPISODES
        opponents = [list(players).index(member.name) for member in against or entrants]
        pairings = len(_pairings(range(len(entrants)), opponents))
        episodes = check_int(
            "episodes", episodes, 1, MAX_BEATS // (pairings * max(config.max_beats, 24))
        )
        seed = check_seed(seed, episodes)
        if max_requests is not None:
            max_requests = check_int("max_requests", max_requests, 0, 10**9)
        everyone, ranked = list(players.values()), range(len(entrants))
        return cls(everyone, ranked, opponents, config, seed, episodes, max_requests)

    @property
    def pairings(self) -> list[Pairing]:
        return _pairings(self.entrants, self.opponents)

    @property
    def names(self) -> list[str]:
        return [player.name for player in self.players]

    def jobs(self) -> list[Job]:
        """Scripts, then functions, then models: what costs money starts once the rest has worked.

        Within each kind they go seed by seed, so that a stopped run has whole seeds to report on.
        """
        jobs, end = [], self.seed + self.episodes
        for pairing in self.pairings:
            seated = [self.players[index] for index in pairing]
            size = FUNCTION_BATCH if any(player.is_function for player in seated) else BATCH
            size = 1 if any(player.waits for player in seated) else size
            starts = range(self.seed, end, size)
            jobs += [(-size, seed, Job(*pairing, seed, min(size, end - seed))) for seed in starts]
        return [job for *_, job in sorted(jobs)]

    def model_seats(self, job: Job) -> int:
        return self.players[job.first].waits + self.players[job.second].waits

    def requests(self, job: Job) -> int:
        """How many requests the job makes if none is retried."""
        seats = self.model_seats(job)
        return seats and seats * int(self._lengths[job.seed - self.seed])

    @cached_property
    def _lengths(self) -> Ints:
        """A game's length follows from its seed alone, whoever plays."""
        seeds = range(self.seed, self.seed + self.episodes)
        return play_many("honest", "honest", seeds=seeds, config=self.config).beats

    def arguments(self, job: Job) -> tuple[Any, ...]:
        """For `play_job`."""
        return self.players[job.first], self.players[job.second], self.config, job.seeds


def play_job(first: Entrant, second: Entrant, config: Config, seeds: Ints) -> Replay | Intents:
    """The replay of a game with a model; for other games, only their intents."""
    if first.waits or second.waits:
        return play(first, second, seed=int(seeds[0]), config=config)
    return play_many(first, second, seeds=seeds, config=config).intents


def _pairings(entrants: Sequence[int], opponents: Sequence[int]) -> list[Pairing]:
    return sorted({pair for a in entrants for b in opponents for pair in ((a, b), (b, a))})
