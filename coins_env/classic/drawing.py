"""The first room of a batch of classic games, as text and as an image."""

import numpy as np
from PIL import Image, ImageDraw

from coins_env.classic import rules
from coins_env.classic.batch import BatchEnv
from coins_env.drawing import sprites
from coins_env.drawing.look import THEME
from coins_env.support.arrays import Floats

_NAMES = ("Red", "Blue")
_SYMBOLS = "RBrb"  # for each of red's planes: the two players, and a coin of each colour
_CELL = 80  # pixels
_MARGIN = 16
_HEADER = 64
_SHARED_SHIFT = 15  # how far from the middle two players on one cell are drawn
_SOUTH = 2  # the way that a sprite's eyes point


def _red_planes(batch: BatchEnv) -> Floats:
    """Return what red sees in the first room, as (plane, row, column)."""
    red: Floats = batch.observe()[0, 0]
    return red.reshape(rules.PLANES, batch.size, batch.size)


def text(batch: BatchEnv) -> str:
    """Return the board in plain ASCII. R and B are the players, and r or b is the coin."""
    planes = _red_planes(batch)
    red, blue = batch.outcomes().scores[0]
    edge = "+" + "---" * batch.size + "+"
    lines = [f"Step {batch.steps} of {rules.STEPS}: red {red}, blue {blue}", edge]
    for row in planes.transpose(1, 2, 0):
        cells = ("".join(_SYMBOLS[plane] for plane in np.flatnonzero(cell)) for cell in row)
        lines.append("|" + "".join(f"{cell or '.':^3}" for cell in cells) + "|")
    return "\n".join([*lines, edge])


def picture(batch: BatchEnv) -> Image.Image:
    """Return an image of the board, under the step's number and the scores."""
    width = batch.size * _CELL + 2 * _MARGIN
    image = Image.new("RGB", (width, _HEADER + width - _MARGIN), THEME["night"])

    def paste(sprite: Image.Image, x: int, y: int) -> None:
        """Paste a sprite with its middle at x, y."""
        image.paste(sprite, (x - sprite.width // 2, y - sprite.height // 2), sprite)

    pen = ImageDraw.Draw(image)
    for row, column in np.ndindex(batch.size, batch.size):
        x, y = _middle(row, column)
        half = _CELL // 2 - 2
        pen.rounded_rectangle((x - half, y - half, x + half, y + half), 6, THEME["tile"])
    red, blue, (plane, *coin) = np.argwhere(_red_planes(batch)).tolist()
    paste(sprites.coin(plane - rules.MY_COIN), *_middle(*coin))
    shift = _SHARED_SHIFT if red[1:] == blue[1:] else 0
    scores = batch.outcomes().scores[0]
    for seat, (_, row, column) in enumerate((red, blue)):
        side = 2 * seat - 1
        x, y = _middle(row, column)
        paste(sprites.cog(seat, _SOUTH), x + side * shift, y + side * shift)
        score = sprites.label(f"{_NAMES[seat]} {scores[seat]}", 20, f"light{seat}", bold=True)
        paste(score, width // 2 + side * width // 4, 44)
    paste(sprites.label(f"Step {batch.steps} of {rules.STEPS}", 14, "quiet"), width // 2, 18)
    return image


def _middle(row: int, column: int) -> tuple[int, int]:
    """Return the x and y of the pixel in the middle of a cell."""
    return _MARGIN + column * _CELL + _CELL // 2, _HEADER + row * _CELL + _CELL // 2
