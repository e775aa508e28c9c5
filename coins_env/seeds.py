"""Episode seeds: checking them, drawing them, and hashing one into the next."""

import secrets

import numpy as np
from numpy.typing import NDArray

from coins_env.engine.jit import inlined, kernel
from coins_env.support.arrays import Ints
from coins_env.support.errors import whole

MAX_SEED = 2**63 - 1


def check_seed(seed: object, count: int = 1) -> int:
    """`seed` as an int, with room for `count` consecutive seeds from it."""
    return whole("The seed", seed, 0, MAX_SEED - (count - 1))


def fresh_seed() -> int:
    """A seed from the system's entropy, small enough to survive JavaScript's numbers."""
    return secrets.randbits(52)


def seed_range(first: object, count: int) -> Ints:
    return check_seed(first, count) + np.arange(count, dtype=np.int64)


@inlined
def _splitmix64(value: np.uint64) -> np.uint64:
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return value ^ value >> np.uint64(31)


@kernel
def _hash_each(values: Ints, keep_bits: int) -> None:
    """Replace each value by the top bits of its hash."""
    for index in range(len(values)):
        values[index] = _splitmix64(np.uint64(values[index])) >> np.uint64(64 - keep_bits)


def next_seeds(seeds: Ints) -> Ints:
    """The seed of the episode after each of these: the top 53 bits of its SplitMix64 hash."""
    following = np.array(seeds, np.int64)
    _hash_each(following, 53)
    return following


def luck_of(seeds: Ints, seats: Ints, beats: Ints) -> NDArray[np.float64]:
    """A number in [0, 1) for each decision. It has 24 bits: too few to give a seed away."""
    mixed = np.array(seeds, np.int64)
    _hash_each(mixed, 64)
    mixed ^= 2 * beats + seats
    _hash_each(mixed, 24)
    return mixed / 2**24
