"""BatchEnv, which steps both seats of many classic games at once, with arrays in and out."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from coins_env.classic import rules
from coins_env.classic.policy import Policy, ask, check_policy
from coins_env.classic.scripts import resolve
from coins_env.seeds import fresh_seed, luck_of, next_seeds, seeds_for
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import check_flag, check_int

MAX_ROOMS = 2**20


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The results of classic games, as arrays with a row for each. A second axis is the seat."""

    seeds: Ints  # (games,)
    scores: Ints  # (games, 2), the sum of the rewards
    pickups: Ints  # (games, 2), thefts included
    thefts: Ints  # (games, 2)

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def reward_per_step(self) -> NDArray[np.float64]:
        """The scores divided by the 50 steps of a whole game, which is what the papers report."""
        return self.scores / rules.STEPS


@dataclass(frozen=True, eq=False)
class Final(Outcomes):
    """The `Outcomes` of the episodes that a step ended. That is all of the batch's, or none."""

    rooms: Ints  # (games,) where each was played
    observations: Floats  # (games, 2, 4 × size²) after its last step


@dataclass(eq=False)
class Step:
    """The result of one step. Under autoreset, a room that ended shows its next episode's start."""

    observations: Floats  # (rooms, 2, 4 × size²)
    rewards: Floats  # (rooms, 2)
    ended: Flags  # (rooms,); without autoreset, it stays True
    final: Final


class BatchEnv:
    """`rooms` classic games stepped together, on boards of `size` × `size` cells.

    All of them end in the same step, the 50th. With `autoreset`, they start their next episodes
    within that step. Without, they stay ended, with rewards of 0. A pickle or a copy that is made
    in mid-episode goes on exactly as the original does.
    """

    def __init__(self, rooms: int, *, size: int = 3, autoreset: bool = True) -> None:
        self._count = check_int("rooms", rooms, 1, MAX_ROOMS)
        self._size = rules.check_size(size)
        self._autoreset = check_flag("autoreset", autoreset)
        self._rooms: rules.Rooms | None = None  # made by the first reset, so that clones differ
        self._steps = 0
        self._memory: dict[int, Floats] = {}  # by seat, for the policies that are consulted
        self._next_memory: dict[int, Floats] = {}  # takes its place in the next step
        self._none_ended = self._final(np.empty(0, rules.ROOM))

    @property
    def rooms(self) -> int:
        """How many games are played at once."""
        return self._count

    @property
    def size(self) -> int:
        """How many cells there are along a side of the board."""
        return self._size

    @property
    def autoreset(self) -> bool:
        """Whether the last step of an episode starts the next."""
        return self._autoreset

    @property
    def steps(self) -> int:
        """How many steps of the current episodes have been played."""
        return self._steps

    @property
    def observation_space(self) -> Box:
        """The bounds of the observation of one seat in one room."""
        return rules.observation_space(self._size)

    def reset(self, seed: int | Sequence[int] | NDArray[np.integer[Any]] | None = None) -> Floats:
        """Start every room, and return the observations: (rooms, 2, 4 × size²).

        Room i plays `seed + i`, or `seed[i]` of a list; with no seed, the one after its last.
        """
        if seed is None and self._rooms is not None:
            seeds = next_seeds(self._rooms["seed"])
        else:
            seeds = seeds_for(fresh_seed() if seed is None else seed, self._count)
        self._rooms = np.empty(self._count, rules.ROOM)
        rules.start(self._rooms, seeds, self._size**2)
        self._steps = 0
        self._memory = {}
        self._next_memory = {}
        return self.observe()

    def step(self, actions: ArrayLike) -> Step:
        """Play a step in every room. `actions` are (rooms, 2): 0 left, 1 right, 2 up or 3 down."""
        rooms = self._started()
        checked = rules.check_actions(actions, (self._count, 2))
        rewards = np.zeros((self._count, 2), np.float32)
        final = self._none_ended
        if self._steps < rules.STEPS:
            self._steps += 1
            rules.play_step(rooms, checked, rules.neighbours(self._size), self._steps, rewards)
            self._memory.update(self._next_memory)
            if self._steps == rules.STEPS:
                final = self._final(rooms)
        ended = self._steps == rules.STEPS
        observations = self.reset() if ended and self._autoreset else self._observe(rooms)
        return Step(observations, rewards, np.full(self._count, ended), final)

    def observe(self) -> Floats:
        """Return the observations that the last `reset` or `step` gave, as a new array."""
        return self._observe(self._started())

    def luck(self, seat: int) -> NDArray[np.float64]:
        """Return a policy's random number for `seat` in each room. It follows from the seed."""
        seats = np.full(self._count, check_int("seat", seat, 0, 1))
        return luck_of(self._started()["seed"], seats, np.full(self._count, self._steps))

    def consult(self, seat: int, policy: Policy | str) -> Ints:
        """Return the actions of a policy, or of the script with this name, for `seat` in each room.

        The batch keeps the seat's new memory, and gives it back after the next step.
        """
        luck = self.luck(seat)
        player = check_policy(resolve(policy), self._size)
        shape = (self._count, player.memory_size)
        memory = self._memory.get(seat)
        if memory is None or memory.shape != shape:
            memory = np.zeros(shape, np.float32)
        actions, self._next_memory[seat] = ask(player, self.observe()[:, seat], memory, luck)
        return actions

    def outcomes(self) -> Outcomes:
        """Return the results so far of the episode in each room."""
        return _outcomes(self._started())

    def __copy__(self) -> Self:
        """Return a deep copy, so that two environments never share a game."""
        return copy.deepcopy(self)

    def _started(self) -> rules.Rooms:
        """Return the rooms. Raises RuntimeError before the first reset."""
        if self._rooms is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        return self._rooms

    def _observe(self, rooms: rules.Rooms) -> Floats:
        """Return both seats' observations of these rooms."""
        cell_count = self._size**2
        planes = np.zeros((len(rooms), 2, rules.PLANES, cell_count), np.float32)
        rules.observe(rooms, planes)
        return planes.reshape(len(rooms), 2, rules.PLANES * cell_count)

    def _final(self, rooms: rules.Rooms) -> Final:
        """Return the results and the last observations of these rooms."""
        results = vars(_outcomes(rooms))
        return Final(**results, rooms=np.arange(len(rooms)), observations=self._observe(rooms))


def _outcomes(rooms: rules.Rooms) -> Outcomes:
    """Return the results so far in these rooms."""
    pickups = rooms["pickups"].astype(np.int64)
    thefts = rooms["thefts"].astype(np.int64)
    scores = pickups - rules.THEFT_PENALTY * thefts[:, ::-1]
    return Outcomes(rooms["seed"].copy(), scores, pickups, thefts)
