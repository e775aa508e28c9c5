"""One episode: a batch of one room that remembers its orders."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coins_env.arena import ALIASES
from coins_env.config import Config
from coins_env.engine import rules
from coins_env.engine.rooms import Rooms
from coins_env.kernels.jit import kernel, unchecked
from coins_env.kernels.layout import REASONS, Log, Records
from coins_env.observations import flat
from coins_env.policy import Order, Orders, Policy
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.replay import Replay, build_replay
from coins_env.seeds import check_seed, fresh_seed
from coins_env.support.arrays import Floats, Ints
from coins_env.support.text import well_formed

ONLY_ROOM = np.zeros(1, np.int64)
_OBSERVATION_SHAPE_AND_TYPE = (1, 2, flat.SIZE), np.dtype(np.float32)
_INTENT_ARRAYS = [[np.array([[a, b]], np.uint8) for b in range(5)] for a in range(5)]


@kernel
def _play_and_observe(
    rooms: Records,
    log: Log,
    config: Records,
    clock: Floats,
    intents: NDArray[np.uint8],
    rewards: Floats,
    observations: Floats,
) -> bool:
    """Play a beat, fill in `rewards` and `observations`, and return whether a room is over.

    It is one kernel because passing the arrays takes longer than one room's beat does.
    """
    over = rules.play_beat(rooms, log, config, intents, rewards, None)
    flat.encode(rooms, log, config, clock, observations)
    return over > 0


@functools.cache
def _compiled_step() -> Callable[..., bool]:
    """Return `_play_and_observe`, compiled for one room and with no checks of its arguments."""
    room = Rooms(Config(), [0])
    rewards = np.empty((1, 2), np.float32)
    state = room._records, room._log, room._rules, room._clock
    return unchecked(
        _play_and_observe,
        *state,
        _INTENT_ARRAYS[0][0],
        rewards,
        np.empty(*_OBSERVATION_SHAPE_AND_TYPE),
    )


class Game(Rooms):
    """One episode in one room, which keeps its orders so that it can give a replay.

    Frames and events are made only when they are asked for.

    With no seed, one is drawn. `step` is a short cut for a batch of one.
    """

    def __init__(self, config: Config, seed: int | None = None) -> None:
        super().__init__(config, [fresh_seed() if seed is None else check_seed(seed)])
        self._rewards = np.empty((1, 2), np.float32)

    @classmethod
    def of_orders(cls, config: Config, seed: int, orders: Sequence[Sequence[Order]]) -> Self:
        """Return the game after playing these pairs of orders. Any past its end are left out."""
        game = cls(config, seed)
        intents = np.array([[order.intent for order in pair] for pair in orders], np.int8)
        for beat in game.follow(intents.reshape(-1, 2).T[None]):
            if game.over:
                break
            game._queue_orders(orders[beat - 1])
        return game

    def start(self, which: Ints = ONLY_ROOM, seeds: Ints | None = None) -> None:
        """Start a new episode, by default on the seed after the last, and drop the old orders."""
        super().start(which, seeds)
        self.beats = 0
        self.over = False
        self.names = list(ALIASES)  # each seat takes that of the last policy whose order it played
        self._orders: dict[tuple[int, int], Order] = {}  # by beat and seat; none for bare intents
        self._queued: dict[int, tuple[Order, str]] = {}  # for the coming beat, by seat, with a name
        self._chronicle: Chronicle | None = None

    @property
    def seed(self) -> int:
        """The seed of the current episode."""
        return int(self._records["seed"].item(0))

    @property
    def reason(self) -> str:
        """Why the episode ended, or "" if it has not."""
        return REASONS[self._records["reason"].item(0)]

    def totals(self, seat: int) -> dict[str, Any]:
        """Return a seat's score and counts so far, under the keys that infos use."""
        pickups = self._records["pickups"].item(0, seat)
        (thefts,) = self._records["thefts"].tolist()
        return {
            "score": self._config.score(pickups, thefts[1 - seat]),
            "pickups": pickups,
            "thefts": thefts[seat],
            "stolen_from": thefts[1 - seat],
            "beats": self.beats,
        }

    def consult(self, policy: Policy, seat: int | Ints, which: Ints = ONLY_ROOM) -> Orders:
        """Return a policy's orders for `seat`, and keep them for the replay.

        The whole order goes into the replay if the next beat plays its intent.
        """
        orders = super().consult(policy, seat, which)
        only_seat = seat if isinstance(seat, int) else int(np.ravel(seat)[0])
        self._queued[only_seat] = orders[0], policy.name
        return orders

    def step(self, intent0: int, intent1: int) -> tuple[list[float], Floats]:
        """Play a beat. Returns each seat's reward, and the observations: (1, 2, size)."""
        self.beats += 1
        if self._queued:
            self._record_played_orders((intent0, intent1))
        if self.carried.in_use:
            self.accept_orders()
        intents = _INTENT_ARRAYS[intent0][intent1]
        rewards = self._rewards
        observations = np.empty(*_OBSERVATION_SHAPE_AND_TYPE)
        self.over = _compiled_step()(
            self._records, self._log, self._rules, self._clock, intents, rewards, observations
        )
        return rewards.tolist()[0], observations

    def play_beat(self, intents: NDArray[np.uint8], trace: Ints | None = None) -> Floats:
        """Play a beat as `Rooms.play_beat` does, but through `step`, so that it is recorded."""
        return np.array([self.step(*intents[0].tolist())[0]], np.float32)

    def play(self, orders: Sequence[Order]) -> list[float]:
        """Play a beat on whole orders, seat 0's first. Returns each seat's reward."""
        self._queue_orders(orders)
        return self.step(orders[0].intent, orders[1].intent)[0]

    def stop(self, reason: str) -> None:
        """End the episode for this reason, unless it is over already."""
        if not self.over:
            super().stop(reason)
        self.over = True

    def chronicle(self) -> Chronicle:
        """Return the frames and events of the beats played so far."""
        if self._chronicle is None:
            self._chronicle = Chronicle(self._config, self.seed)
        intents = self.outcomes().intents[0]
        for beat in range(self._chronicle.beats + 1, self.beats + 1):
            pair = [
                self._orders.get((beat, seat)) or Order(intents[seat, beat - 1]) for seat in (0, 1)
            ]
            self._chronicle.play(pair)
        return self._chronicle

    def replay(self, names: Sequence[str] | None = None) -> Replay:
        """Return the finished episode's replay, with `names` for the two policies if given."""
        if not self.over:
            raise RuntimeError("The episode is not over: finish it before asking for its replay.")
        chronicle = self.chronicle()
        self._chronicle = None
        names = [well_formed(name) for name in names or self.names]
        return build_replay(chronicle, self.seed, names, self.reason)

    def _queue_orders(self, orders: Sequence[Order]) -> None:
        """Keep both seats' whole orders for the coming beat."""
        for seat, order in enumerate(orders):
            self._queued[seat] = order, self.names[seat]
            self.carried.write(ONLY_ROOM, np.array([seat]), Orders.of([order]), 0)

    def _record_played_orders(self, intents: tuple[int, int]) -> None:
        """Keep for the replay each queued order whose intent is played, and drop the others."""
        queued = self._queued
        self._queued = {}
        for seat, (order, name) in queued.items():
            if order.intent == intents[seat]:
                self._orders[self.beats, seat] = order
                self.names[seat] = name
            else:
                self.carried.withdraw(0, seat)
