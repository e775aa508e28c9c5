"""The base class of the environments that play one room at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_env.arena import FPS
from coins_env.config import Config
from coins_env.faces.settings import Face, Setting
from coins_env.replays.game import Game
from coins_env.replays.replay import Replay
from coins_env.seeds import check_seed, next_seeds
from coins_env.support.errors import check_flag, one_of

RENDER_MODES = ["ansi", "rgb_array", "human"]
METADATA = {"render_modes": RENDER_MODES, "render_fps": FPS}


def _check_render_mode(mode: object) -> str | None:
    """Return a render mode's name, or None for none. Raises CoinsError for an unknown one."""
    return one_of("render mode", mode, RENDER_MODES) if mode else None


class Episodes(Face):
    """An environment of one room, which starts its games, renders them and gives their replays."""

    render_mode: Any = Setting(_check_render_mode)
    numeric_infos = Setting(lambda flag: check_flag("numeric_infos", flag))

    def __init__(self, config: Config, render_mode: str | None, numeric_infos: bool) -> None:
        self.config = config
        self.render_mode = render_mode
        self.numeric_infos = numeric_infos
        self._game: Game | None = None  # made by the first reset, so that clones differ
        self._ticks_shown: int | None = None  # in the window, if one is open

    def replay(self) -> Replay:
        """Return the finished episode, as a `coins.replay.v1` replay."""
        return self._started().replay()

    def render(self, mode: str | None = None) -> str | NDArray[np.uint8] | None:
        """Return the room as text or as an image, or show the new ticks in a window."""
        mode = _check_render_mode(mode) or self.render_mode
        if mode is None:
            return None
        from coins_env.drawing import ansi, picture, window  # Pillow and pygame load slowly

        game = self._started()
        chronicle = game.chronicle()
        frames = chronicle.frames or [chronicle.opening]
        if mode == "ansi":
            return ansi.draw(frames[-1], game.names, chronicle.beats).plain
        painter = picture.Painter(game.config, frames, chronicle.events, game.names)
        if mode == "rgb_array":
            return np.array(painter.paint(len(frames) - 1, settled=True))
        first = max(self._ticks_shown or 0, len(frames) - game.config.ticks_per_beat)
        window.show(painter.paint(tick) for tick in range(first, len(frames)))
        self._ticks_shown = len(frames)
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._ticks_shown is not None:
            from coins_env.drawing import window

            window.close()
            self._ticks_shown = None

    def _begin(self, seed: int | None) -> Game:
        """Start an episode on `seed`, or else on the seed after the last, and return its game."""
        game = self._game
        seeds = None if seed is None else np.array([check_seed(seed)])
        if game is None:
            game = self._game = Game(self.config, seed)
        elif game.config is self.config:
            game.start(seeds=seeds)
        else:
            following = next_seeds(game.seeds).item()
            game = self._game = Game(self.config, following if seed is None else seed)
        if self._ticks_shown:
            self._ticks_shown = 0
        return game

    def _info(self, game: Game, seat: int) -> dict[str, Any]:
        """Return a seat's info dict: its totals at the end, or always with `numeric_infos`."""
        if self.numeric_infos:
            return game.totals(seat)
        return {**game.totals(seat), "reason": game.reason} if game.over else {}

    def _started(self) -> Game:
        """Return the current game, finished or not. Raises RuntimeError before the first reset."""
        if self._game is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        return self._game

    def _running(self) -> Game:
        """Return the current game. Raises RuntimeError if there is none, or it is over."""
        if self._game is None or self._game.over:
            raise RuntimeError("No episode is running: call reset() to begin one.")
        return self._game
