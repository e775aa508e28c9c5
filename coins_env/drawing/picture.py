"""A tick of a game as an image: the room between the seats' cards, over a strip of thefts."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from PIL import Image, ImageDraw

from coins_env.arena import ALIASES, COLOURS, SIDE
from coins_env.config import Config
from coins_env.drawing import sprites
from coins_env.drawing.look import DOINGS, ENDINGS, GLIDE_TICKS, SIGN_TICKS, THEME
from coins_env.drawing.sprites import CELL, WALL, label
from coins_env.kernels.board import STARTS, coordinates

WIDTH = 768
HEIGHT = 464
_GAP = 14
_ROOM = SIDE * CELL + 2 * WALL
_CARD = (WIDTH - _ROOM) // 2 - 2 * _GAP
_CARD_MIDDLES = (_GAP + _CARD // 2, WIDTH - _GAP - _CARD // 2)
_STRIP_LEFT = (WIDTH - _ROOM) // 2
_STRIP_AXIS = (_ROOM + _GAP + HEIGHT) // 2
_STRIP_BEATS = 24  # the most that it shows: the latest
_BAR = 30  # pixels


class Painter:
    """Paints any tick of a game from its frames and events, looking only at that tick's past."""

    def __init__(
        self,
        config: Config,
        frames: Sequence[dict[str, Any]],
        events: Sequence[dict[str, Any]],
        names: Sequence[str],
    ) -> None:
        self._config = config
        self._frames = frames
        self._events = events
        self._names = names
        self._glide = min(config.step_cooldown_ticks, GLIDE_TICKS)

    def paint(self, tick: int, settled: bool = False) -> Image.Image:
        """Return the image of the game after `tick`. Cogs are in mid-step, unless `settled`."""
        image = _backdrop().copy()
        self._paint_room(image, tick, 1 if settled else self._glide)
        for seat in (0, 1):
            self._paint_card(image, tick, seat)
        self._paint_theft_chart(image, tick)
        for end in self._events_between(tick, tick, "end"):
            _paint_end_card(image, end)
        return image

    def _events_between(self, first: int, last: int, *kinds: str) -> list[dict[str, Any]]:
        """Return the events of these kinds from tick `first` to tick `last`, inclusive."""
        start = bisect_left(self._events, first, key=itemgetter("t"))
        stop = bisect_right(self._events, last, key=itemgetter("t"))
        return [event for event in self._events[start:stop] if event["k"] in kinds]

    def _latest_event(self, seat: int, kind: str, tick: int, span: int) -> dict[str, Any] | None:
        """Return a seat's last event of this kind in the `span` ticks up to `tick`, or None."""
        events = reversed(self._events_between(tick - span + 1, tick, kind))
        return next((event for event in events if event["seat"] == seat), None)

    def _paint_room(self, image: Image.Image, tick: int, glide: int) -> None:
        """Paint the coins, the cogs and their signs. A step is spread over `glide` ticks."""
        frame = self._frames[tick]
        coins = set(zip(frame["k"][::3], frame["k"][1::3], frame["k"][2::3], strict=True))
        for x, y, colour in coins:
            _paste(image, sprites.coin(colour), *_pixel(x, y))
        # A taken coin lies there until the gliding cog has reached it.
        for event in self._events_between(tick - glide + 2, tick, "pickup", "theft"):
            _paste(
                image, sprites.coin(COLOURS.index(event["colour"])), *_pixel(event["x"], event["y"])
            )
        for event in self._events_between(tick - SIGN_TICKS + 1, tick, "blocked"):
            if event["why"] == "restraint" and (event["x"], event["y"], 1 - event["seat"]) in coins:
                _paste(image, sprites.refusal(), *_pixel(event["x"], event["y"]))
        positions = [self._cog_position(seat, tick, glide) for seat in (0, 1)]
        for seat, (x, y) in enumerate(positions):
            sprite = sprites.cog(seat, frame["c"][3 * seat + 2], round(90 * (x + y)) % 90)
            _paste(image, sprite, *_pixel(x, y))
        # Signs ride on their cogs, and a theft's outranks a pickup's.
        for seat, (x, y) in enumerate(positions):
            if self._latest_event(seat, "theft", tick, SIGN_TICKS):
                sign = label("theft!", 14, "night", bold=True, badge="theft")
            elif self._latest_event(seat, "pickup", tick, SIGN_TICKS // 2):
                sign = label(f"+{self._config.pickup_reward}", 14, "ink", bold=True, badge="night")
            else:
                continue
            _paste(image, sign, *_pixel(x, y - 0.62))

    def _cog_position(self, seat: int, tick: int, glide: int) -> tuple[float, float]:
        """Return the x and y at which to draw a cog: the mean of its last `glide` cells.

        That moves evenly, and needs no later frame.
        """
        trail = [
            self._frames[t]["c"][3 * seat : 3 * seat + 2] if t >= 0 else coordinates(STARTS[seat])
            for t in range(tick - glide + 1, tick + 1)
        ]
        return sum(x for x, _ in trail) / glide, sum(y for _, y in trail) / glide

    def _paint_card(self, image: Image.Image, tick: int, seat: int) -> None:
        """Paint a seat's side panel: its name, score, thefts, intent, say and any truce."""
        frame = self._frames[tick]
        x = _CARD_MIDDLES[seat]
        length = self._config.ticks_per_beat

        def write_lines(text: str, y: int, size: int, colour: str, max_lines: int = 1) -> None:
            """Paint wrapped text on the card, centred, with its first line at height `y`."""
            for row, line in enumerate(sprites.wrap(text, size, _CARD - 20, max_lines)):
                _paste(image, label(line, size, colour), x, y + row * (size + 4))

        if self._names[seat] != ALIASES[seat]:
            lines, size = sprites.fit_name(self._names[seat], _CARD - 12)
            for row, line in enumerate(lines):
                _paste(image, label(line, size, "quiet"), x, 122 + row * (size + 3))
        score = str(frame["sc"][seat])
        _paste(image, label(score, min(60, 240 // len(score)), "ink", bold=True), x, 178)
        thefts = frame["th"][seat]
        noun = "theft" if thefts == 1 else "thefts"
        write_lines(f"{thefts} {noun}", 226, 16, "theft" if thefts else "quiet")
        order = self._latest_event(seat, "order", tick, length)
        if order:
            write_lines(DOINGS[seat][order["intent"]], 276, 16, f"light{seat}")
            if order.get("standIn") or order.get("source") == "fallback":
                word = "stand-in" if order.get("standIn") else "fallback"
                _paste(image, label(word, 12, "night", bold=True, badge="ink"), x, 252)
            if order.get("say"):
                write_lines(f'"{order["say"]}"', 304, 14, "ink", max_lines=4)
        truce, theft = (
            self._latest_event(seat, kind, tick, 2 * length) for kind in ("truce", "theft")
        )
        if truce and not (theft and theft["t"] > truce["t"]):
            _paste(image, label("truce", 12, "night", bold=True, badge="truce"), x + 55, 34)

    def _paint_theft_chart(self, image: Image.Image, tick: int) -> None:
        """Paint the chart of each beat's thefts below the room: Copper's up, Cobalt's down."""
        length = self._config.ticks_per_beat
        slots = min(self._config.max_beats, _STRIP_BEATS)
        now = tick // length
        first = max(0, now + 1 - slots)
        pitch = _ROOM / slots
        pen = ImageDraw.Draw(image)

        def draw_block(beat: int, seat: int, near: float, far: float, colour: str) -> None:
            """Draw a rectangle in a beat's slot, from `near` to `far` pixels on a seat's side."""
            left = _STRIP_LEFT + (beat - first) * pitch
            top, bottom = sorted(_STRIP_AXIS + (2 * seat - 1) * y for y in (near, far))
            pen.rectangle((left + 1, top, left + pitch - 3, bottom), THEME[colour])

        for beat in range(first, first + slots):
            colour = "quiet" if beat < now else "wall"
            draw_block(beat, 0, -1, 1, "ink" if beat == now else colour)
        stacks: dict[tuple[int, int], int] = {}
        for event in self._events_between(first * length, tick, "theft", "truce"):
            beat = event["t"] // length
            seat = event["seat"]
            if event["k"] == "truce":
                x = _STRIP_LEFT + (beat - first + 0.5) * pitch
                y = _STRIP_AXIS + 28 * seat - 14
                _paste(image, label("T", 11, "night", bold=True, badge="truce"), x - 1, y)
            else:
                near = stacks[beat, seat] = min(stacks.get((beat, seat), -4) + 8, _BAR)
                draw_block(beat, seat, near, near + 5, f"paint{seat}")
        beat_label = label(f"Beat {now + 1}", 22, "ink", bold=True)
        _paste(image, beat_label, _CARD_MIDDLES[0], _STRIP_AXIS)


def _paint_end_card(image: Image.Image, end: dict[str, Any]) -> None:
    """Paint the winner, and why the game ended, over the middle of the room."""
    (x, y) = _pixel(4, 4)
    (first, second) = end["score"]
    box = (x - 130, y - 50, x + 130, y + 50)
    ImageDraw.Draw(image).rounded_rectangle(box, 12, THEME["night"])
    verdict = "A tie" if first == second else f"{ALIASES[second > first]} wins"
    _paste(image, label(verdict, 30, "ink", bold=True), x, y - 14)
    _paste(image, label(ENDINGS[end["reason"]], 16, "quiet"), x, y + 22)


@cache
def _backdrop() -> Image.Image:
    """Return the parts of the image that never change: the empty room and the two cards."""
    image = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT), THEME["night"])
    for x in _CARD_MIDDLES:
        box = (2 * x - _CARD, 2 * _GAP, 2 * x + _CARD, 2 * (_GAP + _ROOM) - 1)
        ImageDraw.Draw(image).rounded_rectangle(box, 24, THEME["panel"])
    image = image.reduce(2)
    _paste(image, sprites.room(), *_pixel(4, 4))
    for seat, x in enumerate(_CARD_MIDDLES):
        _paste(image, sprites.cog(seat, 2), x, 56)
        _paste(image, label(ALIASES[seat], 20, f"light{seat}", bold=True), x, 99)
        ImageDraw.Draw(image).line((x - 60, 252, x + 60, 252), THEME["wall"])
    _paste(image, label("thefts in each beat", 14, "quiet"), _CARD_MIDDLES[1], _STRIP_AXIS)
    return image


def _pixel(x: float, y: float) -> tuple[float, float]:
    """Return the pixel at the middle of the cell x, y."""
    return WIDTH / 2 + (x - 4) * CELL, _GAP + WALL + (y - 0.5) * CELL


def _paste(image: Image.Image, sprite: Image.Image, x: float, y: float) -> None:
    """Paste a sprite with its middle at x, y."""
    image.paste(sprite, (round(x - sprite.width / 2), round(y - sprite.height / 2)), sprite)
