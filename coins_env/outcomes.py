"""How games went, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coins_env.support.arrays import Ints
from coins_env.support.errors import CoinsError


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Arrays with a row for each game. Where there is a second axis, it is the seat."""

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
        """The games that a mask, a slice or an array of indexes picks."""
        picked = np.arange(len(self))[rows].ravel()  # so that a slice gives a copy too
        return type(self)(*(column[picked] for column in self._columns()))

    def swapped(self) -> Self:
        """The same games with seat 1 in the first place."""
        return type(self)(*((c[:, ::-1] if c.ndim > 1 else c).copy() for c in self._columns()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The games of all these, one after another."""
        if len({part.intents.shape[2] for part in parts}) != 1:
            raise CoinsError("join takes one or more Outcomes, all with the same max_beats.")
        return cls(*map(np.concatenate, zip(*(part._columns() for part in parts), strict=True)))

    def _columns(self) -> list[NDArray[Any]]:
        return [getattr(self, column.name) for column in fields(self)]
