"""A learner's seats in a batch of classic games."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_env import classic
from coins_env.classic.policy import ask
from coins_env.support.arrays import Flags, Floats, Ints
from coins_training.pool import Pool
from coins_training.seats import Seats


class ClassicSeats(Seats):
    """All of its games end together. The league sends one member to all of its games at a time."""

    cut_off = True
    steps_per_unit = classic.STEPS

    def __init__(self, num_envs: int, pool: Pool, size: int) -> None:
        super().__init__(num_envs, pool)
        self._batch = classic.BatchEnv(int(self._room[-1]) + 1, size=size, autoreset=False)
        self._memory: dict[int, Floats] = {}  # by opponent, with a row for each of its games

    def begin(self, seed: int) -> None:
        self._start(self._first_seeds(seed))

    def observe_into(self, out: Floats, seats: Ints) -> None:
        self._observations.take(self._place[seats], axis=0, out=out, mode="clip")

    def start_again(self, ended: Flags) -> None:
        if ended.any():
            self._start(None)

    def save(self) -> tuple[Any, ...]:
        moves = np.array(self._moves, np.uint8).reshape(-1, self._batch.rooms, 2)
        return self._room_seeds(), moves, self._place, self._opponent, self._memory

    def restore(self, *saved: Any) -> None:
        """Play the stored moves again, and take over the opponents' memory."""
        seeds, moves, self._place, self._opponent, self._memory = saved
        self._reset(seeds)
        for both in moves:
            self._step(both)
        self._scores = self._batch.outcomes().scores.ravel()[self._place].astype(np.float32)

    def _room_seeds(self) -> Ints:
        return self._batch.outcomes().seeds

    def _consult(self, number: int, places: Ints) -> Ints:
        """Ask one opponent for its moves, and keep its memory."""
        policy = self.pool.policies[number]
        if number not in self._memory:
            self._memory[number] = np.zeros((len(places), policy.memory_size), np.float32)
        luck = np.stack([self._batch.luck(seat) for seat in (0, 1)], axis=1).ravel()[places]
        observations = self._observations[places]
        moves, self._memory[number] = ask(policy, observations, self._memory[number], luck)
        return moves

    def _step(self, actions: NDArray[np.uint8]) -> tuple[Floats, Flags]:
        """Play the moves, and keep them for a checkpoint."""
        step = self._batch.step(actions)
        self._moves.append(actions)
        self._observations = step.observations.reshape(2 * len(actions), -1)
        return step.rewards, step.ended

    def _reset(self, seeds: Ints | None) -> None:
        self._observations = self._batch.reset(seeds).reshape(2 * self._batch.rooms, -1)
        self._moves: list[NDArray[np.uint8]] = []

    def _start(self, seeds: Ints | None) -> None:
        """Start a game in every room, on these seeds or else on those after the last ones."""
        self._reset(seeds)
        self._scores[:] = 0
        self._memory = {}
        self._draw(np.arange(self.paired, self.num_envs))
        in_league = self._opponent >= self.pool.fixed
        self._opponent[in_league] = self._opponent[in_league][:1]  # asking each member is slow
