"""A learner's seats in a batch of rooms, with its opponents in the others."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coins_agents.specs import PolicyLike
from coins_env import Intent, Policy
from coins_env.config import Config
from coins_env.engine.rooms import Rooms
from coins_env.engine.saved import SavedRooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace, Setting
from coins_env.observations import flat
from coins_env.seeds import check_seed, fresh_seed, luck_of, next_seeds
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import check_int
from coins_training.pool import Opponents, Pool

SELF_PLAY = -1  # in place of a number in the pool
SEAT_DRAW, OPPONENT_DRAW = 0, 1


class Beat(NamedTuple):
    """What came of one action in each of the learner's seats. Arrays are (seats,)."""

    rewards: Floats
    dones: Flags  # whether the game has ended
    scores: Floats  # in the game so far
    other_actions: NDArray[np.uint8]
    other_rewards: Floats


class Seats(BatchFace):
    """A learner's seats. The first `paired` play each other, and the rest have a room each."""

    actions = len(Intent)
    num_envs: Any = Setting(lambda count: check_int("num_envs", count, 1, MAX_ROOMS), fixed=True)

    def __init__(self, num_envs: int, opponents: Opponents | Pool, config: Config) -> None:
        self.num_envs = num_envs
        self.config = config
        self.pool = copy.copy(opponents) if isinstance(opponents, Pool) else Pool(opponents)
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

    def observe(self) -> Floats:
        """Return what each seat observes."""
        observations = np.empty((self.num_envs, flat.SIZE), np.float32)
        self.observe_into(observations, np.arange(self.num_envs))
        return observations

    def observe_into(self, out: Floats, seats: Ints) -> None:
        """Fill each row of `out` with the first floats that one of these seats observes."""
        rooms = self._started()
        size = out.shape[1]
        if len(seats) == self.num_envs == self.paired and flat.buffer(size, 0).shape[1] == size:
            rooms.observe(size, out.reshape(-1, 2, size))  # no copy is needed
        else:
            both = rooms.observe(size).reshape(-1, size)
            both.take(self._place[seats], axis=0, out=out, mode="clip")  # "raise" would buffer

    def play_beat(self, intents: NDArray[Any]) -> Beat:
        """Play a beat with these intents, which must be valid, and return what came of it."""
        rooms = self._started()
        place = self._place
        both = np.empty(2 * len(rooms), np.uint8)
        both[place] = intents
        for number, policy in self.pool.policies.items():
            theirs = place[self._opponent == number] ^ 1
            if len(theirs):
                both[theirs] = rooms.consult(policy, theirs & 1, theirs >> 1).intents
        earned = rooms.play_beat(both.reshape(-1, 2)).ravel()
        rewards = earned[place]
        self._scores += rewards
        return Beat(
            rewards=rewards,
            dones=rooms.ended[self._room],
            scores=self._scores.copy(),
            other_actions=both[place ^ 1],
            other_rewards=earned[place ^ 1],
        )

    def start_again(self, ended: Flags) -> None:
        """Give new games to the seats whose games `play_beat` said had ended."""
        seats = np.flatnonzero(ended)
        rooms = self._started()
        self._scores[seats] = 0
        rooms.start(np.flatnonzero(rooms.ended))
        self._draw(seats[seats >= self.paired])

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
