"""Noticing that a user's function keeps state, which games that are played together would mix."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from coins_env import Observation, Policy
from coins_env.support.observer import observer

_DEPTH = 3  # how far into a function's variables a change is looked for
_WIDTH = 32  # and in how many items of each


class StateWatcher:
    """Warns once if a function changes its own variables while several games take turns with it."""

    def __init__(self) -> None:
        self._last_call: tuple[int, int] | None = None  # its seat and beat
        self._is_shared = False
        self._has_changed = False

    @contextmanager
    def watching(
        self, function: Callable[..., Any], name: str, seen: Observation
    ) -> Iterator[None]:
        """Watch one call of the function, which is made in the block."""
        if self._is_shared and self._has_changed:
            yield
            return
        follows_last_call = self._last_call == (seen["slot"], seen["beat"] - 1)
        self._is_shared |= bool(self._last_call) and seen["beat"] > 1 and not follows_last_call
        self._last_call = (seen["slot"], seen["beat"])
        before = _snapshot(_variables_of(function))
        yield
        self._has_changed |= _snapshot(_variables_of(function)) != before
        if self._is_shared and self._has_changed:
            observer().warning(
                f"{name!r} changes its own variables, and several games take turns with it. If its "
                "moves depend on them, one game's state leaks into the others. Keep state in its "
                "notes, or work it out from the observation's beatLog."
            )


def _variables_of(function: object) -> list[object]:
    """Return the places where a callable could keep state: itself, its closure and its globals."""
    if isinstance(function, functools.partial):
        return [*function.args, function.keywords, *_variables_of(function.func)]
    owner = getattr(function, "__self__", function)
    code = getattr(function, "__func__", function)
    if not isinstance(code, FunctionType):
        code = type(function).__call__
    if not isinstance(code, FunctionType):
        return [owner]
    used_globals = [code.__globals__.get(name) for name in code.__code__.co_names]
    own = owner if owner is not code else vars(code)
    return [own, code.__defaults__, *(code.__closure__ or ()), *used_globals]


def _snapshot(value: object, depth: int = _DEPTH) -> object:
    """Return a rough copy of a value, which compares unequal after most changes to it."""
    if isinstance(value, CellType):
        with suppress(ValueError):  # it is empty
            return _snapshot(value.cell_contents, depth)
    if isinstance(value, float):
        return repr(value)  # NaN differs from itself
    if value is None or isinstance(value, int | str | bytes):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.flat[:_WIDTH].tobytes()
    if depth < 0 or isinstance(value, Policy | ModuleType | FunctionType | type):
        return None
    if isinstance(value, list | tuple | set | deque | dict):
        items = value.values() if isinstance(value, Mapping) else value
        with suppress(RuntimeError):  # another game's thread is changing it
            return len(value), [_snapshot(item, depth - 1) for item in islice(items, _WIDTH)]
        return None
    slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
    return _snapshot([*getattr(value, "__dict__", {}).values(), *slots], depth - 1)
