"""What the faces that play one room at a time have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coins_env.arena import ALIASES
from coins_env.config import configure
from coins_env.replays.game import Game
from coins_env.replays.replay import FPS, Replay
from coins_env.seeds import check_seed, fresh_seed
from coins_env.support.errors import one_of

RENDER_MODES = ["ansi", "rgb_array", "human"]
METADATA = {"render_modes": RENDER_MODES, "render_fps": FPS}


class Episodes:
    """One game after another, with its replay and its pictures."""

    def __init__(self, render_mode: str | None, settings: dict[str, Any]) -> None:
        self.config = configure(**settings)
        self.render_mode = render_mode and one_of("render mode", render_mode, RENDER_MODES)
        self._names = list(ALIASES)
        self._game: Game | None = None  # made by the first reset, so that clones differ
        self._ticks_shown: int | None = None  # in the window, if one is open

    def replay(self) -> Replay:
        """The finished episode, as `coins.replay.v1`."""
        return self._started().replay(self._names)

    def render(self, mode: str | None = None) -> str | NDArray[np.uint8] | None:
        """The room as text or as an image; or, in a window, the ticks not yet shown."""
        if (mode := mode or self.render_mode) is None:
            return None
        from coins_env.drawing import ansi, picture, window  # Pillow and pygame load slowly

        mode, chronicle = one_of("render mode", mode, RENDER_MODES), self._started().chronicle()
        frames = chronicle.frames or [chronicle.opening]
        if mode == "ansi":
            return ansi.draw(frames[-1], self._names, chronicle.beats).plain
        painter = picture.Painter(self.config, frames, chronicle.events, self._names)
        if mode == "rgb_array":
            return np.array(painter.paint(len(frames) - 1, settled=True))
        first = max(self._ticks_shown or 0, len(frames) - self.config.ticks_per_beat)
        window.show(painter.paint(tick) for tick in range(first, len(frames)))
        self._ticks_shown = len(frames)
        return None

    def close(self) -> None:
        if self._ticks_shown is not None:
            from coins_env.drawing import window

            window.close()
            self._ticks_shown = None

    def _begin(self, seed: int | None) -> Game:
        seed = None if seed is None else check_seed(seed)
        if self._game is None:
            self._game = Game(self.config, fresh_seed() if seed is None else seed)
        else:
            self._game.restart(seed)
        if self._ticks_shown:
            self._ticks_shown = 0
        if self.render_mode == "human":
            self.render()
        return self._game

    def _started(self) -> Game:
        if self._game is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        return self._game

    def _running(self) -> Game:
        if self._game is None or self._game.over:
            raise RuntimeError("No episode is running: call reset() to begin one.")
        return self._game
