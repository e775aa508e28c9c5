"""Many rooms, both seats, arrays only."""

import functools
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self, Unpack

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from coins_env.config import Config, ConfigFields, configure
from coins_env.engine.rooms import Rooms
from coins_env.faces.settings import MAX_ROOMS, BatchFace, Setting
from coins_env.intents import Intent, check_actions
from coins_env.observations import flat
from coins_env.outcomes import Outcomes
from coins_env.policy import Order, Orders, Policy, memory_size_of
from coins_env.seeds import fork_seeds, fresh_seed, seeds_for
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import CoinsError, check_flag, check_int
from coins_env.view import View

MAX_THREADS = 256
PART_ROOMS = 4096  # played and then observed together, while they are still in the cache

Seeds = int | Sequence[int] | NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Final(Outcomes):
    """The `Outcomes` of the episodes that a step ended, in the order of their rooms."""

    rooms: Ints  # (games,) where each was played
    observations: Floats  # (games, 2, size) after its last beat


@dataclass(eq=False)
class Step:
    """What a beat brought. Under autoreset, a room that ended already shows its next opening."""

    observations: Floats  # (rooms, 2, size)
    rewards: Floats  # (rooms, 2)
    ended: Flags  # (rooms,); without autoreset, it stays True
    _finished: list[tuple[Ints, Rooms]] = field(repr=False)  # each part's, as they ended
    _size: int = field(repr=False)  # kept apart, since a caller may reshape `observations`

    @functools.cached_property
    def final(self) -> Final:
        """The episodes that ended in this beat. It is worked out only if it is read."""
        parts = [
            Final(**vars(rooms.outcomes()), rooms=which, observations=rooms.observe(self._size))
            for which, rooms in self._finished
        ]
        return parts[0] if len(parts) == 1 else Final.join(parts)


class BatchEnv(BatchFace):
    """`rooms` games stepped together, with an array for both seats of all of them.

    With `autoreset`, a room that ends starts its next episode within the same step. Without, it
    stays ended, with rewards of 0. `observation_size` asks for only that many of the observation's
    first floats, which is faster. `threads` never change a game.
    """

    rooms = Setting(lambda count: check_int("rooms", count, 1, MAX_ROOMS), fixed=True)
    threads = Setting(lambda count: check_int("threads", count, 1, MAX_THREADS))
    autoreset = Setting(lambda flag: check_flag("autoreset", flag), fixed=True)
    observation_size = Setting(flat.check_size, fixed=True)

    def __init__(
        self,
        rooms: int,
        *,
        threads: int = 1,
        autoreset: bool = True,
        observation_size: int = flat.SIZE,
        variant: str | None = None,
        config: Config | None = None,
        **fields: Unpack[ConfigFields],
    ) -> None:
        self.rooms, self.threads, self.autoreset = rooms, threads, autoreset
        self.observation_size = observation_size
        self.config = configure(variant=variant, config=config, **fields)
        self._spares: list[Floats] = []

    @classmethod
    def from_view(
        cls,
        view: View,
        *,
        copies: int = 1,
        seed: Seeds | None = None,
        observation_size: int = flat.SIZE,
    ) -> Self:
        """Forks: `copies` of each room in the view, ready for `step`, and without autoreset.

        Room `r * copies + c` is copy c of the view's room r, and the view's seat keeps its place,
        notes and memory. All that the seat cannot see is drawn from `seed`, so a fork tells nothing
        of the true future. One seed gives every room the same draws; a list has one for each room.
        """
        if not isinstance(view, View) or not len(view):
            raise CoinsError("from_view takes a View of at least one room.")
        copies = check_int("copies", copies, 1, max(MAX_ROOMS // len(view), 1))
        seeds = seeds_for(fresh_seed() if seed is None else seed, len(view), step=0)
        batch = cls(
            len(view) * copies,
            autoreset=False,
            observation_size=observation_size,
            config=view.config,
        )
        which = np.arange(len(view)).repeat(copies)
        batch._rooms = Rooms.sample_from_view(view, which, fork_seeds(seeds, copies))
        return batch

    @functools.cached_property
    def observation_space(self) -> Box:
        """Of one seat in one room."""
        return flat.observation_space(size=self.observation_size)

    def reset(self, seed: Seeds | None = None) -> Floats:
        """Start every room, and return the observations: (rooms, 2, size).

        Room i plays `seed + i`, or `seed[i]` of a list; with no seed, the one after its last.
        """
        seeds = self._next_seeds(self.rooms) if seed is None else seeds_for(seed, self.rooms)
        return self._begin(seeds).observe(self.observation_size)

    def step(self, intents: ArrayLike) -> Step:
        """Play a beat in every room. `intents` are integers, (rooms, 2)."""
        rooms, checked = self._started(), check_actions(intents, (self.rooms, 2))
        out = self._unshared_buffer()
        observations = out[..., : self.observation_size]
        threads = min(self.threads, self.rooms)
        turns = -(-self.rooms // (threads * PART_ROOMS))  # for each thread
        if (parts := threads * turns) == 1:
            rewards, ended, finished = self._advance(rooms, checked, out, 0)
            return Step(observations, rewards, ended, [finished], self.observation_size)
        edges = (self.rooms * n // parts for n in range(parts + 1))
        spans = [slice(*ends) for ends in pairwise(edges)]

        def work(thread: int) -> list[tuple[Floats, Flags, tuple[Ints, Rooms]]]:
            own = spans[thread * turns : (thread + 1) * turns]
            return [self._advance(rooms.part(s), checked[s], out[s], s.start) for s in own]

        rooms.accept_orders()
        others = [_pool(os.getpid(), threads - 1).submit(work, n) for n in range(1, threads)]
        done = [*work(0), *(part for other in others for part in other.result())]
        all_rewards, all_ended, all_finished = zip(*done, strict=True)
        ended = np.concatenate(all_ended)
        if self.autoreset:
            rooms.carried.forget(ended.nonzero()[0])
        rewards = np.concatenate(all_rewards)
        return Step(observations, rewards, ended, list(all_finished), self.observation_size)

    def consult(self, seat: int, policy: Policy) -> Orders:
        """A policy's orders for `seat` in every room. Their notes and memory return after the step.

        The policy is not asked about a room that has ended, whose intent is `hold`.
        """
        rooms, seat = self._started(), check_int("seat", seat, 0, 1)
        playing = np.flatnonzero(~rooms.ended)
        if len(playing) == self.rooms:
            return rooms.consult(policy, seat, playing)
        intents = np.full(self.rooms, Intent.HOLD, np.int64)
        memory = np.zeros((self.rooms, memory_size_of(policy)), np.float32)
        if not len(playing):
            return Orders(intents)
        orders = rooms.consult(policy, seat, playing)
        intents[playing] = orders.intents
        details = np.full(self.rooms if orders.details else 0, Order(Intent.HOLD))
        if orders.details:
            details[playing] = orders.details
        if orders.memory is not None:
            memory[playing] = orders.memory
        return Orders(
            intents, orders.source, tuple(details), None if orders.memory is None else memory
        )

    def view(self, seat: int) -> View:
        """What `seat` sees in every room, with the notes and memory that `consult` has kept."""
        return self._started().view(check_int("seat", seat, 0, 1))

    def outcomes(self) -> Outcomes:
        """How the episode in each room has gone so far."""
        return self._started().outcomes()

    def _advance(
        self, rooms: Rooms, intents: NDArray[np.uint8], out: Floats, first: int
    ) -> tuple[Floats, Flags, tuple[Ints, Rooms]]:
        before = None if self.autoreset else rooms.ended
        rewards = rooms.play_beat(intents)
        ended = rooms.ended
        which = (ended if before is None else ended & ~before).nonzero()[0]
        finished = rooms.copy(which)
        if self.autoreset:
            rooms.start(which)
        rooms.observe(self.observation_size, out)
        return rewards, ended, (first + which, finished)

    def _unshared_buffer(self) -> Floats:
        """An array for the observations that nobody else refers to, not even through a view.

        An array is used again once the caller has let go of it. With memory that is new from the
        system each time, a beat in 100,000 rooms takes half as long again.
        """
        counts = [sys.getrefcount(array) for array in [np.empty(0), *self._spares]]
        # `_spares` holds one reference more than the unshared array in front has.
        if counts[0] + 1 in counts[1:]:
            return self._spares[counts.index(counts[0] + 1) - 1].view()
        self._spares = [*self._spares[-1:], flat.buffer(self.observation_size, self.rooms, 2)]
        return self._spares[-1].view()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spares": []}


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(workers, f"coins-{process}")
