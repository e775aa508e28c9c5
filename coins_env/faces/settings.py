"""How every face treats its attributes: a new value takes effect, or is refused."""

import copy
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from coins_env.config import FIELDS, Config
from coins_env.engine.rooms import Rooms
from coins_env.seeds import fresh_seed, next_seeds, seed_range
from coins_env.support.arrays import Flags, Ints
from coins_env.support.errors import CoinsError

MAX_ROOMS = 2**20
Value = TypeVar("Value")


class Setting(Generic[Value]):
    """An attribute that passes each value through `check`. A `fixed` one takes only its first."""

    def __init__(self, check: Callable[[Any], Value], *, fixed: bool = False) -> None:
        self._check, self._fixed = check, fixed

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, face: object, value: object) -> None:
        checked = self._check(value)
        if self._fixed and vars(face).get(self._name, checked) != checked:
            raise AttributeError(f"{self._name} cannot change: make a new environment.")
        vars(face)[self._name] = checked

    if TYPE_CHECKING:  # with no __get__, Python reads the value as fast as any attribute

        def __get__(self, face: object, owner: type | None = None) -> Value: ...


def _check_config(config: object) -> Config:
    if not isinstance(config, Config):
        raise CoinsError(f"config must be a Config, not {type(config).__name__}.")
    return config


class Face:
    """A new `config` is played from the next reset on. A copy, even a shallow one, plays apart."""

    config = Setting(_check_config)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def refuse_config_fields(face: type) -> None:
    """A face takes these as arguments, so a curriculum may well try to assign them.

    They can be read too, or Gymnasium's `set_wrapper_attr` would put them on a wrapper.
    """

    def part_of_config(name: str) -> property:
        def refuse(_: object, value: object) -> None:
            raise AttributeError(
                f"{name} is part of the config: assign config = Config({name}={value!r}) instead."
            )

        return property(attrgetter(f"config.{name}"), refuse, doc=f"The config's `{name}`.")

    for name in ("variant", *FIELDS):
        setattr(face, name, part_of_config(name))


refuse_config_fields(Face)


class BatchFace(Face):
    """A face over many rooms. They share their config, so all must start again for a new one."""

    _rooms: Rooms | None = None  # made by the first reset, so that clones differ

    def _next_seeds(self, count: int) -> Ints:
        """For an unseeded reset."""
        if self._rooms is None:
            return seed_range(fresh_seed(), count)
        return next_seeds(self._rooms.seeds)

    def _begin(self, seeds: Ints, mask: Flags | None = None) -> Rooms:
        if self._rooms is None or mask is None or mask.all():
            self._rooms = Rooms(self.config, seeds)
        else:
            self._started().start(np.flatnonzero(mask), seeds[mask])
        return self._rooms

    def _started(self) -> Rooms:
        if (rooms := self._rooms) is None:
            raise RuntimeError("No episode has begun: call reset() first.")
        if rooms.config is not self.config and rooms.config != self.config:
            raise CoinsError("All rooms share one config: call reset() to begin on the new one.")
        return rooms
