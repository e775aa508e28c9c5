"""One episode: a batch of one room that remembers its orders."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coins_env.arena import ALIASES
from coins_env.config import Config
from coins_env.engine import rules
from coins_env.engine.jit import unchecked
from coins_env.engine.layout import MY_INTENT, REASONS
from coins_env.engine.rooms import Rooms
from coins_env.observations import flat
from coins_env.policy import Order
from coins_env.replays.chronicle import Chronicle
from coins_env.replays.replay import Replay, build_replay
from coins_env.support.arrays import Floats
from coins_env.support.text import well_formed
from coins_env.view import View

_ONLY_ROOM = np.zeros(1, np.int64)
_SHAPE = (1, 2, flat.SIZE)
_PAIRS = [[np.array([[a, b]], np.uint8) for b in range(5)] for a in range(5)]


@functools.cache
def _kernels() -> tuple[Callable[..., int], Callable[..., Any]]:
    room = Rooms.open(Config(), [0])
    state, rewards = (room.records, room.log, room.rules), np.empty((1, 2), np.float32)
    return (
        unchecked(rules.play_beat, *state, _PAIRS[0][0], rewards, None),
        unchecked(flat.encode, *state, room.clock, room.observe()),
    )


class Game:
    """An episode is its config, seed and orders; frames and events are made when asked for."""

    def __init__(self, config: Config, seed: int) -> None:
        self.config = config
        self.rooms = Rooms.open(config, [seed])
        self._rewards = np.empty((1, 2), np.float32)
        self._forget()

    def restart(self, seed: int | None) -> None:
        """Begin again with `seed`, or with the one that follows from the last."""
        self.rooms.start(_ONLY_ROOM, None if seed is None else np.array([seed], np.int64))
        self._forget()

    def _forget(self) -> None:
        self.beats = 0
        self.over = False
        self._orders: dict[tuple[int, int], Order] = {}  # by beat and seat; the log has the rest
        self._chronicle: Chronicle | None = None

    @property
    def seed(self) -> int:
        return int(self.rooms.records["seed"][0])

    @property
    def reason(self) -> str:
        """Why it ended; empty until it has."""
        return REASONS[self.rooms.records["reason"].item(0)]

    def view(self, seat: int) -> View:
        return self.rooms.view(seat)

    def observe(self) -> tuple[Floats, Floats]:
        """Each seat's flat observation."""
        room, seen = self.rooms, np.empty(_SHAPE, np.float32)
        _kernels()[1](room.records, room.log, room.rules, room.clock, seen)
        return seen[0, 0], seen[0, 1]

    def step(self, intent0: int, intent1: int) -> tuple[float, float]:
        """Play a beat on bare intents, which clear the notes. Returns each seat's reward."""
        room, intents, rewards = self.rooms, _PAIRS[intent0][intent1], self._rewards
        self.over = _kernels()[0](room.records, room.log, room.rules, intents, rewards, None) > 0
        self.beats += 1
        if room.notes:
            room.notes.clear()
        return rewards.item(0), rewards.item(1)

    def play(self, orders: Sequence[Order]) -> tuple[float, float]:
        """Play a beat on whole orders, seat 0's first."""
        rewards = self.step(orders[0].intent, orders[1].intent)
        for seat, order in enumerate(orders):
            self._orders[self.beats, seat] = order
            self.rooms.keep_notes(0, seat, order.notes)
        return rewards

    def stop(self, reason: str) -> None:
        """End the episode from outside, unless the rules have just ended it."""
        if not self.over:
            self.rooms.records["reason"] = REASONS.index(reason)
            self.over = True

    def chronicle(self) -> Chronicle:
        """The frames and events so far."""
        if self._chronicle is None:
            self._chronicle = Chronicle(self.config, self.seed)
        for beat in range(self._chronicle.beats + 1, self.beats + 1):
            intents = self.rooms.log[0, :, self.config.max_beats - beat, MY_INTENT] - 1
            self._chronicle.play([self._orders.get((beat, s)) or Order(intents[s]) for s in (0, 1)])
        return self._chronicle

    def replay(self, names: Sequence[str] = ALIASES) -> Replay:
        if not self.over:
            raise RuntimeError("The episode is not over: finish it before asking for its replay.")
        chronicle, self._chronicle = self.chronicle(), None  # the replay keeps its lists
        return build_replay(chronicle, self.seed, [well_formed(n) for n in names], self.reason)
