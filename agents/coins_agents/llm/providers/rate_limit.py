"""The limits on one server, shared by every policy in this process that uses it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from coins_env.support.observer import observer

POLL_SECONDS = 0.2  # how often a waiting thread checks whether the run has stopped
_MINUTE = 60.0
_NOTICEABLE_SECONDS = 5


class Clock:
    """The time by which requests are paused and rationed."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


_SYSTEM_CLOCK = Clock()
current_clock: ContextVar[Clock] = ContextVar("clock", default=_SYSTEM_CLOCK)


@contextmanager
def using_clock(clock: Clock) -> Iterator[None]:
    """Give `clock` to the prompt policies that are made in this block, as a test would."""
    token = current_clock.set(clock)
    try:
        yield
    finally:
        current_clock.reset(token)


class RateLimiter:
    """Counts all requests to one server, and holds each caller to its own limits."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._in_flight = 0
        self._start_times: deque[float] = deque()  # of the last minute's requests
        self._paused_until = 0.0

    def acquire(
        self, max_in_flight: int, per_minute: int | None, max_wait: float, check: Callable[[], None]
    ) -> bool:
        """Wait until a request may leave. Return False if a rate would delay it past `max_wait`.

        The wait behind requests in flight does not count, since each of them has a time limit.
        `check` ends the wait by raising. Call `release` once the request is over.
        """
        while True:
            with self._changed:
                check()
                delay = self._delay(per_minute)
                if delay > max_wait:
                    return False
                if delay <= 0 and self._in_flight < max_in_flight:
                    self._in_flight += 1
                    self._start_times.append(self._clock.now())
                    return True
                if delay <= 0:
                    self._changed.wait()
            if delay > 0:
                self._clock.sleep(min(delay, POLL_SECONDS))

    def release(self, pause: float) -> None:
        """End a request, and hold all others back for the `pause` that the server asked for."""
        with self._changed:
            self._in_flight -= 1
            now = self._clock.now()
            if now + pause > max(now, self._paused_until) + _NOTICEABLE_SECONDS:
                observer().warning(f"The model's server asks for a pause of {pause:.0f} s.")
            self._paused_until = max(self._paused_until, now + pause)
            self._changed.notify_all()

    def _delay(self, per_minute: int | None) -> float:
        """Return the seconds until the server's pause and the rate both allow a request."""
        now = self._clock.now()
        while self._start_times and self._start_times[0] <= now - _MINUTE:
            self._start_times.popleft()
        if per_minute and len(self._start_times) >= per_minute:
            return max(self._paused_until, self._start_times[-per_minute] + _MINUTE) - now
        return self._paused_until - now


# They outlive policies, or loading a policy anew would reset a limit.
_limiters: dict[Hashable, RateLimiter] = {}


def limiter_for(server: Hashable, clock: Clock) -> RateLimiter:
    """Return the one rate limiter that this process has for a server."""
    return _limiters.setdefault((server, clock), RateLimiter(clock))
