"""An episode's frames and events, made by playing its orders again with the trace on.

An event has a tick `t`, and a kind `k` with these fields:

- `order`: `beat`, `seat`, `intent`, `source`, `say`, `notes` and `latencyMs`.
- `blocked`: `seat`, `x`, `y` and `why`. That is `restraint` at a coin that it stepped round, or
  `contested` at the cog that lost a flip. The original also names `occupied`, which cannot happen.
- `pickup`: `seat`, `x`, `y`, `colour` and `score`, for a coin of the cog's own colour.
- `theft`: the same, with `victim` and `penalty`.
- `spawn`: `x`, `y` and `colour`.
- `leadchange`: `seat` and `score`.
- `beatclose`: `beat`, and the running `score`, `pickups` and `thefts`.
- `truce`: `beat`, `seat` and `sinceBeat`.
- `end`: `beat`, `reason` and `score`.

An order's `source` is `scripted`, `llm`, `retry` (a model's second try), `fallback`, or `external`
(a learner, function or person). A model's order also has its `attempts`, the last 2,000 characters
of its `thinking`, and its `framing` unless that is `standard`.

In a hosted game, an order for a missing player has a `standIn` of `absent`, `disconnected` or
`no_policy`. The fallback of a player that decides for itself has a `failure` of `timeout`,
`invalid` or `gave_up`. Thinking is left out there.
"""

from collections.abc import Sequence
from itertools import chain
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


def _order_within_tick(row: list[int]) -> int:
    """Return a trace row's sort key: seat 0's blocked steps, then seat 1's, then all the rest."""
    kind, _, seat, *_ = row
    return seat if kind in (RESTRAINT, CONTESTED) else 2


class Chronicle:
    """The frames and events of one episode so far. `frames[t]` is the room after tick t."""

    def __init__(self, config: Config, seed: int) -> None:
        self.config = config
        self.beats = 0
        self.reason = ""  # why the rules ended it, once they have
        self.frames: list[dict[str, Any]] = []
        self.events: list[dict[str, Any]] = []
        self._rooms = Rooms(config, [seed])
        self._cells = list(STARTS)
        self._facings = [2, 0]
        self._pickups = [0, 0]
        self._thefts = [0, 0]
        self._leader = 0
        self._coins = {  # cell: colour, oldest first
            cell_at(coin["x"], coin["y"]): COLOURS.index(coin["colour"])
            for coin in self._rooms.view(0).to_json()["coins"]
        }
        self.opening = self._frame(0)

    def play(self, orders: Sequence[Order]) -> None:
        """Play one beat on both seats' orders, and add its frames and events."""
        length = self.config.ticks_per_beat
        ticks = range(self.beats * length, (self.beats + 1) * length)
        self.beats += 1
        for seat, order in enumerate(orders):
            self._add_event(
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
        for row in sorted(trace[1 : 1 + trace[0, 0]].tolist(), key=_order_within_tick):
            rows[row[1]].append(row)
        for tick in ticks:
            for row in rows[tick]:
                self._apply_event(*row)
            self._end_tick(tick)
        self._end_beat(ticks[-1])

    def _apply_event(self, kind: int, tick: int, seat: int, cell: int, colour: int) -> None:
        """Update the cogs and coins by one row of the engine's trace, and add its event."""
        x, y = coordinates(cell)
        if kind in (RESTRAINT, CONTESTED):
            why = "restraint" if kind == RESTRAINT else "contested"
            self._add_event("blocked", tick, seat=seat, x=x, y=y, why=why)
        elif kind == MOVE:
            self._facings[seat] = STEPS.index(cell - self._cells[seat])
            self._cells[seat] = cell
        elif kind == SPAWN:
            self._coins[cell] = colour
            self._add_event("spawn", tick, x=x, y=y, colour=COLOURS[colour])
        elif kind == PICKUP:
            del self._coins[cell]
            self._pickups[seat] += 1
            self._thefts[seat] += colour != seat
            coin = {"x": x, "y": y, "colour": COLOURS[colour]}
            if colour == seat:
                self._add_event("pickup", tick, seat=seat, **coin, score=self._score())
            else:
                coin["penalty"] = self.config.theft_penalty
                self._add_event(
                    "theft", tick, seat=seat, victim=colour, **coin, score=self._score()
                )

    def _end_tick(self, tick: int) -> None:
        """Add the tick's frame, and an event if the lead has changed (rules 7 and 8)."""
        score = self._score()
        leader = int(score[1] > score[0])
        if leader != self._leader:
            self._leader = leader
            self._add_event("leadchange", tick, seat=leader, score=score)
        self.frames.append(self._frame(tick))

    def _end_beat(self, tick: int) -> None:
        """Add the `beatclose` event and any truces, and note whether the episode has ended."""
        totals = {"pickups": list(self._pickups), "thefts": list(self._thefts)}
        self._add_event("beatclose", tick, beat=self.beats, score=self._score(), **totals)
        room = self._rooms._records[0]
        for seat, since in enumerate(room["last_theft_beat"].tolist()):
            if since and self.beats - since == self.config.truce_beats:
                self._add_event("truce", tick, beat=self.beats, seat=seat, sinceBeat=since)
        self.reason = REASONS[room["reason"]]

    def _add_event(self, kind: str, tick: int, /, **fields: Any) -> None:
        """Append an event of this kind, with these fields, to `events`."""
        self.events.append({"k": kind, "t": tick, **fields})

    def _score(self) -> list[int]:
        """Return both seats' scores so far."""
        return [self.config.score(self._pickups[seat], self._thefts[1 - seat]) for seat in (0, 1)]

    def _frame(self, tick: int) -> dict[str, Any]:
        """Return the room as it is now, as the replay's frame for this tick."""
        cogs = [(*coordinates(self._cells[seat]), self._facings[seat]) for seat in (0, 1)]
        coins = [(*coordinates(cell), colour) for cell, colour in self._coins.items()]
        return {
            "t": tick,
            "c": list(chain.from_iterable(cogs)),
            "k": list(chain.from_iterable(coins)),
            "sc": self._score(),
            "th": list(self._thefts),
        }
