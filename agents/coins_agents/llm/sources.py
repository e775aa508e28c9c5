"""Where a prompt policy's replies come from in a study: the store, or a purchase.

A source is a function from a request and a client to the reply. Outside a study there is none,
and the policy asks its client directly.

A request that may not leave raises one of three errors:

- ReplyNotCached, in a game that is played from stored replies. The study's seat catches it, for the
  estimate.
- ModelForbidden, in a free game or a fork. The runner then moves those games to the paid ones.
- BudgetSpent, if it might pass a limit. That ends the study's `buying` block.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Self, TypeAlias

from coins_agents import background
from coins_agents.llm.client import ModelClient, Request
from coins_agents.llm.providers.provider import Completion
from coins_agents.llm.spending.budget import Budget, RequestNotSent
from coins_agents.llm.spending.store import Question, ReplyStore
from coins_agents.llm.turn import Attempt

ReplySource: TypeAlias = Callable[[Request, ModelClient], Completion]


class ModelForbidden(RequestNotSent):
    """A policy asked a model where none may be asked. Its arguments are the entrant and model."""

    @property
    def entrant(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.entrant!r} asks {self.args[1]}, and nothing may be bought here."


class ReplyNotCached(RequestNotSent):
    """The store lacks a reply, and the game was not allowed to buy it."""

    def __init__(self, request: Request, client: ModelClient) -> None:
        super().__init__(f"There is no stored reply from {client.options.label}.")
        self.request = request
        self.client = client


def forbid_model(request: Request, client: ModelClient) -> Completion:
    """Refuse every request. This is the source in forks, and in games that are meant to be free."""
    raise ModelForbidden(request.question.entrant, client.options.label)


class ReplyCache:
    """Gives each reply from the store, and buys it once if it is not there. Threads may share one.

    Leaving it as a `with` block stops the budget, and waits for the replies in flight. After
    Ctrl-C it does not wait, but they are still saved if the process lives on.
    """

    def __init__(self, path: Path, budget: Budget) -> None:
        self.budget = budget
        self.store = ReplyStore(path)
        self.store.repair()
        self._changed = threading.Condition()
        self._purchases: dict[str, Future[Completion]] = {}  # in flight, by key
        self._is_closing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.budget.stop()
        with self._changed:
            self._is_closing = True
            if kind is None or issubclass(kind, Exception):
                self._changed.wait_for(lambda: not self._purchases)
            self._close_store_if_idle()

    def get(self, request: Request, client: ModelClient) -> Completion:
        """Return the stored reply. Raises ReplyNotCached if there is none."""
        with self._changed:
            stored = self._find_usable(request, client)
        if stored is None:
            raise ReplyNotCached(request, client)
        return stored

    def get_or_buy(self, request: Request, client: ModelClient) -> Completion:
        """Return the stored reply, or that of an equal request in flight, or else a new one."""
        key = request.question.key
        with self._changed:
            if stored := self._find_usable(request, client):
                return stored
            is_shared = key in self._purchases
            if not is_shared:
                self.budget.check_running()
                # On a thread of its own, so that Ctrl-C cannot come between paying and saving.
                self._purchases[key] = background.start(partial(self._buy, request, client))
            purchase = self._purchases[key]
        reply = purchase.result()
        with self._changed:
            self.budget.spending.reused += is_shared
        return reply

    def add(self, question: Question, reply: Completion) -> None:
        """Store a reply that was bought elsewhere, unless the question has one already."""
        with self._changed:
            if not self.store.find(question.key):
                self.store.save(question, reply)

    def _find_usable(self, request: Request, client: ModelClient) -> Completion | None:
        """Return the stored reply, unless it was cut off under a lower limit than today's."""
        found = self.store.find(request.question.key)
        self._close_store_if_idle()
        if found is None:
            return None
        _, reply = found
        if reply.cut_off and reply.max_tokens < client.options.max_tokens:
            return None
        self.budget.spending.reused += 1
        return reply

    def _buy(self, request: Request, client: ModelClient) -> Completion:
        """Ask the model and save its reply. Any error stops the whole run's spending."""
        try:
            with self._changed:
                self.store.open_for_writing()
            noting = request._replace(on_retry=partial(self._note_failure, request))
            reply = client.complete(noting, self.budget)
            with self._changed:
                self.budget.spending.add_reply(reply)
                return self.store.save(request.question, reply)
        except BaseException as error:
            self.budget.stop(error, request.question.entrant)
            raise
        finally:
            with self._changed:
                self._purchases.pop(request.question.key, None)
                self._close_store_if_idle()
                self._changed.notify_all()

    def _note_failure(self, request: Request, attempt: Attempt) -> None:
        """Count and save a failed request, if it timed out or the service billed it."""
        request.on_retry(attempt)
        error = attempt.error
        assert error
        dollars = (error.bill.dollars or 0.0) if error.bill else 0.0
        if error.too_slow or dollars:
            with self._changed:
                self.budget.spending.add_lost_requests(error.too_slow, dollars)
                self.store.save_lost_request(request.question.key, error.too_slow, dollars)

    def _close_store_if_idle(self) -> None:
        if self._is_closing and not self._purchases:
            self.store.close()
