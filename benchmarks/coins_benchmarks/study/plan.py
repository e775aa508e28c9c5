"""Who meets whom, on which seeds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

from coins_agents.games import MAX_BEATS
from coins_benchmarks.storage.folder import pairings_of
from coins_benchmarks.storage.manifest import Manifest, StoredPlayer, config_between
from coins_benchmarks.study.entrants import Entrant
from coins_env import CoinsError, Config, __version__
from coins_env.seeds import check_seed
from coins_env.support.errors import check_int

Pairing: TypeAlias = tuple[int, int]  # indexes into `Plan.players`, by seat

MAX_PLAYERS = 200
DEFAULT_EPISODES = 1000
DEFAULT_PAID_EPISODES = 10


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
        """Check and make a plan. With nobody to play `against`, the entrants meet each other."""
        players = {entrant.name: entrant for entrant in entrants}
        for member in against:
            if not players.setdefault(member.name, member).plays_like(member):
                raise CoinsError(f"{member.name!r} names both an entrant and another opponent.")
        if not entrants or len(players) > MAX_PLAYERS:
            raise CoinsError(f"A tournament takes 1 to {MAX_PLAYERS} players, not {len(players)}.")
        opponents = [list(players).index(member.name) for member in against or entrants]
        plan = cls(list(players.values()), range(len(entrants)), opponents, config, seed, episodes)
        checked = check_int("episodes", plan.episodes, 1, plan.max_episodes)
        asked = None if episodes is None else checked
        return replace(plan, seed=check_seed(seed, checked), episodes_asked=asked)

    @property
    def episodes(self) -> int:
        """How many seeds each pairing plays."""
        if self.episodes_asked is not None:
            return self.episodes_asked
        is_paid = any(player.costs_money for player in self.players)
        return min(DEFAULT_PAID_EPISODES if is_paid else DEFAULT_EPISODES, self.max_episodes)

    @cached_property
    def max_episodes(self) -> int:
        """The most seeds for which the outcomes of all pairings fit in memory."""
        return MAX_BEATS // (len(self.pairings) * max(self.config.max_beats, 24))

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)

    @cached_property
    def pairings(self) -> list[Pairing]:
        return sorted(pairings_of(self.entrants, self.opponents))

    @property
    def names(self) -> list[str]:
        return [player.name for player in self.players]

    def seated(self, pairing: Pairing) -> tuple[Entrant, Entrant]:
        """Return the players in seat 0 and in seat 1."""
        return self.players[pairing[0]], self.players[pairing[1]]

    def config_of(self, pairing: Pairing) -> Config:
        """Return the config of a pairing's games."""
        return config_between(self.config, *(player.talk for player in self.seated(pairing)))

    def with_models(self, names: Collection[str]) -> Self:
        """Return the plan in which these players are known to ask a model, declared or not."""
        players = [each.as_model() if each.name in names else each for each in self.players]
        return replace(self, players=players)

    def to_manifest(self) -> Manifest:
        """Return what a folder records of this plan."""
        players = {
            each.name: StoredPlayer(
                identity=each.identity,
                spec=each.spec,
                asks_model=each.costs_money,
                facts=dict(each.facts),
                factors=dict(each.factors),
                facts_digest=each.facts_digest,
                talk=each.talk,
            )
            for each in self.players
        }
        return Manifest(
            variant=self.config.variant,
            config=self.config.to_json(),
            seed=self.seed,
            episodes=self.episodes,
            entrants=[self.players[index].name for index in self.entrants],
            opponents=[self.players[index].name for index in self.opponents],
            players=players,
            version=__version__,
        )
