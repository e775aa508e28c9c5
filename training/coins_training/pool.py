"""Whom a learner meets, and how often."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.specs import NAMES, PolicyLike, load_policy, parse_spec
from coins_env import CoinsError, Policy
from coins_env.baselines import BUILT_IN
from coins_env.support.arrays import Ints
from coins_env.support.errors import one_of

Opponents: TypeAlias = PolicyLike | Sequence[PolicyLike] | Mapping[Any, float]

LEAGUE_SIZE = 8  # the newest members, who alone are drawn


class Pool:
    """Weighted policies, a league of past selves, and the share of self-play."""

    def __init__(self, opponents: Opponents) -> None:
        self.policies: list[Policy] = []  # the fixed ones, then the league, oldest first
        self._weights: list[float] = []
        self._shares = {"self": 0.0, "league": 0.0}
        for spec, weight in _weighted(opponents):
            if isinstance(spec, str) and not (kind := parse_spec(spec).kind):
                spec = one_of("opponent", spec, [*NAMES, *self._shares])
            elif isinstance(spec, str) and kind == "llm":
                raise CoinsError("A prompt cannot be an opponent: each step would be a request.")
            if isinstance(spec, str) and spec in self._shares:
                self._shares[spec] += weight
            else:
                self.policies.append(load_policy(spec))
                self._weights.append(weight)
        if self.has_league:
            self.policies.append(BUILT_IN["random"])  # the league's founding member

    @property
    def has_league(self) -> bool:
        return self._shares["league"] > 0

    def add_to_league(self, policy: PolicyLike) -> None:
        if not self.has_league:
            raise CoinsError("There is no league: put 'league' among the opponents.")
        self.policies.append(load_policy(policy))

    @property
    def snapshots(self) -> list[Policy]:
        """All that were added to the league."""
        return self.policies[len(self._weights) + 1 :]

    def pairs_among(self, seats: int) -> int:
        """How many pairs of these seats play each other."""
        paired, drawn = self._shares["self"], self._shares["league"] + sum(self._weights)
        if not paired:
            return 0
        if not drawn and seats % 2:
            raise CoinsError(f"Self-play fills seats in pairs, so {seats} of them will not do.")
        if drawn and seats < 3:
            raise CoinsError("Self-play beside other opponents needs at least 3 seats.")
        most = (seats - 1) // 2 if drawn else seats // 2
        return min(max(round(seats * paired / (paired + drawn) / 2), 1), most)

    def draw(self, luck: NDArray[np.float64]) -> Ints:
        """An index into `policies` for each number in [0, 1)."""
        members = len(self.policies) - len(self._weights)
        share = self._shares["league"] / min(max(members, 1), LEAGUE_SIZE)
        league = share * (np.arange(members) >= members - LEAGUE_SIZE)
        edges = np.cumsum([*self._weights, *league])
        drawn: Ints = np.searchsorted(edges[:-1], luck * edges[-1:], side="right")
        return drawn


def _weighted(opponents: Opponents) -> list[tuple[PolicyLike, float]]:
    if isinstance(opponents, Mapping):
        pairs = list(opponents.items())
    elif isinstance(opponents, Sequence) and not isinstance(opponents, str):
        pairs = [(spec, 1.0) for spec in opponents]
    else:
        pairs = [(opponents, 1.0)]
    if not pairs:
        raise CoinsError("There must be at least one opponent.")
    for spec, weight in pairs:
        if not isinstance(weight, int | float) or not 0 < weight < math.inf:
            raise CoinsError(f"The weight of {spec!r} must be a number above 0, not {weight!r}.")
    return pairs
