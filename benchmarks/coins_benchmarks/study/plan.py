"""Who meets whom, on which seeds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias, TypeVar

from coins_agents.games import MAX_BEATS
from coins_benchmarks.study.entrants import Entrant
from coins_env import CoinsError, Config
from coins_env.seeds import check_seed
from coins_env.support.errors import check_int

Pairing: TypeAlias = tuple[int, int]  # indexes into `Plan.players`, by seat
Who = TypeVar("Who", int, str)

MAX_PLAYERS = 40
DEFAULT_EPISODES, DEFAULT_PAID_EPISODES = 1000, 10


@dataclass(frozen=True)
class Plan:
    """Each of `entrants` meets each of `opponents`, from both seats, on every seed."""

    players: Sequence[Entrant]
    entrants: Sequence[int]
    opponents: Sequence[int]
    config: Config
    seed: int
    episodes_asked: int | None

    @classmethod
    def of(
        cls,
        entrants: list[Entrant],
        against: list[Entrant],
        config: Config,
        seed: int,
        episodes: int | None,
    ) -> Self:
        """With nobody to play `against`, the entrants meet each other and themselves."""
        players = {entrant.name: entrant for entrant in entrants}
        for member in against:
            if not players.setdefault(member.name, member).plays_like(member):
                raise CoinsError(f"{member.name!r} names both an entrant and another opponent.")
        if not entrants or len(players) > MAX_PLAYERS:
            raise CoinsError(f"A tournament takes 1 to {MAX_PLAYERS} players, not {len(players)}.")
        opponents = [list(players).index(member.name) for member in against or entrants]
        plan = cls(list(players.values()), range(len(entrants)), opponents, config, seed, episodes)
        most = MAX_BEATS // (len(plan.pairings) * max(config.max_beats, 24))
        checked = check_int("episodes", plan.episodes, 1, most)
        return replace(plan, seed=check_seed(seed, checked), episodes_asked=episodes and checked)

    @property
    def episodes(self) -> int:
        if self.episodes_asked is not None:
            return self.episodes_asked
        return (
            DEFAULT_PAID_EPISODES if any(p.costs_money for p in self.players) else DEFAULT_EPISODES
        )

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)

    @property
    def pairings(self) -> list[Pairing]:
        return sorted(pairings_of(self.entrants, self.opponents))

    @property
    def names(self) -> list[str]:
        return [player.name for player in self.players]

    def seated(self, pairing: Pairing) -> tuple[Entrant, Entrant]:
        return self.players[pairing[0]], self.players[pairing[1]]

    def with_models(self, names: Collection[str]) -> Self:
        """The plan once these players have been seen to ask a model, declared or not."""
        players = [
            replace(p, costs_money=True, blocks=True) if p.name in names else p
            for p in self.players
        ]
        return replace(self, players=players)


def pairings_of(entrants: Sequence[Who], opponents: Sequence[Who]) -> list[tuple[Who, Who]]:
    both_seats = (pair for a in entrants for b in opponents for pair in ((a, b), (b, a)))
    return list(dict.fromkeys(both_seats))
