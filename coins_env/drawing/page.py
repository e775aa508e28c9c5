"""The viewer as one HTML document that loads nothing else. Its parts are in `viewer/`.

A link to a page may end in `#beat=9`. On a page of several games it is `#game=LABEL&beat=9`, with a
game's label or its index from 0. The page then opens paused, with the notes on show.

The page works in an `<iframe sandbox="allow-scripts">`, where it waits to be started. The framing
page can post it `{type: "coins.show", game, beat}`. It posts `{type: "coins.height", height}`
whenever the pixels that it would like change.
"""

import base64
import gzip
import json
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import jinja2
from pydantic import BaseModel, ValidationError

from coins_env.arena import ALIASES, COLOURS, FPS, SIDE
from coins_env.drawing import look
from coins_env.support.errors import CoinsError, first_problem

_SHOWN = ("policyNames", "variant", "config", "frames", "events", "results")
_LOOK = {
    "aliases": ALIASES,
    "colours": COLOURS,
    "doings": look.DOINGS,
    "endings": look.ENDINGS,
    "fps": FPS,
    "glideTicks": look.GLIDE_TICKS,
    "signTicks": look.SIGN_TICKS,
}


class _ActionValue(BaseModel):
    """The estimated value of one intent in a reviewed beat, with its error."""

    mean: float
    error: float | None = None


class _Move(BaseModel):
    """One reviewed beat: what was played, each intent's value, and what the choice cost."""

    beat: int
    played: str
    worth: dict[str, _ActionValue]
    cost: float
    error: float | None = None
    costly: bool
    fallback: bool = False  # reviews that version 0.2.0 saved do not say


class _Review(BaseModel):
    """The review of one seat's moves."""

    seat: Literal[0, 1]
    reference: str
    luck: float | None
    beats: list[_Move]


class _ReviewedReplay(BaseModel):
    """A replay's optional reviews, which the page relies on and verifying does not check."""

    review: list[_Review] | None = None


def replay_page(replays: Mapping[str, Mapping[str, Any]], *, loop: bool = False) -> str:
    """Return an HTML page that plays these replays, with a chooser if there are several.

    It fills its window or frame, and starts by itself only when it is not framed. With `loop`, it
    starts in a frame too, and begins again a few seconds after each end.
    """
    if not replays:
        raise CoinsError("A page needs at least one replay.")
    return _render_page(
        labels=list(replays), games=[*map(_compressed_replay, replays.values())], loop=loop
    )


def live_page(socket_path: str) -> str:
    """Return an HTML page that follows a game over a WebSocket.

    `viewer/live.js` lists the messages.

    `socket_path` is resolved as a link on the page would be, so a relative one, such as
    `../global`, also works behind a proxy's prefix. `?address=` in the page's URL replaces it.
    """
    return _render_page(socket_path=socket_path)


def _compressed_replay(replay: Mapping[str, Any]) -> str:
    """Return the parts of a replay that the page shows, as gzipped JSON in base64.

    That is a tenth of the size, and no text in it can be read as markup.
    """
    game = {key: part for key, part in replay.items() if key in _SHOWN}
    game["seed"] = str(replay["seed"])  # as text, since JavaScript's numbers would round it
    try:
        game |= _ReviewedReplay.model_validate(replay).model_dump()
    except ValidationError as error:
        raise CoinsError(f"The replay's review is damaged. {first_problem(error)}.") from None
    strict = json.loads(json.dumps(game), parse_constant=lambda _: None)  # browsers refuse NaN
    text = json.dumps(strict, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _render_page(**source: Any) -> str:
    """Return the viewer's HTML, given template variables that say where its games come from."""
    template = _templates().get_template("page.html")
    return template.render(look=look, side=SIDE, constants=_LOOK, **source)


@cache
def _templates() -> jinja2.Environment:
    """Return the Jinja environment that loads the files in `viewer/`."""
    loader = jinja2.PackageLoader(__package__, "viewer")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
