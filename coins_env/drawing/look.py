"""The colours, outlines and words that the images and the page share.

Copper is round and Cobalt is a diamond, cog and coin alike, so that colour is never the only clue.
"""

from math import cos, radians, sin
from typing import TypeAlias

from coins_env.arena import COLOURS, PAINT

Outline: TypeAlias = list[tuple[float, float]]  # in cells, around the middle of a cell

THEME = {
    "night": "#11151d",
    "panel": "#1a202b",
    "wall": "#323c4f",
    "floor": "#202835",
    "tile": "#242d3c",
    "ink": "#f2efe8",
    "quiet": "#9ca8bb",
    "theft": "#ffc94d",
    "truce": "#7fdcaa",
    "costly": "#f59be3",
    "paint0": PAINT[0],
    "paint1": PAINT[1],
    "light0": "#ff9a80",  # a seat's colour, light enough for text on the dark ground
    "light1": "#8dbfff",
}

DOINGS = [  # by seat
    {
        "take_mine": f"takes only {mine}",
        "take_any": "takes any coin",
        "take_theirs": f"hunts {theirs} coins",
        "guard": "guards its coins",
        "hold": "stands still",
    }
    for mine, theirs in (COLOURS, COLOURS[::-1])
]
ENDINGS = {
    "random_end": "The random end came",
    "beat_cap": "The last beat was played",
    "deadline": "Time ran out",
    "forfeit": "Forfeit: nobody came",
}

GLIDE_TICKS = 4  # the longest that a step is drawn out for
SIGN_TICKS = 14  # how long the sign of a theft or refusal stays up; a pickup's stays half as long


def rotated(outline: Outline, degrees: float, scale: float = 1) -> Outline:
    """Return an outline rotated about the middle of its cell, and scaled."""
    cosine = scale * cos(radians(degrees))
    sine = scale * sin(radians(degrees))
    return [(round(x * cosine - y * sine, 3), round(x * sine + y * cosine, 3)) for x, y in outline]


def _repeated_around(part: Outline, times: int, start: float = 0) -> Outline:
    """Return the outline made of `times` copies of `part`, evenly rotated around the middle."""
    return [point for n in range(times) for point in rotated(part, start + 360 * n / times)]


COINS = (_repeated_around([(0, -0.23)], 36), _repeated_around([(0, -0.29)], 4))
FACES = (rotated(COINS[0], 0, 1.08), rotated(COINS[1], 0, 1.08))
_NOTCHED_SIDE = [
    *[(-0.35, -0.35), (-0.19, -0.35), (-0.17, -0.28), (-0.09, -0.28), (-0.07, -0.35)],
    *[(0.07, -0.35), (0.09, -0.28), (0.17, -0.28), (0.19, -0.35)],
]
COGS = (
    _repeated_around([(-0.105, -0.335), (-0.07, -0.46), (0.07, -0.46), (0.105, -0.335)], 8),
    _repeated_around(_NOTCHED_SIDE, 4, start=45),
)
