"""A batch of rooms: the one way into the engine."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.config import Config
from coins_env.engine import hidden, rules
from coins_env.engine.carried import Carried
from coins_env.engine.saved import SavedRooms
from coins_env.engine.tally import outcomes_of
from coins_env.kernels.layout import PLAYING, REASONS, Log, Records, blank_rooms, pack_rules
from coins_env.observations import flat
from coins_env.outcomes import Outcomes
from coins_env.policy import Orders, Policy, ask, memory_size_of
from coins_env.seeds import luck_of
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import CoinsError
from coins_env.view import View

_NO_SEEDS = np.empty(0, np.int64)


class Rooms:
    """Rooms under one config, one for each seed. A room that has ended stays so until `start`.

    `which` is always an array of room indexes. Callers check their users' seeds and intents.
    """

    def __init__(self, config: Config, seeds: ArrayLike) -> None:
        seeds = np.array(seeds, np.int64)
        self._hold(config, *blank_rooms(len(seeds), config))
        self.start(np.arange(len(seeds)), seeds)

    def _hold(self, config: Config, records: Records, log: Log) -> None:
        self.config, self._records, self._log = config, records, log
        self._rules, self._clock = pack_rules(config), flat.clock_table(config)
        self.carried = Carried(len(records))
        self._memory_sizes = [0, 0]  # by seat, of the policy that was last consulted

    def _like(self, records: Records, log: Log) -> "Rooms":
        rooms = Rooms.__new__(Rooms)
        vars(rooms).update(config=self.config, _rules=self._rules, _clock=self._clock)
        rooms._records, rooms._log, rooms.carried = records, log, Carried(len(records))
        rooms._memory_sizes = list(self._memory_sizes)
        return rooms

    def __len__(self) -> int:
        return len(self._records)

    @property
    def ended(self) -> Flags:
        ended: Flags = self._records["reason"] != PLAYING
        return ended

    @property
    def seeds(self) -> Ints:
        return self._records["seed"].astype(np.int64)

    # Playing

    def start(self, which: Ints, seeds: Ints | None = None) -> None:
        """Start new episodes, by default with the seeds that follow from the last ones."""
        if seeds is None:
            seeds = _NO_SEEDS
        log = self._log.reshape(len(self._records), -1)
        rules.open_rooms(self._records, log, self._rules, which, seeds)
        self.carried.forget(which)

    def consult(self, policy: Policy, seat: int | Ints, which: Ints) -> Orders:
        """Ask a policy for its orders. Their notes and memory come back after the next beat."""
        size, seats = memory_size_of(policy), np.full(len(which), seat, np.int64)
        orders = ask(policy, self.view(seats, which, size))
        self.carried.write(which, seats, orders, size)
        if isinstance(seat, int):
            self._memory_sizes[seat] = size
        return orders

    def play_beat(self, intents: NDArray[np.uint8], trace: Ints | None = None) -> Floats:
        """Play a beat in each room that has not ended. Intents and rewards are (rooms, 2)."""
        if intents.shape != (len(self._records), 2):
            raise CoinsError(f"There are {len(self)} rooms, and intents for {len(intents)}.")
        self.accept_orders()
        rewards = np.empty(intents.shape, np.float32)
        rules.play_beat(self._records, self._log, self._rules, intents, rewards, trace)
        return rewards

    def accept_orders(self) -> None:
        """What `play_beat` does first, for a caller that plays these rooms in parts."""
        if self.carried.in_use:
            for place in self.carried.next_beat():
                self._records["fallbacks"][place] += 1

    def stop(self, reason: str) -> None:
        """End from outside each episode that the rules have not ended."""
        self._records["reason"][~self.ended] = REASONS.index(reason)

    # Looking

    def observe(self, size: int = flat.SIZE, out: Floats | None = None) -> Floats:
        """The first `size` floats that each seat observes: (rooms, 2, size). `out` is a buffer."""
        if out is None:
            out = flat.buffer(size, len(self._records), 2)
        flat.encode(self._records, self._log, self._rules, self._clock, out)
        return out[..., :size]

    def view(self, seat: int | Ints, which: Ints | None = None, size: int | None = None) -> View:
        """What `seat`, which may differ from room to room, sees with a memory of that `size`."""
        if which is None:
            which = np.arange(len(self))
        if size is None:
            size = self._memory_sizes[seat] if isinstance(seat, int) else 0
        seats = np.full(len(which), seat, np.int64)
        luck = luck_of(self._records["seed"][which], seats, self._records["beats"][which])
        seen = hidden.conceal(self._records, self._log, which, seats, self.config)
        return View(self.config, seats, luck, *self.carried.read(which, seats, size), *seen)

    def outcomes(self) -> Outcomes:
        """How each room's episode has gone so far."""
        return outcomes_of(self._records, self._log, self.config)

    # Storing and replaying

    def follow(self, intents: NDArray[Any]) -> Iterator[int]:
        """Play stored intents, (rooms, 2, beats) with -1 for none. Yields before each beat."""
        played = int((intents >= 0).any(axis=(0, 1)).sum())
        for beat in range(played):
            yield beat + 1
            self.play_beat(intents[:, :, beat].astype(np.uint8, order="C"))  # -1 is NO_INTENT

    @classmethod
    def replayed(cls, config: Config, seeds: ArrayLike, intents: NDArray[Any]) -> "Rooms":
        """Rooms that have played exactly these intents, which may come from a damaged file."""
        rooms = Rooms(config, seeds)
        fits = intents.shape == (len(rooms), 2, config.max_beats) and intents.dtype.kind == "i"
        if fits and ((intents >= -1) & (intents <= 4)).all():
            for _ in rooms.follow(intents):
                pass
            if (rooms.outcomes().intents == intents).all():
                return rooms
        raise CoinsError("The stored intents are not those of games on these seeds.")

    def save(self) -> SavedRooms:
        carried, so_far = copy.deepcopy(self.carried), self.outcomes()
        return SavedRooms(
            seeds=so_far.seeds, intents=so_far.intents, notes=carried.notes, memory=carried.memory
        )

    @classmethod
    def restore(cls, config: Config, saved: SavedRooms) -> "Rooms":
        rooms = cls.replayed(config, saved["seeds"], saved["intents"])
        notes, memory = saved["notes"], saved["memory"]
        rooms.carried = Carried(len(rooms), notes, memory, in_use=bool(notes or memory))
        return rooms

    # Copying

    def part(self, span: slice) -> "Rooms":
        """These rooms, sharing memory with the whole, but not what is carried. Use and drop it."""
        return self._like(self._records[span], self._log[span])

    def copy(self, which: Ints) -> "Rooms":
        rooms = self._like(self._records.take(which), self._log.take(which, axis=0))
        if self.carried.in_use:
            rooms.carried = self.carried.take(which)
        return rooms

    def forks(self, which: Ints, seeds: Ints) -> "Rooms":
        """Return copies of the true rooms with fresh streams. No policy may see them."""
        rooms = self.copy(which)
        hidden.reseed(rooms._records, seeds)
        return rooms

    @classmethod
    def sample_from_view(cls, view: View, which: Ints, seeds: Ints) -> "Rooms":
        """Rooms that look to the view's seat like its rooms `which`. The seeds decide the rest."""
        rooms, size = Rooms.__new__(Rooms), view.memory.shape[1]
        seats = (view.seat == 1).astype(np.int64)
        rooms._hold(view.config, *hidden.complete(view._records, view._log, seats, view.config))
        rooms.carried.restore(seats, view.notes, view.memory)
        rooms._memory_sizes = [size if seat in seats else 0 for seat in (0, 1)]
        forks = rooms.forks(which, seeds)
        odds = hidden.cooldown_odds(rooms._records, rooms._log, view.config)
        hidden.draw_cooldowns(forks._records, which, odds, view.config)
        return forks

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot. Under pickle's protocol 5, the arrays themselves could travel uncopied."""
        return copy.deepcopy(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Kernels write to the arrays, which may have arrived shared or read-only."""
        vars(self).update(copy.deepcopy(state))
