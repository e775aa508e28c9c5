"""All that a policy may know: one seat's visible facts, for a batch of rooms."""

import secrets
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from coins_env.arena import SIDE
from coins_env.config import Config, check_config, configure
from coins_env.kernels.board import coordinates
from coins_env.kernels.layout import (
    HISTORY_BEATS,
    MY_INTENT,
    MY_PICKUPS,
    MY_THEFTS,
    Log,
    Records,
    by_beat,
    pack_rules,
    scores_of,
)
from coins_env.observations import flat, json_observation
from coins_env.observations.json_observation import Conversation, Observation, last_heard
from coins_env.support.arrays import Floats, Ints
from coins_env.support.errors import CoinsError

# The origin of the view that a policy is deciding on in this thread, if it is deciding.
asked_origin: ContextVar[object | None] = ContextVar("asked origin", default=None)


@dataclass(frozen=True, eq=False)
class View:
    """What one seat sees in a batch of rooms. In every pair, 0 is mine and 1 is theirs.

    It is a snapshot: later beats do not change it.
    """

    config: Config
    seat: Ints  # (rooms,); it can differ from room to room, as it does in training
    luck: NDArray[np.float64]  # (rooms,) in [0, 1): the one random number a policy may use
    notes: tuple[str, ...]  # (rooms,) from this seat's last order
    memory: Floats  # (rooms, memory_size) from this seat's orders; zeros at first
    # The engine's own layout, turned so that this seat is seat 0, with all hidden facts zeroed.
    _records: Records = field(repr=False)
    _log: Log = field(repr=False)
    _origin: object | None = field(default_factory=object, repr=False)  # see `origin_of`
    _conversations: tuple[Conversation, ...] = field(default=(), repr=False)  # () if all is silent

    def __post_init__(self) -> None:
        """Check that the fields agree in size, since the kernels check no bounds.

        `dataclasses.replace` comes through here too.
        """
        beats = self._log.shape[2] - HISTORY_BEATS
        if check_config(self.config).max_beats != beats:
            raise CoinsError(f"This view's history has {beats} beats: max_beats cannot change.")
        parts = self.seat, self.luck, self.notes, self.memory, self._log
        if {len(part) for part in parts} != {len(self._records)} or np.ndim(self.memory) != 2:
            raise CoinsError("A view's seat, luck, notes and memory have a row for each room.")

    def __len__(self) -> int:
        return len(self._records)

    @property
    def beats_played(self) -> Ints:
        """How many beats have been played: (rooms,)."""
        return self._field("beats")

    @property
    def positions(self) -> Ints:
        """Where the cogs stand: (rooms, 2 cogs, x and y)."""
        return np.stack(coordinates(self._field("cell")), axis=-1)

    @property
    def scores(self) -> Ints:
        """Each cog's score so far: (rooms, 2)."""
        return scores_of(self._records, self.config)

    @property
    def pickups(self) -> Ints:
        """How many coins each cog has taken, thefts included: (rooms, 2)."""
        return self._field("pickups")

    @property
    def thefts(self) -> Ints:
        """How many coins each cog has stolen: (rooms, 2)."""
        return self._field("thefts")

    @property
    def last_theft_beat(self) -> Ints:
        """The beat in which each cog last stole, or 0 if it never has: (rooms, 2)."""
        return self._field("last_theft_beat")

    @property
    def coin_counts(self) -> NDArray[np.uint8]:
        """How many coins of each colour lie in the room: (rooms, 2)."""
        return np.bitwise_count(self._field("coins"))

    @property
    def coins(self) -> NDArray[np.bool_]:
        """Whether a coin lies on each cell: (rooms, 2 colours, y - 1, x - 1)."""
        cells = np.arange(8, 64).reshape(SIDE, 8)[:, :SIDE]
        return (self._field("coins")[..., None, None] >> cells & 1).astype(bool)

    @property
    def theft_history(self) -> Ints:
        """Thefts in each beat, oldest first, and 0 for beats to come: (rooms, max_beats, 2)."""
        return by_beat(self._log, slice(MY_THEFTS, MY_THEFTS + 2))

    @property
    def pickup_history(self) -> Ints:
        """Pickups in each beat, laid out like `theft_history`: (rooms, max_beats, 2)."""
        return by_beat(self._log, slice(MY_PICKUPS, MY_PICKUPS + 2))

    @property
    def intent_history(self) -> Ints:
        """This seat's intents, oldest first, and -1 for beats to come: (rooms, max_beats)."""
        return by_beat(self._log, MY_INTENT) - 1

    @property
    def conversation(self) -> tuple[Conversation, ...]:
        """For each room, all that was said under talk, as (beat, mine, theirs) oldest first."""
        return self._conversations or ((),) * len(self)

    @property
    def heard(self) -> tuple[str, ...]:
        """For each room, what the other seat said in the last beat under talk, or ""."""
        return tuple(map(last_heard, self.conversation, self.beats_played.tolist()))

    def flat(self, size: int = flat.SIZE) -> Floats:
        """Return the first `size` floats of the environments' observation: (rooms, size)."""
        rules = pack_rules(self.config)
        clock = flat.clock_table(self.config)
        out = flat.buffer(flat.check_size(size), len(self))
        flat.encode(self._records, self._log, rules, clock, out)
        return out[:, :size]

    def select(self, rooms: NDArray[Any] | slice) -> "View":
        """Return the view of the rooms that a mask, a slice or an array of indexes picks."""
        rows = np.arange(len(self))[rooms].ravel()
        notes = tuple(self.notes[row] for row in rows.tolist())
        arrays = self.memory[rows], self._records[rows], self._log[rows]
        talk = tuple(self._conversations[row] for row in rows) if self._conversations else ()
        return View(
            self.config, self.seat[rows], self.luck[rows], notes, *arrays, self._origin, talk
        )

    def to_json(self, room: int = 0) -> Observation:
        """Return one room as a `coins.player.v1` observation."""
        facts = self._records[room], self._log[room]
        seen = json_observation.write(self.config, int(self.seat[room]), self.notes[room], *facts)
        if not self.config.talk:
            return seen
        conversation = self._conversations[room] if self._conversations else ()
        talk = json_observation.write_talk(conversation, len(seen["beatLog"]))
        return cast(Observation, {**seen, **talk})

    @classmethod
    def from_json(cls, observation: Mapping[str, Any], config: Config | None = None) -> "View":
        """Return a view of one room, made from its JSON observation.

        `config` supplies the fields that the observation leaves out, such as `punish_beats`.
        The seed is not in there either, so `luck` is drawn afresh, and `memory` is empty. An
        observation that no game could give, such as one whose totals are not its history's, is
        refused.
        """
        base = configure(config=config)
        config, seat, notes, records, log = json_observation.read(observation, base)
        luck = np.array([secrets.randbits(24) / 2**24])
        memory = np.zeros((1, 0), np.float32)
        origin = asked_origin.get()
        beats_played = int(records["beats"][0])
        talk = (json_observation.read_talk(observation, beats_played),) if config.talk else ()
        return cls(config, np.array([seat]), luck, (notes,), memory, records, log, origin, talk)

    def _field(self, name: str) -> Ints:
        """Return a copy of one field of the rooms' records, as int64."""
        return self._records[name].astype(np.int64)


def origin_of(view: View) -> object | None:
    """Return a token that a game's view shares with every view that is derived from it.

    A study uses it to tell its own games from others in the same process. It is None for a view
    that was made from JSON on a thread where no policy was being asked.
    """
    return view._origin
