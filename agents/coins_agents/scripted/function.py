"""A plain Python function as a policy."""

import importlib
import reprlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coins_agents.scripted.state import StateWatcher
from coins_env import CoinsError, Intent, Observation, Order, Orders, Policy, View
from coins_env.intents import intent_named
from coins_env.support.errors import unknown

Function = Callable[[Any], Any]  # of an Observation, which users may annotate as a plain dict
_WHAT_TO_RETURN = "Return an Intent, its name or a reply dict."


@dataclass
class FunctionPolicy(Policy):
    """A policy that calls `function` with each room's JSON observation."""

    function: Function
    name: str = "function"
    identity: str | None = None
    _state: StateWatcher = field(
        default_factory=StateWatcher, init=False, repr=False, compare=False
    )
    microseconds = 100  # most of it goes on the observation

    def __call__(self, view: View) -> Orders:
        return Orders.of(self._ask(view.to_json(room)) for room in range(len(view)))

    def _ask(self, observation: Observation) -> Order:
        """Return the function's order for one observation. Raise CoinsError if it gives none."""
        where = f"Policy {self.name!r}, in beat {observation['beat']},"
        try:
            with self._state.watching(self.function, self.name, observation):
                answer = self.function(observation)
        except Exception as error:
            raise CoinsError(f"{where} raised {type(error).__name__}: {error}") from error
        reply = answer if isinstance(answer, Mapping) else {"intent": answer}
        intent: Any = reply.get("intent")
        try:
            return reply_order(intent_named(intent) if isinstance(intent, str) else intent, reply)
        except CoinsError as error:
            hint = error if isinstance(intent, str) else _WHAT_TO_RETURN
            raise CoinsError(f"{where} returned {reprlib.repr(answer)}. {hint}") from None


def reply_order(intent: Intent, reply: Mapping[str, Any]) -> Order:
    """Return an order with `intent` and the reply's say and notes, where those are text."""
    texts = {key: reply[key] for key in ("say", "notes") if isinstance(reply.get(key), str)}
    return Order(intent, **texts)


def import_policy(target: str) -> Function | Policy:
    """Import and return the callable `module:name`. The module may be in the current folder."""
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise CoinsError(f"Write a function as py:module:function, not {'py:' + target!r}.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except Exception as error:
        raise CoinsError(f"Cannot import {module_name}: {type(error).__name__}: {error}") from error
    callables: dict[str, Function] = {k: v for k, v in vars(module).items() if callable(v)}
    if name not in callables:
        raise unknown(f"function in {module_name}:", name, callables)
    return callables[name]
