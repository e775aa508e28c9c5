"""The room's geometry. A set of cells is a bitboard: an int64 with one bit per cell.

  x  1  2  3  4  5  6  7
y 1  8  9 10 11 12 13 14      Cells count by y and then x, so a set's lowest bit wins
  2 16 17 18 19 20 21 22      every tie. The unused row above and column to the right
  3 24 25 26 27 28 29 30      stand for the walls: a step off the floor lands on a bit
  4 32 33 34 35 36 37 38      that is never set. The sign bit is not a cell.
  5 40 41 42 43 44 45 46
  6 48 49 50 51 52 53 54
  7 56 57 58 59 60 61 62
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from coins_env.arena import SIDE

Cells = TypeVar("Cells", int, NDArray[np.int64])


def cell_at(x: int, y: int) -> int:
    """Return the number of the cell at x, y, which is its bit in a bitboard."""
    return 8 * y + x - 1


def coordinates(cell: Cells) -> tuple[Cells, Cells]:
    """Return the x and y of a cell number, or of an array of them."""
    return cell % 8 + 1, cell // 8


FLOOR = sum(1 << cell_at(x + 1, y + 1) for x in range(SIDE) for y in range(SIDE))
CENTRE = cell_at(4, 4)
STARTS = (cell_at(1, 1), cell_at(SIDE, SIDE))
STEPS = (-8, 1, 8, -1)  # what a step in each direction adds to a cell

_X, _Y = coordinates(np.arange(64))
_EAST, _SOUTH = _X - _X[:, None], _Y - _Y[:, None]  # [from, to]
_DISTANCE = abs(_EAST) + abs(_SOUTH)
_BITS = (1 << np.arange(64)) & FLOOR

# [cell, steps]: the cells at most that many steps away. `overlaps` needs 16 columns.
WITHIN = (_DISTANCE[:, None] <= np.arange(16)[:, None]) @ _BITS
# [cell, target]: the directions that shorten the way, as a set of four bits.
TOWARDS = ((_SOUTH < 0) + 2 * (_EAST > 0) + 4 * (_SOUTH > 0) + 8 * (_EAST < 0)).astype(np.uint8)
# [a row's seven bits, n]: the column of its nth set bit.
NTH_IN_ROW = np.argsort(~np.arange(128)[:, None] >> np.arange(8) & 1, kind="stable").astype(
    np.uint8
)
