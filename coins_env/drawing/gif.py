"""A replay as an animated GIF."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from PIL import Image, ImageColor

from coins_env.arena import ALIASES, FPS
from coins_env.config import Config
from coins_env.drawing.look import THEME
from coins_env.drawing.picture import HEIGHT, WIDTH, Painter
from coins_env.support import files
from coins_env.support.errors import CoinsError

MAX_TICKS = 1200  # Pillow holds every frame in memory until it writes the file
END_CARD_MS = 2500
_SAMPLES = 12  # the pictures that the palette is chosen from


def check_length(replay: Mapping[str, Any]) -> None:
    """Raise CoinsError if a replay has more ticks than a GIF may hold."""
    ticks = len(replay["frames"])
    if ticks > MAX_TICKS:
        raise CoinsError(
            f"A GIF holds at most {MAX_TICKS:,} ticks, and this game has {ticks:,}. "
            "Write a page instead, with --out FILE.html."
        )


def write_gif(replay: Mapping[str, Any], path: files.AnyPath) -> None:
    """Write a looping GIF that plays at the game's own pace and rests on the end card."""
    ticks = len(replay["frames"])
    config = Config.from_json(replay["config"])
    # After a forfeit, the names are those of stand-ins that never played.
    names = ALIASES if replay["results"]["reason"] == "forfeit" else replay["policyNames"]
    painter = Painter(config, replay["frames"], replay["events"], names)
    # Delays are in hundredths of a second. Rounding the times, not the delays, keeps the pace.
    times = [10 * round(100 * tick / FPS) for tick in range(ticks)]
    delays = [after - before for before, after in pairwise(times)]
    images = _in_one_palette(painter, ticks)
    with files.replacing(path) as draft:
        next(images).save(
            draft,
            "GIF",
            save_all=True,
            append_images=images,
            duration=[*delays, END_CARD_MS] if delays else END_CARD_MS,
            loop=0,
        )


def _in_one_palette(painter: Painter, ticks: int) -> Iterator[Image.Image]:
    """Yield the image of each tick, reduced to one palette that all of them share.

    With one palette and no dithering, still pixels stay equal and only changes are stored.
    """
    sheet = Image.new("RGB", (WIDTH, HEIGHT * _SAMPLES))
    for row in range(_SAMPLES):
        sheet.paste(painter.paint(row * (ticks - 1) // (_SAMPLES - 1)), (0, row * HEIGHT))
    # The theme's own colours, then blends for edges. One index is left to mean "unchanged".
    palette = sheet.quantize(255 - len(THEME), Image.Quantize.MAXCOVERAGE)
    exact = [level for colour in THEME.values() for level in ImageColor.getrgb(colour)]
    palette.putpalette(exact + (palette.getpalette() or []))
    for tick in range(ticks):
        image = painter.paint(tick, settled=tick == ticks - 1)
        yield image.quantize(palette=palette, dither=Image.Dither.NONE)
