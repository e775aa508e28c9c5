"""The keys of the JSON observation, for type checkers. At run time these are plain dicts."""

from typing import Any, TypedDict


class Cog(TypedDict):
    x: int
    y: int
    score: int
    pickups: int
    thefts: int
    stolenFrom: int


class You(Cog):
    facing: int


class Them(Cog):
    alias: str
    colour: str


class Coin(TypedDict):
    x: int
    y: int
    colour: str


class Observation(TypedDict):
    """All that one seat may know before a beat: a `coins.player.v1` state as a dict."""

    type: str
    protocol: str
    slot: int
    alias: str
    colour: str
    beat: int
    minBeats: int
    maxBeats: int
    endChancePermille: int
    ticksPerBeat: int
    tick: int
    ticksPlayed: int
    room: dict[str, Any]
    rules: dict[str, Any]
    you: You
    them: Them
    coins: list[Coin]
    beatLog: list[dict[str, Any]]
    notes: str
