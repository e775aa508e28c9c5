"""How the engine lays out a room in memory."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coins_env.config import FIELDS, Config
from coins_env.support.arrays import Ints

ROOM = np.dtype(
    [
        # Either seat may see these.
        ("coins", np.int64, 2),  # a bitboard for each colour
        ("cell", np.int64, 2),
        ("pickups", np.int64, 2),
        ("thefts", np.int64, 2),
        ("last_theft_beat", np.int64, 2),  # 0: never
        ("beats", np.int64),  # played so far
        ("reason", np.int64),  # an index into REASONS
        # A seat sees only its own.
        ("facing", np.int64, 2),  # one of STEPS
        # Nobody sees these.
        ("ready", np.int64, 2),  # the tick on which the cooldown runs out
        ("spawn_due", np.int64),  # the next tick on which a coin may appear
        ("seed", np.int64),
        ("streams", np.uint64, 3),
        ("fallbacks", np.int32, 2),  # orders that a script gave in place of a model
        ("coins_placed", np.int32),
        # By cell, how many coins came before this one. It orders the coins in play.
        ("coin_serial", np.int32, 63),
    ]
)
RULES = np.dtype([(name, np.int64) for name in FIELDS])

REASONS = ("", "random_end", "beat_cap", "deadline", "forfeit")
PLAYING, RANDOM_END, BEAT_CAP = range(3)  # the other two come from outside the rules

# The log is uint8 (rooms, seat, max_beats + HISTORY_BEATS, entry): what that seat knows of each
# beat. Beat b is in row max_beats - b, so the latest beats are always one run of bytes, newest
# first and padded with zeros, as the flat observation wants them.
MY_THEFTS, THEIR_THEFTS, MY_PICKUPS, THEIR_PICKUPS, MY_INTENT = range(5)  # the intent plus one
ENTRIES = 5
HISTORY_BEATS = 24

NO_INTENT = 255  # -1 as a byte: this room sits out the beat

Record: TypeAlias = Any  # one ROOM or RULES; numba reads its fields as attributes
Records: TypeAlias = NDArray[np.void]
Log: TypeAlias = NDArray[np.uint8]


def blank_rooms(count: int, config: Config) -> tuple[Records, Log]:
    """Return the records and the log of `count` rooms, filled with zeros."""
    log_shape = (count, 2, config.max_beats + HISTORY_BEATS, ENTRIES)
    return np.zeros(count, ROOM), np.zeros(log_shape, np.uint8)


@functools.lru_cache(maxsize=64)
def pack_rules(config: Config) -> Records:
    """Return a config as the kernels take it: an array of one RULES record."""
    return np.array([tuple(getattr(config, name) for name in FIELDS)], RULES)


def by_beat(log: Log, entries: int | slice) -> Ints:
    """Return entries from seat 0's part of the log, oldest beat first: (rooms, max_beats, ...)."""
    return log[:, 0, -HISTORY_BEATS - 1 :: -1, entries].astype(np.int64)


def scores_of(rooms: Records, config: Config) -> Ints:
    """Return each seat's score, (rooms, 2), computed from the pickups and thefts."""
    pickups: Ints = rooms["pickups"]
    return config.score(pickups, rooms["thefts"][:, ::-1])
