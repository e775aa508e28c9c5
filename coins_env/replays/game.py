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
_SEEN = (1, 2, flat.SIZE), np.dtype(np.float32)
_PAIRS = [[np.array([[a, b]], np.uint8) for b in range(5)] for a in range(5)]


@kernel
def _play_and_observe(
    rooms: Records,
    log: Log,
    config: Records,
    clock: Floats,
    intents: NDArray[np.uint8],
    rewards: Floats,
    seen: Floats,
) -> bool:
    """In one call, since passing the arrays takes longer than one room's beat does."""
    over = rules.play_beat(rooms, log, config, intents, rewards, None)
    flat.encode(rooms, log, config, clock, seen)
    return over > 0


@functools.cache
def _compiled_step() -> Callable[..., bool]:
    room, rewards = Rooms(Config(), [0]), np.empty((1, 2), np.float32)
    state = room._records, room._log, room._rules, room._clock
    return unchecked(_play_and_observe, *state, _PAIRS[0][0], rewards, np.empty(*_SEEN))


class Game(Rooms):
    """An episode is its config, seed and orders; frames and events are made when asked for.

    With no seed, one is drawn. `step` is a short cut for a batch of one.
    """

    def __init__(self, config: Config, seed: int | None = None) -> None:
        super().__init__(config, [fresh_seed() if seed is None else check_seed(seed)])
        self._rewards = np.empty((1, 2), np.float32)

    @classmethod
    def of_orders(cls, config: Config, seed: int, orders: Sequence[Sequence[Order]]) -> Self:
        """The game that these pairs of orders lead to. Any after its end are left out."""
        game = cls(config, seed)
        intents = np.array([[order.intent for order in pair] for pair in orders], np.int8)
        for beat in game.follow(intents.reshape(-1, 2).T[None]):
            if game.over:
                break
            game._give(orders[beat - 1])
        return game

    def start(self, which: Ints = ONLY_ROOM, seeds: Ints | None = None) -> None:
        super().start(which, seeds)
        self.beats = 0
        self.over = False
        self.names = list(ALIASES)  # each seat takes that of the last policy whose order it played
        self._orders: dict[tuple[int, int], Order] = {}  # by beat and seat; none for bare intents
        self._given: dict[int, tuple[Order, str]] = {}  # for the coming beat, by seat, with a name
        self._chronicle: Chronicle | None = None

    @property
    def seed(self) -> int:
        return int(self._records["seed"].item(0))

    @property
    def reason(self) -> str:
        """Why it ended; empty until it has."""
        return REASONS[self._records["reason"].item(0)]

    def totals(self, seat: int) -> dict[str, Any]:
        """A seat's counters so far, under the names that infos use."""
        pickups = self._records["pickups"].item(0, seat)
        (thefts,) = self._records["thefts"].tolist()
        return {
            "score": self.config.score(pickups, thefts[1 - seat]),
            "pickups": pickups,
            "thefts": thefts[seat],
            "stolen_from": thefts[1 - seat],
            "beats": self.beats,
        }

    def consult(self, policy: Policy, seat: int | Ints, which: Ints = ONLY_ROOM) -> Orders:
        """If the next beat plays the intent of this order, the whole order goes into the replay."""
        orders = super().consult(policy, seat, which)
        self._given[int(np.ravel(seat)[0])] = orders[0], policy.name
        return orders

    def step(self, intent0: int, intent1: int) -> tuple[list[float], Floats]:
        """Play a beat. Returns each seat's reward, and the observations: (1, 2, size)."""
        self.beats += 1
        if self._given:
            self._record((intent0, intent1))
        if self.carried.in_use:
            self.accept_orders()
        intents, rewards, seen = _PAIRS[intent0][intent1], self._rewards, np.empty(*_SEEN)
        self.over = _compiled_step()(
            self._records, self._log, self._rules, self._clock, intents, rewards, seen
        )
        return rewards.tolist()[0], seen

    def play_beat(self, intents: NDArray[np.uint8], trace: Ints | None = None) -> Floats:
        return np.array([self.step(*intents[0].tolist())[0]], np.float32)

    def play(self, orders: Sequence[Order]) -> list[float]:
        """Play a beat on whole orders, seat 0's first. Returns each seat's reward."""
        self._give(orders)
        return self.step(orders[0].intent, orders[1].intent)[0]

    def stop(self, reason: str) -> None:
        if not self.over:
            super().stop(reason)
        self.over = True

    def chronicle(self) -> Chronicle:
        """The frames and events so far."""
        if self._chronicle is None:
            self._chronicle = Chronicle(self.config, self.seed)
        intents = self.outcomes().intents[0]
        for beat in range(self._chronicle.beats + 1, self.beats + 1):
            pair = [self._orders.get((beat, s)) or Order(intents[s, beat - 1]) for s in (0, 1)]
            self._chronicle.play(pair)
        return self._chronicle

    def replay(self, names: Sequence[str] | None = None) -> Replay:
        if not self.over:
            raise RuntimeError("The episode is not over: finish it before asking for its replay.")
        chronicle, self._chronicle = self.chronicle(), None  # the replay keeps its lists
        names = [well_formed(name) for name in names or self.names]
        return build_replay(chronicle, self.seed, names, self.reason)

    def _give(self, orders: Sequence[Order]) -> None:
        for seat, order in enumerate(orders):
            self._given[seat] = order, self.names[seat]
            self.carried.write(ONLY_ROOM, np.array([seat]), Orders.of([order]), 0)

    def _record(self, intents: tuple[int, int]) -> None:
        given, self._given = self._given, {}
        for seat, (order, name) in given.items():
            if order.intent == intents[seat]:
                self._orders[self.beats, seat], self.names[seat] = order, name
            else:
                self.carried.withdraw(0, seat)
