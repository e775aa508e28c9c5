"""A plain Python function as a policy."""

import importlib
import reprlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coins_env import CoinsError, Intent, Observation, Order, Orders, Policy, View
from coins_env.intents import intent_named
from coins_env.support.errors import unknown

Function = Callable[[Any], Any]  # of an Observation, which users may annotate as a plain dict


@dataclass
class FunctionPolicy(Policy):
    """Calls `function` with each room's JSON observation. Its mistakes are errors."""

    function: Function
    name: str = "function"
    identity: str | None = None
    microseconds = 100  # most of it goes on the observation

    def __call__(self, view: View) -> Orders:
        return Orders.of(self._order(view.to_json(room)) for room in range(len(view)))

    def _order(self, observation: Observation) -> Order:
        where = f"Policy {self.name!r}, in beat {observation['beat']},"
        try:
            answer = self.function(observation)
        except Exception as error:
            raise CoinsError(f"{where} raised {type(error).__name__}: {error}") from error
        reply = answer if isinstance(answer, Mapping) else {"intent": answer}
        intent: Any = reply.get("intent")
        try:
            return reply_order(intent_named(intent) if isinstance(intent, str) else intent, reply)
        except CoinsError as error:
            hint = (
                error if isinstance(intent, str) else "Return an Intent, its name or a reply dict."
            )
            raise CoinsError(f"{where} returned {reprlib.repr(answer)}. {hint}") from None


def reply_order(intent: Intent, reply: Mapping[str, Any]) -> Order:
    """The order in a reply. Only text will do for its say and notes; other values are dropped."""
    say, notes = (
        text if isinstance(text := reply.get(key), str) else "" for key in ("say", "notes")
    )
    return Order(intent, say=say, notes=notes)


def import_policy(target: str) -> Function | Policy:
    """What `module:name` refers to. The module may also be in the current folder."""
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise CoinsError(f"Write a function as py:module:function, not {'py:' + target!r}.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except Exception as error:
        raise CoinsError(f"Cannot import {module_name}: {type(error).__name__}: {error}") from error
    callables: dict[str, Function] = {k: v for k, v in vars(module).items() if callable(v)}
    if name not in callables:
        raise unknown(f"function in {module_name}:", name, callables)
    return callables[name]
