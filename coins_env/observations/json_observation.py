"""The JSON observation, `coins.player.v1`, to and from the records inside a View."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, cast

from pydantic import BaseModel, Field, ValidationError

from coins_env.arena import ALIASES, COLOURS, DIRECTIONS, SIDE
from coins_env.config import Config
from coins_env.intents import INTENT_NAMES, intent_named
from coins_env.kernels.board import STEPS, cell_at, coordinates
from coins_env.kernels.layout import BEAT_CAP, PLAYING, Log, Record, Records, blank_rooms
from coins_env.observations.types import Observation
from coins_env.support.errors import CoinsError, first_problem

PROTOCOL = "coins.player.v1"
_CLOCK_KEYS = ("minBeats", "maxBeats", "endChancePermille", "ticksPerBeat")
_RULE_KEYS = (
    "pickupReward",
    "theftPenalty",
    "coinCap",
    "coinSpawnIntervalTicks",
    "stepCooldownTicks",
)
_FREELY_WORDED = ("restraint", "endRule", "intent", "type")
_RESTRAINT = (
    "Under take_mine, guard or hold your cog walks round coins of the other colour; "
    "under take_any or take_theirs it picks up whatever it steps on."
)
_END_RULE = (
    "From beat minBeats on, each beat is the last with a chance of endChancePermille in 1000, "
    "unannounced, and the game never goes past beat maxBeats."
)


def write(config: Config, seat: int, notes: str, room: Record, log: Log) -> Observation:
    fields, played = config.to_json(), int(room["beats"])
    pickups, thefts = room["pickups"].tolist(), room["thefts"].tolist()
    colours = COLOURS[seat], COLOURS[1 - seat]

    def place(cell: int) -> dict[str, int]:
        return dict(zip("xy", coordinates(cell), strict=True))

    def counters(side: int) -> dict[str, int]:
        return {
            "score": config.score(pickups[side], thefts[1 - side]),
            "pickups": pickups[side],
            "thefts": thefts[side],
            "stolenFrom": thefts[1 - side],
        }

    mine, theirs = room["coins"].tolist()
    cells = [cell for cell in range(63) if (mine | theirs) >> cell & 1]
    cells.sort(key=room["coin_serial"].item)
    here, there = room["cell"].tolist()
    seen = {
        "type": "state",
        "protocol": PROTOCOL,
        "slot": seat,
        "alias": ALIASES[seat],
        "colour": colours[0],
        "beat": played + (int(room["reason"]) == PLAYING),
        **{key: fields[key] for key in _CLOCK_KEYS},
        "tick": played * config.ticks_per_beat,
        "ticksPlayed": played * config.ticks_per_beat,
        "room": {"w": SIDE + 2, "h": SIDE + 2, "interior": [1, 1, SIDE, SIDE]},
        "rules": {
            **{key: fields[key] for key in _RULE_KEYS},
            "moves": list(DIRECTIONS),
            "intents": list(INTENT_NAMES),
            "restraint": _RESTRAINT,
            "endRule": _END_RULE,
        },
        "you": {**place(here), "facing": STEPS.index(room["facing"][0]), **counters(0)},
        "them": {"alias": ALIASES[1 - seat], "colour": colours[1], **place(there), **counters(1)},
        "coins": [{**place(cell), "colour": colours[theirs >> cell & 1]} for cell in cells],
        "beatLog": _beat_log(config, log, played),
        "notes": notes,
    }
    return cast(Observation, seen)


def _beat_log(config: Config, log: Log, played: int) -> list[dict[str, Any]]:
    entries, mine, theirs = [], 0, 0
    for beat in range(1, played + 1):
        stole, lost, took, they_took, intent = log[0, config.max_beats - beat].tolist()
        mine, theirs = mine + config.score(took, lost), theirs + config.score(they_took, stole)
        entries.append(
            {
                "beat": beat,
                "you": {"intent": INTENT_NAMES[intent - 1], "pickups": took, "thefts": stole},
                "them": {"pickups": they_took, "thefts": lost},
                "score": [mine, theirs],
            }
        )
    return entries


class _Place(BaseModel, defer_build=True):
    x: Annotated[int, Field(ge=1, le=SIDE)]
    y: Annotated[int, Field(ge=1, le=SIDE)]


class _You(_Place):
    facing: Literal[0, 1, 2, 3]


class _Coin(_Place):
    colour: Literal["copper", "cobalt"]


class _Haul(BaseModel, defer_build=True):
    pickups: Annotated[int, Field(ge=0, le=120)]
    thefts: Annotated[int, Field(ge=0, le=120)]
    intent: str = ""


class _Beat(BaseModel, defer_build=True):
    you: _Haul
    them: _Haul


class _Observation(BaseModel, defer_build=True):
    protocol: Literal["coins.player.v1"]
    slot: Literal[0, 1]
    beat: int
    rules: dict[str, Any]
    you: _You
    them: _Place
    coins: Annotated[list[_Coin], Field(max_length=47)]
    beat_log: Annotated[list[_Beat], Field(alias="beatLog")]
    notes: str = ""


def read(observation: Mapping[str, Any], base: Config) -> tuple[Config, int, str, Records, Log]:
    """The arguments that `write` would need to give this observation."""
    try:
        seen = _Observation.model_validate(observation)
    except ValidationError as error:
        raise CoinsError(f"Not a {PROTOCOL} observation: {first_problem(error)}.") from None
    config = Config.from_json({**base.to_json(), **seen.rules, **observation}, base.variant)
    if problem := _impossible(seen, config):
        raise CoinsError(f"Not a {PROTOCOL} observation: {problem}.")
    records, log = blank_rooms(1, config)
    room = records[0]
    room["cell"] = [cell_at(cog.x, cog.y) for cog in (seen.you, seen.them)]
    room["facing"][0] = STEPS[seen.you.facing]
    room["beats"] = len(seen.beat_log)
    room["reason"] = PLAYING if seen.beat > len(seen.beat_log) else BEAT_CAP  # any end will do
    for serial, coin in enumerate(seen.coins):
        room["coins"][COLOURS.index(coin.colour) ^ seen.slot] |= 1 << cell_at(coin.x, coin.y)
        room["coin_serial"][cell_at(coin.x, coin.y)] = serial
    for beat, entry in enumerate(seen.beat_log, 1):
        thefts, pickups = (
            (entry.you.thefts, entry.them.thefts),
            (entry.you.pickups, entry.them.pickups),
        )
        log[0, 0, config.max_beats - beat] = (*thefts, *pickups, intent_named(entry.you.intent) + 1)
        room["thefts"] += thefts
        room["pickups"] += pickups
        room["last_theft_beat"][[count > 0 for count in thefts]] = beat
    whole = write(config, seen.slot, seen.notes, room, log[0])
    for path, given, due in _differences(observation, whole, ""):
        raise CoinsError(
            f"This observation contradicts itself: {path} is {reprlib.repr(given)}, "
            f"but its slot and beatLog make it {due!r}. Correct it, or leave it out."
        )
    return config, seen.slot, seen.notes, records, log


def _impossible(seen: _Observation, config: Config) -> str | None:
    cells = [(thing.x, thing.y) for thing in (seen.you, seen.them, *seen.coins)]
    hauls = [haul for beat in seen.beat_log for haul in (beat.you, beat.them)]
    if len(set(cells)) < len(cells):
        return "two of its cogs and coins share a cell"
    if max(len(seen.beat_log), seen.beat) > config.max_beats:
        return "its beat or its beatLog goes past maxBeats"
    if any(haul.thefts > haul.pickups for haul in hauls):
        return "a beat has more thefts than pickups, which include them"
    return None


def _differences(given: Any, due: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Where an observation says other than what follows from it. It may leave things out."""
    if isinstance(given, Mapping) and isinstance(due, dict):
        for key in (key for key in due if key in given and key not in _FREELY_WORDED):
            yield from _differences(given[key], due[key], f"{path}.{key}")
    elif isinstance(given, list | tuple) and isinstance(due, list) and len(given) == len(due):
        for index, pair in enumerate(zip(given, due, strict=True)):
            yield from _differences(*pair, f"{path}.{index}")
    elif given != due:
        yield path.removeprefix("."), given, due
