"""Whom a learner meets, and how often."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_agents.loading import load_policy
from coins_agents.specs import NAMES, PolicyLike, parse_spec
from coins_env import CoinsError
from coins_env.support.arrays import Ints
from coins_env.support.errors import one_of

Opponents: TypeAlias = PolicyLike | Sequence[PolicyLike] | Mapping[Any, float]

LEAGUE_SIZE = 8


class Roster(NamedTuple):
    """The names of a game's built-in policies, and the function that loads any policy of it."""

    names: Sequence[str]
    load: Callable[[Any], Any]


COINS_ROSTER = Roster(NAMES, load_policy)


class Pool:
    """Weighted policies, a league of past selves, and the share of self-play."""

    def __init__(
        self,
        opponents: Opponents,
        league_size: int = LEAGUE_SIZE,
        loaded: Mapping[str, PolicyLike] | None = None,
        roster: Roster = COINS_ROSTER,
    ) -> None:
        """Load the opponents, except those whose specs are in `loaded` already."""
        loaded = loaded or {}
        self._load = roster.load
        self.league_size = league_size  # the newest members, who alone are drawn
        # By number: the fixed ones, then the league, oldest first.
        self.policies: dict[int, Any] = {}
        self.named: dict[str, Any] = {}  # the fixed ones that were given as specs
        self._weights: list[float] = []
        self._shares = {"self": 0.0, "league": 0.0}
        for spec, weight in _weighted(opponents):
            if isinstance(spec, str) and not (kind := parse_spec(spec).kind):
                share = parse_spec(spec).target
                if share not in NAMES:  # `load` explains a name from Coins in another game
                    one_of("opponent", spec, [*roster.names, *self._shares])
                if share in self._shares:
                    self._shares[share] += weight
                    continue
            elif isinstance(spec, str) and kind == "llm":
                raise CoinsError("A prompt cannot be an opponent: each step would be a request.")
            policy = self._load(loaded.get(spec, spec) if isinstance(spec, str) else spec)
            self.policies[len(self._weights)] = policy
            self._weights.append(weight)
            if isinstance(spec, str):
                self.named[spec] = policy
        if self.has_league:
            self.admit(0, self._load("random"))  # the league's founding member

    def __copy__(self) -> "Pool":
        """Return the same opponents, with a league that grows apart."""
        twin = Pool.__new__(Pool)
        vars(twin).update(vars(self), policies=dict(self.policies))
        return twin

    @property
    def fixed(self) -> int:
        """How many of its policies are not in the league."""
        return len(self._weights)

    @property
    def has_league(self) -> bool:
        return self._shares["league"] > 0

    @property
    def league(self) -> dict[int, Any]:
        """The snapshots that it still holds, by their place in the order of joining, from 1."""
        return {n - self.fixed: policy for n, policy in self.policies.items() if n > self.fixed}

    @property
    def snapshots(self) -> list[Any]:
        return list(self.league.values())

    @property
    def microseconds(self) -> float:
        """Roughly what its fixed opponents take for each of the learner's steps."""
        each = [getattr(self.policies[n], "microseconds", 1) for n in range(self.fixed)]
        costs = float(np.dot(self._weights, each))
        return costs / (sum(self._weights) + sum(self._shares.values()))

    def admit(self, place: int, policy: Any) -> None:
        self.policies[len(self._weights) + place] = policy

    def add_to_league(self, policy: Any, playing: Container[int]) -> None:
        """Add a member, and drop those too old to be drawn unless they are still `playing`."""
        if not self.has_league:
            raise CoinsError("There is no league: put 'league' among the opponents.")
        self.admit(max(self.league, default=0) + 1, self._load(policy))
        for number in list(self.policies)[len(self._weights) : -self.league_size]:
            if number not in playing:
                del self.policies[number]

    def pairs_among(self, seats: int) -> int:
        """Return how many pairs of these seats play each other."""
        paired = self._shares["self"]
        drawn = self._shares["league"] + sum(self._weights)
        if not paired:
            return 0
        if not drawn and seats % 2:
            raise CoinsError(f"Self-play fills seats in pairs, so {seats} of them will not do.")
        if drawn and seats < 3:
            raise CoinsError("Self-play beside other opponents needs at least 3 seats.")
        most = (seats - 1) // 2 if drawn else seats // 2
        return min(max(round(seats * paired / (paired + drawn) / 2), 1), most)

    def draw(self, luck: NDArray[np.float64]) -> Ints:
        """Return a key of `policies` for each number in [0, 1)."""
        numbers = list(self.policies)
        fixed = len(self._weights)
        members = numbers[fixed:][-self.league_size :]
        shares = [self._shares["league"] / len(members) for _ in members]
        edges = np.cumsum([*self._weights, *shares])
        places = np.searchsorted(edges[:-1], luck * edges[-1], side="right")
        drawn: Ints = np.array(numbers[:fixed] + members)[places]
        return drawn


def _weighted(opponents: Opponents) -> list[tuple[PolicyLike, float]]:
    """Return each opponent with its checked weight."""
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
