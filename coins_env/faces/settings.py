"""The environments' base classes, and their checked attributes.

A value that is assigned to one takes effect, or is refused.
"""

import copy
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from coins_env.config import FIELDS, check_config
from coins_env.engine.rooms import Rooms
from coins_env.seeds import fresh_seed, next_seeds, seed_range
from coins_env.support.arrays import Flags, Ints
from coins_env.support.errors import CoinsError

MAX_ROOMS = 2**20
Value = TypeVar("Value")


class Setting(Generic[Value]):
    """An attribute that passes each value through `check`. A `fixed` one takes only its first."""

    def __init__(self, check: Callable[[Any], Value], *, fixed: bool = False) -> None:
        self._check = check
        self._fixed = fixed

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, face: object, value: object) -> None:
        """Check a value and store it on the environment, unless a fixed one would change."""
        checked = self._check(value)
        if self._fixed and vars(face).get(self._name, checked) != checked:
            raise AttributeError(f"{self._name} cannot change: make a new environment.")
        vars(face)[self._name] = checked

    if TYPE_CHECKING:  # with no __get__, Python reads the value as fast as any attribute

        def __get__(self, face: object, owner: type | None = None) -> Value: ...


class Face:
    """The base class of every environment: it has a `config`, and its copies are independent.

    A new `config` is played from the next reset on. Even a shallow copy shares no game.
    """

    config = Setting(check_config)

    def __copy__(self) -> Self:
        """Return a deep copy, so that two environments never share a game."""
        return copy.deepcopy(self)


def refuse_config_fields(face: type) -> None:
    """Give an environment class a read-only property for each config field.

    A curriculum may well try to assign one, and is then told to assign `config` instead.

    They can be read too, or Gymnasium's `set_wrapper_attr` would put them on a wrapper.
    """

    def read_only_field(name: str) -> property:
        """Return a property that reads this field of the config, and refuses a new value."""

        def refuse_assignment(_: object, value: object) -> None:
            raise AttributeError(
                f"{name} is part of the config: assign config = Config({name}={value!r}) instead."
            )

        return property(
            attrgetter(f"config.{name}"), refuse_assignment, doc=f"The config's `{name}`."
        )

    for name in ("variant", *FIELDS, "talk"):
        setattr(face, name, read_only_field(name))


refuse_config_fields(Face)


class BatchFace(Face):
    """The base class of environments with many rooms.

    The rooms share their config, so all must start again for a new one.
    """

    _rooms: Rooms | None = None  # made by the first reset, so that clones differ

    def _next_seeds(self, count: int) -> Ints:
        """Return the seeds for a reset without one: random at first, then those after the last."""
        if self._rooms is None:
            return seed_range(fresh_seed(), count)
        return next_seeds(self._rooms.seeds)

    def _begin(self, seeds: Ints, mask: Flags | None = None) -> Rooms:
        """Start episodes on `seeds` in all rooms, or in those of `mask`, and return the rooms."""
        if self._rooms is None or mask is None or mask.all():
            self._rooms = Rooms(self.config, seeds)
        else:
            self._started().start(np.flatnonzero(mask), seeds[mask])
        return self._rooms

    def _started(self) -> Rooms:
        """Return the rooms. Raises an error before a reset, or if the config has since changed."""
        rooms = self._rooms
        if rooms is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        if rooms.config is not self.config and rooms.config != self.config:
            raise CoinsError("All rooms share one config: call reset() to begin on the new one.")
        return rooms
