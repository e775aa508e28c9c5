"""The small pictures that an image is pasted together from. Each is drawn large, once."""

from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from coins_env.arena import SIDE
from coins_env.drawing.look import COGS, COINS, FACES, THEME, Outline, rotated
from coins_env.support.text import printable

CELL = 50  # pixels
WALL = 8
_FINE = 4  # drawn this many times too large and then reduced, for smooth edges


class _Tile:
    """A transparent square one cell wide, drawn on in cells from its middle."""

    def __init__(self) -> None:
        self._image = Image.new("RGBA", (CELL * _FINE, CELL * _FINE))
        self._pen = ImageDraw.Draw(self._image)

    def fill(self, outline: Outline, colour: str, x: float = 0, y: float = 0) -> None:
        """Fill an outline with a theme colour, shifted by x and y cells."""
        side = self._image.width
        points = [((x + dx + 0.5) * side, (y + dy + 0.5) * side) for dx, dy in outline]
        self._pen.polygon(points, THEME[colour])

    def finish(self) -> Image.Image:
        """Return the tile reduced to its final size."""
        return self._image.reduce(_FINE)


@cache
def cog(seat: int, facing: int, degrees: int = 0) -> Image.Image:
    """Return the sprite of a cog with its teeth turned by `degrees` and its eyes to `facing`."""
    tile = _Tile()
    tile.fill(rotated(COGS[seat], degrees), f"paint{seat}")
    tile.fill(FACES[seat], "ink")
    [(x, y)] = rotated([(0, -0.06)], 90 * facing)
    for side in (-0.08, 0.08):
        tile.fill([(dx * 0.18, dy * 0.28) for dx, dy in COINS[0]], "night", x + side, y)
    return tile.finish()


@cache
def coin(colour: int) -> Image.Image:
    """Return the sprite of a coin of this colour."""
    tile = _Tile()
    tile.fill(COINS[colour], "night", y=0.05)
    for scale, shade in ((1, "light"), (0.8, "paint"), (0.3, "light")):
        tile.fill(rotated(COINS[colour], 0, scale), f"{shade}{colour}")
    return tile.finish()


@cache
def refusal() -> Image.Image:
    """Return the sprite of the barred ring that marks a coin that a cog will not take."""
    tile = _Tile()
    ring = [*COINS[0], COINS[0][0]]
    tile.fill([*rotated(ring, 0, 1.75), *rotated(ring, 0, 1.53)[::-1]], "ink")
    tile.fill(rotated([(-0.37, -0.025), (0.37, -0.025), (0.37, 0.025), (-0.37, 0.025)], 45), "ink")
    return tile.finish()


@cache
def room() -> Image.Image:
    """Return the image of the empty room: its floor and walls."""
    cell = CELL * _FINE
    wall = WALL * _FINE
    side = SIDE * cell + 2 * wall
    image = Image.new("RGBA", (side, side))
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((0, 0, side - 1, side - 1), 1.5 * wall, THEME["wall"])
    for index in range(SIDE * SIDE):
        x, y = (wall + cell * n for n in divmod(index, SIDE))
        pen.rectangle((x, y, x + cell - 1, y + cell - 1), THEME["floor" if index % 2 else "tile"])
    return image.reduce(_FINE)


@lru_cache(maxsize=512)
def label(text: str, size: int, colour: str, *, bold: bool = False, badge: str = "") -> Image.Image:
    """Return the sprite of a line of text, on a rounded badge if `badge` names a colour."""
    font = _font(size * _FINE)
    text = printable(text)
    width = int(font.getlength(text)) + _FINE * (size if badge else 4)
    image = Image.new("RGBA", (width, int(1.5 * size) * _FINE))
    pen = ImageDraw.Draw(image)
    if badge:
        pen.rounded_rectangle((0, 0, width - 1, image.height - 1), size * _FINE // 2, THEME[badge])
    weight = size * _FINE // 36 if bold else 0  # Pillow bundles no bold face
    pen.text((width / 2, image.height / 2), text, THEME[colour], font, "mm", stroke_width=weight)
    return image.reduce(_FINE)


@lru_cache(maxsize=64)
def wrap(text: str, size: int, width: int, max_lines: int) -> tuple[str, ...]:
    """Return `text` in up to `max_lines` lines of `width` pixels, ending in dots if it is cut."""
    lines: list[str] = []
    rest = printable(text[:200]).strip()
    while rest and len(lines) < max_lines:
        fits = max(n for n in range(len(rest) + 1) if _font(size).getlength(rest[:n]) <= width)
        if fits < len(rest) and len(lines) < max_lines - 1 and " " in rest[: fits + 1]:
            fits = rest.rindex(" ", 0, fits + 1)
        lines.append(rest[:fits])
        rest = rest[fits:].lstrip()
    return (*lines[:-1], lines[-1][:-2] + "...") if rest else tuple(lines)


@lru_cache(maxsize=16)
def fit_name(name: str, width: int) -> tuple[tuple[str, ...], int]:
    """Return the one or two lines, and the font size, that fit a name into `width` pixels.

    A name that is too long loses its middle, as names often differ at the end.
    """
    name = printable(name)
    if _font(15).getlength(name) <= width:
        return (name,), 15
    fits = [n for n in range(1, 80) if _font(12).getlength(name[:n]) <= width]
    head = name[: fits[-1]]
    rest = name[fits[-1] :]
    if _font(12).getlength(rest) > width:
        tails = ("..." + rest[-length:] for length in range(80, 0, -1))
        rest = next(tail for tail in tails if _font(12).getlength(tail) <= width)
    return (head, rest), 12


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return Pillow's bundled font at this size."""
    return ImageFont.load_default(size)
