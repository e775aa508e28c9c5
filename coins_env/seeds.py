"""Episode seeds: checking them, drawing them, and hashing one into the next."""

import secrets
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_env.kernels.jit import inlined, kernel
from coins_env.support.arrays import Ints
from coins_env.support.errors import CoinsError, check_int

MAX_SEED = 2**63 - 1
_SEED_BITS = 53  # of a seed that follows from another: as many as JavaScript keeps
_NO_LIST = (str, bytes, Mapping)


def check_seed(seed: object, count: int = 1) -> int:
    """Return `seed` as an int, if it and the `count - 1` numbers after it are valid seeds."""
    return check_int("The seed", seed, 0, MAX_SEED - (count - 1))


def fresh_seed() -> int:
    """Return a seed from the system's entropy, small enough for JavaScript's numbers."""
    return secrets.randbits(52)


def seed_range(first: object, count: int) -> Ints:
    """Return `count` consecutive seeds, starting at `first`."""
    return check_seed(first, count) + np.arange(count, dtype=np.int64)


def check_seeds(seeds: Iterable[Any], most: int) -> Ints:
    """Return a list or range of seeds as a new array, if it has from 1 to `most` valid ones."""
    single = np.ndim(seeds) == 0 if isinstance(seeds, np.ndarray) else isinstance(seeds, _NO_LIST)
    if single or not isinstance(seeds, Iterable):
        raise CoinsError("Seeds come in a list or a range, such as range(100).")
    listed = seeds if isinstance(seeds, range | np.ndarray) else list(islice(seeds, most + 1))
    if not 1 <= len(listed[: most + 1]) <= most:
        raise CoinsError(f"There must be from 1 to {most:,} seeds.")
    if isinstance(listed, np.ndarray) and listed.ndim == 1 and listed.dtype.kind in "iu":
        check_seed(listed.min())
        check_seed(listed.max())
    else:
        listed = [check_seed(seed) for seed in listed]
    return np.array(listed, np.int64)


def seeds_for(seed: Any, count: int, *, repeat: bool = False) -> Ints:
    """Return a seed for each of `count` rooms, given a list of that many or a single seed.

    A single seed is counted up from or, with `repeat`, given to every room.
    """
    if not isinstance(seed, list | tuple | range) and np.ndim(seed) == 0:
        return seed_range(seed, 1).repeat(count) if repeat else seed_range(seed, count)
    if len(seed[: count + 1]) != count:
        raise CoinsError(f"A list of seeds needs one for each room: {count}.")
    return check_seeds(seed, count)


@inlined
def _splitmix64(value: np.uint64) -> np.uint64:
    """Return the SplitMix64 hash of a 64-bit number."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return value ^ value >> np.uint64(31)


@inlined
def next_seed(seed: int) -> int:
    """Return the seed of the episode after this one. It is `next_seeds` for use in a kernel."""
    return int(np.int64(_splitmix64(np.uint64(seed)) >> np.uint64(64 - _SEED_BITS)))


@kernel
def _hash_each(values: Ints, keep_bits: int) -> None:
    """Replace each value, in place, by the top `keep_bits` bits of its hash."""
    for index in range(len(values)):
        values[index] = _splitmix64(np.uint64(values[index])) >> np.uint64(64 - keep_bits)


def next_seeds(seeds: Ints) -> Ints:
    """Return the seed of the episode after each of these: the top 53 bits of its hash."""
    following = np.array(seeds, np.int64)
    _hash_each(following, _SEED_BITS)
    return following


def fork_seeds(seeds: Ints, copies: int) -> Ints:
    """Return `copies` new seeds for each of `seeds`, in one flat array.

    They are hashed, so that no ordinary game shares them.
    """
    return next_seeds((next_seeds(seeds)[:, None] + np.arange(1, copies + 1)).ravel())


def luck_of(seeds: Ints, seats: Ints, beats: Ints) -> NDArray[np.float64]:
    """Return `view.luck` for each seed, seat and beat: a pseudo-random number in [0, 1).

    It has 24 bits, which are too few to give a seed away.
    """
    mixed = np.array(seeds, np.int64)
    _hash_each(mixed, 64)
    mixed ^= 2 * beats + seats
    _hash_each(mixed, 24)
    return mixed / 2**24
