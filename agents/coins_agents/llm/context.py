"""Putting a policy's requests on a ledger, however deep inside it the prompt is asked."""

import contextlib
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from coins_agents.llm import transcript
from coins_agents.llm.attempt import Attempt
from coins_agents.llm.spending.budget import Ledger
from coins_agents.llm.spending.store import Question, Store, digest
from coins_agents.llm.text.prompt import Prompt
from coins_env import Order, Orders, Policy, View
from coins_env.seeds import luck_of
from coins_env.support.files import AnyPath


class Decision(TypedDict):
    """One decision that was put to a model, as plain JSON."""

    policy: str
    seat: int
    beat: int
    source: str
    attempts: list[dict[str, Any]]  # as in an `order` event, each with its `key` and `problem`


class Metered(Policy):
    """`policy`, with every model request beneath it stored, shared and limited by `ledger`.

    Without `buy`, or without a ledger, a reply that is not stored raises NotBought. The ledger
    stays behind when this is pickled, so another process can spend nothing.
    """

    def __init__(self, policy: Policy, name: str, ledger: Ledger | None, buy: bool = True) -> None:
        self.policy, self.name, self.ledger, self.buy = policy, name, ledger, buy
        self.identity, self.blocks, self.costs_money = (
            policy.identity,
            policy.blocks,
            policy.costs_money,
        )
        self.memory_size, self.facts = policy.memory_size, policy.facts
        self.microseconds = policy.microseconds
        # By seat and beats played, and then by the luck of that decision.
        self.made: dict[tuple[int, int], dict[float, list[Decision]]] = defaultdict(dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Metered, (self.policy, self.name, None, False)

    def __call__(self, view: View) -> Orders:
        with _opened(_Call(self, view)):
            return self.policy(view)

    def adopt(self, view: View, order: Order) -> None:
        """Store a model's earlier `order` as its reply to this view of one room."""
        with _opened(_Call(self, view, order)):
            self.policy(view)

    def decisions(self, seed: int) -> list[Decision]:
        """What was put to a model in the game on `seed`, beat by beat."""
        found: list[Decision] = []
        for (seat, beats), by_luck in sorted(self.made.items()):
            luck = luck_of(np.array([seed]), np.array([seat]), np.array([beats]))[0]
            found += by_luck.get(luck, ())
        return found


@dataclass(eq=False)
class _Call:
    """One call of a Metered policy."""

    meter: Metered
    view: View
    adopted: Order | None = None
    asked: Counter[str] = field(default_factory=Counter)
    stop: BaseException | None = None

    def room_like(self, view: View, room: int) -> int | None:
        """Our room that is in the same position. A wrapper may have made its view from JSON."""
        ours = self.view
        if view is ours:
            return room
        alike = np.flatnonzero(
            (ours.seat == view.seat[room])
            & (ours.beats_played == view.beats_played[room])
            & (ours.positions == view.positions[room]).all(axis=(1, 2))
            & (ours.coins == view.coins[room]).all(axis=(1, 2, 3))
        )
        return max(alike.tolist(), key=lambda i: ours.luck[i] == view.luck[room], default=None)


_current: ContextVar[_Call | None] = ContextVar("metered call", default=None)
_open: list[_Call] = []  # for the threads that a wrapper starts, which inherit no context
_lock = threading.Lock()


@contextlib.contextmanager
def _opened(call: _Call) -> Iterator[None]:
    token = _current.set(call)
    _open.append(call)
    try:
        yield
    except KeyboardInterrupt:
        if call.meter.ledger:
            call.meter.ledger.stop()
        raise
    except Exception:
        if not call.stop:
            raise
    finally:
        _open.remove(call)
        _current.reset(token)
    if call.stop:  # whether a wrapper swallowed it, or raised an error of its own for it
        raise call.stop


class Tab(NamedTuple):
    """Where one room's requests are booked."""

    call: _Call
    room: int | None  # of the call's view; None for a position that a wrapper has made up
    certain: bool = True  # that the request comes from this call, and not from one like it

    def question(self, model: object, seat: int, beat: int, prompt: Prompt) -> Question:
        """`model` is whatever shapes the answer. A room's luck stands for its seed."""
        luck = None if self.room is None else float(self.call.view.luck[self.room])
        entrant = self.call.meter.name if self.certain else ""
        key = digest(entrant, model, luck, seat, beat, prompt)
        with _lock:  # whoever asks the same again, as for a vote, wants another answer
            repeats = self.call.asked[key] if self.certain else 0
            self.call.asked[key] += 1
        return Question(digest(key, repeats), entrant, seat, beat, prompt)

    def record(self, seat: int, beat: int, source: str, attempts: Iterable[Attempt]) -> None:
        meter, view = self.call.meter, self.call.view
        room = 0 if len(view) == 1 else self.room
        if room is None or self.call.adopted:
            return
        entries = [a.to_json() | {"key": a.key, "problem": a.problem} for a in attempts]
        decision = Decision(
            policy=meter.name, seat=seat, beat=beat, source=source, attempts=entries
        )
        with _lock:
            by_luck = meter.made[int(view.seat[room]), int(view.beats_played[room])]
            by_luck.setdefault(view.luck[room], []).append(decision)


def tab_for(view: View, room: int) -> Tab | None:
    """None unless a Metered policy is asking."""
    calls = list(_open)
    if call := _current.get() or next((each for each in calls if each.view is view), None):
        return Tab(call, call.room_like(view, room))
    alike = [Tab(each, each.room_like(view, room), certain=False) for each in calls]
    found = (tab for tab in alike if tab.room is not None)
    return min(found, key=lambda tab: tab.call.asked.total(), default=None)


def read_transcript(path: AnyPath, decisions: Iterable[Decision]) -> list[dict[str, Any]]:
    """The `coins.transcript.v1` lines of these decisions, from the store at `path`.

    A reply that the store has lost has null for its `reply`, `system` and `user`.
    """
    with contextlib.closing(Store(path)) as store:
        return [
            transcript.line(
                (decision["policy"], decision["seat"], decision["beat"], number),
                {name: value for name, value in attempt.items() if name != "key"},
                *store.find(attempt["key"]) or (None, None),
            )
            for decision in sorted(decisions, key=lambda each: (each["beat"], each["seat"]))
            for number, attempt in enumerate(decision["attempts"], 1)
        ]
