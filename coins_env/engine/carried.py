"""What seats carry from one beat to the next, since their policies keep nothing."""

from dataclasses import dataclass, field

import numpy as np

from coins_env.policy import Order, Orders
from coins_env.support.arrays import Floats, Ints

Place = tuple[int, int]  # room and seat


@dataclass
class Carried:
    """Notes and memory. Orders take effect when their beat is played, so asking twice is harmless.

    Notes last for one beat, and memory until it is replaced. Memory is kept by its size, because
    one batch may seat policies of several kinds.
    """

    rooms: int
    notes: dict[Place, str] = field(default_factory=dict)
    memory: dict[int, Floats] = field(default_factory=dict)  # (rooms, 2 seats, size)
    in_use: bool = False  # most games have neither, and skip all this
    _orders: dict[Place, Order] = field(default_factory=dict)
    _next_memory: dict[int, Floats] = field(default_factory=dict)

    def read(self, which: Ints, seats: Ints, size: int) -> tuple[tuple[str, ...], Floats]:
        notes = ("",) * len(which)
        if self.notes:
            notes = tuple(self.notes.get(place, "") for place in _places(which, seats))
        if size not in self.memory:
            return notes, np.zeros((len(which), size), np.float32)
        return notes, self.memory[size][which, seats]

    def write(self, which: Ints, seats: Ints, orders: Orders, size: int) -> None:
        """Keep these orders until their beat, in place of any given before."""
        if orders.details or orders.source == "fallback":
            self.in_use = True
            self._orders.update({p: orders[row] for row, p in enumerate(_places(which, seats))})
        elif self._orders:
            for place in _places(which, seats):
                self.withdraw(*place)
        if size:
            self.in_use = True
            # setdefault, because the two seats may be asked on two threads.
            if size not in self.memory:
                self.memory.setdefault(size, np.zeros((self.rooms, 2, size), np.float32))
            if size not in self._next_memory:
                self._next_memory.setdefault(size, self.memory[size].copy())
            kept = self.memory[size][which, seats] if orders.memory is None else orders.memory
            self._next_memory[size][which, seats] = kept

    def restore(self, seats: Ints, notes: tuple[str, ...], memory: Floats) -> None:
        """Give one seat of each room what `read` gave."""
        which = np.arange(self.rooms)
        self.notes = {p: text for p, text in zip(_places(which, seats), notes, strict=True) if text}
        if size := memory.shape[1]:
            self.memory[size] = np.zeros((self.rooms, 2, size), np.float32)
            self.memory[size][which, seats] = memory
        self.in_use = bool(self.notes or size)

    def withdraw(self, room: int, seat: int) -> None:
        """Drop an order that will not be played. Its memory is of the view, and stays."""
        self._orders.pop((room, seat), None)

    def next_beat(self) -> list[Place]:
        """Put the orders into effect. Returns the places where they were fallbacks."""
        orders, self._orders = self._orders, {}
        self.notes = {place: order.notes for place, order in orders.items() if order.notes}
        self.memory.update(self._next_memory)
        self._next_memory = {}
        return [place for place, order in orders.items() if order.source == "fallback"]

    def forget(self, which: Ints) -> None:
        """Clear these rooms for new episodes."""
        if not self.in_use:
            return
        cleared = set(which.tolist())
        self.notes = {p: notes for p, notes in self.notes.items() if p[0] not in cleared}
        self._orders = {p: order for p, order in self._orders.items() if p[0] not in cleared}
        for memory in (*self.memory.values(), *self._next_memory.values()):
            memory[which] = 0

    def take(self, which: Ints) -> "Carried":
        """What the rooms `which` carry, as rooms 0, 1, 2 and so on."""
        memory = {size: kept[which] for size, kept in self.memory.items()}
        places = enumerate(which.tolist()) if self.notes else ()
        notes = {
            (row, seat): self.notes[room, seat]
            for row, room in places
            for seat in (0, 1)
            if (room, seat) in self.notes
        }
        return Carried(len(which), notes, memory, self.in_use)


def _places(which: Ints, seats: Ints) -> list[Place]:
    return list(zip(which.tolist(), seats.tolist(), strict=True))
