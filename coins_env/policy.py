"""The Policy base class, the orders that it returns, and the checks on those orders."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coins_env.intents import Intent, check_action, check_actions
from coins_env.observations.json_observation import tidy_say
from coins_env.support.arrays import Floats
from coins_env.support.errors import CoinsError, check_int
from coins_env.support.text import well_formed
from coins_env.view import View, asked_origin, origin_of

NOTES_LIMIT = 300
MEMORY_LIMIT = 2**16  # floats for each room
_EVENT_KEYS = {"k", "t", "beat", "seat", "intent", "source", "say", "notes", "latencyMs"}


@dataclass(frozen=True)
class Order:
    """One seat's decision for one beat. `say` and `notes` are tidied and cut to their limits."""

    intent: Intent
    source: str = "external"  # who decided, as the replay will say
    say: str = ""  # for spectators and, if the config has talk, for the other seat
    notes: str = ""  # handed back to this seat in the next beat
    latency_ms: int = 0
    extra: Mapping[str, Any] = field(default_factory=dict)  # more JSON for its `order` event

    def __post_init__(self) -> None:
        """Check and tidy the fields.

        What a replay could not hold is refused now, and not once the game has been paid for.
        """
        for name in ("source", "say", "notes"):
            text = getattr(self, name)
            if not isinstance(text, str):
                raise CoinsError(f"An order's {name} must be text, not {type(text).__name__}.")
        if type(self.latency_ms) is not int:
            object.__setattr__(self, "latency_ms", _json_copy("latency_ms", self.latency_ms))
        object.__setattr__(
            self, "extra", _json_copy("extra", dict(self.extra)) if self.extra else {}
        )
        if taken := _EVENT_KEYS.intersection(self.extra):
            raise CoinsError(f"An order's extra cannot replace the event's own {min(taken)!r}.")
        object.__setattr__(self, "intent", Intent(check_action(self.intent, "an order")))
        object.__setattr__(self, "say", tidy_say(self.say))
        object.__setattr__(self, "notes", well_formed(self.notes.strip()[:NOTES_LIMIT]))


def _json_copy(what: str, value: object) -> Any:
    """Return a copy of `value` made of plain JSON types, or raise CoinsError about `what`."""
    try:
        return json.loads(json.dumps(value, default=lambda array: array.tolist()))
    except (AttributeError, TypeError, ValueError):
        raise CoinsError(f"An order's {what} must hold only what JSON can.") from None


@dataclass(frozen=True, eq=False)
class Orders:
    """One seat's decisions for a batch of rooms: bare intents, or `Orders.of` whole orders.

    `memory` comes back as `view.memory` in the next beat. If it is None, the memory stays as it is.
    """

    intents: NDArray[np.integer[Any]]  # (rooms,)
    source: str = "external"
    details: tuple[Order, ...] = ()  # none, or one for each room
    memory: NDArray[Any] | None = None  # (rooms, memory_size)

    @classmethod
    def of(cls, orders: Iterable[Order], memory: NDArray[Any] | None = None) -> Self:
        """Return the Orders made of one Order for each room, with its say, notes and source."""
        details = tuple(orders)
        if not all(isinstance(order, Order) for order in details):
            raise CoinsError("Orders.of takes an Order for each room. Bare intents go in Orders().")
        intents = np.array([order.intent for order in details], np.int64)
        return cls(intents, details=details, memory=memory)

    def __getitem__(self, room: int) -> Order:
        """Return the Order for one room."""
        return self.details[room] if self.details else Order(self.intents[room], self.source)


class _SameAsWaits:
    """The default of a trait: it equals `waits` until a subclass or an instance sets it."""

    def __get__(self, policy: "Policy | None", kind: "type[Policy]") -> bool:
        """Return the `waits` of the policy, or of its class."""
        return kind.waits if policy is None else policy.waits


class Policy(ABC):
    """Maps a View to Orders. Subclass it, and set whichever of these attributes apply.

    - `name` labels it in replays and tables.
    - `memory_size` is how many floats it keeps for each room, up to 65,536. They are zeros when an
      episode starts, arrive as `view.memory`, and are replaced by `Orders(…, memory=…)`.
    - `identity` is a promise that policies with equal identities play alike, so that stored games
      can stand for new ones. Change it with the behaviour. None promises nothing.
    - `blocks` says that a decision waits for something outside, such as a server or a player.
      The policy is then asked on another thread, while the other seat decides.
    - `costs_money` says that it asks a model. A study then plays fewer seeds by default, and
      never asks it in a search or a fork.
    - `waits` sets both of those at once.
    - `hears` says that its play may depend on what the other seat says. Under talk, no forks are
      played against it. Set it to False if the policy ignores the conversation.
    - `microseconds` is roughly what one decision takes in a large batch. Searches against it are
      rationed by this, and long runs are announced.
    - `facts` is any JSON about it that a tournament should record with its results.

    The object itself remembers nothing between calls, and draws on no randomness but `view.luck`.
    It can therefore play any number of rooms, in any batches, with the same results.

    To give a say or notes, return `Orders.of` an `Order` for each room. A policy that wraps another
    should declare that one's `memory_size`, `blocks`, `costs_money` and `hears`.
    """

    name: str = "policy"
    memory_size: int = 0
    identity: str | None = None
    waits: bool = False
    blocks: bool = cast(bool, _SameAsWaits())
    costs_money: bool = cast(bool, _SameAsWaits())
    hears: bool = True
    microseconds: float = 1
    facts: Mapping[str, Any] = MappingProxyType({})

    @abstractmethod
    def __call__(self, view: View) -> Orders:
        """Return this seat's orders for the coming beat, in each room of the view."""


def memory_size_of(policy: Policy) -> int:
    """Return a policy's `memory_size`. Raises CoinsError if it is invalid, or no Policy."""
    if not isinstance(policy, Policy):
        raise CoinsError("This takes a Policy, such as coins_agents.load_policy returns.")
    return check_int(f"The memory_size of {policy.name!r}", policy.memory_size, 0, MEMORY_LIMIT)


def ask(policy: Policy, view: View) -> Orders:
    """Call a policy on a view, check its orders, and return a copy of them."""
    token = asked_origin.set(origin_of(view))
    try:
        orders = policy(view)
    finally:
        asked_origin.reset(token)
    try:
        if not isinstance(orders, Orders):
            raise CoinsError(f"It must return Orders, not {type(orders).__name__}.")
        intents = check_actions(orders.intents, (len(view),)).astype(np.int64)
        details = Orders.of(orders.details).details if orders.details else ()
        if details and [order.intent for order in details] != intents.tolist():
            raise CoinsError("Its details are not those of its intents: use Orders.of.")
        memory = None if orders.memory is None else _check_memory(orders.memory, view)
    except CoinsError as error:
        raise CoinsError(f"Policy {policy.name!r} gave bad orders. {error}") from None
    return Orders(intents, orders.source, details, memory)


def _check_memory(memory: ArrayLike, view: View) -> Floats:
    """Return a policy's new memory as float32, if it is finite and shaped like the view's."""
    wanted = f"Its memory must be finite numbers of shape (rooms, memory_size): {view.memory.shape}"
    try:
        with np.errstate(over="ignore"):  # too large for float32 is infinite
            floats = np.asarray(memory).astype(np.float32, casting="same_kind")
    except (TypeError, ValueError):
        raise CoinsError(f"{wanted}.") from None
    if floats.shape != view.memory.shape:
        raise CoinsError(f"{wanted}, not {floats.shape}.")
    if not np.isfinite(floats).all():
        raise CoinsError(f"{wanted}.")
    return floats
