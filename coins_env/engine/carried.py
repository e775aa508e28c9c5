"""The notes, memory and talk that seats carry from beat to beat, since policies keep none."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from coins_env.observations.json_observation import Conversation, Exchange
from coins_env.policy import Order, Orders
from coins_env.support.arrays import Flags, Floats, Ints

RoomAndSeat = tuple[int, int]
Value = TypeVar("Value")


@dataclass
class Carried:
    """The notes and memory of each seat in a batch of rooms, and the orders that will replace them.

    Orders take effect when their beat is played, so asking a policy twice is harmless.

    Notes last for one beat, and memory until it is replaced. Memory is kept by its size, because
    one batch may seat policies of several kinds.
    """

    rooms: int
    notes: dict[RoomAndSeat, str] = field(default_factory=dict)
    memory: dict[int, Floats] = field(default_factory=dict)  # (rooms, 2 seats, size)
    in_use: bool = False  # most games have neither, and skip all this
    talk: dict[RoomAndSeat, Conversation] = field(default_factory=dict)  # as that seat sees it
    _orders: dict[RoomAndSeat, Order] = field(default_factory=dict)
    _next_memory: dict[int, Floats] = field(default_factory=dict)

    def read(self, which: Ints, seats: Ints, size: int) -> tuple[tuple[str, ...], Floats]:
        """Return the notes, and the memory of this `size`, of one seat in each room of `which`."""
        notes = ("",) * len(which)
        if self.notes:
            notes = tuple(self.notes.get(key, "") for key in _room_seat_pairs(which, seats))
        if size not in self.memory:
            return notes, np.zeros((len(which), size), np.float32)
        return notes, self.memory[size][which, seats]

    def read_talk(self, which: Ints, seats: Ints) -> tuple[Conversation, ...]:
        """Return one seat's conversation in each room of `which`, or () if all rooms are silent."""
        if not self.talk:
            return ()
        return tuple(self.talk.get(key, ()) for key in _room_seat_pairs(which, seats))

    def restore_talk(self, seats: Ints, conversations: tuple[Conversation, ...]) -> None:
        """Set both seats' conversation in each room, from that of one seat."""
        for room, (seat, own) in enumerate(zip(seats.tolist(), conversations, strict=True)):
            if own:
                self.in_use = True
                self.talk[room, seat] = own
                self.talk[room, 1 - seat] = tuple(each.swapped() for each in own)

    def deliver_says(self, beats_played: NDArray[np.integer[Any]], ended: Flags) -> None:
        """Add what the stored orders say to the conversations. Call it before `apply_orders`."""
        says = {key: order.say for key, order in self._orders.items() if order.say}
        for room in {room for room, _ in says if not ended[room]}:
            beat = int(beats_played[room]) + 1
            first_seats = Exchange(beat, says.get((room, 0), ""), says.get((room, 1), ""))
            for seat, exchange in enumerate((first_seats, first_seats.swapped())):
                self.talk[room, seat] = (*self.talk.get((room, seat), ()), exchange)

    def write(self, which: Ints, seats: Ints, orders: Orders, size: int) -> None:
        """Store orders until their beat is played, in place of any given before."""
        if orders.details or orders.source == "fallback":
            self.in_use = True
            for row, key in enumerate(_room_seat_pairs(which, seats)):
                self._orders[key] = orders[row]
        elif self._orders:
            for key in _room_seat_pairs(which, seats):
                self.withdraw(*key)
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
        """Set the notes and memory of one seat in each room, as `read` returned them."""
        which = np.arange(self.rooms)
        keys = _room_seat_pairs(which, seats)
        self.notes = {key: text for key, text in zip(keys, notes, strict=True) if text}
        size = memory.shape[1]
        if size:
            self.memory[size] = np.zeros((self.rooms, 2, size), np.float32)
            self.memory[size][which, seats] = memory
        self.in_use = bool(self.notes or size)

    def withdraw(self, room: int, seat: int) -> None:
        """Forget the say and notes of a seat's order, because another intent is played instead.

        The memory that its policy returned with the order still takes effect.
        """
        self._orders.pop((room, seat), None)

    def apply_orders(self) -> list[RoomAndSeat]:
        """Make the stored orders' notes and memory current, and return who played a fallback."""
        orders = self._orders
        self._orders = {}
        self.notes = {key: order.notes for key, order in orders.items() if order.notes}
        self.memory.update(self._next_memory)
        self._next_memory = {}
        return [key for key, order in orders.items() if order.source == "fallback"]

    def clear_rooms(self, which: Ints) -> None:
        """Erase all that the rooms `which` carry, and their stored orders, for new episodes."""
        if not self.in_use:
            return
        cleared = set(which.tolist())
        self.notes = {key: notes for key, notes in self.notes.items() if key[0] not in cleared}
        self.talk = {key: said for key, said in self.talk.items() if key[0] not in cleared}
        self._orders = {key: order for key, order in self._orders.items() if key[0] not in cleared}
        for memory in (*self.memory.values(), *self._next_memory.values()):
            memory[which] = 0

    def copy_rooms(self, which: Ints) -> "Carried":
        """Return a copy of the notes, memory and talk of the rooms `which`, renumbered from 0."""
        memory = {size: kept[which] for size, kept in self.memory.items()}
        notes = _of_rooms(self.notes, which)
        return Carried(len(which), notes, memory, self.in_use, _of_rooms(self.talk, which))


def _of_rooms(by_seat: dict[RoomAndSeat, Value], which: Ints) -> dict[RoomAndSeat, Value]:
    """Return the entries for the rooms `which`, with those rooms renumbered from 0."""
    rooms = enumerate(which.tolist()) if by_seat else ()
    return {
        (row, seat): by_seat[room, seat]
        for row, room in rooms
        for seat in (0, 1)
        if (room, seat) in by_seat
    }


def _room_seat_pairs(which: Ints, seats: Ints) -> list[RoomAndSeat]:
    """Return a (room, seat) key for each room of `which` and its seat in `seats`."""
    return list(zip(which.tolist(), seats.tolist(), strict=True))
