"""The JSON observation, `coins.player.v1`: its type, and its conversion to and from a View.

`coins.player.v1` is the original game's observation, field for field, with more fields under talk.

- `rules` has `pickupReward`, `theftPenalty`, `coinCap`, `coinSpawnIntervalTicks`,
  `stepCooldownTicks`, the names of the `moves` and `intents`, and two sentences, `restraint` and
  `endRule`.
- `beatLog` has an item for each beat, with `beat`, `you`, `them` and `score`. `you` has that beat's
  `intent`, `pickups` and `thefts`, and `them` has the last two. `score` is the running total, with
  yours first.
"""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict, cast

from pydantic import BaseModel, Field, ValidationError

from coins_env.arena import ALIASES, COLOURS, DIRECTIONS, SIDE
from coins_env.config import Config
from coins_env.intents import INTENT_NAMES, intent_named
from coins_env.kernels.board import STEPS, cell_at, coordinates
from coins_env.kernels.layout import BEAT_CAP, PLAYING, Log, Record, Records, blank_rooms
from coins_env.support.errors import CoinsError, first_problem
from coins_env.support.text import well_formed

PROTOCOL = "coins.player.v1"
_CLOCK_KEYS = ("minBeats", "maxBeats", "endChancePermille", "ticksPerBeat")
_RULE_KEYS = (
    "pickupReward",
    "theftPenalty",
    "coinCap",
    "coinSpawnIntervalTicks",
    "stepCooldownTicks",
)
_UNCHECKED_KEYS = ("restraint", "endRule", "intent", "type")
SAY_LIMIT = 48
_RESTRAINT = (
    "Under take_mine, guard or hold your cog walks round coins of the other colour; "
    "under take_any or take_theirs it picks up whatever it steps on."
)
_END_RULE = (
    "From beat minBeats on, each beat is the last with a chance of endChancePermille in 1000, "
    "unannounced, and the game never goes past beat maxBeats."
)


class Exchange(NamedTuple):
    """What the two seats said with their orders for one beat. Either may be ""."""

    beat: int
    mine: str
    theirs: str

    def swapped(self) -> "Exchange":
        """Return the exchange as the other seat sees it."""
        return Exchange(self.beat, self.theirs, self.mine)


Conversation: TypeAlias = tuple[Exchange, ...]  # oldest first, without the silent beats


def last_heard(conversation: Conversation, beats_played: int) -> str:
    """Return what the other seat said in the last beat, or "" if it was silent."""
    return conversation[-1].theirs if conversation and conversation[-1].beat == beats_played else ""


def tidy_say(words: str) -> str:
    """Return words as a say holds them: on one line, and cut to SAY_LIMIT characters."""
    return well_formed(" ".join(words.strip().splitlines())[:SAY_LIMIT])


class Cog(TypedDict):
    """A cog's position and totals."""

    x: int
    y: int
    score: int
    pickups: int
    thefts: int
    stolenFrom: int


class You(Cog):
    """The observing seat's cog."""

    facing: int  # 0 north, 1 east, 2 south, 3 west


class Them(Cog):
    """The other seat's cog."""

    alias: str
    colour: str


class Coin(TypedDict):
    """A coin's position and colour."""

    x: int
    y: int
    colour: str


class Observation(TypedDict):
    """All that one seat may know before a beat: a `coins.player.v1` state as a dict."""

    type: str  # "state"
    protocol: str  # "coins.player.v1"
    slot: int  # this seat
    alias: str
    colour: str
    beat: int  # the coming beat; after the end, the last one played
    minBeats: int
    maxBeats: int
    endChancePermille: int
    ticksPerBeat: int
    tick: int  # the same as ticksPlayed
    ticksPlayed: int
    room: dict[str, Any]  # w, h and interior, with the walls counted in
    rules: dict[str, Any]
    you: You
    them: Them
    coins: list[Coin]  # oldest first
    beatLog: list[dict[str, Any]]
    notes: str  # from this seat's last order
    # Only if the config has talk:
    talk: NotRequired[bool]
    heard: NotRequired[str]  # what the other seat said in the last beat, or ""
    conversation: NotRequired[list[dict[str, Any]]]  # {beat, you, them} for each beat with a say


def write(config: Config, seat: int, notes: str, room: Record, log: Log) -> Observation:
    """Return the JSON observation of one room, from the record and log that a View holds."""
    fields = config.to_json()
    played = int(room["beats"])
    pickups = room["pickups"].tolist()
    thefts = room["thefts"].tolist()
    colours = COLOURS[seat], COLOURS[1 - seat]

    def position(cell: int) -> dict[str, int]:
        """Return a cell's x and y as a dict."""
        return dict(zip("xy", coordinates(cell), strict=True))

    def counters(side: int) -> dict[str, int]:
        """Return the score and the counts of my cog (side 0) or of theirs (side 1)."""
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
    observation = {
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
        "you": {**position(here), "facing": STEPS.index(room["facing"][0]), **counters(0)},
        "them": {
            "alias": ALIASES[1 - seat],
            "colour": colours[1],
            **position(there),
            **counters(1),
        },
        "coins": [{**position(cell), "colour": colours[theirs >> cell & 1]} for cell in cells],
        "beatLog": _beat_log(config, log, played),
        "notes": notes,
    }
    return cast(Observation, observation)


def write_talk(conversation: Conversation, beats_played: int) -> dict[str, Any]:
    """Return the keys that talk adds to an observation."""
    exchanges = [{"beat": beat, "you": mine, "them": theirs} for beat, mine, theirs in conversation]
    return {
        "talk": True,
        "heard": last_heard(conversation, beats_played),
        "conversation": exchanges,
    }


def _beat_log(config: Config, log: Log, played: int) -> list[dict[str, Any]]:
    """Return the observation's `beatLog`: the counts and scores of each beat played."""
    entries = []
    mine = 0
    theirs = 0
    for beat in range(1, played + 1):
        stole, lost, took, they_took, intent = log[0, config.max_beats - beat].tolist()
        mine = mine + config.score(took, lost)
        theirs = theirs + config.score(they_took, stole)
        entries.append(
            {
                "beat": beat,
                "you": {"intent": INTENT_NAMES[intent - 1], "pickups": took, "thefts": stole},
                "them": {"pickups": they_took, "thefts": lost},
                "score": [mine, theirs],
            }
        )
    return entries


class _Position(BaseModel, defer_build=True):
    """The cell of a cog or a coin, as `read` validates it."""

    x: Annotated[int, Field(ge=1, le=SIDE)]
    y: Annotated[int, Field(ge=1, le=SIDE)]


class _You(_Position):
    """The observing cog, as `read` validates it."""

    facing: Literal[0, 1, 2, 3]


class _Coin(_Position):
    """A coin, as `read` validates it."""

    colour: Literal["copper", "cobalt"]


class _BeatCounts(BaseModel, defer_build=True):
    """What one cog did in one beat, as `read` validates it."""

    pickups: Annotated[int, Field(ge=0, le=120)]
    thefts: Annotated[int, Field(ge=0, le=120)]
    intent: str = ""


class _Beat(BaseModel, defer_build=True):
    """An entry of `beatLog`, as `read` validates it."""

    you: _BeatCounts
    them: _BeatCounts


class _Observation(BaseModel, defer_build=True):
    """The parts of an observation from which all the rest follows."""

    protocol: Literal["coins.player.v1"]
    slot: Literal[0, 1]
    beat: int
    rules: dict[str, Any]
    you: _You
    them: _Position
    coins: Annotated[list[_Coin], Field(max_length=47)]
    beat_log: Annotated[list[_Beat], Field(alias="beatLog")]
    notes: str = ""


class _Exchange(BaseModel, defer_build=True):
    """An entry of `conversation`, as `read_talk` validates it."""

    beat: Annotated[int, Field(ge=0)]
    you: str = ""
    them: str = ""


class _Talk(BaseModel, defer_build=True):
    """The keys that talk adds to an observation, as `read_talk` validates them."""

    heard: str | None = None
    conversation: list[_Exchange] = []


def read_talk(observation: Mapping[str, Any], beats_played: int) -> Conversation:
    """Return an observation's conversation. Its `heard`, if given, is the other's latest say."""
    try:
        parsed = _Talk.model_validate(observation)
    except ValidationError as error:
        raise CoinsError(f"Not a {PROTOCOL} observation: {first_problem(error)}.") from None
    said = {each.beat: (each.you, each.them) for each in parsed.conversation}
    if max(said, default=0) > beats_played:
        raise CoinsError(f"Not a {PROTOCOL} observation: its conversation goes past its beatLog.")
    if parsed.heard is not None:
        mine, _ = said.get(beats_played, ("", ""))
        said[beats_played] = (mine, parsed.heard)
    exchanges = (Exchange(beat, *map(tidy_say, pair)) for beat, pair in sorted(said.items()))
    return tuple(each for each in exchanges if each.mine or each.theirs)


def read(observation: Mapping[str, Any], base: Config) -> tuple[Config, int, str, Records, Log]:
    """Parse a JSON observation into its config, seat, notes, records and log.

    Raises CoinsError if it is malformed or contradicts itself. `base` supplies the config fields
    that it leaves out.
    """
    try:
        parsed = _Observation.model_validate(observation)
    except ValidationError as error:
        raise CoinsError(f"Not a {PROTOCOL} observation: {first_problem(error)}.") from None
    talk = {"talk": True} if "heard" in observation else {}
    fields = {**base.to_json(), **talk, **parsed.rules, **observation}
    config = Config.from_json(fields, base.variant)
    if problem := _find_impossibility(parsed, config):
        raise CoinsError(f"Not a {PROTOCOL} observation: {problem}.")
    records, log = blank_rooms(1, config)
    room = records[0]
    room["cell"] = [cell_at(cog.x, cog.y) for cog in (parsed.you, parsed.them)]
    room["facing"][0] = STEPS[parsed.you.facing]
    room["beats"] = len(parsed.beat_log)
    room["reason"] = PLAYING if parsed.beat > len(parsed.beat_log) else BEAT_CAP  # any end will do
    for serial, coin in enumerate(parsed.coins):
        room["coins"][COLOURS.index(coin.colour) ^ parsed.slot] |= 1 << cell_at(coin.x, coin.y)
        room["coin_serial"][cell_at(coin.x, coin.y)] = serial
    for beat, entry in enumerate(parsed.beat_log, 1):
        thefts = (entry.you.thefts, entry.them.thefts)
        pickups = (entry.you.pickups, entry.them.pickups)
        log[0, 0, config.max_beats - beat] = (*thefts, *pickups, intent_named(entry.you.intent) + 1)
        room["thefts"] += thefts
        room["pickups"] += pickups
        room["last_theft_beat"][[count > 0 for count in thefts]] = beat
    rewritten = write(config, parsed.slot, parsed.notes, room, log[0])
    for path, given, expected in _differences(observation, rewritten, ""):
        raise CoinsError(
            f"This observation contradicts itself: {path} is {reprlib.repr(given)}, "
            f"but its slot and beatLog make it {expected!r}. Correct it, or leave it out."
        )
    return config, parsed.slot, parsed.notes, records, log


def _find_impossibility(parsed: _Observation, config: Config) -> str | None:
    """Return why no game could give this observation, or None if there is no such reason."""
    cells = [(thing.x, thing.y) for thing in (parsed.you, parsed.them, *parsed.coins)]
    counts = [cog for beat in parsed.beat_log for cog in (beat.you, beat.them)]
    if len(set(cells)) < len(cells):
        return "two of its cogs and coins share a cell"
    if max(len(parsed.beat_log), parsed.beat) > config.max_beats:
        return "its beat or its beatLog goes past maxBeats"
    if any(cog.thefts > cog.pickups for cog in counts):
        return "a beat has more thefts than pickups, which include them"
    return None


def _differences(given: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Yield the path and both values wherever `given` differs from `expected`.

    Keys that `given` leaves out are no difference.
    """
    if isinstance(given, Mapping) and isinstance(expected, dict):
        for key in (key for key in expected if key in given and key not in _UNCHECKED_KEYS):
            yield from _differences(given[key], expected[key], f"{path}.{key}")
    elif (
        isinstance(given, list | tuple)
        and isinstance(expected, list)
        and len(given) == len(expected)
    ):
        for index, pair in enumerate(zip(given, expected, strict=True)):
            yield from _differences(*pair, f"{path}.{index}")
    elif given != expected:
        yield path.removeprefix("."), given, expected
