"""A batch of rooms: the one way into the engine."""

import copy
from collections.abc import Iterator
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.config import Config
from coins_env.engine import hidden, rules
from coins_env.engine.carried import Carried
from coins_env.engine.saved import SavedRooms
from coins_env.engine.tally import outcomes_of
from coins_env.kernels.layout import PLAYING, REASONS, Log, Records, blank_rooms, pack_rules
from coins_env.observations import flat
from coins_env.observations.json_observation import Exchange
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
        self._set_up(config, *blank_rooms(len(seeds), config))
        self.start(np.arange(len(seeds)), seeds)

    def _set_up(
        self,
        config: Config,
        records: Records,
        log: Log,
        tables: tuple[Records, Floats] | None = None,
    ) -> None:
        """Set every attribute, for rooms with these arrays and with no notes or memory.

        `tables` are the config's packed rules and clock table, if the caller has them at hand.
        """
        self._config = config
        self._rules, self._clock = tables or (pack_rules(config), flat.clock_table(config))
        self._records = records
        self._log = log
        self.carried = Carried(len(records))
        self._memory_sizes = [0, 0]  # by seat, of the policy that was last consulted

    def _with_arrays(self, records: Records, log: Log) -> "Rooms":
        """Return rooms with this config and these arrays, and with no notes or memory."""
        rooms = Rooms.__new__(Rooms)
        rooms._set_up(self._config, records, log, (self._rules, self._clock))
        rooms._memory_sizes[:] = self._memory_sizes
        return rooms

    @property
    def config(self) -> Config:
        """The config that the rooms play under. It cannot change: their arrays depend on it."""
        return self._config

    def __len__(self) -> int:
        return len(self._records)

    @property
    def ended(self) -> Flags:
        """Whether each room's episode has ended: (rooms,)."""
        ended: Flags = self._records["reason"] != PLAYING
        return ended

    @property
    def seeds(self) -> Ints:
        """The seed of each room's current episode: (rooms,)."""
        return self._records["seed"].astype(np.int64)

    # Playing

    def start(self, which: Ints, seeds: Ints | None = None) -> None:
        """Start new episodes in the rooms `which`, by default on the seeds after their last."""
        if seeds is None:
            seeds = _NO_SEEDS
        log = self._log.reshape(len(self._records), -1)
        rules.start_episodes(self._records, log, self._rules, which, seeds)
        self.carried.clear_rooms(which)

    def consult(self, policy: Policy, seat: int | Ints, which: Ints) -> Orders:
        """Return a policy's orders for `seat` in the rooms `which`.

        Their notes and memory appear in the seat's view after the next beat.
        """
        size = memory_size_of(policy)
        seats = np.full(len(which), seat, np.int64)
        orders = ask(policy, self.view(seats, which, size))
        self.carried.write(which, seats, orders, size)
        if isinstance(seat, int):
            self._memory_sizes[seat] = size
        return orders

    def play_beat(self, intents: NDArray[np.uint8], trace: Ints | None = None) -> Floats:
        """Play a beat in each room that has not ended. Takes intents and returns rewards.

        Both are (rooms, 2). A `trace`, if given, is filled with the beat's events.
        """
        if intents.shape != (len(self._records), 2):
            raise CoinsError(f"There are {len(self)} rooms, and intents for {len(intents)}.")
        self.accept_orders()
        rewards = np.empty(intents.shape, np.float32)
        rules.play_beat(self._records, self._log, self._rules, intents, rewards, trace)
        return rewards

    def accept_orders(self) -> None:
        """Put the consulted orders' notes, memory and says into effect, and count their fallbacks.

        `play_beat` does this first. Call it yourself only before playing the rooms in parts.
        """
        if self.carried.in_use:
            if self._config.talk:
                self.carried.deliver_says(self._records["beats"], self.ended)
            for room_and_seat in self.carried.apply_orders():
                self._records["fallbacks"][room_and_seat] += 1

    def stop(self, reason: str) -> None:
        """End every episode that is still running, and record `reason` as the cause."""
        self._records["reason"][~self.ended] = REASONS.index(reason)

    # Observing

    def observe(self, size: int = flat.SIZE, out: Floats | None = None) -> Floats:
        """Return the first `size` floats of each seat's observation: (rooms, 2, size).

        They are written into `out`, a `flat.buffer`, if that is given.
        """
        if out is None:
            out = flat.buffer(size, len(self._records), 2)
        flat.encode(self._records, self._log, self._rules, self._clock, out)
        return out[..., :size]

    def view(self, seat: int | Ints, which: Ints | None = None, size: int | None = None) -> View:
        """Return the View of `seat` in the rooms `which`, with a memory of `size` floats.

        `seat` may be an array, with a seat for each of those rooms.
        """
        if which is None:
            which = np.arange(len(self))
        if size is None:
            size = self._memory_sizes[seat] if isinstance(seat, int) else 0
        seats = np.full(len(which), seat, np.int64)
        luck = luck_of(self._records["seed"][which], seats, self._records["beats"][which])
        visible = hidden.conceal(self._records, self._log, which, seats, self._config)
        own = self.carried.read(which, seats, size)
        talk = self.carried.read_talk(which, seats)
        return View(self._config, seats, luck, *own, *visible, _conversations=talk)

    def outcomes(self) -> Outcomes:
        """Return the results so far of each room's episode."""
        return outcomes_of(self._records, self._log, self._config)

    # Storing and replaying

    def follow(self, intents: NDArray[Any]) -> Iterator[int]:
        """Play stored intents beat by beat, and yield each beat's number before it is played.

        `intents` are (rooms, 2, beats), with -1 where a room plays none.
        """
        played = int((intents >= 0).any(axis=(0, 1)).sum())
        for beat in range(played):
            yield beat + 1
            self.play_beat(intents[:, :, beat].astype(np.uint8, order="C"))  # -1 is NO_INTENT

    @classmethod
    def replayed(cls, config: Config, seeds: ArrayLike, intents: NDArray[Any]) -> "Rooms":
        """Return new rooms that have played exactly these intents on these seeds.

        Raises CoinsError if no games could have, as when the intents come from a damaged file.
        """
        rooms = Rooms(config, seeds)
        fits = intents.shape == (len(rooms), 2, config.max_beats) and intents.dtype.kind == "i"
        if fits and ((intents >= -1) & (intents <= 4)).all():
            for _ in rooms.follow(intents):
                pass
            if (rooms.outcomes().intents == intents).all():
                return rooms
        raise CoinsError("The stored intents are not those of games on these seeds.")

    def save(self) -> SavedRooms:
        """Return the seeds, intents, notes and memory from which `restore` rebuilds these rooms."""
        carried = copy.deepcopy(self.carried)
        so_far = self.outcomes()
        saved = SavedRooms(
            seeds=so_far.seeds, intents=so_far.intents, notes=carried.notes, memory=carried.memory
        )
        if carried.talk:
            saved["talk"] = {key: [(*each,) for each in said] for key, said in carried.talk.items()}
        return saved

    @classmethod
    def restore(cls, config: Config, saved: SavedRooms) -> "Rooms":
        """Return rooms in the state that `save` recorded, by playing their intents again."""
        rooms = cls.replayed(config, saved["seeds"], saved["intents"])
        notes = saved["notes"]
        memory = saved["memory"]
        talk = {key: tuple(starmap(Exchange, said)) for key, said in saved.get("talk", {}).items()}
        rooms.carried = Carried(len(rooms), notes, memory, bool(notes or memory or talk), talk)
        return rooms

    # Copying

    def part(self, span: slice) -> "Rooms":
        """Return a slice of the rooms that shares their arrays, but has no notes or memory.

        Playing it plays those rooms of the whole. Use it for one beat, and drop it.
        """
        return self._with_arrays(self._records[span], self._log[span])

    def copy(self, which: Ints) -> "Rooms":
        """Return an independent copy of the rooms `which`, with their notes and memory."""
        rooms = self._with_arrays(self._records.take(which), self._log.take(which, axis=0))
        if self.carried.in_use:
            rooms.carried = self.carried.copy_rooms(which)
        return rooms

    def forks(self, which: Ints, seeds: Ints) -> "Rooms":
        """Return copies of the rooms `which` whose future chance comes from `seeds`.

        They hold the true hidden facts, so no policy may see them.
        """
        rooms = self.copy(which)
        hidden.reseed(rooms._records, seeds)
        return rooms

    @classmethod
    def sample_from_view(cls, view: View, which: Ints, seeds: Ints) -> "Rooms":
        """Return rooms that match the view's rooms `which` in all that its seat can see.

        The hidden facts and the future are drawn from `seeds`.
        """
        rooms = Rooms.__new__(Rooms)
        size = view.memory.shape[1]
        seats = (view.seat == 1).astype(np.int64)
        rooms._set_up(
            view.config, *hidden.fill_in_hidden(view._records, view._log, seats, view.config)
        )
        rooms.carried.restore(seats, view.notes, view.memory)
        rooms.carried.restore_talk(seats, view.conversation)
        rooms._memory_sizes = [size if seat in seats else 0 for seat in (0, 1)]
        forks = rooms.forks(which, seeds)
        odds = hidden.cooldown_odds(rooms._records, rooms._log, view.config)
        hidden.draw_cooldowns(forks._records, which, odds, view.config)
        return forks

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return an independent copy, without the two extra copies that pickling makes."""
        rooms = object.__new__(type(self))
        vars(rooms).update(copy.deepcopy(vars(self), memo))
        return rooms

    def __getstate__(self) -> dict[str, Any]:
        """Return a copy of the attributes, since pickle's protocol 5 may not copy arrays."""
        return copy.deepcopy(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take a copy of pickled attributes, whose arrays may be shared or read-only."""
        vars(self).update(copy.deepcopy(state))
