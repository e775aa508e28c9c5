"""What a policy is, and what it answers with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coins_env.intents import Intent, check_action, check_actions
from coins_env.support.errors import CoinsError
from coins_env.support.text import well_formed
from coins_env.view import View

SAY_LIMIT = 48
NOTES_LIMIT = 300


@dataclass(frozen=True)
class Order:
    """One seat's decision for one beat. `say` and `notes` are tidied and cut to their limits."""

    intent: Intent
    source: str = "external"
    say: str = ""  # for spectators only
    notes: str = ""  # handed back to this seat in the next beat
    latency_ms: int = 0
    extra: Mapping[str, Any] = field(default_factory=dict)  # more JSON for its `order` event

    def __post_init__(self) -> None:
        say = " ".join(self.say.strip().splitlines())
        object.__setattr__(self, "intent", Intent(check_action(self.intent, "an order")))
        object.__setattr__(self, "say", well_formed(say[:SAY_LIMIT]))
        object.__setattr__(self, "notes", well_formed(self.notes.strip()[:NOTES_LIMIT]))


@dataclass(frozen=True, eq=False)
class Orders:
    """One seat's decisions for a batch of rooms: bare intents, or `Orders.of` whole orders."""

    intents: NDArray[np.integer[Any]]  # (rooms,)
    source: str = "external"
    details: tuple[Order, ...] = ()

    @classmethod
    def of(cls, orders: Iterable[Order]) -> Self:
        details = tuple(orders)
        return cls(np.array([order.intent for order in details], np.int64), details=details)

    def __getitem__(self, room: int) -> Order:
        return self.details[room] if self.details else Order(self.intents[room], self.source)


class Policy(ABC):
    """Maps a View to Orders.

    A policy remembers nothing between calls, and draws on no randomness but `view.luck`. One
    object can therefore play any number of rooms, in any batches, with the same results.
    """

    name = "policy"

    @abstractmethod
    def __call__(self, view: View) -> Orders: ...


def ask(policy: Policy, view: View) -> Orders:
    """A policy's orders, checked before they can reach the engine."""
    orders = policy(view)
    try:
        if not isinstance(orders, Orders):
            raise CoinsError(f"It must return Orders, not {type(orders).__name__}.")
        check_actions(orders.intents, (len(view),))
    except CoinsError as error:
        raise CoinsError(f"Policy {policy.name!r} gave bad orders. {error}") from None
    return orders
