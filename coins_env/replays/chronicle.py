"""An episode's frames and events, made by playing its orders again with the trace on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coins_env.arena import COLOURS
from coins_env.config import Config
from coins_env.engine.rooms import Rooms
from coins_env.engine.rules import (
    CONTESTED,
    MOST_TRACE_ROWS_PER_TICK,
    MOVE,
    PICKUP,
    RESTRAINT,
    SPAWN,
)
from coins_env.intents import INTENT_NAMES
from coins_env.kernels.board import STARTS, STEPS, cell_at, coordinates
from coins_env.kernels.layout import REASONS
from coins_env.policy import Order


class Chronicle:
    """The story of one episode so far. `frames[t]` is the room after tick t."""

    def __init__(self, config: Config, seed: int) -> None:
        self.config = config
        self.beats = 0
        self.reason = ""  # why the rules ended it, once they have
        self.frames: list[dict[str, Any]] = []
        self.events: list[dict[str, Any]] = []
        self._rooms = Rooms(config, [seed])
        self._cells, self._facings = list(STARTS), [2, 0]
        self._pickups, self._thefts, self._leader = [0, 0], [0, 0], 0
        self._coins = {  # cell: colour, oldest first
            cell_at(coin["x"], coin["y"]): COLOURS.index(coin["colour"])
            for coin in self._rooms.view(0).to_json()["coins"]
        }
        self.opening = self._frame(0)

    def play(self, orders: Sequence[Order]) -> None:
        """Add a beat."""
        length = self.config.ticks_per_beat
        ticks = range(self.beats * length, (self.beats + 1) * length)
        self.beats += 1
        for seat, order in enumerate(orders):
            self._emit(
                "order",
                ticks[0],
                beat=self.beats,
                seat=seat,
                intent=INTENT_NAMES[order.intent],
                source=order.source,
                say=order.say,
                notes=order.notes,
                latencyMs=order.latency_ms,
                **order.extra,
            )
        trace = np.zeros((1 + MOST_TRACE_ROWS_PER_TICK * length, 5), np.int64)
        self._rooms.play_beat(np.array([[order.intent for order in orders]], np.uint8), trace)
        rows: dict[int, list[list[int]]] = {tick: [] for tick in ticks}
        # Within a tick, all of seat 0's blocks are told before seat 1's, and the rest after both.
        for row in sorted(
            trace[1 : 1 + trace[0, 0]].tolist(), key=lambda r: r[2] if r[0] < MOVE else 2
        ):
            rows[row[1]].append(row)
        for tick in ticks:
            for row in rows[tick]:
                self._tell(*row)
            self._close_tick(tick)
        self._close_beat(ticks[-1])

    def _tell(self, kind: int, tick: int, seat: int, cell: int, colour: int) -> None:
        x, y = coordinates(cell)
        if kind in (RESTRAINT, CONTESTED):
            why = "restraint" if kind == RESTRAINT else "contested"
            self._emit("blocked", tick, seat=seat, x=x, y=y, why=why)
        elif kind == MOVE:
            self._facings[seat], self._cells[seat] = STEPS.index(cell - self._cells[seat]), cell
        elif kind == SPAWN:
            self._coins[cell] = colour
            self._emit("spawn", tick, x=x, y=y, colour=COLOURS[colour])
        elif kind == PICKUP:
            del self._coins[cell]
            self._pickups[seat] += 1
            self._thefts[seat] += colour != seat
            coin = {"x": x, "y": y, "colour": COLOURS[colour]}
            if colour == seat:
                self._emit("pickup", tick, seat=seat, **coin, score=self._score())
            else:
                coin["penalty"] = self.config.theft_penalty
                self._emit("theft", tick, seat=seat, victim=colour, **coin, score=self._score())

    def _close_tick(self, tick: int) -> None:
        """Rules 7 and 8."""
        score = self._score()
        if (leader := int(score[1] > score[0])) != self._leader:
            self._leader = leader
            self._emit("leadchange", tick, seat=leader, score=score)
        self.frames.append(self._frame(tick))

    def _close_beat(self, tick: int) -> None:
        totals = {"pickups": list(self._pickups), "thefts": list(self._thefts)}
        self._emit("beatclose", tick, beat=self.beats, score=self._score(), **totals)
        room = self._rooms._records[0]
        for seat, since in enumerate(room["last_theft_beat"].tolist()):
            if since and self.beats - since == self.config.truce_beats:
                self._emit("truce", tick, beat=self.beats, seat=seat, sinceBeat=since)
        self.reason = REASONS[room["reason"]]

    def _emit(self, kind: str, tick: int, /, **fields: Any) -> None:
        self.events.append({"k": kind, "t": tick, **fields})

    def _score(self) -> list[int]:
        return [self.config.score(self._pickups[s], self._thefts[1 - s]) for s in (0, 1)]

    def _frame(self, tick: int) -> dict[str, Any]:
        return {
            "t": tick,
            "c": [n for s in (0, 1) for n in (*coordinates(self._cells[s]), self._facings[s])],
            "k": [n for cell, colour in self._coins.items() for n in (*coordinates(cell), colour)],
            "sc": self._score(),
            "th": list(self._thefts),
        }
