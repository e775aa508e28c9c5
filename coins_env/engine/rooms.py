"""A batch of rooms as a Python object, over the compiled rules and observation."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.config import Config
from coins_env.engine import rules
from coins_env.engine.layout import (
    PLAYING,
    REASONS,
    Log,
    Records,
    blank_rooms,
    pack_rules,
    scores_of,
)
from coins_env.observations import flat
from coins_env.policy import Orders, Policy, ask
from coins_env.seeds import luck_of, next_seeds
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.view import View, conceal

_REASON_NAMES = np.array(REASONS, object)


@dataclass(eq=False)
class Rooms:
    """Rooms under one config. Callers check their users' input; nothing here does.

    A room that is over stays as it ended until it is started again.
    """

    config: Config
    records: Records
    log: Log
    rules: Records
    clock: Floats
    notes: dict[tuple[int, int], str] = field(default_factory=dict)  # by room and seat

    @classmethod
    def open(cls, config: Config, seeds: ArrayLike) -> Self:
        """One room for each seed, ready for its first beat."""
        seeds = np.array(seeds, np.int64)
        blank = blank_rooms(len(seeds), config)
        rooms = cls(config, *blank, pack_rules(config), flat.clock_table(config))
        rooms.start(np.arange(len(seeds)), seeds)
        return rooms

    def __len__(self) -> int:
        return len(self.records)

    def part(self, span: slice) -> "Rooms":
        """These rooms, sharing memory with the whole. Use it and drop it."""
        return Rooms(self.config, self.records[span], self.log[span], self.rules, self.clock)

    def copy(self, which: Ints) -> "Rooms":
        records, log = self.records.take(which), self.log.take(which, axis=0)
        return Rooms(self.config, records, log, self.rules, self.clock)

    def start(self, which: Ints, seeds: Ints | None = None) -> None:
        """Start new episodes, by default with the seeds that follow from the last ones."""
        if seeds is None:
            seeds = next_seeds(self.records["seed"][which])
        rules.open_rooms(self.records, self.log, self.rules, which, seeds)
        if self.notes:
            started = set(which.tolist())
            self.notes = {key: text for key, text in self.notes.items() if key[0] not in started}

    def play(self, intents: NDArray[np.uint8], trace: Ints | None = None) -> Floats:
        """Play a beat. Returns the rewards, (rooms, 2)."""
        rewards = np.empty((len(self.records), 2), np.float32)
        rules.play_beat(self.records, self.log, self.rules, intents, rewards, trace)
        return rewards

    def observe(self, out: Floats | None = None) -> Floats:
        """Both seats' flat observations: (rooms, 2, size)."""
        if out is None:
            out = np.empty((len(self.records), 2, flat.SIZE), np.float32)
        flat.encode(self.records, self.log, self.rules, self.clock, out)
        return out

    def view(self, seat: int | Ints, which: Ints | None = None) -> View:
        """What `seat` sees in the rooms `which`. The seat may differ from room to room."""
        if which is None:
            which = np.arange(len(self))
        seats = np.full(len(which), seat, np.int64)
        records, log = blank_rooms(len(which), self.config)
        conceal(self.records, self.log, which, seats, records, log)
        luck = luck_of(self.records["seed"][which], seats, self.records["beats"][which])
        notes = ("",) * len(which)
        if self.notes:
            keys = zip(which.tolist(), seats.tolist(), strict=True)
            notes = tuple(self.notes.get(key, "") for key in keys)
        return View(self.config, seats, luck, notes, records, log)

    def consult(self, policy: Policy, seat: int | Ints, which: Ints) -> Orders:
        """Ask a policy for its orders in the rooms `which`, and keep its notes for next time."""
        view = self.view(seat, which)
        orders = ask(policy, view)
        if orders.details or self.notes:
            for row, key in enumerate(zip(which.tolist(), view.seat.tolist(), strict=True)):
                self.keep_notes(*key, orders[row].notes)
        return orders

    def keep_notes(self, room: int, seat: int, notes: str) -> None:
        if notes:
            self.notes[room, seat] = notes
        else:
            self.notes.pop((room, seat), None)

    @property
    def over(self) -> Flags:
        over: Flags = self.records["reason"] != PLAYING
        return over

    @property
    def scores(self) -> Ints:
        return scores_of(self.records, self.config)

    @property
    def reasons(self) -> NDArray[np.object_]:
        reasons: NDArray[np.object_] = _REASON_NAMES[self.records["reason"]]
        return reasons

    def last_info(self, room: int, seat: int) -> dict[str, int | str]:
        """The info of an episode's last step, on every face."""
        records = self.records
        pickups, thefts = records["pickups"].item(room, seat), records["thefts"][room].tolist()
        return {
            "score": self.config.score(pickups, thefts[1 - seat]),
            "pickups": pickups,
            "thefts": thefts[seat],
            "stolen_from": thefts[1 - seat],
            "beats": records["beats"].item(room),
            "reason": REASONS[records["reason"].item(room)],
        }
