"""One beat's wait for the action of a player that decides for itself."""

import asyncio
import time
from concurrent.futures import Future
from dataclasses import replace

from coins_agents.hosting.protocol import Action
from coins_env import CoinsError, Order


class Turn:
    """It is opened and closed on the event loop, so an action is either in time or late."""

    def __init__(self, beat: int, seconds: float) -> None:
        self._beat, self._opened = beat, time.monotonic()
        self._failure = "timeout"
        self._timer = asyncio.get_running_loop().call_later(seconds, self.expire)
        # An order; or why none came; or None, if the player has left or handed its seat back.
        self.outcome: Future[Order | str | None] = Future()

    def take(self, action: Action) -> None:
        """The first valid action for this beat counts. Raises CoinsError for an invalid one."""
        if action.id != self._beat or self.outcome.done():
            return
        try:
            order = action.order()
        except CoinsError:
            self._failure = "invalid"
            raise
        waited = round(1000 * (time.monotonic() - self._opened))
        self.close("gave_up" if action.fallback is True else replace(order, latency_ms=waited))

    def expire(self) -> None:
        self.close(self._failure)

    def close(self, outcome: Order | str | None) -> None:
        self._timer.cancel()
        if not self.outcome.done():
            self.outcome.set_result(outcome)
