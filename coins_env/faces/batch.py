"""Many rooms, both seats, arrays only."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.config import configure
from coins_env.engine.rooms import Rooms
from coins_env.intents import check_actions
from coins_env.observations import flat
from coins_env.seeds import fresh_seed, seed_range
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import whole
from coins_env.view import View

MAX_ROOMS = 2**20
MAX_THREADS = 256
PART_ROOMS = 4096  # played and then observed together, while they are still in the cache


@dataclass(frozen=True, eq=False)
class Final:
    """The episodes that a step ended, in the order of their rooms."""

    rooms: Ints  # (ended,)
    observations: Floats  # (ended, 2, size)
    scores: Ints  # (ended, 2)
    pickups: Ints  # (ended, 2)
    thefts: Ints  # (ended, 2)
    beats: Ints  # (ended,)
    reasons: NDArray[np.object_]  # (ended,) of str
    seeds: Ints  # (ended,)


@dataclass(eq=False)
class Step:
    """What a beat brought. A room that ended already shows its next episode's opening."""

    observations: Floats  # (rooms, 2, size)
    rewards: Floats  # (rooms, 2)
    ended: Flags  # (rooms,)
    _finished: list[Rooms] = field(repr=False)  # each part's, as they were before the restart

    @functools.cached_property
    def final(self) -> Final:
        def columns(part: Rooms) -> tuple[NDArray[Any], ...]:
            counters = (part.records[name] for name in ("pickups", "thefts", "beats"))
            return part.observe(), part.scores, *counters, part.reasons, part.records["seed"]

        joined = map(np.concatenate, zip(*map(columns, self._finished), strict=True))
        return Final(np.flatnonzero(self.ended), *joined)


class BatchEnv:
    """`rooms` games stepped together. Takes `variant=` or `config=`, and any config field."""

    def __init__(self, rooms: int, *, threads: int = 1, **settings: Any) -> None:
        self.rooms = whole("rooms", rooms, 1, MAX_ROOMS)
        self.threads = whole("threads", threads, 1, MAX_THREADS)
        self.config = configure(**settings)
        self.observation_space = flat.observation_space()  # of one seat in one room
        self._state: Rooms | None = None
        self._spares: list[Floats] = []

    def reset(self, seed: int | None = None) -> Floats:
        """Room i plays `seed + i`; with no seed, the one that follows from its last."""
        if seed is None and self._state is not None:
            self._state.start(np.arange(self.rooms))
        else:
            seeds = seed_range(fresh_seed() if seed is None else seed, self.rooms)
            self._state = Rooms.open(self.config, seeds)
        return self._state.observe()

    def step(self, intents: ArrayLike) -> Step:
        """Play a beat in every room. `intents` are integers, (rooms, 2)."""
        state, checked = self._started(), check_actions(intents, (self.rooms, 2))
        observations = self._fresh_observations()
        threads = min(self.threads, self.rooms)
        turns = -(-self.rooms // (threads * PART_ROOMS))  # for each thread
        if (parts := threads * turns) == 1:
            rewards, ended, finished = _advance(state, checked, observations)
            return Step(observations, rewards, ended, [finished])
        spans = [
            slice(*ends) for ends in pairwise(self.rooms * n // parts for n in range(parts + 1))
        ]

        def work(thread: int) -> list[tuple[Floats, Flags, Rooms]]:
            own = spans[thread * turns : (thread + 1) * turns]
            return [_advance(state.part(span), checked[span], observations[span]) for span in own]

        others = [_pool(os.getpid(), threads - 1).submit(work, n) for n in range(1, threads)]
        done = [*work(0), *(part for other in others for part in other.result())]
        all_rewards, all_ended, all_finished = zip(*done, strict=True)
        return Step(
            observations, np.concatenate(all_rewards), np.concatenate(all_ended), list(all_finished)
        )

    def view(self, seat: int) -> View:
        """What `seat` sees in every room, for a Policy."""
        return self._started().view(whole("seat", seat, 0, 1))

    def _started(self) -> Rooms:
        if self._state is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        return self._state

    def _fresh_observations(self) -> Floats:
        """An array that nobody else refers to, not even through a view.

        Memory new from the system costs as much as the beat itself in a large batch, so an array
        is used again once the caller has let go of it.
        """
        counts = [sys.getrefcount(array) for array in [np.empty(0), *self._spares]]
        # `_spares` holds one reference more than the unshared array in front has.
        if counts[0] + 1 in counts[1:]:
            return self._spares[counts.index(counts[0] + 1) - 1].view()
        self._spares = [*self._spares[-1:], np.empty((self.rooms, 2, flat.SIZE), np.float32)]
        return self._spares[-1].view()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spares": []}


def _advance(rooms: Rooms, intents: NDArray[np.uint8], out: Floats) -> tuple[Floats, Flags, Rooms]:
    rewards = rooms.play(intents)
    ended = rooms.over
    which = ended.nonzero()[0]
    finished = rooms.copy(which)
    rooms.start(which)
    rooms.observe(out)
    return rewards, ended, finished


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(workers, f"coins-{process}")
