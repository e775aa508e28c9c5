"""The limits on what one run may spend, and the count of what it has spent.

Before a request leaves, the most that it could cost is set aside. One that times out, or whose
tokens the server does not count, is held to have cost that much. A reply that the service breaks
off counts at what it was billed. If a service charges more than its price says, the amount that is
set aside grows in proportion.
"""

import math
import reprlib
import threading
from dataclasses import dataclass

from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.spending.prices import money
from coins_env import CoinsError
from coins_env.support.errors import check_int


class RequestNotSent(CoinsError):  # noqa: N818
    """The run does not let a request leave. It is no fault of the policy or of the service."""


class BudgetSpent(RequestNotSent):
    """The next request might pass `max_requests` or `max_cost`."""


@dataclass
class Spending:
    """Counts of requests and replies. Tokens are those of the replies bought."""

    requests: int = 0  # sent, whether or not a reply came
    bought: int = 0
    reused: int = 0  # from the store, or shared with a game that was asking the same
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    dollars: float = 0.0
    lost_dollars: float = 0.0  # among those: billed for requests that gave no reply
    timeouts: int = 0
    unpriced: int = 0  # replies that `dollars` leaves out, for want of a price or a token count

    def add_reply(self, reply: Completion) -> None:
        """Add a reply's tokens and dollars."""
        self.bought += 1
        self.input_tokens += reply.input_tokens
        self.cached_tokens += reply.cached_tokens
        self.output_tokens += reply.output_tokens
        self.reasoning_tokens += reply.reasoning_tokens
        self.dollars += reply.dollars or 0
        self.unpriced += reply.dollars is None

    def add_lost_requests(self, timeouts: int, dollars: float) -> None:
        """Add requests that gave no reply, with what they were billed."""
        self.timeouts += timeouts
        self.dollars += dollars
        self.lost_dollars += dollars


class Budget:
    """Keeps a run within `max_requests` and `max_cost` dollars. Any threads may share one."""

    def __init__(self, max_requests: int | None = None, max_cost: float | None = None) -> None:
        if max_requests is not None:
            check_int("max_requests", max_requests, 0, 10**9)
        is_number = isinstance(max_cost, int | float) and not isinstance(max_cost, bool)
        if max_cost is not None and not (is_number and 0 <= max_cost < math.inf):
            raise CoinsError(f"max_cost must be 0 or more dollars, not {reprlib.repr(max_cost)}.")
        self.max_requests = max_requests
        self.max_cost = max_cost
        self.spending = Spending()
        self.stop_reason: BaseException | None = None
        self.stopped_by = ""  # the entrant whose request failed, if that is the reason
        self._changed = threading.Condition()
        self._reserved: list[float] = []  # the most that each request in flight can cost
        self._charged = 0.0  # a request whose cost we never learnt counts at its most
        self._presumed = 0.0  # that part of it

    def remainder(self, max_requests: int | None = None) -> "Budget":
        """Return a new budget for what this one has left, with at most `max_requests`."""
        if self.max_requests is not None:
            left = self.max_requests - self.spending.requests
            max_requests = left if max_requests is None else min(max_requests, left)
        max_cost = None if self.max_cost is None else max(self.max_cost - self._charged, 0)
        return Budget(max_requests, max_cost)

    def covers(self, requests: int, dollars: float) -> bool:
        """Return whether that many more requests and dollars are within the limits."""
        if self.max_requests is not None and self.spending.requests + requests > self.max_requests:
            return False
        return self.max_cost is None or self.spending.dollars + dollars <= self.max_cost

    def stop(self, reason: BaseException | None = None, entrant: str = "") -> None:
        """Let no further request leave. Only the first reason that is given is kept."""
        with self._changed:
            if not self.stop_reason:
                self.stopped_by = entrant
                self.stop_reason = reason or RequestNotSent("The run has been stopped.")
            self._changed.notify_all()

    def check_running(self) -> None:
        """Raise the reason for which the run was stopped, if it was."""
        if self.stop_reason:
            raise self.stop_reason.with_traceback(None)

    def reserve(self, max_dollars: float) -> None:
        """Count a request and set aside the most that it can cost. Call `settle` after it.

        It waits for requests in flight if they hold the money, since most cost less than they
        reserve. Raises BudgetSpent if the request could not fit even then.
        """
        limit = math.inf if self.max_cost is None else self.max_cost
        with self._changed:
            while True:
                self.check_running()
                if self.spending.requests == self.max_requests:
                    raise BudgetSpent(f"The limit of {self.max_requests:,} requests is reached.")
                if self._charged + max_dollars > limit:
                    raise self._cost_limit_reached(limit)
                if self._charged + sum(self._reserved) + max_dollars <= limit:
                    break
                self._changed.wait()
            self._reserved.append(max_dollars)
            self.spending.requests += 1

    def settle(self, reserved: float, cost: float | None) -> None:
        """Replace a request's reservation by its cost. An unknown cost counts at its most."""
        with self._changed:
            self._reserved.remove(reserved)
            self._charged += reserved if cost is None else cost
            if cost is None:
                self._presumed += reserved
            self._changed.notify_all()

    def _cost_limit_reached(self, limit: float) -> BudgetSpent:
        """Return the error for a request that might pass the limit in dollars."""
        text = f"Another request might pass the limit of {money(limit)}"
        if self._presumed:
            text += (
                f", of which {money(self._presumed)} is held for requests that were lost or had "
                "no token count"
            )
        return BudgetSpent(f"{text}.")
