"""The results of many games, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coins_env.support.arrays import Ints
from coins_env.support.errors import CoinsError


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The results of games, as arrays with a row for each. A second axis is the seat."""

    seeds: Ints  # (games,)
    beats: Ints  # (games,)
    reasons: NDArray[np.object_]  # (games,) why it ended, as text; "" if it has not
    scores: Ints  # (games, 2)
    pickups: Ints  # (games, 2), thefts included
    thefts: Ints  # (games, 2)
    truces: Ints  # (games, 2)
    fallbacks: Ints  # (games, 2) decisions that a script made in place of a model
    intents: NDArray[np.int8]  # (games, 2, max_beats); -1 after the last beat
    beat_thefts: NDArray[np.uint8]  # (games, 2, max_beats)

    def __len__(self) -> int:
        return len(self.seeds)

    def select(self, rows: NDArray[Any] | slice) -> Self:
        """Return a copy of the games that a mask, a slice or an array of indexes picks."""
        picked = np.arange(len(self))[rows].ravel()  # so that a slice gives a copy too
        return type(self)(*(column[picked] for column in self._columns()))

    def swapped(self) -> Self:
        """Return the same games with the two seats exchanged."""
        columns = (column[:, ::-1] if column.ndim > 1 else column for column in self._columns())
        return type(self)(*(column.copy() for column in columns))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the games of all the `parts`, one after another."""
        if len({part.intents.shape[2] for part in parts}) != 1:
            raise CoinsError("join takes one or more Outcomes, all with the same max_beats.")
        by_column = zip(*(part._columns() for part in parts), strict=True)
        return cls(*map(np.concatenate, by_column))

    def _columns(self) -> list[NDArray[Any]]:
        """Return the array of each field, in the order in which they are declared."""
        return [getattr(self, column.name) for column in fields(self)]
