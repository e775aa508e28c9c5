"""A run's paid work: the replies bought so far, the budget for more, and the stop."""

import contextlib
import math
import reprlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Self

from coins_agents import background
from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.spending.prices import money
from coins_agents.llm.spending.store import Question, Store
from coins_env import CoinsError
from coins_env.support.errors import check_int
from coins_env.support.files import AnyPath


class Stopped(CoinsError):  # noqa: N818
    """No further request may be sent. What was bought is kept."""


class BudgetSpent(Stopped):
    """The next request might pass `max_requests` or `max_cost`."""


@dataclass(eq=False)
class NotBought(Stopped):
    """A game that may not buy replies needs one that the store lacks."""

    entrant: str
    model: str
    beat: int
    dollars: float | None  # an estimate for one request; None if no price is known
    reusable: bool  # by a later process: false for a model function with no identity
    max_in_flight: int

    def __post_init__(self) -> None:
        self.args = astuple(self)  # for pickle

    def __str__(self) -> str:
        return f"{self.entrant!r} has no stored reply from {self.model} for beat {self.beat}."


@dataclass(frozen=True)
class Spending:
    """Tokens and dollars are those of the replies bought."""

    requests: int = 0  # sent, whether or not a reply came
    bought: int = 0
    reused: int = 0  # from the store, or shared with a game that was asking the same
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    dollars: float = 0.0
    unpriced: int = 0  # replies that `dollars` leaves out, for want of a price or a token count

    def with_reply(self, reply: Completion) -> Self:
        return replace(
            self,
            bought=self.bought + 1,
            input_tokens=self.input_tokens + reply.input_tokens,
            cached_tokens=self.cached_tokens + reply.cached_tokens,
            output_tokens=self.output_tokens + reply.output_tokens,
            reasoning_tokens=self.reasoning_tokens + reply.reasoning_tokens,
            dollars=self.dollars + (reply.dollars or 0),
            unpriced=self.unpriced + (reply.dollars is None),
        )


def check_limits(max_requests: int | None, max_cost: float | None) -> None:
    """Either may be None, for no limit."""
    if max_requests is not None:
        check_int("max_requests", max_requests, 0, 10**9)
    is_number = isinstance(max_cost, int | float) and not isinstance(max_cost, bool)
    if max_cost is not None and not (is_number and 0 <= max_cost < math.inf):
        raise CoinsError(f"max_cost must be 0 or more dollars, not {reprlib.repr(max_cost)}.")


def stored_spending(path: AnyPath) -> Spending:
    """What all the replies in a store cost. Requests that failed are not stored."""
    total = Spending()
    with contextlib.closing(Store(path)) as store:
        for reply in store:
            total = total.with_reply(reply)
    return replace(total, requests=total.bought)


class Ledger:
    """Buys each reply once, within limits that hold for this run. Any threads may share one.

    Leaving it as a `with` block stops it, and waits for the replies that are on their way. After
    Ctrl-C it does not wait, but they are still saved if the process lives on.
    """

    def __init__(
        self, path: AnyPath, max_requests: int | None = None, max_cost: float | None = None
    ) -> None:
        check_limits(max_requests, max_cost)
        self.max_requests, self.max_cost = max_requests, max_cost
        self.spending = Spending()
        self.stopped_by: str | None = None  # the entrant whose purchase failed first
        self._store = Store(path)
        self._store.repair()
        self._changed = threading.Condition()
        self._buying: dict[str, Future[Completion]] = {}
        self._reserved: list[float] = []  # the most that each request on the wire can cost
        self._charged = 0.0  # a request whose cost we never learnt counts at its most
        self._presumed = 0.0  # that part of it
        self._reason: BaseException | None = None
        self._left = False

    @property
    def dollars_left(self) -> float | None:
        """Of `max_cost`, for a ledger that goes on where this one stopped."""
        return None if self.max_cost is None else max(self.max_cost - self._charged, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        with self._changed:
            self._left = True
            if kind is None or issubclass(kind, Exception):
                self._changed.wait_for(lambda: not self._buying)
            self._close_if_done()

    def stop(self, reason: BaseException | None = None) -> None:
        """Send no further request. The first reason given is the one that every game gets."""
        with self._changed:
            self._reason = self._reason or reason or Stopped("The run has been stopped.")
            self._changed.notify_all()

    def check_running(self) -> None:
        if self._reason:
            raise self._reason.with_traceback(None)

    def reply(
        self, question: Question, max_tokens: int, buy: Callable[[], Completion] | None
    ) -> Completion | None:
        """The reply from the store, from a purchase under way, or from `buy` if there is one."""
        with self._changed:
            _, stored = self._store.find(question.key) or (None, None)
            self._close_if_done()
            if stored and not (stored.cut_off and stored.max_tokens < max_tokens):
                self.spending = replace(self.spending, reused=self.spending.reused + 1)
                return stored
            if not buy:
                return None
            shared = question.key in self._buying
            if not shared:
                self.check_running()
                # On a thread of its own, so that Ctrl-C cannot come between paying and saving.
                self._buying[question.key] = background.start(partial(self._buy, question, buy))
            purchase = self._buying[question.key]
        reply = purchase.result()
        with self._changed:
            self.spending = replace(self.spending, reused=self.spending.reused + shared)
        return reply

    def adopt(self, question: Question, reply: Completion) -> None:
        """Store a reply that was bought elsewhere, unless the question has one."""
        with self._changed:
            if not self._store.find(question.key):
                self._store.save(question, reply)

    def reserve(self, most: float) -> None:
        """Count a request that will cost at most this, once it fits the budget; `settle` it."""
        with self._changed:
            while True:
                self.check_running()
                if self.spending.requests == self.max_requests:
                    raise BudgetSpent(f"The limit of {self.max_requests:,} requests is reached.")
                if self.max_cost is None:
                    break
                if self._charged + most > self.max_cost:
                    limit = money(self.max_cost)
                    if self._presumed:
                        limit += (
                            f", of which {money(self._presumed)} is held for requests that were "
                            "lost or had no token count"
                        )
                    raise BudgetSpent(f"Another request might pass the limit of {limit}.")
                if self._charged + sum(self._reserved) + most <= self.max_cost:
                    break
                self._changed.wait()  # those on the wire will mostly cost less than their most
            self._reserved.append(most)
            self.spending = replace(self.spending, requests=self.spending.requests + 1)

    def settle(self, most: float, cost: float) -> None:
        with self._changed:
            self._reserved.remove(most)
            self._charged += cost
            self._presumed += cost * (cost == most)
            self._changed.notify_all()

    def _buy(self, question: Question, buy: Callable[[], Completion]) -> Completion:
        try:
            with self._changed:
                self._store.open_for_writing()
            reply = buy()
            with self._changed:
                self.spending = self.spending.with_reply(reply)
                self._store.save(question, reply)
            return reply
        except BaseException as error:
            with self._changed:
                if not self._reason:
                    self.stopped_by = question.entrant or None
                self.stop(error)
            raise
        finally:
            with self._changed:
                self._buying.pop(question.key, None)
                self._close_if_done()
                self._changed.notify_all()

    def _close_if_done(self) -> None:
        if self._left and not self._buying:
            self._store.close()
