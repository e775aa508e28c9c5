"""The viewer as one HTML document that loads nothing else. Its parts are in `viewer/`."""

import base64
import gzip
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from coins_env.arena import ALIASES, COLOURS, SIDE
from coins_env.drawing import look
from coins_env.replays.replay import FPS, Replay
from coins_env.support.errors import CoinsError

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


def replay_page(replays: Mapping[str, Replay], *, loop: bool = False) -> str:
    """A page that plays these replays, with a chooser of their labels if there are several.

    It fills its window or frame, and starts by itself only when it is not framed. With `loop`, it
    starts in a frame too, and begins again a few seconds after each end.
    """
    if not replays:
        raise CoinsError("A page needs at least one replay.")
    return _render(games=[_packed(label, replay) for label, replay in replays.items()], loop=loop)


def live_page(socket_path: str) -> str:
    """A page that follows a game over a WebSocket; `viewer/live.js` lists the messages.

    `socket_path` is resolved as a link on the page would be, so a relative one, such as
    `../global`, also works behind a proxy's prefix.
    """
    return _render(socket_path=socket_path)


def _packed(label: str, replay: Replay) -> str:
    """Gzipped JSON in base64: a tenth of the size, and no text in it can be read as markup."""
    # The seed goes as text, since JavaScript's numbers would round it.
    game = {key: replay[key] for key in _SHOWN} | {"label": label, "seed": str(replay["seed"])}
    strict = json.loads(json.dumps(game), parse_constant=lambda _: None)  # browsers refuse NaN
    text = json.dumps(strict, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _render(**source: Any) -> str:
    template = _templates().get_template("page.html")
    return template.render(look=look, side=SIDE, constants=_LOOK, **source)


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "viewer")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
