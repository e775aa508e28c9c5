"""Rooms as they are stored: nothing in here depends on how the engine lays out its memory."""

from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from coins_env.support.arrays import Floats, Ints


class SavedRooms(TypedDict):
    """The stored state of a batch of rooms. With their config, it is enough to resume them."""

    seeds: Ints  # (rooms,)
    intents: NDArray[np.int8]  # (rooms, 2, max_beats), as in Outcomes
    notes: dict[tuple[int, int], str]  # by room and seat
    memory: dict[int, Floats]  # by its size: (rooms, 2, size)
    talk: NotRequired[dict[tuple[int, int], list[tuple[int, str, str]]]]  # if anything was said


def from_checkpoint_v1(
    records: NDArray[np.uint8], log: NDArray[np.uint8], notes: dict[tuple[int, int], str]
) -> SavedRooms:
    """Return SavedRooms from the raw engine memory in a `coins.checkpoint.v1` file.

    A room then had 424 bytes, with its seed at 136. Its log had the newest beat first, 24 rows of
    padding last, and each intent plus one in the fifth column.
    """
    seeds = records.reshape(-1, 424)[:, 136:144].copy().view("<i8")[:, 0]
    intents = log[:, :, -25::-1, 4].astype(np.int8) - 1
    return {"seeds": seeds, "intents": intents, "notes": notes, "memory": {}}
