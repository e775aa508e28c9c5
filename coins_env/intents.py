"""The five intents, and the checks that a caller's actions pass before the engine plays them."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.kernels.jit import kernel
from coins_env.support.errors import CoinsError, check_int, one_of


class Intent(IntEnum):
    """What a cog does for a whole beat. The value is the action number."""

    TAKE_MINE = 0
    TAKE_ANY = 1
    TAKE_THEIRS = 2
    GUARD = 3
    HOLD = 4


INTENT_NAMES = tuple(intent.name.lower() for intent in Intent)
_COMMON_TYPES = frozenset({int, np.int64, Intent})


def intent_named(name: object) -> Intent:
    """Return the intent with this name, in any letter case."""
    return Intent(INTENT_NAMES.index(one_of("intent", name, INTENT_NAMES)))


def check_action(action: Any, who: str) -> int:
    """Return one action as a plain int, or raise CoinsError that names `who` gave it."""
    if type(action) in _COMMON_TYPES and 0 <= (number := int(action)) < 5:
        return number
    if isinstance(action, str):
        raise CoinsError(
            f"An action is a number, not a name: use Intent.{intent_named(action).name}."
        )
    return check_int(f"The action of {who}", action, 0, len(Intent) - 1)


def check_actions(actions: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Return actions of this shape as a new uint8 array, or raise CoinsError if any is illegal."""
    try:
        array = np.asarray(actions)
    except ValueError:
        raise CoinsError(f"Actions must be integers of shape {shape}, not ragged rows.") from None
    if array.dtype.kind not in "iu" or array.shape != shape:
        raise CoinsError(
            f"Actions must be integers of shape {shape}, not {array.dtype} of shape {array.shape}."
        )
    checked = np.empty(shape, np.uint8)
    if not _copy_and_check(array.astype(np.int64, copy=False).ravel(), checked.ravel()):
        first_illegal = array[(array < 0) | (array > 4)][0].item()
        check_int("An action", first_illegal, 0, len(Intent) - 1)  # raises
    return checked


@kernel
def _copy_and_check(actions: NDArray[np.int64], checked: NDArray[np.uint8]) -> bool:
    """Copy `actions` into `checked`, and return whether all of them are legal.

    This takes one pass, where NumPy would take three.
    """
    highest = np.uint64(0)  # a negative action counts as a huge one
    for index in range(len(actions)):
        highest = max(highest, np.uint64(actions[index]))
        checked[index] = actions[index]
    return bool(highest <= 4)
