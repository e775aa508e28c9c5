"""The flat observation: its layout, and the kernel that fills it in for both seats.

A learner observes 213 floats. Their layout is the same for every config, and never changes under
the name `v0`. They hold nothing that the JSON observation does not: no seed, end beat, cooldown or
intent of the other seat.

`OBSERVATION_FIELDS[name]` is a field's slice. Each `my_` field has a `their_` twin 14 places on.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from coins_env.arena import SIDE
from coins_env.config import Config
from coins_env.kernels.board import WITHIN
from coins_env.kernels.intrinsics import copy_scaled, count_bits, lowest_bit, overlaps, prefetch
from coins_env.kernels.jit import inlined, kernel
from coins_env.kernels.layout import ENTRIES, HISTORY_BEATS, Log, Record, Records
from coins_env.support.arrays import Floats
from coins_env.support.errors import check_int

OBSERVATION_VERSION = 0  # the 0 of Coins-v0: any change to what follows needs a new one
CACHED_ROOMS = 1500  # a batch larger than this is taken not to fit the processor's caches
NEAR = 3
HISTORY_SCALE = 4
NO_COIN = 13  # one step more than from corner to corner


@dataclass(frozen=True)
class Field:
    """One field of the flat observation: its name, its size and how it is scaled.

    A raw x within `span` is stored as x / scale. With no span, it is x / (|x| + scale).
    """

    name: str
    scale: int
    span: tuple[int, int] | None
    meaning: str
    size: int = 1


_CLOCK = (
    Field("beats_played", 12, None, "Beats played so far"),
    Field("safe_beats", 4, None, "Beats to play before the first that could be the last"),
    Field("beats_to_cap", 4, None, "Beats left until `max_beats`"),
    Field("end_odds", 120, None, "Permille chance that the coming beat is the last"),
    Field("expected_beats", 6, None, "Beats still to play, on average"),
    Field("ticks_to_spawn", 12, None, "Ticks until a coin is next due"),
    Field("coins_due", 2, None, "Coins due in the coming beat, if the cap allows"),
    Field("min_beats", 12, None, "From the config"),
    Field("max_beats", 24, None, "From the config"),
    Field("end_chance_permille", 120, None, "From the config"),
    Field("ticks_per_beat", 20, None, "From the config"),
    Field("coin_cap", 8, None, "From the config"),
    Field("coin_spawn_interval_ticks", 12, None, "From the config"),
    Field("pickup_reward", 1, None, "From the config"),
    Field("theft_penalty", 2, None, "From the config"),
    Field("step_cooldown_ticks", 3, None, "From the config"),
)
_COG = (
    Field("x", 4, (-3, 3), "x − 4"),
    Field("y", 4, (-3, 3), "y − 4"),
    Field("score", 16, None, "Score"),
    Field("pickups", 16, None, "Coins taken, of either colour"),
    Field("thefts", 2, None, "Coins stolen"),
    Field("has_stolen", 1, (0, 1), "1 from its first theft on"),
    Field("quiet_beats", 3, None, "Beats since its last theft, or since the start"),
    Field("coins", 4, (0, 47), "Coins of its colour on the board"),
    Field("own_distance", 8, (0, NO_COIN), f"Steps to its nearest own coin; {NO_COIN} if none"),
    Field("own_near", 2, (0, 24), f"Its own coins within {NEAR} steps"),
    Field("own_lead", 2, (0, 47), "Its own coins nearer to it than any is to the other cog"),
    Field("other_distance", 8, (0, NO_COIN), "As `own_distance`, for the other colour"),
    Field("other_near", 2, (0, 24), "As `own_near`, for the other colour"),
    Field("other_lead", 2, (0, 47), "As `own_lead`, for the other colour"),
)
LAYOUT = (
    *_CLOCK,
    *(replace(field, name=f"{who}_{field.name}") for who in ("my", "their") for field in _COG),
    Field(
        "history",
        HISTORY_SCALE,
        (0, 120),
        f"The last {HISTORY_BEATS} beats, newest first, five numbers each: my thefts, their "
        "thefts, my pickups, their pickups, my action number + 1. Zeros before the first beat",
        HISTORY_BEATS * ENTRIES,
    ),
    Field("board", 1, (-1, 1), "Each cell by y and then x: my coin 1, theirs −1", SIDE * SIDE),
)

_SIZES = [field.size for field in LAYOUT]
SIZE = sum(_SIZES)
SLICES = {f.name: slice(sum(_SIZES[:n]), sum(_SIZES[: n + 1])) for n, f in enumerate(LAYOUT)}
_MINE, _THEIRS, _HISTORY, _BOARD = (
    SLICES[n].start for n in ("my_x", "their_x", "history", "board")
)
_HISTORY_SIZE = _BOARD - _HISTORY
_BOARD_SIZE = SIZE - _BOARD
_EMPTY_BOARD = np.zeros(_BOARD_SIZE, np.float32)
_CHUNK = 4 * ENTRIES  # a short observation's history is written this many floats at a time
_SCALE = np.repeat([field.scale for field in LAYOUT], _SIZES).astype(np.float32)
_LINEAR = np.repeat([field.span is not None for field in LAYOUT], _SIZES)


def check_size(size: object) -> int:
    """Return `size` as an int, or raise CoinsError unless it is from 1 to the full SIZE."""
    return check_int("The size of an observation", size, 1, SIZE)


def observation_space(seats: int = 1, size: int = SIZE) -> Box:
    """Return the bounds of the first `size` floats, repeated for each of `seats`.

    They are the same for every config.
    """
    spans = [np.divide(field.span, field.scale) if field.span else (-1, 1) for field in LAYOUT]
    low, high = np.tile(np.repeat(np.array(spans, np.float32), _SIZES, axis=0)[:size].T, seats)
    return Box(low, high, dtype=np.float32)


def buffer(size: int, *rows: int) -> Floats:
    """Return an empty array for `encode` to fill, with the leading dimensions `rows`.

    The last dimension is `size`, rounded up to a size at which the kernel can stop.
    """
    chunks = max(-(-(size - _HISTORY) // _CHUNK), 0)
    return np.empty((*rows, SIZE if size > _BOARD else _HISTORY + chunks * _CHUNK), np.float32)


def beats_left(config: Config) -> NDArray[np.float64]:
    """Return how many more beats a game lasts on average, for each count of beats played."""
    left = np.zeros(config.max_beats + 1)
    for played in reversed(range(config.max_beats)):
        end_chance = config.end_chance_permille / 1000 if played + 1 >= config.min_beats else 0
        left[played] = 1 + (1 - end_chance) * left[played + 1]
    return left


@functools.lru_cache(maxsize=64)
def clock_table(config: Config) -> Floats:
    """Return the observation's first fields for each number of beats played.

    These fields depend on nothing but that number and the config.
    """
    played = np.arange(config.max_beats + 1)
    odds = config.end_chance_permille * (played + 1 >= config.min_beats)
    odds[-2:] = 1000
    tick = played * config.ticks_per_beat
    interval = config.coin_spawn_interval_ticks
    ticks_to_spawn = np.where(tick == 0, interval, -tick % interval)
    raw = {
        "beats_played": played,
        "safe_beats": np.maximum(config.min_beats - 1 - played, 0),
        "beats_to_cap": config.max_beats - played,
        "end_odds": odds,
        "expected_beats": beats_left(config),
        "ticks_to_spawn": ticks_to_spawn,
        "coins_due": (config.ticks_per_beat - 1 - ticks_to_spawn) // interval + 1,
    } | vars(config)
    table = np.stack(np.broadcast_arrays(*(raw[field.name] for field in _CLOCK)), axis=1)
    return np.asarray(table / (table + _SCALE[:_MINE]), np.float32)


@inlined
def _put_cog_field(out: Floats, index: int, seat: int, field: int, raw: int) -> None:
    """Scale a value, and write it as "my" field for `seat` and "their" field for the other."""
    at = _MINE + field
    value = np.float32(raw)
    value /= _SCALE[at] if _LINEAR[at] else abs(value) + _SCALE[at]
    if out.ndim == 3:  # decided at compile time
        out[index, seat, at] = out[index, 1 - seat, _THEIRS + field] = value
    else:
        out[index, _THEIRS + field if seat else at] = value


@inlined
def _steps_to_nearest(coins: int, here: int) -> int:
    """Return the steps from cell `here` to the nearest of `coins`, or NO_COIN if none."""
    return lowest_bit(overlaps(WITHIN, 16 * here, coins) | 1 << NO_COIN)


@inlined
def _put_cog_totals(out: Floats, index: int, seat: int, room: Record, rules: Record) -> None:
    """Write a cog's position, score and counts, the first eight fields of _COG, into `out`."""
    pickups = room.pickups[seat]
    thefts = room.thefts[seat]
    score = rules.pickup_reward * pickups - rules.theft_penalty * room.thefts[1 - seat]
    _put_cog_field(out, index, seat, 0, (room.cell[seat] & 7) - 3)
    _put_cog_field(out, index, seat, 1, (room.cell[seat] >> 3) - 4)
    _put_cog_field(out, index, seat, 2, score)
    _put_cog_field(out, index, seat, 3, pickups)
    _put_cog_field(out, index, seat, 4, thefts)
    _put_cog_field(out, index, seat, 5, min(thefts, 1))
    _put_cog_field(out, index, seat, 6, room.beats - room.last_theft_beat[seat])
    _put_cog_field(out, index, seat, 7, count_bits(room.coins[seat]))


@inlined
def _put_coin_distances(out: Floats, index: int, owner: int, room: Record) -> None:
    """Write how near each cog is to the coins of `owner`: the last six fields of _COG."""
    coins = room.coins[owner]
    thief = 1 - owner
    here, there = room.cell[owner] & 63, room.cell[thief] & 63
    owner_steps, thief_steps = _steps_to_nearest(coins, here), _steps_to_nearest(coins, there)
    _put_cog_field(out, index, owner, 8, owner_steps)
    _put_cog_field(out, index, owner, 9, count_bits(coins & WITHIN[here, NEAR]))
    _put_cog_field(out, index, owner, 10, count_bits(coins & WITHIN[here, thief_steps - 1]))
    _put_cog_field(out, index, thief, 11, thief_steps)
    _put_cog_field(out, index, thief, 12, count_bits(coins & WITHIN[there, NEAR]))
    _put_cog_field(out, index, thief, 13, count_bits(coins & WITHIN[there, owner_steps - 1]))


@inlined
def _history_start(log: Log, row: int, room: Record, rules: Record) -> int:
    """Return the index of the newest beat in the flattened log. A row is a room's one seat."""
    return int((row * log.shape[2] + rules.max_beats - room.beats) * ENTRIES)


@inlined
def _prefetch_room(log: Log, out: Floats, index: int, room: Record, rules: Record) -> None:
    """Ask the processor to cache the log and the output of a room that is encoded soon."""
    for at in range(0, 2 * out.shape[-1], 16):  # a cache line at a time
        prefetch(out, 2 * index * out.shape[-1] + at)
    for seat in range(2):
        for at in (0, _HISTORY_SIZE // 2, _HISTORY_SIZE - 1):
            prefetch(log, _history_start(log, 2 * index + seat, room, rules) + at)


@inlined
def _put_board(out: Floats, index: int, room: Record) -> None:
    """Write the coins into the board field of `out`: 1 for a seat's own, -1 for the other's."""
    coins = room.coins[0] | room.coins[1]
    while coins:
        cell = lowest_bit(coins)
        coins &= coins - 1
        place = np.uint64(_BOARD + cell - (cell >> 3) - SIDE)
        sign = 2 * (room.coins[0] >> cell & 1) - 1
        if out.ndim == 3:
            out[index, 0, place] = sign
            out[index, 1, place] = -sign
        else:
            out[index, place] = sign


@kernel
def encode(rooms: Records, log: Log, config: Records, clock: Floats, out: Floats) -> None:
    """Fill a `buffer` with what both seats observe, (rooms, 2, size), or seat 0, (rooms, size)."""
    rules = config[0]
    seats = out.ndim - 1
    size = out.shape[-1]
    for index in range(len(rooms)):
        room = rooms[index]
        if seats == 2 and len(rooms) > CACHED_ROOMS:
            soon = min(index + 4, len(rooms) - 1)
            _prefetch_room(log, out, soon, rooms[soon], rules)
        _put_cog_totals(out, index, 0, room, rules)
        _put_cog_totals(out, index, 1, room, rules)
        _put_coin_distances(out, index, 0, room)
        _put_coin_distances(out, index, 1, room)
        for seat in range(seats):
            row = (seats * index + seat) * size
            newest = _history_start(log, 2 * index + seat, room, rules)
            copy_scaled(out, row, clock, room.beats * _MINE, _MINE, 1)
            if size == SIZE:
                copy_scaled(out, row + _HISTORY, log, newest, _HISTORY_SIZE, HISTORY_SCALE)
                copy_scaled(out, row + _BOARD, _EMPTY_BOARD, 0, _BOARD_SIZE, 1)
            else:
                for at in range(0, size - _HISTORY, _CHUNK):
                    copy_scaled(out, row + _HISTORY + at, log, newest + at, _CHUNK, HISTORY_SCALE)
        if size == SIZE:
            _put_board(out, index, room)
