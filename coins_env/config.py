"""The thirteen numbers that define a game, the switch for talk, and the five named variants."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self, TypedDict, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray
from pydantic.alias_generators import to_camel

from coins_env.support.errors import CoinsError, check_flag, check_int, check_keys, one_of

Count = TypeVar("Count", int, NDArray[np.int64])

# name: (default, lowest, highest)
FIELDS = {
    "ticks_per_beat": (20, 1, 120),
    "min_beats": (12, 1, 1000),
    "max_beats": (24, 1, 1000),
    "end_chance_permille": (120, 0, 1000),
    "coin_cap": (8, 1, 47),
    "coin_spawn_interval_ticks": (12, 1, 1000),
    "initial_coins": (6, 0, 47),
    "pickup_reward": (1, 1, 100),
    "theft_penalty": (2, 0, 100),
    "step_cooldown_ticks": (3, 1, 120),
    "punish_threshold": (2, 1, 1000),
    "punish_beats": (4, 1, 1000),
    "truce_beats": (3, 1, 1000),
}
JSON_FIELDS = {to_camel(name): name for name in FIELDS}

VARIANTS: dict[str, dict[str, int]] = {
    "standard": {},
    "long-shadow": {"min_beats": 18, "end_chance_permille": 60},
    "short-fuse": {"min_beats": 6, "max_beats": 14, "end_chance_permille": 250},
    "harsh": {"theft_penalty": 3},
    "scarce": {"coin_cap": 4, "coin_spawn_interval_ticks": 20, "initial_coins": 3},
}


class ConfigFields(TypedDict, total=False):
    """The fields of a `Config`, as keyword arguments to whatever takes one."""

    ticks_per_beat: int
    min_beats: int
    max_beats: int
    end_chance_permille: int
    coin_cap: int
    coin_spawn_interval_ticks: int
    initial_coins: int
    pickup_reward: int
    theft_penalty: int
    step_cooldown_ticks: int
    punish_threshold: int
    punish_beats: int
    truce_beats: int
    talk: bool


@dataclass(frozen=True, init=False)
class Config:
    """A variant, with any of its fields changed: `Config("harsh", coin_cap=12)`."""

    variant: str
    ticks_per_beat: int
    min_beats: int
    max_beats: int
    end_chance_permille: int
    coin_cap: int
    coin_spawn_interval_ticks: int
    initial_coins: int
    pickup_reward: int
    theft_penalty: int
    step_cooldown_ticks: int
    punish_threshold: int
    punish_beats: int
    truce_beats: int
    talk: bool = False  # whether what a seat says reaches the other

    def __init__(self, variant: str = "standard", **fields: Unpack[ConfigFields]) -> None:
        """Take the variant's fields, replace those given, and check each against its range."""
        variant = one_of("variant", variant, VARIANTS)
        check_keys("config field", fields, ["variant", *FIELDS, "talk"])
        chosen = {**VARIANTS[variant], **fields}
        object.__setattr__(self, "variant", variant)
        for name, (default, low, high) in FIELDS.items():
            object.__setattr__(self, name, check_int(name, chosen.get(name, default), low, high))
        object.__setattr__(self, "talk", check_flag("talk", chosen.get("talk", False)))
        if self.min_beats > self.max_beats:
            raise CoinsError(
                f"min_beats must be in 1..max_beats ({self.max_beats}), not {self.min_beats}."
            )

    def score(self, pickups: Count, stolen_from: Count) -> Count:
        """Return the score of a cog that took `pickups` coins and lost `stolen_from`."""
        return self.pickup_reward * pickups - self.theft_penalty * stolen_from

    @classmethod
    def from_fields(cls, variant: str, fields: Mapping[str, Any]) -> Self:
        """Return a variant's config with these fields changed, refusing unknown names."""
        check_keys("config field", fields, [*FIELDS, "talk"])
        return cls(variant, **fields)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], variant: str = "standard") -> Self:
        """Return the config with these camelCase fields. Keys that name no field are ignored."""
        given = {name: fields[key] for key, name in JSON_FIELDS.items() if key in fields}
        return cls(variant, **given, talk=fields.get("talk", False))

    def to_json(self) -> dict[str, int]:
        """Return the thirteen numbers under their camelCase names, and `talk` if it is on."""
        fields = {key: getattr(self, name) for key, name in JSON_FIELDS.items()}
        if self.talk:
            fields["talk"] = True
        return fields


def check_config(config: object) -> Config:
    """Return `config` if it is a Config, and raise CoinsError otherwise."""
    if not isinstance(config, Config):
        raise CoinsError(f"config must be a Config, not {type(config).__name__}.")
    return config


def configure(*, variant: str | None = None, config: Config | None = None, **fields: Any) -> Config:
    """Return the Config that these arguments describe: a variant or a config, then fields."""
    if config is None:
        return Config("standard" if variant is None else variant, **fields)
    if not isinstance(config, Config) or variant is not None:
        raise CoinsError("config must be a Config, given in place of variant.")
    return Config(**asdict(config) | fields) if fields else config
