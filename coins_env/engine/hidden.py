"""Remove from rooms the facts that a seat may not see, and sample them afresh for a fork."""

import numpy as np
from numpy.typing import NDArray

from coins_env.config import Config
from coins_env.engine.rules import SALTS
from coins_env.intents import Intent
from coins_env.kernels.board import CENTRE, STEPS, coordinates
from coins_env.kernels.intrinsics import lowest_bit
from coins_env.kernels.jit import kernel
from coins_env.kernels.layout import MY_INTENT, THEIR_THEFTS, Log, Records, blank_rooms
from coins_env.seeds import luck_of
from coins_env.support.arrays import Ints

_BY_SEAT = ("coins", "cell", "pickups", "thefts", "last_theft_beat", "facing")
_MIRRORED = [1, 0, 3, 2, 4]  # a log's entries as the other seat has them


def conceal(
    records: Records, log: Log, which: Ints, seats: Ints, config: Config
) -> tuple[Records, Log]:
    """Return the records and log of the rooms `which`, with only what each of `seats` may see.

    The seats are exchanged where needed, so that the seeing one is seat 0. All else is zero.
    """
    visible, visible_log = blank_rooms(len(which), config)
    shape = (-1, 2, log.shape[2] * log.shape[3])
    _copy_visible(records, log.reshape(shape), which, seats, visible, visible_log.reshape(shape))
    return visible, visible_log


@kernel
def _copy_visible(
    rooms: Records, log: Log, which: Ints, seats: Ints, visible: Records, visible_log: Log
) -> None:
    """Copy what each seat may see of its room into the zeroed `visible` and `visible_log`."""
    for entry in range(len(which)):
        index = which[entry]
        seat = seats[entry]
        room = rooms[index]
        view = visible[entry]
        for side in range(2):
            view.coins[side] = room.coins[seat ^ side]
            view.cell[side] = room.cell[seat ^ side]
            view.pickups[side] = room.pickups[seat ^ side]
            view.thefts[side] = room.thefts[seat ^ side]
            view.last_theft_beat[side] = room.last_theft_beat[seat ^ side]
        view.beats = room.beats
        view.reason = room.reason
        view.facing[0] = room.facing[seat]
        for at in range(log.shape[2]):
            visible_log[entry, 0, at] = log[index, seat, at]
        coins = room.coins[0] | room.coins[1]
        while coins:
            view.coin_serial[lowest_bit(coins)] = room.coin_serial[lowest_bit(coins)]
            coins &= coins - 1


def fill_in_hidden(
    visible: Records, visible_log: Log, seats: Ints, config: Config
) -> tuple[Records, Log]:
    """Return whole rooms that `conceal` would turn into these, guessing the hidden facts.

    They still need random streams and cooldowns.

    The other cog is taken to have played take_any in the beats in which it stole, else take_mine.
    """
    records = visible.copy()
    log = visible_log.copy()
    records["facing"][:, 1] = STEPS[0]
    log[:, 1] = log[:, 0][..., _MIRRORED]
    guess = np.where(log[:, 0, :, THEIR_THEFTS] > 0, Intent.TAKE_ANY, Intent.TAKE_MINE)
    log[:, 1, :, MY_INTENT] = (guess + 1) * (log[:, 0, :, MY_INTENT] > 0)
    in_seat_1 = seats == 1
    log[in_seat_1] = log[in_seat_1, ::-1]
    for name in _BY_SEAT:
        records[name][in_seat_1] = records[name][in_seat_1, ::-1]
    tick = records["beats"] * config.ticks_per_beat
    interval = config.coin_spawn_interval_ticks
    records["spawn_due"] = np.maximum(-(-tick // interval), 1) * interval
    records["coins_placed"] = records["coin_serial"].max(axis=1) + 1
    return records, log


def reseed(records: Records, seeds: Ints) -> None:
    """Replace the rooms' seeds and random streams, in place, by those of `seeds`."""
    records["seed"] = seeds
    records["streams"] = seeds.astype(np.uint64)[:, None] ^ SALTS


def cooldown_odds(records: Records, log: Log, config: Config) -> NDArray[np.float64]:
    """Return the probability of each remaining cooldown: (rooms, 2 cogs, ticks left).

    A seat cannot see the cooldowns, and they decide races for a coin.

    A cog with nowhere to go has none. One on the move keeps the rhythm in which it set off, at the
    opening or on the tick after a coin woke it, but falls a tick behind with each flip that it
    loses. If it set off from its start or the centre, its cell also tells whether it has taken an
    odd number of steps. The constants are fitted to games between the baselines.
    """
    cooldown = config.step_cooldown_ticks
    interval = config.coin_spawn_interval_ticks
    beats = records["beats"][:, None, None]
    left = np.arange(cooldown)
    now = beats * config.ticks_per_beat
    cell = records["cell"][..., None]
    latest = log[np.arange(len(log)), :, config.max_beats - records["beats"], MY_INTENT, None]
    stole_lately = records["last_theft_beat"][..., None] > np.maximum(beats - 5, 0)
    takes_any = stole_lately | (latest == Intent.TAKE_ANY + 1)
    has_coin = records["coins"][..., None] != 0
    moving = has_coin | takes_any & (has_coin[:, ::-1] | (cell != CENTRE))

    spawns = np.maximum(now - 2, 0) // interval
    from_even_cell = now + left - cooldown * (np.add(*coordinates(cell)) % 2)
    behind_opening = from_even_cell % (2 * cooldown)
    behind_waking = (from_even_cell - spawns * interval - 1) % (cooldown * (1 + takes_any))
    loses_flip = np.where(takes_any, 0.35, 0.05)
    has_rested = (spawns / np.where(takes_any, 7, 4)) ** 2
    odds = loses_flip**behind_opening + has_rested * loses_flip**behind_waking + 0.01 / cooldown
    odds /= odds.sum(axis=2, keepdims=True)
    return np.asarray(np.where(moving & (now > 0), odds, left == 0), np.float64)


def draw_cooldowns(
    records: Records, which: Ints, odds: NDArray[np.float64], config: Config
) -> None:
    """Set the cooldowns in forks of the rooms `which`, drawn from those rooms' `odds`."""
    seeds = records["seed"]
    bounds = odds.cumsum(axis=2)[..., :-1]
    for seat in (0, 1):
        luck = luck_of(seeds, np.full(len(seeds), seat), np.full(len(seeds), -1))
        left = (bounds[which, seat] <= luck[:, None]).sum(axis=1)
        records["ready"][:, seat] = records["beats"] * config.ticks_per_beat + left
