"""A learner's seats in a batch of rooms, with its opponents in the others."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coins_agents.learned.network import TrainedPolicy
from coins_agents.specs import PolicyLike
from coins_env import Policy
from coins_env.config import Config
from coins_env.engine.rooms import Rooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace, Setting
from coins_env.observations import flat
from coins_env.seeds import check_seed, fresh_seed, luck_of, next_seeds
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import check_int
from coins_training.pool import Opponents, Pool

SELF_PLAY = -1  # in place of a number in the pool
SEAT_DRAW = 0
OPPONENT_DRAW = 1


class Beat(NamedTuple):
    """What came of one action in each of the learner's seats. Arrays are (seats,)."""

    rewards: Floats
    dones: Flags  # whether the game has ended
    scores: NDArray[Any]  # in the game so far, in the unit that it reports
    other_actions: NDArray[np.uint8]
    other_rewards: Floats


class Seats(ABC):
    """A learner's seats. The first `paired` play each other, and the rest have a room each.

    A place is a seat's number among both seats of every room.
    """

    cut_off = False  # whether games end by a time limit that their observations do not show
    steps_per_unit = 1  # what a game's score is divided by when it is reported
    num_envs: Any = Setting(lambda count: check_int("num_envs", count, 1, MAX_ROOMS), fixed=True)

    def __init__(self, num_envs: int, opponents: Opponents | Pool) -> None:
        self.num_envs = num_envs
        self.pool = copy.copy(opponents) if isinstance(opponents, Pool) else Pool(opponents)
        count = self.num_envs
        pairs = self.pool.pairs_among(count)
        self.paired = 2 * pairs
        self._room = np.r_[np.arange(pairs).repeat(2), pairs : count - pairs]
        self._place = 2 * self._room + np.arange(count) % 2
        self._opponent = np.full(count, SELF_PLAY)
        self._scores = np.zeros(count, np.float32)

    def add_to_league(self, policy: PolicyLike | TrainedPolicy) -> None:
        """Add a policy, or a model as it is now. Games under way keep their opponents."""
        self.pool.add_to_league(policy, playing=set(self._opponent.tolist()))

    def play_beat(self, actions: NDArray[Any]) -> Beat:
        """Play one step with these actions, which must be valid, and return what came of it."""
        place = self._place
        both = np.empty(2 * (self._room[-1] + 1), np.uint8)
        both[place] = actions
        for number in self.pool.policies:
            theirs = place[self._opponent == number] ^ 1
            if len(theirs):
                both[theirs] = self._consult(number, theirs)
        earned, ended = self._step(both.reshape(-1, 2))
        rewards = earned.take(place)
        self._scores += rewards
        return Beat(
            rewards=rewards,
            dones=ended[self._room],
            scores=self._scores / self.steps_per_unit,
            other_actions=both[place ^ 1],
            other_rewards=earned.take(place ^ 1),
        )

    @abstractmethod
    def begin(self, seed: int) -> None:
        """Start the first games of a run with this seed."""

    @abstractmethod
    def observe_into(self, out: Floats, seats: Ints) -> None:
        """Fill each row of `out` with the first floats that one of these seats observes."""

    @abstractmethod
    def start_again(self, ended: Flags) -> None:
        """Give new games to the seats whose games `play_beat` said had ended."""

    @abstractmethod
    def save(self) -> tuple[Any, ...]:
        """Return the games under way, and the learner's seat and opponent in each."""

    @abstractmethod
    def restore(self, *saved: Any) -> None:
        """Go on with the games that `save` returned."""

    @abstractmethod
    def _room_seeds(self) -> Ints:
        """Return the seed of the game in each room."""

    @abstractmethod
    def _consult(self, number: int, places: Ints) -> NDArray[Any]:
        """Return the actions of the pool's policy with this number, in these places."""

    @abstractmethod
    def _step(self, actions: NDArray[np.uint8]) -> tuple[Floats, Flags]:
        """Play actions, (rooms, 2). Return the rewards, and whether each room's game has ended."""

    def _first_seeds(self, seed: int) -> Ints:
        return next_seeds(next_seeds(np.array([seed])) + np.arange(self._room[-1] + 1))

    def _draw(self, seats: Ints) -> None:
        """Choose seats and opponents for new episodes, by the luck of a beat before the first."""
        rooms = self._room[seats]
        if len(rooms):
            seeds = self._room_seeds()[rooms]
            before = np.full(len(seats), -1)
            second = luck_of(seeds, np.full(len(seats), SEAT_DRAW), before) < 0.5
            self._place[seats] = 2 * rooms + second
            luck = luck_of(seeds, np.full(len(seats), OPPONENT_DRAW), before)
            self._opponent[seats] = self.pool.draw(luck)


class CoinsSeats(Seats, BatchFace):
    """A learner's seats in Coins. A room starts again as soon as its game ends."""

    def __init__(self, num_envs: int, opponents: Opponents | Pool, config: Config) -> None:
        super().__init__(num_envs, opponents)
        self.config = config
        self._seed: int | None = None

    @property
    def opponents(self) -> list[Policy]:
        """Those that can be met now. For others, make a new environment."""
        return list(self.pool.policies.values())

    def begin(self, seed: int) -> None:
        self.seed(seed)
        self.reset()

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
        """Return the first `size` floats that each seat observes."""
        observations = np.empty((self.num_envs, size), np.float32)
        self.observe_into(observations, np.arange(self.num_envs))
        return observations

    def observe_into(self, out: Floats, seats: Ints) -> None:
        """Write these seats' observations into `out`, with no copy where that is possible."""
        rooms = self._started()
        size = out.shape[1]
        if len(seats) == self.num_envs == self.paired and flat.buffer(size, 0).shape[1] == size:
            rooms.observe(size, out.reshape(-1, 2, size))  # no copy is needed
        else:
            both = rooms.observe(size).reshape(-1, size)
            both.take(self._place[seats], axis=0, out=out, mode="clip")  # "raise" would buffer

    def start_again(self, ended: Flags) -> None:
        """Start the rooms that have ended again, and draw their seats and opponents."""
        seats = np.flatnonzero(ended)
        rooms = self._started()
        self._scores[seats] = 0
        rooms.start(np.flatnonzero(rooms.ended))
        self._draw(seats[seats >= self.paired])

    def save(self) -> tuple[Any, ...]:
        return self._started().save(), self._place & 1, self._opponent

    def restore(self, *saved: Any) -> None:
        """Replay the stored games up to where they had got to."""
        rooms, seat, opponent = saved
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

    def _room_seeds(self) -> Ints:
        return self._started().seeds

    def _consult(self, number: int, places: Ints) -> NDArray[Any]:
        return self._started().consult(self.pool.policies[number], places & 1, places >> 1).intents

    def _step(self, actions: NDArray[np.uint8]) -> tuple[Floats, Flags]:
        rooms = self._started()
        return rooms.play_beat(actions), rooms.ended
