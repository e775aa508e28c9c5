"""A learner's seats in a batch of rooms, with its opponents in the others."""

import copy
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from coins_agents.specs import PolicyLike
from coins_env import CoinsError, Policy
from coins_env.baselines import BASELINES
from coins_env.config import Config, ConfigFields, configure
from coins_env.engine.rooms import Rooms
from coins_env.engine.saved import SavedRooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace, Setting
from coins_env.observations import flat
from coins_env.seeds import check_seed, fresh_seed, luck_of, next_seeds
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import check_int
from coins_training.pool import Opponents, Pool
from coins_training.rewards import Reward, pay

SELF_PLAY = -1  # in place of a number in the pool
SEAT_DRAW, OPPONENT_DRAW = 0, 1


def _check_prosocial(prosocial: object) -> float:
    if not isinstance(prosocial, int | float) or not np.isfinite(prosocial):
        raise CoinsError(f"prosocial must be a finite number, not {prosocial!r}.")
    return prosocial


def _check_reward(reward: Reward | None) -> Reward | None:
    if reward is not None:  # now, so that a faulty one is refused before a run has begun
        pay(reward, np.zeros(2, np.float32), np.zeros(2, np.float32))
    return reward


class Seats(BatchFace):
    """A learner's seats. The first `paired` play each other, and the rest have a room each."""

    num_envs: Any = Setting(lambda count: check_int("num_envs", count, 1, MAX_ROOMS), fixed=True)
    prosocial = Setting(_check_prosocial)
    reward = Setting(_check_reward)

    def __init__(
        self,
        num_envs: int,
        opponents: Opponents | Pool = BASELINES,
        *,
        prosocial: float = 0.0,
        reward: Reward | None = None,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        self.num_envs = num_envs
        self.prosocial = prosocial
        self.reward = reward
        self.config = configure(variant=variant, config=config, **fields)
        self.pool = copy.copy(opponents) if isinstance(opponents, Pool) else Pool(opponents)
        if reward is not None and prosocial:
            raise CoinsError("Give either prosocial or a reward of your own, not both.")
        count = self.num_envs
        pairs = self.pool.pairs_among(count)
        self.paired = 2 * pairs
        self._room = np.r_[np.arange(pairs).repeat(2), pairs : count - pairs]
        self._place = 2 * self._room + np.arange(count) % 2  # among both seats of every room
        self._opponent = np.full(count, SELF_PLAY)
        self._scores = np.zeros(count, np.float32)
        self._seed: int | None = None

    @property
    def opponents(self) -> list[Policy]:
        """Those that can be met now. For others, make a new environment."""
        return list(self.pool.policies.values())

    def add_to_league(self, policy: PolicyLike) -> None:
        """Add a policy, or a model as it is now. Games under way keep their opponents."""
        self.pool.add_to_league(policy, playing=set(self._opponent.tolist()))

    def seed(self, seed: int | None = None) -> Sequence[int]:
        """Choose the games of the next reset. The seed is hashed, so 0 and 1 share none."""
        self._seed = fresh_seed() if seed is None else check_seed(seed)
        return self._first_seeds(self._seed)[self._room].tolist()  # type: ignore[no-any-return]

    def reset(self) -> Floats:
        """Start a new game in every room, and return the observations."""
        if self._seed is None and self._rooms is not None:
            self._begin(next_seeds(self._rooms.seeds))
        else:
            self._begin(self._first_seeds(fresh_seed() if self._seed is None else self._seed))
        self._seed = None
        self._scores[:] = 0
        self._draw(np.arange(self.paired, self.num_envs))
        return self.observe()

    def observe(self, size: int = flat.SIZE) -> Floats:
        """Return the first `size` floats that each of the learner's seats observes."""
        both = self._started().observe(size).reshape(-1, size)
        return both if self.paired == len(both) else both.take(self._place, axis=0)

    def play_beat(self, intents: NDArray[Any]) -> tuple[Floats, Flags]:
        """Play valid intents, and return each seat's reward and whether its game has ended."""
        rooms = self._started()
        place = self._place
        both = np.empty(2 * len(rooms), np.uint8)
        both[place] = intents
        for number, policy in self.pool.policies.items():
            if len(theirs := place[self._opponent == number] ^ 1):
                both[theirs] = rooms.consult(policy, theirs & 1, theirs >> 1).intents
        earned = rooms.play_beat(both.reshape(-1, 2)).ravel()
        mine, other = earned[place], earned[place ^ 1]
        self._scores += mine
        paid = mine + self.prosocial * other
        return pay(self.reward, paid, other) if self.reward else paid, rooms.ended[self._room]

    def start_again(self, ended: Flags) -> Floats:
        """Give the seats that `play_beat` said had ended new games. Returns their final scores."""
        seats = np.flatnonzero(ended)
        rooms = self._started()
        scores = self._scores[seats]
        self._scores[seats] = 0
        rooms.start(np.flatnonzero(rooms.ended))
        self._draw(seats[seats >= self.paired])
        return scores

    def save(self) -> tuple[SavedRooms, Ints, Ints]:
        """Return the games under way, and the learner's seat and opponent in each."""
        return self._started().save(), self._place & 1, self._opponent

    def restore(self, rooms: SavedRooms, seat: Ints, opponent: Ints) -> None:
        """Go on with the games that `save` returned."""
        self._rooms = Rooms.restore(self.config, rooms)
        self._seed = None
        self._place = 2 * self._room + seat
        self._opponent = opponent.copy()
        self._scores = self._rooms.outcomes().scores.ravel()[self._place].astype(np.float32)

    def would_play_as_it_did(self, number: int) -> bool:
        """Return whether that opponent still gives the intents it gave in the games under way."""
        so_far = self._started().outcomes()
        theirs = self._place[self._opponent == number] ^ 1
        given = so_far.intents[theirs >> 1, theirs & 1]
        rooms = Rooms(self.config, so_far.seeds)
        for beat in rooms.follow(so_far.intents):
            now = rooms.consult(self.pool.policies[number], theirs & 1, theirs >> 1).intents
            if ((given[:, beat - 1] >= 0) & (given[:, beat - 1] != now)).any():
                return False
        return True

    def _first_seeds(self, seed: int) -> Ints:
        return next_seeds(next_seeds(np.array([seed])) + np.arange(self._room[-1] + 1))

    def _draw(self, seats: Ints) -> None:
        """Choose seats and opponents for new episodes, by the luck of a beat before the first."""
        if len(rooms := self._room[seats]):
            seeds = self._started().seeds[rooms]
            before = np.full(len(seats), -1)
            second = luck_of(seeds, np.full(len(seats), SEAT_DRAW), before) < 0.5
            self._place[seats] = 2 * rooms + second
            luck = luck_of(seeds, np.full(len(seats), OPPONENT_DRAW), before)
            self._opponent[seats] = self.pool.draw(luck)
