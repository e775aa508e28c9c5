"""The limits on one server, shared by every policy in this process that uses it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable

log = logging.getLogger("coins_agents.llm")

MINUTE = 60.0
GLANCE_SECONDS = 0.2  # how often a waiting thread looks whether the run has stopped
_NOTICEABLE_SECONDS = 5


class Gate:
    """Counts everyone's requests. Each caller is held to its own limits against those counts."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._in_flight = 0
        self._starts: deque[float] = deque()  # of the last minute's requests
        self._closed_until = 0.0

    def enter(
        self, at_once: int, per_minute: int | None, patience: float, check: Callable[[], None]
    ) -> bool:
        """Wait for a turn, then `leave` it. False if a rate would delay it beyond `patience`.

        The wait behind requests in flight takes no patience: each of them has a time limit.
        `check` ends the wait by raising.
        """
        with self._changed:
            while True:
                check()
                now = time.monotonic()
                while self._starts and self._starts[0] <= now - MINUTE:
                    self._starts.popleft()
                opens = self._closed_until
                if per_minute and len(self._starts) >= per_minute:
                    opens = max(opens, self._starts[-per_minute] + MINUTE)
                if opens - now > patience:
                    return False
                if opens > now:
                    self._changed.wait(min(opens - now, GLANCE_SECONDS))
                elif self._in_flight >= at_once:
                    self._changed.wait()
                else:
                    self._in_flight += 1
                    self._starts.append(now)
                    return True

    def leave(self, retry_after: float) -> None:
        """End a turn, and hold everyone back for as long as the server asked."""
        with self._changed:
            self._in_flight -= 1
            now = time.monotonic()
            if now + retry_after > max(now, self._closed_until) + _NOTICEABLE_SECONDS:
                log.warning("The model's server asks for a pause of %.0f s.", retry_after)
            self._closed_until = max(self._closed_until, now + retry_after)
            self._changed.notify_all()


_gates: dict[Hashable, Gate] = {}  # they outlive policies, or loading one anew would reset a limit


def gate_for(server: Hashable) -> Gate:
    return _gates.setdefault(server, Gate())
