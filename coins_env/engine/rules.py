"""The rules of Coins, compiled. Everything that plays the game goes through this file.

The rule numbers are those of docs/rules.md. A seat's colour has the seat's own index, so
`room.coins[1 - seat]` is what it could steal. Indexes are cast to unsigned where that spares
numba a test for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from coins_env.intents import Intent
from coins_env.kernels.board import CENTRE, FLOOR, NTH_IN_ROW, STARTS, STEPS, TOWARDS, WITHIN
from coins_env.kernels.intrinsics import choose, count_bits, lowest_bit
from coins_env.kernels.jit import inlined, kernel
from coins_env.kernels.layout import (
    BEAT_CAP,
    MY_INTENT,
    MY_PICKUPS,
    MY_THEFTS,
    NO_INTENT,
    PLAYING,
    RANDOM_END,
    THEIR_PICKUPS,
    THEIR_THEFTS,
    Log,
    Record,
    Records,
)
from coins_env.seeds import next_seed
from coins_env.support.arrays import Floats, Ints

TAKE_MINE, TAKE_ANY, TAKE_THEIRS, GUARD, HOLD = map(int, Intent)
COIN_STREAM, MOVE_STREAM, END_STREAM = range(3)
SALTS = np.array([0x00C01147, 0x004D4F56, 0x00C01175], np.uint64) ^ np.uint64(0x9E3779B97F4A7C15)

# A trace is a table of (kind, tick, seat, cell, colour) under a first row that counts them.
RESTRAINT, CONTESTED, MOVE, PICKUP, SPAWN = range(5)
MOST_TRACE_ROWS_PER_TICK = 7


def _first_try(reducing: int, among: int) -> tuple[int, int]:
    """Return the rank and the step of the first direction `among` these that a cog tries.

    Rule 3b: it tries the `reducing` directions, which shorten its way, and then all four, each in
    the order N, E, S, W. Both arguments are sets of four bits.
    """
    tries = (reducing & among) | among << 4
    return next(((n, STEPS[n % 4]) for n in range(8) if tries >> n & 1), (8, 0))


FIRST_TRY = np.array([[_first_try(r, among) for among in range(16)] for r in range(16)], np.int8)


@inlined
def _trace_event(
    trace: Ints | None, kind: int, tick: int, seat: int, cell: int, colour: int
) -> None:
    """Append one event to the trace, if a trace is being recorded."""
    if trace is not None:  # decided at compile time, so training pays nothing for it
        trace[0, 0] += 1
        for column, value in enumerate((kind, tick, seat, cell, colour)):
            trace[trace[0, 0], column] = value


@inlined
def _random_bits(room: Record, stream: int) -> int:
    """Advance one of the room's xorshift64 random streams, and return its next 30 bits."""
    state = room.streams[stream]
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    state ^= state << np.uint64(17)
    room.streams[stream] = state
    return int(np.int64(state)) & (2**30 - 1)


@inlined
def _place_coin(room: Record, colour: int) -> int:
    """Put a coin on a random cell that has no coin and no cog, and return that cell."""
    free = FLOOR & ~(room.coins[0] | room.coins[1] | 1 << room.cell[0] | 1 << room.cell[1])
    rank = int(np.int64(np.uint32(_random_bits(room, COIN_STREAM)) % np.uint32(count_bits(free))))
    row = 8
    for later_row in (16, 24, 32, 40, 48, 56):
        row = choose(count_bits(free & ((1 << later_row) - 1)) <= rank, later_row, row)
    rank -= count_bits(free & ((1 << row) - 1))
    cell = row + int(NTH_IN_ROW[free >> row & 127, rank & 7])
    room.coins[colour] |= 1 << cell
    room.coin_serial[np.uint64(cell)] = room.coins_placed
    room.coins_placed += 1
    return cell


@inlined
def _nearest(cells: int, origin: int) -> int:
    """Return the bitboard of those `cells` that are nearest to `origin`, itself not one."""
    ties = cells
    for steps in (11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1):
        nearer = cells & WITHIN[np.uint64(origin), steps]
        ties = choose(nearer != 0, nearer, ties)
    return ties


@inlined
def _stealable(room: Record, seat: int, intent: int) -> int:
    """Return the bitboard of the other colour's coins if the intent may steal, or 0 (rule 2)."""
    return choose((intent == TAKE_ANY) | (intent == TAKE_THEIRS), room.coins[1 - seat], 0)


@inlined
def _target(room: Record, seat: int, intent: int) -> int:
    """Return the cell that an intent heads for, or the cog's own if there is none (rule 2)."""
    mine = room.coins[seat]
    stealable = _stealable(room, seat, intent)
    sought = choose((intent == TAKE_THEIRS) & (stealable != 0), stealable, stealable | mine)
    if sought == 0:
        return choose(intent == TAKE_ANY, CENTRE, room.cell[seat])
    ties = _nearest(sought, choose(intent == GUARD, room.cell[1 - seat], room.cell[seat]))
    return lowest_bit(choose(ties & mine != 0, ties & mine, ties))


@inlined
def _directions(cells: int, here: int) -> int:
    """Return the directions in which a step from `here` lands on `cells`, as four bits."""
    neighbours = cells >> (here - 8) & (1 | 1 << 9 | 1 << 16 | 1 << 7)  # N, E, S, W
    return neighbours * (1 << 16 | 1 << 8 | 1 << 2 | 1 << 12) >> 16 & 15  # shifts each into place


@inlined
def _plan_step(
    room: Record, seat: int, intent: int, wake: int, tick: int, trace: Ints | None
) -> tuple[int, int]:
    """Return the step that a cog wants on this tick, or 0, and its next `wake` (rules 1 to 3b).

    `wake` is the first tick on which the cog may want to move.
    """
    if tick < wake:
        return 0, wake
    here = room.cell[seat]
    target = _target(room, seat, intent)
    if target == here:
        return 0, room.spawn_due + 1  # only a new coin can give it somewhere to go
    reducing = TOWARDS[np.uint64(here), np.uint64(target)]
    forbidden = room.coins[1 - seat] ^ _stealable(room, seat, intent)
    legal = _directions(FLOOR & ~(forbidden | 1 << room.cell[1 - seat]), here)
    refused = _directions(forbidden, here)
    if FIRST_TRY[reducing, refused, 0] < FIRST_TRY[reducing, legal, 0]:
        _trace_event(trace, RESTRAINT, tick, seat, here + FIRST_TRY[reducing, refused, 1], 0)
    return int(np.int64(FIRST_TRY[reducing, legal, 1])), wake


@inlined
def _move(room: Record, rules: Record, seat: int, step: int, tick: int, trace: Ints | None) -> int:
    """Move a cog one step, pick up any coin, and return the tick its cooldown ends (rule 3e)."""
    room.cell[seat] += step
    room.facing[seat] = step
    ready: int = tick + rules.step_cooldown_ticks
    room.ready[seat] = ready
    _trace_event(trace, MOVE, tick, seat, room.cell[seat], 0)
    _pick_up(room, seat, tick, trace)
    return ready


@inlined
def _pick_up(room: Record, seat: int, tick: int, trace: Ints | None) -> None:
    """Take the coin on a cog's cell, if any, and count the pickup and theft (rules 4 and 7)."""
    cell = room.cell[seat]
    taken = (room.coins[0] | room.coins[1]) >> cell & 1
    stolen = room.coins[1 - seat] >> cell & 1
    room.coins[0] &= ~(1 << cell)
    room.coins[1] &= ~(1 << cell)
    room.pickups[seat] += taken
    room.thefts[seat] += stolen
    if taken:
        _trace_event(trace, PICKUP, tick, seat, cell, seat ^ stolen)


@inlined
def _reward(rules: Record, pickups: int, stolen_from: int) -> int:
    """Return the points for these pickups, less the penalty for coins lost (rule 5)."""
    return int(rules.pickup_reward * pickups - rules.theft_penalty * stolen_from)


@inlined
def _spawn(room: Record, rules: Record, tick: int, trace: Ints | None) -> None:
    """Add a coin of a random colour unless the room is at its cap, and set the next (rule 6)."""
    room.spawn_due += rules.coin_spawn_interval_ticks
    if count_bits(room.coins[0] | room.coins[1]) < rules.coin_cap:
        colour = _random_bits(room, COIN_STREAM) % 2
        _trace_event(trace, SPAWN, tick, 0, _place_coin(room, colour), colour)


@inlined
def _play_ticks(
    room: Record, rules: Record, intent0: int, intent1: int, trace: Ints | None
) -> None:
    """Play one beat's ticks in a room, skipping those with no cog to move and no coin due."""
    first_tick = room.beats * rules.ticks_per_beat
    end_tick = first_tick + rules.ticks_per_beat
    wake0 = choose(intent0 == HOLD, end_tick, room.ready[0])
    wake1 = choose(intent1 == HOLD, end_tick, room.ready[1])
    tick = max(first_tick, min(wake0, wake1, room.spawn_due))
    while tick < end_tick:
        step0, wake0 = _plan_step(room, 0, intent0, wake0, tick, trace)
        step1, wake1 = _plan_step(room, 1, intent1, wake1, tick, trace)
        # Rule 3d. A swap (3c) cannot arise: 3a keeps each cog off the other's cell.
        if room.cell[0] + step0 == room.cell[1] + step1:
            winner = _random_bits(room, MOVE_STREAM) % 2
            step0, step1 = (0, step1) if winner else (step0, 0)
            _trace_event(trace, CONTESTED, tick, 1 - winner, room.cell[1 - winner], 0)
        if step0:
            wake0 = _move(room, rules, 0, step0, tick, trace)
        if step1:
            wake1 = _move(room, rules, 1, step1, tick, trace)
        if tick == room.spawn_due:
            _spawn(room, rules, tick, trace)
        tick = max(tick + 1, min(wake0, wake1, room.spawn_due))


@inlined
def _end_beat(room: Record, rules: Record) -> None:
    """Count the beat as played, and decide whether the episode ends with it."""
    room.beats += 1
    if room.beats >= rules.max_beats:
        room.reason = BEAT_CAP
    elif room.beats >= rules.min_beats:
        ends = _random_bits(room, END_STREAM) % 1000 < rules.end_chance_permille
        room.reason = choose(ends, RANDOM_END, PLAYING)


@kernel
def play_beat(
    rooms: Records,
    log: Log,
    config: Records,
    intents: NDArray[np.uint8],
    rewards: Floats,
    trace: Ints | None,
) -> int:
    """Play one beat in each room that is not over, and return how many are over afterwards.

    It fills in `rewards`, the log and, unless it is None, the `trace` of events.
    """
    rules = config[0]
    over = 0
    for index in range(len(rooms)):
        room = rooms[index]
        if room.reason == PLAYING and intents[index, 0] != NO_INTENT:
            thefts_before = (room.thefts[0], room.thefts[1])
            pickups_before = (room.pickups[0], room.pickups[1])
            _play_ticks(room, rules, intents[index, 0], intents[index, 1], trace)
            _end_beat(room, rules)
            thefts = (room.thefts[0] - thefts_before[0], room.thefts[1] - thefts_before[1])
            pickups = (room.pickups[0] - pickups_before[0], room.pickups[1] - pickups_before[1])
            row = np.uint64(max(rules.max_beats - room.beats, 0))
            for seat in range(2):
                log[index, seat, row, MY_THEFTS] = thefts[seat]
                log[index, seat, row, THEIR_THEFTS] = thefts[1 - seat]
                log[index, seat, row, MY_PICKUPS] = pickups[seat]
                log[index, seat, row, THEIR_PICKUPS] = pickups[1 - seat]
                log[index, seat, row, MY_INTENT] = intents[index, seat] + 1
                last = room.last_theft_beat[seat]
                room.last_theft_beat[seat] = choose(thefts[seat] > 0, room.beats, last)
                rewards[index, seat] = _reward(rules, pickups[seat], thefts[1 - seat])
        else:
            rewards[index, 0] = rewards[index, 1] = 0
        over += room.reason != PLAYING
    return over


@kernel
def start_episodes(rooms: Records, log: Log, config: Records, which: Ints, seeds: Ints) -> None:
    """Start an episode in each of the rooms `which`, on `seeds` or else on each one's next seed.

    Here the log is (rooms, bytes).
    """
    rules = config[0]
    for entry in range(len(which)):
        index = which[entry]
        room = rooms[index]
        for at in range(log.shape[1]):
            log[index, at] = 0
        room.seed = seeds[entry] if len(seeds) else next_seed(room.seed)
        room.beats = room.coins_placed = 0
        room.reason = PLAYING
        room.spawn_due = rules.coin_spawn_interval_ticks
        for seat in range(2):
            room.cell[seat] = STARTS[seat]
            room.facing[seat] = STEPS[2 - 2 * seat]  # south, north
            room.coins[seat] = room.pickups[seat] = room.thefts[seat] = 0
            room.last_theft_beat[seat] = room.ready[seat] = room.fallbacks[seat] = 0
        for stream in range(3):
            room.streams[stream] = np.uint64(room.seed) ^ SALTS[stream]
        for coin in range(rules.initial_coins):
            _place_coin(room, coin % 2)
