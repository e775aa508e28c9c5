"""The two planners: one learns whom it faces, and the other is told."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coins_agents.planning import belief
from coins_agents.planning.search import (
    ForkPartner,
    SearchSettings,
    SettingsByPhase,
    best_intents,
    fork,
    try_plans,
)
from coins_agents.planning.triggers import Array, Situation
from coins_env import BatchEnv, CoinsError, Intent, Order, Orders, Policy, View

# In a fight, what a move gains soon fades into noise, so many short forks tell more than a few long
# ones. A theft in peace may be paid for long after, and from an unknown cog it is a gamble.
_FIGHT = SearchSettings(beats=3, copies=320, margins=(0.75,) * 5)
_UNKNOWN = SettingsByPhase(
    peace=SearchSettings(beats=12, copies=32, margins=(0, 3, 3, 1)),
    late_peace=SearchSettings(beats=10, copies=144, margins=(0, 1, 1, 0.75)),
    fight=_FIGHT,
)
_KNOWN_PEACE = SearchSettings(beats=8, copies=224, margins=(0, 0.75, 0.75, 0.75))
_KNOWN = SettingsByPhase(_KNOWN_PEACE, _KNOWN_PEACE, _FIGHT)
QUICK_MICROSECONDS = 10  # a Python function takes ten times as long
_USUAL_INTENTS = Intent.TAKE_MINE, Intent.TAKE_ANY, Intent.TAKE_THEIRS


class Planner(Policy):
    """Learns what its partner is like, and plays what does best against such partners."""

    name = "planner"
    identity = "built-in planner-v1"
    memory_size = belief.MEMORY_SIZE
    hears = False
    microseconds = 2000

    def __call__(self, view: View) -> Orders:
        return _decide_in_parts(self._decide, view, rooms=8)

    def _decide(self, view: View) -> Orders:
        """Return the orders for a few rooms of one seat, by a search against likely partners."""
        view = belief.update_belief(view)
        usual = np.where(belief.theft_goes_unpunished(view), Intent.TAKE_ANY, Intent.TAKE_MINE)
        intents = best_intents(view, usual, belief.sample_partner, _UNKNOWN, effort=1)
        return Orders(intents, memory=belief.next_memory(view, intents))


class InformedPlanner(Policy):
    """A best response: it searches with `opponent` itself in the other seat of its forks.

    It sees no more of the room than any policy does. Its memory and notes are its guess at the
    opponent's. `effort` multiplies the number of forks, of which a slow opponent gets fewer.
    """

    def __init__(self, opponent: Policy, effort: int = 1) -> None:
        if not isinstance(opponent, Policy):
            raise CoinsError("The opponent must be a Policy, such as load_policy returns.")
        if opponent.blocks or opponent.costs_money:
            raise CoinsError(
                f"A search would ask {opponent.name!r} thousands of times a beat, and it waits for "
                "each answer. `coins profile --best-response` searches against a clone instead."
            )
        if type(effort) is not int or not 1 <= effort <= 100:
            raise CoinsError(f"effort must be an integer from 1 to 100, not {effort!r}.")
        self.opponent = opponent
        self.name = "informed planner"
        self.effort = effort * min(QUICK_MICROSECONDS / opponent.microseconds, 1)
        self.memory_size = opponent.memory_size
        self.microseconds = 8000 * max(self.effort, 0.1) * opponent.microseconds
        if opponent.identity:
            self.identity = f"planner-v1 x{effort} told {opponent.identity}"

    def __call__(self, view: View) -> Orders:
        return _decide_in_parts(self._decide, view, rooms=int(np.clip(4 / self.effort, 1, 8)))

    def _decide(self, view: View) -> Orders:
        """Return the orders for a few rooms of one seat, by a search against the known opponent."""
        plans = [(intent, intent) for intent in _USUAL_INTENTS]
        points = try_plans(view, plans, self._make_partner, 12, 32 * self.effort)
        usual = np.take(_USUAL_INTENTS, points.mean(axis=2).argmax(axis=1))
        intents = best_intents(view, usual, self._make_partner, _KNOWN, self.effort)
        opponent = _OpponentAtFork(self.opponent, view)
        theirs = fork(view, 1, 1).consult(1 - int(view.seat[0]), opponent)
        notes = (order.notes for order in theirs.details)
        details = tuple(Order(mine, notes=text) for mine, text in zip(intents, notes, strict=False))
        return Orders(intents, details=details, memory=theirs.memory)

    def _make_partner(self, view: View, copies: int) -> ForkPartner:
        """Return the opponent as the partner in forks of `view`."""
        policy: Policy = _OpponentAtFork(self.opponent, view)

        def partner_intents(forks: BatchEnv, _: Situation) -> Array:
            nonlocal policy
            orders = forks.consult(1 - int(view.seat[0]), policy)
            policy = self.opponent  # from now on, the forks hold its notes and memory
            return orders.intents.reshape(len(view), -1, copies)

        return partner_intents


@dataclass
class _OpponentAtFork(Policy):
    """The opponent in the first beat of forks, given the notes and memory that `source` holds."""

    opponent: Policy
    source: View

    def __post_init__(self) -> None:
        self.name = self.opponent.name
        self.memory_size = self.opponent.memory_size

    def __call__(self, view: View) -> Orders:
        rows = np.arange(len(self.source)).repeat(len(view) // len(self.source))
        memory = self.source.memory[rows]
        notes = tuple(self.source.notes[row] for row in rows.tolist())
        orders = self.opponent(replace(view, memory=memory, notes=notes))
        return replace(orders, memory=memory) if orders.memory is None else orders


def _decide_in_parts(decide: Callable[[View], Orders], view: View, rooms: int) -> Orders:
    """Return the orders that `decide` gives when called on at most `rooms` rooms of one seat.

    The parts are small so that their forks fit the processor's caches.
    """
    intents = np.zeros(len(view), np.int64)
    memory = view.memory.copy()
    notes = np.full(len(view), "", object)
    for seat in (0, 1):
        seated = np.flatnonzero(view.seat == seat)
        for start in range(0, len(seated), rooms):
            part = seated[start : start + rooms]
            orders = decide(view.select(part))
            intents[part] = orders.intents
            memory[part] = orders.memory
            notes[part] = [order.notes for order in orders.details] or ""
    if not any(notes):
        return Orders(intents, "scripted", memory=memory)
    pairs = zip(intents.tolist(), notes, strict=True)
    return Orders.of((Order(Intent(mine), "scripted", notes=text) for mine, text in pairs), memory)
