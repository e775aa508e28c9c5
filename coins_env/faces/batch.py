"""BatchEnv, which steps both seats of many rooms at once, with arrays in and out."""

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
    """The result of one beat. Under autoreset, a room that ended shows its next episode's start."""

    observations: Floats  # (rooms, 2, size)
    rewards: Floats  # (rooms, 2)
    ended: Flags  # (rooms,); without autoreset, it stays True
    _finished: list[tuple[Ints, Rooms]] = field(repr=False)  # each part's, as they ended
    _size: int = field(repr=False)  # kept apart, since a caller may reshape `observations`

    @functools.cached_property
    def final(self) -> Final:
        """The results of the episodes that ended in this beat, computed when first read."""
        parts = [
            Final(**vars(rooms.outcomes()), rooms=which, observations=rooms.observe(self._size))
            for which, rooms in self._finished
        ]
        return parts[0] if len(parts) == 1 else Final.join(parts)


class BatchEnv(BatchFace):
    """`rooms` games stepped together, with an array for both seats of all of them.

    With `autoreset`, a room that ends starts its next episode within the same step. Without, it
    stays ended, with rewards of 0. A batch may have up to 1,048,576 rooms.

    `observation_size` asks for only that many of the observation's first floats, which is faster.
    64 holds all but the older history and the board. More `threads` pay off from several thousand
    rooms, and never change a game.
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
        self.rooms = rooms
        self.threads = threads
        self.autoreset = autoreset
        self.observation_size = observation_size
        self.config = configure(variant=variant, config=config, **fields)
        self._buffers: list[Floats] = []

    @classmethod
    def from_view(
        cls,
        view: View,
        *,
        copies: int = 1,
        seed: Seeds | None = None,
        observation_size: int = flat.SIZE,
    ) -> Self:
        """Return a batch of forks: `copies` of each room in the view, without autoreset.

        Room `r * copies + c` is copy c of the view's room r, and the view's seat keeps its place,
        notes and memory. All that the seat cannot see is drawn from `seed`, so a fork tells nothing
        of the true future. One seed gives every room the same draws; a list has one for each room.
        """
        if not isinstance(view, View) or not len(view):
            raise CoinsError("from_view takes a View of at least one room.")
        copies = check_int("copies", copies, 1, max(MAX_ROOMS // len(view), 1))
        seeds = seeds_for(fresh_seed() if seed is None else seed, len(view), repeat=True)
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
        """The bounds of the observation of one seat in one room."""
        return flat.observation_space(size=self.observation_size)

    def reset(self, seed: Seeds | None = None) -> Floats:
        """Start every room, and return the observations: (rooms, 2, size).

        Room i plays `seed + i`, or `seed[i]` of a list; with no seed, the one after its last.
        """
        seeds = self._next_seeds(self.rooms) if seed is None else seeds_for(seed, self.rooms)
        return self._begin(seeds).observe(self.observation_size)

    def step(self, intents: ArrayLike) -> Step:
        """Play a beat in every room. `intents` are integers, (rooms, 2)."""
        rooms = self._started()
        checked = check_actions(intents, (self.rooms, 2))
        out = self._unshared_buffer()
        observations = out[..., : self.observation_size]
        threads = min(self.threads, self.rooms)
        parts_each = -(-self.rooms // (threads * PART_ROOMS))  # for each thread
        parts = threads * parts_each
        if parts == 1:
            rewards, ended, finished = self._step_part(rooms, checked, out, 0)
            return Step(observations, rewards, ended, [finished], self.observation_size)
        edges = (self.rooms * n // parts for n in range(parts + 1))
        spans = [slice(*ends) for ends in pairwise(edges)]

        def step_parts(thread: int) -> list[tuple[Floats, Flags, tuple[Ints, Rooms]]]:
            """Step the parts of the batch that belong to one thread, and return their results."""
            own = spans[thread * parts_each : (thread + 1) * parts_each]
            return [
                self._step_part(rooms.part(span), checked[span], out[span], span.start)
                for span in own
            ]

        rooms.accept_orders()
        others = [
            _thread_pool(os.getpid(), threads - 1).submit(step_parts, n) for n in range(1, threads)
        ]
        done = [*step_parts(0), *(part for other in others for part in other.result())]
        all_rewards, all_ended, all_finished = zip(*done, strict=True)
        ended = np.concatenate(all_ended)
        if self.autoreset:
            rooms.carried.clear_rooms(ended.nonzero()[0])
        rewards = np.concatenate(all_rewards)
        return Step(observations, rewards, ended, list(all_finished), self.observation_size)

    def consult(self, seat: int, policy: Policy) -> Orders:
        """Return a policy's orders for `seat` in every room.

        Their notes and memory appear in the seat's view after the next step. The policy is not
        asked about a room that has ended, whose intent is `hold`.
        """
        rooms = self._started()
        seat = check_int("seat", seat, 0, 1)
        playing = np.flatnonzero(~rooms.ended)
        if len(playing) == self.rooms:
            return rooms.consult(policy, seat, playing)
        intents = np.full(self.rooms, Intent.HOLD, np.int64)
        if not len(playing):
            memory_size_of(policy)  # refuses what is not a Policy
            return Orders(intents)
        orders = rooms.consult(policy, seat, playing)
        intents[playing] = orders.intents
        details = np.full(self.rooms if orders.details else 0, Order(Intent.HOLD))
        if orders.details:
            details[playing] = orders.details
        memory = None
        if orders.memory is not None:
            memory = np.zeros((self.rooms, memory_size_of(policy)), np.float32)
            memory[playing] = orders.memory
        return Orders(intents, orders.source, tuple(details), memory)

    def view(self, seat: int) -> View:
        """Return what `seat` sees in every room, with the notes and memory kept by `consult`."""
        return self._started().view(check_int("seat", seat, 0, 1))

    def outcomes(self) -> Outcomes:
        """Return the results so far of the episode in each room."""
        return self._started().outcomes()

    def _step_part(
        self, rooms: Rooms, intents: NDArray[np.uint8], out: Floats, first: int
    ) -> tuple[Floats, Flags, tuple[Ints, Rooms]]:
        """Play a beat in these rooms, restart them under autoreset, and observe into `out`.

        Returns the rewards, which rooms have ended, and the indexes and copies of those that ended
        in this beat. `first` is the index of the part's first room in the whole batch.
        """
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
        """Return an array for the observations that nothing else refers to, even through a view.

        An array is used again once the caller has let go of it. With memory that is new from the
        system each time, a beat in 100,000 rooms takes half as long again.
        """
        counts = [sys.getrefcount(array) for array in [np.empty(0), *self._buffers]]
        # `_buffers` holds one reference more than the unshared array in front has.
        if counts[0] + 1 in counts[1:]:
            return self._buffers[counts.index(counts[0] + 1) - 1].view()
        self._buffers = [*self._buffers[-1:], flat.buffer(self.observation_size, self.rooms, 2)]
        return self._buffers[-1].view()

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle or copy, without the reusable buffers."""
        return vars(self) | {"_buffers": []}


@functools.cache
def _thread_pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Return the cached pool of `workers` threads for the process with this id.

    Each process needs its own, since a forked child has none of its parent's threads.
    """
    return ThreadPoolExecutor(workers, f"coins-{process}")
